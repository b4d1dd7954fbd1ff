//! Removes what interrupted writes left in the data folder.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use super::store::{DELETED, DEMO, DERIVED, FOLDERS, LAYERS, SOURCES, Store};
use super::upload::is_upload_name;
use crate::Error;
use crate::durable::UNFINISHED;

const UNUSED_LIFE: Duration = Duration::from_hours(7 * 24);
/// What the `tempfile` crate puts after [`UNFINISHED`].
const RANDOM_CHARACTERS: usize = 6;

impl Store {
    /// `sources` are the files that records name, if all are known.
    pub(super) fn sweep(&self, sources: Option<&HashSet<&str>>) -> Result<(), Error> {
        let is_orphan = |name: &str| sources.is_some_and(|sources| !sources.contains(name));
        for folder in FOLDERS {
            for (name, path) in self.files(folder)? {
                let deleted = name.strip_prefix(DELETED).filter(|_| folder == LAYERS);
                if let Some(id) = deleted.filter(|id| self.record(id).is_none()) {
                    self.remove_style(id).ok();
                }
                let is_left = name.starts_with(UNFINISHED)
                    || (folder == SOURCES && is_orphan(&name))
                    || (folder == DERIVED && is_upload_name(stem(&name)) && is_orphan(stem(&name)));
                if is_left && fs::remove_file(&path).is_err() && folder == DERIVED {
                    fs::remove_dir_all(path).ok();
                }
            }
        }
        // The data folder itself may hold its owner's files too.
        for (name, path) in ["", DEMO].into_iter().flat_map(|own| self.files(own)).flatten() {
            let is_ours = name.strip_prefix(UNFINISHED).is_some_and(|rest| {
                rest.len() == RANDOM_CHARACTERS
                    && rest.bytes().all(|own| own.is_ascii_alphanumeric())
            });
            is_ours.then(|| fs::remove_file(path));
        }
        Ok(())
    }

    /// Removes old derived files that belong to none of `stems`. Newer ones stay, since the next
    /// start may serve their source again.
    pub(super) fn sweep_derived(&self, stems: &HashSet<&Path>) -> Result<(), Error> {
        for (name, path) in self.files(DERIVED)? {
            let age = path.metadata().ok().and_then(|own| own.modified().ok()?.elapsed().ok());
            if !stems.contains(self.derived_stem(stem(&name)).as_path())
                && age.is_some_and(|age| age > UNUSED_LIFE)
            {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}
