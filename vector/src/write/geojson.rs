//! Writes GeoJSON according to RFC 7946.

use std::io::{self, BufWriter, Write};

use super::Geometry;
use crate::plane::doubled_area;
use crate::{FeatureIds, GeometryType, PathKind, Point, Properties, Shapes, Value};

/// Writes a collection batch by batch, one feature to a line. Coordinates must already be in WGS 84.
#[derive(Debug)]
pub struct GeoJsonWriter<W: Write> {
    out: BufWriter<W>,
    has_features: bool,
}

impl<W: Write> GeoJsonWriter<W> {
    /// Starts the collection.
    pub fn new(out: W) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(br#"{"type":"FeatureCollection","features":["#)?;
        Ok(Self { out, has_features: false })
    }

    /// Writes some of a batch's features.
    pub fn write(
        &mut self,
        shapes: &Shapes,
        Properties { fields, ids }: &Properties<'_>,
        features: impl Iterator<Item = usize>,
    ) -> io::Result<()> {
        let keys = fields.iter().map(|field| Ok(serde_json::to_string(&field.name)? + ":"));
        let keys: Vec<String> = keys.collect::<io::Result<_>>()?;
        self.write_with((shapes, ids), features, |out, feature| {
            out.write_all(b"{")?;
            separated(out, keys.iter().zip(fields), |out, (key, field)| {
                out.write_all(key.as_bytes())?;
                Ok(serde_json::to_writer(out, &field.value(feature))?)
            })?;
            out.write_all(b"}")
        })
    }

    fn write_with(
        &mut self,
        (shapes, ids): (&Shapes, &FeatureIds),
        features: impl Iterator<Item = usize>,
        mut write_properties: impl FnMut(&mut BufWriter<W>, usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let out = &mut self.out;
        for feature in features {
            if std::mem::replace(&mut self.has_features, true) {
                out.write_all(b",")?;
            }
            out.write_all(b"\n{\"type\":\"Feature\",")?;
            let id = ids.get(feature);
            if id != Value::Null {
                out.write_all(br#""id":"#)?;
                serde_json::to_writer(&mut *out, &id)?;
                out.write_all(b",")?;
            }
            out.write_all(br#""properties":"#)?;
            write_properties(out, feature)?;
            out.write_all(br#","geometry":"#)?;
            write_geometry(out, &Geometry::of_feature(shapes, feature))?;
            out.write_all(b"}")?;
        }
        Ok(())
    }

    /// Ends the collection.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }
}

/// Writes a collection of one batch, as [`GeoJsonWriter`] does.
pub fn write_geojson(
    out: impl Write,
    shapes: &Shapes,
    properties: &Properties<'_>,
    features: impl Iterator<Item = usize>,
) -> io::Result<()> {
    let mut writer = GeoJsonWriter::new(out)?;
    writer.write(shapes, properties, features)?;
    writer.finish()
}

/// Writes features with commas between them, for a document that the caller writes around them.
pub fn write_geojson_items(
    out: impl Write,
    shapes: &Shapes,
    properties: &Properties<'_>,
    features: impl Iterator<Item = usize>,
) -> io::Result<()> {
    let mut writer = GeoJsonWriter { out: BufWriter::new(out), has_features: false };
    writer.write(shapes, properties, features)?;
    writer.out.flush()
}

/// Like [`write_geojson`], but `write_properties` writes each feature's JSON object of properties.
pub fn write_geojson_features<W: Write>(
    out: W,
    batch: (&Shapes, &FeatureIds),
    features: impl Iterator<Item = usize>,
    write_properties: impl FnMut(&mut BufWriter<W>, usize) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = GeoJsonWriter::new(out)?;
    writer.write_with(batch, features, write_properties)?;
    writer.finish()
}

fn write_geometry<W: Write>(out: &mut W, geometry: &Geometry<'_>) -> io::Result<()> {
    let geometry_type = geometry.written_as;
    let member = match geometry_type {
        GeometryType::Null => return out.write_all(b"null"),
        GeometryType::GeometryCollection => "geometries",
        _ => "coordinates",
    };
    write!(out, r#"{{"type":"{geometry_type:?}","{member}":"#)?;
    match (geometry_type, geometry.points()) {
        (GeometryType::Point, [point]) => serde_json::to_writer(&mut *out, point)?,
        (GeometryType::MultiLineString | GeometryType::Polygon, _) => write_paths(out, geometry)?,
        (GeometryType::MultiPolygon, _) => {
            array(out, geometry.members(), |out, polygon| write_paths(out, &polygon))?;
        }
        (GeometryType::GeometryCollection, _) => {
            array(out, geometry.members(), |out, member| write_geometry(out, &member))?;
        }
        (_, points) => serde_json::to_writer(&mut *out, points)?,
    }
    out.write_all(b"}")
}

fn write_paths<W: Write>(out: &mut W, geometry: &Geometry<'_>) -> io::Result<()> {
    let write_point = |out: &mut W, point: &Point| Ok(serde_json::to_writer(out, point)?);
    array(out, geometry.paths(), |out, (kind, points)| {
        let is_backwards = match kind {
            PathKind::Shell => doubled_area(points) < 0.0,
            PathKind::Hole => doubled_area(points) > 0.0,
            PathKind::Points | PathKind::Line => false,
        };
        if is_backwards {
            array(out, points.iter().rev(), write_point)
        } else {
            array(out, points.iter(), write_point)
        }
    })
}

fn array<W: Write, T>(
    out: &mut W,
    items: impl Iterator<Item = T>,
    write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    separated(out, items, write)?;
    out.write_all(b"]")
}

fn separated<W: Write, T>(
    out: &mut W,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    Ok(())
}
