//! Turns the centres of a grid's rows or columns into an axis of cells.

use tilery_geo::GridAxis;

/// An axis is even if no centre is further from its place than this fraction of a cell.
const EVEN_TOLERANCE: f64 = 0.01;
/// Coordinates that were rounded to `f32` or to a few decimals may stray up to this fraction.
const ROUNDED_TOLERANCE: f64 = 0.25;

/// What an axis measures, which decides where it wraps or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Longitude,
    Latitude,
    Length,
}

/// The axis of some centres. `bounds` is empty, or holds two edges for each cell. The error is the cause.
pub(super) fn grid_axis(
    mut centres: Vec<f64>,
    bounds: &[f64],
    measure: Measure,
) -> Result<GridAxis, &'static str> {
    const UNORDERED: &str = "its values neither rise nor fall throughout";
    let len = u32::try_from(centres.len()).map_err(|_| "it is too long")?;
    if centres.iter().any(|centre| !centre.is_finite()) {
        return Err("some of its values are missing");
    } else if measure == Measure::Latitude && centres.iter().any(|lat| lat.abs() > 90.5) {
        return Err("its latitudes pass 90 degrees");
    }
    let (stored, mut first_cell) = (centres.clone(), 0);
    if measure == Measure::Longitude {
        first_cell = unwrap_longitudes(&mut centres);
    }
    let edges = edges_of(&stored, bounds).filter(|_| centres == stored);
    let axis = match centres[..] {
        [] => return Err("it is empty"),
        [_] => edges.and_then(|edges| even(edges[0], edges[1] - edges[0], 1)),
        _ if let Some((start, step)) = even_cells(&centres, measure) => even(start, step, len),
        _ => edges
            .and_then(|edges| GridAxis::from_edges(&edges))
            .or_else(|| GridAxis::from_centres(&centres, outer_edges(&centres, measure))),
    };
    let cause = if len == 1 {
        "it has one value and no bounds, so its cells have no size"
    } else {
        UNORDERED
    };
    axis.map(|axis| axis.rolled(first_cell as u32)).ok_or(cause)
}

fn even(start: f64, step: f64, len: u32) -> Option<GridAxis> {
    step.is_normal().then(|| GridAxis::even(start, step, len))
}

/// Makes longitudes run on across the seam. If the file starts in the middle of its region, as
/// 0 to 10 and then 350 to 359 does, they are also reordered, and the result is the new first cell.
fn unwrap_longitudes(centres: &mut [f64]) -> usize {
    let rising = centres.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let turn = if 2 * rising + 1 >= centres.len() { 360.0 } else { -360.0 };
    for index in 1..centres.len() {
        let step = (centres[index] - centres[index - 1]) / turn;
        centres[index] += if step < -0.5 { turn * (-step).ceil() } else { 0.0 };
    }
    let [first, .., last] = centres[..] else { return 0 };
    let steps = centres.windows(2).map(|pair| (pair[1] - pair[0]).abs()).zip(1..);
    let (widest, after) = steps.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let closing = 360.0 - (last - first).abs();
    if !(closing > 0.0 && widest > 4.0 * closing && widest > 90.0) {
        return 0;
    }
    centres[after..].iter_mut().for_each(|centre| *centre -= turn);
    centres.rotate_left(after);
    after
}

/// The first edge and the size of the cells, if they all have one size.
fn even_cells(centres: &[f64], measure: Measure) -> Option<(f64, f64)> {
    let (first, last, count) = (centres[0], centres[centres.len() - 1], centres.len() as f64);
    let mut step = (last - first) / (count - 1.0);
    let is_single = centres.iter().all(|&centre| f64::from(centre as f32) == centre);
    let rounding =
        if is_single { first.abs().max(last.abs()) * f64::from(f32::EPSILON) } else { 0.0 };
    let tolerance = rounding.clamp(EVEN_TOLERANCE * step.abs(), ROUNDED_TOLERANCE * step.abs());
    let is_in_place = |(index, centre): (u32, &f64)| {
        (first + step * f64::from(index) - centre).abs() <= tolerance
    };
    if !(0..).zip(centres).all(is_in_place) {
        return None;
    }
    // Rounding must not leave a hairline where the globe closes.
    if measure == Measure::Longitude && (step.abs() * count - 360.0).abs() <= 2.0 * tolerance {
        step = (360.0 / count).copysign(step);
    }
    Some((first - step / 2.0, step))
}

/// The cells' edges, if each cell's bounds hold its centre and meet the next cell's.
fn edges_of(centres: &[f64], bounds: &[f64]) -> Option<Vec<f64>> {
    let rises = centres.last()? >= centres.first()?;
    let mut edges = Vec::new();
    for (&[a, b], centre) in bounds.as_chunks().0.iter().zip(centres) {
        let (start, end) = if (a <= b) == rises { (a, b) } else { (b, a) };
        let previous = edges.pop().unwrap_or(start);
        let meets = (start - previous).abs() <= EVEN_TOLERANCE * (b - a).abs();
        if !(meets && (a.min(b)..=a.max(b)).contains(centre)) {
            return None;
        }
        edges.extend([previous, end]);
    }
    (bounds.len() == 2 * centres.len()).then_some(edges)
}

/// The outer edges of two or more uneven cells. A grid that all but reaches a pole, as a Gaussian one
/// does, or all but closes round the globe, is made to.
fn outer_edges(centres: &[f64], measure: Measure) -> [f64; 2] {
    let count = centres.len();
    let ends = [(centres[0], centres[1]), (centres[count - 1], centres[count - 2])];
    let closing = 360.0 - (ends[1].0 - ends[0].0).abs();
    ends.map(|(outer, inner)| {
        let step = outer - inner;
        let pole = 90.0_f64.copysign(step);
        match measure {
            Measure::Latitude if (0.5..1.0).contains(&((pole - outer) / step)) => pole,
            Measure::Longitude if closing > 0.0 && closing < 1.5 * step.abs() => {
                outer + closing.copysign(step) / 2.0
            }
            _ => outer + step / 2.0,
        }
    })
}
