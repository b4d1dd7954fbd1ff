//! Cleans up what interrupted writes left in the data folder. `orphans.rs` has the rules for uploads.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::durable::{UNFINISHED, sync_or_log};
use super::orphans::{CleanupAction, UploadIndex, log_restored, log_set_aside, tombstone_name};
use super::upload::is_upload_name;
use super::{DELETED, DISPOSABLE, LAYERS, SET_ASIDE, SOURCES, STYLES, Store};
use crate::Error;
use crate::layer::parse_record;
use crate::source::{DEMO, DERIVED};

const MAX_UNUSED_AGE: Duration = Duration::from_hours(7 * 24);
/// Length of the random suffix that the `tempfile` crate puts after [`UNFINISHED`].
const RANDOM_CHARACTERS: usize = 6;

impl Store {
    /// Restores, deletes or sets aside uploads, and removes unfinished files. Call it before opening
    /// layers.
    pub(crate) fn clean_up(&self) -> Result<(), Error> {
        let mut uploads = self.upload_index()?;
        for (name, path) in self.files(SET_ASIDE).unwrap_or_default() {
            if uploads.is_referenced(&name) && !self.source_path(&name).exists() {
                fs::rename(path, self.source_path(&name))?;
                log_restored(&name);
            }
        }
        uploads.find_missing(|file| self.source_path(file).exists());
        for (name, path) in self.files(SOURCES)? {
            match self.cleanup_action(&name, &uploads) {
                CleanupAction::Keep => {}
                CleanupAction::Delete => drop(fs::remove_file(path)),
                CleanupAction::SetAside => log_set_aside(&name, self.set_aside(&name)),
            }
        }
        // Tombstones go last, so that an interrupted cleanup can be repeated.
        for (_, tombstone) in self.files(DISPOSABLE).unwrap_or_default() {
            fs::remove_file(tombstone).ok();
        }
        self.remove_unfinished(&uploads)
    }

    /// Removes the tombstones of deleted layers whose uploads are now gone.
    pub(crate) fn remove_stale_tombstones(&self) {
        self.deleted.lock().retain(|(file, id)| {
            self.source_path(file).exists() || {
                fs::remove_file(self.tombstone_path(file, id)).ok();
                false
            }
        });
    }

    fn upload_index(&self) -> io::Result<UploadIndex> {
        if let Some(shared) = &self.shared {
            return Ok(shared.upload_index());
        }
        let mut uploads = UploadIndex::default();
        for (name, path) in self.files(LAYERS)? {
            let json = fs::read(path).unwrap_or_default();
            if let Some(id) = name.strip_prefix(DELETED) {
                let record = parse_record(&json).ok();
                let file = record.as_ref().and_then(|record| record.upload());
                file.iter().for_each(|file| uploads.add_tombstone(&tombstone_name(file, id)));
            } else if let Some(id) = name.strip_suffix(".json") {
                uploads.add_record(id, &json);
            }
        }
        let tombstones = self.files(DISPOSABLE).unwrap_or_default();
        tombstones.iter().for_each(|(name, _)| uploads.add_tombstone(name));
        Ok(uploads)
    }

    fn cleanup_action(&self, file: &str, uploads: &UploadIndex) -> CleanupAction {
        if self.shared.is_some() {
            // The local files are only copies of those in the bucket.
            return if uploads.is_referenced(file) {
                CleanupAction::Keep
            } else {
                CleanupAction::Delete
            };
        }
        match uploads.cleanup_action(file) {
            CleanupAction::Delete | CleanupAction::SetAside if self.records_were_missing => {
                CleanupAction::SetAside
            }
            // An unfinished upload was never accepted, but in an inconsistent backup it may be the
            // only copy.
            _ if file.starts_with(UNFINISHED) && uploads.is_consistent() => CleanupAction::Delete,
            action => action,
        }
    }

    fn set_aside(&self, file: &str) -> io::Result<()> {
        let folder = self.root().join(SET_ASIDE);
        let path = folder.join(file);
        if path.exists() {
            return Err(io::Error::other("another file of its name is there already"));
        }
        fs::create_dir_all(folder)?;
        fs::rename(self.source_path(file), &path).map(|()| sync_or_log(&path))
    }

    fn remove_unfinished(&self, uploads: &UploadIndex) -> Result<(), Error> {
        let is_gone = |file: &str| {
            let paths = [self.source_path(file), self.root().join(SET_ASIDE).join(file)];
            !uploads.is_referenced(file) && !paths.iter().any(|path| path.exists())
        };
        for (name, path) in [self.files(LAYERS)?, self.files(STYLES)?].concat() {
            if let Some(id) = name.strip_prefix(DELETED).filter(|id| self.record(id).is_none()) {
                self.remove_appearance(id).ok();
            }
            name.starts_with(UNFINISHED).then(|| fs::remove_file(path));
        }
        for (name, path) in self.files(DERIVED)? {
            let is_orphan = || is_upload_name(stem(&name)) && is_gone(stem(&name));
            if name.starts_with(UNFINISHED) || self.is_outdated(&name) || is_orphan() {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
            }
        }
        // The top of the data folder may also hold the user's files, so the name must match exactly.
        for (name, path) in ["", DEMO].into_iter().flat_map(|folder| self.files(folder)).flatten() {
            let is_ours = name.strip_prefix(UNFINISHED).is_some_and(|rest| {
                rest.len() == RANDOM_CHARACTERS
                    && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
            });
            is_ours.then(|| fs::remove_file(path));
        }
        Ok(())
    }

    /// Removes old derived files that belong to none of `stems`. Recent ones stay, since the next
    /// start may serve their source again.
    pub(crate) fn clean_up_derived(&self, stems: &HashSet<&Path>) -> Result<(), Error> {
        for (name, path) in self.files(DERIVED)? {
            let age =
                path.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            if !stems.contains(self.folder.derived_stem(stem(&name)).as_path())
                && age.is_some_and(|age| age > MAX_UNUSED_AGE)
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
