//! The pixel arithmetic of MapLibre's hillshade and raster layers.

use std::f64::consts::{FRAC_PI_2, PI};

use tilery_decode::SampleType;

use super::builder::{Builder, Value};
use super::{Calculation, MissingInput};
use crate::StyleError;

/// Red, green, blue and alpha from 0 to 1, not premultiplied.
type Colour = [f32; 4];

/// A `hillshade-method`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShadingMethod {
    /// Shadow or highlight by aspect, over an accent on steep ground.
    #[default]
    Standard,
    /// The light that falls on the ground, as in `gdaldem hillshade`.
    Basic,
    /// That light, weakened on gentle ground, as in `gdaldem -combined`.
    Combined,
    /// Shadow or highlight by aspect, as in `gdaldem -igor`.
    Igor,
    /// The mean of `Basic` under each light.
    Multidirectional,
}

impl ShadingMethod {
    /// Every method, the default first.
    pub const ALL: [Self; 5] =
        [Self::Standard, Self::Basic, Self::Combined, Self::Igor, Self::Multidirectional];

    /// The name in a style.
    pub fn name(self) -> &'static str {
        ["standard", "basic", "combined", "igor", "multidirectional"][self as usize]
    }
}

/// One light of a hillshade.
#[derive(Clone, Copy, Debug)]
pub struct Light {
    /// Where the light comes from, in degrees clockwise from grid north.
    pub azimuth: f64,
    /// The light's angle above the horizon, in degrees.
    pub altitude: f64,
    /// The colour of ground that faces away from the light.
    pub shadow: Colour,
    /// The colour of ground that faces it.
    pub highlight: Colour,
}

/// Translucent shading, to lie over a map.
#[derive(Clone, Debug)]
pub struct MapShading {
    /// How slopes become colours.
    pub method: ShadingMethod,
    /// A factor on heights.
    pub z_factor: f64,
    /// `hillshade-exaggeration`, from 0 to 1.
    pub intensity: f64,
    /// At least one light. Only `Multidirectional` uses more.
    pub lights: Vec<Light>,
    /// The colour of steep ground, for `Standard`.
    pub accent: Colour,
}

impl MapShading {
    /// The programs that turn the output of [`Stage::Gradient`](crate::Stage::Gradient) into three
    /// bands of colour, and into one of alpha.
    pub fn compile(&self) -> Result<[Calculation; 2], StyleError> {
        let program = |is_alpha: bool| {
            let builder = Builder::default();
            let [red, green, blue, alpha] = self.premultiplied(&builder);
            if is_alpha {
                builder.output(level(alpha));
            } else {
                let divisor = alpha.at_least(1e-9);
                [red, green, blue].into_iter().for_each(|it| builder.output(level(it / divisor)));
            }
            builder.finish(SampleType::U8, MissingInput::Hide)
        };
        Ok([program(false)?, program(true)?])
    }

    fn premultiplied<'a>(&self, builder: &'a Builder) -> [Value<'a>; 4] {
        let is_standard = self.method == ShadingMethod::Standard;
        let factor = self.z_factor * if is_standard { 0.625 } else { 2.0 * self.intensity };
        let [east, north] = [0, 1].map(|band| builder.band(band) * factor);
        let steepness_squared = east * east + north * north;
        let (slope, first) = (steepness_squared.sqrt().atan(), &self.lights[0]);
        // The cosine of the angle between a light and the ground's normal.
        let lit = |light: &Light| {
            let (across, along) = light.azimuth.to_radians().sin_cos();
            let (up, level) = light.altitude.to_radians().sin_cos();
            let towards = (east * across + north * along) * level;
            ((up - towards) / (steepness_squared + 1.0).sqrt()).at_least(0.0).at_most(1.0)
        };
        // From 0 for ground that faces away from the first light, to 1 for ground that faces it.
        let facing = || {
            let turns = ((-east).atan2(-north) - first.azimuth.to_radians()) / PI;
            (turns.modulo(2.0) - 1.0).abs()
        };
        let mut sum = [builder.constant(0.0); 4];
        let mut add = |colour: Colour, weight: Value<'a>| {
            let [red, green, blue, alpha] = colour.map(f64::from);
            for (total, share) in sum.iter_mut().zip([red, green, blue, 1.0]) {
                *total = *total + weight * (share * alpha);
            }
        };
        match self.method {
            ShadingMethod::Standard => {
                let growth = (1.875 - 1.75 * self.intensity).ln();
                let slope = if growth.abs() < 1e-6 {
                    slope
                } else {
                    ((slope * growth).exp() - 1.0) * (FRAC_PI_2 / (FRAC_PI_2 * growth).exp_m1())
                };
                let (strength, facing) = ((2.0 * self.intensity).min(1.0), facing());
                let shade = slope.sin() * strength;
                let (dark, bright) = (shade * (1.0 - facing), shade * facing);
                let covered =
                    dark * f64::from(first.shadow[3]) + bright * f64::from(first.highlight[3]);
                add(self.accent, (1.0 - slope.cos()) * strength * (1.0 - covered));
                add(first.shadow, dark);
                add(first.highlight, bright);
            }
            ShadingMethod::Igor => {
                let (shade, facing) = (slope / FRAC_PI_2, facing());
                add(first.shadow, shade * (1.0 - facing));
                add(first.highlight, shade * facing);
            }
            ShadingMethod::Combined => {
                let (shade, elevation) = (slope / FRAC_PI_2, lit(first).asin() / FRAC_PI_2);
                add(first.shadow, shade * (1.0 - elevation));
                add(first.highlight, shade * elevation);
            }
            ShadingMethod::Basic | ShadingMethod::Multidirectional => {
                let count = if self.method == ShadingMethod::Basic { 1 } else { self.lights.len() };
                for light in &self.lights[..count] {
                    let excess = (lit(light) * 2.0 - 1.0) / count as f64;
                    add(light.shadow, (-excess).at_least(0.0));
                    add(light.highlight, excess.at_least(0.0));
                }
            }
        }
        sum
    }
}

/// The byte for a share from 0 to 1.
fn level(share: Value<'_>) -> Value<'_> {
    (share.at_least(0.0).at_most(1.0) * 255.0).round()
}

/// The `raster-*` properties that change an image's colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColourAdjustment {
    /// A rotation of hues, in degrees.
    pub hue: f64,
    /// From -1 for grey to 1.
    pub saturation: f64,
    /// From -1 for flat grey to 1.
    pub contrast: f64,
    /// What black and white become, from 0 to 1.
    pub brightness: [f64; 2],
}

impl ColourAdjustment {
    /// The adjustment that changes nothing.
    pub const NONE: Self =
        Self { hue: 0.0, saturation: 0.0, contrast: 0.0, brightness: [0.0, 1.0] };

    /// The program for an image of one or three bands of bytes. It gives three.
    pub fn compile(&self, bands: u32) -> Result<Calculation, StyleError> {
        let builder = Builder::default();
        let colour = [0, 1, 2].map(|band| builder.band(band % bands as usize) / 255.0);
        let grey = (colour[0] + colour[1] + colour[2]) / 3.0;
        let gain = |change: f64, limit: f64| {
            if change > 0.0 { 1.0 / (limit - change) } else { 1.0 + change }
        };
        let (saturation, contrast) = (gain(self.saturation, 1.001), gain(self.contrast, 1.000_001));
        let (sine, cosine) = self.hue.to_radians().sin_cos();
        let [black, white] = self.brightness;
        for band in 0..3 {
            // A rotation about the axis of greys.
            let across = (colour[(band + 2) % 3] - colour[(band + 1) % 3]) * (sine / 3_f64.sqrt());
            let chroma = (colour[band] - grey) * cosine + across;
            let share = (grey + chroma * saturation - 0.5) * contrast + 0.5;
            builder.output(level(share * (white - black) + black));
        }
        builder.finish(SampleType::U8, MissingInput::Hide)
    }
}
