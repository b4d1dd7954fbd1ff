use std::fs;

use serde_json::json;
use tilery_vector::{PathKind, ReadOptions, Table, companion_files};

use crate::files::{ESRI_UTM_33, dbf, shp_and_shx, square, zip};
use crate::support::{assert_asks_for_crs, assert_noted, assert_refused, read, values};

/// Some squares with a .prj, and further sidecar files.
fn zipped(count: usize, sidecars: &[(&str, &[u8])]) -> Vec<u8> {
    let [shp, _] = shp_and_shx(&vec![vec![square(0.0, 1.0)]; count]);
    zip(&[&[("a.shp", &shp[..]), ("a.prj", ESRI_UTM_33.as_bytes())], sidecars].concat())
}

#[test]
fn fields_keep_their_types_and_deleted_rows_are_noted() {
    let fields = [("n", b'N', 3, 0), ("r", b'N', 4, 1), ("b", b'L', 1, 0), ("d", b'D', 8, 0)];
    let rows = dbf(0, &fields, &[b"  12 1.5T20200131", b"*  9", b" ***    ?00000000"]);
    let table = read(zipped(3, &[("a.dbf", &rows)]));
    assert_eq!(
        json!(["n", "r", "b", "d"].map(|name| values(&table, name))),
        json!([[12, null], [1.5, null], [true, null], ["2020-01-31", null]])
    );
    assert_eq!(table.crs.epsg(), Some(32633));
    assert_noted(&table, "1 record marked as deleted");
    assert_noted(&read(zipped(4, &[("a.dbf", &rows)])), "4 shapes but the .dbf 3 rows");
    assert_noted(&read(zipped(1, &[])), "no .dbf");
}

#[test]
fn the_encoding_comes_from_the_cpg_then_the_header_then_the_bytes() {
    for (cpg, driver, row, text, notes) in [
        (Some("ANSI 1251\r\n"), 0x03, &b" \xcc\xe8\xf0"[..], "Мир", 0),
        (Some("88592"), 0, b" \xa3\xf3d\xbc", "Łódź", 0),
        (Some("SJIS"), 0, b" \x93\x8c\x8b\x9e", "東京", 0),
        (None, 0x26, b" \x8c\xa8\xe0", "Мир", 0),
        (None, 0x57, " Zürich".as_bytes(), "Zürich", 0),
        (None, 0, b" Z\xfcrich", "Zürich", 1),
        (Some("UTF-8"), 0, b" Z\xfcrich", "Z\u{fffd}rich", 1),
    ] {
        let rows = dbf(driver, &[("name", b'C', 9, 0)], &[row]);
        let mut sidecars = vec![("a.dbf", &rows[..])];
        sidecars.extend(cpg.map(|cpg| ("a.cpg", cpg.as_bytes())));
        let table = read(zipped(1, &sidecars));
        assert_eq!((values(&table, "name"), table.notes.len()), (json!([text]), notes));
    }
}

#[test]
fn a_string_that_is_cut_inside_a_character_does_not_spoil_the_guess() {
    let rows = dbf(0, &[("name", b'C', 9, 0)], &[" Мир".as_bytes(), &" Москва".as_bytes()[..10]]);
    let table = read(zipped(2, &[("a.dbf", &rows)]));
    assert_eq!(values(&table, "name"), json!(["Мир", "Моск\u{fffd}"]));
}

#[test]
fn a_hole_goes_to_the_smallest_exterior_ring_around_it() {
    let hole = |low, high| square(low, high).into_iter().rev().collect();
    let rings = vec![hole(4.0, 5.0), square(0.0, 9.0), square(3.0, 6.0), hole(1.0, 8.0)];
    let [shp, _] = shp_and_shx(&[rings]);
    let table = read(zip(&[("a.shp", &shp), ("a.prj", ESRI_UTM_33.as_bytes())]));
    let paths: Vec<_> = table.shapes.paths(0).map(|(kind, ring)| (kind, ring[0][0])).collect();
    let (shell, hole) = (PathKind::Shell, PathKind::Hole);
    assert_eq!(paths, [(shell, 0.0), (hole, 1.0), (shell, 3.0), (hole, 4.0)]);
}

#[test]
fn the_index_orders_the_records() {
    let [shp, mut shx] = shp_and_shx(&[vec![square(0.0, 1.0)], vec![square(2.0, 3.0)]]);
    shx[100..].rotate_left(8);
    let table = read(zip(&[("a.shp", &shp), ("a.shx", &shx), ("a.prj", ESRI_UTM_33.as_bytes())]));
    assert_eq!(table.shapes.points()[0], [2.0, 2.0]);
}

#[test]
fn sidecar_files_in_place_are_read_in_any_case_and_only_when_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let [shp, prj] = ["Roads.SHP", "roads.Prj"].map(|name| folder.path().join(name));
    fs::write(&shp, &shp_and_shx(&[vec![square(0.0, 1.0)]])[0]).unwrap();
    fs::write(&prj, format!("\u{feff}{ESRI_UTM_33}")).unwrap();
    assert_eq!(companion_files(&shp), [prj]);
    let read = |sidecars| Table::read(&shp, &ReadOptions { sidecars, ..Default::default() });
    assert_eq!(read(true).unwrap().crs.epsg(), Some(32633));
    assert!(read(false).unwrap_err().to_string().contains("no .prj"));
}

#[test]
fn lone_and_cut_parts_are_named() {
    let [shp, shx] = shp_and_shx(&[vec![square(0.0, 1.0)]]);
    let rows = dbf(0, &[("name", b'C', 9, 0)], &[b" a"]);
    assert_asks_for_crs(&shp);
    assert_refused(shx, "a Shapefile's .shx");
    assert_refused(&rows, "a Shapefile's .dbf");
    assert_refused(&shp[..shp.len() - 1], "shape 1: the data ends");
    assert_refused(zipped(1, &[("a.dbf", &rows[..rows.len() - 1])]), "the .dbf: the data ends");
}
