//! TiTiler's `/cog`, `/stac`, `/mosaicjson` and `/zarr`: their parameters, defaults and documents, over
//! our render path.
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
mod mosaic;
mod offer;
mod params;
mod render_params;
mod stac;
mod style;
mod values;
mod zarr;

use std::sync::Arc;

use tilery_decode::Raster;
use tilery_engine::{Engine, Error, Layer, NamedArray, RasterSource};
use tilery_geo::Crs;

use self::area::PixelGrid;
pub use self::colour_maps::{ColourTable, colour_map_names};
pub use self::format::FileType;
pub use self::image::{CogImageRequest, Extent};
pub use self::info::{Info, InfoFeature, Tileset};
pub use self::measure::{BandSummary, Summaries};
pub use self::mosaic::{Area, MosaicInfo, MosaicPoint};
pub use self::offer::FileOffer;
pub use self::params::{Issue, QueryParams, RequestError};
use self::stac::AssetBands;
pub use self::values::PointValues;
pub use self::zarr::DatasetPart;

/// Answers TiTiler's routes with an engine.
#[derive(Debug)]
pub struct Titiler {
    engine: Arc<Engine>,
}

/// What kind of file a group of routes takes as `url`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// `/cog`: a raster.
    Cog,
    /// `/stac`: a STAC item.
    Stac,
    /// `/mosaicjson`: a MosaicJSON.
    Mosaic,
    /// `/zarr`: a cube.
    Zarr,
}

impl Family {
    /// The first segment of the routes' paths.
    pub fn name(self) -> &'static str {
        ["cog", "stac", "mosaicjson", "zarr"][self as usize]
    }
}

/// The raster that a request's `url` names: a file, some assets of an item, a mosaic, or a cube's variable.
#[derive(Debug)]
struct Cog {
    layer: Arc<Layer>,
    rasters: Arc<RasterSource>,
    /// For an item, the bands that `assets` names.
    assets: Option<AssetBands>,
    /// For a mosaic's tile, the scenes that are listed for it, the topmost first.
    files: Option<Vec<usize>>,
    /// For a cube, the variable.
    array: Option<Arc<NamedArray>>,
}

impl Cog {
    fn of(layer: Arc<Layer>) -> Result<Self, Error> {
        let rasters = layer.source.rasters().cloned().ok_or_else(Error::task_failed)?;
        Ok(Self { layer, rasters, assets: None, files: None, array: None })
    }

    /// The file of a raster that is one.
    fn raster(&self) -> Result<&Raster, Error> {
        self.rasters.raster().map(Arc::as_ref).ok_or_else(Error::task_failed)
    }
}

impl Titiler {
    /// An adapter over `engine`, which holds all state.
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine }
    }

    async fn open(&self, params: &QueryParams<'_>) -> Result<Cog, RequestError> {
        // Boxed, so that a file's tiles do not pay for the size of the other futures.
        match params.family {
            Family::Cog => Ok(self.open_file(params.url()?).await?),
            Family::Stac => Box::pin(self.open_assets(params)).await,
            Family::Zarr => Box::pin(self.open_array(params)).await,
            Family::Mosaic => Box::pin(self.open_mosaic(params)).await,
        }
    }

    async fn open_file(&self, url: &str) -> Result<Cog, Error> {
        Cog::of(self.engine.catalog().layer_at(url).await?)
    }

    /// A raster's pixels in a CRS.
    fn pixel_grid(&self, rasters: &RasterSource, crs: &Crs) -> Result<PixelGrid, Error> {
        PixelGrid::of(rasters.placement(), *self.engine.limits(), crs)
    }
}
