//! Where a tile's code-blocks are stored. The index grows only as far as the windows that are read
//! need: PLT segments locate packets, and without them each header leads to the next.

use std::ops::Range;
use std::sync::Arc;

use tilery_config::Excess;

use super::codec::{CodeBlock, CodedTile, Window};
use super::coding::{Coding, Progression, Style};
use super::markers::{Layout, SOD, Segments};
use super::packet::{Subband, read_packet};
use super::parts::{PartHeader, SOT_BYTES};
use super::reader::{Cursor, Reader};
use super::rect::{Rect, orientations};
use super::{CONVERT, damaged, unsupported};
use crate::DecodeError;

/// Every packet takes a byte, but a writer may leave out the last ones if they are empty.
const MAX_PRECINCTS_WITHOUT_BYTES: u64 = 1024;
const MAX_INDEX_BYTES: usize = 1 << 30;
/// What is fetched ahead of a long packet, most of which a small window does not need.
const PACKET_HEAD_BYTES: u64 = 32 << 10;

/// The index of one tile.
#[derive(Debug)]
pub(super) struct TileIndex {
    tile: usize,
    bounds: Rect,
    coding: Arc<Coding>,
    /// In the order of their first packets.
    precincts: Vec<Precinct>,
    sequence: Sequence,
    /// The tile-parts that have not been opened.
    parts: std::vec::IntoIter<Range<u64>>,
    part: Part,
    /// About how many bytes the index holds.
    pub(super) memory: usize,
}

/// What is left of the open tile-part.
#[derive(Debug, Default)]
struct Part {
    packets: Range<u64>,
    /// The packets' lengths; empty unless PLT segments list them all.
    lengths: std::vec::IntoIter<u32>,
}

/// A rectangle of one resolution of one component, which has a packet in each layer.
#[derive(Debug)]
struct Precinct {
    component: usize,
    resolution: u8,
    bounds: Rect,
    layers_read: u16,
    /// Packets that have been located, but whose headers have not been read.
    unread: Vec<Range<u64>>,
    subbands: Vec<Subband>,
}

/// The position in the order of packets, in which a run of precincts repeats for each layer.
#[derive(Debug, Default)]
struct Sequence {
    run: Range<usize>,
    layer: u16,
    next: usize,
}

impl TileIndex {
    /// Reads the header of the tile's first part. `coding` is the main header's.
    pub(super) fn open(
        (layout, coding): (&Layout, &Arc<Coding>),
        (tile, parts): (usize, Vec<Range<u64>>),
        reader: &Reader<'_>,
    ) -> Result<Self, DecodeError> {
        let bytes: u64 = parts.iter().map(|part| part.end - part.start).sum();
        let (bounds, mut parts) = (layout.tile(tile), parts.into_iter());
        let (part, segments) = Part::open(parts.next().unwrap_or_default(), tile, layout, reader)?;
        let coding = if segments.coding.is_empty() {
            Arc::clone(coding)
        } else {
            Arc::new(coding.with(&segments, layout)?)
        };
        coding.check_tile(layout, bounds)?;
        let precincts = list_precincts(layout, &coding, bounds, bytes)?;
        let (memory, sequence) = (size_of_val(&precincts[..]), Sequence::default());
        Ok(Self { tile, bounds, coding, precincts, sequence, parts, part, memory })
    }

    /// The code-blocks that a window's pixels depend on, without their bytes yet. After an error
    /// the index must be dropped.
    pub(super) fn select(
        &mut self,
        layout: &Layout,
        window: Window,
        reader: &Reader<'_>,
    ) -> Result<CodedTile, DecodeError> {
        if window.level > self.coding.levels() {
            return Err(unsupported("tiles that have fewer resolutions than its main header says"));
        }
        let (bounds, coding) = (self.bounds, Arc::clone(&self.coding));
        let mut tile = CodedTile { bounds, coding, blocks: Vec::new() };
        let components = 0..layout.components.len();
        let supports: Vec<_> =
            components.map(|index| tile.supports(layout, window, index)).collect();
        let support = |precinct: &Precinct| {
            let part = supports[precinct.component].get(usize::from(precinct.resolution))?;
            Some(part.intersection(precinct.bounds)).filter(|part| !part.is_empty())
        };
        let precincts = self.precincts.iter().enumerate();
        let wanted: Vec<_> =
            precincts.filter_map(|(index, precinct)| Some((index, support(precinct)?))).collect();
        // The last packet of the last of them comes after every packet of the others.
        if let Some(&(last, _)) = wanted.last() {
            self.locate_through(last, layout, reader)?;
        }
        let heads = wanted.iter().flat_map(|&(index, part)| {
            let Precinct { bounds, unread, .. } = &self.precincts[index];
            let max_len =
                if 2 * part.area() > bounds.area() { u64::MAX } else { PACKET_HEAD_BYTES };
            unread.iter().map(move |at| at.start..at.end.min(at.start.saturating_add(max_len)))
        });
        reader.prefetch(heads.collect())?;
        for (index, part) in wanted {
            self.read_located(index, reader)?;
            let precinct = &self.precincts[index];
            precinct.select(&self.coding.styles[precinct.component], part, &mut tile.blocks);
        }
        tile.blocks.sort_by_key(|block| (block.component, block.resolution));
        Ok(tile)
    }

    /// Passes through the tile's packets until all those of one precinct are located.
    fn locate_through(
        &mut self,
        last: usize,
        layout: &Layout,
        reader: &Reader<'_>,
    ) -> Result<(), DecodeError> {
        let mut cursor = reader.cursor(self.part.packets.clone());
        while self.precincts[last].layers_located() < self.coding.layers.into() {
            if cursor.left() == 0 {
                let Some(range) = self.parts.next() else { break };
                self.part = Part::open(range, self.tile, layout, reader)?.0;
                cursor = reader.cursor(self.part.packets.clone());
                continue;
            }
            let index = self.sequence.advance(&self.precincts, &self.coding);
            if let Some(len) = self.part.lengths.next() {
                self.precincts[index].unread.push(cursor.skip(len.into())?);
                self.add_memory(2 * size_of::<Range<u64>>())?;
            } else {
                self.read_located(index, reader)?;
                self.read_header(index, &mut cursor)?;
            }
            self.part.packets.start = cursor.position();
        }
        Ok(())
    }

    /// Reads the headers of a precinct's packets that PLT segments have located.
    fn read_located(&mut self, index: usize, reader: &Reader<'_>) -> Result<(), DecodeError> {
        for packet in std::mem::take(&mut self.precincts[index].unread) {
            let mut cursor = reader.cursor(packet);
            self.read_header(index, &mut cursor)?;
            if cursor.left() > 0 {
                return Err(damaged(
                    "a packet does not have the length that its PLT segment gives",
                ));
            }
        }
        Ok(())
    }

    fn read_header(&mut self, index: usize, cursor: &mut Cursor<'_>) -> Result<(), DecodeError> {
        let Precinct { component, resolution, bounds, layers_read, subbands, .. } =
            &mut self.precincts[index];
        let style = &self.coding.styles[*component];
        let memory = |subbands: &[Subband]| subbands.iter().map(Subband::memory).sum::<usize>();
        let before = memory(subbands);
        let subband = |orientation| Subband::new(style, *resolution, *bounds, orientation);
        let make_subbands = || orientations(*resolution).map(subband).collect();
        read_packet(cursor, (*layers_read, style.modes), subbands, make_subbands)?;
        *layers_read += 1;
        let added = memory(subbands) - before;
        self.add_memory(added)
    }

    fn add_memory(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.memory += bytes;
        if self.memory > MAX_INDEX_BYTES {
            return Err(DecodeError::TooLarge(Excess(format!(
                "the index of one JPEG 2000 tile needs over {} MiB; {CONVERT}",
                MAX_INDEX_BYTES >> 20
            ))));
        }
        Ok(())
    }
}

impl Part {
    fn open(
        range: Range<u64>,
        tile: usize,
        layout: &Layout,
        reader: &Reader<'_>,
    ) -> Result<(Self, Segments), DecodeError> {
        let mut cursor = reader.cursor(range.clone());
        let header = PartHeader::read(&mut cursor)?;
        if (header.tile, header.len) != (tile, range.end - range.start) {
            return Err(damaged(format_args!("its TLM segment is wrong about tile {tile}")));
        } else if header.len == SOT_BYTES {
            return Ok(Default::default());
        }
        let segments = Segments::read(&mut cursor, SOD, layout)?;
        let (mut lengths, mut len) = (Vec::new(), 0_u32);
        // A length has seven bits in each byte, and the eighth says that more follow.
        for &byte in segments.lengths.iter().flat_map(|(_, bytes)| bytes) {
            len = len.saturating_mul(128) | u32::from(byte & 0x7f);
            if byte < 0x80 {
                lengths.push(std::mem::take(&mut len));
            }
        }
        if lengths.iter().map(|&len| u64::from(len)).sum::<u64>() != cursor.left() {
            lengths.clear();
        }
        Ok((Self { packets: cursor.position()..range.end, lengths: lengths.into_iter() }, segments))
    }
}

impl Precinct {
    fn layers_located(&self) -> usize {
        usize::from(self.layers_read) + self.unread.len()
    }

    /// Adds the code-blocks that have coefficients in `part` of the resolution.
    fn select(&self, style: &Style, part: Rect, blocks: &mut Vec<CodeBlock>) {
        let size = style.code_block_size(self.resolution);
        for subband in &self.subbands {
            let (all, wanted) =
                (subband.blocks, Style::subband(part, subband.orientation).cells(size));
            let width = all.width() as u32;
            let cell =
                |block: u32| (all.x0 + u64::from(block % width), all.y0 + u64::from(block / width));
            let is_wanted =
                |(x, y)| (wanted.y0..wanted.y1).contains(&y) && (wanted.x0..wanted.x1).contains(&x);
            let mut chunks: Vec<_> = subband
                .chunks
                .iter()
                .filter(|chunk| is_wanted(cell(chunk.block)))
                .copied()
                .collect();
            chunks.sort_by_key(|chunk| chunk.block);
            blocks.extend(chunks.chunk_by(|a, b| a.block == b.block).map(|chunks| CodeBlock {
                component: self.component,
                resolution: self.resolution,
                orientation: subband.orientation,
                bounds: Rect::cell(cell(chunks[0].block), size).intersection(subband.bounds),
                zero_planes: subband.zero_planes(chunks[0].block),
                chunks: chunks.to_vec(),
                bytes: Vec::new(),
            }));
        }
    }
}

impl Sequence {
    /// The precinct that the next packet belongs to. There must be one.
    fn advance(&mut self, precincts: &[Precinct], coding: &Coding) -> usize {
        if self.next == self.run.end {
            self.layer += 1;
            if self.run.is_empty() || self.layer == coding.layers {
                let rest = &precincts[self.run.end..];
                let len = match coding.progression {
                    Progression::Lrcp => rest.len(),
                    Progression::Rlcp => {
                        rest.partition_point(|at| at.resolution == rest[0].resolution)
                    }
                    _ => 1,
                };
                (self.run, self.layer) = (self.run.end..self.run.end + len, 0);
            }
            self.next = self.run.start;
        }
        self.next += 1;
        self.next - 1
    }
}

/// The precincts of a tile that is stored in `bytes` bytes, in the order of their first packets.
fn list_precincts(
    layout: &Layout,
    coding: &Coding,
    tile: Rect,
    bytes: u64,
) -> Result<Vec<Precinct>, DecodeError> {
    let mut precincts = Vec::new();
    for (component, resolution, bounds) in coding.resolutions(layout, tile) {
        let size = coding.styles[component].precinct_size(resolution);
        let cells = bounds.cells(size);
        let count = precincts.len().saturating_add(cells.area());
        if count as u64 > bytes + MAX_PRECINCTS_WITHOUT_BYTES {
            return Err(damaged(format_args!("a tile of {bytes} bytes claims {count} precincts")));
        }
        precincts.extend(cells.positions().map(|position| Precinct {
            component,
            resolution,
            bounds: Rect::cell(position, size).intersection(bounds),
            layers_read: 0,
            unread: Vec::new(),
            subbands: Vec::new(),
        }));
    }
    precincts.sort_by_cached_key(|&Precinct { component, resolution, bounds, .. }| {
        let style = &coding.styles[component];
        let (width, height) = style.precinct_size(resolution);
        let halvings = layout.components[component].halvings + style.levels - resolution;
        // A precinct's position is its corner on the reference grid, or the tile's if that is later.
        let x = ((bounds.x0 / width * width) << halvings).max(tile.x0);
        let y = ((bounds.y0 / height * height) << halvings).max(tile.y0);
        let (component, resolution) = (component as u64, u64::from(resolution));
        match coding.progression {
            Progression::Lrcp | Progression::Rlcp => [resolution, component, y, x],
            Progression::Rpcl => [resolution, y, x, component],
            Progression::Pcrl => [y, x, component, resolution],
            Progression::Cprl => [component, y, x, resolution],
        }
    });
    Ok(precincts)
}
