use serde_json::json;
use tilery_vector::{GeometryType, PathKind};

use crate::files::GEOJSON;
use crate::support::{
    assert_asks_for_crs, assert_noted, assert_refused, assert_same, in_crs, read, read_with, values,
};

fn feature(members: &str) -> String {
    format!(r#"{{"type":"Feature",{members},"geometry":{{"type":"Point","coordinates":[1,2]}}}}"#)
}

#[test]
fn every_type_of_geometry_and_field_is_read() {
    let table = read(GEOJSON);
    assert_eq!(
        format!("{:?}", table.shapes.types()),
        "[Point, MultiPoint, LineString, MultiLineString, Polygon, MultiPolygon, \
         GeometryCollection, Null]"
    );
    let kinds = |feature| table.shapes.paths(feature).map(|(kind, _)| kind).collect::<Vec<_>>();
    assert_eq!([kinds(4), kinds(5)], [[PathKind::Shell, PathKind::Hole], [PathKind::Shell; 2]]);
    assert_eq!(table.shapes.points()[..2], [[8.5, 47.25], [1.0, 2.0]]);
    let first = |name| json!(values(&table, name).as_array().unwrap()[..3]);
    assert_eq!(first("name"), json!(["Zürich \"Z\"", "", null]));
    assert_eq!(first("count"), json!([9_007_199_254_740_993_i64, null, null]));
    assert_eq!(first("share"), json!([0.1, 2.0, null]));
    assert_eq!(first("open"), json!([true, false, null]));
    assert_eq!(first("tags"), json!([null, null, r#"{"a":[1,"é"]}"#]));
}

#[test]
fn features_may_come_in_any_wrapping() {
    let one = feature(r#""properties":{"a":1}"#);
    let clean = read(format!(r#"{{"type":"FeatureCollection","features":[{one},{one}]}}"#));
    for text in [
        format!("\u{feff}{one}\r\n\r\n{one}"),
        format!("\x1e{one}\n\x1e{one}\n"),
        format!("[{one},{one},]"),
        format!(r#"{{"features":[{one},{one}],"type":"featurecollection"}}"#),
    ] {
        assert_same(&read(text), &clean);
    }
}

#[test]
fn the_old_crs_member_wins_and_metres_are_not_taken_for_degrees() {
    let stated = r#""crs":{"type":"name","properties":{"name":"urn:ogc:def:crs:EPSG::27700"}}"#;
    let table = read_with(feature(stated), &in_crs("3857")).unwrap();
    assert_eq!(table.crs.epsg(), Some(27700));
    assert_noted(&table, "in place of \"EPSG:3857\"");
    assert_asks_for_crs(r#"{"type":"Point","coordinates":[530000,180000]}"#);
    assert_asks_for_crs(feature(&stated.replace("27700", "1")));
}

#[test]
fn ids_are_a_field_unless_they_only_count() {
    let with_ids = |ids: [&str; 2]| read(ids.map(|id| feature(&format!("\"id\":{id}"))).concat());
    assert_eq!(values(&with_ids(["\"CH\"", "7"]), "id"), json!(["CH", "7"]));
    let counted = with_ids(["1", "2"]);
    assert!(counted.fields.is_empty());
    assert_eq!(counted.ids.get(1), tilery_vector::Value::Integer(2));
}

#[test]
fn what_is_odd_is_kept_and_noted() {
    let mixed = ["1", "\"n/a\"", "NaN"].map(|a| feature(&format!(r#""properties":{{"a":{a}}}"#)));
    let table = read(mixed.concat());
    assert_eq!(values(&table, "a"), json!(["1", "n/a", null]));
    assert_noted(&table, "\"a\" has numbers and text");

    let table = read(r#"{"type":"Polygon","coordinates":[[[0,0],[1,0],[NaN,5],[1,1]],[]]}"#);
    assert_eq!(table.shapes.points(), [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]);
    assert_noted(&table, "left out 1 point");

    let table = read(GEOJSON.replace("\"LineString", "\"Line"));
    assert_noted(&table, "line 6, feature 3 is kept without geometry: found the type \"Line\"");

    let empty = read(r#"{"type":"Point","coordinates":[]}"#).shapes;
    assert_eq!((empty.types(), empty.points().len()), (&[GeometryType::Point][..], 0));
}

#[test]
fn faults_are_refused_with_their_place() {
    let nested = r#"{"type":"GeometryCollection","geometries":["#.repeat(100_000);
    for (text, cause) in [
        (&GEOJSON[..GEOJSON.len() - 2], "cut short"),
        (&format!("var cities = {GEOJSON};"), "found \"var cities =\" before the GeoJSON"),
        (&nested, "levels deep"),
        (r#"{"type":"Point","coordinates":["1","2"]}"#, "expected a number"),
        (r#"{"type":"Topology","objects":{}}"#, "TopoJSON"),
        (r#"{"geometryType":"esriGeometryPoint","features":[]}"#, "Esri JSON"),
        ("<?xml version=\"1.0\"?><osm>", "OSM XML"),
    ] {
        assert_refused(text, cause);
    }
}
