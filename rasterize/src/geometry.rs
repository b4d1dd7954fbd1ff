//! A layer's geometry in one CRS, prepared for repeated rasterizing.

use std::sync::{Arc, OnceLock};

use tilery_geo::Bounds;
use tilery_vector::{Index, Shapes, Simplifier};

use crate::draw::{Listed, ListedSymbol};
use crate::outlines::{AREAS, Extent, Outlines};
use crate::plan::{PART_SIDE, Part, Work};
use crate::window::{self, Window};
use crate::{Drawing, Method, RasterGrid, Rasterization, SymbolList, Zones};

/// Tolerances are tried from the extent's size over two to this power, doubling.
const FINEST_LEVEL: i32 = 32;
/// Fewer points than this are drawn quickly enough as they are.
const FEW_POINTS: usize = 2048;
/// With no more features than this, testing them all costs less than building an index.
const FEW_FEATURES: usize = 32;

/// Projected shapes, their index and their simplified levels.
#[derive(Debug)]
pub struct Geometry {
    full: Arc<Outlines>,
    /// The simplified levels with their tolerances, finest first.
    levels: Vec<(f64, Arc<Outlines>)>,
    extent: Option<Extent>,
    period: Option<f64>,
    polygon_size: f32,
    index: OnceLock<Index>,
}

impl Geometry {
    /// Drawing may move an outline by this many pixels.
    pub const DRAWING_TOLERANCE: f64 = 0.2;

    /// Wraps projected shapes. `period` is the world's width, in a CRS that repeats along x.
    pub fn new(shapes: Arc<Shapes>, period: Option<f64>) -> Self {
        let full = Arc::new(Outlines::new(shapes));
        Self {
            extent: full.extent(),
            polygon_size: full.polygon_size(),
            full,
            levels: Vec::new(),
            period,
            index: OnceLock::new(),
        }
    }

    /// Builds the index now, and levels that each have at most half the points of the one before.
    pub fn prepared(mut self) -> Self {
        self.index();
        let (shapes, mut points) = (&self.full.shapes, self.full.shapes.points().len());
        let is_worth = points > FEW_POINTS && points > 8 * shapes.path_kinds().len();
        let Some([west, south, east, north]) = self.extent.filter(|_| is_worth) else {
            return self;
        };
        let (simplifier, size) = (Simplifier::new(shapes), (east - west).max(north - south));
        for power in -FINEST_LEVEL..0 {
            let tolerance = f64::from(size) * 2_f64.powi(power);
            if points > FEW_POINTS && simplifier.count(tolerance) <= points / 2 {
                let level = simplifier.level(shapes, tolerance);
                points = level.points().len();
                self.levels.push((tolerance, Arc::new(Outlines::new(Arc::new(level)))));
            }
        }
        self
    }

    /// Takes the typical size of polygons from a sample of the layer that this is a part of, so that
    /// outlines have one width in all its images.
    pub fn sized_like(self, sample: &Self) -> Self {
        Self { polygon_size: sample.polygon_size, ..self }
    }

    /// The size of a pixel, in the units of the CRS, above which a drawing's thinning outlines get thinner.
    pub fn full_outline_pixel(&self, drawing: &Drawing) -> f64 {
        (self.polygon_size / drawing.full_outline_pixels()).into()
    }

    /// A number that no other geometry of this process has.
    pub fn id(&self) -> u64 {
        self.full.id.0
    }

    /// The memory used, in bytes.
    pub fn bytes(&self) -> usize {
        let levels = self.levels.iter().map(|(_, level)| level.bytes()).sum::<usize>();
        self.full.bytes() + levels + self.index.get().map_or(0, Index::bytes)
    }

    /// The shapes with the fewest points that are within a tolerance of the real ones.
    pub fn shapes(&self, tolerance: f64) -> &Arc<Shapes> {
        &self.level(tolerance).shapes
    }

    /// The features whose bounding boxes touch `bounds`, in order, and the x offsets of the world
    /// copies in which they may.
    pub fn find(&self, bounds: &Bounds) -> (Vec<u32>, Vec<f64>) {
        let copies = self.copies(bounds);
        let shifts: Vec<_> =
            copies.map(|copy| f64::from(copy) * self.period.unwrap_or(0.0)).collect();
        let moved = |shift: &f64| bounds.moved(-shift);
        (self.index().search(&shifts.iter().map(moved).collect::<Vec<_>>()), shifts)
    }

    /// Plans an image of `size` pixels whose first pixel is `corner` of the grid.
    pub fn plan(
        &self,
        grid: &RasterGrid,
        corner: (i64, i64),
        size: (u32, u32),
        method: Method,
    ) -> Rasterization {
        let method = match method {
            Method::Draw(drawing) if drawing.thins_outlines => {
                let pixels = self.polygon_size / (grid.pixel.0 * grid.pixel.1).sqrt() as f32;
                Method::Draw(Arc::new(drawing.for_polygons_of(pixels)))
            }
            other => other,
        };
        let (outlines, margin, work) = match method {
            Method::Burn(burn) => (&self.full, 1.0, Work::Burn(burn)),
            Method::Draw(drawing) if drawing.sizes.is_some() || drawing.pattern.is_some() => {
                let features = self.find(&grid.bounds(corner, size, drawing.margin())).0;
                return self.plan_listed(grid, corner, size, &drawing.list(&self.full, &features));
            }
            Method::Draw(drawing) => {
                (self.drawn_level(grid), drawing.margin(), Work::Draw(drawing))
            }
        };
        let features = |bounds: &Bounds| (!self.wants_all(bounds)).then(|| self.find(bounds).0);
        let parts = self.parts(grid, (corner, size), margin, features);
        Rasterization { outlines: Arc::clone(outlines), parts, size, work }
    }

    /// Plans an image of listed features, each with its own symbol. The list travels with the plan.
    pub fn plan_listed(
        &self,
        grid: &RasterGrid,
        corner: (i64, i64),
        size: (u32, u32),
        list: &SymbolList,
    ) -> Rasterization {
        let outlines = self.drawn_level(grid);
        let (listed, symbols) = Listed::new(list, outlines, grid);
        let margin = symbols.iter().map(ListedSymbol::margin).fold(1.0, f64::max);
        let parts = self.parts(grid, (corner, size), margin, |_| None);
        let in_part = |part: &Part| {
            let shows = |symbol: &&ListedSymbol| {
                symbol.window(&part.window).locate(outlines, symbol.feature as usize).is_some()
            };
            symbols.iter().filter(shows).copied().collect()
        };
        let work = Work::Listed(listed, parts.iter().map(in_part).collect());
        Rasterization { outlines: Arc::clone(outlines), parts, size, work }
    }

    /// Divides an image into parts. `features` lists those that may show within some bounds.
    fn parts(
        &self,
        grid: &RasterGrid,
        (corner, size): ((i64, i64), (u32, u32)),
        margin: f64,
        features: impl Fn(&Bounds) -> Option<Vec<u32>>,
    ) -> Vec<Part> {
        let part = |(left, top): (u32, u32)| {
            let corner = (corner.0 + i64::from(left), corner.1 + i64::from(top));
            let part_size = (PART_SIDE.min(size.0 - left), PART_SIDE.min(size.1 - top));
            let bounds = grid.bounds(corner, part_size, margin);
            let copies = self.copies(&bounds);
            Part {
                window: Window::new(grid, (corner, part_size), margin, (self.period, copies)),
                first_pixel: top as usize * size.0 as usize + left as usize,
                features: features(&bounds),
            }
        };
        let steps = |side: u32| (0..side).step_by(PART_SIDE as usize);
        steps(size.1).flat_map(|top| steps(size.0).map(move |left| (left, top))).map(part).collect()
    }

    fn drawn_level(&self, grid: &RasterGrid) -> &Arc<Outlines> {
        self.level(Self::DRAWING_TOLERANCE * grid.pixel.0.min(grid.pixel.1))
    }

    /// The `chosen` polygons that may cover part of an image, whose corner and size are as in
    /// [`Self::plan`].
    pub fn zones(
        &self,
        grid: &RasterGrid,
        area: ((i64, i64), (u32, u32)),
        chosen: impl Fn(usize) -> bool,
    ) -> Zones {
        let bounds = grid.bounds(area.0, area.1, 1.0);
        let copies = self.copies(&bounds);
        let has_area = |feature: usize| {
            self.full.features.get(feature).is_some_and(|entry| entry.dimensions & AREAS != 0)
        };
        let mut features = self.find(&bounds).0;
        features.retain(|&feature| has_area(feature as usize) && chosen(feature as usize));
        let window = Window::new(grid, area, 1.0, (self.period, copies));
        Zones {
            outlines: Arc::clone(&self.full),
            part: Part { window, first_pixel: 0, features: Some(features) },
        }
    }

    /// Whether the index would exclude too few features to be worth searching.
    fn wants_all(&self, bounds: &Bounds) -> bool {
        let Some([west, south, east, north]) = self.extent.map(|extent| extent.map(f64::from))
        else {
            return false;
        };
        let contains_all = bounds.west <= west
            && bounds.east >= east
            && bounds.south <= south
            && bounds.north >= north;
        contains_all || self.full.shapes.len() <= FEW_FEATURES
    }

    /// The world copies in which the geometry may touch `bounds`.
    fn copies(&self, bounds: &Bounds) -> std::ops::Range<i32> {
        self.extent.map_or(0..0, |extent| window::copies(extent, bounds, self.period))
    }

    fn index(&self) -> &Index {
        if let Some(index) = self.index.get() {
            return index;
        }
        // Built outside the lock: a thread that waits for rayon's workers may re-enter here.
        let index = self.full.index();
        self.index.get_or_init(|| index)
    }

    fn level(&self, tolerance: f64) -> &Arc<Outlines> {
        let fitting =
            self.levels.iter().rfind(|(level_tolerance, _)| *level_tolerance <= tolerance);
        fitting.map_or(&self.full, |(_, level)| level)
    }
}
