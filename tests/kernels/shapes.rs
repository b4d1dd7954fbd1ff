//! Geometry that is hard to rasterize, in pixel units with y upwards.

use std::f64::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;
use tilery_rasterize::Geometry;
use tilery_vector::{GeometryType, PathKind, Point, Shapes};

/// Most of the geometry lies from 0 to this on both axes.
pub(crate) const SIDE: f64 = 96.0;

fn add(shapes: &mut Shapes, paths: &[(PathKind, &[Point])]) {
    paths.iter().for_each(|(kind, points)| shapes.push_path(*kind, points.iter().copied()));
    shapes.end_feature(GeometryType::GeometryCollection);
}

/// A random point. Half of them are on pixels' borders or centres, where ties are decided.
fn random_point(random: &mut Rng) -> Point {
    let is_tied = random.bool();
    [(); 2].map(|()| {
        let anywhere = (1.2 * random.f64() - 0.1) * SIDE;
        if is_tied { (2.0 * anywhere).round() / 2.0 } else { anywhere }
    })
}

fn square([x, y]: Point, side: f64) -> [Point; 4] {
    [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]
}

/// Single points, many of them coincident.
pub(crate) fn points(period: Option<f64>) -> (Geometry, usize) {
    let (mut shapes, mut random) = (Shapes::default(), Rng::with_seed(1));
    let candidates: Vec<_> = (0..150).map(|_| random_point(&mut random)).collect();
    for _ in 0..1500 {
        let point =
            candidates[random.usize(..candidates.len()).min(random.usize(..candidates.len()))];
        add(&mut shapes, &[(PathKind::Points, &[point])]);
    }
    finish(shapes, period)
}

/// Every kind of geometry, overlapping, touching, repeated, invalid, long and far away.
pub(crate) fn mixed_geometry(period: Option<f64>) -> (Geometry, usize) {
    let (mut shapes, mut random) = (Shapes::default(), Rng::with_seed(2));
    let shapes_of = |random: &mut Rng, count: usize| -> Vec<_> {
        (0..count).map(|_| random_point(random)).collect()
    };
    add(&mut shapes, &[(PathKind::Shell, &[[-1e13, -1e13], [1e13, 3.0], [40.0, 30.0]])]);
    let coast: Vec<_> = (0..70_000)
        .map(|step| {
            let angle = f64::from(step) * TAU / 70_000.0;
            let radius = SIDE * (0.45 + 0.1 * (9.0 * angle).sin() + 0.02 * (301.0 * angle).cos());
            [SIDE / 2.0 + radius * angle.cos(), SIDE / 2.0 + radius * angle.sin()]
        })
        .collect();
    add(&mut shapes, &[(PathKind::Shell, &coast), (PathKind::Hole, &square([40.5, 40.5], 12.0))]);
    for cell in 0..36 {
        let corner = [cell % 6, cell / 6].map(|index| 10.0 + 7.5 * f64::from(index));
        add(&mut shapes, &[(PathKind::Shell, &square(corner, 7.5))]);
    }
    for round in 0..12 {
        let (line, ring, dots) =
            (shapes_of(&mut random, 4), shapes_of(&mut random, 5), shapes_of(&mut random, 2));
        let there_and_back = [line[0], line[1], line[0], line[1], line[1]];
        for _ in 0..3 {
            add(&mut shapes, &[(PathKind::Line, &line)]);
            add(&mut shapes, &[(PathKind::Points, &[dots[0], dots[1], dots[0]])]);
        }
        add(&mut shapes, &[(PathKind::Line, &there_and_back)]);
        add(&mut shapes, &[]);
        let (one, other) =
            (square(ring[0], 9.0), square([ring[0][0] + 4.0, ring[0][1] + 4.0], 9.0));
        add(
            &mut shapes,
            &[
                (PathKind::Shell, &one),
                (PathKind::Shell, &other),
                (PathKind::Line, &line[2..]),
                (PathKind::Points, &dots),
            ],
        );
        add(&mut shapes, &[(PathKind::Shell, &ring[..=round % 5])]);
        add(&mut shapes, &[(PathKind::Line, &line[..1])]);
    }
    add(&mut shapes, &[(PathKind::Line, &[[-3e11, -1e11], [3e11 + 70.0, 1e11 + 90.0]])]);
    finish(shapes, period)
}

fn finish(shapes: Shapes, period: Option<f64>) -> (Geometry, usize) {
    let count = shapes.len();
    (Geometry::new(Arc::new(shapes), period).prepared(), count)
}

/// Values whose float sum depends on its order, and some that are left out.
pub(crate) fn values(count: usize) -> Vec<f64> {
    let hard = [1e16, 1.0, -1e16, 0.1, -0.0, 3e-7, -2.5, f64::NAN, 1e30, -1e30, 7.0];
    (0..count).map(|feature| hard[feature % hard.len()]).collect()
}
