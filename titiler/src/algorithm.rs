//! The `algorithm` and `algorithm_params` parameters.

use std::sync::Arc;

use serde_json::Value;
use tilery_engine::{CacheKey, Error, PixelAlgorithm};
use tilery_render::{Algorithm, ColourMap, Paint, RasterShape, Stage, Terrain, TerrainParameters};

use crate::params::{Param, QueryParams, RequestError};

const NAMES: [&str; 18] = [
    "hillshade",
    "slope",
    "contours",
    "normalizedIndex",
    "terrarium",
    "terrainrgb",
    "cast",
    "ceil",
    "floor",
    "min",
    "max",
    "median",
    "mean",
    "std",
    "var",
    "sum",
    "grayscale",
    "bitonal",
];
const MAX_HEIGHT: f64 = 99_999.0;
const BLACK: [u8; 4] = [0, 0, 0, 255];

/// How an algorithm is computed.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Slope with this `z_exaggeration`. It is the engine's own, since it needs ground distances.
    Slope(f64),
    Encoding(Terrain, TerrainParameters),
    Program(Algorithm),
}

/// An algorithm with its settings.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    name: String,
    /// The `algorithm_params`, as canonical JSON.
    settings: String,
    pub(crate) step: Step,
    /// The pixels that TiTiler crops from each side, which its clients add with `buffer`.
    pub(crate) margin: f64,
}

impl Process {
    pub(crate) fn read(params: &QueryParams<'_>) -> Result<Option<Self>, RequestError> {
        let json = |param: Param<'_>| {
            serde_json::from_str::<Value>(param.text).map_err(|error| param.malformed(error))
        };
        let settings = params.get("algorithm_params", json)?;
        let name = params.get("algorithm", |param| param.choice(&NAMES, &[]))?;
        Ok(name.map(|name| Self::new(name, &settings.unwrap_or_default())).transpose()?)
    }

    fn new(name: &str, settings: &Value) -> Result<Self, Error> {
        let bad = |cause: String| Error::parameter("algorithm_params", cause);
        if !settings.is_object() && !settings.is_null() {
            return Err(bad(format!("found {settings}; a JSON object is expected")));
        }
        let optional = |key: &str, low: f64, high: f64| {
            let value = &settings[key];
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            match number.filter(|number| (low..=high).contains(number)) {
                None if !value.is_null() => {
                    Err(bad(format!("{key} is {value}; a number from {low} to {high} is expected")))
                }
                number => Ok(number),
            }
        };
        let number = |key, default: f64, low, high| {
            Ok::<_, Error>(optional(key, low, high)?.unwrap_or(default))
        };
        let exaggeration = || number("z_exaggeration", 1.0, 1e-6, 1e6);
        let encoding = |terrain| {
            let parameters = TerrainParameters {
                interval: number("interval", 0.1, 1e-9, 1.0)?,
                baseval: number("baseval", -10_000.0, -MAX_HEIGHT, MAX_HEIGHT)?,
                nodata_height: optional("nodata_height", -MAX_HEIGHT, MAX_HEIGHT)?,
                truncates: true,
                ..TerrainParameters::default()
            };
            Ok::<_, Error>(Step::Encoding(terrain, parameters))
        };
        let step = match name {
            "slope" => Step::Slope(exaggeration()?),
            "terrarium" => encoding(Terrain::Terrarium)?,
            "terrainrgb" => encoding(Terrain::TerrainRgb)?,
            _ => Step::Program(match name {
                "hillshade" => Algorithm::Hillshade {
                    azimuth: number("azimuth", 45.0, 0.0, 360.0)?,
                    altitude: number("angle_altitude", 45.0, -90.0, 90.0)?,
                    exaggeration: exaggeration()?,
                },
                "contours" => Algorithm::Contours {
                    increment: number("increment", 35.0, 0.0, 999.0)?,
                    thickness: number("thickness", 1.0, 0.0, 10.0)?,
                    range: [
                        number("minz", -12_000.0, -MAX_HEIGHT, MAX_HEIGHT)?,
                        number("maxz", 8000.0, -MAX_HEIGHT, MAX_HEIGHT)?,
                    ],
                },
                "normalizedIndex" => Algorithm::NormalizedIndex,
                "cast" | "floor" => Algorithm::Floor,
                "ceil" => Algorithm::Ceil,
                "min" => Algorithm::Min,
                "max" => Algorithm::Max,
                "median" => Algorithm::Median,
                "mean" => Algorithm::Mean,
                "std" => Algorithm::Deviation,
                "var" => Algorithm::Variance,
                "sum" => Algorithm::Sum,
                "grayscale" => Algorithm::Grayscale,
                _ => Algorithm::Bitonal,
            }),
        };
        let is_cropped = matches!(name, "hillshade" | "slope");
        let margin = if is_cropped { number("buffer", 3.0, 0.0, 99.0)? } else { 0.0 };
        Ok(Self { name: name.into(), settings: settings.to_string(), step, margin })
    }

    /// Whether the input is the heights at each pixel's neighbours.
    fn is_shading(&self) -> bool {
        matches!(self.step, Step::Program(Algorithm::Hillshade { .. }))
    }

    /// Whether the algorithm reads the first band alone.
    pub(crate) fn takes_heights(&self) -> bool {
        use Algorithm::{Contours, Hillshade};
        matches!(
            self.step,
            Step::Slope(_) | Step::Encoding(..) | Step::Program(Hillshade { .. } | Contours { .. })
        )
    }

    /// Whether heights must be converted to metres first.
    pub(crate) fn takes_metres(&self) -> bool {
        self.is_shading() || matches!(self.step, Step::Encoding(..))
    }

    /// The range of the results, where that does not depend on the data.
    pub(crate) fn range(&self) -> Option<[f64; 2]> {
        match self.step {
            Step::Slope(_) => Some([0.0, 90.0]),
            Step::Program(Algorithm::NormalizedIndex) => Some([-1.0, 1.0]),
            _ => None,
        }
    }

    /// Compiles the algorithm for its input. `None` for slope, which is part of the values.
    pub(crate) fn compile(&self, input: &RasterShape) -> Result<Option<PixelAlgorithm>, Error> {
        let calculation = match &self.step {
            Step::Slope(_) => return Ok(None),
            Step::Encoding(terrain, parameters) => terrain.compile(parameters),
            Step::Program(algorithm) => algorithm.compile(input.bands as usize, input.sample),
        };
        let calculation = calculation.map_err(|error| Error::parameter("algorithm", error))?;
        let mut stages = vec![Stage::Compute(Arc::new(calculation))];
        if let Step::Program(Algorithm::Contours { .. }) = self.step
            && let Some(ramp) = ColourMap::named("terrain")
        {
            let colours =
                std::array::from_fn(|level| if level == 0 { BLACK } else { ramp.at(level) });
            let paint = Paint::of_bytes(1).with_colours(ColourMap::Ramp(Arc::new(colours)));
            stages.push(Stage::Paint(Arc::new(paint)));
        }
        Ok(Some(PixelAlgorithm {
            stages,
            key: CacheKey::new(&blake3::hash(self.name.as_bytes())).field(&*self.settings).finish(),
            reads_neighbours: self.is_shading(),
            is_exact: matches!(self.step, Step::Encoding(..)),
        }))
    }

    /// The descriptions of the output bands, from those of the input bands.
    pub(crate) fn describe(&self, inputs: Vec<String>) -> Vec<String> {
        let colours =
            |stem: &str| ["r", "g", "b"].map(|channel| format!("{stem}_{channel}")).into();
        match (&*self.name, &inputs[..]) {
            ("contours", _) => colours("contours"),
            ("terrainrgb", _) => colours("terrain"),
            // This is TiTiler's spelling.
            ("terrarium", _) => colours("terranium"),
            ("normalizedIndex", [a, b, ..]) => vec![format!("({b} - {a}) / ({b} + {a})")],
            ("cast" | "ceil" | "floor", _) => inputs,
            _ => vec![self.name.clone()],
        }
    }
}
