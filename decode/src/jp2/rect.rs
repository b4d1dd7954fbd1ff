//! Rectangles on a codestream's reference grid, and on the coarser grids that derive from it.

/// The samples from `(x0, y0)` up to, but not including, `(x1, y1)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Rect {
    pub(super) x0: u64,
    pub(super) y0: u64,
    pub(super) x1: u64,
    pub(super) y1: u64,
}

/// A subband's kind: LL is 0, HL 1, LH 2 and HH 3. Bit 0 means high-pass across, and bit 1 down.
pub(super) type Orientation = u8;

/// The subbands that a resolution adds. Resolution 0 is the coarsest.
pub(super) fn orientations(resolution: u8) -> std::ops::Range<Orientation> {
    if resolution == 0 { 0..1 } else { 1..4 }
}

impl Rect {
    /// The cell at a column and row of a grid that starts at 0.
    pub(super) fn cell((column, row): (u64, u64), (width, height): (u64, u64)) -> Self {
        let (x0, y0) = (column * width, row * height);
        Self { x0, y0, x1: x0 + width, y1: y0 + height }
    }

    pub(super) fn width(self) -> usize {
        self.x1.saturating_sub(self.x0) as usize
    }

    pub(super) fn height(self) -> usize {
        self.y1.saturating_sub(self.y0) as usize
    }

    pub(super) fn area(self) -> usize {
        self.width().saturating_mul(self.height())
    }

    pub(super) fn is_empty(self) -> bool {
        self.x1 <= self.x0 || self.y1 <= self.y0
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        Self {
            x0: self.x0.max(other.x0),
            y0: self.y0.max(other.y0),
            x1: self.x1.min(other.x1),
            y1: self.y1.min(other.y1),
        }
    }

    pub(super) fn moved(self, (x, y): (u64, u64)) -> Self {
        Self { x0: self.x0 + x, y0: self.y0 + y, x1: self.x1 + x, y1: self.y1 + y }
    }

    /// The rectangle with a margin all round, unless it is empty.
    pub(super) fn grown(self, margin: u64) -> Self {
        if self.is_empty() {
            return self;
        }
        let (x0, y0) = (self.x0.saturating_sub(margin), self.y0.saturating_sub(margin));
        Self { x0, y0, x1: self.x1 + margin, y1: self.y1 + margin }
    }

    /// The samples that are left after halving the resolution `level` times.
    pub(super) fn reduced(self, level: u8) -> Self {
        let reduce = |at: u64| at.div_ceil(1 << level);
        Self { x0: reduce(self.x0), y0: reduce(self.y0), x1: reduce(self.x1), y1: reduce(self.y1) }
    }

    /// The coefficients of a subband that lie in this part of a resolution. Low-pass coefficients
    /// lie at even positions, and high-pass ones at odd positions.
    pub(super) fn subband(self, orientation: Orientation) -> Self {
        let [x, y] = [orientation & 1, orientation >> 1].map(|is_high| u64::from(1 - is_high));
        let Self { x0, y0, x1, y1 } = self.moved((x, y));
        Self { x0: x0 / 2, y0: y0 / 2, x1: x1 / 2, y1: y1 / 2 }
    }

    /// The columns and rows of the [cells](Self::cell) that the rectangle touches.
    pub(super) fn cells(self, (width, height): (u64, u64)) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        let (x1, y1) = (self.x1.div_ceil(width), self.y1.div_ceil(height));
        Self { x0: self.x0 / width, y0: self.y0 / height, x1, y1 }
    }

    /// Every position, row by row.
    pub(super) fn positions(self) -> impl Iterator<Item = (u64, u64)> {
        (self.y0..self.y1).flat_map(move |y| (self.x0..self.x1).map(move |x| (x, y)))
    }
}
