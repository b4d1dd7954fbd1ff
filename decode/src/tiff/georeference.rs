//! Reads a GeoTIFF's geotransform or control points, and its CRS, from its tags.

use tilery_geo::{Affine, ControlPoint, Crs, GeoKeys};

use super::{Tags, tag};
use crate::DecodeError;
use crate::bands::units::{unit_name, unit_of_crs, vertical_unit};
use crate::format::Georeference;

pub(super) fn read_georeference(tags: &mut Tags<'_>) -> Result<Georeference, DecodeError> {
    let keys = GeoKeys {
        directory: tags.integers(tag::GEO_KEYS)?.into_iter().map(|value| value as u16).collect(),
        doubles: tags.floats(tag::GEO_DOUBLES)?,
        ascii: tags.text(tag::GEO_ASCII)?,
    };
    let (scale, ties) = (tags.floats(tag::PIXEL_SCALE)?, tags.floats(tag::TIE_POINTS)?);
    let mut transform = match (&scale[..], &ties[..], &tags.floats(tag::TRANSFORMATION)?[..]) {
        (&[across, down, ..], &[column, row, _, x, y, ..], _) if across != 0.0 && down != 0.0 => {
            // GDAL reads a negative height as a writer's mistake, not as south-up, and files rely on it.
            let e = -down.abs();
            Some(Affine { a: across, b: 0.0, c: x - column * across, d: 0.0, e, f: y - row * e })
        }
        (_, _, &[a, b, _, c, d, e, _, f, ..]) => Some(Affine { a, b, c, d, e, f }),
        _ => None,
    };
    if let Some(transform) = transform.as_mut().filter(|_| keys.pixel_is_point()) {
        (transform.c, transform.f) = transform.apply(-0.5, -0.5);
    }
    let transform = transform.ok_or_else(|| {
        DecodeError::NotGeoreferenced(if ties.len() / 6 == 1 {
            "it has one tie point but no pixel scale, and one ground control point is too few"
                .into()
        } else {
            "it has no pixel scale and tie point, no transformation matrix and no control points"
                .into()
        })
    });
    let half = if keys.pixel_is_point() { 0.5 } else { 0.0 };
    let control_point = |&[column, row, _, x, y, _]: &[f64; 6]| ControlPoint {
        pixel: (column + half, row + half),
        coordinates: (x, y),
    };
    let is_in_inches = tags.ratio(tag::RESOLUTION_UNIT).is_none_or(|unit| unit == 2.0);
    let resolution = tags.ratio(tag::X_RESOLUTION).zip(tags.ratio(tag::Y_RESOLUTION));
    Ok(Georeference {
        transform,
        control_points: ties.as_chunks().0.iter().map(control_point).collect(),
        dots_per_inch: resolution.filter(|_| is_in_inches),
        has_rpcs: tags.has(tag::RPC_COEFFICIENTS),
        crs: Crs::from_geokeys(&keys),
        vertical_unit: vertical_unit_of_keys(&keys),
    })
}

/// The name of the vertical unit in a TIFF's `GeoKeys`, or in the WKT that ArcGIS puts among them.
fn vertical_unit_of_keys(keys: &GeoKeys) -> Option<&'static str> {
    let (crs, unit) = keys.vertical_codes();
    unit.and_then(unit_name).or_else(|| unit_of_crs(crs?)).or_else(|| vertical_unit(&keys.ascii))
}
