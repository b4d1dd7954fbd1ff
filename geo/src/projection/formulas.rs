//! The projections that `proj4rs` lacks, and Web Mercator, which every tile needs quickly.
//!
//! Angles are radians from the central meridian and lengths are semi-major axes.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use super::national::{self, ColombiaUrban, Laborde};
use super::{Method, Parameter, Projection, homolosine};
use crate::datum::Ellipsoid;

pub(super) enum Formula {
    WebMercator,
    Gall,
    Homolosine,
    EckertIv,
    EckertVi,
    NaturalEarth,
    VanDerGrinten,
    WinkelTripel { parallel_scale: f64 },
    NewZealand { origin_latitude: f64 },
    ColombiaUrban(ColombiaUrban),
    Laborde(Laborde),
}

const GALL_HEIGHT: f64 = 1.0 + SQRT_2 / 2.0;

impl Formula {
    pub(super) fn new(projection: &Projection, ellipsoid: Ellipsoid) -> Option<Formula> {
        let origin_latitude = projection[Parameter::Latitude].to_radians();
        Some(match projection.method {
            Method::WebMercator => Formula::WebMercator,
            Method::Gall => Formula::Gall,
            Method::Homolosine => Formula::Homolosine,
            Method::EckertIv => Formula::EckertIv,
            Method::EckertVi => Formula::EckertVi,
            Method::NaturalEarth => Formula::NaturalEarth,
            Method::VanDerGrinten => Formula::VanDerGrinten,
            Method::WinkelTripel => Formula::WinkelTripel {
                parallel_scale: projection[Parameter::FirstParallel].to_radians().cos(),
            },
            Method::NewZealand => Formula::NewZealand { origin_latitude },
            Method::ColombiaUrban => {
                let height = projection[Parameter::Height];
                Formula::ColombiaUrban(ColombiaUrban::new(ellipsoid, origin_latitude, height))
            }
            Method::Laborde => Formula::Laborde(Laborde::new(ellipsoid, projection)),
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn forward(&self, lambda: f64, phi: f64) -> Option<(f64, f64)> {
        Some(match self {
            Formula::WebMercator if phi.abs() >= FRAC_PI_2 - 1e-10 => return None,
            Formula::WebMercator => (lambda, phi.tan().asinh()),
            Formula::Gall => (lambda / SQRT_2, GALL_HEIGHT * (phi / 2.0).tan()),
            Formula::Homolosine => homolosine::forward(lambda, phi),
            Formula::EckertIv => eckert_iv(lambda, phi),
            Formula::EckertVi => eckert_vi(lambda, phi),
            Formula::NaturalEarth => natural_earth(lambda, phi),
            Formula::VanDerGrinten => van_der_grinten(lambda, phi),
            Formula::WinkelTripel { parallel_scale } => winkel_tripel(lambda, phi, *parallel_scale),
            Formula::NewZealand { origin_latitude } => {
                national::new_zealand(lambda, phi - origin_latitude)?
            }
            Formula::Laborde(laborde) => laborde.forward(lambda, phi),
            Formula::ColombiaUrban(plane) => plane.forward(lambda, phi),
        })
    }

    #[inline]
    pub(super) fn inverse(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        match self {
            Formula::WebMercator => Some((x, y.sinh().atan())),
            Formula::Gall => Some((x * SQRT_2, 2.0 * (y / GALL_HEIGHT).atan())),
            Formula::Homolosine => homolosine::inverse(x, y),
            Formula::NewZealand { origin_latitude } => self.solve((x, y), *origin_latitude),
            Formula::ColombiaUrban(plane) => self.solve((x, y), plane.origin_latitude),
            Formula::Laborde(laborde) => self.solve((x, y), laborde.origin_latitude),
            _ => self.solve((x, y), 0.0),
        }
    }

    /// Inverts `forward` by Newton's method, starting on the central meridian.
    fn solve(&self, (x, y): (f64, f64), start_latitude: f64) -> Option<(f64, f64)> {
        let (mut lambda, mut phi) = (0.0_f64, start_latitude);
        for _ in 0..40 {
            let here = self.forward(lambda, phi)?;
            let (error_x, error_y) = (x - here.0, y - here.1);
            if error_x.hypot(error_y) < 1e-12 {
                return Some((lambda, phi));
            }
            // Differences are taken towards the middle, so that they stay on the map.
            let [step_lambda, step_phi] = [lambda, phi].map(|angle| -1e-7_f64.copysign(angle));
            let along = self.forward(lambda + step_lambda, phi)?;
            let up = self.forward(lambda, phi + step_phi)?;
            let (a, c) = ((along.0 - here.0) / step_lambda, (along.1 - here.1) / step_lambda);
            let (b, d) = ((up.0 - here.0) / step_phi, (up.1 - here.1) / step_phi);
            let determinant = a * d - b * c;
            lambda = (lambda + (d * error_x - b * error_y) / determinant).clamp(-PI, PI);
            // Going only halfway to a pole keeps clear of its vanishing derivatives.
            let next = phi + (a * error_y - c * error_x) / determinant;
            phi =
                if next.abs() < FRAC_PI_2 { next } else { phi.midpoint(FRAC_PI_2.copysign(next)) };
        }
        None
    }
}

/// The angle within a quarter turn at which a rising, concave, odd function reaches `wanted`.
/// The function returns its value and its slope.
pub(super) fn auxiliary_angle(wanted: f64, function: impl Fn(f64) -> (f64, f64)) -> f64 {
    let mut angle = 0.0;
    for _ in 0..60 {
        let (value, slope) = function(angle);
        let residual = wanted.abs() - value;
        if residual < 1e-15 {
            break;
        }
        angle = (angle + residual / slope).min(FRAC_PI_2);
    }
    angle.copysign(wanted)
}

fn eckert_iv(lambda: f64, phi: f64) -> (f64, f64) {
    let (sin, cos) = auxiliary_angle((2.0 + FRAC_PI_2) * phi.sin(), |angle| {
        let (sin, cos) = angle.sin_cos();
        (angle + sin * (cos + 2.0), 2.0 * cos * (1.0 + cos))
    })
    .sin_cos();
    let scale = 2.0 / (PI * (4.0 + PI)).sqrt();
    (scale * lambda * (1.0 + cos), scale * PI * sin)
}

fn eckert_vi(lambda: f64, phi: f64) -> (f64, f64) {
    let wanted = (1.0 + FRAC_PI_2) * phi.sin();
    let angle = auxiliary_angle(wanted, |angle| (angle + angle.sin(), 1.0 + angle.cos()));
    let scale = 1.0 / (2.0 + PI).sqrt();
    (scale * lambda * (1.0 + angle.cos()), 2.0 * scale * angle)
}

/// The polynomials of Šavrič, Jenny, Patterson, Petrovič and Hurni.
fn natural_earth(lambda: f64, phi: f64) -> (f64, f64) {
    const WIDTH: [f64; 7] = [0.8707, -0.131_979, -0.013_791, 0.0, 0.0, 0.003_971, -0.001_529];
    const HEIGHT: [f64; 6] = [1.007_226, 0.015_085, 0.0, -0.044_475, 0.028_874, -0.005_916];
    let series = |terms: &[f64]| terms.iter().rev().fold(0.0, |sum, term| sum * phi * phi + term);
    (lambda * series(&WIDTH), phi * series(&HEIGHT))
}

/// The crossing of a circular meridian and a circular parallel, in a form that stays exact
/// beside the equator and the central meridian, where their radii grow without limit.
fn van_der_grinten(lambda: f64, phi: f64) -> (f64, f64) {
    let (across, up) = (lambda / PI, phi.abs() / FRAC_PI_2);
    if up >= 1.0 {
        return (0.0, PI.copysign(phi));
    }
    let (at_middle, at_rim) = (up / (1.0 + (1.0 - up * up).sqrt()), up / (2.0 - up));
    let bend = (at_rim - at_middle) / (1.0 - at_middle * at_middle);
    let inward = 1.0 - across * across;
    let a = across * across + (bend * inward).powi(2);
    let (b, c) = (inward * (1.0 - 2.0 * bend * at_rim), 1.0 - at_rim * at_rim);
    let root = 2.0 * c / (b + (b * b + 4.0 * a * c).sqrt());
    (PI * across * root, (PI * (at_rim - bend * inward * root)).copysign(phi))
}

fn winkel_tripel(lambda: f64, phi: f64, parallel_scale: f64) -> (f64, f64) {
    let (east, north) = (phi.cos() * (lambda / 2.0).sin(), phi.sin());
    let sine = east.hypot(north);
    let scale = if sine == 0.0 { 1.0 } else { sine.atan2(phi.cos() * (lambda / 2.0).cos()) / sine };
    ((lambda * parallel_scale).midpoint(2.0 * east * scale), phi.midpoint(north * scale))
}
