//! Layers that are awkward in one way each.

use std::f64::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;
use tilery_vector::{GeometryType, PathKind, Point, Shapes};

/// An exterior ring and then its holes.
pub(crate) type Polygon = Vec<Vec<Point>>;
pub(crate) type Feature = Vec<Polygon>;

pub(crate) fn layer(features: impl IntoIterator<Item = Feature>) -> Arc<Shapes> {
    let mut shapes = Shapes::default();
    for feature in features {
        for (at, ring) in feature.into_iter().flat_map(|rings| rings.into_iter().enumerate()) {
            shapes.push_path(if at == 0 { PathKind::Shell } else { PathKind::Hole }, ring);
        }
        shapes.end_feature(GeometryType::MultiPolygon);
    }
    Arc::new(shapes)
}

pub(crate) fn simple(ring: Vec<Point>) -> Feature {
    vec![vec![ring]]
}

pub(crate) fn rectangle([x, y]: Point, [width, height]: Point) -> Vec<Point> {
    vec![[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
}

pub(crate) fn mapped(shapes: &Shapes, map: impl Fn(Point) -> Point) -> Arc<Shapes> {
    let mut out = Shapes::default();
    for feature in 0..shapes.len() {
        for (kind, points) in shapes.paths(feature) {
            out.push_path(kind, points.iter().copied().map(&map));
        }
        out.end_feature(shapes.types()[feature]);
    }
    Arc::new(out)
}

/// A ring whose vertices lie at random from `radii[0]` to `radii[1]` away from its middle.
pub(crate) fn star(rng: &mut Rng, [x, y]: Point, radii: [f64; 2], count: u32) -> Vec<Point> {
    let vertex = |at: u32| {
        let radius = radii[0] + rng.f64() * (radii[1] - radii[0]);
        let (sin, cos) = (TAU * f64::from(at) / f64::from(count)).sin_cos();
        [x + radius * cos, y + radius * sin]
    };
    (0..count).map(vertex).collect()
}

/// Cells with crooked borders that neighbours share exactly, in no order.
pub(crate) fn mosaic(rng: &mut Rng, side: usize) -> Arc<Shapes> {
    const STEPS: usize = 4;
    let across = side * STEPS + 1;
    let mut jitter = |at: usize| (at as f64 + 0.6 * rng.f64()) / STEPS as f64;
    let points: Vec<_> =
        (0..across * across).map(|at| [jitter(at % across), jitter(at / across)]).collect();
    let cell = |at: usize| {
        let corner = (at / side * across + at % side) * STEPS;
        let boundary = (0..STEPS)
            .chain((0..STEPS).map(|step| STEPS + step * across))
            .chain((0..STEPS).map(|step| STEPS * across + STEPS - step))
            .chain((0..STEPS).map(|step| (STEPS - step) * across));
        simple(boundary.map(|step| points[corner + step]).collect())
    };
    let mut cells: Vec<_> = (0..side * side).map(cell).collect();
    rng.shuffle(&mut cells);
    layer(cells)
}

/// The same polygons, with a vertex added to some edges. Rounding leaves it just off the edge, which
/// a neighbour has without that vertex, or with one elsewhere.
pub(crate) fn with_t_junctions(rng: &mut Rng, shapes: &Shapes) -> Arc<Shapes> {
    let mut out = Shapes::default();
    for feature in 0..shapes.len() {
        for (kind, points) in shapes.paths(feature) {
            let vertices = points.windows(2).flat_map(|ends| {
                let share = 0.1 + 0.8 * rng.f64();
                let added =
                    [0, 1].map(|axis| ends[0][axis] + share * (ends[1][axis] - ends[0][axis]));
                [ends[0], added].into_iter().take(if rng.u8(..3) == 0 { 2 } else { 1 })
            });
            out.push_path(kind, vertices);
        }
        out.end_feature(shapes.types()[feature]);
    }
    Arc::new(out)
}

/// A layer of points.
pub(crate) fn points(points: impl IntoIterator<Item = Point>) -> Arc<Shapes> {
    let mut shapes = Shapes::default();
    for point in points {
        shapes.push_path(PathKind::Points, [point]);
        shapes.end_feature(GeometryType::Point);
    }
    Arc::new(shapes)
}

/// Each vertex of a layer, its nearest neighbours among all doubles, and the middle of each edge.
pub(crate) fn on_borders(shapes: &Shapes) -> impl Iterator<Item = Point> {
    shapes.points().windows(2).flat_map(|ends| {
        let [[x, y], [next_x, next_y]] = [ends[0], ends[1]];
        // The neighbours of zero are too small for the device's exact arithmetic.
        let nudged = if x == 0.0 || y == 0.0 { [x, y] } else { [x.next_up(), y.next_down()] };
        [[x, y], nudged, [x.midpoint(next_x), y.midpoint(next_y)]]
    })
}

/// Random halves of the squares of a board. Repair unites them into polygons and holes that touch
/// at many vertices.
pub(crate) fn patches(rng: &mut Rng, side: u32, density: f64) -> Feature {
    let mut halves = Vec::new();
    for at in 0..side * side {
        let mut corners = rectangle([at % side, at / side].map(f64::from), [1.0; 2]);
        corners.rotate_left(rng.usize(..2));
        for half in [[0, 1, 2], [2, 3, 0]] {
            if rng.f64() < density {
                halves.push(vec![half.map(|corner| corners[corner]).to_vec()]);
            }
        }
    }
    halves
}

/// A triangle or a rectangle with integer coordinates up to `side`.
pub(crate) fn integer_polygon(rng: &mut Rng, side: u32) -> Feature {
    let is_triangle = rng.bool();
    let [a, b, c] = [(); 3].map(|()| [(); 2].map(|()| f64::from(rng.u32(..=side))));
    simple(if is_triangle { vec![a, b, c] } else { rectangle(a, [b[0] - a[0], b[1] - a[1]]) })
}

/// Islands in holes in islands.
pub(crate) fn concentric(rng: &mut Rng, middle: Point, bands: u32) -> Feature {
    let band = |at: u32| {
        let radius = f64::from(2 * at + 2);
        [radius, radius - 1.0].map(|inner| star(rng, middle, [inner, inner + 0.3], 40)).to_vec()
    };
    (0..bands).map(band).collect()
}

/// A square with a hole in each of its unit squares.
pub(crate) fn perforated(rng: &mut Rng, side: u32) -> Feature {
    let hole = |at: u32| {
        let middle = [at % side, at / side].map(|index| f64::from(index) + 0.5);
        star(rng, middle, [0.2, 0.45], 5)
    };
    let shell = rectangle([0.0; 2], [f64::from(side); 2]);
    vec![[shell].into_iter().chain((0..side * side).map(hole)).collect()]
}

/// Two layers of strips, each of which crosses every strip of the other.
pub(crate) fn crossing_strips(count: u32) -> [Arc<Shapes>; 2] {
    let strip = |at: u32| simple(rectangle([f64::from(at) + 0.25, 0.0], [0.5, f64::from(count)]));
    let upright = layer((0..count).map(strip));
    [mapped(&upright, |[x, y]| [y, x]), upright]
}
