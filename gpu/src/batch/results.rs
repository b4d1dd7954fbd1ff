//! Brings a batch's results back, if possible into a buffer from which they need not be copied.

use std::ops::Range;

use bytes::Bytes;
use cudarc::driver::result;

use super::Batch;
use crate::GpuError;
use crate::pinned::{Loan, PinnedPool};

/// Where the results are fetched to.
#[derive(Debug)]
pub(super) enum Landing {
    Lane,
    Lent(Loan),
    /// A loan that has been shared, and so can no longer be written.
    Kept(Bytes),
}

impl Batch<'_> {
    /// Waits for all queued work, and brings back the results before `end` that are not yet here.
    /// `patient` frees the core meanwhile, at the price of a slower wake-up.
    pub fn fetch(&mut self, end: usize, patient: bool) -> Result<(), GpuError> {
        let end = end.min(self.results);
        if end > self.fetched {
            self.choose_landing(end);
            let wanted = self.fetched..end;
            let (from, stream) = (self.lane.results.start + wanted.start, self.lane.stream);
            (self.running, self.fetched) = (true, end);
            self.lane.device.counters.downloads.record(wanted.len());
            let to = match &mut self.landing {
                Landing::Lent(loan) => loan.bytes_mut(),
                _ => &mut self.lane.download,
            };
            // SAFETY: both buffers hold the range, and nothing reads it until the stream has run.
            unsafe { result::memcpy_dtoh_async(&mut to[wanted], from.0, stream) }?;
        }
        if self.running {
            self.wait(patient)?;
            self.running = false;
        }
        Ok(())
    }

    fn choose_landing(&mut self, end: usize) {
        let spare = self.lane.spare.as_ref().filter(|pool| end <= pool.buffer_len);
        match self.landing {
            Landing::Lane if self.fetched == 0 => {
                self.landing =
                    spare.and_then(PinnedPool::lend).map_or(Landing::Lane, Landing::Lent);
            }
            Landing::Lane => {}
            Landing::Lent(_) if spare.is_some() => {}
            _ => (self.landing, self.fetched) = (Landing::Lane, 0),
        }
    }

    /// The results fetched so far.
    pub fn fetched(&self) -> &[u8] {
        let landed = match &self.landing {
            Landing::Lane => &self.lane.download,
            Landing::Lent(loan) => loan.as_ref(),
            Landing::Kept(bytes) => bytes,
        };
        &landed[..self.fetched]
    }

    /// Some of them, to outlast the batch. They may hold a whole spare buffer, so whoever keeps
    /// them for long should copy them.
    pub fn keep(&mut self, range: Range<usize>) -> Bytes {
        self.landing = match std::mem::replace(&mut self.landing, Landing::Lane) {
            Landing::Lent(loan) => Landing::Kept(Bytes::from_owner(loan)),
            other => other,
        };
        match &self.landing {
            Landing::Kept(bytes) => bytes.slice(range),
            _ => Bytes::copy_from_slice(&self.fetched()[range]),
        }
    }
}
