//! Measures of points, edges and rings on a plane.

use std::cmp::Ordering;

use tilery_geo::Bounds;

use crate::Point;

/// The box around some points. With none it is inside out, and meets no finite box.
pub(crate) fn bounds_of(points: &[Point]) -> Bounds {
    let (mut least, mut most) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for point in points {
        for axis in 0..2 {
            // Plain comparisons vectorise, unlike `min` and `max` with their care for NaN.
            least[axis] = if point[axis] < least[axis] { point[axis] } else { least[axis] };
            most[axis] = if point[axis] > most[axis] { point[axis] } else { most[axis] };
        }
    }
    Bounds { west: least[0], south: least[1], east: most[0], north: most[1] }
}

/// A box as a closed ring.
pub(crate) fn outline(&Bounds { west, south, east, north }: &Bounds) -> Vec<Point> {
    vec![[west, south], [east, south], [east, north], [west, north], [west, south]]
}

/// Each point with the next.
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

/// The area of a closed ring, positive if it turns left.
pub(crate) fn area(ring: &[Point]) -> f64 {
    edges(ring).map(|(a, b)| cross(ring[0], a, b)).sum::<f64>() / 2.0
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
        let share = ((x * self.step[0] + y * self.step[1]) * self.inverse_square).clamp(0.0, 1.0);
        let (x, y) = (x - share * self.step[0], y - share * self.step[1]);
        let square = x * x + y * y;
        if square.is_nan() { f64::INFINITY } else { square }
    }
}

/// Where an edge reaches `level` on an axis. Its direction does not change a bit of the result.
pub(crate) fn crossing(a: Point, b: Point, axis: usize, level: f64) -> Point {
    let (a, b) = if a[axis] <= b[axis] { (a, b) } else { (b, a) };
    // Halves cannot overflow when subtracted.
    let share = (level / 2.0 - a[axis] / 2.0) / (b[axis] / 2.0 - a[axis] / 2.0);
    let (from, to) = (a[1 - axis], b[1 - axis]);
    let mut point = [level; 2];
    point[1 - axis] = (from * (1.0 - share) + to * share).max(from.min(to)).min(from.max(to));
    point
}

/// Whether a point is inside a closed ring, by the even-odd rule.
pub(crate) fn encloses(ring: &[Point], [x, y]: Point) -> bool {
    let straddling = edges(ring).filter(|(a, b)| (a[1] > y) != (b[1] > y));
    straddling.filter(|&(a, b)| crossing(a, b, 1, y)[0] > x).count() % 2 == 1
}

/// The four sides of a box: an axis, a level on it, and the sign of the direction out of the box.
pub(crate) fn sides(bounds: &Bounds) -> [(usize, f64, f64); 4] {
    let Bounds { west, south, east, north } = *bounds;
    [(0, west, -1.0), (0, east, 1.0), (1, south, -1.0), (1, north, 1.0)]
}

/// One bit for each side of a box that a point lies beyond.
#[inline]
pub(crate) fn sides_beyond(bounds: &Bounds, [x, y]: Point) -> u8 {
    u8::from(x < bounds.west)
        | u8::from(x > bounds.east) << 1
        | u8::from(y < bounds.south) << 2
        | u8::from(y > bounds.north) << 3
}

/// The part of an edge in a box or on its border.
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

/// The stretches of a line that lie in a box or on its border.
pub(crate) fn clip_line(line: &[Point], bounds: &Bounds) -> Vec<Vec<Point>> {
    let mut stretches: Vec<Vec<Point>> = Vec::new();
    for (a, b) in edges(line) {
        let Some((start, end)) = clip_edge(a, b, bounds) else { continue };
        match stretches.last_mut() {
            Some(stretch) if sides_beyond(bounds, a) == 0 => stretch.push(end),
            _ => stretches.push(vec![start, end]),
        }
    }
    stretches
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
