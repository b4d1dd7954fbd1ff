//! Answers other than tiles: values at a point, statistics, features and exact overlays.

mod buffer;
mod features;
mod ordered;
mod overlay;
mod pixel_grid;
mod point;
mod statistics;
mod zonal;

pub(crate) use self::buffer::{Pending, box_of, reach_of};
pub use self::features::{Export, FeatureFormat};
pub(crate) use self::ordered::Ordered;
pub(crate) use self::overlay::OverlayExecutor;
pub use self::point::{AtPoint, LayerRecords, Record};
pub(crate) use self::statistics::{BandStatistics, StatisticsCache};
pub use self::statistics::{Sampling, Statistics};
pub use self::zonal::{Row, ZonalStatistics};
