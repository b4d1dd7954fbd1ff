//! Why an overlay gives no result.

/// Why an overlay gives no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverlayError {
    /// The operation makes no sense for this input.
    #[error("{0}")]
    Unsuitable(String),
    /// The result would pass a limit.
    #[error("{0}")]
    TooLarge(String),
    /// The caller no longer wants the result.
    #[error("the overlay was cancelled")]
    Cancelled,
}

impl OverlayError {
    pub(crate) fn too_many_points(most_points: usize) -> Self {
        Self::TooLarge(format!("the result has more than {most_points} vertices"))
    }
}
