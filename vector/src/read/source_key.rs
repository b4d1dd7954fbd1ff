//! How a file identifies its features.

use foldhash::HashSet;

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
    /// By a named column that is not a field: a GeoPackage's integer primary key.
    Column(String, ColumnBuilder),
    /// By these record numbers.
    Records(Vec<usize>),
    /// By GeoJSON's `id` members, with the rows in which they are numbers.
    Members(ColumnBuilder, Vec<bool>),
}

impl SourceKey {
    /// Builds the feature ids. GeoJSON's may also be added to `fields`.
    pub(super) fn finish(
        self,
        fields: &mut Vec<Field>,
        rows: usize,
        meter: &Meter,
    ) -> Result<FeatureIds> {
        let copy = |field: Option<&Field>| {
            meter.spend(field.map_or(0, Field::bytes))?;
            Ok(field.cloned().map(FeatureIds::new).unwrap_or_default())
        };
        match self {
            Self::None => Ok(FeatureIds::default()),
            Self::Field(name) => copy(named(fields, &name)),
            Self::UniqueInteger(name) => copy(named(fields, &name).filter(|key| is_unique(key))),
            Self::Records(numbers) => Ok(FeatureIds::default().gather(numbers.into_iter())),
            Self::Column(name, keys) => {
                let column = keys.finish(rows, meter)?.unwrap_or(Column::Integer(vec![None; rows]));
                Ok(FeatureIds::new(Field { name, column }))
            }
            Self::Members(ids, mut is_number) => {
                // With no ids, GDAL takes an integer property called `id`.
                let Some(column) = ids.finish(rows, meter)? else {
                    return Self::UniqueInteger("id".into()).finish(fields, rows, meter);
                };
                is_number.resize(if matches!(column, Column::Text(_)) { rows } else { 0 }, false);
                let key = member_key(column, fields, meter)?;
                Ok(FeatureIds::mixed(key, is_number))
            }
        }
    }
}

fn named<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name)
}

fn is_unique(field: &Field) -> bool {
    let Column::Integer(values) = &field.column else { return false };
    let mut seen = HashSet::default();
    values.iter().all(|value| value.is_some_and(|value| seen.insert(value)))
}

/// Names GeoJSON's ids, and makes them a field too unless they only count the features.
fn member_key(column: Column, fields: &mut Vec<Field>, meter: &Meter) -> Result<Field> {
    let counts_from = |first| {
        (0..column.len()).all(|row| column.value(row) == Value::Integer(row as i64 + first))
    };
    let only_counts = counts_from(0) || counts_from(1);
    let property = named(fields, "id");
    if property.is_some_and(|property| property.column == column) {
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
