//! Decides what becomes of an uploaded file that no record names, in a folder and in a bucket alike.
//!
//! A missing record proves nothing: the store may be a copy that was taken during a write, or one
//! that is half restored. So a file is deleted only on evidence that Tilery itself wrote.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::layer::parse_record;

/// What to do with a file in `sources/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Keep,
    Delete,
    SetAside,
}

/// What a store's records and notes say about its uploads.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// The layer that each upload in use belongs to.
    named: HashMap<String, String>,
    /// The layer of each upload that was replaced, deleted or never accepted.
    disposable: HashMap<String, String>,
    /// Layers whose record is damaged.
    damaged: HashSet<String>,
    /// Layers whose record names a file that is absent.
    incomplete: HashSet<String>,
}

/// The member of a record that names the upload which it took the place of.
#[derive(Deserialize)]
struct Replacement {
    replaces: String,
}

/// The name of the empty file in `disposable/` that says that a layer has no use for an upload.
pub(crate) fn note_name(file: &str, id: &str) -> String {
    format!("{file}@{id}")
}

/// The upload and the layer that a note is about.
pub(crate) fn read_note(name: &str) -> Option<(&str, &str)> {
    name.split_once('@')
}

impl Evidence {
    pub(crate) fn add_record(&mut self, id: &str, json: &[u8]) {
        let Ok(record) = parse_record(json) else {
            self.damaged.insert(id.into());
            return;
        };
        self.named.extend(record.upload().map(|file| (file.into(), id.into())));
        if let Ok(Replacement { replaces }) = serde_json::from_slice(json) {
            self.disposable.insert(replaces, id.into());
        }
    }

    pub(crate) fn add_note(&mut self, name: &str) {
        self.disposable.extend(read_note(name).map(|(file, id)| (file.into(), id.into())));
    }

    /// Compares the records with the files that exist, and returns those that are lacking.
    pub(crate) fn find_missing(&mut self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let missing = self.named.iter().filter(|(file, _)| !exists(file));
        self.incomplete = missing.clone().map(|(_, id)| id.clone()).collect();
        missing.map(|(file, _)| file.clone()).collect()
    }

    pub(crate) fn is_named(&self, file: &str) -> bool {
        self.named.contains_key(file)
    }

    /// Whether no record is damaged, and none lacks its file.
    pub(crate) fn is_consistent(&self) -> bool {
        self.damaged.is_empty() && self.incomplete.is_empty()
    }

    pub(crate) fn fate(&self, file: &str) -> Fate {
        // The other version of a layer that lacks its file may be the only one that is left.
        let is_whole = |id: &String| !self.damaged.contains(id) && !self.incomplete.contains(id);
        if self.is_named(file) {
            Fate::Keep
        } else if self.disposable.get(file).is_some_and(is_whole) {
            Fate::Delete
        } else if self.damaged.is_empty() {
            Fate::SetAside
        } else {
            // A damaged record may name it.
            Fate::Keep
        }
    }
}

pub(crate) fn log_set_aside(file: &str, outcome: Result<(), impl std::fmt::Display>) {
    match outcome {
        Ok(()) => tracing::warn!(
            file,
            "no layer names this upload, so it is set aside in the store's set-aside/ folder; \
             it comes back if its record does"
        ),
        Err(error) => {
            tracing::warn!(file, "no layer names this upload, and it cannot be set aside: {error}");
        }
    }
}

pub(crate) fn log_return(file: &str) {
    tracing::info!(file, "an upload that was set aside is back, because a record names it");
}
