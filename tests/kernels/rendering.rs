//! Images and files from the device.

use std::io::Write;
use std::sync::Arc;

use fastrand::Rng;
use tilery_decode::{Description, OpenOptions, Raster, SampleType, Source, Supply};
use tilery_geo::Crs;
use tilery_render::{
    Calculation, ColourMap, Expression, Formula, GroundSizes, Output, Paint, Plan, Resampling,
    Stage, Terrain, TerrainParameters,
};

use crate::rig::{Rig, assert_same, file, image};
use crate::scene::{NODATA, SMALL, Scene, SceneSpec, whole};

crate::tests![
    warps_equal_the_cpus_for_every_kernel_and_type,
    styles_equal_the_cpus,
    an_independent_decoder_reads_every_png,
    jpegs_have_the_cpus_bytes,
    outputs_that_depend_on_opacity_equal_the_cpus,
    cogs_hold_the_cpus_pixels,
    a_batch_of_tiles_costs_one_transfer_and_at_most_two_synchronisations,
];

fn warps_equal_the_cpus_for_every_kernel_and_type(rig: &mut Rig) {
    let mut random = Rng::with_seed(20);
    for (sample, variant) in
        SampleType::ALL.into_iter().flat_map(|sample| (0..3).map(move |variant| (sample, variant)))
    {
        let spec = SceneSpec {
            bands: random.u32(2..7) - u32::from(variant != 2),
            sample,
            masked: variant == 1,
            ..SMALL
        };
        let mut scene = Scene::new(spec, &mut random);
        scene.raster.bands.alpha = (variant == 2).then(|| random.u32(..spec.bands));
        if variant == 0 && random.bool() {
            scene.raster.bands.nodata_values = vec![77.0; spec.bands as usize];
        }
        let cases = Resampling::ALL.map(|resampling| {
            (
                resampling,
                [0.13, 0.7, 1.0, 1.4, 2.0, 3.3, 11.0][random.usize(..7)],
                random.bool().then_some(NODATA),
            )
        });
        let plans = cases.map(|(resampling, scale, nodata)| {
            let mut reading = scene.reading(nodata, resampling);
            if random.bool() {
                random.shuffle(&mut reading.bands);
            }
            scene.plan(&reading, &scene.target(70, scale, &mut random))
        });
        rig.assert_same_images(&plans, |index| format!("{spec:?} {variant} {:?}", cases[index]));
    }
}

fn styles_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(21);
    let compute = |calculation: Calculation| Stage::Compute(Arc::new(calculation));
    let expression = |text: &str| {
        vec![compute(
            Expression::parse(
                text,
                &tilery_render::BandNames::default(),
                &tilery_config::Limits::default(),
            )
            .unwrap()
            .compile(&[(0.5, -3.0)], false)
            .unwrap(),
        )]
    };
    let paint = |paint: Paint| Stage::Paint(Arc::new(paint));
    let (mut formula, last) = Formula::parse("gamma rg 1.7, saturation 1.4, sigmoidal b 5 0.4")
        .unwrap()
        .after(Paint::stretching(vec![[0.0, 200.0]; 3]))
        .unwrap();
    formula.push(paint(last));
    let classes =
        ColourMap::intervals(&[([1.0, 50.0], [255, 0, 0, 255]), ([20.5, 90.0], [0, 9, 200, 100])]);
    let mut styles = vec![
        (
            3,
            expression(
                "(b1-b2)/(b1+b2); where(b3 > 50, log(b1), exp(b2/40)); b1**(b2/50) % 7; (b1 & b2) ^ (b3 | 5)",
            ),
        ),
        (
            3,
            expression(
                "sin(b1)*cos(b2) + arctan2(b1, b3); round(b2/2) + sqrt(b3) + tanh(b1/99) + (b2 >> 2); log10(abs(b1))",
            ),
        ),
        (
            3,
            vec![compute(
                Calculation::unscale(&[(0.1, 5.0), (1.0, 0.0), (-3.0, 0.5)], SampleType::I16)
                    .unwrap(),
            )],
        ),
        (3, formula),
        (
            3,
            vec![paint(
                Paint::stretching(vec![[3.0, 170.0], [90.0, 10.0], [5.0, 5.0]]).unmultiplied(),
            )],
        ),
        (
            1,
            vec![paint(
                Paint::stretching(vec![[3.0, 170.0]])
                    .with_colours(ColourMap::named("viridis").unwrap()),
            )],
        ),
        (1, vec![paint(Paint::of_bytes(1).with_colours(classes))]),
    ];
    let parameters = TerrainParameters {
        z_exaggeration: 40.0,
        nodata_height: Some(0.0),
        ..TerrainParameters::default()
    };
    let terrains = styles.len();
    styles.extend(
        Terrain::ALL.map(|terrain| (1, vec![compute(terrain.compile(&parameters).unwrap())])),
    );
    for sample in
        [SampleType::U8, SampleType::I16, SampleType::U64, SampleType::F32, SampleType::F64]
    {
        let scene = Scene::new(SceneSpec { sample, ..SMALL }, &mut random);
        let plans = styles.iter().enumerate().map(|(index, (bands, stages))| {
            let (mut reading, target) = (
                scene.reading(Some(NODATA), Resampling::Nearest),
                scene.target(140, 0.9, &mut random),
            );
            reading.bands.truncate(*bands);
            let is_sloped = index
                .checked_sub(terrains)
                .is_some_and(|terrain| Terrain::ALL[terrain].needs_gradient());
            let gradient = is_sloped.then(|| {
                Stage::Gradient(GroundSizes::measure(
                    &Crs::web_mercator(),
                    &target.transform,
                    (138, 138),
                ))
            });
            Plan {
                stages: gradient.into_iter().chain(stages.iter().cloned()).collect(),
                ..scene.plan(&reading, &target)
            }
        });
        rig.assert_same_images(&plans.collect::<Vec<_>>(), |index| {
            format!("{sample:?}, style {index}")
        });
    }
}

/// Plans of grey and of colour: tiny and large, flat, noisy and partly empty.
fn images_to_encode() -> ([Scene; 2], Vec<Plan>) {
    let mut random = Rng::with_seed(23);
    let scenes = [1, 3].map(|bands| {
        Scene::new(SceneSpec { bands, size: (600, 600), block: (128, 128), ..SMALL }, &mut random)
    });
    let cases = [
        (1, 1.0),
        (2, 0.1),
        (37, 1.0),
        (256, 0.001),
        (256, 0.3),
        (256, 0.6),
        (256, 5.0),
        (512, 0.7),
        (301, 40.0),
    ];
    let plans = scenes
        .iter()
        .flat_map(|scene| {
            cases.map(|(side, scale)| {
                scene.plan(
                    &scene.reading(None, Resampling::Nearest),
                    &scene.target(side, scale, &mut random),
                )
            })
        })
        .collect();
    (scenes, plans)
}

fn jpegs_have_the_cpus_bytes(rig: &mut Rig) {
    let (_scenes, mut plans) = images_to_encode();
    plans.iter_mut().for_each(|plan| plan.output = Output::Jpeg);
    // One batch then runs both encoding kernels.
    plans[1].output = Output::Png;
    for (plan, actual) in plans.iter().zip(rig.on_gpu(&plans)) {
        let is_png = matches!(plan.output, Output::Png);
        assert!(is_png || file(actual) == file(rig.on_cpu(plan)), "{:?}", plan.shape);
    }
}

fn outputs_that_depend_on_opacity_equal_the_cpus(rig: &mut Rig) {
    let mut colour_types = Vec::new();
    for (output, stages) in [
        (Output::PngWithAlpha, &[][..]),
        (Output::JpegIfOpaque, &[]),
        (Output::Png, &[Stage::Opaque]),
    ] {
        let (_scenes, mut plans) = images_to_encode();
        for plan in &mut plans {
            plan.output = output.clone();
            plan.stages.extend_from_slice(stages);
        }
        for (plan, from_gpu) in plans.iter().zip(rig.on_gpu(&plans)) {
            let files = [file(from_gpu), file(rig.on_cpu(plan))];
            if files[1].starts_with(b"\x89PNG") {
                let [gpu, cpu] = files.map(|png| image::load_from_memory(&png).unwrap());
                assert_eq!(gpu.color().has_alpha(), stages.is_empty());
                assert!(gpu == cpu, "{output:?} of {:?}", plan.shape);
                colour_types.push(gpu.color().channel_count());
            } else {
                assert!(files[0] == files[1], "{output:?} of {:?}", plan.shape);
            }
        }
    }
    assert!((1..=4).all(|channels| colour_types.contains(&channels)));
}

fn an_independent_decoder_reads_every_png(rig: &mut Rig) {
    let (_scenes, mut plans) = images_to_encode();
    let images: Vec<_> = plans.iter().map(|plan| image(rig.on_cpu(plan))).collect();
    plans.iter_mut().for_each(|plan| plan.output = Output::Png);
    let mut colour_types = Vec::new();
    for ((plan, actual), expected) in plans.iter().zip(rig.on_gpu(&plans)).zip(images) {
        let (actual, from_cpu) = (file(actual), file(rig.on_cpu(plan)));
        let decoded = image::load_from_memory(&actual).unwrap();
        colour_types.push(decoded.color().channel_count());
        let colours =
            expected.values::<u8>().chunks(expected.shape().bands as usize).zip(expected.alpha());
        let expected = colours.flat_map(|(colour, &alpha)| {
            [colour[0], colour[1 % colour.len()], colour[2 % colour.len()], alpha]
        });
        assert!(decoded.to_rgba8().into_raw() == expected.collect::<Vec<_>>(), "{:?}", plan.shape);
        assert!(
            actual.len() <= from_cpu.len() * 21 / 20,
            "{} bytes, and {} from the CPU",
            actual.len(),
            from_cpu.len()
        );
        // The `image` crate does not check zlib's checksum or length; libdeflate does.
        let mut rows = vec![
            0;
            (1 + plan.shape.width as usize
                * usize::from(decoded.color().channel_count()))
                * plan.shape.height as usize
        ];
        assert_eq!(
            libdeflater::Decompressor::new()
                .zlib_decompress(&actual[41..actual.len() - 16], &mut rows),
            Ok(rows.len())
        );
        assert_eq!(
            libdeflater::crc32(&actual[37..actual.len() - 16]).to_be_bytes(),
            actual[actual.len() - 16..][..4]
        );
    }
    assert!((1..=4).all(|channels| colour_types.contains(&channels)), "{colour_types:?}");
}

fn cogs_hold_the_cpus_pixels(rig: &mut Rig) {
    let mut random = Rng::with_seed(24);
    for (sample, side) in
        SampleType::ALL.into_iter().zip([256, 530, 33, 100, 1, 64, 70, 17, 130, 90])
    {
        let scene = Scene::new(SceneSpec { sample, bands: random.u32(1..4), ..SMALL }, &mut random);
        let target = scene.target(side, 170.0 / f64::from(side.max(50)), &mut random);
        let mut plan = scene.plan(&scene.reading(None, Resampling::Nearest), &target);
        let expected = image(rig.on_cpu(&plan));
        plan.output = Output::Cog(Box::new(Description {
            georeference: Some((target.transform, Crs::web_mercator().to_geokeys())),
            ..Description::default()
        }));
        let mut saved = tempfile::NamedTempFile::new().unwrap();
        saved.write_all(&file(rig.on_gpu(&[plan]).remove(0))).unwrap();
        let raster =
            Raster::open(&Source::new(saved.path()).unwrap(), &OpenOptions::default()).unwrap();
        assert_same(&image(rig.on_cpu(&whole(&raster))), &expected, sample.name());
    }
}

fn a_batch_of_tiles_costs_one_transfer_and_at_most_two_synchronisations(rig: &mut Rig) {
    let mut random = Rng::with_seed(25);
    for (count, scale) in [(1, 0.2), (64, 2.0), (7, 0.2)] {
        let scene =
            Scene::new(SceneSpec { size: (600, 600), block: (128, 128), ..SMALL }, &mut random);
        let plan = |_| Plan {
            output: Output::Png,
            ..scene.plan(
                &scene.reading(None, Resampling::Nearest),
                &scene.target(96, scale, &mut random),
            )
        };
        let plans: Vec<_> = (0..count).map(plan).collect();
        // Blocks that the CPU decoded are uploaded with the compressed ones.
        let mut supplies: Vec<_> = plans.iter().map(|plan| rig.supplies(plan)).collect();
        supplies[0][0] = Supply::Decoded(Arc::new(plans[0].blocks[0].decode().unwrap()));
        let (uploads, syncs) = (rig.metrics.gpu.uploads(), rig.metrics.gpu.syncs());
        let results = rig.batch(&plans, &supplies);
        assert_eq!(results.iter().flatten().count(), count);
        assert_eq!(rig.metrics.gpu.uploads() - uploads, 1);
        assert!((1..=2).contains(&(rig.metrics.gpu.syncs() - syncs)));
        assert!(
            plans.iter().flat_map(|plan| &plan.blocks).all(|block| rig.gpu.decoder.holds(block))
        );
    }
}
