//! One batch's blocks for one of nvCOMP's decoders.

use tilery_gpu::nvcomp::{Chunks, Format, Nvcomp};
use tilery_gpu::{Batch, DevicePtr, GpuError, Results};

/// The input and output of one block on the device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chunk {
    /// The index of its block among the batch's loads.
    pub(super) load: usize,
    pub(super) input: DevicePtr,
    pub(super) input_len: usize,
    pub(super) output: DevicePtr,
    pub(super) output_len: usize,
}

/// The number of chunks, the largest one's decoded size, and all their decoded sizes.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    count: usize,
    largest: usize,
    total: usize,
}

#[derive(Debug)]
pub(super) struct NvcompCall {
    format: Format,
    chunks: Vec<Chunk>,
    totals: Totals,
    /// The totals that the reserved scratch covers. They grow in steps, to save a query for each
    /// chunk.
    covered: Totals,
    packed: Option<(Chunks, Results)>,
}

impl NvcompCall {
    /// Bytes of results for each chunk: a length and a status.
    pub(super) const RESULT_BYTES: usize = 12;

    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            chunks: Vec::new(),
            totals: Totals::default(),
            covered: Totals::default(),
            packed: None,
        }
    }

    pub(super) fn push(
        &mut self,
        batch: &mut Batch<'_>,
        nvcomp: &Nvcomp,
        chunk: Chunk,
    ) -> Result<(), GpuError> {
        let Totals { count, largest, total } = self.totals;
        let totals = Totals {
            count: count + 1,
            largest: largest.max(chunk.output_len),
            total: total + chunk.output_len,
        };
        if totals.count > self.covered.count
            || totals.largest > self.covered.largest
            || totals.total > self.covered.total
        {
            let ample = Totals {
                count: totals.count + totals.count / 4,
                total: totals.total + totals.total / 4,
                ..totals
            };
            batch.reserve_shared_scratch(self.scratch_bytes(batch, nvcomp, ample)?)?;
            self.covered = ample;
        }
        batch.promise(4 * size_of::<u64>())?;
        self.totals = totals;
        self.chunks.push(chunk);
        Ok(())
    }

    /// Packs the tables of the chunks whose load passes `is_staged`. No other may reach nvCOMP.
    pub(super) fn pack(
        &mut self,
        batch: &mut Batch<'_>,
        is_staged: impl Fn(usize) -> bool,
    ) -> Result<(), GpuError> {
        self.chunks.retain(|chunk| is_staged(chunk.load));
        let count = self.chunks.len();
        if count == 0 {
            return Ok(());
        }
        let results = batch.results(count * Self::RESULT_BYTES)?;
        let mut column = |field: fn(&Chunk) -> u64| {
            batch
                .send_promised(&self.chunks.iter().map(field).collect::<Vec<_>>())
                .map(|address| address.0)
        };
        let chunks = Chunks {
            count,
            inputs: column(|chunk| chunk.input.0)?,
            input_lengths: column(|chunk| chunk.input_len as u64)?,
            outputs: column(|chunk| chunk.output.0)?,
            output_lengths: column(|chunk| chunk.output_len as u64)?,
            decoded_lengths: results.address.0,
            statuses: (results.address + 8 * count).0,
        };
        self.packed = Some((chunks, results));
        Ok(())
    }

    /// # Safety
    /// Every packed chunk must be valid, and its output must outlive the batch.
    pub(super) unsafe fn launch(
        &self,
        batch: &mut Batch<'_>,
        nvcomp: &Nvcomp,
    ) -> Result<(), GpuError> {
        let Some((chunks, _)) = self.packed else { return Ok(()) };
        let (scratch, scratch_bytes) = batch.shared_scratch();
        // SAFETY: the tables and the scratch are the batch's own; the rest is the caller's promise.
        Ok(unsafe {
            nvcomp.decompress(self.format, chunks, scratch.0, scratch_bytes, batch.stream())
        }?)
    }

    /// The loads whose status or length is wrong.
    pub(super) fn failures<'a>(&'a self, fetched: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let results =
            self.packed.as_ref().map_or(&[][..], |(_, results)| &fetched[results.range.clone()]);
        let (lengths, statuses) = results.split_at(8 * self.chunks.len());
        let outcomes = lengths.as_chunks().0.iter().zip(statuses.as_chunks::<4>().0);
        self.chunks.iter().zip(outcomes).filter_map(|(chunk, (length, status))| {
            (*status != [0; 4] || u64::from_le_bytes(*length) != chunk.output_len as u64)
                .then_some(chunk.load)
        })
    }

    fn scratch_bytes(
        &self,
        batch: &Batch<'_>,
        nvcomp: &Nvcomp,
        totals: Totals,
    ) -> Result<usize, GpuError> {
        // SAFETY: the batch's stream is live.
        Ok(unsafe {
            nvcomp.scratch_bytes(
                self.format,
                totals.count,
                totals.largest,
                totals.total,
                batch.stream(),
            )
        }?)
    }
}
