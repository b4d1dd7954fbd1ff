//! Finds the point in a polygon at which its label goes.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use tilery_geo::Bounds;
use tilery_vector::{PathKind, Point, Shapes};

use crate::memo::Memo;

/// The memory of each of the two caches.
const CACHE_BYTES: usize = 8 << 20;
/// Searching a polygon of fewer vertices costs about as little as looking it up.
const MIN_VERTICES_TO_CACHE: usize = 16;
/// The search tries the widest span of each of this many rows.
const ROWS: u32 = 7;
/// A point must have this much more room, for each unit that it lies further from the centroid.
const CENTRALITY: f64 = 0.3;

/// A feature's largest polygon.
struct Polygon<'a> {
    /// The exterior ring, and then the holes.
    rings: Vec<&'a [Point]>,
    area: f64,
    bounds: Bounds,
}

/// A ring's area, with a sign, and its centroid.
fn area_and_centroid(ring: &[Point]) -> (f64, Point) {
    let ([x, y], mut doubled, mut moments) = (ring[0], 0.0, [0.0; 2]);
    for edge in ring.windows(2) {
        let [a, b] = [edge[0], edge[1]].map(|point| [point[0] - x, point[1] - y]);
        let cross = a[0] * b[1] - b[0] * a[1];
        doubled += cross;
        moments = [0, 1].map(|axis| moments[axis] + (a[axis] + b[axis]) * cross);
    }
    let offset = moments.map(|moment| if doubled == 0.0 { 0.0 } else { moment / (3.0 * doubled) });
    (doubled / 2.0, [x + offset[0], y + offset[1]])
}

/// Where a polygon's label goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interior {
    /// A point inside, which is central and has room around it.
    pub(super) point: Point,
    pub(super) area: f64,
}

impl Interior {
    /// That of a feature's largest polygon. It is the same at every zoom, unless the polygon is no larger
    /// than `pixel`. `geometry` is a number that no other shapes have, if they are kept between requests.
    pub(super) fn of(
        (shapes, feature): (&Shapes, usize),
        geometry: Option<u64>,
        pixel: [f64; 2],
    ) -> Option<Self> {
        type Known = Option<(Bounds, Interior)>;
        static KNOWN: LazyLock<Memo<(u64, usize), Known>> =
            LazyLock::new(|| Memo::new(CACHE_BYTES));
        let speck = |bounds: &Bounds, area: f64| {
            (bounds.east - bounds.west <= pixel[0] && bounds.north - bounds.south <= pixel[1])
                .then(|| Self { point: bounds.centre().into(), area })
        };
        let is_large = shapes.point_span(feature..feature + 1).len() >= MIN_VERTICES_TO_CACHE;
        let Some(geometry) = geometry.filter(|_| is_large) else {
            let polygon = Polygon::largest(shapes, feature)?;
            let searched = || Self { point: polygon.remembered_point(), area: polygon.area };
            return Some(speck(&polygon.bounds, polygon.area).unwrap_or_else(searched));
        };
        let (bounds, interior) = KNOWN.get((geometry, feature), || {
            let known = Polygon::largest(shapes, feature).map(|polygon| {
                (polygon.bounds, Self { point: polygon.search(), area: polygon.area })
            });
            (known, 0)
        })?;
        Some(speck(&bounds, interior.area).unwrap_or(interior))
    }
}

impl<'a> Polygon<'a> {
    fn largest(shapes: &'a Shapes, feature: usize) -> Option<Self> {
        let shells =
            shapes.paths(feature).enumerate().filter(|(_, path)| path.0 == PathKind::Shell);
        let areas = shells.map(|(index, (_, ring))| (index, ring, area_and_centroid(ring).0.abs()));
        let (index, shell, area) = areas.max_by(|a, b| a.2.total_cmp(&b.2))?;
        let holes =
            shapes.paths(feature).skip(index + 1).take_while(|path| path.0 == PathKind::Hole);
        let rings = [shell].into_iter().chain(holes.map(|path| path.1)).collect();
        Some(Self { rings, area, bounds: Bounds::around(shell.iter().map(|&point| point.into()))? })
    }

    /// [`Self::search`] for a polygon that is read again for each cell, and so is known only by its vertices.
    fn remembered_point(&self) -> Point {
        static POINTS: LazyLock<Memo<u64, Point>> = LazyLock::new(|| Memo::new(CACHE_BYTES));
        if self.rings[0].len() < MIN_VERTICES_TO_CACHE {
            return self.search();
        }
        let rings: Vec<&[u8]> = self.rings.iter().map(|ring| bytemuck::cast_slice(ring)).collect();
        POINTS.get(foldhash::quality::FixedState::default().hash_one(rings), || (self.search(), 0))
    }

    fn edges(&self) -> impl Iterator<Item = (Point, Point)> {
        self.rings.iter().flat_map(|ring| ring.windows(2)).map(|edge| (edge[0], edge[1]))
    }

    /// The ends of each stretch of a row that lies inside.
    fn spans(&self, y: f64) -> Vec<[f64; 2]> {
        let crossing = self.edges().filter(|(a, b)| (a[1] > y) != (b[1] > y));
        let mut xs: Vec<_> =
            crossing.map(|(a, b)| a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0])).collect();
        xs.sort_unstable_by(f64::total_cmp);
        xs.as_chunks().0.to_vec()
    }

    /// The distance to the boundary, with heights doubled, since text is wider than it is tall.
    fn room(&self, point: Point) -> f64 {
        let squared = |(a, b): (Point, Point)| {
            let [[x, y], [dx, dy]] = [point, b].map(|to| [to[0] - a[0], 2.0 * (to[1] - a[1])]);
            let along =
                ((x * dx + y * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
            (x - along * dx).powi(2) + (y - along * dy).powi(2)
        };
        self.edges().map(squared).fold(f64::INFINITY, f64::min).sqrt()
    }

    fn search(&self) -> Point {
        let bounds = &self.bounds;
        let centroid @ [x, y] = area_and_centroid(self.rings[0]).1;
        let is_inside = self.spans(y).iter().any(|span| span[0] < x && x < span[1]);
        let height = bounds.north - bounds.south;
        let rows =
            (0..ROWS).map(|row| bounds.south + height * (f64::from(row) + 0.5) / f64::from(ROWS));
        let middles = rows.chain([y]).filter_map(|y| {
            let widest =
                self.spans(y).into_iter().max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
            widest.map(|[west, east]| [west.midpoint(east), y])
        });
        let score = |point: Point| {
            let room = self.room(point);
            // The pull of a centroid that lies outside would draw the label to the boundary.
            let away = if is_inside { (point[0] - x).hypot(point[1] - y) } else { 0.0 };
            (room * room / (room + CENTRALITY * away).max(f64::MIN_POSITIVE), point)
        };
        let scored = middles.chain(is_inside.then_some(centroid)).map(score);
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(self.rings[0][0], |(_, point)| point)
    }
}
