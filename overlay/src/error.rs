//! The error type of this crate.

/// Why an overlay gives no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverlayError {
    /// The operation makes no sense for this input.
    #[error("{0}")]
    Unsuitable(String),
    /// The result would pass a limit.
    #[error("{0}")]
    TooLarge(String),
    /// Other work holds the memory that the overlay needs.
    #[error("{0}")]
    Busy(String),
    /// The caller no longer wants the result.
    #[error("the overlay was cancelled")]
    Cancelled,
}

impl OverlayError {
    pub(crate) fn too_many_points(max_points: usize) -> Self {
        let limit =
            tilery_config::Limits { max_overlay_vertices: max_points, ..Default::default() };
        Self::TooLarge(limit.max_overlay_vertices().exceeded("the result has too many vertices").0)
    }
}

impl From<tilery_config::Shortage> for OverlayError {
    fn from(shortage: tilery_config::Shortage) -> Self {
        match shortage.excess.0 {
            cause if shortage.fits_alone => Self::Busy(cause),
            cause => Self::TooLarge(cause),
        }
    }
}
