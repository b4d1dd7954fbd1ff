//! The layer catalog, the planner, the batch scheduler and the tile cache. It knows no HTTP.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod admission;
mod analyst;
mod arrivals;
mod assembly;
mod buffers;
mod burn_file;
mod catalog;
pub mod cog;
mod demo;
mod durable;
mod engine;
mod error;
mod features;
mod frame;
mod geometries;
mod grids;
mod jobs;
mod keeper;
mod legend;
mod metrics;
mod ordered;
mod out_file;
mod overlay_file;
mod planner;
mod point;
mod reading;
mod remote;
mod schedule;
mod seed;
mod spot;
mod statistics;
mod stored_tiles;
mod style;
mod tile_cache;
mod zonal;

pub use admission::Place;
pub use burn_file::{BurnOrder, burn_to_file};
pub use catalog::{Coverage, Definition, IfExists, Limits, Outline, VectorLayer, operation_names};
pub use catalog::{Layer, LayerDescription, Upload, UploadOptions};
pub use engine::Engine;
pub use error::Error;
pub use features::{Export, FeatureFormat};
pub use frame::Region;
pub use jobs::{Job, JobRequest, Jobs};
pub use metrics::Metrics;
pub use overlay_file::{OverlayOrder, overlay_to_file};
pub use point::{AtPoint, Record};
pub use reading::{Image, ImageRequest};
pub use remote::RemoteSource;
pub use schedule::{Backend, Gpu, Pools, self_test};
pub use seed::{Estimate, Progress, SeedOrder, Seeder, ZoomEstimate, merge_shards};
pub use statistics::{Sampling, Statistics};
pub use style::{Accepted, Format, HeightEncoding, Query, Style, StyleUse};
pub use zonal::{Row as ZonalRow, ZonalStatistics};
