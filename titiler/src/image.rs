//! Tiles, previews, bounding boxes and features as images.

use tilery_engine::{Error, ImageRequest, TileContent, Viewport, checked_bounds, served_size};
use tilery_geo::{Bounds, Crs, CrsName, TileGrid};

use crate::algorithm::Process;
use crate::area::{Sizing, intersects, transform_bounds};
use crate::feature::{Cutline, parse_body};
use crate::format::{FileType, Writer};
use crate::info::crs_uri;
use crate::params::{Param, QueryParams, RequestError};
use crate::{Cog, Family, Titiler};

/// What an image shows, in the words of its path. A `size` is such as `800x600`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Extent<'a> {
    /// A tile of a tile matrix set, by zoom, column and row.
    Tile { grid: &'a str, coord: [&'a str; 3] },
    /// The whole file.
    Preview { size: Option<&'a str> },
    /// A bounding box, as four numbers between commas.
    Bbox { bounds: &'a str, size: Option<&'a str> },
    /// What a GeoJSON feature touches.
    Feature { body: &'a [u8], size: Option<&'a str> },
}

/// A checked request for an image, with what its response's headers need.
#[derive(Debug)]
pub struct CogImageRequest {
    /// The request for the engine's tile renderer.
    pub image: ImageRequest,
    /// The requested format.
    pub file_type: FileType,
    /// The URI of the image's CRS, if it has one.
    pub crs: Option<String>,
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
        let buffer = params.get("buffer", |param| match param.number()? {
            ..=0.0 => Err(param.not_above(0)),
            pixels if pixels % 0.5 == 0.0 => Ok(pixels),
            _ => Err(Error::parameter("buffer", "it must be a multiple of 0.5").into()),
        })?;
        Ok(Self { side: params.get("tilesize", Param::positive)?, buffer: buffer.unwrap_or(0.0) })
    }
}

impl Titiler {
    /// Checks a request for an image, and compiles its style. `extension` is from the path.
    pub async fn image_request(
        &self,
        params: &QueryParams<'_>,
        extent: Extent<'_>,
        extension: Option<&str>,
    ) -> Result<CogImageRequest, RequestError> {
        let file_type = FileType::of(params, extension)?;
        let has_mask = params.get("return_mask", Param::boolean)?.unwrap_or(true);
        let (style, viewport, cutline, crs);
        if let Extent::Tile { grid, coord } = extent {
            params.url()?;
            let grid = self.grid(grid)?;
            let tile = tile_at(grid, coord)?;
            let cog = match params.family {
                Family::Mosaic => {
                    Box::pin(self.open_mosaic_tile(params, (grid, tile.bounds))).await?
                }
                _ => self.open(params).await?,
            };
            style = self.style(&cog, params, (file_type.purpose(), grid.crs())).await?;
            (viewport, cutline) = (self.tile_viewport(&cog, params, (grid, &tile))?, None);
            crs = match grid.crs_name() {
                CrsName::Uri(uri) => Some(uri.replace("/OGC/1.3/", "/OGC/0/")),
                CrsName::Defined { .. } => None,
            };
        } else {
            let cog = self.open(params).await?;
            (viewport, cutline) = self.window(&cog, params, extent)?;
            style = self.style(&cog, params, (file_type.purpose(), &viewport.crs)).await?;
            crs = crs_uri(&viewport.crs);
        }
        let encoding = Writer { file_type, has_mask, cutline }.into_encoding(&style);
        Ok(CogImageRequest {
            image: ImageRequest::new(TileContent::Encoded(style, encoding), viewport),
            file_type,
            crs,
        })
    }

    /// The viewport and the cutline of anything but a tile.
    fn window(
        &self,
        cog: &Cog,
        params: &QueryParams<'_>,
        extent: Extent<'_>,
    ) -> Result<(Viewport, Option<Cutline>), RequestError> {
        let (rasters, [coord_crs, dst_crs]) = (&*cog.rasters, crs_pair(params)?);
        let (bounds, size, cutline) = match extent {
            Extent::Bbox { bounds, size } => {
                let corners = coordinates(bounds, ["minx", "miny", "maxx", "maxy"])?;
                (checked_bounds("bbox", corners, &coord_crs)?, size, None)
            }
            Extent::Feature { body, size } => {
                let cutline = Cutline::of_feature(&parse_body(body)?, &coord_crs)?;
                (cutline.bounds, size, Some(cutline))
            }
            Extent::Preview { size } => {
                let crs = params.get("dst_crs", Param::crs)?;
                let pixel_grid =
                    self.pixel_grid(rasters, crs.as_ref().unwrap_or(rasters.placement().crs()))?;
                return Ok((pixel_grid.whole(Sizing::PREVIEW.read(params, size)?)?, None));
            }
            Extent::Tile { .. } => return Err(Error::task_failed().into()),
        };
        let bounds = transform_bounds(bounds, [&coord_crs, &dst_crs], "dst_crs")?;
        Ok((
            self.pixel_grid(rasters, &dst_crs)?
                .part(bounds, Sizing::default().read(params, size)?)?,
            cutline,
        ))
    }

    /// A tile with its buffer. An algorithm's margin is cropped from the buffer, but never from the
    /// tile.
    fn tile_viewport(
        &self,
        cog: &Cog,
        params: &QueryParams<'_>,
        (grid, &Tile { coord: [z, x, y], bounds }): (&TileGrid, &Tile),
    ) -> Result<Viewport, RequestError> {
        let (rasters, requested) = (&cog.rasters, TileSize::read(params)?);
        // A mosaic's files were chosen for reaching the tile.
        let has_data = |bounds: &Bounds| {
            cog.files.is_some()
                || intersects(&rasters.view(grid.crs()), rasters.placement().size(), bounds)
        };
        let (bounds, size) =
            bounds.filter(has_data).zip(grid.tile_size(z as u8)).ok_or_else(|| {
                Error::NotFound(format!("Tile(x={x}, y={y}, z={z}) is outside bounds"))
            })?;
        let [width, height] =
            [size.0, size.1].map(|side| requested.side.unwrap_or(side.into()) as f64);
        let process = if requested.buffer > 0.0 { Process::read(params)? } else { None };
        let buffer = (requested.buffer - process.map_or(0.0, |process| process.margin)).max(0.0);
        let size = served_size(
            [width, height].map(|side| (side + 2.0 * buffer) as u64),
            self.engine.limits(),
        )?;
        let bounds = bounds.padded(
            buffer * (bounds.east - bounds.west) / width,
            buffer * (bounds.north - bounds.south) / height,
        );
        Ok(Viewport::new(grid.crs().clone(), bounds, size))
    }
}

/// A tile's zoom, column and row, and its bounds if the tile matrix set has it.
pub(crate) struct Tile {
    coord: [i64; 3],
    pub(crate) bounds: Option<Bounds>,
}

pub(crate) fn tile_at(grid: &TileGrid, coord: [&str; 3]) -> Result<Tile, RequestError> {
    let index = |at: usize| Param::in_path(["z", "x", "y"][at], coord[at]).integer();
    let coord @ [z, x, y] = [index(0)?, index(1)?, index(2)?];
    let bounds = || grid.tile_bounds(z.try_into().ok()?, x.try_into().ok()?, y.try_into().ok()?);
    Ok(Tile { coord, bounds: bounds() })
}

/// The CRS of a request's coordinates, and that of its result.
pub(crate) fn crs_pair(params: &QueryParams<'_>) -> Result<[Crs; 2], RequestError> {
    let coord_crs = params.get("coord_crs", Param::crs)?.unwrap_or_else(Crs::wgs84);
    Ok([coord_crs.clone(), params.get("dst_crs", Param::crs)?.unwrap_or(coord_crs)])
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
