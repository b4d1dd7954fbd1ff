//! The catalog's entry for one layer id.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use tilery_config::without_secrets;
use tilery_postgis::is_database_url;
use tilery_remote::Location;

use super::background_open::BackgroundOpen;
use super::declaration::Declaration;
use super::in_place::InPlace;
use super::style_file::StyleFile;
use crate::Error;
use crate::layer::{Content, Layer, Rank, Record};
use crate::source::{LayerOptions, is_remote, is_repointed, local_path};

/// A mosaic of more files than this is compared with the disk less often than once a second.
const FILES_CHECKED_PER_SECOND: u64 = 500;
/// Even the largest is compared as often as one of this many files.
const MAX_CHECKED_FILES: usize = 100_000;

#[derive(Clone, Debug)]
pub(super) enum Origin {
    InPlace(InPlace),
    /// A layer in the store, with its record unless that is damaged.
    Stored(Option<Record>),
    Declared(Arc<Declaration>),
}

impl Origin {
    /// The definition, unless this is a data file in place or a damaged record.
    pub(super) fn record(&self) -> Option<&Record> {
        match self {
            Self::InPlace(file) => file.record(),
            Self::Stored(record) => record.as_ref(),
            Self::Declared(declaration) => Some(&declaration.record),
        }
    }

    /// The MapLibre style, if this is a file in place that holds one.
    pub(super) fn style_file(&self) -> Option<&StyleFile> {
        if let Self::InPlace(file) = self { file.style.as_deref() } else { None }
    }

    /// The origin as a layer's description names it.
    fn name(&self) -> &'static str {
        match self {
            Self::InPlace(_) => "in_place",
            Self::Stored(_) => "stored",
            Self::Declared(_) => "declared",
        }
    }

    /// Whether the origin is a remote file or prefix.
    pub(super) fn has_url(&self) -> bool {
        match self {
            Self::InPlace(file) => file.is_remote(),
            _ => self
                .record()
                .and_then(|record| record.content.definition().url())
                .is_some_and(is_remote),
        }
    }

    /// Whether the origin is an upload that names other files, which may be remote or may change.
    pub(super) fn is_upload_with_links(&self) -> bool {
        let Self::Stored(Some(record)) = self else { return false };
        matches!(&record.content, Content::Upload(upload) if upload.has_links)
    }

    /// The host or bucket of a remote file or prefix, or the address of a database.
    pub(super) fn host(&self) -> Option<String> {
        match self {
            Self::InPlace(file) if let Some(table) = &file.in_database => Some(table.0.to_string()),
            Self::InPlace(file) => file.location.as_ref().map(Location::origin),
            _ => match self.record()?.content.definition().url()? {
                url if is_database_url(url) => Some(without_secrets(url)),
                url => Some(Location::parse(url).ok()?.origin()),
            },
        }
    }

    pub(super) fn options(&self) -> LayerOptions {
        match self {
            Self::InPlace(file) => file.options(),
            _ => self.record().map(|record| record.options.clone()).unwrap_or_default(),
        }
    }
}

/// Where a layer comes from, which decides what clients may change.
#[derive(Debug, Default, serde::Serialize, utoipa::ToSchema)]
pub struct Lineage {
    /// `stored`, `in_place`, or `declared` in the settings file. An unsaved stack or overlay has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<&'static str>,
    /// The ids of the layers that it is made of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    members: Vec<String>,
}

/// The absolute path of the local file or folder that a definition names.
pub(super) fn local_path_of(record: &Record) -> Option<PathBuf> {
    let url = record.content.definition().url().filter(|url| !is_remote(url))?;
    std::path::absolute(local_path(url)).ok()
}

/// A layer, or why it cannot be opened. A broken layer keeps its entry, to be replaced or deleted.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) origin: Origin,
    pub(super) layer: Result<Arc<Layer>, Error>,
    /// When the files were last checked for changes, in Unix seconds.
    pub(super) checked: Arc<AtomicU64>,
    /// The background open whose result will replace this entry, if the source is remote.
    pub(super) opening: Arc<BackgroundOpen>,
}

impl Entry {
    pub(super) fn new(origin: Origin, layer: Result<Arc<Layer>, Error>) -> Self {
        Self { origin, layer, checked: Arc::default(), opening: Arc::default() }
    }

    /// Whether the source is a local file or folder outside the store, or may name some.
    pub(super) fn is_external(&self) -> bool {
        match &self.origin {
            Origin::InPlace(file) => !file.is_remote(),
            Origin::Stored(_) | Origin::Declared(_) => {
                self.origin.is_upload_with_links()
                    || self.content().is_some_and(|content| content.definition().is_refreshed())
            }
        }
    }

    /// Whether it is time to check the files for changes. Only one caller per interval gets `true`.
    pub(super) fn needs_check(&self) -> bool {
        let rasters = self.layer.as_ref().ok().and_then(|layer| layer.source.rasters());
        let pause = 1 + rasters.map_or(0, |rasters| {
            rasters.file_count().min(MAX_CHECKED_FILES) as u64 / FILES_CHECKED_PER_SECOND
        });
        let second = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        let renew = |last: u64| (last.abs_diff(second) >= pause).then_some(second);
        self.checked.fetch_update(Ordering::Relaxed, Ordering::Relaxed, renew).is_ok()
            || rasters.is_some_and(|rasters| rasters.is_known_stale())
    }

    /// Whether the check takes too long for a request to wait, and no change is known yet.
    pub(super) fn is_checked_in_background(&self) -> bool {
        let rasters = self.layer.as_ref().ok().and_then(|layer| layer.source.rasters());
        rasters.is_some_and(|rasters| {
            rasters.file_count() as u64 >= FILES_CHECKED_PER_SECOND && !rasters.is_known_stale()
        })
    }

    /// Whether an external source has changed or is broken, and so should be reopened. Reads the disk.
    pub(super) fn is_stale(&self) -> bool {
        let is_current = |layer: &Arc<Layer>| match (self.content(), layer.source_path()) {
            (Some(Content::Source(source)), Ok(opened)) if is_repointed(&source.url, opened) => {
                false
            }
            _ => !layer.source.has_changed(),
        };
        self.origin.style_file().is_some_and(|style| style.source.has_changed())
            || (self.is_external() && !self.layer.as_ref().is_ok_and(is_current))
    }

    pub(super) fn content(&self) -> Option<&Content> {
        self.origin.record().map(|record| &record.content)
    }

    /// The absolute path of the local file or folder that the definition names.
    pub(super) fn local_path(&self) -> Option<PathBuf> {
        local_path_of(self.origin.record()?)
    }

    /// The ids of the layers that this one is made of.
    pub(super) fn members(&self) -> Vec<&str> {
        self.content().map_or_else(Vec::new, |content| content.definition().members())
    }

    pub(super) fn lineage(&self) -> Lineage {
        let members = self.members().into_iter().map(str::to_owned).collect();
        Lineage { origin: Some(self.origin.name()), members }
    }

    pub(super) fn rank(&self) -> Rank {
        self.content().map_or(Rank::File, |content| content.definition().rank())
    }
}
