//! Builds [`Shapes`] for every reader, keeping coordinates finite and counts within limits.

use std::rc::Rc;
use std::sync::Arc;

use super::builder::Notes;
use super::curves::is_curved;
use super::faults::Faults;
use super::meter::Meter;
use crate::error::{Result, counted, invalid, quoted};
use crate::{GeometryType, PathKind, Point, Shapes, VectorError, WkbDecoder};

/// The geometry types by the code that WKB and FlatGeobuf give them, and what each is read as.
const TYPES: [(u32, &str, GeometryType); 15] = [
    (1, "Point", GeometryType::Point),
    (2, "LineString", GeometryType::LineString),
    (3, "Polygon", GeometryType::Polygon),
    (4, "MultiPoint", GeometryType::MultiPoint),
    (5, "MultiLineString", GeometryType::MultiLineString),
    (6, "MultiPolygon", GeometryType::MultiPolygon),
    (7, "GeometryCollection", GeometryType::GeometryCollection),
    (8, "CircularString", GeometryType::LineString),
    (9, "CompoundCurve", GeometryType::LineString),
    (10, "CurvePolygon", GeometryType::Polygon),
    (11, "MultiCurve", GeometryType::MultiLineString),
    (12, "MultiSurface", GeometryType::MultiPolygon),
    (15, "PolyhedralSurface", GeometryType::MultiPolygon),
    (16, "TIN", GeometryType::MultiPolygon),
    (17, "Triangle", GeometryType::Polygon),
];

pub(super) fn type_with_code(code: u32) -> Result<GeometryType> {
    let known = TYPES.iter().find(|(known, ..)| *known == code);
    known
        .map(|(.., geometry_type)| *geometry_type)
        .ok_or_else(|| invalid!("found geometry type {code}; expected points, lines or polygons"))
}

/// The code of a type's name in any letter case.
pub(super) fn type_code(name: &str) -> Option<u32> {
    TYPES.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|(code, ..)| *code)
}

/// The type with a name, in a format that has no curves.
pub(super) fn simple_type(name: &str) -> Result<GeometryType> {
    type_with_code(type_code(name).filter(|&code| !is_curved(code)).ok_or_else(|| {
        invalid!("found the type {}; expected Point, LineString, Polygon or so", quoted(name))
    })?)
}

/// The size of the offset and the kind that each path and each feature has.
const ENTRY_BYTES: usize = 5;

pub(super) struct Geometries {
    pub meter: Rc<Meter>,
    /// The part in progress.
    shapes: Shapes,
    /// How many features the earlier parts had, and how many of those had no geometry.
    drained: (usize, usize),
    had_points: bool,
    has_shell: bool,
    non_finite: usize,
    pub faults: Faults,
    /// The number of features whose geometry could not be read.
    pub rejected: usize,
    /// The first feature that has no geometry and is not bad.
    pub first_absent: Option<usize>,
    pub wkb_decoder: Option<Arc<dyn WkbDecoder>>,
}

impl Geometries {
    pub(super) fn new(meter: &Rc<Meter>) -> Self {
        let (shapes, drained, had_points, has_shell, non_finite, faults, rejected, first_absent) =
            Default::default();
        Self {
            meter: Rc::clone(meter),
            shapes,
            drained,
            had_points,
            has_shell,
            non_finite,
            faults,
            rejected,
            first_absent,
            wkb_decoder: None,
        }
    }

    /// The number of finished features.
    pub(super) fn len(&self) -> usize {
        self.drained.0 + self.shapes.len()
    }

    /// The number of features that have no geometry.
    pub(super) fn null_count(&self) -> usize {
        self.drained.1 + self.shapes.types().iter().filter(|&&of| of == GeometryType::Null).count()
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

    /// Adds finished features.
    pub(super) fn append(&mut self, shapes: &Shapes) -> Result<()> {
        self.check_room_for(shapes, 0..shapes.len())?;
        self.shapes.append(shapes);
        Ok(())
    }

    /// Adds one finished feature.
    pub(super) fn append_feature(&mut self, shapes: &Shapes, feature: usize) -> Result<()> {
        self.check_room_for(shapes, feature..feature + 1)?;
        self.shapes.push_feature(shapes, feature);
        Ok(())
    }

    fn check_room_for(&self, shapes: &Shapes, features: std::ops::Range<usize>) -> Result<()> {
        let offsets = shapes.feature_offsets();
        let entries = features.len() + (offsets[features.end] - offsets[features.start]) as usize;
        self.meter.check_features(self.len() + features.len())?;
        let points = shapes.point_span(features).len();
        self.meter.check_vertices(self.shapes.points().len() + points)?;
        self.meter.spend(points * size_of::<Point>() + entries * ENTRY_BYTES)
    }

    /// Ends a feature. If reading it failed, it is kept without geometry, unless a limit was passed.
    pub(super) fn end_or_reject(
        &mut self,
        read: Result<GeometryType>,
        position: impl FnOnce() -> String,
    ) -> Result<()> {
        match read {
            Ok(geometry_type) => {
                if geometry_type == GeometryType::Null {
                    self.first_absent.get_or_insert(self.drained.0 + self.shapes.len());
                }
                self.end_feature(geometry_type).map_err(|error| error.at(position()))
            }
            Err(VectorError::Invalid(cause)) => {
                self.shapes.discard_paths();
                self.faults.add(position, cause);
                self.rejected += 1;
                self.end_feature(GeometryType::Null)
            }
            Err(other) => Err(other.at(position())),
        }
    }

    /// Checks the length of a path that is buffered before it joins the table.
    pub(super) fn check_path(&self, points: usize) -> Result<()> {
        self.meter.check_vertices(self.shapes.points().len() + points)?;
        self.meter.cover(points * size_of::<Point>())
    }

    /// Takes the geometry of the part in progress.
    pub(super) fn drain(&mut self) -> Shapes {
        self.drained = (self.len(), self.null_count());
        self.had_points |= !self.shapes.points().is_empty();
        self.shapes.shrink_to_fit();
        std::mem::take(&mut self.shapes)
    }

    /// Ends the file. One with bad features and no good one is refused.
    pub(super) fn finish(&self, notes: &mut Notes) -> Result<()> {
        if !self.had_points && self.shapes.points().is_empty() {
            self.faults.check(0)?;
        }
        if self.non_finite > 0 {
            let points = counted(self.non_finite, "point");
            notes.add(format!("left out {points} with a coordinate that is infinite or NaN"));
        }
        Ok(())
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
