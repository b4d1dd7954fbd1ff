//! GeoParquet, and Parquet with its own geometry types.

mod batches;
mod geometry;
mod guard;
mod metadata;
mod projjson;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

use self::metadata::Plan;
use super::attributes::check_size;
use super::draft::{Draft, FileCrs};
use crate::error::{Result, invalid, quoted};
use crate::{Shapes, VectorError};

impl From<ParquetError> for VectorError {
    fn from(error: ParquetError) -> Self {
        damaged(error)
    }
}

fn damaged(cause: impl std::fmt::Display) -> VectorError {
    invalid!("the Parquet file is damaged or cut short: {cause}")
}

pub(super) fn read(bytes: &Bytes, draft: &mut Draft) -> Result<FileCrs> {
    // The decoders panic on some damage. The draft is dropped with the error.
    catch_unwind(AssertUnwindSafe(|| read_unguarded(bytes, draft)))
        .unwrap_or_else(|_| Err(damaged("a page does not decode")))
}

fn read_unguarded(bytes: &Bytes, draft: &mut Draft) -> Result<FileCrs> {
    guard::check_footer(bytes)?;
    let file = SerializedFileReader::new(bytes.clone())?;
    let plan = Plan::new(file.metadata().file_metadata(), draft)?;
    for group in 0..file.num_row_groups() {
        read_group(bytes, &*file.get_row_group(group)?, &plan, draft)?;
    }
    Ok(plan.crs)
}

fn read_group(
    bytes: &[u8],
    group: &dyn RowGroupReader,
    plan: &Plan,
    draft: &mut Draft,
) -> Result<()> {
    let first = draft.row();
    let rows = usize::try_from(group.metadata().num_rows()).unwrap_or(usize::MAX);
    if rows > Shapes::MOST_POINTS - first {
        return Err(invalid!("found over {} rows; split the file", Shapes::MOST_POINTS));
    }
    if rows == 0 {
        return Ok(());
    }
    check_size(first + rows, plan.attributes.len())?;
    guard::check_group(bytes, group)?;
    geometry::read(group, plan.geometry, &mut draft.geometries)
        .map_err(|error| error.at(format_args!("row {}", draft.row() + 1)))?;
    if draft.row() != first + rows {
        return Err(damaged(format_args!("found {} of {rows} geometries", draft.row() - first)));
    }
    plan.attributes.iter().try_for_each(|attribute| {
        values::read(group, attribute, first..first + rows, &mut draft.attributes)
            .map_err(|error| error.at(format_args!("column {}", quoted(attribute.schema.name()))))
    })
}
