//! The device resources that an overlay uses, and the fallback when they run out.

use tilery_gpu::Fallback;
use tilery_overlay::{Areas, Cancel, Cut, Operation, Options, OverlayBackend, OverlayError};

use super::layers::{crossing_strips, layer, simple, star};
use super::rig::{MIN_MEMORY, Rig, run};

crate::tests![fn():
    synchronisations_do_not_grow_with_the_pairs,
    what_does_not_fit_is_declined_at_any_stage,
    large_layers_upload_with_or_without_spare_buffers,
    the_limit_on_vertices_holds,
    a_cancelled_overlay_does_not_start,
];

fn synchronisations_do_not_grow_with_the_pairs() {
    let rig = Rig::new();
    let counters = rig.device.counters();
    let [few, many] = [2, 70].map(|strips| {
        let before = [counters.syncs(), counters.uploads()];
        let pieces = rig.on_device(&crossing_strips(strips), Operation::Intersection).sources.len();
        assert_eq!(pieces, (strips * strips) as usize);
        [counters.syncs() - before[0], counters.uploads() - before[1]]
    });
    assert_eq!(few, many);
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 0);
}

fn what_does_not_fit_is_declined_at_any_stage() {
    // Less than any real budget, so that small layers overflow it.
    const MEMORY: usize = 256 << 10;
    let (rig, mut rng) = (Rig::open(MEMORY).unwrap(), fastrand::Rng::with_seed(1));
    assert!(rig.device.counters().memory() <= MEMORY);
    let mut discs =
        |count| [(); 2].map(|()| layer([simple(star(&mut rng, [0.0; 2], [1.0; 2], count))]));
    // In turn the nodes, their bounding boxes, the pairs, the runs and the half-edges are too many.
    let cases =
        [discs(9000), discs(7000), crossing_strips(150), crossing_strips(60), crossing_strips(26)];
    let options = Options::new(Operation::Intersection);
    for (at, layers) in cases.iter().enumerate() {
        let outcome = run(layers, &options, Some(&rig.overlay_backend)).unwrap();
        assert!(!outcome.on_device && !outcome.sources.is_empty());
        assert_eq!(rig.fallbacks(Fallback::TooLarge), at + 1);
    }
    assert_eq!(rig.compare(&crossing_strips(5)), 25 + 3 * 5);
    assert_eq!(rig.fallbacks(Fallback::Fault), 0);
}

fn large_layers_upload_with_or_without_spare_buffers() {
    let rig = Rig::open(128 << 20).unwrap();
    // One layer takes two of the three buffers, which leaves too few for the other.
    let ring = |shift: f64| {
        let angles = (0..140_000).map(|at| f64::from(at) * std::f64::consts::TAU / 140_000.0);
        layer([simple(angles.map(|angle| [angle.cos() + shift, angle.sin()]).collect())])
    };
    let (layers, options) = ([ring(0.0), ring(0.0123)], Options::new(Operation::Intersection));
    let actual = rig.on_device(&layers, Operation::Intersection);
    super::agreement::check(&layers, &actual, &run(&layers, &options, None).unwrap()).unwrap();
    assert_eq!((actual.sources.len(), rig.fallbacks(Fallback::Unsettled)), (1, 0));
}

fn the_limit_on_vertices_holds() {
    let rig = Rig::open(MIN_MEMORY).unwrap();
    let limited = |max_points| {
        let options = Options { max_points, ..Options::new(Operation::Intersection) };
        run(&crossing_strips(10), &options, Some(&rig.overlay_backend))
    };
    assert!(limited(500).unwrap().on_device);
    assert!(matches!(limited(399), Err(OverlayError::TooLarge(_))));
}

fn a_cancelled_overlay_does_not_start() {
    let (rig, cancel, empty) = (Rig::new(), Cancel::default(), Areas::default());
    let cut =
        || rig.overlay_backend.cut(&empty, &empty, &[Cut::Pair, Cut::LeftOutside], 1, &cancel);
    assert_eq!(cut(), Ok(Some(tilery_overlay::Pieces::default())));
    let uploads = rig.device.counters().uploads();
    cancel.cancel();
    assert_eq!(cut(), Err(OverlayError::Cancelled));
    assert_eq!(rig.device.counters().uploads(), uploads);
}
