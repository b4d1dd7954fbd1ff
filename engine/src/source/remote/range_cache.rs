//! The fetched parts of a remote file, at their own offsets in a sparse local file.
//!
//! A reader then sees one slice of the file's length, and needs no knowledge of ranges.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use parking_lot::Mutex;
use tilery_remote::Object;

use super::merge_ranges;
use crate::Error;
use crate::source::DataFolder;

const BLOCK_BYTES: u64 = 16 << 10;

#[derive(Debug)]
pub(crate) struct RangeCache {
    object: Arc<Object>,
    folder: DataFolder,
    /// The cache starts again once it holds this many bytes.
    max_bytes: u64,
    copy: Mutex<Option<Arc<SparseCopy>>>,
}

#[derive(Debug)]
struct SparseCopy {
    file: Arc<File>,
    /// The blocks that the file has.
    blocks: Mutex<BTreeSet<u64>>,
}

impl RangeCache {
    pub(crate) fn new(object: Arc<Object>, folder: DataFolder, max_bytes: u64) -> Self {
        Self { object, folder, max_bytes, copy: Mutex::default() }
    }

    pub(crate) fn clear(&self) {
        *self.copy.lock() = None;
    }

    /// Bytes of the file's length, in which these ranges are the file's. Blocks.
    pub(crate) fn fetch(&self, ranges: &[Range<u64>]) -> Result<Bytes, Error> {
        let (copy, size) = (self.current()?, self.object.size());
        let blocks_of = |range: &Range<u64>| {
            range.start / BLOCK_BYTES..range.end.min(size).div_ceil(BLOCK_BYTES)
        };
        let wanted: BTreeSet<_> = ranges.iter().flat_map(blocks_of).collect();
        let missing = &wanted - &*copy.blocks.lock();
        let bytes =
            missing.iter().map(|block| block * BLOCK_BYTES..size.min((block + 1) * BLOCK_BYTES));
        let runs: Vec<_> = merge_ranges(bytes, u64::MAX).into_iter().map(|(run, _)| run).collect();
        self.object.copy(&runs, &copy.file)?;
        copy.blocks.lock().extend(runs.iter().flat_map(blocks_of));
        // SAFETY: the file has no name and keeps its length. Other threads write only the remote file's
        // own bytes, and so change nothing in the ranges that the caller may read.
        Ok(Bytes::from_owner(unsafe { Mmap::map(&*copy.file) }?))
    }

    fn current(&self) -> Result<Arc<SparseCopy>, Error> {
        let mut current = self.copy.lock();
        let has_room = |copy: &&Arc<SparseCopy>| {
            copy.blocks.lock().len() as u64 * BLOCK_BYTES < self.max_bytes
        };
        if let Some(copy) = current.as_ref().filter(has_room) {
            return Ok(Arc::clone(copy));
        }
        let file = tempfile::tempfile_in(self.folder.temporary_folder()?)?;
        file.set_len(self.object.size())?;
        Ok(Arc::clone(
            current.insert(Arc::new(SparseCopy { file: Arc::new(file), blocks: Mutex::default() })),
        ))
    }
}
