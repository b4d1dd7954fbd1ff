//! The area and the size of an image.

use tilery_config::Limits;
use tilery_decode::Description;
use tilery_geo::{Affine, Bounds, Crs, TileGrid};
use tilery_rasterize::RasterGrid;
use tilery_render::RasterShape;

use super::grids::Grids;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};

/// Which part of the world an image shows.
#[derive(Clone, Copy, Debug)]
pub enum Region<'a> {
    /// A tile.
    Tile {
        /// The tile matrix set's id; by default Web Mercator.
        grid: Option<&'a str>,
        /// Zoom, column and row.
        coord: [u64; 3],
        /// Device pixel ratio: 2 for `@2x` tiles.
        scale: u32,
    },
    /// Any window.
    Window {
        /// The CRS of `bounds`; by default WGS 84.
        crs: Option<&'a str>,
        /// West, south, east and north.
        bounds: [f64; 4],
        /// Width and height in pixels.
        size: [u64; 2],
    },
}

/// The pixel grid of one image.
#[derive(Clone, Debug)]
pub struct Viewport {
    /// The CRS that the image is drawn in.
    pub crs: Crs,
    /// The image's outer edges, in `crs`.
    pub bounds: Bounds,
    /// Width and height in pixels.
    pub size: (u32, u32),
    /// The pixel grid that all tiles of a zoom share, so that neighbours rasterize alike.
    pub lattice: RasterGrid,
    /// The column and row of the image's first pixel in `lattice`.
    pub(crate) corner: (i64, i64),
    /// Device pixel ratio: 2 for `@2x` tiles.
    pub(crate) scale: u32,
}

impl Viewport {
    /// The viewport of a window that is no tile.
    pub fn new(crs: Crs, bounds: Bounds, size: (u32, u32)) -> Self {
        let transform = Affine::north_up(bounds, size.0, size.1);
        let lattice =
            RasterGrid { origin: (bounds.west, bounds.north), pixel: (transform.a, -transform.e) };
        Self { crs, bounds, size, lattice, corner: (0, 0), scale: 1 }
    }

    pub(crate) fn of_region(
        region: Region<'_>,
        grids: &Grids,
        limits: &Limits,
    ) -> Result<Self, Error> {
        match region {
            Region::Tile { grid, coord, scale } => Self::of_tile(grids.get(grid)?, coord, scale),
            Region::Window { crs, bounds, size } => {
                let crs = parse_crs(crs)?;
                let bounds = checked_bounds("bbox", bounds, &crs)?;
                Ok(Self::new(crs, bounds, served_size(size, limits)?))
            }
        }
    }

    /// The viewport of a tile, with `scale` times its usual pixels along each side.
    pub fn of_tile(grid: &TileGrid, [z, x, y]: [u64; 3], scale: u32) -> Result<Self, Error> {
        let zoom = u8::try_from(z).unwrap_or(u8::MAX);
        let outside = |limits| {
            Error::NotFound(format!(
                "the tile {z}/{x}/{y} is outside {}, which has {limits}",
                grid.id()
            ))
        };
        let (((columns, rows), size), (origin, pixel)) = grid
            .matrix_size(zoom)
            .zip(grid.tile_size(zoom))
            .zip(grid.origin_and_pixel(zoom))
            .ok_or_else(|| outside(format!("zooms 0 to {}", grid.max_zoom())))?;
        let bounds = u32::try_from(x)
            .ok()
            .zip(u32::try_from(y).ok())
            .and_then(|(x, y)| grid.tile_bounds(zoom, x, y))
            .ok_or_else(|| outside(format!("{columns} columns and {rows} rows at that zoom")))?;
        let pixel = pixel / f64::from(scale);
        let pixels = |distance: f64| (distance / pixel).round() as i64;
        Ok(Self {
            crs: grid.crs().clone(),
            bounds,
            size: (size.0 * scale, size.1 * scale),
            lattice: RasterGrid { origin, pixel: (pixel, pixel) },
            corner: (pixels(bounds.west - origin.0), pixels(origin.1 - bounds.north)),
            scale,
        })
    }

    /// A rectangle of this viewport's pixels, on the same lattice.
    pub(crate) fn part(&self, (x, y): (u32, u32), size: (u32, u32)) -> Self {
        let corner = (self.corner.0 + i64::from(x), self.corner.1 + i64::from(y));
        Self { bounds: self.lattice.bounds(corner, size, 0.0), size, corner, ..self.clone() }
    }

    /// The zoom at which MapLibre, whose world is 512 CSS pixels wide at 0, has pixels of this size.
    pub(crate) fn map_zoom(&self) -> f64 {
        /// The zoom is rounded to this many parts, so that a tile's is a whole number.
        const STEPS: f64 = 1024.0;
        let css_pixel = self.lattice.pixel.0 * f64::from(self.scale);
        let zoom = (360.0 * self.crs.degree() / (512.0 * css_pixel)).log2();
        ((zoom * STEPS).round() / STEPS).max(0.0)
    }

    /// From pixel columns and rows to coordinates.
    pub fn transform(&self) -> Affine {
        Affine::north_up(self.bounds, self.size.0, self.size.1)
    }
}

/// The CRS that a `crs` parameter names, or WGS 84.
pub(crate) fn parse_crs(text: Option<&str>) -> Result<Crs, Error> {
    text.map_or_else(|| Ok(Crs::wgs84()), Crs::parse)
        .map_err(|error| Error::parameter("crs", error))
}

/// Valid bounds from the parameter `name`. Across the antimeridian, east is moved by one turn.
pub fn checked_bounds(
    name: &str,
    [west, south, east, north]: [f64; 4],
    crs: &Crs,
) -> Result<Bounds, Error> {
    // West beyond east is how a bounding box across the antimeridian is written.
    let east = east + crs.period().filter(|_| east < west).unwrap_or(0.0);
    if ![east - west, north - south].iter().all(|side| (1e-12..1e12).contains(side)) {
        return Err(Error::parameter(
            name,
            "it must be west,south,east,north, with west below east and south below north, by 1e-12 to 1e12",
        ));
    }
    Ok(Bounds { west, south, east, north })
}

/// Checks a requested width and height against the server's limit.
pub fn served_size([width, height]: [u64; 2], limits: &Limits) -> Result<(u32, u32), Error> {
    let actual = format_args!("the image is {width} x {height} pixels");
    limits.max_image_side().check(width.max(height) as usize, actual)?;
    checked_size([width, height], u32::MAX)
}

/// Checks that a width and a height are from 1 to `limit`.
pub(crate) fn checked_size([width, height]: [u64; 2], limit: u32) -> Result<(u32, u32), Error> {
    if width.min(height) == 0 {
        return Err(Error::parameter("size", "the width and the height must be at least 1"));
    } else if width.max(height) > limit.into() {
        return Err(Error::TooLarge(format!(
            "the image is {width} x {height} pixels, and the limit is {limit} a side"
        )));
    }
    Ok((width as u32, height as u32))
}

impl Viewport {
    /// The georeferencing and the nodata value of a COG of burned values.
    pub(crate) fn describe_burn(&self, shape: &RasterShape) -> Description {
        Description {
            georeference: Some((self.transform(), self.crs.to_geokeys())),
            nodata: shape.missing.nodata(shape.sample),
            ..Description::default()
        }
    }
}

impl KeyField for Viewport {
    fn write(&self, key: &mut CacheKey) {
        let (Bounds { west, south, east, north }, (x, y)) = (self.bounds, self.lattice.origin);
        let [width, height, scale] = [self.size.0, self.size.1, self.scale].map(f64::from);
        key.bytes(bytemuck::bytes_of(&[west, south, east, north, x, y, width, height, scale]))
            .field(self.crs.definition());
    }
}
