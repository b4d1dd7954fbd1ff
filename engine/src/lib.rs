//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod analysis;
mod band_statistics;
mod cache_key;
mod catalog;
mod demo;
mod engine;
mod error;
mod export;
mod features;
mod layer;
mod metadata;
mod metrics;
mod params;
mod schedule;
mod source;
mod store;
mod style;
#[cfg(test)]
mod test_rasters;
mod threads;
mod tile;

pub use self::analysis::{
    AtPoint, Export, FeatureFormat, LayerRecords, Ordered, PointRecord, Sampling, Statistics,
    ZonalRow, ZonalStatistics,
};
pub use self::band_statistics::BandStatistics;
pub use self::cache_key::{CacheKey, KeyField};
pub use self::catalog::LiveCatalog;
pub use self::engine::Engine;
pub use self::error::Error;
pub use self::export::{OverlayRequest, RasterizeRequest, overlay_to_file, rasterize_to_file};
pub use self::features::{FeatureSource, Footprint};
pub use self::layer::{
    Definition, Layer, Services, SharedSource, operation_names, raster_values, stretch_statistics,
};
pub use self::metadata::{
    LayerDescription, TileMatrixLimits, TileRange, TilesetMetadata, VectorLayer, limits,
};
pub use self::metrics::{Backend, Metrics};
pub use self::params::{Accepted, Format, Parameters, Query, StyleUse};
pub use self::schedule::{Gpu, Latency, Scheduler, self_test};
pub use self::source::{FilterMask, LayerOptions, RasterSource, RemoteProxy, VectorSource};
pub use self::store::{IfExists, UNFINISHED, Upload, write_durably};
pub use self::style::{
    AlphaUse, ColourParams, Colouring, Colours, CompiledStyle, FeatureStyle, HeightEncoding,
    PixelAlgorithm, RenderSource, StretchNeed, Style, TerrainProduct, TileStyle, ValueParams,
    Values,
};
pub use self::threads::{Pools, blocking};
pub use self::tile::{
    Encoding, HostEncoder, Image, ImageRequest, Permit, Region, TileContent, TileRenderer,
    Viewport, checked_bounds, served_size,
};
pub use tilery_vector::FieldType;
