//! Products of an elevation model.

use tilery_decode::SampleType;

use super::builder::{Builder, Value};
use super::{Calculation, MissingInput};
use crate::StyleError;

/// A product of heights in metres.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terrain {
    /// Shaded relief from 1 to 255, as `gdaldem hillshade` computes it.
    Hillshade,
    /// Steepness in degrees, as `gdaldem slope` computes it.
    Slope,
    /// Mapbox's Terrain-RGB encoding.
    TerrainRgb,
    /// Mapzen's Terrarium encoding.
    Terrarium,
    /// The direction that a slope faces, in degrees clockwise from grid north, as in `gdaldem aspect`.
    Aspect,
    /// The heights, whose colours are shaded in an image.
    Relief,
    /// The heights, which are traced as lines in an image.
    Contours,
}

/// The products' settings, named as in requests.
#[derive(Clone, Copy, Debug)]
pub struct TerrainParameters {
    /// Where the light comes from, in degrees clockwise from grid north.
    pub azimuth: f64,
    /// The light's height above the horizon, in degrees.
    pub angle_altitude: f64,
    /// Whether light comes from four sides in place of `azimuth`, as in `gdaldem -multidirectional`.
    pub is_multidirectional: bool,
    /// A factor on heights.
    pub z_exaggeration: f64,
    /// Metres in one step of Terrain-RGB.
    pub interval: f64,
    /// The height of Terrain-RGB's zero.
    pub baseval: f64,
    /// The height to encode where there is no data, instead of leaving it transparent.
    pub nodata_height: Option<f64>,
    /// Whether Terrarium takes the step below a height, as TiTiler does, and not the nearest.
    pub truncates: bool,
}

impl Default for TerrainParameters {
    fn default() -> Self {
        Self {
            azimuth: 315.0,
            angle_altitude: 45.0,
            is_multidirectional: false,
            z_exaggeration: 1.0,
            interval: 0.1,
            baseval: -10_000.0,
            nodata_height: None,
            truncates: false,
        }
    }
}

impl Terrain {
    /// Every product.
    pub const ALL: [Self; 7] = [
        Self::Hillshade,
        Self::Slope,
        Self::TerrainRgb,
        Self::Terrarium,
        Self::Aspect,
        Self::Relief,
        Self::Contours,
    ];

    /// The product's name in requests.
    pub fn name(self) -> &'static str {
        ["hillshade", "slope", "terrainrgb", "terrarium", "aspect", "relief", "contours"]
            [self as usize]
    }

    /// Whether the product's input is the output of [`Stage::Gradient`](crate::Stage::Gradient),
    /// not heights.
    pub fn needs_gradient(self) -> bool {
        matches!(self, Self::Hillshade | Self::Slope | Self::Aspect)
    }

    /// Whether the product's values are the heights themselves.
    pub fn keeps_heights(self) -> bool {
        matches!(self, Self::Relief | Self::Contours)
    }

    /// Whether the product's colours are a code for heights.
    pub fn encodes_heights(self) -> bool {
        matches!(self, Self::TerrainRgb | Self::Terrarium)
    }

    /// Compiles the product.
    pub fn compile(self, parameters: &TerrainParameters) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        if self.keeps_heights() {
            builder.output(builder.band(0));
            return builder.finish(SampleType::F32, MissingInput::Hide);
        } else if self.encodes_heights() {
            let height = builder.band(0);
            let height = parameters
                .nodata_height
                .map_or(height, |fill| height.equals(height).select(height, fill));
            let code = match self {
                Self::TerrainRgb => ((height - parameters.baseval) / parameters.interval).round(),
                _ if parameters.truncates => ((height + 32768.0) * 256.0).floor(),
                _ => ((height + 32768.0) * 256.0).round(),
            };
            output_bytes(&builder, code);
            return builder.finish(
                SampleType::U8,
                if parameters.nodata_height.is_some() {
                    MissingInput::Fill
                } else {
                    MissingInput::Hide
                },
            );
        }
        let [east, north] = [0, 1].map(|band| builder.band(band) * parameters.z_exaggeration);
        let steepness_squared = east * east + north * north;
        if self == Self::Slope {
            builder.output(steepness_squared.sqrt().atan() * 1_f64.to_degrees());
            return builder.finish(SampleType::F32, MissingInput::Hide);
        }
        if self == Self::Aspect {
            let degrees = ((-east).atan2(-north) * 1_f64.to_degrees()).modulo(360.0);
            // Flat ground faces nowhere, and an angle just short of a turn would round up to one.
            let degrees = degrees.is_below(359.999_97).select(degrees, 0.0);
            builder.output(steepness_squared.is_above(0.0).select(degrees, f64::NAN));
            return builder.finish(SampleType::F32, MissingInput::Hide);
        }
        let altitude = parameters.angle_altitude.to_radians();
        let lit_from = |azimuth: f64| {
            let (sine, cosine) = azimuth.to_radians().sin_cos();
            let towards_light = east * (sine * altitude.cos()) + north * (cosine * altitude.cos());
            ((altitude.sin() - towards_light) / (steepness_squared + 1.0).sqrt()).at_least(0.0)
        };
        let lit = if parameters.is_multidirectional {
            // Each light weighs by the squared slope along it. The four weights sum to twice the steepness.
            let weighed = [225.0, 270.0, 315.0, 360.0].map(|azimuth: f64| {
                let (sine, cosine) = azimuth.to_radians().sin_cos();
                let along = east * sine + north * cosine;
                along * along * lit_from(azimuth)
            });
            let mean =
                (weighed[0] + weighed[1] + weighed[2] + weighed[3]) / (steepness_squared * 2.0);
            steepness_squared.is_above(0.0).select(mean, altitude.sin())
        } else {
            lit_from(parameters.azimuth)
        };
        builder.output(lit * 254.0 + 1.0);
        builder.finish(SampleType::U8, MissingInput::Hide)
    }
}

/// Outputs an integer as three bytes, most significant first.
fn output_bytes(builder: &Builder, code: Value<'_>) {
    let code = code.at_least(0.0).at_most(f64::from((1 << 24) - 1));
    for weight in [65536.0, 256.0, 1.0] {
        builder.output((code / weight).floor().modulo(256.0));
    }
}
