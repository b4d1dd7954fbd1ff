//! How a format's reader gives access to a variable's values.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use tilery_decode::{Codec, CodecChain, DecodeError, Source};

/// The stored bytes of one chunk.
#[derive(Clone, Debug)]
pub struct StoredChunk {
    /// The file that holds them.
    pub source: Arc<Source>,
    /// Their range in that file.
    pub range: Range<u64>,
    /// Zero, unless the chunk is encoded unlike the others. It is HDF5's mask of skipped filters.
    pub variant: u32,
}

impl StoredChunk {
    /// All of a file.
    pub fn whole(source: Arc<Source>) -> Self {
        Self { range: 0..source.size(), source, variant: 0 }
    }

    pub(crate) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The stored bytes. May wait on the network.
    pub fn read(&self) -> Result<Vec<u8>, DecodeError> {
        let mut bytes = vec![0; self.len() as usize];
        self.source.read_at(self.range.start, &mut bytes).map(|()| bytes)
    }
}

/// Finds and decodes the chunks of one variable. A position is an index in the grid of chunks for
/// each dimension.
pub trait Chunks: Debug + Send + Sync {
    /// Where a chunk is stored, or `None` if it holds only the fill value. May wait on the network.
    fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError>;

    /// Decodes a chunk's `stored` bytes to all its elements, in the machine's byte order. Chunks at
    /// the edges are padded. The error is the cause, for a message.
    fn decode(&self, chunk: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String>;

    /// The compression, for descriptions and metrics.
    fn compression(&self) -> Codec;

    /// The chain that does what [`Self::decode`] does for chunks of variant zero, if there is one.
    /// Only then can a chunk be a block by itself, which the GPU may decode.
    fn codecs(&self) -> Option<CodecChain> {
        None
    }

    /// Every string of a variable that holds text.
    fn strings(&self) -> Result<Vec<String>, DecodeError> {
        Ok(Vec::new())
    }

    /// The dimensions of a decoded chunk from the slowest to the fastest, unless that is their own
    /// order (C order).
    fn order(&self) -> Option<&[usize]> {
        None
    }
}
