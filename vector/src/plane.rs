//! Measures of points, edges and rings on a plane.

use std::cmp::Ordering;

use tilery_geo::Bounds;

use crate::Point;

/// The bounding box of some points. With no points it is inverted, and intersects nothing.
pub(crate) fn bounds_of(points: &[Point]) -> Bounds {
    let (mut min, mut max) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for point in points {
        for axis in 0..2 {
            // Plain comparisons vectorise, unlike `min` and `max` with their care for NaN.
            min[axis] = if point[axis] < min[axis] { point[axis] } else { min[axis] };
            max[axis] = if point[axis] > max[axis] { point[axis] } else { max[axis] };
        }
    }
    Bounds { west: min[0], south: min[1], east: max[0], north: max[1] }
}

/// A bounding box as a closed ring.
pub(crate) fn outline(&Bounds { west, south, east, north }: &Bounds) -> Vec<Point> {
    vec![[west, south], [east, south], [east, north], [west, north], [west, south]]
}

/// The edges of a path, as pairs of consecutive points.
pub(crate) fn edges(points: &[Point]) -> impl Iterator<Item = (Point, Point)> + Clone {
    points.windows(2).map(|pair| (pair[0], pair[1]))
}

/// Orders points by x, then y.
pub(crate) fn compare(a: Point, b: Point) -> Ordering {
    a.partial_cmp(&b).unwrap_or(Ordering::Equal)
}

/// Twice the area of a triangle, positive if it turns left.
#[inline]
pub(crate) fn cross(a: Point, b: Point, c: Point) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

/// Twice the area of a closed ring, positive if it runs anticlockwise.
pub(crate) fn doubled_area(ring: &[Point]) -> f64 {
    edges(ring).map(|(a, b)| cross(ring[0], a, b)).sum()
}

/// An edge, prepared for measuring many points against it.
pub(crate) struct Chord {
    start: Point,
    step: Point,
    inverse_square: f64,
}

impl Chord {
    #[inline]
    pub(crate) fn new(start: Point, end: Point) -> Self {
        let step = [end[0] - start[0], end[1] - start[1]];
        let square = step[0] * step[0] + step[1] * step[1];
        Self { start, step, inverse_square: 1.0 / square.max(f64::MIN_POSITIVE) }
    }

    /// The square of a point's distance; infinite where the numbers overflow.
    #[inline]
    pub(crate) fn squared_distance(&self, point: Point) -> f64 {
        let (x, y) = (point[0] - self.start[0], point[1] - self.start[1]);
        let fraction =
            ((x * self.step[0] + y * self.step[1]) * self.inverse_square).clamp(0.0, 1.0);
        let (x, y) = (x - fraction * self.step[0], y - fraction * self.step[1]);
        let square = x * x + y * y;
        if square.is_nan() { f64::INFINITY } else { square }
    }
}

/// The point where an edge reaches `level` on an axis. Reversing the edge gives the same bits.
pub(crate) fn crossing(a: Point, b: Point, axis: usize, level: f64) -> Point {
    let (a, b) = if a[axis] <= b[axis] { (a, b) } else { (b, a) };
    // Halves cannot overflow when subtracted.
    let fraction = (level / 2.0 - a[axis] / 2.0) / (b[axis] / 2.0 - a[axis] / 2.0);
    let (from, to) = (a[1 - axis], b[1 - axis]);
    let mut point = [level; 2];
    point[1 - axis] = (from * (1.0 - fraction) + to * fraction).max(from.min(to)).min(from.max(to));
    point
}

/// Whether a point is inside a closed ring, by the even-odd rule.
pub(crate) fn encloses(ring: &[Point], [x, y]: Point) -> bool {
    let straddling = edges(ring).filter(|(a, b)| (a[1] > y) != (b[1] > y));
    straddling.filter(|&(a, b)| crossing(a, b, 1, y)[0] > x).count() % 2 == 1
}

/// The four sides of a bounding box: an axis, a coordinate on it, and the sign of the outward direction.
pub(crate) fn sides(bounds: &Bounds) -> [(usize, f64, f64); 4] {
    let Bounds { west, south, east, north } = *bounds;
    [(0, west, -1.0), (0, east, 1.0), (1, south, -1.0), (1, north, 1.0)]
}

/// The Cohen-Sutherland outcode: one bit for each side of `bounds` that a point lies beyond.
#[inline]
pub(crate) fn sides_beyond(bounds: &Bounds, [x, y]: Point) -> u8 {
    u8::from(x < bounds.west)
        | u8::from(x > bounds.east) << 1
        | u8::from(y < bounds.south) << 2
        | u8::from(y > bounds.north) << 3
}

/// Clips an edge to `bounds`, border included.
#[inline]
pub(crate) fn clip_edge(mut a: Point, mut b: Point, bounds: &Bounds) -> Option<(Point, Point)> {
    if sides_beyond(bounds, a) & sides_beyond(bounds, b) != 0 {
        return None;
    }
    for (axis, level, outward) in sides(bounds) {
        match [a, b].map(|end| end[axis] * outward > level * outward) {
            [true, true] => return None,
            [true, false] => a = crossing(a, b, axis, level),
            [false, true] => b = crossing(a, b, axis, level),
            [false, false] => {}
        }
    }
    Some((a, b))
}

/// Clips a line to `bounds`, border included, which may leave several pieces.
pub(crate) fn clip_line(line: &[Point], bounds: &Bounds) -> Vec<Vec<Point>> {
    let mut pieces: Vec<Vec<Point>> = Vec::new();
    for (a, b) in edges(line) {
        let Some((start, end)) = clip_edge(a, b, bounds) else { continue };
        match pieces.last_mut() {
            Some(piece) if sides_beyond(bounds, a) == 0 => piece.push(end),
            _ => pieces.push(vec![start, end]),
        }
    }
    pieces
}

/// The nearest `f32` that is no smaller.
#[inline]
pub(crate) fn round_up(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) < value { near.next_up() } else { near }
}

/// A longitude and latitude in degrees as a point on the unit sphere.
pub(crate) fn unit_vector([lon, lat]: Point) -> [f64; 3] {
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) =
        (lon.to_radians().sin_cos(), lat.to_radians().sin_cos());
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}
