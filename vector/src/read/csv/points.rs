//! The points of a table whose coordinates are in two columns, or together in one.

use super::Sheet;
use super::combined::{Pair, order_of};
use super::names::{Location, Order, stated_order};
use super::numbers::is_absent;
use super::types::ColumnTypes;
use crate::error::{Result, invalid, quoted};
use crate::read::builder::TableBuilder;
use crate::{GeometryType, Point, VectorError};

/// A row's point if it has one, or else the fault and its column.
type RowPoint = Result<Option<Point>, (VectorError, Option<usize>)>;

/// Reads the points of a file, part by part.
#[derive(Default)]
pub(super) struct PointReader {
    /// The order of combined coordinates, which the first part decides.
    order: Option<Order>,
    /// The sum and the number of the points so far, by which a row of totals is known.
    sum: Point,
    count: usize,
}

impl PointReader {
    pub(super) fn read(
        &mut self,
        sheet: &Sheet<'_>,
        types: &ColumnTypes<'_>,
        location: Location,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let cell =
            |row, column: usize| sheet.columns[column].get(row).filter(|cell| !is_absent(cell));
        let unexpected = |cell, wanted: &str, column| {
            (invalid!("found {}; expected {wanted}", quoted(cell)), Some(column))
        };
        match location {
            Location::Geometry(_) | Location::Nowhere => Ok(()),
            Location::Pair { x, y, .. } => {
                let (parse_x, parse_y) = (types.coordinate_parser(x)?, types.coordinate_parser(y)?);
                let coordinate = |row, column, parse: &dyn Fn(&str) -> Option<f64>| {
                    let parse = |cell| {
                        parse(cell).ok_or_else(|| unexpected(cell, "a number or nothing", column))
                    };
                    cell(row, column).map(parse).transpose()
                };
                self.add_points(sheet, builder, |row| {
                    let (x, y) = (coordinate(row, x, &parse_x)?, coordinate(row, y, &parse_y)?);
                    Ok(x.zip(y).map(Into::into))
                })
            }
            Location::Combined(column) => {
                let (name, cells) = (&sheet.names[column], sheet.columns[column].iter().flatten());
                let order =
                    self.order.or(stated_order(name)).map_or_else(|| order_of(name, cells), Ok)?;
                self.order = Some(order);
                self.add_points(sheet, builder, |row| {
                    let parse = |cell| {
                        Pair::parse(cell).ok_or_else(|| unexpected(cell, "two coordinates", column))
                    };
                    Ok(cell(row, column).map(parse).transpose()?.map(|pair| pair.point(order)))
                })
            }
        }
    }

    fn add_points(
        &mut self,
        sheet: &Sheet<'_>,
        builder: &mut TableBuilder,
        point_in: impl Fn(usize) -> RowPoint,
    ) -> Result<()> {
        let (out, Self { sum, count, .. }) = (&mut builder.geometries, self);
        for row in 0..sheet.starts.len() {
            let alignment =
                if sheet.is_misaligned(row) { sheet.check_row_again(row) } else { Ok(()) };
            let (read, column) =
                match alignment.map_err(|fault| (fault, None)).and_then(|()| point_in(row)) {
                    Ok(None) => (Ok(GeometryType::Null), None),
                    Ok(Some(point)) if *count > 1 && is_totals(sheet, row, point, *sum) => {
                        (Err(invalid!("found a row of totals, which is no place")), None)
                    }
                    Ok(Some(point)) => {
                        (*sum, *count) = ([sum[0] + point[0], sum[1] + point[1]], *count + 1);
                        (out.points([point].into_iter()).map(|()| GeometryType::Point), None)
                    }
                    Err((fault, column)) => (Err(fault), column),
                };
            out.end_or_reject(read, || {
                column.map_or_else(|| sheet.line(row), |column| sheet.position(row, column))
            })?;
        }
        Ok(())
    }
}

/// Whether a row is a spreadsheet's totals, whose summed coordinates would make a false point.
fn is_totals(sheet: &Sheet<'_>, row: usize, point: Point, sum: Point) -> bool {
    let is_label = |cell: &str| ["total", "sum"].iter().any(|word| cell.contains(word));
    let mut cells = sheet.columns.iter().filter_map(|cells| cells.get(row));
    sheet.is_last && row + 1 == sheet.starts.len()
        // The total may be shown rounded.
        && (0..2).all(|axis| (sum[axis] - point[axis]).abs() <= 0.5)
        && cells.any(|cell| is_label(&cell.to_lowercase()))
}
