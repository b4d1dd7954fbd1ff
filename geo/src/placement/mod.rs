//! Where a raster lies on Earth, and how it looks from an output system.

mod extent;
mod footprint;
mod view;

use std::ops::RangeInclusive;

pub use view::View;

use crate::plane::wrap;
use crate::transformer::Frame;
use crate::{Affine, Bounds, Crs, GeoError};
use extent::Extent;

/// Every figure of the Earth has a radius in here, and Venus, the nearest in size, does not.
const EARTH_RADII: RangeInclusive<f64> = 6.2e6..=6.5e6;

/// A raster's system, geotransform and size, checked to lie on Earth.
#[derive(Debug, Clone)]
pub struct Placement {
    sheet: Sheet,
    extent: Extent,
    centre: (f64, f64),
}

impl Placement {
    /// Places a raster. The datum shift is the one for its centre.
    pub fn new(crs: Crs, transform: Affine, width: u32, height: u32) -> Result<Self, GeoError> {
        let radius = crs.datum().ellipsoid.radius;
        if !EARTH_RADII.contains(&radius) {
            return Err(GeoError::NotOnEarth(radius));
        }
        let to_pixel =
            transform.inverse().filter(|_| width > 0 && height > 0).ok_or_else(|| {
                GeoError::InvalidPlacement(format!(
                    "it has {width} x {height} pixels and the geotransform {transform:?}; \
                 expected finite numbers that give it an area"
                ))
            })?;
        let middle = transform.apply(f64::from(width) / 2.0, f64::from(height) / 2.0);
        let mut sheet = Sheet {
            frame: Frame::at(&crs, middle),
            period: crs.period(),
            crs,
            transform,
            to_pixel,
            size: (width, height),
            middle,
        };
        let anchor = extent::anchor(&sheet).ok_or_else(|| sheet.nowhere())?;
        sheet.frame = Frame::at(&sheet.crs, anchor);
        let (lon, lat) = sheet.frame.shift_to_wgs84(anchor);
        let extent = Extent::of(&sheet, (lon, lat)).ok_or_else(|| sheet.nowhere())?;
        Ok(Placement { sheet, extent, centre: (wrap(lon, 0.0, 360.0).clamp(-180.0, 180.0), lat) })
    }

    /// The raster's own system.
    pub fn crs(&self) -> &Crs {
        &self.sheet.crs
    }

    /// From pixels to the raster's own system.
    pub fn transform(&self) -> Affine {
        self.sheet.transform
    }

    /// Width and height in pixels.
    pub fn size(&self) -> (u32, u32) {
        self.sheet.size
    }

    /// The extent in WGS 84, within the world. West exceeds east only across the antimeridian.
    pub fn degrees(&self) -> Bounds {
        self.extent.advertised()
    }

    /// Longitude and latitude of the raster's middle, or of a place near it that is on Earth.
    pub fn centre(&self) -> (f64, f64) {
        self.centre
    }

    /// The raster as seen from an output system.
    pub fn view(&self, target: &Crs) -> View {
        View::new(self, target)
    }
}

/// The mapping between a raster's pixels and the globe.
#[derive(Debug, Clone)]
struct Sheet {
    crs: Crs,
    frame: Frame,
    transform: Affine,
    to_pixel: Affine,
    size: (u32, u32),
    /// The coordinates of the image's middle.
    middle: (f64, f64),
    period: Option<f64>,
}

impl Sheet {
    /// The coordinates at fractions of the width and the height.
    fn coordinates(&self, u: f64, v: f64) -> (f64, f64) {
        self.transform.apply(u * f64::from(self.size.0), v * f64::from(self.size.1))
    }

    fn bounds(&self) -> Bounds {
        let corner = |u, v| Bounds::point(self.coordinates(u, v));
        corner(0.0, 0.0).union(&corner(1.0, 0.0)).union(&corner(0.0, 1.0)).union(&corner(1.0, 1.0))
    }

    /// Degrees on the raster's own datum, at fractions of the width and the height.
    fn place(&self, u: f64, v: f64) -> Option<(f64, f64)> {
        let (x, y) = self.coordinates(u, v);
        self.crs.unproject(x, y)
    }

    /// The pixel at coordinates, in whichever copy of a repeating map is nearest the image.
    #[inline]
    fn pixel(&self, (x, y): (f64, f64)) -> (f64, f64) {
        self.to_pixel.apply(self.period.map_or(x, |period| wrap(x, self.middle.0, period)), y)
    }

    /// Whether the image, edges included, holds a place on its own datum.
    fn holds(&self, place: (f64, f64)) -> bool {
        let within = |at: f64, size: u32| (-1e-6..=f64::from(size) + 1e-6).contains(&at);
        let pixel = self.crs.project(place).map(|point| self.pixel(point));
        pixel.is_some_and(|(col, row)| within(col, self.size.0) && within(row, self.size.1))
    }

    fn nowhere(&self) -> GeoError {
        let Bounds { west, south, east, north } = self.bounds();
        GeoError::InvalidPlacement(format!(
            "x {west} to {east}, y {south} to {north} is nowhere on Earth in its coordinate \
             system; check that the system and the geotransform belong together"
        ))
    }
}

/// The nodes of a grid of `cells` by `cells` over the unit square, row by row.
fn lattice(cells: u32) -> impl Iterator<Item = (f64, f64)> {
    let share = move |index| f64::from(index) / f64::from(cells);
    (0..=cells).flat_map(move |row| (0..=cells).map(move |col| (share(col), share(row))))
}
