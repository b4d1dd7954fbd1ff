//! Decoding on the GPU, and the device's block cache.

mod chunks;
mod loader;
mod loads;
mod nvcomp;
mod policy;
mod reader;
mod streams;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use foldhash::HashSet;
use parking_lot::RwLock;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tilery_gpu::nvcomp::Nvcomp;
use tilery_gpu::{
    Allocation, BatchKind, Compiler, Device, Fallback, GpuError, Heap, Kernel, Lane, Module,
    Program, shared_struct,
};

use self::chunks::ChunkKernels;
pub(crate) use self::chunks::decodes_frame;
pub use self::loader::Loader;
pub use self::loads::BlockLoads;
pub use self::policy::DecodePolicy;
use self::policy::Method;
pub use self::reader::{DeviceReader, ReaderSlot};
use self::streams::StreamJob;
use crate::array::BlockKey;
use crate::cache::SegmentedCache;
use crate::{Block, CacheMetrics, DecodeCounts, HostBlock, Raster};

/// More threads would only contend for memory bandwidth.
const MAX_STAGING_THREADS: usize = 16;
/// Thread blocks that share one block's rows.
const RESTORE_SLICES: usize = 8;

shared_struct! {
    /// Moves one block's rows into the cache, undoing byte order and predictor.
    pub(crate) struct RestoreJob {
        /// The decompressed rows, which are overwritten. May equal `to`, except under the
        /// floating-point predictor.
        from: tilery_gpu::DevicePtr,
        to: tilery_gpu::DevicePtr,
        row_bytes: u32,
        rows: u32,
        sample_bytes: u32,
        bands: u32,
        predictor: u32,
        big_endian: u32,
    }
}

const RESTORE: Program = Program {
    name: "restore",
    source: include_str!("restore.cu"),
    headers: &[],
    layouts: &[RestoreJob::layout_checks],
};
const LZW: Program = Program {
    name: "lzw",
    source: include_str!("lzw.cu"),
    headers: &[],
    layouts: &[StreamJob::layout_checks],
};
const LINKS: (&str, &str) = ("links.cuh", include_str!("links.cuh"));
const INFLATER_HEADERS: &[(&str, &str)] = &[
    LINKS,
    ("bits.cuh", include_str!("inflate/bits.cuh")),
    ("huffman.cuh", include_str!("inflate/huffman.cuh")),
    ("inflater.cuh", include_str!("inflate/inflater.cuh")),
    ("symbols.cuh", include_str!("inflate/symbols.cuh")),
    ("window.cuh", include_str!("inflate/window.cuh")),
];
const INFLATE: Program = Program {
    name: "inflate",
    source: include_str!("inflate/inflate.cu"),
    headers: INFLATER_HEADERS,
    layouts: &[StreamJob::layout_checks],
};

/// This crate's kernels.
pub const PROGRAMS: [&Program; 7] =
    [&RESTORE, &LZW, &INFLATE, &chunks::GUNZIP, &chunks::LZ4, &chunks::ZSTD, &chunks::SHUFFLE];

/// A decoded block in device memory. It stays there while any copy of this handle lives.
pub type DeviceBlock = Arc<Allocation>;

/// How a batch gets a block.
#[derive(Clone, Debug)]
pub enum Supply {
    /// The block is in the device's cache.
    Resident(DeviceBlock),
    /// The CPU has decoded the block, and the batch uploads its samples.
    Decoded(Arc<HostBlock>),
    /// The batch uploads the stored bytes, and the device decodes them.
    Stored,
}

/// The device's decoders and block cache.
#[derive(Debug)]
pub struct DeviceDecoder {
    nvcomp: Nvcomp,
    restore: Kernel,
    lzw: Kernel,
    inflate: Kernel,
    chunks: ChunkKernels,
    heap: Arc<Heap>,
    cache: RwLock<SegmentedCache<BlockKey, DeviceBlock>>,
    metrics: CacheMetrics,
    decoded: DecodeCounts,
    policy: DecodePolicy,
    prefers_nvcomp: AtomicBool,
    /// Reads blocks into upload buffers. A separate pool, so that this never waits behind other
    /// work.
    staging: ThreadPool,
}

impl DeviceDecoder {
    /// Loads the kernels. The cache takes its memory from `heap`.
    pub fn new(
        device: &Arc<Device>,
        compiler: &Compiler,
        nvcomp: Nvcomp,
        heap: Arc<Heap>,
        (metrics, decoded): (CacheMetrics, DecodeCounts),
        policy: DecodePolicy,
    ) -> Result<Self, GpuError> {
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).min(MAX_STAGING_THREADS);
        let staging =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "gpu-stage".into());
        let [restore, lzw, inflate, gunzip, lz4, zstd, shuffle] =
            Module::load_all(device, compiler, PROGRAMS);
        Ok(Self {
            nvcomp,
            restore: restore?.kernel("restore_rows", 256)?,
            lzw: lzw?.kernel("decode_lzw", 1024)?,
            inflate: inflate?.kernel("inflate_streams", 1024)?,
            chunks: ChunkKernels::new([gunzip?, lz4?, zstd?, shuffle?])?,
            heap,
            cache: RwLock::new(SegmentedCache::new(metrics.bytes.clone())),
            metrics,
            decoded,
            policy,
            prefers_nvcomp: AtomicBool::new(false),
            staging: staging.build().map_err(|error| GpuError::Failed(error.to_string()))?,
        })
    }

    /// Looks blocks up for a tile, and counts the look-ups.
    pub fn find(&self, blocks: &[Block]) -> Vec<Option<DeviceBlock>> {
        let (now, cache) = (Instant::now(), self.cache.read());
        let cached: Vec<_> = blocks.iter().map(|block| cache.get(block.key(), now)).collect();
        let hits = cached.iter().flatten().count();
        self.metrics.hits.inc_by(hits as u64);
        if hits < cached.len() {
            self.metrics.misses.inc_by((cached.len() - hits) as u64);
        }
        cached
    }

    /// Replaces each [`Supply::Stored`] by the cached block, if that has been loaded since the
    /// miss.
    pub fn use_cached(&self, blocks: &[Block], supplies: &mut [Supply]) {
        let cache = self.cache.read();
        for (block, supply) in blocks.iter().zip(supplies) {
            if matches!(supply, Supply::Stored)
                && let Some(cached) = cache.peek(block.key())
            {
                *supply = Supply::Resident(Arc::clone(cached));
            }
        }
    }

    /// Loads as many of the first blocks as one batch holds, in one transfer, and returns how many
    /// that was. A first block that fits no batch is skipped, and counts as one.
    pub fn load(&self, lane: &mut Lane, blocks: &[(Block, Supply)]) -> Result<usize, GpuError> {
        // Declared before the batch, so that on an error its blocks outlive the work still queued.
        let mut loads = BlockLoads::new(self);
        let mut batch = lane.begin()?;
        let mut taken = 0;
        for (block, supply) in blocks {
            match loads.add(&mut batch, block, supply) {
                Ok(_) => taken += 1,
                Err(GpuError::Full) => break,
                Err(error) => return Err(error),
            }
        }
        if taken == 0 || loads.count() == 0 {
            return Ok(taken.max(1));
        }
        // Refusing an unverified block is not a failure of the device.
        let verified: HashSet<_> = blocks[..taken]
            .iter()
            .filter(|(block, _)| !block.is_unverified())
            .map(|(block, _)| block.key())
            .collect();
        loads.pack(&mut batch)?;
        batch.transfer(BatchKind::Decode, loads.count())?;
        loads.launch(&mut batch)?;
        batch.release_upload()?;
        batch.fetch(usize::MAX, true)?;
        let failed =
            loads.finish(&batch).iter().filter(|block| verified.contains(&block.key())).count();
        drop(batch);
        if failed > 0 {
            lane.device().counters().fallback(
                Fallback::Block,
                &format_args!("the device did not decode {failed} blocks"),
            );
        }
        Ok(taken)
    }

    /// Whether the block is cached, without counting as a use.
    pub fn holds(&self, block: &Block) -> bool {
        self.cache.read().peek(block.key()).is_some()
    }

    /// Whether [`Supply::Stored`] is allowed for the block.
    pub fn can_decode(&self, block: &Block) -> bool {
        self.method(block).is_some()
    }

    /// Whether the device can decode the block quickly enough to do so in a tile's own batch.
    pub fn can_decode_quickly(&self, block: &Block) -> bool {
        self.policy.has_kernel_for(block.image()) && self.can_decode(block)
    }

    /// The decoder's policy.
    pub fn policy(&self) -> DecodePolicy {
        self.policy
    }

    /// Chooses whether verified Deflate blocks go to nvCOMP rather than to our kernel.
    pub fn prefer_nvcomp(&self, is_preferred: bool) {
        self.prefers_nvcomp.store(is_preferred, Ordering::Relaxed);
    }

    fn prefers_nvcomp(&self) -> bool {
        self.prefers_nvcomp.load(Ordering::Relaxed)
    }

    fn method(&self, block: &Block) -> Option<Method> {
        self.policy.method(block, self.prefers_nvcomp())
    }

    /// The cache's budget in bytes.
    pub fn capacity(&self) -> usize {
        self.heap.capacity()
    }

    /// Bytes that the cache can take before it evicts.
    pub fn room(&self) -> usize {
        self.capacity().saturating_sub(self.cache.read().bytes())
    }

    /// Drops a raster's blocks.
    pub fn forget(&self, raster: &Raster) {
        self.cache.write().remove_where(|key| raster.images().any(|image| image.id() == key.0));
    }

    fn allocate(&self, len: usize) -> Result<DeviceBlock, GpuError> {
        loop {
            if let Some(allocation) = self.heap.allocate(len) {
                return Ok(Arc::new(allocation));
            }
            if len > self.capacity() || !self.cache.write().evict() {
                return Err(GpuError::Full);
            }
        }
    }
}
