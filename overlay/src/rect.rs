//! Boxes on the grid or on the plane, and finding the ones that meet.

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

/// A box with its border. An empty one is inside out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rect<T> {
    pub(crate) least: [T; 2],
    pub(crate) most: [T; 2],
}

impl<T: Coordinate> Rect<T> {
    pub(crate) const EMPTY: Self = Self { least: [T::MAX_VALUE; 2], most: [T::MIN_VALUE; 2] };

    #[inline]
    pub(crate) fn around(points: &[[T; 2]]) -> Self {
        points.iter().fold(Self::EMPTY, |all, &at| all.union(Self { least: at, most: at }))
    }

    #[inline]
    pub(crate) fn union(self, other: Self) -> Self {
        let lesser = |a: T, b: T| if a < b { a } else { b };
        let greater = |a: T, b: T| if a > b { a } else { b };
        Self {
            least: [lesser(self.least[0], other.least[0]), lesser(self.least[1], other.least[1])],
            most: [greater(self.most[0], other.most[0]), greater(self.most[1], other.most[1])],
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.least[0] > self.most[0]
    }

    /// One bit for each side that the other lies wholly beyond.
    #[inline]
    pub(crate) fn sides_beyond(&self, other: &Self) -> u8 {
        u8::from(other.most[0] < self.least[0])
            | u8::from(other.least[0] > self.most[0]) << 1
            | u8::from(other.most[1] < self.least[1]) << 2
            | u8::from(other.least[1] > self.most[1]) << 3
    }

    #[inline]
    pub(crate) fn meets(&self, other: &Self) -> bool {
        (other.most[0] >= self.least[0])
            & (other.least[0] <= self.most[0])
            & (other.most[1] >= self.least[1])
            & (other.least[1] <= self.most[1])
    }

    pub(crate) fn holds(&self, other: &Self) -> bool {
        self.union(*other) == *self
    }

    pub(crate) fn bounds(&self) -> Bounds {
        let ([west, south], [east, north]) = (self.least.map(T::to_f64), self.most.map(T::to_f64));
        Bounds { west, south, east, north }
    }
}

impl Rect<f64> {
    /// The same box further east.
    pub(crate) fn moved(self, dx: f64) -> Self {
        let [least, most] = [self.least, self.most].map(|[x, y]| [x + dx, y]);
        Self { least, most }
    }
}

/// Many boxes, indexed.
pub(crate) struct Rects<T> {
    pub(crate) all: Vec<Rect<T>>,
    index: Index,
}

impl<T: Coordinate> Rects<T> {
    pub(crate) fn new(all: Vec<Rect<T>>) -> Self {
        let bounds = |at: usize| match all[at] {
            rect if rect.is_empty() => Rect::<f64>::EMPTY.bounds(),
            rect => rect.bounds(),
        };
        Self { index: Index::of_boxes(all.len(), bounds), all }
    }

    /// The boxes that meet one, rising.
    pub(crate) fn meeting(&self, rect: &Rect<T>) -> Vec<u32> {
        if rect.is_empty() {
            return Vec::new();
        }
        let mut found = self.index.search(&[rect.bounds()]);
        found.retain(|&at| self.all[at as usize].meets(rect));
        found
    }
}
