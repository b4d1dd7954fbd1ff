//! Colour formulas in `rio-color`'s syntax: `gamma RGB 1.2, sigmoidal RGB 6 0.5, saturation 1.1`.

use std::sync::Arc;

use tilery_decode::SampleType;

use super::builder::{Builder, Value};
use super::{Calculation, MissingInput};
use crate::{Paint, Stage, StyleError};

const MAX_OPERATIONS: usize = 16;
/// Levels are truncated after each operation; this keeps rounding error from costing one.
const NUDGE: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
enum Curve {
    Gamma(f64),
    Sigmoidal { contrast: f64, bias: f64 },
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    /// A curve, and the bands that it bends.
    Curve(Curve, [bool; 3]),
    Saturation(f64),
}

/// A parsed colour formula.
#[derive(Clone, Debug)]
pub struct Formula(Vec<Operation>);

impl Formula {
    /// Parses operations separated by commas or spaces.
    pub fn parse(text: &str) -> Result<Self, StyleError> {
        let text = text.to_ascii_lowercase();
        let words: Vec<_> = text.split([',', ' ', '+']).filter(|word| !word.is_empty()).collect();
        let (mut rest, mut operations) = (&words[..], Vec::new());
        while !rest.is_empty() {
            let operation;
            (operation, rest) = match rest {
                ["gamma", bands, gamma, rest @ ..] => (
                    Operation::Curve(
                        Curve::Gamma(number(gamma, "gamma", 1e-3, 1e3)?),
                        band_set(bands)?,
                    ),
                    rest,
                ),
                ["sigmoidal", bands, contrast, bias, rest @ ..] => {
                    let curve = Curve::Sigmoidal {
                        contrast: number(contrast, "contrast", -500.0, 500.0)?,
                        bias: number(bias, "bias", 0.0, 1.0)?,
                    };
                    (Operation::Curve(curve, band_set(bands)?), rest)
                }
                ["saturation", factor, rest @ ..] => {
                    (Operation::Saturation(number(factor, "saturation", 0.0, 100.0)?), rest)
                }
                _ => {
                    return Err(StyleError(format!(
                        "expected \"gamma BANDS VALUE\", \"sigmoidal BANDS CONTRAST BIAS\" or \"saturation FACTOR\" at \"{}\"",
                        rest.join(" ")
                    )));
                }
            };
            operations.push(operation);
        }
        if operations.len() > MAX_OPERATIONS {
            return Err(StyleError(format!(
                "it has {} operations, and the limit is {MAX_OPERATIONS}",
                operations.len()
            )));
        }
        Ok(Self(operations))
    }

    /// Applies the formula after `paint`. Returns the stages that must come first, and the last
    /// paint, to which a colour map can still be added.
    pub fn after(&self, mut paint: Paint) -> Result<(Vec<Stage>, Paint), StyleError> {
        let mut stages = Vec::new();
        for operation in &self.0 {
            match *operation {
                Operation::Curve(curve, bands) => {
                    for band in (0..3).filter(|&band| bands[band]) {
                        paint.add_curve(band, |level| {
                            (curve.apply(f64::from(level) / 255.0) * 255.0 + NUDGE) as u8
                        });
                    }
                }
                Operation::Saturation(_) if paint.channels() != 3 => {
                    return Err(StyleError("saturation needs three bands".into()));
                }
                Operation::Saturation(factor) => {
                    stages.push(Stage::Paint(Arc::new(std::mem::replace(
                        &mut paint,
                        Paint::of_bytes(3),
                    ))));
                    stages.push(Stage::Compute(Arc::new(saturate(factor)?)));
                }
            }
        }
        Ok((stages, paint))
    }
}

fn number(word: &str, name: &str, low: f64, high: f64) -> Result<f64, StyleError> {
    let number = word.parse().ok().filter(|number| (low..=high).contains(number));
    number.ok_or_else(|| {
        StyleError(format!("{name} is \"{word}\"; a number from {low} to {high} is expected"))
    })
}

fn band_set(word: &str) -> Result<[bool; 3], StyleError> {
    if !word.chars().all(|letter| "rgb123".contains(letter)) {
        return Err(StyleError(format!(
            "the bands are \"{word}\"; letters of RGB or digits of 123 are expected"
        )));
    }
    Ok([['r', '1'], ['g', '2'], ['b', '3']].map(|names| word.contains(names)))
}

impl Curve {
    /// Maps 0..1 to 0..1. The curve only fills a look-up table, so both back ends get the same
    /// levels.
    fn apply(self, x: f64) -> f64 {
        match self {
            Self::Gamma(gamma) => x.powf(1.0 / gamma),
            Self::Sigmoidal { contrast, .. } if contrast.abs() < 1e-6 => x,
            Self::Sigmoidal { contrast, bias } => {
                let logistic = |x: f64| 1.0 / (1.0 + (contrast * (bias - x)).exp());
                let (start, span) = (logistic(0.0), logistic(1.0) - logistic(0.0));
                // Negative contrast is the inverse curve.
                if contrast > 0.0 {
                    (logistic(x) - start) / span
                } else {
                    bias - (1.0 / (x * span + start) - 1.0).ln() / contrast
                }
            }
        }
    }
}

/// Between linear sRGB and XYZ under D65, whose white is `WHITE`.
const TO_XYZ: [[f64; 3]; 3] = [
    [0.412_456_4, 0.357_576_1, 0.180_437_5],
    [0.212_672_9, 0.715_152_2, 0.072_175],
    [0.019_333_9, 0.119_192, 0.950_304_1],
];
const FROM_XYZ: [[f64; 3]; 3] = [
    [3.240_454_2, -1.537_138_5, -0.498_531_4],
    [-0.969_266, 1.876_010_8, 0.041_556],
    [0.055_643_4, -0.204_025_9, 1.057_225_2],
];
const WHITE: [f64; 3] = [0.950_47, 1.0, 1.088_83];
/// Where CIELAB's cube root gives way to a line.
const KNEE: f64 = 6.0 / 29.0;

/// Scales chroma in CIELAB, which keeps lightness and hue.
fn saturate(factor: f64) -> Result<Calculation, StyleError> {
    fn transform(matrix: [[f64; 3]; 3], vector: [Value<'_>; 3]) -> [Value<'_>; 3] {
        matrix.map(|row| vector[0] * row[0] + vector[1] * row[1] + vector[2] * row[2])
    }
    fn raise(value: Value<'_>, power: f64) -> Value<'_> {
        (value.ln() * power).exp()
    }
    let builder = Builder::default();
    let linear = [0, 1, 2].map(|band| {
        let level = builder.band(band) / 255.0;
        level.is_above(0.04045).select(raise((level + 0.055) / 1.055, 2.4), level / 12.92)
    });
    let xyz = transform(TO_XYZ, linear);
    let roots = [0, 1, 2].map(|axis| {
        let share = xyz[axis] / WHITE[axis];
        share
            .is_above(KNEE * KNEE * KNEE)
            .select(raise(share, 1.0 / 3.0), share / (3.0 * KNEE * KNEE) + 4.0 / 29.0)
    });
    let xyz = [0, 1, 2].map(|axis| {
        let root = roots[1] + (roots[axis] - roots[1]) * factor;
        root.is_above(KNEE).select(root * root * root, (root - 4.0 / 29.0) * (3.0 * KNEE * KNEE))
            * WHITE[axis]
    });
    for linear in transform(FROM_XYZ, xyz) {
        let level = linear
            .is_above(0.003_130_8)
            .select(raise(linear, 1.0 / 2.4) * 1.055 - 0.055, linear * 12.92);
        builder.output((level * 255.0 + 100.0 * NUDGE).floor());
    }
    builder.finish(SampleType::U8, MissingInput::Hide)
}
