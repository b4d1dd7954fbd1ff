//! A stored layer's record, and how a definition is opened.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Layer;
use super::definition::Content;
use super::source::SharedSource;
use crate::Error;
use crate::source::{FileOpener, FileSource, LayerOptions, UploadedFile, is_remote};

/// The stored form of one kind of layer.
pub(crate) trait LayerDefinition {
    /// The path or URL that the definition names, if any.
    fn url(&self) -> Option<&str> {
        None
    }

    /// Whether requests compare the layer's files with the disk, and open it again if they differ.
    fn is_refreshed(&self) -> bool {
        self.url().is_some_and(|url| !is_remote(url))
    }

    /// Whether the layer reads anything that its writer names by a path or a URL.
    fn names_files(&self) -> bool {
        self.url().is_some()
    }

    /// The ids of the member layers.
    fn members(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The rank, which decides what kinds of layer may be members.
    fn rank(&self) -> Rank {
        Rank::File
    }

    /// Opens the source. Blocks.
    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error>;
}

/// The level of a layer's composition. Members must have a lower rank, which rules out cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    File,
    Mosaic,
    Bands,
    Join,
    Summary,
    Overlay,
    Map,
    Stack,
}

impl Rank {
    /// The ranks of layers that have members, lowest first.
    pub(crate) const COMPOSITE: [Self; 7] = [
        Self::Mosaic,
        Self::Bands,
        Self::Join,
        Self::Summary,
        Self::Overlay,
        Self::Map,
        Self::Stack,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Mosaic => "mosaic",
            Self::Bands => "Bands layer",
            Self::Join => "join",
            Self::Summary => "summary",
            Self::Overlay => "overlay",
            Self::Map => "map",
            Self::Stack => "stack",
        }
    }

    /// Whether a layer of this rank may be a member of `parent`. Any rank fits `None`.
    pub(crate) fn fits_in(self, parent: Option<Self>) -> bool {
        parent.is_none_or(|parent| self < parent)
    }
}

/// What a definition needs in order to be opened.
pub(crate) struct OpenContext<'a> {
    pub(crate) files: &'a FileOpener,
    pub(crate) options: &'a LayerOptions,
    /// Looks up a member layer by id.
    pub(crate) member: &'a dyn Fn(&str) -> Result<Arc<Layer>, Error>,
    /// Opens an upload in the store.
    pub(crate) upload: &'a dyn Fn(&UploadedFile) -> Result<FileSource, Error>,
}

/// A stored layer, as its file in `layers/` has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) content: Content,
    #[serde(flatten)]
    pub(crate) options: LayerOptions,
}

impl Record {
    /// The file name in `sources/`, if the layer is an upload.
    pub(crate) fn upload(&self) -> Option<&str> {
        if let Content::Upload(upload) = &self.content { Some(&upload.file) } else { None }
    }
}

pub(crate) fn parse_record(json: &[u8]) -> Result<Record, Error> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Unusable(format!("its stored record is damaged: {error}")))
}
