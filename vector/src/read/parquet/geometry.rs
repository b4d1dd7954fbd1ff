//! The geometry column of a row group.

use parquet::data_type::{ByteArray, ByteArrayType, DoubleType};
use parquet::file::reader::RowGroupReader;

use super::batches::Batches;
use super::damaged;
use super::metadata::Encoded;
use crate::GeometryType;
use crate::error::Result;
use crate::read::geometries::Geometries;
use crate::read::wkb;

pub(super) fn read(group: &dyn RowGroupReader, how: Encoded, out: &mut Geometries) -> Result<()> {
    match how {
        Encoded::Wkb(leaf) => Batches::<ByteArrayType>::new(group, leaf)?.for_each(|value| {
            match value.map(ByteArray::data) {
                None | Some([]) => out.end_feature(GeometryType::Null),
                Some(bytes) => {
                    let (number, read) = (out.len() + 1, wkb::read(bytes, out));
                    out.end_or_reject(read.map(|read| read.0), || format!("row {number}"))
                }
            }
        }),
        Encoded::Native { of, x, y } => read_native(group, of, [x, y], out),
    }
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
