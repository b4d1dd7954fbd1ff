//! The parameters that decide values and colours, checked as TiTiler does and put in our terms.

use tilery_decode::{Bands, Nodata};
use tilery_engine::{Error, Parameters, Query, colour_map};
use tilery_render::{ColourMap, Formula, Resampling};

use crate::algorithm::{Process, Step};
use crate::params::{Param, QueryParams, RequestError};

/// Each list adds to the one before.
const NAMES: [&str; 12] = [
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
];
const LACKING_RESAMPLING: &[&str] = &["cubic_spline", "gauss", "rms"];
const LACKING_REPROJECT: &[&str] = &["cubic_spline", "rms", "max", "min", "med", "q1", "q3", "sum"];
/// Ranges that lie above, and below, all values.
const ALL_BLACK: [f64; 2] = [1e308, f64::MAX];
const ALL_WHITE: [f64; 2] = [f64::MIN, -1e308];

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

    pub(crate) fn is_for_eyes(self) -> bool {
        matches!(self, Self::Png | Self::Display)
    }
}

#[derive(Debug)]
pub(crate) struct RenderParams {
    /// Counted from 1.
    bands: Vec<i64>,
    pub(crate) process: Option<Process>,
    pub(crate) ranges: Vec<[f64; 2]>,
    pub(crate) has_formula: bool,
    pub(crate) has_map: bool,
    /// Those that need no more than checking.
    pairs: Vec<(&'static str, String)>,
}

impl RenderParams {
    /// `query` has only the names that count for the purpose.
    pub(crate) fn read(
        query: &str,
        purpose: Purpose,
        is_reprojected: bool,
    ) -> Result<Self, RequestError> {
        let params = QueryParams::new(Query(query));
        let bands = params.all("bidx").map(Param::whole).collect::<Result<_, _>>()?;
        let kernels = Resampling::ALL.map(Resampling::name);
        let own = params.get("resampling", |given| given.choice(&kernels, LACKING_RESAMPLING))?;
        let warp = params.get("reproject", |given| given.choice(&kernels, LACKING_REPROJECT))?;
        let kernel = if is_reprojected { warp.or(own) } else { own.or(warp) };
        let nodata = |given: Param<'_>| {
            given.text.parse::<Nodata>().map(drop).or_else(|_| given.number().map(drop))
        };
        params.get("nodata", nodata)?;
        let unscale = params.get("unscale", Param::switch)?;
        let ranges = params.all("rescale").map(range).collect::<Result<Vec<_>, _>>()?;
        let formula = params.last("color_formula").filter(|given| !given.text.trim().is_empty());
        if let Some(given) = formula {
            Formula::parse(given.text).map_err(|error| given.malformed(error))?;
        }
        params.get("colormap_name", named_map)?;
        let mut pairs = Vec::new();
        for name in ["expression", "nodata", "color_formula", "colormap_name", "colormap"] {
            pairs.extend(params.last(name).map(|given| (name, given.text.into())));
        }
        pairs.extend(
            kernel.filter(|_| purpose != Purpose::Point).map(|own| ("resampling", own.into())),
        );
        pairs.extend(unscale.map(|own| ("unscale", own.to_string())));
        pairs.extend(ranges.iter().map(|[low, high]| ("rescale", format!("{low:?},{high:?}"))));
        let process = Process::read(&params)?;
        if let Some(Process { step: Step::Slope(exaggeration), .. }) = process {
            pairs.push(("algorithm", "slope".into()));
            pairs.push(("algorithm_params", format!("{{\"z_exaggeration\":{exaggeration}}}")));
        }
        let has_map = colour_map(&parameters(&pairs)?)?.0.is_some();
        Ok(Self { bands, process, ranges, has_formula: formula.is_some(), has_map, pairs })
    }

    /// Our own parameters for it. Bands come in the file's order, whatever colours they are.
    pub(crate) fn parameters(&self, file: &Bands, purpose: Purpose) -> Result<Parameters, Error> {
        let number = |band: u32| i64::from(band) + 1;
        let (is_shown, mut bands) = (purpose.is_for_eyes(), self.bands.clone());
        let is_plain = self.process.is_none();
        if bands.is_empty() {
            bands.extend(file.values().into_iter().map(number));
            if is_shown && is_plain && !self.has_map {
                bands.truncate(if bands.len() < 3 || file.palette.is_some() { 1 } else { 3 });
            }
        } else if is_shown && is_plain && matches!(bands.len(), 2 | 4) {
            // Alpha applies anyway.
            bands.pop_if(|last| Some(*last) == file.alpha.map(number));
        }
        if self.process.as_ref().is_some_and(Process::takes_heights) {
            bands.truncate(1);
        }
        let bands = bands.iter().map(|band| ("bidx", band.to_string()));
        parameters(&self.pairs.iter().cloned().chain(bands).collect::<Vec<_>>())
    }
}

fn parameters(pairs: &[(&str, String)]) -> Result<Parameters, Error> {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Parameters::from_query(Query(&query))
}

/// As in TiTiler, equal limits give 0 and reversed ones 255.
fn range(given: Param<'_>) -> Result<[f64; 2], RequestError> {
    match given.numbers().as_deref() {
        Some(&[low, high]) if low == high => Ok(ALL_BLACK),
        Some(&[low, high]) if low > high => Ok(ALL_WHITE),
        Some(&[low, high]) => Ok([low, high]),
        _ => Err(given.malformed("it must be two numbers, such as 0,3000")),
    }
}

pub(crate) fn named_map(given: Param<'_>) -> Result<ColourMap, RequestError> {
    let unknown = || given.not_among("literal_error", &ColourMap::names().collect::<Vec<_>>());
    ColourMap::named(given.text).ok_or_else(unknown)
}
