//! A look compiled for one file.

use std::sync::Arc;

use parking_lot::RwLock;
use tilery_decode::{Bands, SampleType};
use tilery_engine::{
    BandStatistics, CacheKey, Colouring, Colours, Error, Latency, Parameters, RasterSource,
    Sampling, StretchNeed, Values, Viewport,
};
use tilery_geo::{Bounds, Crs};
use tilery_render::{
    Algorithm, ColourMap, Combine, Plan, RasterBuffer, RasterShape, Resampling, Stage, apply_stages,
};

use crate::Titiler;
use crate::algorithm::{Process, Step};
use crate::area::{PixelGrid, Sizing};
use crate::by_url::UrlSource;
use crate::info::{band_description, recorded_range};
use crate::params::{QueryParams, RequestError};
use crate::render_params::{Purpose, RenderParams};

/// A file forgets its styles beyond this many, so that clients cannot fill memory with them.
const MAX_STYLES: usize = 16;
/// The most that the samples of a picture between two stages may take.
const MAX_PICTURE: usize = 512 << 20;
/// The GDAL that TiTiler comes with picks from an overview up to this much coarser than the output.
const NEAREST_COARSENING: f64 = 1.2;
const BYTES: [f64; 2] = [0.0, 255.0];

/// All that every image of one look shares.
#[derive(Debug)]
pub(crate) struct CogStyle {
    pub(crate) rasters: Arc<RasterSource>,
    values: Values,
    pub(crate) process: Option<Process>,
    /// The algorithm, then the colours.
    stages: Vec<Stage>,
    /// The key and the description of each band, before any colours.
    pub(crate) bands: Vec<(String, String)>,
    /// What a file with no mask has where there is no data, if not the nodata value.
    pub(crate) blank: Option<Vec<u8>>,
    /// Whether lossy compression would change what the colours mean.
    pub(crate) is_exact: bool,
    pub(crate) identity: blake3::Hash,
    pub(crate) latency: Latency,
}

/// A file's styles, by the text of their parameters.
#[derive(Debug, Default)]
pub(crate) struct Styles(RwLock<foldhash::HashMap<String, Arc<CogStyle>>>);

impl Titiler {
    /// The style for pictures in `crs`.
    pub(crate) async fn style(
        &self,
        named: &UrlSource,
        params: &QueryParams<'_>,
        (purpose, crs): (Purpose, &Crs),
    ) -> Result<Arc<CogStyle>, RequestError> {
        let query = params.only(purpose.names());
        let is_reprojected = named.rasters.first().placement.crs() != crs;
        let key = format!("{} {is_reprojected} {query}", purpose as u8);
        if let Some(style) = named.styles.0.read().get(&key) {
            return Ok(Arc::clone(style));
        }
        let render_params = RenderParams::read(&query, purpose, is_reprojected)?;
        let style =
            Arc::new(Box::pin(self.compile_look(&named.rasters, render_params, purpose)).await?);
        let mut styles = named.styles.0.write();
        if styles.len() >= MAX_STYLES {
            styles.clear();
        }
        styles.insert(key, Arc::clone(&style));
        Ok(style)
    }

    async fn compile_look(
        &self,
        rasters: &Arc<RasterSource>,
        render_params: RenderParams,
        purpose: Purpose,
    ) -> Result<CogStyle, Error> {
        let parameters = render_params.parameters(rasters.bands(), purpose)?;
        let mut values = Values::new(
            &parameters,
            rasters,
            purpose.is_for_eyes() && render_params.process.is_none(),
        )?;
        if render_params.process.as_ref().is_some_and(Process::takes_metres) {
            values.convert_to_metres(rasters)?;
        }
        values.is_measured = purpose == Purpose::Statistics;
        self.engine.services().find_opaque(rasters, &mut values).await?;
        if values.resampling == Resampling::Nearest {
            values.coarsening = NEAREST_COARSENING;
        }
        let input = values.shape(rasters, (1, 1));
        let mut style = CogStyle {
            rasters: Arc::clone(rasters),
            stages: render_params
                .process
                .as_ref()
                .map_or(Ok(Vec::new()), |own| own.stages(&input))?,
            bands: label(rasters.bands(), &values, &parameters, render_params.process.as_ref()),
            is_exact: matches!(
                render_params.process,
                Some(Process { step: Step::Encoding(..), .. })
            ),
            process: render_params.process.clone(),
            values,
            blank: None,
            identity: rasters.fingerprint,
            latency: Latency::default(),
        };
        let (colours, colour_key) =
            self.find_colours(&mut style, &render_params, &parameters, purpose).await?;
        if !render_params.ranges.is_empty() {
            style.blank = Some(blank(style.shape().bands, &colours));
        }
        style.stages.extend(colours);
        let algorithm = render_params.process.as_ref().map(Process::key);
        style.identity = CacheKey::for_style(&rasters.fingerprint)
            .field(&style.values)
            .field(algorithm)
            .field(colour_key)
            .field((style.is_exact, style.blank.as_deref()))
            .finish();
        Ok(style)
    }

    /// Values stay as they are unless colours are asked for, or the format cannot hold them.
    async fn find_colours(
        &self,
        style: &mut CogStyle,
        render_params: &RenderParams,
        parameters: &Parameters,
        purpose: Purpose,
    ) -> Result<(Vec<Stage>, Option<blake3::Hash>), Error> {
        let (shape, rasters) = (style.shape(), &style.rasters);
        let bands = shape.bands as usize;
        let has_palette = style.process.is_none() && style.values.is_palette(rasters);
        let is_coloured = render_params.has_map || render_params.has_formula || has_palette;
        let is_asked = is_coloured || !render_params.ranges.is_empty();
        let is_wide_png =
            purpose == Purpose::Png && shape.sample == SampleType::U16 && matches!(bands, 1 | 3);
        match purpose {
            Purpose::Point | Purpose::Statistics => return Ok((Vec::new(), None)),
            _ if !is_asked && (purpose == Purpose::Data || is_wide_png) => {
                return Ok((Vec::new(), None));
            }
            Purpose::Data if !is_coloured && !matches!(bands, 1 | 3) => {
                let each = |band| {
                    render_params.ranges[if render_params.ranges.len() == bands { band } else { 0 }]
                };
                let program =
                    Algorithm::Rescale((0..bands).map(each).collect()).compile(bands, shape.sample);
                let program = program.map_err(|error| Error::parameter("rescale", error))?;
                let key = blake3::hash(bytemuck::cast_slice(&render_params.ranges));
                return Ok((vec![Stage::Compute(Arc::new(program))], Some(key)));
            }
            _ => {}
        }
        let mut colouring = match style.process {
            None => Colouring::of_raster(parameters, &style.values, rasters)?,
            Some(_) => Colouring::new(parameters, bands, shape.sample)?,
        };
        if let Some(palette) = rasters.bands().palette.as_ref().filter(|_| has_palette) {
            let entries = (0..).map(f64::from).zip(palette.iter().copied());
            colouring = colouring.or_coloured(ColourMap::discrete(entries));
        }
        style.is_exact |= colouring.has_classes();
        let Colours { stages, key, .. } =
            if colouring.need() == StretchNeed::Percentiles && !colouring.has_classes() {
                colouring.finish_over(self.default_ranges(style, render_params).await?)?
            } else {
                colouring.finish(&[], None)?
            };
        Ok((stages, Some(key)))
    }

    /// For values that are not bytes: TiTiler's ranges where those show something, or else a stretch.
    async fn default_ranges(
        &self,
        style: &CogStyle,
        render_params: &RenderParams,
    ) -> Result<Vec<[f64; 2]>, Error> {
        let (shape, rasters, values) = (style.shape(), &style.rasters, &style.values);
        let for_all = |range| Ok(vec![range; shape.bands as usize]);
        let recorded = values.bands.iter().map(|&band| recorded_range(rasters.bands(), band));
        let measured = match &style.process {
            _ if render_params.has_formula && shape.sample == SampleType::U16 => {
                return for_all([0.0, u16::MAX.into()]);
            }
            Some(process) if let Some(range) = process.range() => return for_all(range),
            Some(_) => Arc::new(self.measure_preview(style).await?),
            None if values.is_stored()
                && !render_params.has_map
                && let Some(ranges) = recorded.collect() =>
            {
                return Ok(ranges);
            }
            None => {
                let sampling = Sampling::for_stretch(Sampling::DEFAULT_SIDE);
                self.engine.services().statistics.measure(rasters, values, sampling).await?
            }
        };
        let range = |band: &BandStatistics| match band.range() {
            Some([low, high]) if render_params.has_map && low >= 0.0 && high <= 255.0 => BYTES,
            _ => band.raster_stretch(),
        };
        Ok(measured.iter().map(range).collect())
    }

    async fn measure_preview(&self, style: &CogStyle) -> Result<Vec<BandStatistics>, Error> {
        let placement = &style.rasters.first().placement;
        let viewport =
            PixelGrid::of(style.rasters.first(), placement.crs())?.whole(Sizing::PREVIEW)?;
        let picture = self.read_styled(style, &viewport).await?;
        let measure = move || {
            let mut values = vec![0.0; picture.shape().pixels()];
            let band = |band| {
                picture.load(0, band, &mut values);
                let shown = values.iter().zip(picture.alpha()).filter(|(_, alpha)| **alpha > 0);
                BandStatistics::of(&shown.map(|(value, _)| *value).collect::<Vec<_>>(), 0)
            };
            (0..picture.shape().bands as usize).map(band).collect()
        };
        self.engine.services().scheduler().pools().run(measure).await
    }

    pub(crate) async fn read_styled(
        &self,
        style: &CogStyle,
        viewport: &Viewport,
    ) -> Result<RasterBuffer, Error> {
        self.engine.services().scheduler().read(self.plan_styled(style, viewport).await?).await
    }

    pub(crate) async fn plan_styled(
        &self,
        style: &CogStyle,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let CogStyle { rasters, values, .. } = style;
        let mut plan = if style.process.as_ref().is_some_and(Process::is_shading) {
            let samples = RasterShape::new(
                viewport.size,
                Algorithm::NEIGHBOURS.len() as u32,
                SampleType::F64,
            );
            if samples.value_bytes() > MAX_PICTURE {
                let most = MAX_PICTURE / samples.pixel_bytes();
                return Err(Error::TooLarge(format!("a hillshade may have up to {most} pixels")));
            }
            let (pixel, mut parts) = (viewport.transform(), Vec::new());
            for [east, north] in Algorithm::NEIGHBOURS {
                let (own, rise) = (viewport.bounds.moved(east * pixel.a), -north * pixel.e);
                let bounds = Bounds { south: own.south + rise, north: own.north + rise, ..own };
                let moved = Viewport::new(viewport.crs.clone(), bounds, viewport.size);
                parts.push(
                    Box::pin(self.engine.services().planner.plan_raster(
                        rasters,
                        values,
                        &[],
                        &moved,
                    ))
                    .await?,
                );
            }
            Plan::of_parts(parts, Combine::Bands)
        } else {
            self.engine.services().planner.plan_raster(rasters, values, &[], viewport).await?
        };
        plan.stages.extend_from_slice(&style.stages);
        Ok(plan)
    }
}

impl CogStyle {
    /// The XML that says what a GeoTIFF's values mean, unless they have been made into something else.
    pub(crate) fn tiff_metadata(&self) -> Option<Arc<str>> {
        self.values
            .tiff_description(&self.rasters)
            .metadata
            .clone()
            .filter(|_| self.stages.is_empty())
    }

    /// The bands and the type of its result.
    fn shape(&self) -> RasterShape {
        let first = self.values.shape(&self.rasters, (1, 1));
        self.stages.iter().fold(first, |shape, stage| stage.shape(&shape))
    }
}

/// Bands that are read keep their numbers, and computed ones are counted afresh.
fn label(
    file: &Bands,
    values: &Values,
    parameters: &Parameters,
    process: Option<&Process>,
) -> Vec<(String, String)> {
    let describe = |word: &str| {
        let name = word.trim_end_matches(|sign: char| !sign.is_alphanumeric());
        match name.strip_prefix('b').and_then(|number| number.parse::<u32>().ok()?.checked_sub(1)) {
            Some(band) => band_description(file, band) + &word[name.len()..],
            None => word.into(),
        }
    };
    let spelled = |text: &str| -> String {
        text.split_inclusive(|sign: char| !sign.is_alphanumeric()).map(describe).collect()
    };
    let expression = parameters.one("expression").map(str::to_lowercase);
    let inputs: Vec<_> = match &expression {
        Some(text) => text.split(';').filter(|own| !own.trim().is_empty()).map(spelled).collect(),
        None => values.names.iter().map(|name| spelled(name)).collect(),
    };
    let outputs = match process {
        Some(process) => process.describe(inputs),
        None if expression.is_some() => inputs,
        None => return values.names.iter().cloned().zip(inputs).collect(),
    };
    (1_u32..).map(|number| format!("b{number}")).zip(outputs).collect()
}

/// The colour of level 0 in every band.
fn blank(bands: u32, colours: &[Stage]) -> Vec<u8> {
    if colours.is_empty() {
        return vec![0; bands as usize];
    }
    let mut pixel = RasterBuffer::new(RasterShape::new((1, 1), bands, SampleType::F64));
    let (values, alpha) = pixel.parts_mut::<f64>();
    values.fill(f64::MIN);
    alpha.fill(255);
    apply_stages(pixel, colours).values::<u8>().to_vec()
}
