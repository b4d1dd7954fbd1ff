//! Metadata for clients: layer descriptions, tileset metadata and legends.

mod description;
mod details;
mod legend;
mod tileset;

pub use self::description::LayerDescription;
pub(crate) use self::description::{SourceSummary, described, fitting_zoom, narrowest, width};
pub(crate) use self::details::{
    BandDetails, Computation, Details, DimensionDetails, Georeferencing, JoinDetails,
    SampleDetails, StackedLayer, SummaryDetails, VariableDetails,
};
pub use self::legend::{LegendDocument, notice_image};
pub use self::tileset::{
    TileMatrixLimits, TileRange, TilesetMetadata, TimeDimension, VectorLayer, limits,
};
pub(crate) use self::tileset::{bounds_in_tms, dimension, tms_suits, vector_layer, widened};
