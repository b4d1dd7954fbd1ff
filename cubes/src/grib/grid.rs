//! A grid's coordinates, and the order in which a field stores its points.
//!
//! Every grid is presented as rows from north to south, each from west to east.

use std::f64::consts::PI;

use tilery_config::Excess;
use tilery_decode::DecodeError;

use super::projection::Mapping;
use super::{damaged, unsupported};

/// A field is decoded whole, to 512 MiB at most.
pub(super) const MAX_POINTS: u64 = 1 << 27;
const MAX_SIDE: u64 = 1 << 17;

/// A grid.
#[derive(Debug, PartialEq)]
pub(super) struct Grid {
    pub(super) layout: Layout,
    pub(super) x: Axis,
    pub(super) y: Axis,
    /// `None` for plain longitudes and latitudes.
    pub(super) mapping: Option<Mapping>,
    /// ecCodes' name for the kind of grid.
    pub(super) kind: &'static str,
}

/// The centres of a grid's columns or rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Axis {
    Even {
        first: f64,
        step: f64,
    },
    /// Rows from `first` on, of a global grid with `n` of them between a pole and the equator.
    Gaussian {
        n: u64,
        first: u64,
    },
}

/// How stored points map to columns and rows.
#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) scanning: Scanning,
    /// The rows of a reduced grid, as stored. Each column takes a row's nearest point.
    pub(super) rows: Option<Vec<Row>>,
}

/// One row of a reduced grid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Row {
    pub(super) len: usize,
    /// The position of the first column's centre, and the distance between columns, in points.
    pub(super) origin: f64,
    pub(super) step: f64,
    /// Whether the row goes round the earth.
    pub(super) wraps: bool,
}

/// The flags of GRIB 2's table 3.4, whose first three are also GRIB 1's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scanning(pub(super) u8);

impl Scanning {
    pub(super) fn is_westward(self) -> bool {
        self.0 & 0x80 != 0
    }

    pub(super) fn is_northward(self) -> bool {
        self.0 & 0x40 != 0
    }

    pub(super) fn is_by_column(self) -> bool {
        self.0 & 0x20 != 0
    }

    /// Whether every second row or column runs backwards.
    pub(super) fn alternates(self) -> bool {
        self.0 & 0x10 != 0
    }
}

impl Layout {
    pub(super) fn new(
        (width, height): (u64, u64),
        scanning: Scanning,
    ) -> Result<Self, DecodeError> {
        if scanning.0 & 0x0e != 0 {
            return Err(unsupported("a staggered grid"));
        } else if width == 0 || height == 0 {
            return Err(damaged(format_args!("a grid has {width} x {height} points")));
        } else if width.max(height) > MAX_SIDE || width * height > MAX_POINTS {
            return Err(Excess(format!(
                "it has a GRIB grid of {width} x {height} points, and the limit is {MAX_POINTS} in all and {MAX_SIDE} on a side"
            ))
            .into());
        }
        Ok(Self { width: width as usize, height: height as usize, scanning, rows: None })
    }

    /// The points of a field, missing ones included.
    pub(super) fn points(&self) -> usize {
        let of_rows = |rows: &Vec<Row>| rows.iter().map(|row| row.len).sum();
        self.rows.as_ref().map_or(self.width * self.height, of_rows)
    }
}

impl Axis {
    pub(super) fn values(self, len: usize) -> Vec<f64> {
        let value = |index: usize| match self {
            // Rounding gives 0.3 and not 0.30000000000000004, and moves no point noticeably.
            Self::Even { first, step } => ((first + step * index as f64) * 1e9).round() / 1e9,
            Self::Gaussian { n, first } => gaussian_latitude(n, first + index as u64),
        };
        (0..len).map(value).collect()
    }
}

/// A grid of longitudes and latitudes, as its section defines it. Points are (longitude, latitude).
pub(super) struct Geographic {
    /// The width is ignored if there are `row_lengths`.
    pub(super) size: (u64, u64),
    pub(super) first: (f64, f64),
    pub(super) last: (f64, f64),
    /// Too coarsely rounded to place points by, and sometimes wrong.
    pub(super) longitude_step: Option<f64>,
    /// By how many degrees the corners may have been rounded.
    pub(super) precision: f64,
    /// For Gaussian latitudes, the rows between a pole and the equator.
    pub(super) gaussian: Option<u64>,
    pub(super) row_lengths: Option<Vec<u64>>,
    pub(super) scanning: Scanning,
    pub(super) mapping: Option<Mapping>,
}

impl Geographic {
    pub(super) fn grid(self) -> Result<Grid, DecodeError> {
        let (x, layout) = match &self.row_lengths {
            Some(lengths) => self.reduced_rows(lengths)?,
            None => (self.longitudes(), Layout::new(self.size, self.scanning)?),
        };
        let y = self.latitudes()?;
        let kind = match (self.gaussian.is_some(), layout.rows.is_some(), self.mapping.is_some()) {
            (false, false, false) => "regular_ll",
            (false, false, true) => "rotated_ll",
            (false, true, _) => "reduced_ll",
            (true, false, false) => "regular_gg",
            (true, false, true) => "rotated_gg",
            (true, true, false) => "reduced_gg",
            (true, true, true) => "reduced_rotated_gg",
        };
        Ok(Grid { layout, x, y, mapping: self.mapping, kind })
    }

    /// The westernmost longitude, from -180 to 180, and the degrees from it to the easternmost.
    fn span(&self) -> (f64, f64) {
        let (first, last) = (self.first.0, self.last.0);
        let (west, east) = if self.scanning.is_westward() { (last, first) } else { (first, last) };
        let span = if east > west { east - west } else { 360.0 - (west - east).rem_euclid(360.0) };
        (wrap_longitude(west), span)
    }

    fn longitudes(&self) -> Axis {
        let ((west, mut span), width) = (self.span(), self.size.0 as f64);
        if width <= 1.0 {
            return Axis::Even { first: west, step: 0.0 };
        }
        // A grid that overlaps itself, as from 0 to 361, may give its last longitude as 1.
        let stated_span = self.longitude_step.unwrap_or(0.0) * (width - 1.0);
        if (stated_span - span - 360.0).abs() < self.precision * width {
            span += 360.0;
        }
        let is_global = (span + 360.0 / width - 360.0).abs() < self.precision;
        let step = if is_global { 360.0 / width } else { span / (width - 1.0) };
        Axis::Even { first: west, step }
    }

    fn latitudes(&self) -> Result<Axis, DecodeError> {
        let (first, last, rows) = (self.first.1, self.last.1, self.size.1);
        let (north, south) =
            if self.scanning.is_northward() { (last, first) } else { (first, last) };
        if north.abs().max(south.abs()) > 90.0 + self.precision || rows > 1 && north <= south {
            let way = if self.scanning.is_northward() { "north" } else { "south" };
            return Err(damaged(format_args!(
                "a grid's rows run {way}, from latitude {first} to {last}"
            )));
        }
        let Some(n) = self.gaussian else {
            return Ok(Axis::Even {
                first: north,
                step: (south - north) / (rows.max(2) - 1) as f64,
            });
        };
        // Gaussian latitudes lie within a few hundredths of a row of these even ones.
        let row =
            |latitude: f64| ((90.0 - latitude) / 180.0 * (2.0 * n as f64 + 0.5) - 0.75).round();
        let first_row = row(north).max(0.0) as u64;
        if first_row + rows > 2 * n || (row(south) - (first_row + rows - 1) as f64).abs() > 1.0 {
            return Err(damaged(format_args!(
                "Gaussian grid N{n} does not have {rows} rows from latitude {north} to {south}"
            )));
        }
        Ok(Axis::Gaussian { n, first: first_row })
    }

    /// The columns of a reduced grid are the points of its longest row. They are as close as any
    /// row's, so the cell around each stored point holds that point's value.
    fn reduced_rows(&self, lengths: &[u64]) -> Result<(Axis, Layout), DecodeError> {
        if self.scanning.is_westward() || self.scanning.is_by_column() {
            return Err(unsupported("a reduced grid whose rows do not run east"));
        }
        let ((west, span), longest) = (self.span(), lengths.iter().copied().max().unwrap_or(0));
        let wraps = span + 1.5 * 360.0 / longest as f64 > 360.0;
        // A row's points, and the longitude and spacing of those.
        let points = |len: u64| match (self.gaussian, wraps) {
            _ if len == 0 => (0, west, 360.0),
            (None, true) => (len, west, 360.0 / len as f64),
            (None, false) => (len, west, span / (len.max(2) - 1) as f64),
            // The lengths are those of whole parallels, which start at longitude 0.
            (Some(_), _) => {
                let step = 360.0 / len as f64;
                let first = ((west - self.precision) / step).ceil();
                let inside = ((west + span + self.precision) / step).floor() - first + 1.0;
                (if wraps { len } else { inside as u64 }, first * step, step)
            }
        };
        let (mut width, mut first, step) = points(longest);
        if self.gaussian.is_some() && !wraps {
            // Other rows may start further west, and end further east.
            let (start, end) = ((west / step).round(), ((west + span) / step).round());
            (width, first) = ((end - start) as u64 + 1, start * step);
        }
        let row = |&len: &u64| {
            let (len, start, spacing) = points(len);
            Row {
                len: len as usize,
                origin: (first - start) / spacing,
                step: step / spacing,
                wraps,
            }
        };
        let mut layout = Layout::new((width, self.size.1), self.scanning)?;
        layout.rows = Some(lengths.iter().map(row).collect());
        Ok((Axis::Even { first, step }, layout))
    }
}

/// The same meridian, from -180 up to 180.
pub(super) fn wrap_longitude(longitude: f64) -> f64 {
    ((longitude - 360.0 * ((longitude + 180.0) / 360.0).floor()) * 1e9).round() / 1e9
}

/// The latitude of a row, counted from the north, of a Gaussian grid: the arcsine of a root of the
/// Legendre polynomial of degree 2n.
///
/// Olver's expansion in the zeros of the Bessel function J0 gives it in constant time, where
/// Newton's method would let a header ask for seconds of work. It is within 1e-5 degrees from N16 on.
fn gaussian_latitude(n: u64, row: u64) -> f64 {
    const FIRST_ZEROS: [f64; 3] =
        [2.404_825_557_695_773, 5.520_078_110_286_311, 8.653_727_912_911_013];
    let from_pole = row.min(2 * n - 1 - row);
    let zero = FIRST_ZEROS.get(from_pole as usize).copied().unwrap_or_else(|| {
        // McMahon's expansion.
        let beta = (from_pole as f64 + 0.75) * PI;
        beta + 1.0 / (8.0 * beta) - 31.0 / (384.0 * beta.powi(3))
            + 3779.0 / (15360.0 * beta.powi(5))
    });
    let rho = 2.0 * n as f64 + 0.5;
    let psi = zero / rho;
    let latitude = 90.0 - (psi + (psi / psi.tan() - 1.0) / (8.0 * psi * rho * rho)).to_degrees();
    if row < n { latitude } else { -latitude }
}
