//! Compiles a request's style with TiTiler's defaults for colours.

use std::fmt::Write;
use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_engine::{
    BandStatistics, Colouring, Colours, CompiledStyle, Error, RasterSource, StretchNeed, Values,
    blocking, raster_values, stretch_statistics,
};
use tilery_geo::Crs;

use crate::algorithm::Process;
use crate::area::Sizing;
use crate::info::recorded_range;
use crate::params::{QueryParams, RequestError};
use crate::render_params::{Purpose, RenderParams};
use crate::{Cog, Titiler};

const BYTES: [f64; 2] = [0.0, 255.0];

impl Titiler {
    /// The style for images in `crs`, from the layer's cache or compiled now.
    pub(crate) async fn style(
        &self,
        Cog { layer, rasters, assets, files, .. }: &Cog,
        params: &QueryParams<'_>,
        (purpose, crs): (Purpose, &Crs),
    ) -> Result<Arc<CompiledStyle>, RequestError> {
        let is_reprojected = rasters.placement().crs() != crs;
        let of_assets = assets.as_ref().map(|assets| params.with_bands(&assets.params));
        let params = of_assets.as_ref().unwrap_or(params);
        let mut key = params.key(2 * purpose as u8 + u8::from(is_reprojected), purpose.names());
        files.iter().flatten().try_for_each(|file| write!(key, "#{file}")).ok();
        let compile = async || {
            let params = RenderParams::read(params, purpose, is_reprojected)?;
            Ok(self.compile((rasters, files.as_deref()), &params, purpose).await?)
        };
        layer.cached_style(&key, compile).await
    }

    /// With `files`, only those scenes are drawn, but all of them decide the default colours.
    async fn compile(
        &self,
        (rasters, files): (&Arc<RasterSource>, Option<&[usize]>),
        params: &RenderParams,
        purpose: Purpose,
    ) -> Result<CompiledStyle, Error> {
        let values = self.values(rasters, params).await?;
        let colours = self.colours(rasters, &values, params, purpose).await?;
        let style = match files.map(|files| rasters.subset(files)) {
            Some(part) => {
                CompiledStyle::of_raster(&part, self.values(&part, params).await?, colours)
            }
            None => CompiledStyle::of_raster(rasters, values, colours),
        };
        if params.colours.ranges.is_empty() { Ok(style) } else { style.with_lowest_as_background() }
    }

    async fn values(
        &self,
        rasters: &Arc<RasterSource>,
        params: &RenderParams,
    ) -> Result<Values, Error> {
        let value_params = params.value_params(rasters.bands())?;
        let mut values = raster_values(self.engine.services(), rasters, &value_params).await?;
        if let Some(process) = &params.process {
            values.algorithm = process.compile(&values.shape(rasters, (1, 1)))?;
        }
        Ok(values)
    }

    /// `None` where values stay as they are: no colours are requested, and the format can hold
    /// them.
    async fn colours(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        params: &RenderParams,
        purpose: Purpose,
    ) -> Result<Option<Colours>, Error> {
        let (shape, requested) = (values.shape(rasters, (1, 1)), &params.colours);
        let is_coloured =
            requested.has_map() || requested.has_formula() || values.is_palette(rasters);
        let (is_plain, is_displayable) =
            (!is_coloured && requested.ranges.is_empty(), matches!(shape.bands, 1 | 3));
        match purpose {
            Purpose::Point | Purpose::Statistics => return Ok(None),
            Purpose::Data if is_plain => return Ok(None),
            Purpose::Png if is_plain && is_displayable && shape.sample == SampleType::U16 => {
                return Ok(None);
            }
            Purpose::Data if !is_coloured && !is_displayable => {
                return Colours::rescaled(requested, &shape).map(Some);
            }
            _ => {}
        }
        // In TiTiler a palette also colours rescaled values, and bytes are never stretched by
        // default.
        let colouring =
            Colouring::of_raster(requested.clone(), values, rasters)?.or_palette(values, rasters);
        Ok(Some(match colouring.need() {
            StretchNeed::Percentiles => {
                colouring.finish_over(self.default_ranges(rasters, values, params).await?)?
            }
            StretchNeed::None | StretchNeed::Brightness => colouring.finish(&[], None)?,
        }))
    }

    /// For values that are not bytes: TiTiler's ranges where those show something, or else a
    /// stretch.
    async fn default_ranges(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        params: &RenderParams,
    ) -> Result<Vec<[f64; 2]>, Error> {
        let (shape, has_map) = (values.shape(rasters, (1, 1)), params.colours.has_map());
        let for_all = |range| Ok(vec![range; shape.bands as usize]);
        let recorded = values.bands.iter().map(|&band| recorded_range(rasters.bands(), band));
        let statistics = match params.process.as_ref().map(Process::range) {
            _ if params.colours.has_formula() && shape.sample == SampleType::U16 => {
                return for_all([0.0, u16::MAX.into()]);
            }
            Some(Some(range)) => return for_all(range),
            Some(None) => Arc::new(self.preview_statistics(rasters, values).await?),
            None if values.is_stored()
                && !has_map
                && let Some(ranges) = recorded.collect() =>
            {
                return Ok(ranges);
            }
            None => stretch_statistics(self.engine.services(), rasters, values).await?,
        };
        let range = |band: &BandStatistics| match band.range() {
            Some([low, high]) if has_map && low >= 0.0 && high <= 255.0 => BYTES,
            _ => band.raster_stretch(),
        };
        Ok(statistics.iter().map(range).collect())
    }

    /// The statistics of an algorithm's result, which exists only once it is drawn.
    async fn preview_statistics(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<Vec<BandStatistics>, Error> {
        let viewport =
            self.pixel_grid(rasters, rasters.placement().crs())?.whole(Sizing::PREVIEW)?;
        let style = CompiledStyle::of_raster(rasters, values.clone(), None);
        let image = self.engine.tiles().pixels(&style, &viewport).await?;
        blocking(move || {
            let mut samples = vec![0.0; image.shape().pixels()];
            let measure = |band| {
                image.load_visible(0, band, &mut samples);
                BandStatistics::of(&samples, 0)
            };
            Ok((0..image.shape().bands as usize).map(measure).collect())
        })
        .await
    }
}
