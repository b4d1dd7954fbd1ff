//! The statistics of a vector layer's fields.

use std::cmp::Reverse;

use serde::Serialize;
use tilery_vector::{Column, Field, Value};

use crate::Error;
use crate::analysis::ordered::Ordered;
use crate::band_statistics::BandStatistics;
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource, numbers, texts};

const COMMONEST: usize = 20;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub(crate) struct FieldStatistics {
    #[serde(rename = "type")]
    pub(super) kind: &'static str,
    pub(super) null_count: usize,
    #[serde(flatten)]
    pub(super) summary: Summary,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[schema(as = FieldSummary)]
pub(super) enum Summary {
    Numbers(Box<BandStatistics>),
    /// For strings. `top` has the commonest values, with their counts.
    Texts {
        count: usize,
        unique: usize,
        #[schema(value_type = HashMap<String, usize>)]
        top: Ordered<usize>,
    },
}

/// Measures every field, or those in `attribute` or `fields`, over the features that pass `filter`.
pub(crate) fn measure_fields(
    vectors: &VectorSource,
    parameters: &Parameters,
    bins: usize,
) -> Result<Ordered<FieldStatistics>, Error> {
    let (selected, count) = (FilterMask::new(parameters, vectors)?, vectors.shapes.len());
    let listed = vectors.schema().shown_fields(parameters)?.of(vectors).fields;
    let attribute = vectors.schema().attribute(parameters)?;
    let fields = attribute
        .and_then(|column| vectors.columns().nth(column.index))
        .map_or(listed, |field| vec![field]);
    let of_field = |field: &Field| {
        let summary = if matches!(field.column, Column::Integer(_) | Column::Real(_)) {
            let values: Vec<_> = selected.among(numbers(field, count)).collect();
            Summary::Numbers(Box::new(BandStatistics::of(&values, bins)))
        } else {
            of_texts(selected.among(texts(field)).flatten())
        };
        let nulls = selected.among(0..count).filter(|&feature| field.value(feature) == Value::Null);
        (
            field.name.clone(),
            FieldStatistics { kind: field.field_type().name(), null_count: nulls.count(), summary },
        )
    };
    Ok(Ordered(fields.into_iter().map(of_field).collect()))
}

fn of_texts<'a>(texts: impl Iterator<Item = &'a str>) -> Summary {
    let mut counts = foldhash::HashMap::<_, usize>::default();
    texts.for_each(|text| *counts.entry(text).or_default() += 1);
    let (count, unique) = (counts.values().sum(), counts.len());
    Summary::Texts { count, unique, top: Ordered(commonest(Vec::from_iter(counts))) }
}

/// The strings with the highest counts. Ties go by the strings' order.
pub(super) fn commonest(mut counts: Vec<(&str, usize)>) -> Vec<(String, usize)> {
    counts.sort_unstable_by_key(|&(text, count)| (Reverse(count), text));
    counts.iter().take(COMMONEST).map(|&(text, count)| (text.into(), count)).collect()
}
