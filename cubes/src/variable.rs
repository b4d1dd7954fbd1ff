//! An array of any number of dimensions.

use std::sync::Arc;

use tilery_config::Excess;
use tilery_decode::{DecodeError, Nodata, Sample, SampleType, Source, with_sample_type};

use crate::array::{Array, product};
use crate::memory::MAX_STRINGS;
use crate::number::{NumberType, bits_of};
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
    /// A type or an encoding that is not read, in words that follow "the variable has".
    Unsupported(String),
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

    /// The length of each dimension.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().map(|dimension| dimension.len).collect()
    }

    /// Every value in C order, as for a coordinate. May wait on the network.
    pub fn read_numbers(&self) -> Result<Vec<f64>, DecodeError> {
        self.read_window(&vec![0; self.dimensions.len()], &self.shape())
    }

    /// Like [`Self::read_numbers`], for `count` indices from `start` along each dimension.
    pub fn read_window(&self, start: &[u64], count: &[u64]) -> Result<Vec<f64>, DecodeError> {
        let (array, sample) = self.numeric_array()?;
        let range = |((&start, &count), &len): ((&u64, &u64), &u64)| {
            start.checked_add(count).filter(|&end| end <= len).map(|end| start..end)
        };
        let ranges: Option<Vec<_>> = start.iter().zip(count).zip(&array.shape).map(range).collect();
        let Some(ranges) = ranges.filter(|ranges| ranges.len() == array.shape.len()) else {
            let path = &self.path;
            return Err(DecodeError::Unsupported(format!("a window outside variable \"{path}\"")));
        };
        let bytes = array.read(ranges)?;
        Ok(with_sample_type!(sample, T => {
            bytes.as_chunks().0.iter().map(|&value| T::from_le_bytes(value).to_f64()).collect()
        }))
    }

    /// Like [`Self::read_numbers`], but exact for 64-bit integers, such as times in nanoseconds.
    pub fn read_exact(&self) -> Result<Vec<Nodata>, DecodeError> {
        let (array, sample) = self.numeric_array()?;
        Ok(NumberType::native(sample).read(&array.read(array.everything())?).collect())
    }

    /// Every string of a text variable, in C order. May wait on the network.
    pub fn read_strings(&self) -> Result<Vec<String>, DecodeError> {
        match product(self.shape()) {
            _ if self.data_type != DataType::Text => Err(self.unsupported()),
            count @ 0..=MAX_STRINGS => {
                // An array of characters whose last dimension is empty yields none.
                let mut strings = self.chunks.strings()?;
                strings.resize(count as usize, String::new());
                Ok(strings)
            }
            count => Err(DecodeError::TooLarge(Excess(format!(
                "variable \"{}\" has {count} strings, and the limit is {MAX_STRINGS}",
                self.path
            )))),
        }
    }

    pub(crate) fn numeric_array(&self) -> Result<(Array, SampleType), DecodeError> {
        let sample = self.sample().ok_or_else(|| self.unsupported())?;
        let fill = bits_of(sample, self.fill).to_le_bytes()[..sample.bytes()].to_vec();
        let shapes = (self.shape(), self.chunk_shape.clone());
        Ok((Array::new(&self.path, shapes, fill, &self.chunks, &self.source)?, sample))
    }

    /// The error for a variable that is not of the type that was asked for.
    fn unsupported(&self) -> DecodeError {
        let cause = match &self.data_type {
            DataType::Number(_) => "numbers where text is expected",
            DataType::Text => "text where numbers are expected",
            DataType::Unsupported(cause) => cause,
        };
        DecodeError::Unsupported(format!("variable \"{}\" has {cause}", self.path))
    }
}
