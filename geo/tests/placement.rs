//! Extents, footprints and pixels of rasters in awkward places.

use tilery_geo::{Affine, Bounds, Crs, GeoError, Placement, TileGrid, Transformer};

const SIDE: u32 = 100;
const GOES: &str = "+proj=geos +lon_0=-75 +h=35786023 +sweep=x +ellps=GRS80";
const MODIS: &str = "+proj=sinu +R=6371007.181";

fn try_placement(crs: &str, [west, south, east, north]: [f64; 4]) -> Result<Placement, GeoError> {
    let transform = Affine::north_up(Bounds { west, south, east, north }, SIDE, SIDE);
    Placement::new(Crs::parse(crs)?, transform, SIDE, SIDE)
}

fn placement(crs: &str, bounds: [f64; 4]) -> Placement {
    try_placement(crs, bounds).expect(crs)
}

fn awkward() -> Vec<Placement> {
    let mut rasters = [
        ("EPSG:32633", [4e5, 5e6, 6e5, 5.2e6]),
        ("EPSG:32660", [5.7e5, 5.6e6, 8.1e5, 5.85e6]),
        ("EPSG:32633", [-5e5, 9e6, 1.5e6, 1.1e7]),
        ("EPSG:4326", [0.0, -90.0, 360.0, 90.0]),
        ("EPSG:4326", [-180.5, 90.5, 179.5, -90.5]),
        ("EPSG:4326", [170.0, -20.0, 200.0, 10.0]),
        ("EPSG:4326", [-180.0, 60.0, 180.0, 90.0]),
        ("EPSG:4230", [-180.0, -90.0, 180.0, 90.0]),
        ("EPSG:4807", [-5.0, 46.0, 7.0, 57.0]),
        ("EPSG:3857", [1.9e7, -1e6, 2.2e7, 2e6]),
        ("EPSG:3832", [-2e7, -8e6, 2e7, 8e6]),
        ("EPSG:6933", [-1.74e7, -7.4e6, 1.74e7, 7.4e6]),
        ("EPSG:3413", [-3.8e6, -5.3e6, 3.7e6, 5.8e6]),
        ("EPSG:3031", [-1e6, -2e6, 1e6, -1e3]),
        ("EPSG:6931", [-9e6, -9e6, 9e6, 9e6]),
        ("EPSG:6931", [-1.3e7, -1.3e7, 1.3e7, 1.3e7]),
        ("EPSG:3035", [1e6, 1e6, 7e6, 6e6]),
        ("EPSG:3338", [-2.2e6, 3e5, 1.5e6, 2.4e6]),
        ("EPSG:3978", [-3e6, -1e6, 3e6, 6e6]),
        ("EPSG:5514", [-9.1e5, -1.3e6, -1.6e5, -9e5]),
        ("EPSG:2065", [9e5, 1.6e5, 1.3e6, 9.1e5]),
        ("EPSG:2056", [2.48e6, 1.07e6, 2.84e6, 1.3e6]),
        ("EPSG:28992", [0.0, 3e5, 3e5, 6.3e5]),
        ("EPSG:27200", [2e6, 5.3e6, 3e6, 6.8e6]),
        ("EPSG:3068", [0.0, 0.0, 6e4, 4e4]),
        ("EPSG:8441", [0.0, 0.0, 9e5, 1.6e6]),
        ("EPSG:5880", [2.8e6, 6.2e6, 7.2e6, 1.06e7]),
        ("EPSG:8857", [-1.8e7, -9e6, 1.8e7, 9e6]),
        (GOES, [-5.435e6, -5.435e6, 5.435e6, 5.435e6]),
        (GOES, [-3.63e6, 1.58e6, 1.38e6, 4.59e6]),
        ("+proj=geos +lon_0=140.7 +h=35785863 +R=6371000", [-5.5e6, -5.5e6, 5.5e6, 5.5e6]),
        ("+proj=ortho +lat_0=40 +lon_0=100", [-7e6, -7e6, 7e6, 7e6]),
        ("+proj=aeqd +lat_0=40 +lon_0=100", [-1.2e7, -3e6, 1.2e7, 3e6]),
        (MODIS, [-1.112e7, 5.56e6, -1.0e7, 6.672e6]),
        (MODIS, [-1.112e6, 8.895e6, 0.0, 1.000_755e7]),
        ("+proj=igh", [-2.004e7, -8.7e6, 2.004e7, 8.7e6]),
        ("+proj=igh", [-9e6, 5e6, 0.0, 7e6]),
        ("+proj=moll +lon_0=150", [-1.81e7, -9.1e6, 1.81e7, 9.1e6]),
        ("+proj=robin", [-1.71e7, -8.7e6, 1.71e7, 8.7e6]),
        ("+proj=eck4", [-1.7e7, -8.5e6, 1.7e7, 8.5e6]),
        ("+proj=wintri +lat_1=50", [-1.7e7, -1.01e7, 1.7e7, 1.01e7]),
    ]
    .map(|(crs, bounds)| placement(crs, bounds))
    .to_vec();
    let rotated = Affine { a: 0.2, b: 0.1, c: 165.0, d: 0.1, e: -0.2, f: 70.0 };
    rasters.extend(Placement::new(Crs::wgs84(), rotated, SIDE, SIDE));
    rasters
}

fn sample_grid(steps: u32) -> impl Iterator<Item = (f64, f64)> {
    let share = move |index| (f64::from(index) + 0.001) / (f64::from(steps) + 0.002);
    (0..=steps).flat_map(move |row| (0..=steps).map(move |col| (share(col), share(row))))
}

fn contains(bounds: &Bounds, (x, y): (f64, f64)) -> bool {
    (bounds.west..=bounds.east).contains(&x) && (bounds.south..=bounds.north).contains(&y)
}

fn in_image((col, row): (f64, f64)) -> bool {
    (0.0..f64::from(SIDE)).contains(&col) && (0.0..f64::from(SIDE)).contains(&row)
}

/// Sample points over the whole world and over the image.
fn sample_points(raster: &Placement) -> Vec<(f64, f64)> {
    let to_degrees = Transformer::new(raster.crs(), &Crs::wgs84());
    let on_image = sample_grid(70).filter_map(|(u, v)| {
        let (x, y) = raster.transform().apply(u * f64::from(SIDE), v * f64::from(SIDE));
        to_degrees.apply(x, y).map(|(lon, lat)| ((lon + 180.0).rem_euclid(360.0) - 180.0, lat))
    });
    on_image.chain(sample_grid(110).map(|(u, v)| (360.0 * u - 180.0, 180.0 * v - 90.0))).collect()
}

#[test]
fn footprints_contain_every_point_whose_pixel_is_in_the_image() {
    let targets = [3857, 4326, 3395, 5041, 5042, 3035, 3832, 27700, 4230, 8857];
    for raster in awkward() {
        let sample_points = sample_points(&raster);
        for target in targets.map(|code| Crs::from_epsg(code).unwrap()) {
            let (view, to_target) =
                (raster.view(&target), Transformer::new(&Crs::wgs84(), &target));
            for point in sample_points.iter().filter_map(|&(lon, lat)| to_target.apply(lon, lat)) {
                assert!(
                    !view.pixel(point.0, point.1).is_some_and(in_image)
                        || view.footprint().iter().any(|bounds| contains(bounds, point)),
                    "{point:?} of {target:?} is outside {:?} of {:?} {:?}",
                    view.footprint(),
                    raster.crs(),
                    raster.transform()
                );
            }
        }
    }
}

#[test]
fn no_far_point_is_folded_onto_the_image() {
    for raster in awkward() {
        let (view, back) =
            (raster.view(&Crs::wgs84()), Transformer::new(raster.crs(), &Crs::wgs84()));
        let mut seen = 0;
        for (lon, lat) in sample_points(&raster).into_iter().filter(|point| point.1.abs() < 89.0) {
            let Some((col, row)) = view.pixel(lon, lat).filter(|&pixel| in_image(pixel)) else {
                continue;
            };
            let (x, y) = raster.transform().apply(col, row);
            let miss = back.apply(x, y).map_or(f64::INFINITY, |actual| {
                ((actual.0 - lon + 180.0).rem_euclid(360.0) - 180.0).hypot(actual.1 - lat)
            });
            assert!(miss < 0.1, "{lon}, {lat} lands {miss} degrees away in {:?}", raster.crs());
            seen += 1;
        }
        assert!(seen > 1000, "{:?} shows only {seen} places", raster.crs());
    }
}

#[test]
fn extents_in_degrees_are_within_the_world() {
    for (crs, bounds, expected) in [
        ("EPSG:4326", [0.0, -90.0, 360.0, 90.0], [-180.0, -90.0, 180.0, 90.0]),
        ("EPSG:4326", [-180.000_01, 90.1, -10.0, -90.1], [-180.0, -90.0, -10.0, 90.0]),
        ("EPSG:4326", [170.0, 0.0, 200.0, 10.0], [170.0, 0.0, -160.0, 10.0]),
        ("EPSG:4326", [180.0, 0.0, 200.0, 10.0], [-180.0, 0.0, -160.0, 10.0]),
        // These three are from PROJ, along 1,000 points of each edge.
        (
            "EPSG:32660",
            [5.7e5, 5.6e6, 8.1e5, 5.85e6],
            [177.988_02, 50.469_88, -178.410_03, 52.795_26],
        ),
        ("EPSG:32633", [4e5, 5e6, 6.3e5, 5.2e6], [13.685_97, 45.141_51, 16.708_08, 46.953_53]),
        ("EPSG:3413", [-3.8e6, -5.3e6, 3.7e6, 5.8e6], [-180.0, 31.468_73, 180.0, 90.0]),
    ] {
        let Bounds { west, south, east, north } = placement(crs, bounds).degrees();
        let actual = [west, south, east, north];
        assert!(
            actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5),
            "{crs}: {actual:?}"
        );
    }
}

#[test]
fn an_ordinary_scene_has_one_tight_box_and_one_across_the_antimeridian_has_two() {
    let scene = placement("EPSG:32633", [4e5, 5e6, 6e5, 5.2e6]);
    for grid in TileGrid::standard() {
        let (view, to_grid) = (scene.view(grid.crs()), Transformer::new(scene.crs(), grid.crs()));
        let corners = [(4e5, 5e6), (6e5, 5e6), (4e5, 5.2e6), (6e5, 5.2e6)];
        let xs = corners.map(|(x, y)| to_grid.apply(x, y).unwrap().0);
        let width =
            xs.into_iter().fold(f64::MIN, f64::max) - xs.into_iter().fold(f64::MAX, f64::min);
        assert!(matches!(view.footprint(), [only] if only.east - only.west < 1.02 * width));
    }
    let across = placement("EPSG:32660", [5.7e5, 5.6e6, 8.1e5, 5.85e6]);
    assert_eq!(across.view(&Crs::web_mercator()).footprint().len(), 2);
}

#[test]
fn longitudes_wrap_to_the_raster_but_the_world_keeps_both_edges() {
    let column = |crs, bounds, lon| {
        placement(crs, bounds).view(&Crs::wgs84()).pixel(lon, 0.0).map(|(col, _)| col.round())
    };
    assert_eq!(column("EPSG:4326", [0.0, -90.0, 360.0, 90.0], -90.0), Some(75.0));
    assert_eq!(column("EPSG:4326", [-180.0, -90.0, 180.0, 90.0], 180.0), Some(100.0));
    assert_eq!(column("EPSG:4326", [-180.0, -90.0, 180.0, 90.0], -180.0), Some(0.0));
    assert_eq!(column("EPSG:3857", [1.9e7, -1e6, 2.2e7, 2e6], -175.0), Some(53.0));
}

#[test]
fn density_ignores_what_mercator_cannot_show() {
    let density = |bounds| placement("EPSG:4326", bounds).view(&Crs::web_mercator()).density();
    let metres_per_pixel = 1.0 / density([0.0, -0.5, 2.0, 0.5]).unwrap();
    assert!((metres_per_pixel - 2226.39).abs() < 0.01, "the coarser axis counts");
    let at_limit = 0.07 * 111_319.5 / 85.06_f64.to_radians().cos();
    assert!(1.0 / density([0.0, 83.0, 1.0, 90.0]).unwrap() < at_limit);
    assert_eq!(density([0.0, 86.0, 1.0, 90.0]), None);
}

#[test]
fn rasters_that_are_nowhere_are_refused() {
    let europa = try_placement("+proj=eqc +R=1560800", [0.0, 0.0, 1.0, 1.0]);
    assert_eq!(europa.unwrap_err(), GeoError::NotOnEarth(1_560_800.0));
    for (crs, bounds) in [
        ("EPSG:4326", [0.0, 0.0, 0.0, 1.0]),
        ("EPSG:4326", [0.0, 0.0, f64::NAN, 1.0]),
        ("EPSG:4326", [4e5, 5e6, 6e5, 5.2e6]),
        (GOES, [5e6, 5e6, 6e6, 6e6]),
    ] {
        assert!(
            matches!(try_placement(crs, bounds), Err(GeoError::InvalidPlacement(_))),
            "{bounds:?}"
        );
    }
}
