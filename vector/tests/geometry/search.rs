use fastrand::Rng;
use tilery_geo::Bounds;
use tilery_vector::{Index, PathKind, Point, Shapes, distance, touches};

use crate::support::*;

fn on_grid(rng: &mut Rng, reach: i32) -> Point {
    [0, 1].map(|_| f64::from(rng.i32(-reach..=reach)))
}

#[test]
fn the_index_finds_what_a_scan_finds() {
    let mut rng = Rng::with_seed(3);
    for count in [1, 16, 17, 300, 20_000] {
        let shapes = layer((0..count).map(|_| {
            let [x, y] = on_grid(&mut rng, 500);
            scribble(&mut rng, |rng| [x + f64::from(rng.u8(0..9)), y + f64::from(rng.u8(0..9))])
        }));
        let index = Index::new(&shapes);
        for _ in 0..60 {
            let window = |_| {
                let ([x, y], side) =
                    (on_grid(&mut rng, 500), rng.choice([0.0, 5.0, 60.0, 900.0]).unwrap());
                bounds(x - side, y - side, x + side, y + side)
            };
            let windows = [0, 1].map(window);
            let is_found = |feature: &u32| {
                let points = shapes.paths(*feature as usize).flat_map(|(_, points)| points);
                let any = |test: &dyn Fn(&Point) -> bool| points.clone().any(test);
                windows.iter().any(|window| {
                    any(&|at| at[0] >= window.west)
                        && any(&|at| at[0] <= window.east)
                        && any(&|at| at[1] >= window.south)
                        && any(&|at| at[1] <= window.north)
                })
            };
            assert_eq!(index.search(&windows), (0..count).filter(is_found).collect::<Vec<_>>());
        }
    }
}

#[test]
fn rounding_loses_no_feature() {
    let (x, y) = (20_037_508.342_789, -0.1);
    let index = Index::new(&layer([vec![], vec![(PathKind::Points, vec![[x, y]])]]));
    assert_eq!(index.search(&[bounds(x, y, x, y)]), [1]);
}

/// Even-odd within each polygon, by summing the angles that its edges subtend.
fn is_inside(shapes: &Shapes, [x, y]: Point) -> bool {
    let mut windings: Vec<f64> = Vec::new();
    for (kind, ring) in shapes.paths(0).filter(|(kind, _)| kind.is_ring()) {
        windings.extend((kind == PathKind::Shell).then_some(0.0));
        for pair in ring.windows(2) {
            let [a, b] = [pair[0], pair[1]].map(|at| [at[0] - x, at[1] - y]);
            let angle = (a[0] * b[1] - a[1] * b[0]).atan2(a[0] * b[0] + a[1] * b[1]);
            *windings.last_mut().unwrap() += angle / std::f64::consts::TAU;
        }
    }
    windings.iter().any(|winding| winding.round() % 2.0 != 0.0)
}

/// Whether no axis separates an edge from a bounding box.
fn meets(a: Point, b: Point, window: &Bounds) -> bool {
    let Bounds { west, south, east, north } = *window;
    let side = |at: &Point| (b[0] - a[0]) * (at[1] - a[1]) - (b[1] - a[1]) * (at[0] - a[0]);
    let corners = rectangle(west, south, east, north);
    a[0].max(b[0]) >= west
        && a[0].min(b[0]) <= east
        && a[1].max(b[1]) >= south
        && a[1].min(b[1]) <= north
        && corners.iter().any(|at| side(at) >= 0.0)
        && corners.iter().any(|at| side(at) <= 0.0)
}

#[test]
fn hit_tests_agree_with_plain_references() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..5000 {
        let shapes = layer([scribble(&mut rng, |rng| on_grid(rng, 10))]);
        let strokes = shapes.paths(0).flat_map(|(kind, points)| {
            points.windows(if kind == PathKind::Points { 1 } else { points.len().min(2) })
        });
        let point @ [x, y] = [0, 1].map(|_| rng.f64() * 20.0 - 10.0);
        let nearest =
            strokes.clone().map(|stroke| gap(stroke, point)).fold(f64::INFINITY, f64::min);
        let (actual, wanted) =
            (distance(&shapes, 0, point), if is_inside(&shapes, point) { 0.0 } else { nearest });
        assert!(actual == wanted || (actual - wanted).abs() < 1e-9, "{actual} {wanted}");

        let window = bounds(x, y, x + rng.f64() * 4.0, y + rng.f64() * 4.0);
        let is_met = strokes.clone().any(|ends| meets(ends[0], ends[ends.len() - 1], &window));
        assert_eq!(touches(&shapes, 0, &window), is_met || is_inside(&shapes, point));
    }
}

#[test]
fn borders_count_and_huge_distances_are_finite() {
    let square = polygon(&[rectangle(0.0, 0.0, 2.0, 2.0)]);
    assert!(touches(&square, 0, &bounds(2.0, 2.0, 3.0, 3.0)));
    assert_eq!(distance(&square, 0, [2.0, 1.0]), 0.0);
    assert_near(distance(&square, 0, [1e200, 0.0]) / 1e200, 1.0, 1e-9);
}
