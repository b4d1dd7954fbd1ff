//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod analysis;
mod catalog;
pub mod cog;
mod demo;
mod engine;
mod error;
mod export;
mod jobs;
mod layer;
mod metadata;
mod metrics;
mod schedule;
mod seed;
mod source;
mod store;
mod style;
mod tile;

pub use self::analysis::{
    AtPoint, Export, FeatureFormat, LayerRecords, Record, Row as ZonalRow, Sampling, Statistics,
    ZonalStatistics,
};
pub use self::catalog::IfExists;
pub use self::engine::Engine;
pub use self::error::Error;
pub use self::export::{OverlayRequest, RasterizeRequest, overlay_to_file, rasterize_to_file};
pub use self::jobs::{Job, JobRequest, Jobs};
pub use self::layer::{Definition, Layer, LayerOptions, operation_names};
pub use self::metadata::{
    LayerDescription, TileMatrixLimits, TileRange, TilesetMetadata, VectorLayer,
};
pub use self::metrics::Metrics;
pub use self::schedule::{Backend, Gpu, Pools, self_test};
pub use self::seed::{Estimate, Progress, SeedRequest, Seeder, ZoomEstimate, merge_shards};
pub use self::source::RemoteProxy;
pub use self::store::Upload;
pub use self::style::{Accepted, Format, HeightEncoding, Query, Style, StyleUse};
pub use self::tile::{Image, ImageRequest, Permit, Region};
