use fastrand::Rng;
use tilery_geo::Transformer;
use tilery_vector::{PathKind, distance, project};

use crate::support::*;

const MAPS: [&str; 10] = [
    "5041",
    "5042",
    "3035",
    "32633",
    "5070",
    "2154",
    "+proj=robin +lon_0=150 +datum=WGS84",
    "+proj=igh +datum=WGS84",
    "+proj=ortho +lat_0=40 +lon_0=-100 +datum=WGS84",
    "+proj=laea +lat_0=0 +lon_0=20 +datum=WGS84",
];

#[test]
fn every_visible_place_is_in_the_polygons_that_held_it() {
    let mut rng = Rng::with_seed(1);
    let mut rings = vec![
        rectangle(-180.0, -90.0, 180.0, 90.0),
        rectangle(-180.0, -90.0, 180.0, -65.0),
        rectangle(-180.0, -30.0, 180.0, 20.0),
    ];
    for _ in 0..12 {
        let centre = [rng.f64() * 360.0 - 180.0, rng.f64() * 90.0 - 45.0];
        rings.push(blob(&mut rng, centre, 44.0, 12));
    }
    let shapes = layer(rings.into_iter().map(|ring| vec![(PathKind::Shell, ring)]));
    let points: Vec<_> =
        (0..300).map(|_| [rng.f64() * 358.0 - 179.0, rng.f64() * 170.0 - 85.0]).collect();
    let dots = layer(points.iter().map(|&point| vec![(PathKind::Points, vec![point])]));
    for map in MAPS {
        let [drawn, dots] = [&shapes, &dots].map(|layer| projected(layer, "4326", map));
        assert!(dots.points().len() > 120, "{map} shows too little");
        for (dot, &[x, y]) in points.iter().enumerate() {
            let Some((_, &[image])) = dots.paths(dot).next() else { continue };
            for feature in 0..shapes.len() {
                let copies = [-360.0, 0.0, 360.0].map(|dx| [x + dx, y]);
                let is_clear = |ring| copies.iter().all(|&copy| gap(ring, copy) > 0.5);
                if shapes.paths(feature).all(|(_, ring)| is_clear(ring)) {
                    let was_inside =
                        copies.iter().any(|&copy| distance(&shapes, feature, copy) == 0.0);
                    let is_inside = distance(&drawn, feature, image) == 0.0;
                    assert_eq!(is_inside, was_inside, "{map}, feature {feature}, {x} {y}");
                }
            }
        }
    }
}

#[test]
fn lines_break_where_the_map_does() {
    let pieces = |path: &[_], map| projected(&line(path), "4326", map).path_kinds().len();
    let parallel = |y| [[-180.0, y], [180.0, y]];
    assert_eq!(pieces(&parallel(40.0), "5070"), 2);
    assert_eq!(pieces(&parallel(10.0), "32633"), 3);
    assert_eq!(pieces(&parallel(40.0), "5041"), 1);
    assert_eq!(pieces(&parallel(-85.0), "5041"), 0);
    assert_eq!(pieces(&parallel(-50.0), "+proj=igh +datum=WGS84"), 4);
    assert_eq!(pieces(&[[180.0, -60.0], [180.0, 60.0]], "+proj=moll +datum=WGS84"), 1);
}

#[test]
fn long_edges_curve_and_short_ones_do_not() {
    let (from, to) = (crs("4326"), crs("5041"));
    let curve = project(&line(&[[0.0, 60.0], [90.0, 70.0]]), &from, &to);
    for step in 0..=100 {
        let share = f64::from(step) / 100.0;
        let exact = Transformer::new(&from, &to).apply(90.0 * share, 60.0 + 10.0 * share).unwrap();
        assert!(gap(curve.points(), exact.into()) < 30.0);
    }
    let field = polygon(&[rectangle(15.0, 60.0, 15.1, 60.1)]);
    let wanted: Vec<_> = field.points().iter().map(|&at| image(at, "4326", "5041")).collect();
    assert_eq!(project(&field, &from, &to).points(), wanted);
    let plot = polygon(&[rectangle(5e5, 5e6, 5.1e5, 5.01e6)]);
    assert_eq!(projected(&plot, "32633", "3857").points().len(), 5);
}

#[test]
fn neighbours_keep_their_shared_vertices_when_only_one_is_cut() {
    let border = [[70.1, 0.001_234_5], [70.3, 20.7], [70.2, 40.9]];
    let beside = |x| vec![(PathKind::Shell, [&border[..], &[[x, 40.0], [x, 1.0]]].concat())];
    let both = projected(&layer([beside(60.0), beside(100.0)]), "4326", "5070");
    assert_eq!([both.paths(0).count(), both.paths(1).count()], [1, 2]);
    let (_, whole) = both.paths(0).next().unwrap();
    let end = image(border[2], "4326", "5070");
    for vertex in whole.iter().take_while(|vertex| gap(&[end], **vertex) > 1.0) {
        assert!(both.paths(1).any(|(_, ring)| ring.contains(vertex)));
    }
}
