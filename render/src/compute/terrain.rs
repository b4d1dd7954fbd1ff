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
}

/// The products' settings, named as in requests.
#[derive(Clone, Copy, Debug)]
pub struct TerrainParameters {
    /// Where the light comes from, in degrees clockwise from grid north.
    pub azimuth: f64,
    /// The light's height above the horizon, in degrees.
    pub angle_altitude: f64,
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
    pub const ALL: [Self; 4] = [Self::Hillshade, Self::Slope, Self::TerrainRgb, Self::Terrarium];

    /// The product's name in requests.
    pub fn name(self) -> &'static str {
        ["hillshade", "slope", "terrainrgb", "terrarium"][self as usize]
    }

    /// Whether the product's input is the output of [`Stage::Gradient`](crate::Stage::Gradient),
    /// not heights.
    pub fn needs_gradient(self) -> bool {
        matches!(self, Self::Hillshade | Self::Slope)
    }

    /// Compiles the product.
    pub fn compile(self, parameters: &TerrainParameters) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        if !self.needs_gradient() {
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
        let (azimuth, altitude) =
            (parameters.azimuth.to_radians(), parameters.angle_altitude.to_radians());
        let towards_light =
            east * (azimuth.sin() * altitude.cos()) + north * (azimuth.cos() * altitude.cos());
        let lit = (altitude.sin() - towards_light) / (steepness_squared + 1.0).sqrt();
        builder.output(lit.at_least(0.0) * 254.0 + 1.0);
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
