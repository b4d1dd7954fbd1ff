//! Joins, cuts of lines and points, and dissolves that the device takes part in equal the CPU's.

use std::sync::Arc;

use fastrand::Rng;
use tilery_geo::Crs;
use tilery_gpu::Fallback;
use tilery_overlay::{Cancel, Keep, Operation, Options, Outcome, Predicate, Side, dissolve};
use tilery_vector::{Column, Field, GeometryType, PathKind, Shapes};

use super::layers::{
    concentric, crossing_strips, integer_polygon, layer, mapped, mosaic, on_borders, patches,
    perforated, points, simple, star, with_t_junctions,
};
use super::rig::{ColumnRig, Layers, run};

crate::tests![fn():
    joins_of_any_geometry_that_touches_equal_the_cpus,
    joins_settle_points_and_crossing_outlines,
    joins_pair_lines_and_points_with_the_polygons_that_cut_them,
    joins_synchronise_four_times_or_are_declined,
    dissolves_do_without_the_edges_that_neighbours_share,
];

const MEMORY: usize = 8 << 20;
const PREDICATES: [Predicate; 3] = [Predicate::Intersects, Predicate::Within, Predicate::Contains];

fn join(predicate: Predicate) -> Options {
    Options { predicate, ..Options::new(Operation::Join) }
}

/// Requires the CPU's result, and returns its number of features.
fn compare(rig: &ColumnRig, layers: &Layers, options: &Options) -> usize {
    let actual = run(layers, options, Some(&rig.columns)).unwrap();
    let expected = run(layers, options, None).unwrap();
    assert!(actual.on_device, "the device declined");
    assert_eq!(actual.sources, expected.sources, "{options:?}");
    assert!(actual.shapes == expected.shapes, "{options:?}");
    actual.sources.len()
}

/// Points, groups of points and lines, each within `reach` of its start on a lattice.
fn lines_and_points(rng: &mut Rng, count: usize, (side, reach): (i32, i32), step: f64) -> Shapes {
    let mut shapes = Shapes::default();
    for _ in 0..count {
        let kind = if rng.bool() { PathKind::Line } else { PathKind::Points };
        for _ in 0..rng.usize(1..3) {
            let start = [(); 2].map(|()| rng.i32(0..=side));
            let vertices = rng.usize(1..4) + usize::from(kind == PathKind::Line);
            let vertex = |_| start.map(|value| f64::from(value + rng.i32(0..=reach)) * step);
            shapes.push_path(kind, (0..vertices).map(vertex));
        }
        shapes.end_feature(GeometryType::GeometryCollection);
    }
    shapes
}

/// Features of every kind on a coarse lattice, where many share vertices and edges.
fn touching(rng: &mut Rng, count: usize) -> Arc<Shapes> {
    let mut shapes = lines_and_points(rng, count, (12, 2), 0.5);
    shapes.append(&layer((0..count).map(|_| integer_polygon(rng, 7))));
    shapes.append(&layer([patches(rng, 7, 0.8), perforated(rng, 6), vec![]]));
    shapes.append(&points((0..count).map(|_| [(); 2].map(|()| f64::from(rng.u8(..15)) / 2.0))));
    let (line, polygon) = (lines_and_points(rng, 1, (12, 6), 0.5), layer([patches(rng, 4, 0.9)]));
    [&line, &*polygon].into_iter().for_each(|part| shapes.push_paths(part, 0));
    shapes.end_feature(GeometryType::GeometryCollection);
    Arc::new(shapes)
}

fn joins_of_any_geometry_that_touches_equal_the_cpus() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(1));
    // The side with fewer features is the one with an R-tree.
    for counts in [[90, 40], [30, 100]] {
        let layers = counts.map(|count| touching(&mut rng, count));
        for predicate in PREDICATES.into_iter().chain([Predicate::Disjoint]) {
            assert!(compare(&rig, &layers, &join(predicate)) > 200, "{predicate:?}");
            compare(&rig, &layers, &Options { keep: Keep::Unmatched, ..join(predicate) });
        }
    }
}

fn joins_settle_points_and_crossing_outlines() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(2));
    let mut zones = Shapes::clone(&mosaic(&mut rng, 18));
    zones.append(&layer([concentric(&mut rng, [7.0, 7.0], 3), perforated(&mut rng, 9)]));
    zones.append(&layer([simple(star(&mut rng, [9.0, 9.0], [6.0, 7.0], 900))]));
    let zones = Arc::new(zones);
    let stars = layer((0..400).map(|number| {
        let (middle, size) = ([(); 2].map(|()| 18.0 * rng.f64()), [0.05, 0.3, 2.0][number % 3]);
        simple(star(&mut rng, middle, [size / 2.0, size], 40))
    }));
    for features in [stars, points(on_borders(&zones).step_by(5))] {
        let pair = [features, Arc::clone(&zones)];
        let swapped = [Arc::clone(&pair[1]), Arc::clone(&pair[0])];
        let counts = PREDICATES.map(|predicate| compare(&rig, &pair, &join(predicate)));
        assert!(counts[0] > counts[1] && counts[1] > 100, "{counts:?}");
        assert_eq!(compare(&rig, &swapped, &join(Predicate::Contains)), counts[1]);
    }
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 0);
}

fn joins_pair_lines_and_points_with_the_polygons_that_cut_them() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(3));
    let (zones, squares) =
        (mosaic(&mut rng, 6), layer((0..9).map(|_| integer_polygon(&mut rng, 7))));
    let on_zones = points(on_borders(&zones));
    let operations =
        [Operation::Intersection, Operation::Clip, Operation::Difference, Operation::Identity];
    for operation in operations {
        compare(&rig, &[Arc::clone(&on_zones), Arc::clone(&zones)], &Options::new(operation));
    }
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 0);
    let short = Arc::new(lines_and_points(&mut rng, 500, (640, 9), 0.01));
    for pair in [[short, zones], [touching(&mut rng, 50), squares]] {
        for operation in operations {
            assert!(compare(&rig, &pair, &Options::new(operation)) > 20, "{operation:?}");
        }
        let [left, right] = pair;
        assert!(compare(&rig, &[right, left], &Options::new(Operation::Intersection)) > 20);
    }
    assert!(rig.fallbacks(Fallback::Unsettled) > 0);
}

fn joins_synchronise_four_times_or_are_declined() {
    let (rig, options) = (ColumnRig::new(1 << 20), join(Predicate::Intersects));
    for strips in [2, 150] {
        let pairs = rig.with_syncs(|| compare(&rig, &crossing_strips(strips), &options));
        assert_eq!(pairs, ((strips * strips) as usize, 4));
    }
    let outcome = run(&crossing_strips(300), &options, Some(&rig.columns)).unwrap();
    assert_eq!((outcome.on_device, outcome.sources.len()), (false, 90_000));
    assert_eq!(rig.fallbacks(Fallback::TooLarge), 1);
}

fn dissolves_do_without_the_edges_that_neighbours_share() {
    let (rig, mut rng, crs) = (ColumnRig::new(MEMORY), Rng::with_seed(4), Crs::web_mercator());
    let cells = mosaic(&mut rng, 14);
    let mut doubled = Shapes::clone(&cells);
    doubled.append(&cells.gather(0..90));
    doubled.append(&mapped(&cells, |[x, y]| [x + 0.4, y]).gather(0..20));
    let layers =
        [with_t_junctions(&mut rng, &cells), Arc::new(doubled), touching(&mut rng, 20), cells];
    for (shapes, groups) in
        layers.iter().flat_map(|shapes| [(shapes, 1), (shapes, 3), (shapes, 90)])
    {
        let column = Column::Integer((0..shapes.len()).map(|_| Some(rng.i64(0..groups))).collect());
        let side = Side { shapes, fields: &[Field { name: "group".into(), column }], crs: &crs };
        let (features, cancel) = ((1..shapes.len()).collect::<Vec<_>>(), Cancel::default());
        let (actual, syncs) =
            rig.with_syncs(|| dissolve(side, &features, 0, Some(&rig.columns), &cancel).unwrap());
        let expected = dissolve(side, &features, 0, None, &cancel).unwrap();
        assert!(actual == Outcome { on_device: true, ..expected } && syncs == 3, "{groups} groups");
    }
}
