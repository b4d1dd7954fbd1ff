//! Decodes the chunks of cubes on the device: LZ4, Zstd, gzip, Blosc frames and shuffles.

use std::sync::Arc;

use tilery_gpu::{Batch, DevicePtr, GpuError, Kernel, Module, Program, shared_struct};

use super::nvcomp::Chunk;
use super::streams::{KernelCall, StreamJob};
use super::{INFLATER_HEADERS, LINKS};
use crate::codec::blosc::{Compressor, Frame, Shuffle, Stream};
use crate::codec::lz4;

/// One thread follows the states of a Zstd frame, so a longer one would delay its batch.
pub(super) const MAX_ZSTD_BYTES: usize = 1 << 20;
/// The bound on a Blosc frame's streams takes room in a batch, which has this much for a chunk.
pub(super) const MAX_BLOSC_BYTES: usize = 64 << 20;
/// Thread blocks that share one chunk's shuffle.
const SHUFFLE_SLICES: usize = 16;

shared_struct! {
    /// Moves one chunk into the cache, undoing the shuffle of each of its blocks.
    pub(crate) struct ShuffleJob {
        from: DevicePtr,
        to: DevicePtr,
        len: u32,
        block_bytes: u32,
        element_bytes: u32,
        /// A [`Shuffle`].
        shuffle: u32,
    }
}

const SEQUENCES: (&str, &str) = ("sequences.cuh", include_str!("sequences.cuh"));

pub(super) const GUNZIP: Program = Program {
    name: "gunzip",
    source: include_str!("../inflate/gunzip.cu"),
    headers: INFLATER_HEADERS,
    layouts: &[StreamJob::layout_checks],
};
pub(super) const LZ4: Program = Program {
    name: "lz4",
    source: include_str!("lz4.cu"),
    headers: &[LINKS, SEQUENCES],
    layouts: &[StreamJob::layout_checks],
};
pub(super) const ZSTD: Program = Program {
    name: "zstd",
    source: include_str!("zstd.cu"),
    headers: &[
        LINKS,
        SEQUENCES,
        ("entropy.cuh", include_str!("entropy.cuh")),
        ("zstd_sequences.cuh", include_str!("zstd_sequences.cuh")),
    ],
    layouts: &[StreamJob::layout_checks],
};
pub(super) const SHUFFLE: Program = Program {
    name: "shuffle",
    source: include_str!("shuffle.cu"),
    headers: &[],
    layouts: &[StreamJob::layout_checks, ShuffleJob::layout_checks],
};

/// The kinds of stream, each of which has a kernel.
#[derive(Clone, Copy, Debug)]
pub(super) enum StreamKind {
    Gzip,
    Lz4,
    Zstd,
    /// A stream of a Blosc frame that is not compressed.
    Raw,
}

#[derive(Debug)]
pub(super) struct ChunkKernels {
    /// By [`StreamKind`].
    streams: [Kernel; 4],
    unshuffle: Kernel,
}

impl ChunkKernels {
    pub(super) fn new([gunzip, lz4, zstd, shuffle]: [Arc<Module>; 4]) -> Result<Self, GpuError> {
        let streams = [
            gunzip.kernel("gunzip_members", 1024)?,
            lz4.kernel("decode_lz4", 256)?,
            zstd.kernel("decode_zstd", 1024)?,
            shuffle.kernel("copy_streams", 1024)?,
        ];
        Ok(Self { streams, unshuffle: shuffle.kernel("unshuffle", 256)? })
    }
}

/// What the host reads of a Blosc frame, so that its streams can be decoded side by side.
#[derive(Debug)]
pub(super) struct FrameTable {
    /// Each stream, with its decoded range counted from the start of the chunk.
    streams: Vec<(StreamKind, Stream)>,
    block_bytes: usize,
    element_bytes: usize,
    shuffle: Shuffle,
}

impl FrameTable {
    /// The most streams that a frame may have. Room for their jobs is reserved before the frame is
    /// read. Blosc's own choices make streams of at least 8 KiB.
    pub(super) fn max_streams(decoded_len: usize) -> usize {
        16 + decoded_len / 8192
    }

    /// The table of a frame, unless that is damaged or only the CPU decodes it.
    pub(super) fn read(stored: &[u8], decoded_len: usize) -> Option<Self> {
        let frame = Frame::parse(stored).ok().filter(|frame| frame.decoded_len == decoded_len)?;
        let Frame { block_bytes, element_bytes, shuffle, .. } = frame;
        let mut streams = Vec::new();
        for (block, start) in (0..decoded_len).step_by(block_bytes).enumerate() {
            for Stream { stored, decoded } in frame.streams(block).ok()? {
                let kind = match frame.compressor {
                    _ if stored.len() == decoded.len() => StreamKind::Raw,
                    Compressor::Lz4 => StreamKind::Lz4,
                    Compressor::Zstd if decoded.len() <= MAX_ZSTD_BYTES => StreamKind::Zstd,
                    _ => return None,
                };
                let decoded = start + decoded.start..start + decoded.end;
                streams.push((kind, Stream { stored, decoded }));
            }
            if streams.len() > Self::max_streams(decoded_len) {
                return None;
            }
        }
        Some(Self { streams, block_bytes, element_bytes, shuffle })
    }
}

/// Whether the device decodes a valid Blosc frame.
pub(crate) fn decodes_frame(stored: &[u8], decoded_len: usize) -> bool {
    FrameTable::read(stored, decoded_len).is_some()
}

/// Whether the length before a Zarr chunk's LZ4 block is right. The kernel sees only the block.
pub(super) fn has_lz4_length(stored: &[u8], decoded_len: usize) -> bool {
    lz4::split(stored).is_ok_and(|(len, _)| len == decoded_len)
}

/// One batch's work for the [`ChunkKernels`].
#[derive(Debug, Default)]
pub(super) struct ChunkCalls {
    /// By [`StreamKind`].
    streams: [KernelCall; 4],
    /// Blosc frames whose tables are yet to be read, and where each goes once it is unshuffled.
    frames: Vec<(Chunk, DevicePtr)>,
    shuffles: Vec<ShuffleJob>,
    /// Where `shuffles` are on the device, once packed.
    packed: Option<DevicePtr>,
}

impl ChunkCalls {
    pub(super) fn push_stream(
        &mut self,
        batch: &mut Batch<'_>,
        kind: StreamKind,
        chunk: Chunk,
    ) -> Result<(), GpuError> {
        self.streams[kind as usize].push(batch, chunk)
    }

    /// Undoes the shuffle of a whole chunk's samples, after the streams are decoded.
    pub(super) fn push_shuffle(
        &mut self,
        batch: &mut Batch<'_>,
        (from, to): (DevicePtr, DevicePtr),
        len: usize,
        sample_bytes: usize,
    ) -> Result<(), GpuError> {
        batch.promise(size_of::<ShuffleJob>())?;
        let (len, element_bytes, shuffle) =
            (len as u32, sample_bytes as u32, Shuffle::Bytes as u32);
        self.shuffles.push(ShuffleJob { from, to, len, block_bytes: len, element_bytes, shuffle });
        Ok(())
    }

    /// Reserves room for a Blosc frame's jobs, which are known only once it is staged.
    pub(super) fn push_frame(
        &mut self,
        batch: &mut Batch<'_>,
        frame: Chunk,
        to: DevicePtr,
    ) -> Result<(), GpuError> {
        let streams = FrameTable::max_streams(frame.output_len);
        batch.promise(streams * size_of::<StreamJob>() + size_of::<ShuffleJob>())?;
        self.frames.push((frame, to));
        Ok(())
    }

    /// Packs the jobs. `table_of` gives the table of a load's frame, if that was staged and read.
    pub(super) fn pack<'a>(
        &mut self,
        batch: &mut Batch<'_>,
        table_of: impl Fn(usize) -> Option<&'a FrameTable>,
    ) -> Result<(), GpuError> {
        for &(frame, to) in &self.frames {
            let Some(table) = table_of(frame.load) else { continue };
            for (kind, Stream { stored, decoded }) in &table.streams {
                self.streams[*kind as usize].push_promised(Chunk {
                    load: frame.load,
                    input: frame.input + stored.start,
                    input_len: stored.len(),
                    output: frame.output + decoded.start,
                    output_len: decoded.len(),
                });
            }
            self.shuffles.push(ShuffleJob {
                from: frame.output,
                to,
                len: frame.output_len as u32,
                block_bytes: table.block_bytes as u32,
                element_bytes: table.element_bytes as u32,
                shuffle: table.shuffle as u32,
            });
        }
        self.streams.iter_mut().try_for_each(|call| call.pack(batch))?;
        if !self.shuffles.is_empty() {
            self.packed = Some(batch.send_promised(&self.shuffles)?);
        }
        Ok(())
    }

    /// Queues the kernels. Other decoders whose output is shuffled must be queued already.
    ///
    /// # Safety
    /// Each chunk's output must outlive the batch.
    pub(super) unsafe fn launch(
        &self,
        batch: &mut Batch<'_>,
        kernels: &ChunkKernels,
    ) -> Result<(), GpuError> {
        for (call, kernel) in self.streams.iter().zip(&kernels.streams) {
            // SAFETY: the kernels check their bounds on any input; the rest is the caller's promise.
            unsafe { call.launch(batch, kernel) }?;
        }
        let Some(jobs) = self.packed else { return Ok(()) };
        // SAFETY: each job reads and writes `len` bytes, whatever its other sizes, none of which is 0.
        unsafe {
            batch.launch(&kernels.unshuffle, (self.shuffles.len(), SHUFFLE_SLICES), &[jobs.0])
        }
    }

    /// The loads of which a stream did not decode.
    pub(super) fn failures<'a>(&'a self, fetched: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        self.streams.iter().flat_map(|call| call.failures(fetched))
    }
}
