//! Columnar geometry: a feature is a range of paths, and a path a range of points.

use std::ops::Range;

use crate::concatenate;
use crate::plane::outline;

/// The x and y of a vertex. Both are finite.
pub type Point = [f64; 2];

/// The role of a path in its feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit)]
#[repr(u8)]
pub enum PathKind {
    /// Separate points.
    Points,
    /// A line.
    Line,
    /// A polygon's exterior ring, in either direction. The last point equals the first.
    Shell,
    /// An interior ring of the preceding exterior ring, also closed.
    Hole,
}

impl PathKind {
    /// Whether the path is a polygon's ring.
    pub fn is_ring(self) -> bool {
        matches!(self, Self::Shell | Self::Hole)
    }
}

/// The geometry type that a feature had in its file. A feature with no paths is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they are the simple feature types")]
pub enum GeometryType {
    Null,
    Point,
    MultiPoint,
    LineString,
    MultiLineString,
    Polygon,
    MultiPolygon,
    GeometryCollection,
}

/// Every feature's geometry, in two dimensions. No path is empty, but any may be degenerate.
///
/// Offsets are 32 bits wide, so the builder must stay within [`Self::MAX_POINTS`].
#[derive(Clone, Debug, PartialEq)]
pub struct Shapes {
    points: Vec<Point>,
    path_offsets: Vec<u32>,
    path_kinds: Vec<PathKind>,
    feature_offsets: Vec<u32>,
    types: Vec<GeometryType>,
}

impl Default for Shapes {
    fn default() -> Self {
        let (points, path_kinds, types) = Default::default();
        Self { points, path_offsets: vec![0], path_kinds, feature_offsets: vec![0], types }
    }
}

impl Shapes {
    /// The maximum number of points, and of features, in one layer.
    pub const MAX_POINTS: usize = 1 << 28;

    /// Takes columns that are as the methods of the same names return them.
    pub fn from_columns(
        points: Vec<Point>,
        (path_offsets, path_kinds): (Vec<u32>, Vec<PathKind>),
        (feature_offsets, types): (Vec<u32>, Vec<GeometryType>),
    ) -> Self {
        debug_assert_eq!(path_offsets[path_kinds.len()..], [points.len() as u32]);
        debug_assert_eq!(feature_offsets[types.len()..], [path_kinds.len() as u32]);
        Self { points, path_offsets, path_kinds, feature_offsets, types }
    }

    /// The number of features.
    pub fn len(&self) -> usize {
        self.types.len()
    }

    /// Whether there are no features.
    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    /// Every point, path after path.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The index of each path's first point, followed by the number of points.
    pub fn path_offsets(&self) -> &[u32] {
        &self.path_offsets
    }

    /// Each path's kind.
    pub fn path_kinds(&self) -> &[PathKind] {
        &self.path_kinds
    }

    /// The index of each feature's first path, followed by the number of paths.
    pub fn feature_offsets(&self) -> &[u32] {
        &self.feature_offsets
    }

    /// Each feature's type.
    pub fn types(&self) -> &[GeometryType] {
        &self.types
    }

    /// The indices of a feature's paths.
    pub fn path_range(&self, feature: usize) -> Range<usize> {
        self.feature_offsets[feature] as usize..self.feature_offsets[feature + 1] as usize
    }

    /// The indices of a path's points.
    pub fn point_range(&self, path: usize) -> Range<usize> {
        self.path_offsets[path] as usize..self.path_offsets[path + 1] as usize
    }

    /// The indices of the points of consecutive features.
    pub fn point_span(&self, features: Range<usize>) -> Range<usize> {
        let start = |feature| self.path_offsets[self.feature_offsets[feature] as usize] as usize;
        start(features.start)..start(features.end)
    }

    /// Splits the features into consecutive ranges, each ending once it has this many points.
    pub fn runs(&self, points: usize) -> Vec<Range<usize>> {
        let (mut runs, mut start) = (Vec::new(), 0);
        for end in 1..=self.len() {
            if end == self.len() || self.point_span(start..end).len() >= points {
                runs.push(start..end);
                start = end;
            }
        }
        runs
    }

    /// A feature's paths.
    pub fn paths(&self, feature: usize) -> impl Iterator<Item = (PathKind, &[Point])> + Clone {
        self.path_range(feature)
            .map(|path| (self.path_kinds[path], &self.points[self.point_range(path)]))
    }

    /// The heap memory of the geometry, in bytes.
    pub fn bytes(&self) -> usize {
        size_of::<Point>() * self.points.capacity()
            + 4 * (self.path_offsets.capacity() + self.feature_offsets.capacity())
            + self.path_kinds.capacity()
            + self.types.capacity()
    }

    /// Makes room for this many more points.
    pub fn reserve(&mut self, points: usize) {
        self.points.reserve(points);
    }

    /// Adds a path to the feature in progress, unless it has no points. A ring is closed if it is open.
    pub fn push_path(&mut self, kind: PathKind, points: impl IntoIterator<Item = Point>) {
        let start = self.points.len();
        self.points.extend(points);
        let Some(&first) = self.points.get(start) else { return };
        if kind.is_ring() && self.points.last() != Some(&first) {
            self.points.push(first);
        }
        // A hole with no ring before it becomes an exterior ring.
        let feature_kinds = &self.path_kinds[self.feature_offsets[self.len()] as usize..];
        let is_orphan =
            kind == PathKind::Hole && !feature_kinds.last().is_some_and(|last| last.is_ring());
        self.path_kinds.push(if is_orphan { PathKind::Shell } else { kind });
        self.path_offsets.push(self.points.len() as u32);
    }

    /// Adds the paths of a feature of `other` to the feature in progress.
    pub fn push_paths(&mut self, other: &Self, feature: usize) {
        other
            .paths(feature)
            .for_each(|(kind, points)| self.push_path(kind, points.iter().copied()));
    }

    /// Adds a feature that is a bounding box as a polygon, with `steps` edges to a side.
    pub fn push_bounds(&mut self, bounds: &tilery_geo::Bounds, steps: u32) {
        let corners = outline(bounds);
        let ring = corners.windows(2).flat_map(|side| {
            (0..steps).map(|step| {
                let fraction = f64::from(step) / f64::from(steps);
                [0, 1].map(|axis| side[0][axis] + (side[1][axis] - side[0][axis]) * fraction)
            })
        });
        self.push_path(PathKind::Shell, ring);
        self.end_feature(GeometryType::Polygon);
    }

    /// Makes a feature of the paths pushed since the last one.
    pub fn end_feature(&mut self, geometry_type: GeometryType) {
        self.feature_offsets.push(self.path_kinds.len() as u32);
        self.types.push(geometry_type);
    }

    /// Removes the paths pushed since the last feature.
    pub(crate) fn discard_paths(&mut self) {
        let paths = self.feature_offsets[self.len()] as usize;
        self.points.truncate(self.path_offsets[paths] as usize);
        self.path_offsets.truncate(paths + 1);
        self.path_kinds.truncate(paths);
    }

    /// Appends the features of `other`.
    pub fn append(&mut self, other: &Self) {
        let (points, paths) = (self.points.len() as u32, self.path_kinds.len() as u32);
        self.points.extend_from_slice(&other.points);
        self.path_offsets.extend(other.path_offsets[1..].iter().map(|offset| offset + points));
        self.path_kinds.extend_from_slice(&other.path_kinds);
        self.feature_offsets.extend(other.feature_offsets[1..].iter().map(|offset| offset + paths));
        self.types.extend_from_slice(&other.types);
    }

    /// A copy in which only the listed features, in ascending order, keep their geometry.
    pub fn only(&self, features: impl IntoIterator<Item = usize>) -> Self {
        let mut subset = Self::default();
        for feature in features {
            (subset.len()..feature).for_each(|_| subset.end_feature(GeometryType::Null));
            subset.push_paths(self, feature);
            subset.end_feature(self.types()[feature]);
        }
        (subset.len()..self.len()).for_each(|_| subset.end_feature(GeometryType::Null));
        subset
    }

    /// Some of the features, in a new order.
    pub fn gather(&self, features: impl IntoIterator<Item = usize>) -> Self {
        let mut gathered = Self::default();
        features.into_iter().for_each(|feature| gathered.push_feature(self, feature));
        gathered
    }

    /// Appends a feature of `other`.
    pub fn push_feature(&mut self, other: &Self, feature: usize) {
        self.push_paths(other, feature);
        self.end_feature(other.types[feature]);
    }

    /// The features of all the parts, in order.
    pub fn concatenated(parts: &[Self]) -> Self {
        let (mut all, mut points) = (Self::default(), 0);
        for part in parts {
            let paths = all.path_kinds.len() as u32;
            all.path_offsets.extend(part.path_offsets[1..].iter().map(|offset| offset + points));
            all.path_kinds.extend_from_slice(&part.path_kinds);
            all.feature_offsets.extend(part.feature_offsets[1..].iter().map(|at| at + paths));
            all.types.extend_from_slice(&part.types);
            points += part.points.len() as u32;
        }
        all.points = concatenate(parts.iter().map(Self::points));
        all.shrink_to_fit();
        all
    }

    /// Frees spare capacity.
    pub fn shrink_to_fit(&mut self) {
        self.points.shrink_to_fit();
        self.path_offsets.shrink_to_fit();
        self.path_kinds.shrink_to_fit();
        self.feature_offsets.shrink_to_fit();
        self.types.shrink_to_fit();
    }
}
