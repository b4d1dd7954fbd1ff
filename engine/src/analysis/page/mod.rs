//! Pages of a layer's features, in the order of their source.
//!
//! A page starts at a position, which a table finds without reading what comes before it.

mod ids;
mod output;
mod time;

use std::sync::Arc;

use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::Cancel;
use tilery_rasterize::Geometry;
use tilery_vector::GeometryType;

pub(crate) use self::ids::{position_in_table, row_of_id};
use self::time::TimeFilter;
use super::features::{FeatureSet, touching};
use crate::Error;
use crate::params::{Parameters, Query};
use crate::source::{Batch, FeatureFilter, FeatureTable, Scan, ShownFields, VectorSource};

/// A page ends early once it has this many vertices.
const MAX_VERTICES: usize = 1 << 20;
/// A scan that gave too few matching features is repeated for this many times as many rows.
const GROWTH: usize = 8;

/// Which of the matching features a page has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageRange {
    /// The lowest position in the source.
    pub cursor: u64,
    /// How many matching features are skipped from there on. Rows of a database view may share a position.
    pub offset: usize,
    /// The most features.
    pub limit: usize,
}

impl PageRange {
    /// The one feature at a position.
    pub(crate) fn at(position: u64) -> Self {
        Self { cursor: position, offset: 0, limit: 1 }
    }
}

/// Some of a layer's features.
#[derive(Debug)]
pub struct FeaturePage {
    features: Batch,
    fields: ShownFields,
    /// Whether the features come from an overlay, whose polygons must stay valid when reprojected.
    is_overlay: bool,
    /// The page after this one, if more features match.
    pub next: Option<PageRange>,
    /// How many features match on all pages, if that is known without further reading.
    pub matched: Option<usize>,
}

/// What features must meet to be listed, and which of their fields are.
pub(crate) struct Criteria {
    filter: FeatureFilter,
    time: Option<TimeFilter>,
    window: Option<(Bounds, Crs)>,
    fields: ShownFields,
}

impl Criteria {
    /// Reads `filter` and `fields` from the parameters, and `datetime` and `datetime_field` from the query.
    /// `date_fields` are those that the source declares as dates.
    pub(crate) fn new(
        (sample, date_fields): (&VectorSource, &[usize]),
        (parameters, query): (&Parameters, Query<'_>),
        window: Option<(Bounds, Crs)>,
    ) -> Result<Self, Error> {
        let (schema, time) = (sample.schema(), TimeFilter::new((sample, date_fields), query)?);
        let mut filter = schema.filter(parameters)?;
        if let Some(near) = time.as_ref().map(|time| time.necessary_condition(sample)) {
            let both = match parameters.one("filter") {
                Some(given) => format!("({given}) and ({near})"),
                None => near,
            };
            // The addition only spares reads, so a filter that it would make too long does without.
            filter = schema.parse_filter("filter", Some(&both)).unwrap_or(filter);
        }
        Ok(Self { filter, time, window, fields: schema.shown_fields(parameters)? })
    }

    /// A page of features in memory. `projected` is their geometry in the window's CRS, if cached. Blocks.
    pub(crate) fn page_in_memory(
        self,
        FeatureSet { vectors, repaired, .. }: FeatureSet,
        projected: Option<Arc<Geometry>>,
        range: PageRange,
    ) -> Result<FeaturePage, Error> {
        let (passing, positions) =
            (self.filter.mask(&vectors), (0..vectors.shapes.len() as u64).collect());
        let mut collector = Collector::new(&vectors, range);
        let all = Batch { vectors, passing, positions, ranks: Vec::new() };
        let rows = self.matching(&all, projected);
        collector.add(&all, &rows)?;
        let page = collector.finish(self.fields, Some(rows.len()));
        Ok(FeaturePage { is_overlay: repaired.is_some(), ..page })
    }

    /// A page of a table's features. Blocks.
    pub(crate) fn page_of_table(
        self,
        (table, cancel): (&dyn FeatureTable, &Cancel),
        range: PageRange,
    ) -> Result<FeaturePage, Error> {
        let sample = table.sample();
        let columns =
            self.fields.indices(sample).into_iter().chain(self.time.as_ref().map(|it| it.field));
        let mut scan = Scan {
            window: self.window.clone(),
            includes_null_geometry: true,
            needs_geometry: true,
            needs_ids: true,
            is_ordered: true,
            cancel: cancel.clone(),
            ..Scan::of_columns(columns, self.filter.clone())
        };
        let is_whole = self.filter.passes_all() && self.time.is_none() && self.window.is_none();
        // One more than the page holds tells whether another follows. A table may also give rows that
        // turn out not to match.
        let needed = range.offset.saturating_add(range.limit + 1);
        let mut count = needed.saturating_add(if is_whole { 0 } else { needed / 4 + 16 });
        let collector = loop {
            scan.page = Some((range.cursor, count));
            let state = Mutex::new((Collector::new(sample, range), 0));
            let scanned = table.scan(&scan, &|batch| {
                let (collector, rows_read) = &mut *state.lock();
                collector.add(&batch, &self.matching(&batch, None))?;
                *rows_read += batch.len();
                // A scan that is about to end is left to, since stopping one costs a database connection.
                if collector.next.is_some() && *rows_read != count {
                    return Err(Error::Internal("the page is full".into()));
                }
                scan.check()
            });
            let (collector, rows_read) = state.into_inner();
            if collector.next.is_some() || scanned.map(|()| rows_read)? != count {
                break collector;
            }
            count = count.saturating_mul(GROWTH);
        };
        let matched = if range.cursor == 0 && collector.next.is_none() {
            Some(collector.passed)
        } else {
            // A database's count may be an estimate.
            (is_whole && !table.is_remote()).then(|| table.details().feature_count)
        };
        Ok(collector.finish(self.fields, matched))
    }

    fn matching(&self, batch: &Batch, projected: Option<Arc<Geometry>>) -> Vec<usize> {
        let mut rows = match &self.window {
            Some((bounds, crs)) => {
                let geometry = projected.unwrap_or_else(|| batch.vectors.geometry(crs).into());
                let mut rows = touching(&geometry, bounds);
                // OGC API demands that a feature with no geometry matches any bounding box.
                let types = batch.vectors.shapes.types();
                rows.extend((0..types.len()).filter(|&row| types[row] == GeometryType::Null));
                rows.sort_unstable();
                rows
            }
            None => (0..batch.len()).collect(),
        };
        rows.retain(|&row| {
            batch.passing.has(row)
                && self.time.as_ref().is_none_or(|it| it.has(&batch.vectors, row))
        });
        rows
    }
}

/// Fills a page from matching features that come in order.
struct Collector {
    range: PageRange,
    features: Batch,
    vertices: usize,
    /// How many features have been skipped or kept.
    passed: usize,
    /// The position of the last of those, and how many of them share it.
    last: (u64, usize),
    next: Option<PageRange>,
}

impl Collector {
    fn new(sample: &Arc<VectorSource>, range: PageRange) -> Self {
        let features = Batch::empty(sample);
        Self { range, features, vertices: 0, passed: 0, last: (0, 0), next: None }
    }

    fn add(&mut self, batch: &Batch, rows: &[usize]) -> Result<(), Error> {
        let (PageRange { cursor, offset, limit }, mut kept) = (self.range, Vec::new());
        for &row in rows.iter().filter(|&&row| batch.positions[row] >= cursor) {
            let position = batch.positions[row];
            let ties = if position == self.last.0 { self.last.1 } else { 0 };
            if self.passed >= offset {
                if self.passed - offset == limit || self.vertices >= MAX_VERTICES {
                    self.next.get_or_insert(PageRange { cursor: position, offset: ties, limit });
                    break;
                }
                self.vertices += batch.vectors.shapes.point_span(row..row + 1).len();
                kept.push(row);
            }
            (self.passed, self.last) = (self.passed + 1, (position, ties + 1));
        }
        self.features.append(&batch.gather(&kept))
    }

    fn finish(self, fields: ShownFields, matched: Option<usize>) -> FeaturePage {
        FeaturePage { features: self.features, fields, is_overlay: false, next: self.next, matched }
    }
}

/// A field's name or a string as a filter spells it, between backticks or quotation marks.
fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}
