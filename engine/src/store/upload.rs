//! Writes a request's body into the store.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tilery_config::Quota;
use tilery_decode::Source;

use super::durable::{UNFINISHED, sync_folder_of};
use crate::Error;
use crate::layer::Content;
use crate::source::{FileFormat, UploadedFile};

/// A request's body, being written to a temporary file. Dropping it removes the file.
#[derive(Debug)]
pub struct Upload {
    file: NamedTempFile,
    hasher: blake3::Hasher,
    quota: Quota,
}

impl Upload {
    pub(super) fn new_in(folder: &Path, quota: &Quota) -> io::Result<Self> {
        let (file, hasher) = (NamedTempFile::new_in(folder)?, blake3::Hasher::new());
        Ok(Self { file, hasher, quota: quota.clone() })
    }

    /// Appends bytes, which another thread hashes meanwhile. Blocks on the disk.
    pub fn write(&mut self, chunks: &[impl AsRef<[u8]> + Sync]) -> Result<(), Error> {
        let (file, start) = (self.file.as_file(), self.hasher.count());
        std::thread::scope(|scope| {
            let hash = || chunks.iter().for_each(|chunk| _ = self.hasher.update(chunk.as_ref()));
            std::thread::Builder::new().name("hash".into()).spawn_scoped(scope, hash)?;
            chunks.iter().try_for_each(|chunk| self.quota.meter(file).write_all(chunk.as_ref()))
        })?;
        // The disk starts now, so that the sync in `keep`, which reports any error, has little left.
        // SAFETY: a plain system call on an open file.
        unsafe {
            libc::sync_file_range(file.as_raw_fd(), start as i64, 0, libc::SYNC_FILE_RANGE_WRITE);
        }
        Ok(())
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// The name that the file will have in `sources/`.
    pub(crate) fn permanent_name(&self) -> String {
        let name = self.path().file_name().unwrap_or_default().to_string_lossy();
        format!("{}-{}", &self.hasher.finalize().to_hex()[..16], name.replacen(UNFINISHED, "", 1))
    }

    /// Syncs the file and renames it to its permanent name.
    pub(super) fn keep(self) -> Result<(Content, PathBuf), Error> {
        self.file.as_file().sync_all()?;
        let (file, blake3) = (self.permanent_name(), self.hasher.finalize().to_hex().to_string());
        let path = self.path().with_file_name(&file);
        let has_links = FileFormat::of_file(&*Source::new(self.path())?)?.has_links();
        self.file.persist(&path).map_err(|error| error.error)?;
        sync_folder_of(&path).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        Ok((Content::Upload(UploadedFile { file, blake3, has_links }), path))
    }
}

/// Whether a derived file's stem is an upload's name. The stems of other sources are bare hashes.
pub(super) fn is_upload_name(name: &str) -> bool {
    name.contains('-')
}

/// Whether a file's BLAKE3 hash is `blake3`, in hexadecimal.
pub(crate) fn has_content(path: &Path, blake3: &str) -> io::Result<bool> {
    let hash = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
    Ok(hash.to_hex().as_str() == blake3)
}
