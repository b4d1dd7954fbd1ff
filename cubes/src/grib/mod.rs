//! The GRIB reader, for editions 1 and 2 (WMO FM 92).
//!
//! A file is a sequence of messages, each with its own grid and description. Their headers are read
//! (`scan`), and their fields are sorted into series (`series`) that become variables with CF
//! coordinates (`variables`). A field is one chunk, which `codec` decodes.

mod codec;
mod edition1;
mod edition2;
mod field;
mod grid;
mod levels;
mod parameters;
mod product;
mod projection;
mod scan;
mod section;
mod series;
mod variables;

use std::fmt::Display;
use std::sync::Arc;

use tilery_decode::{DecodeError, Source};

use crate::{Cube, CubeFormat, CubeOptions, Group};

/// GRIB files of either edition, or of both.
pub(crate) const FORMAT: CubeFormat = CubeFormat {
    driver: "GRIB",
    extensions: &["grib2", "grib", "grb2", "grb", "grib1", "grb1", "gb2"],
    has_signature,
    open,
};

/// Whether a message starts the file, or follows the text of a bulletin's header or the length of a
/// Fortran record. A zip or another container that merely holds one does not count.
fn has_signature(head: &[u8]) -> bool {
    let is_text = |byte: &u8| matches!(byte, 1 | 3 | b'\n' | b'\r' | b' '..=b'~');
    let start = head.windows(8).position(|bytes| scan::edition(bytes).is_some());
    start.is_some_and(|start| start <= 4 || head[..start].iter().all(is_text))
}

fn open(source: &Arc<Source>, options: &CubeOptions) -> Result<Cube, DecodeError> {
    let fields = scan::read_fields(source)?;
    if !fields.iter().any(|field| field.grid.is_ok()) {
        let feature = fields.iter().find_map(|field| field.grid.as_ref().err());
        return Err(DecodeError::Unsupported(format!(
            "GRIB with {}",
            feature.map_or("no message", |feature| feature)
        )));
    }
    let series = series::find_series(&fields)?;
    Ok(Cube {
        format: &FORMAT,
        groups: vec![Group::default()],
        variables: variables::Builder::build(&series, source, options),
        sources: vec![Arc::clone(source)],
        store: None,
    })
}

fn damaged(cause: impl Display) -> DecodeError {
    DecodeError::Damaged(format!("its GRIB data is corrupt: {cause}"))
}

/// Refuses a field for a feature, which is worded to follow "GRIB with".
fn unsupported(feature: impl Display) -> DecodeError {
    DecodeError::Unsupported(feature.to_string())
}
