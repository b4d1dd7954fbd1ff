//! The `algorithm` parameter, and its settings.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tilery_geo::{Affine, Crs};
use tilery_render::{Calculation, ColourMap, GroundSizes, Rgba, Stage, Terrain, TerrainParameters};

use super::contours::ContourStyle;
use super::params::{ColourParams, named_ramp};
use super::values::Values;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::Parameters;
use crate::style::legend::Legend;

/// Hypsometric tints for land, from lowland green to rock and snow.
const TINTS: [Rgba; 7] = [
    [122, 168, 116, 255],
    [170, 196, 134, 255],
    [222, 220, 164, 255],
    [222, 194, 140, 255],
    [194, 158, 122, 255],
    [200, 184, 172, 255],
    [250, 248, 246, 255],
];

/// A terrain product with its settings.
#[derive(Clone, Debug)]
pub struct TerrainProduct {
    pub(crate) kind: Terrain,
    pub(crate) calculation: Arc<Calculation>,
    settings: TerrainParameters,
    /// `z_exaggeration=auto`: relief is exaggerated where pixels are large.
    has_auto_exaggeration: bool,
    /// For relief, the hillshade over its colours.
    shading: Option<Arc<Self>>,
    pub(crate) contours: Option<ContourStyle>,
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
        let shading = (kind == Terrain::Relief)
            .then(|| Self::new(Terrain::Hillshade, settings, has_auto_exaggeration).map(Arc::new));
        let shading = shading.transpose()?;
        Ok(Self { kind, calculation, settings, has_auto_exaggeration, shading, contours: None })
    }

    /// Gives the product its usual colours, unless the request has chosen some.
    pub(super) fn add_default_colours(&self, params: &mut ColourParams) -> Result<(), Error> {
        match (self.kind, &self.contours) {
            _ if params.map.is_some() || params.has_formula() => {}
            (Terrain::Relief, _) => params.map = Some(ColourMap::through(&TINTS)),
            // Its two ends have one colour, as north does.
            (Terrain::Aspect, _) => params.map = Some(named_ramp("twilight")?),
            (_, Some(style)) if params.classes.is_none() => {
                let all = [f64::NEG_INFINITY, f64::INFINITY];
                params.map = Some(ColourMap::intervals(&[(all, style.colour)]));
                params.legend = Some(Legend::Symbols(vec![("contours", style.colour)]));
                params.ranges.clear();
            }
            _ => {}
        }
        Ok(())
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
            if !matches!(kind, Some(Terrain::Hillshade | Terrain::Slope | Terrain::Relief)) {
                return Err(Error::parameter(
                    "z_exaggeration",
                    "it needs algorithm=hillshade, relief or slope",
                ));
            }
            object.insert(
                "z_exaggeration".into(),
                text.parse::<f64>().map_or(text.into(), Value::from),
            );
        }
        if let Some(text) = parameters.one("interval") {
            if !matches!(kind, Some(Terrain::Contours | Terrain::TerrainRgb)) {
                return Err(Error::parameter(
                    "interval",
                    "it needs algorithm=contours or terrainrgb",
                ));
            }
            object.insert("interval".into(), text.parse::<f64>().map_or(text.into(), Value::from));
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
            Terrain::Hillshade | Terrain::Relief => {
                &["azimuth", "angle_altitude", "multidirectional", "z_exaggeration", "buffer"]
            }
            Terrain::Aspect => &["buffer"],
            Terrain::Contours => &["interval"],
            Terrain::Slope => &["z_exaggeration", "buffer"],
            Terrain::TerrainRgb => &["interval", "baseval", "nodata_height"],
            Terrain::Terrarium => &["nodata_height"],
        };
        let mut settings = TerrainParameters {
            nodata_height: is_image.then_some(0.0),
            ..TerrainParameters::default()
        };
        let is_shaded = matches!(kind, Terrain::Hillshade | Terrain::Relief);
        let (mut has_auto_exaggeration, mut interval) = (is_shaded, None);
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
                "z_exaggeration" if is_shaded && value == "auto" => {}
                "multidirectional" => {
                    let invalid =
                        || bad_setting(format_args!("{name} is {value}, not true or false"));
                    settings.is_multidirectional = value.as_bool().ok_or_else(invalid)?;
                }
                "z_exaggeration" => {
                    (settings.z_exaggeration, has_auto_exaggeration) = (within(-1e6, 1e6)?, false);
                }
                "interval" if kind == Terrain::Contours => interval = Some(within(1e-12, 1e12)?),
                "interval" => settings.interval = within(1e-6, 1e6)?,
                "baseval" => settings.baseval = within(-1e9, 1e9)?,
                "nodata_height" if value == "transparent" => settings.nodata_height = None,
                "nodata_height" => settings.nodata_height = Some(within(-1e9, 1e9)?),
                _ => {}
            }
        }
        if settings.is_multidirectional && object.get("azimuth").is_some_and(Value::is_number) {
            return Err(bad_setting("multidirectional light has no one azimuth"));
        }
        let contours =
            (kind == Terrain::Contours).then(|| ContourStyle::parse(parameters, interval));
        let product = Self::new(kind, settings, has_auto_exaggeration)?;
        Ok(Some(Self { contours: contours.transpose()?, ..product }))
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
            _ => return None,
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
        self.terrain_kind().is_some_and(Terrain::encodes_heights)
    }

    /// The settings of the lines, for `algorithm=contours`.
    pub(crate) fn contours(&self) -> Option<&ContourStyle> {
        self.terrain.as_ref()?.contours.as_ref()
    }

    /// The hillshade of the same heights, for `algorithm=relief`.
    pub(crate) fn shading(&self) -> Option<Self> {
        let terrain = TerrainProduct::clone(self.terrain.as_ref()?.shading.as_ref()?);
        let mut values = self.clone();
        values.terrain = Some(terrain);
        Some(values)
    }
}

impl KeyField for TerrainProduct {
    fn write(&self, key: &mut CacheKey) {
        let TerrainParameters {
            azimuth,
            angle_altitude,
            is_multidirectional,
            z_exaggeration,
            interval,
            baseval,
            nodata_height,
            truncates,
        } = self.settings;
        key.field(self.kind.name())
            .field(&[azimuth, angle_altitude, z_exaggeration, interval, baseval][..]);
        key.field(nodata_height).field((truncates, self.has_auto_exaggeration));
        key.field(is_multidirectional).field(self.contours.as_ref());
    }
}
