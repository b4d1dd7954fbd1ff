//! Where a file's bytes come from.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::remote::RemoteReader;
use crate::{DecodeError, RemoteBytes};

/// A file, as it was when first seen.
///
/// No descriptor is kept, so a folder of any size can be served: opening costs far less than
/// decoding a block, and each opening notices a file that was replaced.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    stamp: Stamp,
    doomed: AtomicBool,
    remote: Option<Arc<dyn RemoteBytes>>,
}

pub(crate) trait Reader: Read + Seek + Send {}
impl<R: Read + Seek + Send> Reader for R {}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    len: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self { len: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }
}

impl Source {
    /// Notes the file's size and time.
    pub fn new(path: &Path) -> Result<Arc<Self>, DecodeError> {
        let (path, stamp) = (std::path::absolute(path)?, fs::metadata(path)?.into());
        Ok(Arc::new(Self { path, stamp, doomed: AtomicBool::new(false), remote: None }))
    }

    /// A file on another machine. Logs show `name` as its path.
    pub fn from_remote(name: &str, len: u64, bytes: Arc<dyn RemoteBytes>) -> Arc<Self> {
        let (stamp, doomed) = (Stamp { len, modified: (0, 0) }, AtomicBool::new(false));
        Arc::new(Self { path: name.into(), stamp, doomed, remote: Some(bytes) })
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
        fs::metadata(&self.path).map_or(true, |metadata| Stamp::from(metadata) != self.stamp)
    }

    /// Removes the file once nothing can read it through this source any more.
    pub fn delete_when_unused(&self) {
        self.doomed.store(self.remote.is_none(), Ordering::Relaxed);
    }

    /// Feeds what tells this file from any other, and from its own earlier versions, to a hash.
    pub fn identify(&self, hasher: &mut blake3::Hasher) {
        hasher.update(self.path.as_os_str().as_encoded_bytes());
        hasher.update(bytemuck::bytes_of(&[
            self.stamp.len as i64,
            self.stamp.modified.0,
            self.stamp.modified.1,
        ]));
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Reader>, DecodeError> {
        Ok(match &self.remote {
            Some(remote) => Box::new(RemoteReader::new(remote, self.size(), 0)),
            None => Box::new(self.open_file()?),
        })
    }

    fn open_file(&self) -> Result<File, DecodeError> {
        match File::open(&self.path) {
            Ok(file) if Stamp::from(file.metadata()?) == self.stamp => Ok(file),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Err(DecodeError::Changed),
        }
    }

    pub(crate) fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<(), DecodeError> {
        let read = match &self.remote {
            Some(remote) => RemoteReader::new(remote, self.size(), offset).read_exact(into),
            None => self.open_file()?.read_exact_at(into, offset),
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
