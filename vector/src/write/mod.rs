//! Writing features to a stream.

mod flatgeobuf;
mod geojson;

use std::ops::Range;

pub use self::flatgeobuf::{FlatGeobufWriter, write_flatgeobuf};
pub use self::geojson::{
    GeoJsonWriter, write_geojson, write_geojson_features, write_geojson_items,
};
use crate::{GeometryType, PathKind, Point, Shapes};

/// A geometry to write: a type, and paths that fit it.
#[derive(Clone)]
struct Geometry<'a> {
    shapes: &'a Shapes,
    written_as: GeometryType,
    paths: Range<usize>,
}

impl<'a> Geometry<'a> {
    fn of_feature(shapes: &'a Shapes, feature: usize) -> Self {
        Self::fitted(shapes, shapes.types()[feature], shapes.path_range(feature))
    }

    /// Keeps the stated type if it can hold the paths, which after cutting it may not.
    fn fitted(shapes: &'a Shapes, stated: GeometryType, paths: Range<usize>) -> Self {
        use GeometryType as Type;
        let kinds = &shapes.path_kinds()[paths.clone()];
        let count = |wanted| kinds.iter().filter(|&&kind| kind == wanted).count();
        let pick = |members: usize, single, multi| {
            if members == 1 && stated != multi { single } else { multi }
        };
        let written_as = if kinds.is_empty() || stated == Type::GeometryCollection {
            stated
        } else if count(PathKind::Points) == kinds.len() {
            let offsets = shapes.path_offsets();
            pick(
                (offsets[paths.end] - offsets[paths.start]) as usize,
                Type::Point,
                Type::MultiPoint,
            )
        } else if count(PathKind::Line) == kinds.len() {
            pick(kinds.len(), Type::LineString, Type::MultiLineString)
        } else if kinds.iter().all(|kind| kind.is_ring()) {
            pick(count(PathKind::Shell), Type::Polygon, Type::MultiPolygon)
        } else {
            Type::GeometryCollection
        };
        Self { shapes, written_as, paths }
    }

    /// The members of a multi geometry or collection: each polygon, line and group of points.
    fn members(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (shapes, mut start) = (self.shapes, self.paths.start);
        let kinds = &shapes.path_kinds()[self.paths.clone()];
        kinds.chunk_by(|_, next| *next == PathKind::Hole).map(move |member| {
            start += member.len();
            Self::fitted(shapes, GeometryType::Null, start - member.len()..start)
        })
    }

    fn paths(&self) -> impl Iterator<Item = (PathKind, &'a [Point])> + use<'a> {
        let shapes = self.shapes;
        let path = |path| (shapes.path_kinds()[path], &shapes.points()[shapes.point_range(path)]);
        self.paths.clone().map(path)
    }

    fn points(&self) -> &'a [Point] {
        let offsets = self.shapes.path_offsets();
        &self.shapes.points()[offsets[self.paths.start] as usize..offsets[self.paths.end] as usize]
    }
}
