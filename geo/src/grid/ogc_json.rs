pub(super) fn read(_: &str) -> Result<super::TileGrid, crate::GeoError> {
    Err(crate::GeoError::InvalidGrid("only the built-in grids are supported".into()))
}
