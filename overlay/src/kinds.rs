//! The kinds of geometry in a layer, and the operations that suit them.

use std::fmt;

use tilery_vector::{GeometryType, PathKind, Shapes};

use crate::{Operation, OverlayError};

/// Which dimensions occur.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kinds {
    pub(crate) points: bool,
    pub(crate) lines: bool,
    pub(crate) polygons: bool,
}

impl Kinds {
    pub(crate) fn of(paths: &[PathKind]) -> Self {
        let has = |kind| paths.contains(&kind);
        let (points, lines) = (has(PathKind::Points), has(PathKind::Line));
        Self { points, lines, polygons: has(PathKind::Shell) }
    }

    pub(crate) fn has_lines_or_points(self) -> bool {
        self.points || self.lines
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [(self.points, "points"), (self.lines, "lines"), (self.polygons, "polygons")];
        let names: Vec<_> = all.iter().filter(|kind| kind.0).map(|kind| kind.1).collect();
        formatter.write_str(&names.join(" and "))
    }
}

/// Refuses an operation that makes no sense for the two layers: only polygons can cut.
pub fn check(left: &Shapes, right: &Shapes, operation: Operation) -> Result<(), OverlayError> {
    let [left, right] = [left, right].map(|shapes| Kinds::of(shapes.path_kinds()));
    let is_suitable = match operation {
        _ if right.polygons || left.is_empty() || right.is_empty() => true,
        Operation::Join => true,
        Operation::Intersection => left.polygons,
        _ => false,
    };
    if is_suitable {
        return Ok(());
    }
    let side = if operation == Operation::Intersection { "one side" } else { "the right" };
    Err(OverlayError::Unsuitable(format!(
        "{} needs polygons on {side}, but the left layer has {left} and the right layer has \
         {right}; a buffer turns them into polygons, and join takes any geometry",
        operation.name()
    )))
}

/// Ends the feature in progress with the simplest type that holds its paths.
pub(crate) fn end_feature(out: &mut Shapes) {
    let first = out.feature_offsets()[out.len()] as usize;
    let paths = &out.path_kinds()[first..];
    let is_single = paths.iter().filter(|&&kind| kind != PathKind::Hole).count() <= 1;
    let Kinds { points, lines, polygons } = Kinds::of(paths);
    out.end_feature(match (points, lines, polygons) {
        (false, false, false) => GeometryType::Null,
        (false, false, true) if is_single => GeometryType::Polygon,
        (false, false, true) => GeometryType::MultiPolygon,
        (false, true, false) if is_single => GeometryType::LineString,
        (false, true, false) => GeometryType::MultiLineString,
        (true, false, false) if is_single && out.point_range(first).len() == 1 => {
            GeometryType::Point
        }
        (true, false, false) => GeometryType::MultiPoint,
        _ => GeometryType::GeometryCollection,
    });
}
