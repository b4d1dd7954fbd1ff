//! Vector data as columns: reading and writing it, projecting, simplifying and indexing it.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod field;
mod hit;
mod index;
mod mvt;
mod parts;
mod plane;
mod project;
mod shapes;
mod simplify;

pub use field::{Column, Field, Texts, Value};
pub use hit::{distance, touches};
pub use index::Index;
pub use mvt::{MvtTile, encode_mvt};
pub use project::{degree_bounds, project, to_degrees};
pub use shapes::{GeometryType, PathKind, Point, Shapes};
pub use simplify::Simplifier;
