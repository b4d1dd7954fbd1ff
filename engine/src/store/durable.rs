//! Atomic file changes: after a crash or a power cut, each is either complete or absent.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// The prefix of every unfinished file's name. No layer id or upload starts with a dot.
pub const UNFINISHED: &str = ".tmp";

/// Replaces a file atomically and syncs it. On error the file is unchanged.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_or_log(path);
    Ok(())
}

/// Removes a file and syncs its folder. A missing file is not an error.
pub(super) fn remove_durably(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map(|()| sync_or_log(path)),
    }
}

/// Syncs the folder after a rename or a removal. A failure is only logged: the change is already visible.
pub(super) fn sync_or_log(path: &Path) {
    if let Err(error) = sync_folder_of(path) {
        tracing::error!(file = %path.display(), "a change may not last through a power cut: {error}");
    }
}

/// Syncs the parent folder, without which a rename may not survive a power cut.
pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(path.parent().unwrap_or(path)) {
        // The parent of the data folder may be unreadable.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}
