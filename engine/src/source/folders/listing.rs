//! Lists a folder's files with their versions, from the watcher or from the disk.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tilery_config::AllowedPaths;
use tilery_decode::is_sidecar_name;
use tilery_vector::{companion_extensions, without_gz};

use super::FolderWatcher;
use crate::source::discovery::{find_files, has_extension, is_data_name, keep_allowed_folders};
use crate::source::remote::map_concurrently;

/// A thread asks for the sizes and times of this many files at a time.
const FILES_PER_TASK: usize = 1024;
/// A message about a folder's contents names at most this many extensions.
const MAX_NAMED_EXTENSIONS: usize = 5;

/// What tells one version of a file from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileStamp {
    /// The size, the inode, and the ctime's seconds and nanoseconds.
    pub(crate) version: [i64; 4],
    /// Whether the path is a folder, which in a listing is a Zarr store.
    pub(super) is_store: bool,
    /// Whether the file has another path too, through a symbolic or a hard link.
    pub(super) is_linked: bool,
}

impl FileStamp {
    /// `None` if there is nothing at the path. A link that leads nowhere has a stamp.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let entry = path.symlink_metadata().ok()?;
        let is_linked = entry.is_symlink() || (entry.is_file() && entry.nlink() > 1);
        let target = if entry.is_symlink() { path.metadata().ok() } else { Some(entry) };
        let Some(file) = target else { return Some(Self { is_linked, ..Self::default() }) };
        let version = [file.len() as i64, file.ino() as i64, file.ctime(), file.ctime_nsec()];
        Some(Self { version, is_store: file.is_dir(), is_linked })
    }
}

/// Each path with its stamp. It uses no thread pool, whose other jobs may wait for the caller's lock.
pub(super) fn stamped(paths: Vec<PathBuf>) -> impl Iterator<Item = (PathBuf, Option<FileStamp>)> {
    let chunks: Vec<_> = paths.chunks(FILES_PER_TASK).collect();
    let stamps = map_concurrently(&chunks, |chunk| {
        chunk.iter().map(|path| FileStamp::of(path)).collect::<Vec<_>>()
    });
    paths.into_iter().zip(stamps.into_iter().flatten())
}

/// Whether a file is named as a raster's sidecar or a part of a Shapefile, and is no data of its own.
pub(super) fn is_companion_name(path: &Path) -> bool {
    let is_part = has_extension(&without_gz(path), companion_extensions(Path::new("any.shp")));
    (is_part || is_sidecar_name(&path.file_name().unwrap_or_default().to_string_lossy()))
        && !is_data_name(path)
}

/// A data file's path without its extension, which those of its sidecars start with.
pub(super) fn stem_path(file: &Path) -> PathBuf {
    without_gz(file).with_extension("")
}

/// One listing of a local folder, which tells whether the folder still has those files.
#[derive(Debug)]
pub(crate) struct FolderListing {
    watcher: Arc<FolderWatcher>,
    folder: PathBuf,
    is_wanted: fn(&Path) -> bool,
    /// A hash of the files' paths and stamps.
    state: blake3::Hash,
    /// The last version of the followed folder that had this listing. `u64::MAX` if it is not followed.
    version: AtomicU64,
}

impl FolderListing {
    /// Lists the wanted files in and below a folder, in order. Of a followed folder, it has only those
    /// that are finished, and does not read the disk. A file is its own listing. Blocks.
    pub(crate) fn of(
        watcher: &Arc<FolderWatcher>,
        folder: &Path,
        is_wanted: fn(&Path) -> bool,
    ) -> io::Result<(Self, Vec<(PathBuf, FileStamp)>)> {
        let (files, version, held_back) = if let Some(watched) = watcher.get(folder) {
            watched.with_tree(|tree| (tree.list(is_wanted), tree.version(), tree.held_back()))
        } else {
            let paths = if folder.is_file() && has_extension(folder, &["zip"]) {
                vec![folder.to_owned()]
            } else {
                find_files(folder, &watcher.store, is_wanted)?
            };
            let files = stamped(paths).map(|(path, stamp)| (path, stamp.unwrap_or_default()));
            (Ok(files.collect()), u64::MAX, 0)
        };
        let (files, mut hasher) = (files?, blake3::Hasher::new());
        // A listed file that turned out to have a writer was left out, and may come back unchanged.
        hasher.update(&held_back.to_le_bytes());
        for (path, stamp) in &files {
            hasher.update(path.as_os_str().as_encoded_bytes());
            hasher.update(bytemuck::bytes_of(&stamp.version));
        }
        let (watcher, folder, state) = (Arc::clone(watcher), folder.to_owned(), hasher.finalize());
        Ok((Self { watcher, folder, is_wanted, state, version: version.into() }, files))
    }

    /// Whether a listing would now differ. For a followed folder that costs nothing until it changes.
    pub(crate) fn has_changed(&self) -> bool {
        let followed = self.watcher.get(&self.folder);
        let version = followed.map(|watched| watched.version.load(Ordering::Relaxed));
        if version == Some(self.version.load(Ordering::Relaxed)) {
            return false;
        }
        match Self::of(&self.watcher, &self.folder, self.is_wanted) {
            Ok((now, _)) if now.state == self.state => {
                self.version.store(now.version.into_inner(), Ordering::Relaxed);
                false
            }
            _ => true,
        }
    }
}

/// What a folder holds, by extension, for the message that none of it is usable. Blocks.
pub(crate) fn describe_contents(folder: &Path, skipped: &Path, allowed: &AllowedPaths) -> String {
    let mut files = find_files(folder, skipped, |_| true).unwrap_or_default();
    let found = files.len();
    keep_allowed_folders(&mut files, allowed);
    let mut counts = BTreeMap::<String, usize>::new();
    for file in &files {
        let extension = file.extension().map(|extension| format!(".{}", extension.display()));
        *counts.entry(extension.unwrap_or_else(|| "with no extension".into())).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let named = counts.iter().take(MAX_NAMED_EXTENSIONS);
    let named: Vec<_> = named.map(|(extension, count)| format!("{count} {extension}")).collect();
    match (found, counts.len()) {
        (0, _) => "it is empty, or its files are hidden".into(),
        (_, 0) => "its files lie behind links that lead outside --allow".into(),
        (_, ..=MAX_NAMED_EXTENSIONS) => format!("its files are {}", named.join(", ")),
        _ => format!("its files are {} and others", named.join(", ")),
    }
}
