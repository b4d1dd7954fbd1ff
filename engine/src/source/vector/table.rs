//! Feature tables: layers that are read batch by batch, because they are not held in memory.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tilery_config::Lease;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::Cancel;
use tilery_vector::{Field, GeometryType, ImageWindow, Mark};

use super::{Batch, Derivation, FeatureFilter, VectorSource};
use crate::Error;
use crate::source::SourceFiles;

/// Takes the batches of a scan. Unless the scan is ordered, it may be called from several threads.
pub(crate) type Visitor<'a> = dyn Fn(Batch) -> Result<(), Error> + Sync + 'a;

/// Takes marks, and the value of [`ImageScan::attribute`] for each.
pub(crate) type MarkVisitor<'a> = dyn Fn(&[Mark], Option<&Field>) -> Result<(), Error> + Sync + 'a;

/// A source of features that answers with batches. All its scans block.
pub trait FeatureTable: std::fmt::Debug + Send + Sync {
    /// Up to 256 evenly spaced features, with the table's schema, CRS, extent and fingerprint.
    fn sample(&self) -> &Arc<VectorSource>;

    /// The table's counts and format, for its description.
    fn details(&self) -> TableDetails;

    /// An empty lease on the memory budget for vector layers, for when the table is loaded whole.
    fn lease(&self) -> Lease;

    /// Passes to `visit` at least the features that a scan asks for.
    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error>;

    /// The type that every geometry is sure to have.
    fn shared_geometry_type(&self) -> Option<GeometryType> {
        let types = self.details().geometry_types;
        types.first().copied().filter(|_| types.len() == 1)
    }

    /// The indices of the fields that the source declares as dates or timestamps.
    fn date_fields(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The files behind the table.
    fn files(&self) -> Option<&dyn SourceFiles> {
        None
    }

    /// The path, without its extension, of the table's file in the store's folder of derived files.
    fn derived_stem(&self) -> Option<&Path> {
        None
    }

    /// Removes the derived file of a layer that is gone. Scans in progress can still read it.
    fn discard(&self) {}

    /// Whether a scan mostly waits for another machine, and so must not hold a thread of a pool.
    fn is_remote(&self) -> bool {
        false
    }

    /// The fingerprint, or for a table whose scans always give its newest rows, a hash that all its versions share.
    fn identity(&self) -> blake3::Hash {
        self.sample().fingerprint
    }

    /// Bounding boxes in degrees that together hold all the features.
    fn covering_boxes(&self) -> Vec<Bounds> {
        self.sample().extent.iter().map(|extent| extent.0).collect()
    }

    /// A scan for an image. It may simplify outlines, and pass small features as marks.
    fn scan_image(
        &self,
        image: &ImageScan<'_>,
        _visit_marks: &MarkVisitor<'_>,
        visit: &Visitor<'_>,
    ) -> Result<(), Error> {
        self.scan(image.scan, visit)
    }

    /// A scan for a vector tile. It may simplify outlines by `tolerance` in the window's units, and
    /// leave out features below a rank for which the tile has no room. Returns that rank.
    fn scan_tile(&self, scan: &Scan, _tolerance: f64, visit: &Visitor<'_>) -> Result<u8, Error> {
        self.scan(scan, visit).map(|()| 0)
    }
}

/// What a layer's description says about a table.
#[derive(Clone, Debug)]
pub struct TableDetails {
    pub(crate) feature_count: usize,
    pub(crate) vertex_count: usize,
    /// The types of the features that have geometry.
    pub(crate) geometry_types: BTreeSet<GeometryType>,
    pub(crate) format: &'static str,
    /// The size of the source in bytes.
    pub(crate) size: u64,
}

/// Which features of a table are wanted, and which parts of them.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Scan {
    /// A bounding box that the features touch, and its CRS.
    pub(crate) window: Option<(Bounds, Crs)>,
    /// Whether an ordered scan of a window also gives the features whose geometry is null.
    pub(crate) includes_null_geometry: bool,
    /// The wanted columns, as ascending indices into [`VectorSource::columns`]. They include the filter's.
    pub(crate) columns: Vec<usize>,
    pub(crate) filter: FeatureFilter,
    pub(crate) needs_geometry: bool,
    pub(crate) needs_ids: bool,
    /// Whether the batches must come from one thread, with their features in ascending position.
    pub(crate) is_ordered: bool,
    /// For an ordered scan, the lowest position that is wanted, and how many features from there on.
    /// A table either gives just those, or else all.
    pub(crate) page: Option<(u64, usize)>,
    /// Whether the window may hold much of the table, so that a tile's time limit does not apply.
    pub(crate) is_long: bool,
    /// Tells the scan to stop, with any error.
    pub(crate) cancel: Cancel,
}

/// A scan for the features of an image.
#[derive(Debug)]
pub struct ImageScan<'a> {
    pub(crate) scan: &'a Scan,
    pub(crate) window: &'a ImageWindow,
    /// The column that colours features, or is burned.
    pub(crate) attribute: Option<usize>,
}

impl Scan {
    /// A scan of all of every feature, for a table with this sample.
    pub(crate) fn all(sample: &VectorSource) -> Self {
        let columns = Self::of_columns(0..sample.columns().count(), FeatureFilter::default());
        Self { needs_geometry: true, needs_ids: true, ..columns }
    }

    /// A scan of some columns of the features that pass a filter, with no geometry.
    pub(crate) fn of_columns(
        columns: impl IntoIterator<Item = usize>,
        filter: FeatureFilter,
    ) -> Self {
        let used = filter.condition().map_or(&[][..], |condition| condition.fields());
        let columns: BTreeSet<_> = columns.into_iter().chain(used.iter().copied()).collect();
        Self { columns: columns.into_iter().collect(), filter, ..Self::default() }
    }

    /// Whether the scan needs the ids, for themselves or as the key column.
    pub(crate) fn reads_ids(&self, sample: &VectorSource) -> bool {
        self.needs_ids || self.columns.contains(&sample.fields.len())
    }

    /// Fails once the scan has been told to stop.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.cancel.is_cancelled() {
            return Err(Error::Internal("the scan was stopped, since no one waits for it".into()));
        }
        Ok(())
    }
}

impl dyn FeatureTable {
    /// Reads the features that pass a filter into memory, in order. Blocks.
    pub(crate) fn load(
        &self,
        filter: FeatureFilter,
        cancel: Cancel,
    ) -> Result<Arc<VectorSource>, Error> {
        let (sample, lease) = (self.sample(), self.lease());
        let derivation = if filter.passes_all() { Derivation::Copy } else { Derivation::Transient };
        let scan = Scan { filter, cancel, is_ordered: true, ..Scan::all(sample) };
        let all = Mutex::new(Batch::empty(sample));
        self.scan(&scan, &|batch| {
            let passing = batch.only_passing();
            // Growing columns copies them.
            lease.grow(2 * passing.bytes()).map_err(|shortage| {
                let cause = shortage.excess;
                Error::TooLarge(format!("this needs the whole layer in memory, and {cause}"))
            })?;
            all.lock().append(&passing)
        })?;
        let all = all.into_inner();
        lease.shrink_to(all.bytes());
        let VectorSource { shapes, fields, ids, .. } = &*all.vectors;
        Ok(Arc::new(VectorSource {
            fields: Arc::clone(fields),
            ids: ids.clone(),
            extent: sample.extent,
            _lease: lease,
            ..sample.with_shapes(Arc::clone(shapes), derivation)
        }))
    }
}
