//! STAC 1.0 and 1.1: items, static catalogs, stac-geoparquet and searches of an API.

mod api;
mod assets;
mod crawl;
mod document;
mod item;
mod parquet;

pub use self::api::{Api, Found, Request, Search};
pub(crate) use self::crawl::crawl;
pub(crate) use self::document::Document;
pub(crate) use self::item::{add_items, footprint};
pub(crate) use self::parquet::read_parquet;
