//! A raster as seen from an output CRS.

use super::{Georeference, Placement, footprint, sample_grid};
use crate::plane::wrap;
use crate::projection::Method;
use crate::shift_grids::DirectShift;
use crate::transformer::DatumShift;
use crate::{Bounds, Crs};

/// The latitude at which a Mercator map of the world is square.
const MERCATOR_LIMIT: f64 = 85.051_128_779_806_6;

/// Maps an output CRS's coordinates to a raster's pixels.
#[derive(Debug, Clone)]
pub struct View {
    georeference: Georeference,
    target: Crs,
    conversion: Conversion,
    footprint: Vec<Bounds>,
    density: Option<f64>,
}

/// The steps needed to convert from the output CRS to the raster's.
#[derive(Debug, Clone, Copy)]
enum Conversion {
    Identity,
    SameDatum,
    /// Through WGS 84, with the output CRS's datum shift, except where a grid joins the two datums.
    Shifted(DatumShift, Option<DirectShift>),
}

impl View {
    pub(super) fn new(placement: &Placement, target: &Crs) -> View {
        let georeference = placement.georeference.clone();
        let datum_shift = DatumShift::at(target, placement.centre);
        let direct = DirectShift::between(target.datum(), georeference.crs.datum());
        let conversion = if georeference.crs == *target && !target.is_geographic() {
            Conversion::Identity
        } else if georeference.crs.datum().coincides_with(target.datum()) {
            Conversion::SameDatum
        } else {
            Conversion::Shifted(datum_shift, direct)
        };
        let mut view = View {
            georeference,
            target: target.clone(),
            conversion,
            footprint: Vec::new(),
            density: None,
        };
        view.footprint = if view.georeference.crs == *target {
            view.native_footprint()
        } else {
            let is_wgs84 = datum_shift.is_wgs84() && direct.is_none();
            let degrees = is_wgs84.then(|| placement.extent.conservative());
            degrees.and_then(|degrees| footprint::on_cylinder(degrees, target)).unwrap_or_else(
                || vec![footprint::sampled(|u, v| view.point(u, v)).unwrap_or(Bounds::INFINITE)],
            )
        };
        view.density = [5, 32].into_iter().find_map(|samples| view.median_density(samples));
        view
    }

    /// The full-resolution column and row at output coordinates. They may be outside the image.
    ///
    /// Longitudes wrap to the raster's own range. `None` where either CRS is undefined.
    #[inline]
    pub fn pixel(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        let point = match &self.conversion {
            Conversion::Identity => (x, y),
            Conversion::SameDatum => self.georeference.crs.project(self.target.unproject(x, y)?)?,
            Conversion::Shifted(datum_shift, direct) => {
                let lon_lat = self.target.unproject(x, y)?;
                let shifted =
                    direct.and_then(|direct| direct.apply(lon_lat)).unwrap_or_else(|| {
                        self.georeference
                            .datum_shift
                            .shift_from_wgs84(datum_shift.shift_to_wgs84(lon_lat))
                    });
                self.georeference.crs.project(shifted)?
            }
        };
        let (col, row) = self.georeference.pixel(point);
        (col.is_finite() && row.is_finite()).then_some((col, row))
    }

    /// Output coordinates that have a pixel, if a pixel's column depends only on x and its row only on y.
    pub fn separable_at(&self) -> Option<(f64, f64)> {
        let Georeference { crs, to_pixel, curve, geolocation, .. } = &self.georeference;
        let keeps_axes = match self.conversion {
            Conversion::Identity => true,
            // Only geographic and cylindrical CRSs have a period.
            Conversion::SameDatum => self.target.period().and(crs.period()).is_some(),
            Conversion::Shifted(..) => false,
        };
        let is_upright = to_pixel.b == 0.0 && to_pixel.d == 0.0;
        let is_aligned = geolocation.as_ref().map_or(is_upright, |grid| grid.follows_axes());
        let middle = (keeps_axes && is_aligned && curve.is_none()).then(|| self.point(0.5, 0.5));
        middle.flatten().filter(|&(x, y)| self.pixel(x, y).is_some())
    }

    /// Bounding boxes in output coordinates that contain every point whose pixel is in the image.
    ///
    /// Sides may be infinite. On a map that repeats along x, the bounding boxes are those on the
    /// copy of the world around the central meridian.
    pub fn footprint(&self) -> &[Bounds] {
        &self.footprint
    }

    /// Typical full-resolution pixels per output unit, along the image's coarser axis.
    ///
    /// This is the median over the part of the image that the output CRS can show.
    pub fn density(&self) -> Option<f64> {
        self.density
    }

    /// The output coordinates at fractions of the image's width and height.
    fn point(&self, u: f64, v: f64) -> Option<(f64, f64)> {
        match &self.conversion {
            Conversion::Identity => Some(self.georeference.coordinates(u, v)),
            Conversion::SameDatum => self.project(self.georeference.lon_lat(u, v)?),
            Conversion::Shifted(datum_shift, direct) => {
                let lon_lat = self.georeference.lon_lat(u, v)?;
                let shifted = direct.and_then(|direct| direct.reversed().apply(lon_lat));
                self.project(shifted.unwrap_or_else(|| {
                    datum_shift
                        .shift_from_wgs84(self.georeference.datum_shift.shift_to_wgs84(lon_lat))
                }))
            }
        }
    }

    fn project(&self, (lon, lat): (f64, f64)) -> Option<(f64, f64)> {
        self.target.project((wrap(lon, self.target.central_meridian(), 360.0), lat))
    }

    fn native_footprint(&self) -> Vec<Bounds> {
        let middle = self.target.project((self.target.central_meridian(), 0.0));
        let mut bounds = self.georeference.bounds();
        if self.georeference.curve.is_some() {
            // A curved outline bulges a little between its samples.
            let margin = 1e-3 * (bounds.east - bounds.west).max(bounds.north - bounds.south);
            bounds = bounds.padded(margin, margin);
        }
        match middle.zip(self.georeference.period) {
            Some(((middle, _), period)) => footprint::split(bounds, middle, period),
            None => vec![bounds],
        }
    }

    fn median_density(&self, per_side: u32) -> Option<f64> {
        let inset =
            |fraction: f64| (fraction * f64::from(per_side - 1) + 0.5) / f64::from(per_side);
        let samples = sample_grid(per_side - 1).map(|(u, v)| self.density_at(inset(u), inset(v)));
        let mut densities: Vec<f64> = samples.flatten().collect();
        densities.sort_by(f64::total_cmp);
        densities.get(densities.len() / 2).copied()
    }

    fn density_at(&self, u: f64, v: f64) -> Option<f64> {
        /// A fraction of the image: short enough to be straight, long enough to outweigh rounding.
        const STEP: f64 = 1.0 / 1024.0;
        let method = self.target.spec().projection.as_ref().map(|projection| projection.method);
        let is_mercator = matches!(method, Some(Method::WebMercator | Method::Mercator));
        if is_mercator && self.georeference.lon_lat(u, v)?.1.abs() > MERCATOR_LIMIT {
            return None;
        }
        let here = self.point(u, v)?;
        let density_towards = |(x, y): (f64, f64), pixels: u32| {
            let x = self.target.period().map_or(x, |period| wrap(x, here.0, period));
            STEP * f64::from(pixels) / (x - here.0).hypot(y - here.1)
        };
        let across = density_towards(self.point(u + STEP, v)?, self.georeference.size.0);
        let down = density_towards(self.point(u, v + STEP)?, self.georeference.size.1);
        Some(across.min(down)).filter(|density| density.is_normal())
    }
}
