//! The CUDA device: finding it, compiling kernels for it, its memory, and batches of work.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod batch;
mod compiler;
mod counters;
mod device;
mod error;
mod heap;
mod kernel;
mod lane;
mod libraries;
mod memory;
mod pinned;
mod shutdown;
mod wait;
mod wheels;

pub use batch::{Batch, Feed, JobList, Results, Slot, Staged, StagingRing};
pub use compiler::Compiler;
pub use counters::{BatchKind, Counters, Fallback};
pub use device::{Device, MIN_ARCH, allow_many_streams, capability, driver_version};
pub use error::GpuError;
pub use heap::{Allocation, Heap};
pub use kernel::{Kernel, Module, Program};
pub use lane::{Lane, LaneSize};
pub use libraries::Libraries;
pub use memory::DevicePtr;
pub use nvcomp_sys as nvcomp;
pub use pinned::PinnedPool;
pub use shutdown::shut_down;
