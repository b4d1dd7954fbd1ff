//! A layer as it is served.

mod composite;
pub(crate) mod definition;
mod record;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use tilery_decode::DecodeError;

pub use self::composite::operation_names;
pub(crate) use self::composite::{Member, Overlay};
pub use self::definition::Definition;
pub use self::record::LayerOptions;
pub(crate) use self::record::{Content, Record, Stacked, parse_record};
use crate::Error;
use crate::source::{Dataset, RasterSource, TileArchive, VectorSource, Watch};
use crate::style::{Parameters, StyleCache};

/// What a layer shows.
#[derive(Clone, Debug)]
pub(crate) enum LayerSource {
    Raster(Arc<RasterSource>),
    Vector(Arc<VectorSource>),
    /// From the bottom up.
    Stack(Arc<[Member]>),
    Overlay(Arc<Overlay>),
    Archive(Arc<TileArchive>),
}

impl LayerSource {
    /// Its kind, for messages.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Raster(_) => "a raster",
            Self::Vector(_) => "a vector layer",
            Self::Stack(_) => "a stack",
            Self::Archive(_) => "an archive of finished tiles",
            Self::Overlay(overlay) if overlay.left.has_features() => "an overlay of vector layers",
            Self::Overlay(_) => "an overlay of a raster",
        }
    }

    /// How many features its styles may have an entry for.
    pub(crate) fn feature_count(&self) -> usize {
        let members = self.members().into_iter().map(|layer| layer.data.feature_count());
        self.vectors().map_or(members.sum(), |vectors| vectors.shapes.len())
    }

    pub(crate) fn rasters(&self) -> Option<&Arc<RasterSource>> {
        if let Self::Raster(rasters) = self { Some(rasters) } else { None }
    }

    pub(crate) fn vectors(&self) -> Option<&Arc<VectorSource>> {
        if let Self::Vector(vectors) = self { Some(vectors) } else { None }
    }

    /// Its file, if it is a raster and no mosaic.
    pub(crate) fn lone_raster(&self) -> Option<&Arc<Dataset>> {
        self.rasters().filter(|rasters| !rasters.is_mosaic).map(|rasters| &rasters.datasets[0])
    }

    /// Its remote files, and those of the layers that it is made of.
    pub(crate) fn watches(&self) -> Vec<&Watch> {
        let own = match self {
            Self::Raster(own) => Some(&own.watch),
            Self::Vector(own) => Some(&own.watch),
            Self::Archive(own) => Some(&own.watch),
            Self::Stack(_) | Self::Overlay(_) => None,
        };
        let below = self.members().into_iter().flat_map(|layer| layer.data.watches());
        own.filter(|own| !own.is_empty()).into_iter().chain(below).collect()
    }

    /// Whether any of its own files is no longer the one that was read.
    pub(crate) fn has_changed(&self) -> bool {
        match self {
            Self::Raster(rasters) => rasters.has_changed(),
            Self::Vector(vectors) => vectors.has_changed(),
            Self::Archive(archive) => archive.has_changed(),
            Self::Stack(_) | Self::Overlay(_) => false,
        }
    }

    /// Removes an upload, once no request reads it any more.
    pub(crate) fn discard(&self) {
        match self {
            Self::Raster(rasters) => rasters.datasets[0].discard(),
            Self::Vector(vectors) => vectors.sources[0].delete_when_unused(),
            Self::Archive(own) => own.source.iter().for_each(|own| own.delete_when_unused()),
            Self::Stack(_) | Self::Overlay(_) => {}
        }
    }
}

/// A layer. Replacing or restyling it makes a new one, so a request sees one version throughout.
#[derive(Debug)]
pub struct Layer {
    pub(crate) id: String,
    /// The path that its routes are under.
    pub(crate) address: String,
    pub(crate) options: LayerOptions,
    pub(crate) data: LayerSource,
    /// The saved style, used for each parameter that a request leaves out.
    pub(crate) style: Parameters,
    pub(crate) styles: StyleCache,
}

impl Layer {
    /// With no saved style.
    pub(crate) fn new(id: &str, options: LayerOptions, data: LayerSource) -> Self {
        let (style, styles) = Default::default();
        Self { id: id.into(), address: format!("/layers/{id}"), options, data, style, styles }
    }

    /// The file behind it.
    pub fn source_path(&self) -> Result<&Path, Error> {
        match &self.data {
            LayerSource::Vector(vectors) => Ok(vectors.sources[0].path()),
            LayerSource::Archive(archive) => Ok(&archive.path),
            LayerSource::Raster(rasters) if !rasters.is_mosaic => {
                Ok(rasters.first().source().path())
            }
            _ => Err(Error::NotFound(format!(
                "\"{}\" is a mosaic, a stack or an overlay, and has no one source file",
                self.id
            ))),
        }
    }

    /// Opens the local file behind it, unless another has taken its place since it was checked. It blocks.
    pub fn open_source(&self) -> Result<File, Error> {
        self.source_path()?;
        let source = match &self.data {
            LayerSource::Vector(vectors) => vectors.sources.first(),
            LayerSource::Archive(archive) => archive.source.as_ref(),
            other => other.lone_raster().map(|dataset| dataset.original.source()),
        };
        let opened = source.ok_or(DecodeError::Changed).and_then(|source| source.open_local());
        opened
            .map_err(|error| Error::Unusable(format!("the layer's file cannot be opened: {error}")))
    }

    /// A name to save that file under.
    pub fn source_name(&self) -> String {
        let extension = match &self.data {
            LayerSource::Archive(own) => own.archive.container().name(),
            other => other.vectors().map_or("tif", |vectors| vectors.extension),
        };
        format!("{}.{extension}", self.id)
    }

    /// Whether it is a vector layer, or an overlay of two.
    pub fn has_features(&self) -> bool {
        match &self.data {
            LayerSource::Overlay(overlay) => overlay.left.has_features(),
            other => other.vectors().is_some(),
        }
    }

    /// Its saved style.
    pub fn style(&self) -> serde_json::Value {
        self.style.to_json()
    }

    /// Its features, which `what` needs.
    pub(crate) fn vectors(&self, what: &str) -> Result<&Arc<VectorSource>, Error> {
        self.data.vectors().ok_or_else(|| {
            Error::BadParameter(format!(
                "\"{}\" is {}, and {what} needs a vector layer",
                self.id,
                self.data.kind()
            ))
        })
    }
}
