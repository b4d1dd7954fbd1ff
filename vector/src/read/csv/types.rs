//! Giving each column a type, and telling decimal marks from thousands.

use super::Sheet;
use super::codes::{Doubt, doubt};
use super::names::Location;
use super::numbers::{Mark, degrees, is_absent, is_code, number, real};
use crate::error::{Result, counted, invalid, listed, quoted};
use crate::read::attributes::Kind;
use crate::read::draft::Draft;
use crate::{GeometryType, Texts, Value};

const HEMISPHERES: [[char; 2]; 2] = [['E', 'W'], ['N', 'S']];

/// What a column's own cells show.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Text,
    Boolean,
    /// Numbers with neither a point nor a comma.
    Plain,
    /// Numbers with this decimal mark.
    Decimal(Mark),
    /// Numbers only if the file uses this mark: 192.168.100.200 is seldom one.
    Grouped(Mark),
    /// Numbers such as 1.234 or 1,234, first in this row.
    Either(usize),
}

/// How every column reads, and the decimal mark of the file if it shows one.
pub(super) struct Readings<'a> {
    sheet: &'a Sheet<'a>,
    location: Location,
    columns: Vec<Reading>,
    mark: Option<Mark>,
}

impl<'a> Readings<'a> {
    pub(super) fn new(sheet: &'a Sheet<'a>, location: Location) -> Self {
        let columns = sheet.columns.iter().enumerate().map(|(column, cells)| {
            if degree_axis(location, column).is_none() {
                return reading(cells);
            }
            let has = |mark: &Mark| cells.iter().flatten().any(|cell| cell.contains(mark.letter()));
            Mark::BOTH.into_iter().find(has).map_or(Reading::Plain, Reading::Decimal)
        });
        let columns: Vec<Reading> = columns.collect();
        let mark = match Mark::BOTH.map(|mark| columns.contains(&Reading::Decimal(mark))) {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            _ => None,
        };
        Self { sheet, location, columns, mark }
    }

    pub(super) fn read_points(&self, columns: [usize; 2], draft: &mut Draft) -> Result<()> {
        let marks = [self.mark_of(columns[0])?, self.mark_of(columns[1])?];
        let coordinate = |row: usize, axis: usize| {
            let column = columns[axis];
            let cell = self.sheet.columns[column].get(row).filter(|cell| !is_absent(cell));
            let parse = |cell| {
                let mark = marks[axis].or(self.mark).unwrap_or(Mark::Point);
                self.value(column, cell, mark).and_then(real).ok_or_else(|| {
                    let error = invalid!("found {}; expected a number or nothing", quoted(cell));
                    self.sheet.locate(error, row, column)
                })
            };
            cell.map(parse).transpose()
        };
        (0..self.sheet.starts.len()).try_for_each(|row| {
            let (Some(x), Some(y)) = (coordinate(row, 0)?, coordinate(row, 1)?) else {
                return draft.geometries.end_feature(GeometryType::Null);
            };
            draft.geometries.points([[x, y]].into_iter())?;
            draft.geometries.end_feature(GeometryType::Point)
        })
    }

    pub(super) fn read_fields(&self, draft: &mut Draft) -> Result<()> {
        let mut fixed_decimals = Vec::new();
        for (column, (name, cells)) in self.sheet.names.iter().zip(&self.sheet.columns).enumerate()
        {
            let is_padding = name.is_empty() && cells.iter().all(|cell| cell.is_none());
            if is_padding || self.location == Location::Geometry(column) {
                continue;
            }
            let mark = self.mark_of(column)?;
            let is_boolean = self.columns[column] == Reading::Boolean;
            let field = draft.attributes.add(name, is_boolean.then_some(Kind::Boolean))?;
            if let Some(mark) = mark {
                match self.doubt(column, mark) {
                    Some(Doubt::Code(cell)) => {
                        self.read_as_typed(column, (field, mark), cell, draft)?;
                        continue;
                    }
                    Some(Doubt::FixedDecimals(cell)) => fixed_decimals.push((name, cell)),
                    None => {}
                }
            }
            for (row, cell) in cells.iter().enumerate() {
                let value = cell.and_then(|cell| match mark {
                    Some(mark) => self.value(column, cell, mark),
                    None if is_boolean => boolean(cell).map(Value::Boolean),
                    None => Some(Value::Text(cell)),
                });
                draft.attributes.set(row, field, value.unwrap_or(Value::Null))?;
            }
            if self.columns[column] == Reading::Text {
                self.note_stray_text(column, draft);
            }
        }
        if let Some((_, cell)) = fixed_decimals.first() {
            draft.notes.add(format!(
                "read {} as numbers, so {} loses its last zero; a column whose name ends in \
                 \"code\" stays as typed",
                listed(fixed_decimals.iter().map(|(name, _)| name)),
                quoted(cell)
            ));
        }
        Ok(())
    }

    /// Why a column that parses as numbers may be something else.
    fn doubt(&self, column: usize, mark: Mark) -> Option<Doubt<'a>> {
        if matches!(self.location, Location::Pair { x, y, .. } if column == x || column == y) {
            return None;
        }
        let cells = &self.sheet.columns[column];
        // Coordinates are often pasted with points into a sheet that has decimal commas.
        let shows_points = |(column, reading): (usize, &Reading)| {
            *reading == Reading::Decimal(Mark::Point)
                && degree_axis(self.location, column).is_none()
        };
        if let Reading::Either(row) = self.columns[column]
            && (mark, self.sheet.delimiter) == (Mark::Point, b';')
            && let Some(cell) = cells.get(row).filter(|cell| cell.contains(','))
            && !self.columns.iter().enumerate().any(shows_points)
        {
            return Some(Doubt::Code(cell));
        }
        // Where points group thousands, 1.100 is no outline number.
        let is_grouped = |cell: &&str| mark == Mark::Comma && cell.contains('.');
        let cells = present(cells).map(|(_, cell)| cell).filter(move |cell| !is_grouped(cell));
        doubt(&self.sheet.names[column], cells)
    }

    /// Keeps a doubtful column as text, with its numbers for the styles that need them.
    fn read_as_typed(
        &self,
        column: usize,
        (field, mark): (usize, Mark),
        example: &str,
        draft: &mut Draft,
    ) -> Result<()> {
        let cells = &self.sheet.columns[column];
        let number = |cell: &str| number(cell, mark).and_then(real).unwrap_or(f64::NAN);
        present(cells)
            .try_for_each(|(row, cell)| draft.attributes.set(row, field, Value::Text(cell)))?;
        draft.notes.add(format!(
            "the field {} stays as typed, since {} need not mean {}; it counts as that only where \
             a number is needed",
            quoted(&self.sheet.names[column]),
            quoted(example),
            number(example)
        ));
        let numbers = cells.iter().map(|cell| cell.map_or(f64::NAN, number)).collect();
        draft.attributes.set_numeric_reading(field, numbers)
    }

    fn value(&self, column: usize, cell: &str, mark: Mark) -> Option<Value<'static>> {
        match degree_axis(self.location, column) {
            Some(axis) => degrees(cell, HEMISPHERES[axis]).map(Value::Real),
            None => number(cell, mark),
        }
    }

    /// The mark to read a column with, or none if it is not of numbers.
    fn mark_of(&self, column: usize) -> Result<Option<Mark>> {
        let row = match (self.columns[column], self.mark) {
            (Reading::Plain, _) => return Ok(Some(Mark::Point)),
            (Reading::Decimal(mark), _) => return Ok(Some(mark)),
            (Reading::Grouped(mark), Some(used)) if mark == used => return Ok(Some(mark)),
            (Reading::Text | Reading::Boolean | Reading::Grouped(_), _) => return Ok(None),
            (Reading::Either(_), Some(used)) => return Ok(Some(used)),
            (Reading::Either(row), None) => row,
        };
        let cell = self.sheet.columns[column].get(row).unwrap_or_default();
        // Semicolons are the sign of a country that writes a thousand as 1.000.
        if cell.contains('.') && self.sheet.delimiter != b';' {
            return Ok(Some(Mark::Point));
        }
        let error = invalid!(
            "{} may have a decimal mark or a thousands separator, and nothing else in the file \
             shows which; save it without separators, or with another number of decimals",
            quoted(cell)
        );
        Err(self.sheet.locate(error, row, column))
    }

    /// Says why a column that is mostly numbers became text.
    fn note_stray_text(&self, column: usize, draft: &mut Draft) {
        let cells = &self.sheet.columns[column];
        let mark = self.mark.unwrap_or(Mark::Point);
        let mut strays = present(cells).filter(|(_, cell)| number(cell, mark).is_none());
        let Some((row, cell)) = strays.next() else { return };
        let most = present(cells).count() / 2;
        let count = 1 + strays.take(most).count();
        if count <= most {
            let (values, cell) = (counted(count, "value"), quoted(cell));
            let note = invalid!("{values} such as {cell} made it text and not numbers");
            draft.notes.add(self.sheet.locate(note, row, column).to_string());
        }
    }
}

fn degree_axis(location: Location, column: usize) -> Option<usize> {
    match location {
        Location::Pair { x, y, is_degrees: true } => [x, y].iter().position(|&own| own == column),
        _ => None,
    }
}

fn present(cells: &Texts) -> impl Iterator<Item = (usize, &str)> + Clone {
    let cells = cells.iter().enumerate();
    cells.filter_map(|(row, cell)| cell.filter(|cell| !is_absent(cell)).map(|cell| (row, cell)))
}

fn boolean(cell: &str) -> Option<bool> {
    [true, false].into_iter().find(|&b| cell.eq_ignore_ascii_case(if b { "true" } else { "false" }))
}

fn reading(cells: &Texts) -> Reading {
    if present(cells).next().is_none() {
        return Reading::Text;
    }
    if present(cells).all(|(_, cell)| boolean(cell).is_some()) {
        return Reading::Boolean;
    }
    let mut possible = [true; 2];
    let mut seen = [false; 2];
    let mut first_marked = None;
    for (row, cell) in present(cells) {
        for (index, mark) in Mark::BOTH.into_iter().enumerate() {
            possible[index] = possible[index] && number(cell, mark).is_some();
            if cell.contains(mark.letter()) {
                seen[index] = true;
                first_marked.get_or_insert(row);
            }
        }
        if possible == [false; 2] || is_code(cell) {
            return Reading::Text;
        }
    }
    let only = usize::from(possible[1]);
    match first_marked {
        None => Reading::Plain,
        Some(row) if possible == [true; 2] => Reading::Either(row),
        Some(_) if seen[only] => Reading::Decimal(Mark::BOTH[only]),
        Some(_) => Reading::Grouped(Mark::BOTH[only]),
    }
}
