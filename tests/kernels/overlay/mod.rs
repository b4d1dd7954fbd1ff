//! Exact overlay on the GPU against the CPU's.

mod agreement;
pub(crate) mod costs;
pub(crate) mod geometry;
mod layers;
mod rig;
