//! PostGIS tables and views, read as batches of columns.
//!
//! Statements run on the threads of `tilery-remote`, each in a read-only transaction. Their text
//! holds only what the database's own catalog says, quoted; all else is a parameter. No error, hash
//! or printed form holds a password.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod address;
mod allowed;
mod catalog;
mod column;
mod database;
mod error;
mod filter;
mod scan;
mod sql;
mod survey;
mod table;
mod tls;
mod version;

pub use address::{Address, is_database_url};
pub use allowed::Databases;
pub use catalog::SpatialColumn;
pub use database::Database;
pub use error::PostgisError;
pub use scan::{Rows, Selection};
pub use survey::Survey;
pub use table::Table;
pub use version::Version;
