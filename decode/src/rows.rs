//! Reads an image from top to bottom in bounded memory, whatever its blocks are like.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use rayon::prelude::*;

use crate::block::fill;
use crate::codec::{describe, expect_end};
use crate::unpack::unpack_rows;
use crate::{Block, DecodeError, HostBlock, Image};

/// Larger strips are decoded as streams.
const LARGEST_WHOLE_STRIP: usize = 16 << 20;
/// About how much is decoded at a time, where blocks are small enough to leave a choice.
const READ_BYTES: usize = 4 << 20;

/// Yields rows with every band interleaved.
pub(crate) struct RowReader {
    image: Arc<Image>,
    /// The first row that has not been decoded.
    next_row: u32,
    /// Decoded rows that have not been handed out, from `pending_start` on.
    pending: HostBlock,
    pending_start: usize,
    /// For each plane, the strip that is being streamed; nothing for one that the file leaves out.
    streams: Vec<Option<Box<dyn Read + Send>>>,
}

impl RowReader {
    pub(crate) fn new(image: &Arc<Image>) -> Self {
        Self {
            image: Arc::clone(image),
            next_row: 0,
            pending: HostBlock::zeroed(0),
            pending_start: 0,
            streams: Vec::new(),
        }
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.image.width as usize * self.image.bands as usize * self.image.sample.bytes()
    }

    /// Fills `out` with the next rows, which must exist.
    pub(crate) fn read(&mut self, mut out: &mut [u8]) -> Result<(), DecodeError> {
        while !out.is_empty() {
            if self.pending_start == self.pending.bytes().len() {
                (self.pending, self.pending_start) = (HostBlock::zeroed(0), 0);
                self.pending =
                    if self.image.is_streamed() { self.stream_rows() } else { self.decode_rows() }?;
            }
            let pending = &self.pending.bytes()[self.pending_start..];
            let (filled, rest) = out.split_at_mut(pending.len().min(out.len()));
            filled.copy_from_slice(&pending[..filled.len()]);
            self.pending_start += filled.len();
            out = rest;
        }
        Ok(())
    }

    fn decode_rows(&mut self) -> Result<HostBlock, DecodeError> {
        let (image, row_bytes) = (&self.image, self.row_bytes());
        let first = self.next_row / image.block_height;
        let wanted = (READ_BYTES / row_bytes / image.block_height as usize).max(1) as u32;
        let block_rows = first..(first + wanted).min(image.blocks_down());
        let rows = (block_rows.end * image.block_height).min(image.height) - self.next_row;
        let mut out = HostBlock::zeroed(rows as usize * row_bytes);
        let band_bytes = image.block_height as usize * row_bytes;
        out.bytes_mut().par_chunks_mut(band_bytes).zip(block_rows).try_for_each(|(out, row)| {
            let out = parking_lot::Mutex::new(out);
            (0..image.planes() * image.blocks_across()).into_par_iter().try_for_each(|index| {
                let block =
                    image.block(index / image.blocks_across(), index % image.blocks_across(), row);
                let decoded = block.decode()?;
                interleave(&block, decoded.bytes(), &mut out.lock());
                Ok::<_, DecodeError>(())
            })
        })?;
        self.next_row += rows;
        Ok(out)
    }

    fn stream_rows(&mut self) -> Result<HostBlock, DecodeError> {
        let (image, row_bytes) = (&self.image, self.row_bytes());
        let (strip, within) =
            (self.next_row / image.block_height, self.next_row % image.block_height);
        let strips: Vec<_> =
            (0..image.planes()).map(|plane| image.block(plane, 0, strip)).collect();
        if within == 0 {
            self.streams = strips.iter().map(open_stream).collect::<Result<_, _>>()?;
        }
        let left = (image.block_height - within).min(image.height - self.next_row) as usize;
        let rows = left.min((READ_BYTES / row_bytes).max(1));
        let mut out = HostBlock::zeroed(rows * row_bytes);
        for (block, stream) in strips.iter().zip(&mut self.streams) {
            let mut plane = HostBlock::zeroed(rows * image.row_bytes());
            if let Some(stream) = stream {
                read_stream(image, stream, rows, plane.bytes_mut())
                    .map_err(|cause| block.damaged(cause))?;
                if rows == left {
                    let padding =
                        (image.block_height as usize - block.rows()) * image.stored_row_bytes();
                    expect_end(stream, padding).map_err(|cause| block.damaged(cause))?;
                }
            } else {
                fill(image, plane.bytes_mut());
            }
            interleave(block, plane.bytes(), out.bytes_mut());
        }
        self.next_row += rows as u32;
        Ok(out)
    }
}

impl Image {
    fn is_streamed(&self) -> bool {
        !self.tiled && self.codec.is_byte_stream() && self.block_bytes() > LARGEST_WHOLE_STRIP
    }

    /// Decodes every block strictly, in parallel and in bounded memory. Blocks that are small
    /// enough to be decoded whole are handed to `decode`, which may keep their pixels.
    pub fn verify(
        self: &Arc<Self>,
        decode: impl Fn(&Block) -> Result<(), DecodeError> + Sync,
    ) -> Result<(), DecodeError> {
        if !self.is_streamed() {
            let unverified: Vec<_> = self.blocks().filter(Block::is_unverified).collect();
            return unverified.par_iter().try_for_each(&decode);
        }
        let mut reader = RowReader::new(self);
        while reader.next_row < self.height {
            reader.stream_rows()?;
        }
        Ok(())
    }
}

fn open_stream(strip: &Block) -> Result<Option<Box<dyn Read + Send>>, DecodeError> {
    if strip.is_absent() {
        return Ok(None);
    }
    let mut file = strip.image().source.open()?;
    file.seek(SeekFrom::Start(strip.stored_offset()))?;
    let stored = BufReader::with_capacity(64 << 10, file.take(strip.stored_len() as u64));
    Ok(Some(strip.image().codec.stream(stored)?))
}

fn read_stream(
    image: &Image,
    stream: &mut dyn Read,
    rows: usize,
    out: &mut [u8],
) -> Result<(), String> {
    if image.is_packed() {
        let mut packed = vec![0; rows * image.stored_row_bytes()];
        stream.read_exact(&mut packed).map_err(describe)?;
        unpack_rows(image, &packed, out);
    } else {
        stream.read_exact(out).map_err(describe)?;
        image.restore_rows(out);
    }
    Ok(())
}

/// Copies a block's rows to their place in rows of the whole image.
fn interleave(block: &Block, decoded: &[u8], out: &mut [u8]) {
    let (image, (plane, column, _)) = (block.image(), block.place());
    let size = image.sample.bytes();
    let pixel_bytes = image.bands as usize * size;
    let left = (column * image.block_width) as usize;
    let width = (image.block_width as usize).min(image.width as usize - left);
    for (from, to) in decoded
        .chunks_exact(image.row_bytes())
        .zip(out.chunks_exact_mut(image.width as usize * pixel_bytes))
    {
        let to = &mut to[left * pixel_bytes..][..width * pixel_bytes];
        if image.planar {
            for (sample, pixel) in from.chunks_exact(size).zip(to.chunks_exact_mut(pixel_bytes)) {
                pixel[plane as usize * size..][..size].copy_from_slice(sample);
            }
        } else {
            to.copy_from_slice(&from[..to.len()]);
        }
    }
}
