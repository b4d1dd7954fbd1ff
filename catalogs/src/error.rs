//! What can be wrong with a catalog.

use tilery_config::Excess;
use tilery_vector::VectorError;

/// Why a catalog was not read. No message holds a folder or a URL's query.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CatalogError {
    /// The file is JSON or Parquet of another kind, such as plain GeoJSON.
    #[error(
        "it is not a STAC item, catalog, collection or item collection, stac-geoparquet or MosaicJSON"
    )]
    Unrecognised,
    /// The file is not JSON of the expected shape. A lenient reader of GeoJSON may still take it.
    #[error("its JSON is not valid: {0}")]
    Malformed(String),
    /// The catalog is damaged, or lists nothing that can be shown.
    #[error("{0}")]
    Invalid(String),
    /// The catalog exceeds a limit.
    #[error(transparent)]
    TooLarge(#[from] Excess),
}

pub(crate) type Result<T, E = CatalogError> = std::result::Result<T, E>;

impl From<VectorError> for CatalogError {
    fn from(error: VectorError) -> Self {
        match error {
            VectorError::TooLarge(excess) => excess.into(),
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<serde_json::Error> for CatalogError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(shortened(&error.to_string(), 200))
    }
}

/// The start of a user's text, short enough for a message.
pub(crate) fn shortened(text: &str, max_characters: usize) -> String {
    match text.char_indices().nth(max_characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
