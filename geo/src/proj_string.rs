use crate::datum::Ellipsoid;
use crate::{Crs, GeoError};
pub(crate) fn read(_: &str) -> Result<Crs, GeoError> {
    Err(GeoError::Unsupported("a PROJ string".into()))
}
pub(crate) fn ellipsoid_words(ellipsoid: Ellipsoid) -> String {
    match ellipsoid {
        Ellipsoid { radius, inverse_flattening: 0.0 } => format!("+R={radius}"),
        Ellipsoid { radius, inverse_flattening } => format!("+a={radius} +rf={inverse_flattening}"),
    }
}
