//! The chunks of cubes on the device: LZ4, Zstd, gzip, Blosc and shuffles, valid and damaged.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use flate2::write::{GzEncoder, ZlibEncoder};
use flate2::{Compression, GzBuilder};
use tempfile::NamedTempFile;
use tilery_decode::{
    Block, BlockImage, BlockLocation, BlockSource, Codec, CodecChain, DecodeError, Layout,
    SampleType, Source, Supply,
};

use crate::rig::Rig;

crate::tests![
    unseen_chunks_equal_the_cpus_for_every_codec_shuffle_and_byte_order,
    zstd_of_every_level_and_framing_is_decoded,
    long_runs_and_long_literals_are_decoded,
    blosc_frames_equal_the_cpus,
    damaged_chunks_are_accepted_only_with_the_cpus_bytes,
    what_only_the_cpu_decodes_is_offered_to_the_device_once_at_most,
    long_zstd_frames_go_to_nvcomp_once_verified,
];

/// The chunks of an array that is one row of them, in a file.
#[derive(Debug)]
struct Stored {
    source: Arc<Source>,
    ranges: Vec<Range<u64>>,
    _file: NamedTempFile,
}

impl BlockSource for Stored {
    fn decode(&self, _: &Block, _: &mut [u8]) -> Result<(), DecodeError> {
        panic!("every block is stored")
    }

    fn locate(&self, column: u32, _: u32) -> BlockLocation {
        BlockLocation::Stored(Arc::clone(&self.source), self.ranges[column as usize].clone())
    }
}

/// How an array's chunks are encoded.
#[derive(Clone, Copy, Debug)]
struct Encoding {
    codec: Codec,
    sample: SampleType,
    is_shuffled: bool,
    is_big_endian: bool,
}

impl Encoding {
    fn bytes(codec: Codec) -> Self {
        Self { codec, sample: SampleType::U8, is_shuffled: false, is_big_endian: false }
    }

    /// Blocks that each decode to `len` bytes, and that nothing has verified.
    fn blocks(self, len: usize, chunks: &[Vec<u8>]) -> Vec<Block> {
        let (file, mut end) = (NamedTempFile::new().unwrap(), 0);
        std::fs::write(&file, chunks.concat()).unwrap();
        let range = |chunk: &Vec<u8>| {
            end += chunk.len() as u64;
            end - chunk.len() as u64..end
        };
        let (source, ranges) =
            (Source::new(file.path()).unwrap(), chunks.iter().map(range).collect());
        let Self { codec, sample, is_shuffled, is_big_endian } = self;
        let block_width = (len / sample.bytes()) as u32;
        let width = block_width * chunks.len() as u32;
        let layout = Layout { width, height: 1, block_width, block_height: 1, sample };
        let mut codecs = CodecChain::of_chunks(codec, sample, is_shuffled, is_big_endian);
        codecs.has_lz4_or_zstd_inside = true;
        let stored = Arc::new(Stored { source: Arc::clone(&source), ranges, _file: file });
        Arc::new(BlockImage::supplied(layout, codecs, &source, stored).unwrap()).blocks().collect()
    }
}

/// What the device makes of each block in one transfer: its bytes, or `None` if it is refused.
fn on_device(rig: &Rig, blocks: &[Block]) -> Vec<Option<Vec<u8>>> {
    let (decoder, mut lane, uploads) =
        (&rig.gpu.decoder, rig.load_lane(), rig.metrics.gpu.uploads());
    assert!(blocks.iter().all(|block| decoder.can_decode(block)));
    let loads: Vec<_> = blocks.iter().map(|block| (block.clone(), Supply::Stored)).collect();
    assert_eq!(decoder.load(&mut lane, &loads).unwrap(), blocks.len());
    assert_eq!(rig.metrics.gpu.uploads() - uploads, 1);
    let mut read = |block: &Block| {
        let resident = decoder.find(std::slice::from_ref(block)).remove(0)?;
        // SAFETY: the cached block has this many bytes, and is held meanwhile.
        Some(
            unsafe { lane.begin().unwrap().copy_out(resident.start(), block.decoded_len()) }
                .unwrap(),
        )
    };
    blocks.iter().map(&mut read).collect()
}

fn assert_decoded(rig: &Rig, codec: Codec, plain: &[u8], chunks: &[Vec<u8>]) {
    let blocks = Encoding::bytes(codec).blocks(plain.len(), chunks);
    assert!(blocks.iter().all(|block| rig.gpu.decoder.can_decode_quickly(block)));
    for (index, (block, decoded)) in blocks.iter().zip(on_device(rig, &blocks)).enumerate() {
        assert!(decoded.as_deref() == Some(plain), "{codec:?} {index} of {} bytes", plain.len());
        assert!(block.decode().unwrap().bytes() == plain);
    }
}

/// The bytes of floats that vary smoothly, with stretches that are rounded, noisy or constant.
fn field(len: usize, random: &mut Rng) -> Vec<u8> {
    let value = |index: usize| {
        let smooth = 280.0 + 20.0 * (index as f32 / 90.0).sin();
        match index / 700 % 4 {
            0 => smooth + random.f32(),
            1 => (smooth + 3.0 * random.f32()).round(),
            2 => f32::NAN,
            _ => (16.0 * smooth).round() / 16.0,
        }
    };
    (0..).map(value).flat_map(f32::to_le_bytes).take(len).collect()
}

fn compress(codec: Codec, plain: &[u8]) -> Vec<u8> {
    match codec {
        Codec::Deflate => {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
        }
        Codec::Gzip => gzip(GzEncoder::new(Vec::new(), Compression::default()), plain),
        Codec::Lz4 => lz4_flex::block::compress_prepend_size(plain),
        Codec::Zstd => zstd::bulk::compress(plain, 3).unwrap(),
        Codec::Blosc => blosc(plain, LZ4 | BYTE_SHUFFLE, 4, 8192),
        _ => plain.to_vec(),
    }
}

fn gzip(mut encoder: GzEncoder<Vec<u8>>, plain: &[u8]) -> Vec<u8> {
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
}

/// The flags of a Blosc frame.
const BYTE_SHUFFLE: u8 = 1;
const UNCOMPRESSED: u8 = 2;
const BIT_SHUFFLE: u8 = 4;
const NOT_SPLIT: u8 = 0x10;
const LZ4: u8 = 1 << 5;
const ZLIB: u8 = 3 << 5;
const ZSTD: u8 = 4 << 5;

/// A Blosc frame whose blocks, still shuffled, are `shuffled`. They are stored in reverse order, as
/// Blosc's threads may store them. The end-to-end tests have frames that Blosc itself wrote.
fn blosc(shuffled: &[u8], flags: u8, element_bytes: usize, block_bytes: usize) -> Vec<u8> {
    let word = |number: usize| (number as u32).to_le_bytes();
    let mut frame =
        [[2, 1, flags, element_bytes as u8], word(shuffled.len()), word(block_bytes), [0; 4]]
            .concat();
    if flags & UNCOMPRESSED == 0 {
        frame.resize(16 + 4 * shuffled.len().div_ceil(block_bytes), 0);
        for (index, block) in shuffled.chunks(block_bytes).enumerate().rev() {
            let start = word(frame.len());
            frame[16 + 4 * index..][..4].copy_from_slice(&start);
            let is_split = flags & NOT_SPLIT == 0 && block.len() == block_bytes;
            for plain in block.chunks(block.len() / if is_split { element_bytes } else { 1 }) {
                let stream = match flags & 0xe0 {
                    LZ4 => lz4_flex::block::compress(plain),
                    ZLIB => compress(Codec::Deflate, plain),
                    _ => compress(Codec::Zstd, plain),
                };
                let stream = if stream.len() < plain.len() { &stream } else { plain };
                frame.extend([&word(stream.len()), stream].concat());
            }
        }
    } else {
        frame.extend(shuffled);
    }
    let len = word(frame.len());
    frame[12..16].copy_from_slice(&len);
    frame
}

fn unseen_chunks_equal_the_cpus_for_every_codec_shuffle_and_byte_order(rig: &mut Rig) {
    let mut random = Rng::with_seed(30);
    for codec in [Codec::None, Codec::Deflate, Codec::Gzip, Codec::Lz4, Codec::Zstd, Codec::Blosc] {
        let (mut blocks, before) = (Vec::new(), rig.decoded_on_device(codec.name()));
        for sample in [SampleType::U8, SampleType::I16, SampleType::F32, SampleType::F64] {
            for (is_shuffled, is_big_endian) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let is_shuffled = is_shuffled && codec != Codec::Blosc;
                let plain = field(sample.bytes() * random.usize(1..3000), &mut random);
                let encoding = Encoding { codec, sample, is_shuffled, is_big_endian };
                blocks.extend(encoding.blocks(plain.len(), &[compress(codec, &plain)]));
            }
        }
        assert!(blocks.iter().all(|block| rig.gpu.decoder.can_decode_quickly(block)));
        for (block, decoded) in blocks.iter().zip(on_device(rig, &blocks)) {
            let expected = block.decode().unwrap();
            assert!(decoded.as_deref() == Some(expected.bytes()), "{:?}", block.image().codecs);
        }
        assert_eq!(rig.decoded_on_device(codec.name()) - before, blocks.len());
    }
}

fn zstd_of_every_level_and_framing_is_decoded(rig: &mut Rig) {
    let mut random = Rng::with_seed(31);
    // Less than a stripe of the checksum, one block, and blocks that reuse each other's tables.
    for (len, levels) in [(29, &[3][..]), (5003, &[-5, 1, 3, 9, 19]), (300_000, &[1, 12])] {
        let plain = field(len, &mut random);
        let frame = |level: i32, is_streamed: bool| {
            let mut encoder = zstd::Encoder::new(Vec::new(), level).unwrap();
            encoder.include_checksum(is_streamed).unwrap();
            encoder.set_pledged_src_size((!is_streamed).then_some(len as u64)).unwrap();
            for part in plain.chunks(if is_streamed { len / 7 } else { len }) {
                encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
            }
            encoder.finish().unwrap()
        };
        let frames: Vec<_> =
            levels.iter().flat_map(|&level| [frame(level, false), frame(level, true)]).collect();
        assert_decoded(rig, Codec::Zstd, &plain, &frames);
    }
}

fn long_runs_and_long_literals_are_decoded(rig: &mut Rig) {
    let mut random = Rng::with_seed(32);
    let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(65_535).collect();
    for period in [1, 3, 5000, 65_535] {
        let repeats = noise[..period].iter().cycle().take(140_001).copied();
        let plain: Vec<_> = field(900, &mut random).into_iter().chain(repeats).collect();
        for codec in [Codec::Lz4, Codec::Zstd, Codec::Gzip] {
            assert_decoded(rig, codec, &plain, &[compress(codec, &plain)]);
        }
    }
}

fn blosc_frames_equal_the_cpus(rig: &mut Rig) {
    let mut random = Rng::with_seed(33);
    let mut blocks = Vec::new();
    for kind in [LZ4, LZ4 | NOT_SPLIT, ZSTD, ZSTD | NOT_SPLIT, LZ4 | UNCOMPRESSED] {
        for shuffle in [0, BYTE_SHUFFLE, BIT_SHUFFLE] {
            // The last block has whole bytes of bits, some elements more, or part of an element.
            for (element_bytes, len) in [(4, 15_360), (8, 15_400), (3, 15_362), (1, 777)] {
                let mut shuffled = field(len, &mut random);
                random.fill(&mut shuffled[..len / 4]);
                let frame = blosc(&shuffled, kind | shuffle, element_bytes, 12_288);
                blocks.extend(Encoding::bytes(Codec::Blosc).blocks(len, &[frame]));
            }
        }
    }
    for (index, (block, decoded)) in blocks.iter().zip(on_device(rig, &blocks)).enumerate() {
        assert!(decoded.as_deref() == Some(block.decode().unwrap().bytes()), "frame {index}");
    }
}

fn damaged_chunks_are_accepted_only_with_the_cpus_bytes(rig: &mut Rig) {
    let mut random = Rng::with_seed(34);
    let plain = field(12_000, &mut random);
    let zstd_frame = (Codec::Blosc, blosc(&plain, ZSTD | BIT_SHUFFLE | NOT_SPLIT, 4, 8192));
    let others = [Codec::Lz4, Codec::Zstd, Codec::Gzip, Codec::Blosc];
    for (codec, valid) in
        others.map(|codec| (codec, compress(codec, &plain))).into_iter().chain([zstd_frame])
    {
        let damage = |_| {
            let mut chunk = valid.clone();
            // Headers are at the start, and checksums at the end.
            let near = random.usize(..chunk.len()) >> random.u32(..9);
            let at = if random.u8(..4) == 0 { chunk.len() - 1 - near } else { near };
            match random.u8(..6) {
                0 => chunk.truncate(at + 1),
                1 => chunk.insert(at, random.u8(..)),
                2 => chunk[at..].iter_mut().take(40).for_each(|byte| *byte = 0xff),
                _ => chunk[at] ^= 1 << random.u8(..8),
            }
            chunk
        };
        let count = if codec == Codec::Gzip { 40 } else { 120 };
        let blocks =
            Encoding::bytes(codec).blocks(plain.len(), &(0..count).map(damage).collect::<Vec<_>>());
        let outcomes = on_device(rig, &blocks);
        for (index, (block, decoded)) in blocks.iter().zip(&outcomes).enumerate() {
            assert_eq!(rig.gpu.decoder.can_decode(block), decoded.is_some(), "{codec:?} {index}");
            if let Some(decoded) = decoded {
                assert!(
                    block.decode().is_ok_and(|cpu| cpu.bytes() == decoded),
                    "{codec:?} {index}"
                );
            }
        }
        let refused = outcomes.iter().filter(|decoded| decoded.is_none()).count();
        assert!((count / 4..count).contains(&refused), "{codec:?}: {refused} were refused");
    }
}

fn what_only_the_cpu_decodes_is_offered_to_the_device_once_at_most(rig: &mut Rig) {
    let plain = field(20_000, &mut Rng::with_seed(35));
    let named = GzBuilder::new().filename("chunk").write(Vec::new(), Compression::default());
    for (codec, chunk) in [
        (Codec::Gzip, gzip(named, &plain)),
        (Codec::Gzip, plain.chunks(9000).flat_map(|part| compress(Codec::Gzip, part)).collect()),
        (Codec::Blosc, blosc(&plain, ZLIB | NOT_SPLIT, 4, 8192)),
        (Codec::Blosc, blosc(&plain, LZ4 | NOT_SPLIT, 4, 256)),
    ] {
        let blocks = Encoding::bytes(codec).blocks(plain.len(), &[chunk.clone(), chunk]);
        assert_eq!(on_device(rig, &blocks[..1]), [None]);
        for block in &blocks {
            assert!(block.decode().unwrap().bytes() == plain);
            assert!(!rig.gpu.decoder.can_decode(block), "{codec:?}");
        }
    }
}

fn long_zstd_frames_go_to_nvcomp_once_verified(rig: &mut Rig) {
    let plain = field((1 << 20) + 4, &mut Rng::with_seed(36));
    let encoding =
        Encoding { sample: SampleType::F32, is_shuffled: true, ..Encoding::bytes(Codec::Zstd) };
    let blocks = encoding.blocks(plain.len(), &[compress(Codec::Zstd, &plain)]);
    assert!(!rig.gpu.decoder.can_decode(&blocks[0]));
    let expected = blocks[0].decode().unwrap();
    assert!(!rig.gpu.decoder.can_decode_quickly(&blocks[0]));
    assert!(on_device(rig, &blocks)[0].as_deref() == Some(expected.bytes()));
}
