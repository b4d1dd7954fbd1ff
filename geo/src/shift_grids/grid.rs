//! A file of datum shifts on regular grids, and interpolation in it.

use std::fmt;
use std::sync::OnceLock;

/// How far outside a subgrid, in cells, a point still counts as on its edge.
const EDGE_TOLERANCE: f64 = 1e-4;

/// What the nodes of a shift grid hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShiftKind {
    /// Arc seconds to add to the longitude and to the latitude, positive east and north.
    Offsets,
    /// Metres to add to geocentric X, Y and Z.
    Translations,
}

impl ShiftKind {
    /// The number of values at each node.
    pub fn values(self) -> usize {
        if self == ShiftKind::Offsets { 2 } else { 3 }
    }
}

/// Where the nodes of a subgrid lie, in degrees.
#[derive(Debug, Clone, Copy)]
pub struct Lattice {
    /// The longitude and latitude of the south-western node.
    pub origin: [f64; 2],
    /// The distance between nodes, eastward and northward.
    pub spacing: [f64; 2],
    /// The number of columns and of rows, each at least 2.
    pub size: [usize; 2],
}

impl Lattice {
    /// A point's fractional column and row, in the turn of the globe that is nearest the lattice.
    fn position(&self, (lon, lat): (f64, f64)) -> [f64; 2] {
        let half_width = self.spacing[0] * self.last()[0] / 2.0;
        let east = crate::plane::wrap(lon - self.origin[0], half_width, 360.0);
        [east / self.spacing[0], (lat - self.origin[1]) / self.spacing[1]]
    }

    fn last(&self) -> [f64; 2] {
        self.size.map(|count| (count - 1) as f64)
    }

    fn contains(&self, point: (f64, f64)) -> bool {
        let is_within =
            |(at, last): (f64, f64)| (-EDGE_TOLERANCE..=last + EDGE_TOLERANCE).contains(&at);
        self.position(point).into_iter().zip(self.last()).all(is_within)
    }

    /// Whether all of `other` lies in this lattice's extent.
    pub fn encloses(&self, other: &Lattice) -> bool {
        let far = [0, 1].map(|axis| other.origin[axis] + other.spacing[axis] * other.last()[axis]);
        self.contains(other.origin.into()) && self.contains(far.into())
    }

    /// The degrees from a point to the nearest one in the extent.
    fn distance(&self, point: (f64, f64)) -> f64 {
        let (position, last) = (self.position(point), self.last());
        let beyond = |axis: usize| {
            (position[axis] - position[axis].clamp(0.0, last[axis])) * self.spacing[axis]
        };
        beyond(0).hypot(beyond(1))
    }
}

/// Reads a subgrid's nodes, in rows from south to north and each row from west to east. NaN marks
/// a missing value. `None` if they cannot be read.
pub type NodeReader = Box<dyn Fn() -> Option<Vec<f32>> + Send + Sync>;

/// One regular grid of a file. Its nodes are read when a point first falls in it.
pub struct Subgrid {
    /// Where its nodes lie.
    pub lattice: Lattice,
    /// The index of the coarser subgrid that it refines, which comes before it in the file.
    pub parent: Option<usize>,
    /// Whether the file asks for biquadratic interpolation, as NADCON 5 does.
    pub is_biquadratic: bool,
    read: NodeReader,
    nodes: OnceLock<Option<Vec<f32>>>,
}

impl Subgrid {
    /// A subgrid with no parent, and bilinear interpolation.
    pub fn new(lattice: Lattice, read: NodeReader) -> Subgrid {
        Subgrid { lattice, parent: None, is_biquadratic: false, read, nodes: OnceLock::new() }
    }

    /// The values at a point, or at the nearest point of the subgrid. Unused ones are zero.
    fn interpolate(
        &self,
        point: (f64, f64),
        kind: ShiftKind,
        is_biquadratic: bool,
    ) -> Option<[f64; 3]> {
        let nodes = self.nodes.get_or_init(&self.read).as_ref()?;
        let (position, size) = (self.lattice.position(point), self.lattice.size);
        let taps = if is_biquadratic && size[0].min(size[1]) > 2 { 3 } else { 2 };
        let [(column, across), (row, up)] = [0, 1].map(|at| weights(position[at], size[at], taps));
        let mut sums = [0.0; 3];
        for (y, row_weight) in up.iter().enumerate().take(taps) {
            for (x, column_weight) in across.iter().enumerate().take(taps) {
                let start = ((row + y) * size[0] + column + x) * kind.values();
                for (sum, &value) in sums.iter_mut().zip(nodes.get(start..start + kind.values())?) {
                    *sum += row_weight * column_weight * f64::from(value);
                }
            }
        }
        sums.iter().all(|sum| sum.is_finite()).then_some(sums)
    }
}

/// The first of the two or three nodes around a position on one axis, and their weights.
fn weights(position: f64, count: usize, taps: usize) -> (usize, [f64; 3]) {
    let position = position.clamp(0.0, (count - 1) as f64);
    let first = if taps == 2 { position.floor() } else { (position - 1.5).ceil() };
    let first = (first as usize).min(count - taps);
    let t = position - first as f64;
    if taps == 2 {
        return (first, [1.0 - t, t, 0.0]);
    }
    (first, [(t - 1.0) * (t - 2.0) / 2.0, t * (2.0 - t), t * (t - 1.0) / 2.0])
}

/// A file of datum shifts.
pub struct ShiftGrid {
    /// The file's name, by which PROJ finds it.
    pub name: String,
    /// What the grid's nodes hold.
    pub kind: ShiftKind,
    /// The grid's subgrids, in the file's order.
    pub subgrids: Vec<Subgrid>,
}

impl fmt::Debug for ShiftGrid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ShiftGrid({})", self.name)
    }
}

impl PartialEq for ShiftGrid {
    fn eq(&self, other: &ShiftGrid) -> bool {
        self.name == other.name
    }
}

impl ShiftGrid {
    /// The finest subgrid that contains a point.
    fn subgrid_at(&self, point: (f64, f64)) -> Option<&Subgrid> {
        let mut found = None;
        // A child follows its parent, so one pass descends all the way.
        for (index, subgrid) in self.subgrids.iter().enumerate() {
            if subgrid.parent == found && subgrid.lattice.contains(point) {
                found = Some(index);
            }
        }
        self.subgrids.get(found?)
    }

    /// The bilinear interpolation of the nodes at a longitude and latitude; `None` outside the grid.
    pub fn values_at(&self, point: (f64, f64)) -> Option<[f64; 3]> {
        self.subgrid_at(point)?.interpolate(point, self.kind, false)
    }

    /// Adds the offsets to a point, or with `is_inverse` finds the point that they move there.
    ///
    /// PROJ heeds a file's wish for biquadratic interpolation in only one of its two operations on
    /// offsets, and `may_be_biquadratic` says that this is the one.
    pub(super) fn offset(
        &self,
        point: (f64, f64),
        is_inverse: bool,
        may_be_biquadratic: bool,
    ) -> Option<(f64, f64)> {
        const CONVERGED_DEGREES: f64 = 1e-11;
        let mut subgrid = self.subgrid_at(point)?;
        let is_biquadratic = may_be_biquadratic && subgrid.is_biquadratic;
        let moved_by = |subgrid: &Subgrid, at| {
            Some(moved(point, subgrid.interpolate(at, self.kind, is_biquadratic)?, is_inverse))
        };
        let mut result = moved_by(subgrid, point)?;
        // NADCON 5 defines its inverse as one subtraction.
        if !is_inverse || is_biquadratic {
            return Some(result);
        }
        for _ in 0..10 {
            if !subgrid.lattice.contains(result) {
                let Some(neighbour) = self.subgrid_at(result) else { break };
                subgrid = neighbour;
            }
            let previous = result;
            result = moved_by(subgrid, previous)?;
            if (result.0 - previous.0).hypot(result.1 - previous.1) < CONVERGED_DEGREES {
                break;
            }
        }
        Some(result)
    }
}

/// Moves a point that is outside all of `grids` by the offsets on their nearest edge.
pub(super) fn offset_from_edge<'g>(
    grids: impl Iterator<Item = &'g ShiftGrid>,
    point: (f64, f64),
    is_inverse: bool,
) -> Option<(f64, f64)> {
    let distance = |subgrid: &Subgrid| subgrid.lattice.distance(point);
    let subgrids = grids.flat_map(|grid| &grid.subgrids);
    let nearest = subgrids.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    let first = moved(point, nearest.interpolate(point, ShiftKind::Offsets, false)?, is_inverse);
    let at = if is_inverse { first } else { point };
    Some(moved(point, nearest.interpolate(at, ShiftKind::Offsets, false)?, is_inverse))
}

fn moved((lon, lat): (f64, f64), [east, north, _]: [f64; 3], is_inverse: bool) -> (f64, f64) {
    let per_degree = if is_inverse { -3600.0 } else { 3600.0 };
    (lon + east / per_degree, (lat + north / per_degree).clamp(-90.0, 90.0))
}
