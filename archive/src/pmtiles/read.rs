//! Reads tiles from an untrusted `PMTiles` archive.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::directory::{self, Entry};
use super::{FORMATS, HEADER_BYTES, Header};
use crate::TileFormat;
use crate::compression::{BROTLI, NONE, ZSTD, too_large, unpack};
use crate::reader::{MAX_METADATA, MAX_TILE};
use crate::{About, ArchiveError, ReadAt, TileCoord};

const MAX_DIRECTORY: usize = 8 << 20;
/// The maximum levels of leaves below the root. Writers use one.
const MAX_DEPTH: usize = 3;
/// The cache of leaf directories is cleared when it has more entries than this.
const MAX_CACHED_ENTRIES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct PmReader {
    file: Box<dyn ReadAt>,
    header: Header,
    root: Arc<[Entry]>,
    leaves: RwLock<HashMap<u64, Arc<[Entry]>>>,
}

impl PmReader {
    pub(crate) fn open(file: Box<dyn ReadAt>) -> Result<(Self, About), ArchiveError> {
        let mut bytes = [0; HEADER_BYTES];
        if file.size() < HEADER_BYTES as u64 {
            return Err(ArchiveError::damaged("it ends within its header"));
        }
        file.read_at(0, &mut bytes)?;
        let header = Header::read(&bytes, file.size())?;
        if header.compression.iter().any(|&code| code == BROTLI || code > ZSTD) {
            return Err(ArchiveError::Unusable(
                "it is compressed with Brotli or an unknown method; gzip, Zstandard and none are read"
                    .into(),
            ));
        }
        let mut reader = Self { file, header, root: Arc::new([]), leaves: RwLock::default() };
        let root = reader.part(reader.header.root.clone(), "a directory", MAX_DIRECTORY)?;
        reader.root = directory::decode(&root)?.into();
        let metadata = reader.part(reader.header.metadata.clone(), "the metadata", MAX_METADATA)?;
        let metadata: serde_json::Map<_, _> = serde_json::from_slice(&metadata).unwrap_or_default();
        let name = match FORMATS.get(usize::from(reader.header.format)) {
            Some(name) if !name.is_empty() => name,
            _ => metadata.get("format").and_then(|name| name.as_str()).unwrap_or_default(),
        };
        let format = TileFormat::of_name(name);
        let about = About::read(&metadata, format, Some(reader.header.bounds), reader.zooms()?);
        Ok((reader, about))
    }

    /// The zooms of the first and last tile, whatever the header says.
    fn zooms(&self) -> Result<[u8; 2], ArchiveError> {
        let mut entries = Arc::clone(&self.root);
        for _ in 0..=MAX_DEPTH {
            match self.root.first().zip(entries.last()) {
                Some((_, last)) if last.run == 0 => entries = self.leaf(last)?,
                Some((first, last)) => {
                    let ids = [first.id, last.id.saturating_add(u64::from(last.run) - 1)];
                    return Ok([ids[0].min(ids[1]), ids[1]].map(|id| TileCoord::of_id(id).z));
                }
                None => return Ok([0, 0]),
            }
        }
        Err(too_deep())
    }

    /// A tile's bytes as they are stored.
    pub(crate) fn tile(&self, coord: TileCoord) -> Result<Option<Vec<u8>>, ArchiveError> {
        let (id, mut entries) = (coord.id(), Arc::clone(&self.root));
        for _ in 0..=MAX_DEPTH {
            match entries[..entries.partition_point(|entry| entry.id <= id)].last() {
                Some(entry) if entry.run == 0 => entries = self.leaf(entry)?,
                Some(entry) if id - entry.id < entry.run.into() => {
                    let range = within(&self.header.data, entry)?;
                    return self.read(range, "a tile", MAX_TILE).map(Some);
                }
                _ => return Ok(None),
            }
        }
        Err(too_deep())
    }

    pub(crate) fn count(&self) -> u64 {
        self.header.counts[0]
    }

    /// The ids of all tiles in order. More than `limit` is an error.
    pub(crate) fn ids(&self, limit: usize) -> Result<Vec<u64>, ArchiveError> {
        let mut ids = Vec::new();
        self.list(&self.root, (0, limit), &mut ids).map(|()| ids)
    }

    fn list(
        &self,
        entries: &[Entry],
        (depth, limit): (usize, usize),
        ids: &mut Vec<u64>,
    ) -> Result<(), ArchiveError> {
        for entry in entries {
            let before = ids.len();
            match entry.run {
                0 if depth == MAX_DEPTH => return Err(too_deep()),
                0 => self.list(&self.leaf(entry)?, (depth + 1, limit), ids)?,
                run => ids.extend((entry.id..u64::MAX).take((run as usize).min(limit - before))),
            }
            if ids.len() < before + entry.run.max(1) as usize {
                return Err(ArchiveError::damaged("its directories and its count of tiles differ"));
            }
        }
        Ok(())
    }

    /// The coordinates of the first tile at or after a zoom.
    pub(crate) fn first_from(&self, z: u8) -> Result<Option<TileCoord>, ArchiveError> {
        let (id, mut entries) = (TileCoord { z, x: 0, y: 0 }.id(), Arc::clone(&self.root));
        let mut later = None;
        for _ in 0..=MAX_DEPTH {
            let (before, after) = entries.split_at(entries.partition_point(|entry| entry.id < id));
            later = after.first().map(|entry| entry.id).or(later);
            match before.last() {
                Some(entry) if entry.run == 0 => entries = self.leaf(entry)?,
                // A run of equal tiles may continue from one zoom into the next.
                Some(entry) if id - entry.id < entry.run.into() => {
                    return Ok(Some(TileCoord::of_id(id)));
                }
                _ => return Ok(later.map(TileCoord::of_id)),
            }
        }
        Err(too_deep())
    }

    fn leaf(&self, entry: &Entry) -> Result<Arc<[Entry]>, ArchiveError> {
        if let Some(leaf) = self.leaves.read().get(&entry.offset) {
            return Ok(Arc::clone(leaf));
        }
        let range = within(&self.header.leaves, entry)?;
        let leaf = self.part(range, "a directory", MAX_DIRECTORY)?;
        let (leaf, mut kept) = (Arc::from(directory::decode(&leaf)?), self.leaves.write());
        if kept.values().map(|leaf| leaf.len() + 256).sum::<usize>() > MAX_CACHED_ENTRIES {
            kept.clear();
        }
        kept.insert(entry.offset, Arc::clone(&leaf));
        Ok(leaf)
    }

    /// Reads and decompresses a directory or the metadata.
    fn part(&self, range: Range<u64>, what: &str, limit: usize) -> Result<Vec<u8>, ArchiveError> {
        let bytes = self.read(range, what, limit)?;
        if self.header.compression[0] == NONE { Ok(bytes) } else { unpack(bytes, what, limit) }
    }

    fn read(&self, range: Range<u64>, what: &str, limit: usize) -> Result<Vec<u8>, ArchiveError> {
        if range.end - range.start > limit as u64 {
            return Err(too_large(what, limit));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if !bytes.is_empty() {
            self.file.read_at(range.start, &mut bytes)?;
        }
        Ok(bytes)
    }
}

fn within(section: &Range<u64>, entry: &Entry) -> Result<Range<u64>, ArchiveError> {
    if entry.end() > section.end - section.start {
        return Err(ArchiveError::damaged("a directory points outside its section"));
    }
    Ok(section.start + entry.offset..section.start + entry.end())
}

fn too_deep() -> ArchiveError {
    ArchiveError::damaged("its directories lead in a circle")
}
