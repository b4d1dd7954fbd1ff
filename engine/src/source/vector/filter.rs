//! The parameters that read a vector layer's fields: `filter` and `attribute`.

use std::collections::BTreeSet;
use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_render::{Filter, Kind, RasterBuffer, RasterShape, Stage, apply_stages};
use tilery_vector::{Column, Field, Value};

use super::VectorSource;
use crate::Error;
use crate::params::Parameters;

/// Features that a filter takes through its program together.
const FILTERED_AT_ONCE: usize = 1 << 14;
/// Every whole number up to this is an `f64`.
const LAST_EXACT: u64 = 1 << 53;

/// Which features pass a filter; all, if there is none.
#[derive(Clone, Debug, Default)]
pub struct FilterMask(Option<Arc<[bool]>>);

impl FilterMask {
    pub(crate) fn new(parameters: &Parameters, vectors: &VectorSource) -> Result<Self, Error> {
        Self::passing("filter", parameters.one("filter"), vectors)
    }

    /// `parameter` is the name under which errors are reported.
    pub fn passing(
        parameter: &str,
        filter: Option<&str>,
        vectors: &VectorSource,
    ) -> Result<Self, Error> {
        let Some(text) = filter else { return Ok(Self(None)) };
        let bad = |error| Error::parameter(parameter, error);
        let columns: Vec<_> = vectors.columns().collect();
        let parse = |as_numbers: bool| {
            let kind = |field| {
                if as_numbers && is_numeric(field) { Kind::Number } else { field_kind(field) }
            };
            let kinds: Vec<_> = columns.iter().map(|&field| (&*field.name, kind(field))).collect();
            Filter::parse(text, &kinds, &vectors.limits).map(|filter| (filter, as_numbers))
        };
        // Text that could equally be numbers counts as those if the filter makes no sense otherwise.
        let (filter, as_numbers) =
            parse(false).or_else(|error| parse(true).map_err(|_| bad(error)))?;
        let fields: Vec<_> = filter.fields().iter().map(|&at| columns[at as usize]).collect();
        // Texts compare as their places in one sorted list.
        let all_texts =
            fields.iter().flat_map(|field| texts(field).flatten()).chain(filter.texts());
        let ranks = ranks(all_texts);
        let wide =
            kept_apart(fields.iter().flat_map(|field| magnitudes(field)).chain(filter.wholes()));
        let whole = |own: u64| wide.get(&own).copied().unwrap_or(own as f64);
        let program = filter.compile(|text| ranks[text] as f64, whole).map_err(bad)?;
        let stage = [Stage::Compute(Arc::new(program))];
        let mut passes = Vec::with_capacity(vectors.shapes.len());
        for first in (0..vectors.shapes.len()).step_by(FILTERED_AT_ONCE) {
            let count = FILTERED_AT_ONCE.min(vectors.shapes.len() - first);
            let mut rows = RasterBuffer::new(RasterShape::new(
                (count as u32, 1),
                fields.len() as u32,
                SampleType::F64,
            ));
            let (values, alpha) = rows.parts_mut::<f64>();
            alpha.fill(255);
            for (row, feature) in values.chunks_exact_mut(fields.len()).zip(first..) {
                for (value, field) in row.iter_mut().zip(&fields) {
                    *value = match field.value(feature) {
                        Value::Text(_) if as_numbers && is_numeric(field) => {
                            number_at(field, feature)
                        }
                        Value::Text(text) => ranks[text] as f64,
                        Value::Integer(own) => whole(own.unsigned_abs()).copysign(own as f64),
                        other => number(other),
                    };
                }
            }
            passes.extend(apply_stages(rows, &stage).values::<f32>().iter().map(|&own| own == 1.0));
        }
        Ok(Self(Some(passes.into())))
    }

    pub(crate) fn has(&self, feature: usize) -> bool {
        self.0.as_ref().is_none_or(|passes| passes[feature])
    }

    /// Of one item for each feature, those of the chosen.
    pub(crate) fn among<T>(&self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.enumerate().filter(|(feature, _)| self.has(*feature)).map(|(_, item)| item)
    }

    /// Whether each feature passes, unless all do.
    pub(crate) fn flags(&self) -> Option<Arc<[bool]>> {
        self.0.clone()
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.is_none()
    }
}

/// The field that `attribute` names.
pub(crate) fn attribute<'a>(
    parameters: &Parameters,
    vectors: &'a VectorSource,
) -> Result<Option<&'a Field>, Error> {
    let index = parameters.one("attribute").map(|name| column_index(vectors, "attribute", name));
    Ok(index.transpose()?.and_then(|index| vectors.columns().nth(index)))
}

/// The field or key that a parameter names, among [`VectorSource::columns`].
pub(crate) fn column_index(
    vectors: &VectorSource,
    parameter: &str,
    name: &str,
) -> Result<usize, Error> {
    let key = vectors.key().filter(|key| key.name.eq_ignore_ascii_case(name));
    field_index(vectors, parameter, name)
        .or_else(|error| key.map(|_| vectors.fields.len()).ok_or(error))
}

/// The field that a parameter names: exactly, or else in any case.
pub(crate) fn field_index(
    vectors: &VectorSource,
    parameter: &str,
    name: &str,
) -> Result<usize, Error> {
    let names: Vec<_> = vectors.fields.iter().map(|field| &*field.name).collect();
    let found = (names.iter().position(|&own| own == name))
        .or_else(|| names.iter().position(|own| own.trim().eq_ignore_ascii_case(name)));
    found.ok_or_else(|| {
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        Error::parameter(parameter, format!("there is no field \"{name}\"; the layer has {names}"))
    })
}

pub(crate) fn field_kind(field: &Field) -> Kind {
    match field.column {
        Column::Boolean(_) => Kind::Boolean,
        Column::Integer(_) | Column::Real(_) => Kind::Number,
        Column::Text(_) => Kind::Text,
    }
}

/// Whether it holds numbers, or text that could equally be numbers.
pub(crate) fn is_numeric(field: &Field) -> bool {
    field_kind(field) == Kind::Number || field.numeric_reading().is_some()
}

/// Each of a layer's values, with NaN for null and for text that is no number.
pub(crate) fn numbers(field: &Field, count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(|feature| number_at(field, feature))
}

fn number_at(field: &Field, feature: usize) -> f64 {
    field.numeric_reading().map_or_else(|| number(field.value(feature)), |numbers| numbers[feature])
}

/// Whether it holds text that cannot be burned.
pub(crate) fn is_only_text(field: &Field) -> bool {
    field_kind(field) == Kind::Text && !is_numeric(field)
}

/// Each value of a field of text or of truths; nothing for a field of numbers.
pub(crate) fn texts(field: &Field) -> Box<dyn Iterator<Item = Option<&str>> + '_> {
    match &field.column {
        Column::Text(texts) => Box::new(texts.iter()),
        Column::Boolean(truths) => {
            Box::new(truths.iter().map(|truth| truth.map(|own| if own { "true" } else { "false" })))
        }
        _ => Box::new(std::iter::empty()),
    }
}

/// The place of each distinct text among them all, sorted.
pub(crate) fn ranks<'a>(texts: impl Iterator<Item = &'a str>) -> foldhash::HashMap<&'a str, usize> {
    let mut distinct = Vec::from_iter(texts.collect::<foldhash::HashSet<_>>());
    distinct.sort_unstable();
    distinct.into_iter().zip(0..).collect()
}

fn magnitudes(field: &Field) -> impl Iterator<Item = u64> {
    let wholes = if let Column::Integer(wholes) = &field.column { &wholes[..] } else { &[] };
    wholes.iter().flatten().map(|whole| whole.unsigned_abs())
}

/// For each whole number that is too wide for an `f64`, a near one that compares as it does.
fn kept_apart(wholes: impl Iterator<Item = u64>) -> foldhash::HashMap<u64, f64> {
    let mut last = LAST_EXACT as f64;
    let place = |whole: u64| {
        last = last.next_up().max(whole as f64);
        (whole, last)
    };
    wholes
        .filter(|&whole| whole > LAST_EXACT)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(place)
        .collect()
}

fn number(value: Value<'_>) -> f64 {
    match value {
        Value::Boolean(truth) => truth.into(),
        Value::Integer(whole) => whole as f64,
        Value::Real(real) => real,
        Value::Null | Value::Text(_) => f64::NAN,
    }
}
