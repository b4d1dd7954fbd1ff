//! What clients are told about a layer.

mod centres;
mod description;
mod details;
mod legend;
mod tileset;

pub(crate) use self::centres::Centres;
pub use self::description::LayerDescription;
pub(crate) use self::description::Particulars;
pub(crate) use self::details::Details;
pub(crate) use self::tileset::limits;
pub use self::tileset::{TileMatrixLimits, TileRange, TilesetMetadata, VectorLayer};
