//! Moves lines sideways, for `line-offset`.

use tilery_vector::{PathKind, Point};

/// A corner whose mitre would be longer than this many offsets is cut off.
const MITRE_LIMIT: f64 = 2.0;
/// Vertices that are closer than this many pixels count as one, since their direction is only noise.
const MIN_EDGE: f64 = 0.75;

/// A path, moved to its right by `offset` pixels of the size `pixel`. A ring's right is its polygon's
/// inside, as it is in a vector tile.
pub(super) fn offset_path(
    (kind, points): (PathKind, &[Point]),
    offset: f64,
    pixel: (f64, f64),
) -> Vec<Point> {
    let edge =
        |from: &Point, to: &Point| [(to[0] - from[0]) / pixel.0, (to[1] - from[1]) / pixel.1];
    let mut points = points.to_vec();
    let last = points.last().copied();
    points.dedup_by(|to, from| {
        edge(from, to).iter().map(|it| it * it).sum::<f64>() < MIN_EDGE.powi(2)
    });
    if let ([_, .., end], Some(last)) = (&mut points[..], last) {
        *end = last;
    }
    let doubled_area: f64 = (points.windows(2))
        .map(|pair| {
            (pair[0][0] - points[0][0]) * (pair[1][1] - points[0][1])
                - (pair[1][0] - points[0][0]) * (pair[0][1] - points[0][1])
        })
        .sum();
    let is_reversed = kind.is_ring() && (doubled_area > 0.0) == (kind == PathKind::Shell);
    let offset = if is_reversed { -offset } else { offset };
    let normal = |pair: &[Point]| {
        let [east, north] = edge(&pair[0], &pair[1]);
        let length = east.hypot(north).max(f64::MIN_POSITIVE);
        [north / length, -east / length]
    };
    let normals: Vec<_> = points.windows(2).map(normal).collect();
    let Some((&first, &last)) = normals.first().zip(normals.last()) else { return Vec::new() };
    let (before_start, after_end) = if kind.is_ring() { (last, first) } else { (first, last) };
    let mut moved = Vec::with_capacity(points.len());
    for (index, [x, y]) in points.into_iter().enumerate() {
        let before = index.checked_sub(1).map_or(before_start, |previous| normals[previous]);
        let after = normals.get(index).copied().unwrap_or(after_end);
        let along =
            |[east, north]: [f64; 2]| [x + east * offset * pixel.0, y + north * offset * pixel.1];
        // One more than the cosine of the turn.
        let straightness = 1.0 + before[0] * after[0] + before[1] * after[1];
        if straightness >= 2.0 / MITRE_LIMIT.powi(2) {
            moved.push(along([0, 1].map(|axis| (before[axis] + after[axis]) / straightness)));
        } else {
            moved.extend([along(before), along(after)]);
        }
    }
    moved
}
