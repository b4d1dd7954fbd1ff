//! The style of an overlay's pieces.

use std::sync::Arc;

use tilery_rasterize::{Burn, Drawing, FeatureColours, FeatureValues, Method};
use tilery_render::Rgba;

use crate::source::FilterMask;

/// One side's style, which pieces take from the feature that they came from.
#[derive(Clone, Debug)]
pub struct PieceStyle {
    pub(crate) side: usize,
    pub method: Method,
    /// For a piece that has no feature of that side.
    pub(crate) no_value: Rgba,
}

impl PieceStyle {
    /// Each tile has other pieces, so outlines that followed their size would differ between tiles.
    pub(crate) fn with_fixed_outlines(mut self) -> Self {
        if let Method::Draw(drawing) = &mut self.method {
            Arc::make_mut(drawing).thins_outlines = false;
        }
        self
    }

    pub(crate) fn method(&self, sources: &[[Option<u32>; 2]], chosen: &FilterMask) -> Method {
        let pieces = sources.iter().enumerate();
        let pieces =
            pieces.map(|(piece, own)| (chosen.has(piece), own[self.side].map(|own| own as usize)));
        match &self.method {
            Method::Burn(burn) => {
                let value =
                    |(is_chosen, source): (bool, Option<usize>)| match (&burn.values, source) {
                        (None, _) if is_chosen => 1.0,
                        (Some(values), Some(source)) if is_chosen => values.values()[source],
                        _ => f64::NAN,
                    };
                let values = Some(Arc::new(FeatureValues::new(pieces.map(value).collect())));
                Method::Burn(Arc::new(Burn { values, ..Burn::clone(burn) }))
            }
            Method::Draw(drawing) => {
                let colours = match &drawing.colours {
                    None => FeatureColours::from_filter(pieces.map(|(is_chosen, _)| is_chosen)),
                    Some(own) => FeatureColours::new(pieces.map(|(is_chosen, source)| {
                        source
                            .map_or(Some(self.no_value), |source| own.get(source))
                            .filter(|_| is_chosen)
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
