//! Delimited text with coordinate columns or a column of geometry.

mod codes;
mod combined;
mod layout;
mod names;
mod numbers;
mod points;
mod rows;
mod types;
mod witnesses;

use tilery_geo::Crs;

use self::layout::Layout;
use self::names::Location;
use self::points::PointReader;
use self::rows::Rows;
use self::types::ColumnTypes;
use self::witnesses::Witnesses;
use super::builder::{FileCrs, TableBuilder};
use super::geometries::Geometries;
use super::wkt;
use crate::error::{Result, counted, invalid, line_at, quoted};
use crate::{GeometryType, Texts, VectorError};

/// Some rows' cells as text. A column's type is known only when all of them have been seen.
#[derive(Clone)]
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
    /// The index in the file of the first row.
    first_row: usize,
    /// Whether the file ends with these rows.
    is_last: bool,
}

/// Whether the start of a text is a table with coordinates.
pub(super) fn has_geometry(head: &str) -> bool {
    Layout::find(head).is_ok()
}

/// Whether the start of a text is a table that has both coordinates in one column.
pub(super) fn has_combined_column(head: &str) -> bool {
    Layout::find(head).is_ok_and(|layout| matches!(layout.location, Location::Combined(_)))
}

/// Returns what the file or its `sidecar` says of its CRS, and the byte offset of each row of the last part.
pub(super) fn read(
    text: &str,
    sidecar: Option<&FileCrs>,
    builder: &mut TableBuilder,
) -> Result<(FileCrs, Vec<usize>)> {
    let text = text.trim_end_matches('\x1a');
    let Layout { delimiter, names, location, body, title_rows } =
        if builder.is_plain_table { Layout::of_plain_table(text)? } else { Layout::find(text)? };
    if title_rows > 0 {
        builder.notes.add(format!("skipped {} above the header", counted(title_rows, "row")));
    }
    // The geometry column is not a field.
    builder
        .meter
        .check_fields(names.iter().filter(|name| !name.is_empty()).count().saturating_sub(1))?;
    let columns = vec![Texts::default(); names.len()];
    let (starts, misaligned, first_row, is_last) = Default::default();
    let header = Sheet { text, delimiter, names, columns, starts, misaligned, first_row, is_last };
    let (mut rows, mut srid) = (Rows::new(text, body, delimiter), None);
    let mut sheet = header.next_part(&mut rows, location, (builder, Some(&mut srid)))?;
    // A file of several parts is read twice, first for its types.
    let mut witnesses = Witnesses::new(header.clone());
    if !sheet.is_last {
        let mut rows = Rows::new(text, body, delimiter);
        while !witnesses.sheet.is_last {
            let part = witnesses.sheet.next_part(&mut rows, location, (builder, None))?;
            witnesses.add(&part, location);
            witnesses.sheet.is_last = part.is_last;
            builder.meter.streaming.iter().for_each(super::stream::Streaming::release_pages);
        }
    }
    let whole = sheet.is_last.then(|| std::mem::replace(&mut sheet, header.clone()));
    let types = ColumnTypes::new(whole.as_ref().unwrap_or(&witnesses.sheet), location);
    let (mut points, mut fields, mut first_absent) = (PointReader::default(), None, None);
    let file_crs = |srid| sidecar.cloned().unwrap_or_else(|| crs_of(location, srid));
    loop {
        let part = whole.as_ref().unwrap_or(&sheet);
        points.read(part, &types, location, builder)?;
        if part.is_last {
            // With more bad rows than good ones, the columns or the delimiter must be wrong.
            builder.geometries.faults.check(builder.row() - builder.geometries.null_count())?;
        }
        types.read_fields(part, &mut fields, builder)?;
        let absent = builder.geometries.first_absent;
        first_absent = first_absent.or_else(|| Some(part.line(absent? - part.first_row)));
        if part.is_last {
            break;
        }
        builder.end_part(file_crs(srid), Some(&|row| part.line(row)))?;
        sheet = header.next_part(&mut rows, location, (builder, Some(&mut srid)))?;
    }
    if let Some(line) = first_absent {
        let count = builder.geometries.null_count() - builder.geometries.rejected;
        let rows = if count == 1 { "row has" } else { "rows have" };
        builder.notes.add(format!("{count} {rows} no coordinates, first on {line}"));
    }
    Ok((file_crs(srid), whole.unwrap_or(sheet).starts))
}

fn crs_of(location: Location, srid: Option<u32>) -> FileCrs {
    match (location, srid) {
        (_, Some(code)) => Crs::from_epsg(code).into(),
        (
            Location::Pair { is_degrees: true, .. } | Location::Combined(_) | Location::Nowhere,
            _,
        ) => FileCrs::Implied,
        (Location::Pair { .. }, _) => FileCrs::Missing("x and y columns name no CRS"),
        (Location::Geometry(_), _) => FileCrs::Missing("the geometries name no CRS"),
    }
}

impl<'a> Sheet<'a> {
    /// The next rows under this sheet's header: all of them, or one part if the table is streamed.
    ///
    /// `srid` gets the EPSG code that the geometries carry. Without it, the builder gets nothing.
    fn next_part(
        &self,
        rows: &mut Rows<'a>,
        at: Location,
        (builder, mut srid): (&mut TableBuilder, Option<&mut Option<u32>>),
    ) -> Result<Self> {
        let (columns, names) = (vec![Texts::default(); self.names.len()], self.names.clone());
        // Of a part that is read only for its types, it matters only whether it is the first.
        let first_row = if srid.is_some() { builder.row() } else { self.starts.len() };
        let (starts, misaligned, is_last) = Default::default();
        let mut part = Self { names, columns, starts, misaligned, first_row, is_last, ..*self };
        let streaming = builder.meter.streaming.as_ref();
        let mut bytes_left = streaming.map_or(usize::MAX, |streaming| streaming.stream.part_bytes);
        while bytes_left > 0
            && let Some(span) = rows.advance()
        {
            let (row, bytes) = (
                part.starts.len(),
                span.len() + self.names.len() * Texts::ROW_BYTES + size_of::<usize>(),
            );
            bytes_left = bytes_left.saturating_sub(bytes);
            part.starts.push(span.start);
            let fault = part.check_row(rows).err();
            part.misaligned.extend(fault.is_some().then_some(row));
            if let Some(srid) = srid.as_deref_mut() {
                builder.meter.check_features(first_row + row + 1)?;
                builder.meter.spend(bytes)?;
                let out = &mut builder.geometries;
                match (at, fault) {
                    (Location::Geometry(_), Some(fault)) => {
                        out.end_or_reject(Err(fault), || part.line(row))?;
                    }
                    (Location::Nowhere, Some(fault)) => return Err(fault.at(part.line(row))),
                    (Location::Nowhere, None) => out.end_feature(GeometryType::Null)?,
                    (Location::Geometry(column), None) => {
                        let read = read_geometry(rows.cell(column), srid, out);
                        out.end_or_reject(read, || part.position(row, column))?;
                    }
                    _ => {}
                }
            }
            for (column, cells) in part.columns.iter_mut().enumerate() {
                if at != Location::Geometry(column) {
                    cells.push(Some(rows.cell(column)).filter(|cell| !cell.is_empty()));
                }
            }
        }
        part.is_last = rows.clone().advance().is_none();
        Ok(part)
    }

    /// Appends a row of another part of the file.
    fn push_row(&mut self, part: &Sheet<'_>, row: usize, at: Location) {
        self.misaligned.extend(part.is_misaligned(row).then_some(self.starts.len()));
        self.starts.push(part.starts[row]);
        for (column, (cells, other)) in self.columns.iter_mut().zip(&part.columns).enumerate() {
            if at != Location::Geometry(column) {
                cells.push(other.get(row));
            }
        }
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
