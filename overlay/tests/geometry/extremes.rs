//! Any finite input gives a finite result.

use fastrand::Rng;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, Operation, Options, Predicate, buffer, dissolve};
use tilery_vector::{Column, Field, GeometryType, PathKind, Shapes};

use crate::support::{Layer, size};

const VALUES: [f64; 14] =
    [0.0, 5e-324, 1e-300, 1e-17, 0.1, 1.0, 89.999, 90.0, 180.0, 360.0, 2e7, 1e18, 1e300, f64::MAX];
const EPSG_CODES: [u32; 5] = [4326, 3857, 32633, 3413, 8857];
const KINDS: [PathKind; 5] =
    [PathKind::Shell, PathKind::Shell, PathKind::Hole, PathKind::Line, PathKind::Points];

fn awkward(random: &mut Rng) -> Layer {
    let (mut shapes, min) = (Shapes::default(), random.usize(..VALUES.len()));
    let values = &VALUES[min..=random.usize(min..VALUES.len())];
    for feature in 0..3 {
        for _ in 0..random.usize(usize::from(feature == 0)..3) {
            let kind = if feature == 0 { PathKind::Shell } else { KINDS[random.usize(..5)] };
            let length = random.usize(1..7);
            let mut value =
                |_| values[random.usize(..values.len())] * [1.0, -1.0][random.usize(..2)];
            shapes.push_path(kind, (0..length).map(|_| [0; 2].map(&mut value)));
        }
        shapes.end_feature(GeometryType::GeometryCollection);
    }
    let fields = vec![Field { name: "key".into(), column: Column::Integer(vec![Some(1); 3]) }];
    let crs = Crs::from_epsg(EPSG_CODES[random.usize(..EPSG_CODES.len())]).expect("a known code");
    Layer { fields, crs, ..Layer::of(shapes) }
}

fn is_finite(shapes: &Shapes) -> bool {
    shapes.points().as_flattened().iter().all(|value| value.is_finite())
}

#[test]
fn overlay_and_dissolve_take_huge_tiny_and_degenerate_features() {
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let (left, mut right) = (awkward(&mut random), awkward(&mut random));
        if seed % 8 != 0 {
            right.crs = left.crs.clone();
        }
        for operation in Operation::ALL {
            let options = Options {
                predicate: Predicate::ALL[random.usize(..4)],
                min_area: f64::from(u8::from(seed % 16 == 1)),
                within: random.bool().then_some(Bounds {
                    west: 0.,
                    south: 0.,
                    east: 190.,
                    north: 9.,
                }),
                ..Options::new(operation)
            };
            match left.with(&right, &options) {
                Ok(outcome) => assert!(is_finite(&outcome.shapes), "seed {seed}"),
                Err(error) => assert!(
                    left.crs != right.crs && error.to_string().contains("cannot show"),
                    "seed {seed}: {error}"
                ),
            }
        }
        let united = dissolve(left.side(), &[0, 1, 2], 0, None, &Cancel::default()).unwrap();
        assert!(is_finite(&united.shapes), "seed {seed}");
    }
}

#[test]
fn buffers_take_huge_tiny_and_degenerate_features() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (layer, metres) = (awkward(&mut random), [1e-300, 3e4, -3e4, 1e6][seed as usize % 4]);
        let grown = buffer(layer.side(), metres, &Cancel::default()).unwrap();
        assert!(grown.len() == 3 && is_finite(&grown), "seed {seed}");
    }
}

#[test]
fn the_grid_fits_any_scale() {
    for exponent in [-500, -60, 0, 60, 500] {
        let unit = 2.0_f64.powi(exponent);
        let [left, right] = [[0.0, 0.0, 3.0, 3.0], [1.0, 2.0, 5.0, 5.0]]
            .map(|sides| Layer::boxes(&[sides.map(|at| at * unit)]));
        assert_eq!(size(&left.run(Operation::Intersection, &right).shapes, 0), 2.0 * unit * unit);
    }
}
