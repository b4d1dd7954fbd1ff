//! The pieces of an overlay add up to its input, where edges overlap and vertices touch everywhere.

use fastrand::Rng;
use tilery_overlay::Operation::{Clip, Difference, Intersection, Join, SymmetricDifference, Union};
use tilery_overlay::{Keep, Options, Predicate};
use tilery_vector::PathKind;

use crate::support::{Layer, size, size_from};

/// Tenths are not on the grid, so they make near misses where integers make exact hits.
const UNITS: [f64; 2] = [1.0, 0.1];
const TOLERANCE: f64 = 1e-10;

fn self_crossing_paths(random: &mut Rng, kind: PathKind, count: usize, unit: f64) -> Layer {
    let path = |_| {
        let length = random.usize(3..9);
        (0..length).map(|_| [0; 2].map(|_| f64::from(random.u8(0..7)) * unit)).collect()
    };
    Layer::new(kind, (0..count).map(path))
}

fn cases(kind: PathKind) -> impl Iterator<Item = (u64, Layer, Layer)> {
    (0..200).map(move |seed| {
        let (mut random, unit) = (Rng::with_seed(seed), UNITS[seed as usize % 2]);
        (
            seed,
            self_crossing_paths(&mut random, kind, 6, unit),
            self_crossing_paths(&mut random, PathKind::Shell, 3, unit),
        )
    })
}

#[test]
fn a_polygon_is_its_part_inside_and_its_part_outside() {
    for (seed, left, right) in cases(PathKind::Shell) {
        let whole = left.run(Difference, &Layer::boxes(&[]));
        let (inside, outside) = (left.run(Clip, &right), left.run(Difference, &right));
        for at in 0..left.shapes.len() {
            let parts = size_from(&inside, at) + size_from(&outside, at);
            assert!((parts - size_from(&whole, at)).abs() < TOLERANCE, "seed {seed}, feature {at}");
        }
    }
}

#[test]
fn a_line_is_its_part_inside_and_its_part_outside() {
    for (seed, left, right) in cases(PathKind::Line) {
        let (inside, outside) = (left.run(Clip, &right), left.run(Difference, &right));
        for at in 0..left.shapes.len() {
            let parts = size_from(&inside, at) + size_from(&outside, at);
            assert!(
                (parts - size(&left.shapes, at)).abs() < TOLERANCE,
                "seed {seed}, feature {at}"
            );
        }
    }
}

#[test]
fn a_layer_against_itself_keeps_everything_and_leaves_nothing() {
    for (seed, layer, _) in cases(PathKind::Shell) {
        let whole = layer.run(Difference, &Layer::boxes(&[]));
        let (pairs, rest) =
            (layer.run(Intersection, &layer), layer.run(SymmetricDifference, &layer));
        for at in (0..pairs.shapes.len()).filter(|&at| pairs.sources[at][0] == pairs.sources[at][1])
        {
            let area = size_from(&whole, pairs.sources[at][0].unwrap() as usize);
            assert!((size(&pairs.shapes, at) - area).abs() < TOLERANCE, "seed {seed}");
        }
        assert!(pairs.shapes.len() >= whole.shapes.len(), "seed {seed}");
        assert!((0..rest.shapes.len()).all(|at| size(&rest.shapes, at) < TOLERANCE), "seed {seed}");
    }
}

#[test]
fn results_need_no_repair_and_lie_within_themselves() {
    let within =
        Options { predicate: Predicate::Within, keep: Keep::Unmatched, ..Options::new(Join) };
    for (seed, left, right) in cases(PathKind::Shell) {
        let result = Layer::of(left.run(Union, &right).shapes);
        let strays = result.with(&result, &within).unwrap();
        assert_eq!((strays.repaired, strays.sources.len()), ([0, 0], 0), "seed {seed}");
    }
}

#[test]
fn long_rings_are_cut_like_short_ones() {
    let mut random = Rng::with_seed(1);
    let star = (0..5000).map(|at| {
        let (angle, radius) = (f64::from(at) / 5000.0 * std::f64::consts::TAU, 9.0 + random.f64());
        [radius * angle.cos(), radius * angle.sin()]
    });
    let star = Layer::new(PathKind::Shell, [star.collect()]);
    let corners = (0..400).map(|at| [at % 20 - 10, at / 20 - 10].map(f64::from));
    let cells = Layer::boxes(&corners.map(|[x, y]| [x, y, x + 1.0, y + 1.0]).collect::<Vec<_>>());
    let pieces = star.run(Intersection, &cells);
    assert!((size_from(&pieces, 0) - size(&star.shapes, 0)).abs() < 1e-9);
    assert_eq!(star.run(Join, &cells).sources, pieces.sources);
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let mut random = Rng::with_seed(2);
    let [left, right] =
        [60, 20].map(|count| self_crossing_paths(&mut random, PathKind::Shell, count, 0.1));
    let [one, many] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| left.run(Union, &right))
    });
    assert_eq!(one, many);
}

#[test]
fn nearly_coincident_edges_do_not_multiply() {
    let mut random = Rng::with_seed(3);
    let mut corner = |[x, y]: [f64; 2]| {
        let scale = 1.0 + random.f64();
        [1000.0 + scale * (0.6 * x - 0.8 * y), 1000.0 + scale * (0.8 * x + 0.6 * y)]
    };
    // All lie along one slanted line, but for rounding.
    let triangles: Vec<_> =
        (0..300).map(|_| [[-1.0, 0.0], [1.0, 0.0], [0.0, 1.0]].map(&mut corner).to_vec()).collect();
    let tangle = Layer::new(PathKind::Shell, [triangles[..60].concat()]);
    let (pile, cover) =
        (Layer::new(PathKind::Shell, triangles), Layer::boxes(&[[990.0, 990.0, 1010.0, 1010.0]]));
    for other in [tangle, pile] {
        let [inside, outside] = [Clip, Difference].map(|operation| cover.run(operation, &other));
        assert!((1.0..4.0).contains(&size_from(&inside, 0)));
        assert!((size_from(&inside, 0) + size_from(&outside, 0) - 400.0).abs() < 1e-9);
    }
}
