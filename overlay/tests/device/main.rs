//! Holds exact overlay on the GPU against the CPU's.
//!
//! A test whose needs are not met is reported as ignored, unless `TILERY_REQUIRE_GPU=1` or, for
//! the one that only compiles, `TILERY_REQUIRE_NVRTC=1` makes it fail.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "these are tests, under a harness of their own"
)]

mod agreement;
mod costs;
mod geometry;
mod layers;
mod rig;

use libtest_mimic::{Arguments, Trial};

type Test = (&'static str, fn());

fn main() {
    let is_required = |name: &str| std::env::var(name).is_ok_and(|value| value == "1");
    let skips = |lack: Option<tilery_gpu::GpuError>, required: bool| {
        lack.filter(|_| !required)
            .inspect(|cause| println!("skipping tests because {cause}"))
            .is_some()
    };
    let gpu_required = is_required("TILERY_REQUIRE_GPU");
    // Opening it here also fills the cache of compiled kernels once for all.
    let skip_device = skips(rig::Rig::open(rig::LEAST_MEMORY).err(), gpu_required);
    let skip_compiler =
        skips(rig::compiler().err(), gpu_required || is_required("TILERY_REQUIRE_NVRTC"));
    let mut trials = Vec::new();
    for program in tilery_overlay::PROGRAMS {
        let compiles = move || {
            // Turing is the oldest that CUDA 13 supports.
            for arch in [75, 90] {
                let (_, warnings) = rig::compiler()?.compile(program, arch)?;
                assert!(warnings.is_empty(), "{warnings}");
            }
            Ok(())
        };
        trials.push(
            Trial::test(format!("nvrtc::{}_compiles_without_warnings", program.name), compiles)
                .with_ignored_flag(skip_compiler),
        );
    }
    for &(name, test) in geometry::TESTS.iter().chain(costs::TESTS) {
        let run = move || {
            test();
            Ok(())
        };
        trials.push(Trial::test(format!("device::{name}"), run).with_ignored_flag(skip_device));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Lists functions with their names.
#[macro_export]
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::Test] = &[$((stringify!($test), $test)),*];
    };
}
