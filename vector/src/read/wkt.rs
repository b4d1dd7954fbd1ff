//! Geometry as text: WKT, the extended WKT of PostGIS, and WKB in hexadecimal.

use super::curves::{self, CIRCULAR_STRING, COMPOUND_CURVE, CURVE_POLYGON, LINE_STRING};
use super::geometries::{Geometries, type_code, type_with_code};
use super::meter::Depth;
use super::wkb;
use crate::error::{Result, invalid, quoted};
use crate::{GeometryType, Point, VectorError};

/// Whether a cell starts as a geometry does.
pub(super) fn is_geometry(text: &str) -> bool {
    let mut wkt = Wkt(text);
    wkt.srid();
    let is_wkt = wkt.tag().is_some() && (wkt.eat_word("EMPTY") || wkt.eat('('));
    let is_wkb = |bytes: Vec<u8>| match bytes[..] {
        [1, 1..=17, 0, 0, ..]
        | [1, _, 3 | 7 | 11, 0, 0, ..]
        | [0, _, 0, 0, 1..=17, ..]
        | [0, 0, 0, 3 | 7 | 11, ..] => bytes.len() >= 21,
        _ => false,
    };
    // The sample that is searched for geometry may end at any digit of a long cell.
    is_wkt || from_hex(text.get(..64).unwrap_or(text)).is_some_and(is_wkb)
}

/// Adds a geometry's paths to the feature in progress, and returns its type and its EPSG code.
pub(super) fn read(text: &str, out: &mut Geometries) -> Result<(GeometryType, Option<u32>)> {
    if let Some(bytes) = from_hex(text) {
        return wkb::read(&bytes, out);
    }
    let mut wkt = Wkt(text);
    let srid = wkt.srid();
    let root_depth = out.meter.root_depth();
    let geometry_type = wkt.geometry(out, root_depth)?;
    if !wkt.0.trim().is_empty() {
        return Err(wkt.unexpected("the end of the geometry"));
    }
    Ok((geometry_type, srid.filter(|&srid| srid != 0)))
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits = ["\\x", "0x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let (pairs, []) = digits.as_bytes().as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

/// The text not yet read.
#[derive(Clone, Copy)]
struct Wkt<'a>(&'a str);

impl<'a> Wkt<'a> {
    fn srid(&mut self) -> Option<u32> {
        let mut ahead = *self;
        (ahead.eat_word("SRID") && ahead.eat('=')).then_some(())?;
        let (code, rest) = ahead.0.split_once(';')?;
        let code = code.trim().parse().ok()?;
        self.0 = rest;
        Some(code)
    }

    /// Steps over a type's name and its dimensions, and returns its code.
    fn tag(&mut self) -> Option<u32> {
        let mut ahead = *self;
        let name = ahead.word();
        let code =
            type_code(name).or_else(|| type_code(name.trim_end_matches(['Z', 'M', 'z', 'm'])))?;
        let _ = ahead.eat_word("Z") || ahead.eat_word("M") || ahead.eat_word("ZM");
        *self = ahead;
        Some(code)
    }

    fn geometry(&mut self, out: &mut Geometries, depth: Depth) -> Result<GeometryType> {
        let code = self.tag().ok_or_else(|| self.unexpected("WKT such as POINT (2.35 48.86)"))?;
        let geometry_type = type_with_code(code)?;
        match code {
            CIRCULAR_STRING | COMPOUND_CURVE => {
                let path = self.curve(code, out)?;
                out.line(path.into_iter())?;
            }
            CURVE_POLYGON => {
                out.begin_polygon();
                self.list(|wkt| {
                    let code = wkt.tag().unwrap_or(LINE_STRING);
                    let ring = wkt.curve(code, out)?;
                    out.ring(ring.into_iter())
                })?;
            }
            _ => self.body(geometry_type, out, depth.deeper()?)?,
        }
        Ok(geometry_type)
    }

    /// The vertices of a LineString, a CircularString or a CompoundCurve, whose tag has been read.
    fn curve(&mut self, code: u32, out: &Geometries) -> Result<Vec<Point>> {
        let mut path = Vec::new();
        let mut append = |wkt: &mut Self, code| {
            let points = wkt.points(GeometryType::LineString, out)?;
            curves::append(&mut path, code, points.into_iter(), out)
        };
        if code == COMPOUND_CURVE {
            self.list(|wkt| {
                let code = wkt.tag().unwrap_or(LINE_STRING);
                append(wkt, code)
            })?;
        } else {
            append(self, code)?;
        }
        Ok(path)
    }

    fn body(&mut self, of: GeometryType, out: &mut Geometries, depth: Depth) -> Result<()> {
        let member = match of {
            GeometryType::Point | GeometryType::MultiPoint | GeometryType::LineString => {
                return self.path(of, out);
            }
            GeometryType::Polygon => {
                out.begin_polygon();
                return self.list(|wkt| wkt.path(of, out));
            }
            GeometryType::MultiLineString => Some(GeometryType::LineString),
            GeometryType::MultiPolygon => Some(GeometryType::Polygon),
            GeometryType::GeometryCollection | GeometryType::Null => None,
        };
        self.list(|wkt| match member {
            Some(member) if { *wkt }.tag().is_none() => wkt.body(member, out, depth),
            _ => wkt.geometry(out, depth).map(drop),
        })
    }

    fn path(&mut self, of: GeometryType, out: &mut Geometries) -> Result<()> {
        let points = self.points(of, out)?;
        out.path(of, points.into_iter())
    }

    fn points(&mut self, of: GeometryType, out: &Geometries) -> Result<Vec<Point>> {
        let mut points = Vec::new();
        self.list(|wkt| {
            let is_wrapped = of == GeometryType::MultiPoint
                && wkt.0.trim_ascii_start().starts_with(['(', 'E', 'e']);
            let mut push = |wkt: &mut Self| {
                points.push(wkt.point()?);
                out.meter.check_pending(points.len())
            };
            if is_wrapped { wkt.list(push) } else { push(wkt) }
        })?;
        if of == GeometryType::Point && points.len() > 1 {
            return Err(invalid!("found a comma in a POINT; expected the form POINT (2.35 48.86)"));
        }
        Ok(points)
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if !self.eat('(') {
            return if self.eat_word("EMPTY") {
                Ok(())
            } else {
                Err(self.unexpected("( or EMPTY"))
            };
        }
        loop {
            item(self)?;
            if !self.eat(',') {
                return if self.eat(')') { Ok(()) } else { Err(self.unexpected("a comma or )")) };
            }
        }
    }

    fn point(&mut self) -> Result<Point> {
        let mut number = || self.number().ok_or_else(|| self.unexpected("a number"));
        let point = [number()?, number()?];
        // Z and M.
        let _ = self.number().and_then(|_| self.number());
        Ok(point)
    }

    fn number(&mut self) -> Option<f64> {
        let mut ahead = *self;
        let number = ahead.word().parse().ok()?;
        *self = ahead;
        Some(number)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.0.trim_ascii_start();
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let word;
        (word, self.0) = rest.split_at(rest.bytes().take_while(is_part).count());
        word
    }

    fn eat_word(&mut self, wanted: &str) -> bool {
        let mut ahead = *self;
        let is_next = ahead.word().eq_ignore_ascii_case(wanted);
        if is_next {
            *self = ahead;
        }
        is_next
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.0.trim_ascii_start().strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn unexpected(self, wanted: &str) -> VectorError {
        match self.0.trim() {
            "" => invalid!(
                "the geometry ends where {wanted} should be; it may lack its quotes, or have been \
                 cut to fit a spreadsheet's cell"
            ),
            rest => invalid!("found {} in the geometry; expected {wanted}", quoted(rest)),
        }
    }
}
