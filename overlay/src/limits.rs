//! Stopping work early: because nobody waits for it, or because it has grown too large.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tilery_vector::Shapes;

use crate::OverlayError;

/// A signal to stop, which its clones share. It is looked at between features.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Tells the work to stop.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether the work was told to stop.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<(), OverlayError> {
        if self.is_cancelled() { Err(OverlayError::Cancelled) } else { Ok(()) }
    }
}

/// Counts the vertices that all threads have made.
pub(crate) struct Budget {
    spent: AtomicUsize,
    most_points: usize,
}

impl Budget {
    pub(crate) fn new(most_points: usize) -> Self {
        Self { spent: AtomicUsize::new(0), most_points: most_points.min(Shapes::MOST_POINTS) }
    }

    pub(crate) fn spend(&self, points: usize) -> Result<(), OverlayError> {
        if self.spent.fetch_add(points, Ordering::Relaxed) + points > self.most_points {
            return Err(OverlayError::too_many_points(self.most_points));
        }
        Ok(())
    }
}
