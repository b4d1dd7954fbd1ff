//! [`Crs`]: a coordinate reference system, parsed and ready to project points.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::datum::Datum;
use crate::error::excerpt;
use crate::plane::wrap;
use crate::projection::Projector;
use crate::spec::{Axes, CrsSpec};
use crate::{
    GeoError, GeoKeys, ShiftDescription, arcinfo, code, epsg, geokeys, proj_string, projjson,
    shift_grids, wkt,
};

/// A geographic or projected coordinate reference system. Clones share one definition.
///
/// Two CRSs are equal when their definitions are, whatever codes or names they came with.
#[derive(Clone)]
pub struct Crs(Arc<Prepared>);

struct Prepared {
    spec: CrsSpec,
    projector: Option<Projector>,
    /// The key of its EPSG or ESRI code.
    code: Option<u32>,
    definition: String,
}

impl Crs {
    /// The CRS with an EPSG code, or with ESRI's if EPSG has no such number. A compound CRS gives
    /// its horizontal part.
    pub fn from_epsg(code: u32) -> Result<Crs, GeoError> {
        let code = epsg::horizontal(code);
        Crs::prepare(epsg::spec(code)?, Some(code))
    }

    /// Parses an EPSG or ESRI code (bare, `EPSG:4326`, an OGC URN or URL), CRS84, a PROJ string,
    /// WKT 1, WKT 2, ESRI WKT, PROJJSON or ArcInfo's keywords.
    pub fn parse(text: &str) -> Result<Crs, GeoError> {
        // Files from DOS end in Ctrl-Z.
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\x1a');
        if text.starts_with('{') {
            projjson::read(text)
        } else if arcinfo::is_keyword_file(text) {
            arcinfo::read(text)
        } else if text.ends_with([']', ')']) {
            wkt::read(text)
        } else if text.contains("proj=") || text.contains("init=") {
            proj_string::read(text)
        } else if let Some(code) = code::key_in(text) {
            Crs::from_epsg(code)
        } else {
            Err(GeoError::InvalidCrs(format!(
                "found {}; expected an EPSG code such as EPSG:4326, an ESRI code, a PROJ string or WKT",
                excerpt(text)
            )))
        }
    }

    /// The CRS that a GeoTIFF's keys describe, or `None` if they name none.
    pub fn from_geokeys(keys: &GeoKeys) -> Result<Option<Crs>, GeoError> {
        geokeys::read(keys)
    }

    /// The GeoKeys of a `PixelIsArea` GeoTIFF in this CRS.
    pub fn to_geokeys(&self) -> GeoKeys {
        geokeys::write(self)
    }

    /// EPSG:4326, longitude first.
    pub fn wgs84() -> Crs {
        static SHARED: LazyLock<Crs> = LazyLock::new(|| Crs::built_in(epsg::WGS84));
        SHARED.clone()
    }

    /// EPSG:3857.
    pub fn web_mercator() -> Crs {
        static SHARED: LazyLock<Crs> = LazyLock::new(|| Crs::built_in(epsg::WEB_MERCATOR));
        SHARED.clone()
    }

    /// The EPSG code, if the definition gave one or matches one in every number.
    pub fn epsg(&self) -> Option<u32> {
        self.0.code.filter(|&key| key < code::ESRI)
    }

    /// The authority, `EPSG` or `ESRI`, and its code for this CRS.
    pub fn authority_code(&self) -> Option<(&'static str, u32)> {
        self.0.code.map(code::split)
    }

    /// How the datum is shifted to WGS 84 at a longitude and latitude. `None` if it is WGS 84.
    pub fn datum_shift(&self, lon_lat: (f64, f64)) -> Option<ShiftDescription> {
        let is_wgs84 = self.datum().coincides_with(Crs::wgs84().datum());
        (!is_wgs84).then(|| shift_grids::describe(self.datum(), lon_lat))
    }

    pub(crate) fn key(&self) -> Option<u32> {
        self.0.code
    }

    /// Whether EPSG lists the northing or latitude first. Coordinates here never have that order.
    pub fn is_northing_first(&self) -> bool {
        self.epsg().and_then(epsg::first_axis).is_some_and(|(is_northing, _)| is_northing)
    }

    /// Whether coordinates are angles.
    pub fn is_geographic(&self) -> bool {
        self.0.projector.is_none()
    }

    /// The authority and code, or else WKT. [`Crs::parse`] reads it back to an equal CRS.
    pub fn definition(&self) -> &str {
        &self.0.definition
    }

    pub(crate) fn built_in(code: u32) -> Crs {
        Crs::from_epsg(code).expect("the EPSG table holds the systems that the crate names")
    }

    pub(crate) fn from_spec(mut spec: CrsSpec) -> Result<Crs, GeoError> {
        if let Some(web) = spec.projection.as_ref().and_then(|p| p.as_web_mercator(&spec.datum)) {
            (spec.projection, spec.datum) = (Some(web), Crs::wgs84().datum().clone());
        }
        if let Some(code) = epsg::identify(&spec) {
            return Crs::from_epsg(code);
        }
        if spec.projection.is_some() {
            spec.datum.confine_shifts();
        }
        Crs::prepare(spec, None)
    }

    /// The registered CRS `code` if `spec` equals it, and otherwise the CRS that `spec` describes.
    pub(crate) fn with_code(spec: CrsSpec, code: Option<u32>) -> Result<Crs, GeoError> {
        match code.and_then(|code| Crs::from_epsg(code).ok()) {
            Some(crs) if *crs.spec() == spec => Ok(crs),
            _ => Crs::from_spec(spec),
        }
    }

    fn prepare(spec: CrsSpec, code: Option<u32>) -> Result<Crs, GeoError> {
        spec.validate()?;
        let projection = spec.projection.as_ref();
        let projector = projection.map(|p| Projector::new(p, spec.datum.ellipsoid)).transpose()?;
        let definition = code.map_or_else(|| wkt::write(&spec), code::short_name);
        Ok(Crs(Arc::new(Prepared { spec, projector, code, definition })))
    }

    pub(crate) fn spec(&self) -> &CrsSpec {
        &self.0.spec
    }

    pub(crate) fn datum(&self) -> &Datum {
        &self.0.spec.datum
    }

    pub(crate) fn projector(&self) -> Option<&Projector> {
        self.0.projector.as_ref()
    }

    /// Converts coordinates to degrees from Greenwich on this CRS's datum. The longitude is not
    /// wrapped.
    #[inline]
    pub(crate) fn unproject(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        /// A pole that was computed, or converted from grads, may overshoot by this much.
        const ROUNDING: f64 = 1e-9;
        let spec = self.spec();
        let (x, y) = spec.axes.orient((x * spec.unit, y * spec.unit));
        let (lon, lat) = self.projector().map_or(Some((x, y)), |p| p.inverse(x, y))?;
        (lon.is_finite() && lat.abs() <= 90.0 + ROUNDING)
            .then(|| (lon + spec.datum.meridian, lat.clamp(-90.0, 90.0)))
    }

    /// Converts degrees from Greenwich on this CRS's datum to coordinates.
    #[inline]
    pub(crate) fn project(&self, (lon, lat): (f64, f64)) -> Option<(f64, f64)> {
        let spec = self.spec();
        let lon = lon - spec.datum.meridian;
        let point = self.projector().map_or(Some((lon, lat)), |p| p.forward(lon, lat))?;
        let (x, y) = spec.axes.orient(point);
        let (x, y) = (x / spec.unit, y / spec.unit);
        (x.is_finite() && y.is_finite()).then_some((x, y))
    }

    /// The width of the world along x in a cylindrical or geographic CRS, and otherwise `None`.
    pub fn period(&self) -> Option<f64> {
        let spec = self.spec();
        let period = self.projector().map_or(Some(360.0), Projector::period)?;
        (spec.axes == Axes::EastNorth).then_some(period / spec.unit)
    }

    /// The central meridian, in degrees from Greenwich.
    pub fn central_meridian(&self) -> f64 {
        self.datum().meridian + self.projector().map_or(0.0, Projector::central_meridian)
    }

    /// The geographic CRS on the same datum whose prime meridian is this CRS's central meridian.
    pub fn centred_degrees(&self) -> Crs {
        let meridian = wrap(self.central_meridian(), 0.0, 360.0);
        let spec = CrsSpec::geographic(Datum { meridian, ..self.datum().clone() }, 1.0);
        let definition = wkt::write(&spec);
        Crs(Arc::new(Prepared { spec, projector: None, code: None, definition }))
    }

    /// The size of the CRS's unit: in metres, or in degrees if it is geographic.
    pub fn unit(&self) -> f64 {
        self.spec().unit
    }

    /// The length of one degree of the equator at true scale, in this CRS's unit.
    pub fn degree(&self) -> f64 {
        let metres = self.datum().ellipsoid.radius.to_radians();
        (if self.is_geographic() { 1.0 } else { metres }) / self.spec().unit
    }
}

impl PartialEq for Crs {
    fn eq(&self, other: &Crs) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.spec() == other.spec()
    }
}

impl fmt::Debug for Crs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Crs({})", self.definition())
    }
}
