//! Fills the device's block cache in the background, in large batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use rayon::ThreadPool;
use rayon::prelude::*;
use tilery_gpu::Lane;

use super::{DeviceDecoder, DeviceReader, Supply};
use crate::array::BlockKey;
use crate::{Block, BlockImage, HostBlocks, Level, Raster};

/// How many blocks to each side of a miss are loaded with it, when its whole level does not fit.
const NEIGHBOURHOOD: u32 = 2;
/// Misses may keep no more than this share of the cache waiting, so a small cache is not churned.
const WAITING_SHARE: usize = 8;
/// Padding and table entries that a block adds to a batch.
const BLOCK_OVERHEAD: usize = 128;
/// The most CPU-decoded bytes that wait for upload. Each lane has a share: if they took turns,
/// every core would wait for a batch's last block, and then for its transfer.
const HOST_BYTES: usize = 96 << 20;

#[derive(Debug, Default)]
struct Queue {
    waiting: VecDeque<Block>,
    /// The blocks that are waiting or in a batch, and their decoded size.
    claimed: HashSet<BlockKey>,
    claimed_bytes: usize,
    closed: bool,
}

#[derive(Debug)]
struct Shared {
    decoder: Arc<DeviceDecoder>,
    host: Arc<HostBlocks>,
    pool: Arc<ThreadPool>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// One thread for each lane, so that staging, transfers and decoding overlap.
#[derive(Debug)]
pub struct Loader {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Loader {
    /// Starts the threads. Blocks that the device may not decode are decoded on `pool`. The first
    /// lane also serves the reader that is returned, and so needs room for results.
    pub fn start(
        decoder: Arc<DeviceDecoder>,
        host: Arc<HostBlocks>,
        pool: Arc<ThreadPool>,
        lanes: Vec<Lane>,
    ) -> std::io::Result<(Self, DeviceReader)> {
        let lanes: Vec<_> = lanes.into_iter().map(Mutex::new).map(Arc::new).collect();
        let reader = DeviceReader { decoder: Arc::clone(&decoder), lane: Arc::clone(&lanes[0]) };
        let shared = Arc::new(Shared {
            decoder,
            host,
            pool,
            queue: Mutex::default(),
            changed: Condvar::new(),
        });
        let mut loader = Self { shared, threads: Vec::new() };
        let host_share = HOST_BYTES / lanes.len();
        for lane in lanes {
            let shared = Arc::clone(&loader.shared);
            loader.threads.push(
                std::thread::Builder::new()
                    .name("gpu-load".into())
                    .spawn(move || shared.work(&lane, host_share))?,
            );
        }
        Ok((loader, reader))
    }

    /// Loads arrays in order, as far as that evicts nothing, and waits until they are loaded.
    pub fn load_images(&self, images: &[&Arc<BlockImage>]) {
        let blocks = images.iter().flat_map(|image| image.blocks());
        self.shared.request(blocks, self.shared.decoder.room());
        let mut queue = self.shared.queue.lock();
        let is_wanted = |key: &BlockKey| images.iter().any(|image| image.id() == key.0);
        self.shared
            .changed
            .wait_while(&mut queue, |queue| !queue.closed && queue.claimed.iter().any(is_wanted));
    }

    /// Verifies a raster's blocks by loading them. Blocks that our kernels cannot decode, or
    /// refuse, stay unverified.
    pub fn verify(&self, raster: &Raster) {
        let (decoder, mut blocks) = (&self.shared.decoder, Vec::new());
        // The coarsest levels come last, so that they are the last to be evicted.
        for image in
            raster.levels.iter().flat_map(Level::images).filter(|image| !image.is_streamed())
        {
            let mut distinct = image.unverified_blocks();
            distinct.dedup_by_key(|block| block.content());
            blocks.extend(distinct.into_iter().filter(|block| decoder.can_decode_quickly(block)));
        }
        let largest = blocks.iter().map(Block::decoded_len).max().unwrap_or(1);
        for part in blocks.chunks((decoder.capacity() / WAITING_SHARE / largest).max(1)) {
            self.load(part);
        }
    }

    /// Whether any block is queued or being loaded.
    pub fn is_busy(&self) -> bool {
        !self.shared.queue.lock().claimed.is_empty()
    }

    /// Bytes that the cache can take before it evicts, once the queued blocks are loaded.
    pub fn room(&self) -> usize {
        let claimed = self.shared.queue.lock().claimed_bytes;
        self.shared.decoder.room().saturating_sub(claimed)
    }

    /// Queues blocks that will soon be needed, until half the cache's capacity is queued.
    pub fn prefetch(&self, blocks: &[Block]) {
        if !blocks.iter().all(|block| self.shared.decoder.holds(block)) {
            self.shared.request(blocks.iter().cloned(), self.shared.decoder.capacity() / 2);
        }
    }

    /// Queues blocks as [`Self::prefetch`] does, and waits for them.
    pub fn load(&self, blocks: &[Block]) {
        self.prefetch(blocks);
        self.shared.changed.wait_while(&mut self.shared.queue.lock(), |queue| {
            !queue.closed && blocks.iter().any(|block| queue.claimed.contains(&block.key()))
        });
    }

    /// Queues blocks that a tile missed, with their whole level if there is room, or else their neighbours.
    pub fn load_around(&self, missed: &[Block]) {
        let shared = &self.shared;
        let Some(first) =
            missed.iter().find(|block| !shared.queue.lock().claimed.contains(&block.key()))
        else {
            return;
        };
        let image = first.image();
        // Our kernels are fast enough for neighbours to be decoded by the tiles that need them.
        if shared.decoder.policy().has_kernel_for(image) {
            return self.prefetch(missed);
        }
        let room = shared.decoder.room();
        if image.block_bytes().saturating_mul(image.table.len()) <= room {
            shared.request(image.blocks(), room);
        }
        let neighbours = missed.iter().flat_map(|block| {
            let (image, (plane, column, row)) = (block.image(), block.position());
            let around = |middle: u32, count: u32| {
                middle.saturating_sub(NEIGHBOURHOOD)..(middle + NEIGHBOURHOOD + 1).min(count)
            };
            around(row, image.blocks_down()).flat_map(move |row| {
                around(column, image.blocks_across())
                    .map(move |column| image.block(plane, column, row))
            })
        });
        shared.request(
            missed.iter().cloned().chain(neighbours),
            room.max(shared.decoder.capacity() / WAITING_SHARE),
        );
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.shared.queue.lock().closed = true;
        self.shared.changed.notify_all();
        for thread in self.threads.drain(..) {
            thread.join().ok();
        }
    }
}

impl Shared {
    /// Queues the blocks that are neither cached nor queued, until `max_bytes` are claimed. A
    /// remote block is loaded only if a tile has fetched it.
    fn request(&self, blocks: impl Iterator<Item = Block>, max_bytes: usize) {
        let mut queue = self.queue.lock();
        for block in blocks.filter(|block| !block.needs_fetching() && !self.decoder.holds(block)) {
            if queue.claimed_bytes + block.decoded_len() > max_bytes {
                break;
            }
            if queue.claimed.insert(block.key()) {
                queue.claimed_bytes += block.decoded_len();
                queue.waiting.push_back(block);
            }
        }
        self.changed.notify_all();
    }

    fn work(&self, lane: &Mutex<Lane>, host_share: usize) {
        let capacity = lane.lock().upload_capacity();
        while let Some(blocks) = self.take(capacity, host_share) {
            // A block that does not decode is left out; the tile that needs it reports the cause.
            let supply = |block: &Block| {
                let on_device = self.decoder.can_decode(block);
                Some((
                    block.clone(),
                    if on_device {
                        Supply::Stored
                    } else {
                        Supply::Decoded(self.host.get_without_evicting(block).ok()?)
                    },
                ))
            };
            let supplied: Vec<_> = self
                .pool
                .install(|| blocks.par_iter().with_max_len(1).filter_map(supply).collect());
            let mut rest = &supplied[..];
            while !rest.is_empty() {
                let mut lane = lane.lock();
                match self.decoder.load(&mut lane, rest) {
                    Ok(taken) => rest = &rest[taken..],
                    Err(error) => {
                        lane.device().fall_back(&error);
                        break;
                    }
                }
            }
            let mut queue = self.queue.lock();
            for block in &blocks {
                queue.claimed.remove(&block.key());
                queue.claimed_bytes -= block.decoded_len();
            }
            self.changed.notify_all();
        }
    }

    /// Waits for blocks, and takes about one batch of them.
    fn take(&self, capacity: usize, mut host_room: usize) -> Option<Vec<Block>> {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| !queue.closed && queue.waiting.is_empty());
        let mut room = capacity - capacity / 256;
        let fits = |block: &&Block| {
            let spend = |room: &mut usize, size| room.checked_sub(size).map(|left| *room = left);
            let size = if self.decoder.can_decode(block) {
                Some(block.stored_len())
            } else {
                spend(&mut host_room, block.decoded_len()).map(|()| block.decoded_len())
            };
            size.and_then(|size| spend(&mut room, BLOCK_OVERHEAD + size)).is_some()
        };
        let count = queue.waiting.iter().take_while(fits).count().max(1);
        (!queue.closed).then(|| queue.waiting.drain(..count).collect())
    }
}
