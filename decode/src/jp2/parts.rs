//! Finds each tile's tile-parts: from the TLM segments, or else by following their lengths from one
//! to the next, only as far as a read needs.

use std::collections::BTreeMap;
use std::ops::Range;

use super::damaged;
use super::markers::SOT;
use super::reader::{Cursor, Reader};
use crate::DecodeError;

/// The bytes of an SOT segment, and of the shortest tile-part, which adds an SOD marker.
pub(super) const SOT_BYTES: u64 = 12;
pub(super) const MIN_PART_BYTES: u64 = SOT_BYTES + 2;
const EOC: u16 = 0xffd9;
const SOT_SIGNATURE: u32 = 0xff90_000a;
/// A long walk through a remote file starts from this many points at once.
const WALKERS: u64 = 8;
const MIN_TILES_FOR_WALKERS: usize = 32;
/// Shorter tiles are read through in a few requests, and longer ones cost too much to search.
const TILE_BYTES_FOR_WALKERS: Range<u64> = 48 << 10..4 << 20;

/// An SOT segment, which starts a tile-part.
#[derive(Clone, Copy, Debug)]
pub(super) struct PartHeader {
    pub(super) tile: usize,
    /// The length of the tile-part, this segment included.
    pub(super) len: u64,
    /// How many parts the tile has; 0 if it does not say.
    count: u8,
}

impl PartHeader {
    pub(super) fn read(cursor: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let (at, left) = (cursor.position(), cursor.left());
        if !cursor.take_marker(SOT)? || cursor.number(2)? != 10 {
            return Err(damaged(format_args!("no tile-part starts at byte {at}")));
        }
        let (tile, len) = (cursor.number(2)? as usize, cursor.number(4)?);
        // The last part may leave out its length.
        let len = if len == 0 { left } else { len };
        if len < SOT_BYTES {
            return Err(damaged(format_args!("the tile-part at byte {at} claims {len} bytes")));
        }
        Ok(Self { tile, len, count: cursor.number(2)? as u8 })
    }
}

/// The tile-parts that have been found so far.
#[derive(Debug)]
pub(super) struct TileParts {
    by_tile: BTreeMap<usize, Tile>,
    tile_count: usize,
    /// The rest of the codestream, which starts with a tile-part. Empty once all are found.
    unread: Range<u64>,
}

#[derive(Debug, Default)]
struct Tile {
    parts: Vec<Range<u64>>,
    declared_parts: u8,
}

impl TileParts {
    /// `data` runs from the first tile-part to the codestream's end, and `tlm` holds the TLM segments.
    pub(super) fn new(data: Range<u64>, tile_count: usize, tlm: &[(u8, Vec<u8>)]) -> Self {
        match listed_tiles(&data, tile_count, tlm) {
            Some(by_tile) => Self { by_tile, tile_count, unread: 0..0 },
            None => Self { by_tile: BTreeMap::new(), tile_count, unread: data },
        }
    }

    /// The byte ranges of the parts of each of `tiles`, which are sorted.
    pub(super) fn find(
        &mut self,
        tiles: &[usize],
        reader: &Reader<'_>,
    ) -> Result<Vec<Vec<Range<u64>>>, DecodeError> {
        let scouted = self.scout(tiles.last().copied().unwrap_or(0), reader)?;
        let mut cursor = reader.cursor(self.unread.clone());
        let mut parts_of = |index: &usize| {
            while !self.unread.is_empty() && !self.by_tile.get(index).is_some_and(Tile::is_complete)
            {
                self.step(&mut cursor, &scouted)?;
            }
            let tile = self.by_tile.get(index);
            let missing = || DecodeError::Truncated(format!("JPEG 2000 tile {index} is missing"));
            let is_whole = |tile: &&Tile| tile.parts.len() >= tile.declared_parts.into();
            Ok(tile.filter(is_whole).ok_or_else(missing)?.parts.clone())
        };
        tiles.iter().map(&mut parts_of).collect()
    }

    /// Records the next tile-part.
    fn step(
        &mut self,
        cursor: &mut Cursor<'_>,
        scouted: &BTreeMap<u64, PartHeader>,
    ) -> Result<(), DecodeError> {
        let start = self.unread.start;
        let header = match scouted.get(&start) {
            Some(&header) => header,
            None if cursor.left() < MIN_PART_BYTES || cursor.take_marker(EOC)? => {
                self.unread = 0..0;
                return Ok(());
            }
            None => PartHeader::read(cursor)?,
        };
        if header.tile >= self.tile_count {
            return Err(damaged(format_args!("the tile-part at byte {start} is of no tile")));
        }
        cursor.skip(start + header.len - cursor.position())?;
        let tile = self.by_tile.entry(header.tile).or_default();
        if tile.parts.len() > u8::MAX.into() {
            return Err(damaged(format_args!("tile {} has too many parts", header.tile)));
        }
        tile.parts.push(start..cursor.position());
        tile.declared_parts = tile.declared_parts.max(header.count);
        self.unread.start = cursor.position();
        Ok(())
    }

    /// Reads SOT segments ahead, by offset, since a walk costs a round trip for each tile-part.
    ///
    /// Packets never contain an SOT marker, so a walker can search for one from any point. A false
    /// find does no harm: a segment is used only if the walk from the first part arrives at it.
    fn scout(
        &self,
        last_tile: usize,
        reader: &Reader<'_>,
    ) -> Result<BTreeMap<u64, PartHeader>, DecodeError> {
        let (found, Range { start, end }) = (self.by_tile.len(), self.unread.clone());
        let tile_bytes = (end - start) / (self.tile_count - found).max(1) as u64;
        let ahead = (last_tile + 1).saturating_sub(found);
        if !reader.is_remote()
            || ahead < MIN_TILES_FOR_WALKERS
            || !TILE_BYTES_FOR_WALKERS.contains(&tile_bytes)
        {
            return Ok(BTreeMap::new());
        }
        let share = tile_bytes * ahead as u64 / WALKERS;
        let starts: Vec<_> = (0..WALKERS).map(|walker| start + walker * share).collect();
        let walk = |&from: &u64| {
            let mut headers = Vec::new();
            // A failure here shows again in the walk proper, if it matters.
            let mut run = || {
                let stop = from + share;
                let first =
                    if from == start { from } else { search(reader, from..stop, tile_bytes)? };
                let mut cursor = reader.cursor(first..end);
                while cursor.position() < stop && headers.len() < 64 * ahead {
                    let (at, header) = (cursor.position(), PartHeader::read(&mut cursor)?);
                    cursor.skip(header.len - SOT_BYTES)?;
                    headers.push((at, header));
                }
                Ok(())
            };
            match run() {
                Err(error @ (DecodeError::Remote(_) | DecodeError::RemoteChanged(_))) => Err(error),
                _ => Ok(headers),
            }
        };
        Ok(reader.map(&starts, walk)?.into_iter().flatten().collect())
    }
}

impl Tile {
    fn is_complete(&self) -> bool {
        self.declared_parts > 0 && self.parts.len() >= self.declared_parts.into()
    }
}

/// The offset of the first SOT segment in `range`, or its end. It reads a part of a tile at a time.
fn search(reader: &Reader<'_>, range: Range<u64>, tile_bytes: u64) -> Result<u64, DecodeError> {
    let (mut cursor, mut recent) = (reader.cursor(range.clone()), 0_u32);
    while cursor.left() > 0 {
        let (at, len) = (cursor.position(), cursor.left().min(tile_bytes / 3));
        reader.prefetch(std::iter::once(at..at + len).collect())?;
        let found = cursor.bytes(len)?.into_iter().position(|byte| {
            recent = recent << 8 | u32::from(byte);
            recent == SOT_SIGNATURE
        });
        if let Some(last_byte) = found {
            return Ok(at + last_byte as u64 - 3);
        }
    }
    Ok(range.end)
}

/// The tile-parts that TLM segments list. `None` unless they account for all of `data`, since some
/// writers leave them unfinished.
fn listed_tiles(
    data: &Range<u64>,
    tile_count: usize,
    tlm: &[(u8, Vec<u8>)],
) -> Option<BTreeMap<usize, Tile>> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (mut by_tile, mut at) = (BTreeMap::<_, Tile>::new(), data.start);
    for (_, segment) in tlm {
        let (&sizes, entries) = segment.split_first()?;
        let (index_bytes, len_bytes) = (usize::from(sizes >> 4 & 3), 2 << (sizes >> 6 & 1));
        for entry in entries.chunks_exact(index_bytes + len_bytes) {
            let (index, len) = entry.split_at(index_bytes);
            let tile = if index.is_empty() { by_tile.len() } else { number(index) as usize };
            if tile >= tile_count || number(len) < SOT_BYTES {
                return None;
            }
            by_tile.entry(tile).or_default().parts.push(at..at + number(len));
            at += number(len);
        }
    }
    (at + 2 == data.end && by_tile.len() == tile_count).then_some(by_tile)
}
