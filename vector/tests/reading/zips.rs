use std::fs;

use tilery_config::Limits;
use tilery_vector::table_names;

use crate::files::{ESRI_UTM_33, GEOJSON, dbf, geopackage, shp_and_shx, square, zip};
use crate::support::{assert_refused, assert_same, of_table, read, read_with};

#[test]
fn folders_litter_and_letter_case_change_nothing() {
    let [shp, _] = shp_and_shx(&[vec![square(0.0, 1.0)]]);
    let (rows, prj) = (dbf(0, &[("name", b'C', 9, 0)], &[b" a"]), ESRI_UTM_33.as_bytes());
    let table = read(zip(&[
        ("__MACOSX/Données/._Roads.SHP", b"\0\x05\x16\x07"),
        ("Données/.DS_Store", b"\0"),
        ("Données/Roads.SHP", &shp),
        ("Données\\roads.Dbf", &rows),
        ("Données/ROADS.PRJ", prj),
        ("Données/fields.csv", b"field,meaning\nname,what it is called"),
        ("metadata.json", br#"{"licence":"CC0"}"#),
    ]));
    assert_same(&table, &read(zip(&[("a.shp", &shp), ("a.dbf", &rows), ("a.prj", prj)])));
    assert_eq!((table.name, table.crs.epsg()), (None, Some(32633)));
}

#[test]
fn one_of_several_datasets_is_picked_by_name() {
    let bytes = zip(&[
        ("old/towns.geojson", GEOJSON.as_bytes()),
        ("new/towns.geojson", GEOJSON.as_bytes()),
        ("wells.csv", b"x,y\n1,2"),
        ("wells.prj", ESRI_UTM_33.as_bytes()),
        ("all.gpkg", &geopackage("")),
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &bytes).unwrap();
    let names = table_names(file.path(), &Limits::default()).unwrap();
    assert_eq!(names, ["old/towns.geojson", "new/towns.geojson", "wells", "places"]);
    for (name, code) in names.iter().zip([4326, 4326, 32633, 3857]) {
        let table = read_with(&bytes, &of_table(name)).unwrap();
        assert_eq!((table.name.as_ref(), table.crs.epsg()), (Some(name), Some(code)));
    }
    assert_refused(&bytes, "pick one with ?table=");
    let unknown = read_with(&bytes, &of_table("roads")).unwrap_err();
    assert!(unknown.to_string().contains("no table \"roads\""));
}

#[test]
fn zips_without_data_say_what_they_hold() {
    let whole = zip(&[("a.geojson", GEOJSON.as_bytes())]);
    assert_refused(zip(&[("a.dbf", b""), ("a.prj", b"")]), "holds \"a.dbf\", \"a.prj\"");
    assert_refused(zip(&[("[Content_Types].xml", b"")]), "save the sheet as CSV");
    assert_refused(zip(&[("inner.zip", &whole)]), "a zip inside a zip");
    assert_refused(&whole[..whole.len() / 2], "cannot be unpacked");
}
