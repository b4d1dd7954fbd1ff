//! Renders an overlay of two polygon layers without cutting them: each is rasterized, and the
//! images are combined pixel by pixel.

use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_overlay::Cut;
use tilery_rasterize::{Burn, Drawing, Merge, Method};
use tilery_render::{Blend, BlendLayer, Combine, Regions, Rgba, Stage};

use super::pieces::PieceStyle;
use crate::Error;
use crate::features::VectorOverlay;
use crate::source::VectorSource;

/// The images to rasterize for an overlay, and how they are combined.
#[derive(Debug)]
pub struct PerPixel {
    pub(crate) parts: Vec<(Arc<VectorSource>, Method)>,
    pub(crate) combine: Combine,
    /// For burned values, the program that turns the combined bands into one.
    pub(crate) stage: Option<Stage>,
}

impl PerPixel {
    /// `None` if a pixel's value depends on more than which features cover it.
    pub(crate) fn new(overlay: &VectorOverlay, style: &PieceStyle) -> Result<Option<Self>, Error> {
        let (cuts, side) = (overlay.options.operation.cuts(), style.side);
        let are_polygons = |vectors: &Arc<VectorSource>| {
            vectors.shapes.path_kinds().iter().all(|kind| kind.is_ring())
        };
        if cuts.is_empty()
            || overlay.options.min_area > 0.0
            || !style.filter.passes_all()
            || !style.sizes.is_empty()
            || matches!(&style.method, Method::Draw(drawing) if drawing.pattern.is_some())
            || matches!(&style.method, Method::Burn(burn) if burn.all_touched)
            || !overlay.sides.iter().all(are_polygons)
        {
            return Ok(None);
        }
        let alone = [Cut::LeftOutside, Cut::RightOutside].map(|cut| cuts.contains(&cut));
        let are_paired = cuts.contains(&Cut::Pair);
        let shared = are_paired || cuts.contains(&Cut::LeftInside);
        let regions = Regions {
            shared,
            are_paired,
            styled_only: alone[side],
            other_only: alone[side.other()],
        };
        let sides = [&overlay.sides[side], &overlay.sides[side.other()]];
        Ok(Some(match &style.method {
            Method::Burn(burn) => Self::burned(sides, regions, burn)?,
            Method::Draw(drawing) => Self::drawn(sides, regions, drawing, style.null_colour),
        }))
    }

    fn burned(
        [styled, other]: [&Arc<VectorSource>; 2],
        regions: Regions,
        burn: &Burn,
    ) -> Result<Self, Error> {
        let values = Burn { fill: None, sample: SampleType::F64, ..burn.clone() };
        let count = Burn {
            values: None,
            merge: Merge::Count,
            fill: Some(0.0),
            sample: SampleType::U32,
            all_touched: false,
        };
        // A piece of the other side alone has no value in the styled side's field.
        let regions =
            Regions { other_only: regions.other_only && burn.values.is_none(), ..regions };
        let calculation = regions
            .calculation(matches!(burn.merge, Merge::Sum | Merge::Count), burn.fill, burn.sample)
            .map_err(|error| Error::Internal(error.to_string()))?;
        let part = |(vectors, burn)| (Arc::clone(vectors), Method::Burn(Arc::new(burn)));
        Ok(Self {
            parts: [(styled, values), (other, count)].map(part).into(),
            combine: Combine::Bands,
            stage: Some(Stage::Compute(Arc::new(calculation))),
        })
    }

    fn drawn(
        [styled, other]: [&Arc<VectorSource>; 2],
        regions: Regions,
        drawing: &Drawing,
        null_colour: Rgba,
    ) -> Self {
        let opaque = Drawing { opacity: 1.0, ..drawing.clone() };
        let plain = |area_colour| Drawing { colours: None, area_colour, ..opaque.clone() };
        let solid =
            Drawing { area_outline: ([0; 4], 0.0), thins_outlines: false, ..plain([255; 4]) };
        let mut parts = Vec::new();
        let mut part = |vectors: &Arc<VectorSource>, drawing: Drawing| {
            parts.push((Arc::clone(vectors), Method::Draw(Arc::new(drawing))));
            parts.len() - 1
        };
        let (in_styled, in_other) = (Some(part(styled, solid.clone())), Some(part(other, solid)));
        let mut blend_layers = vec![BlendLayer {
            inside: in_other.filter(|_| !regions.styled_only),
            outside: in_other.filter(|_| !regions.shared),
            ..BlendLayer::of(part(styled, opaque.clone()))
        }];
        if regions.other_only {
            let colour = if drawing.colours.is_some() { null_colour } else { drawing.area_colour };
            blend_layers.push(BlendLayer {
                blend: Blend::Plus,
                outside: in_styled,
                ..BlendLayer::of(part(other, plain(colour)))
            });
        }
        // The other side's outlines, where they cut the styled side. Those between two of its
        // features show only if the result pairs features.
        let outside = in_other.filter(|_| !regions.are_paired);
        blend_layers.push(BlendLayer {
            inside: in_styled,
            outside,
            ..BlendLayer::of(part(other, plain([0; 4])))
        });
        if regions.other_only && !regions.shared {
            blend_layers.push(BlendLayer {
                inside: in_other,
                outside: in_styled,
                ..BlendLayer::of(part(styled, plain([0; 4])))
            });
        }
        Self { parts, combine: Combine::Colours(blend_layers), stage: None }
    }
}
