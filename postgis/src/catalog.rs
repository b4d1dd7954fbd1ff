//! Finds a database's spatial columns, and the one that a user's name means.

use std::sync::Arc;

use crate::error::Result;
use crate::sql::{Parameters, quoted};
use crate::{Database, PostgisError};

const MAX_LISTED: usize = 20;

/// The geometry and geography columns that the user may read.
const COLUMNS: &str = "
    SELECT n.nspname::text, c.relname::text, a.attname::text, pg_table_is_visible(c.oid),
        count(*) OVER (PARTITION BY c.oid) > 1,
        NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE base.typname IN ('geometry', 'geography') AND base.typtype = 'b' AND NOT a.attisdropped
        AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY 1, 2, a.attnum";

/// A geometry or geography column of a table or a view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpatialColumn {
    /// The table's schema.
    pub schema: String,
    /// The table or view.
    pub table: String,
    /// The column.
    pub column: String,
    /// Whether the table has other spatial columns.
    pub has_siblings: bool,
    /// False for a partition, which its parent shows, and for the tables of extensions.
    pub is_users: bool,
    is_on_search_path: bool,
}

impl SpatialColumn {
    /// The column's name as people write it: `schema.table`, and `.column` if that is needed.
    pub fn name(&self) -> String {
        self.parts()[..2 + usize::from(self.has_siblings)].join(".")
    }

    /// A name that means this column alone, whatever dots its parts hold.
    pub fn full_name(&self) -> String {
        self.parts().map(quoted).join(".")
    }

    pub(crate) fn relation(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }

    fn parts(&self) -> [&str; 3] {
        [&self.schema, &self.table, &self.column]
    }

    /// The ways to name the column: by its table, with or without its schema and itself.
    fn spellings(&self) -> impl Iterator<Item = String> {
        [1..2, 0..2, 1..3, 0..3].into_iter().map(|range| self.parts()[range].join("."))
    }
}

impl Database {
    /// The spatial columns that the user may read, by schema and table. Blocks.
    pub fn spatial_columns(self: &Arc<Self>) -> Result<Vec<SpatialColumn>> {
        let rows = self.rows(Parameters::default().finish(COLUMNS), self.opening())?;
        let column = |row: &tokio_postgres::Row| {
            Ok(SpatialColumn {
                schema: row.try_get(0)?,
                table: row.try_get(1)?,
                column: row.try_get(2)?,
                is_on_search_path: row.try_get(3)?,
                has_siblings: row.try_get(4)?,
                is_users: row.try_get(5)?,
            })
        };
        rows.iter().map(column).collect()
    }

    /// The column that a name means, or with no name the only one. The name never reaches the database.
    pub fn find_column(self: &Arc<Self>, name: Option<&str>) -> Result<SpatialColumn> {
        let (all, address) = (self.spatial_columns()?, &self.address);
        let found = match name {
            Some(name) => named(&all, name.trim()),
            None => all.iter().filter(|column| column.is_users).collect(),
        };
        let choices = listed(all.iter().filter(|column| column.is_users));
        Err(PostgisError::Invalid(match (name, &found[..]) {
            (_, &[only]) => return Ok(only.clone()),
            (None, []) => format!("{address} has no spatial table that its user may read"),
            (None, _) => format!("{address} has several spatial tables; \"table\" takes {choices}"),
            (Some(name), []) => format!(
                "{address} has no spatial table {name:?} that its user may read; \"table\" takes {choices}"
            ),
            (Some(name), _) => format!("the table {name:?} may be {}", listed(found.into_iter())),
        }))
    }
}

/// The columns that a name fits best: exactly, or else in any case, and on the search path if any is.
fn named<'a>(all: &'a [SpatialColumn], name: &str) -> Vec<&'a SpatialColumn> {
    let bare = name.replace('"', "");
    let tests: [&dyn Fn(&SpatialColumn) -> bool; 4] = [
        &|column| column.full_name() == name,
        &|column| column.spellings().any(|spelling| spelling == name),
        &|column| column.spellings().any(|spelling| spelling == bare),
        &|column| column.spellings().any(|spelling| spelling.to_lowercase() == bare.to_lowercase()),
    ];
    let passing =
        tests.iter().map(|test| all.iter().filter(|column| test(column)).collect::<Vec<_>>());
    let mut found = passing.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
    if found.iter().any(|column| column.is_on_search_path) {
        found.retain(|column| column.is_on_search_path);
    }
    found
}

fn listed<'a>(mut columns: impl Iterator<Item = &'a SpatialColumn>) -> String {
    let names: Vec<_> = columns.by_ref().take(MAX_LISTED).map(SpatialColumn::name).collect();
    match columns.count() {
        _ if names.is_empty() => "none".into(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
