use std::io;

use tilery_config::Excess;
use tilery_geo::GeoError;

/// Why a file cannot be read. Messages never hold a path, since clients see them.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DecodeError {
    /// The first bytes match no raster format.
    #[error("not a TIFF: {0}; a GeoTIFF, BigTIFF or JPEG 2000 file is expected")]
    UnknownFormat(String),
    /// The file ends before its contents do.
    #[error("the file is cut short (truncated): {0}")]
    Truncated(String),
    /// The structure or a block contradicts itself.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// The file is valid, but uses a feature that is not read.
    #[error("unsupported: {0}")]
    Unsupported(String),
    /// The file exceeds a limit.
    #[error(transparent)]
    TooLarge(#[from] Excess),
    /// The file lacks a geotransform or a CRS.
    #[error("the file is not georeferenced: {0}")]
    NotGeoreferenced(String),
    /// The file has a transform, but no CRS.
    #[error(
        "the file is not georeferenced: it names no CRS; supply one with ?crs=EPSG:... or in a .prj file"
    )]
    MissingCrs,
    /// The CRS or the geotransform is unusable.
    #[error("the file cannot be placed: {0}")]
    Placement(#[from] GeoError),
    /// The file is no longer the one that was opened.
    #[error("the file is being written, or has changed or gone since it was opened; try again")]
    Changed,
    /// A link leads to a file that the operator has not allowed. The string is the link's name.
    #[error("\"{0}\" links to a place outside the folders that the server was given with --allow")]
    NotAllowed(String),
    /// The server that holds the file failed.
    #[error("{0}")]
    Remote(String),
    /// A remote file was replaced while it was read.
    #[error("{0}")]
    RemoteChanged(String),
    /// The operating system refused.
    #[error("{message}")]
    Io {
        /// Tells a full disk from other causes.
        kind: io::ErrorKind,
        /// The operating system's message.
        message: String,
    },
}

impl From<io::Error> for DecodeError {
    fn from(error: io::Error) -> Self {
        // A remote file's failure passes through readers inside an `io::Error`.
        let inner = error.downcast::<Self>();
        inner.unwrap_or_else(|error| Self::Io { kind: error.kind(), message: error.to_string() })
    }
}
