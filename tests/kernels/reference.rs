//! The CPU's codecs and kernels against plain, slow statements of what they must do.

use std::f64::consts::PI;

use fastrand::Rng;
use tilery_decode::{Codec, Predictor, Sample, SampleType, with_sample_type};
use tilery_geo::Affine;
use tilery_render::{Plan, RasterBuffer, Resampling, Target, Warp, WarpSource, render_on_cpu};

use crate::rig::image;
use crate::scene::{NODATA, SMALL, Scene, SceneSpec};

pub(crate) const TESTS: [(&str, fn()); 2] = [
    ("codecs_round_trip", codecs_round_trip),
    ("warps_follow_a_scalar_reference", warps_follow_a_scalar_reference),
];

fn render(plan: &Plan) -> RasterBuffer {
    let fetch = |blocks: &[tilery_decode::Block]| {
        blocks.iter().map(|block| block.decode().map(Into::into)).collect()
    };
    image(render_on_cpu(plan, fetch, |_, _| {}).unwrap())
}

fn codecs_round_trip() {
    let mut random = Rng::with_seed(30);
    for _ in 0..200 {
        let (sample, codec) = (
            random.choice(SampleType::ALL).unwrap(),
            random.choice([Codec::None, Codec::Deflate, Codec::Zstd, Codec::Lzw]).unwrap(),
        );
        let predictors = [Predictor::None, Predictor::Horizontal, Predictor::best_for(sample)];
        let predictor =
            if codec == Codec::None { Predictor::None } else { random.choice(predictors).unwrap() };
        let (size, block) = (
            (random.u32(1..90), random.u32(1..70)),
            (16 * random.u32(1..5), 16 * random.u32(1..5)),
        );
        let spec = SceneSpec {
            size,
            block,
            bands: random.u32(1..7),
            sample,
            codec,
            predictor,
            masked: false,
        };
        let scene = Scene::new(spec, &mut random);
        let actual = render(&scene.whole());
        with_sample_type!(sample, T => {
            let is_same = |(a, b): (&T, &T)| a.to_low_bytes() == b.to_low_bytes() || (a.to_f64().is_nan() && b.to_f64().is_nan());
            assert!(actual.values::<T>().iter().zip(scene.pixels.values::<T>()).all(is_same), "{spec:?}");
        });
    }
}

fn weight(resampling: Resampling, distance: f64, scale: f64) -> f64 {
    let widened =
        if resampling == Resampling::Lanczos || scale >= 2.0 { scale.max(1.0) } else { 1.0 };
    let (x, sinc) =
        (distance.abs() / widened, |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) });
    match resampling {
        Resampling::Bilinear if x < 1.0 => 1.0 - x,
        Resampling::Cubic if x < 1.0 => 1.5 * x.powi(3) - 2.5 * x.powi(2) + 1.0,
        Resampling::Cubic if x < 2.0 => -0.5 * x.powi(3) + 2.5 * x.powi(2) - 4.0 * x + 2.0,
        Resampling::Lanczos if x < 3.0 => sinc(x) * sinc(x / 3.0),
        Resampling::Average => {
            ((distance + 0.5).min(scale / 2.0) - (distance - 0.5).max(-scale / 2.0)).max(0.0)
        }
        Resampling::Nearest => f64::from(distance.abs() < 0.5),
        _ => 0.0,
    }
}

fn warps_follow_a_scalar_reference() {
    let (mut random, mut compared) = (Rng::with_seed(31), 0);
    for _ in 0..60 {
        let sample = random
            .choice([SampleType::U8, SampleType::I16, SampleType::U32, SampleType::F32])
            .unwrap();
        let scene = Scene::new(SceneSpec { sample, bands: random.u32(1..7), ..SMALL }, &mut random);
        let (resampling, scale) =
            (Resampling::ALL[random.usize(..5)], random.choice([0.3, 0.8, 1.4, 2.6]).unwrap());
        let (placement, has_nodata) = (&scene.raster.placement, random.bool());
        let reading = scene.reading(has_nodata.then_some(NODATA), resampling);
        // In the scene's own CRS, where positions are exact. Its pixels are sheared and turned.
        let (step, to_source) = (2000.0 * scale, placement.transform().inverse().unwrap());
        let transform = Affine {
            a: step,
            b: 0.0,
            c: 395_000.0 + 99.0 * random.f64(),
            d: 0.0,
            e: -step,
            f: 6_010_000.0,
        };
        let (target, mut blocks) =
            (Target { transform, corner: (0, 0), size: (80, 30), period: None }, Vec::new());
        let source = WarpSource {
            raster: &scene.raster,
            view: &placement.view(placement.crs()),
            reading: &reading,
            has_neighbours: false,
        };
        let actual =
            render(&Plan::of_warp(Warp::plan(&source, &target, &mut blocks).unwrap(), blocks));
        let scales = [to_source.a.hypot(to_source.b) * step, to_source.d.hypot(to_source.e) * step];
        let (band, (width, height)) = (random.usize(..reading.bands.len()), placement.size());
        let (mut samples, mut results) =
            (vec![0.0; (width * height) as usize], vec![0.0; actual.shape().pixels()]);
        scene.pixels.load(0, band, &mut samples);
        actual.load(0, band, &mut results);

        let value = |column: f64, row: f64| {
            let inside =
                (0.0..width.into()).contains(&column) && (0.0..height.into()).contains(&row);
            inside
                .then(|| samples[(row * f64::from(width) + column) as usize])
                .filter(|&value| value.is_finite() && !(has_nodata && value == 77.0))
        };
        for (index, &result) in results.iter().enumerate() {
            let (x, y) = transform.apply((index % 80) as f64 + 0.5, (index / 80) as f64 + 0.5);
            let (u, v) = to_source.apply(x, y);
            let on_edge = [u, v].iter().any(|position| (position - position.round()).abs() < 1e-5);
            if u < -1e-5 || v < -1e-5 {
                assert_eq!(actual.alpha()[index], 0);
            }
            if on_edge || value(u.floor(), v.floor()).is_none() {
                continue;
            }
            let (mut sum, mut weights, mut largest) = (0.0, 0.0, 0.0_f64);
            for (column, row) in (0..19 * 19).map(|tap| {
                (u.floor() + f64::from(tap % 19 - 9), v.floor() + f64::from(tap / 19 - 9))
            }) {
                let weight = weight(resampling, column + 0.5 - u, scales[0])
                    * weight(resampling, row + 0.5 - v, scales[1]);
                if let Some(value) = value(column, row) {
                    (sum, weights, largest) =
                        (sum + weight * value, weights + weight, largest.max(value.abs()));
                }
            }
            let expected = with_sample_type!(sample, T => T::from_f64(sum / weights).to_f64());
            // Weights are `f32`. An integer may round the other way, or step off the nodata value.
            let tolerance = 2e-5 * largest + if sample.is_float() { 0.0 } else { 1.0 };
            if weights > 0.4 * scales[0] * scales[1] && expected.is_finite() {
                assert!(
                    (result - expected).abs() <= tolerance,
                    "{sample:?} {resampling:?} {scale}, pixel {index}: {result}, not {expected}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 50_000, "only {compared} pixels were compared");
}
