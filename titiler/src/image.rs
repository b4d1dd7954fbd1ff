//! Tiles, previews, boxes and features as images.

use std::sync::Arc;

use tilery_decode::Description;
use tilery_engine::{
    CacheKey, Error, Image, RasterSource, Tile, TileKey, Viewport, blocking, checked_bounds,
    served_size, tile_key,
};
use tilery_geo::{Bounds, Crs, CrsName, TileGrid};

use crate::Titiler;
use crate::area::{PixelGrid, Sizing, meets, transform_bounds};
use crate::by_url::UrlSource;
use crate::file::{FileType, Writing};
use crate::info::crs_uri;
use crate::params::{Param, QueryParams, RequestError};
use crate::shape::{Shape, parse_body};
use crate::style::CogStyle;

/// What an image shows, in the words of its path. A `size` is such as `800x600`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Extent<'a> {
    /// A grid's tile, by zoom, column and row.
    Tile { grid: &'a str, place: [&'a str; 3] },
    /// The whole file.
    Preview { size: Option<&'a str> },
    /// A box, as four numbers between commas.
    Bbox { bounds: &'a str, size: Option<&'a str> },
    /// What a GeoJSON feature touches.
    Feature { body: &'a [u8], size: Option<&'a str> },
}

/// A checked request for an image.
#[derive(Debug)]
pub struct CogImageRequest {
    style: Arc<CogStyle>,
    viewport: Viewport,
    shape: Option<Shape>,
    has_mask: bool,
    /// Its format.
    pub file_type: FileType,
    /// The address of its coordinate system's definition, if there is one.
    pub crs: Option<String>,
    /// Equal for requests with the same pixels.
    pub key: TileKey,
}

impl CogImageRequest {
    /// Its edges, in its own system.
    pub fn bounds(&self) -> Bounds {
        self.viewport.bounds
    }
}

/// The parameters that decide a tile's size.
pub(crate) struct TileSize {
    side: Option<u64>,
    buffer: f64,
}

impl TileSize {
    pub(crate) fn read(params: &QueryParams<'_>) -> Result<Self, RequestError> {
        // Kernels always read past a tile's edge, which is all that padding is for.
        params.get("padding", Param::positive)?;
        let buffer = params.get("buffer", |given| match given.number()? {
            ..=0.0 => Err(given.not_above(0)),
            pixels if pixels % 0.5 == 0.0 => Ok(pixels),
            _ => Err(Error::parameter("buffer", "it must be a multiple of 0.5").into()),
        })?;
        Ok(Self { side: params.get("tilesize", Param::positive)?, buffer: buffer.unwrap_or(0.0) })
    }
}

impl Titiler {
    /// Checks a request for an image. `extension` is its path's.
    pub async fn order(
        &self,
        params: &QueryParams<'_>,
        extent: Extent<'_>,
        extension: Option<&str>,
    ) -> Result<CogImageRequest, RequestError> {
        let file_type = FileType::of(params, extension)?;
        let has_mask = params.get("return_mask", Param::switch)?.unwrap_or(true);
        let named = self.by_url(params.url()?).await?;
        let (style, viewport, shape, crs);
        if let Extent::Tile { grid, place } = extent {
            let grid = self.grid(grid)?;
            style = self.style(&named, params, (file_type.purpose(), grid.crs())).await?;
            let margin = style.process.as_ref().map_or(0.0, |process| process.margin);
            (viewport, shape) =
                (self.tile_frame(&named.rasters, params, (grid, place), margin).await?, None);
            crs = match grid.crs_name() {
                CrsName::Uri(uri) => Some(uri.replace("/OGC/1.3/", "/OGC/0/")),
                CrsName::Defined { .. } => None,
            };
        } else {
            (viewport, shape) = window(&named, params, extent)?;
            style = self.style(&named, params, (file_type.purpose(), &viewport.crs)).await?;
            crs = crs_uri(&viewport.crs);
        }
        let mut key = CacheKey::new(&style.identity);
        let key =
            tile_key(key.field((file_type as u8, has_mask)).field(&viewport).field(shape.as_ref()));
        Ok(CogImageRequest { style, viewport, shape, has_mask, file_type, crs, key })
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, order: &CogImageRequest) -> Result<Image, Error> {
        let draw = Box::pin(self.draw_order(order));
        self.engine
            .tiles()
            .get_or_draw(order.key, &order.viewport, || order.style.rasters.watch.origin(), draw)
            .await
    }

    async fn draw_order(&self, order: &CogImageRequest) -> Result<Tile, Error> {
        let &CogImageRequest { file_type, has_mask, ref style, ref viewport, .. } = order;
        let plan = self.plan_styled(style, viewport).await?;
        let (mut picture, backend) =
            self.engine.services().scheduler().render_pixels(plan, &style.latency).await?;
        if let Some(shape) = order.shape.clone() {
            let viewport = viewport.clone();
            let cut = move || {
                shape.cut(&viewport, &mut picture);
                Ok(picture)
            };
            picture = blocking(cut).await?;
        }
        let georeference = (file_type == FileType::Tiff)
            .then(|| (viewport.transform(), viewport.crs.to_geokeys()));
        let metadata = georeference.as_ref().and_then(|_| style.tiff_metadata());
        let style = Arc::clone(style);
        let write = move || {
            let description = Description { georeference, metadata, ..Description::default() };
            let (is_exact, blank) = (style.is_exact, style.blank.as_deref());
            Writing { file_type, has_mask, is_exact, blank, description }.write(picture)
        };
        let file = self.engine.services().scheduler().encode(write).await??;

        Ok((file.into_boxed_slice().into(), backend))
    }

    /// An algorithm's `margin` is taken from the buffer, but never from the tile.
    async fn tile_frame(
        &self,
        rasters: &Arc<RasterSource>,
        params: &QueryParams<'_>,
        (grid, place): (&TileGrid, [&str; 3]),
        margin: f64,
    ) -> Result<Viewport, RequestError> {
        let index = |at: usize| Param::in_path(["z", "x", "y"][at], place[at]).whole();
        let (z, x, y, wanted) = (index(0)?, index(1)?, index(2)?, TileSize::read(params)?);
        let view =
            rasters.views_async(grid.crs(), self.engine.services().scheduler().pools()).await?;
        let found = u8::try_from(z).ok().and_then(|zoom| {
            let bounds = grid.tile_bounds(zoom, x.try_into().ok()?, y.try_into().ok()?)?;
            let has_data = meets(&view.each[0], rasters.first().placement.size(), &bounds);
            grid.tile_size(zoom).filter(|_| has_data).map(|size| (bounds, size))
        });
        let (bounds, size) = found.ok_or_else(|| {
            Error::NotFound(format!("Tile(x={x}, y={y}, z={z}) is outside bounds"))
        })?;
        let [width, height] = [size.0, size.1].map(|own| wanted.side.unwrap_or(own.into()) as f64);
        let buffer = (wanted.buffer - margin).max(0.0);
        let size = served_size(
            [width, height].map(|own| (own + 2.0 * buffer) as u64),
            self.engine.limits(),
        )?;
        let bounds = bounds.padded(
            buffer * (bounds.east - bounds.west) / width,
            buffer * (bounds.north - bounds.south) / height,
        );
        Ok(Viewport::new(grid.crs().clone(), bounds, size))
    }
}

/// The system of a request's coordinates, and that of its result.
pub(crate) fn systems(params: &QueryParams<'_>) -> Result<[Crs; 2], RequestError> {
    let given = params.get("coord_crs", Param::crs)?.unwrap_or_else(Crs::wgs84);
    Ok([given.clone(), params.get("dst_crs", Param::crs)?.unwrap_or(given)])
}

/// The numbers between a path's commas, one for each name.
pub(crate) fn coordinates<const N: usize>(
    text: &str,
    names: [&str; N],
) -> Result<[f64; N], RequestError> {
    let (mut items, mut numbers) = (text.splitn(N, ','), [0.0; N]);
    for (number, name) in numbers.iter_mut().zip(names) {
        *number = Param::in_path(name, items.next().unwrap_or_default()).number()?;
    }
    Ok(numbers)
}

/// The frame of anything but a tile.
fn window(
    named: &UrlSource,
    params: &QueryParams<'_>,
    extent: Extent<'_>,
) -> Result<(Viewport, Option<Shape>), RequestError> {
    let (raster, [given, wanted]) = (named.rasters.first(), systems(params)?);
    let (bounds, size, shape) = match extent {
        Extent::Bbox { bounds, size } => {
            let corners = coordinates(bounds, ["minx", "miny", "maxx", "maxy"])?;
            (checked_bounds("bbox", corners, &given)?, size, None)
        }
        Extent::Feature { body, size } => {
            let shape = Shape::of_feature(&parse_body(body)?, &given)?;
            (shape.bounds, size, Some(shape))
        }
        Extent::Preview { size } => {
            let crs = params.get("dst_crs", Param::crs)?;
            let sheet = PixelGrid::of(raster, crs.as_ref().unwrap_or(raster.placement.crs()))?;
            return Ok((sheet.whole(Sizing::PREVIEW.read(params, size)?)?, None));
        }
        Extent::Tile { .. } => return Err(Error::task_failed().into()),
    };
    let bounds = transform_bounds(bounds, [&given, &wanted], "dst_crs")?;
    Ok((
        PixelGrid::of(raster, &wanted)?.part(bounds, Sizing::default().read(params, size)?)?,
        shape,
    ))
}
