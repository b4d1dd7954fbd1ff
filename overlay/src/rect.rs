//! Bounding boxes on the grid or on the plane, and a spatial index of them.

use tilery_geo::Bounds;
use tilery_vector::Index;

/// A coordinate on the grid or on the plane.
pub(crate) trait Coordinate: Copy + PartialOrd + Send + Sync {
    const MIN_VALUE: Self;
    const MAX_VALUE: Self;

    fn to_f64(self) -> f64;
}

impl Coordinate for i64 {
    const MIN_VALUE: Self = Self::MIN;
    const MAX_VALUE: Self = Self::MAX;

    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl Coordinate for f64 {
    const MIN_VALUE: Self = Self::NEG_INFINITY;
    const MAX_VALUE: Self = Self::INFINITY;

    fn to_f64(self) -> f64 {
        self
    }
}

/// A closed bounding box. An empty one has `min` above `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub(crate) struct Rect<T> {
    pub(crate) min: [T; 2],
    pub(crate) max: [T; 2],
}

// SAFETY: four numbers in a row have no padding.
unsafe impl bytemuck::NoUninit for Rect<f64> {}

impl<T: Coordinate> Rect<T> {
    pub(crate) const EMPTY: Self = Self { min: [T::MAX_VALUE; 2], max: [T::MIN_VALUE; 2] };

    #[inline]
    pub(crate) fn around(points: &[[T; 2]]) -> Self {
        points.iter().fold(Self::EMPTY, |all, &at| all.union(Self { min: at, max: at }))
    }

    #[inline]
    pub(crate) fn union(self, other: Self) -> Self {
        let lesser = |a: T, b: T| if a < b { a } else { b };
        let greater = |a: T, b: T| if a > b { a } else { b };
        Self {
            min: [lesser(self.min[0], other.min[0]), lesser(self.min[1], other.min[1])],
            max: [greater(self.max[0], other.max[0]), greater(self.max[1], other.max[1])],
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.min[0] > self.max[0]
    }

    /// One bit for each side that the other lies wholly beyond.
    #[inline]
    pub(crate) fn sides_beyond(&self, other: &Self) -> u8 {
        u8::from(other.max[0] < self.min[0])
            | u8::from(other.min[0] > self.max[0]) << 1
            | u8::from(other.max[1] < self.min[1]) << 2
            | u8::from(other.min[1] > self.max[1]) << 3
    }

    #[inline]
    pub(crate) fn intersects(&self, other: &Self) -> bool {
        (other.max[0] >= self.min[0])
            & (other.min[0] <= self.max[0])
            & (other.max[1] >= self.min[1])
            & (other.min[1] <= self.max[1])
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.union(*other) == *self
    }

    pub(crate) fn bounds(&self) -> Bounds {
        let ([west, south], [east, north]) = (self.min.map(T::to_f64), self.max.map(T::to_f64));
        Bounds { west, south, east, north }
    }
}

impl Rect<f64> {
    /// The bounding box translated along x.
    pub(crate) fn moved(self, dx: f64) -> Self {
        let [min, max] = [self.min, self.max].map(|[x, y]| [x + dx, y]);
        Self { min, max }
    }
}

/// Bounding boxes with a spatial index.
pub(crate) struct RectIndex<T> {
    pub(crate) all: Vec<Rect<T>>,
    index: Index,
}

/// An R-tree of the bounding boxes that are not empty.
pub(crate) fn index_of<T: Coordinate>(rects: &[Rect<T>]) -> Index {
    Index::from_bounds(rects.len(), |at| match rects[at] {
        rect if rect.is_empty() => Rect::<f64>::EMPTY.bounds(),
        rect => rect.bounds(),
    })
}

impl<T: Coordinate> RectIndex<T> {
    pub(crate) fn new(all: Vec<Rect<T>>) -> Self {
        Self { index: index_of(&all), all }
    }

    /// The indices of the bounding boxes that intersect `rect`, in ascending order.
    pub(crate) fn intersecting(&self, rect: &Rect<T>) -> Vec<u32> {
        if rect.is_empty() {
            return Vec::new();
        }
        let mut hits = self.index.search(&[rect.bounds()]);
        hits.retain(|&at| self.all[at as usize].intersects(rect));
        hits
    }
}
