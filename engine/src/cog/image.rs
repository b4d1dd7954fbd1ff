//! Tiles, previews, boxes and features as images.

use std::sync::Arc;

use tilery_decode::Description;
use tilery_geo::{Bounds, Crs, CrsName, TileGrid};
use tilery_render::Rendered;

use super::area::{Sheet, Sizing, carry_box, meets};
use super::asked::{Asked, Given, Refusal};
use super::by_url::Named;
use super::file::{FileType, Writing};
use super::info::crs_uri;
use super::shape::{Shape, parse_body};
use super::style::Style;
use crate::Error;
use crate::engine::Engine;
use crate::schedule::{blocking, lost_work};
use crate::source::Rasters;
use crate::tile::{Frame, Image, Key, TILE_PIXELS, Tile, checked_box, served_size};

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
pub struct ImageOrder {
    style: Arc<Style>,
    frame: Frame,
    shape: Option<Shape>,
    has_mask: bool,
    /// Its format.
    pub file_type: FileType,
    /// The address of its coordinate system's definition, if there is one.
    pub crs: Option<String>,
    /// Equal for requests with the same pixels.
    pub key: Key,
}

impl ImageOrder {
    /// Its edges, in its own system.
    pub fn bounds(&self) -> Bounds {
        self.frame.bounds
    }
}

/// The parameters that decide a tile's size.
pub(super) struct TileSize {
    side: Option<u64>,
    buffer: f64,
}

impl TileSize {
    pub(super) fn read(asked: &Asked<'_>) -> Result<Self, Refusal> {
        // Kernels always read past a tile's edge, which is all that padding is for.
        asked.get("padding", Given::positive)?;
        let buffer = asked.get("buffer", |given| match given.number()? {
            ..=0.0 => Err(given.not_above(0)),
            pixels if pixels % 0.5 == 0.0 => Ok(pixels),
            _ => Err(Error::parameter("buffer", "it must be a multiple of 0.5").into()),
        })?;
        Ok(Self { side: asked.get("tilesize", Given::positive)?, buffer: buffer.unwrap_or(0.0) })
    }
}

impl Engine {
    /// Checks a request for an image. `extension` is its path's.
    pub async fn cog_order(
        self: &Arc<Self>,
        asked: &Asked<'_>,
        extent: Extent<'_>,
        extension: Option<&str>,
    ) -> Result<ImageOrder, Refusal> {
        let file_type = FileType::of(asked, extension)?;
        let has_mask = asked.get("return_mask", Given::switch)?.unwrap_or(true);
        let named = self.by_url(asked.url()?).await?;
        let (style, frame, shape, crs);
        if let Extent::Tile { grid, place } = extent {
            let grid = self.cog_grid(grid)?;
            style = self.cog_style(&named, asked, (file_type.purpose(), grid.crs())).await?;
            let margin = style.process.as_ref().map_or(0.0, |process| process.margin);
            (frame, shape) =
                (self.tile_frame(&named.rasters, asked, (grid, place), margin).await?, None);
            crs = match grid.crs_name() {
                CrsName::Uri(uri) => Some(uri.replace("/OGC/1.3/", "/OGC/0/")),
                CrsName::Defined { .. } => None,
            };
        } else {
            (frame, shape) = window(&named, asked, extent)?;
            style = self.cog_style(&named, asked, (file_type.purpose(), &frame.crs)).await?;
            crs = crs_uri(&frame.crs);
        }
        let mut hasher = blake3::Hasher::new_keyed(style.identity.as_bytes());
        frame.identify(hasher.update(&[file_type as u8, has_mask.into()]));
        shape.iter().for_each(|shape| shape.identify(&mut hasher));
        let hash = hasher.finalize();
        let key = Key::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Ok(ImageOrder { style, frame, shape, has_mask, file_type, crs, key })
    }

    /// The image, from the cache or drawn now.
    pub async fn cog_image(&self, order: &ImageOrder) -> Result<Image, Error> {
        let draw = Box::pin(self.draw_order(order));
        let ((bytes, backend), was_cached) = self.tiles.get_or_render(order.key, draw).await?;
        Ok(Image { bytes, backend, was_cached })
    }

    async fn draw_order(&self, order: &ImageOrder) -> Result<Tile, Error> {
        let &ImageOrder { file_type, has_mask, ref style, ref frame, .. } = order;
        let weight = (frame.size.0 as usize * frame.size.1 as usize).div_ceil(TILE_PIXELS);
        let _place = match style.rasters.watch.origin() {
            Some(origin) => self.remote_renders.admit_from(origin, weight)?,
            None => self.renders.admit(weight)?,
        };
        let plan = self.plan_styled(style, frame).await?;
        let (Rendered::Picture(mut picture), backend) =
            self.scheduler.render(plan, &style.cost).await?
        else {
            return Err(lost_work());
        };
        if let Some(shape) = order.shape.clone() {
            let frame = frame.clone();
            let cut = move || {
                shape.cut(&frame, &mut picture);
                Ok(picture)
            };
            picture = blocking(cut).await?;
        }
        let place =
            (file_type == FileType::Tiff).then(|| (frame.transform(), frame.crs.to_geokeys()));
        let metadata = place.as_ref().and_then(|_| style.tiff_metadata());
        let style = Arc::clone(style);
        let write = move || {
            let description = Description { place, metadata, ..Description::default() };
            let (is_exact, blank) = (style.is_exact, style.blank.as_deref());
            Writing { file_type, has_mask, is_exact, blank, description }.write(picture)
        };
        let file = self.encode(write).await??;
        self.metrics.count_tile(backend);
        Ok((file.into_boxed_slice().into(), backend))
    }

    /// An algorithm's `margin` is taken from the buffer, but never from the tile.
    async fn tile_frame(
        &self,
        rasters: &Arc<Rasters>,
        asked: &Asked<'_>,
        (grid, place): (&TileGrid, [&str; 3]),
        margin: f64,
    ) -> Result<Frame, Refusal> {
        let index = |at: usize| Given::in_path(["z", "x", "y"][at], place[at]).whole();
        let (z, x, y, wanted) = (index(0)?, index(1)?, index(2)?, TileSize::read(asked)?);
        let view = if let Some(views) = rasters.known_views(grid.crs()) {
            views
        } else {
            let (rasters, crs) = (Arc::clone(rasters), grid.crs().clone());
            self.scheduler.pools().run(move || rasters.views(&crs)).await?
        };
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
        let size =
            served_size([width, height].map(|own| (own + 2.0 * buffer) as u64), &self.limits)?;
        let bounds = bounds.padded(
            buffer * (bounds.east - bounds.west) / width,
            buffer * (bounds.north - bounds.south) / height,
        );
        Ok(Frame::new(grid.crs().clone(), bounds, size))
    }
}

/// The system of a request's coordinates, and that of its result.
pub(super) fn systems(asked: &Asked<'_>) -> Result<[Crs; 2], Refusal> {
    let given = asked.get("coord_crs", Given::crs)?.unwrap_or_else(Crs::wgs84);
    Ok([given.clone(), asked.get("dst_crs", Given::crs)?.unwrap_or(given)])
}

/// The numbers between a path's commas, one for each name.
pub(super) fn coordinates<const N: usize>(
    text: &str,
    names: [&str; N],
) -> Result<[f64; N], Refusal> {
    let (mut items, mut numbers) = (text.splitn(N, ','), [0.0; N]);
    for (number, name) in numbers.iter_mut().zip(names) {
        *number = Given::in_path(name, items.next().unwrap_or_default()).number()?;
    }
    Ok(numbers)
}

/// The frame of anything but a tile.
fn window(
    named: &Named,
    asked: &Asked<'_>,
    extent: Extent<'_>,
) -> Result<(Frame, Option<Shape>), Refusal> {
    let (raster, [given, wanted]) = (named.rasters.first(), systems(asked)?);
    let (bounds, size, shape) = match extent {
        Extent::Bbox { bounds, size } => {
            let corners = coordinates(bounds, ["minx", "miny", "maxx", "maxy"])?;
            (checked_box("bbox", corners, &given)?, size, None)
        }
        Extent::Feature { body, size } => {
            let shape = Shape::of_feature(&parse_body(body)?, &given)?;
            (shape.bounds, size, Some(shape))
        }
        Extent::Preview { size } => {
            let crs = asked.get("dst_crs", Given::crs)?;
            let sheet = Sheet::of(raster, crs.as_ref().unwrap_or(raster.placement.crs()))?;
            return Ok((sheet.whole(Sizing::PREVIEW.read(asked, size)?)?, None));
        }
        Extent::Tile { .. } => return Err(lost_work().into()),
    };
    let bounds = carry_box(bounds, [&given, &wanted], "dst_crs")?;
    Ok((Sheet::of(raster, &wanted)?.part(bounds, Sizing::default().read(asked, size)?)?, shape))
}
