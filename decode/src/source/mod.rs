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

/// A file that has been left alone for this long counts as whole.
const QUIET_TIME: Duration = Duration::from_millis(200);

/// A file, as it was when first seen.
///
/// No descriptor is kept, so a folder of any size can be served: opening costs far less than
/// decoding a block, and each read notices a file that has changed.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    stamp: Stamp,
    doomed: AtomicBool,
    remote: Option<Arc<dyn RemoteBytes>>,
    /// What limits a foreign file, and so its side files.
    allowed: Option<AllowedPaths>,
}

pub(crate) trait Reader: Read + Seek + Send {}
impl<R: Read + Seek + Send> Reader for R {}

#[derive(Debug, Default, PartialEq, Eq)]
struct Stamp {
    len: u64,
    modified: (i64, i64),
    /// The time of its last change of any kind, which unlike `modified` cannot be set back.
    /// Nothing for a file of our own, which is never rewritten and whose owner may be changed.
    changed: Option<(i64, i64)>,
}

impl Stamp {
    fn new(metadata: &Metadata, is_foreign: bool) -> Self {
        let changed = is_foreign.then(|| (metadata.ctime(), metadata.ctime_nsec()));
        Self { len: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()), changed }
    }

    fn fits(&self, metadata: &Metadata) -> bool {
        *self == Self::new(metadata, self.changed.is_some())
    }
}

impl Source {
    /// A file that nothing rewrites.
    pub fn new(path: &Path) -> Result<Arc<Self>, DecodeError> {
        Self::stamped(path, Stamp::new(&fs::metadata(path)?, false), None)
    }

    /// A file that others may write to. If they just have, this waits to see that they are done.
    ///
    /// Every local file outside the store is opened through here, which is the one check of
    /// `--allow`. A link that is later repointed no longer fits the stamp of the checked file.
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
        if let Some(rest) = QUIET_TIME.checked_sub(age) {
            std::thread::sleep(rest);
            source.check()?;
        }
        Ok(source)
    }

    /// Gives a finished file its name, unless another thread has just made the same one: to
    /// replace that would fail every source that reads it.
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
        let (path, doomed) = (std::path::absolute(path)?, AtomicBool::new(false));
        Ok(Arc::new(Self { path, stamp, doomed, remote: None, allowed }))
    }

    /// A file on another machine. Logs show `name` as its path.
    pub fn from_remote(name: &str, len: u64, bytes: Arc<dyn RemoteBytes>) -> Arc<Self> {
        let (stamp, doomed) = (Stamp { len, ..Stamp::default() }, AtomicBool::new(false));
        Arc::new(Self { path: name.into(), stamp, doomed, remote: Some(bytes), allowed: None })
    }

    /// Another file, to be checked and watched as closely as this one.
    pub fn beside(&self, path: &Path) -> Result<Arc<Self>, DecodeError> {
        match &self.allowed {
            Some(allowed) => Self::foreign(path, allowed),
            None => Self::new(path),
        }
    }

    /// Where its bytes come from, if from another machine.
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
        !fs::metadata(&self.path).is_ok_and(|metadata| self.stamp.fits(&metadata))
    }

    /// The same, as an error.
    pub fn check(&self) -> Result<(), DecodeError> {
        if self.has_changed() { Err(DecodeError::Changed) } else { Ok(()) }
    }

    /// Removes the file once nothing can read it through this source any more.
    pub fn delete_when_unused(&self) {
        self.doomed.store(self.remote.is_none(), Ordering::Relaxed);
    }

    /// Feeds what tells this file from any other, and from its own earlier versions, to a hash.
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
        if self.stamp.fits(&file.metadata()?) { Ok(file) } else { Err(DecodeError::Changed) }
    }

    pub(crate) fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<(), DecodeError> {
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
        if *self.doomed.get_mut() {
            // A file that stays behind is swept when the store next opens.
            fs::remove_file(&self.path).ok();
        }
    }
}
