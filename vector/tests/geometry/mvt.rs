use fast_mvt::{MvtFeature, MvtGeometry, MvtPolygon, MvtReaderRef, MvtValueRef};
use fastrand::Rng;
use tilery_vector::{Column, Field, MvtTile, PathKind, Point, Shapes, Texts, distance, encode_mvt};

use crate::support::*;

/// A tile whose cells are whole units, with y the negative of the row.
fn encode(shapes: &Shapes, fields: &[Field], shifts: &[f64]) -> Vec<u8> {
    let features: Vec<u32> = (0..shapes.len() as u32).collect();
    let bounds = bounds(0.0, -4096.0, 4096.0, 0.0);
    encode_mvt(&MvtTile {
        name: "things",
        shapes,
        properties: &fields.into(),
        features: &features,
        bounds,
        shifts,
    })
}

fn decode(bytes: &[u8]) -> Vec<MvtFeature> {
    let tile = MvtReaderRef::new(bytes).unwrap().to_tile().unwrap();
    tile.layers.into_iter().flat_map(|layer| layer.features).collect()
}

fn commands(shapes: &Shapes, shifts: &[f64]) -> Vec<Vec<u32>> {
    let bytes = encode(shapes, &[], shifts);
    let reader = MvtReaderRef::new(&bytes).unwrap();
    let features = reader.layers().flat_map(fast_mvt::MvtLayerRef::features);
    features.map(|feature| feature.geometry_commands().to_vec()).collect()
}

/// The polygons of a tile, back in the coordinates that went in.
fn areas(bytes: &[u8]) -> Vec<Path> {
    let polygons = decode(bytes).into_iter().flat_map(|feature| match feature.geometry {
        MvtGeometry::Polygon(polygon) => vec![polygon],
        MvtGeometry::MultiPolygon(polygons) => polygons.0,
        _ => Vec::new(),
    });
    let rings = |polygon: MvtPolygon| {
        let (shell, holes) = polygon.into_inner();
        let holes = holes.into_iter().map(|hole| (PathKind::Hole, hole));
        [(PathKind::Shell, shell)].into_iter().chain(holes)
    };
    let paths = polygons.flat_map(rings).map(|(kind, ring)| {
        (kind, ring.0.iter().map(|at| [f64::from(at.x), -f64::from(at.y)]).collect())
    });
    paths.collect()
}

#[test]
fn lines_are_clipped_and_lose_needless_points() {
    let path = [[-500.0, -10.0], [5.0, -10.0], [5.2, -10.1], [20.0, -10.0], [20.0, -30.0]];
    assert_eq!(commands(&line(&path), &[0.0]), [[9, 127, 20, 18, 168, 0, 0, 40]]);
    let out_and_back = [[0.0, 0.0], [0.0, 500.0], [10.0, 500.0], [10.0, 0.0]];
    assert_eq!(
        commands(&line(&out_and_back), &[0.0]),
        [[9, 0, 0, 10, 0, 127, 9, 20, 0, 10, 0, 128]]
    );
}

#[test]
fn copies_of_the_world_join_one_feature() {
    let dot = layer([vec![(PathKind::Points, vec![[4090.0, -1.0]])]]);
    assert_eq!(commands(&dot, &[-4096.0, 0.0, 4096.0]), [[17, 11, 2, 8192, 0]]);
    let world = polygon(&[rectangle(0.0, -9000.0, 4096.0, 9000.0)]);
    let merged = areas(&encode(&world, &[], &[-4096.0, 0.0, 4096.0]));
    assert_eq!((merged.len(), merged[0].1.len()), (1, 5));
    assert_eq!(signed_area(&merged[0].1), -4224.0 * 4224.0);
}

#[test]
fn a_tile_with_nothing_left_has_no_bytes() {
    let in_a_hole = [rectangle(-2e4, -2e4, 2e4, 2e4), rectangle(-1e4, -1e4, 1e4, 1e4)];
    let no_length = line(&[[1.0, -1.0], [1.0, -1.0]]);
    let outside = line(&[[-90.0, -1.0], [-90.1, -1.1]]);
    for shapes in [layer([vec![]]), no_length, outside, polygon(&in_a_hole)] {
        assert_eq!(encode(&shapes, &[], &[0.0]), [0_u8; 0]);
    }
}

#[test]
fn what_rounds_to_nothing_becomes_one_cell() {
    assert_eq!(commands(&line(&[[1.0, -1.0], [1.1, -1.1]]), &[0.0]), [[9, 2, 2, 10, 2, 0]]);
    let flat_with_hole = [rectangle(0.0, -10.2, 90.0, -10.1), rectangle(5.0, -50.0, 9.0, -40.0)];
    let rings = areas(&encode(&polygon(&flat_with_hole), &[], &[0.0]));
    assert_eq!((rings.len(), signed_area(&rings[0].1)), (1, -1.0));
}

#[test]
fn collections_split_and_share_their_attributes() {
    let dot = || (PathKind::Points, vec![[1.0, -1.0]]);
    let stroke = (PathKind::Line, vec![[0.0, 0.0], [9.0, -9.0]]);
    let shapes = layer([
        vec![dot(), stroke, (PathKind::Shell, rectangle(0.0, -9.0, 9.0, 0.0))],
        vec![],
        vec![dot()],
    ]);
    let mut texts = Texts::default();
    [Some("é"), None, Some("é")].into_iter().for_each(|text| texts.push(text));
    let columns = [
        ("text", Column::Text(texts)),
        ("count", Column::Integer(vec![Some(-3), None, None])),
        ("share", Column::Real(vec![f64::NAN, 0.0, 0.5])),
        ("unset", Column::Boolean(vec![None, Some(true), None])),
    ];
    let bytes =
        encode(&shapes, &columns.map(|(name, column)| Field { name: name.into(), column }), &[0.0]);
    let reader = MvtReaderRef::new(&bytes).unwrap();
    let layer = reader.layers().next().unwrap();
    assert_eq!((layer.name(), layer.version(), layer.extent()), ("things", 2, 4096));
    assert_eq!((layer.keys(), layer.values().len()), (&["text", "count", "share"][..], 3));
    let kinds =
        layer.features().map(|feature| (feature.id().unwrap(), feature.geom_type_value().unwrap()));
    assert_eq!(kinds.collect::<Vec<_>>(), [(0, 3), (0, 2), (0, 1), (2, 1)]);
    let last = layer.features().last().unwrap().properties_vec().unwrap();
    assert_eq!(last, [("text", MvtValueRef::String("é")), ("share", MvtValueRef::Double(0.5))]);
}

fn cross_properly(a: &[Point], b: &[Point]) -> bool {
    let straddles = |edge: &[Point], other: &[Point]| {
        let side = |point| signed_area(&[edge[0], edge[1], point, edge[0]]);
        side(other[0]) * side(other[1]) < 0.0
    };
    straddles(a, b) && straddles(b, a)
}

#[test]
fn any_polygon_comes_out_wound_untangled_and_covering_the_same_places() {
    let mut rng = Rng::with_seed(8);
    let within = |rng: &mut Rng, margin: f64| {
        [1.0, -1.0].map(|sign| sign * (rng.f64() * (4096.0 + 2.0 * margin) - margin))
    };
    for _ in 0..1000 {
        let mut paths = scribble(&mut rng, |rng| within(rng, 2500.0));
        paths.retain(|(kind, _)| *kind == PathKind::Shell);
        let mut shell = blob(&mut rng, [4000.0, -2000.0], 3000.0, 30);
        if rng.bool() {
            shell.reverse();
        }
        paths.push((PathKind::Shell, shell));
        paths.push((PathKind::Hole, (0..5).map(|_| within(&mut rng, 500.0)).collect()));
        let shapes = layer([paths]);
        let rings = areas(&encode(&shapes, &[], &[0.0]));
        let edges: Vec<_> = rings.iter().flat_map(|(_, ring)| ring.windows(2)).collect();
        assert!(edges.iter().all(|a| a[0] != a[1] && edges.iter().all(|b| !cross_properly(a, b))));
        for (kind, ring) in &rings {
            assert_eq!(signed_area(ring) < 0.0, *kind == PathKind::Shell);
            assert!(
                ring.iter().flat_map(|&[x, y]| [x, -y]).all(|at| (-64.0..=4160.0).contains(&at))
            );
        }
        let decoded = layer([rings]);
        for _ in 0..20 {
            let point = within(&mut rng, 60.0);
            if shapes.paths(0).all(|(_, ring)| gap(ring, point) > 4.0) {
                assert_eq!(distance(&decoded, 0, point) == 0.0, distance(&shapes, 0, point) == 0.0);
            }
        }
    }
}
