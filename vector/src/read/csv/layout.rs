//! Finding the delimiter and the header, which is the first row that names coordinates.

use super::combined::Pair;
use super::names::{self, Location};
use super::rows::Rows;
use crate::VectorError;
use crate::error::{Result, invalid, listed};
use crate::read::wkt;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows are searched for the header and for geometry, and how much text.
const SAMPLE_ROWS: usize = 64;
const SAMPLE_BYTES: usize = 1 << 18;

pub(super) struct Layout {
    pub delimiter: u8,
    pub names: Vec<String>,
    pub location: Location,
    /// Where the rows under the header start.
    pub body: usize,
    pub title_rows: usize,
}

/// The first rows as one delimiter splits them.
struct Sample {
    delimiter: u8,
    rows: Vec<Vec<String>>,
    ends: Vec<usize>,
}

impl Layout {
    pub(super) fn find(text: &str) -> Result<Self> {
        let samples = samples(text);
        let candidates = samples.iter().filter_map(|sample| {
            let (header, location) = sample
                .named_header()
                .or_else(|| sample.unnamed_header())
                .or_else(|| sample.combined_header())?;
            Some((sample, header, location))
        });
        // A delimiter that is not the file's leaves the header in fewer pieces, or cuts up WKT.
        let best = candidates.min_by_key(|&(sample, header, _)| {
            let width = sample.rows[header].len();
            let is_overrun = sample.rows[header..].iter().any(|row| row.len() > width);
            (usize::MAX - width, is_overrun)
        });
        let Some((sample, header, location)) = best else {
            return Err(without_coordinates(&samples));
        };
        Ok(sample.layout(header, location?))
    }

    /// The layout of a table with no coordinates. Its delimiter splits the most rows as it does the header.
    pub(super) fn of_plain_table(text: &str) -> Result<Self> {
        let samples = samples(text);
        let candidates =
            samples.iter().filter_map(|sample| Some((sample, sample.first_full_row()?)));
        let best = candidates.rev().max_by_key(|&(sample, header)| {
            let width = sample.rows[header].len();
            let fits =
                |row: &&Vec<String>| row.len() > 1 && row.iter().skip(width).all(String::is_empty);
            (sample.rows[header..].iter().filter(fits).count(), width)
        });
        let (sample, header) = best.ok_or_else(|| invalid!("the table has no header"))?;
        Ok(sample.layout(header, Location::Nowhere))
    }
}

/// The first rows as each possible delimiter splits them.
fn samples(text: &str) -> Vec<Sample> {
    let head = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    match declared_delimiter(head) {
        Some((delimiter, start)) => vec![Sample::new(head, start, delimiter)],
        None => DELIMITERS.iter().map(|&delimiter| Sample::new(head, 0, delimiter)).collect(),
    }
}

/// Excel's `sep=;` line, and where it ends.
fn declared_delimiter(text: &str) -> Option<(u8, usize)> {
    let line = text.split(['\r', '\n']).next()?;
    let (key, value) = line.trim_start_matches('"').split_once('=')?;
    let delimiter = value.bytes().next().filter(u8::is_ascii)?;
    key.eq_ignore_ascii_case("sep").then_some((delimiter, line.len()))
}

impl Sample {
    fn new(head: &str, start: usize, delimiter: u8) -> Self {
        let mut sample = Self { delimiter, rows: Vec::new(), ends: Vec::new() };
        let mut rows = Rows::new(head, start, delimiter);
        while sample.rows.len() < SAMPLE_ROWS
            && let Some(span) = rows.advance()
        {
            sample.rows.push(rows.cells().map(str::to_owned).collect());
            sample.ends.push(span.end);
        }
        sample
    }

    fn layout(&self, header: usize, location: Location) -> Layout {
        let (delimiter, names) = (self.delimiter, self.rows[header].clone());
        Layout { delimiter, names, location, body: self.ends[header], title_rows: header }
    }

    /// The first row that is not a title or a comment, which fill fewer cells than the usual row.
    fn first_full_row(&self) -> Option<usize> {
        let mut counts: Vec<_> = self.rows.iter().map(|row| filled(row)).collect();
        counts.sort_unstable();
        let usual = *counts.get(counts.len() / 2)?;
        // pandas leaves its index column, the first, without a name.
        let is_title = |row: &Vec<String>| {
            let is_sparse = 2 * filled(row) <= usual || row.len() < usual;
            !row[0].is_empty() && (is_sparse || row[0].starts_with("# "))
        };
        self.rows.iter().position(|row| !is_title(row))
    }

    /// The first row that names coordinates or a geometry.
    fn named_header(&self) -> Option<(usize, Result<Location>)> {
        self.rows.iter().enumerate().find_map(|(header, row)| {
            let mut named = (0..row.len()).filter(|&column| names::is_geometry(&row[column]));
            let filled = named.clone().find(|&column| self.has_geometry(header, column));
            // The first rows may all lack a geometry.
            let mut blank = || {
                let is_blank = |column| self.cells(header, column).all(super::numbers::is_absent);
                let has_rows = row.len() > 1 || self.rows.len() == header + 1;
                named.find(|&column| has_rows && is_blank(column))
            };
            let geometry = |column| Ok(Location::Geometry(column));
            let location = filled.map(geometry).or_else(|| names::pair(row));
            Some((header, location.or_else(|| blank().map(geometry))?))
        })
    }

    /// The fullest row above a column of geometry that has some other name.
    fn unnamed_header(&self) -> Option<(usize, Result<Location>)> {
        let (first, column) = self.rows.iter().enumerate().find_map(|(index, row)| {
            Some((index, row.iter().position(|cell| wkt::is_geometry(cell))?))
        })?;
        let header = (0..first).rev().max_by_key(|&row| filled(&self.rows[row]))?;
        (column < self.rows[header].len()).then_some((header, Ok(Location::Geometry(column))))
    }

    /// The row above a column that has both coordinates in its cells, and a name that fits that.
    fn combined_header(&self) -> Option<(usize, Result<Location>)> {
        let has_pairs = |header: usize, column: usize| {
            let is_stated = names::stated_order(&self.rows[header][column]).is_some();
            // Under a vague name, "12,5" and "3/4" are more likely something else.
            let is_pair = |cell: &&str| {
                Pair::parse(cell).is_some()
                    && (is_stated || cell.matches(['.', ',', '°']).count() > 1)
            };
            let cells =
                || self.cells(header, column).filter(|cell| !super::numbers::is_absent(cell));
            let pairs = cells().filter(is_pair).count();
            (pairs > 0 || (is_stated && self.rows.len() == header + 1))
                && 2 * pairs >= cells().count()
        };
        let fullest = self.rows.iter().map(|row| filled(row)).max()?;
        self.rows.iter().enumerate().find_map(|(header, row)| {
            // A title such as "Locations" fills one cell.
            let is_title = fullest > 1 && filled(row) == 1 && !row[0].is_empty() && names::stated_order(&row[0]).is_none();
            let named = (0..row.len()).filter(|&column| !is_title && names::is_combined(&row[column]));
            let mut columns: Vec<_> = named.filter(|&column| has_pairs(header, column)).collect();
            let is_stated = |column: &usize| names::stated_order(&row[*column]).is_some();
            if columns.iter().any(is_stated) {
                columns.retain(is_stated);
            }
            Some((header, match columns[..] {
                [] => return None,
                [column] => Ok(Location::Combined(column)),
                _ => Err(invalid!(
                    "found several columns of coordinates: {}; rename those that are not to be used",
                    listed(columns.iter().map(|&column| &row[column]))
                )),
            }))
        })
    }

    fn has_geometry(&self, header: usize, column: usize) -> bool {
        self.cells(header, column).any(wkt::is_geometry)
    }

    fn cells(&self, header: usize, column: usize) -> impl Iterator<Item = &str> {
        self.rows[header + 1..].iter().filter_map(move |row| row.get(column).map(String::as_str))
    }

    /// The sample's header, if the rows are regular enough to be a table and not prose.
    fn table_header(&self) -> Option<&Vec<String>> {
        const MAX_WORDS: usize = 5;
        let width = self.rows.get(self.rows.len() / 2)?.len();
        let regular: Vec<_> = self.rows.iter().filter(|row| row.len() == width).collect();
        let header = *regular.iter().rev().max_by_key(|row| filled(row))?;
        let is_number = |cell: &String| cell.replace(',', ".").parse::<f64>().is_ok();
        let is_name = |name: &String| {
            name.split_whitespace().count() <= MAX_WORDS
                && !name.ends_with(['.', '!'])
                && !name.starts_with('[')
        };
        let is_word = |name: &String| !name.contains(' ') && name.starts_with(char::is_alphabetic);
        let names = header.iter().filter(|name| is_name(name)).count();
        let has_numbers = || regular.iter().copied().flatten().any(is_number);
        let is_table = match (width, regular.len()) {
            (1, rows) => rows > 1 && is_word(&header[0]),
            (_, 1) => self.rows.len() == 1 && header.iter().all(is_word),
            // A survey's columns are named by its questions.
            _ => {
                names == width
                    || (!header[0].starts_with('[') && (2 * names > width || has_numbers()))
            }
        };
        (is_table && regular.len() > self.rows.len() / 2).then_some(header)
    }
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn without_coordinates(samples: &[Sample]) -> VectorError {
    let first_cells = samples.iter().filter_map(|sample| sample.rows.first()).flatten();
    if first_cells.into_iter().any(|cell| wkt::is_geometry(cell)) {
        return invalid!("found geometry in the first row; put a header such as \"wkt\" above it");
    }
    match samples.iter().filter_map(Sample::table_header).max_by_key(|header| header.len()) {
        Some(header) => VectorError::NoFeatures(format!(
            "found a table with no coordinates, and the columns {}; expected a header with \
             longitude and latitude, x and y, \"lat_lon\" for both in one column, or a column of WKT. \
             To use it in a Join, upload it with ?geometry=none",
            listed(header)
        )),
        None => VectorError::Unrecognised,
    }
}
