//! Pours a level's rows through ever smaller levels, writing each row of tiles as it fills.

use std::io::{self, Seek, Write};

use rayon::prelude::*;

use super::pixel_bytes;
use super::reduce::{Reducer, Rows};
use crate::rows::RowReader;
use crate::{DecodeError, HostBlock, ImageEntry, Level, TiffWriter};

/// Level 1 is several times faster than the default, and these files are only caches.
const ZSTD_LEVEL: i32 = 1;
/// Rows read at a time from a level that is not itself written.
const PASSING_ROWS: u32 = 16;

/// One level's rows that are waiting to be written and halved.
struct Stage {
    size: (u32, u32),
    /// The image and its mask, with their places in the file; empty if the level is not written.
    outputs: Vec<(usize, ImageEntry)>,
    /// The waiting rows of the image and of its mask.
    waiting: [HostBlock; 2],
    capacity: u32,
    filled: u32,
    done: u32,
}

pub(super) struct Cascade<'a> {
    from: &'a Level,
    reducer: &'a Reducer,
    stages: Vec<Stage>,
}

impl<'a> Cascade<'a> {
    pub(super) fn new(from: &'a Level, reducer: &'a Reducer) -> Self {
        Self { from, reducer, stages: Vec::new() }
    }

    pub(super) fn add_level(&mut self, size: (u32, u32), outputs: Vec<(usize, ImageEntry)>) {
        // A level's tiles hold all its rows, or are no lower than those of the level above, so it
        // fills in whole halves of that one's rows.
        let capacity = outputs.first().map_or(PASSING_ROWS, |(_, entry)| entry.encoding.block.1);
        let pixels = size.0 as usize * capacity as usize;
        let waiting = self.pixel_sizes().map(|bytes| HostBlock::zeroed(pixels * bytes));
        self.stages.push(Stage { size, outputs, waiting, capacity, filled: 0, done: 0 });
    }

    pub(super) fn run(
        mut self,
        writer: &mut TiffWriter<impl Write + Seek>,
    ) -> Result<(), DecodeError> {
        let mut readers: Vec<_> = self.from.images().map(RowReader::new).collect();
        while let Some(top) = self.stages.first_mut().filter(|top| top.done < top.size.1) {
            top.filled = top.capacity.min(top.size.1 - top.done);
            for (reader, waiting) in readers.iter_mut().zip(&mut top.waiting) {
                reader
                    .read(&mut waiting.bytes_mut()[..top.filled as usize * reader.row_bytes()])?;
            }
            self.drain(writer)?;
        }
        Ok(())
    }

    fn pixel_sizes(&self) -> [usize; 2] {
        [
            pixel_bytes(self.from.image.bands, self.from.image.sample),
            usize::from(self.from.mask.is_some()),
        ]
    }

    /// Empties every stage that is full or has its last rows.
    fn drain(&mut self, writer: &mut TiffWriter<impl Write + Seek>) -> io::Result<()> {
        let sizes = self.pixel_sizes();
        let mut stages = &mut self.stages[..];
        while let Some((stage, below)) = stages.split_first_mut() {
            if stage.filled < stage.capacity && stage.done + stage.filled < stage.size.1 {
                break;
            }
            let width = stage.size.0 as usize;
            let rows = [0, 1].map(|part| {
                &stage.waiting[part].bytes()[..stage.filled as usize * width * sizes[part]]
            });
            for ((index, entry), rows) in stage.outputs.iter().zip(rows) {
                encode_tiles(entry, rows)?
                    .iter()
                    .try_for_each(|tile| writer.append(*index, tile))?;
            }
            let below_count = below.len();
            if let Some(next) = below.first_mut() {
                let (start, added) =
                    (next.filled as usize * next.size.0 as usize, stage.filled.div_ceil(2));
                let [values, mask] = &mut next.waiting;
                let (values, mask) = (
                    &mut values.bytes_mut()[start * sizes[0]..],
                    &mut mask.bytes_mut()[start * sizes[1]..],
                );
                self.reducer.halve(
                    Rows {
                        width,
                        prefers_last: below_count % 2 == 0,
                        values: rows[0],
                        mask: rows[1],
                    },
                    values,
                    mask,
                );
                next.filled += added;
            }
            stage.done += std::mem::take(&mut stage.filled);
            stages = below;
        }
        Ok(())
    }
}

fn encode_tiles(entry: &ImageEntry, rows: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let encoding = entry.encoding;
    let pixel_bytes = pixel_bytes(encoding.bands, encoding.sample);
    let (row_bytes, tile_row_bytes) =
        (entry.size.0 as usize * pixel_bytes, encoding.block.0 as usize * pixel_bytes);
    let starts = (0..row_bytes).into_par_iter().step_by(tile_row_bytes);
    starts
        .map(|start| {
            let mut tile = HostBlock::zeroed(tile_row_bytes * encoding.block.1 as usize);
            let len = tile_row_bytes.min(row_bytes - start);
            for (from, to) in
                rows.chunks_exact(row_bytes).zip(tile.bytes_mut().chunks_exact_mut(tile_row_bytes))
            {
                to[..len].copy_from_slice(&from[start..start + len]);
            }
            encoding.predictor.apply(
                tile.bytes_mut(),
                tile_row_bytes,
                encoding.sample,
                encoding.bands as usize,
            );
            zstd::bulk::compress(tile.bytes(), ZSTD_LEVEL)
        })
        .collect()
}
