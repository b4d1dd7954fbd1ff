//! Reads well-known binary (WKB): ISO's dialect and the extended one of PostGIS.

use super::binary::Cursor;
use super::curves::{self, CIRCULAR_STRING, COMPOUND_CURVE, CURVE_POLYGON};
use super::geometries::{Geometries, type_with_code};
use super::meter::Depth;
use crate::error::{Result, invalid};
use crate::{GeometryType, Point};

const HAS_Z: u32 = 1 << 31;
const HAS_M: u32 = 1 << 30;
const HAS_SRID: u32 = 1 << 29;

/// Adds a geometry's paths to the feature in progress, and returns its type and its EPSG code.
pub(super) fn read(bytes: &[u8], out: &mut Geometries) -> Result<(GeometryType, Option<u32>)> {
    let mut cursor = Cursor(bytes);
    let header = Header::read(&mut cursor)?;
    let root_depth = out.meter.root_depth();
    header.body(&mut cursor, out, root_depth)?;
    Ok((header.geometry_type, header.srid.filter(|&srid| srid != 0)))
}

struct Header {
    is_big_endian: bool,
    /// The type without its dimensions.
    code: u32,
    geometry_type: GeometryType,
    dimensions: usize,
    srid: Option<u32>,
}

impl Header {
    fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        let is_big_endian = match cursor.u8()? {
            order @ 0..=1 => order == 0,
            other => {
                return Err(invalid!("found a geometry that starts {other:#04x}; expected WKB"));
            }
        };
        let word = integer(cursor, is_big_endian)?;
        let code = word & !(HAS_Z | HAS_M | HAS_SRID);
        let (has_z, has_m) = (matches!(code / 1000, 1 | 3), matches!(code / 1000, 2 | 3));
        let code = if code < 4000 { code % 1000 } else { code };
        Ok(Self {
            is_big_endian,
            code,
            geometry_type: type_with_code(code)?,
            dimensions: 2
                + usize::from(has_z || word & HAS_Z != 0)
                + usize::from(has_m || word & HAS_M != 0),
            srid: (word & HAS_SRID != 0).then(|| integer(cursor, is_big_endian)).transpose()?,
        })
    }

    fn body(&self, cursor: &mut Cursor<'_>, out: &mut Geometries, depth: Depth) -> Result<()> {
        if self.geometry_type == GeometryType::Point {
            return out.points(self.points(cursor, 1)?);
        }
        if matches!(self.code, CIRCULAR_STRING | COMPOUND_CURVE) {
            let path = self.curve(cursor, out)?;
            return out.line(path.into_iter());
        }
        let count = integer(cursor, self.is_big_endian)?;
        match self.geometry_type {
            _ if self.code == CURVE_POLYGON => {
                out.begin_polygon();
                (0..count).try_for_each(|_| {
                    let ring = Self::read(cursor)?.curve(cursor, out)?;
                    out.ring(ring.into_iter())
                })
            }
            GeometryType::LineString => out.line(self.points(cursor, count)?),
            GeometryType::Polygon => {
                out.begin_polygon();
                (0..count).try_for_each(|_| {
                    let length = integer(cursor, self.is_big_endian)?;
                    out.ring(self.points(cursor, length)?)
                })
            }
            GeometryType::MultiPoint => {
                let mut points = Vec::new();
                for _ in 0..count {
                    let member = Self::read(cursor)?;
                    if member.geometry_type != GeometryType::Point {
                        return Err(invalid!("found a {:?} in a MultiPoint", member.geometry_type));
                    }
                    points.extend(member.points(cursor, 1)?);
                }
                out.points(points.into_iter())
            }
            _ => {
                (0..count).try_for_each(|_| Self::read(cursor)?.body(cursor, out, depth.deeper()?))
            }
        }
    }

    /// The vertices of a LineString, a CircularString or a CompoundCurve.
    fn curve(&self, cursor: &mut Cursor<'_>, out: &Geometries) -> Result<Vec<Point>> {
        let mut path = Vec::new();
        let mut append = |part: &Self, cursor: &mut Cursor<'_>| {
            let count = integer(cursor, part.is_big_endian)?;
            curves::append(&mut path, part.code, part.points(cursor, count)?, out)
        };
        if self.code == COMPOUND_CURVE {
            let count = integer(cursor, self.is_big_endian)?;
            (0..count).try_for_each(|_| append(&Self::read(cursor)?, cursor))?;
        } else {
            append(self, cursor)?;
        }
        Ok(path)
    }

    fn points<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        count: u32,
    ) -> Result<impl ExactSizeIterator<Item = Point> + use<'a>> {
        let (numbers, _) = cursor.items(count as usize, 8 * self.dimensions)?.as_chunks();
        let is_big_endian = self.is_big_endian;
        let number = move |bytes| {
            if is_big_endian { f64::from_be_bytes(bytes) } else { f64::from_le_bytes(bytes) }
        };
        let points = numbers.chunks_exact(self.dimensions);
        Ok(points.map(move |point| [number(point[0]), number(point[1])]))
    }
}

fn integer(cursor: &mut Cursor<'_>, is_big_endian: bool) -> Result<u32> {
    cursor.array().map(if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes })
}
