//! Uploading and decoding blocks on the device.

use std::os::unix::fs::FileExt;

use fastrand::Rng;
use tilery_decode::{Codec, Predictor, SampleType, Supply};
use tilery_gpu::Fallback;

use crate::rig::{Rig, image};
use crate::scene::{SMALL, Scene, SceneSpec};

crate::tests![
    blocks_equal_the_cpus_for_every_codec_predictor_and_type,
    large_lzw_blocks_equal_the_cpus,
    one_block_and_a_thousand_each_cost_one_transfer,
    unverified_and_changed_blocks_are_stopped_before_nvcomp,
    the_cache_evicts_to_stay_within_its_budget,
];

/// Each codec, and whether nvCOMP decodes it.
const DEVICE_DECODERS: [(Codec, bool); 5] = [
    (Codec::None, false),
    (Codec::Deflate, false),
    (Codec::Deflate, true),
    (Codec::Zstd, true),
    (Codec::Lzw, false),
];

fn blocks_equal_the_cpus_for_every_codec_predictor_and_type(rig: &mut Rig) {
    let mut random = Rng::with_seed(10);
    for (codec, prefers_nvcomp) in DEVICE_DECODERS {
        rig.gpu.decoder.prefer_nvcomp(prefers_nvcomp);
        let before = rig.decoded_on_device(codec.name());
        let mut specs = Vec::new();
        for (sample, predictor) in SampleType::ALL.into_iter().flat_map(|sample| {
            [Predictor::None, Predictor::Horizontal, Predictor::FloatingPoint]
                .map(|predictor| (sample, predictor))
        }) {
            if predictor == Predictor::None
                || (codec != Codec::None
                    && (sample.is_float() || predictor == Predictor::Horizontal))
            {
                specs.push(SceneSpec {
                    size: (96, 48),
                    block: (48, 48),
                    bands: random.u32(1..6),
                    sample,
                    codec,
                    predictor,
                    masked: false,
                });
            }
        }
        let scenes: Vec<_> = specs.iter().map(|&spec| Scene::new(spec, &mut random)).collect();
        let plans: Vec<_> = scenes.iter().map(Scene::whole).collect();
        rig.assert_same_images(&plans, |index| format!("{:?}", specs[index]));
        assert_eq!(rig.decoded_on_device(codec.name()) - before, 2 * scenes.len());
        for (scene, plan) in
            scenes.iter().zip(&plans).filter(|(scene, _)| !scene.raster.sample().is_float())
        {
            assert!(image(rig.on_cpu(plan)) == scene.pixels);
        }
    }
}

fn large_lzw_blocks_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(11);
    // The second is mostly padding, whose long chains of codes are the kernel's worst case.
    let scenes = [(256, 256), (9, 9)].map(|size| {
        Scene::new(SceneSpec { size, block: (256, 256), codec: Codec::Lzw, ..SMALL }, &mut random)
    });
    rig.assert_same_images(&scenes.each_ref().map(Scene::whole), |index| index.to_string());
    assert_eq!(rig.decoded_on_device("lzw"), 2);
}

fn one_block_and_a_thousand_each_cost_one_transfer(rig: &mut Rig) {
    let (mut random, mut lane) = (Rng::with_seed(12), rig.load_lane());
    for (codec, size, count) in [Codec::Deflate, Codec::Zstd]
        .into_iter()
        .flat_map(|codec| [(codec, (16, 16), 1), (codec, (640, 400), 1000)])
    {
        let scene = Scene::new(SceneSpec { size, block: (16, 16), codec, ..SMALL }, &mut random);
        scene.verify();
        let blocks: Vec<_> =
            scene.raster.full().blocks().map(|block| (block, Supply::Stored)).collect();
        let (uploads, decoded) = (rig.metrics.gpu.uploads(), rig.decoded_on_device(codec.name()));
        assert_eq!(rig.gpu.decoder.load(&mut lane, &blocks).unwrap(), count);
        assert_eq!(
            (rig.metrics.gpu.uploads() - uploads, rig.decoded_on_device(codec.name()) - decoded),
            (1, count)
        );
        assert!(image(rig.on_gpu(&[scene.whole()]).remove(0)) == scene.pixels);
        assert_eq!(
            rig.decoded_on_device(codec.name()) - decoded,
            count,
            "the blocks were not cached"
        );
    }
}

/// Overwrites the start of a scene's first block, keeping the file's size and time so that only the
/// bytes tell.
fn overwrite(scene: &Scene, bytes: &[u8]) {
    let file = scene.file.as_file();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(bytes, scene.raster.full().blocks().next().unwrap().stored_offset()).unwrap();
    file.set_modified(modified).unwrap();
}

/// No stream here is corrupt for nvCOMP, so even a failure of this test cannot harm a device.
fn unverified_and_changed_blocks_are_stopped_before_nvcomp(rig: &mut Rig) {
    let mut random = Rng::with_seed(13);
    rig.gpu.decoder.prefer_nvcomp(true);
    let [unverified, changed, valid] = [Codec::Zstd, Codec::Deflate, Codec::Deflate]
        .map(|codec| Scene::new(SceneSpec { size: (48, 32), codec, ..SMALL }, &mut random));
    changed.verify();
    valid.verify();
    // Another valid zlib header, which nvCOMP would never see.
    overwrite(&changed, &[0x78, 0xda]);
    let results = rig.batch(
        &[&unverified, &changed, &valid].map(Scene::whole),
        &[(); 3].map(|()| vec![Supply::Stored]),
    );
    assert_eq!(
        results.iter().map(|result| result.as_ref().err().copied()).collect::<Vec<_>>(),
        [Some(Fallback::Block), Some(Fallback::Block), None]
    );
    assert_eq!(rig.decoded_on_device("deflate"), 1);
}

fn the_cache_evicts_to_stay_within_its_budget(rig: &mut Rig) {
    let (mut random, mut lane, capacity) =
        (Rng::with_seed(15), rig.load_lane(), rig.gpu.decoder.capacity());
    // One pixel in a block of 32 MiB.
    let scene = Scene::new(
        SceneSpec {
            size: (1, 1),
            block: (2048, 2048),
            bands: 1,
            sample: SampleType::U64,
            codec: Codec::Zstd,
            ..SMALL
        },
        &mut random,
    );
    let mut blocks = Vec::new();
    for _ in 0..capacity / (32 << 20) + 2 {
        let copy = tilery_decode::Raster::open(
            scene.raster.source(),
            &tilery_decode::OpenOptions::default(),
        )
        .unwrap();
        let block = copy.full().block(0, 0, 0);
        block.decode().unwrap();
        assert_eq!(rig.gpu.decoder.load(&mut lane, &[(block.clone(), Supply::Stored)]).unwrap(), 1);
        blocks.push(block);
    }
    let held: Vec<_> = blocks.iter().map(|block| rig.gpu.decoder.holds(block)).collect();
    assert!(held[..2] == [false; 2] && !held[2..].contains(&false), "{held:?}");
}
