//! The parameters that decide an image's values: bands, kernel, band maths and terrain products.

use std::sync::{Arc, OnceLock};

use tilery_decode::{Description, Level, Missing, Nodata, Raster};
use tilery_render::{
    BandNames, Calculation, Expression, Plan, RasterShape, Resampling, Selection, Stage, Start,
    Terrain, Warp,
};

use super::bands::{band_names, choose_bands, readable_alpha, requested_names};
use super::composite::Composite;
use super::mask::Mask;
use super::overviews::Overviews;
use super::params::{AlphaUse, ValueParams};
use super::terrain::TerrainProduct;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::Parameters;
use crate::source::{RasterSource, float_for};

/// About how many samples statistics read at a time.
const WINDOW_SAMPLES: u32 = 1 << 18;

/// One of TiTiler's algorithms, compiled. It runs on the values, before any colours.
#[derive(Clone, Debug)]
pub struct PixelAlgorithm {
    /// The stages that compute it.
    pub stages: Vec<Stage>,
    /// A hash of the algorithm's name and settings.
    pub key: blake3::Hash,
    /// Whether its input is one band at each of [`tilery_render::Algorithm::NEIGHBOURS`].
    pub reads_neighbours: bool,
    /// Whether its result encodes heights, which lossy compression would corrupt.
    pub is_exact: bool,
}

/// How to compute a request's values from a raster source: [`ValueParams`], checked and compiled.
#[derive(Clone, Debug)]
pub struct Values {
    /// The bands that are read, counted from 0 in the layer's first file.
    pub bands: Vec<u32>,
    /// The name of each band of the result.
    pub names: Vec<String>,
    /// Whether `names` are expressions.
    pub(crate) is_expression: bool,
    pub(super) nodata: Option<Nodata>,
    pub(crate) alpha: AlphaUse,
    pub(crate) tiff_description: OnceLock<Description>,
    pub(crate) resampling: Resampling,
    /// How a mosaic's files are combined.
    pub(crate) selection: Option<Selection>,
    /// What is done to each scene first, unless each is one warp.
    pub(crate) composite: Option<Arc<Composite>>,
    /// Where a large mosaic's merged values come from at low zooms.
    pub(crate) overviews: Option<Arc<Overviews>>,
    /// Unscaling and band maths.
    pub(crate) calculation: Option<Arc<Calculation>>,
    pub(crate) terrain: Option<TerrainProduct>,
    /// The last step, if there is one.
    pub algorithm: Option<PixelAlgorithm>,
    /// Equal for requests whose samples are the same before resampling and terrain products.
    pub(crate) sample_key: blake3::Hash,
    /// The alpha value that means opaque, if it is not the usual one for the type.
    pub(crate) opaque: Option<f32>,
    /// How many times coarser than the output one of a file's own overviews may be.
    pub(super) coarsening: f64,
    pub(super) is_measured: bool,
    /// The polygons that clip or erase the raster.
    pub mask: Option<Mask>,
}

impl Values {
    pub(crate) fn new(params: &ValueParams, rasters: &RasterSource) -> Result<Self, Error> {
        let &ValueParams { nodata, alpha, for_display, ref terrain, .. } = params;
        let known = if params.knows_names { band_names(rasters) } else { BandNames::default() };
        let expression = (params.expression.as_ref())
            .map(|text| Expression::parse(text, &known, &rasters.model.limits))
            .transpose()
            .map_err(|error| Error::parameter("expression", error))?;
        let bands = choose_bands(params, expression.as_ref(), rasters)?;
        let composite = Composite::new(params, (&bands, &known), rasters)?;
        // Terrain products are defined on metres, so stored heights are always unscaled for them.
        let needs_metres = || {
            terrain.is_some()
                || (params.to_metres && rasters.bands().metres_per_unit(bands[0]) != 1.0)
        };
        let scaling = if expression.is_none() && needs_metres() {
            scaling_to_metres(rasters, &bands)
        } else if params.unscale {
            scaling(rasters, &bands)
        } else {
            Vec::new()
        };
        let calculation = match &expression {
            Some(expression) => Some(
                expression
                    .compile(&scaling, for_display)
                    .map_err(|error| Error::parameter("expression", error))?,
            ),
            None if scaling.iter().all(|&pair| pair == (1.0, 0.0)) => None,
            None => Some(
                Calculation::unscale(&scaling, rasters.model.type_of(&bands).sample)
                    .map_err(|error| Error::parameter("unscale", error))?,
            ),
        };
        // Case and spaces matter only in bands' names.
        let has_names = expression.as_ref().is_some_and(Expression::uses_names);
        let spelled = params.expression.as_ref().map(|text| {
            if has_names { text.clone() } else { text.to_ascii_lowercase().replace(' ', "") }
        });
        let names = match &spelled {
            Some(text) => text
                .split(';')
                .map(str::trim)
                .filter(|part| !part.is_empty())
                .map(str::to_owned)
                .collect(),
            None if !params.names.is_empty() => {
                requested_names(params, rasters)[..bands.len()].to_vec()
            }
            None => bands.iter().map(|band| format!("b{}", band + 1)).collect::<Vec<_>>(),
        };
        if terrain.is_some() && names.len() != 1 {
            return Err(Error::parameter(
                "algorithm",
                format_args!("it needs one band of heights, not {}", names.len()),
            ));
        }

        // Nearest leaves steps, whose slopes are not the ground's, here or in a 3D client.
        let default = if terrain.is_some() { Resampling::Bilinear } else { Resampling::Nearest };
        let mut values = Self {
            sample_key: CacheKey::new(&rasters.fingerprint)
                .field(&bands[..])
                .field(nodata.map(|nodata: Nodata| nodata.to_string()).as_deref())
                .field(spelled.as_deref())
                .field((alpha == AlphaUse::None, for_display && expression.is_some()))
                .field(calculation.as_ref().map(|_| &scaling[..]))
                .field((params.mask.as_deref(), params.score.as_deref()))
                .field(composite.as_ref().map(|steps| (params.unscale, steps)))
                .finish(),
            resampling: params.resampling.unwrap_or(default),
            selection: rasters.is_mosaic.then_some(params.selection.unwrap_or(Selection::First)),
            calculation: calculation.map(Arc::new),
            composite: composite.map(Arc::new),
            overviews: None,
            terrain: terrain.clone(),
            algorithm: None,
            is_expression: expression.is_some(),
            tiff_description: OnceLock::new(),
            alpha,
            bands,
            names,
            nodata,
            opaque: None,
            coarsening: 1.0,
            is_measured: params.is_measured,
            mask: None,
        };
        if values.is_palette(rasters) {
            values.resampling = values.resampling.for_classes();
        }
        if values.resampling == Resampling::Nearest {
            values.coarsening = params.nearest_coarsening.unwrap_or(1.0);
        }
        Ok(values)
    }

    /// The values that `/statistics` and `/zonal` measure.
    pub(crate) fn for_statistics(
        parameters: &Parameters,
        rasters: &RasterSource,
    ) -> Result<Self, Error> {
        let values = Self::new(&ValueParams::parse(parameters, false)?, rasters)?;
        if values.terrain.is_some() {
            return Err(Error::parameter(
                "algorithm",
                "statistics describe bands and expressions, not terrain products",
            ));
        }
        Ok(values)
    }

    /// The side, in pixels, of the windows in which statistics read the values.
    pub(crate) fn window_side(&self) -> u32 {
        1 << (WINDOW_SAMPLES / self.bands.len().max(self.names.len()) as u32).isqrt().max(1).ilog2()
    }

    /// Plans the values of a window (corner and size) of a level's pixels. `None` if no block is
    /// stored there.
    pub(crate) fn plan_window(
        &self,
        rasters: &RasterSource,
        (index, raster, level): (usize, &Raster, &Level),
        window: ((u32, u32), (u32, u32)),
    ) -> Option<Plan> {
        let mut blocks = Vec::new();
        let warp = Warp::window(
            raster,
            level,
            &self.reading(rasters, index, raster),
            window,
            &mut blocks,
        )?;
        let stages = self.calculation.clone().map(Stage::Compute).into_iter().collect();
        if warp.stands_alone() {
            return Some(Plan { stages, ..Plan::of_warp(warp, blocks) });
        }
        // Merging is what converts a file's values to the source's.
        let (shape, merged) =
            (self.stored_shape(rasters, window.1), Start::Mosaic(vec![warp], Selection::First));
        Some(Plan { stages, ..Plan::new(shape, blocks, merged) })
    }

    /// Makes these the values of a [subset](RasterSource::subset) of the source that they were made for.
    pub(crate) fn narrow_to(&mut self, subset: &RasterSource) {
        self.sample_key = CacheKey::new(&self.sample_key).field(subset.fingerprint).finish();
    }

    /// The name of each band of a point's values.
    pub(crate) fn result_names(&self, rasters: &RasterSource) -> Vec<String> {
        match self.terrain_kind().filter(|kind| !kind.keeps_heights()) {
            Some(terrain) => {
                vec![terrain.name().to_owned(); self.shape(rasters, (1, 1)).bands as usize]
            }
            None => self.names.clone(),
        }
    }

    pub(crate) fn masked(self, mask: Option<Mask>) -> Self {
        let sample_key = mask.as_ref().map_or(self.sample_key, |mask| {
            CacheKey::new(&self.sample_key).field(mask.key).finish()
        });
        Self { sample_key, mask, ..self }
    }

    /// Whether the result is the file's own samples.
    pub fn is_stored(&self) -> bool {
        self.calculation.is_none()
            && self.terrain.is_none()
            && self.algorithm.is_none()
            && !matches!(self.selection, Some(Selection::Count | Selection::Stdev))
    }

    /// Whether the result is indices into the layer's palette.
    pub fn is_palette(&self, rasters: &RasterSource) -> bool {
        self.is_stored() && self.bands == [0] && rasters.bands().palette.is_some()
    }

    /// The values of the layer's alpha band, if that applies and all files store it alike.
    pub(crate) fn alpha_band(&self, rasters: &RasterSource) -> Option<Self> {
        let band = readable_alpha(rasters)
            .filter(|_| self.alpha != AlphaUse::None && rasters.model.has_one_type)?;
        let (bands, names, sample_key) = (
            vec![band],
            vec!["alpha".into()],
            CacheKey::new(&rasters.fingerprint).field("alpha").finish(),
        );
        Some(Self {
            bands,
            names,
            sample_key,
            nodata: Some(Nodata::Float(f64::NAN)),
            composite: None,
            calculation: None,
            terrain: None,
            ..self.clone()
        })
    }

    /// A copy for statistics: no resampling and no terrain product.
    pub(crate) fn measured(&self, is_for_display: bool) -> Self {
        // The stretch for counts and spreads is worked out from that of the values.
        let is_derived = matches!(self.selection, Some(Selection::Count | Selection::Stdev));
        let mut values = self.clone();
        (values.resampling, values.terrain, values.overviews) = (Resampling::Nearest, None, None);
        values.selection =
            if is_derived && is_for_display { Some(Selection::First) } else { self.selection };
        values.is_measured = !is_for_display;
        values
    }

    /// A copy that reads and merges `bands`, and does nothing further with them.
    pub(super) fn merged_bands(&self, bands: Vec<u32>, resampling: Resampling) -> Self {
        Self { bands, resampling, calculation: None, terrain: None, mask: None, ..self.clone() }
    }

    /// A copy with nearest resampling.
    pub(crate) fn nearest(&self) -> Self {
        Self { resampling: Resampling::Nearest, ..self.clone() }
    }

    /// Whether a mosaic's kernels read across the edges of its files.
    pub(crate) fn reads_neighbours(&self) -> bool {
        self.selection.is_some()
            && self.composite.is_none()
            && self.resampling != Resampling::Nearest
    }

    /// Whether each output pixel needs its neighbours.
    pub(crate) fn needs_border(&self) -> bool {
        self.terrain_kind().is_some_and(Terrain::needs_gradient)
    }

    /// The shape of the bands that are read, before scenes are merged.
    pub(crate) fn stored_shape(&self, rasters: &RasterSource, size: (u32, u32)) -> RasterShape {
        let kind = rasters.model.type_of(&self.bands);
        // A converted value may equal the stored nodata value by chance.
        let nodata = self.nodata.or(kind.nodata).filter(|_| !kind.is_converted);
        // Only NaN can mark one band of a pixel as missing, where the bands share no nodata value.
        let may_lack_bands = self.composite.as_ref().is_some_and(|steps| !steps.needs_every_file);
        let needs_nan = kind.has_gaps && nodata.is_none() && may_lack_bands && self.bands.len() > 1;
        let sample = if needs_nan { float_for(kind.sample) } else { kind.sample };
        let missing = Missing::new(sample, nodata);
        RasterShape { missing, ..RasterShape::new(size, self.bands.len() as u32, sample) }
    }

    /// The shape of the merged raster buffer, before any stage.
    pub(crate) fn first_shape(&self, rasters: &RasterSource, size: (u32, u32)) -> RasterShape {
        let computed = self.calculation.as_ref().filter(|_| self.computes_each_scene());
        let shape =
            computed.map_or_else(|| self.stored_shape(rasters, size), |each| each.shape(size));
        self.selection.map_or(shape, |selection| selection.shape(shape))
    }

    fn computes_each_scene(&self) -> bool {
        self.composite.as_ref().is_some_and(|steps| steps.computes_each_scene)
    }

    /// The shape of the result.
    pub fn shape(&self, rasters: &RasterSource, size: (u32, u32)) -> RasterShape {
        let merged = self.calculation.as_ref().filter(|_| !self.computes_each_scene());
        let last = self.terrain.as_ref().map(|product| &product.calculation).or(merged);
        let shape = last
            .map_or_else(|| self.first_shape(rasters, size), |calculation| calculation.shape(size));
        let stages = self.algorithm.iter().flat_map(|algorithm| &algorithm.stages);
        stages.fold(shape, |shape, stage| stage.shape(&shape))
    }

    pub(crate) fn calculation_stage(&self) -> Option<Stage> {
        self.calculation.clone().filter(|_| !self.computes_each_scene()).map(Stage::Compute)
    }
}

/// Each band's scale and offset, from stored heights to metres.
fn scaling_to_metres(rasters: &RasterSource, bands: &[u32]) -> Vec<(f64, f64)> {
    let to_metres = |(&band, (scale, offset)): (&u32, (f64, f64))| {
        let metres = rasters.bands().metres_per_unit(band);
        (scale * metres, offset * metres)
    };
    bands.iter().zip(scaling(rasters, bands)).map(to_metres).collect()
}

pub(super) fn scaling(rasters: &RasterSource, bands: &[u32]) -> Vec<(f64, f64)> {
    bands.iter().map(|&band| rasters.bands().scaling[band as usize]).collect()
}

impl KeyField for Values {
    fn write(&self, key: &mut CacheKey) {
        key.field(self.sample_key)
            .field(self.resampling.name())
            .field(self.selection.map(|selection| (selection.name(), selection.percent())));
        key.field(self.overviews.as_ref().map(|overviews| overviews.key));
        key.field(self.opaque).field(self.coarsening).field(self.terrain.as_ref());
        key.field(self.algorithm.as_ref().map(|algorithm| algorithm.key));
    }
}
