//! Points that are summed by zone on the device have the CPU's totals, bit for bit.

use std::sync::Arc;

use fastrand::Rng;
use tilery_geo::Crs;
use tilery_gpu::Fallback;
use tilery_overlay::{Cancel, OverlayError, PointSink, ZoneIndex};
use tilery_rasterize::{GroupedTotals, Numbers, SharedTotals};
use tilery_vector::{GeometryType, Shapes};

use super::layers::{
    concentric, integer_polygon, layer, mapped, mosaic, on_borders, points, rectangle, simple,
};
use super::rig::ColumnRig;

crate::tests![fn():
    summaries_are_exact_on_borders_and_for_any_values,
    summaries_wrap_around_the_world,
    summaries_synchronise_three_times_for_any_number_of_points,
    summaries_that_the_device_cannot_make_are_counted,
];

const MEMORY: usize = 4 << 20;

#[derive(Clone, Copy)]
struct Question<'a> {
    index: &'a ZoneIndex,
    zones: usize,
    points: &'a Shapes,
    column: Option<Numbers<'a>>,
    wanted: Option<&'a [bool]>,
}

impl Question<'_> {
    fn is_real(&self) -> Option<bool> {
        self.column.map(|column| matches!(column, Numbers::Reals(_)))
    }

    fn on_device(&self, rig: &ColumnRig) -> Option<GroupedTotals> {
        let scan = |sink: &PointSink<'_>| {
            sink.add((self.points, self.column), self.wanted, &Cancel::default())
        };
        rig.columns.sum_by_zone(self.index, self.is_real(), scan).unwrap()
    }

    /// Requires the CPU's totals, and returns the count over all zones.
    fn compare(&self, rig: &ColumnRig) -> i64 {
        let expected = SharedTotals::new(self.zones, self.is_real() == Some(true));
        let add = |pairs: &[[u32; 2]]| expected.add(pairs, self.column);
        self.index.pairs(self.points, self.wanted, &Cancel::default(), &add).unwrap();
        let (actual, expected) = (self.on_device(rig).unwrap(), expected.merged());
        for zone in 0..self.zones {
            // As text, a negative zero differs from zero.
            let [actual, expected] = [&actual, &expected].map(|totals| {
                format!("{:?}", (totals.count(zone), totals.sum(zone), totals.extremes(zone)))
            });
            assert_eq!(actual, expected, "zone {zone}");
        }
        (0..self.zones).map(|zone| actual.count(zone)).sum()
    }
}

fn index(zones: &Arc<Shapes>, crs: &Crs, is_within: bool) -> ZoneIndex {
    ZoneIndex::new((zones, crs), crs, is_within)
}

fn counting<'a>(index: &'a ZoneIndex, zones: &Shapes, points: &'a Shapes) -> Question<'a> {
    Question { index, zones: zones.len(), points, column: None, wanted: None }
}

fn summaries_are_exact_on_borders_and_for_any_values() {
    // Edges that coincide make the index as large as it may be.
    let (rig, mut rng) = (ColumnRig::new(8 * MEMORY), Rng::with_seed(1));
    let overlapping = layer((0..40).map(|_| integer_polygon(&mut rng, 9)));
    let mut zones = Shapes::clone(&mosaic(&mut rng, 9));
    zones.append(&mapped(&overlapping, |point| point.map(|value| value * 0.7 + 0.1)));
    zones.append(&layer([concentric(&mut rng, [5.0, 5.0], 2), vec![]]));
    let zones = Arc::new(zones);
    let scattered: Vec<_> = (0..9000).map(|_| [(); 2].map(|()| 11.0 * rng.f64() - 1.0)).collect();
    let mut all = Shapes::clone(&points(on_borders(&zones).chain(scattered)));
    all.end_feature(GeometryType::Null);
    all.append(&points([[4.4, 4.4]]));
    let special = [f64::NAN, f64::INFINITY, -0.0, 0.0, f64::MAX, f64::MIN, f64::from_bits(1)];
    let mut column = |value: &mut dyn FnMut(&mut Rng) -> f64| -> Vec<_> {
        (0..all.len()).map(|_| value(&mut rng)).collect()
    };
    let fares = column(&mut |rng| f64::from(rng.i32(-300..9000)) / 100.0);
    let any = column(&mut |rng| f64::from_bits(rng.u64(..)));
    let special = column(&mut |rng| special[rng.usize(..special.len())]);
    let zeros = column(&mut |_| -0.0);
    let integers: Vec<_> =
        (0..all.len()).map(|_| rng.bool().then(|| rng.i64(..) >> rng.u32(..64))).collect();
    let wanted: Vec<_> = (0..all.len()).map(|_| rng.bool()).collect();
    let counts = [false, true].map(|is_within| {
        let index = index(&zones, &Crs::web_mercator(), is_within);
        let question = counting(&index, &zones, &all);
        let reals = [&fares, &any, &special, &zeros].map(|reals| Numbers::Reals(reals));
        for column in reals.into_iter().chain([Numbers::Integers(&integers)]) {
            let wanted = is_within.then_some(&wanted[..]);
            assert!(Question { column: Some(column), wanted, ..question }.compare(&rig) > 2000);
        }
        question.compare(&rig)
    });
    assert!(counts[0] > counts[1] + 2000, "{counts:?}");
}

fn summaries_wrap_around_the_world() {
    let rig = ColumnRig::new(MEMORY);
    // Some points are in the last zone in two world copies.
    let strips = [[170.0, 20.0], [-180.0, 9.0], [180.0, 9.0]];
    let mut zones: Vec<_> =
        strips.map(|[west, width]| simple(rectangle([west, 0.0], [width, 9.0]))).into();
    zones.push([zones[0].clone(), zones[1].clone()].concat());
    let (zones, all) = (layer(zones), points((-400..400).map(|x| [f64::from(x) / 2.0, 4.0])));
    let index = index(&zones, &Crs::wgs84(), false);
    let question = counting(&index, &zones, &all);
    question.compare(&rig);
    assert_eq!(question.on_device(&rig).unwrap().count(0), 41 + 40);
}

fn summaries_synchronise_three_times_for_any_number_of_points() {
    let (rig, mut rng) = (ColumnRig::new(MEMORY), Rng::with_seed(2));
    let zones = layer([simple(rectangle([0.0; 2], [1.0; 2]))]);
    let (index, counters) = (index(&zones, &Crs::web_mercator(), false), rig.device.counters());
    for (count, min_uploads) in [(1, 1), (200_000, 30)] {
        let all = points((0..count).map(|_| [rng.f64(), rng.f64()]));
        let values: Vec<_> = (0..count).map(f64::from).collect();
        let column = Some(Numbers::Reals(&values));
        let (question, uploads) = (counting(&index, &zones, &all), counters.uploads());
        let counted = rig.with_syncs(|| Question { column, ..question }.compare(&rig));
        assert_eq!(counted, (i64::from(count), 3));
        assert!(counters.uploads() - uploads > min_uploads);
    }
}

fn summaries_that_the_device_cannot_make_are_counted() {
    let (rig, crs) = (ColumnRig::new(MEMORY), Crs::web_mercator());
    let triangle = layer([simple(vec![[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]])]);
    let (small, tiny, plain) =
        (index(&triangle, &crs, false), points([[1e-200; 2]]), points([[0.5; 2]]));
    assert!(counting(&small, &triangle, &tiny).on_device(&rig).is_none());
    assert_eq!(rig.fallbacks(Fallback::Unsettled), 1);
    let many = layer((0..5000).map(|x| simple(rectangle([f64::from(x), 0.0], [1.0; 2]))));
    assert!(counting(&index(&many, &crs, false), &many, &plain).on_device(&rig).is_none());
    assert_eq!(rig.fallbacks(Fallback::TooLarge), 1);
    let (question, cancel) = (counting(&small, &triangle, &plain), Cancel::default());
    cancel.cancel();
    let stopped = rig.columns.sum_by_zone(&small, None, |sink| {
        assert!(question.on_device(&rig).is_none());
        sink.add((&plain, None), None, &cancel)
    });
    assert_eq!((stopped.err(), rig.fallbacks(Fallback::Busy)), (Some(OverlayError::Cancelled), 1));
    assert_eq!((question.compare(&rig), rig.fallbacks(Fallback::Fault)), (1, 0));
}
