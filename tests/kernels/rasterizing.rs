//! Burning and drawing.

use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_rasterize::{
    Burn, Drawing, FeatureColours, FeatureSizes, FeatureSymbol, FeatureValues, Geometry, LineCap,
    LinePattern, Merge, Method, RasterGrid, SymbolList,
};
use tilery_render::{Output, Plan, RasterBuffer, render_on_cpu};
use tilery_vector::Dimension;

use crate::rig::{Rig, assert_same, file, image};
use crate::shapes::{SIDE, mixed_geometry, points, values};

crate::tests![
    every_merge_gives_the_cpus_bits_again_and_again,
    burns_match_in_every_type_and_window,
    drawings_match,
    listed_symbols_match,
    geometry_is_uploaded_once_and_then_a_batch_is_one_transfer,
];

pub(crate) const CPU_TESTS: [(&str, fn()); 1] =
    [("no_pixel_depends_on_the_window", no_pixel_depends_on_the_window)];

pub(crate) const GRID: RasterGrid = RasterGrid { origin: (0.0, SIDE), pixel: (1.0, 1.0) };
const WHOLE: (u32, u32) = (SIDE as u32, SIDE as u32);
const FULL_BATCH: usize = 96;

pub(crate) fn burns(count: usize) -> impl Iterator<Item = Burn> {
    let values = Arc::new(FeatureValues::new(values(count)));
    let burn = move |(merge, all_touched)| Burn {
        values: Some(Arc::clone(&values)),
        merge,
        all_touched,
        fill: None,
        sample: SampleType::F64,
    };
    Merge::ALL.into_iter().flat_map(|merge| [(merge, false), (merge, true)]).map(burn)
}

pub(crate) fn drawings(count: usize) -> [Drawing; 4] {
    let simple = Drawing {
        area_colour: [70, 140, 210, 130],
        circle_colour: [220, 80, 50, 255],
        line: ([20, 80, 150, 255], 1.5),
        area_outline: ([0, 0, 0, 200], 0.75),
        circle_outline: ([255; 4], 1.0),
        radius: 3.0,
        ..Drawing::default()
    };
    let colour = |feature: usize| {
        let alpha = if feature.is_multiple_of(3) { 90 } else { 255 };
        (feature % 7 != 3).then_some([(feature * 53) as u8, (feature * 91) as u8, 40, alpha])
    };
    let colours = Some(Arc::new(FeatureColours::new((0..count).map(colour))));
    let filter =
        Some(Arc::new(FeatureColours::from_filter((0..count).map(|feature| feature % 2 == 1))));
    [
        Drawing { colours: colours.clone(), ..simple.clone() },
        Drawing { colours, area_outline: ([0; 4], 0.0), opacity: 0.6, ..simple.clone() },
        Drawing { colours: filter, ..simple.scaled(6.0) },
        simple,
    ]
}

/// Drawings with dashes, caps and per-feature sizes.
fn patterned(count: usize) -> [Drawing; 3] {
    let [coloured, _, wide, simple] = drawings(count);
    let fractions =
        |steps: usize| (0..count).map(|feature| (feature % steps) as f32 / steps as f32).collect();
    let sizes = Some(Arc::new(FeatureSizes { radii: fractions(7), widths: fractions(4) }));
    let dotted = LinePattern::new(&[0.0, 2.0, 1.5], LineCap::Round).map(LinePattern::in_widths);
    [
        Drawing { pattern: LinePattern::new(&[4.0, 2.0], LineCap::Butt), ..coloured },
        Drawing { pattern: LinePattern::new(&[], LineCap::Square), sizes: sizes.clone(), ..wide },
        Drawing { pattern: dotted, sizes, ..simple.scaled(2.0) },
    ]
}

fn burned(geometry: &Geometry, burn: Burn) -> Plan {
    Plan::of_shapes(geometry.plan(&GRID, (0, 0), WHOLE, Method::Burn(Arc::new(burn))))
}

fn every_merge_gives_the_cpus_bits_again_and_again(rig: &mut Rig) {
    // Emulators and sanitizers are too slow for more than a few.
    let repeats = std::env::var("TILERY_TEST_REPEATS").map_or(100, |text| text.parse().unwrap());
    for (geometry, count) in [points(None), mixed_geometry(None)] {
        let plans: Vec<_> = (0..FULL_BATCH)
            .flat_map(|_| burns(count))
            .take(FULL_BATCH)
            .map(|burn| burned(&geometry, burn))
            .collect();
        let expected: Vec<_> =
            plans[..2 * Merge::ALL.len()].iter().map(|plan| image(rig.on_cpu(plan))).collect();
        assert!(expected.iter().all(|expected| expected.alpha().contains(&255)));
        let together = &plans[..(expected.len() * repeats).min(FULL_BATCH)];
        for run in 0..repeats {
            let batch = rig.batch(together, &vec![Vec::new(); together.len()]);
            assert_eq!(batch.len(), together.len());
            let alone =
                plans[..expected.len()].chunks(1).flat_map(|plan| rig.on_gpu(plan)).enumerate();
            for (index, actual) in batch.into_iter().map(Result::unwrap).enumerate().chain(alone) {
                assert_same(
                    &image(actual),
                    &expected[index % expected.len()],
                    &format!("run {run}, burn {index}"),
                );
            }
        }
    }
}

type Window = (RasterGrid, (i64, i64), (u32, u32));

/// Odd sizes, several parts, the world many times over, and so close that all is far away.
fn windows() -> [Window; 4] {
    let grid = |pixel| RasterGrid { pixel, ..GRID };
    [
        (GRID, (-7, 13), (75, 51)),
        (grid((0.17, 2.5)), (0, 0), (530, 37)),
        (grid((9.0, 9.0)), (-20, -3), (45, 17)),
        (grid((1e-5, 1e-5)), (4_049_980, 4_349_990), (40, 33)),
    ]
}

fn burns_match_in_every_type_and_window(rig: &mut Rig) {
    let mut plans = Vec::new();
    for (geometry, count) in [points(Some(80.0)), mixed_geometry(Some(80.0)), mixed_geometry(None)]
    {
        for (index, mut burn) in burns(count).enumerate() {
            burn.sample = SampleType::ALL[plans.len() % SampleType::ALL.len()];
            burn.fill = (index % 3 == 0).then_some(5.0);
            burn.values = burn.values.filter(|_| index % 5 != 0);
            let (grid, corner, size) = windows()[(index + index / 4) % 4];
            plans.push(Plan::of_shapes(geometry.plan(
                &grid,
                corner,
                size,
                Method::Burn(Arc::new(burn)),
            )));
        }
    }
    rig.assert_same_images(&plans, |index| format!("burn {index}"));
}

fn drawings_match(rig: &mut Rig) {
    let mut plans = Vec::new();
    for (geometry, count) in
        [points(None), points(Some(80.0)), mixed_geometry(None), mixed_geometry(Some(80.0))]
    {
        for drawing in drawings(count).map(Arc::new) {
            let plan = |(grid, corner, size)| {
                geometry.plan(&grid, corner, size, Method::Draw(Arc::clone(&drawing)))
            };
            plans.extend(windows().map(plan).map(Plan::of_shapes));
        }
    }
    rig.assert_same_images(&plans, |index| format!("drawing {index}"));
}

fn listed_symbols_match(rig: &mut Rig) {
    let caps = [LineCap::Round, LineCap::Butt, LineCap::Square];
    let patterns: Vec<_> =
        caps.iter().filter_map(|&cap| LinePattern::new(&[5.0, 7.5], cap)).collect();
    let symbol = |index: usize| FeatureSymbol {
        feature: (index / 3) as u32,
        dimension: [Dimension::Points, Dimension::Lines, Dimension::Polygons][index % 3],
        fill: [(index * 53) as u8, 90, 40, (index * 29) as u8],
        stroke: [0, (index * 91) as u8, 200, 255 - (index % 5 * 40) as u8],
        width: (index % 7) as f32 * 0.7,
        radius: (index % 2 * 3) as f32,
        pattern: (index % 11 < 9).then_some((index % 11 % 3) as u16),
    };
    let mut plans = Vec::new();
    for (geometry, count) in [points(None), mixed_geometry(None), mixed_geometry(Some(80.0))] {
        let symbols = (0..3 * count).map(symbol).collect();
        let list = SymbolList { symbols, patterns: patterns.clone(), opacity: 0.9, scale: 1.5 };
        for (grid, corner, size) in windows() {
            let plan =
                |drawing| geometry.plan(&grid, corner, size, Method::Draw(Arc::new(drawing)));
            plans.extend(patterned(count).map(plan).map(Plan::of_shapes));
            plans.push(Plan::of_shapes(geometry.plan_listed(&grid, corner, size, &list)));
        }
    }
    assert!(
        plans[..4]
            .iter()
            .all(|plan| image(rig.on_cpu(plan)).alpha().iter().any(|&alpha| alpha > 0))
    );
    rig.assert_same_images(&plans, |index| format!("list {index}"));
}

fn geometry_is_uploaded_once_and_then_a_batch_is_one_transfer(rig: &mut Rig) {
    let (geometry, count) = mixed_geometry(None);
    let plan = |drawing| {
        let shapes = geometry.plan(&GRID, (0, 0), WHOLE, Method::Draw(Arc::new(drawing)));
        Plan { output: Output::Png, ..Plan::of_shapes(shapes) }
    };
    let plans = drawings(count).map(plan);
    let transfers = [(); 2].map(|()| {
        let before = rig.metrics.gpu.uploads();
        let decoded = |rendered| image::load_from_memory(&file(rendered)).unwrap().into_rgba8();
        for (plan, actual) in plans.iter().zip(rig.on_gpu(&plans)) {
            assert_eq!(decoded(actual), decoded(rig.on_cpu(plan)));
        }
        rig.metrics.gpu.uploads() - before
    });
    // The shapes, two tables of colours, and the batch.
    assert_eq!(transfers, [4, 1]);
}

fn no_pixel_depends_on_the_window() {
    let pixel = |image: &RasterBuffer, [x, y]: [u32; 2]| {
        let (index, size) = ((y * image.shape().width + x) as usize, image.shape().pixel_bytes());
        (image.values::<u8>()[index * size..][..size].to_vec(), image.alpha()[index])
    };
    let grid = RasterGrid { pixel: (0.17, 0.5), ..GRID };
    for (geometry, count) in [points(None), mixed_geometry(None)] {
        let burns = burns(count).map(Arc::new).map(Method::Burn);
        let drawn = drawings(count).into_iter().chain(patterned(count));
        for (index, method) in burns.chain(drawn.map(Arc::new).map(Method::Draw)).enumerate() {
            let render = |corner, size| {
                let plan = Plan::of_shapes(geometry.plan(&grid, corner, size, method.clone()));
                image(render_on_cpu(&plan, |_| Ok(Vec::new()), |_, _| {}).unwrap())
            };
            let whole = render((0, 0), (600, 200));
            for (left, top) in [(0, 0), (101, 37), (333, 140), (490, 77)] {
                let part = render((left.into(), top.into()), (70, 59));
                for (x, y) in (0..70).flat_map(|x| (0..59).map(move |y| (x, y))) {
                    let position = [left + x, top + y];
                    assert_eq!(
                        pixel(&part, [x, y]),
                        pixel(&whole, position),
                        "method {index} at {position:?}"
                    );
                }
            }
        }
    }
}
