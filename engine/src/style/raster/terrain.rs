//! The `algorithm`, `algorithm_params` and `z_exaggeration` parameters.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tilery_geo::{Affine, Crs};
use tilery_render::{Calculation, GroundSizes, Stage, Terrain, TerrainParameters};

use super::values::Values;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::Parameters;

/// A terrain product with its settings.
#[derive(Clone, Debug)]
pub struct TerrainProduct {
    pub(crate) kind: Terrain,
    pub(crate) calculation: Arc<Calculation>,
    settings: TerrainParameters,
    /// `z_exaggeration=auto`: relief is exaggerated where pixels are large.
    has_auto_exaggeration: bool,
}

/// How a client decodes heights from colours, under the names of a MapLibre `raster-dem` source.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeightEncoding {
    /// `mapbox`, `terrarium` or `custom`.
    pub encoding: &'static str,
    /// For `custom`, metres in one level of red.
    #[serde(skip_serializing_if = "Option::is_none")]
    red_factor: Option<f64>,
    /// For `custom`, metres in one level of green.
    #[serde(skip_serializing_if = "Option::is_none")]
    green_factor: Option<f64>,
    /// For `custom`, metres in one level of blue.
    #[serde(skip_serializing_if = "Option::is_none")]
    blue_factor: Option<f64>,
    /// For `custom`, the metres that are subtracted.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_shift: Option<f64>,
}

impl HeightEncoding {
    /// A standard encoding, which needs no factors.
    pub(crate) fn named(encoding: &'static str) -> Self {
        Self { encoding, red_factor: None, green_factor: None, blue_factor: None, base_shift: None }
    }
}

impl TerrainProduct {
    /// Slope in degrees, with heights multiplied by `z_exaggeration`.
    pub fn slope(z_exaggeration: f64) -> Result<Self, Error> {
        Self::new(
            Terrain::Slope,
            TerrainParameters { z_exaggeration, ..TerrainParameters::default() },
            false,
        )
    }

    fn new(
        kind: Terrain,
        settings: TerrainParameters,
        has_auto_exaggeration: bool,
    ) -> Result<Self, Error> {
        let calculation = Arc::new(kind.compile(&settings).map_err(bad_setting)?);
        Ok(Self { kind, calculation, settings, has_auto_exaggeration })
    }

    /// Parses the settings of `kind`. In an image, nodata is encoded as sea level by default,
    /// because 3D clients ignore alpha.
    pub(crate) fn parse(
        kind: Option<Terrain>,
        parameters: &Parameters,
        is_image: bool,
    ) -> Result<Option<Self>, Error> {
        let json = parameters.one("algorithm_params").unwrap_or("{}");
        let mut object: serde_json::Map<String, Value> = serde_json::from_str(json)
            .map_err(|error| bad_setting(format_args!("it is not a JSON object: {error}")))?;
        if let Some(text) = parameters.one("z_exaggeration") {
            if !kind.is_some_and(Terrain::needs_gradient) {
                return Err(Error::parameter(
                    "z_exaggeration",
                    "it needs algorithm=hillshade or slope",
                ));
            }
            object.insert(
                "z_exaggeration".into(),
                text.parse::<f64>().map_or(text.into(), Value::from),
            );
        }
        let Some(kind) = kind else {
            return if object.is_empty() {
                Ok(None)
            } else {
                Err(bad_setting("it needs an algorithm"))
            };
        };
        let accepted: &[&str] = match kind {
            // TiTiler's clients pass `buffer`; the border is always read here.
            Terrain::Hillshade => &["azimuth", "angle_altitude", "z_exaggeration", "buffer"],
            Terrain::Slope => &["z_exaggeration", "buffer"],
            Terrain::TerrainRgb => &["interval", "baseval", "nodata_height"],
            Terrain::Terrarium => &["nodata_height"],
        };
        let mut settings = TerrainParameters {
            nodata_height: is_image.then_some(0.0),
            ..TerrainParameters::default()
        };
        let mut has_auto_exaggeration = kind == Terrain::Hillshade;
        for (name, value) in object.iter().filter(|(_, value)| !value.is_null()) {
            if !accepted.contains(&name.as_str()) {
                let (kind, accepted) = (kind.name(), accepted.join(", "));
                return Err(bad_setting(format_args!(
                    "{kind} has no \"{name}\"; it takes {accepted}"
                )));
            }
            let within = |low: f64, high: f64| {
                let number = value.as_f64().filter(|number| (low..=high).contains(number));
                number.ok_or_else(|| {
                    bad_setting(format_args!(
                        "{name} is {value}; a number from {low} to {high} is expected"
                    ))
                })
            };
            match name.as_str() {
                "azimuth" => settings.azimuth = within(-360.0, 360.0)?,
                "angle_altitude" => settings.angle_altitude = within(0.0, 90.0)?,
                "z_exaggeration" if kind == Terrain::Hillshade && value == "auto" => {}
                "z_exaggeration" => {
                    (settings.z_exaggeration, has_auto_exaggeration) = (within(-1e6, 1e6)?, false);
                }
                "interval" => settings.interval = within(1e-6, 1e6)?,
                "baseval" => settings.baseval = within(-1e9, 1e9)?,
                "nodata_height" if value == "transparent" => settings.nodata_height = None,
                "nodata_height" => settings.nodata_height = Some(within(-1e9, 1e9)?),
                _ => {}
            }
        }
        Self::new(kind, settings, has_auto_exaggeration).map(Some)
    }

    /// The stage that turns an image's heights into gradients, if the product needs them.
    pub(crate) fn gradient_stage(
        &self,
        crs: &Crs,
        transform: &Affine,
        size: (u32, u32),
        scale: u32,
    ) -> Option<Stage> {
        self.kind.needs_gradient().then(|| {
            let sizes = GroundSizes::measure(crs, transform, size);
            Stage::Gradient(if self.has_auto_exaggeration {
                sizes.exaggerated(scale)
            } else {
                sizes
            })
        })
    }

    pub(crate) fn height_encoding(&self) -> Option<HeightEncoding> {
        let (TerrainParameters { interval, baseval, .. }, standard) =
            (self.settings, TerrainParameters::default());
        Some(match self.kind {
            Terrain::Hillshade | Terrain::Slope => return None,
            Terrain::Terrarium => HeightEncoding::named("terrarium"),
            Terrain::TerrainRgb if (interval, baseval) == (standard.interval, standard.baseval) => {
                HeightEncoding::named("mapbox")
            }
            Terrain::TerrainRgb => HeightEncoding {
                encoding: "custom",
                red_factor: Some(65536.0 * interval),
                green_factor: Some(256.0 * interval),
                blue_factor: Some(interval),
                base_shift: Some(-baseval),
            },
        })
    }
}

fn bad_setting(cause: impl std::fmt::Display) -> Error {
    Error::parameter("algorithm_params", cause)
}

impl Values {
    pub(crate) fn terrain_kind(&self) -> Option<Terrain> {
        self.terrain.as_ref().map(|product| product.kind)
    }

    /// Whether the result is Terrain-RGB or Terrarium.
    pub(crate) fn encodes_heights(&self) -> bool {
        self.terrain_kind().is_some_and(|kind| !kind.needs_gradient())
    }
}

impl KeyField for TerrainProduct {
    fn write(&self, key: &mut CacheKey) {
        let TerrainParameters {
            azimuth,
            angle_altitude,
            z_exaggeration,
            interval,
            baseval,
            nodata_height,
            truncates,
        } = self.settings;
        key.field(self.kind.name())
            .field(&[azimuth, angle_altitude, z_exaggeration, interval, baseval][..]);
        key.field(nodata_height).field((truncates, self.has_auto_exaggeration));
    }
}
