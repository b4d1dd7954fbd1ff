//! TiTiler's `/cog` interface: its parameters, defaults and documents, over our render path.

mod algorithm;
mod area;
mod asked;
mod by_url;
mod colour_maps;
mod file;
mod image;
mod info;
mod look;
mod measure;
mod offer;
mod shape;
mod style;
mod values;

pub use self::asked::{Asked, Issue, Refusal};
pub(crate) use self::by_url::NamedFiles;
pub use self::colour_maps::{ColourTable, colour_map_names};
pub use self::file::FileType;
pub use self::image::{Extent, ImageOrder};
pub use self::info::{Info, InfoFeature, Tileset};
pub use self::measure::{BandSummary, Summaries};
pub use self::offer::FileOffer;
pub use self::values::PointValues;
