//! Finds a chunk in a dataset's index, reading only the part of the index that leads to it.

use std::collections::HashMap;
use std::sync::Arc;

use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::error::{Error, Result as Outcome};
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::ChunkIndexing;
use hdf5_reader::{extensible_array, fixed_array};
use parking_lot::Mutex;
use tilery_decode::{Codec, CodecChain, DecodeError};

use super::File;
use crate::array::product;
use crate::library::guarded;
use crate::pipeline::{MAX_STEPS, Pipeline, Step};
use crate::{Chunks, StoredChunk};

/// The chunks of one dataset.
#[derive(Debug)]
pub(super) struct Chunked {
    pub(super) file: Arc<File>,
    /// The index's address, or that of the chunks if they need none.
    pub(super) address: u64,
    /// `None` for a B-tree of version 1, which NetCDF-4 uses by default.
    pub(super) indexing: Option<ChunkIndexing>,
    /// The dataset's own shape. Its variable is longer if others on an unlimited dimension are.
    pub(super) shape: Vec<u64>,
    pub(super) max_shape: Vec<u64>,
    pub(super) chunk_shape: Vec<u32>,
    pub(super) element_bytes: usize,
    pub(super) pipeline: Pipeline,
    /// All the entries of a B-tree of version 2, by their offsets.
    pub(super) entries: Mutex<Option<HashMap<Vec<u64>, ChunkEntry>>>,
}

/// The steps for a dataset's filters. The error describes one that is not read.
pub(super) fn steps(
    filters: &[FilterDescription],
    element_bytes: usize,
) -> Result<Vec<Step>, String> {
    let step = |filter: &FilterDescription| match filter.id {
        1 => Ok(Step::Compress(Codec::Deflate)),
        2 => Ok(Step::Shuffle(
            filter.client_data.first().map_or(element_bytes, |&size| size as usize),
        )),
        3 => Ok(Step::Fletcher32),
        4..=6 => Ok(Step::Hdf5(filter.clone())),
        // The seventh parameter is Blosc's number for its compressor.
        32001 => Ok(Step::Blosc {
            has_lz4_or_zstd_inside: matches!(filter.client_data.get(6), Some(1 | 2 | 5)),
        }),
        32015 => Ok(Step::Compress(Codec::Zstd)),
        id => Err(format!(
            "the HDF5 filter {id}{}; rewrite the file with `nccopy -F none -d 4`",
            filter.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default()
        )),
    };
    if filters.len() > MAX_STEPS {
        return Err(format!("a pipeline of {} filters", filters.len()));
    }
    filters.iter().map(step).collect()
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Chunked {
    /// The entry of the chunk at `position`, whose first element is at `offsets`.
    fn entry(&self, position: &[u64], offsets: Vec<u64>) -> Outcome<Option<ChunkEntry>> {
        let Self { address, shape, max_shape, chunk_shape, element_bytes, .. } = self;
        let (storage, superblock) = (self.file.library.storage(), self.file.library.superblock());
        let (address, offset_size, length_size) =
            (*address, superblock.offset_size, superblock.length_size);
        let bounds = Some((position, position));
        let entries = match self.indexing {
            None => return self.search_tree(offsets),
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                vec![chunk_index::single_chunk_entry(address, filtered_size, filters, shape.len())]
            }
            // These two number the chunks of the largest shape that the dataset may grow to.
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                address,
                max_shape,
                chunk_shape,
                *element_bytes,
                bounds,
                storage.len(),
            )?,
            Some(ChunkIndexing::FixedArray { .. }) => {
                fixed_array::collect_fixed_array_chunk_entries_storage(
                    storage,
                    address,
                    offset_size,
                    length_size,
                    max_shape,
                    chunk_shape,
                    bounds,
                )?
            }
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                extensible_array::collect_extensible_array_chunk_entries_storage(
                    storage,
                    address,
                    offset_size,
                    length_size,
                    shape,
                    Some(max_shape),
                    chunk_shape,
                    bounds,
                )?
            }
            Some(ChunkIndexing::BTreeV2) => {
                let mut all = self.entries.lock();
                if all.is_none() {
                    let entries = chunk_index::collect_v2_chunk_entries_storage(
                        storage,
                        address,
                        offset_size,
                        length_size,
                        shape.len() as u32,
                        chunk_shape,
                        None,
                    )?;
                    *all = Some(
                        entries.into_iter().map(|entry| (entry.offsets.clone(), entry)).collect(),
                    );
                }
                return Ok(all.as_ref().and_then(|all| all.get(&offsets).cloned()));
            }
        };
        Ok(entries.into_iter().find(|entry| entry.offsets == offsets))
    }

    /// Descends a B-tree of version 1. The library would read all its nodes for each search.
    fn search_tree(&self, offsets: Vec<u64>) -> Outcome<Option<ChunkEntry>> {
        let (storage, superblock) = (self.file.library.storage(), self.file.library.superblock());
        let address_bytes = usize::from(superblock.offset_size);
        // A key is a size, a mask of filters, and an offset for each dimension and within the element.
        let (header_bytes, key_bytes) = (8 + 2 * address_bytes, 8 + 8 * (offsets.len() + 1));
        let (mut address, mut parent_level) = (self.address, usize::MAX);
        loop {
            let (level, count) = match *storage.read_range(address, header_bytes)?.as_ref() {
                [b'T', b'R', b'E', b'E', 1, level, low, high, ..]
                    if usize::from(level) < parent_level =>
                {
                    (level, usize::from(u16::from_le_bytes([low, high])))
                }
                _ => return Err(Error::InvalidBTreeSignature),
            };
            let node = storage
                .read_range(address + header_bytes as u64, count * (key_bytes + address_bytes))?;
            let children: Vec<_> = node.as_ref().chunks_exact(key_bytes + address_bytes).collect();
            let order = |child: &[u8]| {
                child[8..key_bytes - 8]
                    .chunks_exact(8)
                    .map(little_endian)
                    .cmp(offsets.iter().copied())
            };
            let after = children.partition_point(|child| order(child).is_le());
            let Some(child) = children[..after].last() else { return Ok(None) };
            (address, parent_level) = (little_endian(&child[key_bytes..]), level.into());
            if level == 0 {
                let (size, filter_mask) =
                    (little_endian(&child[..4]), little_endian(&child[4..8]) as u32);
                let is_match = order(child).is_eq();
                return Ok(is_match.then_some(ChunkEntry { address, size, filter_mask, offsets }));
            }
        }
    }
}

impl Chunks for Chunked {
    fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        let sides = self.chunk_shape.iter().map(|&side| u64::from(side));
        let offsets: Vec<_> =
            sides.clone().zip(position).map(|(side, index)| side * index).collect();
        let is_beyond = offsets.iter().zip(&self.shape).any(|(offset, len)| offset >= len);
        if is_beyond || self.file.is_undefined(self.address) {
            return Ok(None);
        }
        let entry = guarded(|| self.entry(position, offsets))?;
        Ok(entry.filter(|entry| !self.file.is_undefined(entry.address)).map(|entry| {
            // An index of unfiltered chunks holds no sizes.
            let unfiltered = product(sides).saturating_mul(self.element_bytes as u64);
            let len = if entry.size == 0 { unfiltered } else { entry.size };
            StoredChunk { variant: entry.filter_mask, ..self.file.range(entry.address, len) }
        }))
    }

    fn decode(&self, chunk: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String> {
        self.pipeline.decode(stored, chunk.variant, out)
    }

    fn compression(&self) -> Codec {
        self.pipeline.compression()
    }

    fn codecs(&self) -> Option<CodecChain> {
        self.pipeline.codecs()
    }
}
