//! Variables and files that are held in memory, and text, which is only ever read whole.

use std::fmt;
use std::sync::Arc;

use tilery_decode::{Codec, DecodeError, Nodata, RemoteBytes, SampleType, Source};

use crate::array::Array;
use crate::{Attributes, Chunks, CubeOptions, DataType, Dimension, StoredChunk, Variable};

/// The most strings of one variable. They serve as labels, of which there are few.
pub(crate) const MAX_STRINGS: u64 = 1 << 20;
/// The most bytes of all the strings of one variable.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;

/// The bytes of a file that has been read already.
struct Bytes(Vec<u8>);

/// The one chunk of a variable, decoded.
#[derive(Debug)]
pub(crate) struct Decoded(StoredChunk);

/// Stands in for the chunks of a variable that has no numbers, and reads its strings if it has those.
pub(crate) struct Strings(Box<dyn Fn() -> Result<Vec<String>, DecodeError> + Send + Sync>);

impl StoredChunk {
    /// Bytes that are at hand already.
    pub fn in_memory(bytes: Vec<u8>) -> Self {
        Self::whole(Source::from_remote("", bytes.len() as u64, Arc::new(Bytes(bytes))))
    }
}

impl RemoteBytes for Bytes {
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError> {
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
        Ok(into.len())
    }

    fn has_changed(&self) -> bool {
        false
    }
}

impl Chunks for Decoded {
    fn locate(&self, _: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        Ok(Some(self.0.clone()))
    }

    fn decode(&self, _: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String> {
        out.copy_from_slice(stored.get(..out.len()).ok_or("it has too few values")?);
        Ok(())
    }

    fn compression(&self) -> Codec {
        Codec::None
    }
}

impl Strings {
    pub(crate) fn chunks(
        read: impl Fn() -> Result<Vec<String>, DecodeError> + Send + Sync + 'static,
    ) -> Arc<dyn Chunks> {
        Arc::new(Self(Box::new(read)))
    }

    /// The chunks of a variable whose type or encoding is not read.
    pub(crate) fn none() -> Arc<dyn Chunks> {
        Self::chunks(|| Ok(Vec::new()))
    }

    /// Strings of `width` bytes each, which `parse` decodes. An error in `array` waits until they are read.
    pub(crate) fn of_width(
        array: Result<Array, DecodeError>,
        width: usize,
        parse: impl Fn(&[u8]) -> String + Send + Sync + 'static,
    ) -> Arc<dyn Chunks> {
        Self::chunks(move || {
            let array = array.as_ref().map_err(Clone::clone)?;
            Ok(array.read(array.everything())?.chunks(width.max(1)).map(&parse).collect())
        })
    }
}

impl Chunks for Strings {
    fn locate(&self, _: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        Ok(None)
    }

    fn decode(&self, _: &StoredChunk, _: &[u8], _: &mut [u8]) -> Result<(), String> {
        Err("it holds no numbers".into())
    }

    fn compression(&self) -> Codec {
        Codec::None
    }

    fn strings(&self) -> Result<Vec<String>, DecodeError> {
        self.0()
    }
}

/// A string that ends at its first zero byte, if it has one, in whatever encoding it seems to have.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    tilery_config::decode_text(bytes, None).content.into_owned()
}

impl Variable {
    /// A variable of `F64` values in C order that a reader has computed, such as a coordinate.
    #[expect(clippy::needless_pass_by_value, reason = "the variable replaces the values")]
    pub fn in_memory(
        path: &str,
        dimensions: Vec<Dimension>,
        attributes: Attributes,
        values: Vec<f64>,
        source: &Arc<Source>,
        options: &CubeOptions,
    ) -> Self {
        let chunk = StoredChunk::in_memory(bytemuck::cast_slice(&values).to_vec());
        Self {
            data_type: DataType::Number(SampleType::F64),
            chunks: Arc::new(Decoded(chunk)),
            ..Self::in_memory_text(path, dimensions, attributes, Vec::new(), source, options)
        }
    }

    /// Like [`Self::in_memory`], for strings.
    pub fn in_memory_text(
        path: &str,
        dimensions: Vec<Dimension>,
        attributes: Attributes,
        values: Vec<String>,
        source: &Arc<Source>,
        options: &CubeOptions,
    ) -> Self {
        Self {
            path: path.into(),
            chunk_shape: dimensions.iter().map(|dimension| dimension.len.max(1)).collect(),
            dimensions,
            data_type: DataType::Text,
            attributes,
            fill: Nodata::Float(f64::NAN),
            chunks: Strings::chunks(move || Ok(values.clone())),
            source: Arc::clone(source),
            options: options.clone(),
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Strings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Strings")
    }
}
