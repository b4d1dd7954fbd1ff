//! Compiles a raster layer's style.

use std::sync::Arc;

use crate::Error;
use crate::analysis::Sampling;
use crate::cache_key::CacheKey;
use crate::layer::source::Services;
use crate::params::{Format, Parameters};
use crate::source::RasterSource;
use crate::style::{Colouring, CompiledStyle, Mask, RenderSource, StretchNeed, Values};

const COLOURS: [&str; 4] = ["rescale", "color_formula", "colormap", "colormap_name"];
const COLOUR_MAPS: [&str; 2] = ["colormap", "colormap_name"];

impl Services {
    pub(crate) async fn compile_raster(
        &self,
        rasters: &Arc<RasterSource>,
        (given, saved): (&Parameters, &Parameters),
        (format, mask): (Format, Option<Mask>),
    ) -> Result<CompiledStyle, Error> {
        let mut parameters = given.over(saved);
        let mut values = Values::new(&parameters, rasters, format != Format::Cog)?;
        let encodes_heights = values.encodes_heights();
        if encodes_heights && format == Format::Jpeg {
            return Err(Error::parameter(
                "algorithm",
                "JPEG would corrupt the encoded heights; ask for .png or .webp",
            ));
        }
        // A saved style's colours were chosen for its own values, and would corrupt encoded heights.
        let is_other = |algorithm| Some(algorithm) != saved.one("algorithm");
        if encodes_heights {
            parameters = given.over(&saved.clone().without(&COLOURS).without(&["opacity"]));
        } else if given.one("algorithm").is_some_and(is_other) {
            parameters = given.over(&saved.clone().without(&COLOURS));
        } else if values.names.len() != 1 {
            parameters = given.over(&saved.clone().without(&COLOUR_MAPS));
        }
        self.find_opaque(rasters, &mut values).await?;
        let (mut colours, mut is_exact) = (None, encodes_heights);
        if format != Format::Cog {
            self.drop_false_transparency(rasters, &mut values).await?;
            let mut colouring = Colouring::of_raster(&parameters, &values, rasters)?;
            if let Some(classes) = values.classes(rasters).filter(|_| colouring.is_default()) {
                let has_colours = classes.iter().any(|class| class.colour.is_some());
                let statistics = if has_colours {
                    Arc::default()
                } else {
                    self.approximate_statistics(rasters, &values).await?
                };
                colouring = colouring.with_table(
                    classes,
                    statistics.first().and_then(|band| band.classes.as_deref()),
                );
            }
            let is_discrete = colouring.has_classes()
                && !parameters.one("colormap").is_some_and(|json| json.starts_with('['));
            if is_discrete && parameters.one("rescale").is_none() {
                values.resampling = values.resampling.for_classes();
            }
            is_exact |= colouring.has_classes();
            let statistics = match colouring.need() {
                StretchNeed::None => Arc::default(),
                StretchNeed::Brightness => self.brightness(rasters, &values).await?,
                StretchNeed::Percentiles => {
                    self.statistics
                        .measure(rasters, &values, Sampling::for_stretch(Sampling::DEFAULT_SIDE))
                        .await?
                }
            };
            colours = Some(colouring.finish(&statistics, values.selection)?);
        }
        // It comes after the colours, so that a part of a raster looks as it does in the whole.
        let (values, blending) = (values.masked(mask), parameters.blending()?);
        let identity = CacheKey::for_style(&rasters.fingerprint)
            .field(&values)
            .field(colours.as_ref().map(|colours| colours.key))
            .field((blending.0.name(), blending.1))
            .field(format.extension())
            .finish();
        let (colours, legend) = colours.map(|colours| (colours.stages, colours.legend)).unzip();
        let (colours, legend) = (colours.unwrap_or_default(), legend.filter(|_| !encodes_heights));
        let source = RenderSource::Warp(Arc::clone(rasters), Box::new(values));
        Ok(CompiledStyle {
            colours,
            legend,
            is_exact,
            blending,
            ..CompiledStyle::new(source, identity)
        })
    }
}
