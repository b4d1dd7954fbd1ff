//! One axis of a rectilinear grid, whose cells may differ in size.

/// Maps between coordinates and pixel positions along one axis, linearly between its knots.
#[derive(Debug, Clone)]
pub struct GridAxis {
    /// Pairs of a position and its coordinate. Positions rise, and coordinates rise or fall.
    knots: Vec<[f64; 2]>,
    len: u32,
    /// The index of the stored cell that comes first along the axis.
    first_cell: u32,
}

impl GridAxis {
    /// An axis of `len` cells of one size, the first of which starts at `start`.
    pub fn even(start: f64, step: f64, len: u32) -> Self {
        let end = [len.into(), start + step * f64::from(len)];
        Self { knots: vec![[0.0, start], end], len, first_cell: 0 }
    }

    /// An axis from the edges of its cells, unless they do not strictly rise or fall.
    pub fn from_edges(edges: &[f64]) -> Option<Self> {
        let knots = (0..).zip(edges).map(|(index, &edge)| [f64::from(index), edge]);
        Self::checked(knots.collect(), edges.len().checked_sub(1)?)
    }

    /// An axis whose cells meet halfway between their `centres`, and whose outer edges are `ends`.
    pub fn from_centres(centres: &[f64], ends: [f64; 2]) -> Option<Self> {
        let inner = (0..).zip(centres).map(|(index, &centre)| [f64::from(index) + 0.5, centre]);
        let knots = [[0.0, ends[0]]].into_iter().chain(inner);
        Self::checked(knots.chain([[centres.len() as f64, ends[1]]]).collect(), centres.len())
    }

    fn checked(knots: Vec<[f64; 2]>, len: usize) -> Option<Self> {
        let direction = knots.last()?[1] - knots.first()?[1];
        let is_monotonic = knots.windows(2).all(|pair| (pair[1][1] - pair[0][1]) * direction > 0.0);
        let len = u32::try_from(len).ok().filter(|&len| len > 0)?;
        (is_monotonic && direction.is_finite()).then_some(Self { knots, len, first_cell: 0 })
    }

    /// This axis for cells that are stored from its middle on, as longitudes 0 to 10 and then 350 to
    /// 359 are. `first_cell` is the stored index of the cell at which the axis starts.
    pub fn rolled(self, first_cell: u32) -> Self {
        Self { first_cell, ..self }
    }

    /// The coordinate at which the first cell starts and the size of a cell, if all have one size.
    pub(super) fn as_even(&self) -> Option<(f64, f64)> {
        let [start, end] = self.knots[..] else { return None };
        (self.first_cell == 0).then(|| (start[1], (end[1] - start[1]) / end[0]))
    }

    pub(super) fn cells(&self) -> u32 {
        self.len
    }

    pub(super) fn is_rolled(&self) -> bool {
        self.first_cell > 0
    }

    /// The lowest and the highest coordinate.
    pub(super) fn range(&self) -> (f64, f64) {
        let (start, end) = (self.knots[0][1], self.knots[self.knots.len() - 1][1]);
        (start.min(end), start.max(end))
    }

    pub(super) fn position(&self, coordinate: f64) -> f64 {
        self.roll(self.interpolate(1, coordinate), self.first_cell)
    }

    pub(super) fn coordinate(&self, position: f64) -> f64 {
        self.interpolate(0, self.roll(position, self.len - self.first_cell))
    }

    fn roll(&self, position: f64, by: u32) -> f64 {
        let len = f64::from(self.len);
        let is_moved = self.is_rolled() && (0.0..len).contains(&position);
        if is_moved { (position + f64::from(by)) % len } else { position }
    }

    /// Looks up `value` in one part of the knots, and returns the other. The outer pieces continue.
    fn interpolate(&self, from: usize, value: f64) -> f64 {
        let (knots, to) = (&self.knots, 1 - from);
        let rises = knots[0][from] < knots[1][from];
        let index =
            knots[1..knots.len() - 1].partition_point(|knot| (knot[from] <= value) == rises);
        let (a, b) = (knots[index], knots[index + 1]);
        a[to] + (value - a[from]) / (b[from] - a[from]) * (b[to] - a[to])
    }
}
