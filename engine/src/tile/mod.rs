//! From a checked request to the bytes of a tile: cache, admission, plan, back end.

mod admission;
mod archive;
mod background;
mod cache;
mod encoding;
mod grids;
mod plan;
#[cfg(test)]
mod tests;
mod viewport;

use std::sync::Arc;

use bytes::Bytes;
use tilery_archive::{TileCoord, gzip, is_gzipped, unpack_tile};
use tilery_config::Settings;
use tilery_decode::SampleType;
use tilery_render::RasterBuffer;
use tilery_vector::Thinning;

pub(crate) use self::admission::Admission;
pub use self::admission::Permit;
use self::admission::RenderQueues;
use self::archive::stored_tile;
use self::background::over_colour;
pub(crate) use self::background::solid_image;
use self::cache::{Tile, TileCache, TileKey, tile_key};
pub use self::encoding::{Encoding, HostEncoder};
pub(crate) use self::grids::Grids;
pub(crate) use self::plan::{CONTOUR_FIELDS, ContourFeatures, Planner, check_stack, plan_of_warps};
pub use self::viewport::{Region, Viewport, checked_bounds, served_size};
pub(crate) use self::viewport::{checked_size, parse_crs};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::metrics::Backend;
use crate::params::Format;
use crate::source::TileArchive;
use crate::style::{CompiledStyle, RenderSource, TileStyle};
use crate::threads::blocking;

/// An image counts against the queue once for each tile of this many pixels.
const TILE_PIXELS: usize = 256 * 256;

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
    content: TileContent,
    viewport: Viewport,
    /// The opaque colour that the image is composited over.
    background: Option<[u8; 3]>,
    key: TileKey,
}

/// Where a tile comes from.
#[derive(Debug)]
pub enum TileContent {
    /// Drawn in a style.
    Rendered(TileStyle),
    /// Drawn in a style, and written with a particular encoding.
    Encoded(Arc<CompiledStyle>, Encoding),
    /// Read from an archive. The format is the one that was requested.
    Stored(Arc<TileArchive>, TileCoord, Format),
}

impl ImageRequest {
    /// The request for some content in a viewport.
    pub fn new(content: TileContent, viewport: Viewport) -> Self {
        let key = match &content {
            TileContent::Rendered(style) => {
                tile_key(CacheKey::new(style.identity()).field(&viewport))
            }
            TileContent::Encoded(style, encoding) => {
                tile_key(CacheKey::new(&style.identity).field(&viewport).field(encoding))
            }
            TileContent::Stored(archive, ..) => {
                tile_key(CacheKey::new(&archive.fingerprint).field(&viewport))
            }
        };
        Self { content, viewport, background: None, key }
    }

    /// The request with strokes, markers and labels `scale` times their size, and over a background.
    pub fn presented(self, scale: u32, background: Option<[u8; 3]>) -> Self {
        let mut request = Self::new(self.content, Viewport { scale, ..self.viewport });
        if let Some(colour) = background {
            let plain = blake3::hash(&request.key.to_le_bytes());
            (request.key, request.background) =
                (tile_key(CacheKey::new(&plain).bytes(&colour)), background);
        }
        request
    }

    /// The area and size of the image.
    pub fn viewport(&self) -> &Viewport {
        &self.viewport
    }

    /// Whether the image holds values or features, and not just a picture of them.
    pub fn holds_data(&self) -> bool {
        let is_data = |format| matches!(format, Format::Cog | Format::Mvt);
        match &self.content {
            TileContent::Rendered(TileStyle::Features(_)) => true,
            TileContent::Rendered(TileStyle::Image(style, format)) => {
                is_data(*format) || style.holds_values()
            }
            TileContent::Encoded(style, _) => {
                style.holds_values() || style.sample_type() != SampleType::U8
            }
            TileContent::Stored(archive, ..) => {
                is_data(archive.format) || archive.height_encoding().is_some()
            }
        }
    }

    /// The image's format. Where the request does not fix it, as for an archive that mixes PNG and
    /// JPEG, the content tells.
    pub fn format_of(&self, image: &Image) -> Format {
        let detected = || {
            Format::from_extension(tilery_archive::TileFormat::of_tile(&image.bytes).extension())
        };
        match self.content {
            TileContent::Rendered(TileStyle::Image(_, format)) => format,
            TileContent::Rendered(TileStyle::Features(_)) => Format::Mvt,
            TileContent::Encoded(..) => detected().unwrap_or(Format::Png),
            TileContent::Stored(.., format) => detected().unwrap_or(format),
        }
    }

    /// The cache key and `ETag`: equal for requests with the same pixels, on any back end and after
    /// any restart.
    pub fn key(&self) -> u128 {
        self.key
    }
}

/// A finished image.
#[derive(Debug)]
pub struct Image {
    /// The encoded file.
    pub bytes: Bytes,
    /// The back end that drew the image.
    pub backend: Backend,
    /// Whether the image was drawn for another request.
    pub was_cached: bool,
    /// What a vector tile lacks, in order to fit.
    pub thinning: Thinning,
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
        let admitted = async {
            let origin = match &request.content {
                TileContent::Rendered(TileStyle::Image(style, _))
                | TileContent::Encoded(style, _) => remote_origin(style),
                _ => None,
            };
            let (width, height) = request.viewport.size;
            let _permit = self
                .queues
                .admit(origin, (width as usize * height as usize).div_ceil(TILE_PIXELS))?;
            let tile = self.draw(request).await;
            tile.inspect(|(_, backend, _)| self.planner.scheduler().metrics().count_tile(*backend))
        };
        let ((bytes, backend, thinning), was_cached) =
            self.cache.get_or_render(request.key, admitted).await?;
        Ok(Image { bytes, backend, was_cached, thinning })
    }

    async fn draw(
        &self,
        ImageRequest { content, viewport, background, .. }: &ImageRequest,
    ) -> Result<Tile, Error> {
        let (planner, scheduler) = (&self.planner, self.planner.scheduler());
        let (style, plan) = match content {
            TileContent::Stored(archive, coord, _) => {
                let file = Box::pin(stored_tile(archive, *coord, viewport)).await?;
                return Ok((file.into(), Backend::Cpu, Thinning::None));
            }
            TileContent::Rendered(TileStyle::Features(style)) => {
                let (file, thinning) = Box::pin(planner.vector_tile(style, viewport)).await?;
                return Ok((file.into(), Backend::Cpu, thinning));
            }
            TileContent::Encoded(style, Encoding::Host(encoder)) => {
                return Box::pin(self.draw_for_host(style, viewport, encoder)).await;
            }
            TileContent::Encoded(style, encoding) => {
                (style, encoding.finish(planner.plan_style(style, viewport).await?, style))
            }
            TileContent::Rendered(TileStyle::Image(style, format)) => (
                style,
                over_colour(planner.plan_image(style, viewport, *format).await?, *background),
            ),
        };
        let (file, backend) = scheduler.render_file(plan, &style.latency, style.is_exact).await?;
        Ok((file, backend, Thinning::None))
    }

    async fn draw_for_host(
        &self,
        style: &Arc<CompiledStyle>,
        viewport: &Viewport,
        encoder: &Arc<dyn HostEncoder>,
    ) -> Result<Tile, Error> {
        let (plan, scheduler) =
            (self.planner.plan_style(style, viewport).await?, self.planner.scheduler());
        let (image, backend) = scheduler.render_pixels(plan, &style.latency).await?;
        let (is_slow, style, viewport, encoder) =
            (encoder.is_slow(), Arc::clone(style), viewport.clone(), Arc::clone(encoder));
        let encode = move || encoder.encode(image, &style, &viewport);
        let file =
            if is_slow { blocking(encode).await? } else { scheduler.encode(encode).await?? };
        Ok((file.into(), backend, Thinning::None))
    }

    /// Draws a style's pixels on the CPU, bypassing the cache and the queue, for the caller to
    /// measure.
    pub async fn pixels(
        &self,
        style: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<RasterBuffer, Error> {
        self.planner.scheduler().read(self.planner.plan_style(style, viewport).await?).await
    }

    /// A request's vector tile, gzipped or not as `wants_gzip` says. The cache holds the tile as it
    /// was drawn or stored, and the other coding as a second entry.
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
    style.layers().into_iter().find_map(|(_, layer)| match &layer.source {
        RenderSource::Map(map) => map.rasters().find_map(|input| remote_origin(&input.style)),
        _ => layer.raster_values()?.0.origin.clone(),
    })
}
