//! The island's towns, the roads between them, and its districts.

use std::f64::consts::TAU;

use tilery_vector::{Column, Field, GeometryType, PathKind, Point, Shapes, Texts};

use super::NORTH_WEST;
use super::island::{Island, METRES, SIDE, lattice};

/// A district is a hexagon with sides of this many pixels.
const DISTRICT_SIDE: f64 = 48.0;
const COVERS: [&str; 6] = ["sea", "beach", "meadow", "forest", "rock", "snow"];
/// Each ring road's name, the height that it follows, and how many towns lie on it.
const RINGS: [(&str, f32, usize); 3] =
    [("Coast road", 25.0, 18), ("Hill road", 320.0, 9), ("Mountain road", 900.0, 3)];
const BEARINGS: usize = 360;
const NAME_STARTS: [&str; 6] = ["Ash", "Gull", "Kelp", "Fern", "Slate", "Tern"];
const NAME_ENDS: [&str; 5] = ["haven", "ford", "wick", "mouth", "stead"];

type Layer = (Shapes, Vec<Field>);

/// Districts, roads and towns.
pub(super) fn layers(island: &Island) -> [Layer; 3] {
    let rings = RINGS.map(|(_, height, _)| ring(island, height));
    [districts(island), roads(&rings), towns(island, &rings)]
}

fn index([x, y]: Point) -> usize {
    (y as usize).min(SIDE - 1) * SIDE + (x as usize).min(SIDE - 1)
}

fn add(shapes: &mut Shapes, kind: PathKind, pixels: impl IntoIterator<Item = Point>) {
    let on_map =
        |[x, y]: Point| [NORTH_WEST.0 + x * METRES, NORTH_WEST.1 - y * METRES].map(f64::round);
    shapes.push_path(kind, pixels.into_iter().map(on_map));
    shapes.end_feature(match kind {
        PathKind::Points => GeometryType::Point,
        PathKind::Line => GeometryType::LineString,
        _ => GeometryType::Polygon,
    });
}

fn text_field<T: AsRef<str>>(name: &str, values: impl IntoIterator<Item = T>) -> Field {
    let mut texts = Texts::default();
    values.into_iter().for_each(|value| texts.push(Some(value.as_ref())));
    Field { name: name.into(), column: Column::Text(texts) }
}

fn integer_field(name: &str, values: impl Iterator<Item = f32>) -> Field {
    Field {
        name: name.into(),
        column: Column::Integer(values.map(|value| Some(value as i64)).collect()),
    }
}

/// A pseudo-random population that falls with altitude.
fn population(island: &Island, point: Point) -> f32 {
    let chance = 1.1 + lattice(point[0] as i32, point[1] as i32);
    4000.0 * chance * (-island.heights[index(point)] / 350.0).exp()
}

fn districts(island: &Island) -> Layer {
    let (across, down) = (DISTRICT_SIDE * 3_f64.sqrt(), DISTRICT_SIDE * 1.5);
    let count = |step: f64| (SIDE as f64 / step) as u32;
    let centre = |row: u32, column: u32| {
        [(f64::from(column) + f64::from(row % 2) / 2.0) * across, f64::from(row) * down]
    };
    let centres: Vec<_> = (0..count(down))
        .flat_map(|row| (0..count(across)).map(move |column| centre(row, column)))
        .filter(|&point| island.heights[index(point)] > 0.0)
        .collect();
    let mut shapes = Shapes::default();
    for &centre in &centres {
        let corners = (0..6).map(|corner| towards(centre, f64::from(corner) / 6.0, DISTRICT_SIDE));
        add(&mut shapes, PathKind::Shell, corners);
    }
    let points = || centres.iter().copied();
    let fields = vec![
        text_field("cover", points().map(|point| COVERS[island.cover(index(point))])),
        integer_field("elevation", points().map(|point| island.heights[index(point)])),
        integer_field("population", points().map(|point| population(island, point))),
    ];
    (shapes, fields)
}

fn towards([x, y]: Point, revolutions: f64, distance: f64) -> Point {
    let (east, north) = (revolutions * TAU).sin_cos();
    [x + east * distance, y - north * distance]
}

/// A smooth loop near the outermost contour of a height.
fn ring(island: &Island, height: f32) -> Vec<Point> {
    const SMOOTHED: usize = 5;
    let at = |bearing: usize, distance: f64| {
        towards([SIDE as f64 / 2.0; 2], bearing as f64 / BEARINGS as f64, distance)
    };
    let radius = |bearing: usize| {
        let is_high =
            |&distance: &usize| island.heights[index(at(bearing, distance as f64))] > height;
        (0..SIDE / 2).rfind(is_high).unwrap_or(0) as f64
    };
    let smooth = |bearing| (bearing..bearing + SMOOTHED).map(radius).sum::<f64>() / SMOOTHED as f64;
    (0..=BEARINGS).map(|bearing| at(bearing + SMOOTHED / 2, smooth(bearing))).collect()
}

fn roads(rings: &[Vec<Point>; 3]) -> Layer {
    let (mut shapes, mut names) = (Shapes::default(), Vec::new());
    for (outer, (_, _, count)) in RINGS.into_iter().skip(1).enumerate() {
        for bearing in (0..BEARINGS).step_by(BEARINGS / count) {
            let ([x0, y0], [x1, y1]) = (rings[outer][bearing], rings[outer + 1][bearing]);
            let bend = |step: u32| {
                let share = f64::from(step) / 40.0;
                let aside = 9.0 * (3.0 * TAU * share).sin();
                let straight = [x0 + (x1 - x0) * share, y0 + (y1 - y0) * share];
                towards(straight, bearing as f64 / BEARINGS as f64 + 0.25, aside)
            };
            add(&mut shapes, PathKind::Line, (0..=40).map(bend));
            names.push((format!("Lane {}", names.len() + 1), "lane"));
        }
    }
    for ((name, ..), ring) in RINGS.into_iter().zip(rings) {
        add(&mut shapes, PathKind::Line, ring.iter().copied());
        names.push((name.into(), "main"));
    }
    let (names, classes): (Vec<_>, Vec<_>) = names.into_iter().unzip();
    (shapes, vec![text_field("name", names), text_field("class", classes)])
}

fn towns(island: &Island, rings: &[Vec<Point>; 3]) -> Layer {
    let points: Vec<_> = (RINGS.iter().zip(rings))
        .flat_map(|((_, _, count), ring)| {
            ring[..BEARINGS].iter().step_by(BEARINGS / count).copied()
        })
        .collect();
    let mut shapes = Shapes::default();
    points.iter().for_each(|&point| add(&mut shapes, PathKind::Points, [point]));
    let name = |town: usize| {
        [NAME_STARTS[town % NAME_STARTS.len()], NAME_ENDS[town % NAME_ENDS.len()]].concat()
    };
    let people = points.iter().map(|&point| population(island, point));
    (
        shapes,
        vec![text_field("name", (0..points.len()).map(name)), integer_field("population", people)],
    )
}
