//! A Zarr store in a local folder.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tilery_config::AllowedPaths;
use tilery_decode::{DecodeError, Source};

use crate::{Store, StoredChunk};

/// A store's chunks can be rewritten while its metadata stays, so this many of its files, nearest to
/// the root first, are part of its identity.
const MAX_WATCHED_FILES: usize = 20_000;
/// A local store's files are checked for changes at most this often, and for at most 1/`IDLE_RATIO` of the time.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_RATIO: u32 = 100;

#[derive(Debug)]
pub(crate) struct FolderStore {
    root: PathBuf,
    allowed: Option<AllowedPaths>,
    stamp: [u8; 32],
    next_check: Mutex<Instant>,
    has_changed: AtomicBool,
}

/// A hash of the names, sizes and times of the files below `root`, and when to make it again.
fn stamp(root: &Path) -> ([u8; 32], Instant) {
    let (start, mut stamp, mut room) = (Instant::now(), [0; 32], MAX_WATCHED_FILES);
    let mut folders = VecDeque::from([root.to_owned()]);
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let (Ok(file), path) = (entry.metadata(), entry.path()) else { continue };
            let times = [file.len() as i64, file.mtime(), file.mtime_nsec()];
            let mut hasher = blake3::Hasher::new();
            hasher.update(bytemuck::bytes_of(&times)).update(path.as_os_str().as_encoded_bytes());
            // The order of a listing does not matter so.
            stamp.iter_mut().zip(hasher.finalize().as_bytes()).for_each(|(sum, byte)| *sum ^= byte);
            folders.extend(file.is_dir().then_some(path));
        }
    }
    (stamp, Instant::now() + MIN_INTERVAL.max(start.elapsed() * IDLE_RATIO))
}

impl FolderStore {
    pub(crate) fn new(root: &Path, allowed: Option<&AllowedPaths>) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let (stamp, next_check) = stamp(&root);
        let (allowed, next_check) = (allowed.cloned(), Mutex::new(next_check));
        Ok(Self { root, allowed, stamp, next_check, has_changed: AtomicBool::new(false) })
    }
}

impl Store for FolderStore {
    fn open(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        let path = self.root.join(key);
        match fs::metadata(&path) {
            Ok(file) if file.is_file() => {}
            Ok(_) => return Err(DecodeError::Damaged(format!("its \"{key}\" is no regular file"))),
            // The chunks of a store that has gone are not merely unwritten.
            Err(_) if !self.root.is_dir() => return Err(DecodeError::Changed),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        }
        let foreign = |allowed| Source::foreign(&path, allowed);
        Ok(Some(StoredChunk::whole(
            self.allowed.as_ref().map_or_else(|| Source::new(&path), foreign)?,
        )))
    }

    fn folders(&self, prefix: &str) -> Result<Option<Vec<String>>, DecodeError> {
        let entries = fs::read_dir(self.root.join(prefix))?.collect::<Result<Vec<_>, _>>()?;
        let folders = entries.iter().filter(|entry| entry.path().is_dir());
        Ok(Some(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()))
    }

    fn identify(&self, hasher: &mut blake3::Hasher) {
        hasher.update(&self.stamp);
    }

    fn has_changed(&self) -> bool {
        if let Some(mut next_check) =
            self.next_check.try_lock().filter(|next| **next <= Instant::now())
        {
            let (stamp, next) = stamp(&self.root);
            self.has_changed.fetch_or(stamp != self.stamp, Ordering::Relaxed);
            *next_check = next;
        }
        self.has_changed.load(Ordering::Relaxed)
    }
}
