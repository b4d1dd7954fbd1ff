//! Variables that are stored uncompressed in C order, which are read in pieces as if those were chunks.

use tilery_decode::{Codec, CodecChain, DecodeError};

use crate::array::product;
use crate::number::NumberType;
use crate::pipeline::Pipeline;
use crate::{Chunks, StoredChunk};

/// The size of a piece: a few dozen rows of a global field, and quickly fetched.
const PIECE_BYTES: u64 = 512 << 10;
const MIN_PIECE_BYTES: u64 = 32 << 10;
/// The variant of the last piece of a run, which is not padded as a chunk would be.
const SHORT: u32 = 1;

#[derive(Debug)]
pub(crate) struct Contiguous {
    /// The file, and where the variable starts in it.
    start: StoredChunk,
    shape: Vec<u64>,
    pub(crate) chunk_shape: Vec<u64>,
    /// Bytes from one index to the next.
    strides: Vec<u64>,
    element_bytes: u64,
    pipeline: Pipeline,
}

impl Contiguous {
    /// With `record_bytes`, each index of the first dimension starts that far after the one before,
    /// as in a classic NetCDF file. `number` is `None` for strings.
    pub(crate) fn new(
        start: StoredChunk,
        shape: Vec<u64>,
        (element_bytes, number): (usize, Option<NumberType>),
        record_bytes: Option<u64>,
    ) -> Self {
        let element_bytes = element_bytes as u64;
        let stride = |dimension: usize| match record_bytes {
            Some(bytes) if dimension == 0 => bytes,
            _ => product(shape[dimension + 1..].iter().copied()).saturating_mul(element_bytes),
        };
        let strides: Vec<_> = (0..shape.len()).map(stride).collect();
        let side = |dimension: usize| match dimension {
            0 if record_bytes.is_some() => 1,
            // The steps of a map stay apart, so that each is read by itself.
            _ if dimension + 2 < shape.len() && strides[dimension] >= MIN_PIECE_BYTES => 1,
            _ => (PIECE_BYTES / strides[dimension].max(1)).min(shape[dimension]).max(1),
        };
        let chunk_shape = (0..shape.len()).map(side).collect();
        let pipeline = Pipeline::new(Vec::new(), number);
        Self { start, shape, chunk_shape, strides, element_bytes, pipeline }
    }

    /// Fails if the variable's last value lies beyond the end of its file.
    pub(crate) fn check_end(&self, path: &str) -> Result<(), DecodeError> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let to_last = self
            .shape
            .iter()
            .zip(&self.strides)
            .map(|(len, &stride)| stride.saturating_mul(len - 1));
        let end =
            to_last.chain([self.element_bytes]).fold(self.start.range.start, u64::saturating_add);
        match self.start.source.size() {
            size if end <= size => Ok(()),
            size => Err(DecodeError::Truncated(format!(
                "variable \"{path}\" ends at byte {end}, but the file has {size}"
            ))),
        }
    }
}

impl Chunks for Contiguous {
    fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        let (mut start, mut len, mut variant) = (self.start.range.start, self.element_bytes, 0);
        for (dimension, &side) in self.chunk_shape.iter().enumerate() {
            let first = position[dimension] * side;
            let count = side.min(self.shape[dimension].saturating_sub(first));
            (start, len) = (start + first * self.strides[dimension], len * count);
            variant |= if count < side { SHORT } else { 0 };
        }
        Ok((len > 0).then(|| StoredChunk {
            range: start..start + len,
            variant,
            ..self.start.clone()
        }))
    }

    fn decode(&self, _: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String> {
        let elements = product(self.chunk_shape.iter().copied()) as usize;
        let len = stored.len() / self.element_bytes as usize * (out.len() / elements);
        self.pipeline.decode(stored, 0, &mut out[..len])
    }

    fn compression(&self) -> Codec {
        Codec::None
    }

    fn codecs(&self) -> Option<CodecChain> {
        self.pipeline.codecs()
    }
}
