//! Streams a level's rows through ever smaller levels, writing each row of tiles as it fills.
//!
//! A tile exists only where the file has a block under it, so a sparse file stays sparse.

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::ops::Range;

use rayon::prelude::*;

use super::pixel_bytes;
use super::reduce::{Reducer, Rows};
use crate::array::{BlockRows, RowReader, fill};
use crate::{DecodeError, Encoding, HostBlock, Level, ReaderSlot, TiffWriter};

/// Level 1 is several times faster than the default, and these files are only caches.
const ZSTD_LEVEL: i32 = 1;
/// Rows read at a time from a level that is not itself written.
const UNWRITTEN_LEVEL_ROWS: u32 = 16;

/// The waiting rows of the image and of its mask in one column of tiles, cut at the level's edge.
type Tile = [HostBlock; 2];

/// One level's rows that are waiting to be written and halved.
struct Stage<'a> {
    from: &'a Level,
    size: (u32, u32),
    /// The width of a tile, and the rows that it holds.
    tile: (u32, u32),
    /// The index in the file and the encoding of the image and its mask; empty if the level is not
    /// written.
    outputs: Vec<(usize, Encoding)>,
    /// The tiles being filled, by column.
    waiting: BTreeMap<u32, Tile>,
    filled: u32,
    top_row: u32,
}

pub(super) struct Cascade<'a> {
    from: &'a Level,
    reducer: &'a Reducer,
    tile_width: u32,
    stages: Vec<Stage<'a>>,
}

impl<'a> Cascade<'a> {
    /// Every level's tiles are `tile_width` wide, unless one spans it.
    pub(super) fn new(from: &'a Level, reducer: &'a Reducer, tile_width: u32) -> Self {
        Self { from, reducer, tile_width, stages: Vec::new() }
    }

    pub(super) fn add_level(&mut self, size: (u32, u32), outputs: Vec<(usize, Encoding)>) {
        // A level's tiles hold all its rows, or are no lower than those of the level above, so it
        // fills in whole halves of that one's rows.
        let rows = outputs.first().map_or(UNWRITTEN_LEVEL_ROWS, |(_, encoding)| encoding.block.1);
        let (from, tile, waiting) = (self.from, (self.tile_width, rows), BTreeMap::new());
        self.stages.push(Stage { from, size, tile, outputs, waiting, filled: 0, top_row: 0 });
    }

    pub(super) fn run(
        mut self,
        writer: &mut TiffWriter<impl Write + Seek>,
        device: Option<&ReaderSlot>,
    ) -> Result<(), DecodeError> {
        let mut readers: Vec<_> =
            self.from.images().map(|image| RowReader::new(image, device)).collect();
        while let Some(top) = self.stages.first_mut().filter(|top| top.top_row < top.size.1) {
            top.filled = top.tile.1.min(top.size.1 - top.top_row);
            for (part, reader) in readers.iter_mut().enumerate() {
                let mut row = top.top_row;
                while row < top.top_row + top.filled {
                    let pieces;
                    (pieces, row) = reader.read_from(row)?;
                    top.take(part, pieces);
                }
            }
            self.drain(writer)?;
        }
        Ok(())
    }

    /// Empties every stage that is full or has its last rows.
    fn drain(&mut self, writer: &mut TiffWriter<impl Write + Seek>) -> io::Result<()> {
        let mut stages = &mut self.stages[..];
        while let Some((stage, below)) = stages.split_first_mut() {
            if stage.filled < stage.tile.1 && stage.top_row + stage.filled < stage.size.1 {
                break;
            }
            stage.write(writer)?;
            if let Some((next, further)) = below.split_first_mut() {
                next.take_halved(stage, self.reducer, further.len() as u32);
            }
            stage.waiting.clear();
            stage.top_row += std::mem::take(&mut stage.filled);
            stages = below;
        }
        Ok(())
    }
}

impl Stage<'_> {
    fn pixel_sizes(&self) -> [usize; 2] {
        let image = &self.from.image;
        [pixel_bytes(image.bands, image.sample), usize::from(self.from.mask.is_some())]
    }

    /// The pixel columns of a column of tiles.
    fn span(&self, column: u32) -> Range<u32> {
        column * self.tile.0..self.size.0.min((column + 1) * self.tile.0)
    }

    /// Updates some tiles in parallel, each with its input. New tiles start as nodata.
    fn update<T: Send>(
        &mut self,
        inputs: BTreeMap<u32, T>,
        update: impl Fn(&Range<u32>, &mut Tile, T) + Sync,
    ) {
        let inputs: Vec<_> =
            inputs.into_iter().map(|input| (self.waiting.remove(&input.0), input)).collect();
        let updated = inputs.into_par_iter().map(|(tile, (column, input))| {
            let span = self.span(column);
            let mut tile = tile.unwrap_or_else(|| {
                let pixels = span.len() * self.tile.1.min(self.size.1) as usize;
                let mut tile = self.pixel_sizes().map(|bytes| HostBlock::zeroed(pixels * bytes));
                fill(&self.from.image, tile[0].bytes_mut());
                tile
            });
            update(&span, &mut tile, input);
            (column, tile)
        });
        let updated: Vec<_> = updated.collect();
        self.waiting.extend(updated);
    }

    /// Copies the source's pieces into the waiting rows of the image (`part` 0) or the mask (1).
    fn take(&mut self, part: usize, pieces: &[BlockRows]) {
        let (rows, mut inputs) =
            (self.top_row..self.top_row + self.filled, BTreeMap::<_, Vec<_>>::new());
        let first = pieces.partition_point(|piece| piece.rows.end <= rows.start);
        for piece in pieces[first..].iter().take_while(|piece| piece.rows.start < rows.end) {
            let Range { start, end } = piece.columns();
            for column in start / self.tile.0..end.div_ceil(self.tile.0) {
                inputs.entry(column).or_default().push(piece);
            }
        }
        self.update(inputs, |span, tile, pieces| {
            pieces.iter().for_each(|piece| piece.copy_to([span, &rows], tile[part].bytes_mut()));
        });
    }

    /// Adds the rows that wait in the level above, halved.
    fn take_halved(&mut self, above: &Self, reducer: &Reducer, levels_below: u32) {
        let (sizes, first_row) = (self.pixel_sizes(), self.filled as usize);
        let mut inputs = BTreeMap::<_, Vec<_>>::new();
        for &column in above.waiting.keys() {
            inputs.entry(column / 2).or_default().push(column);
        }
        self.update(inputs, |span, tile, columns| {
            for column in columns {
                let (source_span, [values, mask]) = (above.span(column), above.rows(column));
                let start = first_row * span.len() + (source_span.start / 2 - span.start) as usize;
                let [to_values, to_mask] = &mut *tile;
                let corner = (source_span.start / 2, above.top_row / 2);
                reducer.halve(
                    Rows { width: source_span.len(), corner, levels_below, values, mask },
                    &mut to_values.bytes_mut()[start * sizes[0]..],
                    &mut to_mask.bytes_mut()[start * sizes[1]..],
                    span.len(),
                );
            }
        });
        self.filled += above.filled.div_ceil(2);
    }

    /// The filled rows of a waiting tile.
    fn rows(&self, column: u32) -> [&[u8]; 2] {
        let (pixels, sizes) = (self.filled as usize * self.span(column).len(), self.pixel_sizes());
        [0, 1].map(|part| &self.waiting[&column][part].bytes()[..pixels * sizes[part]])
    }

    fn write(&self, writer: &mut TiffWriter<impl Write + Seek>) -> io::Result<()> {
        for (part, (index, encoding)) in self.outputs.iter().enumerate() {
            let encoded = self.waiting.par_iter().map(|(&column, _)| {
                Ok((column, encode(*encoding, self.span(column).len(), self.rows(column)[part])?))
            });
            let encoded: BTreeMap<_, _> = encoded.collect::<io::Result<_>>()?;
            for column in 0..self.size.0.div_ceil(self.tile.0) {
                writer.append(*index, encoded.get(&column).map_or(&[], Vec::as_slice))?;
            }
        }
        Ok(())
    }
}

fn encode(encoding: Encoding, width: usize, rows: &[u8]) -> io::Result<Vec<u8>> {
    let Encoding { block, bands, sample, predictor, .. } = encoding;
    let pixel_bytes = pixel_bytes(bands, sample);
    let row_bytes = block.0 as usize * pixel_bytes;
    let mut tile = HostBlock::zeroed(row_bytes * block.1 as usize);
    for (from, to) in
        rows.chunks_exact(width * pixel_bytes).zip(tile.bytes_mut().chunks_exact_mut(row_bytes))
    {
        to[..from.len()].copy_from_slice(from);
    }
    predictor.apply(tile.bytes_mut(), row_bytes, sample, bands as usize);
    zstd::bulk::compress(tile.bytes(), ZSTD_LEVEL)
}
