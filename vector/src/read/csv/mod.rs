//! Delimited text with coordinate columns or a column of geometry.

mod codes;
mod combined;
mod layout;
mod names;
mod numbers;
mod points;
mod rows;
mod types;

use tilery_geo::Crs;

use self::layout::Layout;
use self::names::Location;
use self::rows::Rows;
use self::types::ColumnTypes;
use super::builder::{FileCrs, TableBuilder};
use super::geometries::Geometries;
use super::wkt;
use crate::error::{Result, counted, invalid, line_at, quoted};
use crate::{GeometryType, Texts, VectorError};

/// The cells as text. A column's type is known only when all of them have been seen.
struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    names: Vec<String>,
    /// Empty for the column of geometry, which is parsed as it is met.
    columns: Vec<Texts>,
    /// The byte offset of each row in the text.
    starts: Vec<usize>,
    /// The rows whose cells may be in the wrong columns, in order.
    misaligned: Vec<usize>,
}

/// Whether the start of a text is a table with coordinates.
pub(super) fn has_geometry(head: &str) -> bool {
    Layout::find(head).is_ok()
}

/// Whether the start of a text is a table that has both coordinates in one column.
pub(super) fn has_combined_column(head: &str) -> bool {
    Layout::find(head).is_ok_and(|layout| matches!(layout.location, Location::Combined(_)))
}

/// Returns what the file says of its CRS, and the byte offset of each row.
pub(super) fn read(text: &str, builder: &mut TableBuilder) -> Result<(FileCrs, Vec<usize>)> {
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
    let mut sheet =
        Sheet { text, delimiter, names, columns, starts: Vec::new(), misaligned: Vec::new() };
    let srid = sheet.read_rows(body, location, builder)?;
    let types = ColumnTypes::new(&sheet, location);
    points::read(&sheet, &types, location, builder)?;
    let (bad, nulls) = (builder.geometries.faults.count, builder.geometries.null_count());
    // With more bad rows than good ones, the columns or the delimiter must be wrong.
    builder.geometries.faults.check(builder.row() - nulls)?;
    types.read_fields(builder)?;
    if let Some(first) = builder.geometries.first_absent {
        let (count, line) = (nulls - bad, sheet.line(first));
        let rows = if count == 1 { "row has" } else { "rows have" };
        builder.notes.add(format!("{count} {rows} no coordinates, first on {line}"));
    }
    let crs = match (location, srid) {
        (_, Some(code)) => Crs::from_epsg(code).into(),
        (Location::Pair { is_degrees: true, .. } | Location::Combined(_), _) => FileCrs::Implied,
        (Location::Pair { .. }, _) => FileCrs::Missing("x and y columns name no coordinate system"),
        (Location::Geometry(_), _) => FileCrs::Missing("the geometries name no coordinate system"),
    };
    Ok((crs, sheet.starts))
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
            let fault = self.check_row(&rows).err();
            self.misaligned.extend(fault.is_some().then_some(row));
            let out = &mut builder.geometries;
            match (at, fault) {
                (Location::Geometry(_), Some(fault)) => {
                    out.end_or_reject(Err(fault), || self.line(row))?;
                }
                (Location::Geometry(column), None) => {
                    let read = read_geometry(rows.cell(column), &mut srid, out);
                    out.end_or_reject(read, || self.position(row, column))?;
                }
                _ => {}
            }
            for (column, cells) in self.columns.iter_mut().enumerate() {
                if at != Location::Geometry(column) {
                    cells.push(Some(rows.cell(column)).filter(|cell| !cell.is_empty()));
                }
            }
        }
        Ok(srid)
    }

    fn is_misaligned(&self, row: usize) -> bool {
        self.misaligned.binary_search(&row).is_ok()
    }

    /// Why a row is misaligned.
    fn check_row_again(&self, row: usize) -> Result<()> {
        let mut rows = Rows::new(self.text, self.starts[row], self.delimiter);
        rows.advance();
        self.check_row(&rows)
    }

    fn check_row(&self, rows: &Rows<'_>) -> Result<()> {
        if rows.has_open_quote {
            return Err(invalid!("a quote is opened and not closed"));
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

    fn line(&self, row: usize) -> String {
        format!("line {}", line_at(self.text, self.starts[row]))
    }

    fn position(&self, row: usize, column: usize) -> String {
        format!("{}, column {}", self.line(row), quoted(&self.names[column]))
    }

    fn locate(&self, error: VectorError, row: usize, column: usize) -> VectorError {
        error.at(self.position(row, column))
    }
}

fn read_geometry(cell: &str, srid: &mut Option<u32>, out: &mut Geometries) -> Result<GeometryType> {
    if numbers::is_absent(cell) {
        return Ok(GeometryType::Null);
    }
    match (*srid, wkt::read(cell, out)?) {
        (Some(before), (_, Some(code))) if before != code => {
            Err(invalid!("found SRID {code} after {before}; a file may have only one"))
        }
        (before, (geometry_type, code)) => {
            *srid = before.or(code);
            Ok(geometry_type)
        }
    }
}
