//! Changes to files that a crash or a power cut leaves done or not done.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// How every unfinished file's name starts. No id or source starts with a dot.
pub const UNFINISHED: &str = ".tmp";

/// An error means that nothing has changed.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    confirm(path);
    Ok(())
}

/// A file that is not there counts as removed.
pub(crate) fn remove_durably(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map(|()| confirm(path)),
    }
}

/// Makes a change of name last. It has been made and can be seen, so a failure is no refusal.
pub(crate) fn confirm(path: &Path) {
    if let Err(error) = sync_folder_of(path) {
        tracing::error!(file = %path.display(), "a change may not last through a power cut: {error}");
    }
}

/// A rename lasts through a power cut only once its folder is synchronised.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(path.parent().unwrap_or(path)) {
        // The data folder's own parent may be closed to us.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}
