//! Projections made for one country. Their constants are those of the EPSG dataset.

use super::{Parameter, Projection};
use crate::datum::Ellipsoid;

/// The New Zealand Map Grid, from radians east and north of its origin.
pub(super) fn new_zealand(lambda: f64, north: f64) -> Option<(f64, f64)> {
    const ISOMETRIC: [f64; 10] = [
        0.639_917_507_3,
        -0.135_879_761_3,
        0.063_294_409,
        -0.025_268_53,
        0.011_787_9,
        -0.005_516_1,
        0.002_690_6,
        -0.001_333,
        0.000_67,
        -0.000_34,
    ];
    const CONFORMAL: [(f64, f64); 6] = [
        (0.755_785_322_8, 0.0),
        (0.249_204_646, 0.003_371_507),
        (-0.001_541_739, 0.041_058_56),
        (-0.101_629_07, 0.017_276_09),
        (-0.266_234_89, -0.362_492_18),
        (-0.687_098_3, -1.165_196_7),
    ];
    // The series were fitted to the country and diverge far from it.
    if lambda.abs().max(north.abs()) > 0.4 {
        return None;
    }
    let step = north.to_degrees() * 3600.0 * 1e-5;
    let psi = ISOMETRIC.iter().rev().fold(0.0, |sum, term| (sum + term) * step);
    let (northing, easting) = CONFORMAL.iter().rev().fold((0.0, 0.0), |sum, term| {
        let (real, imaginary) = (sum.0 + term.0, sum.1 + term.1);
        (real * psi - imaginary * lambda, real * lambda + imaginary * psi)
    });
    Some((easting, northing))
}

/// Applies (`sign` 1) or removes (`sign` -1) the polynomial of the modified Krovak projection.
pub(super) fn modify_krovak((east, north): (f64, f64), sign: f64) -> (f64, f64) {
    const CENTRE: (f64, f64) = (1_089_000.0, 654_000.0);
    const C: [f64; 10] = [
        2.946_529_277e-2,
        2.515_965_696e-2,
        1.193_845_912e-7,
        -4.668_270_147e-7,
        9.233_980_362e-12,
        1.523_735_715e-12,
        1.696_780_024e-18,
        4.408_314_235e-18,
        -8.331_083_518e-24,
        -3.689_471_323e-24,
    ];
    // A complex polynomial in southing and westing.
    let (x, y) = (-north - CENTRE.0, -east - CENTRE.1);
    let terms = [(C[0], C[1]), (C[2], C[3]), (C[4], C[5]), (C[6], C[7]), (C[9], -C[8])];
    let (south, west) = terms.iter().rev().fold((0.0, 0.0), |(real, imaginary), term| {
        (real * x - imaginary * y + term.0, real * y + imaginary * x + term.1)
    });
    (east + sign * west, north + sign * south)
}

/// The plane at a city's height that Colombia's urban grids use.
pub(super) struct ColombiaUrban {
    pub(super) origin_latitude: f64,
    eccentricity_squared: f64,
    /// The plane's height, in semi-major axes.
    height: f64,
}

impl ColombiaUrban {
    pub(super) fn new(ellipsoid: Ellipsoid, origin_latitude: f64, height: f64) -> ColombiaUrban {
        let eccentricity_squared = ellipsoid.eccentricity_squared();
        ColombiaUrban { origin_latitude, eccentricity_squared, height: height / ellipsoid.radius }
    }

    /// The radii of curvature across and along the meridian.
    fn radii(&self, phi: f64) -> (f64, f64) {
        let across = 1.0 / (1.0 - self.eccentricity_squared * phi.sin().powi(2)).sqrt();
        (across, (1.0 - self.eccentricity_squared) * across.powi(3))
    }

    pub(super) fn forward(&self, lambda: f64, phi: f64) -> (f64, f64) {
        let origin = self.origin_latitude;
        let (across, along) = self.radii(origin);
        let arc = self.radii(phi).0 * phi.cos() * lambda;
        let lift = 1.0 + self.height / self.radii(phi.midpoint(origin)).1;
        let north = along * (phi - origin) + origin.tan() * arc * arc / (2.0 * across);
        ((1.0 + self.height / across) * arc, lift * north)
    }
}

/// Madagascar's projection: transverse Mercator on a conformal sphere, then bent by a cubic.
pub(super) struct Laborde {
    pub(super) origin_latitude: f64,
    eccentricity: f64,
    /// The sphere's longitudes per longitude of the ellipsoid.
    longitude_ratio: f64,
    radius: f64,
    origin_on_sphere: f64,
    /// The complex factor of the cubic.
    cubic_factor: (f64, f64),
}

impl Laborde {
    pub(super) fn new(ellipsoid: Ellipsoid, projection: &Projection) -> Laborde {
        let origin_latitude = projection[Parameter::Latitude].to_radians();
        let (squared, (sin, cos)) = (ellipsoid.eccentricity_squared(), origin_latitude.sin_cos());
        let longitude_ratio = (1.0 + squared * cos.powi(4) / (1.0 - squared)).sqrt();
        let twice_azimuth = 2.0 * projection[Parameter::Azimuth].to_radians();
        Laborde {
            origin_latitude,
            eccentricity: squared.sqrt(),
            longitude_ratio,
            radius: projection[Parameter::Scale] * (1.0 - squared).sqrt()
                / (1.0 - squared * sin * sin),
            origin_on_sphere: (sin / longitude_ratio).asin(),
            cubic_factor: ((1.0 - twice_azimuth.cos()) / 12.0, twice_azimuth.sin() / 12.0),
        }
    }

    pub(super) fn forward(&self, lambda: f64, phi: f64) -> (f64, f64) {
        let e = self.eccentricity;
        let isometric = |phi: f64| phi.tan().asinh() - e * (e * phi.sin()).atanh();
        let from_origin = self.longitude_ratio * (isometric(phi) - isometric(self.origin_latitude));
        let on_sphere = self.origin_on_sphere.tan().asinh() + from_origin;
        let (sin, cos) = (self.longitude_ratio * lambda).sin_cos();
        let north = on_sphere.sinh().atan2(cos) - self.origin_on_sphere;
        let east = (sin / on_sphere.cosh()).atanh();
        let (real, imaginary) =
            (north.powi(3) - 3.0 * north * east * east, 3.0 * north * north * east - east.powi(3));
        (
            self.radius * (east + self.cubic_factor.0 * imaginary + self.cubic_factor.1 * real),
            self.radius * (north + self.cubic_factor.0 * real - self.cubic_factor.1 * imaginary),
        )
    }
}
