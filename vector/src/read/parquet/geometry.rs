//! The geometry column of a row group.

use parquet::data_type::{ByteArray, ByteArrayType, DoubleType};
use parquet::file::reader::RowGroupReader;

use super::batches::Batches;
use super::damaged;
use super::metadata::Encoded;
use crate::error::Result;
use crate::read::geometries::Geometries;
use crate::read::wkb;
use crate::{DecodedWkb, GeometryType, WkbDecoder};

/// About the memory that a cell takes besides its bytes, while it waits for a [`WkbDecoder`].
const CELL_BYTES: usize = 48;

pub(super) fn read(group: &dyn RowGroupReader, how: Encoded, out: &mut Geometries) -> Result<()> {
    match (how, out.wkb_decoder.clone()) {
        (Encoded::Wkb(leaf), None) => Batches::<ByteArrayType>::new(group, leaf)?
            .for_each(|value| read_cell(value.map_or(&[], ByteArray::data), out)),
        (Encoded::Wkb(leaf), Some(decoder)) => {
            read_with(&*decoder, Batches::new(group, leaf)?, out)
        }
        (Encoded::Native { of, x, y }, _) => read_native(group, of, [x, y], out),
    }
}

fn read_cell(bytes: &[u8], out: &mut Geometries) -> Result<()> {
    if bytes.is_empty() {
        return out.end_feature(GeometryType::Null);
    }
    let (number, read) = (out.len() + 1, wkb::read(bytes, out));
    out.end_or_reject(read.map(|read| read.0), || format!("row {number}"))
}

/// Gathers a column's cells into batches of the size that a decoder asks for.
fn read_with(
    decoder: &dyn WkbDecoder,
    mut column: Batches<ByteArrayType>,
    out: &mut Geometries,
) -> Result<()> {
    let (mut values, mut rows, mut bytes) = (Vec::<ByteArray>::new(), Vec::new(), 0);
    let mut has_more = true;
    while has_more {
        has_more = column.advance()?;
        for slot in column.slots() {
            bytes += CELL_BYTES + slot.value.map_or(0, |index| column.values[index].len());
            rows.push(slot.value.map(|index| values.len() + index));
        }
        values.append(&mut column.values);
        if bytes >= decoder.batch_bytes() || (!has_more && bytes > 0) {
            let cell = |row: Option<usize>| row.map_or(&[][..], |index| values[index].data());
            read_cells(decoder, &rows.drain(..).map(cell).collect::<Vec<_>>(), out)?;
            values.clear();
            bytes = 0;
        }
    }
    Ok(())
}

fn read_cells(decoder: &dyn WkbDecoder, cells: &[&[u8]], out: &mut Geometries) -> Result<()> {
    let Some(DecodedWkb { shapes, skipped }) = decoder.decode(cells) else {
        return cells.iter().try_for_each(|cell| read_cell(cell, out));
    };
    if skipped.is_empty() {
        return out.append(&shapes);
    }
    let mut skipped = skipped.into_iter().peekable();
    (0..cells.len()).try_for_each(|row| match skipped.next_if_eq(&row) {
        Some(_) => read_cell(cells[row], out),
        None => out.append_feature(&shapes, row),
    })
}

fn read_native(
    group: &dyn RowGroupReader,
    of: GeometryType,
    [x, y]: [usize; 2],
    out: &mut Geometries,
) -> Result<()> {
    let schema = group.metadata().schema_descr();
    let is_nullable = schema.get_column_root(x).is_optional();
    // The innermost list is a path, and the one around that a polygon if there are any.
    let path_level = schema.column(x).max_rep_level().max(1);
    let polygon_level = (path_level - 1).max(1);
    let mut xs = Batches::<DoubleType>::new(group, x)?;
    let mut ys = Batches::<DoubleType>::new(group, y)?;
    let mut path = Vec::new();
    while xs.advance()? {
        if !ys.advance()? || xs.values.len() != ys.values.len() {
            return Err(damaged("x and y differ in number"));
        }
        let mut slots = xs.slots().peekable();
        while let Some(slot) = slots.next() {
            if slot.repetition < polygon_level {
                out.begin_polygon();
            }
            path.extend(slot.value.map(|index| [xs.values[index], ys.values[index]]));
            let next = slots.peek().map_or(0, |next| next.repetition);
            if next < path_level {
                out.path(of, path.drain(..))?;
            }
            if next == 0 {
                let is_null = is_nullable && slot.definition == 0;
                out.end_feature(if is_null { GeometryType::Null } else { of })?;
            }
        }
    }
    Ok(())
}
