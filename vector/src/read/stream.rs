//! Reading a file in parts, each of which goes to an import before the next is read.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};
use tilery_geo::Crs;

use crate::VectorError;
use crate::error::Result;
use crate::indexed::{Sorter, close_behind};

/// Where the parts of a file go.
pub(crate) struct Stream {
    pub(crate) sorter: RefCell<Sorter>,
    /// Once a file has been read in parts: the index of its ids among each feature's values, and those
    /// of its fields.
    pub(crate) slots: Cell<Option<(usize, Vec<usize>)>>,
    /// A part ends once it takes this much memory.
    pub(super) part_bytes: usize,
    folder: PathBuf,
}

impl Stream {
    pub(crate) fn new(sorter: Sorter, folder: &Path, part_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            sorter: sorter.into(),
            slots: Cell::default(),
            part_bytes,
            folder: folder.into(),
        })
    }
}

/// The reading of one file into a [`Stream`].
pub(super) struct Streaming {
    pub(super) stream: Rc<Stream>,
    /// The CRS that the user has given.
    pub(super) user_crs: Option<Crs>,
    is_private: bool,
    maps: RefCell<Vec<Arc<Mmap>>>,
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        // The map of a copy is what keeps it on the disk.
        if self.maps.get_mut().iter().any(|map| map.len() > self.stream.part_bytes) {
            close_behind(self.maps.take());
        }
    }
}

impl Streaming {
    pub(super) fn new((stream, is_private): (&Rc<Stream>, bool), user_crs: Option<Crs>) -> Self {
        Self { stream: Rc::clone(stream), user_crs, is_private, maps: RefCell::default() }
    }

    /// A file's bytes, which take no memory but the page cache's.
    ///
    /// Reading a mapped file that has been truncated ends the process, so a user's file is copied first.
    pub(super) fn map(&self, path: &Path) -> Result<Bytes> {
        let mut file = File::open(path)?;
        if !self.is_private {
            let mut copy =
                tempfile::tempfile_in(&self.stream.folder).map_err(VectorError::of_write)?;
            io::copy(&mut file, &mut copy).map_err(VectorError::of_write)?;
            file = copy;
        }
        // SAFETY: the file is an unnamed copy, or one that no other program writes to.
        let map = Arc::new(unsafe { Mmap::map(&file) }?);
        self.maps.borrow_mut().push(Arc::clone(&map));
        Ok(Bytes::from_owner(SharedMap(map)))
    }

    /// Lets go of the pages that have been read, so that they do not count as the process's memory.
    pub(super) fn release_pages(&self) {
        for map in &*self.maps.borrow() {
            // SAFETY: the pages of a read-only map of a file come back unchanged when they are next read.
            unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
        }
    }
}
