//! Opens the files that hold no pixels but name other files: VRTs, STAC and MosaicJSON.
//!
//! Whoever wrote such a file chose what it names, so each link is checked against `--allow` like a
//! client's `url`. Only a file that the operator serves may also name those in and below its folder.

mod catalog;
mod reader;
mod search;
mod snapshot;
mod vrt;

use std::sync::Arc;

use tilery_config::AllowedPaths;
use tilery_decode::Source;
use tilery_geo::Crs;
use tilery_remote::{Location, Object};

pub(crate) use self::catalog::{CatalogUse, Version};
pub(crate) use self::reader::LinkReader;
use super::open::unreadable;
use super::remote::{Download, NamedBy};
use super::{FileOpener, FileSource};
use crate::Error;

/// A file with links, and what may be opened for them.
pub(super) struct Document {
    source: Arc<Source>,
    /// The URL or absolute path that relative links start from. An upload has none.
    base: Option<String>,
    /// Identifies this version of the file.
    identity: blake3::Hash,
    /// The remote file that `source` is a copy of.
    objects: Vec<Arc<Object>>,
    /// Opens what the file names.
    opener: FileOpener,
}

impl FileOpener {
    /// A local file, whose links stay within `allowed`.
    pub(super) fn local_document(&self, source: Arc<Source>, allowed: &AllowedPaths) -> Document {
        let mut hasher = blake3::Hasher::new();
        source.identify(&mut hasher);
        // As in GDAL, relative links start beside the file that a symbolic link leads to.
        let path = source.path().canonicalize().unwrap_or_else(|_| source.path().into());
        let opener = Self { allowed: allowed.and_subfolders(), ..self.for_links() };
        Document {
            base: Some(path.to_string_lossy().into()),
            source,
            identity: hasher.finalize(),
            objects: Vec::new(),
            opener,
        }
    }

    /// An upload with the hash of its content.
    pub(super) fn uploaded_document(&self, source: Arc<Source>, content: &str) -> Document {
        Document {
            source,
            base: None,
            identity: blake3::hash(content.as_bytes()),
            objects: Vec::new(),
            opener: self.for_links(),
        }
    }

    /// A remote file, or a copy of it.
    pub(super) fn remote_document(
        &self,
        (source, identity): (Arc<Source>, blake3::Hash),
        location: &Location,
        named_by: NamedBy,
    ) -> Document {
        let mut opener = self.for_links();
        if named_by == NamedBy::Operator {
            opener.remote.allowed = opener.remote.allowed.and(&location.sibling(""));
        }
        Document {
            source,
            base: Some(location.reveal().into()),
            identity,
            objects: Vec::new(),
            opener,
        }
    }

    /// The copy of a remote file.
    pub(super) fn downloaded_document(&self, download: &Download) -> Result<Document, Error> {
        let (source, object) =
            (Source::new(&download.path).map_err(unreadable)?, &download.objects[0]);
        let document =
            self.remote_document((source, object.identity()), object.location(), download.named_by);
        Ok(Document { objects: download.objects.clone(), ..document })
    }

    /// An opener of the files that a catalog or a VRT names, which never reads them as catalogs.
    pub(crate) fn for_links(&self) -> Self {
        Self { link_depth: self.link_depth + 1, ..self.clone() }
    }
}

impl Document {
    /// The raster of a VRT.
    pub(super) fn vrt(&self, crs: Option<Crs>) -> Result<FileSource, Error> {
        vrt::open(self, crs).map(FileSource::Raster)
    }
}

/// The error of a linked file, with its name.
fn of_link(href: &str, error: &Error) -> Error {
    let what =
        format!("\"{}\", which it names, cannot be read", tilery_catalogs::name_for_message(href));
    match error {
        Error::NotAllowed(cause) => Error::NotAllowed(format!("{what}: {cause}")),
        Error::TooLarge(cause) => Error::TooLarge(format!("{what}: {cause}")),
        other => other.behind(what),
    }
}
