//! Builds an indexed file from one or more vector files, in bounded memory.

use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use tilery_config::Limits;

use super::background::write_behind;
use super::chunks::{ChunkWriter, Segment, Slot, constant};
use super::layout::{Metadata, StoredField};
use super::sorter::{Part, Sorter};
use crate::error::{Result, invalid, quoted};
use crate::read::Stream;
use crate::{FieldType, ReadOptions, Table, Value, VectorError};

/// A source is read in parts that take this fraction of its size, or of the memory budget, within these limits.
const PARTS_PER_SOURCE: usize = 16;
const PART_BYTES: [usize; 2] = [64 << 10, 32 << 20];
const PARTS_PER_RUN: usize = 4;
/// Each tier has at most this fraction of the features of the one before.
const TIER_RATIO: usize = 8;
/// The last tier has at most this many features, which is about what one vector tile holds.
const MAX_TOP_FEATURES: usize = 32_000;
const MAX_NOTES: usize = 32;

/// One of the files of an [`Import`].
#[derive(Debug)]
pub struct ImportedFile<'a> {
    path: &'a Path,
    is_private: bool,
    /// The file's path within a data set of several.
    name: Option<&'a str>,
}

impl<'a> ImportedFile<'a> {
    /// A layer's only file. If it `is_private`, no other program changes it, so it is mapped with no copy.
    pub fn alone(path: &'a Path, is_private: bool) -> Self {
        Self { path, is_private, name: None }
    }

    /// One file of a data set, in which its path is `name`.
    pub fn among_others(path: &'a Path, is_private: bool, name: &'a str) -> Self {
        Self { path, is_private, name: Some(name) }
    }

    /// The fields that Hive's partitioning puts in the names of folders, as in `year=2020/part-0.parquet`.
    fn partitions(&self) -> Vec<(String, Option<String>)> {
        const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
        let folders =
            self.name.and_then(|name| name.rsplit_once('/')).map_or("", |(folders, _)| folders);
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = folders.split('/').filter_map(|folder| folder.split_once('='));
        let named = pairs.filter(|(name, _)| !name.is_empty());
        named
            .map(|(name, value)| (decoded(name), (value != NULL).then(|| decoded(value))))
            .collect()
    }
}

/// An indexed file in the making. Its work goes to unnamed files, which vanish if it is dropped or killed.
pub struct Import {
    stream: Rc<Stream>,
    /// The first file's table, with no rows.
    first: Option<Table>,
    fields: Vec<StoredField>,
    ids: Option<StoredField>,
    notes: Vec<String>,
    segments: Vec<Segment>,
}

impl Import {
    /// Starts an import of files of `source_bytes` in all, which works in `folder`.
    pub fn new(folder: &Path, source_bytes: u64, limits: &Limits) -> Result<Self> {
        let part_bytes = ((source_bytes as usize).min(limits.max_vector_memory) / PARTS_PER_SOURCE)
            .clamp(PART_BYTES[0], PART_BYTES[1]);
        let sorter = Sorter::new(folder, PARTS_PER_RUN * part_bytes)?;
        let (first, fields, ids, notes, segments) = Default::default();
        Ok(Self {
            stream: Stream::new(sorter, folder, part_bytes),
            first,
            fields,
            ids,
            notes,
            segments,
        })
    }

    /// Reads a file. Its features follow those of the files before it, and its fields join theirs by name.
    pub fn add(&mut self, file: &ImportedFile<'_>, options: &ReadOptions) -> Result<()> {
        let first_position = self.stream.sorter.borrow().totals.features;
        let mut table =
            Table::read_into(file.path, options, Some((&self.stream, file.is_private)))?;
        // A small file, or one of a format that is not read in parts, is still all in the table.
        let (id_slot, field_slots) = if let Some(slots) = self.stream.slots.take() {
            slots
        } else {
            let shapes = Arc::new(std::mem::take(&mut table.shapes));
            let columns = table.fields.iter().map(|field| Some(&field.column)).collect();
            self.stream.sorter.borrow_mut().push(&Part {
                shapes,
                crs: &table.crs,
                ids: &table.ids,
                columns,
            })?;
            (0, (1..=table.fields.len()).collect())
        };
        if let Some(first) = self.first.as_ref().filter(|first| first.crs != table.crs) {
            let [found, expected] = [&table.crs, &first.crs].map(|crs| quoted(crs.definition()));
            return Err(invalid!("its CRS is {found}, but the first file's is {expected}"));
        }
        let mut slots = vec![Slot::Value(id_slot)];
        for (field, slot) in table.fields.iter().zip(field_slots) {
            self.add_field(StoredField::of(field), Slot::Value(slot), &mut slots);
        }
        let is_new = |(name, _): &(String, _)| table.fields.iter().all(|field| field.name != *name);
        for (name, text) in file.partitions().into_iter().filter(is_new) {
            let is_integer =
                text.as_deref().is_none_or(|text| matches!(constant(text), Value::Integer(_)));
            let field_type = if is_integer { FieldType::Integer } else { FieldType::Text };
            let field = StoredField { name, field_type, has_numeric_reading: false };
            self.add_field(field, text.map_or(Slot::Absent, Slot::Constant), &mut slots);
        }
        options
            .limits
            .max_fields()
            .check(self.fields.len(), format_args!("found {} fields", self.fields.len()))?;
        self.segments.push(Segment { first_position, slots });
        let named =
            |note: String| file.name.map_or_else(|| note.clone(), |name| format!("{name}: {note}"));
        self.notes.extend(
            table.notes.drain(..).map(named).take(MAX_NOTES.saturating_sub(self.notes.len())),
        );
        // The ids of different files may be equal, so the features of several are numbered.
        self.ids = table.ids.column().filter(|_| file.name.is_none()).map(StoredField::of);
        (table.fields, table.ids) = Default::default();
        self.first.get_or_insert(table);
        options.lease.shrink_to(0);
        Ok(())
    }

    /// Adds a field, or widens the one of its name, and records its slot.
    fn add_field(&mut self, field: StoredField, slot: Slot, slots: &mut Vec<Slot>) {
        let index = self
            .fields
            .iter()
            .position(|known| known.name == field.name)
            .unwrap_or(self.fields.len());
        if let Some(known) = self.fields.get_mut(index) {
            let mut types = [known.field_type, field.field_type];
            types.sort_by_key(|&field_type| field_type as u8);
            let loses_digits = types == [FieldType::Integer, FieldType::Real]
                && self.stream.sorter.borrow().totals.has_long_integer;
            let is_numeric = |field: &StoredField| {
                field.field_type != FieldType::Text || field.has_numeric_reading
            };
            known.has_numeric_reading = is_numeric(known) && is_numeric(&field);
            known.field_type = if loses_digits { FieldType::Text } else { types[1] };
        } else {
            self.fields.push(field);
        }
        slots.resize(slots.len().max(index + 2), Slot::Absent);
        slots[index + 1] = slot;
    }

    /// Writes the indexed file. `identity` is what [`super::IndexedFile::open`] must be given.
    pub fn finish(mut self, out: &mut (dyn Write + Send), identity: &str) -> Result<()> {
        let table =
            self.first.ok_or_else(|| VectorError::NoFeatures("there are no files".into()))?;
        let stream =
            Rc::into_inner(self.stream).ok_or_else(|| invalid!("a file is still being read"))?;
        let sorter = stream.sorter.into_inner();
        let totals = &sorter.totals;
        self.segments
            .iter_mut()
            .for_each(|segment| segment.slots.resize(1 + self.fields.len(), Slot::Absent));
        let metadata = Metadata {
            identity: identity.into(),
            crs: table.crs.definition().into(),
            probe: totals.probe,
            format: table.format,
            table: table.name,
            notes: self.notes,
            fields: self.fields,
            ids: self.ids,
            feature_count: totals.features,
            vertex_count: totals.vertices,
            geometry_types: totals.geometry_types,
            extent: totals.extent.bounds().map(|all| [all.west, all.south, all.east, all.north]),
            tiers: tier_ranks(&totals.ranks),
        };
        let write = |out: &mut dyn Write| {
            let mut writer = ChunkWriter::new(out, (&metadata, &table.crs), &self.segments);
            sorter.merge(|record| writer.push(record))?;
            writer.finish()
        };
        write_behind(out, write).map_err(VectorError::of_write)
    }
}

/// The lowest rank of each tier, given the number of features of each rank.
fn tier_ranks(counts: &[usize]) -> Vec<u8> {
    let count_from = |rank: u8| counts[rank.into()..].iter().sum::<usize>();
    let next = |&rank: &u8| {
        let count = Some(count_from(rank)).filter(|&count| count > MAX_TOP_FEATURES)?;
        (rank..=u8::MAX).find(|&next| count_from(next) <= count / TIER_RATIO)
    };
    std::iter::successors(Some(0), next).collect()
}
