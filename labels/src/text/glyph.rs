//! Rasterizes a glyph's outline and its halo, once for each size, angle and quarter of a pixel.

use std::f32::consts::TAU;
use std::sync::{Arc, LazyLock};

use skrifa::instance::{LocationRef, Size};
use skrifa::outline::{DrawSettings, OutlinePen};
use skrifa::{GlyphId, MetadataProvider};
use tilery_geo::Bounds;
use tilery_rasterize::{Buffers, Drawing, Geometry, Method, RasterGrid};
use tilery_render::{Bitmap, RasterBuffer};
use tilery_vector::{GeometryType, PathKind, Point, Shapes};

use super::shape::Glyph;
use crate::memo::Memo;
use crate::place::turned;

const CACHE_BYTES: usize = 32 << 20;
/// Positions and sizes are rounded to this many steps in a pixel, and angles to this many in a turn.
const POSITION_STEPS: f32 = 4.0;
const SIZE_STEPS: f32 = 16.0;
const ANGLE_STEPS: f32 = 256.0;
/// Curves become edges that are within this many pixels of them.
const FLATNESS: f64 = 0.04;
const MAX_EDGES_PER_CURVE: f64 = 32.0;
/// An outline that reaches further than this many pixels is from a damaged font.
const MAX_REACH: f64 = 2048.0;

/// What decides a glyph's pixels. All but the first two are counts of steps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    face: u32,
    glyph: u32,
    size: u16,
    halo: u16,
    angle: u8,
    phase: [u8; 2],
}

/// A glyph with its origin at some pixels from a label's anchor, turned by radians clockwise.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GlyphPose {
    pub(crate) glyph: Glyph,
    pub(crate) at: [f32; 2],
    pub(crate) angle: f32,
}

impl GlyphPose {
    /// The glyph's bitmap and the position of its origin, for a size and a halo's width in pixels.
    pub(crate) fn piece(
        &self,
        (size, halo): (f32, f32),
        pixel_ratio: f32,
    ) -> ([i32; 2], Arc<Bitmap>) {
        static BITMAPS: LazyLock<Memo<Key, Arc<Bitmap>>> = LazyLock::new(|| Memo::new(CACHE_BYTES));
        let steps = self.at.map(|position| (position * pixel_ratio * POSITION_STEPS).round());
        let [size, halo] =
            [size, halo].map(|pixels| (pixels * pixel_ratio * SIZE_STEPS).round() as u16);
        let key = Key {
            face: self.glyph.face.id,
            glyph: self.glyph.id,
            size,
            halo,
            angle: (self.angle / TAU * ANGLE_STEPS).round().rem_euclid(ANGLE_STEPS) as u8,
            phase: steps.map(|steps| steps.rem_euclid(POSITION_STEPS) as u8),
        };
        let bitmap = BITMAPS.get(key, || {
            let outline = outline(&self.glyph, key).unwrap_or_default();
            let bitmap = rasterized(outline, f32::from(halo) / SIZE_STEPS).unwrap_or_default();
            let bytes = bitmap.pixels.len() + size_of::<Bitmap>();
            (Arc::new(bitmap), bytes)
        });
        (steps.map(|steps| (steps / POSITION_STEPS).floor() as i32), bitmap)
    }
}

/// A glyph as one polygon in pixels, with y upwards.
fn outline(glyph: &Glyph, key: Key) -> Option<Shapes> {
    let angle = f32::from(key.angle) * TAU / ANGLE_STEPS;
    let origin = key.phase.map(|steps| f32::from(steps) / POSITION_STEPS);
    let mut pen = Pen { angle, origin, rings: Vec::new() };
    let location = LocationRef::new(glyph.face.font.normalized_coords());
    let settings = DrawSettings::unhinted(Size::new(f32::from(key.size) / SIZE_STEPS), location);
    glyph
        .face
        .tables()?
        .outline_glyphs()
        .get(GlyphId::new(glyph.id))?
        .draw(settings, &mut pen)
        .ok()?;
    // Fonts fill by the non-zero rule, so the rings that run against the first are the ones that subtract.
    let (mut shapes, mut first) = (Shapes::default(), None);
    for ring in pen.rings.into_iter().filter(|ring| ring.len() > 2) {
        let edges = ring.iter().zip(ring.iter().cycle().skip(1));
        let is_clockwise = edges.map(|(a, b)| a[0] * b[1] - b[0] * a[1]).sum::<f64>() < 0.0;
        let is_shell = *first.get_or_insert(is_clockwise) == is_clockwise;
        shapes.push_path(if is_shell { PathKind::Shell } else { PathKind::Hole }, ring);
    }
    shapes.end_feature(GeometryType::MultiPolygon);
    Some(shapes)
}

fn rasterized(outline: Shapes, halo: f32) -> Option<Bitmap> {
    let margin = f64::from(halo) + 0.5;
    let Bounds { west, south, east, north } =
        Bounds::around(outline.points().iter().map(|&point| point.into()))?.padded(margin, margin);
    if ![west, south, east, north].iter().all(|side| side.abs() < MAX_REACH) {
        return None;
    }
    let corner = [west.floor() as i32, (-north).floor() as i32];
    let size =
        [(east.ceil() as i32 - corner[0]) as u32, ((-south).ceil() as i32 - corner[1]) as u32];
    let (geometry, mut buffers) = (Geometry::new(Arc::new(outline), None), Buffers::default());
    let mut coverage = |grown_by: f32| {
        let (area_colour, mut image) = ([255; 4], RasterBuffer::default());
        let drawing = Drawing {
            area_colour,
            area_outline: (area_colour, 2.0 * grown_by),
            ..Drawing::default()
        };
        let grid = RasterGrid { origin: (0.0, 0.0), pixel: (1.0, 1.0) };
        let (corner, method) = (corner.map(i64::from).into(), Method::Draw(Arc::new(drawing)));
        geometry.plan(&grid, corner, size.into(), method).run(&mut buffers, &mut image);
        image
    };
    let (fill, halo) = (coverage(0.0), (halo > 0.0).then(|| coverage(halo)));
    let pixel =
        |(index, &fill): (usize, &u8)| [fill, halo.as_ref().map_or(0, |halo| halo.alpha()[index])];
    Some(Bitmap { corner, size, pixels: fill.alpha().iter().enumerate().flat_map(pixel).collect() })
}

/// Collects an outline as rings of straight edges.
struct Pen {
    angle: f32,
    /// The glyph's origin, right of and below the corner of its pixel.
    origin: [f32; 2],
    rings: Vec<Vec<Point>>,
}

impl Pen {
    fn point(&self, x: f32, y: f32) -> Point {
        let [x, y] = turned([x, y], -self.angle);
        [x + self.origin[0], y - self.origin[1]].map(f64::from)
    }

    /// Adds a Bézier curve from the last point. Its degree is the number of `controls`, which end with its end.
    fn curve(&mut self, controls: &[Point]) {
        let Some(ring) = self.rings.last_mut() else { return };
        let points: Vec<_> = ring.last().into_iter().chain(controls).copied().collect();
        let bend = |three: &[Point]| {
            let [x, y] = [0, 1].map(|axis| three[0][axis] - 2.0 * three[1][axis] + three[2][axis]);
            x.hypot(y)
        };
        // Wang's bound on the number of edges.
        let factor = (controls.len() * (controls.len() - 1)) as f64 / (8.0 * FLATNESS);
        let edges = (factor * points.windows(3).map(bend).fold(0.0, f64::max)).sqrt().ceil();
        let edges = edges.clamp(1.0, MAX_EDGES_PER_CURVE);
        for step in 1..=edges as u32 {
            let (along, mut level) = (f64::from(step) / edges, points.clone());
            for count in (1..level.len()).rev() {
                for at in 0..count {
                    level[at] = [0, 1]
                        .map(|axis| level[at][axis] * (1.0 - along) + level[at + 1][axis] * along);
                }
            }
            ring.push(level[0]);
        }
    }
}

impl OutlinePen for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        self.rings.push(vec![self.point(x, y)]);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.curve(&[self.point(x, y)]);
    }

    fn quad_to(&mut self, cx0: f32, cy0: f32, x: f32, y: f32) {
        self.curve(&[self.point(cx0, cy0), self.point(x, y)]);
    }

    fn curve_to(&mut self, cx0: f32, cy0: f32, cx1: f32, cy1: f32, x: f32, y: f32) {
        self.curve(&[self.point(cx0, cy0), self.point(cx1, cy1), self.point(x, y)]);
    }

    fn close(&mut self) {}
}
