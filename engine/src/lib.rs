//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod analysis;
mod band_statistics;
mod cache_key;
mod catalog;
pub mod cog;
mod demo;
mod engine;
mod error;
mod export;
mod features;
mod jobs;
mod layer;
mod metadata;
mod metrics;
mod params;
mod schedule;
mod seed;
mod source;
mod store;
mod style;
mod threads;
mod tile;

pub use self::analysis::{
    AtPoint, Export, FeatureFormat, LayerRecords, PointRecord, Sampling, Statistics, ZonalRow,
    ZonalStatistics,
};
pub use self::catalog::LiveCatalog;
pub use self::engine::Engine;
pub use self::error::Error;
pub use self::export::{OverlayRequest, RasterizeRequest, overlay_to_file, rasterize_to_file};
pub use self::jobs::{Job, JobRequest, Jobs};
pub use self::layer::{Definition, Layer, Services, operation_names};
pub use self::metadata::{
    LayerDescription, TileMatrixLimits, TileRange, TilesetMetadata, VectorLayer,
};
pub use self::metrics::{Backend, Metrics};
pub use self::params::{Accepted, Format, Query, StyleUse};
pub use self::schedule::{Gpu, self_test};
pub use self::seed::{Estimate, Progress, SeedRequest, Seeder, ZoomEstimate, merge_shards};
pub use self::source::{LayerOptions, RemoteProxy};
pub use self::store::{IfExists, Upload};
pub use self::style::{HeightEncoding, Style};
pub use self::threads::Pools;
pub use self::tile::{Image, ImageRequest, Permit, Region, TileRenderer};
