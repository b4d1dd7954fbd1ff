//! Cuts sorted records into chunks, and writes each with its index, levels of detail and columns.

use std::io;
use std::sync::Arc;

use bytemuck::{Zeroable, cast_slice};
use tilery_geo::{Bounds, Crs};

use super::layout::{ChunkEntry, Flags, LEVELS, Metadata, Row, SAMPLE_LIST, STEPS, section};
use super::output::Output;
use super::record::{Record, StoredValue};
use super::sections::{write_column, write_shapes};
use crate::plane::bounds_of;
use crate::read::push_value;
use crate::{Column, Shapes, Simplifier, Value, project};

const MAX_ROWS: usize = 1024;
/// A chunk of large features has fewer rows, so that it stays within about this many bytes.
const MAX_BYTES: usize = 1 << 20;
/// A chunk's cell has two to this power parts, and the best feature of each is in the next tier too.
const PART_BITS: u32 = 4;
/// Paths with fewer points than this on average gain too little from levels of detail.
const MIN_POINTS_TO_SIMPLIFY: usize = 16;
/// The sample has up to this many features.
const SAMPLE_FEATURES: usize = 256;

/// Where a field's values are in the records of one source file.
#[derive(Clone, Debug)]
pub(super) enum Slot {
    /// At this index among the record's values.
    Value(usize),
    /// It is the same for all the file's features, as a folder's name gives it.
    Constant(String),
    Absent,
}

/// The records of one source file.
#[derive(Debug)]
pub(super) struct Segment {
    pub(super) first_position: usize,
    /// The slot of the ids, and then those of the fields.
    pub(super) slots: Vec<Slot>,
}

/// The records of one list that are not yet in a chunk.
#[derive(Default)]
struct Pending {
    records: Vec<Record>,
    bytes: usize,
    /// The last key of the previous chunk.
    previous_key: Option<u64>,
}

impl Pending {
    /// Takes the records in the largest cell of the curve that holds the first one, and neither the
    /// previous chunk's nor, if the records are too many, the last one. Also returns the cell's size in bits.
    fn cut(&mut self) -> (Vec<Record>, u32) {
        let (first, is_full) = (self.records[0].header.key, self.is_full());
        let last = self.records.last().map(|record| record.header.key).filter(|_| is_full);
        let differing = |other: u64| (first ^ other).checked_ilog2().unwrap_or(0);
        let bits =
            self.previous_key.into_iter().chain(last).map(differing).min().unwrap_or(u64::BITS);
        let is_inside =
            |record: &Record| (record.header.key ^ first).checked_shr(bits).unwrap_or(0) == 0;
        let count =
            self.records.partition_point(is_inside).min(self.records.len() - usize::from(is_full));
        let chunk: Vec<_> = self.records.drain(..count).collect();
        self.bytes -= chunk.iter().map(|record| record.body.len()).sum::<usize>();
        self.previous_key = chunk.last().map(|record| record.header.key);
        (chunk, bits)
    }

    fn is_full(&self) -> bool {
        self.records.len() > MAX_ROWS || (self.bytes > MAX_BYTES && self.records.len() > 1)
    }
}

pub(super) struct ChunkWriter<'a> {
    output: Output<'a>,
    metadata: &'a Metadata,
    crs: &'a Crs,
    segments: &'a [Segment],
    tiers: Vec<Pending>,
    sample: Vec<Record>,
}

impl<'a> ChunkWriter<'a> {
    pub(super) fn new(
        out: &'a mut dyn io::Write,
        (metadata, crs): (&'a Metadata, &'a Crs),
        segments: &'a [Segment],
    ) -> Self {
        let output = Output::new(out, section::FIRST_FIELD + metadata.fields.len());
        let tiers = metadata.tiers.iter().map(|_| Pending::default()).collect();
        Self { output, metadata, crs, segments, tiers, sample: Vec::new() }
    }

    /// Adds the next record in the order of the curve.
    pub(super) fn push(&mut self, record: Record) -> io::Result<()> {
        let step = self.metadata.feature_count.div_ceil(SAMPLE_FEATURES);
        if (record.header.position as usize).is_multiple_of(step) {
            self.sample.push(record.clone());
            if self.sample.iter().map(|record| record.body.len()).sum::<usize>() > MAX_BYTES {
                self.write_sample()?;
            }
        }
        self.push_to(0, record)
    }

    fn push_to(&mut self, tier: usize, record: Record) -> io::Result<()> {
        self.tiers[tier].bytes += record.body.len();
        self.tiers[tier].records.push(record);
        while self.tiers[tier].is_full() {
            self.write_next(tier)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        for tier in 0..self.tiers.len() {
            while !self.tiers[tier].records.is_empty() {
                self.write_next(tier)?;
            }
        }
        self.write_sample()?;
        self.output.finish(self.metadata)
    }

    fn write_sample(&mut self) -> io::Result<()> {
        let records = std::mem::take(&mut self.sample);
        if records.is_empty() { Ok(()) } else { self.write_chunk(&records, SAMPLE_LIST) }
    }

    /// Writes a tier's next chunk, and passes its features of high rank on to the next tier.
    fn write_next(&mut self, tier: usize) -> io::Result<()> {
        let (mut records, bits) = self.tiers[tier].cut();
        let part = |record: &Record| record.header.key >> bits.saturating_sub(PART_BITS);
        for records in records.chunk_by_mut(|a, b| part(a) == part(b)) {
            let score = |record: &Record| (record.header.rank, record.header.position);
            let located =
                records.iter().filter(|record| record.header.flags.has(Flags::HAS_GEOMETRY));
            let best = located.map(score).max();
            for record in records {
                record.header.flags =
                    record.header.flags.with(Flags::IS_BEST, Some(score(record)) == best);
            }
        }
        self.write_chunk(&records, tier as u8)?;
        let Some(&min_rank) = self.metadata.tiers.get(tier + 1) else { return Ok(()) };
        records.retain(|Record { header, .. }| {
            header.rank >= min_rank || header.flags.has(Flags::IS_BEST)
        });
        records.into_iter().try_for_each(|record| self.push_to(tier + 1, record))
    }

    fn write_chunk(&mut self, records: &[Record], list: u8) -> io::Result<()> {
        let (shapes, columns, is_number) = self.decode(records);
        let (mut entry, rows) = index_of(records);
        self.output.section(|out| out.extend_from_slice(cast_slice(&rows)))?;
        self.output.section(|out| write_shapes(out, &shapes))?;
        let levels = if list == SAMPLE_LIST { Vec::new() } else { levels_of(shapes, self.crs) };
        for level in 0..LEVELS {
            entry.tolerances[level] = levels.get(level).map_or(0.0, |level| level.0);
            self.output.section(|out| {
                levels.get(level).iter().for_each(|level| write_shapes(out, &level.1));
            })?;
        }
        for (index, column) in columns.iter().enumerate() {
            let is_number = if index == 0 { &is_number[..] } else { &[] };
            self.output.section(|out| {
                column.iter().for_each(|column| write_column(out, column, is_number));
            })?;
        }
        self.output.chunks.push(ChunkEntry { list, ..entry });
        Ok(())
    }

    /// The records' geometry, their column of ids if any and those of the fields, and which ids are numbers.
    fn decode(&self, records: &[Record]) -> (Shapes, Vec<Option<Column>>, Vec<bool>) {
        let Metadata { ids, fields, .. } = self.metadata;
        let stored = std::iter::once(ids.as_ref()).chain(fields.iter().map(Some));
        let mut columns: Vec<_> = stored.map(|field| Some(field?.empty().column)).collect();
        let (mut shapes, mut values, mut is_number) = (Shapes::default(), Vec::new(), Vec::new());
        for record in records {
            record.decode(&mut shapes, &mut values);
            let starts_before =
                |segment: &Segment| segment.first_position <= record.header.position as usize;
            let slots = &self.segments[self.segments.partition_point(starts_before) - 1].slots;
            for (index, (column, slot)) in columns.iter_mut().zip(slots).enumerate() {
                let value = match slot {
                    Slot::Value(index) => {
                        values.get(*index).copied().unwrap_or((Value::Null, None))
                    }
                    Slot::Constant(text) => (constant(text), None),
                    Slot::Absent => (Value::Null, None),
                };
                is_number.extend((index == 0).then_some(matches!(value.0, Value::Integer(_))));
                column.iter_mut().for_each(|column| push(column, value));
            }
        }
        (shapes, columns, is_number)
    }
}

/// The value of a [`Slot::Constant`]: an integer if that would be spelt the same, or else a string.
pub(super) fn constant(text: &str) -> Value<'_> {
    let integer = text.parse().ok().filter(|integer: &i64| integer.to_string() == text);
    integer.map_or(Value::Text(text), Value::Integer)
}

/// Appends a value to a column, whose type is at least as wide.
fn push(column: &mut Column, (value, number): StoredValue<'_>) {
    if !push_value(column, value) {
        column.resize(column.len() + 1);
    }
    if let Column::Text(texts) = column
        && let Some(mut numbers) = texts.numbers.take()
    {
        let parsed = || texts.get(numbers.len())?.parse().ok();
        numbers.push(number.or_else(parsed).unwrap_or(f64::NAN));
        texts.numbers = Some(numbers);
    }
}

/// A chunk's entry and its rows.
fn index_of(records: &[Record]) -> (ChunkEntry, Vec<Row>) {
    let headers = || records.iter().map(|record| &record.header);
    let located = headers().filter(|header| header.flags.has(Flags::HAS_GEOMETRY));
    let corners: Vec<_> = located.flat_map(|header| header.bounds.as_chunks().0).copied().collect();
    let Bounds { west, south, east, north } = bounds_of(&corners);
    let steps = |value: f64, start: f64, end: f64| (value - start) / (end - start) * STEPS;
    let rows = headers().map(|header| {
        let [left, bottom, right, top] = header.bounds;
        let low = [steps(left, west, east), steps(bottom, south, north)].map(f64::floor);
        let high = [steps(right, west, east), steps(top, south, north)].map(f64::ceil);
        Row {
            bounds: [low[0], low[1], high[0], high[1]].map(|steps| steps as u16),
            position: header.position,
            size: (header.size.to_bits().saturating_add(1 << 15) >> 16) as u16,
            rank: header.rank,
            flags: header.flags,
        }
    });
    let rows: Vec<_> = rows.collect();
    let top = (0..rows.len()).max_by_key(|&row| rows[row].position).unwrap_or(0);
    let dimension = rows[0].flags.dimension();
    let shared = dimension.filter(|_| rows.iter().all(|row| row.flags.dimension() == dimension));
    let entry = ChunkEntry {
        bounds: [west, south, east, north],
        size: headers().map(|header| header.size).sum(),
        rows: rows.len() as u32,
        top_position: rows[top].position,
        top_row: top as u16,
        flags: Flags::of_dimension(shared),
        ..ChunkEntry::zeroed()
    };
    (entry, rows)
}

/// Simplified copies of a chunk's geometry in WGS 84, with their tolerances in degrees. Each has at
/// most half the points of the one before.
fn levels_of(shapes: Shapes, crs: &Crs) -> Vec<(f32, Shapes)> {
    /// Tolerances are tried from the chunk's size over two to this power, doubling.
    const FINEST: i32 = 28;
    let mut levels = Vec::new();
    if shapes.points().len() <= MIN_POINTS_TO_SIMPLIFY * shapes.path_kinds().len() {
        return levels;
    }
    let degrees = project(&Arc::new(shapes), crs, &Crs::wgs84());
    let (simplifier, bounds) = (Simplifier::new(&degrees), bounds_of(degrees.points()));
    let size = (bounds.east - bounds.west).max(bounds.north - bounds.south);
    let mut points = degrees.points().len() as f64;
    // The levels divide the way down to the fewest points into equal ratios.
    let fewest = simplifier.count(size).max(1) as f64;
    let ratio = (points / (1.5 * fewest)).powf(1.0 / LEVELS as f64).max(2.0);
    for tolerance in (-FINEST..=0).map(|power| (size * 2_f64.powi(power)) as f32) {
        let count = simplifier.count(tolerance.into()) as f64;
        if levels.len() < LEVELS && tolerance > 0.0 && count <= points / ratio {
            levels.push((tolerance, simplifier.level(&degrees, tolerance.into())));
            points = count;
        }
    }
    levels
}
