//! Small files of each format, built from their specifications.

use std::fs;
use std::io::{Cursor, Write};
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::Value as Json;
use tilery_vector::{Point, Table, write_flatgeobuf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Every type of geometry and of field.
pub(crate) const GEOJSON: &str = r#"{"type":"FeatureCollection","features":[
{"type":"Feature","properties":{"name":"Zürich \"Z\"","count":9007199254740993,"share":0.1,"open":true},
 "geometry":{"type":"Point","coordinates":[8.5,47.25,400]}},
{"type":"Feature","properties":{"name":"","count":null,"share":2,"open":false},
 "geometry":{"type":"MultiPoint","coordinates":[[1,2],[3,4]]}},
{"type":"Feature","properties":{"tags":{"a": [1, "é"]}},
 "geometry":{"type":"LineString","coordinates":[[0,0],[1,1]]}},
{"type":"Feature","properties":null,
 "geometry":{"type":"MultiLineString","coordinates":[[[0,0],[1,1]],[[2,2],[3,4]]]}},
{"type":"Feature","properties":{},
 "geometry":{"type":"Polygon","coordinates":[[[0,0],[9,0],[9,9],[0,0]],[[5,1],[8,4],[8,1],[5,1]]]}},
{"type":"Feature","properties":{},
 "geometry":{"type":"MultiPolygon","coordinates":[[[[0,0],[9,0],[9,9],[0,0]]],[[[20,0],[29,0],[29,9],[20,0]]]]}},
{"type":"Feature","properties":{},"geometry":{"type":"GeometryCollection","geometries":[
 {"type":"Point","coordinates":[1,2]},{"type":"LineString","coordinates":[[0,0],[1,1]]}]}},
{"type":"Feature","properties":{},"geometry":null}]}"#;

pub(crate) const ESRI_UTM_33: &str = concat!(
    r#"PROJCS["WGS_1984_UTM_Zone_33N",GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984","#,
    r#"SPHEROID["WGS_1984",6378137.0,298.257223563]],PRIMEM["Greenwich",0.0],"#,
    r#"UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],"#,
    r#"PARAMETER["False_Easting",500000.0],PARAMETER["False_Northing",0.0],"#,
    r#"PARAMETER["Central_Meridian",15.0],PARAMETER["Scale_Factor",0.9996],"#,
    r#"PARAMETER["Latitude_Of_Origin",0.0],UNIT["Meter",1.0]]"#
);

pub(crate) fn flatgeobuf(table: &Table) -> Vec<u8> {
    let (mut bytes, all) = (Vec::new(), 0..table.shapes.len());
    write_flatgeobuf(&mut bytes, "layer", &table.crs, &table.shapes, &table.fields[..].into(), all)
        .unwrap();
    bytes
}

pub(crate) fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    for (path, bytes) in members {
        zip.start_file(*path, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A clockwise ring.
pub(crate) fn square(low: f64, high: f64) -> Vec<Point> {
    vec![[low, low], [low, high], [high, high], [high, low], [low, low]]
}

/// The .shp and .shx of polygons, each a list of rings.
pub(crate) fn shp_and_shx(shapes: &[Vec<Vec<Point>>]) -> [Vec<u8>; 2] {
    const POLYGON: u32 = 5;
    let words = |bytes: usize| (bytes as u32 / 2).to_be_bytes();
    let (mut records, mut index) = (Vec::new(), Vec::new());
    for (rings, number) in shapes.iter().zip(1_u32..) {
        let starts = (0..rings.len()).map(|ring| rings[..ring].concat().len());
        let counts = [rings.len(), rings.concat().len()].into_iter().chain(starts);
        let mut record = [&POLYGON.to_le_bytes()[..], &[0; 32]].concat();
        record.extend(counts.flat_map(|count| (count as u32).to_le_bytes()));
        record.extend(rings.concat().as_flattened().iter().flat_map(|value| value.to_le_bytes()));
        index.extend([words(100 + records.len()), words(record.len())].concat());
        records.extend([&number.to_be_bytes()[..], &words(record.len()), &record].concat());
    }
    [records, index].map(|body| {
        let mut header = vec![0; 100];
        header[..4].copy_from_slice(&9994_u32.to_be_bytes());
        header[24..28].copy_from_slice(&words(100 + body.len()));
        header[28..36].copy_from_slice(&[1000, POLYGON].map(u32::to_le_bytes).concat());
        [header, body].concat()
    })
}

/// Fields are a name, a type's letter, a width and decimals. Rows start with the mark of deletion.
pub(crate) fn dbf(language_driver: u8, fields: &[(&str, u8, u8, u8)], rows: &[&[u8]]) -> Vec<u8> {
    let row_bytes = 1 + fields.iter().map(|field| u16::from(field.2)).sum::<u16>();
    let mut bytes = vec![3, 120, 1, 1];
    bytes.extend((rows.len() as u32).to_le_bytes());
    bytes.extend([33 + 32 * fields.len() as u16, row_bytes].map(u16::to_le_bytes).concat());
    bytes.resize(32, 0);
    bytes[29] = language_driver;
    for &(name, letter, width, decimals) in fields {
        let mut descriptor = [0; 32];
        descriptor[..name.len()].copy_from_slice(name.as_bytes());
        (descriptor[11], descriptor[16], descriptor[17]) = (letter, width, decimals);
        bytes.extend(descriptor);
    }
    bytes.push(b'\r');
    for row in rows {
        bytes.extend(row.iter().chain([b' '].iter().cycle()).take(row_bytes.into()));
    }
    bytes
}

/// The table `places` in EPSG:3857, after some more SQL.
pub(crate) fn geopackage(changes: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let connection = rusqlite::Connection::open(&file).unwrap();
    let places = "
        PRAGMA page_size = 512;
        PRAGMA synchronous = OFF;
        CREATE TABLE gpkg_contents (table_name TEXT);
        CREATE TABLE gpkg_spatial_ref_sys (srs_id, organization, organization_coordsys_id, definition);
        INSERT INTO gpkg_spatial_ref_sys VALUES (7, 'EPSG', 3857, 'undefined');
        CREATE TABLE gpkg_geometry_columns (table_name, column_name, srs_id);
        INSERT INTO gpkg_geometry_columns VALUES ('places', 'geom', 7);
        CREATE TABLE places (fid INTEGER PRIMARY KEY, geom BLOB, name TEXT, open BOOLEAN, area REAL);
        INSERT INTO places VALUES
            (2, NULL, NULL, 0, NULL),
            (1, x'47500001070000000101000000000000000000F03F0000000000000040', 'Zürich', 1, 2);";
    connection.execute_batch(&format!("{places}{changes}")).unwrap();
    drop(connection);
    fs::read(file).unwrap()
}

/// The point (1, 2) and a null as WKB in `shape`, a line and a null as lists in `track`, and fields.
pub(crate) fn geoparquet(geo: &Json, properties: WriterProperties) -> Vec<u8> {
    let schema = "message schema {
        optional binary shape;
        optional binary name (STRING);
        optional int64 seen (TIMESTAMP(MILLIS, true));
        optional group track (LIST) { repeated group list {
            required group element { required double x; required double y; }
        } }
    }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    file.append_key_value_metadata(KeyValue::new("geo".into(), geo.to_string()));
    let mut group = file.next_row_group().unwrap();
    let point = [&[1, 1, 0, 0, 0][..], &1_f64.to_le_bytes(), &2_f64.to_le_bytes()].concat();
    for value in [ByteArray::from(point), "Zürich".into()] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&[value], Some(&[1, 0]), None).unwrap();
        column.close().unwrap();
    }
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[86_400_250], Some(&[0, 1]), None).unwrap();
    column.close().unwrap();
    for axis in [[1.0, 3.0], [2.0, 4.0]] {
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<DoubleType>()
            .write_batch(&axis, Some(&[2, 2, 0]), Some(&[0, 1, 0]))
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}
