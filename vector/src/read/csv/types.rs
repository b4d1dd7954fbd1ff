//! Giving each column a type, and telling decimal marks from thousands.

use super::Sheet;
use super::codes::{Ambiguity, ambiguity};
use super::names::Location;
use super::numbers::{DecimalMark, degrees, is_absent, is_code, number, real};
use crate::error::{Result, counted, invalid, listed, quoted};
use crate::read::attributes::Kind;
use crate::read::builder::TableBuilder;
use crate::{Texts, Value};

pub(super) const HEMISPHERES: [[char; 2]; 2] = [['E', 'W'], ['N', 'S']];

/// A column's type, as far as its cells alone show it.
#[derive(Clone, Copy, PartialEq)]
enum ColumnType {
    Text,
    Boolean,
    /// Numbers with neither a point nor a comma.
    Plain,
    /// Numbers with this decimal mark.
    Decimal(DecimalMark),
    /// Numbers only if the file uses this mark: 192.168.100.200 is seldom one.
    Grouped(DecimalMark),
    /// Numbers such as 1.234 or 1,234, first in this row.
    Either(usize),
}

/// How one column of the file becomes a field.
pub(super) struct FieldReading {
    column: usize,
    field: usize,
    /// The decimal mark, if the cells are numbers.
    mark: Option<DecimalMark>,
    /// Whether the cells stay strings, with their numbers beside them for the styles that need those.
    is_as_typed: bool,
    /// Whether stray text in a column of numbers is still to be noted.
    awaits_note: bool,
}

/// The type of every column, and the file's decimal mark if it shows one.
pub(super) struct ColumnTypes<'a> {
    sheet: &'a Sheet<'a>,
    location: Location,
    columns: Vec<ColumnType>,
    mark: Option<DecimalMark>,
}

impl<'a> ColumnTypes<'a> {
    pub(super) fn new(sheet: &'a Sheet<'a>, location: Location) -> Self {
        let columns = sheet.columns.iter().enumerate().map(|(column, cells)| {
            // A bad row does not decide a column's type.
            let cells = present(cells).filter(|(row, _)| {
                !sheet.is_misaligned(*row) && !is_heading(sheet, location, *row)
            });
            match (location, degree_axis(location, column)) {
                (_, Some(axis)) => {
                    let has = |mark: &DecimalMark| {
                        cells.clone().any(|(_, cell)| {
                            cell.contains(mark.letter())
                                && degrees(cell, HEMISPHERES[axis]).is_some()
                        })
                    };
                    DecimalMark::BOTH
                        .into_iter()
                        .find(has)
                        .map_or(ColumnType::Plain, ColumnType::Decimal)
                }
                (Location::Pair { x, y, .. }, _) if column == x || column == y => {
                    let is_number =
                        |cell| DecimalMark::BOTH.iter().any(|&mark| number(cell, mark).is_some());
                    column_type(cells.filter(|(_, cell)| is_number(*cell)))
                }
                (Location::Combined(combined), _) if column == combined => ColumnType::Text,
                _ => column_type(cells),
            }
        });
        let columns: Vec<ColumnType> = columns.collect();
        let mark = match DecimalMark::BOTH.map(|mark| columns.contains(&ColumnType::Decimal(mark)))
        {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            [false, false] if has_points(sheet, location) => Some(DecimalMark::Point),
            _ => None,
        };
        Self { sheet, location, columns, mark }
    }

    /// A function that reads the cells of a column of x or of y.
    pub(super) fn coordinate_parser(&self, column: usize) -> Result<impl Fn(&str) -> Option<f64>> {
        let mark = self.mark_of(column)?.or(self.mark).unwrap_or(DecimalMark::Point);
        Ok(move |cell: &str| self.value(column, cell, mark).and_then(real))
    }

    /// Reads a part's fields. The first call adds them to the table, and sets `readings`.
    pub(super) fn read_fields(
        &self,
        part: &Sheet<'_>,
        readings: &mut Option<Vec<FieldReading>>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        if let Some(readings) = readings {
            return readings
                .iter_mut()
                .try_for_each(|reading| self.read_field(part, reading, builder));
        }
        let (readings, mut fixed_decimals) = (readings.insert(Vec::new()), Vec::new());
        for (column, (name, cells)) in self.sheet.names.iter().zip(&self.sheet.columns).enumerate()
        {
            let is_padding = name.is_empty() && cells.iter().all(|cell| cell.is_none());
            if is_padding || self.location == Location::Geometry(column) {
                continue;
            }
            let mark = self.mark_of(column)?;
            let is_boolean = self.columns[column] == ColumnType::Boolean;
            let field = builder.attributes.add(name, is_boolean.then_some(Kind::Boolean))?;
            let awaits_note = self.columns[column] == ColumnType::Text
                && self.location != Location::Combined(column);
            let mut reading = FieldReading { column, field, mark, is_as_typed: false, awaits_note };
            match mark.and_then(|mark| Some((mark, self.ambiguity(column, mark)?))) {
                Some((mark, Ambiguity::Code(example))) => {
                    reading.is_as_typed = true;
                    builder.notes.add(format!(
                        "the field {} stays as typed, since {} need not mean {}; it counts as that only \
                         where a number is needed",
                        quoted(name),
                        quoted(example),
                        typed_number(example, mark)
                    ));
                }
                Some((_, Ambiguity::FixedDecimals(cell))) => fixed_decimals.push((name, cell)),
                None => {}
            }
            self.read_field(part, &mut reading, builder)?;
            readings.push(reading);
        }
        if let Some((_, cell)) = fixed_decimals.first() {
            builder.notes.add(format!(
                "read {} as numbers, so {} loses its last zero; a column whose name ends in \
                 \"code\" stays as typed",
                listed(fixed_decimals.iter().map(|(name, _)| name)),
                quoted(cell)
            ));
        }
        Ok(())
    }

    /// Why a column that parses as numbers may be something else.
    fn ambiguity(&self, column: usize, mark: DecimalMark) -> Option<Ambiguity<'a>> {
        if matches!(self.location, Location::Pair { x, y, .. } if column == x || column == y) {
            return None;
        }
        let cells = &self.sheet.columns[column];
        // Coordinates are often pasted with points into a sheet that has decimal commas.
        let shows_points = |(column, column_type): (usize, &ColumnType)| {
            *column_type == ColumnType::Decimal(DecimalMark::Point)
                && degree_axis(self.location, column).is_none()
        };
        if let ColumnType::Either(row) = self.columns[column]
            && (mark, self.sheet.delimiter) == (DecimalMark::Point, b';')
            && let Some(cell) = cells.get(row).filter(|cell| cell.contains(','))
            && !self.columns.iter().enumerate().any(shows_points)
        {
            return Some(Ambiguity::Code(cell));
        }
        // Where points group thousands, 1.100 is no outline number.
        let is_grouped = |cell: &&str| mark == DecimalMark::Comma && cell.contains('.');
        let cells = present(cells).map(|(_, cell)| cell).filter(move |cell| !is_grouped(cell));
        ambiguity(&self.sheet.names[column], cells)
    }

    fn read_field(
        &self,
        part: &Sheet<'_>,
        reading: &mut FieldReading,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let FieldReading { column, field, mark, is_as_typed, .. } = *reading;
        let (cells, attributes) = (&part.columns[column], &mut builder.attributes);
        if let Some(mark) = mark.filter(|_| is_as_typed) {
            present(cells).try_for_each(|(row, cell)| {
                attributes.set(part.first_row + row, field, Value::Text(cell))
            })?;
            let numbers =
                cells.iter().map(|cell| cell.map_or(f64::NAN, |cell| typed_number(cell, mark)));
            return attributes.set_numeric_reading(field, numbers.collect());
        }
        for (row, cell) in cells.iter().enumerate() {
            let value = cell.and_then(|cell| match mark {
                // Text that is out of place can be seen to be, but a number cannot.
                Some(_) if column > 0 && part.is_misaligned(row) => None,
                Some(mark) => self.value(column, cell, mark),
                None if self.columns[column] == ColumnType::Boolean => {
                    boolean(cell).map(Value::Boolean)
                }
                None => Some(Value::Text(cell)),
            });
            attributes.set(part.first_row + row, field, value.unwrap_or(Value::Null))?;
        }
        reading.awaits_note = reading.awaits_note && !self.note_stray_text(part, column, builder);
        Ok(())
    }

    fn value(&self, column: usize, cell: &str, mark: DecimalMark) -> Option<Value<'static>> {
        match degree_axis(self.location, column) {
            Some(axis) => degrees(cell, HEMISPHERES[axis]).map(Value::Real),
            None => number(cell, mark),
        }
    }

    /// The decimal mark to read a column with; `None` if it is not numeric.
    fn mark_of(&self, column: usize) -> Result<Option<DecimalMark>> {
        let row = match (self.columns[column], self.mark) {
            (ColumnType::Plain, _) => return Ok(Some(DecimalMark::Point)),
            (ColumnType::Decimal(mark), _) => return Ok(Some(mark)),
            (ColumnType::Grouped(mark), Some(used)) if mark == used => return Ok(Some(mark)),
            (ColumnType::Text | ColumnType::Boolean | ColumnType::Grouped(_), _) => {
                return Ok(None);
            }
            (ColumnType::Either(_), Some(used)) => return Ok(Some(used)),
            (ColumnType::Either(row), None) => row,
        };
        let cell = self.sheet.columns[column].get(row).unwrap_or_default();
        // Semicolons are the sign of a country that writes a thousand as 1.000.
        if cell.contains('.') && self.sheet.delimiter != b';' {
            return Ok(Some(DecimalMark::Point));
        }
        let error = invalid!(
            "{} may have a decimal mark or a thousands separator, and nothing else in the file \
             shows which; save it without separators, or with another number of decimals",
            quoted(cell)
        );
        Err(self.sheet.locate(error, row, column))
    }

    /// Says why a column that is mostly numbers became text. Returns whether the part has any text in it.
    fn note_stray_text(&self, part: &Sheet<'_>, column: usize, builder: &mut TableBuilder) -> bool {
        let cells = &part.columns[column];
        let mark = self.mark.unwrap_or(DecimalMark::Point);
        let mut strays = present(cells).filter(|(_, cell)| number(cell, mark).is_none());
        let Some((row, cell)) = strays.next() else { return false };
        let half = present(cells).count() / 2;
        let count = 1 + strays.take(half).count();
        if count <= half {
            let (values, cell) = (counted(count, "value"), quoted(cell));
            let note = invalid!("{values} such as {cell} made it text and not numbers");
            builder.notes.add(part.locate(note, row, column).to_string());
        }
        true
    }
}

/// The number that a cell which stays as typed counts as.
fn typed_number(cell: &str, mark: DecimalMark) -> f64 {
    number(cell, mark).and_then(real).unwrap_or(f64::NAN)
}

/// Whether a row is the header again, as in files that were joined, or the units under it.
pub(super) fn is_heading(sheet: &Sheet<'_>, location: Location, row: usize) -> bool {
    let column = match location {
        Location::Pair { x: column, .. } | Location::Combined(column) => column,
        Location::Nowhere => {
            let mut cells = sheet.columns.iter().zip(&sheet.names);
            return cells.all(|(cells, name)| cells.get(row).unwrap_or_default() == name);
        }
        Location::Geometry(_) => return false,
    };
    let is_unit = |cell: &str| {
        sheet.first_row + row == 0
            && ["deg", "°", "(", "["].iter().any(|start| cell.starts_with(start))
            && !cell.contains(|c: char| c.is_ascii_digit())
    };
    sheet.columns[column].get(row).is_some_and(|cell| cell == sheet.names[column] || is_unit(cell))
}

/// Whether a column with both coordinates shows that the file has decimal points.
fn has_points(sheet: &Sheet<'_>, location: Location) -> bool {
    // A sheet with decimal commas has semicolons, and its coordinates may have been pasted in.
    matches!(location, Location::Combined(column) if sheet.delimiter != b';'
        && sheet.columns[column].iter().flatten().any(|cell| cell.contains('.')))
}

pub(super) fn degree_axis(location: Location, column: usize) -> Option<usize> {
    match location {
        Location::Pair { x, y, is_degrees: true } => {
            [x, y].iter().position(|&index| index == column)
        }
        _ => None,
    }
}

fn present(cells: &Texts) -> impl Iterator<Item = (usize, &str)> + Clone {
    let cells = cells.iter().enumerate();
    cells.filter_map(|(row, cell)| cell.filter(|cell| !is_absent(cell)).map(|cell| (row, cell)))
}

pub(super) fn boolean(cell: &str) -> Option<bool> {
    [true, false].into_iter().find(|&b| cell.eq_ignore_ascii_case(if b { "true" } else { "false" }))
}

fn column_type<'a>(cells: impl Iterator<Item = (usize, &'a str)> + Clone) -> ColumnType {
    if cells.clone().next().is_none() {
        return ColumnType::Text;
    }
    if cells.clone().all(|(_, cell)| boolean(cell).is_some()) {
        return ColumnType::Boolean;
    }
    let mut possible = [true; 2];
    let mut seen = [false; 2];
    let mut first_marked = None;
    for (row, cell) in cells {
        for (index, mark) in DecimalMark::BOTH.into_iter().enumerate() {
            possible[index] = possible[index] && number(cell, mark).is_some();
            if cell.contains(mark.letter()) {
                seen[index] = true;
                first_marked.get_or_insert(row);
            }
        }
        if possible == [false; 2] || is_code(cell) {
            return ColumnType::Text;
        }
    }
    let only = usize::from(possible[1]);
    match first_marked {
        None => ColumnType::Plain,
        Some(row) if possible == [true; 2] => ColumnType::Either(row),
        Some(_) if seen[only] => ColumnType::Decimal(DecimalMark::BOTH[only]),
        Some(_) => ColumnType::Grouped(DecimalMark::BOTH[only]),
    }
}
