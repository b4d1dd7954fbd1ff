use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};
use tilery_geo::Crs;
use tilery_vector::GeometryType;

use crate::files::geoparquet;
use crate::support::{assert_asks_for_crs, assert_refused, read, values};

fn described(column: &str, description: &Json) -> Vec<u8> {
    let geo = json!({"primary_column": column, "columns": {column: description}});
    geoparquet(&geo, WriterProperties::default())
}

#[test]
fn wkb_comes_with_flat_and_nested_fields() {
    let table = read(described("shape", &json!({"encoding": "WKB"})));
    assert_eq!(table.shapes.types(), [GeometryType::Point, GeometryType::Null]);
    assert_eq!((table.shapes.points(), table.crs.epsg()), (&[[1.0, 2.0]][..], Some(4326)));
    assert_eq!(values(&table, "name"), json!(["Zürich", null]));
    assert_eq!(values(&table, "seen"), json!([null, "1970-01-02T00:00:00.250Z"]));
    assert_eq!(values(&table, "track"), json!([r#"[{"x":1.0,"y":2.0},{"x":3.0,"y":4.0}]"#, null]));
}

#[test]
fn native_lists_are_geometry() {
    let shapes = read(described("track", &json!({"encoding": "linestring"}))).shapes;
    assert_eq!(shapes.types(), [GeometryType::LineString, GeometryType::Null]);
    assert_eq!(shapes.points(), [[1.0, 2.0], [3.0, 4.0]]);
    assert_refused(described("track", &json!({"encoding": "polygon"})), "does not fit its column");
}

#[test]
fn projjson_needs_no_epsg_code() {
    let with_crs = |crs| described("shape", &json!({"encoding": "WKB", "crs": crs}));
    let foot = json!({"type": "LinearUnit", "name": "foot", "conversion_factor": 0.3048});
    let crs = json!({
        "type": "ProjectedCRS",
        "base_crs": {"datum": {"ellipsoid": {"radius": 6_371_000}}},
        "conversion": {"method": {"name": "Mollweide"}, "parameters": [
            {"name": "Longitude of natural origin", "value": 10, "unit": "degree"},
            {"name": "False easting", "value": 5, "unit": "metre"},
        ]},
        "coordinate_system": {"subtype": "Cartesian", "axis": [
            {"direction": "east", "unit": foot}, {"direction": "north", "unit": foot},
        ]},
        "id": {"authority": "ESRI", "code": 1},
    });
    let wanted = Crs::parse("+proj=moll +lon_0=10 +x_0=5 +R=6371000 +units=ft").unwrap();
    assert_eq!(read(with_crs(crs)).crs, wanted);
    assert_asks_for_crs(with_crs(Json::Null));
    assert_asks_for_crs(with_crs(json!({"type": "EngineeringCRS", "name": "site"})));
}
