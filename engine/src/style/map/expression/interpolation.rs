//! How `interpolate` finds a value between two stops.

use csscolorparser::Color;
use serde_json::Value as Json;

use super::value::{Colour, Value};

/// Below this chroma a colour is grey, and its hue means nothing.
const GREY_CHROMA: f32 = 1e-2;

/// The curve between two stops, and the colour space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interpolation {
    curve: Curve,
    space: Space,
}

#[derive(Clone, Copy, Debug)]
enum Curve {
    /// With a base of 1, this is linear.
    Exponential(f64),
    /// The x and y of two control points.
    CubicBezier([f64; 4]),
}

#[derive(Clone, Copy, Debug)]
enum Space {
    Rgb,
    Lab,
    Hcl,
    Oklab,
    Oklch,
}

impl Interpolation {
    /// Reads the name of an operator such as `interpolate-lab`, and its first argument.
    pub(super) fn parse(operator: &str, curve: &Json) -> Result<Self, String> {
        let items = curve.as_array().map_or(&[][..], Vec::as_slice);
        let numbers: Vec<_> = items.iter().skip(1).filter_map(Json::as_f64).collect();
        let curve = match (items.first().and_then(Json::as_str), &numbers[..]) {
            (Some("linear"), _) => Curve::Exponential(1.0),
            (Some("exponential"), &[base]) if base >= 0.0 => Curve::Exponential(base),
            (Some("cubic-bezier"), &[x1, y1, x2, y2])
                if numbers.iter().all(|number| (0.0..=1.0).contains(number)) =>
            {
                Curve::CubicBezier([x1, y1, x2, y2])
            }
            _ => {
                return Err(format!(
                    "\"{operator}\" starts with [\"linear\"], [\"exponential\", BASE] or \
                     [\"cubic-bezier\", X1, Y1, X2, Y2]"
                ));
            }
        };
        let space = match operator {
            "interpolate-lab" => Space::Lab,
            "interpolate-hcl" => Space::Hcl,
            "interpolate-oklab" => Space::Oklab,
            "interpolate-oklch" => Space::Oklch,
            _ => Space::Rgb,
        };
        Ok(Self { curve, space })
    }

    /// How far the output has gone from one stop's to the next one's, from 0 to 1.
    pub(crate) fn share(&self, input: f64, [low, high]: [f64; 2]) -> f64 {
        let linear = (input - low) / (high - low);
        match self.curve {
            Curve::Exponential(1.0) => linear,
            Curve::Exponential(base) => {
                (base.powf(input - low) - 1.0) / (base.powf(high - low) - 1.0)
            }
            Curve::CubicBezier([x1, y1, x2, y2]) => {
                let at = |t: f64, first: f64, second: f64| {
                    3.0 * t * (1.0 - t) * ((1.0 - t) * first + t * second) + t.powi(3)
                };
                let bisect = |t: f64, halvings: i32| {
                    let step = 0.5_f64.powi(halvings);
                    if at(t + step, x1, x2) <= linear { t + step } else { t }
                };
                at((1..=30).fold(0.0, bisect), y1, y2)
            }
        }
    }

    /// The number, colour or array of numbers that lies a share of the way between two.
    pub(super) fn mix(
        &self,
        from: &Value<'_>,
        to: &Value<'_>,
        share: f64,
    ) -> Option<Value<'static>> {
        Some(match (from, to) {
            (Value::Number(from), Value::Number(to)) => Value::Number(from + share * (to - from)),
            (Value::Array(from), Value::Array(to)) if from.len() == to.len() => {
                let items = from.iter().zip(&**to).map(|(from, to)| self.mix(from, to, share));
                Value::Array(items.collect::<Option<_>>()?)
            }
            _ => Value::Colour(self.mix_colours([from.to_colour()?, to.to_colour()?], share)),
        })
    }

    pub(crate) fn mix_colours(&self, ends: [Colour; 2], share: f64) -> Colour {
        let (share, colours) = (share as f32, ends.map(|[r, g, b, a]| Color::new(r, g, b, a)));
        let between = |[from, to]: [[f32; 4]; 2]| {
            [0, 1, 2, 3].map(|channel| from[channel] + share * (to[channel] - from[channel]))
        };
        let mixed = match self.space {
            Space::Rgb => return between(ends),
            Space::Lab => {
                let [lightness, a, b, alpha] = between(colours.map(|colour| colour.to_laba()));
                Color::from_laba(lightness, a, b, alpha)
            }
            Space::Oklab => {
                let [lightness, a, b, alpha] = between(colours.map(|colour| colour.to_oklaba()));
                Color::from_oklaba(lightness, a, b, alpha)
            }
            Space::Hcl => {
                let ends = shortest_turn(colours.map(|colour| colour.to_laba()), GREY_CHROMA);
                let [lightness, chroma, hue, alpha] = between(ends);
                Color::from_laba(lightness, chroma * hue.cos(), chroma * hue.sin(), alpha)
            }
            Space::Oklch => {
                let ends = colours.map(|colour| colour.to_oklaba());
                let [lightness, chroma, hue, alpha] =
                    between(shortest_turn(ends, GREY_CHROMA / 100.0));
                Color::from_oklaba(lightness, chroma * hue.cos(), chroma * hue.sin(), alpha)
            }
        };
        mixed.clamp().to_array()
    }
}

/// Two Lab colours as lightness, chroma, hue and alpha, with hues at most half a turn apart. A grey
/// takes the other's hue.
fn shortest_turn(ends: [[f32; 4]; 2], grey_chroma: f32) -> [[f32; 4]; 2] {
    use std::f32::consts::TAU;
    let [mut from, mut to] =
        ends.map(|[lightness, a, b, alpha]| [lightness, a.hypot(b), b.atan2(a), alpha]);
    if from[1] < grey_chroma {
        from[2] = to[2];
    } else if to[1] < grey_chroma {
        to[2] = from[2];
    }
    to[2] -= TAU * ((to[2] - from[2]) / TAU).round();
    [from, to]
}
