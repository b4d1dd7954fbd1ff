//! PostGIS tables and views as feature tables.

use std::path::Path;
use std::sync::Arc;

use tilery_config::{Budget, Lease};
use tilery_decode::Source;
use tilery_geo::{Bounds, Crs};
use tilery_postgis::{Address, PostgisError, Rows, Selection, SpatialColumn, Table};
use tilery_vector::{Condition, GeometryType, Shapes, degree_bounds, project};

use super::{
    Batch, FeatureTable, FileOpener, FileSource, LayerOptions, Scan, SourceFiles, TableDetails,
    VectorSource, Visitor, Watch,
};
use crate::Error;

const SAMPLED_ROWS: usize = 256;
/// A bounding box is converted to degrees as this many points a side.
const SIDE_POINTS: u32 = 32;
const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// One version of a table. A change to its rows makes the catalog open the next.
#[derive(Debug)]
struct DatabaseTable {
    table: Table,
    sample: Arc<VectorSource>,
    watch: Watch,
    memory: Budget,
}

impl FileOpener {
    /// Opens the table that `options`, or else the address, names. Blocks.
    pub(crate) fn named_table(
        &self,
        address: &Address,
        options: &LayerOptions,
    ) -> Result<(FileSource, SpatialColumn), Error> {
        if options.is_plain_table()? {
            let cause = "it is for files; to join a database's table, give a view of it a column of NULL::geometry";
            return Err(Error::parameter("geometry", cause));
        }
        let database = self.databases.connect(address)?;
        let name = options.table.as_deref().or(address.table.as_deref());
        let column = database.find_column(name).map_err(in_opening)?;
        Ok((self.database_table(address, column.clone(), options.given_crs()?)?, column))
    }

    /// Opens a spatial column. `crs` is for one with no SRID. Blocks.
    pub(crate) fn database_table(
        &self,
        address: &Address,
        column: SpatialColumn,
        crs: Option<Crs>,
    ) -> Result<FileSource, Error> {
        let table =
            Table::open(&self.databases.connect(address)?, column, crs).map_err(in_opening)?;
        let Rows { shapes, fields, ids, .. } =
            table.first_rows(SAMPLED_ROWS).map_err(in_opening)?;
        let mut sample = VectorSource::of_columns(
            shapes,
            fields,
            ids,
            table.crs.clone(),
            table.fingerprint,
            self.limits,
        );
        sample.extent = extent(&table)
            .map(|bounds| (bounds, sample.extent.map_or(bounds.centre(), |extent| extent.1)));
        (sample.table, sample.notes) = (Some(table.name()), table.notes.clone());
        let (watch, memory) =
            (Watch::of_table(Arc::clone(&table.version)), self.vector_memory.clone());
        Ok(FileSource::Table(Arc::new(DatabaseTable {
            table,
            sample: Arc::new(sample),
            watch,
            memory,
        })))
    }
}

/// The error of a layer that cannot be opened, which outlasts the request that met it.
fn in_opening(error: PostgisError) -> Error {
    match error {
        PostgisError::Busy(cause) => Error::Remote(cause),
        PostgisError::Changed(cause) => Error::Unusable(cause),
        other => other.into(),
    }
}

/// A table's bounding box in degrees; `None` if it has no geometry.
fn extent(Table { survey, crs, .. }: &Table) -> Option<Bounds> {
    let Some(bounds) = survey.bounds else { return survey.is_estimate.then_some(WORLD) };
    let has_edges = survey.types.last().is_some_and(|&last| last > GeometryType::MultiPoint);
    if crs.period().is_some_and(|period| {
        has_edges && crs.is_geographic() && bounds.east - bounds.west > period / 2.0
    }) {
        // An edge may cross the antimeridian, outside the bounding box of its ends.
        let [south, north] =
            [bounds.south, bounds.north].map(|y| (y / crs.degree()).clamp(-90.0, 90.0));
        return Some(Bounds { south, north, ..WORLD });
    }
    let mut shapes = Shapes::default();
    shapes.push_bounds(&bounds, SIDE_POINTS);
    degree_bounds(&project(&Arc::new(shapes), crs, &Crs::wgs84())).or(Some(WORLD))
}

impl FeatureTable for DatabaseTable {
    fn sample(&self) -> &Arc<VectorSource> {
        &self.sample
    }

    fn details(&self) -> TableDetails {
        let survey = &self.table.survey;
        TableDetails {
            feature_count: survey.features,
            vertex_count: survey.vertices,
            geometry_types: survey.types.clone(),
            format: "PostGIS",
            size: 0,
        }
    }

    fn lease(&self) -> Lease {
        self.memory.lease()
    }

    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error> {
        let always = Condition::ALWAYS;
        let selection = Selection {
            window: scan.window.as_ref().map(|(bounds, crs)| (*bounds, crs)),
            includes_null_geometry: scan.includes_null_geometry,
            fields: &scan.columns,
            condition: scan
                .filter
                .condition()
                .map_or(&always, |filter| filter.necessary_condition()),
            needs_geometry: scan.needs_geometry,
            needs_ids: scan.needs_ids,
            is_ordered: scan.is_ordered,
            page: scan.page.map(|(first, count)| (i64::MIN.wrapping_add_unsigned(first), count)),
            is_long: scan.page.is_none()
                && (scan.is_long || scan.is_ordered || scan.window.is_none()),
        };
        self.table.scan(&selection, &|| scan.cancel.is_cancelled(), |rows| {
            let positions =
                rows.positions.iter().map(|position| position.abs_diff(i64::MIN)).collect();
            visit(Batch::new(&self.sample, scan, (rows.shapes, rows.fields, rows.ids), positions))
        })
    }

    fn shared_geometry_type(&self) -> Option<GeometryType> {
        self.table.shared_geometry_type()
    }

    fn date_fields(&self) -> Vec<usize> {
        self.table.date_fields()
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(self)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn identity(&self) -> blake3::Hash {
        self.table.definition
    }
}

impl SourceFiles for DatabaseTable {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn has_changed(&self) -> bool {
        self.watch.has_changed()
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        None
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        None
    }
}

impl From<PostgisError> for Error {
    fn from(error: PostgisError) -> Self {
        let kind = match error {
            PostgisError::Geometry(error) => return error.into(),
            PostgisError::Invalid(_) => Self::Unusable,
            PostgisError::NotAllowed(_) => Self::NotAllowed,
            PostgisError::MissingCrs(_) => Self::MissingCrs,
            PostgisError::Failed(_) | PostgisError::TimedOut(_) => Self::Remote,
            PostgisError::Busy(_) => Self::Overloaded,
            PostgisError::Changed(_) => Self::SourceChanged,
            PostgisError::Cancelled => Self::Internal,
        };
        kind(error.to_string())
    }
}
