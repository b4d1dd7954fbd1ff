//! The parameters that decide a picture's values: bands, kernel, band maths and terrain products.

use std::sync::{Arc, OnceLock};

use tilery_decode::{Description, Level, Missing, Nodata, OverviewMethod, Raster};
use tilery_render::{
    Calculation, Expression, Plan, RasterShape, Reading, Resampling, Selection, Stage, Terrain,
    Warp,
};

use super::mask::Mask;
use super::terrain::TerrainProduct;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::{Parameters, list_items};
use crate::source::{Dataset, RasterSource};

const MAX_BANDS: usize = 1024;
/// About how many samples statistics read at a time.
const WINDOW_SAMPLES: u32 = 1 << 18;

/// How to get a request's values from a layer.
#[derive(Clone, Debug)]
pub struct Values {
    /// The bands that are read, counted from 0 in the layer's first file.
    pub bands: Vec<u32>,
    /// The name of each band of the result.
    pub names: Vec<String>,
    /// Whether `names` are expressions.
    pub(crate) is_expression: bool,
    nodata: Option<Nodata>,
    pub(crate) alpha: AlphaUse,
    pub(crate) tiff_description: OnceLock<Description>,
    pub resampling: Resampling,
    /// How a mosaic's files are combined.
    pub(crate) selection: Option<Selection>,
    /// Unscaling and band maths.
    pub(crate) calculation: Option<Arc<Calculation>>,
    pub(crate) terrain: Option<TerrainProduct>,
    /// Equal for requests whose samples are the same before resampling and terrain products.
    pub(crate) sample_key: blake3::Hash,
    /// The alpha value that means opaque, if it is not the usual one for the type.
    pub(crate) opaque: Option<f32>,
    /// How many times coarser than the output one of a file's own overviews may be.
    pub coarsening: f64,
    /// Whether the values feed statistics, whose spread the means of a photograph would narrow.
    pub is_measured: bool,
    /// The polygons that it is cut by.
    pub mask: Option<Mask>,
}

impl Values {
    /// `for_display` takes at most three bands when none are named.
    pub fn new(
        parameters: &Parameters,
        rasters: &RasterSource,
        for_display: bool,
    ) -> Result<Self, Error> {
        let expression = parameters
            .one("expression")
            .map(|text| Expression::parse(text, &rasters.first().limits))
            .transpose()
            .map_err(|error| Error::parameter("expression", error))?;
        let terrain = parameters.choice("algorithm", &Terrain::ALL, Terrain::name)?;
        let alpha =
            parameters.choice("alpha", &AlphaUse::ALL, AlphaUse::name)?.unwrap_or(AlphaUse::Auto);
        let bands = choose_bands(
            parameters,
            (expression.as_ref(), alpha),
            rasters,
            for_display,
            terrain.is_some(),
        )?;
        let nodata = parameters.one("nodata").map(|text| {
            text.parse().map_err(|_| {
                Error::parameter("nodata", format_args!("\"{text}\" is not a number, nan or inf"))
            })
        });
        let nodata = nodata.transpose()?;
        let unscale = parameters.switch("unscale")?;
        // Terrain products are defined on metres, so stored heights are always unscaled for them.
        let scaling = if terrain.is_some() && expression.is_none() {
            scaling_to_metres(rasters, &bands)
        } else if unscale {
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
                Calculation::unscale(&scaling, rasters.sample)
                    .map_err(|error| Error::parameter("unscale", error))?,
            ),
        };
        let spelled =
            parameters.one("expression").map(|text| text.to_ascii_lowercase().replace(' ', ""));
        let names = match &spelled {
            Some(text) => {
                text.split(';').filter(|part| !part.is_empty()).map(str::to_owned).collect()
            }
            None => bands.iter().map(|band| format!("b{}", band + 1)).collect::<Vec<_>>(),
        };
        if terrain.is_some() && names.len() != 1 {
            return Err(Error::parameter(
                "algorithm",
                format_args!("it needs one band of heights, not {}", names.len()),
            ));
        }
        let selection = parameters
            .choice("pixel_selection", &Selection::ALL, Selection::name)?
            .unwrap_or(Selection::First);
        // Nearest leaves steps, whose slopes are not the ground's, here or in a 3D client.
        let default = if terrain.is_some() { Resampling::Bilinear } else { Resampling::Nearest };
        let mut values = Self {
            sample_key: CacheKey::new(&rasters.fingerprint)
                .field(&bands[..])
                .field(nodata.map(|nodata: Nodata| nodata.to_string()).as_deref())
                .field(spelled.as_deref())
                .field((alpha == AlphaUse::None, for_display && expression.is_some()))
                .field(calculation.as_ref().map(|_| &scaling[..]))
                .finish(),
            resampling: parameters
                .choice("resampling", &Resampling::ALL, Resampling::name)?
                .unwrap_or(default),
            selection: rasters.is_mosaic.then_some(selection),
            calculation: calculation.map(Arc::new),
            terrain: TerrainProduct::new(terrain, parameters, for_display)?,
            is_expression: expression.is_some(),
            tiff_description: OnceLock::new(),
            alpha,
            bands,
            names,
            nodata,
            opaque: None,
            coarsening: 1.0,
            is_measured: false,
            mask: None,
        };
        if values.is_palette(rasters) {
            values.resampling = values.resampling.for_classes();
        }
        Ok(values)
    }

    /// Converts one band of heights to metres, if it declares another unit.
    pub fn convert_to_metres(&mut self, rasters: &RasterSource) -> Result<(), Error> {
        if !self.is_expression && rasters.bands().metres_per_unit(self.bands[0]) != 1.0 {
            let scaling = scaling_to_metres(rasters, &self.bands);
            let calculation = Calculation::unscale(&scaling, rasters.sample);
            self.calculation =
                Some(Arc::new(calculation.map_err(|error| Error::parameter("algorithm", error))?));
            self.sample_key = CacheKey::new(&self.sample_key).field("metres").finish();
        }
        Ok(())
    }

    pub(crate) fn for_statistics(
        parameters: &Parameters,
        rasters: &RasterSource,
    ) -> Result<Self, Error> {
        let values = Self::new(parameters, rasters, false)?;
        if values.terrain.is_some() {
            return Err(Error::parameter(
                "algorithm",
                "statistics describe bands and expressions, not terrain products",
            ));
        }
        Ok(values)
    }

    /// The side of the windows in which statistics read them.
    pub(crate) fn window_side(&self) -> u32 {
        1 << (WINDOW_SAMPLES / self.bands.len().max(self.names.len()) as u32).isqrt().max(1).ilog2()
    }

    /// Plans them for a window of a level's own pixels, unless it has none.
    pub(crate) fn plan_window(
        &self,
        rasters: &RasterSource,
        (raster, level): (&Raster, &Level),
        place: ((u32, u32), (u32, u32)),
    ) -> Option<Plan> {
        let mut blocks = Vec::new();
        let warp = Warp::window(raster, level, &self.reading(rasters, raster), place, &mut blocks)?;
        Some(Plan {
            stages: self.calculation_stage().into_iter().collect(),
            ..Plan::of_warp(warp, blocks)
        })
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
            && !matches!(self.selection, Some(Selection::Count | Selection::Stdev))
    }

    /// Whether the result is indices into the layer's palette.
    pub fn is_palette(&self, rasters: &RasterSource) -> bool {
        self.is_stored() && self.bands == [0] && rasters.bands().palette.is_some()
    }

    /// Which of the overviews that we build for a file suit the kernel.
    pub(crate) fn overview_method(
        &self,
        rasters: &RasterSource,
        dataset: &Dataset,
    ) -> OverviewMethod {
        let raster = &dataset.original;
        let rule = |nodata| Missing::new(raster.sample(), nodata);
        match self.resampling {
            // Means and modes leave out only the file's own nodata, and would let another one in.
            _ if rule(self.nodata.or(rasters.nodata_of(raster))) != rule(raster.bands.nodata) => {
                OverviewMethod::Sample
            }
            Resampling::Nearest if self.is_measured => OverviewMethod::Sample,
            Resampling::Nearest => dataset.usual().method,
            Resampling::Mode => OverviewMethod::Mode,
            _ => OverviewMethod::Mean,
        }
    }

    /// The values of the layer's alpha band, if that applies and all files store it alike.
    pub(crate) fn alpha_band(&self, rasters: &RasterSource) -> Option<Self> {
        let is_alike = |dataset: &Arc<Dataset>| dataset.original.sample() == rasters.sample;
        let band = readable_alpha(rasters)
            .filter(|_| self.alpha != AlphaUse::None && rasters.datasets.iter().all(is_alike))?;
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
            calculation: None,
            terrain: None,
            ..self.clone()
        })
    }

    /// The same bands or expression, as statistics read them.
    pub(crate) fn measured(&self, is_for_display: bool) -> Self {
        // The stretch for counts and spreads is worked out from that of the values.
        let is_derived = matches!(self.selection, Some(Selection::Count | Selection::Stdev));
        let mut values = self.clone();
        (values.resampling, values.terrain) = (Resampling::Nearest, None);
        values.selection =
            if is_derived && is_for_display { Some(Selection::First) } else { self.selection };
        values.is_measured = !is_for_display;
        values
    }

    /// Whether a mosaic's kernels read across the edges of its files.
    pub(crate) fn reads_neighbours(&self) -> bool {
        self.selection.is_some() && self.resampling != Resampling::Nearest
    }

    /// Whether each output pixel needs its neighbours.
    pub(crate) fn needs_border(&self) -> bool {
        self.terrain_kind().is_some_and(Terrain::needs_gradient)
    }

    /// What to take from one of the layer's files, whose alpha and colours may be elsewhere than the first's.
    pub(crate) fn reading(&self, rasters: &RasterSource, raster: &Raster) -> Reading {
        let (layer_alpha, own_alpha) = (rasters.bands().alpha, raster.bands.alpha);
        let colours = rasters.bands().true_colour.zip(raster.bands.true_colour);
        let translate = |&band: &u32| {
            if let Some(own) = colours.and_then(|(layer, own)| {
                Some(own[layer.iter().position(|&colour| colour == band)?])
            }) {
                return own;
            }
            if let Some(alpha) = own_alpha.filter(|_| layer_alpha == Some(band)) {
                return alpha;
            }
            let among_values = band - u32::from(layer_alpha.is_some_and(|alpha| alpha < band));
            among_values + u32::from(own_alpha.is_some_and(|alpha| alpha <= among_values))
        };
        let bands: Vec<_> = if rasters.is_mosaic {
            self.bands.iter().map(translate).collect()
        } else {
            self.bands.clone()
        };
        let mut conversion = Vec::new();
        if rasters.has_mixed_scales {
            let pairs = self.bands.iter().zip(&bands);
            conversion.extend(pairs.map(|(&layer, &file)| rasters.conversion(layer, raster, file)));
        }
        Reading {
            conversion,
            bands,
            missing: Missing::new(raster.sample(), self.nodata.or(rasters.nodata_of(raster))),
            resampling: self.resampling,
            opaque: self.opaque,
            ignores_alpha: self.alpha == AlphaUse::None,
            coarsening: self.coarsening,
        }
    }

    /// The form of the picture before any stage.
    pub(crate) fn first_shape(&self, rasters: &RasterSource, size: (u32, u32)) -> RasterShape {
        // A converted value may equal the stored nodata value by chance.
        let nodata = self.nodata.or(rasters.nodata).filter(|_| !rasters.has_mixed_scales);
        let missing = Missing::new(rasters.sample, nodata);
        let shape = RasterShape {
            missing,
            ..RasterShape::new(size, self.bands.len() as u32, rasters.sample)
        };
        self.selection.map_or(shape, |selection| selection.shape(shape))
    }

    /// The form of the result.
    pub fn shape(&self, rasters: &RasterSource, size: (u32, u32)) -> RasterShape {
        let last =
            self.terrain.as_ref().map(|product| &product.calculation).or(self.calculation.as_ref());
        last.map_or_else(|| self.first_shape(rasters, size), |calculation| calculation.shape(size))
    }

    pub(crate) fn calculation_stage(&self) -> Option<Stage> {
        self.calculation.clone().map(Stage::Compute)
    }
}

fn choose_bands(
    parameters: &Parameters,
    (expression, alpha): (Option<&Expression>, AlphaUse),
    rasters: &RasterSource,
    for_display: bool,
    heights: bool,
) -> Result<Vec<u32>, Error> {
    let (layer, name) = (rasters.bands(), if expression.is_some() { "expression" } else { "bidx" });
    let number = |text: &str| {
        let band = text.parse::<u32>().ok().and_then(|number| number.checked_sub(1));
        band.ok_or_else(|| {
            Error::parameter(
                "bidx",
                format_args!("\"{text}\" is not a band number; the first is 1"),
            )
        })
    };
    let mut bands =
        parameters.all("bidx").flat_map(list_items).map(number).collect::<Result<Vec<_>, _>>()?;
    if let Some(expression) = expression {
        bands = expression.bands().to_vec();
    } else if for_display && matches!(bands.len(), 2 | 4) && bands.last() == layer.alpha.as_ref() {
        // Alpha applies anyway.
        bands.pop();
    }
    if let Some(band) = bands.iter().find(|&&band| {
        band as usize >= layer.names.len()
            || (Some(band) == layer.alpha && readable_alpha(rasters).is_none())
    }) {
        let count = if rasters.is_mosaic { layer.values().len() } else { layer.names.len() };
        return Err(Error::parameter(
            name,
            format_args!("there is no band {}; the layer has {count}", u64::from(*band) + 1),
        ));
    }
    let mut all = layer.values();
    if alpha == AlphaUse::None && readable_alpha(rasters).is_some() {
        all = (0..layer.names.len() as u32).collect();
    }
    let has_classes =
        layer.palette.is_some() || (layer.true_colour.is_none() && layer.classes.contains_key(&0));
    let bands = match layer.true_colour {
        _ if !bands.is_empty() => bands,
        _ if heights || (for_display && (all.len() < 3 || has_classes)) => all[..1].to_vec(),
        Some(colour) if for_display && colour.iter().all(|band| all.contains(band)) => {
            colour.to_vec()
        }
        _ if for_display => all[..3].to_vec(),
        _ => all,
    };
    if bands.len() > MAX_BANDS {
        return Err(Error::TooLarge(format!(
            "{} bands are asked for, and the limit is {MAX_BANDS}; choose some with bidx",
            bands.len()
        )));
    }
    Ok(bands)
}

/// The layer's alpha band, unless a file of a mosaic lacks one.
fn readable_alpha(rasters: &RasterSource) -> Option<u32> {
    rasters
        .bands()
        .alpha
        .filter(|_| rasters.datasets.iter().all(|dataset| dataset.original.bands.alpha.is_some()))
}

/// Each band's scale and offset, from stored heights to metres.
fn scaling_to_metres(rasters: &RasterSource, bands: &[u32]) -> Vec<(f64, f64)> {
    let to_metres = |(&band, (scale, offset)): (&u32, (f64, f64))| {
        let metres = rasters.bands().metres_per_unit(band);
        (scale * metres, offset * metres)
    };
    bands.iter().zip(scaling(rasters, bands)).map(to_metres).collect()
}

fn scaling(rasters: &RasterSource, bands: &[u32]) -> Vec<(f64, f64)> {
    bands.iter().map(|&band| rasters.bands().scaling[band as usize]).collect()
}

impl KeyField for Values {
    fn write(&self, key: &mut CacheKey) {
        key.field(self.sample_key)
            .field(self.resampling.name())
            .field(self.selection.map(Selection::name));
        key.field(self.opaque).field(self.coarsening).field(self.terrain.as_ref());
    }
}

/// The `alpha` parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AlphaUse {
    /// The band is alpha, unless its values look like infrared.
    Auto,
    /// The band is alpha.
    Band,
    /// The band is data.
    None,
}

impl AlphaUse {
    pub(crate) const ALL: [Self; 3] = [Self::Auto, Self::Band, Self::None];

    pub(crate) fn name(self) -> &'static str {
        ["auto", "band", "none"][self as usize]
    }
}
