//! Finds an array's chunks: as objects of their own, or through the index of their shard.

use std::sync::Arc;

use tilery_decode::{Codec, CodecChain, DecodeError};

use super::codecs::Sharding;
use crate::array::{MAX_CHUNK_BYTES, product};
use crate::pipeline::Pipeline;
use crate::{ChunkCache, Chunks, Store, StoredChunk};

/// An entry of a shard's index is a chunk's offset and its length.
const ENTRY_BYTES: usize = 16;
const MAX_CHUNKS_IN_SHARD: u64 = 1 << 22;
const ABSENT: [u8; ENTRY_BYTES] = [0xff; ENTRY_BYTES];

/// How a chunk's position is spelled as a key.
#[derive(Debug)]
pub(super) struct Keys {
    /// The array's prefix, empty or with a final slash.
    pub(super) prefix: String,
    pub(super) separator: &'static str,
    /// Whether keys start with `c`, as they do by default in Zarr 3.
    pub(super) has_marker: bool,
}

/// The shards of an array.
#[derive(Debug)]
pub(super) struct Shards {
    /// The chunks in a shard along each dimension.
    counts: Vec<u64>,
    index: Pipeline,
    /// The size of an index with its checksums.
    index_bytes: u64,
    is_big_endian: bool,
    is_index_first: bool,
    cache: Arc<ChunkCache>,
}

/// A shard and its decoded index.
type Shard = Option<(StoredChunk, Vec<u8>)>;

#[derive(Debug)]
pub(super) struct ZarrChunks {
    pub(super) store: Arc<dyn Store>,
    pub(super) keys: Keys,
    pub(super) pipeline: Pipeline,
    pub(super) order: Vec<usize>,
    pub(super) shards: Option<Arc<Shards>>,
}

impl Keys {
    fn of(&self, position: &[u64]) -> String {
        let marker = self.has_marker.then(|| "c".to_owned());
        let parts: Vec<_> = marker.into_iter().chain(position.iter().map(u64::to_string)).collect();
        let name = if parts.is_empty() { "0".into() } else { parts.join(self.separator) };
        format!("{}{name}", self.prefix)
    }
}

impl Shards {
    /// The error describes what is not read.
    pub(super) fn new(
        shard_shape: &[u64],
        Sharding { chunk_shape, index, is_index_first }: Sharding,
        cache: &Arc<ChunkCache>,
    ) -> Result<Self, String> {
        let count = |(&shard, &chunk): (&u64, &u64)| {
            (shard > 0 && shard.is_multiple_of(chunk)).then(|| shard / chunk)
        };
        let counts: Option<Vec<_>> = shard_shape.iter().zip(&chunk_shape).map(count).collect();
        let counts = counts.filter(|_| shard_shape.len() == chunk_shape.len());
        let counts = counts.ok_or("shards that hold no whole number of chunks")?;
        let total = product(counts.iter().copied());
        if total > MAX_CHUNKS_IN_SHARD {
            return Err(format!(
                "{total} chunks in a shard, where the limit is {MAX_CHUNKS_IN_SHARD}"
            ));
        }
        Ok(Self {
            counts,
            index_bytes: total * ENTRY_BYTES as u64 + 4 * index.steps.len() as u64,
            is_big_endian: index.is_big_endian,
            index: Pipeline::new(index.steps, None),
            is_index_first,
            cache: Arc::clone(cache),
        })
    }

    fn open(&self, store: &dyn Store, key: &str) -> Result<Shard, DecodeError> {
        let Some(shard) = store.open(key)? else { return Ok(None) };
        let Some(content_bytes) = shard.len().checked_sub(self.index_bytes) else {
            return Err(DecodeError::Truncated(format!(
                "shard \"{key}\" is shorter than its index"
            )));
        };
        let start = shard.range.start + if self.is_index_first { 0 } else { content_bytes };
        let stored =
            StoredChunk { range: start..start + self.index_bytes, ..shard.clone() }.read()?;
        let index = self.index.undo(&stored, 0, stored.len()).map_err(|cause| {
            DecodeError::Damaged(format!("the index of shard \"{key}\" is corrupt: {cause}"))
        })?;
        Ok(Some((shard, index.into_owned())))
    }

    fn locate(
        self: &Arc<Self>,
        chunks: &ZarrChunks,
        position: &[u64],
    ) -> Result<Option<StoredChunk>, DecodeError> {
        let places = || position.iter().zip(&self.counts);
        let key = chunks.keys.of(&places().map(|(index, count)| index / count).collect::<Vec<_>>());
        let open = || self.open(&*chunks.store, &key);
        let hash = blake3::hash(key.as_bytes());
        let id = u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]);
        let mut shard = self.cache.get((self, id), self.index_bytes as usize, open)?;
        if shard.as_ref().as_ref().is_some_and(|(shard, _)| shard.source.has_changed()) {
            self.cache.forget(self, id);
            shard = self.cache.get((self, id), self.index_bytes as usize, open)?;
        }
        let Some((shard, index)) = &*shard else { return Ok(None) };
        let number = places().fold(0, |number, (index, count)| number * count + index % count);
        let entry = &index[number as usize * ENTRY_BYTES..][..ENTRY_BYTES];
        if entry == ABSENT {
            return Ok(None);
        }
        let integer = if self.is_big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
        let [offset, len] = [0, 1].map(|field| integer(entry.as_chunks().0[field]));
        if offset.saturating_add(len) > shard.len() {
            return Err(DecodeError::Damaged(format!(
                "the index of shard \"{key}\" points past its end"
            )));
        }
        let start = shard.range.start + offset;
        Ok(Some(StoredChunk { range: start..start + len, ..shard.clone() }))
    }
}

impl Chunks for ZarrChunks {
    fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        match &self.shards {
            Some(shards) => shards.locate(self, position),
            None => self.store.fetch(&self.keys.of(position), MAX_CHUNK_BYTES as u64),
        }
    }

    fn decode(&self, _: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String> {
        self.pipeline.decode(stored, 0, out)
    }

    fn compression(&self) -> Codec {
        self.pipeline.compression()
    }

    fn codecs(&self) -> Option<CodecChain> {
        self.pipeline.codecs()
    }

    fn order(&self) -> Option<&[usize]> {
        Some(&self.order)
    }
}
