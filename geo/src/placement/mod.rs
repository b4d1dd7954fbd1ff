//! A raster's georeferencing, and its mapping to an output CRS.

mod control_points;
mod curve;
mod extent;
mod footprint;
mod geolocation;
mod least_squares;
mod view;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use control_points::{ControlFit, ControlPoint};
pub use geolocation::{GridAxes, GridAxis, RotatedPole};
pub use view::View;

use crate::plane::wrap;
use crate::transformer::DatumShift;
use crate::{Affine, Bounds, Crs, GeoError};
use control_points::Fitted;
use curve::Curve;
use extent::Extent;
use geolocation::Geolocation;

/// Semi-major axes in metres that count as Earth's. Venus, the nearest body in size, is outside.
const EARTH_RADII: RangeInclusive<f64> = 6.2e6..=6.5e6;

/// A raster's CRS, size, and geotransform, control points or arrays of coordinates, checked to lie on Earth.
#[derive(Debug, Clone)]
pub struct Placement {
    georeference: Georeference,
    extent: Extent,
    centre: (f64, f64),
    fit: Option<ControlFit>,
}

impl Placement {
    /// Georeferences a raster. The datum shift is chosen once, at the raster's centre.
    pub fn new(crs: Crs, transform: Affine, width: u32, height: u32) -> Result<Self, GeoError> {
        Self::checked(crs, transform, None, (width, height))
    }

    /// Georeferences a raster by ground control points, with the model that `gdalwarp` would choose.
    ///
    /// Degrees that curve round a pole are fitted in a polar CRS, which then is the raster's.
    pub fn from_control_points(
        crs: &Crs,
        points: &[ControlPoint],
        width: u32,
        height: u32,
    ) -> Result<Self, GeoError> {
        let Fitted { crs, transform, curve, fit } = Fitted::new(crs, points, (width, height))?;
        Ok(Placement { fit: Some(fit), ..Self::checked(crs, transform, curve, (width, height))? })
    }

    /// Georeferences a rectilinear grid. With a rotated pole, `crs` is geographic, in degrees.
    pub fn from_axes(crs: Crs, axes: GridAxes) -> Result<Self, GeoError> {
        let size = axes.size();
        match axes.as_affine() {
            Some(transform) => Self::new(crs, transform, size.0, size.1),
            None => Self::geolocated(crs, Geolocation::of_axes(axes), size),
        }
    }

    /// Georeferences a curvilinear grid by the longitude and latitude of each cell's centre, row by
    /// row. A cell without a position has NaN. `crs` is geographic, in degrees.
    pub fn from_cells(
        crs: Crs,
        degrees: impl Iterator<Item = (f64, f64)>,
        size: (u32, u32),
    ) -> Result<Self, GeoError> {
        let cells = (size.0 > 0).then(|| Geolocation::of_cells(degrees, size)).flatten();
        Self::geolocated(crs, cells, size)
    }

    fn geolocated(
        crs: Crs,
        geolocation: Option<Geolocation>,
        (width, height): (u32, u32),
    ) -> Result<Self, GeoError> {
        let geolocation = geolocation.ok_or_else(|| {
            GeoError::InvalidPlacement("its coordinates give no cell an area".into())
        })?;
        // The extent and the datum shift are those of the bounding box.
        let transform = Affine::north_up(geolocation.bounds, width, height);
        let mut placement = Self::new(crs, transform, width, height)?;
        placement.georeference.geolocation = Some(Arc::new(geolocation));
        if let Some(middle) = placement.georeference.lon_lat(0.5, 0.5) {
            let (lon, lat) = placement.georeference.datum_shift.shift_to_wgs84(middle);
            placement.centre = (wrap(lon, 0.0, 360.0).clamp(-180.0, 180.0), lat);
        }
        Ok(placement)
    }

    fn checked(
        crs: Crs,
        transform: Affine,
        curve: Option<Arc<Curve>>,
        (width, height): (u32, u32),
    ) -> Result<Self, GeoError> {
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
        let mut georeference = Georeference {
            datum_shift: DatumShift::at(&crs, middle),
            period: crs.period(),
            crs,
            transform,
            to_pixel,
            curve,
            geolocation: None,
            size: (width, height),
            middle,
        };
        let anchor = extent::anchor(&georeference).ok_or_else(|| georeference.off_earth_error())?;
        georeference.datum_shift = DatumShift::at(&georeference.crs, anchor);
        let (lon, lat) = georeference.datum_shift.shift_to_wgs84(anchor);
        let extent =
            Extent::of(&georeference, (lon, lat)).ok_or_else(|| georeference.off_earth_error())?;
        Ok(Placement {
            georeference,
            extent,
            centre: (wrap(lon, 0.0, 360.0).clamp(-180.0, 180.0), lat),
            fit: None,
        })
    }

    /// The raster's native CRS.
    pub fn crs(&self) -> &Crs {
        &self.georeference.crs
    }

    /// The geotransform, from pixels to the native CRS. If the raster [is curved](Self::is_curved),
    /// this is only the nearest one.
    pub fn transform(&self) -> Affine {
        self.georeference.transform
    }

    /// Whether control points or arrays of coordinates place the raster in a way that no geotransform can.
    pub fn is_curved(&self) -> bool {
        self.georeference.curve.is_some() || self.georeference.geolocation.is_some()
    }

    /// Whether the same arrays of coordinates place both rasters, as they do the steps of a cube.
    pub fn shares_coordinates_with(&self, other: &Self) -> bool {
        let both =
            self.georeference.geolocation.as_ref().zip(other.georeference.geolocation.as_ref());
        both.is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// Whether [`Self::trace`] works. It does not on a grid that is folded, or cut within its bounds.
    pub fn can_trace(&self) -> bool {
        self.georeference.geolocation.as_ref().is_none_or(|located| located.is_continuous)
    }

    /// The fit to the ground control points, if those place the raster.
    pub fn control_fit(&self) -> Option<ControlFit> {
        self.fit
    }

    /// The native coordinates of a position in pixels.
    pub fn coordinates(&self, column: f64, row: f64) -> (f64, f64) {
        self.georeference.at((column, row))
    }

    /// The column and row at native coordinates, in the nearest copy of a repeating map.
    pub fn pixel(&self, x: f64, y: f64) -> (f64, f64) {
        self.georeference.pixel((x, y))
    }

    /// The bounding box in the native CRS.
    pub fn bounds(&self) -> Bounds {
        self.georeference.bounds()
    }

    /// A path of native coordinates in pixels, with vertices added where its edges bend there.
    /// Longitudes are not wrapped.
    pub fn trace(&self, path: impl Iterator<Item = (f64, f64)>, is_ring: bool) -> Vec<(f64, f64)> {
        match (&self.georeference.curve, &self.georeference.geolocation) {
            (Some(curve), _) => densified(
                (path, is_ring),
                |point| curve.pixel(point),
                |from, to, pixels| curve.trace(from, to, 0, pixels),
            ),
            (_, Some(located)) => densified(
                (path, is_ring),
                |point| located.clamped_pixel(point),
                |from, to, pixels| located.trace(from, to, 0, pixels),
            ),
            _ => path.map(|(x, y)| self.georeference.to_pixel.apply(x, y)).collect(),
        }
    }

    /// Width and height in pixels.
    pub fn size(&self) -> (u32, u32) {
        self.georeference.size
    }

    /// The extent in WGS 84, within the world. West exceeds east only across the antimeridian.
    pub fn degrees(&self) -> Bounds {
        self.extent.wrapped()
    }

    /// Longitude and latitude of the raster's centre, or of the nearest point that is on Earth.
    pub fn centre(&self) -> (f64, f64) {
        self.centre
    }

    /// The raster as seen from an output CRS.
    pub fn view(&self, target: &Crs) -> View {
        View::new(self, target)
    }
}

/// A path's vertices as pixels, with those that `between` appends for each edge.
fn densified(
    (path, is_ring): (impl Iterator<Item = (f64, f64)>, bool),
    pixel: impl Fn((f64, f64)) -> (f64, f64),
    between: impl Fn((f64, f64), (f64, f64), &mut Vec<(f64, f64)>),
) -> Vec<(f64, f64)> {
    let (mut pixels, mut ends) = (Vec::new(), None);
    for point in path {
        let (_, last) = ends.get_or_insert((point, point));
        between(std::mem::replace(last, point), point, &mut pixels);
        pixels.push(pixel(point));
    }
    if let Some((first, last)) = ends.filter(|_| is_ring) {
        between(last, first, &mut pixels);
    }
    pixels
}

/// The mapping between a raster's pixels and the globe.
#[derive(Debug, Clone)]
struct Georeference {
    crs: Crs,
    datum_shift: DatumShift,
    transform: Affine,
    to_pixel: Affine,
    /// Replaces both transforms, which are then only near it.
    curve: Option<Arc<Curve>>,
    /// Replaces both transforms, which then span its bounding box.
    geolocation: Option<Arc<Geolocation>>,
    size: (u32, u32),
    /// The coordinates of the image's middle.
    middle: (f64, f64),
    period: Option<f64>,
}

impl Georeference {
    /// The coordinates at fractions of the width and the height.
    fn coordinates(&self, u: f64, v: f64) -> (f64, f64) {
        self.at((u * f64::from(self.size.0), v * f64::from(self.size.1)))
    }

    fn at(&self, (column, row): (f64, f64)) -> (f64, f64) {
        match (&self.curve, &self.geolocation) {
            (Some(curve), _) => curve.coordinates((column, row)),
            (_, Some(located)) => located.coordinates((column, row)),
            _ => self.transform.apply(column, row),
        }
    }

    fn bounds(&self) -> Bounds {
        if let Some(located) = &self.geolocation {
            return located.bounds;
        } else if let Some(bounds) =
            self.curve.as_ref().and_then(|curve| Bounds::around(curve.outline(self.size)))
        {
            return bounds;
        }
        let corner = |u, v| Bounds::point(self.coordinates(u, v));
        corner(0.0, 0.0).union(&corner(1.0, 0.0)).union(&corner(0.0, 1.0)).union(&corner(1.0, 1.0))
    }

    /// Degrees on the raster's own datum, at fractions of the width and the height.
    fn lon_lat(&self, u: f64, v: f64) -> Option<(f64, f64)> {
        let (x, y) = self.coordinates(u, v);
        self.crs.unproject(x, y)
    }

    /// The pixel at coordinates, in whichever copy of a repeating map is nearest the image.
    #[inline]
    fn pixel(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let x = self.period.map_or(x, |period| wrap(x, self.middle.0, period));
        match (&self.curve, &self.geolocation) {
            (Some(curve), _) => curve.pixel((x, y)),
            (_, Some(located)) => located.pixel((x, y)),
            _ => self.to_pixel.apply(x, y),
        }
    }

    /// Whether the image, edges included, contains a point in degrees on the raster's datum.
    fn contains(&self, lon_lat: (f64, f64)) -> bool {
        let within = |at: f64, size: u32| (-1e-6..=f64::from(size) + 1e-6).contains(&at);
        let pixel = self.crs.project(lon_lat).map(|point| self.pixel(point));
        pixel.is_some_and(|(col, row)| within(col, self.size.0) && within(row, self.size.1))
    }

    fn off_earth_error(&self) -> GeoError {
        let Bounds { west, south, east, north } = self.bounds();
        GeoError::InvalidPlacement(format!(
            "x {west} to {east}, y {south} to {north} is nowhere on Earth in its coordinate \
             system; check that the system and the geotransform belong together"
        ))
    }
}

/// The nodes of a grid of `cells` by `cells` over the unit square, row by row.
fn sample_grid(cells: u32) -> impl Iterator<Item = (f64, f64)> {
    let fraction = move |index| f64::from(index) / f64::from(cells);
    (0..=cells).flat_map(move |row| (0..=cells).map(move |col| (fraction(col), fraction(row))))
}
