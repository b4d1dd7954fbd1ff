//! The public coordinate system: a definition made ready to compute with.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::datum::Datum;
use crate::error::excerpt;
use crate::plane::wrap;
use crate::projection::Projector;
use crate::system::{Axes, System};
use crate::{GeoError, GeoKeys, epsg, geokeys, proj_string, wkt};

/// A geographic or projected coordinate system. Clones share one definition.
///
/// Two systems are equal when their definitions are, whatever codes or names they came with.
#[derive(Clone)]
pub struct Crs(Arc<Prepared>);

struct Prepared {
    system: System,
    projector: Option<Projector>,
    code: Option<u32>,
    definition: String,
}

impl Crs {
    /// The system with an EPSG code. A compound system gives its horizontal part.
    pub fn from_epsg(code: u32) -> Result<Crs, GeoError> {
        let code = epsg::horizontal(code);
        Crs::prepare(epsg::system(code)?, Some(code))
    }

    /// Reads an EPSG code (bare, `EPSG:4326`, an OGC URN or URL), CRS84, a PROJ string, or WKT in
    /// its first, second or ESRI form.
    pub fn parse(text: &str) -> Result<Crs, GeoError> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\0');
        if text.ends_with([']', ')']) {
            wkt::read(text)
        } else if text.contains("proj=") || text.contains("init=") {
            proj_string::read(text)
        } else if let Some(code) = code_in(text) {
            Crs::from_epsg(code)
        } else {
            Err(GeoError::InvalidCrs(format!(
                "found {}; expected an EPSG code such as EPSG:4326, a PROJ string or WKT",
                excerpt(text)
            )))
        }
    }

    /// The system that a GeoTIFF's keys describe, or `None` if they name none.
    pub fn from_geokeys(keys: &GeoKeys) -> Result<Option<Crs>, GeoError> {
        geokeys::read(keys)
    }

    /// The keys for a GeoTIFF in this system whose pixels are areas.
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
        self.0.code
    }

    /// Whether coordinates are angles.
    pub fn is_geographic(&self) -> bool {
        self.0.projector.is_none()
    }

    /// `EPSG:` and the code, or else WKT. [`Crs::parse`] reads it back to an equal system.
    pub fn definition(&self) -> &str {
        &self.0.definition
    }

    pub(crate) fn built_in(code: u32) -> Crs {
        Crs::from_epsg(code).expect("the EPSG table holds the systems that the crate names")
    }

    pub(crate) fn from_system(mut system: System) -> Result<Crs, GeoError> {
        if let Some(web) = system.projection.as_ref().and_then(|p| p.as_web_mercator(&system.datum))
        {
            (system.projection, system.datum) = (Some(web), Crs::wgs84().datum().clone());
        }
        if let Some(code) = epsg::identify(&system) {
            return Crs::from_epsg(code);
        }
        if system.projection.is_some() {
            system.datum.confine_shifts();
        }
        Crs::prepare(system, None)
    }

    /// The system under `code`, unless the rest of its definition has made it a different one.
    pub(crate) fn labelled(system: System, code: Option<u32>) -> Result<Crs, GeoError> {
        match code.and_then(|code| Crs::from_epsg(code).ok()) {
            Some(crs) if *crs.system() == system => Ok(crs),
            _ => Crs::from_system(system),
        }
    }

    fn prepare(system: System, code: Option<u32>) -> Result<Crs, GeoError> {
        system.validate()?;
        let projection = system.projection.as_ref();
        let projector =
            projection.map(|p| Projector::new(p, system.datum.ellipsoid)).transpose()?;
        let definition = code.map_or_else(|| wkt::write(&system), |code| format!("EPSG:{code}"));
        Ok(Crs(Arc::new(Prepared { system, projector, code, definition })))
    }

    pub(crate) fn system(&self) -> &System {
        &self.0.system
    }

    pub(crate) fn datum(&self) -> &Datum {
        &self.0.system.datum
    }

    pub(crate) fn projector(&self) -> Option<&Projector> {
        self.0.projector.as_ref()
    }

    /// Degrees from Greenwich on this system's datum. The longitude is not wrapped.
    #[inline]
    pub(crate) fn unproject(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        /// A pole that was computed, or converted from grads, may overshoot by this much.
        const ROUNDING: f64 = 1e-9;
        let system = self.system();
        let (x, y) = system.axes.orient((x * system.unit, y * system.unit));
        let (lon, lat) = self.projector().map_or(Some((x, y)), |p| p.inverse(x, y))?;
        (lon.is_finite() && lat.abs() <= 90.0 + ROUNDING)
            .then(|| (lon + system.datum.meridian, lat.clamp(-90.0, 90.0)))
    }

    /// The coordinates of a place given in degrees from Greenwich on this system's datum.
    #[inline]
    pub(crate) fn project(&self, (lon, lat): (f64, f64)) -> Option<(f64, f64)> {
        let system = self.system();
        let lon = lon - system.datum.meridian;
        let point = self.projector().map_or(Some((lon, lat)), |p| p.forward(lon, lat))?;
        let (x, y) = system.axes.orient(point);
        let (x, y) = (x / system.unit, y / system.unit);
        (x.is_finite() && y.is_finite()).then_some((x, y))
    }

    /// The width of the world along x, where x depends on longitude alone and y on latitude.
    pub fn period(&self) -> Option<f64> {
        let system = self.system();
        let period = self.projector().map_or(Some(360.0), Projector::period)?;
        (system.axes == Axes::EastNorth).then_some(period / system.unit)
    }

    /// The longitude from Greenwich of the middle of the map.
    pub fn central_meridian(&self) -> f64 {
        self.datum().meridian + self.projector().map_or(0.0, Projector::central_meridian)
    }

    /// Degrees on this system's datum, with longitudes counted from the middle of its map.
    pub fn centred_degrees(&self) -> Crs {
        let meridian = wrap(self.central_meridian(), 0.0, 360.0);
        let system = System::geographic(Datum { meridian, ..self.datum().clone() }, 1.0);
        let definition = wkt::write(&system);
        Crs(Arc::new(Prepared { system, projector: None, code: None, definition }))
    }

    /// The length of one degree of the equator at true scale, in this system's unit.
    pub fn degree(&self) -> f64 {
        let metres = self.datum().ellipsoid.radius.to_radians();
        (if self.is_geographic() { 1.0 } else { metres }) / self.system().unit
    }
}

impl PartialEq for Crs {
    fn eq(&self, other: &Crs) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.system() == other.system()
    }
}

impl fmt::Debug for Crs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Crs({})", self.definition())
    }
}

/// The EPSG code in a short name, a URN or a URL. Of a compound name, the first part counts.
pub(crate) fn code_in(text: &str) -> Option<u32> {
    let text = text.to_ascii_lowercase();
    let horizontal = text.split(['+', '&']).next()?;
    let horizontal = horizontal.split(',').find(|part| !part.ends_with(":crs"))?;
    let words: Vec<&str> = horizontal.split([':', '/', '#']).map(str::trim).collect();
    match words[..] {
        [.., "crs84" | "crs84h"] | ["crs", "84"] | ["wgs84"] => Some(epsg::WGS84),
        [.., "crs83"] | ["crs", "83"] => Some(4269),
        [.., "crs27"] | ["crs", "27"] => Some(4267),
        [code] | ["esri", code @ ("102100" | "102113")] => code.parse().ok(),
        [.., code] if words.iter().any(|word| matches!(*word, "epsg" | "epsg.xml")) => {
            code.parse().ok()
        }
        _ => None,
    }
}
