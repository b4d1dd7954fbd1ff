//! The device produces the CPU's pieces, without falling back to the CPU.

use fastrand::Rng;
use tilery_gpu::Fallback;
use tilery_overlay::{Operation, Options};

use super::agreement;
use super::layers::{
    concentric, integer_polygon, layer, mapped, mosaic, patches, perforated, rectangle, simple,
    star, with_t_junctions,
};
use super::rig::{Rig, run};

crate::tests![fn():
    neighbours_with_shared_borders_are_cut_by_others,
    a_layer_is_cut_by_itself,
    rings_that_touch_at_vertices_are_parted,
    overlapping_features_share_edges_and_vertices,
    holes_are_assigned_to_their_exterior_rings,
    long_rings_are_linked,
    nearly_parallel_edges_cross,
    near_misses_between_neighbours_leave_no_slivers,
    near_misses_go_to_the_cpu,
    an_edge_with_too_many_crossings_goes_to_the_cpu,
    empty_and_distant_features_have_no_pairs,
    results_repeat_exactly,
];

fn assert_no_fallbacks(rig: &Rig, pieces: usize, min_pieces: usize) {
    assert!(pieces >= min_pieces, "only {pieces} pieces");
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 0, "of {pieces} pieces");
}

fn neighbours_with_shared_borders_are_cut_by_others() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(1));
    let turned = mapped(&mosaic(&mut rng, 9), |[x, y]| [x + 0.3 * y - 2.0, y - 0.3 * x + 1.0]);
    assert_no_fallbacks(&rig, rig.compare(&[mosaic(&mut rng, 12), turned]), 400);
}

fn a_layer_is_cut_by_itself() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(2));
    let cells = mosaic(&mut rng, 8);
    assert_eq!(rig.compare(&[cells.clone(), cells]), 2 * 64);
    let stars = layer((0..12).map(|_| {
        let middle = [4.0 * rng.f64(), 4.0 * rng.f64()];
        simple(star(&mut rng, middle, [0.5, 2.0], 14))
    }));
    assert_no_fallbacks(&rig, rig.compare(&[stars.clone(), stars]), 60);
}

fn rings_that_touch_at_vertices_are_parted() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(3));
    let mut pieces = 0;
    for shift in [[0.0, 0.0], [0.5, 0.5], [0.5, 0.0], [0.25, 1.0]] {
        let left = layer([0.5, 0.7, 0.8, 0.9].map(|density| patches(&mut rng, 10, density)));
        let right = layer([0.1, 0.2, 0.85].map(|density| patches(&mut rng, 10, density)));
        pieces += rig.compare(&[left, mapped(&right, |[x, y]| [x + shift[0], y + shift[1]])]);
    }
    assert_no_fallbacks(&rig, pieces, 80);
}

fn overlapping_features_share_edges_and_vertices() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(4));
    let mut pieces = 0;
    for _ in 0..3 {
        // Many small heaps in one overlay cost fewer launches than an overlay for each.
        let heaps = [(); 2].map(|()| {
            layer((0..256).map(|at| {
                let mut feature = integer_polygon(&mut rng, 6);
                for point in feature.iter_mut().flatten().flatten() {
                    *point = [point[0] + f64::from(at % 8 * 7), point[1] + f64::from(at / 32 * 7)];
                }
                feature
            }))
        });
        pieces += rig.compare(&heaps);
    }
    let fallbacks = rig.fallbacks(Fallback::Unsettled);
    assert!(pieces > 2000 && fallbacks * 20 < pieces, "{fallbacks} of {pieces} are unsettled");
}

fn holes_are_assigned_to_their_exterior_rings() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(5));
    let left = layer([concentric(&mut rng, [7.0, 7.0], 5), perforated(&mut rng, 14)]);
    let right = layer([
        concentric(&mut rng, [7.1, 7.2], 4),
        simple(star(&mut rng, [7.0, 7.0], [12.0, 13.0], 30)),
        simple(rectangle([6.1, -9.0], [0.7, 30.0])),
    ]);
    let mut pieces = rig.compare(&[left.clone(), right]);
    let specks =
        mapped(&layer([concentric(&mut rng, [0.0; 2], 3)]), |[x, y]| [x / 9.0 + 3.0, y / 9.0]);
    pieces += rig.compare(&[left, specks]);
    assert_no_fallbacks(&rig, pieces, 12);
}

fn long_rings_are_linked() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(6));
    let layers = [0.0, 0.4].map(|x| layer([simple(star(&mut rng, [x, 0.0], [1.0, 1.002], 9000))]));
    assert_no_fallbacks(&rig, rig.compare(&layers), 4);
}

fn nearly_parallel_edges_cross() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(7));
    // Tops that slant alike to within 2^-20 to 2^-39, which is still some dozens of steps.
    let layers = [1.0, -1.0].map(|sense: f64| {
        layer((20..40).map(|power| {
            let mut tilt = || sense * (1.0 + rng.f64()) * f64::from(-power).exp2();
            let y = f64::from(power - 20);
            let top = [[9.0, y + 0.8 + tilt()], [0.0, y + 0.3 - tilt()]];
            simple([[0.0, y], [9.0, y]].into_iter().chain(top).collect())
        }))
    });
    assert_no_fallbacks(&rig, rig.compare(&layers), 80);
}

fn near_misses_between_neighbours_leave_no_slivers() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(10));
    let turned = mapped(&mosaic(&mut rng, 9), |[x, y]| [x + 0.3 * y - 2.0, y - 0.3 * x + 1.0]);
    let clean = [mosaic(&mut rng, 12), turned];
    let layers = clean.each_ref().map(|shapes| with_t_junctions(&mut rng, shapes));
    let options = Options::new(Operation::Union);
    let actual = rig.on_device(&layers, Operation::Union);
    agreement::check(&layers, &actual, &run(&layers, &options, None).unwrap()).unwrap();
    let expected = run(&clean, &options, None).unwrap();
    assert_eq!(actual.sources, expected.sources);
    assert_eq!(actual.shapes.path_kinds(), expected.shapes.path_kinds());
    assert_no_fallbacks(&rig, actual.sources.len(), 300);
}

fn near_misses_go_to_the_cpu() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(8));
    let cells = mosaic(&mut rng, 6);
    // The step is 2^-47. Only the western cells miss their twins, by one to three steps.
    let nudged = mapped(&cells, |[x, y]| {
        let steps = if x < 2.0 { (y.to_bits() % 3 + 1) as f64 } else { 0.0 };
        [x + steps * (-47.0_f64).exp2(), y]
    });
    let pieces = rig.compare(&[cells, nudged]);
    let fallbacks = rig.fallbacks(Fallback::Unsettled);
    // A cell is in three cuts by a layer, and in up to nine pairs.
    assert!(pieces >= 72 && (12 * 4..=18 * 12).contains(&fallbacks), "{fallbacks} of {pieces}");
}

fn an_edge_with_too_many_crossings_goes_to_the_cpu() {
    let rig = Rig::new();
    let teeth = (0..=2400).rev().map(|at| [f64::from(at), f64::from(1 + at % 2 * 2)]);
    let saw = layer([simple([[0.0, 0.0], [2400.0, 0.0]].into_iter().chain(teeth).collect())]);
    let layers = [saw, layer([simple(rectangle([-1.0, 2.0], [2402.0, 5.0]))])];
    let actual = rig.on_device(&layers, Operation::Intersection);
    assert_eq!(actual.shapes.path_kinds().len(), 1200);
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 1);
}

fn empty_and_distant_features_have_no_pairs() {
    let rig = Rig::new();
    let square = |x| simple(rectangle([x, 0.0], [1.0; 2]));
    let flat = simple(vec![[0.0, 0.0], [1.0, 1.0], [2.0, 2.0]]);
    let left = layer([vec![], square(0.0), flat, square(2.0), vec![]]);
    let right = layer([square(5.0), vec![], square(3.0)]);
    assert_eq!(rig.compare(&[left, right]), 4);
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 0);
}

fn results_repeat_exactly() {
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(9));
    let layers = [layer([patches(&mut rng, 9, 0.8), perforated(&mut rng, 9)]), mosaic(&mut rng, 8)];
    let first = rig.on_device(&layers, Operation::Union);
    assert_no_fallbacks(&rig, first.sources.len(), 128);
    // From several threads, and over what the others left in the arena.
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert!(rig.on_device(&layers, Operation::Union) == first));
            scope.spawn(|| rig.on_device(&layers, Operation::Clip));
        }
    });
}
