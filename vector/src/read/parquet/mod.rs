//! GeoParquet, and Parquet with its own geometry types.

mod batches;
mod geometry;
mod guard;
mod metadata;
mod row_groups;
mod rows;
mod values;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

use self::metadata::Plan;
pub(super) use self::row_groups::RowGroups;
pub use self::rows::{NestedRow, ParquetRows, PathStep};
use super::builder::{FileCrs, TableBuilder};
use crate::error::{Result, invalid, quoted};
use crate::{GeometryType, VectorError};

impl From<ParquetError> for VectorError {
    fn from(error: ParquetError) -> Self {
        damaged(error)
    }
}

fn damaged(cause: impl std::fmt::Display) -> VectorError {
    invalid!("the Parquet file is damaged or cut short: {cause}")
}

pub(super) fn read(bytes: &Bytes, builder: &mut TableBuilder) -> Result<FileCrs> {
    guarded(|| read_unguarded(bytes, builder))
}

/// The decoders panic on some damage. The half-built table is dropped with the error.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    tilery_config::without_panics(read).unwrap_or_else(|| Err(damaged("a page does not decode")))
}

fn read_unguarded(bytes: &Bytes, builder: &mut TableBuilder) -> Result<FileCrs> {
    guard::check_footer(bytes, builder.meter.root_depth())?;
    let file = SerializedFileReader::new(bytes.clone())?;
    let plan = Plan::new(file.metadata().file_metadata(), builder)?;
    for group in 0..file.num_row_groups() {
        read_group(bytes, &*file.get_row_group(group)?, &plan, builder)?;
        builder.offer_part(|| plan.crs.clone())?;
    }
    Ok(plan.crs)
}

fn read_group(
    bytes: &[u8],
    group: &dyn RowGroupReader,
    plan: &Plan,
    builder: &mut TableBuilder,
) -> Result<()> {
    let first = builder.row();
    let rows = usize::try_from(group.metadata().num_rows()).unwrap_or(usize::MAX);
    builder.meter.check_features(rows.saturating_add(first))?;
    if rows == 0 {
        return Ok(());
    }
    // Every row takes a few bytes, and at least one in each column.
    builder.meter.cover(rows * (5 + plan.attributes.len()))?;
    guard::check_group(bytes, group, &builder.meter)?;
    match plan.geometry {
        Some(encoded) => geometry::read(group, encoded, &mut builder.geometries)
            .map_err(|error| error.at("the geometry column"))?,
        None => (0..rows).try_for_each(|_| builder.geometries.end_feature(GeometryType::Null))?,
    }
    if builder.row() != first + rows {
        return Err(damaged(format_args!("found {} of {rows} geometries", builder.row() - first)));
    }
    plan.attributes.iter().try_for_each(|attribute| {
        values::read(group, attribute, first..first + rows, &mut builder.attributes)
            .map_err(|error| error.at(format_args!("column {}", quoted(attribute.schema.name()))))
    })
}
