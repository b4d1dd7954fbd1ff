//! A label with its layout. Unless it follows a line, both are the same at every scale, so a WMS client
//! that asks for ever new scales pays for them once.

use std::sync::{Arc, LazyLock, OnceLock};

use super::candidates::LineSite;
use super::layout::Layout;
use crate::Label;
use crate::memo::Memo;

const CACHE_BYTES: usize = 48 << 20;
/// About the bytes of a layout, and of each glyph of its stamps.
const LAYOUT_BYTES: usize = 512;
const GLYPH_BYTES: usize = 32;

/// Names the features of a layer that is kept in memory, so that work on them is shared between scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeptLayer {
    /// A number that no other geometry has.
    pub geometry: u64,
    /// A hash of the fields, the style, the reach of labels and the device pixel ratio.
    pub style: u128,
}

#[derive(Debug)]
pub(super) struct LaidOut {
    pub(super) label: Arc<Label>,
    pub(super) line: Option<LineSite>,
    /// Whether the label cannot be shown if another covers its anchor.
    pub(super) needs_anchor: bool,
    /// Made only if the anchor is free when the label's turn comes.
    layout: OnceLock<Layout>,
}

impl LaidOut {
    pub(super) fn new(label: Arc<Label>, line: Option<LineSite>) -> Arc<Self> {
        let needs_anchor = Layout::needs_anchor(&label);
        Arc::new(Self { label, line, needs_anchor, layout: OnceLock::new() })
    }

    /// A feature's label around a point, unless it has neither text nor an icon.
    pub(super) fn of_feature(
        kept: Option<(KeptLayer, usize)>,
        label: impl FnOnce() -> Option<Label>,
    ) -> Option<Arc<Self>> {
        type Labels = Memo<(KeptLayer, usize), Option<Arc<LaidOut>>>;
        static LABELS: LazyLock<Labels> = LazyLock::new(|| Memo::new(CACHE_BYTES));
        let is_shown = |label: &Label| label.icon.is_some() || !label.text.trim().is_empty();
        let make = || label().filter(is_shown).map(|label| Self::new(Arc::new(label), None));
        let Some(key) = kept else { return make() };
        LABELS.get(key, || {
            let made = make();
            let bytes = made.as_deref().map_or(0, Self::bytes);
            (made, bytes)
        })
    }

    /// `reach` must be the same in every call.
    pub(super) fn layout(&self, reach: f32) -> &Layout {
        self.layout.get_or_init(|| Layout::new(&self.label, self.line.as_ref(), reach))
    }

    /// About the memory that it holds once it is drawn, in bytes, apart from bitmaps.
    pub(super) fn bytes(&self) -> usize {
        let track = self
            .line
            .as_ref()
            .map_or(0, |line| line.track.bytes() / Arc::strong_count(&line.track));
        size_of::<(Self, Label)>() + LAYOUT_BYTES + GLYPH_BYTES * self.label.text.len() + track
    }
}
