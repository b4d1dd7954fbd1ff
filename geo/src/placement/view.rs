//! A raster as seen from an output system.

use super::{Placement, Sheet, footprint, lattice};
use crate::plane::wrap;
use crate::projection::Method;
use crate::transformer::Frame;
use crate::{Bounds, Crs};

/// The latitude at which a Mercator map of the world is square.
const MERCATOR_LIMIT: f64 = 85.051_128_779_806_6;

/// Maps an output system's coordinates to a raster's pixels.
#[derive(Debug, Clone)]
pub struct View {
    sheet: Sheet,
    target: Crs,
    route: Route,
    footprint: Vec<Bounds>,
    density: Option<f64>,
}

/// How much lies between the two systems.
#[derive(Debug, Clone, Copy)]
enum Route {
    SameMap,
    SameDatum,
    /// Through WGS 84, with the output system's tie to it.
    Shifted(Frame),
}

impl View {
    pub(super) fn new(placement: &Placement, target: &Crs) -> View {
        let sheet = placement.sheet.clone();
        let frame = Frame::at(target, placement.centre);
        let route = if sheet.crs == *target && !target.is_geographic() {
            Route::SameMap
        } else if sheet.crs.datum().coincides_with(target.datum()) {
            Route::SameDatum
        } else {
            Route::Shifted(frame)
        };
        let mut view =
            View { sheet, target: target.clone(), route, footprint: Vec::new(), density: None };
        view.footprint = if view.sheet.crs == *target {
            view.own_footprint()
        } else {
            let degrees = frame.is_wgs84().then(|| placement.extent.generous());
            degrees.and_then(|degrees| footprint::on_cylinder(degrees, target)).unwrap_or_else(
                || vec![footprint::sampled(|u, v| view.point(u, v)).unwrap_or(Bounds::EVERYWHERE)],
            )
        };
        view.density = [5, 32].into_iter().find_map(|samples| view.median_density(samples));
        view
    }

    /// The full-resolution column and row at output coordinates. They may be outside the image.
    ///
    /// Longitudes wrap to the raster's own range. `None` where either system is undefined.
    #[inline]
    pub fn pixel(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        let point = match &self.route {
            Route::SameMap => (x, y),
            Route::SameDatum => self.sheet.crs.project(self.target.unproject(x, y)?)?,
            Route::Shifted(frame) => {
                let place = frame.shift_to_wgs84(self.target.unproject(x, y)?);
                self.sheet.crs.project(self.sheet.frame.shift_from_wgs84(place))?
            }
        };
        let (col, row) = self.sheet.pixel(point);
        (col.is_finite() && row.is_finite()).then_some((col, row))
    }

    /// Boxes in output coordinates that hold every place whose pixel is in the image.
    ///
    /// Sides may be infinite. On a map that repeats along x, the boxes are those on the copy of
    /// the world around the central meridian.
    pub fn footprint(&self) -> &[Bounds] {
        &self.footprint
    }

    /// Typical full-resolution pixels per output unit, along the image's coarser axis.
    ///
    /// It is the median over the part of the image that the output system can show.
    pub fn density(&self) -> Option<f64> {
        self.density
    }

    /// The output coordinates at fractions of the image's width and height.
    fn point(&self, u: f64, v: f64) -> Option<(f64, f64)> {
        match &self.route {
            Route::SameMap => Some(self.sheet.coordinates(u, v)),
            Route::SameDatum => self.project(self.sheet.place(u, v)?),
            Route::Shifted(frame) => {
                let place = self.sheet.frame.shift_to_wgs84(self.sheet.place(u, v)?);
                self.project(frame.shift_from_wgs84(place))
            }
        }
    }

    fn project(&self, (lon, lat): (f64, f64)) -> Option<(f64, f64)> {
        self.target.project((wrap(lon, self.target.central_meridian(), 360.0), lat))
    }

    fn own_footprint(&self) -> Vec<Bounds> {
        let middle = self.target.project((self.target.central_meridian(), 0.0));
        match middle.zip(self.sheet.period) {
            Some(((middle, _), period)) => footprint::split(self.sheet.bounds(), middle, period),
            None => vec![self.sheet.bounds()],
        }
    }

    fn median_density(&self, per_side: u32) -> Option<f64> {
        let inset = |share: f64| (share * f64::from(per_side - 1) + 0.5) / f64::from(per_side);
        let samples = lattice(per_side - 1).map(|(u, v)| self.density_at(inset(u), inset(v)));
        let mut densities: Vec<f64> = samples.flatten().collect();
        densities.sort_by(f64::total_cmp);
        densities.get(densities.len() / 2).copied()
    }

    fn density_at(&self, u: f64, v: f64) -> Option<f64> {
        /// A share of the image: short enough to be straight, long enough to outweigh rounding.
        const STEP: f64 = 1.0 / 1024.0;
        let method = self.target.system().projection.as_ref().map(|projection| projection.method);
        let is_mercator = matches!(method, Some(Method::WebMercator | Method::Mercator));
        if is_mercator && self.sheet.place(u, v)?.1.abs() > MERCATOR_LIMIT {
            return None;
        }
        let here = self.point(u, v)?;
        let density_towards = |(x, y): (f64, f64), pixels: u32| {
            let x = self.target.period().map_or(x, |period| wrap(x, here.0, period));
            STEP * f64::from(pixels) / (x - here.0).hypot(y - here.1)
        };
        let across = density_towards(self.point(u + STEP, v)?, self.sheet.size.0);
        let down = density_towards(self.point(u, v + STEP)?, self.sheet.size.1);
        Some(across.min(down)).filter(|density| density.is_normal())
    }
}
