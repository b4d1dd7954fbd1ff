//! TiTiler's `/cog` interface: its parameters, defaults and documents, over our render path.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod algorithm;
mod area;

mod colour_maps;
mod feature;
mod format;
mod image;
mod info;
mod measure;
mod offer;
mod params;
mod render_params;

mod style;
mod values;

use std::sync::Arc;

use tilery_decode::Raster;
use tilery_engine::{Engine, Error, Layer, RasterSource};

pub use self::colour_maps::{ColourTable, colour_map_names};
pub use self::format::FileType;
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
}

/// The file that a request's `url` names.
#[derive(Debug)]
struct Cog {
    layer: Arc<Layer>,
    rasters: Arc<RasterSource>,
    raster: Arc<Raster>,
}

impl Titiler {
    /// An adapter over `engine`, which holds all state.
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine }
    }

    async fn open(&self, params: &QueryParams<'_>) -> Result<Cog, RequestError> {
        let layer = self.engine.catalog().layer_at(params.url()?).await?;
        let rasters = layer.source.rasters().cloned().ok_or_else(Error::task_failed)?;
        let raster = rasters.raster().cloned().ok_or_else(Error::task_failed)?;
        Ok(Cog { layer, rasters, raster })
    }
}
