//! A limit on the total size of some folders.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};

use crate::{Limit, written_size};

/// A disk quota. Clones share it, and the default one is unlimited.
///
/// Only writes are counted. Removals are found by measuring the folders again, when the count reaches
/// the limit.
#[derive(Clone, Debug, Default)]
pub struct Quota(Option<Arc<Account>>);

#[derive(Debug)]
struct Account {
    limit: Limit,
    folders: Vec<PathBuf>,
    /// An upper bound on the folders' size. Writers share the lock, and measuring takes it exclusively.
    used: RwLock<AtomicUsize>,
}

/// A file whose writes count against a quota. A write that exceeds the quota empties the file.
#[derive(Debug)]
pub struct Metered<'a>(&'a Quota, &'a File);

impl Quota {
    /// A quota on everything in these folders.
    pub fn new(limit: Limit, folders: Vec<PathBuf>) -> Self {
        let used = RwLock::new(usize::MAX.into());
        Self((limit.max < usize::MAX).then(|| Arc::new(Account { limit, folders, used })))
    }

    /// Wraps a file in one of the folders, so that its writes are counted.
    pub fn meter<'a>(&'a self, file: &'a File) -> Metered<'a> {
        Metered(self, file)
    }

    /// Checks that `bytes` more would fit now.
    pub fn check(&self, bytes: usize) -> io::Result<()> {
        self.spend(bytes, || Ok(()), || ())
    }

    fn spend<T>(
        &self,
        bytes: usize,
        write: impl FnOnce() -> io::Result<T>,
        give_up: impl FnOnce(),
    ) -> io::Result<T> {
        let Some(Account { limit, folders, used }) = self.0.as_deref() else { return write() };
        let grown = |used: usize| used.checked_add(bytes).filter(|&all| all <= limit.max);
        let shared = used.read().unwrap_or_else(PoisonError::into_inner);
        if shared.fetch_update(Relaxed, Relaxed, grown).is_ok() {
            return write();
        }
        drop(shared);
        let alone = used.write().unwrap_or_else(PoisonError::into_inner);
        let held = folders.iter().map(|folder| size_of_folder(folder)).sum();
        alone.store(grown(held).unwrap_or(held), Relaxed);
        if grown(held).is_some() {
            return write();
        }
        // Free the space before any other writer measures, so that they do not all fail together.
        give_up();
        let (more, held) = (written_size(bytes), written_size(held));
        let excess = limit.exceeded(format_args!("the store holds {held} and needs {more} more"));
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, excess.0))
    }
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(quota, mut file) = *self;
        let empty = move || drop(file.set_len(0));
        quota.spend(bytes.len(), move || file.write(bytes), empty)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.1.seek(to)
    }
}

fn size_of_folder(folder: &Path) -> usize {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_folder(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len() as usize),
    };
    entries.map(size).sum()
}
