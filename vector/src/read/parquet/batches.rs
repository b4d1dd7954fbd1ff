//! One leaf column of a row group, some whole rows at a time.

use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::DataType;
use parquet::file::reader::RowGroupReader;

use crate::error::Result;

const BATCH_ROWS: usize = 1024;

pub(super) struct Batches<T: DataType> {
    reader: ColumnReaderImpl<T>,
    max_definition: i16,
    length: usize,
    definitions: Vec<i16>,
    /// Empty for a column that has no lists.
    pub repetitions: Vec<i16>,
    pub values: Vec<T::T>,
}

/// An entry of a column: a value, a null or an empty list.
pub(super) struct Slot {
    /// The definition level: how many of the optional and repeated levels above the entry are present.
    pub definition: i16,
    /// The repetition level: which list the entry continues. Zero starts a row.
    pub repetition: i16,
    /// The index among the batch's values; `None` for a null or an empty list.
    pub value: Option<usize>,
}

impl<T: DataType> Batches<T> {
    /// Starts reading a leaf column, which must have the physical type `T`.
    pub(super) fn new(group: &dyn RowGroupReader, leaf: usize) -> Result<Self> {
        Ok(Self {
            reader: get_typed_column_reader(group.get_column_reader(leaf)?),
            max_definition: group.metadata().column(leaf).column_descr().max_def_level(),
            length: 0,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            values: Vec::new(),
        })
    }

    /// Reads the next batch, or returns false at the end.
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.definitions.clear();
        self.repetitions.clear();
        self.values.clear();
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        (.., self.length) =
            self.reader.read_records(BATCH_ROWS, definitions, repetitions, &mut self.values)?;
        Ok(self.length > 0)
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        let mut values = 0..self.values.len();
        (0..self.length).map(move |index| {
            let definition = self.definitions.get(index).copied().unwrap_or(0);
            let repetition = self.repetitions.get(index).copied().unwrap_or(0);
            let value = if definition == self.max_definition { values.next() } else { None };
            Slot { definition, repetition, value }
        })
    }

    /// Calls `row` with each value of a column that has no lists.
    pub(super) fn for_each(
        mut self,
        mut row: impl FnMut(Option<&T::T>) -> Result<()>,
    ) -> Result<()> {
        while self.advance()? {
            self.slots().try_for_each(|slot| row(slot.value.map(|index| &self.values[index])))?;
        }
        Ok(())
    }
}
