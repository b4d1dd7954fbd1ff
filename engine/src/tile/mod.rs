//! From a checked request to the bytes of a tile: cache, admission, plan, back end.

mod admission;
mod archive;
mod cache;
mod grids;
mod plan;
mod viewport;

use std::sync::Arc;

use bytes::Bytes;
use tilery_archive::{TileCoord, gzip, is_gzipped, unpack_tile};
use tilery_config::Settings;

pub(crate) use self::admission::Admission;
pub use self::admission::Permit;
use self::admission::RenderQueues;
use self::archive::stored_tile;
use self::cache::TileCache;
pub use self::cache::{Tile, TileKey, tile_key};
pub(crate) use self::grids::Grids;
pub(crate) use self::plan::{Planner, check_stack, plan_of_warps};
pub use self::viewport::{Region, Viewport, checked_bounds, served_size};
pub(crate) use self::viewport::{checked_size, parse_crs};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::metrics::Backend;
use crate::params::Format;
use crate::source::TileArchive;
use crate::style::{CompiledStyle, TileStyle};

/// A larger image takes as many places in the queue as it has tiles.
const TILE_PIXELS: usize = 256 * 256;

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
    content: TileContent,
    viewport: Viewport,
    key: TileKey,
}

/// Where a tile comes from.
#[derive(Debug)]
pub enum TileContent {
    /// It is drawn in a style.
    Rendered(TileStyle),
    /// It is read from an archive, and was asked for in this format.
    Stored(Arc<TileArchive>, TileCoord, Format),
}

impl ImageRequest {
    /// The request for some content in a viewport.
    pub fn new(content: TileContent, viewport: Viewport) -> Self {
        let identity = match &content {
            TileContent::Rendered(style) => style.identity(),
            TileContent::Stored(archive, ..) => &archive.fingerprint,
        };
        let key = tile_key(CacheKey::new(identity).field(&viewport));
        Self { content, viewport, key }
    }

    /// The format that was asked for, unless the image is from an archive that mixes PNG and JPEG.
    pub fn format_of(&self, image: &Image) -> Format {
        match self.content {
            TileContent::Rendered(TileStyle::Image(_, format)) => format,
            TileContent::Rendered(TileStyle::Features(_)) => Format::Mvt,
            TileContent::Stored(.., format) => Format::from_extension(
                tilery_archive::TileFormat::of_tile(&image.bytes).extension(),
            )
            .unwrap_or(format),
        }
    }

    /// Equal for requests with the same pixels, on any back end and after any restart.
    pub fn key(&self) -> u128 {
        self.key
    }
}

/// A finished image.
#[derive(Debug)]
pub struct Image {
    /// The file.
    pub bytes: Bytes,
    /// What drew it.
    pub backend: Backend,
    /// Whether it was drawn for another request.
    pub was_cached: bool,
}

/// Serves images from the tile cache, and draws those that it lacks within the queue's limits.
#[derive(Debug)]
pub struct TileRenderer {
    planner: Arc<Planner>,
    cache: TileCache,
    queues: RenderQueues,
}

impl TileRenderer {
    pub(crate) fn new(settings: &Settings, planner: Arc<Planner>) -> Result<Self, Error> {
        let cache = TileCache::new(settings, planner.scheduler().metrics())?;
        Ok(Self { planner, cache, queues: RenderQueues::new(settings.limits.max_queue) })
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, request: &ImageRequest) -> Result<Image, Error> {
        let origin = || match &request.content {
            TileContent::Rendered(TileStyle::Image(style, _)) => remote_origin(style),
            _ => None,
        };
        self.get_or_draw(request.key, &request.viewport, origin, self.draw(request)).await
    }

    /// The cached image with a key, or else the result of `draw`, which is admitted to the queue of
    /// the remote `origin` that it reads, if any.
    pub async fn get_or_draw(
        &self,
        key: TileKey,
        viewport: &Viewport,
        origin: impl FnOnce() -> Option<String>,
        draw: impl Future<Output = Result<Tile, Error>>,
    ) -> Result<Image, Error> {
        let draw = std::pin::pin!(draw);
        let admitted = async {
            let weight =
                (viewport.size.0 as usize * viewport.size.1 as usize).div_ceil(TILE_PIXELS);
            let _permit = self.queues.admit(origin(), weight)?;
            draw.await
                .inspect(|(_, backend)| self.planner.scheduler().metrics().count_tile(*backend))
        };
        let ((bytes, backend), was_cached) = self.cache.get_or_render(key, admitted).await?;
        Ok(Image { bytes, backend, was_cached })
    }

    async fn draw(
        &self,
        ImageRequest { content, viewport, .. }: &ImageRequest,
    ) -> Result<Tile, Error> {
        let (planner, scheduler) = (&self.planner, self.planner.scheduler());
        let file = match content {
            TileContent::Stored(archive, tile, _) => {
                Box::pin(stored_tile(archive, *tile, viewport)).await?
            }
            TileContent::Rendered(TileStyle::Features(style)) => {
                Box::pin(planner.vector_tile(style, viewport)).await?
            }
            TileContent::Rendered(TileStyle::Image(style, format)) => {
                let plan = planner.plan_image(style, viewport, *format).await?;
                return scheduler.render_file(plan, &style.latency, style.is_exact).await;
            }
        };
        Ok((file.into(), Backend::Cpu))
    }

    /// A request's vector tile, gzipped or not as asked. The cache holds the tile as it was drawn or
    /// stored, and the other coding as a second entry.
    pub async fn transcoded(
        &self,
        request: &ImageRequest,
        tile: Bytes,
        wants_gzip: bool,
    ) -> Result<Bytes, Error> {
        if is_gzipped(&tile) == wants_gzip {
            return Ok(tile);
        }
        let convert = move || -> Result<_, Error> {
            Ok(if wants_gzip { gzip(&tile)? } else { unpack_tile(tile.into())? })
        };
        // Keys are hashes, so the inverse of one is as good as another.
        self.cache
            .get_or_convert(!request.key, async { self.planner.scheduler().encode(convert).await? })
            .await
    }

    /// Brings the cache's size gauge up to date.
    pub(crate) async fn measure(&self) {
        self.cache.measure().await;
    }
}

/// The host or bucket of the first remote raster that a style reads.
fn remote_origin(style: &CompiledStyle) -> Option<String> {
    style.layers().into_iter().find_map(|(_, layer)| layer.raster_values()?.0.watch.origin())
}
