//! The spatial tables of the databases on the command line, which are served in place.

use std::path::PathBuf;

use tilery_postgis::{Address, Databases, SpatialColumn};

use super::in_place::InPlace;
use super::opener::Opener;
use super::remote_in_place::Opened;
use crate::Error;
use crate::source::map_concurrently;

/// A path for a table, from which it gets its id as a file does: its name, after its schema if need be.
pub(super) fn table_path(address: &Address, column: &SpatialColumn) -> PathBuf {
    let SpatialColumn { schema, table, column, has_siblings, .. } = column;
    let name = if *has_siblings { format!("{table}-{column}") } else { table.clone() };
    let parts =
        [address.host(), address.database(), schema, &name].map(|part| part.replace('/', "-"));
    format!("/{}.postgis", parts.join("/")).into()
}

impl Opener {
    /// Opens the table that a URL names, which must succeed, or else each table of its database.
    pub(super) fn open_database(&self, url: &str) -> Result<Vec<Opened>, Error> {
        let address = Databases::of_operator(url)?;
        let database = self.files.databases.connect(&address)?;
        let mut columns = database.spatial_columns()?;
        columns.retain(|column| column.is_users);
        if address.table.is_some() || columns.is_empty() {
            columns = vec![database.find_column(address.table.as_deref())?];
        }
        let opened = map_concurrently(&columns, |column| {
            let path = table_path(&address, column);
            let table = Some(column.full_name());
            let in_database = Some(Box::new((address.clone(), column.clone())));
            let file =
                InPlace { table, in_database, ..InPlace::new(path.clone(), None, PathBuf::new()) };
            let source = self.open_in_place(&file);
            (path, (file, source))
        });
        match &opened[..] {
            [(_, (_, Err(error)))] if address.table.is_some() => Err(error.clone()),
            _ => Ok(opened),
        }
    }
}
