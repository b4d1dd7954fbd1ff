//! Affine transforms and bounding boxes.

/// Maps pixels to coordinates: `x = a*col + b*row + c` and `y = d*col + e*row + f`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Affine {
    /// Change of x per column.
    pub a: f64,
    /// Change of x per row.
    pub b: f64,
    /// The x of the first pixel's outer corner.
    pub c: f64,
    /// Change of y per column.
    pub d: f64,
    /// Change of y per row.
    pub e: f64,
    /// The y of the first pixel's outer corner.
    pub f: f64,
}

impl Affine {
    /// The coordinates of a pixel position.
    #[inline]
    pub fn apply(&self, col: f64, row: f64) -> (f64, f64) {
        (self.a * col + self.b * row + self.c, self.d * col + self.e * row + self.f)
    }

    /// The transform that only scales each axis.
    pub fn scaling(x: f64, y: f64) -> Affine {
        Affine { a: x, b: 0.0, c: 0.0, d: 0.0, e: y, f: 0.0 }
    }

    /// This transform followed by `next`.
    pub fn then(&self, next: &Affine) -> Affine {
        let (c, f) = next.apply(self.c, self.f);
        let (a, b) = (next.a * self.a + next.b * self.d, next.a * self.b + next.b * self.e);
        let (d, e) = (next.d * self.a + next.e * self.d, next.d * self.b + next.e * self.e);
        Affine { a, b, c, d, e, f }
    }

    /// The area of one pixel, in the square of the CRS's unit.
    pub fn pixel_area(&self) -> f64 {
        (self.a * self.e - self.b * self.d).abs()
    }

    /// The inverse transform, or `None` if this one is singular or not finite.
    pub fn inverse(&self) -> Option<Affine> {
        let determinant = self.a * self.e - self.b * self.d;
        let [a, b, d, e] = [self.e, -self.b, -self.d, self.a].map(|term| term / determinant);
        let (c, f) = (-(a * self.c + b * self.f), -(d * self.c + e * self.f));
        let finite = [determinant, a, b, c, d, e, f].iter().all(|term| term.is_finite());
        finite.then_some(Affine { a, b, c, d, e, f })
    }

    /// The transform of an image that fills `bounds`, with its first row in the north.
    pub fn north_up(bounds: Bounds, width: u32, height: u32) -> Affine {
        let a = (bounds.east - bounds.west) / f64::from(width);
        let e = (bounds.south - bounds.north) / f64::from(height);
        Affine { a, b: 0.0, c: bounds.west, d: 0.0, e, f: bounds.north }
    }
}

/// An axis-aligned bounding box. Its methods are planar and ignore the antimeridian.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    /// The minimum x.
    pub west: f64,
    /// The minimum y.
    pub south: f64,
    /// The maximum x.
    pub east: f64,
    /// The maximum y.
    pub north: f64,
}

impl Bounds {
    pub(crate) const INFINITE: Bounds = Bounds {
        west: f64::NEG_INFINITY,
        south: f64::NEG_INFINITY,
        east: f64::INFINITY,
        north: f64::INFINITY,
    };

    /// The overlap of two bounding boxes, or `None` if they are disjoint or only touch.
    pub fn intersection(&self, o: &Bounds) -> Option<Bounds> {
        let (west, east) = (self.west.max(o.west), self.east.min(o.east));
        let (south, north) = (self.south.max(o.south), self.north.min(o.north));
        (west < east && south < north).then_some(Bounds { west, south, east, north })
    }

    /// The smallest bounding box that contains both.
    pub fn union(&self, o: &Bounds) -> Bounds {
        let (west, east) = (self.west.min(o.west), self.east.max(o.east));
        Bounds { west, south: self.south.min(o.south), east, north: self.north.max(o.north) }
    }

    /// The bounding box moved along x.
    pub fn moved(&self, by: f64) -> Bounds {
        Bounds { west: self.west + by, east: self.east + by, ..*self }
    }

    /// The middle of the bounding box.
    pub fn centre(&self) -> (f64, f64) {
        (self.west.midpoint(self.east), self.south.midpoint(self.north))
    }

    pub(crate) fn point((x, y): (f64, f64)) -> Bounds {
        Bounds { west: x, south: y, east: x, north: y }
    }

    /// The bounding box of some points, or `None` if there are none.
    pub fn around(points: impl IntoIterator<Item = (f64, f64)>) -> Option<Bounds> {
        points.into_iter().map(Bounds::point).reduce(|all, next| all.union(&next))
    }

    /// The bounding box widened on each side.
    pub fn padded(&self, x: f64, y: f64) -> Bounds {
        let Bounds { west, south, east, north } = *self;
        Bounds { west: west - x, south: south - y, east: east + x, north: north + y }
    }
}

/// `value` moved by whole periods to within half a period of `middle`.
///
/// Both ends of that range stay where they are, so the world's east edge remains its east edge.
#[inline]
pub(crate) fn wrap(value: f64, middle: f64, period: f64) -> f64 {
    let offset = value - middle;
    if offset.abs() <= period * (0.5 + 1e-13) {
        value
    } else {
        value - period * (offset / period).round()
    }
}

/// Whether two numbers of a definition differ only by the digits that formats print.
pub(crate) fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-11 * a.abs().max(b.abs()).max(1.0)
}
