//! Downloads a batch's results, if possible into a buffer from which they need not be copied.

use std::ops::Range;

use bytes::Bytes;
use cudarc::driver::result;

use super::Batch;
use crate::GpuError;
use crate::pinned::{Loan, PinnedPool};

/// Where the results are fetched to.
#[derive(Debug)]
pub(super) enum Destination {
    Lane,
    Lent(Loan),
    /// A loan that has been shared, and so can no longer be written.
    Kept(Bytes),
}

impl Batch<'_> {
    /// Waits for all queued work, and downloads the results before `end` that are not yet fetched.
    /// `may_sleep` frees the core meanwhile, at the price of a slower wake-up.
    pub fn fetch(&mut self, end: usize, may_sleep: bool) -> Result<(), GpuError> {
        let end = end.min(self.results);
        if end > self.fetched {
            self.choose_destination(end);
            let range = self.fetched..end;
            let (from, stream) = (self.lane.results.start + range.start, self.lane.stream);
            (self.running, self.fetched) = (true, end);
            self.lane.device.counters.downloads.record(range.len());
            let to = match &mut self.destination {
                Destination::Lent(loan) => loan.bytes_mut(),
                _ => &mut self.lane.download,
            };
            // SAFETY: both buffers hold the range, and nothing reads it until the stream has run.
            unsafe { result::memcpy_dtoh_async(&mut to[range], from.0, stream) }?;
        }
        if self.running {
            self.wait(may_sleep)?;
            self.running = false;
        }
        Ok(())
    }

    fn choose_destination(&mut self, end: usize) {
        let spare = self.lane.spare.as_ref().filter(|pool| end <= pool.buffer_len);
        match self.destination {
            Destination::Lane if self.fetched == 0 => {
                self.destination =
                    spare.and_then(PinnedPool::lend).map_or(Destination::Lane, Destination::Lent);
            }
            Destination::Lane => {}
            Destination::Lent(_) if spare.is_some() => {}
            _ => (self.destination, self.fetched) = (Destination::Lane, 0),
        }
    }

    /// The results fetched so far.
    pub fn fetched(&self) -> &[u8] {
        let bytes = match &self.destination {
            Destination::Lane => &self.lane.download,
            Destination::Lent(loan) => loan.as_ref(),
            Destination::Kept(bytes) => bytes,
        };
        &bytes[..self.fetched]
    }

    /// A range of the fetched results that outlives the batch. It may hold a whole spare buffer, so
    /// a caller that keeps it for long should copy it.
    pub fn keep(&mut self, range: Range<usize>) -> Bytes {
        self.destination = match std::mem::replace(&mut self.destination, Destination::Lane) {
            Destination::Lent(loan) => Destination::Kept(Bytes::from_owner(loan)),
            other => other,
        };
        match &self.destination {
            Destination::Kept(bytes) => bytes.slice(range),
            _ => Bytes::copy_from_slice(&self.fetched()[range]),
        }
    }
}
