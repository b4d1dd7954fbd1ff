//! The bounding boxes of a file's row groups, from the statistics in its footer.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use tilery_geo::Bounds;

use super::metadata::{Encoded, Plan};
use super::{damaged, guard, guarded, read_group};
use crate::VectorError;
use crate::error::Result;
use crate::read::binary::Cursor;
use crate::read::builder::{FileCrs, TableBuilder};
use crate::read::ranged::{Fetch, FilePiece, FileWindow, RangedFacts};

/// The footer's length and the signature.
const SUFFIX_BYTES: u64 = 8;
const MAX_FOOTER_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub(in crate::read) struct RowGroups(Vec<RowGroup>);

#[derive(Debug)]
struct RowGroup {
    bounds: Bounds,
    has_null_geometry: bool,
    piece: FilePiece,
}

impl RowGroups {
    /// Reads the footer. `None` unless there are several row groups, each with a bounding box.
    pub(in crate::read) fn open<E: From<VectorError>>(
        size: u64,
        fetch: &Fetch<'_, E>,
        builder: &mut TableBuilder,
    ) -> Result<Option<(Self, RangedFacts, FileCrs)>, E> {
        let last = |bytes: u64| size.saturating_sub(bytes)..size;
        let suffix = last(SUFFIX_BYTES);
        let length = Cursor::at(&fetch(std::slice::from_ref(&suffix))?, suffix.start as usize)?
            .u32()? as u64;
        if length > MAX_FOOTER_BYTES {
            return Ok(None);
        }
        let footer = last(SUFFIX_BYTES + length);
        let file = fetch(std::slice::from_ref(&footer))?;
        Ok(guarded(|| Self::of_footer(&file, footer, builder))?)
    }

    fn of_footer(
        bytes: &Bytes,
        metadata: Range<u64>,
        builder: &mut TableBuilder,
    ) -> Result<Option<(Self, RangedFacts, FileCrs)>> {
        guard::check_footer(bytes, builder.meter.root_depth())?;
        let file = SerializedFileReader::new(bytes.clone())?;
        let plan = Plan::new(file.metadata().file_metadata(), builder)?;
        let (mut groups, mut count) = (Vec::new(), 0_u64);
        for (group, described) in file.metadata().row_groups().iter().enumerate() {
            let rows = u64::try_from(described.num_rows()).map_err(damaged)?;
            let positions = count..count.saturating_add(rows);
            count = positions.end;
            if rows == 0 {
                continue;
            }
            let Some((bounds, bytes)) =
                bounds_of(described, &plan).zip(bytes_of(described, metadata.start))
            else {
                return Ok(None);
            };
            groups.push(RowGroup {
                bounds,
                has_null_geometry: has_null_geometry(described, &plan),
                piece: FilePiece { bytes, positions, group },
            });
        }
        let all = groups.iter().map(|group| group.bounds).reduce(|a, b| a.union(&b));
        // Great circles bulge out of the bounds of their vertices.
        Ok(all.filter(|_| groups.len() > 1 && !builder.is_spherical).map(|bounds| {
            let facts = RangedFacts {
                feature_count: count as usize,
                geometry_types: plan.geometry_types,
                bounds,
                metadata,
            };
            (Self(groups), facts, plan.crs)
        }))
    }

    pub(in crate::read) fn search(&self, window: &FileWindow) -> Vec<FilePiece> {
        self.0
            .iter()
            .filter(|group| {
                window.touches(&group.bounds)
                    || (window.includes_null_geometry && group.has_null_geometry)
            })
            .map(|group| group.piece.clone())
            .collect()
    }

    /// Reads row groups from a file that has their bytes and its footer.
    pub(in crate::read) fn read(
        bytes: &Bytes,
        pieces: &[FilePiece],
        builder: &mut TableBuilder,
    ) -> Result<FileCrs> {
        guarded(|| {
            let file = SerializedFileReader::new(bytes.clone())?;
            let plan = Plan::new(file.metadata().file_metadata(), builder)?;
            for piece in pieces {
                read_group(bytes, &*file.get_row_group(piece.group)?, &plan, builder)?;
            }
            Ok(plan.crs)
        })
    }
}

/// The bytes of all a row group's columns, unless they reach past `end`.
fn bytes_of(group: &RowGroupMetaData, end: u64) -> Option<Range<u64>> {
    let ranges = group.columns().iter().map(|column| {
        let (start, length) = column.byte_range();
        start..start.saturating_add(length)
    });
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).filter(|all| all.end <= end)
}

/// Whether a row group's statistics count a null among its geometries or their bounding boxes.
fn has_null_geometry(group: &RowGroupMetaData, plan: &Plan) -> bool {
    let geometry = plan.geometry.map(|(Encoded::Wkb(leaf) | Encoded::Native { x: leaf, .. })| leaf);
    let leaves = geometry.into_iter().chain(plan.covering.map(|[west, ..]| west));
    leaves
        .filter_map(|leaf| group.column(leaf).statistics()?.null_count_opt())
        .any(|nulls| nulls > 0)
}

/// A row group's bounding box: from GeoParquet's covering, from its x and y, or from Parquet's own statistics.
fn bounds_of(group: &RowGroupMetaData, plan: &Plan) -> Option<Bounds> {
    let range = |leaf: usize| match group.column(leaf).statistics()? {
        Statistics::Double(values) => Some([*values.min_opt()?, *values.max_opt()?]),
        // A double may have been rounded to the nearest float.
        Statistics::Float(values) => {
            Some([values.min_opt()?.next_down(), values.max_opt()?.next_up()].map(f64::from))
        }
        _ => None,
    };
    let of_leaves = |[west, south, east, north]: [usize; 4]| {
        Some(Bounds {
            west: range(west)?[0],
            south: range(south)?[0],
            east: range(east)?[1],
            north: range(north)?[1],
        })
    };
    let of_geometry = || match plan.geometry? {
        Encoded::Native { x, y, .. } => of_leaves([x, y, x, y]),
        Encoded::Wkb(leaf) => {
            let all = group.column(leaf).geo_statistics()?.bounding_box()?;
            Some(Bounds {
                west: all.get_xmin(),
                south: all.get_ymin(),
                east: all.get_xmax(),
                north: all.get_ymax(),
            })
        }
    };
    // West exceeds east in a box across the antimeridian, which the statistics of a covering can hide.
    let is_plain = |leaves: &[usize; 4]| {
        range(leaves[0])
            .zip(range(leaves[2]))
            .is_some_and(|(west, east)| west[0] <= east[0] && west[1] <= east[1])
    };
    let bounds = plan.covering.filter(is_plain).and_then(of_leaves).or_else(of_geometry);
    bounds.filter(|bounds| bounds.west <= bounds.east && bounds.south <= bounds.north)
}
