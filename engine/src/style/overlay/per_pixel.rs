//! An overlay of two layers of polygons as pictures of each, combined pixel by pixel.

use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_overlay::Cut;
use tilery_rasterize::{Burn, Drawing, Merge, Method};
use tilery_render::{Blend, BlendLayer, Combine, Regions, Rgba, Stage};

use super::pieces::PieceStyle;
use crate::Error;
use crate::features::VectorOverlay;
use crate::source::VectorSource;

#[derive(Debug)]
pub struct PerPixel {
    pub(crate) parts: Vec<(Arc<VectorSource>, Method)>,
    pub(crate) combine: Combine,
    pub(crate) stage: Option<Stage>,
}

impl PerPixel {
    /// Nothing if a pixel's value depends on more than which features cover it.
    pub(crate) fn new(exact: &VectorOverlay, style: &PieceStyle) -> Result<Option<Self>, Error> {
        let (cuts, side) = (exact.options.operation.cuts(), style.side);
        let are_polygons =
            |own: &Arc<VectorSource>| own.shapes.path_kinds().iter().all(|kind| kind.is_ring());
        if cuts.is_empty()
            || exact.options.min_area > 0.0
            || exact.parameters.one("filter").is_some()
            || matches!(&style.method, Method::Burn(burn) if burn.all_touched)
            || !exact.sides.iter().all(are_polygons)
        {
            return Ok(None);
        }
        let alone = [Cut::LeftOutside, Cut::RightOutside].map(|cut| cuts.contains(&cut));
        let are_paired = cuts.contains(&Cut::Pair);
        let shared = are_paired || cuts.contains(&Cut::LeftInside);
        let regions = Regions { shared, are_paired, own: alone[side], other: alone[1 - side] };
        let sides = [&exact.sides[side], &exact.sides[1 - side]];
        Ok(Some(match &style.method {
            Method::Burn(burn) => Self::burned(sides, regions, burn)?,
            Method::Draw(drawing) => Self::drawn(sides, regions, drawing, style.no_value),
        }))
    }

    fn burned(
        [own, other]: [&Arc<VectorSource>; 2],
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
        // The other side's own pieces have no value in this side's field.
        let regions = Regions { other: regions.other && burn.values.is_none(), ..regions };
        let calculation = regions
            .calculation(matches!(burn.merge, Merge::Sum | Merge::Count), burn.fill, burn.sample)
            .map_err(|error| Error::Internal(error.to_string()))?;
        let part = |(vectors, burn)| (Arc::clone(vectors), Method::Burn(Arc::new(burn)));
        Ok(Self {
            parts: [(own, values), (other, count)].map(part).into(),
            combine: Combine::Bands,
            stage: Some(Stage::Compute(Arc::new(calculation))),
        })
    }

    fn drawn(
        [own, other]: [&Arc<VectorSource>; 2],
        regions: Regions,
        drawing: &Drawing,
        no_value: Rgba,
    ) -> Self {
        let styled = Drawing { opacity: 1.0, ..drawing.clone() };
        let plain = |area_colour| Drawing { colours: None, area_colour, ..styled.clone() };
        let solid =
            Drawing { area_outline: ([0; 4], 0.0), thins_outlines: false, ..plain([255; 4]) };
        let mut parts = Vec::new();
        let mut part = |vectors: &Arc<VectorSource>, drawing: Drawing| {
            parts.push((Arc::clone(vectors), Method::Draw(Arc::new(drawing))));
            parts.len() - 1
        };
        let (in_own, in_other) = (Some(part(own, solid.clone())), Some(part(other, solid)));
        let mut blend_layers = vec![BlendLayer {
            inside: in_other.filter(|_| !regions.own),
            outside: in_other.filter(|_| !regions.shared),
            ..BlendLayer::of(part(own, styled.clone()))
        }];
        if regions.other {
            let colour = if drawing.colours.is_some() { no_value } else { drawing.area_colour };
            blend_layers.push(BlendLayer {
                blend: Blend::Plus,
                outside: in_own,
                ..BlendLayer::of(part(other, plain(colour)))
            });
        }
        // Where one side's outlines cut the other. Those between its own features cut only pairs.
        let outside = in_other.filter(|_| !regions.are_paired);
        blend_layers.push(BlendLayer {
            inside: in_own,
            outside,
            ..BlendLayer::of(part(other, plain([0; 4])))
        });
        if regions.other && !regions.shared {
            blend_layers.push(BlendLayer {
                inside: in_other,
                outside: in_own,
                ..BlendLayer::of(part(own, plain([0; 4])))
            });
        }
        Self { parts, combine: Combine::Colours(blend_layers), stage: None }
    }
}
