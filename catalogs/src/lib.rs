//! Reads catalogs of raster files, STAC and MosaicJSON, into one list of [`Item`]s.
//!
//! This crate opens no file and makes no request. Its caller does both, and so decides what may be read.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod address;
mod builder;
mod error;
mod format;
mod hrefs;
mod item;
mod mosaicjson;
mod snapshot;
mod stac;

pub use address::{name_for_message, resolve};
pub use error::CatalogError;
pub use format::{Content, Links, Reader, is_likely_catalog};
pub use hrefs::Hrefs;
pub use item::{Asset, Band, BitField, Catalog, Item, Projection};
pub use mosaicjson::MosaicJson;
pub use snapshot::{Provenance, Snapshot};
pub use stac::{Api, Found, Request, Search};
