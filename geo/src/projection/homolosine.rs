//! Goode's interrupted homolosine: sinusoidal near the equator and Mollweide beyond, in six lobes.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use super::formulas::auxiliary_angle;

/// 40° 44' 11.8", where the two projections have parallels of one length.
const SEAM: f64 = (40.0 + 44.0 / 60.0 + 11.8 / 3600.0) * PI / 180.0;
/// How far Mollweide's parallels move towards the equator to meet the sinusoidal at the seam.
const SEAM_STEP: f64 = 0.052_803_527_368_54;
const MOLLWEIDE_WIDTH: f64 = SQRT_2 / FRAC_PI_2;

/// West edge, central meridian and east edge of each lobe, in degrees.
const NORTH: &[[f64; 3]] = &[[-180.0, -100.0, -40.0], [-40.0, 30.0, 180.0]];
const SOUTH: &[[f64; 3]] =
    &[[-180.0, -160.0, -100.0], [-100.0, -60.0, -20.0], [-20.0, 20.0, 80.0], [80.0, 140.0, 180.0]];

/// The longitude of each cut between lobes, and the latitude of the pole where it starts.
pub(crate) fn interruptions() -> Vec<(f64, f64)> {
    let cuts =
        |lobes: &'static [[f64; 3]], pole| lobes[1..].iter().map(move |lobe| (lobe[0], pole));
    cuts(NORTH, 90.0).chain(cuts(SOUTH, -90.0)).collect()
}

/// The lobe that contains a point. Lobes meet on the equator, where x equals longitude, so `across`
/// may be either.
fn lobe(across: f64, up: f64) -> [f64; 3] {
    let lobes = if up >= 0.0 { NORTH } else { SOUTH };
    let lobe_at = lobes.iter().find(|lobe| across <= lobe[2].to_radians());
    lobe_at.unwrap_or(&lobes[lobes.len() - 1]).map(f64::to_radians)
}

pub(super) fn forward(lambda: f64, phi: f64) -> (f64, f64) {
    let [_, middle, _] = lobe(lambda, phi);
    if phi.abs() < SEAM {
        return (middle + (lambda - middle) * phi.cos(), phi);
    }
    let (sin, cos) = auxiliary_angle(PI * phi.sin(), |angle| {
        (2.0 * angle + (2.0 * angle).sin(), 4.0 * angle.cos().powi(2))
    })
    .sin_cos();
    (middle + MOLLWEIDE_WIDTH * (lambda - middle) * cos, SQRT_2 * sin - SEAM_STEP.copysign(phi))
}

pub(super) fn inverse(x: f64, y: f64) -> Option<(f64, f64)> {
    let [west, middle, east] = lobe(x, y);
    let (phi, width) = if y.abs() < SEAM {
        (y, y.cos())
    } else {
        let angle = ((y + SEAM_STEP.copysign(y)) / SQRT_2).asin();
        (((2.0 * angle + (2.0 * angle).sin()) / PI).asin(), MOLLWEIDE_WIDTH * angle.cos())
    };
    let lambda = middle + (x - middle) / width;
    (west - 1e-13..=east + 1e-13).contains(&lambda).then_some((lambda, phi))
}
