//! Reads chosen leaves of a nested Parquet file row by row, without building each row as a tree.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, Repetition};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::Type;

use super::values::{LeafReader, leaf_reader};
use super::{damaged, guard};
use crate::error::Result;
use crate::read::meter::Meter;
use crate::{Records, Value, VectorError};

/// One step on the way from a row to a leaf column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathStep {
    /// Into the member of a struct.
    Member(String),
    /// Into the elements of a list.
    List,
}

/// A Parquet file whose footer has been checked.
pub struct ParquetRows {
    bytes: Bytes,
    file: SerializedFileReader<Bytes>,
    meter: Rc<Meter>,
    /// The path of each leaf column.
    pub paths: Vec<Vec<PathStep>>,
}

/// The chosen leaves of one row.
pub struct NestedRow<'a> {
    batches: &'a [Batch],
    index: usize,
}

/// Some whole rows of one leaf.
#[derive(Default)]
struct Batch {
    cells: Vec<Cell>,
    text: String,
    /// Each cell's repetition level. Empty if the leaf is in no list.
    repetitions: Vec<i16>,
    /// The first cell of each row, and then the end of the last.
    starts: Vec<usize>,
}

enum Cell {
    Plain(Value<'static>),
    Text(Range<usize>),
}

impl ParquetRows {
    /// Parses the footer. Memory is counted with that of `records`.
    pub fn open(bytes: Bytes, records: &Records) -> Result<Self> {
        let meter = Rc::clone(records.meter());
        guard::check_footer(&bytes, meter.root_depth())?;
        let file = tilery_config::without_panics(|| SerializedFileReader::new(bytes.clone()));
        let file = file.ok_or_else(|| damaged("its footer does not decode"))??;
        let mut paths = Vec::new();
        for field in file.metadata().file_metadata().schema().get_fields() {
            add_paths(field, &mut vec![PathStep::Member(field.name().into())], &mut paths, &meter)?;
        }
        if paths.len() != file.metadata().file_metadata().schema_descr().num_columns() {
            return Err(damaged("its schema has a group with no columns"));
        }
        Ok(Self { bytes, file, meter, paths })
    }

    /// The number of rows that the footer claims.
    pub fn row_count(&self) -> usize {
        let groups = self.file.metadata().row_groups().iter();
        groups.fold(0, |rows, group| rows.saturating_add(group.num_rows() as usize))
    }

    /// Calls `visit` with each row. `leaves` are indices of [`Self::paths`].
    pub fn for_each<E: From<VectorError>>(
        &self,
        leaves: &[usize],
        mut visit: impl FnMut(&NestedRow<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut read_group = |group| -> Result<(), E> {
            let group = self.file.get_row_group(group).map_err(VectorError::from)?;
            let pages = guard::check_leaves(&self.bytes, &*group, leaves, &self.meter)?;
            let readers = leaves.iter().map(|&leaf| leaf_reader(&*group, leaf));
            let mut readers = readers.collect::<Result<Vec<_>>>()?;
            let mut batches: Vec<_> = leaves.iter().map(|_| Batch::default()).collect();
            while let rows @ 1.. = self.advance(&mut readers, &mut batches, pages)? {
                (0..rows).try_for_each(|index| visit(&NestedRow { batches: &batches, index }))?;
            }
            Ok(())
        };
        // The decoders panic on some damage.
        tilery_config::without_panics(|| {
            (0..self.file.num_row_groups()).try_for_each(&mut read_group)
        })
        .unwrap_or_else(|| Err(damaged("a page does not decode").into()))
    }

    /// Reads the next batch of every leaf, and returns its number of rows.
    fn advance(
        &self,
        readers: &mut [LeafReader],
        batches: &mut [Batch],
        mut bytes: usize,
    ) -> Result<usize> {
        for (read, batch) in readers.iter_mut().zip(&mut *batches) {
            let Batch { cells, text, repetitions, starts } = batch;
            cells.clear();
            text.clear();
            let mut put = |value: Value<'_>| {
                cells.push(match value {
                    Value::Null => Cell::Plain(Value::Null),
                    Value::Boolean(value) => Cell::Plain(Value::Boolean(value)),
                    Value::Integer(value) => Cell::Plain(Value::Integer(value)),
                    Value::Real(value) => Cell::Plain(Value::Real(value)),
                    Value::Text(value) => {
                        // A dictionary's one long string may be in every row.
                        self.meter.cover(bytes + text.len() + value.len())?;
                        text.push_str(value);
                        Cell::Text(text.len() - value.len()..text.len())
                    }
                });
                Ok(())
            };
            read(&mut put, repetitions)?;
            bytes += text.len() + cells.len() * size_of::<Cell>();
            self.meter.cover(bytes)?;
            let begins_row = |&cell: &usize| repetitions.get(cell).is_none_or(|&level| level == 0);
            starts.clear();
            starts.extend((0..cells.len()).filter(begins_row).chain([cells.len()]));
        }
        let mut counts = batches.iter().map(|batch| batch.starts.len() - 1);
        let rows = counts.next().unwrap_or(0);
        if counts.all(|count| count == rows) {
            Ok(rows)
        } else {
            Err(damaged("its columns differ in their number of rows"))
        }
    }
}

impl NestedRow<'_> {
    /// The entries of the chosen leaf at an index. Each comes with the depth of the list that it
    /// continues, which is 0 for the first. A leaf that is in no list has one entry.
    pub fn entries(&self, leaf: usize) -> impl Iterator<Item = (usize, Value<'_>)> {
        let Batch { cells, text, repetitions, starts } = &self.batches[leaf];
        (starts[self.index]..starts[self.index + 1]).map(|cell| {
            let value = match &cells[cell] {
                Cell::Plain(value) => *value,
                Cell::Text(range) => Value::Text(&text[range.clone()]),
            };
            (repetitions.get(cell).map_or(0, |&level| level as usize), value)
        })
    }

    /// The first entry of the chosen leaf at an index.
    pub fn value(&self, leaf: usize) -> Value<'_> {
        self.entries(leaf).next().map_or(Value::Null, |(_, value)| value)
    }
}

/// Adds the paths of the leaves at or below a node, to which `path` leads.
fn add_paths(
    node: &Type,
    path: &mut Vec<PathStep>,
    paths: &mut Vec<Vec<PathStep>>,
    meter: &Meter,
) -> Result<()> {
    let (info, depth) = (node.get_basic_info(), path.len());
    let is_repeated = info.has_repetition() && info.repetition() == Repetition::REPEATED;
    path.extend(is_repeated.then_some(PathStep::List));
    if node.is_primitive() {
        let name = |step: &PathStep| if let PathStep::Member(name) = step { name.len() } else { 0 };
        meter.spend(size_of_val(&path[..]) + path.iter().map(name).sum::<usize>())?;
        paths.push(path.clone());
    } else {
        // A list is written as a group, a repeated group and an element, whose names mean nothing.
        let is_wrapper = node.get_fields().len() == 1
            && (info.converted_type() == ConvertedType::LIST || is_repeated);
        for child in node.get_fields() {
            path.extend((!is_wrapper).then(|| PathStep::Member(child.name().into())));
            add_paths(child, path, paths, meter)?;
            path.truncate(depth + usize::from(is_repeated));
        }
    }
    path.truncate(depth);
    Ok(())
}
