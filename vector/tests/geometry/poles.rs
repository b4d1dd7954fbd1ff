use tilery_vector::{PathKind, Point, distance, to_degrees};

use crate::support::*;

fn parallel(latitude: f64) -> Vec<Point> {
    (0..36).map(|at| [f64::from(at * 10 - 175), latitude]).collect()
}

/// A square round the pole of a universal polar stereographic CRS.
fn polar_square(half: f64) -> Vec<Point> {
    rectangle(2e6 - half, 2e6 - half, 2e6 + half, 2e6 + half)
}

#[test]
fn a_ring_round_the_globe_holds_the_nearer_pole() {
    for (latitude, is_reversed) in [(70.0, false), (70.0, true), (-20.0, false), (-20.0, true)] {
        let mut ring = parallel(latitude);
        ring.rotate_left(11);
        if is_reversed {
            ring.reverse();
        }
        let cap = projected(&polygon(&[ring]), "4326", "4326");
        assert_eq!(area(&cap, 0), 360.0 * (90.0 - latitude.abs()));
        let pole = 90_f64.copysign(latitude);
        assert!(cap.points().contains(&[-180.0, pole]) && cap.points().contains(&[180.0, pole]));
    }
    let square = [-135.0, -45.0, 45.0, 135.0].map(|x| [x, 80.0]).to_vec();
    assert_eq!(area(&projected(&polygon(&[square]), "4326", "4326"), 0), 3600.0);
}

#[test]
fn a_ring_that_is_already_closed_along_its_base_is_left_alone() {
    for (east, base) in [(180.0, -90.0), (179.999_99, -89.9)] {
        let mut ring = parallel(-70.0);
        ring.extend([[east, -70.0], [east, base], [-180.0, base], [-180.0, -70.0]]);
        let shapes = polygon(&[ring]);
        assert_eq!(projected(&shapes, "4326", "4326"), shapes);
    }
}

#[test]
fn a_band_stays_a_band() {
    let band = projected(&polygon(&[parallel(-10.0), parallel(20.0)]), "4326", "4326");
    assert_eq!(area(&band, 0), 360.0 * 30.0);
    assert_eq!(distance(&band, 0, [0.0, 0.0]), 0.0);
}

#[test]
fn a_polar_source_is_closed_through_its_pole() {
    for (from, sign) in [("5041", 1.0), ("5042", -1.0)] {
        let across_border = rectangle(1.9e6, 2e6 + sign * 5e5, 2.1e6, 2e6 + sign * 7e5);
        let cap = projected(&polygon(&[polar_square(1e6), across_border]), from, "3857");
        let holds = |x, y: f64| distance(&cap, 0, image([x, sign * y], "4326", "3857")) == 0.0;
        assert!(holds(0.0, 89.9) && holds(179.9, 82.0) && holds(-179.9, 88.0) && holds(45.0, 78.0));
        assert!(!holds(0.0, 80.0) && !holds(179.0, 84.5) && !holds(-179.0, 84.5));

        let band = projected(&polygon(&[polar_square(1e6), polar_square(2e5)]), from, "4326");
        assert_eq!(distance(&band, 0, [100.0, sign * 85.0]), 0.0);
        assert!(distance(&band, 0, [100.0, sign * 89.5]) > 1.0);
    }
}

#[test]
fn a_ring_beyond_the_equator_still_holds_its_own_pole() {
    let most = projected(&polygon(&[polar_square(1.6e7)]), "5041", "4326");
    assert_eq!(distance(&most, 0, [0.0, 50.0]), 0.0);
    assert!(distance(&most, 0, [0.0, -60.0]) > 0.0);
}

#[test]
fn a_corner_on_the_pole_makes_a_sector() {
    let whole = area(&projected(&polygon(&[polar_square(1e6)]), "5041", "4326"), 0);
    for (ring, share) in
        [(rectangle(2e6, 2e6, 3e6, 3e6), 0.25), (rectangle(2e6, 1e6, 3e6, 3e6), 0.5)]
    {
        assert_near(area(&projected(&polygon(&[ring]), "5041", "4326"), 0), whole * share, 1.0);
    }
}

#[test]
fn export_closes_a_polar_source_without_densifying() {
    let cap = to_degrees(&polygon(&[polar_square(1e6)]), &crs("5041"));
    let [_, latitude] = image([1e6, 1e6], "5041", "4326");
    assert_eq!(cap.points().len(), 9);
    assert_near(area(&cap, 0), 360.0 * (90.0 - latitude), 1e-6);
}

#[test]
fn mercator_ends_far_outside_its_square() {
    let world = projected(&polygon(&[rectangle(-180.0, -90.0, 180.0, 90.0)]), "4326", "3857");
    assert_eq!(world.points()[2], image([180.0, 89.9999], "4326", "3857"));
    assert!(world.points()[0][1] < -8e7);
}

#[test]
fn antarctica_has_no_slit_on_a_polar_map() {
    let disc = projected(&polygon(&[rectangle(-180.0, -90.0, 180.0, -70.0)]), "4326", "5042");
    let radius = image([0.0, -70.0], "4326", "5042")[1] - 2e6;
    assert_eq!(disc.path_kinds(), [PathKind::Shell]);
    assert!(disc.points().len() > 500);
    for [x, y] in disc.points() {
        assert_near((x - 2e6).hypot(y - 2e6), radius, 1e-3);
    }
}

#[test]
fn a_ring_may_hold_both_poles() {
    // Metres from 20 E on the equator, from where each pole is 10,002 km away.
    let from = "+proj=aeqd +lon_0=20 +datum=WGS84";
    let square = |half: f64| rectangle(-half, -half, half, half);
    for to in ["4326", "3857"] {
        let holds = |rings: &[Vec<Point>], point: Point| {
            distance(&projected(&polygon(rings), from, to), 0, image(point, "4326", to)) == 0.0
        };
        let points = [[20.0, 0.0], [-100.0, 88.0], [0.0, -88.0], [-85.0, 0.0], [-160.0, 0.0]];
        for (rings, wanted) in [
            (vec![square(1.2e7)], [true, true, true, true, false]),
            (vec![square(1.2e7), square(1e6)], [false, true, true, true, false]),
            (vec![square(1.2e7), square(1.1e7)], [false, false, false, true, false]),
        ] {
            assert_eq!(points.map(|point| holds(&rings, point)), wanted, "{to}");
        }
    }
}
