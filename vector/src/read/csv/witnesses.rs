//! Finds a few rows of a large table that decide its columns' types as all its rows would.
//!
//! Each decision asks only whether some cell of a column is spelt in some way. So it is enough to keep
//! the first row in which each column has each kind of spelling.

use foldhash::HashSet;

use super::Sheet;
use super::codes::spelling;
use super::names::Location;
use super::numbers::{DecimalMark, degrees, is_absent, is_code, number};
use super::types::{HEMISPHERES, boolean, degree_axis, is_heading};

pub(super) struct Witnesses<'a> {
    pub(super) sheet: Sheet<'a>,
    seen: HashSet<(usize, u32)>,
    /// The columns that are text, whatever their other cells hold.
    is_text: Vec<bool>,
}

impl<'a> Witnesses<'a> {
    /// `sheet` has the header, and no rows.
    pub(super) fn new(sheet: Sheet<'a>) -> Self {
        Self { is_text: vec![false; sheet.names.len()], sheet, seen: HashSet::default() }
    }

    pub(super) fn add(&mut self, part: &Sheet<'_>, location: Location) {
        for row in 0..part.starts.len() {
            let is_bad = part.is_misaligned(row) || is_heading(part, location, row);
            // The first row may hold units, which only it can.
            let mut is_new = self.sheet.starts.is_empty();
            for (column, cells) in part.columns.iter().enumerate() {
                let is_parsed = location == Location::Geometry(column);
                if let Some(cell) =
                    (!is_parsed && !self.is_text[column]).then(|| cells.get(row)).flatten()
                {
                    let (kind, is_text) = kind_of(cell, (location, column));
                    self.is_text[column] = is_text && !is_bad;
                    is_new |= self.seen.insert((column, kind << 1 | u32::from(is_bad)));
                }
            }
            if is_new {
                self.sheet.push_row(part, row, location);
            }
        }
    }
}

/// The answers to all that is asked about a cell, and whether it alone makes its column text.
fn kind_of(cell: &str, (location, column): (Location, usize)) -> (u32, bool) {
    let is_number = DecimalMark::BOTH.map(|mark| number(cell, mark).is_some());
    let is_degrees = degree_axis(location, column)
        .is_some_and(|axis| degrees(cell, HEMISPHERES[axis]).is_some());
    let is_value = is_absent(cell) || boolean(cell).is_some() || is_number.contains(&true);
    let answers = [
        is_absent(cell),
        boolean(cell).is_some(),
        is_number[0],
        is_number[1],
        is_degrees,
        is_code(cell),
    ];
    let is_coordinate = match location {
        Location::Pair { x, y, .. } => column == x || column == y,
        Location::Combined(combined) => column == combined,
        Location::Geometry(_) | Location::Nowhere => false,
    };
    let kind =
        answers.into_iter().fold(spelling(cell), |kind, answer| kind << 1 | u32::from(answer));
    (kind, !is_value && !is_coordinate)
}
