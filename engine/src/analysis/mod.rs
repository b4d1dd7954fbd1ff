//! Queries other than tiles: values at a point, statistics, zonal statistics and feature exports.

mod csv;
mod features;
mod join;
mod ordered;
mod page;
mod pixel_geometry;
mod pixel_grid;
mod point;
mod statistics;
mod table_export;
mod timeseries;
mod zonal;

pub use self::features::{Export, FeatureFormat};
pub(crate) use self::features::{FeatureSet, Selection};
pub(crate) use self::join::{JoinReport, join_by_key};
pub use self::ordered::Ordered;
pub(crate) use self::page::{Criteria, position_in_table, row_of_id};
pub use self::page::{FeaturePage, PageRange};
pub use self::point::{AtPoint, LayerRecords, PointRecord};
pub(crate) use self::point::{PointQuery, PointResult};
pub(crate) use self::statistics::RasterStatistics;
pub use self::statistics::{Sampling, Statistics};
pub(crate) use self::table_export::TableExport;
pub use self::timeseries::TimeSeries;
pub(crate) use self::zonal::{FeatureSummary, ZonalOptions, fields_beside, zonal_statistics};
pub use self::zonal::{ZonalRow, ZonalTable, ZoneRow};
