//! Stopping work early: because nobody waits for it, or because it has grown too large.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tilery_config::Lease;
use tilery_vector::{Field, Shapes};

use crate::OverlayError;

/// The most memory that work was measured to need, with some to spare: for each feature of a side,
const BYTES_PER_FEATURE: usize = 96;
/// for each vertex that takes part,
const BYTES_PER_INPUT: usize = 96;
/// for each vertex that is made, and for each piece.
const BYTES_PER_OUTPUT: usize = 64;
const BYTES_PER_PIECE: usize = 256;

/// A signal to stop, which its clones share and which is looked at between features, and the memory
/// that the work may take.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>, Lease);

impl Cancel {
    /// For work that stops when a lease cannot grow.
    pub fn within(lease: Lease) -> Self {
        Self(Arc::default(), lease)
    }

    /// Takes memory for a side, of which some features take part.
    pub(crate) fn take_in(&self, shapes: &Shapes, is_wanted: &[bool]) -> Result<(), OverlayError> {
        let wanted = (0..shapes.len()).filter(|&feature| is_wanted[feature]);
        let points: usize =
            wanted.map(|feature| shapes.point_span(feature..feature + 1).len()).sum();
        self.take(shapes.len() * BYTES_PER_FEATURE + points * BYTES_PER_INPUT)
    }

    pub(crate) fn take(&self, bytes: usize) -> Result<(), OverlayError> {
        Ok(self.1.grow(bytes)?)
    }

    /// The lease, cut to a result and to the copy of its shapes that projecting it makes.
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
    most_points: usize,
    memory: Cancel,
}

impl Budget {
    pub(crate) fn new(most_points: usize, cancel: &Cancel) -> Self {
        Self {
            spent: AtomicUsize::new(0),
            most_points: most_points.min(Shapes::MAX_POINTS),
            memory: cancel.clone(),
        }
    }

    pub(crate) fn spend(&self, points: usize) -> Result<(), OverlayError> {
        if self.spent.fetch_add(points, Ordering::Relaxed) + points > self.most_points {
            return Err(OverlayError::too_many_points(self.most_points));
        }
        self.memory.take(points * BYTES_PER_OUTPUT + points.min(1) * BYTES_PER_PIECE)
    }
}
