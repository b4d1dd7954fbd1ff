use serde_json::json;
use tilery_vector::{GeometryType, ReadOptions, VectorError};

use crate::support::{
    assert_asks_for_crs, assert_noted, assert_refused, assert_same, in_crs, read, read_with, values,
};

const CLEAN: &str = "name,lon,lat,people\nZürich,8.54,47.37,421878\nSão Paulo,-46.6,-23.5,12325\n";

#[test]
fn longitude_and_latitude_make_points() {
    let table = read(CLEAN);
    assert_eq!(table.shapes.points(), [[8.54, 47.37], [-46.6, -23.5]]);
    assert_eq!(values(&table, "name"), json!(["Zürich", "São Paulo"]));
    assert_eq!(values(&table, "people"), json!([421_878, 12_325]));
    assert_eq!((table.crs.epsg(), table.format.name(), table.notes.len()), (Some(4326), "CSV", 0));
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let quoted = format!("\"{}", CLEAN.replace(',', "\", \"").replace('\n', "\"\n\""));
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n,,,\n \n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('-', "−"),
        CLEAN.replace("421878", "\"421,878\""),
        format!("Cities, by size\n\n{CLEAN}"),
        format!("sep=;\n{european}"),
        european.replace("421878", "421.878"),
        quoted.strip_suffix('"').unwrap().to_owned(),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = CLEAN.chars().map(|letter| letter as u8).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, windows]) {
        assert_same(&read(bytes), &read(CLEAN));
    }
}

#[test]
fn coordinates_are_found_under_many_names() {
    for header in ["LAT,LNG", "Latitude (°N),Longitude (°E)", "decimalLatitude,decimalLongitude"]
    {
        assert_eq!(read(format!("{header}\n1,2")).shapes.points(), [[2.0, 1.0]], "{header}");
    }
    assert_eq!(read("stop_lat,stop_lon\n1°30'S,2°15'W").shapes.points(), [[-2.25, -1.5]]);
}

#[test]
fn other_coordinates_need_a_crs() {
    for text in ["X,Y\n1,2", "wkt\nPOINT (1 2)", "lon,lat\n500000,2"] {
        assert_asks_for_crs(text);
        assert_eq!(read_with(text, &in_crs("27700")).unwrap().crs.epsg(), Some(27700));
    }
    assert_eq!(read("geom\nSRID=3857;POINT(1 2)").crs.epsg(), Some(3857));
}

#[test]
fn geometry_is_wkt_or_hexadecimal_wkb() {
    use GeometryType::{GeometryCollection, MultiPoint, Null, Point, Polygon};
    let text = "id,shape\n1, \"MULTIPOINT ZM ((1 2 3 4), (5 6 7 8))\"\n2,polygon empty\n3,\n\
                4,GEOMETRYCOLLECTION(POINT(7 8))\n5,0101000000000000000000F03F0000000000000040";
    let shapes = read_with(text, &in_crs("4326")).unwrap().shapes;
    assert_eq!(shapes.types(), [MultiPoint, Polygon, Null, GeometryCollection, Point]);
    assert_eq!(shapes.points(), [[1.0, 2.0], [5.0, 6.0], [7.0, 8.0], [1.0, 2.0]]);
}

#[test]
fn a_first_geometry_may_be_longer_than_the_sample() {
    let hexadecimal = format!("010200000000400000{}", "0".repeat(32 << 14));
    let wkt = format!("\"LINESTRING ({}0 0)\"", "0.0000000 0.00000000,".repeat((1 << 14) - 1));
    for (header, cell) in [("wkb", &hexadecimal), ("geom", &hexadecimal), ("wkt", &wkt)] {
        let table = read_with(format!("{header}\n{cell}"), &in_crs("4326")).unwrap();
        assert_eq!(table.shapes.points().len(), 1 << 14);
    }
}

#[test]
fn columns_take_the_type_of_all_their_cells() {
    let table = read(
        "lon,lat,zip,open,depth,country,note,note\n\
         1,2,01234,TRUE,1.5,NA,\"a \"\"b\"\",\nc\",\"Big\" Joe\n\
         1,2,56789,false,NA,FR,,5\" nail\u{1b}",
    );
    assert_eq!(values(&table, "zip"), json!(["01234", "56789"]));
    assert_eq!(values(&table, "open"), json!([true, false]));
    assert_eq!(values(&table, "depth"), json!([1.5, null]));
    assert_eq!(values(&table, "country"), json!(["NA", "FR"]));
    assert_eq!(values(&table, "note"), json!(["a \"b\",\nc", null]));
    assert_eq!(values(&table, "note_2"), json!(["\"Big\" Joe", "5\" nail\u{1b}"]));
}

#[test]
fn a_cell_may_hold_geojson() {
    let cell = r#"{"type":"Feature"}"#;
    assert_eq!(values(&read(format!("raw\tlon\tlat\n{cell}\t1\t2")), "raw"), json!([cell]));
}

#[test]
fn what_is_odd_is_kept_and_noted() {
    let table = read(b"Title\nlon,lat,depth,name\n1,2,3,\xe9\n,,4\n1,2,#DIV/0!");
    assert_eq!(values(&table, "depth"), json!(["3", "4", "#DIV/0!"]));
    assert_noted(&table, "skipped 1 row above the header");
    assert_noted(&table, "1 row has no coordinates, first on line 4");
    assert_noted(&table, "line 5, column \"depth\"");
    assert_noted(&table, "names no encoding");
}

#[test]
fn an_encoding_may_be_named() {
    let named = |name: &str| {
        let options = ReadOptions { encoding: Some(name.into()), ..Default::default() };
        read_with(b"lon,lat,name\n1,2,\xcc\xe8\xf0", &options)
    };
    assert_eq!(values(&named("CP1251").unwrap(), "name"), json!(["Мир"]));
    assert_noted(&named("utf8").unwrap(), "replaced");
    assert!(named("klingon").unwrap_err().to_string().contains("\"klingon\""));
}

#[test]
fn an_undeclared_encoding_is_guessed_and_noted() {
    let table = read(b"lon,lat,name\n1,2,\xcc\xee\xf1\xea\xe2\xe0");
    assert_eq!(values(&table, "name"), json!(["Москва"]));
    assert_noted(&table, "read as windows-1251");
}

#[test]
fn utf16_without_a_byte_order_mark_must_be_declared() {
    let bytes: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read_with(&bytes, &ReadOptions::default()).unwrap_err(), VectorError::Unrecognised);
    let options = ReadOptions { encoding: Some("utf-16be".into()), ..Default::default() };
    for bytes in [crate::files::zip(&[("a.csv", &bytes), ("notes.csv", b"none")]), bytes] {
        assert_same(&read_with(bytes, &options).unwrap(), &read(CLEAN));
    }
}

#[test]
fn ambiguity_is_refused_with_its_line() {
    for (text, cause) in [
        ("lon,lat\nabout 3,4", "line 2, column \"lon\": found \"about 3\""),
        ("lon,lat\r\n1,5,2,5", "line 2: found \"2\" past the header"),
        ("lon;lat;people\n1;2;1.234", "decimal mark or a thousands separator"),
        ("name,lon,lat\n\"Al,1,2\n\"Bo,3,4", "line 2: a quote is opened"),
        ("from_lon,from_lat,to_lon,to_lat\n1,2,3,4", "several pairs"),
        ("town,people\nBern,1\nChur,2", "the columns \"town\", \"people\""),
        ("wkt\n\"LINESTRING (0 0, 1\"", "line 2, column \"wkt\": the geometry ends"),
        ("\u{feff}\r\n", "the file is empty"),
    ] {
        assert_refused(text, cause);
    }
}

#[test]
fn totals_and_a_second_srid_are_bad_rows() {
    let totals = read("name,lon,lat\nAl,1,2\nBo,3,4\nTotal,4,6");
    assert_eq!((totals.shapes.len(), totals.shapes.points().len()), (3, 2));
    assert_noted(&totals, "line 4 is kept without geometry: found a row of totals");
    assert_eq!(read("name,lon,lat\nShell,1,2\nEsso,3,4\nTotal,5,6").shapes.points().len(), 3);
    assert_noted(&read("geom\nSRID=3857;POINT(1 2)\nSRID=4326;POINT(1 2)"), "4326 after 3857");
}

#[test]
fn prose_and_other_formats_are_not_tables() {
    for bytes in [&b"Dear Sir, hello.\n"[..], b"II*\0lon,lat\n1,2\n3,4\n5,6\n7,8\n9,0\n"] {
        assert_eq!(read_with(bytes, &in_crs("4326")).unwrap_err(), VectorError::Unrecognised);
    }
}
