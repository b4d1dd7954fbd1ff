//! How a file identifies its features.

use std::ops::Range;

use super::attributes::ColumnBuilder;
use super::meter::Meter;
use crate::error::Result;
use crate::{Column, FeatureIds, Field, Value};

#[derive(Default)]
pub(super) enum SourceKey {
    /// By position.
    #[default]
    None,
    /// By the field of this name, if there is one.
    Field(String),
    /// By the field of this name, if it holds a different integer in every row.
    UniqueInteger(String),
    /// By the [`IdColumn`], which is not a field and has this name or none: a GeoPackage's integer
    /// primary key, or a Shapefile's record numbers.
    Column(String),
    /// By GeoJSON's `id` members, which are in the [`IdColumn`].
    Members,
}

/// The ids that a file gives apart from its fields.
#[derive(Default)]
pub(super) struct IdColumn {
    values: ColumnBuilder,
    /// The rows of the part in progress whose id is an integer.
    is_number: Vec<bool>,
    first_row: usize,
}

impl IdColumn {
    pub(super) fn set(&mut self, row: usize, id: Value<'_>, meter: &Meter) -> Result<()> {
        if matches!(id, Value::Integer(_)) {
            self.is_number.resize(row - self.first_row, false);
            self.is_number.push(true);
        }
        self.values.set(row, id, meter)
    }

    /// Takes the ids up to the row `end`, and the rows in which strings stand for numbers.
    pub(super) fn drain(
        &mut self,
        end: usize,
        meter: &Meter,
    ) -> Result<Option<(Column, Vec<bool>)>> {
        let (mut is_number, rows) = (std::mem::take(&mut self.is_number), end - self.first_row);
        self.first_row = end;
        Ok(self.values.drain(end, meter)?.map(|column| {
            is_number.resize(if matches!(column, Column::Text(_)) { rows } else { 0 }, false);
            (column, is_number)
        }))
    }
}

/// What the choice of ids takes from all of a file's rows.
pub(super) struct KeyFacts {
    /// Whether the ids only count the features, from 0 and from 1.
    counts_from: [bool; 2],
    /// Whether the ids equal the candidate field.
    equals_candidate: bool,
    /// The candidate field's values, while they are integers in every row and the file has no ids.
    integers: Option<Vec<i64>>,
}

impl Default for KeyFacts {
    fn default() -> Self {
        Self { counts_from: [true; 2], equals_candidate: true, integers: Some(Vec::new()) }
    }
}

impl KeyFacts {
    /// Adds a part's ids, and its values of the field that [`SourceKey::candidate`] names.
    pub(super) fn add(
        &mut self,
        rows: Range<usize>,
        [ids, candidate]: [Option<&Column>; 2],
        meter: &Meter,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        for (counts, first) in self.counts_from.iter_mut().zip(0..) {
            let is_count = |ids: &Column, row: usize| {
                ids.value(row - rows.start) == Value::Integer(row as i64 + first)
            };
            *counts = *counts && ids.is_some_and(|ids| rows.clone().all(|row| is_count(ids, row)));
        }
        self.equals_candidate &= ids == candidate;
        match (&mut self.integers, ids, candidate) {
            (Some(all), None, Some(Column::Integer(values)))
                if values.iter().all(Option::is_some) =>
            {
                meter.hold(values.len() * size_of::<i64>())?;
                all.extend(values.iter().flatten());
            }
            _ => self.integers = None,
        }
        Ok(())
    }

    fn has_unique_integers(self) -> bool {
        self.integers.is_some_and(|mut integers| {
            integers.sort_unstable();
            integers.windows(2).all(|pair| pair[0] != pair[1])
        })
    }
}

impl SourceKey {
    /// The name of the field that may hold the ids, depending on its values.
    pub(super) fn candidate(&self) -> Option<&str> {
        match self {
            Self::UniqueInteger(name) => Some(name),
            // With no ids, GDAL takes an integer property called `id`.
            Self::Members => Some("id"),
            _ => None,
        }
    }

    /// Builds the feature ids from the [`IdColumn`]'s rows. GeoJSON's may also be added to `fields`.
    pub(super) fn finish(
        self,
        (ids, facts): (Option<(Column, Vec<bool>)>, KeyFacts),
        fields: &mut Vec<Field>,
        (rows, meter): (usize, &Meter),
    ) -> Result<FeatureIds> {
        let copy = |field: Option<&Field>| {
            meter.spend(field.map_or(0, Field::bytes))?;
            Ok(field.cloned().map(FeatureIds::new).unwrap_or_default())
        };
        match (&self, ids) {
            (Self::None, _) => Ok(FeatureIds::default()),
            (Self::Field(name), _) => copy(named(fields, name)),
            (Self::Column(name), ids) => {
                let column = ids.map_or_else(|| Column::Integer(vec![None; rows]), |ids| ids.0);
                Ok(FeatureIds::new(Field { name: name.clone(), column }))
            }
            (Self::Members, Some((column, is_number))) => {
                Ok(FeatureIds::mixed(member_key(column, &facts, fields, meter)?, is_number))
            }
            (Self::UniqueInteger(_) | Self::Members, _) => {
                let field = self.candidate().and_then(|name| named(fields, name));
                copy(field.filter(|field| {
                    matches!(field.column, Column::Integer(_)) && facts.has_unique_integers()
                }))
            }
        }
    }
}

pub(super) fn named<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name)
}

/// Names GeoJSON's ids, and makes them a field too unless they only count the features.
fn member_key(
    column: Column,
    facts: &KeyFacts,
    fields: &mut Vec<Field>,
    meter: &Meter,
) -> Result<Field> {
    let (only_counts, property) = (facts.counts_from.contains(&true), named(fields, "id"));
    if property.is_some() && facts.equals_candidate {
        return Ok(Field { name: "id".into(), column });
    }
    // Names match in any case, so an `id` that is no field must not hide a field `ID`.
    let is_taken = |name: &str| fields.iter().any(|field| field.name.eq_ignore_ascii_case(name));
    let mut name = String::from("id");
    let is_renamed = property.is_some() || (only_counts && is_taken(&name));
    if is_renamed {
        name = "feature_id".into();
        while is_taken(&name) {
            name += "_2";
        }
    }
    let key = Field { name, column };
    if !only_counts {
        meter.spend(key.bytes())?;
        fields.insert(if is_renamed { fields.len() } else { 0 }, key.clone());
    }
    Ok(key)
}
