//! Exports the features of a vector layer or an overlay as a file.

use std::io::{self, Write};
use std::sync::Arc;

use tilery_geo::{Bounds, Crs};
use tilery_rasterize::Geometry;
use tilery_vector::{Properties, Shapes, to_degrees, touches, write_flatgeobuf, write_geojson};

use super::TableExport;
use crate::Error;
use crate::features::OverlayExecutor;
use crate::metrics::Backend;
use crate::params::Parameters;
use crate::source::{FilterMask, ShownFields, VectorSource};
use crate::threads::blocking;

/// A format that features are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureFormat {
    /// GeoJSON, in WGS 84.
    GeoJson,
    /// FlatGeobuf, in the layer's CRS.
    FlatGeobuf,
}

impl FeatureFormat {
    /// The format's media type.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::GeoJson => "application/geo+json",
            Self::FlatGeobuf => "application/flatgeobuf",
        }
    }
}

/// The features that a request has selected, ready to be written.
#[derive(Debug)]
pub enum Export {
    /// Features in memory.
    Selected(Selection),
    /// Features that are read from a table as they are written.
    Streamed(TableExport),
}

impl Export {
    /// For an overlay or a dissolve, how many features of each side had invalid polygons, and the
    /// back end that computed it.
    pub fn repaired(&self) -> Option<([usize; 2], Backend)> {
        let Self::Selected(selection) = self else { return None };
        Some((selection.repaired?, selection.backend))
    }

    /// Writes the features, in the order of their source. Blocks.
    pub fn write(&self, format: FeatureFormat, out: impl Write + Send) -> io::Result<()> {
        match self {
            Self::Selected(selection) => selection.write(format, out),
            Self::Streamed(export) => export.write(format, out),
        }
    }
}

/// Some of the features of a layer in memory.
#[derive(Debug)]
pub struct Selection {
    pub(crate) vectors: Arc<VectorSource>,
    pub(crate) name: String,
    pub(crate) features: Vec<usize>,
    fields: ShownFields,
    /// For an overlay or a dissolve, how many features of each side had invalid polygons.
    pub(crate) repaired: Option<[usize; 2]>,
    /// The back end that computed an overlay.
    backend: Backend,
}

/// FlatGeobuf has no feature ids, so the key becomes a column.
pub(super) fn flatgeobuf_properties<'a>(
    fields: &ShownFields,
    vectors: &'a VectorSource,
) -> Properties<'a> {
    let mut properties = fields.of(vectors);
    properties.fields.extend(vectors.key().filter(|_| fields.is_all()));
    properties
}

/// The features that intersect a bounding box, in order.
pub(super) fn touching(geometry: &Geometry, bounds: &Bounds) -> Vec<usize> {
    let (near, shifts) = geometry.find(bounds);
    let is_there = |&feature: &usize| {
        shifts.iter().any(|shift| touches(geometry.shapes(0.0), feature, &bounds.moved(-shift)))
    };
    near.into_iter().map(|feature| feature as usize).filter(is_there).collect()
}

/// A layer's features before `filter` is applied.
#[derive(Debug)]
pub struct FeatureSet {
    pub(crate) vectors: Arc<VectorSource>,
    /// For an overlay, how many features of each side had invalid polygons.
    pub(crate) repaired: Option<[usize; 2]>,
    /// The back end that computed an overlay.
    pub(crate) backend: Backend,
}

impl From<Arc<VectorSource>> for FeatureSet {
    fn from(vectors: Arc<VectorSource>) -> Self {
        Self { vectors, repaired: None, backend: Backend::Cpu }
    }
}

impl Selection {
    /// Selects the features that pass `filter`. `name` is the layer's name in the written file.
    pub(crate) async fn select(
        set: FeatureSet,
        name: String,
        parameters: Parameters,
    ) -> Result<Self, Error> {
        let FeatureSet { vectors, repaired, backend } = set;
        blocking(move || {
            let features =
                FilterMask::new(&parameters, &vectors)?.among(0..vectors.shapes.len()).collect();
            let fields = vectors.schema().shown_fields(&parameters)?;
            Ok(Self { vectors, name, features, fields, repaired, backend })
        })
        .await
    }

    /// Merges the features that share a value of the field `name`.
    pub(crate) async fn dissolved(
        self,
        overlays: &OverlayExecutor,
        name: &str,
        parameters: &Parameters,
    ) -> Result<Self, Error> {
        let field = self.vectors.schema().field("dissolve", name)?.index;
        let (vectors, repaired, on_device) =
            overlays.dissolve(self.vectors, self.features, field).await?;
        let (features, repaired) =
            ((0..vectors.shapes.len()).collect(), self.repaired.or(Some([repaired, 0])));
        let fields = vectors.schema().shown_fields(parameters)?;
        let backend = if on_device { Backend::Gpu } else { self.backend };
        Ok(Self { vectors, features, fields, repaired, backend, ..self })
    }

    /// Keeps the features that touch a bounding box. `projected` is their geometry in `crs`, if cached.
    pub(crate) async fn within(
        mut self,
        bounds: Bounds,
        crs: Crs,
        projected: Option<Arc<Geometry>>,
    ) -> Result<Self, Error> {
        blocking(move || {
            let geometry = projected.unwrap_or_else(|| Arc::new(self.vectors.geometry(&crs)));
            let near = touching(&geometry, &bounds);
            self.features.retain(|feature| near.binary_search(feature).is_ok());
            Ok(self)
        })
        .await
    }

    /// Writes the features, in the order of their source file.
    pub(crate) fn write(&self, format: FeatureFormat, out: impl Write) -> io::Result<()> {
        let (VectorSource { shapes, crs, .. }, features) =
            (&*self.vectors, self.features.iter().copied());
        match format {
            FeatureFormat::GeoJson => {
                let mut degrees = to_degrees(&self.selected_shapes(), crs);
                // Edges that were straight in the source CRS may intersect once projected.
                if self.repaired.is_some() && *crs != Crs::wgs84() {
                    degrees = tilery_overlay::repair(degrees);
                }
                write_geojson(out, &degrees, &self.fields.of(&self.vectors), features)
            }
            FeatureFormat::FlatGeobuf => {
                let properties = flatgeobuf_properties(&self.fields, &self.vectors);
                write_flatgeobuf(out, &self.name, crs, shapes, &properties, features)
            }
        }
    }

    /// The layer's shapes. If most are not selected, those are emptied to save projecting them.
    fn selected_shapes(&self) -> Arc<Shapes> {
        let all = &self.vectors.shapes;
        if self.features.len() > all.len() / 2 {
            return Arc::clone(all);
        }
        Arc::new(all.only(self.features.iter().copied()))
    }
}
