//! Look-up in the embedded EPSG tables. A row is parsed only when it is needed.

use std::cmp::Ordering;
use std::str::FromStr;

/// Tab-separated lines sorted by their first column, after one line of heading.
#[derive(Clone, Copy)]
pub(crate) struct Table(pub(crate) &'static str);

/// One line of a table.
#[derive(Clone, Copy)]
pub(crate) struct Row(&'static str);

impl Table {
    fn body(self) -> &'static str {
        self.0.split_once('\n').map_or("", |(_, body)| body)
    }

    pub(crate) fn rows(self) -> impl Iterator<Item = Row> {
        self.body().lines().map(Row)
    }

    /// The rows that contain a string, once for each occurrence.
    pub(crate) fn containing(self, text: &str) -> impl Iterator<Item = Row> {
        let body = self.body();
        body.match_indices(text).filter_map(move |(at, _)| {
            let start = body[..at].rfind('\n').map_or(0, |end| end + 1);
            body[start..].lines().next().map(Row)
        })
    }

    pub(crate) fn find(self, code: u32) -> Option<Row> {
        let mut rest = self.body();
        while !rest.is_empty() {
            let first_half = &rest.as_bytes()[..rest.len() / 2];
            let start = first_half.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            let (line, after) = rest[start..].split_once('\n')?;
            let row = Row(line.trim_end());
            rest = match row.get::<u32>(0)?.cmp(&code) {
                Ordering::Equal => return Some(row),
                Ordering::Less => after,
                Ordering::Greater => &rest[..start],
            };
        }
        None
    }
}

impl Row {
    pub(crate) fn text(self, column: usize) -> &'static str {
        self.0.split('\t').nth(column).unwrap_or("")
    }

    pub(crate) fn get<T: FromStr>(self, column: usize) -> Option<T> {
        self.text(column).parse().ok()
    }

    /// The space-separated values of a column.
    pub(crate) fn list<T: FromStr>(self, column: usize) -> impl Iterator<Item = T> {
        self.text(column).split(' ').filter_map(|word| word.parse().ok())
    }
}
