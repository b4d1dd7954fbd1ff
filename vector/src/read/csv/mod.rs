//! Delimited text with coordinate columns or a column of geometry.

mod codes;
mod layout;
mod names;
mod numbers;
mod rows;
mod types;

use tilery_geo::Crs;

use self::layout::Layout;
use self::names::Location;
use self::rows::Rows;
use self::types::ColumnTypes;
use super::builder::{FileCrs, TableBuilder};
use super::wkt;
use crate::error::{Result, counted, invalid, line_at, quoted};
use crate::{GeometryType, Point, Texts, VectorError};

/// The cells as text. A column's type is known only when all of them have been seen.
struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    names: Vec<String>,
    /// Empty for the column of geometry, which is parsed as it is met.
    columns: Vec<Texts>,
    /// The byte offset of each row in the text.
    starts: Vec<usize>,
}

/// Whether the start of a text is a table with coordinates.
pub(super) fn has_geometry(head: &str) -> bool {
    Layout::find(head).is_ok()
}

pub(super) fn read(text: &str, builder: &mut TableBuilder) -> Result<FileCrs> {
    let text = text.trim_end_matches('\x1a');
    let Layout { delimiter, names, location, body, title_rows } = Layout::find(text)?;
    if title_rows > 0 {
        builder.notes.add(format!("skipped {} above the header", counted(title_rows, "row")));
    }
    // The geometry column is not a field.
    builder
        .meter
        .check_fields(names.iter().filter(|name| !name.is_empty()).count().saturating_sub(1))?;
    let columns = vec![Texts::default(); names.len()];
    let mut sheet = Sheet { text, delimiter, names, columns, starts: Vec::new() };
    let srid = sheet.read_rows(body, location, builder)?;
    let types = ColumnTypes::new(&sheet, location);
    if let Location::Pair { x, y, .. } = location {
        types.read_points([x, y], builder)?;
        sheet.check_for_totals(builder.geometries.all_points())?;
    }
    types.read_fields(builder)?;
    let mut nulls = builder.geometries.nulls();
    if let Some(first) = nulls.next() {
        let (count, line) = (1 + nulls.count(), line_at(text, sheet.starts[first]));
        let rows = if count == 1 { "row has" } else { "rows have" };
        builder.notes.add(format!("{count} {rows} no coordinates, first on line {line}"));
    }
    Ok(match (location, srid) {
        (_, Some(code)) => Crs::from_epsg(code).into(),
        (Location::Pair { is_degrees: true, .. }, _) => FileCrs::Implied,
        (Location::Pair { .. }, _) => FileCrs::Missing("x and y columns name no coordinate system"),
        (Location::Geometry(_), _) => FileCrs::Missing("the geometries name no coordinate system"),
    })
}

impl Sheet<'_> {
    /// Reads the rows, and returns the EPSG code that the geometries carry.
    fn read_rows(
        &mut self,
        body: usize,
        at: Location,
        builder: &mut TableBuilder,
    ) -> Result<Option<u32>> {
        let mut rows = Rows::new(self.text, body, self.delimiter);
        let mut srid = None;
        while let Some(span) = rows.advance() {
            let row = self.starts.len();
            builder.meter.check_features(row + 1)?;
            self.starts.push(span.start);
            builder
                .meter
                .spend(span.len() + self.names.len() * Texts::ROW_BYTES + size_of::<usize>())?;
            self.check_row(&rows).map_err(|error| {
                error.at(format_args!("line {}", line_at(self.text, self.starts[row])))
            })?;
            for column in 0..self.columns.len() {
                let cell = rows.cell(column);
                if at == Location::Geometry(column) {
                    read_geometry(cell, &mut srid, builder)
                        .map_err(|error| self.locate(error, row, column))?;
                } else {
                    self.columns[column].push(Some(cell).filter(|cell| !cell.is_empty()));
                }
            }
        }
        Ok(srid)
    }

    fn check_row(&self, rows: &Rows<'_>) -> Result<()> {
        if rows.has_open_quote {
            return Err(invalid!(
                "a quote is opened and not closed, which would swallow the rows after it; close it"
            ));
        }
        let width = self.names.len();
        match rows.cells().skip(width).find(|cell| !cell.is_empty()) {
            None => Ok(()),
            Some(extra) => Err(invalid!(
                "found {} past the header's {}; put quotes around values that hold {:?}",
                quoted(extra),
                counted(width, "column"),
                char::from(self.delimiter)
            )),
        }
    }

    /// Refuses a spreadsheet's row of totals, whose summed coordinates would make a false point.
    fn check_for_totals(&self, points: &[Point]) -> Result<()> {
        let ([before @ .., last], Some(&start)) = (points, self.starts.last()) else {
            return Ok(());
        };
        let is_sum = |axis: usize| {
            let sum: f64 = before.iter().map(|point| point[axis]).sum();
            // The total may be shown rounded.
            (sum - last[axis]).abs() <= 0.5
        };
        let is_label = |cell: &str| ["total", "sum"].iter().any(|word| cell.contains(word));
        let mut cells = self.columns.iter().filter_map(|cells| cells.iter().last().flatten());
        if before.len() > 1
            && (0..2).all(is_sum)
            && cells.any(|cell| is_label(&cell.to_lowercase()))
        {
            let line = line_at(self.text, start);
            return Err(invalid!(
                "line {line}: found a row of totals, which is no place; remove it"
            ));
        }
        Ok(())
    }

    fn locate(&self, error: VectorError, row: usize, column: usize) -> VectorError {
        let line = line_at(self.text, self.starts[row]);
        error.at(format_args!("line {line}, column {}", quoted(&self.names[column])))
    }
}

fn read_geometry(cell: &str, srid: &mut Option<u32>, builder: &mut TableBuilder) -> Result<()> {
    if numbers::is_absent(cell) {
        return builder.geometries.end_feature(GeometryType::Null);
    }
    match (*srid, wkt::read(cell, &mut builder.geometries)?) {
        (Some(before), Some(code)) if before != code => {
            return Err(invalid!("found SRID {code} after {before}; a file may have only one"));
        }
        (before, code) => *srid = before.or(code),
    }
    Ok(())
}
