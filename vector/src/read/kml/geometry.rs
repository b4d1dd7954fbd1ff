//! A placemark's geometry.

use super::fields::{Standard, UNSET};
use crate::error::{Result, invalid, quoted};
use crate::read::builder::TableBuilder;
use crate::read::meter::Meter;
use crate::read::xml::{Element, Xml};
use crate::{GeometryType, Point, Value, VectorError};

/// The state of one placemark's geometry while it is read.
#[derive(Default)]
pub(super) struct Geometry {
    /// What is wrong with the coordinates. The placemark's other elements are still read.
    pub fault: Option<VectorError>,
    has_defaults: bool,
    has_begin: bool,
}

impl Geometry {
    /// Adds an element's paths to the feature in progress; `None` if it is not a geometry.
    pub(super) fn read(
        &mut self,
        xml: &mut Xml<'_>,
        element: &Element<'_>,
        builder: &mut TableBuilder,
    ) -> Result<Option<GeometryType>> {
        let of = match element.name() {
            "Point" => GeometryType::Point,
            "LineString" | "LinearRing" | "Track" => GeometryType::LineString,
            "Polygon" => GeometryType::Polygon,
            "MultiGeometry" | "MultiTrack" | "GeometryCollection" => {
                GeometryType::GeometryCollection
            }
            _ => return Ok(None),
        };
        if !std::mem::replace(&mut self.has_defaults, true) {
            Standard::Tessellate.set(UNSET, builder)?;
            Standard::Extrude.set(Value::Integer(0), builder)?;
        }
        match of {
            GeometryType::GeometryCollection => return self.collection(xml, builder).map(Some),
            GeometryType::Polygon => self.polygon(xml, builder)?,
            _ => {
                let mut path = self.path(xml, builder)?;
                path.truncate(if of == GeometryType::Point { 1 } else { usize::MAX });
                builder.geometries.path(of, path.into_iter())?;
            }
        }
        Ok(Some(of))
    }

    fn collection(
        &mut self,
        xml: &mut Xml<'_>,
        builder: &mut TableBuilder,
    ) -> Result<GeometryType> {
        let mut whole = None;
        xml.children(|xml, child| {
            let multiple = match self.read(xml, child, builder)? {
                None => return flag(xml, child, builder),
                Some(GeometryType::Point) => GeometryType::MultiPoint,
                Some(GeometryType::LineString) => GeometryType::MultiLineString,
                Some(GeometryType::Polygon) => GeometryType::MultiPolygon,
                Some(_) => GeometryType::GeometryCollection,
            };
            if *whole.get_or_insert(multiple) != multiple {
                whole = Some(GeometryType::GeometryCollection);
            }
            Ok(())
        })?;
        Ok(whole.unwrap_or(GeometryType::GeometryCollection))
    }

    fn polygon(&mut self, xml: &mut Xml<'_>, builder: &mut TableBuilder) -> Result<()> {
        // Holes may come before the exterior ring.
        let (mut rings, mut pending) = ([Vec::new(), Vec::new()], 0);
        xml.children(|xml, child| {
            let rings = match child.name() {
                "outerBoundaryIs" => &mut rings[0],
                "innerBoundaryIs" => &mut rings[1],
                _ => return flag(xml, child, builder),
            };
            xml.children(|xml, _| {
                let ring = self.path(xml, builder)?;
                pending += ring.len();
                rings.extend((!ring.is_empty()).then_some(ring));
                builder.geometries.check_path(pending)
            })
        })?;
        builder.geometries.begin_polygon();
        rings.into_iter().flatten().try_for_each(|ring| builder.geometries.ring(ring.into_iter()))
    }

    /// Reads the points of a `Point`, a `LineString`, a `LinearRing` or a `gx:Track`.
    fn path(&mut self, xml: &mut Xml<'_>, builder: &mut TableBuilder) -> Result<Vec<Point>> {
        let (mut path, mut last_time) = (Vec::new(), None);
        xml.children(|xml, child| {
            let outcome = match child.name() {
                "coordinates" => tuples(&xml.text()?, &mut path, &builder.meter),
                // A track separates its numbers by spaces, and has one tuple in each element.
                "coord" => {
                    let tuple = xml.text()?.split_whitespace().collect::<Vec<_>>().join(",");
                    tuples(&tuple, &mut path, &builder.meter)
                }
                "when" => {
                    let time = last_time.insert(xml.text()?);
                    if !std::mem::replace(&mut self.has_begin, true) {
                        Standard::Begin.set(Value::Text(time.trim()), builder)?;
                    }
                    return Ok(());
                }
                _ => return flag(xml, child, builder),
            };
            if let Err(fault @ VectorError::Invalid(_)) = outcome {
                self.fault.get_or_insert(fault);
                return Ok(());
            }
            outcome
        })?;
        if let Some(time) = last_time {
            Standard::End.set(Value::Text(time.trim()), builder)?;
        }
        Ok(path)
    }
}

/// Reads an element of a geometry that becomes a field.
fn flag(xml: &mut Xml<'_>, element: &Element<'_>, builder: &mut TableBuilder) -> Result<()> {
    match element.name() {
        "altitudeMode" => Standard::AltitudeMode.read(xml, builder),
        "tessellate" => Standard::Tessellate.read(xml, builder),
        "extrude" => Standard::Extrude.read(xml, builder),
        _ => Ok(()),
    }
}

/// Parses `lon,lat[,altitude]` tuples. As in Google Earth, there may be spaces around a comma, and
/// a comma in place of the space after an altitude.
fn tuples(text: &str, path: &mut Vec<Point>, meter: &Meter) -> Result<()> {
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = rest;
        let unexpected = || {
            let found = quoted(start.lines().next().unwrap_or_default().trim_end());
            invalid!("found the coordinates {found}; expected the form 2.35,48.86 or 2.35,48.86,35")
        };
        let (mut count, mut longitude) = (0_usize, 0.0);
        loop {
            let end = rest.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(rest.len());
            let number = || rest[..end].parse::<f64>().map_err(|_| unexpected());
            match count % 3 {
                0 => longitude = number()?,
                1 => {
                    path.push([longitude, number()?]);
                    meter.check_pending(path.len())?;
                }
                _ => {}
            }
            count += 1;
            rest = rest[end..].trim_start();
            let Some(after_comma) = rest.strip_prefix(',') else { break };
            rest = after_comma.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        // Decimal commas give other counts.
        if count != 2 && !count.is_multiple_of(3) {
            return Err(unexpected());
        }
    }
    Ok(())
}
