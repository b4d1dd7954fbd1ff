//! Errors in CRS definitions, georeferencing and tile matrix sets.

/// Why a CRS, a raster's georeferencing or a tile matrix set was refused.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum GeoError {
    /// The tables of EPSG's and ESRI's codes have no such entry.
    #[error("{} is not a known {kind}; check the code, or give the system as WKT", crate::code::short_name(*.code))]
    UnknownCode {
        /// What the code was expected to name.
        kind: &'static str,
        /// The code that was found.
        code: u32,
    },
    /// The definition is valid but uses something that cannot be computed here.
    #[error("{0} is not supported; reproject the data, for example to EPSG:4326 or EPSG:3857")]
    Unsupported(String),
    /// The definition names a datum shift grid that is not installed.
    #[error("the datum shift grid {0} is missing; put it in the folder that --datum-grids names")]
    MissingGrid(String),
    /// The definition is damaged or incomplete.
    #[error("invalid CRS: {0}")]
    InvalidCrs(String),
    /// The ellipsoid belongs to another body.
    #[error("the CRS is not on Earth: its radius is {0} m, and Earth's is about 6378137 m")]
    NotOnEarth(f64),
    /// The raster's size or geotransform gives it no location on Earth.
    #[error("the raster cannot be placed: {0}")]
    InvalidPlacement(String),
    /// The tile matrix set is damaged or uses something that is not supported.
    #[error("invalid tile matrix set: {0}")]
    InvalidGrid(String),
}

/// The start of a user's text, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LIMIT: usize = 60;
    match text.char_indices().nth(LIMIT) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
