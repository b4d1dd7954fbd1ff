//! A bounding volume hierarchy over consecutive vertices, which lets a search skip most of a long
//! path.

use std::ops::{ControlFlow, Range};

use rayon::prelude::*;

use crate::rect::{Coordinate, Rect};

/// Each level's runs are 2 to this power times as long as those of the level below.
const FANOUT_BITS: usize = 3;
pub(crate) const FANOUT: usize = 1 << FANOUT_BITS;
/// Fewer bounding boxes than this are not worth handing to another thread.
const BOXES_PER_TASK: usize = 4096;

/// A tree over a list of vertices. Edge `n` joins vertices `n` and `n + 1`.
pub(crate) struct EdgeTree<T> {
    pub(crate) levels: Vec<Vec<Rect<T>>>,
}

impl<T: Coordinate> EdgeTree<T> {
    pub(crate) fn new(points: &[[T; 2]]) -> Self {
        let runs = (0..points.len().div_ceil(FANOUT)).into_par_iter().with_min_len(BOXES_PER_TASK);
        let around =
            |run| Rect::around(&points[run * FANOUT..points.len().min(run * FANOUT + FANOUT + 1)]);
        let mut levels: Vec<Vec<_>> = vec![runs.map(around).collect()];
        while let Some(level) = levels.last().filter(|level| level.len() > FANOUT) {
            let union = |run: &[Rect<T>]| run.iter().copied().fold(Rect::EMPTY, Rect::union);
            levels.push(level.chunks(FANOUT).map(union).collect());
        }
        Self { levels }
    }

    /// The end of the longest run that starts at `edge` and whose bounding box `can_skip` accepts.
    #[inline]
    pub(crate) fn skip(&self, edge: usize, can_skip: impl Fn(&Rect<T>) -> bool) -> usize {
        let aligned = self.levels.iter().take(edge.trailing_zeros() as usize / FANOUT_BITS);
        let mut end = edge;
        for (level, rects) in aligned.enumerate() {
            let shift = FANOUT_BITS * (level + 1);
            if !can_skip(&rects[edge >> shift]) {
                break;
            }
            end = edge + (1 << shift);
        }
        end
    }

    /// Visits, in order, the edges of a range that may meet a bounding box.
    #[inline]
    pub(crate) fn visit<B>(
        &self,
        edges: Range<usize>,
        window: &Rect<T>,
        mut visitor: impl FnMut(usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut start = edges.start / FANOUT * FANOUT;
        while start < edges.end {
            let mut end = self.skip(start, |run| !run.intersects(window));
            if end == start {
                end += FANOUT;
                (start.max(edges.start)..end.min(edges.end)).try_for_each(&mut visitor)?;
            }
            start = end;
        }
        ControlFlow::Continue(())
    }
}
