//! The EPSG dataset (IOGP) and ESRI's additions to it, from the tables that `tools/make_tables.py`
//! takes out of PROJ. A code here is a key, as [`crate::code`] explains.

use crate::code::{self, ESRI};
use crate::datum::{AreaShift, Datum, Ellipsoid, Helmert};
use crate::plane::nearly_equal;
use crate::projection::{Method, Parameter, ParameterValues, Projection};
use crate::shift_grids::DatumGrids;
use crate::spec::{Axes, CrsSpec, normalised_name};
use crate::table::{Row, Table};
use crate::{GeoError, wkt};

static COMPOUND: Table = Table(include_str!("../data/compound.tsv"));
static CONVERSIONS: Table = Table(include_str!("../data/conversions.tsv"));
static DATUMS: Table = Table(include_str!("../data/datums.tsv"));
static ELLIPSOIDS: Table = Table(include_str!("../data/ellipsoids.tsv"));
static GEOGRAPHIC: Table = Table(include_str!("../data/geographic.tsv"));
static MERIDIANS: Table = Table(include_str!("../data/meridians.tsv"));
static METHODS: Table = Table(include_str!("../data/methods.tsv"));
static PROJECTED: Table = Table(include_str!("../data/projected.tsv"));
static PROJECTED_WKT: Table = Table(include_str!("../data/projected_wkt.tsv"));
static REPLACEMENTS: Table = Table(include_str!("../data/replacements.tsv"));
static SHIFT_LISTS: Table = Table(include_str!("../data/shift_lists.tsv"));
static SHIFTS: Table = Table(include_str!("../data/shifts.tsv"));
static STATE_PLANES: Table = Table(include_str!("../data/state_planes.tsv"));
static UNITS: Table = Table(include_str!("../data/units.tsv"));

pub(crate) const WGS84: u32 = 4326;
pub(crate) const WEB_MERCATOR: u32 = 3857;

fn find(table: Table, kind: &'static str, code: u32) -> Result<Row, GeoError> {
    table.find(code).ok_or(GeoError::UnknownCode { kind, code })
}

/// The foreign key in a column. Zero, which no table holds, stands for a missing one.
fn foreign_key(row: Row, column: usize) -> u32 {
    row.get(column).unwrap_or(0)
}

/// The key of the horizontal CRS that `code` stands for. People write ESRI's codes as EPSG's, so a
/// number that only ESRI has means that CRS.
pub(crate) fn horizontal(code: u32) -> u32 {
    let is_known =
        |key| [GEOGRAPHIC, PROJECTED, COMPOUND].iter().any(|table| table.find(key).is_some());
    let key =
        if code < ESRI && !is_known(code) && is_known(code + ESRI) { code + ESRI } else { code };
    match code::split(key) {
        // Web Mercator's obsolete codes.
        ("EPSG", 3785 | 900_913) | ("ESRI", 102_100 | 102_113) => WEB_MERCATOR,
        _ => COMPOUND.find(key).map_or(key, |row| foreign_key(row, 1)),
    }
}

/// The replacement of a deprecated code, which GDAL reads instead. Other codes are unchanged.
pub(crate) fn current(code: u32) -> u32 {
    let code = horizontal(code);
    REPLACEMENTS.find(code).map_or(code, |row| foreign_key(row, 1))
}

pub(crate) fn spec(code: u32) -> Result<CrsSpec, GeoError> {
    if let Some(row) = GEOGRAPHIC.find(code) {
        let datum = datum_with_shifts(row, row, [3, 4])?;
        return Ok(CrsSpec::geographic(datum, unit(foreign_key(row, 2))?));
    }
    let row = find(PROJECTED, "geographic or projected CRS", code)?;
    let base = find(GEOGRAPHIC, "geographic CRS", foreign_key(row, 1))?;
    // The projection is read first, so that its error is the one reported when both it and the
    // shift are unsupported.
    let datum = || datum_with_shifts(base, row, [5, 8]);
    // ESRI's methods that EPSG lacks are defined only by WKT.
    if let Some(text) = PROJECTED_WKT.find(code) {
        let stated = wkt::stated_spec(text.text(1))?;
        return Ok(CrsSpec { datum: datum()?, ..stated });
    }
    let (projection, implied_axes) = conversion(foreign_key(row, 2))?;
    let is_turned = foreign_key(row, 2) >= ESRI && implied_axes != Axes::EastNorth;
    Ok(CrsSpec {
        projection: Some(projection),
        datum: datum()?,
        unit: unit(foreign_key(row, 3))?,
        axes: if is_turned { implied_axes } else { Axes::from_initials(row.text(4))? },
    })
}

/// The base geographic CRS of a projected CRS.
pub(crate) fn base_of(code: u32) -> Option<u32> {
    PROJECTED.find(code)?.get(1)
}

/// Metres per unit of a projected CRS.
pub(crate) fn linear_unit_of(code: u32) -> Option<f64> {
    unit(PROJECTED.find(code)?.get(3)?).ok()
}

/// Whether a CRS's official first axis is its northing or latitude, and that axis's label.
pub(crate) fn first_axis(code: u32) -> Option<(bool, &'static str)> {
    let code = horizontal(code);
    let projected = PROJECTED.find(code).map(|row| (row.text(4) == "ne", row.text(6)));
    projected.or_else(|| GEOGRAPHIC.find(code).map(|_| (true, "Lat")))
}

/// A projection, and the axes that its method implies.
pub(crate) fn conversion(code: u32) -> Result<(Projection, Axes), GeoError> {
    conversion_in(find(CONVERSIONS, "projection", code)?)
}

fn conversion_in(row: Row) -> Result<(Projection, Axes), GeoError> {
    let (method, axes) = Method::from_epsg(foreign_key(row, 1)).ok_or_else(|| {
        let name = METHODS.find(foreign_key(row, 1)).map_or("", |method| method.text(1));
        GeoError::Unsupported(format!("the projection method {name:?}"))
    })?;
    let mut stated = ParameterValues::default();
    for (name, value) in row.text(2).split(' ').filter_map(|word| word.split_once('=')) {
        if let Some(parameter) = Parameter::from_proj(name) {
            stated[parameter] = value.parse().ok();
        }
    }
    // A negative scale is ESRI's way to say that the axes point west and south.
    let is_turned = stated[Parameter::Scale].take_if(|scale| *scale == -1.0).is_some();
    Ok((Projection::new(method, stated)?, if is_turned { Axes::WestSouth } else { axes }))
}

/// Metres or degrees per unit.
pub(crate) fn unit(code: u32) -> Result<f64, GeoError> {
    UNITS.find(code).and_then(|row| row.get(1)).ok_or(GeoError::UnknownCode { kind: "unit", code })
}

/// The unit among `codes` that has this size.
pub(crate) fn unit_sized(mut codes: std::ops::Range<u32>, size: f64) -> Option<u32> {
    codes.find(|&code| unit(code).is_ok_and(|unit_size| nearly_equal(unit_size, size)))
}

pub(crate) fn ellipsoid(code: u32) -> Result<Ellipsoid, GeoError> {
    let row = find(ELLIPSOIDS, "ellipsoid", code)?;
    let [radius, inverse_flattening] = [1, 2].map(|column| row.get(column).unwrap_or(f64::NAN));
    Ok(Ellipsoid { radius, inverse_flattening })
}

pub(crate) fn meridian(code: u32) -> Result<f64, GeoError> {
    Ok(find(MERIDIANS, "prime meridian", code)?.get(1).unwrap_or(f64::NAN))
}

pub(crate) fn meridian_named(name: &str) -> Option<f64> {
    let name = normalised_name(name);
    MERIDIANS.rows().find(|row| row.text(2) == name)?.get(1)
}

fn datum_without_shifts(code: u32) -> Result<Datum, GeoError> {
    let row = find(DATUMS, "datum", code)?;
    let spheroid = Datum::unnamed(ellipsoid(foreign_key(row, 1))?);
    Ok(Datum { code: Some(code), meridian: meridian(foreign_key(row, 2))?, ..spheroid })
}

/// The code of the usual geographic CRS on a datum.
pub(crate) fn geographic_crs_of(datum: u32) -> Option<u32> {
    DATUMS.find(datum)?.get(3)
}

pub(crate) fn datum_name(code: u32) -> Option<&'static str> {
    Some(DATUMS.find(code)?.text(6))
}

pub(crate) fn datum(code: u32) -> Result<Datum, GeoError> {
    let usual = geographic_crs_of(code).ok_or(GeoError::UnknownCode { kind: "datum", code })?;
    Ok(spec(usual)?.datum)
}

/// The datum, unless the tables lack it. One whose shift cannot be computed is an error, since
/// taking it for a bare ellipsoid would put data hundreds of metres off.
pub(crate) fn known_datum(code: Option<u32>) -> Result<Option<Datum>, GeoError> {
    match code.map(datum).transpose() {
        Err(GeoError::UnknownCode { .. }) => Ok(None),
        result => result,
    }
}

/// The datum with an EPSG, GDAL or ESRI name, among those on this ellipsoid.
pub(crate) fn datum_named(name: &str, spheroid: Ellipsoid, east: f64) -> Option<u32> {
    let name = normalised_name(name.strip_prefix("D_").unwrap_or(name));
    if name.is_empty() {
        return None;
    }
    let is_named = |row: &Row| row.text(5).split(' ').any(|alias| alias == name);
    let named = DATUMS.containing(&name).filter(is_named);
    // A name may be one datum's own and another's alias.
    let on_meridian =
        |row: Row| meridian(foreign_key(row, 2)).is_ok_and(|degrees| (degrees - east).abs() < 1e-6);
    named
        .filter(|row| {
            ellipsoid(foreign_key(*row, 1))
                .is_ok_and(|candidate| candidate.agrees_within(0.01, spheroid))
        })
        .min_by_key(|row| {
            let is_esri = foreign_key(*row, 0) >= ESRI;
            (
                !on_meridian(*row),
                is_esri,
                normalised_name(row.text(6)) != name,
                foreign_key(*row, 4),
            )
        })?
        .get(0)
}

/// The EPSG code of a CRS that came without one. The code brings the datum shifts for its area of
/// use.
pub(crate) fn identify(wanted: &CrsSpec) -> Option<u32> {
    let is_wanted = |code: &u32| spec(*code).is_ok_and(|spec| spec == *wanted);
    let Some(projection) = &wanted.projection else {
        return geographic_crs_of(wanted.datum.code?).filter(is_wanted);
    };
    let base = geographic_crs_of(wanted.datum.code?)?;
    if projection.method == Method::WebMercator {
        return Some(WEB_MERCATOR).filter(is_wanted);
    }
    // Searching the text for the integer degrees first spares parsing thousands of rows.
    let degrees = (projection[Parameter::Longitude] * (1.0 + 1e-11)).trunc();
    let mut candidates = Vec::new();
    for row in CONVERSIONS.containing(&format!("lon_0={degrees}")) {
        if conversion_in(row).is_ok_and(|(candidate, _)| candidate == *projection) {
            let on_base = format!("\t{base}\t{}\t", row.text(0));
            candidates.extend(
                PROJECTED
                    .containing(&on_base)
                    .map(|row| (foreign_key(row, 7), foreign_key(row, 0))),
            );
        }
    }
    // Current codes come before deprecated ones.
    candidates.sort_unstable();
    candidates.into_iter().map(|(_, code)| code).filter(|&code| code < ESRI).find(is_wanted)
}

/// The datum of the geographic CRS `base`, with the shifts that two columns of `crs` list for it.
fn datum_with_shifts(base: Row, crs: Row, columns: [usize; 2]) -> Result<Datum, GeoError> {
    let datum = datum_without_shifts(foreign_key(base, 1))?;
    let Some(list) = crs.get(columns[0]).and_then(|number| SHIFT_LISTS.find(number)) else {
        // Only the datums of other planets are known by no name.
        if DATUMS.find(foreign_key(base, 1)).is_some_and(|row| row.text(5).is_empty()) {
            return Err(GeoError::NotOnEarth(datum.ellipsoid.radius));
        }
        let name = code::short_name(foreign_key(crs, 0));
        return Err(GeoError::Unsupported(format!("the datum shift of {name}")));
    };
    let shift = |row: Row| AreaShift::from_row(row, Helmert::new(&row.list(4).collect::<Vec<_>>()));
    let published = list.list(1).filter_map(|number| shift(SHIFTS.find(number)?)).collect();
    Ok(Datum { published, grids: DatumGrids::Published(crs.get(columns[1]).unwrap_or(0)), ..datum })
}

/// The CRS of a State Plane zone, by its FIPS code, on NAD27 or else NAD83.
pub(crate) fn state_plane(zone: u32, is_nad27: bool) -> Option<u32> {
    STATE_PLANES.find(zone)?.get(if is_nad27 { 1 } else { 2 }).filter(|&code| code != 0)
}
