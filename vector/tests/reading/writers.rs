use serde_json::{Value as Json, json};
use tilery_vector::{GeometryType, write_flatgeobuf};

use crate::files::{GEOJSON, flatgeobuf};
use crate::support::{as_geojson, assert_refused, assert_same, in_crs, read, read_with};

#[test]
fn what_is_written_reads_back() {
    let table = read(GEOJSON);
    for copy in [read(as_geojson(&table)), read(flatgeobuf(&table))] {
        assert_eq!(copy.shapes, table.shapes);
        assert_same(&copy, &table);
    }
}

#[test]
fn geojson_shells_run_anticlockwise() {
    let table = read(r#"{"type":"Polygon","coordinates":[[[0,0],[1,1],[1,0]]]}"#);
    let written: Json = serde_json::from_str(&as_geojson(&table)).unwrap();
    let ring = json!([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]);
    assert_eq!(written["features"][0]["geometry"]["coordinates"][0], ring);
}

#[test]
fn flatgeobuf_keeps_a_selection_and_a_crs_with_no_code() {
    let table = read_with(GEOJSON, &in_crs("+proj=laea +lat_0=45 +datum=WGS84")).unwrap();
    let (mut bytes, picked) = (Vec::new(), [4, 0].into_iter());
    write_flatgeobuf(&mut bytes, "a", &table.crs, &table.shapes, &table.fields[..].into(), picked)
        .unwrap();
    let copy = read(bytes);
    assert_eq!(copy.shapes.types(), [GeometryType::Polygon, GeometryType::Point]);
    assert_eq!(copy.crs, table.crs);
}

#[test]
fn flatgeobuf_that_is_cut_anywhere_is_refused() {
    let whole = flatgeobuf(&read(GEOJSON));
    (8..whole.len()).for_each(|length| assert_refused(&whole[..length], "cut short"));
}
