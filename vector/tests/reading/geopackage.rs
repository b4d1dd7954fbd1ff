use serde_json::json;
use tilery_vector::GeometryType;

use crate::files::geopackage;
use crate::support::{assert_asks_for_crs, assert_refused, of_table, read, read_with, values};

#[test]
fn rows_come_in_the_order_of_their_keys() {
    let table = read(geopackage(""));
    assert_eq!(table.shapes.types(), [GeometryType::Point, GeometryType::Null]);
    assert_eq!((table.shapes.points(), table.crs.epsg()), (&[[1.0, 2.0]][..], Some(3857)));
    let fields: Vec<_> = table.fields.iter().map(|field| values(&table, &field.name)).collect();
    assert_eq!(json!(fields), json!([["Zürich", null], [true, false], [2.0, null]]));
}

#[test]
fn a_view_is_a_table() {
    let bytes = geopackage(
        "CREATE VIEW open AS SELECT geom, name FROM places WHERE open;
         INSERT INTO gpkg_geometry_columns VALUES ('open', 'geom', 7);",
    );
    assert_refused(&bytes, "2 tables: \"places\", \"open\"");
    assert_eq!(values(&read_with(bytes, &of_table("OPEN")).unwrap(), "name"), json!(["Zürich"]));
}

#[test]
fn faults_are_named() {
    let endless = "DROP TABLE places;
        CREATE VIEW places AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
        SELECT NULL AS geom FROM n WHERE i < 0;";
    for (changes, cause) in [
        (endless, "a view takes too long"),
        ("DROP TABLE gpkg_contents;", "not a GeoPackage"),
        ("DELETE FROM gpkg_geometry_columns;", "no table with geometry"),
        ("UPDATE places SET geom = 'POINT (1 2)' WHERE fid = 1;", "row 1: found a geometry"),
    ] {
        assert_refused(geopackage(changes), cause);
    }
    assert_asks_for_crs(geopackage("UPDATE gpkg_geometry_columns SET srs_id = 0;"));
}
