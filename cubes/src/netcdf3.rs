//! Classic NetCDF: the formats CDF-1, CDF-2 with 64-bit offsets, and CDF-5 with 64-bit sizes.

use std::io::Read;
use std::sync::Arc;

use tilery_decode::{DecodeError, Nodata, SampleType, Source};

use crate::array::{Array, MAX_DIMENSIONS, product};
use crate::contiguous::Contiguous;
use crate::cube::MetadataBudget;
use crate::memory::{Strings, text_of};
use crate::number::NumberType;
use crate::reader::SourceReader;
use crate::{
    Attribute, Attributes, Chunks, Cube, CubeFormat, CubeOptions, DataType, Dimension, Group,
    StoredChunk, Variable,
};

pub(crate) const FORMAT: CubeFormat = CubeFormat {
    driver: "netCDF",
    extensions: &["nc", "nc3", "cdf", "netcdf"],
    has_signature: |head| matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..]),
    open,
};

const DIMENSION_TAG: u64 = 10;
const VARIABLE_TAG: u64 = 11;
const ATTRIBUTE_TAG: u64 = 12;
/// What the library writes where a variable has no `_FillValue`, for both kinds of float.
const DEFAULT_FLOAT_FILL: f64 = 9.969_209_968_386_869e36;

struct Header<'a> {
    reader: SourceReader<'a>,
    /// The sizes in bytes of a count, and of an offset.
    count_bytes: u64,
    offset_bytes: u64,
    budget: MetadataBudget,
}

/// A variable as the header lists it.
struct Entry {
    name: String,
    /// The record dimension has the length zero.
    dimensions: Vec<Dimension>,
    attributes: Attributes,
    /// `None` for characters.
    number: Option<NumberType>,
    offset: u64,
}

fn damaged(cause: impl std::fmt::Display) -> DecodeError {
    DecodeError::Damaged(format!("its NetCDF header {cause}"))
}

fn open(source: &Arc<Source>, options: &CubeOptions) -> Result<Cube, DecodeError> {
    let (reader, budget) = (SourceReader::new(source), MetadataBudget::default());
    let mut header = Header { reader, count_bytes: 4, offset_bytes: 4, budget };
    match header.integer(4)? as u8 {
        2 => header.offset_bytes = 8,
        5 => (header.count_bytes, header.offset_bytes) = (8, 8),
        _ => {}
    }
    let mut records = header.count()?;
    let dimensions = header.list(DIMENSION_TAG, |header| {
        Ok(Dimension { name: header.name()?, len: header.count()? })
    })?;
    let attributes = header.attributes()?;
    let entries = header.list(VARIABLE_TAG, |header| header.entry(&dimensions))?;
    let in_records: Vec<_> = entries.iter().filter(|entry| entry.has_records()).collect();
    let record_bytes = match in_records[..] {
        [only] => only.record_bytes(),
        _ => (in_records.iter().map(|entry| entry.record_bytes().saturating_add(3) & !3))
            .fold(0, u64::saturating_add),
    };
    // A file that was written as a stream does not say how many records it has.
    if records == u64::MAX >> (64 - 8 * header.count_bytes) {
        let start = in_records.iter().map(|entry| entry.offset).min().unwrap_or(0);
        records = source.size().saturating_sub(start).checked_div(record_bytes).unwrap_or(0);
    }
    let variable = |entry: Entry| entry.into_variable((records, record_bytes), source, options);
    Ok(Cube {
        format: &FORMAT,
        groups: vec![Group { path: String::new(), attributes }],
        variables: entries.into_iter().map(variable).collect::<Result<_, _>>()?,
        sources: vec![Arc::clone(source)],
        store: None,
    })
}

impl Header<'_> {
    /// The next `len` bytes, after which the header is padded to a multiple of four.
    fn bytes(&mut self, len: u64) -> Result<Vec<u8>, DecodeError> {
        if len.saturating_add(3) & !3 > self.reader.left() {
            return Err(DecodeError::Truncated("its NetCDF header runs past its end".into()));
        }
        self.budget.spend(len.next_multiple_of(4))?;
        let mut bytes = vec![0; len.next_multiple_of(4) as usize];
        self.reader.read_exact(&mut bytes)?;
        bytes.truncate(len as usize);
        Ok(bytes)
    }

    fn integer(&mut self, len: u64) -> Result<u64, DecodeError> {
        Ok(self.bytes(len)?.into_iter().fold(0, |value, byte| value << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Result<u64, DecodeError> {
        self.integer(self.count_bytes)
    }

    fn name(&mut self) -> Result<String, DecodeError> {
        let len = self.count()?;
        Ok(text_of(&self.bytes(len)?))
    }

    fn list<T>(
        &mut self,
        tag: u64,
        mut item: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        match (self.integer(4)?, self.count()?) {
            (0, 0) => Ok(Vec::new()),
            (found, count) if found == tag => (0..count).map(|_| item(self)).collect(),
            (found, _) => Err(damaged(format_args!("has the tag {found} where {tag} belongs"))),
        }
    }

    fn number_type(&mut self) -> Result<Option<NumberType>, DecodeError> {
        use SampleType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        let sample = match self.integer(4)? {
            1 => I8,
            2 => return Ok(None),
            code @ 3..=11 => [I16, I32, F32, F64, U8, U16, U32, I64, U64][code as usize - 3],
            code => return Err(damaged(format_args!("names the unknown type {code}"))),
        };
        Ok(Some(NumberType { is_big_endian: true, ..NumberType::native(sample) }))
    }

    fn attributes(&mut self) -> Result<Attributes, DecodeError> {
        let attribute = |header: &mut Self| {
            let (name, number, count) = (header.name()?, header.number_type()?, header.count()?);
            let bytes = header.bytes(count.saturating_mul(element_bytes(number) as u64))?;
            let text = || Attribute::Text(text_of(&bytes));
            Ok((name, number.map_or_else(text, |number| Attribute::of_numbers(number, &bytes))))
        };
        self.list(ATTRIBUTE_TAG, attribute).map(Attributes)
    }

    fn entry(&mut self, all: &[Dimension]) -> Result<Entry, DecodeError> {
        self.budget.add_variable()?;
        let (name, rank) = (self.name()?, self.count()?);
        if rank > MAX_DIMENSIONS as u64 {
            return Err(damaged(format_args!("gives variable \"{name}\" {rank} dimensions")));
        }
        let mut dimensions = Vec::new();
        for position in 0..rank {
            let dimension = all.get(self.count()? as usize);
            let dimension = dimension.filter(|dimension| dimension.len > 0 || position == 0);
            let unknown =
                || damaged(format_args!("gives variable \"{name}\" an invalid dimension"));
            let dimension = dimension.ok_or_else(unknown)?;
            self.budget.spend(dimension.name.len() as u64)?;
            dimensions.push(dimension.clone());
        }
        let (attributes, number) = (self.attributes()?, self.number_type()?);
        // The variable's size overflows its field in large files, and follows from its shape.
        self.count()?;
        Ok(Entry { name, dimensions, attributes, number, offset: self.integer(self.offset_bytes)? })
    }
}

fn element_bytes(number: Option<NumberType>) -> usize {
    number.map_or(1, NumberType::bytes)
}

impl Entry {
    fn has_records(&self) -> bool {
        self.dimensions.first().is_some_and(|dimension| dimension.len == 0)
    }

    /// The size of the variable's part of one record, without padding.
    fn record_bytes(&self) -> u64 {
        let lengths = self.dimensions[1..].iter().map(|dimension| dimension.len);
        product(lengths).saturating_mul(element_bytes(self.number) as u64)
    }

    fn into_variable(
        self,
        (records, record_bytes): (u64, u64),
        source: &Arc<Source>,
        options: &CubeOptions,
    ) -> Result<Arc<Variable>, DecodeError> {
        let record_bytes = self.has_records().then_some(record_bytes);
        let Self { name: path, mut dimensions, attributes, number, offset } = self;
        if record_bytes.is_some() {
            dimensions[0].len = records;
        }
        let shape: Vec<_> = dimensions.iter().map(|dimension| dimension.len).collect();
        let start = StoredChunk { source: Arc::clone(source), range: offset..offset, variant: 0 };
        let stored =
            Contiguous::new(start, shape.clone(), (element_bytes(number), number), record_bytes);
        stored.check_end(&path)?;
        let mut chunk_shape = stored.chunk_shape.clone();
        let mut chunks: Arc<dyn Chunks> = Arc::new(stored);
        if number.is_none() {
            let array = Array::new(&path, (shape, chunk_shape.clone()), vec![0], &chunks, source);
            let width = chunk_shape.pop().and(dimensions.pop()).map_or(1, |last| last.len);
            chunks = Strings::of_width(array, width as usize, text_of);
        }
        let sample = number.map(|number| number.sample);
        Ok(Arc::new(Variable {
            data_type: sample.map_or(DataType::Text, DataType::Number),
            fill: attributes
                .fill_value()
                .or(sample.map(default_fill))
                .unwrap_or(Nodata::Integer(0)),
            source: Arc::clone(source),
            options: options.clone(),
            path,
            dimensions,
            attributes,
            chunk_shape,
            chunks,
        }))
    }
}

/// What the library writes to the unwritten parts of a variable that has no `_FillValue`.
fn default_fill(sample: SampleType) -> Nodata {
    let max = (1_i128 << (8 * sample.bytes() - usize::from(sample.is_signed_integer()))) - 1;
    match sample {
        SampleType::F32 | SampleType::F64 => Nodata::Float(DEFAULT_FLOAT_FILL),
        SampleType::I64 => Nodata::Integer(1 - max),
        SampleType::U64 => Nodata::Integer(max - 1),
        _ => Nodata::Integer(if sample.is_signed_integer() { -max } else { max }),
    }
}
