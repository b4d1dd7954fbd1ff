//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod arrivals;
mod catalog;
mod demo;
mod engine;
mod error;
mod grids;
mod legend;
mod metrics;
mod planner;
mod reading;
mod schedule;
mod statistics;
mod style;
mod tile_cache;

pub use catalog::{Layer, LayerDescription, Upload, UploadOptions};
pub use engine::Engine;
pub use error::Error;
pub use metrics::Metrics;
pub use reading::{Image, ImageRequest, PointValues, Region};
pub use schedule::{Backend, Gpu, Pools, self_test};
pub use statistics::{BandStatistics, Sampling};
pub use style::{Format, Query};
