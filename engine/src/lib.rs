//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Start at [`Engine`]: a [`CatalogView`] of its catalog finds a [`Layer`], and its [`TileRenderer`] serves tiles.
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
mod period;
mod schedule;
mod source;
mod store;
mod style;
#[cfg(test)]
mod test_rasters;
mod threads;
mod tile;

// For the server's routes and commands.
pub use self::analysis::{
    AtPoint, Export, FeatureFormat, FeaturePage, LayerRecords, PageRange, PointRecord, Sampling,
    Statistics, TimeSeries, ZonalRow, ZonalTable, ZoneRow,
};
pub use self::catalog::{
    CatalogView, LayerPatch, Lineage, LiveCatalog, NamedArray, NamedDocument, Reloaded, Scope,
    check_layers, id_for_name,
};
pub use self::engine::Engine;
pub use self::error::Error;
pub use self::export::{
    ExportRequest, OverlayRequest, RasterizeRequest, export_to_file, overlay_to_file,
    rasterize_to_file,
};
pub use self::layer::{Definition, Layer, Services, SharedSource, operation_names};
pub use self::metadata::{
    LayerDescription, LegendDocument, TileMatrixLimits, TileRange, TilesetMetadata, TimeDimension,
    VectorLayer, notice_image,
};
pub use self::metrics::Metrics;
pub use self::params::{Accepted, Format, Query, StyleUse};
pub use self::schedule::{Latency, self_test};
pub use self::source::{CubeArray, Dimension, DimensionKind, LayerOptions, RemoteProxy};
pub use self::store::{IfExists, Upload};
pub use self::style::{AlphaUse, HeightEncoding, Style};
pub use self::tile::{Image, Permit, Region, TileRenderer};
pub use tilery_label::use_fonts;
pub use tilery_remote::interrupt as interrupt_remote_requests;
pub use tilery_vector::FieldType;

// Also for the seed and titiler crates, which compile styles, plan and render for themselves.
pub use self::analysis::Ordered;
pub use self::band_statistics::BandStatistics;
pub use self::cache_key::{CacheKey, KeyField};
pub use self::features::{FeatureSource, Footprint};
pub use self::layer::{raster_values, stretch_statistics};
pub use self::metadata::limits;
pub use self::metrics::Backend;
pub use self::params::Parameters;
pub use self::schedule::{Gpu, Scheduler};
pub use self::source::{FilterMask, RasterSource, VectorSource};
pub use self::store::{UNFINISHED, write_durably};
pub use self::style::{
    ColourParams, Colouring, Colours, CompiledStyle, FeatureStyle, LabelLayer, PixelAlgorithm,
    RenderSource, StretchNeed, TerrainProduct, TileStyle, ValueParams, Values,
};
pub use self::style::{MapInput, MapStyle};
pub use self::threads::blocking;
pub use self::tile::{
    Encoding, HostEncoder, ImageRequest, TileContent, Viewport, checked_bounds, served_size,
};

// Only for benchmarks and tests of the back ends.
pub use self::threads::Pools;
