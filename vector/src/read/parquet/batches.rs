//! One leaf column of a row group, some whole rows at a time.

use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::DataType;
use parquet::file::reader::RowGroupReader;

use crate::error::Result;

const BATCH_ROWS: usize = 1024;

pub(super) struct Batches<T: DataType> {
    reader: ColumnReaderImpl<T>,
    most_defined: i16,
    length: usize,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    pub values: Vec<T::T>,
}

/// A place in a column, which holds a value, a null or an empty list.
pub(super) struct Slot {
    /// How many of the optional and repeated levels above it are present.
    pub definition: i16,
    /// The level of the list that it continues; zero starts a row.
    pub repetition: i16,
    /// Its index among the batch's values.
    pub value: Option<usize>,
}

impl<T: DataType> Batches<T> {
    /// The leaf must have this physical type.
    pub(super) fn new(group: &dyn RowGroupReader, leaf: usize) -> Result<Self> {
        Ok(Self {
            reader: get_typed_column_reader(group.get_column_reader(leaf)?),
            most_defined: group.metadata().column(leaf).column_descr().max_def_level(),
            length: 0,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            values: Vec::new(),
        })
    }

    /// Whether there was another batch.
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
            let value = if definition == self.most_defined { values.next() } else { None };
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
