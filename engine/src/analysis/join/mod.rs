//! Adds a table's fields to the features that share a key with its rows.

mod keys;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tilery_config::Budget;
use tilery_vector::{Column, Field};

use self::keys::{Spellings, keys, shown};
use crate::Error;
use crate::source::{VectorSource, rename_apart};

/// How many of the keys that did not match are listed for each side.
const MAX_LISTED: usize = 100;

/// How well the keys of a join matched.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub(crate) struct JoinReport {
    /// The number of features that got a row.
    pub(crate) matched: usize,
    /// How many of those spell their key otherwise than the table does, as `1001` for `01001`.
    pub(crate) matched_as_codes: usize,
    /// The features that got no row.
    pub(crate) unmatched_features: Unmatched,
    /// The rows that no feature got.
    pub(crate) unmatched_rows: Unmatched,
}

/// What one side of a join has left over.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub(crate) struct Unmatched {
    /// The number of features or rows, including those with no key.
    pub(crate) count: usize,
    /// The first 100 different keys.
    pub(crate) keys: Vec<String>,
}

impl Unmatched {
    fn of<'a>(keys: impl Iterator<Item = Option<&'a str>>) -> Self {
        let (mut unmatched, mut seen) = (Self { count: 0, keys: Vec::new() }, HashSet::default());
        for key in keys {
            unmatched.count += 1;
            let is_listed = |key: &&'a str| seen.len() < MAX_LISTED && seen.insert(*key);
            unmatched.keys.extend(key.filter(is_listed).map(shown));
        }
        unmatched
    }

    /// The first few keys, for a message.
    pub(crate) fn examples(&self) -> String {
        let quoted: Vec<_> = self.keys.iter().take(3).map(|key| format!("{key:?}")).collect();
        if quoted.is_empty() {
            "no keys".into()
        } else {
            format!("keys such as {}", quoted.join(", "))
        }
    }
}

/// The features' fields and then the table's, but for its keys. `on` pairs the names of the keys.
pub(crate) fn join_by_key(
    features: &VectorSource,
    table: &VectorSource,
    on: &[(&str, &str)],
    memory: &Budget,
) -> Result<(Vec<Field>, JoinReport), Error> {
    let left_fields = key_fields(features, on.iter().map(|pair| pair.0))?;
    let right_fields = key_fields(table, on.iter().map(|pair| pair.1))
        .map_err(|error| error.behind("the table"))?;
    let is_value = |field: &&Field| right_fields.iter().all(|key| key.name != field.name);
    let values: Vec<_> = table.fields.iter().filter(is_value).collect();
    let (left, right) =
        (keys(&left_fields, features.shapes.len()), keys(&right_fields, table.shapes.len()));

    // Each key's first row, and whether a later one differs from it.
    let mut by_key = HashMap::<&str, (usize, bool)>::default();
    for (row, key) in right.iter().enumerate().filter_map(|(row, key)| Some((row, key.as_deref()?)))
    {
        let (first, is_ambiguous) = by_key.entry(key).or_insert((row, false));
        *is_ambiguous |=
            *first != row && values.iter().any(|field| field.value(*first) != field.value(row));
    }
    let [left_codes, right_codes] =
        [&left, &right].map(|keys| Spellings::new(keys.iter().flatten().map(|key| &**key)));
    let (mut rows, mut used, mut matched_as_codes) = (Vec::new(), HashSet::default(), 0);
    for key in &left {
        let found = key.as_deref().and_then(|key| {
            let as_code = || by_key.get_key_value(left_codes.of(key).and(right_codes.of(key))?);
            by_key.get_key_value(key).or_else(|| as_code().inspect(|_| matched_as_codes += 1))
        });
        if let Some((key, (_, true))) = found {
            return Err(Error::Unusable(format!(
                "the table has several different rows for the key {:?}, and a feature takes one; \
                 choose among them with \"right.filter\", or add a field to \"on\"",
                shown(key)
            )));
        }
        used.extend(found.map(|(key, _)| *key));
        rows.push(found.map(|(_, (row, _))| *row));
    }
    let without_row = left.iter().zip(&rows).filter(|(_, row)| row.is_none());
    let unused =
        right.iter().map(Option::as_deref).filter(|key| key.is_none_or(|key| !used.contains(key)));
    let report = JoinReport {
        matched: rows.iter().flatten().count(),
        matched_as_codes,
        unmatched_features: Unmatched::of(without_row.map(|(key, _)| key.as_deref())),
        unmatched_rows: Unmatched::of(unused),
    };
    // A row is copied for each of its features, so a small table may make more than there is memory for.
    let bytes = values.iter().map(|field| gathered_bytes(&field.column, &rows)).sum();
    let lease = memory.lease();
    lease.grow(bytes).map_err(|shortage| shortage.excess)?;
    let gather = |field: &&Field| Field {
        name: field.name.clone(),
        column: field.column.gather(rows.iter().copied()),
    };
    let mut joined: Vec<_> = values.iter().map(gather).collect();
    rename_apart(&mut joined, features.columns());
    Ok((features.fields.iter().cloned().chain(joined).collect(), report))
}

/// About the memory that a column takes once its `rows` are gathered.
fn gathered_bytes(column: &Column, rows: &[Option<usize>]) -> usize {
    match column {
        Column::Boolean(_) => rows.len() * size_of::<Option<bool>>(),
        Column::Integer(_) => rows.len() * size_of::<Option<i64>>(),
        Column::Real(_) => rows.len() * size_of::<f64>(),
        Column::Text(texts) => {
            let strings = rows.iter().filter_map(|&row| texts.get(row?));
            rows.len() * size_of::<usize>() + strings.map(str::len).sum::<usize>()
        }
    }
}

fn key_fields<'a, 'b>(
    side: &'a VectorSource,
    names: impl Iterator<Item = &'b str>,
) -> Result<Vec<&'a Field>, Error> {
    let (schema, columns) = (side.schema(), side.columns().collect::<Vec<_>>());
    names.map(|name| Ok(columns[schema.column("on", name)?.index])).collect()
}
