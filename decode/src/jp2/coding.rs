//! How a tile is coded: the COD, COC, QCD and QCC segments, and the geometry that follows from them.

use std::sync::Arc;

use tilery_config::Excess;

use super::markers::{COC, COD, EXTENSIONS, HTJ2K, Layout, QCD, Segments};
use super::rect::{Orientation, Rect, orientations};
use super::{CONVERT, damaged, unsupported};
use crate::DecodeError;

/// A tile's index has an entry for each code-block. Four bands of 64,000 pixels square fit.
const MAX_CODE_BLOCKS: usize = 1 << 22;
const MAX_LEVELS: usize = 32;

/// The order of a tile's packets, outermost first: layer, resolution, component and position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progression {
    #[default]
    Lrcp,
    Rlcp,
    Rpcl,
    Pcrl,
    Cprl,
}

/// The coding parameters of a tile.
#[derive(Clone, Debug, Default)]
pub(super) struct Coding {
    pub(super) progression: Progression,
    /// Quality layers. All are decoded.
    pub(super) layers: u16,
    /// Whether the first three components are luma and chroma, by the RCT or the ICT.
    pub(super) has_colour_transform: bool,
    /// One for each component.
    pub(super) styles: Vec<Style>,
    pub(super) quantizations: Vec<Quantization>,
}

/// How a component is transformed and partitioned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    /// Wavelet decompositions: one fewer than there are resolutions.
    pub(super) levels: u8,
    /// Whether the wavelet is the integer 5/3, not the 9/7.
    pub(super) is_reversible: bool,
    pub(super) modes: Modes,
    /// Logarithms of a code-block's width and height.
    code_block: (u8, u8),
    /// For each resolution, logarithms of a precinct's width and height, in the low and high nibble.
    precincts: [u8; MAX_LEVELS + 1],
}

/// The switches of the code-block coder.
#[derive(Clone, Copy, Debug)]
pub(super) struct Modes(u8);

/// The step sizes of a component's subbands.
#[derive(Clone, Debug)]
pub(super) struct Quantization {
    guard_bits: u8,
    /// Whether only the first step is stored, and the others follow from it.
    is_derived: bool,
    /// Five bits of exponent and eleven of mantissa.
    steps: Arc<[u16]>,
}

impl Coding {
    /// These parameters, overridden by a header's. The main header overrides the default.
    pub(super) fn with(&self, segments: &Segments, layout: &Layout) -> Result<Self, DecodeError> {
        let (mut coding, count) = (self.clone(), layout.components.len());
        let invalid = || damaged("its coding parameters are missing or invalid");
        for (&(marker, component), content) in &segments.coding {
            match (marker, &content[..]) {
                (COD, &[flags, order, high, low, transform, ref style @ ..]) => {
                    use Progression::{Cprl, Lrcp, Pcrl, Rlcp, Rpcl};
                    if transform > 1 || flags > 7 {
                        return Err(unsupported(EXTENSIONS));
                    }
                    let orders = [Lrcp, Rlcp, Rpcl, Pcrl, Cprl];
                    coding.progression = *orders.get(usize::from(order)).ok_or_else(invalid)?;
                    coding.layers = u16::from_be_bytes([high, low]);
                    coding.has_colour_transform = transform == 1 && count >= 3;
                    coding.styles = vec![Style::parse(flags, style)?; count];
                }
                (COC, &[flags, ref style @ ..]) => {
                    *coding.styles.get_mut(component).ok_or_else(invalid)? =
                        Style::parse(flags, style)?;
                }
                (COD | COC, _) => return Err(invalid()),
                (QCD, _) => {
                    let quantization = Quantization::parse(content).ok_or_else(invalid)?;
                    coding.quantizations = vec![quantization; count];
                }
                _ => {
                    *coding.quantizations.get_mut(component).ok_or_else(invalid)? =
                        Quantization::parse(content).ok_or_else(invalid)?;
                }
            }
        }
        if coding.layers == 0 || coding.quantizations.is_empty() {
            return Err(invalid());
        }
        if coding.has_colour_transform {
            let differs = |style: &Style| style.is_reversible != coding.styles[0].is_reversible;
            if layout.is_420() || coding.styles[..3].iter().any(differs) {
                return Err(damaged("its colour transform is of components that do not match"));
            }
        }
        Ok(coding)
    }

    /// The number of reduced levels that every component has.
    pub(super) fn levels(&self) -> u8 {
        self.styles.iter().map(|style| style.levels).min().unwrap_or(0)
    }

    /// Whether a tile stores each resolution whole before the next.
    pub(super) fn is_by_resolution(&self) -> bool {
        matches!(
            (self.progression, self.layers),
            (Progression::Rlcp | Progression::Rpcl, _) | (Progression::Lrcp, 1)
        )
    }

    /// Each component and resolution of a tile, with that resolution's bounds.
    pub(super) fn resolutions(
        &self,
        layout: &Layout,
        tile: Rect,
    ) -> impl Iterator<Item = (usize, u8, Rect)> {
        let components = self.styles.iter().zip(&layout.components).enumerate();
        components.flat_map(move |(index, (style, component))| {
            let bounds =
                move |resolution| tile.reduced(component.halvings + style.levels - resolution);
            (0..=style.levels).map(move |resolution| (index, resolution, bounds(resolution)))
        })
    }

    /// Fails if a tile has too many code-blocks to be indexed.
    pub(super) fn check_tile(&self, layout: &Layout, tile: Rect) -> Result<(), DecodeError> {
        let mut count = 0_usize;
        for (component, resolution, bounds) in self.resolutions(layout, tile) {
            let size = self.styles[component].code_block_size(resolution);
            for orientation in orientations(resolution) {
                let blocks = Style::subband(bounds, orientation).cells(size);
                count = count.saturating_add(blocks.area());
            }
        }
        if count > MAX_CODE_BLOCKS {
            return Err(DecodeError::TooLarge(Excess(format!(
                "one JPEG 2000 tile has {count} code-blocks, and the limit is {MAX_CODE_BLOCKS}; {CONVERT}"
            ))));
        }
        Ok(())
    }
}

impl Style {
    fn parse(flags: u8, bytes: &[u8]) -> Result<Self, DecodeError> {
        let invalid = || damaged("its code-block or precinct sizes are invalid");
        let &[levels, width, height, modes, wavelet, ref sizes @ ..] = bytes else {
            return Err(invalid());
        };
        if modes & 0x40 != 0 {
            return Err(unsupported(HTJ2K));
        } else if wavelet > 1 || modes >= 0x80 || levels >= 0x80 {
            return Err(unsupported(EXTENSIONS));
        } else if usize::from(levels) > MAX_LEVELS || width.saturating_add(height) > 8 {
            return Err(invalid());
        }
        let mut precincts = [0xff; MAX_LEVELS + 1];
        if flags & 1 != 0 {
            let sizes = sizes.get(..=levels.into()).ok_or_else(invalid)?;
            if sizes[1..].iter().any(|size| size.trailing_zeros() >= 4 || size >> 4 == 0) {
                return Err(invalid());
            }
            precincts[..sizes.len()].copy_from_slice(sizes);
        }
        let (code_block, modes) = ((width + 2, height + 2), Modes(modes));
        Ok(Self { levels, is_reversible: wavelet == 1, modes, code_block, precincts })
    }

    /// The coefficients of a subband in a part of its resolution. Resolution 0 is its own LL.
    pub(super) fn subband(part: Rect, orientation: Orientation) -> Rect {
        if orientation == 0 { part } else { part.subband(orientation) }
    }

    pub(super) fn precinct_size(&self, resolution: u8) -> (u64, u64) {
        let size = self.precincts[usize::from(resolution)];
        (1 << (size & 15), 1 << (size >> 4))
    }

    /// The size of a code-block, which a precinct's part of a subband limits.
    pub(super) fn code_block_size(&self, resolution: u8) -> (u64, u64) {
        let ((width, height), halving) = (self.precinct_size(resolution), resolution.min(1));
        let (across, down) = self.code_block;
        ((width >> halving).min(1 << across), (height >> halving).min(1 << down))
    }

    /// For each resolution up to `level`'s, the part that the pixels in `window` depend on.
    /// `bounds` are those of the tile's component at `level`.
    pub(super) fn supports(&self, level: u8, mut bounds: Rect, mut window: Rect) -> Vec<Rect> {
        // Each lifting step reaches one sample further.
        let margin = if self.is_reversible { 2 } else { 4 };
        let mut parts = Vec::new();
        for _ in level..self.levels {
            let part = window.grown(margin).intersection(bounds);
            parts.push(part);
            (bounds, window) = (bounds.subband(0), part.subband(0));
        }
        parts.push(window);
        parts.reverse();
        parts
    }
}

impl Modes {
    /// Whether a coding pass stores raw bits. A code-block's passes count from 0.
    pub(super) fn is_raw(self, pass: u32) -> bool {
        self.0 & 1 != 0 && pass >= 10 && !pass.is_multiple_of(3)
    }

    pub(super) fn resets_contexts(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether a stripe's contexts ignore the stripe below it.
    pub(super) fn is_causal(self) -> bool {
        self.0 & 8 != 0
    }

    pub(super) fn has_segmentation_symbols(self) -> bool {
        self.0 & 32 != 0
    }

    /// The pass that starts the next codeword segment after the one that holds `pass`.
    pub(super) fn segment_end(self, pass: u32) -> u32 {
        match (self.0 & 4 != 0, self.0 & 1 != 0) {
            (true, _) => pass + 1,
            (_, true) if pass < 10 => 10,
            (_, true) => pass + 1 + u32::from(pass % 3 == 1),
            _ => u32::MAX,
        }
    }
}

impl Quantization {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (&flags, values) = bytes.split_first()?;
        let steps = match flags & 31 {
            0 => values.iter().map(|&value| u16::from(value >> 3) << 11).collect(),
            1 | 2 => values.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect(),
            _ => return None,
        };
        Some(Self { guard_bits: flags >> 5, is_derived: flags & 31 == 1, steps })
    }

    /// A subband's number of magnitude bit-planes and its step size, for samples of `bits` bits.
    pub(super) fn of(
        &self,
        resolution: u8,
        orientation: Orientation,
        bits: u32,
    ) -> Option<(u32, f32)> {
        let finer = resolution.saturating_sub(1);
        let (step, decrease) = if self.is_derived {
            (*self.steps.first()?, i32::from(finer))
        } else {
            (*self.steps.get(usize::from(3 * finer + orientation))?, 0)
        };
        let exponent = (i32::from(step >> 11) - decrease).max(0);
        let range = (bits + orientation.count_ones()) as i32;
        let size = (1.0 + f32::from(step & 0x7ff) / 2048.0) * 2_f32.powi(range - exponent);
        Some(((u32::from(self.guard_bits) + exponent as u32).saturating_sub(1), size))
    }
}
