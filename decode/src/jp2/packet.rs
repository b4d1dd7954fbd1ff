//! Reads packet headers, which say what each code-block of a precinct adds in a layer (T.800, B.10).

use super::coding::{Modes, Style};
use super::damaged;
use super::markers::{EPH, SOP};
use super::reader::Cursor;
use super::rect::{Orientation, Rect};
use crate::DecodeError;

/// More than any subband has.
const MAX_ZERO_PLANES: u32 = 80;
const MAX_PASSES: u32 = 164;
/// Several times what the largest and deepest code-block needs.
const MAX_CHUNK_BYTES: u64 = 1 << 17;

/// Consecutive coding passes of a code-block, within one packet and one codeword segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chunk {
    pub(super) offset: u64,
    pub(super) len: u32,
    /// The code-block's index in [`Subband::blocks`], row by row.
    pub(super) block: u32,
    pub(super) passes: u8,
}

/// A precinct's part of one subband, with what its packets have said so far.
#[derive(Debug)]
pub(super) struct Subband {
    pub(super) orientation: Orientation,
    pub(super) bounds: Rect,
    /// The columns and rows of its code-blocks.
    pub(super) blocks: Rect,
    /// For each code-block, its passes so far, the extra bits of its lengths, and its zero bit-planes.
    states: Vec<[u8; 3]>,
    inclusion: TagTree,
    zero_planes: TagTree,
    pub(super) chunks: Vec<Chunk>,
}

impl Subband {
    /// `precinct` is in the coordinates of its resolution.
    pub(super) fn new(
        style: &Style,
        resolution: u8,
        precinct: Rect,
        orientation: Orientation,
    ) -> Self {
        let bounds = Style::subband(precinct, orientation);
        let blocks = bounds.cells(style.code_block_size(resolution));
        let (inclusion, zero_planes) = (TagTree::new(blocks), TagTree::new(blocks));
        let states = vec![[0; 3]; blocks.area()];
        Self { orientation, bounds, blocks, states, inclusion, zero_planes, chunks: Vec::new() }
    }

    /// How many of a code-block's highest bit-planes are not stored.
    pub(super) fn zero_planes(&self, block: u32) -> u8 {
        self.states[block as usize][2]
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + 14 * self.states.len() + size_of::<Chunk>() * self.chunks.capacity()
    }

    /// Reads this subband's part of a header. The new chunks have no offsets yet.
    fn read(
        &mut self,
        bits: &mut Bits<'_, '_>,
        layer: u16,
        modes: Modes,
    ) -> Result<(), DecodeError> {
        let (width, mut y) = (self.blocks.width(), 0);
        while y < self.blocks.height() {
            let (mut x, mut next_row) = (0, usize::MAX);
            while x < width {
                let block = y * width + x;
                // Whole branches of the tree are passed over, so time follows the header's length.
                let mut skipped_level = 0;
                let is_included = if self.states[block][0] > 0 {
                    bits.read(1)? == 1
                } else {
                    match self.inclusion.read(bits, (x, y), u32::from(layer) + 1)? {
                        Tag::Value(_) => true,
                        Tag::AtLeastThreshold { level } => {
                            skipped_level = level;
                            false
                        }
                    }
                };
                if is_included {
                    self.read_block(bits, (x, y), modes)?;
                }
                let after = |at: usize| ((at >> skipped_level) + 1) << skipped_level;
                (x, next_row) = (after(x), next_row.min(after(y)));
            }
            y = next_row;
        }
        Ok(())
    }

    fn read_block(
        &mut self,
        bits: &mut Bits<'_, '_>,
        (x, y): (usize, usize),
        modes: Modes,
    ) -> Result<(), DecodeError> {
        let invalid = || damaged("a packet header is invalid");
        let block = y * self.blocks.width() + x;
        let [passes, length_bits, zero_planes] = &mut self.states[block];
        if *passes == 0 {
            let Tag::Value(planes) = self.zero_planes.read(bits, (x, y), MAX_ZERO_PLANES)? else {
                return Err(invalid());
            };
            *zero_planes = planes as u8;
        }
        let (mut pass, end) = (u32::from(*passes), u32::from(*passes) + bits.pass_count()?);
        while *length_bits <= 32 && bits.read(1)? == 1 {
            *length_bits += 1;
        }
        if end > MAX_PASSES || *length_bits > 32 {
            return Err(invalid());
        }
        while pass < end {
            let count = modes.segment_end(pass).min(end) - pass;
            let len = bits.read(3 + u32::from(*length_bits) + count.ilog2())?;
            if len > MAX_CHUNK_BYTES {
                return Err(invalid());
            }
            let (len, block) = (len as u32, block as u32);
            self.chunks.push(Chunk { offset: 0, len, block, passes: count as u8 });
            pass += count;
        }
        *passes = end as u8;
        Ok(())
    }
}

/// Reads a packet's header, and passes over its body.
/// `subbands` are made only once a packet is not empty.
pub(super) fn read_packet(
    cursor: &mut Cursor<'_>,
    (layer, modes): (u16, Modes),
    subbands: &mut Vec<Subband>,
    make_subbands: impl FnOnce() -> Vec<Subband>,
) -> Result<(), DecodeError> {
    if cursor.take_marker(SOP)? {
        cursor.skip(4)?;
    }
    let mut bits = Bits { cursor, byte: 0, left: 0 };
    let is_empty = bits.read(1)? == 0;
    if !is_empty && subbands.is_empty() {
        *subbands = make_subbands();
    }
    let mut earlier = [0; 3];
    for (subband, earlier) in subbands.iter_mut().zip(&mut earlier) {
        *earlier = subband.chunks.len();
        if !is_empty {
            subband.read(&mut bits, layer, modes)?;
        }
    }
    // A header never ends with 0xFF: the byte with the stuffed bit belongs to it.
    if bits.byte == 0xff {
        cursor.skip(1)?;
    }
    cursor.take_marker(EPH)?;
    let mut offset = cursor.position();
    for (subband, earlier) in subbands.iter_mut().zip(earlier) {
        for chunk in &mut subband.chunks[earlier..] {
            chunk.offset = offset;
            offset += u64::from(chunk.len);
        }
    }
    cursor.skip(offset - cursor.position()).map(drop)
}

/// The bits of a packet header. A byte that follows 0xFF has only seven.
struct Bits<'a, 'b> {
    cursor: &'a mut Cursor<'b>,
    byte: u8,
    left: u32,
}

impl Bits<'_, '_> {
    fn read(&mut self, count: u32) -> Result<u64, DecodeError> {
        let mut value = 0;
        for _ in 0..count {
            if self.left == 0 {
                self.left = if self.byte == 0xff { 7 } else { 8 };
                self.byte = self.cursor.byte()?;
            }
            self.left -= 1;
            value = value << 1 | u64::from(self.byte >> self.left & 1);
        }
        Ok(value)
    }

    /// Reads a number of coding passes. A field of all ones continues in the next.
    fn pass_count(&mut self) -> Result<u32, DecodeError> {
        let mut count = 1;
        for width in [1, 1, 2, 5, 7] {
            let field = self.read(width)? as u32;
            count += field;
            if field + 1 < 1 << width {
                break;
            }
        }
        Ok(count)
    }
}

/// A quadtree over code-blocks, in which each node has the minimum of the values below it.
#[derive(Debug)]
struct TagTree {
    size: (usize, usize),
    /// From the root down: twice a lower bound of the node's value, plus 1 once that is the value.
    nodes: Vec<u32>,
}

enum Tag {
    Value(u32),
    /// This holds for every leaf under the node that is `level` levels above the leaves.
    AtLeastThreshold {
        level: u32,
    },
}

impl TagTree {
    fn new(blocks: Rect) -> Self {
        let size = (blocks.width(), blocks.height());
        let count = Self::levels(size).map(|(_, width, height)| width * height).sum();
        Self { size, nodes: vec![0; count] }
    }

    /// Each level from the root down, with its width and height.
    fn levels((width, height): (usize, usize)) -> impl Iterator<Item = (u32, usize, usize)> {
        let root = width.max(height).next_power_of_two().ilog2();
        let reduce = |len: usize, level: u32| (len + (1 << level) - 1) >> level;
        (0..=root).rev().map(move |level| (level, reduce(width, level), reduce(height, level)))
    }

    /// Reads as many bits as it takes to know a leaf's value, if that is below `threshold`.
    fn read(
        &mut self,
        bits: &mut Bits<'_, '_>,
        (x, y): (usize, usize),
        threshold: u32,
    ) -> Result<Tag, DecodeError> {
        let (mut start, mut value) = (0, 0);
        for (level, width, height) in Self::levels(self.size) {
            let node = &mut self.nodes[start + (y >> level) * width + (x >> level)];
            *node = (*node).max(2 * value);
            while *node & 1 == 0 {
                if *node / 2 >= threshold {
                    return Ok(Tag::AtLeastThreshold { level });
                }
                *node += 2 - bits.read(1)? as u32;
            }
            (start, value) = (start + width * height, *node / 2);
        }
        Ok(Tag::Value(value))
    }
}
