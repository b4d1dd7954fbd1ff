//! The definitions of single-file layers, whose format decides their kind.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_postgis::is_database_url;

use super::TableLayer;
use super::archive::ArchiveLayer;
use super::plain_table::PlainTableLayer;
use super::raster::RasterLayer;
use super::record::{LayerDefinition, OpenContext};
use super::source::SharedSource;
use super::vector::VectorFileLayer;
use crate::Error;
use crate::source::{FileSource, RasterSource, UploadedFile};

/// A file that is named by its path or URL, or a table of a database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceDefinition {
    pub(crate) url: String,
}

impl LayerDefinition for SourceDefinition {
    fn url(&self) -> Option<&str> {
        Some(&self.url)
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let (files, url) = (context.files, &self.url);
        if is_database_url(url) {
            let (table, _) = files.named_table(&files.database_address(url)?, context.options)?;
            return Ok(layer_source(table));
        }
        files.open(url, context.options).map(layer_source)
    }
}

impl LayerDefinition for UploadedFile {
    fn names_files(&self) -> bool {
        self.has_links
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        (context.upload)(self).map(layer_source)
    }
}

/// Wraps a file in the kind of layer source that suits its format.
pub(crate) fn layer_source(file: FileSource) -> SharedSource {
    match file {
        FileSource::Raster(dataset) => Arc::new(RasterLayer(RasterSource::of_named_file(dataset))),
        FileSource::Scenes(scenes) => Arc::new(RasterLayer(scenes)),
        FileSource::Vector(vectors) => Arc::new(VectorFileLayer(vectors)),
        FileSource::Table(table) => Arc::new(TableLayer::new(table)),
        FileSource::Rows(rows) => Arc::new(PlainTableLayer(rows)),
        FileSource::Archive(archive) => Arc::new(ArchiveLayer(archive)),
    }
}
