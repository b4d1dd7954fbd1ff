//! The bytes of an HDF5 file's metadata, which lies scattered among its chunks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hdf5_reader::{Storage, StorageBuffer};
use tilery_config::{Excess, written_size};
use tilery_decode::{DecodeError, Source};

use crate::ChunkCache;
use crate::cube::MAX_METADATA_BYTES;
use crate::library::wrap;

/// Opening a file may read this many times its size, since the library reads some parts repeatedly.
/// A file whose structures point at each other in circles ends there.
const MAX_REREADS: u64 = 16;
const MAX_OPENING_BYTES: u64 = 1 << 30;

/// Reads a file in pages, which the [`ChunkCache`] keeps.
#[derive(Debug)]
pub(super) struct Pages {
    source: Arc<Source>,
    cache: Arc<ChunkCache>,
    /// The pages' owner in the cache.
    owner: Arc<()>,
    page_bytes: u64,
    /// What may still be read.
    allowance: AtomicU64,
}

impl Pages {
    pub(super) fn new(source: &Arc<Source>, cache: &Arc<ChunkCache>) -> Self {
        let allowance = source.size().saturating_mul(MAX_REREADS);
        Self {
            source: Arc::clone(source),
            cache: Arc::clone(cache),
            owner: Arc::default(),
            page_bytes: if source.remote().is_some() { 64 << 10 } else { 16 << 10 },
            allowance: allowance.clamp(MAX_METADATA_BYTES, MAX_OPENING_BYTES).into(),
        }
    }

    /// Lifts the limit on reading, once the file is open.
    pub(super) fn finish_opening(&self) {
        self.allowance.store(u64::MAX, Ordering::Relaxed);
    }

    fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>, DecodeError> {
        let (end, size) = (offset.saturating_add(len), self.source.size());
        if end > size {
            return Err(DecodeError::Damaged(format!(
                "its HDF5 structure refers to byte {end}, but the file has {size}"
            )));
        }
        let spend = |left: u64| left.checked_sub(len).filter(|_| len <= MAX_METADATA_BYTES);
        if self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_err() {
            let limit = written_size(MAX_METADATA_BYTES as usize);
            return Err(Excess(format!("its metadata has over {limit}, which is the limit")).into());
        }
        let read = |start: u64, end: u64| {
            let mut bytes = vec![0; (end - start) as usize];
            self.source.read_at(start, &mut bytes).map(|()| bytes)
        };
        if len > 2 * self.page_bytes {
            return read(offset, end);
        }
        let mut bytes = Vec::with_capacity(len as usize);
        for index in offset / self.page_bytes..end.div_ceil(self.page_bytes) {
            let start = index * self.page_bytes;
            let stop = size.min(start + self.page_bytes);
            let page = self
                .cache
                .get((&self.owner, index), self.page_bytes as usize, || read(start, stop))?;
            bytes.extend(
                &page[(offset.max(start) - start) as usize..(end.min(stop) - start) as usize],
            );
        }
        Ok(bytes)
    }
}

impl Storage for Pages {
    fn len(&self) -> u64 {
        self.source.size()
    }

    fn read_range(&self, offset: u64, len: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        self.read(offset, len as u64).map(StorageBuffer::from_vec).map_err(wrap)
    }
}
