use fastrand::Rng;
use tilery_vector::{
    Index, MvtTile, Shapes, Simplifier, degree_bounds, distance, encode_mvt, to_degrees, touches,
};

use crate::support::*;

fn assert_sound(shapes: &Shapes, count: usize) {
    assert_eq!(shapes.len(), count);
    assert!(shapes.points().iter().flatten().all(|value| value.is_finite()));
}

#[test]
fn nonsense_gives_finite_results() {
    let values =
        [0.0, -0.0, 1e-310, 1.0, 45.0, 90.0, 180.0, 360.0, 2e6, 3e6, 2e7, 1e12, 1e200, f64::MAX];
    let mut rng = Rng::with_seed(2);
    let value = |rng: &mut Rng| rng.choice(values).unwrap() * if rng.bool() { 1.0 } else { -1.0 };
    let count = 150;
    let shapes = layer((0..count).map(|_| scribble(&mut rng, |rng| [value(rng), value(rng)])));
    let systems = ["4326", "4807", "3857", "5041", "32633", "5070", "+proj=moll +datum=WGS84"];
    for from in systems {
        for to in ["4326", "3857", "5042", "5070"] {
            assert_sound(&projected(&shapes, from, to), count);
        }
        assert_sound(&to_degrees(&shapes, &crs(from)), count);
        let all = degree_bounds(&projected(&shapes, from, "4326")).unwrap();
        assert!(all.west.abs().max(all.east.abs()) <= 180.0 && all.south <= all.north);
    }

    let level = Simplifier::new(&shapes).level(&shapes, 10.0);
    assert_eq!(level.path_kinds(), shapes.path_kinds());
    let everywhere = bounds(f64::MIN, f64::MIN, f64::MAX, f64::MAX);
    let features = Index::new(&shapes).search(&[everywhere]);
    for feature in 0..count {
        let has_paths = shapes.paths(feature).next().is_some();
        assert_eq!(features.contains(&(feature as u32)), has_paths);
        assert_eq!(touches(&shapes, feature, &everywhere), has_paths);
        assert!(distance(&shapes, feature, [3.0, 4.0]) >= 0.0);
    }
    let bounds = bounds(-100.0, -100.0, 100.0, 100.0);
    let tile = MvtTile {
        name: "",
        shapes: &shapes,
        properties: &tilery_vector::Properties::default(),
        features: &features,
        bounds,
        shifts: &[0.0],
    };
    assert!(fast_mvt::MvtReaderRef::new(&encode_mvt(&tile)).unwrap().to_tile().is_ok());
}

#[test]
fn an_empty_layer_stays_empty() {
    let shapes = layer([]);
    assert_sound(&projected(&shapes, "5041", "3035"), 0);
    assert_sound(&Simplifier::new(&shapes).level(&shapes, 1.0), 0);
    let index = Index::new(&shapes);
    assert!(index.search(&[bounds(0.0, 0.0, 1.0, 1.0)]).is_empty());
}
