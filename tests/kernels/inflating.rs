//! Our Deflate and LZW kernels on blocks that nothing has verified, valid and damaged.

use std::io::Write;
use std::path::Path;

use fastrand::Rng;
use libdeflater::{CompressionLvl, Compressor, Decompressor, adler32};
use tempfile::NamedTempFile;
use tilery_decode::{
    Block, Codec, Description, Encoding, ImageEntry, Missing, OpenOptions, Predictor, Raster, Role,
    SampleType, Source, Supply, TiffWriter,
};
use tilery_geo::{Affine, Crs};
use tilery_gpu::Fallback;
use tilery_render::{Plan, RasterShape, Reading, Warp};

use crate::rig::{Rig, assert_same, image};
use crate::scene::pixels;

crate::tests![
    every_level_of_libdeflate_and_zlib_ng_is_inflated,
    long_runs_and_codes_that_never_fall_into_step_are_inflated,
    the_largest_block_is_inflated,
    damaged_deflate_is_refused_exactly_when_libdeflate_refuses_it,
    damaged_lzw_is_accepted_only_with_the_cpus_bytes,
    endless_empty_blocks_and_clear_codes_are_left_to_the_cpu,
    a_damaged_block_harms_no_other_tile_of_its_batch,
];

/// A file of one row of square blocks of bytes, which are the streams as they are.
fn file_of(codec: Codec, side: u32, streams: &[Vec<u8>]) -> (Raster, NamedTempFile) {
    let (sample, predictor) = (SampleType::U8, Predictor::None);
    let encoding = Encoding { block: (side, side), bands: 1, sample, bits: 8, codec, predictor };
    let entry =
        ImageEntry { role: Role::Full, size: (side * streams.len() as u32, side), encoding };
    let transform = Affine { a: 1.0, b: 0.0, c: 0.0, d: 0.0, e: -1.0, f: 1.0 };
    let georeference = Some((transform, Crs::web_mercator().to_geokeys()));
    let description = Description { georeference, ..Description::default() };
    let mut writer = TiffWriter::new(NamedTempFile::new().unwrap(), description, [entry]).unwrap();
    for stream in streams {
        writer.append(0, stream).unwrap();
    }
    let file = writer.finish().unwrap();
    (Raster::open(&Source::new(file.path()).unwrap(), &OpenOptions::default()).unwrap(), file)
}

/// A plan for the pixels under one block of a level.
fn plan_of(raster: &Raster, level: usize, block: &Block) -> Plan {
    let (image, (_, column, row), mut blocks) = (block.image(), block.position(), Vec::new());
    let reading = Reading::new((0..image.bands).collect(), Missing::new(image.sample, None));
    let (left, top) = (column * image.block_width, row * image.block_height);
    let size =
        (image.block_width.min(image.width - left), image.block_height.min(image.height - top));
    let window = ((left, top), size);
    let warp = Warp::window(raster, &raster.levels[level], &reading, window, &mut blocks);
    Plan::of_warp(warp.unwrap(), blocks)
}

/// What the device makes of each block of a file: its bytes, or `None` if it is refused.
fn on_device(rig: &mut Rig, raster: &Raster) -> Vec<Option<Vec<u8>>> {
    let blocks: Vec<_> = raster.full().blocks().map(|block| (block, Supply::Stored)).collect();
    assert!(blocks.iter().all(|(block, _)| rig.gpu.decoder.can_decode(block)));
    assert_eq!(rig.gpu.decoder.load(&mut rig.load_lane(), &blocks).unwrap(), blocks.len());
    let read = |(block, _): &(Block, _)| {
        let resident = rig.gpu.decoder.find(std::slice::from_ref(block)).remove(0)?;
        // A plan also lists the next block, but reads none of it.
        let plan = plan_of(raster, 0, block);
        let supplies = vec![Supply::Resident(resident); plan.blocks.len()];
        let drawn = rig.batch(&[plan], &[supplies]);
        Some(image(drawn.into_iter().next()?.unwrap()).values::<u8>().to_vec())
    };
    blocks.iter().map(read).collect()
}

fn assert_inflated(rig: &mut Rig, side: u32, plain: &[u8], streams: &[Vec<u8>]) {
    let (raster, _file) = file_of(Codec::Deflate, side, streams);
    for (index, decoded) in on_device(rig, &raster).into_iter().enumerate() {
        assert!(decoded.as_deref() == Some(plain), "stream {index} of side {side}");
    }
}

fn bytes(side: u32, random: &mut Rng) -> Vec<u8> {
    pixels(RasterShape::new((side, side), 1, SampleType::U8), random).values::<u8>().to_vec()
}

fn libdeflate(plain: &[u8], level: i32) -> Vec<u8> {
    let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
    let mut stream = vec![0; compressor.zlib_compress_bound(plain.len())];
    let len = compressor.zlib_compress(plain, &mut stream).unwrap();
    stream[..len].to_vec()
}

/// flate2 runs zlib-rs, a port of zlib-ng. Its level 1 writes fixed blocks, and a flush an empty
/// stored one.
fn zlib_ng(plain: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(level));
    let (head, tail) = plain.split_at(plain.len() / 3);
    encoder.write_all(head).and_then(|()| encoder.flush()).unwrap();
    encoder.write_all(tail).and_then(|()| encoder.finish()).unwrap()
}

fn lzw(plain: &[u8]) -> Vec<u8> {
    weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8).encode(plain).unwrap()
}

fn every_level_of_libdeflate_and_zlib_ng_is_inflated(rig: &mut Rig) {
    let mut random = Rng::with_seed(20);
    // A kilobyte, exactly one window of the kernel, and several windows and a part.
    for side in [32, 128, 304] {
        let plain = bytes(side, &mut random);
        let streams = (0..=12).map(|level| libdeflate(&plain, level));
        let streams: Vec<_> = streams.chain((0..=9).map(|level| zlib_ng(&plain, level))).collect();
        assert_inflated(rig, side, &plain, &streams);
    }
}

fn long_runs_and_codes_that_never_fall_into_step_are_inflated(rig: &mut Rig) {
    let mut random = Rng::with_seed(21);
    let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(32768).collect();
    for period in [1, 3, 259, 32768] {
        let plain: Vec<_> = noise[..period].iter().copied().cycle().take(512 * 512).collect();
        assert_inflated(rig, 512, &plain, &[libdeflate(&plain, 6), zlib_ng(&plain, 9)]);
    }
    // Nearly every codeword has seven bits.
    let plain: Vec<_> = noise[..128 * 128].iter().map(|byte| byte / 2).collect();
    assert_inflated(rig, 128, &plain, &[libdeflate(&plain, 1), zlib_ng(&plain, 6)]);
}

/// A block of just under 512 MiB. The device keeps it only if its length and checksum are right.
fn the_largest_block_is_inflated(rig: &mut Rig) {
    const SIDE: usize = 23168;
    let mut plain = bytes(128, &mut Rng::with_seed(27)).repeat(SIDE * SIDE / (128 * 128));
    plain.iter_mut().step_by(100_003).zip(0_u32..).for_each(|(byte, index)| *byte = index as u8);
    let (raster, _file) = file_of(Codec::Deflate, SIDE as u32, &[libdeflate(&plain, 6)]);
    let block = raster.full().block(0, 0, 0);
    *rig = Rig::with_memory(4 << 30).unwrap();
    rig.gpu.loader.load(std::slice::from_ref(&block));
    assert!(rig.gpu.decoder.holds(&block));
    assert_eq!(rig.decoded_on_device("deflate"), 1);
}

/// One kind of damage, often in the first bytes, where the tables are.
fn damage(mut stream: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    let reach = if random.bool() { stream.len() } else { stream.len().min(80) };
    let (at, len) = (random.usize(..reach), stream.len());
    match random.u8(..7) {
        0 => stream.truncate(at + 1),
        1 => random.fill(&mut stream[at..]),
        2 => stream[at..].fill(if random.bool() { 0 } else { 0xff }),
        3 => stream.insert(len - 4, random.u8(..)),
        4 => stream[len - random.usize(1..=5)] ^= 0x80,
        _ => stream[at] ^= 1 << random.u8(..8),
    }
    stream
}

fn damaged_deflate_is_refused_exactly_when_libdeflate_refuses_it(rig: &mut Rig) {
    let mut random = Rng::with_seed(22);
    for (side, count) in [(48, 300), (208, 30)] {
        let stream = |_| {
            let mut plain = bytes(side, &mut random);
            // Some are valid in themselves, but a byte too long or too short.
            plain.resize(plain.len() + [0, 2, 1, 1, 1, 1, 1, 1][random.usize(..8)] - 1, 0);
            let stream = match random.u8(..3) {
                0 => zlib_ng(&plain, random.u32(..3)),
                _ => libdeflate(&plain, random.i32(0..=9)),
            };
            if random.u8(..8) == 0 { stream } else { damage(stream, &mut random) }
        };
        let streams: Vec<_> = (0..count).map(stream).collect();
        let reference = |stream: &[u8]| {
            let [0x78, flags, raw @ .., a, b, c, d] = stream else { return None };
            let mut plain = vec![0; (side * side) as usize];
            let is_valid = [0x01, 0x5e, 0x9c, 0xda].contains(flags)
                && Decompressor::new().deflate_decompress(raw, &mut plain) == Ok(plain.len())
                && adler32(&plain) == u32::from_be_bytes([*a, *b, *c, *d]);
            is_valid.then_some(plain)
        };
        let (raster, _file) = file_of(Codec::Deflate, side, &streams);
        let decoded = on_device(rig, &raster);
        for (index, (decoded, stream)) in decoded.iter().zip(&streams).enumerate() {
            assert!(*decoded == reference(stream), "stream {index} of side {side}");
        }
        assert!((1..count / 2).contains(&decoded.iter().flatten().count()));
    }
}

/// LZW has no checksum, so much damage passes both decoders.
fn damaged_lzw_is_accepted_only_with_the_cpus_bytes(rig: &mut Rig) {
    let mut random = Rng::with_seed(23);
    let streams: Vec<_> =
        (0..120).map(|_| damage(lzw(&bytes(96, &mut random)), &mut random)).collect();
    let (raster, _file) = file_of(Codec::Lzw, 96, &streams);
    let decoded = on_device(rig, &raster);
    for (decoded, block) in decoded.iter().zip(raster.full().blocks()) {
        assert!(decoded.as_ref().is_none_or(|decoded| decoded == block.decode().unwrap().bytes()));
    }
    assert!((10..100).contains(&decoded.iter().flatten().count()));
}

fn endless_empty_blocks_and_clear_codes_are_left_to_the_cpu(rig: &mut Rig) {
    let plain = bytes(32, &mut Rng::with_seed(24));
    let (empty_stored_block, eight_clear_codes) =
        ([0, 0, 0, 0xff, 0xff], [0x80, 0x40, 0x20, 0x10, 0x08, 0x04, 0x02, 0x01, 0x00]);
    let deflated = libdeflate(&plain, 6);
    let with_blocks =
        |count| [&deflated[..2], &empty_stored_block.repeat(count), &deflated[2..]].concat();
    let with_codes = |count| [eight_clear_codes.repeat(count), lzw(&plain)].concat();
    for (codec, streams) in [
        (Codec::Deflate, [10, 100_000].map(with_blocks)),
        (Codec::Lzw, [1, 100_000].map(with_codes)),
    ] {
        let (raster, _file) = file_of(codec, 32, &streams);
        assert!(on_device(rig, &raster) == [Some(plain.clone()), None]);
        let declined = raster.full().block(0, 1, 0);
        assert!(declined.decode().unwrap().bytes() == plain);
        assert!(!rig.gpu.decoder.can_decode(&declined));
    }
}

fn a_damaged_block_harms_no_other_tile_of_its_batch(rig: &mut Rig) {
    let plain = bytes(64, &mut Rng::with_seed(25));
    let mut streams = vec![libdeflate(&plain, 6); 4];
    streams[2][200..].fill(0xff);
    let (raster, _file) = file_of(Codec::Deflate, 64, &streams);
    let plans = [0, 2, 3, 2].map(|column| plan_of(&raster, 0, &raster.full().block(0, column, 0)));
    let uploads = rig.metrics.gpu.uploads();
    let results =
        rig.batch(&plans, &plans.each_ref().map(|plan| vec![Supply::Stored; plan.blocks.len()]));
    let decoded = results.into_iter().map(|result| Ok(image(result?).values::<u8>() == plain));
    let expected = [Ok(true), Err(Fallback::Block), Ok(true), Err(Fallback::Block)];
    assert_eq!(decoded.collect::<Vec<_>>(), expected);
    assert_eq!((rig.metrics.gpu.uploads() - uploads, rig.decoded_on_device("deflate")), (1, 3));
    assert!(raster.full().block(0, 2, 0).decode().is_err());
}

/// Checks every Deflate block of a folder's rasters against libdeflate, before the CPU has seen it.
pub(crate) fn the_corpus_is_inflated(rig: &mut Rig, folder: &Path) {
    let mut compared = 0;
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let options = OpenOptions { crs: Some(Crs::web_mercator()), ..OpenOptions::default() };
        let Ok(raster) = Raster::open(&Source::new(&path).unwrap(), &options) else { continue };
        for (index, level) in raster.levels.iter().enumerate() {
            let decoder = &rig.gpu.decoder;
            let is_wanted = |block: &Block| {
                level.image.codecs.compression == Codec::Deflate && decoder.can_decode(block)
            };
            let blocks: Vec<_> = level.image.blocks().filter(is_wanted).collect();
            rig.gpu.loader.load(&blocks);
            for block in &blocks {
                let name = format!("{}, level {index}, {:?}", path.display(), block.position());
                assert_eq!(rig.gpu.decoder.holds(block), block.decode().is_ok(), "{name}");
                if rig.gpu.decoder.holds(block) {
                    let plan = [plan_of(&raster, index, block)];
                    let decoded = image(rig.on_gpu(&plan).remove(0));
                    assert_same(&decoded, &image(rig.on_cpu(&plan[0])), &name);
                    compared += 1;
                }
            }
        }
    }
    println!("{compared} blocks compared");
    assert!(compared > 0);
}
