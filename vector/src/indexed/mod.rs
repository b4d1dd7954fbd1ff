//! Indexed files: vector layers on disk, in a form that any window can be read from.
//!
//! Features are sorted along a Z-order curve and cut into *chunks*, each a cell of the curve with up
//! to 1,024 features. A chunk has a *section* for its rows' bounding boxes, for its geometry, for each
//! level of detail and for each column. The file is mapped, and a section's checksum is tested when it
//! is first read.
//!
//! The first *tier* of chunks has every feature. Each further tier has a copy of the eighth with the
//! highest ranks, which is all that a zoomed-out vector tile has room for.

mod background;
mod chunks;
mod image;
mod import;
mod layout;
mod mapping;
mod output;
mod record;
mod rows;
mod scan;
mod sections;
mod sorter;
mod window;

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{cast_slice, pod_read_unaligned, try_cast_slice};
use memmap2::Mmap;
use tilery_geo::{Bounds, Crs, Transformer};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::background::close_behind;
pub use self::import::{Import, ImportedFile};
use self::layout::{
    ChunkEntry, GEOMETRY_TYPES, MAGIC, Metadata, Row, SAMPLE_LIST, SectionEntry, Trailer, section,
};
pub use self::rows::Rows;
pub use self::scan::{RowFilter, RowQuery, RowVisitor};
pub(crate) use self::sorter::{Part, Sorter};
pub use self::window::DegreeWindow;
use crate::{GeometryType, Index, Point, VectorFormat};

/// Why a scan did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanError {
    /// The file is damaged, and must be built again.
    Damaged,
    /// The caller has asked to stop.
    Stopped,
}

/// An open indexed file.
#[derive(Debug)]
pub struct IndexedFile {
    map: Mmap,
    metadata: Metadata,
    crs: Crs,
    /// The byte ranges of the table of sections and of the chunks' entries.
    sections: Range<usize>,
    chunks: Range<usize>,
    tiers: Vec<Tier>,
    /// For each section, whether its checksum has been found right.
    is_verified: Vec<AtomicBool>,
}

/// The chunks of a tier, and an index of their bounding boxes.
#[derive(Debug)]
struct Tier {
    chunks: Vec<u32>,
    index: Index,
}

/// What an indexed file says about its layer.
#[derive(Debug)]
#[expect(missing_docs, reason = "they are the facts in a layer's description")]
pub struct IndexedLayer<'a> {
    pub crs: &'a Crs,
    pub format: VectorFormat,
    pub table: Option<&'a str>,
    pub notes: &'a [String],
    pub feature_count: usize,
    pub vertex_count: usize,
    pub geometry_types: BTreeSet<GeometryType>,
    pub extent: Option<Bounds>,
    pub first_vertex: Option<Point>,
}

impl IndexedFile {
    /// Maps a file that [`Import`] wrote. `None` if it is damaged, or was built from something else.
    pub fn open(file: &File, identity: &str) -> Option<Self> {
        // SAFETY: an indexed file is never written to once it is complete, only replaced or removed.
        let map = unsafe { Mmap::map(file) }.ok()?;
        let end = map.len().checked_sub(size_of::<Trailer>())?;
        let trailer: Trailer = pod_read_unaligned(&map[end..]);
        let [sections, chunks, json] =
            [trailer.sections_offset, trailer.chunks_offset, trailer.metadata_offset]
                .map(|at| at as usize);
        if trailer.magic != MAGIC || xxh3_64(map.get(chunks..end)?) != trailer.checksum {
            return None;
        }
        let metadata: Metadata = serde_json::from_slice(map.get(json..end)?).ok()?;
        let entries: &[ChunkEntry] = try_cast_slice(map.get(chunks..json)?).ok()?;
        let section_count =
            try_cast_slice::<_, SectionEntry>(map.get(sections..chunks)?).ok()?.len();
        let crs = Crs::parse(&metadata.crs).ok()?;
        let has_moved = |[[x, y], degrees]: [Point; 2]| {
            Transformer::new(&crs, &Crs::wgs84()).apply(x, y).map(Point::from) != Some(degrees)
        };
        if metadata.identity != identity
            || metadata.probe.is_some_and(has_moved)
            || section_count != entries.len() * (section::FIRST_FIELD + metadata.fields.len())
        {
            return None;
        }
        let tier = |list: usize| {
            let is_listed = |&chunk: &u32| usize::from(entries[chunk as usize].list) == list;
            let chunks: Vec<_> = (0..entries.len() as u32).filter(is_listed).collect();
            let index =
                Index::from_bounds(chunks.len(), |at| entries[chunks[at] as usize].bounds());
            Tier { chunks, index }
        };
        Some(Self {
            tiers: (0..metadata.tiers.len()).map(tier).collect(),
            is_verified: std::iter::repeat_with(AtomicBool::default).take(section_count).collect(),
            sections: sections..chunks,
            chunks: chunks..json,
            map,
            metadata,
            crs,
        })
    }

    /// The layer's CRS, counts and notes. `first_vertex` is in degrees, as the extent is.
    pub fn layer(&self) -> IndexedLayer<'_> {
        let metadata = &self.metadata;
        let is_present = |of: &GeometryType| metadata.geometry_types >> *of as u8 & 1 == 1;
        IndexedLayer {
            crs: &self.crs,
            format: metadata.format,
            table: metadata.table.as_deref(),
            notes: &metadata.notes,
            feature_count: metadata.feature_count,
            vertex_count: metadata.vertex_count,
            geometry_types: GEOMETRY_TYPES[1..].iter().copied().filter(is_present).collect(),
            extent: metadata.extent.map(|[west, south, east, north]| Bounds {
                west,
                south,
                east,
                north,
            }),
            first_vertex: metadata.probe.map(|probe| probe[1]),
        }
    }

    /// Up to 256 features that are evenly spaced in the source, in no order.
    pub fn sample(&self) -> Result<Rows, ScanError> {
        let columns: Vec<_> = (0..self.metadata.fields.len()).collect();
        let mut rows = self.rows_for(&columns, (true, true));
        for chunk in (0..self.entries().len() as u32).map(|chunk| self.chunk(chunk)) {
            if chunk.entry.list == SAMPLE_LIST {
                rows.read(chunk, &chunk.all_rows(), None)?;
            }
        }
        Ok(rows.take())
    }

    /// Boxes in degrees that together hold all the features. The largest chunks, which are mostly
    /// empty, give a box for each feature.
    pub fn covering_boxes(&self) -> Vec<Bounds> {
        const MAX_FEATURE_BOXES: usize = 100_000;
        let mut chunks = self.chunks_in(0, None);
        chunks.retain(|chunk| chunk.entry.bounds().west.is_finite());
        let girth = |chunk: &Chunk<'_>| {
            let [west, south, east, north] = chunk.entry.bounds;
            east - west + north - south
        };
        chunks.sort_by(|a, b| girth(b).total_cmp(&girth(a)));
        let mut boxes = Vec::new();
        for chunk in chunks {
            // Damage is left for a scan to report.
            match (boxes.len() < MAX_FEATURE_BOXES).then(|| chunk.rows()) {
                Some(Ok(rows)) => {
                    boxes.extend(rows.iter().filter_map(|row| chunk.entry.bounds_of(row)));
                }
                _ => boxes.push(chunk.entry.bounds()),
            }
        }
        boxes
    }

    fn entries(&self) -> &[ChunkEntry] {
        cast_slice(&self.map[self.chunks.clone()])
    }

    fn chunk(&self, index: u32) -> Chunk<'_> {
        Chunk { file: self, index, entry: &self.entries()[index as usize] }
    }

    /// A tier's chunks that may have features in a window, or else all of them, in the curve's order.
    fn chunks_in(&self, tier: usize, window: Option<&DegreeWindow>) -> Vec<Chunk<'_>> {
        let Tier { chunks, index } = &self.tiers[tier];
        match window {
            Some(window) => index
                .search(window.copies())
                .iter()
                .map(|&at| self.chunk(chunks[at as usize]))
                .collect(),
            None => chunks.iter().map(|&chunk| self.chunk(chunk)).collect(),
        }
    }
}

/// One chunk of an open file.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    file: &'a IndexedFile,
    index: u32,
    entry: &'a ChunkEntry,
}

impl<'a> Chunk<'a> {
    fn len(self) -> usize {
        self.entry.rows as usize
    }

    fn all_rows(self) -> Vec<u16> {
        (0..self.entry.rows as u16).collect()
    }

    fn rows(self) -> Result<&'a [Row], ScanError> {
        self.section(section::ROWS).map(cast_slice)
    }

    /// A section's bytes. Once they have passed their checksum, they are as they were written.
    fn section(self, kind: usize) -> Result<&'a [u8], ScanError> {
        let IndexedFile { map, sections, metadata, is_verified, .. } = self.file;
        let index = self.index as usize * (section::FIRST_FIELD + metadata.fields.len()) + kind;
        let SectionEntry { offset, length, checksum } = cast_slice(&map[sections.clone()])[index];
        let bytes = map.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
        let bytes = bytes.ok_or(ScanError::Damaged)?;
        if !is_verified[index].load(Relaxed) {
            if !offset.is_multiple_of(8) || xxh3_64(bytes) != checksum {
                return Err(ScanError::Damaged);
            }
            is_verified[index].store(true, Relaxed);
        }
        Ok(bytes)
    }
}
