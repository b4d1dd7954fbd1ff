//! An open codestream, which gathers the code-blocks that windows of its levels depend on.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::codec::{CodedTile, Gathered, Window};
use super::coding::Coding;
use super::index::TileIndex;
use super::markers::{Layout, SOT, Segments};
use super::parts::{MIN_PART_BYTES, TileParts};
use super::reader::Reader;
use crate::DecodeError;

/// Room for a tile-part's header in a guess at what a level needs.
const PART_HEADER_BYTES: u64 = 2 << 10;
/// A tile that is no longer than this is read whole if a level's packets are spread through it.
const SHORT_TILE_BYTES: u64 = 128 << 10;
/// No more of a tile is read on a guess.
const MAX_GUESSED_BYTES: u64 = 16 << 20;
const MAX_CACHED_INDEXES: usize = 512;
const MAX_CACHED_BYTES: usize = 256 << 20;

/// The indexes of tiles that are read in several windows, least recently used first.
static INDEXES: Mutex<VecDeque<CachedIndex>> = Mutex::new(VecDeque::new());

type SharedIndex = Arc<Mutex<Option<TileIndex>>>;

struct CachedIndex {
    /// The codestream's id and the tile.
    key: (u64, usize),
    index: SharedIndex,
    memory: usize,
}

#[derive(Debug)]
pub(super) struct Codestream {
    id: u64,
    pub(super) layout: Layout,
    pub(super) coding: Arc<Coding>,
    /// From the first tile-part to the end.
    pub(super) data: Range<u64>,
    parts: Mutex<TileParts>,
}

impl Codestream {
    /// Reads the main header.
    pub(super) fn open(reader: &Reader<'_>, range: Range<u64>) -> Result<Self, DecodeError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut cursor = reader.cursor(range.clone());
        let layout = Layout::read(&mut cursor)?;
        let segments = Segments::read(&mut cursor, SOT, &layout)?;
        let coding = Arc::new(Coding::default().with(&segments, &layout)?);
        coding.check_tile(&layout, layout.tile(0))?;
        let (data, tiles) = (cursor.position() - 2..range.end, layout.tile_count());
        let bytes = data.end - data.start;
        if bytes < tiles as u64 * MIN_PART_BYTES {
            return Err(DecodeError::Truncated(format!(
                "{bytes} bytes cannot hold its {tiles} tiles"
            )));
        }
        let parts = Mutex::new(TileParts::new(data.clone(), tiles, &segments.lengths));
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), layout, coding, data, parts })
    }

    /// Reads the code-blocks of each window. Each step makes its reads for all windows at once.
    pub(super) fn gather(
        &self,
        windows: &[Window],
        reader: &Reader<'_>,
    ) -> Result<Vec<Gathered>, DecodeError> {
        let mut reads = Vec::new();
        for (index, window) in windows.iter().enumerate() {
            reads.extend(
                self.layout.tiles_in(window.level, window.bounds).map(|tile| (tile, index)),
            );
        }
        reads.sort_unstable();
        let by_tile: Vec<_> = reads.chunk_by(|a, b| a.0 == b.0).collect();
        let tiles: Vec<_> = by_tile.iter().map(|reads| reads[0].0).collect();
        let parts = self.parts.lock().find(&tiles, reader)?;
        let tasks: Vec<_> = by_tile.into_iter().zip(parts).collect();
        let guesses = tasks.iter().flat_map(|(reads, parts)| {
            reads.iter().flat_map(|&(_, index)| self.guess(windows[index], parts))
        });
        reader.prefetch(guesses.collect())?;
        let selected = reader.map(&tasks, |(reads, parts)| {
            let select = |&(tile, index): &(usize, usize)| {
                Ok((index, self.select((tile, parts), windows[index], reader)?))
            };
            reads.iter().map(select).collect::<Result<Vec<_>, DecodeError>>()
        })?;
        let blocks = selected.iter().flatten().flat_map(|(_, tile)| &tile.blocks);
        let chunks = blocks.flat_map(|block| &block.chunks);
        reader.prefetch(chunks.map(|at| at.offset..at.offset + u64::from(at.len)).collect())?;
        let mut gathered: Vec<_> = windows.iter().map(|_| Gathered::default()).collect();
        for (index, mut tile) in selected.into_iter().flatten() {
            for block in &mut tile.blocks {
                for chunk in &block.chunks {
                    let (start, len) = (chunk.offset, u64::from(chunk.len));
                    reader.cursor(start..start + len).append(len, &mut block.bytes)?;
                }
            }
            gathered[index].tiles.push(tile);
        }
        Ok(gathered)
    }

    /// The bytes at the start of a tile that a window probably needs. A good guess saves the round
    /// trips for its headers.
    fn guess(&self, window: Window, parts: &[Range<u64>]) -> Vec<Range<u64>> {
        let total: u64 = parts.iter().map(|part| part.end - part.start).sum();
        let mut left = match window.level {
            _ if window.splits_tiles => 0,
            0 => total,
            // A level has a quarter of the next one's coefficients, which take more bits each.
            level if self.coding.is_by_resolution() => {
                (total + total / 2).unbounded_shr(2 * u32::from(level)) + PART_HEADER_BYTES
            }
            _ if total <= SHORT_TILE_BYTES => total,
            _ => PART_HEADER_BYTES,
        }
        .min(MAX_GUESSED_BYTES);
        let head = |part: &Range<u64>| {
            let len = left.min(part.end - part.start);
            left -= len;
            part.start..part.start + len
        };
        parts.iter().map(head).collect()
    }

    fn select(
        &self,
        (tile, parts): (usize, &[Range<u64>]),
        window: Window,
        reader: &Reader<'_>,
    ) -> Result<CodedTile, DecodeError> {
        let open = || TileIndex::open((&self.layout, &self.coding), (tile, parts.to_vec()), reader);
        if !window.splits_tiles {
            return open()?.select(&self.layout, window, reader);
        }
        let shared = cached_index((self.id, tile));
        let mut slot = shared.lock();
        let mut index = slot.take().map_or_else(open, Ok)?;
        let selected = index.select(&self.layout, window, reader)?;
        record_memory((self.id, tile), index.memory);
        *slot = Some(index);
        Ok(selected)
    }
}

impl Drop for Codestream {
    fn drop(&mut self) {
        INDEXES.lock().retain(|cached| cached.key.0 != self.id);
    }
}

/// A tile's place in the cache, which becomes the most recently used.
fn cached_index(key: (u64, usize)) -> SharedIndex {
    let mut indexes = INDEXES.lock();
    let position = indexes.iter().position(|cached| cached.key == key);
    let cached = position.and_then(|position| indexes.remove(position));
    let cached = cached.unwrap_or_else(|| CachedIndex { key, index: Arc::default(), memory: 0 });
    let index = Arc::clone(&cached.index);
    indexes.push_back(cached);
    if indexes.len() > MAX_CACHED_INDEXES {
        indexes.pop_front();
    }
    index
}

/// Notes an index's new size, and evicts others to make room. The latest stays whatever its size.
fn record_memory(key: (u64, usize), memory: usize) {
    let mut indexes = INDEXES.lock();
    indexes.iter_mut().filter(|cached| cached.key == key).for_each(|cached| cached.memory = memory);
    let mut total: usize = indexes.iter().map(|cached| cached.memory).sum();
    while total > MAX_CACHED_BYTES && indexes.len() > 1 {
        total -= indexes.pop_front().map_or(0, |evicted| evicted.memory);
    }
}
