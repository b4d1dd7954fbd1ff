//! The built-in tile matrix sets, and those read from OGC JSON.

use serde_json::{Value, json};
use tilery_geo::{Bounds, GeoError, TileGrid};

/// A tile matrix set of one level, with `set` and `matrix` merged into a valid definition.
fn custom(set: &Value, matrix: &Value) -> Result<TileGrid, GeoError> {
    let merged = |mut base: Value, changes: &Value| {
        for (name, value) in changes.as_object().into_iter().flatten() {
            base[name] = value.clone();
        }
        base
    };
    let valid = json!({"cellSize": 1, "pointOfOrigin": [1000, 2000], "tileWidth": 512,
        "tileHeight": 256, "matrixWidth": 3, "matrixHeight": 2});
    let whole = json!({"id": "Own", "crs": "EPSG:2056", "tileMatrices": [merged(valid, matrix)]});
    TileGrid::from_ogc_json(&merged(whole, set).to_string())
}

#[test]
fn standard_tiles_are_where_morecantile_puts_them() {
    // West, south, east and north of tile 5/19/11 in morecantile 7.1.0.
    let cases = [
        ("WebMercatorQuad", [3_757_032.814, 5_009_377.086, 5_009_377.086, 6_261_721.357]),
        ("WorldCRS84Quad", [-73.125, 22.5, -67.5, 28.125]),
        ("WGS1984Quad", [-73.125, 22.5, -67.5, 28.125]),
        ("WorldMercatorWGS84Quad", [3_757_032.814, 5_009_377.086, 5_009_377.086, 6_261_721.357]),
        ("UPSArcticWGS84Quad", [5_082_642.377, 6_110_189.838, 6_110_189.836, 7_137_737.298]),
        ("UPSAntarcticWGS84Quad", [5_082_642.377, 6_110_189.838, 6_110_189.836, 7_137_737.298]),
        ("EuropeanETRS89_LAEAQuad", [4_671_875.0, 3_812_500.0, 4_812_500.0, 3_953_125.0]),
    ];
    assert_eq!(TileGrid::standard().len(), cases.len());
    for (grid, (id, expected)) in TileGrid::standard().iter().zip(cases) {
        let tile = grid.tile_bounds(5, 19, 11).unwrap();
        let actual = [tile.west, tile.south, tile.east, tile.north];
        let tolerance = (tile.east - tile.west) * 1e-7;
        assert_eq!(grid.id(), id);
        assert!(
            actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance),
            "{id}: {actual:?}"
        );
        assert_eq!(grid.tile_at(5, tile.centre().0, tile.centre().1), Some((19, 11)));
        assert!(grid.max_zoom() >= 24);
    }
}

#[test]
fn a_grid_ends_at_its_last_tile_and_level() {
    let [web, degrees, ..] = TileGrid::standard() else { unreachable!() };
    assert_eq!(web.matrix_size(30), Some((1 << 30, 1 << 30)));
    assert_eq!((web.tile_size(31), web.tile_bounds(1, 2, 0)), (None, None));
    assert_eq!(degrees.tile_at(1, 180.0, -90.0), Some((3, 1)));
    assert_eq!((degrees.tile_at(1, 181.0, 0.0), degrees.tile_at(1, f64::NAN, 0.0)), (None, None));
    assert_eq!([1e9, 111_000.0, 110_000.0, 0.0].map(|size| web.zoom_for(size)), [0, 0, 1, 30]);
}

#[test]
fn the_origin_follows_the_axis_order_and_the_corner() {
    for (set, west) in [
        (json!({}), 1000.0),
        (json!({"crs": {"uri": "http://www.opengis.net/def/crs/EPSG/0/3035"}}), 2000.0),
        (json!({"crs": "EPSG:3035", "orderedAxes": ["X", "Y"]}), 1000.0),
        (json!({"crs": "EPSG:2180", "orderedAxes": ["X", "Y"]}), 2000.0),
        (json!({"crs": {"wkt": {"id": {"authority": "EPSG", "code": 4326}}}}), 2000.0),
        (json!({"crs": "EPSG:4326", "orderedAxes": ["Lon", "Lat"]}), 1000.0),
        (json!({"crs": "urn:ogc:def:crs:OGC:1.3:CRS84"}), 1000.0),
    ] {
        assert_eq!(
            custom(&set, &json!({})).unwrap().tile_bounds(0, 0, 0).unwrap().west,
            west,
            "{set}"
        );
    }
    let rising = custom(&json!({}), &json!({"cornerOfOrigin": "bottomLeft"})).unwrap();
    let expected = Bounds { west: 2024.0, south: 2256.0, east: 2536.0, north: 2512.0 };
    assert_eq!(rising.tile_bounds(0, 2, 1), Some(expected));
    assert_eq!(rising.tile_at(0, 2100.0, 2300.0), Some((2, 1)));
}

#[test]
fn version_1_gives_scales_in_place_of_cell_sizes() {
    let text = r#"{"identifier": "Old", "supportedCRS": "urn:ogc:def:crs:EPSG::4326", "tileMatrix":
        [{"scaleDenominator": 279541132.0143588, "topLeftCorner": [90, -180], "tileWidth": 256,
          "tileHeight": 256, "matrixWidth": 2, "matrixHeight": 1}]}"#;
    let tile = TileGrid::from_ogc_json(text).unwrap().tile_bounds(0, 1, 0).unwrap();
    assert!((tile.east - 180.0).abs() < 1e-9 && (tile.south + 90.0).abs() < 1e-9, "{tile:?}");
}

#[test]
fn refusals_name_the_fault() {
    for (set, matrix, mention) in [
        (json!({}), json!({"variableMatrixWidths": [{"coalesce": 2}]}), "variableMatrixWidths"),
        (json!({}), json!({"tileWidth": 2048}), "2048"),
        (json!({}), json!({"matrixHeight": 0}), "matrixHeight"),
        (json!({}), json!({"cellSize": -1}), "cellSize"),
        (json!({"tileMatrices": []}), json!({}), "0 matrices"),
        (json!({"id": "a/b"}), json!({}), "a/b"),
    ] {
        let message = custom(&set, &matrix).unwrap_err().to_string();
        assert!(message.contains(mention), "{message}");
    }
}
