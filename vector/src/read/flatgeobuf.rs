//! Reads FlatGeobuf from start to end, or the features that its index has given.

use std::borrow::Cow;

use super::attributes::{Kind, hex, wide_integer};
use super::binary::{Cursor, counts, cut_short, points};
use super::builder::{FileCrs, TableBuilder};
use super::curves::{self, CIRCULAR_STRING, COMPOUND_CURVE, CURVE_POLYGON, LINE_STRING};
use super::flatbuffer::FlatTable;
use super::geometries::{Geometries, type_with_code};
use super::meter::Depth;
use super::ranged::FilePiece;
use super::source_key::SourceKey;
use crate::error::{Result, counted, invalid};
use crate::flatgeobuf_schema::{MAGIC, column, column_type, crs, feature, geometry, header};
use crate::{GeometryType, Point, Value};

/// A column's index among the attributes, and its type in the file.
type StoredColumn = (usize, u8);

pub(super) fn read(bytes: &[u8], builder: &mut TableBuilder) -> Result<FileCrs> {
    let mut cursor = Cursor(bytes);
    let header =
        Header::read(&mut cursor, builder).map_err(|error| error.at("the FlatGeobuf header"))?;
    while !cursor.0.is_empty() && (header.count == 0 || builder.row() < header.count) {
        let number = builder.row() + 1;
        let position = || format!("feature {number}");
        let record = cursor.u32().and_then(|length| cursor.take(length));
        let read = header.feature(record.map_err(|error| error.at(position()))?, builder);
        builder.geometries.end_or_reject(read, position)?;
        builder.offer_part(|| header.crs.clone())?;
    }
    if builder.row() < header.count {
        let (features, count) = (counted(builder.row(), "feature"), header.count);
        return Err(invalid!(
            "found {features} where the header says {count}; the file is cut short"
        ));
    }
    if !cursor.0.is_empty() {
        let rest = counted(cursor.0.len(), "byte");
        builder.notes.add(format!("ignored {rest} after the last feature that the header counts"));
    }
    Ok(header.crs)
}

/// Reads features from a file that has their bytes and its header.
pub(super) fn read_pieces(
    bytes: &[u8],
    pieces: &[FilePiece],
    builder: &mut TableBuilder,
) -> Result<FileCrs> {
    let header = Header::read(&mut Cursor(bytes), builder)?;
    for FilePiece { bytes: range, positions, .. } in pieces {
        let position = || format!("feature {}", positions.end);
        let mut cursor =
            Cursor(bytes.get(range.start as usize..range.end as usize).ok_or_else(cut_short)?);
        let record = cursor.u32().and_then(|length| cursor.take(length));
        let read = header.feature(record.map_err(|error| error.at(position()))?, builder);
        builder.geometries.end_or_reject(read, position)?;
    }
    Ok(header.crs)
}

pub(super) struct Header {
    pub(super) geometry_type: u8,
    columns: Vec<StoredColumn>,
    /// The number of features, or zero if the writer did not know it.
    pub(super) count: usize,
    /// The number of children of a node of the index, or zero if there is no index.
    pub(super) node_size: u16,
    pub(super) crs: FileCrs,
}

impl Header {
    /// Reads the header, and skips the index after it.
    pub(super) fn read(cursor: &mut Cursor<'_>, builder: &mut TableBuilder) -> Result<Self> {
        let version = cursor.array::<8>()?[3];
        if version != MAGIC[3] {
            return Err(invalid!("found version {version}; expected {}", MAGIC[3]));
        }
        let length = cursor.u32()?;
        let table = FlatTable::root(cursor.take(length)?)?;
        let count = table.scalar(header::FEATURE_COUNT)?.map_or(0, u64::from_le_bytes) as usize;
        let node_size = table.scalar(header::INDEX_NODE_SIZE)?.map_or(16, u16::from_le_bytes);
        if node_size > 0 && count > 0 {
            skip_index(cursor, count, node_size.max(2).into())?;
        }
        let mut keys = Vec::new();
        let columns = table.tables(header::COLUMNS)?.map(|column| {
            let column = column?;
            let (name, stored_as) = describe(&column)?;
            let index = builder.attributes.add(&name, Some(kind(stored_as)))?;
            if column.byte(column::PRIMARY_KEY)? != 0 {
                keys.push(name);
            }
            Ok((index, stored_as))
        });
        let columns = columns.collect::<Result<_>>()?;
        builder.key =
            keys.pop().filter(|_| keys.is_empty()).map_or(SourceKey::None, SourceKey::Field);
        let crs = table.table(header::CRS)?.map(|crs| read_crs(&crs)).transpose()?.flatten();
        Ok(Self {
            geometry_type: table.byte(header::GEOMETRY_TYPE)?,
            columns,
            node_size,
            count,
            crs: crs.unwrap_or(FileCrs::Missing("the file names no CRS")),
        })
    }

    fn feature(&self, record: &[u8], builder: &mut TableBuilder) -> Result<GeometryType> {
        let (table, length) = (FlatTable::root(record)?, record.len());
        // Columns may point at the same long name.
        let mut bytes_left = length;
        let feature_columns = table.tables(feature::COLUMNS)?.map(|column| {
            let column = column?;
            let size = column.vector(column::NAME, 1)?.len();
            bytes_left = bytes_left.checked_sub(size).ok_or_else(cut_short)?;
            let (name, stored_as) = describe(&column)?;
            Ok((builder.attributes.find_or_add(&name, 0)?, stored_as))
        });
        let feature_columns: Vec<StoredColumn> = feature_columns.collect::<Result<_>>()?;
        let columns = if feature_columns.is_empty() { &self.columns } else { &feature_columns };
        read_properties(Cursor(table.vector(feature::PROPERTIES, 1)?), columns, builder)?;
        let mut reader = GeometryReader { out: &mut builder.geometries, bytes_left: length };
        match table.table(feature::GEOMETRY)? {
            Some(geometry) => {
                reader.geometry(&geometry, self.geometry_type, builder.meter.root_depth())
            }
            None => Ok(GeometryType::Null),
        }
    }
}

fn skip_index(cursor: &mut Cursor<'_>, count: usize, node_size: usize) -> Result<()> {
    const NODE_BYTES: usize = 40;
    let mut nodes = count;
    cursor.items(nodes, NODE_BYTES)?;
    loop {
        nodes = nodes.div_ceil(node_size);
        cursor.items(nodes, NODE_BYTES)?;
        if nodes == 1 {
            return Ok(());
        }
    }
}

fn read_crs(table: &FlatTable<'_>) -> Result<Option<FileCrs>> {
    let authority = table.text(crs::AUTHORITY)?.unwrap_or_else(|| "EPSG".into());
    let number = table.scalar(crs::CODE)?.map(i32::from_le_bytes).filter(|&code| code != 0);
    let code = number.map(|code| code.to_string()).or(table.text(crs::CODE_TEXT)?);
    let code = code.map(|code| format!("{authority}:{code}"));
    Ok(FileCrs::from_either(code.as_deref(), table.text(crs::WKT)?.as_deref()))
}

fn describe(table: &FlatTable<'_>) -> Result<(String, u8)> {
    Ok((table.text(column::NAME)?.unwrap_or_default(), table.byte(column::TYPE)?))
}

fn kind(stored_as: u8) -> Kind {
    match stored_as {
        column_type::BOOLEAN => Kind::Boolean,
        column_type::F32 | column_type::F64 => Kind::Real,
        column_type::TEXT.. => Kind::Text,
        _ => Kind::Integer,
    }
}

fn read_properties(
    mut cursor: Cursor<'_>,
    columns: &[StoredColumn],
    builder: &mut TableBuilder,
) -> Result<()> {
    // Some writers pad the properties by a byte.
    while cursor.0.len() > 1 {
        let index = cursor.u16()?;
        let &(column, stored_as) = columns.get(index).ok_or_else(|| {
            invalid!("found a value for column {index} of {}; the file is damaged", columns.len())
        })?;
        let mut text = Cow::default();
        let value = match stored_as {
            column_type::BOOLEAN => Value::Boolean(cursor.u8()? != 0),
            column_type::I8 => Value::Integer(i8::from_le_bytes(cursor.array()?).into()),
            column_type::U8 => Value::Integer(cursor.u8()?.into()),
            column_type::I16 => Value::Integer(i16::from_le_bytes(cursor.array()?).into()),
            column_type::U16 => Value::Integer(cursor.u16()? as i64),
            column_type::I32 => Value::Integer(i32::from_le_bytes(cursor.array()?).into()),
            column_type::U32 => Value::Integer(cursor.u32()? as i64),
            column_type::I64 => Value::Integer(i64::from_le_bytes(cursor.array()?)),
            column_type::U64 => wide_integer(u64::from_le_bytes(cursor.array()?).into(), &mut text),
            column_type::F32 => Value::Real(f32::from_le_bytes(cursor.array()?).into()),
            column_type::F64 => Value::Real(f64::from_le_bytes(cursor.array()?)),
            column_type::TEXT.. => {
                let length = cursor.u32()?;
                let bytes = cursor.take(length)?;
                let is_binary = stored_as == column_type::BINARY;
                text = if is_binary { hex(bytes).into() } else { String::from_utf8_lossy(bytes) };
                Value::Text(&text)
            }
        };
        builder.attributes.set(builder.row(), column, value)?;
    }
    Ok(())
}

struct GeometryReader<'a> {
    out: &'a mut Geometries,
    /// Parts may point at the same bytes, so a feature is held to the work that its size allows.
    bytes_left: usize,
}

impl GeometryReader<'_> {
    fn geometry(
        &mut self,
        table: &FlatTable<'_>,
        implied: u8,
        depth: Depth,
    ) -> Result<GeometryType> {
        let stated = table.byte(geometry::TYPE)?;
        let code = if stated == 0 { implied } else { stated };
        let (ends, xy) = (table.vector(geometry::ENDS, 4)?, table.vector(geometry::XY, 8)?);
        let parts = table.tables(geometry::PARTS)?;
        if matches!(code.into(), CIRCULAR_STRING | COMPOUND_CURVE) {
            let path = self.curve(table, code.into())?;
            return self.out.line(path.into_iter()).map(|()| GeometryType::LineString);
        }
        self.charge(ends.len() + xy.len())?;
        if u32::from(code) == CURVE_POLYGON && parts.len() > 0 {
            self.out.begin_polygon();
            for part in parts {
                let part = part?;
                let ring = self.curve(&part, part_code(&part)?)?;
                self.out.ring(ring.into_iter())?;
            }
            return Ok(GeometryType::Polygon);
        }
        if code == 0 && xy.is_empty() && parts.len() == 0 {
            return Ok(GeometryType::Null);
        }
        let of = type_with_code(code.into())?;
        let member = match of {
            GeometryType::MultiLineString => 2,
            GeometryType::MultiPolygon => 3,
            _ => 0,
        };
        for part in parts {
            self.geometry(&part?, member, depth.deeper()?)?;
        }
        let (xy, _) = xy.as_chunks();
        let mut start = 0;
        for end in counts(ends).chain(ends.is_empty().then_some(xy.len())) {
            // Without parts, as in a TIN, each ring is a polygon.
            if start == 0 || of == GeometryType::MultiPolygon {
                self.out.begin_polygon();
            }
            self.out.path(of, points(xy.get(start..end).ok_or_else(cut_short)?))?;
            start = end;
        }
        Ok(of)
    }

    /// The vertices of a LineString, a CircularString or a CompoundCurve.
    fn curve(&mut self, table: &FlatTable<'_>, code: u32) -> Result<Vec<Point>> {
        let mut path = Vec::new();
        let mut append = |part: &FlatTable<'_>, code| {
            let xy = part.vector(geometry::XY, 8)?;
            self.charge(xy.len())?;
            curves::append(&mut path, code, points(xy.as_chunks().0), self.out)
        };
        if code == COMPOUND_CURVE {
            for part in table.tables(geometry::PARTS)? {
                let part = part?;
                append(&part, part_code(&part)?)?;
            }
        } else {
            append(table, code)?;
        }
        Ok(path)
    }

    /// Counts a part, which has an offset and this much data, against the feature's size.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(4 + bytes).ok_or_else(cut_short)?;
        Ok(())
    }
}

/// The type of a part of a curve.
fn part_code(part: &FlatTable<'_>) -> Result<u32> {
    part.byte(geometry::TYPE).map(|code| if code == 0 { LINE_STRING } else { code.into() })
}
