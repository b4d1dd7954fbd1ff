//! Vector layers that are too large for memory. Each is read once into an indexed file, and served from that.

mod derived;
mod open;
mod remote;

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tilery_config::{Budget, Lease};
use tilery_decode::Source;
use tilery_geo::{Bounds, Crs};
use tilery_vector::{
    FeatureIds, Field, IndexedFile, Mark, RowFilter, RowQuery, RowVisitor, Rows, ScanError, Shapes,
};

use self::derived::DerivedFile;
use super::table::MarkVisitor;
use super::{Batch, FeatureTable, ImageScan, Scan, TableDetails, VectorSource, Visitor};
use crate::Error;
use crate::source::{FileOpener, SourceFiles, Watch};

/// A feature of the sample that has more vertices than this is kept as its bounding box.
const MAX_SAMPLE_VERTICES: usize = 4096;

/// The files that a table is read from.
struct TableFiles {
    /// The single local file, and its usual extension.
    main: Option<(Arc<Source>, &'static str)>,
    has_changed: Box<dyn Fn() -> bool + Send + Sync>,
    watch: Watch,
}

impl std::fmt::Debug for TableFiles {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("TableFiles").field("main", &self.main).finish_non_exhaustive()
    }
}

impl SourceFiles for TableFiles {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn has_changed(&self) -> bool {
        (self.has_changed)() || self.watch.has_changed()
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        self.main.as_ref().map(|(source, extension)| (source.path(), *extension))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        self.main.as_ref().map(|(source, _)| source)
    }
}

/// A layer in an indexed file.
#[derive(Debug)]
struct DiskTable {
    derived: Arc<DerivedFile>,
    file: RwLock<Arc<IndexedFile>>,
    /// Held while a damaged file is built again.
    rebuilding: Mutex<()>,
    sample: Arc<VectorSource>,
    details: TableDetails,
    files: Option<TableFiles>,
    memory: Budget,
}

impl DiskTable {
    /// Opens the indexed file of an earlier run, or else builds it. Blocks.
    fn open(opener: &FileOpener, derived: &Arc<DerivedFile>) -> Result<Self, Error> {
        match Self::of_earlier_run(opener, derived) {
            Some(table) => Ok(table),
            None => Self::new(opener, derived.build()?, derived).map_err(|_| damaged()),
        }
    }

    fn of_earlier_run(opener: &FileOpener, derived: &Arc<DerivedFile>) -> Option<Self> {
        Self::new(opener, derived.open()?, derived).ok()
    }

    fn new(
        opener: &FileOpener,
        file: IndexedFile,
        derived: &Arc<DerivedFile>,
    ) -> Result<Self, ScanError> {
        let (layer, Rows { shapes, fields, ids, .. }) = (file.layer(), file.sample()?);
        let (crs, limits) = (layer.crs.clone(), opener.limits);
        let sample =
            VectorSource::of_columns(boxed(&shapes), fields, ids, crs, derived.identity, limits);
        let centre = sample.extent.map(|extent| extent.1).or(layer.first_vertex.map(Into::into));
        let sample = VectorSource {
            extent: layer.extent.zip(centre),
            format: Some(layer.format),
            table: layer.table.map(Into::into),
            notes: layer.notes.into(),
            ..sample
        };
        let details = TableDetails {
            feature_count: layer.feature_count,
            vertex_count: layer.vertex_count,
            format: layer.format.name(),
            geometry_types: layer.geometry_types,
            size: derived.source_bytes,
        };
        Ok(Self {
            derived: Arc::clone(derived),
            file: RwLock::new(Arc::new(file)),
            rebuilding: Mutex::default(),
            sample: Arc::new(sample),
            details,
            files: None,
            memory: opener.vector_memory.clone(),
        })
    }

    /// Runs a scan of the indexed file. `read` gets the query, and a visitor that makes batches for
    /// `visit`. It can put an error of its own in the cell.
    fn run<T>(
        &self,
        (scan, visit): (&Scan, &Visitor<'_>),
        read: impl FnOnce(
            &IndexedFile,
            &RowQuery<'_>,
            &RowVisitor<'_>,
            &Failure,
        ) -> Result<T, ScanError>,
    ) -> Result<T, Error> {
        let (file, failure, condition) =
            (Arc::clone(&self.file.read()), Failure::default(), scan.filter.condition());
        let evaluate = |fields: &[&Field], count| {
            condition.map_or_else(Vec::new, |filter| filter.evaluate(fields, count))
        };
        let query = RowQuery {
            window: scan.window.as_ref().map(|(bounds, crs)| (bounds, crs)),
            includes_null_geometry: scan.includes_null_geometry,
            columns: &scan.columns,
            filter: condition
                .map(|filter| RowFilter { columns: filter.fields(), evaluate: &evaluate }),
            needs_geometry: scan.needs_geometry,
            needs_ids: scan.needs_ids,
            is_cancelled: &|| scan.cancel.is_cancelled(),
        };
        // The file gives only the features that pass.
        let unfiltered = Scan { filter: super::FeatureFilter::default(), ..scan.clone() };
        let visit_rows = |Rows { shapes, is_simplified, fields, ids, positions, ranks }| {
            let batch = self.batch(&unfiltered, (shapes, fields, ids), positions, is_simplified);
            failure.record(visit(Batch { ranks, ..batch }))
        };
        read(&file, &query, &visit_rows, &failure).map_err(|error| match error {
            ScanError::Damaged => self.rebuild(&file),
            ScanError::Stopped => {
                failure.0.lock().take().or(scan.check().err()).unwrap_or_else(Error::task_failed)
            }
        })
    }

    fn batch(
        &self,
        scan: &Scan,
        columns: (Shapes, Vec<Field>, FeatureIds),
        positions: Vec<u64>,
        is_simplified: bool,
    ) -> Batch {
        let batch = Batch::new(&self.sample, scan, columns, positions);
        let shapes = Arc::clone(&batch.vectors.shapes);
        if is_simplified { batch.with_shapes(shapes, &Crs::wgs84()) } else { batch }
    }

    /// Builds a damaged file again, unless another thread has. Returns the error for the scan that
    /// found the damage, which has the request made again if the file is now whole.
    fn rebuild(&self, file: &Arc<IndexedFile>) -> Error {
        let _guard = self.rebuilding.lock();
        if Arc::ptr_eq(file, &self.file.read()) {
            tracing::warn!(file = %self.derived.stem.display(), "an indexed file is damaged, and is built again");
            self.derived.remove();
            match self.derived.build() {
                Ok(rebuilt) => *self.file.write() = Arc::new(rebuilt),
                Err(error) => return error.behind(damaged()),
            }
        }
        Error::SourceChanged(
            "the layer's indexed file was damaged, and has been built again; try again".into(),
        )
    }
}

/// The first error of a scan's visitors.
#[derive(Default)]
struct Failure(Mutex<Option<Error>>);

impl Failure {
    fn record(&self, outcome: Result<(), Error>) -> Result<(), ScanError> {
        outcome.map_err(|error| {
            self.0.lock().get_or_insert(error);
            ScanError::Stopped
        })
    }
}

fn damaged() -> Error {
    Error::Internal("the layer's indexed file is damaged".into())
}

/// Features in which those of many vertices are replaced by their bounding boxes.
fn boxed(shapes: &Shapes) -> Shapes {
    let mut out = Shapes::default();
    for feature in 0..shapes.len() {
        let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
        match Bounds::around(points.iter().map(|&point| point.into())) {
            Some(bounds) if points.len() > MAX_SAMPLE_VERTICES => out.push_bounds(&bounds, 4),
            _ => out.push_feature(shapes, feature),
        }
    }
    out
}

impl FeatureTable for DiskTable {
    fn sample(&self) -> &Arc<VectorSource> {
        &self.sample
    }

    fn details(&self) -> TableDetails {
        self.details.clone()
    }

    fn lease(&self) -> Lease {
        self.memory.lease()
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        self.files.as_ref().map(|files| files as _)
    }

    fn derived_stem(&self) -> Option<&Path> {
        Some(&self.derived.stem)
    }

    fn discard(&self) {
        self.derived.remove();
    }

    fn covering_boxes(&self) -> Vec<Bounds> {
        self.file.read().covering_boxes()
    }

    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error> {
        self.run((scan, visit), |file, query, visit, _| {
            if scan.is_ordered {
                file.scan_in_order(query, scan.page.unwrap_or((0, usize::MAX)), visit)
            } else {
                file.scan(query, visit)
            }
        })
    }

    fn scan_image(
        &self,
        image: &ImageScan<'_>,
        visit_marks: &MarkVisitor<'_>,
        visit: &Visitor<'_>,
    ) -> Result<(), Error> {
        self.run((image.scan, visit), |file, query, visit, failure| {
            let visit_marks =
                |marks: &[Mark], field: Option<&Field>| failure.record(visit_marks(marks, field));
            file.scan_image(query, (image.window, image.attribute), &visit_marks, visit)
        })
    }

    fn scan_tile(&self, scan: &Scan, tolerance: f64, visit: &Visitor<'_>) -> Result<u8, Error> {
        self.run((scan, visit), |file, query, visit, _| file.scan_tile(query, tolerance, visit))
    }
}
