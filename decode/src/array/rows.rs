//! Reads an image from top to bottom in bounded memory, whatever its blocks are like.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::codec::expect_end;
use crate::{Block, BlockImage, DecodeError, HostBlock, ReaderSlot};

/// Larger strips are decoded as streams.
const MAX_WHOLE_STRIP: usize = 16 << 20;
/// About how much is decoded at a time, where blocks are small enough to leave a choice.
const READ_BYTES: usize = 4 << 20;
/// The same for the GPU, which takes as long for a few blocks as for dozens.
const DEVICE_READ_BYTES: usize = 24 << 20;

/// Some decoded rows of one block.
pub(crate) struct BlockRows {
    block: Block,
    pub(crate) rows: Range<u32>,
    samples: HostBlock,
}

/// Reads an array's present blocks row by row. Absent blocks cost nothing.
pub(crate) struct RowReader<'a> {
    image: Arc<BlockImage>,
    device: Option<&'a ReaderSlot>,
    /// The first row that has not been decoded.
    next_row: u32,
    pieces: Vec<BlockRows>,
    /// The strips that are being streamed.
    streams: Vec<(Block, Box<dyn Read + Send>)>,
}

impl<'a> RowReader<'a> {
    pub(crate) fn new(image: &Arc<BlockImage>, device: Option<&'a ReaderSlot>) -> Self {
        Self {
            image: Arc::clone(image),
            device,
            next_row: 0,
            pieces: Vec::new(),
            streams: Vec::new(),
        }
    }

    /// Decodes every row, only to find errors.
    pub(super) fn verify(mut self) -> Result<(), DecodeError> {
        while self.next_row < self.image.height {
            self.read_from(self.next_row)?;
        }
        Ok(())
    }

    /// The pieces from `row` on, sorted by first row, and the row after their end. Rows must be
    /// requested in order.
    pub(crate) fn read_from(&mut self, row: u32) -> Result<(&[BlockRows], u32), DecodeError> {
        if row == self.next_row {
            self.pieces.clear();
            if self.image.is_streamed() { self.stream_rows() } else { self.decode_rows() }?;
        }
        Ok((&self.pieces, self.next_row))
    }

    fn decode_rows(&mut self) -> Result<(), DecodeError> {
        let (image, mut blocks) = (&self.image, Vec::new());
        let device = self.device.and_then(ReaderSlot::get).filter(|device| device.reads(image));
        let bytes = if device.is_some() { DEVICE_READ_BYTES } else { READ_BYTES };
        while self.next_row < image.height
            && blocks.len() < bytes.div_ceil(image.block_bytes().max(4096))
        {
            blocks.extend(image.present_in_row(self.next_row / image.block_height));
            self.next_row = image.height.min(self.next_row + image.block_height);
        }
        if image.is_supplied() && image.source().remote().is_some() {
            let fetched = Block::gather(&blocks)?;
            blocks
                .iter_mut()
                .zip(fetched)
                .for_each(|(block, fetched)| block.supply(fetched.into()));
        }
        let mut decoded = device.map_or(Vec::new(), |device| device.read(&blocks));
        decoded.resize_with(blocks.len(), || None);
        let piece = |(block, decoded): (Block, Option<HostBlock>)| {
            let top = block.position().2 * image.block_height;
            let rows = top..image.height.min(top + image.block_height);
            decoded.map_or_else(|| block.decode(), Ok).map(|samples| BlockRows {
                block,
                rows,
                samples,
            })
        };
        self.pieces = blocks.into_par_iter().zip(decoded).map(piece).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn stream_rows(&mut self) -> Result<(), DecodeError> {
        let image = &self.image;
        let (strip, within) =
            (self.next_row / image.block_height, self.next_row % image.block_height);
        if within == 0 {
            self.streams =
                image.present_in_row(strip).map(open_stream).collect::<Result<_, _>>()?;
        }
        let left = (image.block_height - within).min(image.height - self.next_row) as usize;
        let affordable = READ_BYTES.checked_div(self.streams.len() * image.row_bytes());
        let count = affordable.map_or(left, |rows| rows.clamp(1, left));
        let rows = self.next_row..self.next_row + count as u32;
        for (block, stream) in &mut self.streams {
            let mut samples = HostBlock::zeroed(count * image.row_bytes());
            image
                .codecs
                .read_rows(stream, image.block_shape(count), samples.bytes_mut())
                .map_err(|cause| block.damaged(cause))?;
            if count == left {
                let padding =
                    (image.block_height as usize - block.rows()) * image.stored_row_bytes();
                expect_end(stream, padding).map_err(|cause| block.damaged(cause))?;
            }
            self.pieces.push(BlockRows { block: block.clone(), rows: rows.clone(), samples });
        }
        self.next_row = rows.end;
        Ok(())
    }
}

impl BlockRows {
    /// The array's columns that these rows cover.
    pub(crate) fn columns(&self) -> Range<u32> {
        let image = self.block.image();
        let left = self.block.position().1 * image.block_width;
        left..image.width.min(left + image.block_width)
    }

    /// Copies the part that overlaps a window into the window's interleaved pixels.
    pub(crate) fn copy_to(&self, [columns, rows]: [&Range<u32>; 2], window: &mut [u8]) {
        let (image, plane, held) = (self.block.image(), self.block.position().0, self.columns());
        let size = image.sample.bytes();
        let pixel_bytes = image.bands as usize * size;
        let shared = columns.start.max(held.start)..columns.end.min(held.end);
        for row in rows.start.max(self.rows.start)..rows.end.min(self.rows.end) {
            let from = (row - self.rows.start) as usize * image.row_bytes()
                + (shared.start - held.start) as usize * image.pixel_bytes();
            let from = &self.samples.bytes()[from..][..shared.len() * image.pixel_bytes()];
            let to = (row - rows.start) as usize * columns.len()
                + (shared.start - columns.start) as usize;
            let to = &mut window[to * pixel_bytes..][..shared.len() * pixel_bytes];
            if image.planar {
                for (sample, pixel) in from.chunks_exact(size).zip(to.chunks_exact_mut(pixel_bytes))
                {
                    pixel[plane as usize * size..][..size].copy_from_slice(sample);
                }
            } else {
                to.copy_from_slice(from);
            }
        }
    }
}

impl BlockImage {
    pub(crate) fn is_streamed(&self) -> bool {
        self.has_strips
            && self.codecs.compression.is_byte_stream()
            && self.block_bytes() > MAX_WHOLE_STRIP
    }

    /// The present blocks of one row of blocks, in all planes.
    pub(crate) fn present_in_row(self: &Arc<Self>, row: u32) -> impl Iterator<Item = Block> {
        let of_plane = move |plane| {
            (0..self.blocks_across()).map(move |column| self.block(plane, column, row))
        };
        (0..self.planes()).flat_map(of_plane).filter(|block| !block.is_absent())
    }
}

fn open_stream(strip: Block) -> Result<(Block, Box<dyn Read + Send>), DecodeError> {
    strip.check_plausible()?;
    let mut file = strip.source().open()?;
    file.seek(SeekFrom::Start(strip.stored_offset()))?;
    let len = strip.stored_len();
    let stored = BufReader::with_capacity(len.min(64 << 10), file.take(len as u64));
    let stream = strip.image().codecs.stream(stored, strip.image().block_shape(strip.rows()))?;
    Ok((strip, stream))
}
