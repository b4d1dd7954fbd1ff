//! Which tiles a run visits, in which order, and in which batches.
//!
//! Each zoom follows a Hilbert curve, and the zooms advance together, so an area is rendered at every
//! zoom while its blocks are cached. The order depends only on the run's parameters.

use std::iter::Peekable;
use std::ops::{Range, RangeInclusive};

use tilery_archive::{TileCoord, hilbert_position};
use tilery_geo::TileGrid;

use crate::coverage::Coverage;
use crate::prepared_geometry::Share;

#[derive(Debug)]
pub(crate) struct Walk {
    pub(crate) grid: TileGrid,
    pub(crate) zooms: RangeInclusive<u8>,
    pub(crate) reach: Coverage,
    /// A batch lies within a square of `1 << batch_order` tiles to a side.
    pub(crate) batch_order: u8,
}

/// Neighbouring tiles of one zoom.
#[derive(Debug)]
pub(crate) struct Batch {
    /// The batch's number in the whole run, whatever the shard.
    pub(crate) number: u64,
    pub(crate) places: Vec<TileCoord>,
}

impl Walk {
    /// A zoom's tiles, as ranges of indices along its Hilbert curve.
    pub(crate) fn stretches(&self, z: u8) -> Stretches<'_> {
        Stretches { walk: self, z, squares: vec![(self.order(z), 0)] }
    }

    /// The tile at an index along a zoom's curve.
    pub(crate) fn place(&self, z: u8, index: u64) -> TileCoord {
        let (x, y) = hilbert_position(self.order(z), index);
        TileCoord { z, x, y }
    }

    /// The batches of the tiles whose sequence numbers in the whole walk are `wanted`.
    pub(crate) fn batches(&self, wanted: Range<u64>) -> Batches<'_> {
        let zooms = self.zooms.clone().map(|z| (z, self.stretches(z).peekable())).collect();
        Batches { walk: self, zooms, wanted, tiles: 0, given: 0 }
    }

    /// The order of a zoom's curve, which fills a square of `1 << order` tiles to a side.
    fn order(&self, z: u8) -> u8 {
        let (columns, rows) = self.grid.matrix_size(z).unwrap_or((1, 1));
        (u64::from(columns.max(rows)).next_power_of_two().ilog2() as u8).min(TileCoord::MAX_ZOOM)
    }

    /// How much the coverage fills of the `index`th square of `1 << height` tiles to a side.
    fn share(&self, z: u8, height: u8, index: u64) -> Option<Share> {
        let ((columns, rows), side) = (self.grid.matrix_size(z)?, 1_u32 << height);
        let (x, y) = hilbert_position(self.order(z) - height, index);
        let (x, y) = (x << height, y << height);
        let first = self.grid.tile_bounds(z, x, y)?;
        let last =
            self.grid.tile_bounds(z, (x + side).min(columns) - 1, (y + side).min(rows) - 1)?;
        let share = self.reach.share(&first.union(&last), self.grid.origin_and_pixel(z)?.1);
        Some(if x + side <= columns && y + side <= rows { share } else { share.min(Share::Part) })
    }
}

/// A quadtree descent that divides only partly covered squares, so empty and full regions cost nothing.
pub(crate) struct Stretches<'a> {
    walk: &'a Walk,
    z: u8,
    /// The height and index of each square still to visit, the next one last.
    squares: Vec<(u8, u64)>,
}

impl Iterator for Stretches<'_> {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        loop {
            let (height, index) = self.squares.pop()?;
            match self.walk.share(self.z, height, index) {
                None | Some(Share::None) => {}
                Some(Share::Part) if height > 0 => {
                    self.squares.extend((0..4).rev().map(|own| (height - 1, 4 * index + own)));
                }
                Some(_) => return Some(index << (2 * height)..(index + 1) << (2 * height)),
            }
        }
    }
}

pub(crate) struct Batches<'a> {
    walk: &'a Walk,
    zooms: Vec<(u8, Peekable<Stretches<'a>>)>,
    wanted: Range<u64>,
    /// How many tiles and batches have been passed, in all shards.
    tiles: u64,
    given: u64,
}

impl Iterator for Batches<'_> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let (walk, bits) = (self.walk, 2 * self.walk.batch_order);
        while self.tiles < self.wanted.end {
            let squares = self.zooms.iter_mut().filter_map(|(z, stretches)| {
                let start = stretches.peek()?.start >> bits << bits;
                let progress = start << (2 * (TileCoord::MAX_ZOOM - walk.order(*z)));
                Some((progress, *z, start + (1 << bits), stretches))
            });
            let (_, z, end, stretches) = squares.min_by_key(|own| own.0)?;
            let mut places = Vec::new();
            while let Some(stretch) = stretches.peek_mut().filter(|own| own.start < end) {
                let taken = stretch.start..stretch.end.min(end);
                stretch.start = taken.end;
                stretches.next_if(Range::is_empty);
                let first = self.tiles;
                self.tiles += taken.end - taken.start;
                let own = first.max(self.wanted.start)..self.tiles.min(self.wanted.end);
                places.extend(own.map(|tile| walk.place(z, taken.start + tile - first)));
            }
            self.given += 1;
            if !places.is_empty() {
                return Some(Batch { number: self.given - 1, places });
            }
        }
        None
    }
}
