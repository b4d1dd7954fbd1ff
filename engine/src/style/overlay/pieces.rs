//! The style of an overlay's pieces.

use std::sync::Arc;

use tilery_rasterize::{Burn, Drawing, FeatureColours, FeatureValues, Method};
use tilery_render::Rgba;

use crate::features::{OverlaySide, SourceFeatures};
use crate::source::{FeatureFilter, FilterMask};
use crate::style::sizes::FieldSizes;

/// A rule that is bound to one side of an overlay. Each piece takes the colour or the value of
/// the feature on that side which it came from.
#[derive(Clone, Debug)]
pub struct PieceStyle {
    pub(super) side: OverlaySide,
    /// The rasterizer's method for that side's features.
    pub method: Method,
    /// The colour of a piece that has no feature of that side.
    pub(super) null_colour: Rgba,
    /// The rule's filter, which is on the fields of the pieces.
    pub(crate) filter: FeatureFilter,
    /// The rule's sizes, which are also from those fields.
    pub(crate) sizes: FieldSizes,
}

impl PieceStyle {
    /// Stops outlines from thinning with the polygons' size, which differs from one tile's pieces
    /// to the next.
    pub(crate) fn with_fixed_outlines(mut self) -> Self {
        if let Method::Draw(drawing) = &mut self.method {
            Arc::make_mut(drawing).thins_outlines = false;
        }
        self
    }

    /// The rasterizer's method for a batch of pieces.
    pub(crate) fn method(&self, sources: &[SourceFeatures], passing: &FilterMask) -> Method {
        let pieces = sources.iter().enumerate();
        let pieces = pieces
            .map(|(piece, pair)| (passing.has(piece), pair[self.side].map(|row| row as usize)));
        match &self.method {
            Method::Burn(burn) => {
                let value = |(passes, source): (bool, Option<usize>)| match (&burn.values, source) {
                    (None, _) if passes => 1.0,
                    (Some(values), Some(source)) if passes => values.values()[source],
                    _ => f64::NAN,
                };
                let values = Some(Arc::new(FeatureValues::new(pieces.map(value).collect())));
                Method::Burn(Arc::new(Burn { values, ..Burn::clone(burn) }))
            }
            Method::Draw(drawing) => {
                let colours = match &drawing.colours {
                    None => FeatureColours::from_filter(pieces.map(|(passes, _)| passes)),
                    Some(colours) => FeatureColours::new(pieces.map(|(passes, source)| {
                        source
                            .map_or(Some(self.null_colour), |source| colours.get(source))
                            .filter(|_| passes)
                    })),
                };
                Method::Draw(Arc::new(Drawing {
                    colours: Some(Arc::new(colours)),
                    ..Drawing::clone(drawing)
                }))
            }
        }
    }
}
