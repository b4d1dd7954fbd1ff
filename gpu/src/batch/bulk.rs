//! Copies of any size between ordinary memory and the device.
//!
//! The driver passes ordinary memory through a buffer of its own on one thread, at a fraction of
//! the bus's speed. So large copies go through spare pinned buffers, if enough are free.

use std::mem::MaybeUninit;

use bytemuck::Pod;
use cudarc::driver::result;

use super::Batch;
use crate::pinned::Loan;
use crate::{DevicePtr, GpuError};

/// Bytes that one thread copies. A smaller transfer is left to the driver.
const BYTES_PER_THREAD: usize = 2 << 20;

impl Batch<'_> {
    /// Uploads each slice to its address, after [`Self::transfer`], and waits for the copies.
    ///
    /// # Safety
    /// Each address must have room for its slice until the batch ends.
    pub unsafe fn copy_in(&mut self, lists: &[(DevicePtr, &[u8])]) -> Result<(), GpuError> {
        let mut loans: Vec<_> = lists.iter().map(|(_, bytes)| self.borrow(bytes.len())).collect();
        let step = self.spare_len();
        let pieces = loans.iter_mut().zip(lists).flat_map(|(loans, (_, bytes))| {
            loans.iter_mut().zip(bytes.chunks(step)).flat_map(|(loan, chunk)| {
                loan.bytes_mut().chunks_mut(BYTES_PER_THREAD).zip(chunk.chunks(BYTES_PER_THREAD))
            })
        });
        run_in_parallel(pieces, |(to, from)| to[..from.len()].copy_from_slice(from));
        self.running = true;
        let mut queued = Ok(());
        for (loans, &(to, bytes)) in loans.iter().zip(lists) {
            let step = if loans.is_empty() { bytes.len().max(1) } else { step };
            for (index, chunk) in bytes.chunks(step).enumerate() {
                let from = loans.get(index).map_or(chunk, |loan| &loan.as_ref()[..chunk.len()]);
                self.lane.device.counters.uploads.record(from.len());
                let (to, stream) = (to + index * step, self.lane.stream);
                // SAFETY: the caller's promise, and the bytes are held until the stream has run.
                queued =
                    queued.and_then(|()| unsafe { result::memcpy_htod_async(to.0, from, stream) });
            }
        }
        self.wait(false)?;
        Ok(queued?)
    }

    /// Waits for all queued work, and brings values back into ordinary memory.
    ///
    /// # Safety
    /// `count` values must lie at `from`.
    pub unsafe fn copy_out<T: Pod>(
        &mut self,
        from: DevicePtr,
        count: usize,
    ) -> Result<Vec<T>, GpuError> {
        let (len, step) = (count * size_of::<T>(), self.spare_len());
        let mut loans = self.borrow(len);
        if loans.is_empty() {
            let mut values = bytemuck::zeroed_vec(count);
            // SAFETY: the caller's promise.
            unsafe { self.download(from, [bytemuck::cast_slice_mut(&mut values)]) }?;
            return Ok(values);
        }
        let targets = loans.iter_mut().zip((0..len).step_by(step));
        let targets = targets.map(|(loan, start)| &mut loan.bytes_mut()[..step.min(len - start)]);
        // SAFETY: the caller's promise.
        unsafe { self.download(from, targets) }?;
        let mut values = Vec::<T>::with_capacity(count);
        // SAFETY: the vector has room for that many bytes.
        let target: &mut [MaybeUninit<u8>] =
            unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), len) };
        let pieces = target.chunks_mut(step).zip(&loans).flat_map(|(target, loan)| {
            target.chunks_mut(BYTES_PER_THREAD).zip(loan.as_ref().chunks(BYTES_PER_THREAD))
        });
        run_in_parallel(pieces, |(to, from)| {
            let len = to.len();
            to.write_copy_of_slice(&from[..len]);
        });
        // SAFETY: every byte has been written, and any bytes are a `T`.
        unsafe { values.set_len(count) };
        Ok(values)
    }

    /// Fills the targets in order with the device bytes that start at `from`, which must exist.
    unsafe fn download<'a>(
        &mut self,
        mut from: DevicePtr,
        targets: impl IntoIterator<Item = &'a mut [u8]>,
    ) -> Result<(), GpuError> {
        let (mut queued, stream) = (Ok(()), self.lane.stream);
        self.running = true;
        for target in targets.into_iter().filter(|target| !target.is_empty()) {
            self.lane.device.counters.downloads.record(target.len());
            // SAFETY: the caller's promise, and nothing reads the target until the stream has run.
            queued =
                queued.and_then(|()| unsafe { result::memcpy_dtoh_async(target, from.0, stream) });
            from = from + target.len();
        }
        self.wait(false)?;
        Ok(queued?)
    }

    fn spare_len(&self) -> usize {
        self.lane.spare.as_ref().map_or(1, |pool| pool.buffer_len)
    }

    /// Enough spare buffers for `len` bytes, or none.
    fn borrow(&self, len: usize) -> Vec<Loan> {
        let Some(pool) = self.lane.spare.as_ref().filter(|_| len >= BYTES_PER_THREAD) else {
            return Vec::new();
        };
        let loans = (0..len.div_ceil(pool.buffer_len)).map(|_| pool.lend());
        loans.collect::<Option<_>>().unwrap_or_default()
    }
}

/// Runs each piece on a new thread. On rayon, a waiting thread could take up other work that needs
/// this lane.
fn run_in_parallel<T: Send>(pieces: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
    std::thread::scope(|scope| pieces.for_each(|piece| drop(scope.spawn(|| work(piece)))));
}
