//! Shapefiles: the records of a .shp, joined to the rows of a .dbf.

mod dbf;
mod holes;
mod rings;

use tilery_config::Encoding;

use self::dbf::{Dbf, DbfReader};
use super::binary::{Cursor, PointBytes, counts, cut_short, points};
use super::builder::{FileCrs, TableBuilder};

use super::geometries::Geometries;
use super::sidecars::Sidecars;
use super::source_key::SourceKey;
use crate::error::{Result, counted, invalid};
use crate::{GeometryType, Value};

const HEADER_BYTES: usize = 100;
const MULTIPATCH: usize = 31;

pub(super) fn read(
    shp: &[u8],
    sidecars: &Sidecars,
    encoding: Option<Encoding>,
    builder: &mut TableBuilder,
) -> Result<FileCrs> {
    if is_index(shp) {
        return Err(invalid!("found a Shapefile's .shx; send the .shp, .dbf and .prj in one zip"));
    }
    let indexed = sidecars.shx.as_ref().and_then(|shx| indexed_records(shp, shx));
    let records = indexed.map_or_else(|| consecutive_records(shp), Ok)?;
    let dbf = sidecars.dbf.as_ref().map(|dbf| Dbf::new(dbf)).transpose();
    let dbf = dbf.map_err(|error| error.at("the .dbf"))?;
    builder.meter.hold(size_of_val(&records[..]))?;
    let is_kept = |&index: &usize| dbf.as_ref().is_none_or(|dbf| !dbf.is_deleted(index));
    let deleted = (0..records.len()).filter(|index| !is_kept(index)).count();
    if deleted > 0 {
        builder.notes.add(format!("left out {} marked as deleted", counted(deleted, "record")));
        builder.key = SourceKey::Column(String::new());
    }
    let start =
        |dbf| DbfReader::new(dbf, records.len(), (encoding, sidecars.cpg.as_deref()), builder);
    let mut attributes = dbf.as_ref().map(start).transpose()?;
    let crs = sidecars.crs().unwrap_or(FileCrs::Missing("there is no .prj with the .shp"));
    for index in (0..records.len()).filter(is_kept) {
        if deleted > 0 {
            // As in GDAL, an id is the number of the record, which deleting others does not change.
            builder.ids.set(builder.row(), Value::Integer(index as i64), &builder.meter)?;
        }
        attributes.iter_mut().try_for_each(|attributes| attributes.read_row(index, builder))?;
        let read = read_shape(Cursor(records[index]), &mut builder.geometries);
        builder.geometries.end_or_reject(read, || format!("shape {}", index + 1))?;
        builder.offer_part(|| crs.clone())?;
    }
    match attributes {
        Some(attributes) => attributes.finish(builder),
        None => builder.notes.add("there is no .dbf with the .shp, so there are no fields"),
    }
    Ok(crs)
}

/// A .shx has the same header, but then an offset where a .shp has the number 1.
fn is_index(bytes: &[u8]) -> bool {
    bytes.get(HEADER_BYTES..HEADER_BYTES + 4) == Some(&[0, 0, 0, 50])
}

/// A big-endian count of 16-bit words, in bytes.
fn words(cursor: &mut Cursor<'_>) -> Result<usize> {
    Ok(2 * u32::from_be_bytes(cursor.array()?) as usize)
}

fn next_record<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
    cursor.take(4)?;
    let length = words(cursor)?;
    cursor.take(length)
}

/// Editing leaves records out of order and dead ones between them, which only the index shows.
/// `None` if the index does not fit the .shp.
fn indexed_records<'a>(shp: &'a [u8], shx: &[u8]) -> Option<Vec<&'a [u8]>> {
    let length = words(&mut Cursor::at(shx, 24).ok()?).ok()?;
    let (entries, _) = shx.get(HEADER_BYTES..length)?.as_chunks::<8>();
    let mut bytes_left = shp.len();
    let record = |entry: &[u8; 8]| {
        let record = match words(&mut Cursor(entry)).ok()? {
            0 => &[],
            offset => next_record(&mut Cursor::at(shp, offset).ok()?).ok()?,
        };
        bytes_left = bytes_left.checked_sub(record.len())?;
        Some(record)
    };
    entries.iter().map(record).collect::<Option<Vec<_>>>().filter(|records| !records.is_empty())
}

fn consecutive_records(shp: &[u8]) -> Result<Vec<&[u8]>> {
    let mut cursor =
        Cursor::at(shp, HEADER_BYTES).map_err(|error| error.at("the .shp's header"))?;
    let length = words(&mut Cursor::at(shp, 24)?)?;
    let mut records = Vec::new();
    // The stated length may be stale, so only padding ends the records early.
    let end = shp.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1).max(length);
    while shp.len() - cursor.0.len() < end {
        let record = next_record(&mut cursor);
        records.push(record.map_err(|e| e.at(format_args!("shape {}", records.len() + 1)))?);
    }
    Ok(records)
}

fn read_shape(mut record: Cursor<'_>, out: &mut Geometries) -> Result<GeometryType> {
    const BOX_BYTES: usize = 32;
    let shape_type = if record.0.is_empty() { 0 } else { record.u32()? };
    // Ten more adds Z, and twenty M. Both come after all that is read here.
    match shape_type {
        0 => Ok(GeometryType::Null),
        1 | 11 | 21 => out.points(points(&[record.array()?])).map(|()| GeometryType::Point),
        8 | 18 | 28 => {
            record.take(BOX_BYTES)?;
            let count = record.u32()?;
            out.points(points(record.items(count, 16)?.as_chunks().0))?;
            Ok(GeometryType::MultiPoint)
        }
        3 | 13 | 23 | 5 | 15 | 25 | MULTIPATCH => {
            record.take(BOX_BYTES)?;
            let (part_count, point_count) = (record.u32()?, record.u32()?);
            let starts = counts(record.items(part_count, 4)?);
            let patch_types =
                record.items(if shape_type == MULTIPATCH { part_count } else { 0 }, 4)?;
            let (all, _) = record.items(point_count, 16)?.as_chunks();
            let ends = starts.clone().skip(1).chain([point_count]);
            let parts =
                starts.zip(ends).map(|(start, end)| all.get(start..end).ok_or_else(cut_short));
            let parts: Vec<_> = parts.collect::<Result<_>>()?;
            match shape_type {
                _ if parts.is_empty() => Ok(GeometryType::Null),
                MULTIPATCH => read_patches(&parts, counts(patch_types), out),
                3 | 13 | 23 => read_lines(&parts, out),
                _ => read_polygons(&parts, out),
            }
        }
        other => Err(invalid!("found shape type {other}, which Shapefiles do not have")),
    }
}

fn read_lines(parts: &[&[PointBytes]], out: &mut Geometries) -> Result<GeometryType> {
    parts.iter().try_for_each(|part| out.line(points(part)))?;
    Ok(if parts.len() == 1 { GeometryType::LineString } else { GeometryType::MultiLineString })
}

fn read_polygons(parts: &[&[PointBytes]], out: &mut Geometries) -> Result<GeometryType> {
    let mut shells = 0;
    out.meter.cover(parts.iter().map(|part| rings::BYTES_PER_RING + size_of_val(*part)).sum())?;
    for (shell, ring) in rings::grouped(parts)? {
        if shell == ring {
            shells += 1;
            out.begin_polygon();
        }
        out.ring(points(parts[ring]))?;
    }
    Ok(if shells == 1 { GeometryType::Polygon } else { GeometryType::MultiPolygon })
}

fn read_patches(
    parts: &[&[PointBytes]],
    patch_types: impl Iterator<Item = usize>,
    out: &mut Geometries,
) -> Result<GeometryType> {
    const STRIP: usize = 0;
    const FAN: usize = 1;
    const OUTER_RING: usize = 2;
    const FIRST_RING: usize = 4;
    let mut takes_holes = false;
    for (part, patch_type) in parts.iter().zip(patch_types) {
        if matches!(patch_type, STRIP | FAN) {
            for corners in part.windows(3) {
                let first = if patch_type == FAN { part[0] } else { corners[0] };
                out.begin_polygon();
                out.ring(points(&[first, corners[1], corners[2]]))?;
            }
            takes_holes = false;
        } else {
            let is_shell = matches!(patch_type, OUTER_RING | FIRST_RING);
            if is_shell || !takes_holes {
                out.begin_polygon();
            }
            takes_holes |= is_shell;
            out.ring(points(part))?;
        }
    }
    Ok(GeometryType::MultiPolygon)
}
