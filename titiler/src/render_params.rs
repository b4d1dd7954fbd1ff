//! Parses the parameters that decide values and colours, by TiTiler's rules, into the engine's
//! types.

use tilery_decode::{Bands, Nodata};
use tilery_engine::{ColourParams, Error, TerrainProduct, ValueParams};
use tilery_render::{ColourMap, Resampling, Selection};

use crate::Family;
use crate::algorithm::{Process, Step};
use crate::info::band_description;
use crate::params::{Param, QueryParams, RequestError};

/// The parameters of a point, then those that statistics add, then those that images add.
const NAMES: [&str; 13] = [
    "bidx",
    "expression",
    "nodata",
    "unscale",
    "resampling",
    "reproject",
    "algorithm",
    "algorithm_params",
    "rescale",
    "color_formula",
    "colormap_name",
    "colormap",
    "pixel_selection",
];
const UNSUPPORTED_RESAMPLING: &[&str] = &["cubic_spline", "gauss", "rms"];
const UNSUPPORTED_REPROJECT: &[&str] =
    &["cubic_spline", "rms", "max", "min", "med", "q1", "q3", "sum"];
/// Ranges that lie above, and below, all values.
const ALL_BLACK: [f64; 2] = [1e308, f64::MAX];
const ALL_WHITE: [f64; 2] = [f64::MIN, -1e308];
/// The GDAL that TiTiler comes with picks from an overview up to this much coarser than the output.
const NEAREST_COARSENING: f64 = 1.2;

/// What pixels are wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Point,
    Statistics,
    /// A file that holds any bands of any type.
    Data,
    /// One or three bands, of 8 or 16 bits.
    Png,
    /// One or three bands of bytes.
    Display,
}

impl Purpose {
    /// The parameters that count.
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Point => &NAMES[..6],
            Self::Statistics => &NAMES[..8],
            _ => &NAMES,
        }
    }

    /// Whether the result must be displayable.
    pub(crate) fn is_display(self) -> bool {
        matches!(self, Self::Png | Self::Display)
    }
}

/// A request's style, checked as far as it can be without the file.
#[derive(Debug)]
pub(crate) struct RenderParams {
    purpose: Purpose,
    /// `bidx`, counted from 1.
    bands: Vec<i64>,
    /// Without the bands and the algorithm.
    values: ValueParams,
    pub(crate) process: Option<Process>,
    pub(crate) colours: ColourParams,
}

impl RenderParams {
    /// Reads the parameters that count for `purpose`. `is_reprojected` decides between the two
    /// names for the kernel.
    pub(crate) fn read(
        params: &QueryParams<'_>,
        purpose: Purpose,
        is_reprojected: bool,
    ) -> Result<Self, RequestError> {
        let params = params.only(purpose.names());
        let text =
            |name| params.last(name).map(|param| param.text.trim()).filter(|text| !text.is_empty());
        let bands = params.all("bidx").map(Param::integer).collect::<Result<_, _>>()?;
        let resampling = params.get("resampling", |param| kernel(param, UNSUPPORTED_RESAMPLING))?;
        let reproject = params.get("reproject", |param| kernel(param, UNSUPPORTED_REPROJECT))?;
        let kernel =
            if is_reprojected { reproject.or(resampling) } else { resampling.or(reproject) };
        let nodata = |param: Param<'_>| {
            param.text.trim().parse().or_else(|_| param.number().map(Nodata::Float))
        };
        let is_mosaic = params.family == Family::Mosaic;
        let selection = params.last("pixel_selection").filter(|_| is_mosaic).map(selection);
        let values = ValueParams {
            selection: selection.transpose()?.flatten(),
            computes_each_scene: is_mosaic,
            expression: text("expression").map(str::to_owned),
            nodata: params.get("nodata", nodata)?,
            unscale: params.get("unscale", Param::boolean)?.unwrap_or(false),
            resampling: kernel.flatten().filter(|_| purpose != Purpose::Point),
            nearest_coarsening: Some(NEAREST_COARSENING),
            is_measured: purpose == Purpose::Statistics,
            ..ValueParams::default()
        };
        let mut colours =
            ColourParams::rescaling(params.all("rescale").map(range).collect::<Result<_, _>>()?);
        if let Some((param, formula)) = params.last("color_formula").zip(text("color_formula")) {
            colours.set_formula(formula).map_err(|error| param.malformed(error))?;
        }
        params.get("colormap_name", named_map)?;
        let process = Process::read(&params)?;
        colours.set_map(text("colormap_name"), text("colormap"))?;
        Ok(Self { purpose, bands, values, process, colours })
    }

    /// The values to read from a file. By default its bands come in order, whatever colours they
    /// are.
    pub(crate) fn value_params(&self, file: &Bands) -> Result<ValueParams, Error> {
        let process = self.process.as_ref();
        let for_display = self.purpose.is_display() && process.is_none();
        let mut bands = self
            .bands
            .iter()
            .map(|&number| ValueParams::band_index(number))
            .collect::<Result<Vec<_>, _>>()?;
        let is_default = bands.is_empty();
        if is_default {
            bands = file.values();
        }
        let mut values = self.values.clone();
        apply_selection(&mut values, &mut bands);
        if is_default && for_display && !self.colours.has_map() {
            bands.truncate(if bands.len() < 3 || file.palette.is_some() { 1 } else { 3 });
        }
        if process.is_some_and(Process::takes_heights) {
            bands.truncate(1);
        }
        let terrain = match process {
            Some(&Process { step: Step::Slope(exaggeration), .. }) => {
                Some(TerrainProduct::slope(exaggeration)?)
            }
            _ => None,
        };
        let to_metres = process.is_some_and(Process::takes_metres);
        Ok(ValueParams { bands, for_display, terrain, to_metres, ..values })
    }

    /// The name and the description of each band of the result. Bands that are read keep their
    /// numbers, and computed ones are counted afresh.
    pub(crate) fn band_labels(&self, file: &Bands, names: &[String]) -> Vec<(String, String)> {
        let describe = |text: &str| with_bands_replaced(text, |band| band_description(file, band));
        let expression = self.values.expression.as_deref().map(str::to_lowercase);
        let inputs: Vec<_> = match &expression {
            Some(text) => {
                text.split(';').filter(|part| !part.trim().is_empty()).map(describe).collect()
            }
            None => names.iter().map(|name| describe(name)).collect(),
        };
        let outputs = match &self.process {
            Some(process) => process.describe(inputs),
            None if expression.is_some() => inputs,
            None => return names.iter().cloned().zip(inputs).collect(),
        };
        (1_u32..).map(|number| format!("b{number}")).zip(outputs).collect()
    }
}

/// An expression in lower case, with each of `b1`, `b2` and so on replaced by a function of its
/// index from 0.
pub(crate) fn with_bands_replaced(text: &str, replace: impl Fn(u32) -> String) -> String {
    let is_sign = |sign: char| !sign.is_alphanumeric();
    let replace_word = |word: &str| {
        let name = word.trim_end_matches(is_sign);
        let index =
            name.strip_prefix('b').and_then(|number| number.parse::<u32>().ok()?.checked_sub(1));
        index.map_or_else(|| word.into(), |index| replace(index) + &word[name.len()..])
    };
    text.split_inclusive(is_sign).map(replace_word).collect()
}

/// In TiTiler, `lastbandlow` and `lastbandhigh` drop the band that decides, and `count` has one band.
fn apply_selection(values: &mut ValueParams, bands: &mut Vec<u32>) {
    let expression = values.expression.as_deref().map(|text| text.trim_matches([';', ' ']));
    match (values.selection, expression) {
        (Some(Selection::LastBandLow | Selection::LastBandHigh), Some(text)) => {
            if let Some((shown, score)) = text.rsplit_once(';') {
                (values.expression, values.score) = (Some(shown.into()), Some(score.into()));
                // The score picks whole pixels, so the rest gives the same values after merging.
                values.computes_each_scene = false;
            }
        }
        (Some(Selection::LastBandLow | Selection::LastBandHigh), None) if bands.len() > 1 => {
            values.score = bands.pop().map(|band| format!("b{}", band + 1));
        }
        (Some(Selection::Count), _) => {
            values.expression = expression.and_then(|text| text.split(';').next()).map(Into::into);
            bands.truncate(1);
        }
        _ => {}
    }
}

fn selection(param: Param<'_>) -> Result<Option<Selection>, RequestError> {
    let name = param.choice(&Selection::ALL.map(Selection::name), &[])?;
    Ok(Selection::ALL.into_iter().find(|method| method.name() == name))
}

fn kernel(param: Param<'_>, unsupported: &[&str]) -> Result<Option<Resampling>, RequestError> {
    let name = param.choice(&Resampling::ALL.map(Resampling::name), unsupported)?;
    Ok(Resampling::ALL.into_iter().find(|kernel| kernel.name() == name))
}

/// As in TiTiler, equal limits give 0 and reversed ones 255.
fn range(param: Param<'_>) -> Result<[f64; 2], RequestError> {
    match param.numbers().as_deref() {
        Some(&[low, high]) if low == high => Ok(ALL_BLACK),
        Some(&[low, high]) if low > high => Ok(ALL_WHITE),
        Some(&[low, high]) => Ok([low, high]),
        _ => Err(param.malformed("it must be two numbers, such as 0,3000")),
    }
}

pub(crate) fn named_map(param: Param<'_>) -> Result<ColourMap, RequestError> {
    let unknown = || param.not_among("literal_error", &ColourMap::names().collect::<Vec<_>>());
    ColourMap::named(param.text).ok_or_else(unknown)
}
