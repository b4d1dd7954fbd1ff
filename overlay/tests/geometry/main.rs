//! Overlay, joins, dissolving and buffers on the CPU.

mod areas;
mod extremes;
mod results;
mod support;
