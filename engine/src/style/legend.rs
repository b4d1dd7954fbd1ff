//! What a compiled style keeps for its legend.

use std::sync::Arc;

use tilery_decode::{Class, Palette};
use tilery_render::{Rgba, Stage};

use super::raster::ColouredBreaks;
use super::sizes::SizeScale;
use crate::source::FeatureFilter;

/// What a legend shows.
#[derive(Clone, Debug)]
pub(crate) enum Legend {
    /// For each band, the values at the ends of its scale; and the stages that colour them.
    Scales(Vec<[f64; 2]>, Vec<Stage>),
    /// The kinds of geometry, and their colours.
    Symbols(Vec<(&'static str, Rgba)>),
    /// A field's strings, and their colours.
    Categories(Vec<(Arc<str>, Rgba)>),
    /// A `colormap`'s intervals and their colours. An exact value is both ends.
    Values(Vec<([f64; 2], Rgba)>),
    /// The ranges of `classes`.
    Breaks(ColouredBreaks),
    /// The palette's entries that occur.
    Palette(Palette),
    /// The attribute table's classes that occur, each with a colour.
    Table(Vec<Class>),
}

impl Legend {
    /// The maximum number of classes that a legend lists.
    pub(crate) const MAX_CLASSES: usize = 256;
}

/// What the colours of features stand for.
#[derive(Debug)]
pub(crate) struct LegendSubject {
    /// The name of the field, or of what is merged.
    pub(crate) title: String,
    /// The column whose values the legend's entries are, and the filter of the features that are shown.
    pub(crate) column: Option<usize>,
    pub(crate) filter: FeatureFilter,
    /// The colour of a feature that has no value, if such features are drawn.
    pub(crate) null_colour: Option<Rgba>,
    /// The fields that size features, each with the features' colour if they have only one.
    pub(crate) sizes: Vec<(SizeScale, Option<Rgba>)>,
    /// Whether a pixel has the sum or the count of its features.
    pub(crate) is_merged: bool,
    /// The column's values, once a legend has read them.
    pub(crate) shown: tokio::sync::OnceCell<ShownValues>,
}

/// Which values of a field the features have that pass a filter.
#[derive(Debug, Default)]
pub(crate) struct ShownValues {
    pub(crate) has_null: bool,
    /// The lowest and the highest number.
    pub(crate) range: Option<[f64; 2]>,
    /// For each of a legend's ranges of numbers, whether it holds any.
    pub(crate) in_intervals: Vec<bool>,
    pub(crate) names: foldhash::HashSet<Arc<str>>,
}
