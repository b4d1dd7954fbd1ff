//! Vector data as columns: reading and writing it, projecting, simplifying and indexing it.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod field;
mod shapes;

pub use field::{Column, Field, Texts, Value};
pub use shapes::{GeometryType, PathKind, Point, Shapes};
