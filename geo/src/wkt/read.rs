//! Reads a CRS from WKT.

use super::geodetic::{self, angular_unit, unit};
use super::tree::Node;
use super::web_mercator;
use crate::datum::Datum;
use crate::error::excerpt;
use crate::projection::{Method, Parameter, ParameterValues, Projection};
use crate::spec::{Axes, CrsSpec, normalised_name};
use crate::{Crs, GeoError, code, proj_string};

const GEOGRAPHIC: &[&str] =
    &["GEOGCS", "GEOGCRS", "GEOGRAPHICCRS", "GEODCRS", "GEODETICCRS", "BASEGEOGCRS", "BASEGEODCRS"];
const PROJECTED: &[&str] = &["PROJCS", "PROJCRS", "PROJECTEDCRS"];
const WRAPPERS: &[&str] = &["COMPD_CS", "COMPOUNDCRS", "HVCOORDSYS", "SOURCECRS"];

pub(crate) fn read(text: &str) -> Result<Crs, GeoError> {
    horizontal(&Node::parse(text)?, false)
}

/// What WKT spells out, whatever code it has. Its datum is left for the caller to replace.
pub(crate) fn stated_spec(text: &str) -> Result<CrsSpec, GeoError> {
    from_parameters(&Node::parse(text)?, true)
}

/// Reads the horizontal CRS. `is_bound` says that an enclosing `BOUNDCRS` states the datum shift.
fn horizontal(node: &Node, is_bound: bool) -> Result<Crs, GeoError> {
    if let Some(first) = node.children.first().filter(|_| node.is(WRAPPERS)) {
        return horizontal(first, is_bound);
    }
    if node.is(&["BOUNDCRS"]) {
        let shift = geodetic::bound_shift(node)?;
        let source = horizontal(node.required(&["SOURCECRS"])?, shift.is_some())?;
        let mut spec = source.spec().clone();
        match (shift, geodetic::bound_grids(node)) {
            (Some(shift), _) => spec.datum.set_shift(shift),
            (_, Some(grids)) => spec.datum.set_grids(grids)?,
            _ if spec.datum.code.is_some() => return Ok(source),
            _ => return Err(GeoError::Unsupported("the transformation of the BOUNDCRS".into())),
        }
        return Crs::with_code(spec, source.key());
    }
    let stated = from_parameters(node, is_bound);
    // The code wins over text that is rounded or simplified, but not over text that was edited.
    // ESRI's codes for Web Mercator are also found on other projections, where GDAL ignores them.
    let is_reliable = |&key: &u32| !matches!(code::split(key), ("ESRI", 102_100 | 102_113));
    match node.code().filter(is_reliable).and_then(|code| Crs::from_epsg(code).ok()) {
        Some(coded) if !stated.as_ref().is_ok_and(|stated| stated.contradicts(coded.spec())) => {
            Ok(coded)
        }
        _ => Crs::from_spec(stated?),
    }
}

fn from_parameters(node: &Node, is_bound: bool) -> Result<CrsSpec, GeoError> {
    if node.is(PROJECTED) {
        projected(node, is_bound)
    } else if node.is(GEOGRAPHIC) {
        geodetic::geographic(node, is_bound)
    } else {
        let kind = excerpt(node.keyword());
        Err(GeoError::Unsupported(format!("a CRS of the kind {kind}")))
    }
}

fn projected(node: &Node, is_bound: bool) -> Result<CrsSpec, GeoError> {
    let base = geodetic::geographic(node.required(GEOGRAPHIC)?, is_bound)?;
    if let Some(text) = proj_extension(node) {
        let mut spec = proj_string::spec(text)?;
        // The WKT knows the datum's name, and the PROJ string only numbers.
        let same_ellipsoid = spec.datum.ellipsoid.agrees_within(0.01, base.datum.ellipsoid);
        if same_ellipsoid && (base.datum.code.is_some() || spec.datum.stated.is_none()) {
            let has_grids = spec.datum.grids.stated().is_some();
            let grids = if has_grids { spec.datum.grids } else { base.datum.grids };
            spec.datum = Datum { grids, ..base.datum };
        }
        return Ok(spec);
    }
    let metres = unit(node)?.unwrap_or(1.0);
    let conversion = node.child(&["CONVERSION"]).unwrap_or(node);
    let method_node = conversion.required(&["PROJECTION", "METHOD"])?;
    let name = normalised_name(method_node.name());
    let known = Method::from_wkt(&name).or_else(|| Method::from_epsg(method_node.code()?));
    let (method, implied_axes) = known.ok_or_else(|| {
        GeoError::Unsupported(format!("the projection {}", excerpt(method_node.name())))
    })?;
    let mut parameters = WktParameters::read(conversion, &name, base.unit, metres)?;
    let (method, implied_axes) = parameters.apply_dialect(&name, method, implied_axes)?;
    let projection =
        web_mercator::resolve(node, Projection::new(method, parameters.stated)?, &base.datum)?;
    let axes = stated_axes(node)?.unwrap_or(implied_axes);
    Ok(CrsSpec { datum: base.datum, projection: Some(projection), unit: metres, axes })
}

/// The PROJ string that GDAL attaches where WKT's own terms fall short.
fn proj_extension<'t>(node: &Node<'t>) -> Option<&'t str> {
    let extension = node.all(&["EXTENSION"]).find(|extension| extension.name() == "PROJ4");
    let remark = || node.child(&["REMARK"])?.name().split_once("PROJ CRS string: ");
    extension.map(|extension| extension.text(1)).or_else(|| Some(remark()?.1))
}

fn stated_axes(node: &Node) -> Result<Option<Axes>, GeoError> {
    let initials = node.all(&["AXIS"]).take(2).filter_map(|axis| axis.text(1).chars().next());
    match initials.collect::<String>().to_ascii_lowercase().as_str() {
        // Around a pole both axes point north or south, and they are easting and northing.
        "nn" | "ss" => Ok(Some(Axes::EastNorth)),
        initials if initials.len() < 2 || initials.contains(['o', 'u']) => Ok(None),
        initials => Axes::from_initials(initials).map(Some),
    }
}

/// A projection's parameters, and those of ESRI's options that change its meaning.
#[derive(Default)]
struct WktParameters {
    stated: ParameterValues,
    x_scale: Option<f64>,
    option: Option<f64>,
    /// Whether the origin has the name that ESRI gives it in an azimuthal projection.
    has_esri_centre: bool,
}

impl WktParameters {
    fn read(
        conversion: &Node,
        method: &str,
        degrees: f64,
        metres: f64,
    ) -> Result<WktParameters, GeoError> {
        let mut parameters = WktParameters::default();
        for node in conversion.all(&["PARAMETER"]) {
            let name = normalised_name(node.name());
            parameters.has_esri_centre |= node.name() == "Longitude_Of_Center";
            let parameter = match name.as_str() {
                "latitudeofnaturalorigin" if method.ends_with("1spvariantb") => {
                    Some(Parameter::FirstParallel)
                }
                name => Parameter::from_wkt(name),
            };
            if let Some(parameter) = parameter {
                let size = match parameter {
                    Parameter::Scale => unit(node)?.unwrap_or(1.0),
                    _ if parameter.is_angle() => angular_unit(node)?.unwrap_or(degrees),
                    _ => unit(node)?.unwrap_or(metres),
                };
                parameters.stated[parameter] = Some(node.number(1)? * size);
            } else if name == "xscale" {
                parameters.x_scale = Some(node.number(1)?);
            } else if matches!(name.as_str(), "option" | "auxiliaryspheretype") {
                parameters.option = Some(node.number(1)?);
            }
        }
        Ok(parameters)
    }

    /// Applies what a method's name, or an ESRI option, says beyond the parameters.
    fn apply_dialect(
        &mut self,
        name: &str,
        method: Method,
        axes: Axes,
    ) -> Result<(Method, Axes), GeoError> {
        let stated = &mut self.stated;
        let option = self.option.unwrap_or(f64::from(method == Method::Homolosine));
        Ok(match method {
            Method::TransverseMercator if stated[Parameter::Scale] == Some(-1.0) => {
                stated[Parameter::Scale] = Some(1.0);
                (method, Axes::WestSouth)
            }
            Method::Krovak if self.x_scale == Some(1.0) => (method, Axes::SouthWest),
            // ESRI's name for the ellipsoidal formula is Local.
            Method::Orthographic if name == "orthographic" && self.has_esri_centre => {
                (Method::SphericalOrthographic, axes)
            }
            Method::Geostationary if option == 1.0 => (Method::GeostationarySweepX, axes),
            Method::Homolosine if option == 1.0 => (method, axes),
            _ if option != 0.0 || method == Method::Homolosine => {
                return Err(GeoError::Unsupported(format!("variant {option} of {method:?}")));
            }
            Method::CylindricalEqualArea if name == "behrmann" => {
                stated[Parameter::FirstParallel] = Some(30.0);
                (method, axes)
            }
            Method::HotineCentre if name == "swissobliquecylindrical" => {
                stated[Parameter::Azimuth] = Some(90.0);
                (method, axes)
            }
            _ => (method, axes),
        })
    }
}
