//! Merges of many files, and kernels that read across them.

use std::sync::Arc;

use fastrand::Rng;
use tilery_config::Limits;
use tilery_decode::{Missing, SampleType};
use tilery_geo::{Affine, Crs};
use tilery_render::{
    BandNames, Expression, Gather, GatheredBand, Plan, RasterShape, Reading, Resampling, Selection,
    Stage, Start, Target, Warp, WarpSource,
};

use crate::rig::{Rig, image};
use crate::scene::{NODATA, SMALL, Scene, SceneSpec};

crate::tests![
    merges_equal_the_cpus,
    composites_equal_the_cpus,
    kernels_across_files_equal_the_cpus
];

/// A plan that merges scenes, each read in its own way. With `fills_nodata`, kernels read across
/// them.
fn mosaic(
    scenes: &[(&Scene, Reading)],
    (target, selection): (&Target, Selection),
    fills_nodata: Option<bool>,
) -> Plan {
    let view = |(scene, _): &(&Scene, _)| scene.raster.placement.view(&Crs::web_mercator());
    let views: Vec<_> = scenes.iter().map(view).collect();
    let source = |index: usize| {
        let (scene, reading) = &scenes[index];
        WarpSource { raster: &scene.raster, view: &views[index], reading, has_neighbours: true }
    };
    let mut blocks = Vec::new();
    let plan_warp = |index: usize| {
        let part = target.within(&views[index])?;
        Some((index, part, Warp::plan(&source(index), &part, &mut blocks)?))
    };
    let mut warps: Vec<_> = (0..scenes.len()).filter_map(plan_warp).collect();
    assert!(warps.len() > 1);
    for (index, part, warp) in &mut warps {
        let others = (0..scenes.len()).filter(|other| other != index);
        let others = others.map(|other| (source(other), part.bounds().centre()));
        if let Some(fills_nodata) = fills_nodata {
            warp.add_neighbours((&source(*index), part), others, fills_nodata, &mut blocks);
        }
    }
    let bands = scenes[0].1.bands.len() as u32;
    let shape = selection.shape(RasterShape::new(target.size, bands, SampleType::F64));
    Plan::new(
        shape,
        blocks,
        Start::Mosaic(warps.into_iter().map(|(_, _, warp)| warp).collect(), selection),
    )
}

fn merges_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(22);
    let specs = [
        (SampleType::F32, (90, 40)),
        (SampleType::U8, (50, 110)),
        (SampleType::I16, (150, 110)),
        (SampleType::F32, (120, 70)),
    ];
    let scenes = specs.map(|(sample, size)| {
        Scene::new(SceneSpec { sample, size, bands: 2, ..SMALL }, &mut random)
    });
    let target = scenes[2].target(100, 1.7, &mut random);
    // The device keeps the values of a shallow stack, and reads those of a deep one again.
    let stack = scenes.iter().cycle().take(70).enumerate().map(|(index, scene)| {
        let conversion = vec![[0.5 + random.f64(), -40.0]; if index % 3 == 1 { 2 } else { 0 }];
        (scene, Reading { conversion, ..scene.reading(Some(NODATA), Resampling::Nearest) })
    });
    let stack: Vec<_> = stack.collect();
    let mut plans =
        Vec::from(Selection::ALL.map(|selection| mosaic(&stack[..7], (&target, selection), None)));
    plans.push(mosaic(&stack, (&scenes[0].target(40, 1.7, &mut random), Selection::Median), None));
    for (depth, percent) in [(7, 0), (7, 37), (7, 100), (70, 90)] {
        let target = scenes[0].target(40, 1.7, &mut random);
        plans.push(mosaic(&stack[..depth], (&target, Selection::Percentile(percent)), None));
    }
    let shape = RasterShape {
        missing: Missing::new(SampleType::U16, Some(NODATA)),
        ..RasterShape::new((33, 5), 3, SampleType::U16)
    };
    plans.push(Plan::new(shape, Vec::new(), Start::Mosaic(Vec::new(), Selection::First)));
    rig.assert_same_images(&plans, |index| format!("{:?}", Selection::ALL.get(index)));
}

/// Scenes of two files and a mask, each on its own part of the image, under one that is drawn already.
fn composites_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(27);
    let files = [SampleType::U16, SampleType::F32, SampleType::U8].map(|sample| {
        Scene::new(SceneSpec { sample, size: (60, 50), bands: 2, ..SMALL }, &mut random)
    });
    let condition = Expression::parse("b1 & 3 == 0", &BandNames::default(), &Limits::default());
    let condition = Stage::Compute(Arc::new(condition.unwrap().compile_condition(&[]).unwrap()));
    let whole = files[0].target(48, 1.3, &mut random);
    let mut scene = |sample: SampleType, needs_every_part: bool, is_masked: bool| {
        let target =
            Target { corner: (random.u32(..12), random.u32(..12)), size: (36, 30), ..whole };
        let warp = |file: &Scene| {
            let (view, mut blocks) = (file.raster.placement.view(&Crs::web_mercator()), Vec::new());
            let reading = &file.reading(Some(NODATA), Resampling::Nearest);
            let source =
                WarpSource { raster: &file.raster, view: &view, reading, has_neighbours: true };
            Plan::of_warp(Warp::plan(&source, &target, &mut blocks).unwrap().at((0, 0)), blocks)
        };
        let mut parts = Vec::from(files.each_ref().map(warp));
        parts[2].stages.push(condition.clone());
        let mut band =
            |part, band| Some(GatheredBand { part, band, conversion: [0.3 + random.f64(), -0.1] });
        let bands = vec![band(1, 1), band(0, 0), band(0, 1).filter(|_| needs_every_part)];
        let missing = Missing::new(sample, Some(NODATA));
        let shape = RasterShape { missing, ..RasterShape::new(target.size, 3, sample) };
        let gather = Gather { shape, bands, needs_every_part, mask: is_masked.then_some(2) };
        (target.corner, Plan::of_bands(parts, gather))
    };
    let shown =
        |plan: &Plan| image(rig.on_cpu(plan)).alpha().iter().filter(|&&alpha| alpha > 0).count();
    let [open, masked] =
        [false, true].map(|is_masked| shown(&scene(SampleType::F32, false, is_masked).1));
    assert!(0 < masked && masked < open * 9 / 10, "the mask leaves {masked} of {open} pixels");
    let mut plans = Vec::new();
    for selection in Selection::ALL.into_iter().chain([Selection::Percentile(20)]) {
        let sample = [SampleType::F32, SampleType::U16, SampleType::F64][plans.len() % 3];
        let above = Plan::of_pixels(image(rig.on_cpu(&scene(sample, true, true).1)));
        let mut scenes = vec![((3, 5), above)];
        scenes.extend((0..5).map(|index| scene(sample, index % 2 == 0, index != 3)));
        let shape = selection.shape(RasterShape::new(whole.size, 3, sample));
        plans.push(Plan::of_scenes(shape, scenes, selection));
    }
    rig.assert_same_images(&plans, |index| format!("{:?}", Selection::ALL.get(index)));
}

fn kernels_across_files_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(26);
    let offset = |a: f64, c: f64, f: f64| Affine { a, b: 0.0, c, d: 0.0, e: a, f };
    // Two files abut the first; one overlaps it off its pixel grid, and one has larger pixels.
    let offsets = [
        offset(1.0, 0.0, 0.0),
        offset(1.0, 20.0, 0.0),
        offset(1.0, 0.0, 16.0),
        offset(1.0, -12.3, 3.6),
        offset(1.7, 15.0, -20.0),
    ];
    for sample in SampleType::ALL {
        let bands = random.u32(1..7);
        let scenes = offsets.map(|offset| {
            let sample = if random.u8(..4) == 0 { SampleType::F32 } else { sample };
            let (size, block, masked) = ((20, 16), (16, 16), random.u8(..3) == 0);
            Scene::at(
                SceneSpec { size, block, bands, sample, masked, ..SMALL },
                &offset,
                &mut random,
            )
        });
        let (mut plans, mut changed) = (Vec::new(), 0);
        for &resampling in &Resampling::ALL[1..] {
            let files = scenes.each_ref().map(|scene| {
                let conversion =
                    vec![[0.5, 3.0]; if random.u8(..4) == 0 { bands as usize } else { 0 }];
                (scene, Reading { conversion, ..scene.reading(Some(NODATA), resampling) })
            });
            let scale = random.choice([0.7, 1.0, 2.3]).unwrap();
            let target = scenes[0].target((40.0 / scale) as u32, scale, &mut random);
            let plan = |fills_nodata| mosaic(&files, (&target, Selection::First), fills_nodata);
            let (alone, across) = (plan(None), plan(Some(random.bool())));
            changed += usize::from(image(rig.on_cpu(&alone)) != image(rig.on_cpu(&across)));
            plans.push(across);
        }
        assert!(changed >= 3, "neighbours changed only {changed} pictures of {sample:?}");
        rig.assert_same_images(&plans, |index| {
            format!("{sample:?} {:?}", Resampling::ALL[index + 1])
        });
    }
}
