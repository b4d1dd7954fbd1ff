//! Exports the features of a table as they are read.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs};
use tilery_vector::{FlatGeobufWriter, GeoJsonWriter, to_degrees};

use super::features::{FeatureFormat, flatgeobuf_properties, touching};
use crate::Error;
use crate::params::Parameters;
use crate::source::{Batch, FeatureTable, Scan, ShownFields};

/// The features of a table that a request has selected. Nothing is read until they are written.
#[derive(Debug)]
pub struct TableExport {
    table: Arc<dyn FeatureTable>,
    name: String,
    scan: Scan,
    fields: ShownFields,
    offset: usize,
    limit: usize,
}

impl TableExport {
    /// Selects the features that pass `filter` and touch a bounding box, and a page of those.
    pub(crate) fn select(
        (table, name): (Arc<dyn FeatureTable>, String),
        parameters: &Parameters,
        window: Option<(Bounds, Crs)>,
        (offset, limit): (usize, usize),
    ) -> Result<Self, Error> {
        let schema = table.sample().schema();
        let (filter, fields) = (schema.filter(parameters)?, schema.shown_fields(parameters)?);
        let columns = Scan::of_columns(fields.indices(table.sample()), filter);
        let scan =
            Scan { window, needs_geometry: true, needs_ids: true, is_ordered: true, ..columns };
        Ok(Self { table, name, scan, fields, offset, limit })
    }

    /// Writes the features in the table's order. Blocks.
    pub(super) fn write(&self, format: FeatureFormat, out: impl Write + Send) -> io::Result<()> {
        let sample = self.table.sample();
        match format {
            FeatureFormat::GeoJson => {
                let mut writer = GeoJsonWriter::new(out)?;
                self.for_each(|Batch { vectors, positions, .. }| {
                    let degrees = to_degrees(&vectors.shapes, &vectors.crs);
                    writer.write(&degrees, &self.fields.of(vectors), 0..positions.len())
                })?;
                writer.finish()
            }
            FeatureFormat::FlatGeobuf => {
                // The number of features is not known before they are read, which 0 says.
                let header = (self.table.shared_geometry_type(), 0);
                let schema = flatgeobuf_properties(&self.fields, sample);
                let mut writer =
                    FlatGeobufWriter::new(out, (&self.name, &sample.crs), &schema, header)?;
                self.for_each(|Batch { vectors, positions, .. }| {
                    let properties = flatgeobuf_properties(&self.fields, vectors);
                    writer.write(&vectors.shapes, &properties, 0..positions.len())
                })?;
                writer.finish()
            }
        }
    }

    /// Passes the selected features to `write`, batch by batch.
    fn for_each(&self, write: impl FnMut(&Batch) -> io::Result<()> + Send) -> io::Result<()> {
        let (scan, end) = (&self.scan, self.offset.saturating_add(self.limit));
        let state = Mutex::new((write, 0_usize));
        let scanned = self.table.scan(scan, &|batch| {
            let mut rows = match &scan.window {
                Some((bounds, crs)) => touching(&batch.vectors.geometry(crs), bounds),
                None => (0..batch.len()).collect(),
            };
            rows.retain(|&row| batch.passing.has(row));
            let (write, seen) = &mut *state.lock();
            let [first, last] =
                [self.offset, end].map(|at| at.saturating_sub(*seen).min(rows.len()));
            write(&batch.gather(&rows[first..last]))?;
            *seen += rows.len();
            if *seen >= end {
                scan.cancel.cancel();
            }
            scan.check()
        });
        // Only a full page cancels the scan.
        if scan.cancel.is_cancelled() { Ok(()) } else { scanned.map_err(io::Error::other) }
    }
}
