//! Building columns from values that arrive in any order and of any type.

use std::borrow::Cow;
use std::fmt::Write;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::builder::Notes;
use super::meter::Meter;
use crate::error::{Result, quoted};
use crate::{Column, Field, Texts, Value};

/// The maximum length of a number as a string, for when its column turns out to hold strings.
const NUMBER_TEXT_BYTES: usize = 24;

/// A column's type. Each can hold the values of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Boolean,
    Integer,
    Real,
    Text,
}

/// A column that widens its type to hold each new value. Before the first value it has no type.
#[derive(Default)]
pub(super) struct ColumnBuilder {
    column: Option<Column>,
    has_numbers: bool,
    /// The bytes that have been metered for the rows.
    counted: usize,
    /// The row at which the part in progress starts.
    first_row: usize,
    earlier: EarlierParts,
}

/// What the parts that have gone mean for a column's type.
#[derive(Clone, Copy, Default)]
struct EarlierParts {
    has_long_integer: bool,
    /// Whether a string was no number.
    has_words: bool,
}

impl ColumnBuilder {
    fn of(kind: Kind) -> Self {
        let column = match kind {
            Kind::Boolean => Column::Boolean(Vec::new()),
            Kind::Integer => Column::Integer(Vec::new()),
            Kind::Real => Column::Real(Vec::new()),
            Kind::Text => Column::Text(Texts::default()),
        };
        Self { column: Some(column), ..Self::default() }
    }

    /// Sets the value of the last row, or of a later one.
    pub(super) fn set(&mut self, row: usize, value: Value<'_>, meter: &Meter) -> Result<()> {
        let is_text = matches!(self.column, Some(Column::Text(_)));
        match value {
            Value::Null => return Ok(()),
            Value::Text(text) => meter.spend(text.len())?,
            _ if is_text => meter.spend(NUMBER_TEXT_BYTES)?,
            _ => {}
        }
        let row = row - self.first_row;
        let counted = self.count_rows(row + 1, meter)?;
        self.put(row, value);
        self.counted = counted;
        Ok(())
    }

    /// Meters rows before padding them with nulls: sparse keys let a small file describe a vast table.
    fn count_rows(&self, rows: usize, meter: &Meter) -> Result<usize> {
        let bytes = rows * self.column.as_ref().map_or(Texts::ROW_BYTES, Column::row_bytes);
        meter.spend(bytes.saturating_sub(self.counted)).map(|()| bytes.max(self.counted))
    }

    fn put(&mut self, row: usize, value: Value<'_>) {
        let kind = match value {
            Value::Null => return,
            Value::Real(real) if real.is_nan() => return,
            Value::Boolean(_) => Kind::Boolean,
            Value::Integer(integer) if self.is_real() && !fits_real(integer) => Kind::Text,
            Value::Integer(_) => Kind::Integer,
            Value::Real(_) if self.earlier.has_long_integer => Kind::Text,
            Value::Real(_) => Kind::Real,
            Value::Text(_) => Kind::Text,
        };
        self.has_numbers |= matches!(value, Value::Integer(_) | Value::Real(_));
        if let Some(column) = &mut self.column {
            if column.len() != row {
                column.resize(row);
            }
            if push_value(column, value) {
                return;
            }
        }
        if let Some(narrow) = std::mem::replace(&mut self.column, Self::of(kind).column) {
            (0..row).for_each(|row| self.put(row, narrow.value(row)));
        }
        self.put(row, value);
    }

    fn is_real(&self) -> bool {
        matches!(self.column, Some(Column::Real(_)))
    }

    /// Takes the part in progress, padded up to the row `end`; `None` if the column has no type.
    pub(super) fn drain(&mut self, end: usize, meter: &Meter) -> Result<Option<Column>> {
        let rows = end - std::mem::replace(&mut self.first_row, end);
        self.count_rows(rows, meter)?;
        self.counted = 0;
        Ok(self.column.as_mut().map(|part| {
            let mut column = std::mem::replace(part, part.emptied());
            column.resize(rows);
            column.shrink_to_fit();
            column
        }))
    }
}

/// Whether an integer keeps its digits as an `f64`.
pub(crate) fn fits_real(integer: i64) -> bool {
    integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS || !is_long_integer(&integer.to_string())
}

/// Whether a string is an integer whose digits an `f64` would change.
pub(super) fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    digits.len() > f64::DIGITS as usize
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse().is_ok_and(|real: f64| real.to_string() != digits)
}

/// The numbers of a column that is text only so that its long integers keep their digits.
fn numbers_of_long_integers(texts: &Texts) -> Option<Vec<f64>> {
    let number = |text: Option<&str>| text.map_or(Some(f64::NAN), |text| text.parse().ok());
    texts.iter().flatten().any(is_long_integer).then(|| texts.iter().map(number).collect())?
}

/// Appends a value, or returns false if the column's type cannot hold it.
pub(crate) fn push_value(column: &mut Column, value: Value<'_>) -> bool {
    match (column, value) {
        (Column::Boolean(values), Value::Boolean(value)) => values.push(Some(value)),
        (Column::Integer(values), Value::Boolean(value)) => values.push(Some(value.into())),
        (Column::Integer(values), Value::Integer(value)) => values.push(Some(value)),
        (Column::Real(values), Value::Boolean(value)) => values.push(value.into()),
        (Column::Real(values), Value::Integer(value)) if fits_real(value) => {
            values.push(value as f64);
        }
        (Column::Real(values), Value::Real(value)) => values.push(value),
        (Column::Text(texts), Value::Boolean(value)) => texts.push(Some(&value.to_string())),
        (Column::Text(texts), Value::Integer(value)) => texts.push(Some(&value.to_string())),
        (Column::Text(texts), Value::Real(value)) => texts.push(Some(&value.to_string())),
        (Column::Text(texts), Value::Text(text)) => texts.push(Some(text)),
        _ => return false,
    }
    true
}

impl EarlierParts {
    fn add(&mut self, part: &Column) {
        match part {
            Column::Integer(values) => {
                self.has_long_integer |= values.iter().flatten().any(|&value| !fits_real(value));
            }
            Column::Text(texts) if !self.has_words => {
                self.has_words = texts.iter().flatten().any(|text| text.parse::<f64>().is_err());
                self.has_long_integer |= texts.iter().flatten().any(is_long_integer);
            }
            _ => {}
        }
    }
}

pub(super) struct Attributes {
    columns: Vec<(String, ColumnBuilder)>,
    by_name: HashMap<String, usize>,
    /// The numeric values of strings that could equally be numbers, by column.
    numeric_readings: HashMap<usize, Vec<f64>>,
    /// The row at which the part in progress starts.
    first_row: usize,
    pub meter: Rc<Meter>,
}

impl Attributes {
    pub(super) fn new(meter: &Rc<Meter>) -> Self {
        let (columns, by_name, numeric_readings) = Default::default();
        Self { columns, by_name, numeric_readings, first_row: 0, meter: Rc::clone(meter) }
    }

    /// Adds a column, even if its name is taken, and returns its index.
    pub(super) fn add(&mut self, name: &str, kind: Option<Kind>) -> Result<usize> {
        let index = self.columns.len();
        self.meter.check_fields(index + 1)?;
        self.meter.spend(2 * name.len())?;
        let column = kind.map(ColumnBuilder::of).unwrap_or_default();
        self.columns.push((name.to_owned(), ColumnBuilder { first_row: self.first_row, ..column }));
        self.by_name.entry(name.to_owned()).or_insert(index);
        Ok(index)
    }

    /// The index of the first column with a name.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The index of the column with a name, which is added if new. `likely` is tried first.
    pub(super) fn find_or_add(&mut self, name: &str, likely: usize) -> Result<usize> {
        if self.columns.get(likely).is_some_and(|(known, _)| known == name) {
            return Ok(likely);
        }
        self.by_name.get(name).copied().map_or_else(|| self.add(name, None), Ok)
    }

    /// Gives a text column a number for each row, for styles that need numbers.
    pub(super) fn set_numeric_reading(&mut self, column: usize, numbers: Vec<f64>) -> Result<()> {
        self.meter.spend(size_of_val(&numbers[..]))?;
        self.numeric_readings.insert(column, numbers);
        Ok(())
    }

    /// Gives a text column its numbers, if all its values spell one or are blank.
    pub(super) fn find_numeric_reading(&mut self, column: usize, rows: usize) -> Result<()> {
        let Some(Column::Text(texts)) = &self.columns[column].1.column else { return Ok(()) };
        let number = |text: Option<&str>| match text.map_or("", str::trim) {
            "" => Some(f64::NAN),
            text => text.parse().ok().filter(|number: &f64| number.is_finite()),
        };
        self.meter.cover(rows * size_of::<f64>())?;
        let numbers: Option<Vec<f64>> = texts.iter().map(number).collect();
        match numbers.filter(|numbers| numbers.iter().any(|number| !number.is_nan())) {
            Some(mut numbers) => {
                numbers.resize(rows, f64::NAN);
                self.set_numeric_reading(column, numbers)
            }
            None => Ok(()),
        }
    }

    pub(super) fn set(&mut self, row: usize, column: usize, value: Value<'_>) -> Result<()> {
        self.columns[column].1.set(row, value, &self.meter)
    }

    /// Takes each column's part in progress, up to the row `end`. A column keeps its type, which later
    /// parts may widen.
    pub(super) fn drain(&mut self, end: usize) -> Result<Vec<Option<Column>>> {
        self.charge(end)?;
        self.first_row = end;
        let parts = self.columns.iter_mut().enumerate().map(|(index, (_, builder))| {
            let mut part = builder.drain(end, &self.meter)?;
            part.iter().for_each(|part| builder.earlier.add(part));
            if let Some(Column::Text(texts)) = &mut part {
                texts.numbers = self.numeric_readings.get_mut(&index).map(std::mem::take);
            }
            Ok(part)
        });
        parts.collect()
    }

    /// All columns are charged before any is padded, so that a refusal takes no memory.
    fn charge(&mut self, end: usize) -> Result<()> {
        for (_, column) in &mut self.columns {
            column.counted = column.count_rows(end - self.first_row, &self.meter)?;
        }
        Ok(())
    }

    /// Fields of one length, with names that are distinct and not empty.
    pub(super) fn finish(mut self, end: usize, notes: &mut Notes) -> Result<Vec<Field>> {
        self.charge(end)?;
        let rows = end - self.first_row;
        let mut taken: HashSet<String> = self.by_name.into_keys().collect();
        let (mut seen, mut last_numbers) = (HashSet::default(), HashMap::default());
        let fields = self.columns.into_iter().enumerate().map(|(index, (mut name, mut column))| {
            if name.is_empty() || !seen.insert(name.clone()) {
                let (stem, first) =
                    if name.is_empty() { ("field", index + 1) } else { (&*name, 2) };
                let (stem, number) =
                    (stem.to_owned(), last_numbers.entry(name.clone()).or_insert(0));
                *number = first.max(*number);
                name = format!("{stem}_{number}");
                while taken.contains(&name) {
                    *number += 1;
                    name = format!("{stem}_{number}");
                }
                taken.insert(name.clone());
            }
            let (has_numbers, earlier) = (column.has_numbers, column.earlier);
            let column = column.drain(end, &self.meter)?;
            let mut column = column.unwrap_or_else(|| {
                let mut nulls = Column::Text(Texts::default());
                nulls.resize(rows);
                nulls
            });
            if let Column::Text(texts) = &mut column {
                let stated = self.numeric_readings.remove(&index);
                texts.numbers = stated.or_else(|| numbers_of_long_integers(texts));
                if earlier.has_long_integer && !earlier.has_words {
                    texts.numbers.get_or_insert_default();
                }
                if has_numbers {
                    let cause = match texts.numbers {
                        Some(_) => "whole numbers that would lose digits",
                        None => "numbers and text",
                    };
                    notes.add(format!("the field {} has {cause}, so it is text", quoted(&name)));
                }
            }
            Ok(Field { name, column })
        });
        fields.collect()
    }
}

/// The value that a text format spells for a field of a declared type. What does not fit stays text.
pub(super) fn parsed(text: &str, kind: Kind) -> Value<'_> {
    let word = text.trim();
    match (kind, word) {
        (Kind::Text, _) => Value::Text(text),
        (_, "") => Value::Null,
        (Kind::Boolean, "1" | "true" | "True" | "TRUE") => Value::Boolean(true),
        (Kind::Boolean, "0" | "false" | "False" | "FALSE") => Value::Boolean(false),
        _ if is_long_integer(word) => word.parse().map_or(Value::Text(word), Value::Integer),
        _ => (word.parse().map(Value::Integer))
            .or_else(|_| word.parse().map(Value::Real))
            .unwrap_or(Value::Text(text)),
    }
}

/// A binary value in hexadecimal, as GDAL prints it.
pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02X}");
        text
    })
}

/// An integer of any width. One beyond `i64` is taken for an id, and becomes a string in `text`.
pub(super) fn wide_integer<'a>(value: i128, text: &'a mut Cow<'_, str>) -> Value<'a> {
    i64::try_from(value).map_or_else(
        |_| {
            *text = value.to_string().into();
            Value::Text(text)
        },
        Value::Integer,
    )
}
