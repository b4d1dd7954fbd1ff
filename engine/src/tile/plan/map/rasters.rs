//! Plans the raster, hillshade and colour relief layers of a map.

use std::sync::Arc;

use tilery_render::{ColourMap, Paint, Plan, Stage, StyleError};

use super::{MapImage, masked};
use crate::Error;
use crate::style::map::{MapRule, MapSymbolizer, RasterInput};
use crate::tile::plan::Planner;

impl Planner {
    pub(super) async fn plan_map_raster(
        &self,
        image: &MapImage,
        rule: &MapRule,
        input: &RasterInput,
    ) -> Result<Plan, Error> {
        let (viewport, context) = (&image.viewport, image.context());
        let internal = |error: StyleError| Error::Internal(error.0);
        if let MapSymbolizer::Raster(symbolizer) = &rule.symbolizer {
            let mut plan = Box::pin(self.plan_style(&input.style, viewport)).await?;
            let bands = plan.last_shape().bands;
            plan.stages.extend(symbolizer.stage(&context, bands).map_err(internal)?);
            return Ok(plan);
        }
        let (rasters, values) = input.style.raster_values().ok_or_else(Error::task_failed)?;
        match &rule.symbolizer {
            MapSymbolizer::Relief(relief) => {
                let colours = std::slice::from_ref(&relief.stage);
                self.plan_files(rasters, (values, colours), viewport, &|_| true).await
            }
            MapSymbolizer::Hillshade(hillshade) => {
                let tile_zoom = (image.zoom + input.tile_zooms.0).min(input.tile_zooms.1);
                let programs =
                    hillshade.shading(&context, tile_zoom).compile().map_err(internal)?;
                // A program gives no alpha, so a second image has it as a band, which a ramp makes alpha.
                let ramp = ColourMap::through(&[[0; 4], [0, 0, 0, 255]]);
                let as_alpha = [Stage::Paint(Arc::new(Paint::of_bytes(1).with_colours(ramp)))];
                let mut parts = Vec::new();
                for (program, stages) in programs.into_iter().zip([&[][..], &as_alpha]) {
                    let (mut values, program) = (values.clone(), Arc::new(program));
                    values.terrain.iter_mut().for_each(|it| it.calculation = Arc::clone(&program));
                    parts.push(
                        self.plan_files(rasters, (&values, stages), viewport, &|_| true).await?,
                    );
                }
                let (alpha, colours) =
                    parts.pop().zip(parts.pop()).ok_or_else(Error::task_failed)?;
                Ok(masked(colours, alpha))
            }
            _ => Err(Error::task_failed()),
        }
    }
}
