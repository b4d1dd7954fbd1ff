//! Where a file's bytes come from.

mod remote;

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::NamedTempFile;
use tilery_config::AllowedPaths;

use self::remote::RemoteReader;
pub use self::remote::{Fetched, RemoteBytes};
use crate::DecodeError;

/// A file that has not changed for this long counts as completely written.
const SETTLE_TIME: Duration = Duration::from_millis(200);

/// A file, as it was when first seen.
///
/// No descriptor is kept, so a folder of any size can be served: opening costs far less than
/// decoding a block, and each read notices a file that has changed.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    stamp: Stamp,
    delete_on_drop: AtomicBool,
    remote: Option<Arc<dyn RemoteBytes>>,
    /// For a foreign file, the folders that it and its sidecars must lie in.
    allowed: Option<AllowedPaths>,
}

pub(crate) trait Reader: Read + Seek + Send {}
impl<R: Read + Seek + Send> Reader for R {}

#[derive(Debug, Default, PartialEq, Eq)]
struct Stamp {
    len: u64,
    modified: (i64, i64),
    /// The ctime, which unlike `modified` cannot be set back. `None` for a file in the store, which
    /// is never rewritten but whose owner may be changed.
    changed: Option<(i64, i64)>,
}

impl Stamp {
    fn new(metadata: &Metadata, is_foreign: bool) -> Self {
        let changed = is_foreign.then(|| (metadata.ctime(), metadata.ctime_nsec()));
        Self { len: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()), changed }
    }

    fn matches(&self, metadata: &Metadata) -> bool {
        *self == Self::new(metadata, self.changed.is_some())
    }
}

impl Source {
    /// A file in the store, which nothing rewrites.
    pub fn new(path: &Path) -> Result<Arc<Self>, DecodeError> {
        Self::stamped(path, Stamp::new(&fs::metadata(path)?, false), None)
    }

    /// A file that others may write to. If they just have, this waits to see that they are done.
    ///
    /// Every local file outside the store is opened through here, which is the one check of
    /// `--allow`. A link that is later repointed no longer matches the stamp of the checked file.
    pub fn foreign(path: &Path, allowed: &AllowedPaths) -> Result<Arc<Self>, DecodeError> {
        let real = path.canonicalize()?;
        if !allowed.has(&real) {
            let name = path.file_name().unwrap_or_default();
            return Err(DecodeError::NotAllowed(name.display().to_string()));
        }
        let metadata = fs::symlink_metadata(real)?;
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let age = UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(changed);
        let source = Self::stamped(path, Stamp::new(&metadata, true), Some(allowed.clone()))?;
        if let Some(rest) = SETTLE_TIME.checked_sub(age) {
            std::thread::sleep(rest);
            source.check()?;
        }
        Ok(source)
    }

    /// Renames a finished file to `path`, unless another thread has just made the same one:
    /// replacing that would fail every source that reads it.
    pub fn keep_first(file: NamedTempFile, path: &Path) -> io::Result<()> {
        match file.persist_noclobber(path) {
            // Some file systems have only the plain rename.
            Err(failed) if !path.is_file() => Ok(failed.file.persist(path).map(drop)?),
            _ => Ok(()),
        }
    }

    fn stamped(
        path: &Path,
        stamp: Stamp,
        allowed: Option<AllowedPaths>,
    ) -> Result<Arc<Self>, DecodeError> {
        let (path, delete_on_drop) = (std::path::absolute(path)?, AtomicBool::new(false));
        Ok(Arc::new(Self { path, stamp, delete_on_drop, remote: None, allowed }))
    }

    /// A file on another machine. Logs show `name` as its path.
    pub fn from_remote(name: &str, len: u64, bytes: Arc<dyn RemoteBytes>) -> Arc<Self> {
        let (stamp, delete_on_drop) = (Stamp { len, ..Stamp::default() }, AtomicBool::new(false));
        Arc::new(Self {
            path: name.into(),
            stamp,
            delete_on_drop,
            remote: Some(bytes),
            allowed: None,
        })
    }

    /// A sidecar file, checked and watched as this file is.
    pub fn beside(&self, path: &Path) -> Result<Arc<Self>, DecodeError> {
        match &self.allowed {
            Some(allowed) => Self::foreign(path, allowed),
            None => Self::new(path),
        }
    }

    /// The remote object, if the file is on another machine.
    pub fn remote(&self) -> Option<&Arc<dyn RemoteBytes>> {
        self.remote.as_ref()
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.stamp.len
    }

    /// Whether the file on disk is no longer the one that was seen.
    pub fn has_changed(&self) -> bool {
        if let Some(remote) = &self.remote {
            return remote.has_changed();
        }
        !fs::metadata(&self.path).is_ok_and(|metadata| self.stamp.matches(&metadata))
    }

    /// Fails if the file [has changed](Self::has_changed).
    pub fn check(&self) -> Result<(), DecodeError> {
        if self.has_changed() { Err(DecodeError::Changed) } else { Ok(()) }
    }

    /// Removes the file once nothing can read it through this source any more.
    pub fn delete_when_unused(&self) {
        self.delete_on_drop.store(self.remote.is_none(), Ordering::Relaxed);
    }

    /// Hashes the path, size and times, which tell this file from others and from its earlier
    /// versions.
    pub fn identify(&self, hasher: &mut blake3::Hasher) {
        hasher.update(self.path.as_os_str().as_encoded_bytes());
        let Stamp { len, modified, changed } = self.stamp;
        hasher.update(bytemuck::bytes_of(&[len as i64, modified.0, modified.1]));
        changed.map(|time| hasher.update(bytemuck::bytes_of(&[time.0, time.1])));
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Reader>, DecodeError> {
        Ok(match &self.remote {
            Some(remote) => Box::new(RemoteReader::new(remote, self.size(), 0)),
            None => Box::new(self.open_local()?),
        })
    }

    /// Opens a local file, unless its path now leads to another.
    pub fn open_local(&self) -> Result<File, DecodeError> {
        self.unchanged(self.open_file()?)
    }

    fn open_file(&self) -> Result<File, DecodeError> {
        File::open(&self.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => DecodeError::Changed,
            _ => error.into(),
        })
    }

    fn unchanged(&self, file: File) -> Result<File, DecodeError> {
        if self.stamp.matches(&file.metadata()?) { Ok(file) } else { Err(DecodeError::Changed) }
    }

    /// Applies `work` to each item, in order. If the file is remote, several threads share the items.
    pub fn map<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T, DecodeError> + Sync,
    ) -> Result<Vec<T>, DecodeError> {
        crate::jp2::Reader::new(self).map(items, work)
    }

    /// Fills `into` from `offset` on. May wait on the network.
    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<(), DecodeError> {
        let read = if let Some(remote) = &self.remote {
            RemoteReader::new(remote, self.size(), offset).read_exact(into)
        } else {
            let file = self.open_file()?;
            let read = file.read_exact_at(into, offset);
            // A write stamps the file before it changes any byte, so this also sees one made meanwhile.
            self.unchanged(file)?;
            read
        };
        read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => DecodeError::Changed,
            _ => error.into(),
        })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if *self.delete_on_drop.get_mut() {
            // A file that stays behind is removed when the store next opens.
            fs::remove_file(&self.path).ok();
        }
    }
}
