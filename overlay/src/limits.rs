//! Cancellation, and limits on the memory and vertices of an overlay.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tilery_config::Lease;
use tilery_vector::{Field, Shapes};

use crate::OverlayError;

/// Measured peak memory, with a margin, per feature of an input layer.
const BYTES_PER_FEATURE: usize = 96;
/// Peak memory per input vertex.
const BYTES_PER_INPUT: usize = 96;
/// Peak memory per output vertex and per piece.
const BYTES_PER_OUTPUT: usize = 64;
const BYTES_PER_PIECE: usize = 256;

/// A cancellation token, checked between features, and the work's memory lease. Clones share both.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>, Lease);

impl Cancel {
    /// A token for work that fails when `lease` cannot grow.
    pub fn within(lease: Lease) -> Self {
        Self(Arc::default(), lease)
    }

    /// Reserves memory for an input layer, of which the `is_wanted` features take part. Returns their
    /// number of vertices.
    pub(crate) fn reserve_input(
        &self,
        shapes: &Shapes,
        is_wanted: &[bool],
    ) -> Result<usize, OverlayError> {
        let wanted = (0..shapes.len()).filter(|&feature| is_wanted[feature]);
        let points: usize =
            wanted.map(|feature| shapes.point_span(feature..feature + 1).len()).sum();
        self.take(shapes.len() * BYTES_PER_FEATURE + points * BYTES_PER_INPUT).map(|()| points)
    }

    pub(crate) fn take(&self, bytes: usize) -> Result<(), OverlayError> {
        Ok(self.1.grow(bytes)?)
    }

    /// Shrinks the lease to a result and one projected copy of its shapes, and returns it.
    pub(crate) fn settle(&self, shapes: &Shapes, fields: &[Field]) -> Lease {
        self.1.shrink_to(2 * shapes.bytes() + fields.iter().map(Field::bytes).sum::<usize>());
        self.1.clone()
    }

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
    max_points: usize,
    memory: Cancel,
}

impl Budget {
    pub(crate) fn new(max_points: usize, cancel: &Cancel) -> Self {
        Self {
            spent: AtomicUsize::new(0),
            max_points: max_points.min(Shapes::MAX_POINTS),
            memory: cancel.clone(),
        }
    }

    pub(crate) fn spend(&self, points: usize) -> Result<(), OverlayError> {
        if self.spent.fetch_add(points, Ordering::Relaxed) + points > self.max_points {
            return Err(OverlayError::too_many_points(self.max_points));
        }
        self.memory.take(points * BYTES_PER_OUTPUT + points.min(1) * BYTES_PER_PIECE)
    }
}
