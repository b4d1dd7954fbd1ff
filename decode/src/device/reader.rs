//! Decodes blocks on the device and downloads their samples, for building overviews on the CPU.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use tilery_gpu::{BatchKind, GpuError, JobList, Lane};

use super::{BlockLoads, DeviceDecoder, RESTORE_SLICES, RestoreJob, Supply};
use crate::{Block, BlockImage, Fetched, HostBlock, Predictor};

/// Holds the [`DeviceReader`] once the GPU has started, which in a command may be after work began.
#[derive(Debug, Default)]
pub struct ReaderSlot {
    reader: OnceLock<Option<DeviceReader>>,
    is_awaited: AtomicBool,
}

impl ReaderSlot {
    /// Makes [`Self::get`] wait for [`Self::set`], which must then be called.
    pub fn await_start(&self) {
        self.is_awaited.store(true, Ordering::Relaxed);
    }

    /// Records the reader, or that there is no GPU. Only the first call counts.
    pub fn set(&self, reader: Option<DeviceReader>) {
        self.reader.get_or_init(|| reader);
    }

    /// The reader, if there is one.
    pub fn get(&self) -> Option<&DeviceReader> {
        let is_awaited = self.is_awaited.load(Ordering::Relaxed);
        if is_awaited { self.reader.wait() } else { self.reader.get()? }.as_ref()
    }
}

/// Returns decoded blocks to the host, through a lane that it shares with the [`super::Loader`].
#[derive(Clone, Debug)]
pub struct DeviceReader {
    pub(super) decoder: Arc<DeviceDecoder>,
    pub(super) lane: Arc<Mutex<Lane>>,
}

impl DeviceReader {
    /// Whether our kernels decode the array.
    pub(crate) fn reads(&self, image: &BlockImage) -> bool {
        self.decoder.policy().has_kernel_for(image)
    }

    /// Each block's samples, or `None` if it is left to the CPU, which also names any damage.
    pub(crate) fn read(&self, blocks: &[Block]) -> Vec<Option<HostBlock>> {
        let blocks: Vec<_> = blocks.par_iter().map(with_stored_bytes).collect();
        let mut samples = Vec::with_capacity(blocks.len());
        // A rayon thread takes up other work while it waits, and that work could want this lane.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut lane = self.lane.lock();
                while samples.len() < blocks.len() && lane.device().fault().is_none() {
                    match self.read_batch(&mut lane, &blocks[samples.len()..]) {
                        Ok(read) => samples.extend(read),
                        Err(error) => return lane.device().fall_back(&error),
                    }
                }
            });
        });
        samples.resize_with(blocks.len(), || None);
        samples
    }

    /// Answers for as many of the first blocks as one batch holds, and for at least one.
    fn read_batch(
        &self,
        lane: &mut Lane,
        blocks: &[Block],
    ) -> Result<Vec<Option<HostBlock>>, GpuError> {
        // Declared before the batch, so that on an error its blocks outlive the work still queued.
        let mut loads = BlockLoads::new(&self.decoder);
        let mut batch = lane.begin()?;
        let (mut copies, mut ranges) = (JobList::default(), Vec::new());
        for block in blocks {
            let len = block.decoded_len();
            let mut add = || {
                if !self.decoder.can_decode_quickly(block) {
                    return Ok(None);
                }
                if len + BlockLoads::RESULT_BYTES > batch.results_left() {
                    return Err(GpuError::Full);
                }
                let from = loads.add(&mut batch, block, &Supply::Stored)?;
                let results = batch.results(len)?;
                let copy = RestoreJob {
                    from,
                    to: results.address,
                    row_bytes: len as u32,
                    rows: 1,
                    sample_bytes: 1,
                    bands: 1,
                    predictor: Predictor::None as u32,
                    big_endian: 0,
                };
                copies.push(&mut batch, copy).map(|_| Some(results.range))
            };
            match add() {
                Ok(range) => ranges.push(range),
                Err(GpuError::Full) => break,
                Err(error) => return Err(error),
            }
        }
        if copies.jobs().is_empty() {
            return Ok((0..ranges.len().max(1)).map(|_| None).collect());
        }
        loads.pack(&mut batch)?;
        let (jobs, count) = (copies.send(&mut batch)?, copies.jobs().len());
        batch.transfer(BatchKind::Decode, count)?;
        loads.launch(&mut batch)?;
        // SAFETY: `loads` holds every block, and each has room among the results.
        unsafe { batch.launch(&self.decoder.restore, (count, RESTORE_SLICES), &[jobs.0]) }?;
        batch.release_upload()?;
        batch.fetch(usize::MAX, true)?;
        let (lost, fetched) = (loads.finish(&batch), batch.fetched());
        let copy = |(range, block): (Option<_>, &Block)| {
            let range = range.filter(|_| lost.iter().all(|lost| lost.key() != block.key()))?;
            let mut samples = HostBlock::zeroed(block.decoded_len());
            samples.bytes_mut().copy_from_slice(&fetched[range]);
            Some(samples)
        };
        Ok(self.decoder.staging.install(|| ranges.into_par_iter().zip(blocks).map(copy).collect()))
    }
}

/// The block with its stored bytes attached if it is remote, since a batch never waits on the network.
fn with_stored_bytes(block: &Block) -> Block {
    let mut block = block.clone();
    if block.needs_fetching() && !block.is_scattered() {
        let mut stored = vec![0; block.stored_len()];
        if block.read_stored(&mut stored).is_ok() {
            block.supply(Arc::new(Fetched::Stored(stored.into())));
        }
    }
    block
}
