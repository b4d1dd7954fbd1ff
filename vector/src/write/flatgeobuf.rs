//! Writes FlatGeobuf with no index, so that it streams and keeps the features' order.

use std::io::{self, BufWriter, Write};

use flatbuffers::{
    FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset, field_index_to_field_offset as slot,
};
use tilery_geo::Crs;

use super::Geometry;
use crate::flatgeobuf_schema::{MAGIC, column, column_type, crs, feature, geometry, header};
use crate::{Column, Field, GeometryType, Properties, Shapes, Value};

type Built = WIPOffset<TableFinishedWIPOffset>;

/// Writes features in the order given. The format has no empty geometry, so that becomes null.
///
/// FlatGeobuf has no ids: the field that holds them, if it is written, is marked as the primary key.
pub fn write_flatgeobuf(
    out: impl Write,
    name: &str,
    crs: &Crs,
    shapes: &Shapes,
    written: &Properties<'_>,
    features: impl ExactSizeIterator<Item = usize> + Clone,
) -> io::Result<()> {
    let geometries = features.clone().filter_map(|feature| geometry_of(shapes, feature));
    let mut types = geometries.map(|geometry| geometry.written_as);
    let shared = types.next().filter(|&first| types.all(|other| other == first));
    let mut writer = FlatGeobufWriter::new(out, (name, crs), written, (shared, features.len()))?;
    writer.write(shapes, written, features)?;
    writer.finish()
}

/// Writes features batch by batch, as [`write_flatgeobuf`] does.
#[derive(Debug)]
pub struct FlatGeobufWriter<W: Write>(BufWriter<W>);

impl<W: Write> FlatGeobufWriter<W> {
    /// Writes the header, with the type that all geometries share and their number, or 0 if that is
    /// not known. The `schema` needs no rows.
    pub fn new(
        out: W,
        (name, crs): (&str, &Crs),
        schema: &Properties<'_>,
        (geometry_type, count): (Option<GeometryType>, usize),
    ) -> io::Result<Self> {
        let (mut out, mut builder) =
            (BufWriter::with_capacity(1 << 16, out), FlatBufferBuilder::new());
        build_header(&mut builder, name, crs, schema, geometry_type, count);
        out.write_all(&MAGIC)?;
        out.write_all(builder.finished_data())?;
        Ok(Self(out))
    }

    /// Writes some of a batch's features.
    pub fn write(
        &mut self,
        shapes: &Shapes,
        written: &Properties<'_>,
        features: impl Iterator<Item = usize>,
    ) -> io::Result<()> {
        let (mut builder, mut properties) = (FlatBufferBuilder::new(), Vec::new());
        for index in features {
            builder.reset();
            encode_properties(&written.fields, index, &mut properties);
            let geometry = geometry_of(shapes, index);
            check_size(geometry.as_ref(), properties.len())?;
            let geometry = geometry.map(|geometry| build_geometry(&mut builder, &geometry));
            let properties = (!properties.is_empty()).then(|| builder.create_vector(&properties));
            let table = builder.start_table();
            push_some(&mut builder, feature::GEOMETRY, geometry);
            push_some(&mut builder, feature::PROPERTIES, properties);
            let root = builder.end_table(table);
            builder.finish_size_prefixed(root, None);
            self.0.write_all(builder.finished_data())?;
        }
        Ok(())
    }

    /// Writes what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn geometry_of(shapes: &Shapes, feature: usize) -> Option<Geometry<'_>> {
    Some(Geometry::of_feature(shapes, feature)).filter(|geometry| !geometry.paths.is_empty())
}

/// The builder panics on a buffer of 2 GiB, and grows by doubling.
fn check_size(geometry: Option<&Geometry<'_>>, property_bytes: usize) -> io::Result<()> {
    const MAX_FEATURE_BYTES: usize = 1 << 30;
    const MAX_BYTES_PER_PATH: usize = 64;
    let size = |g: &Geometry<'_>| size_of_val(g.points()) + MAX_BYTES_PER_PATH * g.paths.len();
    if geometry.map_or(0, size) + property_bytes > MAX_FEATURE_BYTES {
        return Err(io::Error::other("a feature of over 1 GiB cannot be written as FlatGeobuf"));
    }
    Ok(())
}

fn push_some<T>(builder: &mut FlatBufferBuilder<'_>, field: u16, built: Option<WIPOffset<T>>) {
    if let Some(built) = built {
        builder.push_slot_always(slot(field), built);
    }
}

fn build_header(
    builder: &mut FlatBufferBuilder<'_>,
    name: &str,
    crs: &Crs,
    Properties { fields, ids }: &Properties<'_>,
    geometry_type: Option<GeometryType>,
    count: usize,
) {
    let is_key = |field: &Field| ids.key().is_some_and(|key| key.name == field.name);
    let columns: Vec<Built> =
        fields.iter().map(|field| build_column(builder, field, is_key(field))).collect();
    let columns = (!columns.is_empty()).then(|| builder.create_vector(&columns));
    let name = builder.create_string(name);
    let authority = crs.authority_code().map(|(name, _)| builder.create_string(name));
    let wkt = authority.is_none().then(|| builder.create_string(crs.definition()));

    let table = builder.start_table();
    push_some(builder, crs::AUTHORITY, authority);
    builder.push_slot(slot(crs::CODE), crs.authority_code().map_or(0, |(_, code)| code), 0);
    push_some(builder, crs::WKT, wkt);
    let crs_table = builder.end_table(table);

    let table = builder.start_table();
    builder.push_slot_always(slot(header::NAME), name);
    builder.push_slot(slot(header::GEOMETRY_TYPE), geometry_type.map_or(0, type_code), 0);
    push_some(builder, header::COLUMNS, columns);
    builder.push_slot_always(slot(header::FEATURE_COUNT), count as u64);
    builder.push_slot_always(slot(header::INDEX_NODE_SIZE), 0_u16);
    builder.push_slot_always(slot(header::CRS), crs_table);
    let root = builder.end_table(table);
    builder.finish_size_prefixed(root, None);
}

fn build_column(builder: &mut FlatBufferBuilder<'_>, field: &Field, is_key: bool) -> Built {
    let stored_as = match field.column {
        Column::Boolean(_) => column_type::BOOLEAN,
        Column::Integer(_) => column_type::I64,
        Column::Real(_) => column_type::F64,
        Column::Text(_) => column_type::TEXT,
    };
    let name = builder.create_string(&field.name);
    let table = builder.start_table();
    builder.push_slot_always(slot(column::NAME), name);
    builder.push_slot_always(slot(column::TYPE), stored_as);
    builder.push_slot(slot(column::PRIMARY_KEY), is_key, false);
    builder.end_table(table)
}

fn encode_properties(fields: &[&Field], feature: usize, bytes: &mut Vec<u8>) {
    bytes.clear();
    for (field, index) in fields.iter().zip(0..=u16::MAX) {
        let value = field.value(feature);
        if value != Value::Null {
            bytes.extend(index.to_le_bytes());
        }
        match value {
            Value::Null => {}
            Value::Boolean(value) => bytes.push(value.into()),
            Value::Integer(value) => bytes.extend(value.to_le_bytes()),
            Value::Real(value) => bytes.extend(value.to_le_bytes()),
            Value::Text(text) => {
                bytes.extend((text.len() as u32).to_le_bytes());
                bytes.extend(text.as_bytes());
            }
        }
    }
}

fn build_geometry(builder: &mut FlatBufferBuilder<'_>, shape: &Geometry<'_>) -> Built {
    let (mut parts, mut ends, mut xy) = (None, None, None);
    if matches!(shape.written_as, GeometryType::MultiPolygon | GeometryType::GeometryCollection) {
        let built: Vec<Built> =
            shape.members().map(|part| build_geometry(builder, &part)).collect();
        parts = Some(builder.create_vector(&built));
    } else {
        if shape.paths.len() > 1 && shape.written_as != GeometryType::MultiPoint {
            let offsets = &shape.shapes.path_offsets()[shape.paths.start..=shape.paths.end];
            let from_first = offsets[1..].iter().map(|end| end - offsets[0]);
            ends = Some(builder.create_vector_from_iter(from_first));
        }
        xy = Some(builder.create_vector(shape.points().as_flattened()));
    }
    let table = builder.start_table();
    push_some(builder, geometry::ENDS, ends);
    push_some(builder, geometry::XY, xy);
    push_some(builder, geometry::PARTS, parts);
    builder.push_slot_always(slot(geometry::TYPE), type_code(shape.written_as));
    builder.end_table(table)
}

fn type_code(geometry_type: GeometryType) -> u8 {
    match geometry_type {
        GeometryType::Null => 0,
        GeometryType::Point => 1,
        GeometryType::LineString => 2,
        GeometryType::Polygon => 3,
        GeometryType::MultiPoint => 4,
        GeometryType::MultiLineString => 5,
        GeometryType::MultiPolygon => 6,
        GeometryType::GeometryCollection => 7,
    }
}
