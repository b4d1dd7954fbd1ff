//! The operations on geometry, against known answers and plain references.

mod antimeridian;
mod bounded_maps;
mod degenerate;
mod mvt;
mod poles;
mod search;
mod simplify;
mod support;
