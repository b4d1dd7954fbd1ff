//! Exact geometry on the GPU against the CPU's.

mod agreement;
mod costs;
mod geometry;
mod joins;
mod layers;
mod rig;
mod summaries;
mod wkb;

type Test = (&'static str, fn());

pub(crate) const TESTS: [&[Test]; 5] =
    [geometry::TESTS, costs::TESTS, joins::TESTS, summaries::TESTS, wkb::TESTS];
