//! Where TiTiler's images lie, and how large they are.

use tilery_config::Limits;
use tilery_engine::{Error, Viewport, checked_bounds, served_size};
use tilery_geo::{Affine, Bounds, Crs, Placement, TileGrid, Transformer, View};

use crate::params::{Param, QueryParams, RequestError};

/// Bounds are reprojected as a lattice with this many steps along each side.
const STEPS: u32 = 22;
/// Edges that are within this fraction of a pixel count as equal.
const ROUNDING: f64 = 1e-6;

/// The size that a request asks for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizing {
    longest: Option<u64>,
    width: Option<u64>,
    height: Option<u64>,
}

impl Sizing {
    pub(crate) const PREVIEW: Self = Self { longest: Some(1024), width: None, height: None };

    /// Overrides these defaults with the request's. `size` is from the path, such as `800x600`.
    pub(crate) fn read(
        self,
        params: &QueryParams<'_>,
        size: Option<&str>,
    ) -> Result<Self, RequestError> {
        let side = |param: Param<'_>| param.within(0..=i64::MAX);
        let (width, height) = match size.map(|size| size.split_once('x').unwrap_or((size, ""))) {
            Some((width, height)) => (
                Some(side(Param::in_path("width", width))?),
                Some(side(Param::in_path("height", height))?),
            ),
            None => (params.get("width", side)?, params.get("height", side)?),
        };
        let longest = params.get("max_size", side)?.or(self.longest);
        let [longest, width, height] =
            [longest, width, height].map(|side| side.filter(|&side| side > 0));
        Ok(Self { longest, width, height })
    }

    /// The image size for an area of `across` by `down` source pixels.
    fn apply(self, [across, down]: [f64; 2], limits: &Limits) -> Result<(u32, u32), Error> {
        let rounded = [across, down].map(|side| side.round_ties_even().max(1.0));
        let of_width = |width: f64, ratio: f64| [width, (width * ratio).ceil()];
        let of_height = |height: f64, ratio: f64| [(height / ratio).ceil(), height];
        let size = match [self.width, self.height, self.longest]
            .map(|side| side.map(|side| side as f64))
        {
            [Some(width), Some(height), _] => [width, height],
            [Some(width), None, _] => of_width(width, down / across),
            [None, Some(height), _] => of_height(height, down / across),
            [_, _, Some(side)] if rounded[1] > rounded[0].max(side) => {
                of_height(side, rounded[1] / rounded[0])
            }
            [_, _, Some(side)] if rounded[0] > side => of_width(side, rounded[1] / rounded[0]),
            _ => rounded,
        };
        served_size(size.map(|side| (side as u64).max(1)), limits).map_err(|error| {
            Error::TooLarge(format!("{error}; ask for fewer with max_size, width or height"))
        })
    }
}

/// A file's pixels in some CRS: the native ones, or those that GDAL would suggest for a warp.
#[derive(Debug)]
pub(crate) struct PixelGrid {
    crs: Crs,
    bounds: Bounds,
    size: [f64; 2],
    is_native: bool,
    limits: Limits,
}

impl PixelGrid {
    pub(crate) fn of(placement: &Placement, limits: Limits, crs: &Crs) -> Result<Self, Error> {
        let (transform, size) =
            (placement.transform(), <[u32; 2]>::from(placement.size()).map(f64::from));
        if placement.crs() == crs
            && transform.b == 0.0
            && transform.d == 0.0
            && !placement.is_curved()
        {
            return Ok(Self {
                crs: crs.clone(),
                bounds: placement.bounds(),
                size,
                is_native: true,
                limits,
            });
        }
        let points = project_lattice(
            |u, v| placement.coordinates(u * size[0], v * size[1]),
            placement.crs(),
            crs,
        );
        let Bounds { west, south, east, north } = around(&points, "dst_crs")?;
        // The diagonal keeps its number of pixels.
        let diagonal = match (points[0], points[points.len() - 1]) {
            (Some(a), Some(b)) if a.0 != b.0 && a.1 != b.1 => (a.0 - b.0).hypot(a.1 - b.1),
            _ => (east - west).hypot(north - south),
        };
        let pixel = diagonal / size[0].hypot(size[1]);
        let size = [east - west, north - south].map(|side| (side / pixel).round().max(1.0));
        let bounds =
            Bounds { west, south: north - size[1] * pixel, east: west + size[0] * pixel, north };
        Ok(Self { crs: crs.clone(), bounds, size, is_native: false, limits })
    }

    fn pixel(&self) -> [f64; 2] {
        let Bounds { west, south, east, north } = self.bounds;
        [(east - west) / self.size[0], (north - south) / self.size[1]]
    }

    pub(crate) fn whole(&self, sizing: Sizing) -> Result<Viewport, Error> {
        Ok(Viewport::new(self.crs.clone(), self.bounds, sizing.apply(self.size, &self.limits)?))
    }

    /// The viewport of a bounding box in the grid's CRS.
    pub(crate) fn part(&self, bounds: Bounds, sizing: Sizing) -> Result<Viewport, Error> {
        let (Bounds { west, south, east, north }, pixel) = (bounds, self.pixel());
        let bounds = checked_bounds("bbox", [west, south, east, north], &self.crs)?;
        let size = [(east - west) / pixel[0], (north - south) / pixel[1]];
        let size = if self.is_native { size } else { size.map(|side| side.round().max(1.0)) };
        Ok(Viewport::new(self.crs.clone(), bounds, sizing.apply(size, &self.limits)?))
    }

    /// Expands a bounding box to whole pixels.
    pub(crate) fn aligned(&self, bounds: Bounds) -> Bounds {
        let span = |origin: f64, pixel: f64, ends: [f64; 2]| {
            let [first, last] = ends.map(|end| (end - origin) / pixel);
            let first = (first + ROUNDING).floor();
            [first, (last - ROUNDING).ceil().max(first + 1.0)].map(|end| origin + end * pixel)
        };
        let [west, east] = span(self.bounds.west, self.pixel()[0], [bounds.west, bounds.east]);
        let [north, south] =
            span(self.bounds.north, -self.pixel()[1], [bounds.north, bounds.south]);
        Bounds { west, south, east, north }
    }

    /// The zoom at which the shorter side fits one tile, and the zoom of the native resolution.
    pub(crate) fn zooms(&self, grid: &TileGrid) -> [u8; 2] {
        let (tile, pixel) = (grid.tile_size(0).map_or(256, |size| size.0), self.pixel());
        let halvings = (self.size[0].min(self.size[1]) / f64::from(tile + 1)).log2().floor() + 1.0;
        [halvings.max(0.0).exp2(), 1.0].map(|factor| grid.zoom_for(pixel[0].max(pixel[1]) * factor))
    }
}

/// Reprojects a bounding box. `name` is the parameter to blame if `to` cannot show it.
pub(crate) fn transform_bounds(
    bounds: Bounds,
    [from, to]: [&Crs; 2],
    name: &str,
) -> Result<Bounds, Error> {
    if from == to {
        return Ok(bounds);
    }
    let transform = Affine::north_up(bounds, 1, 1);
    around(&project_lattice(|u, v| transform.apply(u, v), from, to), name)
}

fn around(points: &[Option<(f64, f64)>], name: &str) -> Result<Bounds, Error> {
    Bounds::around(points.iter().flatten().copied())
        .ok_or_else(|| Error::parameter(name, "that CRS cannot show the area"))
}

/// Reprojects a lattice over an image, row by row, without a jump at the antimeridian. `coordinates`
/// takes fractions of the image's size.
fn project_lattice(
    coordinates: impl Fn(f64, f64) -> (f64, f64),
    from: &Crs,
    to: &Crs,
) -> Vec<Option<(f64, f64)>> {
    let transformer = Transformer::new(from, to);
    // Web Mercator's world is a square, and its poles are infinitely far.
    let limit =
        to.period().filter(|_| *to == Crs::web_mercator()).map_or(f64::MAX, |period| period / 2.0);
    let at = |u: f64, v: f64| {
        let (x, y) = coordinates(u, v);
        transformer.apply(x, y).map(|(x, y)| (x, y.clamp(-limit, limit)))
    };
    let middle = at(0.5, 0.5).zip(to.period());
    let unwrapped = |(x, y): (f64, f64)| match middle {
        Some(((middle, _), period)) if (x - middle).abs() > period * (0.5 + 1e-9) => {
            (x - ((x - middle) / period).round() * period, y)
        }
        _ => (x, y),
    };
    let rows = shares().flat_map(|v| shares().map(move |u| (u, v)));
    rows.map(|(u, v)| at(u, v).map(unwrapped)).collect()
}

fn shares() -> impl Iterator<Item = f64> {
    (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS))
}

/// Whether a tile's bounding box, in the file's CRS, intersects the file. Most tiles need only
/// their centre projected.
pub(crate) fn intersects(view: &View, (width, height): (u32, u32), tile: &Bounds) -> bool {
    let image = Bounds { west: 0.0, south: 0.0, east: width.into(), north: height.into() };
    let image = image.padded(-ROUNDING, -ROUNDING);
    let overlaps = |bounds: Bounds| {
        bounds.padded(ROUNDING / 2.0, ROUNDING / 2.0).intersection(&image).is_some()
    };
    let (x, y) = tile.centre();
    if Bounds::around(view.pixel(x, y)).is_some_and(overlaps) {
        return true;
    }
    let sides = |bounds: &Bounds| (bounds.east - bounds.west, bounds.north - bounds.south);
    let (across, down) = sides(tile);
    let near = tile.padded(across / 8.0, down / 8.0);
    // The edges of a much larger tile may be too far away for the file's CRS.
    let is_inside = |bounds: &Bounds| {
        let (width, height) = sides(bounds);
        (width < across || height < down)
            && bounds.padded(-width / 64.0, -height / 64.0).intersection(tile).is_some()
    };
    if view.footprint().iter().any(is_inside) {
        return true;
    } else if !view.footprint().iter().any(|bounds| bounds.intersection(&near).is_some()) {
        return false;
    }
    let edges = shares().flat_map(|share| [(share, 0.0), (share, 1.0), (0.0, share), (1.0, share)]);
    let pixels = edges.map(|(u, v)| view.pixel(tile.west + u * across, tile.south + v * down));
    pixels.collect::<Option<Vec<_>>>().and_then(Bounds::around).is_none_or(overlaps)
}
