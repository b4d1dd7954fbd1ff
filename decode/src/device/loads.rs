//! The blocks that one batch uploads and decodes.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use tilery_gpu::nvcomp::Format;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList};

use super::chunks::{ChunkCalls, FrameTable, StreamKind, has_lz4_length};
use super::nvcomp::{Chunk, NvcompCall};
use super::streams::KernelCall;
use super::{DeviceBlock, DeviceDecoder, Method, RESTORE_SLICES, RestoreJob, Supply};
use crate::array::{BlockKey, Verification};
use crate::codec::ByteOrder;
use crate::{Block, HostBlock, Predictor};

/// nvCOMP wants the Deflate data aligned, and that starts after zlib's two-byte header.
const ZLIB_LEAD: usize = 14;
const ZLIB_HEADER: usize = 2;
const ZLIB_TRAILER: usize = 4;
/// Zarr puts the decoded length before an LZ4 block.
const LZ4_HEADER: usize = 4;
/// Fewer bytes are staged in less time than other threads need to wake.
const PARALLEL_STAGING_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Load {
    block: Block,
    memory: DeviceBlock,
    /// The block's range in the upload buffer.
    staged: Range<usize>,
    decoded: Option<Arc<HostBlock>>,
    method: Method,
    /// The block's new verification state, if the device decodes it.
    verification: Option<Verification>,
    /// For a Blosc frame, what staging read of it.
    frame: Option<FrameTable>,
    failed: bool,
}

impl Load {
    /// Fills the block's range of the upload buffer.
    fn stage(&mut self, staged: &mut [u8], decoder: &DeviceDecoder) {
        let block = &self.block;
        if let Some(decoded) = &self.decoded {
            staged.copy_from_slice(decoded.bytes());
        } else if block.read_stored(staged).is_err() {
            self.failed = true;
        } else if let Method::Nvcomp(_) = self.method {
            if !decoder.policy.vouches_for(block, staged) {
                self.failed = true;
                block.set_verification(Verification::Refused);
            }
        } else if matches!(self.method, Method::Inflate) && decoder.prefers_nvcomp() {
            self.verification = Some(block.checksum(staged));
        } else if block.is_unverified() {
            self.verification = Some(Verification::Valid);
        }
        let is_refused = match self.method {
            _ if self.failed => false,
            Method::Stream(StreamKind::Lz4) => !has_lz4_length(staged, block.decoded_len()),
            Method::Blosc => {
                self.frame = FrameTable::read(staged, block.decoded_len());
                self.frame.is_none()
            }
            _ => false,
        };
        if is_refused {
            self.failed = true;
            block.set_verification(Verification::Refused);
        }
    }
}

/// The decode stage of a batch: `add` blocks, `pack`, transfer, `launch`, fetch, `finish`.
#[derive(Debug)]
pub struct BlockLoads<'a> {
    decoder: &'a DeviceDecoder,
    loads: Vec<Load>,
    addresses: HashMap<BlockKey, DevicePtr>,
    /// Cached blocks that the batch reads. Holding them keeps their memory from being reused.
    held: Vec<DeviceBlock>,
    deflate: NvcompCall,
    zstd: NvcompCall,
    inflate: KernelCall,
    lzw: KernelCall,
    chunks: ChunkCalls,
    /// The most bytes of results that the loads so far can need.
    result_bytes: usize,
    restores: JobList<RestoreJob>,
    /// Where `restores` are on the device, once packed.
    packed: Option<DevicePtr>,
}

impl<'a> BlockLoads<'a> {
    /// The most blocks that one batch loads. A Blosc frame counts as several.
    const MAX_LOADS: usize = 8192;
    const MAX_RESULT_BYTES: usize = Self::MAX_LOADS * NvcompCall::RESULT_BYTES;
    /// The most room for results that this stage takes, with the padding of each decoder's.
    pub const RESULT_BYTES: usize = Self::MAX_RESULT_BYTES + 128;

    /// A stage with nothing to load yet.
    pub fn new(decoder: &'a DeviceDecoder) -> Self {
        Self {
            decoder,
            loads: Vec::new(),
            addresses: HashMap::default(),
            held: Vec::new(),
            deflate: NvcompCall::new(Format::Deflate),
            zstd: NvcompCall::new(Format::Zstd),
            inflate: KernelCall::default(),
            lzw: KernelCall::default(),
            chunks: ChunkCalls::default(),
            result_bytes: 0,
            restores: JobList::default(),
            packed: None,
        }
    }

    /// How many blocks will be uploaded.
    pub fn count(&self) -> usize {
        self.loads.len()
    }

    /// Makes a block available to the batch's kernels, and returns where they will find it.
    pub fn add(
        &mut self,
        batch: &mut Batch<'_>,
        block: &Block,
        supply: &Supply,
    ) -> Result<DevicePtr, GpuError> {
        let decoded = match supply {
            Supply::Resident(resident) => return Ok(resident.start()),
            Supply::Decoded(decoded) => Some(Arc::clone(decoded)),
            Supply::Stored => None,
        };
        if let Some(&address) = self.addresses.get(&block.key()) {
            return Ok(address);
        }
        // Another batch may have loaded the block while this one's tiles waited.
        let cached = self.decoder.cache.read().peek(block.key()).cloned();
        let address = if let Some(cached) = cached {
            self.held.push(Arc::clone(&cached));
            cached.start()
        } else {
            self.load(batch, block, decoded)?
        };
        self.addresses.insert(block.key(), address);
        Ok(address)
    }

    fn load(
        &mut self,
        batch: &mut Batch<'_>,
        block: &Block,
        decoded: Option<Arc<HostBlock>>,
    ) -> Result<DevicePtr, GpuError> {
        let (image, decoded_len) = (block.image(), block.decoded_len());
        let allowed =
            if decoded.is_some() { Some(Method::Copy) } else { self.decoder.method(block) };
        let method = allowed.unwrap_or(Method::Copy);
        let result_bytes = match method {
            Method::Blosc => FrameTable::max_streams(decoded_len) * KernelCall::RESULT_BYTES,
            _ => NvcompCall::RESULT_BYTES,
        };
        if self.result_bytes + result_bytes > Self::MAX_RESULT_BYTES {
            return Err(GpuError::Full);
        }
        let is_shuffled = image.codecs.is_shuffled && decoded.is_none();
        let (stored_len, predictor, big_endian) = match (&decoded, allowed) {
            (_, None) => (0, Predictor::None, false),
            (Some(_), _) => (decoded_len, Predictor::None, false),
            (None, _) => {
                let big_endian = image.codecs.byte_order == ByteOrder::Big;
                (block.stored_len(), image.codecs.predictor, big_endian && image.sample.bytes() > 1)
            }
        };
        let lead = if matches!(method, Method::Nvcomp(Format::Deflate)) { ZLIB_LEAD } else { 0 };
        let staged = batch.stage(lead + stored_len)?;
        let (stored, range) = (
            staged.address + lead,
            staged.range.start + lead..staged.range.start + lead + stored_len,
        );
        let memory = self.decoder.allocate(decoded_len)?;
        let to = memory.start();
        let mut from = match (method, predictor) {
            (Method::Copy, _) => stored,
            (Method::Blosc, _) | (_, Predictor::FloatingPoint) => batch.scratch(decoded_len)?,
            _ if is_shuffled => batch.scratch(decoded_len)?,
            _ => to,
        };
        // The load counts as failed until all its jobs are queued. It is listed first, because
        // queued jobs write to its memory.
        let load = self.loads.len();
        self.result_bytes += result_bytes;
        self.loads.push(Load {
            block: block.clone(),
            memory,
            staged: range,
            decoded,
            method,
            verification: None,
            frame: None,
            failed: true,
        });
        if allowed.is_none() {
            return Ok(to);
        }
        let chunk = Chunk {
            load,
            input: stored,
            input_len: stored_len,
            output: from,
            output_len: decoded_len,
        };
        self.push_decoder(batch, method, chunk, to)?;
        if is_shuffled {
            self.chunks.push_shuffle(batch, (from, to), decoded_len, image.sample.bytes())?;
        }
        if is_shuffled || matches!(method, Method::Blosc) {
            from = to;
        }
        if from != to || predictor != Predictor::None || big_endian {
            let job = RestoreJob {
                from,
                to,
                row_bytes: image.row_bytes() as u32,
                rows: block.rows() as u32,
                sample_bytes: image.sample.bytes() as u32,
                bands: image.block_bands(),
                predictor: predictor as u32,
                big_endian: big_endian.into(),
            };
            self.restores.push(batch, job)?;
        }
        self.loads[load].failed = false;
        Ok(to)
    }

    /// Queues the decompression of a block whose place in the cache is `to`.
    fn push_decoder(
        &mut self,
        batch: &mut Batch<'_>,
        method: Method,
        chunk: Chunk,
        to: DevicePtr,
    ) -> Result<(), GpuError> {
        let inner = |header: usize, trailer: usize| Chunk {
            input: chunk.input + header,
            input_len: chunk.input_len.saturating_sub(header + trailer),
            ..chunk
        };
        let nvcomp = &self.decoder.nvcomp;
        match method {
            Method::Nvcomp(Format::Deflate) => {
                self.deflate.push(batch, nvcomp, inner(ZLIB_HEADER, ZLIB_TRAILER))
            }
            Method::Nvcomp(Format::Zstd) => self.zstd.push(batch, nvcomp, chunk),
            Method::Inflate => self.inflate.push(batch, chunk),
            Method::Lzw => self.lzw.push(batch, chunk),
            Method::Stream(StreamKind::Lz4) => {
                self.chunks.push_stream(batch, StreamKind::Lz4, inner(LZ4_HEADER, 0))
            }
            Method::Stream(kind) => self.chunks.push_stream(batch, kind, chunk),
            Method::Blosc => self.chunks.push_frame(batch, chunk, to),
            Method::Copy => Ok(()),
        }
    }

    /// Reads the blocks into the upload buffer, checks that nvCOMP's are the verified ones, and packs the tables.
    pub fn pack(&mut self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        let decoder = self.decoder;
        let (mut rest, mut position, mut bytes) = (batch.upload_buffer(), 0, 0);
        let mut parts = Vec::with_capacity(self.loads.len());
        for load in self.loads.iter_mut().filter(|load| !load.failed) {
            let (part, after) =
                rest[load.staged.start - position..].split_at_mut(load.staged.len());
            (rest, position, bytes) = (after, load.staged.end, bytes + part.len());
            parts.push((load, part));
        }
        let stage = |(load, part): (&mut Load, &mut [u8])| load.stage(part, decoder);
        if bytes < PARALLEL_STAGING_BYTES {
            parts.into_iter().for_each(stage);
        } else {
            decoder.staging.install(|| parts.into_par_iter().for_each(stage));
        }
        let is_staged = |load: usize| !self.loads[load].failed;
        self.deflate.pack(batch, is_staged)?;
        self.zstd.pack(batch, is_staged)?;
        self.inflate.pack(batch)?;
        self.lzw.pack(batch)?;
        self.chunks.pack(batch, |load| self.loads[load].frame.as_ref())?;
        self.packed = Some(self.restores.send(batch)?);
        Ok(())
    }

    /// Queues the decoders.
    pub fn launch(&self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        let Some(restores) = self.packed.filter(|_| !self.loads.is_empty()) else {
            return Ok(());
        };
        let decoder = self.decoder;
        // SAFETY: `pack` kept from nvCOMP every block that is not verified or trusted, our own kernels
        // check their bounds on any input, and `self` holds every block's memory.
        unsafe {
            self.deflate.launch(batch, &decoder.nvcomp)?;
            self.zstd.launch(batch, &decoder.nvcomp)?;
            self.inflate.launch(batch, &decoder.inflate)?;
            self.lzw.launch(batch, &decoder.lzw)?;
            self.chunks.launch(batch, &decoder.chunks)?;
            batch.launch(
                &decoder.restore,
                (self.restores.jobs().len(), RESTORE_SLICES),
                &[restores.0],
            )?;
        }
        batch.end_stage("decode")
    }

    /// Caches the decoded blocks, and returns the added blocks that failed to load. Blocks that a
    /// decoder refused are left to the CPU from now on.
    pub fn finish(mut self, batch: &Batch<'_>) -> Vec<Block> {
        if self.loads.is_empty() {
            return Vec::new();
        }
        let fetched = batch.fetched();
        let by_nvcomp = self.deflate.failures(fetched).chain(self.zstd.failures(fetched));
        let by_kernels = self.inflate.failures(fetched).chain(self.lzw.failures(fetched));
        for load in by_nvcomp.chain(by_kernels).chain(self.chunks.failures(fetched)) {
            let load = &mut self.loads[load];
            // If the load had failed already, the kernel did not see its bytes.
            if !std::mem::replace(&mut load.failed, true) {
                load.block.set_verification(Verification::Refused);
            }
        }
        let (mut cache, mut missing) = (self.decoder.cache.write(), Vec::new());
        for Load { block, memory, decoded, verification, failed, .. } in self.loads {
            if !failed {
                if decoded.is_none() {
                    self.decoder.decoded.add(block.image().codecs.compression);
                }
                if let Some(verification) = verification {
                    block.set_verification(verification);
                }
                let size = memory.size();
                cache.insert(block.key(), memory, size);
            } else if self.addresses.get(&block.key()) == Some(&memory.start()) {
                missing.push(block);
            }
        }
        missing
    }
}
