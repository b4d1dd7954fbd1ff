//! One batch's blocks for one of our own decoding kernels.

use tilery_gpu::{Batch, DevicePtr, GpuError, Kernel, Results, shared_struct};

use super::nvcomp::Chunk;

shared_struct! {
    /// One compressed block, for one thread block.
    pub(crate) struct StreamJob {
        stored: DevicePtr,
        to: DevicePtr,
        stored_len: u32,
        decoded_len: u32,
    }
}

#[derive(Debug, Default)]
pub(super) struct KernelCall {
    jobs: Vec<StreamJob>,
    /// Each job's index among the batch's loads.
    loads: Vec<usize>,
    /// The jobs on the device, and a status word for each.
    packed: Option<(DevicePtr, Results)>,
}

impl KernelCall {
    /// Bytes of results for each job: a status.
    pub(super) const RESULT_BYTES: usize = size_of::<u32>();

    pub(super) fn push(&mut self, batch: &mut Batch<'_>, chunk: Chunk) -> Result<(), GpuError> {
        batch.promise(size_of::<StreamJob>())?;
        self.push_promised(chunk);
        Ok(())
    }

    /// Adds a job for which upload space is reserved already.
    pub(super) fn push_promised(&mut self, chunk: Chunk) {
        self.jobs.push(StreamJob {
            stored: chunk.input,
            to: chunk.output,
            stored_len: chunk.input_len as u32,
            decoded_len: chunk.output_len as u32,
        });
        self.loads.push(chunk.load);
    }

    pub(super) fn pack(&mut self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        if !self.loads.is_empty() {
            let statuses = batch.results(Self::RESULT_BYTES * self.loads.len())?;
            self.packed = Some((batch.send_promised(&self.jobs)?, statuses));
        }
        Ok(())
    }

    /// # Safety
    /// The kernel must take jobs and statuses, and each chunk's output must outlive the batch.
    pub(super) unsafe fn launch(
        &self,
        batch: &mut Batch<'_>,
        kernel: &Kernel,
    ) -> Result<(), GpuError> {
        let Some((jobs, statuses)) = &self.packed else { return Ok(()) };
        // SAFETY: the caller's promise.
        unsafe { batch.launch(kernel, (self.loads.len(), 1), &[jobs.0, statuses.address.0]) }
    }

    /// The loads that the kernel did not decode.
    pub(super) fn failures<'a>(&'a self, fetched: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let statuses =
            self.packed.as_ref().map_or(&[][..], |(_, results)| &fetched[results.range.clone()]);
        let outcomes = statuses.as_chunks::<4>().0.iter().zip(&self.loads);
        outcomes.filter(|(status, _)| **status != [0; 4]).map(|(_, &load)| load)
    }
}
