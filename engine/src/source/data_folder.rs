//! The parts of the data folder that sources write to: derived files and working copies.

use std::io;
use std::path::PathBuf;

use tempfile::TempDir;
use tilery_config::Quota;

/// The subfolder of files that can be rebuilt from a source, such as overviews.
pub(crate) const DERIVED: &str = "derived";
/// The subfolder of the demo's files.
pub(crate) const DEMO: &str = "demo";

/// Where the data folder is, and how much may be written to it.
#[derive(Clone, Debug)]
pub(crate) struct DataFolder {
    pub(crate) root: PathBuf,
    pub(crate) quota: Quota,
}

impl DataFolder {
    /// The path, without extension, of the files that are derived from a source.
    pub(crate) fn derived_stem(&self, name: &str) -> PathBuf {
        self.root.join(DERIVED).join(name)
    }

    /// A folder for working copies, which is removed when it is dropped or at the next start.
    pub(crate) fn temporary_folder(&self) -> io::Result<TempDir> {
        // A command may have no data folder.
        TempDir::new_in(self.root.join(DERIVED)).or_else(|_| TempDir::new())
    }
}
