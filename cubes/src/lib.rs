//! Reads multidimensional files as variables, and a variable's 2-D slices as arrays of blocks.
//!
//! A reader only lists a file's [`Variable`]s and locates their chunks. What the variables mean, and
//! where they lie, is for the CF conventions to say, which [`Maps`] applies.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod array;
mod attribute;
mod cache;
mod cf;
mod chunks;
mod contiguous;
mod cube;
mod grib;
mod hdf5;
mod library;
mod memory;
mod netcdf3;
mod number;
mod pipeline;
mod reader;
mod slice;
mod store;
mod variable;
mod verify;
mod zarr;

pub use attribute::{Attribute, Attributes};
pub use cache::ChunkCache;
pub use cf::{Axis, Coordinate, Encoding, Grid, Label, MapVariable, Maps, SharedGrids, Timestamp};
pub use chunks::{Chunks, StoredChunk};
pub use cube::{Cube, CubeFormat, CubeOptions, Group};
pub use slice::{Mask, Slice};
pub use store::Store;
pub use variable::{DataType, Dimension, Variable};
