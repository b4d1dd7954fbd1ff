//! Reads only the parts of a FlatGeobuf or GeoParquet file that its own bounding boxes place in a window.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use tilery_geo::{Bounds, Crs};

use super::builder::TableBuilder;
use super::flatgeobuf_index::FlatGeobufIndex;
use super::meter::Meter;
use super::parquet::RowGroups;
use super::sniff::{self, Format};
use super::{ReadOptions, Table, VectorFormat};
use crate::plane::bounds_of;
use crate::{DegreeWindow, GeometryType, VectorError, bounds_in, extent_in};

/// Fetches ranges of a file. It returns bytes of the whole file's length, in which those ranges are right.
pub type Fetch<'a, E> = dyn Fn(&[Range<u64>]) -> Result<Bytes, E> + 'a;

/// A feature of a FlatGeobuf file, or a row group of a Parquet file.
#[derive(Clone, Debug)]
pub struct FilePiece {
    /// Where it is in the file.
    pub bytes: Range<u64>,
    /// The positions of its features.
    pub positions: Range<u64>,
    /// The index of a row group.
    pub(super) group: usize,
}

/// What a file's index says about all its features.
#[derive(Debug)]
pub struct RangedFacts {
    /// The number of features.
    pub feature_count: usize,
    /// The geometry types that the file declares.
    pub geometry_types: BTreeSet<GeometryType>,
    pub(super) bounds: Bounds,
    /// The header or the footer, which every read needs.
    pub(super) metadata: Range<u64>,
}

#[derive(Debug)]
enum Layout {
    FlatGeobuf(FlatGeobufIndex),
    Parquet(RowGroups),
}

/// A file that has an index, or a bounding box for each row group.
#[derive(Debug)]
pub struct RangedFile {
    layout: Layout,
    /// The file's counts and types.
    pub facts: RangedFacts,
    /// The file's schema and CRS, with no rows.
    pub schema: Table,
}

/// A window in a file's CRS.
#[derive(Debug)]
pub struct FileWindow {
    copies: Vec<Bounds>,
    /// Half the world's width, in a CRS that repeats.
    half_period: f64,
    /// Whether the features whose geometry is null are wanted too. An indexed FlatGeobuf file has none.
    pub(super) includes_null_geometry: bool,
}

impl FileWindow {
    /// Whether what a bounding box holds may touch the window.
    pub(super) fn touches(&self, bounds: &Bounds) -> bool {
        let overlaps = |copy: &Bounds| {
            copy.west <= bounds.east
                && copy.east >= bounds.west
                && copy.south <= bounds.north
                && copy.north >= bounds.south
        };
        // A shape this wide may cross the antimeridian or enclose a pole, and so lie outside its bounds.
        bounds.east - bounds.west > self.half_period || self.copies.iter().any(overlaps)
    }
}

impl RangedFile {
    /// Reads the header or the footer of a file that starts with `head`. `None` if it cannot be read by ranges.
    pub fn open<E: From<VectorError>>(
        (head, size): (&[u8], u64),
        fetch: &Fetch<'_, E>,
        options: &ReadOptions,
    ) -> Result<Option<Self>, E> {
        let mut builder = TableBuilder::new(&Meter::new(&options.limits, &options.lease, size));
        let opened = match sniff::format(head, None) {
            Ok(Format::FlatGeobuf) => FlatGeobufIndex::open(head, fetch, &mut builder)?
                .map(|(index, facts, crs)| (Layout::FlatGeobuf(index), facts, crs)),
            Ok(Format::Parquet) => RowGroups::open(size, fetch, &mut builder)?
                .map(|(groups, facts, crs)| (Layout::Parquet(groups), facts, crs)),
            _ => None,
        };
        let Some((layout, facts, crs)) = opened else { return Ok(None) };
        let schema = builder.finish(layout.format(), crs, options.crs.as_ref())?;
        let Bounds { west, south, east, north } = facts.bounds;
        let is_in_range = |point| !schema.crs.is_geographic() || super::faults::is_degrees(point);
        // Reading the file whole tells what is wrong with coordinates that are out of range.
        let is_usable = west <= east
            && south <= north
            && is_in_range([west, south])
            && is_in_range([east, north]);
        Ok(is_usable.then_some(Self { layout, facts, schema }))
    }

    /// The bounding box of all features in degrees. West exceeds east across the antimeridian.
    pub fn extent(&self) -> Option<Bounds> {
        let extent = extent_in(&self.facts.bounds, &self.schema.crs, &Crs::wgs84())?;
        let wrapped =
            |lon: f64| if lon.abs() > 180.0 + 1e-6 { lon - 360.0_f64.copysign(lon) } else { lon };
        let (south, north) = (extent.south.max(-90.0), extent.north.min(90.0));
        Some(if extent.east - extent.west > 270.0 {
            Bounds { west: -180.0, south, east: 180.0, north }
        } else {
            Bounds { west: wrapped(extent.west), south, east: wrapped(extent.east), north }
        })
    }

    /// A bounding box of any CRS as a window in the file's.
    pub fn window(&self, window: (&Bounds, &Crs), includes_null_geometry: bool) -> FileWindow {
        let (crs, wgs84) = (&self.schema.crs, &Crs::wgs84());
        let around = DegreeWindow::around(window, crs);
        // Only near its data is a CRS sure to show all of a window.
        let all = bounds_in(&self.facts.bounds, crs, wgs84).map(|all| all.padded(1e-3, 1e-3));
        let near = around.copies().iter().filter_map(|copy| copy.intersection(all.as_ref()?));
        let shifts = crs.period().map_or(vec![0.0], |period| vec![-period, 0.0, period]);
        let in_crs =
            near.map(|degrees| bounds_in(&degrees, wgs84, crs).unwrap_or(self.facts.bounds));
        let copies = in_crs
            .flat_map(|bounds| shifts.iter().map(move |&shift| bounds.moved(shift)))
            .collect();
        FileWindow {
            copies,
            half_period: crs.period().map_or(f64::INFINITY, |period| period / 2.0),
            includes_null_geometry,
        }
    }

    /// The pieces that may touch a window, in the file's order. `None` if they have over `max_bytes`.
    pub fn locate<E: From<VectorError>>(
        &self,
        window: &FileWindow,
        max_bytes: u64,
        fetch: &Fetch<'_, E>,
    ) -> Result<Option<Vec<FilePiece>>, E> {
        let pieces = match &self.layout {
            Layout::FlatGeobuf(index) => index.search(window, max_bytes, fetch)?,
            Layout::Parquet(groups) => Some(groups.search(window)),
        };
        let bytes = |pieces: &Vec<FilePiece>| {
            pieces.iter().map(|piece| piece.bytes.end - piece.bytes.start).sum::<u64>()
        };
        Ok(pieces.filter(|pieces| bytes(pieces) <= max_bytes))
    }

    /// Reads pieces as one table. Also returns its rows that may touch the window.
    pub fn read<E: From<VectorError>>(
        &self,
        (pieces, window): (&[FilePiece], &FileWindow),
        fetch: &Fetch<'_, E>,
        options: &ReadOptions,
    ) -> Result<(Table, Vec<usize>), E> {
        let ranges = pieces.iter().map(|piece| &piece.bytes).chain([&self.facts.metadata]);
        let file = fetch(&ranges.cloned().collect::<Vec<_>>())?;
        let mut builder =
            TableBuilder::new(&Meter::new(&options.limits, &options.lease, file.len() as u64));
        let crs = match self.layout {
            Layout::FlatGeobuf(_) => super::flatgeobuf::read_pieces(&file, pieces, &mut builder)?,
            Layout::Parquet(_) => RowGroups::read(&file, pieces, &mut builder)?,
        };
        let table = builder.finish(self.layout.format(), crs, options.crs.as_ref())?;
        let points = |row: usize| &table.shapes.points()[table.shapes.point_span(row..row + 1)];
        let is_wanted_null = |row: usize| window.includes_null_geometry && points(row).is_empty();
        let rows = (0..table.shapes.len())
            .filter(|&row| is_wanted_null(row) || window.touches(&bounds_of(points(row))))
            .collect();
        Ok((table, rows))
    }
}

impl Layout {
    fn format(&self) -> VectorFormat {
        match self {
            Self::FlatGeobuf(_) => VectorFormat::FlatGeobuf,
            Self::Parquet(_) => VectorFormat::GeoParquet,
        }
    }
}
