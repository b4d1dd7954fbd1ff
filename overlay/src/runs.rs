//! Boxes around runs of consecutive vertices, which let a search pass over most of a long path.

use std::ops::{ControlFlow, Range};

use rayon::prelude::*;

use crate::rect::{Coordinate, Rect};

/// Each level's runs are 2 to this power times as long as those of the level below.
const FAN_BITS: usize = 3;
pub(crate) const FAN: usize = 1 << FAN_BITS;
/// Fewer boxes than this are not worth handing to another thread.
const BOXES_PER_TASK: usize = 4096;

/// A tree over a list of vertices. Edge `n` joins vertices `n` and `n + 1`.
pub(crate) struct Runs<T> {
    levels: Vec<Vec<Rect<T>>>,
}

impl<T: Coordinate> Runs<T> {
    pub(crate) fn new(points: &[[T; 2]]) -> Self {
        let runs = (0..points.len().div_ceil(FAN)).into_par_iter().with_min_len(BOXES_PER_TASK);
        let around = |run| Rect::around(&points[run * FAN..points.len().min(run * FAN + FAN + 1)]);
        let mut levels: Vec<Vec<_>> = vec![runs.map(around).collect()];
        while let Some(level) = levels.last().filter(|level| level.len() > FAN) {
            let union = |run: &[Rect<T>]| run.iter().copied().fold(Rect::EMPTY, Rect::union);
            levels.push(level.chunks(FAN).map(union).collect());
        }
        Self { levels }
    }

    /// The end of the longest run that starts at `edge` and whose box `is_passed` accepts.
    #[inline]
    pub(crate) fn pass(&self, edge: usize, is_passed: impl Fn(&Rect<T>) -> bool) -> usize {
        let aligned = self.levels.iter().take(edge.trailing_zeros() as usize / FAN_BITS);
        let mut end = edge;
        for (level, rects) in aligned.enumerate() {
            let shift = FAN_BITS * (level + 1);
            if !is_passed(&rects[edge >> shift]) {
                break;
            }
            end = edge + (1 << shift);
        }
        end
    }

    /// Visits, in order, the edges of a range that may meet a box.
    #[inline]
    pub(crate) fn visit<B>(
        &self,
        edges: Range<usize>,
        window: &Rect<T>,
        mut visitor: impl FnMut(usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut start = edges.start / FAN * FAN;
        while start < edges.end {
            let mut end = self.pass(start, |run| !run.meets(window));
            if end == start {
                end += FAN;
                (start.max(edges.start)..end.min(edges.end)).try_for_each(&mut visitor)?;
            }
            start = end;
        }
        ControlFlow::Continue(())
    }
}
