//! Reads multidimensional files as variables, and a variable's 2-D slices as arrays of blocks.
//!
//! A reader only lists a file's [`Variable`]s and locates their chunks. What the variables mean, and
//! where they lie, is for the CF conventions to say.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod attribute;
mod cache;
mod chunks;
mod cube;
mod store;
mod variable;

pub use attribute::{Attribute, Attributes};
pub use cache::ChunkCache;
pub use chunks::{Chunks, StoredChunk};
pub use cube::{Cube, CubeFormat, CubeOptions, Group};
pub use store::Store;
pub use variable::{DataType, Dimension, Slice, Variable};
