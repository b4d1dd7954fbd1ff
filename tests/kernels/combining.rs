//! Stacks, masks, stamps and sums over polygons.

use std::sync::Arc;

use fastrand::Rng;
use tilery_decode::SampleType;
use tilery_rasterize::{Method, RasterGrid};
use tilery_render::{
    Bitmap, Blend, BlendLayer, Combine, Ink, Paint, Plan, Regions, Stage, Stamp, Stamps,
};

use crate::rasterizing::{GRID, burns, drawings};
use crate::rig::{Rig, image};
use crate::scene::{SMALL, Scene, SceneSpec};
use crate::shapes::mixed_geometry;

crate::tests![nested_combinations_match, sums_over_polygons_match, stamps_match];

fn scenes(seed: u64) -> [Scene; 4] {
    let mut random = Rng::with_seed(seed);
    [(SampleType::U8, 3), (SampleType::U8, 1), (SampleType::F32, 1), (SampleType::I64, 2)].map(
        |(sample, bands)| {
            let scene =
                Scene::new(SceneSpec { sample, bands, masked: bands == 1, ..SMALL }, &mut random);
            scene.verify();
            scene
        },
    )
}

fn nested_combinations_match(rig: &mut Rig) {
    let (scenes, (geometry, count)) = (scenes(31), mixed_geometry(None));
    let shapes = |method| Plan::of_shapes(geometry.plan(&GRID, (-9, -4), SMALL.size, method));
    let drawn = |index: usize| shapes(Method::Draw(Arc::new(drawings(count)[index].clone())));
    let burned = |index| shapes(Method::Burn(Arc::new(burns(count).nth(index).unwrap())));
    let masked = |plan, outside| Plan::of_parts(vec![plan, burned(0)], Combine::Masked { outside });
    let painted = |plan| Plan {
        stages: vec![Stage::Paint(Arc::new(Paint::stretching(vec![[0.0, 99.0]])))],
        ..plan
    };
    let mut plans: Vec<_> =
        (0..8).map(|index| masked(scenes[index % 4].whole(), index < 4)).collect();
    for blend in Blend::NAMED.into_iter().chain([Blend::Plus]) {
        let lower = painted(masked(scenes[2].whole(), true));
        let parts = vec![drawn(1), scenes[0].whole(), lower, scenes[1].whole(), drawn(0), drawn(2)];
        let blend_layer =
            |part| BlendLayer { blend, opacity: 0.3 + part as f32 / 10.0, ..BlendLayer::of(part) };
        let blend_layers = (0..4).map(blend_layer).chain([BlendLayer {
            inside: Some(0),
            outside: Some(5),
            ..blend_layer(4)
        }]);
        plans.push(Plan::of_parts(parts, Combine::Colours(blend_layers.collect())));
    }
    let regions = Regions { shared: true, are_paired: true, styled_only: false, other_only: true };
    let stages =
        vec![Stage::Compute(Arc::new(regions.calculation(true, None, SampleType::F32).unwrap()))];
    plans.push(Plan { stages, ..Plan::of_parts(vec![burned(10), burned(4)], Combine::Bands) });
    let before = rig.metrics.gpu.syncs();
    rig.assert_same_images(&plans, |index| format!("combination {index}"));
    // Geometry and its tables are uploaded once for each plan's style; no image is downloaded in
    // between.
    let uploads = rig.metrics.gpu.syncs() - before;
    rig.on_gpu(&plans);
    assert!(rig.metrics.gpu.syncs() - before - uploads <= 2);
}

fn sums_over_polygons_match(rig: &mut Rig) {
    let (scenes, mut plans) = (scenes(32), Vec::new());
    for (geometry, _) in [mixed_geometry(None), mixed_geometry(Some(80.0))] {
        for (scene, pixel) in scenes.iter().zip([(1.0, 1.0), (0.3, 0.7), (5.0, 3.0), (0.7, 0.9)]) {
            let zones =
                geometry.zones(&RasterGrid { pixel, ..GRID }, ((-3, 2), SMALL.size), |feature| {
                    feature != 4
                });
            plans.push(Plan { stages: vec![Stage::Zones(Arc::new(zones))], ..scene.whole() });
        }
    }
    assert!(plans.iter().all(|plan| image(rig.on_cpu(plan)).values::<f64>()[4] > 1.0));
    rig.assert_same_images(&plans, |index| format!("sums {index}"));
}

/// Stamps of overlapping random bitmaps: more than a CUDA warp has lanes, and partly outside the image.
fn stamps(random: &mut Rng) -> Stamps {
    let stamp = |index: usize| {
        let [fill, halo] = [(); 2].map(|()| random.u32(..).to_le_bytes());
        let (ink, count, pixel_bytes) = if index.is_multiple_of(4) {
            (Ink::Image, 1, 4)
        } else {
            (Ink::Text { fill, halo }, index, 2)
        };
        let piece = |_| {
            let size = [random.u32(..15), random.u32(1..15)];
            let pixels = (0..size[0] * size[1] * pixel_bytes)
                .map(|_| random.u8(..) * random.u8(..2))
                .collect();
            let at = [random.i32(-30..30), random.i32(-8..8)];
            (at, Arc::new(Bitmap { corner: [-2, -9], size, pixels }))
        };
        let stamp = Stamp::new(ink, (0..count).map(piece).collect(), [-25, -14, 31, 9]);
        let origin = <[u32; 2]>::from(SMALL.size).map(|side| random.i32(-20..side as i32 + 20));
        (origin, Arc::new(stamp))
    };
    Stamps((0..45).map(stamp).collect())
}

fn stamps_match(rig: &mut Rig) {
    let (scenes, (geometry, count)) = (scenes(7), mixed_geometry(None));
    let drawing = Method::Draw(Arc::new(drawings(count)[1].clone()));
    let drawn = Plan::of_shapes(geometry.plan(&GRID, (-9, -4), SMALL.size, drawing));
    let (plain, mut random) = (image(rig.on_cpu(&drawn)), Rng::with_seed(5));
    let plans = [drawn, scenes[0].whole(), scenes[1].whole()]
        .map(|plan| Plan { stages: vec![Stage::Stamp(stamps(&mut random))], ..plan });
    assert_ne!(image(rig.on_cpu(&plans[0])), plain);
    rig.assert_same_images(&plans, |index| format!("stamps {index}"));
}
