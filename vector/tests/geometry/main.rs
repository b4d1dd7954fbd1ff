//! The operations on geometry, against known answers and plain references.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod antimeridian;
mod bounded_maps;
mod degenerate;
mod mvt;
mod poles;
mod search;
mod simplify;
mod support;
