//! Decides where a raster lies, from all that the file and its sidecars say.

use tilery_geo::{Affine, ControlPoint, Crs, Placement};

use super::OpenOptions;
use super::auxiliary_georeference::Overrides;
use super::sidecar::Sidecars;
use crate::format::Georeference;
use crate::{BlockImage, DecodeError};

/// What ties an image to its CRS, and where that was found.
enum Ties {
    Transform(Affine),
    AuxiliaryPoints(Vec<ControlPoint>),
    FilePoints(Vec<ControlPoint>),
    TablePoints(Vec<ControlPoint>),
}

/// The order of precedence is GDAL's: `.aux.xml`, the file itself, other sidecars, and `options`.
pub(super) fn resolve_placement(
    georeference: Georeference,
    sidecars: &Sidecars,
    overrides: Overrides,
    options: &OpenOptions,
    full: &BlockImage,
) -> Result<Placement, DecodeError> {
    let ties = choose_ties(&georeference, sidecars, &overrides, full)?;
    let of_points = overrides.crs_of_points.filter(|_| matches!(ties, Ties::AuxiliaryPoints(_)));
    let declared = match (of_points.or(overrides.crs), georeference.crs) {
        (Some(text), _) => Crs::parse(&text).map(Some),
        (None, Ok(Some(crs))) => Ok(Some(crs)),
        (None, unusable) => {
            let of_table =
                || sidecars.raster_table().ok()??.crs(matches!(ties, Ties::TablePoints(_)));
            let beside = sidecars.projection()?.map(|text| Crs::parse(&text)).or_else(of_table);
            beside.map_or(unusable, |crs| crs.map(Some))
        }
    };
    let crs = match (declared, &options.crs) {
        (Ok(Some(crs)), _) => crs,
        (_, Some(supplied)) => supplied.clone(),
        (Err(error), None) => return Err(error.into()),
        (Ok(None), None) => return Err(DecodeError::MissingCrs),
    };
    Ok(match ties {
        Ties::Transform(transform) => Placement::new(crs, transform, full.width, full.height),
        Ties::AuxiliaryPoints(points) | Ties::FilePoints(points) | Ties::TablePoints(points) => {
            Placement::from_control_points(&crs, &points, full.width, full.height)
        }
    }?)
}

fn choose_ties(
    georeference: &Georeference,
    sidecars: &Sidecars,
    overrides: &Overrides,
    full: &BlockImage,
) -> Result<Ties, DecodeError> {
    if let Some(transform) = overrides.transform {
        return Ok(Ties::Transform(transform));
    } else if !overrides.control_points.is_empty() {
        return Ok(Ties::AuxiliaryPoints(overrides.control_points.clone()));
    }
    let transform = match georeference.transform {
        Ok(transform) => Some(transform),
        Err(_) => sidecars.world_transform()?,
    };
    let (size, shown) = (
        (full.width, full.height),
        transform.filter(|_| georeference.transform.is_ok() || !sidecars.is_world_approximate()),
    );
    if let Some(points) = overrides.links_in_pixels(shown, georeference.dots_per_inch, size) {
        return Ok(Ties::AuxiliaryPoints(points));
    }
    let lack = match (transform, &georeference.transform) {
        (Some(transform), _) | (None, &Ok(transform)) => return Ok(Ties::Transform(transform)),
        (None, Err(lack)) => lack,
    };
    if georeference.control_points.len() > 1 {
        Ok(Ties::FilePoints(georeference.control_points.clone()))
    } else if let Some(table) = sidecars.raster_table()? {
        Ok(Ties::TablePoints(table.control_points))
    } else if !overrides.links.is_empty() {
        Err(DecodeError::NotGeoreferenced(
            "ArcGIS's control points in its .aux.xml do not lie on the image as pixels, nor as \
             inches at the file's resolution; keep the .tfwx beside it, or rectify it in ArcGIS"
                .into(),
        ))
    } else if georeference.has_rpcs || overrides.has_rpcs || has_rpc_file(full) {
        Err(DecodeError::NotGeoreferenced(
            "it has only rational polynomial coefficients (RPCs), which need the terrain's \
             heights; orthorectify it first, as with gdalwarp -rpc"
                .into(),
        ))
    } else {
        Err(lack.clone())
    }
}

/// Whether a local file has a vendor's RPCs beside it. They are never opened.
fn has_rpc_file(image: &BlockImage) -> bool {
    let stem = image.source().path().with_extension("");
    let exists = |suffix| {
        let mut path = stem.clone().into_os_string();
        path.push(suffix);
        std::fs::symlink_metadata(path).is_ok()
    };
    image.source().remote().is_none()
        && [".RPB", ".rpb", "_RPC.TXT", "_rpc.txt"].into_iter().any(exists)
}
