use crate::{Crs, GeoError};
pub(crate) fn read(_: &str) -> Result<Crs, GeoError> {
    Err(GeoError::Unsupported("WKT".into()))
}
pub(crate) fn write(system: &crate::system::System) -> String {
    format!("{system:?}")
}
