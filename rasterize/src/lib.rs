//! Geometry to pixels: burned values and antialiased drawing, with the same bits from both back
//! ends.
//!
//! Positions are pixels of a whole [`RasterGrid`], never of one tile, so no pixel depends on the
//! extent that is requested. Each `.cu` or `.cuh` file is the twin of the Rust beside it.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod areas;
mod burn;
mod device;
mod device_cache;
mod draw;
mod geometry;
mod outlines;
mod plan;
mod window;
mod zones;

pub use burn::{
    Burn, BurnTotals, FeatureValues, GroupedTotals, Merge, Numbers, SharedTotals, SumsTooWide,
};
pub use device::{DeviceRasterizer, PROGRAMS, RasterizeJobs, SUM_HEADERS};
pub use draw::{
    Drawing, FeatureColours, FeatureSizes, FeatureSymbol, LineCap, LinePattern, SymbolList,
};
pub use geometry::Geometry;
pub use plan::{Buffers, Method, Rasterization};
pub use window::RasterGrid;
pub use zones::Zones;
