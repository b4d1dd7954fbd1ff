//! Joins short lines that have one label end to end, since a street is often stored block by block.

use std::sync::Arc;

use tilery_vector::Point;

use super::candidates::Rank;
use super::laid_out::LaidOut;

/// Where a cell's short lines have more vertices than this, none are joined.
const MAX_VERTICES: usize = 1 << 16;

/// A line, with the rank and the label of its feature.
#[derive(Debug)]
pub(super) struct Piece {
    pub(super) points: Vec<Point>,
    pub(super) rank: Rank,
    pub(super) laid_out: Arc<LaidOut>,
}

/// The short lines of one cell.
#[derive(Debug, Default)]
pub(super) struct Pieces {
    pieces: Vec<Piece>,
    /// The vertices of all that were offered, with or without a label.
    vertices: usize,
}

impl Pieces {
    /// Offers a line. `label` is called only while there is room.
    pub(super) fn add(
        &mut self,
        line: &[Point],
        rank: Rank,
        label: impl FnOnce() -> Option<Arc<LaidOut>>,
    ) {
        if self.has_room_for(line.len()) {
            self.pieces.extend(label().map(|laid_out| Piece {
                points: line.into(),
                rank,
                laid_out,
            }));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        if self.has_room_for(other.vertices) {
            self.pieces.extend(other.pieces);
        }
    }

    /// Counts more vertices. Past the limit all pieces go, since which came first must not matter.
    fn has_room_for(&mut self, vertices: usize) -> bool {
        self.vertices += vertices;
        if self.vertices > MAX_VERTICES {
            self.pieces = Vec::new();
        }
        self.vertices <= MAX_VERTICES
    }

    /// The lines that two or more pieces make, each with the best rank among them. Pieces are joined where
    /// exactly two ends with the same text meet.
    pub(super) fn joined(mut self) -> Vec<Piece> {
        self.pieces.sort_by_key(|piece| piece.rank);
        let pieces = &self.pieces;
        // An end is twice its piece's index, plus 1 for the last vertex.
        let key = |end: usize| {
            let Piece { points, laid_out, .. } = &pieces[end / 2];
            (&*laid_out.label.text, points[end % 2 * (points.len() - 1)].map(f64::to_bits))
        };
        let mut meeting = foldhash::HashMap::<_, Vec<usize>>::default();
        (0..2 * pieces.len()).for_each(|end| meeting.entry(key(end)).or_default().push(end));
        let (mut is_used, mut lines) = (vec![false; pieces.len()], Vec::new());
        for (index, piece) in pieces.iter().enumerate() {
            if std::mem::replace(&mut is_used[index], true) {
                continue;
            }
            let mut points = piece.points.clone();
            for mut end in [2 * index + 1, 2 * index] {
                while let [one, other] = meeting[&key(end)][..] {
                    let next = if one == end { other } else { one };
                    let (more, is_against) = (&pieces[next / 2], next % 2 != 1 - end % 2);
                    // An icon on a line may be an arrow, which must keep its direction.
                    if is_used[next / 2] || (is_against && more.laid_out.label.icon.is_some()) {
                        break;
                    } else if next % 2 == 0 {
                        points.extend(&more.points[1..]);
                    } else {
                        points.extend(more.points.iter().rev().skip(1));
                    }
                    (is_used[next / 2], end) = (true, next ^ 1);
                }
                points.reverse();
            }
            if points.len() > piece.points.len() {
                lines.push(Piece {
                    points,
                    rank: piece.rank,
                    laid_out: Arc::clone(&piece.laid_out),
                });
            }
        }
        lines
    }
}
