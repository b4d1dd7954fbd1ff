//! Feature sets that are made from a layer's, and that no layer shows directly.

use std::sync::Arc;

use tilery_config::Lease;
use tilery_geo::Crs;
use tilery_rasterize::Geometry;
use tilery_vector::{FeatureIds, Field, Shapes};

use super::{CentreCache, VectorSource, Watch};
use crate::cache_key::CacheKey;

/// How features were made from others. Distances are in metres.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Derivation<'a> {
    /// The features that fail this filter have no geometry.
    Filter(&'a str),
    /// The features that fail this filter are left out.
    Subset(&'a str),
    /// Every feature is buffered, or only the listed ones are and the rest have no geometry.
    Buffer(f64, Option<&'a [u32]>),
    /// A placeholder for a buffer. See [`PendingBuffer`].
    Placeholder(f64),
    /// The features are unchanged, but hold no lease on memory.
    Copy,
    /// Bounding boxes that hold a table's features.
    Footprint,
    /// The result of an overlay or a dissolve. Its fingerprint does not identify it, so it is never
    /// cached.
    Transient,
}

/// A buffer that is yet to be computed. Its placeholder has the right fields, and bounding boxes
/// for geometry.
#[derive(Debug)]
pub(crate) struct PendingBuffer {
    pub(crate) source: Arc<VectorSource>,
    pub(crate) metres: f64,
    /// For each feature, a bounding box in degrees that holds its buffer.
    pub(crate) boxes: Geometry,
}

impl VectorSource {
    /// The fingerprint of features that are derived from these.
    pub(crate) fn derived_fingerprint(&self, derivation: Derivation<'_>) -> blake3::Hash {
        let mut key = CacheKey::new(&self.fingerprint);
        match derivation {
            Derivation::Filter(text) => key.field("filter").field(text),
            Derivation::Subset(text) => key.field("subset").field(text),
            Derivation::Buffer(metres, features) => {
                key.field("buffer").field(metres).field(features)
            }
            Derivation::Placeholder(metres) => key.field("placeholder").field(metres),
            Derivation::Copy => key.field("copy"),
            Derivation::Footprint => key.field("footprint"),
            Derivation::Transient => key.field("transient"),
        }
        .finish()
    }

    /// These features' fields and ids, with other geometry.
    pub(crate) fn with_shapes(&self, shapes: Arc<Shapes>, derivation: Derivation<'_>) -> Self {
        Self {
            shapes,
            fields: Arc::clone(&self.fields),
            ids: self.ids.clone(),
            crs: self.crs.clone(),
            fingerprint: self.derived_fingerprint(derivation),
            extent: None,
            centres: CentreCache::default(),
            format: self.format,
            extension: self.extension,
            table: None,
            notes: Vec::new(),
            sources: Vec::new(),
            takes_sidecars: false,
            watch: Watch::default(),
            pending: None,
            limits: self.limits,
            _lease: Lease::default(),
        }
    }

    /// Derived features whose geometry is in another CRS than their source's.
    pub(crate) fn in_crs(self, crs: Crs) -> Self {
        Self { crs, ..self }
    }

    /// The result of an overlay or a dissolve, in this CRS. `lease` accounts for its memory.
    pub(crate) fn transient(
        &self,
        shapes: Shapes,
        fields: Vec<Field>,
        ids: FeatureIds,
        lease: Lease,
    ) -> Arc<Self> {
        let derived = self.with_shapes(Arc::new(shapes), Derivation::Transient);
        Arc::new(Self { fields: fields.into(), ids, _lease: lease, ..derived })
    }

    /// A placeholder for these features' buffers, given each buffer's bounding box in degrees.
    pub(crate) fn buffer_placeholder(&self, metres: f64, boxes: Arc<Shapes>) -> Self {
        let placeholder = self.with_shapes(Arc::clone(&boxes), Derivation::Placeholder(metres));
        // The copy has no lease, so that a deleted layer's lease is freed at once.
        let source = Arc::new(self.with_shapes(Arc::clone(&self.shapes), Derivation::Copy));
        let boxes = Geometry::new(boxes, Some(360.0));
        Self { pending: Some(PendingBuffer { source, metres, boxes }), ..placeholder }
    }
}
