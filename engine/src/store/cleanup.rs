//! Cleans up what interrupted writes left in the data folder. `orphans.rs` has the rules for uploads.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::durable::{UNFINISHED, confirm};
use super::orphans::{Evidence, Fate, log_return, log_set_aside, note_name};
use super::upload::is_upload_name;
use super::{DELETED, DISPOSABLE, LAYERS, SET_ASIDE, SOURCES, STYLES, Store};
use crate::Error;
use crate::layer::parse_record;
use crate::source::{DEMO, DERIVED};

const UNUSED_LIFE: Duration = Duration::from_hours(7 * 24);
/// Length of the random suffix that the `tempfile` crate puts after [`UNFINISHED`].
const RANDOM_CHARACTERS: usize = 6;

impl Store {
    /// Restores, deletes or sets aside uploads, and removes unfinished files. Call it before opening
    /// layers.
    pub(crate) fn sweep(&self) -> Result<(), Error> {
        let mut evidence = self.evidence()?;
        for (name, path) in self.files(SET_ASIDE).unwrap_or_default() {
            if evidence.is_named(&name) && !self.source_path(&name).exists() {
                fs::rename(path, self.source_path(&name))?;
                log_return(&name);
            }
        }
        evidence.find_missing(|file| self.source_path(file).exists());
        for (name, path) in self.files(SOURCES)? {
            match self.fate(&name, &evidence) {
                Fate::Keep => {}
                Fate::Delete => drop(fs::remove_file(path)),
                Fate::SetAside => log_set_aside(&name, self.set_aside(&name)),
            }
        }
        // Tombstones go last, so that an interrupted cleanup can be repeated.
        for (_, note) in self.files(DISPOSABLE).unwrap_or_default() {
            fs::remove_file(note).ok();
        }
        self.remove_unfinished(&evidence)
    }

    /// Removes the tombstones of deleted layers whose uploads are now gone.
    pub(crate) fn remove_spent_notes(&self) {
        self.deleted.lock().retain(|(file, id)| {
            self.source_path(file).exists() || {
                fs::remove_file(self.note_path(file, id)).ok();
                false
            }
        });
    }

    fn evidence(&self) -> io::Result<Evidence> {
        if let Some(shared) = &self.shared {
            return Ok(shared.evidence());
        }
        let mut evidence = Evidence::default();
        for (name, path) in self.files(LAYERS)? {
            let json = fs::read(path).unwrap_or_default();
            if let Some(id) = name.strip_prefix(DELETED) {
                let record = parse_record(&json).ok();
                let file = record.as_ref().and_then(|record| record.upload());
                file.iter().for_each(|file| evidence.add_note(&note_name(file, id)));
            } else if let Some(id) = name.strip_suffix(".json") {
                evidence.add_record(id, &json);
            }
        }
        let notes = self.files(DISPOSABLE).unwrap_or_default();
        notes.iter().for_each(|(name, _)| evidence.add_note(name));
        Ok(evidence)
    }

    fn fate(&self, file: &str, evidence: &Evidence) -> Fate {
        if self.shared.is_some() {
            // The local files are only copies of those in the bucket.
            return if evidence.is_named(file) { Fate::Keep } else { Fate::Delete };
        }
        match evidence.fate(file) {
            Fate::Delete | Fate::SetAside if self.lacked_records => Fate::SetAside,
            // An unfinished upload was never accepted, but in an inconsistent backup it may be the
            // only copy.
            _ if file.starts_with(UNFINISHED) && evidence.is_consistent() => Fate::Delete,
            fate => fate,
        }
    }

    fn set_aside(&self, file: &str) -> io::Result<()> {
        let folder = self.root().join(SET_ASIDE);
        let path = folder.join(file);
        if path.exists() {
            return Err(io::Error::other("another file of its name is there already"));
        }
        fs::create_dir_all(folder)?;
        fs::rename(self.source_path(file), &path).map(|()| confirm(&path))
    }

    fn remove_unfinished(&self, evidence: &Evidence) -> Result<(), Error> {
        let is_gone = |file: &str| {
            let places = [self.source_path(file), self.root().join(SET_ASIDE).join(file)];
            !evidence.is_named(file) && !places.iter().any(|path| path.exists())
        };
        for folder in [LAYERS, STYLES, DERIVED] {
            for (name, path) in self.files(folder)? {
                let deleted = name.strip_prefix(DELETED).filter(|_| folder == LAYERS);
                if let Some(id) = deleted.filter(|id| self.record(id).is_none()) {
                    self.remove_style(id).ok();
                }
                let is_left = name.starts_with(UNFINISHED)
                    || (folder == DERIVED && self.is_outdated(&name))
                    || (folder == DERIVED && is_upload_name(stem(&name)) && is_gone(stem(&name)));
                if is_left && fs::remove_file(&path).is_err() && folder == DERIVED {
                    fs::remove_dir_all(path).ok();
                }
            }
        }
        // The top of the data folder may also hold the user's files, so the name must match exactly.
        for (name, path) in ["", DEMO].into_iter().flat_map(|own| self.files(own)).flatten() {
            let is_ours = name.strip_prefix(UNFINISHED).is_some_and(|rest| {
                rest.len() == RANDOM_CHARACTERS
                    && rest.bytes().all(|own| own.is_ascii_alphanumeric())
            });
            is_ours.then(|| fs::remove_file(path));
        }
        Ok(())
    }

    /// Removes old derived files that belong to none of `stems`. Recent ones stay, since the next
    /// start may serve their source again.
    pub(crate) fn sweep_derived(&self, stems: &HashSet<&Path>) -> Result<(), Error> {
        for (name, path) in self.files(DERIVED)? {
            let age = path.metadata().ok().and_then(|own| own.modified().ok()?.elapsed().ok());
            if !stems.contains(self.folder.derived_stem(stem(&name)).as_path())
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
