//! A day's weather over the island, hour by hour, as a classic NetCDF file.

use std::f32::consts::TAU;

use tilery_geo::{Bounds, Crs};

use super::island::{Island, SIDE, fractal};

/// The cells are this many times as large as the island's pixels.
const COARSENING: usize = 16;
const CELLS: usize = SIDE / COARSENING;
const HOURS: usize = 24;
const DIMENSIONS: [(&str, usize); 3] = [("time", HOURS), ("y", CELLS), ("x", CELLS)];
/// The name, the long name and the units of each value that [`observe`] gives.
const FIELDS: [[&str; 3]; 4] = [
    ["temperature", "Air temperature", "degC"],
    ["rain", "Rain", "mm h-1"],
    ["u", "Eastward wind", "m s-1"],
    ["v", "Northward wind", "m s-1"],
];
/// The format's codes for its three lists, and for its types of text and of `f32`.
const DIMENSION_LIST: usize = 10;
const VARIABLE_LIST: usize = 11;
const ATTRIBUTE_LIST: usize = 12;
const TEXT: usize = 2;
const FLOAT: usize = 5;

struct Variable<'a> {
    name: &'a str,
    /// Indices into [`DIMENSIONS`].
    dimensions: &'a [usize],
    attributes: Vec<[&'a str; 2]>,
    values: Vec<f32>,
}

/// The weather in one cell, as a low passes from west to east.
fn observe(island: &Island, index: usize) -> [f32; 4] {
    let (hour, row, column) = (index / CELLS / CELLS, index / CELLS % CELLS, index % CELLS);
    let height = island.elevation((row * SIDE + column) * COARSENING).max(0.0);
    let (day, x, y) =
        (hour as f32 / HOURS as f32, column as f32 / CELLS as f32, row as f32 / CELLS as f32);
    let (east, north) = (x + 0.2 - 1.4 * day, 0.45 - y);
    let storm = (-12.0 * (east * east + north * north)).exp();
    let gusts = fractal(5.0 * (x - day), 5.0 * y, 4, false);
    let sun = -(TAU * (day - 0.125)).cos() * (1.0 + (height / 30.0).min(3.0));
    [
        21.0 + sun - 0.0065 * height - 3.0 * storm + gusts,
        (14.0 * storm * (1.0 + height / 1500.0) + 8.0 * gusts - 3.0).max(0.0),
        5.0 - 110.0 * storm * north + 3.0 * gusts,
        110.0 * storm * east + 3.0 * gusts,
    ]
}

/// The file, on a grid that fills `bounds`.
pub(super) fn netcdf(island: &Island, (crs, bounds): (&Crs, Bounds)) -> Vec<u8> {
    let centres = |from: f64, to: f64| {
        (0..CELLS)
            .map(|at| (from + (to - from) * (at as f64 + 0.5) / CELLS as f64) as f32)
            .collect()
    };
    let coordinate = |dimensions: &'static [usize], units, values| Variable {
        name: DIMENSIONS[dimensions[0]].0,
        dimensions,
        attributes: vec![["units", units]],
        values,
    };
    let mut variables = vec![
        coordinate(&[0], "hours since 2024-07-15", (0..HOURS).map(|hour| hour as f32).collect()),
        coordinate(&[1], "m", centres(bounds.north, bounds.south)),
        coordinate(&[2], "m", centres(bounds.west, bounds.east)),
        Variable {
            name: "crs",
            dimensions: &[],
            attributes: vec![["epsg_code", crs.definition()]],
            values: vec![0.0],
        },
    ];
    let cells: Vec<_> = (0..HOURS * CELLS * CELLS).map(|index| observe(island, index)).collect();
    variables.extend(FIELDS.into_iter().enumerate().map(|(field, [name, title, units])| {
        Variable {
            name,
            dimensions: &[0, 1, 2],
            attributes: vec![["long_name", title], ["units", units], ["grid_mapping", "crs"]],
            values: cells.iter().map(|cell| cell[field]).collect(),
        }
    }));
    let mut file = header(&variables, header(&variables, 0).len());
    file.extend(
        variables
            .iter()
            .flat_map(|variable| &variable.values)
            .flat_map(|value| value.to_be_bytes()),
    );
    file
}

/// The header of a file whose values begin at the byte `start`.
fn header(variables: &[Variable<'_>], mut start: usize) -> Vec<u8> {
    let words = |all: &[usize]| {
        all.iter().flat_map(|&word| (word as u32).to_be_bytes()).collect::<Vec<_>>()
    };
    let text = |text: &str| {
        let padding = vec![0; text.len().next_multiple_of(4) - text.len()];
        [words(&[text.len()]), text.into(), padding].concat()
    };
    let mut parts = vec![b"CDF\x01".to_vec(), words(&[0, DIMENSION_LIST, DIMENSIONS.len()])];
    parts.extend(DIMENSIONS.iter().flat_map(|&(name, len)| [text(name), words(&[len])]));
    // The file has no attributes of its own.
    parts.push(words(&[0, 0, VARIABLE_LIST, variables.len()]));
    for Variable { name, dimensions, attributes, values } in variables {
        parts.extend([text(name), words(&[dimensions.len()]), words(dimensions)]);
        parts.push(words(&[ATTRIBUTE_LIST, attributes.len()]));
        parts.extend(
            attributes.iter().flat_map(|[name, value]| [text(name), words(&[TEXT]), text(value)]),
        );
        parts.push(words(&[FLOAT, 4 * values.len(), start]));
        start += 4 * values.len();
    }
    parts.concat()
}
