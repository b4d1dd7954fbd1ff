use std::collections::HashMap;

use fastrand::Rng;
use tilery_vector::{PathKind, Point, Shapes, Simplifier};

use crate::support::*;

fn level(shapes: &Shapes, tolerance: f64) -> Shapes {
    Simplifier::new(shapes).level(shapes, tolerance)
}

fn assert_within(shapes: &Shapes, level: &Shapes, tolerance: f64) {
    assert_eq!(level.path_kinds(), shapes.path_kinds());
    assert_eq!(level.feature_offsets(), shapes.feature_offsets());
    for feature in 0..shapes.len() {
        for ((kind, full), (_, simple)) in shapes.paths(feature).zip(level.paths(feature)) {
            assert!(full.iter().all(|&point| gap(simple, point) <= tolerance + 1e-9));
            match kind {
                PathKind::Points => assert_eq!(simple, full),
                PathKind::Line => assert_eq!((simple[0], simple.last()), (full[0], full.last())),
                _ => assert!(signed_area(full) == 0.0 || simple.len() >= 4),
            }
        }
    }
}

/// Squares with ragged shared sides, each starting anywhere and running either way.
fn patchwork(rng: &mut Rng, side: u32) -> Vec<Vec<Point>> {
    let ragged = |x: u32, y: u32| {
        let mut node_rng = Rng::with_seed(u64::from(x * 1000 + y));
        // Integer steps make ties, which both neighbours must break alike.
        [x, y].map(|at| f64::from(at * 4 + node_rng.u32(0..3)))
    };
    let cell = |at: u32| {
        let (x, y) = (at % side * 20, at / side * 20);
        let steps = |corner: &dyn Fn(u32) -> Point| (0..20).map(corner).collect::<Vec<_>>();
        let mut ring = [
            steps(&|step| ragged(x + step, y)),
            steps(&|step| ragged(x + 20, y + step)),
            steps(&|step| ragged(x + 20 - step, y + 20)),
            steps(&|step| ragged(x, y + 20 - step)),
        ]
        .concat();
        let repeated = rng.usize(0..80);
        ring.insert(repeated, ring[repeated]);
        ring.rotate_left(rng.usize(0..80));
        if rng.bool() {
            ring.reverse();
        }
        ring
    };
    (0..side * side).map(cell).collect()
}

/// How many rings use each edge, in either direction.
fn edge_uses(shapes: &Shapes) -> HashMap<[[u64; 2]; 2], u32> {
    let mut uses = HashMap::new();
    for (_, ring) in (0..shapes.len()).flat_map(|feature| shapes.paths(feature)) {
        for pair in ring.windows(2) {
            let [a, b] = [pair[0], pair[1]].map(|point| point.map(f64::to_bits));
            *uses.entry([a.min(b), a.max(b)]).or_default() += 1;
        }
    }
    uses
}

#[test]
fn no_vertex_strays_beyond_the_tolerance() {
    let mut rng = Rng::with_seed(5);
    let point = |rng: &mut Rng| [0, 1].map(|_| f64::from(rng.u8(0..40)));
    let mut features: Vec<_> = (0..150).map(|_| scribble(&mut rng, point)).collect();
    for kind in [PathKind::Line, PathKind::Shell] {
        features.extend((0..20).map(|_| vec![(kind, blob(&mut rng, [0.0; 2], 30.0, 300))]));
    }
    let shapes = layer(features);
    let simplifier = Simplifier::new(&shapes);
    for tolerance in [0.0, 0.5, 3.0, 10.0, 25.0, f64::INFINITY] {
        let level = simplifier.level(&shapes, tolerance);
        assert_within(&shapes, &level, tolerance);
        let finer = simplifier.level(&shapes, tolerance * 0.875);
        let count = simplifier.count(tolerance);
        assert!((level.points().len()..=finer.points().len()).contains(&count), "{tolerance}");
    }
}

#[test]
fn neighbours_simplify_their_border_alike() {
    let rings = patchwork(&mut Rng::with_seed(6), 6);
    let shapes = layer(rings.into_iter().map(|ring| vec![(PathKind::Shell, ring)]));
    let is_on_rim =
        |end: [u64; 2]| end.iter().any(|&at| !(3.0..480.0).contains(&f64::from_bits(at)));
    for tolerance in [0.5, 1.0, 1.5, 100.0] {
        let level = level(&shapes, tolerance);
        assert!(level.points().len() < shapes.points().len());
        for (edge, uses) in edge_uses(&level) {
            assert!(uses == 2 || edge.into_iter().all(is_on_rim), "a sliver at {tolerance}");
        }
    }
}

#[test]
fn an_island_matches_its_hole() {
    let mut rng = Rng::with_seed(7);
    let hole = blob(&mut rng, [0.0; 2], 10.0, 200);
    let mut island = hole.clone();
    island.reverse();
    island.rotate_left(77);
    let lake = vec![(PathKind::Shell, rectangle(-1e3, -1e3, 1e3, 1e3)), (PathKind::Hole, hole)];
    let shapes = layer([lake, vec![(PathKind::Shell, island)]]);
    for tolerance in [1.0, 4.0, 100.0] {
        let uses = edge_uses(&level(&shapes, tolerance));
        assert_eq!(uses.values().filter(|&&uses| uses == 1).count(), 4);
    }
    assert_eq!(level(&shapes, 100.0).paths(1).next().unwrap().1.len(), 4);
}

#[test]
fn a_widening_zigzag_is_ranked_within_tolerance() {
    let zigzag: Vec<Point> =
        (0..3000).map(|at| [f64::from(at), f64::from(at * (at % 2))]).collect();
    let shapes = line(&zigzag);
    for tolerance in [0.5, 50.0] {
        assert_within(&shapes, &level(&shapes, tolerance), tolerance);
    }
}
