use std::sync::Arc;

use tilery_vector::{GeometryType, PathKind, Point, degree_bounds, to_degrees};

use crate::support::*;

fn line_xs(longitudes: &[f64]) -> Vec<f64> {
    let points: Vec<Point> = longitudes.iter().map(|&x| [x, 10.0]).collect();
    xs(&projected(&line(&points), "4326", "4326"))
}

fn ring_area(ring: Vec<Point>) -> f64 {
    area(&projected(&polygon(&[ring]), "4326", "4326"), 0)
}

#[test]
fn lines_go_the_short_way_unless_they_start_on_the_border() {
    assert_eq!(line_xs(&[160.0, -170.0]), [160.0, 190.0]);
    assert_eq!(line_xs(&[170.0, -100.0]), [-190.0, -100.0]);
    assert_eq!(line_xs(&[-180.0, 180.0]), [-180.0, 180.0]);
    assert_eq!(line_xs(&[-180.0, 90.0]), [-180.0, 90.0]);
    assert_eq!(line_xs(&[170.0, 180.0, -175.0]), [170.0, 180.0, 185.0]);
    assert_eq!(line_xs(&[160.0, 180.0, -180.0, -170.0]), [160.0, 180.0, 180.0, 190.0]);
    assert_eq!(line_xs(&[170.0, 180.0, 180.0, -180.0]), [170.0, 180.0, 180.0, 180.0]);
}

#[test]
fn rings_go_the_short_way_only_for_great_jumps() {
    assert_eq!(ring_area(rectangle(170.0, 0.0, -170.0, 10.0)), 200.0);
    assert_eq!(ring_area(rectangle(-120.0, 0.0, 120.0, 10.0)), 2400.0);
    assert_eq!(ring_area(rectangle(-179.0, -60.0, 179.0, 60.0)), 358.0 * 120.0);
    assert_eq!(ring_area(rectangle(-180.0, -10.0, 180.0, 10.0)), 7200.0);
    assert_eq!(ring_area(rectangle(0.0, -10.0, 360.0, 10.0)), 7200.0);
    assert_eq!(ring_area(vec![[170.0, 0.0], [-170.0, 0.0], [-100.0, 10.0], [100.0, 10.0]]), 900.0);
    // Tall, but not a rectangle.
    assert_eq!(ring_area(vec![[175.0, -60.0], [-170.0, 0.0], [175.0, 60.0]]), 900.0);
}

#[test]
fn points_come_home_and_the_border_keeps_its_sides() {
    let points = [180.0, -180.0, 270.0, -200.0, 725.0].map(|x| [x, 0.0]).to_vec();
    let moved = projected(&layer([vec![(PathKind::Points, points)]]), "4326", "4326");
    assert_eq!(xs(&moved), [180.0, -180.0, -90.0, 160.0, 5.0]);
}

#[test]
fn holes_go_with_their_shell() {
    let rings = [rectangle(160.0, 0.0, -170.0, 10.0), rectangle(-178.0, 2.0, -175.0, 4.0)];
    let moved = projected(&polygon(&rings), "4326", "4326");
    assert_eq!(xs(&moved), [160.0, 190.0, 190.0, 160.0, 160.0, 182.0, 185.0, 185.0, 182.0, 182.0]);
}

#[test]
fn a_hole_across_the_border_cuts_both_ends_of_a_world_box() {
    let rings = [rectangle(-180.0, -50.0, 180.0, 50.0), rectangle(170.0, 0.0, -170.0, 10.0)];
    let cut = projected(&polygon(&rings), "4326", "4326");
    assert_eq!(area(&cut, 0), 36_000.0 - 200.0);
    assert_eq!(cut.path_kinds(), [PathKind::Shell]);
}

#[test]
fn cylinders_convert_vertex_for_vertex() {
    for ring in [rectangle(-180.0, -80.0, 180.0, 60.0), rectangle(200.0, 5.0, 300.0, 70.0)] {
        let shapes = polygon(&[ring]);
        for to in ["3857", "3395"] {
            let wanted: Vec<_> = shapes.points().iter().map(|&at| image(at, "4326", to)).collect();
            assert_eq!(projected(&shapes, "4326", to).points(), wanted);
        }
    }
}

#[test]
fn what_does_not_change_is_shared() {
    let shapes = polygon(&[rectangle(-180.0, -90.0, 180.0, 90.0)]);
    for crs in ["4326", "3857", "32633"] {
        assert!(Arc::ptr_eq(&projected(&shapes, crs, crs), &shapes));
    }
    assert!(Arc::ptr_eq(&to_degrees(&shapes, &crs("4326")), &shapes));
}

#[test]
fn projected_edges_are_followed() {
    let width = |ring: Vec<Point>, from: &str| {
        let ring = ring.iter().map(|&corner| image(corner, "4326", from)).collect();
        let bounds = degree_bounds(&projected(&polygon(&[ring]), from, "4326")).unwrap();
        [bounds.west, bounds.east].map(f64::round)
    };
    assert_eq!(width(rectangle(-170.0, 0.0, 170.0, 10.0), "3857"), [-180.0, 180.0]);
    assert_eq!(width(rectangle(-130.0, 0.0, 130.0, 1.0), "+proj=sinu +R=6371000"), [-130.0, 130.0]);
    assert_eq!(width(rectangle(170.0, 0.0, -170.0, 10.0), "3832"), [170.0, -170.0]);
    assert_eq!(width(rectangle(178.0, -18.0, -179.0, -16.0), "3460"), [178.0, -179.0]);
}

#[test]
fn a_track_of_many_laps_stays_within_the_copies_that_are_drawn() {
    let track: Vec<Point> = (0..400).map(|at| [f64::from(at * 10 % 360) - 175.0, 0.0]).collect();
    let laps = projected(&line(&track), "4326", "4326");
    assert!(xs(&laps).iter().all(|x| x.abs() <= 540.0));
    let length: f64 = laps.paths(0).map(|(_, lap)| lap[lap.len() - 1][0] - lap[0][0]).sum();
    assert_eq!(length, 3990.0);
}

#[test]
fn export_cuts_a_projected_source() {
    let in_pacific =
        |path: &[Point]| path.iter().map(|&at| image(at, "4326", "3832")).collect::<Vec<_>>();
    let rings = [rectangle(170.0, 0.0, -160.0, 10.0), rectangle(-170.0, 2.0, -165.0, 4.0)];
    let cut = to_degrees(&polygon(&rings.map(|ring| in_pacific(&ring))), &crs("3832"));
    assert_eq!(cut.types(), [GeometryType::MultiPolygon]);
    assert_near(area(&cut, 0), 290.0, 1e-6);
    assert!(xs(&cut).iter().all(|x| (159.9..=180.0).contains(&x.abs())));

    let cut = to_degrees(&line(&in_pacific(&[[160.0, 0.0], [-170.0, 0.0]])), &crs("3832"));
    assert_eq!(cut.types(), [GeometryType::MultiLineString]);
    assert_eq!(
        xs(&cut).into_iter().map(f64::round).collect::<Vec<_>>(),
        [160.0, 180.0, -180.0, -170.0]
    );
}

#[test]
fn bounds_are_the_narrowest_box() {
    let around = |longitudes: &[f64]| {
        let points = longitudes.iter().map(|&x| [x, 1.0]).collect();
        degree_bounds(&layer([vec![(PathKind::Points, points)]])).map(|all| [all.west, all.east])
    };
    assert_eq!(around(&[]), None);
    assert_eq!(around(&[180.0]), Some([180.0, 180.0]));
    assert_eq!(around(&[-20.5, 30.25]), Some([-20.5, 30.25]));
    assert_eq!(around(&[172.5, -179.0, -65.5]), Some([172.5, -65.5]));
    assert_eq!(around(&[-170.0, -100.0, -30.0, 40.0, 100.0, 150.0]), Some([-180.0, 180.0]));
}
