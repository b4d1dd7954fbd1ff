//! Which tiles a run visits, in which order, and in which batches.
//!
//! Each zoom follows a Hilbert curve, and the zooms advance together, so an area is rendered at every
//! zoom while its blocks are cached. The order depends only on the run's parameters.

use std::iter::Peekable;
use std::ops::{Range, RangeInclusive};

use tilery_archive::{TileCoord, hilbert_position};
use tilery_geo::TileGrid;

use crate::coverage::Coverage;
use crate::prepared_geometry::Overlap;

#[derive(Debug)]
pub(crate) struct Walk {
    pub(crate) tms: TileGrid,
    pub(crate) zooms: RangeInclusive<u8>,
    pub(crate) coverage: Coverage,
    /// A batch lies within a square of `1 << batch_order` tiles to a side.
    pub(crate) batch_order: u8,
}

/// Neighbouring tiles of one zoom.
#[derive(Debug)]
pub(crate) struct Batch {
    /// The batch's number in the whole run, whatever the shard.
    pub(crate) number: u64,
    pub(crate) coords: Vec<TileCoord>,
}

impl Walk {
    /// A zoom's tiles, as ranges of indices along its Hilbert curve.
    pub(crate) fn ranges(&self, z: u8) -> CurveRanges<'_> {
        CurveRanges { walk: self, z, squares: vec![(self.order(z), 0)] }
    }

    /// The tile at an index along a zoom's curve.
    pub(crate) fn coord(&self, z: u8, index: u64) -> TileCoord {
        let (x, y) = hilbert_position(self.order(z), index);
        TileCoord { z, x, y }
    }

    /// The batches of the tiles whose sequence numbers in the whole walk are `wanted`.
    pub(crate) fn batches(&self, wanted: Range<u64>) -> Batches<'_> {
        let zooms = self.zooms.clone().map(|z| (z, self.ranges(z).peekable())).collect();
        Batches { walk: self, zooms, wanted, tiles: 0, next_number: 0 }
    }

    /// The order of a zoom's curve, which fills a square of `1 << order` tiles to a side.
    fn order(&self, z: u8) -> u8 {
        let (columns, rows) = self.tms.matrix_size(z).unwrap_or((1, 1));
        (u64::from(columns.max(rows)).next_power_of_two().ilog2() as u8).min(TileCoord::MAX_ZOOM)
    }

    /// How much the coverage fills of the `index`th square of `1 << height` tiles to a side.
    fn overlap(&self, z: u8, height: u8, index: u64) -> Option<Overlap> {
        let ((columns, rows), side) = (self.tms.matrix_size(z)?, 1_u32 << height);
        let (x, y) = hilbert_position(self.order(z) - height, index);
        let (x, y) = (x << height, y << height);
        let first = self.tms.tile_bounds(z, x, y)?;
        let last =
            self.tms.tile_bounds(z, (x + side).min(columns) - 1, (y + side).min(rows) - 1)?;
        let overlap = self.coverage.overlap(&first.union(&last), self.tms.origin_and_pixel(z)?.1);
        Some(if x + side <= columns && y + side <= rows {
            overlap
        } else {
            overlap.min(Overlap::Part)
        })
    }
}

/// A quadtree descent that divides only partly covered squares, so empty and full regions cost nothing.
pub(crate) struct CurveRanges<'a> {
    walk: &'a Walk,
    z: u8,
    /// The height and index of each square still to visit, the next one last.
    squares: Vec<(u8, u64)>,
}

impl Iterator for CurveRanges<'_> {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        loop {
            let (height, index) = self.squares.pop()?;
            match self.walk.overlap(self.z, height, index) {
                None | Some(Overlap::None) => {}
                Some(Overlap::Part) if height > 0 => {
                    self.squares.extend((0..4).rev().map(|child| (height - 1, 4 * index + child)));
                }
                Some(_) => return Some(index << (2 * height)..(index + 1) << (2 * height)),
            }
        }
    }
}

pub(crate) struct Batches<'a> {
    walk: &'a Walk,
    zooms: Vec<(u8, Peekable<CurveRanges<'a>>)>,
    wanted: Range<u64>,
    /// How many tiles and batches have been passed, in all shards.
    tiles: u64,
    next_number: u64,
}

impl Iterator for Batches<'_> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let (walk, bits) = (self.walk, 2 * self.walk.batch_order);
        while self.tiles < self.wanted.end {
            let squares = self.zooms.iter_mut().filter_map(|(z, ranges)| {
                let start = ranges.peek()?.start >> bits << bits;
                let progress = start << (2 * (TileCoord::MAX_ZOOM - walk.order(*z)));
                Some((progress, *z, start + (1 << bits), ranges))
            });
            let (_, z, end, ranges) = squares.min_by_key(|square| square.0)?;
            let mut coords = Vec::new();
            while let Some(range) = ranges.peek_mut().filter(|range| range.start < end) {
                let taken = range.start..range.end.min(end);
                range.start = taken.end;
                ranges.next_if(Range::is_empty);
                let first = self.tiles;
                self.tiles += taken.end - taken.start;
                let in_shard = first.max(self.wanted.start)..self.tiles.min(self.wanted.end);
                coords.extend(in_shard.map(|tile| walk.coord(z, taken.start + tile - first)));
            }
            self.next_number += 1;
            if !coords.is_empty() {
                return Some(Batch { number: self.next_number - 1, coords });
            }
        }
        None
    }
}
