//! Builds [`Shapes`] for every reader, keeping coordinates finite and counts within limits.

use std::rc::Rc;

use super::builder::Notes;
use super::meter::Meter;
use crate::error::{Result, counted, invalid};
use crate::{GeometryType, PathKind, Point, Shapes};

/// The geometry types by the code that WKB and FlatGeobuf give them, and what each is read as.
const TYPES: [(u32, &str, Option<GeometryType>); 15] = [
    (1, "Point", Some(GeometryType::Point)),
    (2, "LineString", Some(GeometryType::LineString)),
    (3, "Polygon", Some(GeometryType::Polygon)),
    (4, "MultiPoint", Some(GeometryType::MultiPoint)),
    (5, "MultiLineString", Some(GeometryType::MultiLineString)),
    (6, "MultiPolygon", Some(GeometryType::MultiPolygon)),
    (7, "GeometryCollection", Some(GeometryType::GeometryCollection)),
    (8, "CircularString", None),
    (9, "CompoundCurve", None),
    (10, "CurvePolygon", None),
    (11, "MultiCurve", Some(GeometryType::MultiLineString)),
    (12, "MultiSurface", Some(GeometryType::MultiPolygon)),
    (15, "PolyhedralSurface", Some(GeometryType::MultiPolygon)),
    (16, "TIN", Some(GeometryType::MultiPolygon)),
    (17, "Triangle", Some(GeometryType::Polygon)),
];

pub(super) fn type_with_code(code: u32) -> Result<GeometryType> {
    match TYPES.iter().find(|(known, ..)| *known == code) {
        Some((.., Some(geometry_type))) => Ok(*geometry_type),
        Some((_, name, None)) => Err(invalid!(
            "found a {name}, and curves are not read; make them straight with \
             ogr2ogr -nlt CONVERT_TO_LINEAR"
        )),
        None => Err(invalid!("found geometry type {code}; expected points, lines or polygons")),
    }
}

/// The code of a type's name in any letter case.
pub(super) fn type_code(name: &str) -> Option<u32> {
    TYPES.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|(code, ..)| *code)
}

/// The size of the offset and the kind that each path and each feature has.
const ENTRY_BYTES: usize = 5;

pub(super) struct Geometries {
    pub meter: Rc<Meter>,
    shapes: Shapes,
    has_shell: bool,
    non_finite: usize,
}

impl Geometries {
    pub(super) fn new(meter: &Rc<Meter>) -> Self {
        Self { meter: Rc::clone(meter), shapes: Shapes::default(), has_shell: false, non_finite: 0 }
    }

    /// The number of finished features.
    pub(super) fn len(&self) -> usize {
        self.shapes.len()
    }

    pub(super) fn all_points(&self) -> &[Point] {
        self.shapes.points()
    }

    /// The indices of the features that have no geometry.
    pub(super) fn nulls(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&feature| self.shapes.types()[feature] == GeometryType::Null)
    }

    pub(super) fn points(&mut self, points: impl ExactSizeIterator<Item = Point>) -> Result<()> {
        // Binary formats spell an empty point as two NaNs, so that is no fault.
        self.check_room(points.len())?;
        self.push(PathKind::Points, points.filter(|[x, y]| !(x.is_nan() && y.is_nan())));
        Ok(())
    }

    pub(super) fn line(&mut self, points: impl ExactSizeIterator<Item = Point>) -> Result<()> {
        self.check_room(points.len())?;
        self.push(PathKind::Line, points);
        Ok(())
    }

    /// Makes the next ring that has points an exterior ring.
    pub(super) fn begin_polygon(&mut self) {
        self.has_shell = false;
    }

    pub(super) fn ring(&mut self, points: impl ExactSizeIterator<Item = Point>) -> Result<()> {
        self.check_room(points.len())?;
        let before = self.shapes.points().len();
        self.push(if self.has_shell { PathKind::Hole } else { PathKind::Shell }, points);
        self.has_shell |= self.shapes.points().len() > before;
        // Closing the ring may have added a vertex.
        self.meter.check_vertices(self.shapes.points().len())
    }

    /// Adds a path of the kind that a type is made of.
    pub(super) fn path(
        &mut self,
        of: GeometryType,
        points: impl ExactSizeIterator<Item = Point>,
    ) -> Result<()> {
        match of {
            GeometryType::Point | GeometryType::MultiPoint => self.points(points),
            GeometryType::LineString | GeometryType::MultiLineString => self.line(points),
            _ => self.ring(points),
        }
    }

    pub(super) fn end_feature(&mut self, geometry_type: GeometryType) -> Result<()> {
        self.meter.check_features(self.len() + 1)?;
        self.meter.spend(ENTRY_BYTES)?;
        self.shapes.end_feature(geometry_type);
        Ok(())
    }

    pub(super) fn finish(mut self, notes: &mut Notes) -> Shapes {
        if self.non_finite > 0 {
            let points = counted(self.non_finite, "point");
            notes.add(format!("left out {points} with a coordinate that is infinite or NaN"));
        }
        self.shapes.shrink_to_fit();
        self.shapes
    }

    fn check_room(&self, more: usize) -> Result<()> {
        self.meter.check_vertices(self.shapes.points().len() + more)?;
        self.meter.spend(more * size_of::<Point>() + ENTRY_BYTES)
    }

    fn push(&mut self, kind: PathKind, points: impl Iterator<Item = Point>) {
        let finite = points.filter(|[x, y]| {
            let is_finite = x.is_finite() && y.is_finite();
            self.non_finite += usize::from(!is_finite);
            is_finite
        });
        self.shapes.push_path(kind, finite);
    }
}
