//! Least-squares fits of one plane to another: polynomials and homographies.

use crate::{Affine, Bounds};

pub(super) type Point = (f64, f64);

/// A pivot below this fraction of the number of equations means that the points do not decide the fit.
const MIN_PIVOT: f64 = 1e-11;
/// A homography's denominator is about 1 on the image, and 0 on its horizon.
const MIN_DENOMINATOR: f64 = 1e-3;

/// A polynomial of order 1 or 2, or a homography, between two planes.
#[derive(Debug, Clone)]
pub(super) struct Mapping {
    /// Brings the input near the unit square, where the equations are well conditioned.
    input: Affine,
    /// For each output axis, the coefficients of 1, u, v, u², uv and v².
    numerators: [[f64; 6]; 2],
    /// The coefficients of 1, u and v.
    denominator: [f64; 3],
    output: Affine,
}

impl Mapping {
    /// Fits a polynomial with `TERMS` terms: 3 for order 1, and 6 for order 2. `input` normalises `from`.
    pub(super) fn polynomial<const TERMS: usize>(
        from: &[Point],
        to: &[Point],
        input: Affine,
    ) -> Option<Mapping> {
        let output = from_unit_square(to)?;
        let (target, mut numerators) = (output.inverse()?, [[0.0; 6]; 2]);
        for (axis, numerator) in numerators.iter_mut().enumerate() {
            let equations = from.iter().zip(to).map(|(from, to)| {
                let all = terms(input.apply(from.0, from.1));
                let value = <[f64; 2]>::from(target.apply(to.0, to.1))[axis];
                (std::array::from_fn(|term| all[term]), value)
            });
            numerator[..TERMS].copy_from_slice(&solve::<TERMS>(equations)?);
        }
        Some(Mapping { input, numerators, denominator: [1.0, 0.0, 0.0], output })
    }

    /// Fits a homography by the direct linear transformation, and returns it with its exact inverse.
    ///
    /// With over four points the result depends on how they are normalised, so that is done as in GDAL.
    pub(super) fn homography(from: &[Point], to: &[Point]) -> Option<[Mapping; 2]> {
        let (source, output) = (from_unit_square(from)?, from_unit_square(to)?);
        let (input, target) = (source.inverse()?, output.inverse()?);
        let equations = from.iter().zip(to).flat_map(|(from, to)| {
            let ((u, v), (x, y)) = (input.apply(from.0, from.1), target.apply(to.0, to.1));
            [
                ([1.0, u, v, 0.0, 0.0, 0.0, -x * u, -x * v], x),
                ([0.0, 0.0, 0.0, 1.0, u, v, -y * u, -y * v], y),
            ]
        });
        let h = solve(equations)?;
        // Both the rows and the columns are in the order 1, x, y.
        let matrix = [[1.0, h[6], h[7]], [h[0], h[1], h[2]], [h[3], h[4], h[5]]];
        let of_matrix = |[denominator, x, y]: [[f64; 3]; 3], input, output| {
            let numerators = [x, y].map(|[one, u, v]| [one, u, v, 0.0, 0.0, 0.0]);
            Mapping { input, numerators, denominator, output }
        };
        Some([of_matrix(matrix, input, output), of_matrix(invert(matrix)?, target, source)])
    }

    /// The same mapping as an affine transform, if it was fitted with order 1.
    pub(super) fn linear_part(&self) -> Affine {
        let [[c, a, b, ..], [f, d, e, ..]] = self.numerators;
        self.input.then(&Affine { a, b, c, d, e, f }).then(&self.output)
    }

    /// Whether a point lies clear of a homography's horizon, on the side of the control points.
    pub(super) fn is_defined_at(&self, (x, y): Point) -> bool {
        dot(&self.denominator, &terms(self.input.apply(x, y))) > MIN_DENOMINATOR
    }

    /// Maps a point. One beyond a homography's horizon lands far away.
    #[inline]
    pub(super) fn apply(&self, (x, y): Point) -> Point {
        let terms = terms(self.input.apply(x, y));
        let denominator = dot(&self.denominator, &terms).max(MIN_DENOMINATOR);
        let [x, y] = self.numerators.each_ref().map(|axis| dot(axis, &terms) / denominator);
        self.output.apply(x, y)
    }
}

/// The transform from the unit square to the bounding box of some points.
pub(super) fn from_unit_square(points: &[Point]) -> Option<Affine> {
    let Bounds { west, south, east, north } = Bounds::around(points.iter().copied())?;
    Some(Affine { a: east - west, b: 0.0, c: west, d: 0.0, e: north - south, f: south })
}

#[inline]
fn terms((u, v): Point) -> [f64; 6] {
    [1.0, u, v, u * u, u * v, v * v]
}

#[inline]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn invert(m: [[f64; 3]; 3]) -> Option<[[f64; 3]; 3]> {
    let cofactor = |row: usize, column: usize| {
        let at = |down: usize, across: usize| m[(row + down) % 3][(column + across) % 3];
        at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
    };
    let determinant: f64 = (0..3).map(|column| m[0][column] * cofactor(0, column)).sum();
    let row = |row| std::array::from_fn(|column| cofactor(column, row) / determinant);
    (determinant.abs() > MIN_PIVOT).then(|| std::array::from_fn(row))
}

/// The least-squares solution of linear equations, or `None` if they do not decide every unknown.
///
/// The normal equations are symmetric and positive, so elimination needs no exchange of rows.
fn solve<const N: usize>(equations: impl Iterator<Item = ([f64; N], f64)>) -> Option<[f64; N]> {
    let (mut rows, mut count) = ([([0.0; N], 0.0); N], 0.0);
    let add = |row: &mut ([f64; N], f64), (factors, value): ([f64; N], f64), times: f64| {
        row.0.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += times * factor);
        row.1 += times * value;
    };
    for equation in equations {
        rows.iter_mut().zip(equation.0).for_each(|(row, times)| add(row, equation, times));
        count += 1.0;
    }
    for unknown in 0..N {
        let pivot_row = rows[unknown];
        let pivot = Some(pivot_row.0[unknown]).filter(|&pivot| pivot > MIN_PIVOT * count)?;
        for (_, row) in rows.iter_mut().enumerate().filter(|(index, _)| *index != unknown) {
            add(row, pivot_row, -row.0[unknown] / pivot);
        }
    }
    Some(std::array::from_fn(|unknown| rows[unknown].1 / rows[unknown].0[unknown]))
}
