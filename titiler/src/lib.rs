//! TiTiler's `/cog` interface: its parameters, defaults and documents, over our render path.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod algorithm;
mod area;
mod by_url;
mod colour_maps;
mod file;
mod image;
mod info;
mod measure;
mod offer;
mod params;
mod render_params;
mod shape;
mod style;
mod values;

use std::sync::Arc;

use tilery_engine::Engine;

use self::by_url::UrlSources;
pub use self::colour_maps::{ColourTable, colour_map_names};
pub use self::file::FileType;
pub use self::image::{CogImageRequest, Extent};
pub use self::info::{Info, InfoFeature, Tileset};
pub use self::measure::{BandSummary, Summaries};
pub use self::offer::FileOffer;
pub use self::params::{Issue, QueryParams, RequestError};
pub use self::values::PointValues;

/// Answers TiTiler's `/cog` routes with an engine.
#[derive(Debug)]
pub struct Titiler {
    engine: Arc<Engine>,
    named: UrlSources,
}

impl Titiler {
    /// It starts with no file open.
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, named: UrlSources::default() }
    }
}
