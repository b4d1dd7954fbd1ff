//! An array of any number of dimensions.

use std::sync::Arc;

use tilery_decode::{BlockImage, DecodeError, Nodata, SampleType, Source};

use crate::{Attributes, Chunks, CubeOptions};

/// One axis of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The name, without a group's path. It is empty if the file names none.
    pub name: String,
    /// The number of indices.
    pub len: u64,
}

/// The type of a variable's elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataType {
    /// A number. Booleans are `U8`, and half floats `F32`. `NumPy`'s dates are `I64` with CF `units`.
    Number(SampleType),
    /// A string. An array of characters has lost its last dimension.
    Text,
    /// A type or an encoding that is not read, described for a message.
    Unsupported(String),
}

/// A 2-D slice of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The dimension that runs along the image's rows.
    pub x: usize,
    /// The dimension that runs down its columns.
    pub y: usize,
    /// An index for every dimension. Those of `x` and `y` are ignored.
    pub indices: Vec<u64>,
    /// Another type of the same size to read the stored bits as, for `_Unsigned`.
    pub reinterpret: Option<SampleType>,
}

/// An array of a cube. Its values are as stored: neither scaled nor masked.
#[derive(Debug)]
pub struct Variable {
    /// The name, after the path of its group: `temp`, or `science/grids/temp`.
    pub path: String,
    /// The axes. A scalar has none.
    pub dimensions: Vec<Dimension>,
    /// The type of the elements.
    pub data_type: DataType,
    /// The attributes. `_FillValue` is among them wherever xarray would mask a value.
    pub attributes: Attributes,
    /// The value of elements that were never written. It is not nodata by itself.
    pub fill: Nodata,
    /// The size of a chunk along each dimension.
    pub chunk_shape: Vec<u64>,
    /// The stored values.
    pub chunks: Arc<dyn Chunks>,
    /// The file that stands for the variable in its images: the cube's, or a metadata document.
    pub source: Arc<Source>,
    /// The options that the cube was opened with.
    pub options: CubeOptions,
}

impl Variable {
    /// The name within its group.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The path of its group.
    pub fn group(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// The type of a numeric variable.
    pub fn sample(&self) -> Option<SampleType> {
        if let DataType::Number(sample) = self.data_type { Some(sample) } else { None }
    }

    /// Every value in C order, as for a coordinate. May wait on the network.
    pub fn read_numbers(&self) -> Result<Vec<f64>, DecodeError> {
        Err(DecodeError::Unsupported(self.path.clone()))
    }

    /// Like [`Self::read_numbers`], but exact for 64-bit integers, such as times in nanoseconds.
    pub fn read_exact(&self) -> Result<Vec<Nodata>, DecodeError> {
        Err(DecodeError::Unsupported(self.path.clone()))
    }

    /// Every string of a text variable, in C order. May wait on the network.
    pub fn read_strings(&self) -> Result<Vec<String>, DecodeError> {
        Err(DecodeError::Unsupported(self.path.clone()))
    }

    /// A slice as an image of one band, whose pixel (0, 0) is index 0 of `x` and `y`. It reads nothing.
    /// Each call gives an image with its own entries in the block caches, so keep the result.
    pub fn slice(self: &Arc<Self>, _slice: &Slice) -> Result<BlockImage, DecodeError> {
        Err(DecodeError::Unsupported(self.path.clone()))
    }
}
