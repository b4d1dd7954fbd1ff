//! Decides what happens to an orphan, an upload that no record refers to, in a folder or a bucket.
//!
//! A missing record proves nothing: the store may be a backup that was taken during a write, or one
//! that is half restored. So a file is deleted only if a tombstone or a newer record says so.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::layer::parse_record;

/// What cleanup does with a file in `sources/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CleanupAction {
    Keep,
    Delete,
    SetAside,
}

/// What a store's records and tombstones say about its uploads.
#[derive(Debug, Default)]
pub(super) struct UploadIndex {
    /// Uploads that a record refers to, with the layer's id.
    referenced: HashMap<String, String>,
    /// Uploads that were replaced, deleted or never accepted, with the layer's id.
    disposable: HashMap<String, String>,
    /// Ids of layers whose record is damaged.
    damaged: HashSet<String>,
    /// Ids of layers whose upload is missing.
    incomplete: HashSet<String>,
}

/// The field of a record that names the upload which it replaced.
#[derive(Deserialize)]
struct Replacement {
    replaces: String,
}

/// The name of the file in `disposable/` that marks a layer's upload as deletable.
pub(super) fn tombstone_name(file: &str, id: &str) -> String {
    format!("{file}@{id}")
}

/// The upload and the layer id in a tombstone's name.
pub(super) fn parse_tombstone(name: &str) -> Option<(&str, &str)> {
    name.split_once('@')
}

impl UploadIndex {
    pub(super) fn add_record(&mut self, id: &str, json: &[u8]) {
        let Ok(record) = parse_record(json) else {
            self.damaged.insert(id.into());
            return;
        };
        self.referenced.extend(record.upload().map(|file| (file.into(), id.into())));
        if let Ok(Replacement { replaces }) = serde_json::from_slice(json) {
            self.disposable.insert(replaces, id.into());
        }
    }

    pub(super) fn add_tombstone(&mut self, name: &str) {
        self.disposable.extend(parse_tombstone(name).map(|(file, id)| (file.into(), id.into())));
    }

    /// Returns the uploads that records refer to but that do not exist, and marks their layers incomplete.
    pub(super) fn find_missing(&mut self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let missing = self.referenced.iter().filter(|(file, _)| !exists(file));
        self.incomplete = missing.clone().map(|(_, id)| id.clone()).collect();
        missing.map(|(file, _)| file.clone()).collect()
    }

    pub(super) fn is_referenced(&self, file: &str) -> bool {
        self.referenced.contains_key(file)
    }

    /// Whether every record is valid and has its upload.
    pub(super) fn is_consistent(&self) -> bool {
        self.damaged.is_empty() && self.incomplete.is_empty()
    }

    pub(super) fn cleanup_action(&self, file: &str) -> CleanupAction {
        // If a layer's current upload is lost, its older one may be the only copy left.
        let is_intact = |id: &String| !self.damaged.contains(id) && !self.incomplete.contains(id);
        if self.is_referenced(file) {
            CleanupAction::Keep
        } else if self.disposable.get(file).is_some_and(is_intact) {
            CleanupAction::Delete
        } else if self.damaged.is_empty() {
            CleanupAction::SetAside
        } else {
            // A damaged record may refer to the file.
            CleanupAction::Keep
        }
    }
}

pub(super) fn log_set_aside(file: &str, outcome: Result<(), impl std::fmt::Display>) {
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

pub(super) fn log_restored(file: &str) {
    tracing::info!(file, "an upload that was set aside is back, because a record names it");
}
