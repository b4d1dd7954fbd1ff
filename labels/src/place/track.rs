//! The stretches of a line that pass through a cell, along which text can run.

use tilery_vector::Point;

/// Vertices nearer than this many pixels to the one before are dropped, since text cannot follow them.
const MIN_EDGE: f64 = 3.0;

/// A stretch of a line, in pixels from a cell's corner.
#[derive(Debug, Default)]
pub(super) struct Track {
    points: Vec<Point>,
    /// Each point's distance along the track.
    along: Vec<f64>,
    /// Each point's distance along the whole line, with all its vertices.
    along_line: Vec<f64>,
}

fn distance(a: Point, b: Point) -> f64 {
    ((b[0] - a[0]).powi(2) + (b[1] - a[1]).powi(2)).sqrt()
}

fn between(a: Point, b: Point, fraction: f64) -> Point {
    [0, 1].map(|axis| a[axis] + (b[axis] - a[axis]) * fraction)
}

/// The index of the edge at a distance, and the fraction of that edge.
fn locate(distances: &[f64], at: f64) -> (usize, f64) {
    let edge = distances.partition_point(|&start| start <= at).clamp(1, distances.len() - 1) - 1;
    let length = (distances[edge + 1] - distances[edge]).max(f64::MIN_POSITIVE);
    (edge, ((at - distances[edge]) / length).clamp(0.0, 1.0))
}

/// The fractions of an edge at which it enters and leaves a rectangle.
fn clipped(a: Point, b: Point, [low, high]: [Point; 2]) -> Option<[f64; 2]> {
    let [mut enters, mut leaves] = [0.0_f64, 1.0_f64];
    for axis in 0..2 {
        if a[axis].max(b[axis]) < low[axis] || a[axis].min(b[axis]) > high[axis] {
            return None;
        } else if a[axis] != b[axis] {
            let [one, other] = [low, high].map(|side| (side[axis] - a[axis]) / (b[axis] - a[axis]));
            (enters, leaves) = (enters.max(one.min(other)), leaves.min(one.max(other)));
        }
    }
    (enters < leaves).then_some([enters, leaves])
}

/// The length of a line.
pub(super) fn length(points: impl Iterator<Item = Point> + Clone) -> f64 {
    points.clone().zip(points.skip(1)).map(|(a, b)| distance(a, b)).sum()
}

impl Track {
    /// The stretches of a line that lie within a rectangle, given by its least and its greatest corner.
    pub(super) fn within(
        points: impl Iterator<Item = Point> + Clone,
        rectangle: [Point; 2],
    ) -> Vec<Self> {
        let (mut tracks, mut track, mut start) = (Vec::new(), Self::default(), 0.0);
        let mut edges = points.clone().zip(points.skip(1)).peekable();
        while let Some((a, b)) = edges.next() {
            let (length, inside) = (distance(a, b), clipped(a, b, rectangle));
            let is_last = edges.peek().is_none() || inside.is_none_or(|[_, leaves]| leaves < 1.0);
            if let Some([enters, leaves]) = inside {
                if track.points.is_empty() {
                    track.push(between(a, b, enters), start + enters * length, 0.0);
                }
                let min_edge = if is_last { 0.0 } else { MIN_EDGE };
                track.push(between(a, b, leaves), start + leaves * length, min_edge);
            }
            if is_last && !track.points.is_empty() {
                tracks.push(std::mem::take(&mut track));
            }
            start += length;
        }
        tracks
    }

    fn push(&mut self, point: Point, along_line: f64, min_edge: f64) {
        let edge = self.points.last().map(|&last| distance(last, point));
        if edge.is_none_or(|edge| edge >= min_edge) {
            self.along.push(self.length() + edge.unwrap_or(0.0));
            self.points.push(point);
            self.along_line.push(along_line);
        }
    }

    pub(super) fn length(&self) -> f64 {
        self.along.last().copied().unwrap_or(0.0)
    }

    /// The distances along the whole line at which the track starts and ends.
    pub(super) fn span_of_line(&self) -> [f64; 2] {
        [self.along_line[0], self.along_line[self.along_line.len() - 1]]
    }

    /// A distance along the whole line as one along the track.
    pub(super) fn distance_at(&self, along_line: f64) -> f64 {
        let (edge, fraction) = locate(&self.along_line, along_line);
        self.along[edge] + (self.along[edge + 1] - self.along[edge]) * fraction
    }

    /// The point at a distance along the track, or at the nearer end.
    pub(super) fn point(&self, along: f64) -> Point {
        let (edge, fraction) = locate(&self.along, along);
        between(self.points[edge], self.points[edge + 1], fraction)
    }

    pub(super) fn bytes(&self) -> usize {
        2 * size_of_val(&self.points[..])
    }
}
