//! Well-known text: version 1 as GDAL and ESRI write it, and version 2.

mod geodetic;
mod read;
mod tree;
mod web_mercator;
mod write;

pub(crate) use read::{read, stated_spec};
pub(crate) use write::write;
