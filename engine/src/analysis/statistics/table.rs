//! The statistics of a table's fields, in memory that does not grow with the number of features.

use std::hash::BuildHasher;

use parking_lot::Mutex;
use tilery_overlay::Cancel;
use tilery_vector::{Column, Field, Value};

use super::PERCENTILE_SAMPLES;
use super::fields::{FieldStatistics, Summary, commonest};
use crate::Error;
use crate::analysis::ordered::Ordered;
use crate::band_statistics::Tally;
use crate::params::Parameters;
use crate::source::{Batch, FeatureTable, Scan, numbers, texts};

/// One pass over a field of strings counts those that fit in this many bytes.
const MAX_COUNTED_BYTES: usize = 256 << 20;
/// What counting a string takes besides its characters.
const ENTRY_BYTES: usize = 64;

/// Takes a batch, and its values of the field that is measured.
type FieldVisitor<'a> = dyn Fn(&Batch, &Field) -> Result<(), Error> + Sync + 'a;
/// Passes each batch of one field to a visitor.
type FieldScan<'a> = dyn Fn(&FieldVisitor<'_>) -> Result<(), Error> + 'a;

/// Measures every field, or those in `attribute` or `fields`, over the features that pass `filter`. Blocks.
pub(super) fn measure_table(
    (table, cancel): (&dyn FeatureTable, &Cancel),
    parameters: &Parameters,
    bins: usize,
) -> Result<Ordered<FieldStatistics>, Error> {
    let (sample, mut measured) = (table.sample(), Vec::new());
    let schema = sample.schema();
    let (filter, listed) = (schema.filter(parameters)?, schema.shown_fields(parameters)?);
    let attribute = schema.attribute(parameters)?.map(|column| vec![column.index]);
    for column in attribute.unwrap_or_else(|| listed.indices(sample)) {
        let Some(field) = sample.columns().nth(column) else { continue };
        let scan = Scan { cancel: cancel.clone(), ..Scan::of_columns([column], filter.clone()) };
        let each_batch = |visit: &FieldVisitor<'_>| {
            table.scan(&scan, &|batch| {
                batch.vectors.columns().nth(column).map_or(Ok(()), |field| visit(&batch, field))
            })
        };
        let (summary, null_count) = match field.column {
            Column::Integer(_) | Column::Real(_) => of_numbers(&each_batch, bins)?,
            _ => of_texts(&each_batch)?,
        };
        let kind = field.field_type().name();
        measured.push((field.name.clone(), FieldStatistics { kind, null_count, summary }));
    }
    Ok(Ordered(measured))
}

fn null_count(batch: &Batch, field: &Field) -> usize {
    batch.passing.among(0..batch.len()).filter(|&row| field.value(row) == Value::Null).count()
}

fn of_numbers(each_batch: &FieldScan<'_>, bins: usize) -> Result<(Summary, usize), Error> {
    let finite = |batch: &Batch, field: &Field| -> Vec<_> {
        batch.passing.among(numbers(field, batch.len())).filter(|value| value.is_finite()).collect()
    };
    let totals = Mutex::new((Tally::new(PERCENTILE_SAMPLES), 0));
    each_batch(&|batch, field| {
        let (values, (tally, nulls)) = (finite(batch, field), &mut *totals.lock());
        tally.add(&values, values.len());
        *nulls += null_count(batch, field);
        Ok(())
    })?;
    let (tally, nulls) = totals.into_inner();
    let statistics = Mutex::new(tally.finish_field());
    if bins > 0 {
        statistics.lock().start_histogram(bins);
        each_batch(&|batch, field| {
            statistics.lock().add_to_histogram(&finite(batch, field));
            Ok(())
        })?;
    }
    Ok((Summary::Numbers(Box::new(statistics.into_inner())), nulls))
}

/// Counts strings exactly. Each pass takes a range of their hashes, which is halved while they do not fit.
fn of_texts(each_batch: &FieldScan<'_>) -> Result<(Summary, usize), Error> {
    struct Pass {
        last_hash: u64,
        counts: foldhash::HashMap<Box<str>, usize>,
        bytes: usize,
        nulls: usize,
    }
    let hasher = foldhash::quality::RandomState::default();
    let (mut count, mut unique, mut top, mut first_hash) = (0, 0, Vec::new(), 0);
    loop {
        let (counts, bytes, nulls) = Default::default();
        let pass = Mutex::new(Pass { last_hash: u64::MAX, counts, bytes, nulls });
        each_batch(&|batch, field| {
            let Pass { last_hash, counts, bytes, nulls } = &mut *pass.lock();
            *nulls += null_count(batch, field);
            for text in batch.passing.among(texts(field)).flatten() {
                if let Some(count) = counts.get_mut(text) {
                    *count += 1;
                } else if (first_hash..=*last_hash).contains(&hasher.hash_one(text)) {
                    counts.insert(text.into(), 1);
                    *bytes += text.len() + ENTRY_BYTES;
                }
            }
            while *bytes > MAX_COUNTED_BYTES && counts.len() > 1 && *last_hash > first_hash {
                *last_hash = first_hash.midpoint(*last_hash);
                counts.retain(|text, _| hasher.hash_one(&**text) <= *last_hash);
                *bytes = counts.keys().map(|text| text.len() + ENTRY_BYTES).sum();
            }
            Ok(())
        })?;
        let Pass { last_hash, counts, nulls, .. } = pass.into_inner();
        (count, unique) = (count + counts.values().sum::<usize>(), unique + counts.len());
        let earlier = top.iter().map(|(text, count): &(String, usize)| (&**text, *count));
        top = commonest(
            counts.iter().map(|(text, &count)| (&**text, count)).chain(earlier).collect(),
        );
        let Some(next) = last_hash.checked_add(1) else {
            return Ok((Summary::Texts { count, unique, top: Ordered(top) }, nulls));
        };
        first_hash = next;
    }
}
