//! Names, GeoKeys and WKT that are unusual, and those that must be refused.

use tilery_geo::{Crs, GeoKeys, Transformer, ground_metres};

fn keys(entries: &[(u16, u16)]) -> GeoKeys {
    let mut directory = vec![1, 1, 0, entries.len() as u16];
    directory.extend(entries.iter().flat_map(|&(key, value)| [key, 0, 1, value]));
    GeoKeys { directory, ..GeoKeys::default() }
}

#[test]
fn codes_are_found_in_every_spelling() {
    for (text, code) in [
        (" epsg:4326\n", 4326),
        ("32633", 32633),
        ("urn:ogc:def:crs:EPSG:6.18:3:3857", 3857),
        ("urn:ogc:def:crs:OGC:1.3:CRS84", 4326),
        ("urn:ogc:def:crs,crs:EPSG::27700,crs:EPSG::5701", 27700),
        ("http://www.opengis.net/def/crs/EPSG/0/2056", 2056),
        ("http://www.opengis.net/gml/srs/epsg.xml#4269", 4269),
        ("EPSG:2193+7839", 2193),
        ("EPSG:7415", 28992),
        ("EPSG:900913", 3857),
        ("+init=epsg:3035 +no_defs", 3035),
        ("+proj=utm +zone=33 +south +datum=WGS84", 32733),
        ("+proj=merc +a=6378137 +b=6378137 +nadgrids=@null +wktext", 3857),
        (r#"COMPD_CS["x",PROJCS["y",AUTHORITY["EPSG","27700"]],VERT_CS["z"]]"#, 27700),
    ] {
        assert_eq!(Crs::parse(text).map(|crs| crs.epsg()), Ok(Some(code)), "{text}");
    }
}

#[test]
fn an_esri_datum_name_brings_the_shift() {
    let prj = r#"GEOGCS["GCS_OSGB_1936",DATUM["D_OSGB_1936",SPHEROID["Airy_1830",6377563.396,
        299.3249646]],PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]"#;
    assert_eq!(Crs::parse(&format!("{prj}\r\n")).unwrap().epsg(), Some(4277));
}

#[test]
fn refusals_name_what_was_found() {
    let deep = format!("{}1{}", "A[".repeat(100_000), "]".repeat(100_000));
    for (text, mention) in [
        ("EPSG:99999", "EPSG:99999"),
        ("EPSG:4978", "EPSG:4978"),
        ("EPSG:2218", "West Orientated"),
        ("ESRI:4326", "ESRI:4326"),
        ("+proj=bonne +lat_1=10", "bonne"),
        ("+proj=longlat +geoc", "geoc"),
        ("+proj=longlat +ellps=airy +nadgrids=ostn.gsb", "ostn.gsb"),
        ("+proj=tmerc +lat_0=91", "lat_0 is 91"),
        ("+proj=utm +zone=61", "1 to 60"),
        (r#"LOCAL_CS["site",UNIT["metre",1]]"#, "LOCAL_CS"),
        (&deep, "nesting"),
    ] {
        let message = Crs::parse(text).unwrap_err().to_string();
        assert!(message.contains(mention), "{message}");
    }
}

#[test]
fn keys_that_name_no_crs_give_none() {
    for entries in [&[][..], &[(1025, 2)], &[(1024, 2)], &[(1024, 1), (3076, 9001)]] {
        assert_eq!(Crs::from_geokeys(&keys(entries)), Ok(None), "{entries:?}");
    }
    assert!(keys(&[(1025, 2)]).pixel_is_point());
    assert!(Crs::from_geokeys(&keys(&[(1024, 1), (3074, 16033)])).is_err(), "no datum is guessed");
}

#[test]
fn other_keys_refine_a_code_as_in_gdal() {
    let code = |entries| Crs::from_geokeys(&keys(entries)).unwrap().unwrap().epsg();
    assert_eq!(code(&[(1024, 1), (2048, 4326), (3072, 32767), (3074, 16033)]), Some(32633));
    assert_eq!(code(&[(1024, 1), (2048, 4230), (3072, 32632)]), Some(23032));
    assert_eq!(code(&[(1024, 1), (2048, 4326), (3072, 3857), (3075, 7)]), Some(3857));
    assert_eq!(code(&[(1024, 1), (3072, 3752)]), Some(3994), "a deprecated code is replaced");
    assert_eq!(code(&[(1024, 1), (3072, 2263), (3076, 9003)]), Some(2263));
    assert_eq!(code(&[(1024, 1), (3072, 32633), (3076, 9002)]), None);
}

#[test]
fn undefined_points_are_none() {
    let world = Crs::wgs84();
    let from = |text| Transformer::new(&Crs::parse(text).unwrap(), &world);
    let to = |text| Transformer::new(&world, &Crs::parse(text).unwrap());
    assert_eq!(to("EPSG:3857").apply(0.0, 90.0), None);
    assert_eq!(to("EPSG:32633").apply(f64::NAN, 0.0), None);
    assert_eq!(to("EPSG:4269").apply(0.0, 91.0), None);
    assert_eq!(to("+proj=geos +h=35785831 +R=6371000").apply(170.0, 0.0), None);
    assert_eq!(from("+proj=geos +h=35785831").apply(5e6, 5e6), None);
    assert_eq!(from("+proj=sinu").apply(1.9e7, 8e6), None);
    assert_eq!(from("+proj=igh").apply(-4.45e6, 7e6), None);
}

#[test]
fn ground_lengths_are_those_of_the_ellipsoid() {
    // A degree at 60° north on WGS 84 is 55,800.0 m along the parallel and 111,412.3 m across it.
    let length = |crs, y, dx, dy| ground_metres(&crs, 0.0, y, dx, dy).unwrap();
    assert!((length(Crs::wgs84(), 60.0, 1e-3, 0.0) - 55.8000).abs() < 1e-3);
    assert!((length(Crs::wgs84(), 60.0, 0.0, -1e-3) - 111.4123).abs() < 1e-3);
    assert!((length(Crs::web_mercator(), 8_399_737.89, 111.319_49, 0.0) - 55.8000).abs() < 1e-3);
    assert!((length(Crs::wgs84(), 90.0, 0.0, 1e-3) - 111.694).abs() < 1e-3);
}
