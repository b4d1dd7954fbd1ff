//! Positions, distances and areas on the WGS 84 ellipsoid.

use std::f64::consts::PI;

use tilery_geo::{Crs, Transformer};
use tilery_vector::{PathKind, Point, Shapes};

const RADIUS: f64 = 6_378_137.0;
const FLATTENING: f64 = 1.0 / 298.257_223_563;
const ECCENTRICITY_SQUARED: f64 = FLATTENING * (2.0 - FLATTENING);
/// The radius of the sphere with the same area.
const AUTHALIC_RADIUS: f64 = 6_371_007.180_918_476;
/// The degrees over which an edge is taken to be straight when measuring areas.
const AREA_STEP: f64 = 0.05;
const MAX_AREA_STEPS: f64 = 1024.0;

/// Earth-centred coordinates.
pub(crate) type Vector = [f64; 3];

pub(crate) fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

pub(crate) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(crate) fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// The straight-line distance between two Earth-centred positions.
pub(crate) fn chord(a: Vector, b: Vector) -> f64 {
    dot(minus(a, b), minus(a, b)).sqrt()
}

/// The position in metres of a longitude and latitude.
pub(crate) fn position([longitude, latitude]: Point) -> Vector {
    let ((sin_x, cos_x), (sin, cos)) =
        (longitude.to_radians().sin_cos(), latitude.to_radians().sin_cos());
    let normal = RADIUS / (1.0 - ECCENTRICITY_SQUARED * sin * sin).sqrt();
    [normal * cos * cos_x, normal * cos * sin_x, normal * (1.0 - ECCENTRICITY_SQUARED) * sin]
}

/// Converts between a CRS and degrees, with longitudes counted from the middle of its map.
pub(crate) struct Geodesy {
    pub(crate) crs: Crs,
    to_degrees: Transformer,
    from_degrees: Transformer,
}

impl Geodesy {
    pub(crate) fn new(crs: &Crs) -> Self {
        let degrees = crs.centred_degrees();
        Self {
            crs: crs.clone(),
            to_degrees: Transformer::new(crs, &degrees),
            from_degrees: Transformer::new(&degrees, crs),
        }
    }

    pub(crate) fn degrees(&self, [x, y]: Point) -> Option<Point> {
        self.to_degrees.apply(x, y).map(Into::into)
    }

    pub(crate) fn point(&self, [longitude, latitude]: Point) -> Option<Point> {
        self.from_degrees.apply(longitude, latitude).map(Into::into)
    }

    /// The square metres of a feature's polygons; `None` if it has none or they leave the globe.
    pub(crate) fn area(&self, shapes: &Shapes, feature: usize) -> Option<f64> {
        let mut total = None;
        for (kind, ring) in shapes.paths(feature).filter(|(kind, _)| kind.is_ring()) {
            let area = self.solid_angle(ring)?.abs() * AUTHALIC_RADIUS.powi(2);
            *total.get_or_insert(0.0) += if kind == PathKind::Hole { -area } else { area };
        }
        total
    }

    /// A ring's signed area on the unit sphere.
    fn solid_angle(&self, ring: &[Point]) -> Option<f64> {
        let step = AREA_STEP * self.crs.degree();
        let dense = ring.windows(2).flat_map(|ends| {
            let [dx, dy] = [0, 1].map(|axis| ends[1][axis] - ends[0][axis]);
            let count = (dx.abs().max(dy.abs()) / step).ceil().clamp(1.0, MAX_AREA_STEPS);
            let fractions = (1..=count as u32).map(move |at| f64::from(at) / count);
            fractions.map(move |fraction| [ends[0][0] + fraction * dx, ends[0][1] + fraction * dy])
        });
        // The x, longitude and sine of the latitude on the sphere of equal area.
        let on_sphere = |point: Point| {
            let [longitude, latitude] = self.degrees(point)?;
            Some([point[0], longitude.to_radians(), authalic_sine(latitude)])
        };
        let first = on_sphere(ring[0])?;
        let (mut sum, mut previous, period) = (0.0, first, self.crs.period());
        for point in dense {
            let next = on_sphere(point)?;
            sum += match period {
                // A cylinder's x tells how far an edge goes round, even along a pole.
                Some(period) => {
                    let height = previous[2].midpoint(next[2]) - first[2];
                    height * (next[0] - previous[0]) / period * 2.0 * PI
                }
                None => spherical_triangle([first, previous, next].map(|[_, longitude, sine]| {
                    let cosine = ((1.0 - sine) * (1.0 + sine)).max(0.0).sqrt();
                    [cosine * longitude.cos(), cosine * longitude.sin(), sine]
                })),
            };
            previous = next;
        }
        Some(sum)
    }
}

fn authalic_sine(latitude: f64) -> f64 {
    let e = ECCENTRICITY_SQUARED.sqrt();
    let zone =
        |sine: f64| sine / (1.0 - ECCENTRICITY_SQUARED * sine * sine) + (e * sine).atanh() / e;
    zone(latitude.to_radians().sin()) / zone(1.0)
}

fn spherical_triangle([a, b, c]: [Vector; 3]) -> f64 {
    let volume = dot(a, cross(minus(b, a), minus(c, a)));
    2.0 * volume.atan2(1.0 + dot(a, b) + dot(b, c) + dot(c, a))
}

/// An azimuthal equidistant projection in metres, in which distances from the centre are true.
pub(crate) struct LocalProjection {
    longitude: f64,
    centre: Vector,
    east: Vector,
    north: Vector,
    /// The sine and cosine of the centre's reduced latitude.
    reduced: (f64, f64),
}

impl LocalProjection {
    pub(crate) fn new(centre: Point) -> Self {
        let ((sin_x, cos_x), (sin, cos)) =
            (centre[0].to_radians().sin_cos(), centre[1].to_radians().sin_cos());
        Self {
            longitude: centre[0],
            centre: position(centre),
            east: [-sin_x, cos_x, 0.0],
            north: [-sin * cos_x, -sin * sin_x, cos],
            reduced: ((1.0 - FLATTENING) * sin).atan2(cos).sin_cos(),
        }
    }

    /// Projects a position within some tens of kilometres of the centre.
    pub(crate) fn point(&self, position: Vector) -> Point {
        let offset = minus(position, self.centre);
        let (x, y) = (dot(offset, self.east), dot(offset, self.north));
        // From the tangent plane to the arc, whose curvature is how fast the ground falls away.
        let (square, fall) = (x * x + y * y, dot(offset, cross(self.east, self.north)));
        let scale = 1.0 + 2.0 / 3.0 * fall * fall / square.max(1.0);
        [x * scale, y * scale]
    }

    /// The longitude and latitude of any point, by Vincenty's series.
    pub(crate) fn degrees(&self, [x, y]: Point) -> Point {
        let distance = x.hypot(y);
        let (sin_azimuth, cos_azimuth) =
            if distance > 0.0 { (x / distance, y / distance) } else { (0.0, 1.0) };
        let (sin_u, cos_u) = self.reduced;
        let from_equator = sin_u.atan2(cos_u * cos_azimuth);
        let sin_alpha = cos_u * sin_azimuth;
        let cos2_alpha = 1.0 - sin_alpha * sin_alpha;
        let u2 = cos2_alpha * ECCENTRICITY_SQUARED / (1.0 - ECCENTRICITY_SQUARED);
        let a = 1.0 + u2 / 16384.0 * (4096.0 + u2 * (-768.0 + u2 * (320.0 - 175.0 * u2)));
        let b = u2 / 1024.0 * (256.0 + u2 * (-128.0 + u2 * (74.0 - 47.0 * u2)));
        let first_arc = distance / (RADIUS * (1.0 - FLATTENING) * a);
        let mut arc = first_arc;
        // Each round gains nearly three digits.
        for _ in 0..3 {
            let ((sin, cos), middle) = (arc.sin_cos(), (2.0 * from_equator + arc).cos());
            arc = first_arc + b * sin * (middle + b / 4.0 * cos * (2.0 * middle * middle - 1.0));
        }
        let ((sin, cos), middle) = (arc.sin_cos(), (2.0 * from_equator + arc).cos());
        let across = sin_alpha.hypot(sin_u * sin - cos_u * cos * cos_azimuth);
        let latitude = (sin_u * cos + cos_u * sin * cos_azimuth).atan2((1.0 - FLATTENING) * across);
        let on_sphere = (sin * sin_azimuth).atan2(cos_u * cos - sin_u * sin * cos_azimuth);
        let c = FLATTENING / 16.0 * cos2_alpha * (4.0 + FLATTENING * (4.0 - 3.0 * cos2_alpha));
        let series = arc + c * sin * (middle + c * cos * (2.0 * middle * middle - 1.0));
        let turned = on_sphere - (1.0 - c) * FLATTENING * sin_alpha * series;
        [self.longitude + turned.to_degrees(), latitude.to_degrees()]
    }
}
