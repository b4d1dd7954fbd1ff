//! Scans of an indexed file: in any order, in the source's order, and for a vector tile.

use rayon::prelude::*;
use tilery_geo::{Bounds, Crs};

use super::layout::{Flags, Row};
use super::mapping::Mapping;
use super::rows::RowBuffer;
use super::window::DegreeWindow;
use super::{Chunk, IndexedFile, Rows, ScanError};
use crate::mvt::RankCounts;
use crate::{Field, GeometryType, ImageWindow, MarkUse};

/// One task reads this many chunks.
pub(super) const CHUNKS_PER_TASK: usize = 32;
/// An ordered scan sorts about this many features at a time.
const FEATURES_PER_PASS: usize = 4 << 20;
/// The first batch of an ordered scan has this many features, since a page may need no more.
const FIRST_BATCH_FEATURES: usize = 1024;

/// Takes the batches of a scan, and may stop it.
pub type RowVisitor<'a> = dyn Fn(Rows) -> Result<(), ScanError> + Sync + 'a;

/// A condition on features.
#[derive(Clone, Copy)]
pub struct RowFilter<'a> {
    /// The columns that it reads.
    pub columns: &'a [usize],
    /// Given all columns and the number of rows, whether each row passes.
    pub evaluate: &'a (dyn Fn(&[&Field], usize) -> Vec<bool> + Sync),
}

/// Which features a scan gives, and which parts of them.
#[derive(Clone, Copy)]
pub struct RowQuery<'a> {
    /// A bounding box and its CRS. The scan may also give some features near it.
    pub window: Option<(&'a Bounds, &'a Crs)>,
    /// Whether an ordered scan of a window also gives the features that have no geometry.
    pub includes_null_geometry: bool,
    /// The indices of the wanted fields. The one after the last field is the key.
    pub columns: &'a [usize],
    /// The scan gives only features that pass.
    pub filter: Option<RowFilter<'a>>,
    /// Whether the geometry is wanted.
    pub needs_geometry: bool,
    /// Whether the ids are wanted.
    pub needs_ids: bool,
    /// Whether the scan should stop.
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

/// One thread's part of a scan.
pub(super) struct Task<'a> {
    query: &'a RowQuery<'a>,
    window: Option<&'a DegreeWindow>,
    filtered: RowBuffer<'a>,
    /// The batches in progress: of full geometry, and of simplified geometry, which has another CRS.
    batches: [RowBuffer<'a>; 2],
}

impl<'a> Task<'a> {
    pub(super) fn new(
        file: &'a IndexedFile,
        query: &'a RowQuery<'a>,
        window: Option<&'a DegreeWindow>,
    ) -> Self {
        let batch = || file.rows_for(query.columns, (query.needs_geometry, query.needs_ids));
        let filtered =
            file.rows_for(query.filter.map_or(&[], |filter| filter.columns), (false, false));
        Self { query, window, filtered, batches: [batch(), batch()] }
    }

    /// The rows of a chunk that are wanted, touch the window and pass the filter.
    pub(super) fn select(
        &mut self,
        chunk: Chunk<'_>,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> Result<Vec<u16>, ScanError> {
        if (self.query.is_cancelled)() {
            return Err(ScanError::Stopped);
        }
        let touches = self.window.map(|window| window.row_test(chunk.entry));
        let includes_null = self.query.includes_null_geometry;
        let is_chosen = |row: &Row| {
            (touches.as_ref().is_none_or(|touches| touches(row))
                || (includes_null && !row.flags.has(Flags::HAS_GEOMETRY)))
                && is_wanted(row)
        };
        let mut rows = Vec::with_capacity(chunk.len());
        rows.extend(
            chunk
                .rows()?
                .iter()
                .zip(0..)
                .filter_map(|(row, index)| is_chosen(row).then_some(index)),
        );
        if let Some(filter) = self.query.filter.filter(|_| !rows.is_empty()) {
            self.filtered.clear_columns();
            self.filtered.read_columns(chunk, &rows)?;
            let mut passes = (filter.evaluate)(&self.filtered.columns(), rows.len()).into_iter();
            rows.retain(|_| passes.next() == Some(true));
        }
        Ok(rows)
    }

    /// Adds rows to a batch, and passes that on if it is then full.
    pub(super) fn read(
        &mut self,
        (chunk, rows): (Chunk<'_>, &[u16]),
        level: Option<usize>,
        visit: &RowVisitor<'_>,
    ) -> Result<(), ScanError> {
        let batch = &mut self.batches[usize::from(level.is_some())];
        batch.read(chunk, rows, level)?;
        if batch.is_full() { visit(batch.take()) } else { Ok(()) }
    }

    /// Passes on the batches in progress.
    pub(super) fn flush(&mut self, visit: &RowVisitor<'_>) -> Result<(), ScanError> {
        self.batches
            .iter_mut()
            .filter(|batch| batch.len() > 0)
            .try_for_each(|batch| visit(batch.take()))
    }
}

impl IndexedFile {
    pub(super) fn degree_window(&self, query: &RowQuery<'_>) -> Option<DegreeWindow> {
        query.window.map(|window| DegreeWindow::around(window, &self.crs))
    }

    /// Gives features in batches. With geometry it uses several threads. Without, it uses one, so
    /// that sums of the values are the same each time.
    pub fn scan(&self, query: &RowQuery<'_>, visit: &RowVisitor<'_>) -> Result<(), ScanError> {
        let window = self.degree_window(query);
        let chunks = self.chunks_in(0, window.as_ref());
        let read = |chunks: &[Chunk<'_>]| {
            let mut task = Task::new(self, query, window.as_ref());
            for &chunk in chunks {
                let rows = task.select(chunk, |_| true)?;
                task.read((chunk, &rows), None, visit)?;
            }
            task.flush(visit)
        };
        if query.needs_geometry {
            chunks.par_chunks(CHUNKS_PER_TASK).try_for_each(read)
        } else {
            read(&chunks)
        }
    }

    /// Gives up to `count` features in the order of their source, starting at the position `first`,
    /// from one thread.
    pub fn scan_in_order(
        &self,
        query: &RowQuery<'_>,
        (mut first, mut count): (u64, usize),
        visit: &RowVisitor<'_>,
    ) -> Result<(), ScanError> {
        let window = self.degree_window(query);
        let (mut chunks, mut task) =
            (self.chunks_in(0, window.as_ref()), Task::new(self, query, window.as_ref()));
        let has_nulls = self.metadata.geometry_types >> GeometryType::Null as u8 & 1 == 1;
        if query.includes_null_geometry && window.is_some() && has_nulls {
            // A null geometry has no dimension, so its chunk has none that all rows share.
            let all = self.chunks_in(0, None).into_iter();
            chunks.extend(all.filter(|chunk| chunk.entry.flags.dimension().is_none()));
            chunks.sort_unstable_by_key(|chunk| chunk.index);
            chunks.dedup_by_key(|chunk| chunk.index);
        }
        let mut is_first = true;
        while count > 0 && first < u64::MAX {
            // A pass finds the lowest positions. `end` falls as it does, so that few rows are filtered.
            let (wanted, mut end) = (count.min(FEATURES_PER_PASS), u64::MAX);
            let mut found: Vec<(u32, u32, u16)> = Vec::new();
            for (number, &chunk) in chunks.iter().enumerate() {
                let index = chunk.rows()?;
                let rows =
                    task.select(chunk, |row| (first..end).contains(&u64::from(row.position)))?;
                found.extend(
                    rows.into_iter()
                        .map(|row| (index[usize::from(row)].position, chunk.index, row)),
                );
                let slack = if number + 1 == chunks.len() { 0 } else { wanted / 2 };
                if found.len() > wanted + slack {
                    found.select_nth_unstable_by_key(wanted, |found| found.0);
                    end = u64::from(found[wanted].0);
                    found.truncate(wanted);
                }
            }
            found.sort_unstable_by_key(|found| found.0);
            (first, count) = (end, count - found.len());
            let mut rows = Vec::new();
            for run in found.chunk_by(|a, b| a.1 == b.1) {
                rows.clear();
                rows.extend(run.iter().map(|found| found.2));
                task.read((self.chunk(run[0].1), &rows), None, visit)?;
                if is_first && task.batches[0].len() >= FIRST_BATCH_FEATURES {
                    is_first = false;
                    task.flush(visit)?;
                }
            }
        }
        task.flush(visit)
    }

    /// Gives the features that a vector tile may have room for, simplified by up to `tolerance` in the
    /// window's units. Returns the rank below which it has given only the best of each area.
    pub fn scan_tile(
        &self,
        query: &RowQuery<'_>,
        tolerance: f64,
        visit: &RowVisitor<'_>,
    ) -> Result<u8, ScanError> {
        let Some((bounds, crs)) = query.window else { return self.scan(query, visit).map(|()| 0) };
        let (window, tight) =
            (DegreeWindow::around((bounds, crs), &self.crs), DegreeWindow::tight((bounds, crs)));
        let (mut selected, mut min_rank) = (Vec::new(), 0);
        // A tier has all that the tile needs, if the tile has no room even for all of the tier.
        for (tier, &tier_rank) in self.metadata.tiers.iter().enumerate().rev() {
            let select = |chunks: &[_]| {
                let mut task = Task::new(self, query, Some(&window));
                chunks.iter().map(|&chunk| Ok((chunk, task.select(chunk, |_| true)?))).collect()
            };
            let chunks = self.chunks_in(tier, Some(&window));
            let mut counts = RankCounts::default();
            if tier > 0 && RankCounts::surely_fit(chunks.iter().map(|chunk| chunk.len()).sum()) {
                continue;
            }
            selected = chunks
                .par_chunks(CHUNKS_PER_TASK)
                .map(select)
                .collect::<Result<Vec<Vec<_>>, _>>()?;
            for (chunk, rows) in selected.iter().flatten() {
                let (index, touches) = (chunk.rows()?, tight.row_test(chunk.entry));
                let rows = rows.iter().map(|&row| &index[usize::from(row)]);
                for row in rows.filter(|row| row.rank >= tier_rank && touches(row)) {
                    counts.add(row.rank, row.flags.has(Flags::IS_SINGLE_POINT));
                }
            }
            min_rank = counts.min_rank();
            if min_rank > tier_rank {
                break;
            }
        }
        // Units of the tolerance serve as pixels.
        let image = ImageWindow {
            crs: crs.clone(),
            origin: (bounds.west, bounds.north),
            pixel: (tolerance, tolerance),
            size: (0, 0),
            margin: 0.0,
            tolerance: 1.0,
            mark_use: MarkUse::Drawing,
            may_merge: false,
        };
        selected.into_par_iter().try_for_each(|selected| {
            let mut task = Task::new(self, query, None);
            for (chunk, mut rows) in selected {
                let index = chunk.rows()?;
                let score =
                    |row: u16| (index[usize::from(row)].rank, index[usize::from(row)].position);
                // A filter may have left out all that are the best of the chunk's parts.
                let best = rows.iter().map(|&row| score(row)).max();
                rows.retain(|&row| {
                    score(row).0 >= min_rank
                        || index[usize::from(row)].flags.has(Flags::IS_BEST)
                        || Some(score(row)) == best
                });
                task.read((chunk, &rows), level_for(chunk, &image), visit)?;
            }
            task.flush(visit)
        })?;
        Ok(min_rank)
    }
}

/// The coarsest of a chunk's levels of detail that an image allows.
pub(super) fn level_for(chunk: Chunk<'_>, image: &ImageWindow) -> Option<usize> {
    if chunk.entry.tolerances[0] == 0.0 || image.tolerance == 0.0 {
        return None;
    }
    Mapping::of_chunks(&[chunk], image)[0]?.level(chunk.entry, image.tolerance)
}
