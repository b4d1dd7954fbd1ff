//! Compares the GPU's kernels with the CPU's and with independent decoders, and the CPU's with
//! references.
//!
//! A test whose needs are not met is reported as ignored, unless `TILERY_REQUIRE_GPU`,
//! `TILERY_REQUIRE_NVRTC` or `TILERY_REQUIRE_CORPUS` is 1 and makes it fail.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "these are tests, under a harness of their own"
)]

mod chunks;
mod combining;
mod decoding;
mod inflating;
mod mosaics;
mod overlay;
mod rasterizing;
mod reference;
mod rendering;
mod rig;
mod scene;
mod shapes;

use std::path::PathBuf;

use libtest_mimic::{Arguments, Trial};

use crate::rig::Rig;

type DeviceTest = (&'static str, fn(&mut Rig));

fn main() {
    // SAFETY: no other thread exists yet.
    unsafe { tilery_gpu::allow_many_streams() };
    let is_required = |name: &str| std::env::var(name).is_ok_and(|value| value == "1");
    let skips = |lack: Option<String>, required: bool| {
        lack.filter(|_| !required)
            .inspect(|cause| println!("skipping tests because {cause}"))
            .is_some()
    };
    let gpu_required = is_required("TILERY_REQUIRE_GPU");
    let skip_device = skips(Rig::open().err().map(|error| error.to_string()), gpu_required);
    let skip_compiler = skips(
        rig::libraries().compiler(tilery_gpu::MIN_ARCH).err().map(|error| error.to_string()),
        gpu_required || is_required("TILERY_REQUIRE_NVRTC"),
    );
    let mut trials = Vec::new();
    for (name, test) in reference::TESTS.into_iter().chain(rasterizing::CPU_TESTS) {
        trials.push(Trial::test(format!("cpu::{name}"), move || {
            test();
            Ok(())
        }));
    }
    for program in tilery_decode::PROGRAMS
        .into_iter()
        .chain(tilery_rasterize::PROGRAMS)
        .chain(tilery_render::PROGRAMS)
        .chain(tilery_overlay::PROGRAMS)
    {
        let compiles = move || {
            // The oldest card needs NVRTC 12, and Hopper gets NVRTC 13.
            for arch in [tilery_gpu::MIN_ARCH, 90] {
                let (_, warnings) = rig::libraries().compiler(arch)?.compile(program, arch)?;
                // NVRTC 12.9 warns of the oldest card itself.
                assert!(
                    warnings.lines().all(|line| line.contains("Architectures prior to")),
                    "{warnings}"
                );
            }
            Ok(())
        };
        trials.push(
            Trial::test(format!("nvrtc::{}_compiles_without_warnings", program.name), compiles)
                .with_ignored_flag(skip_compiler),
        );
    }
    for &(name, test) in decoding::TESTS
        .iter()
        .chain(inflating::TESTS)
        .chain(chunks::TESTS)
        .chain(rendering::TESTS)
        .chain(mosaics::TESTS)
        .chain(rasterizing::TESTS)
        .chain(combining::TESTS)
    {
        let run = move || {
            test(&mut Rig::open()?);
            Ok(())
        };
        trials.push(Trial::test(format!("device::{name}"), run).with_ignored_flag(skip_device));
    }
    let corpus =
        std::env::var_os("TILERY_CORPUS").map(|folder| PathBuf::from(folder).join("raster"));
    let skip_corpus = skips(
        corpus.is_none().then(|| "TILERY_CORPUS names no folder".into()),
        is_required("TILERY_REQUIRE_CORPUS"),
    );
    let run = move || {
        inflating::the_corpus_is_inflated(&mut Rig::open()?, &corpus.unwrap_or_default());
        Ok(())
    };
    let trial = Trial::test("device::the_corpus_is_inflated", run);
    trials.push(trial.with_ignored_flag(skip_device || skip_corpus));
    for &(name, test) in overlay::TESTS.into_iter().flatten() {
        let run = move || {
            test();
            Ok(())
        };
        let name = format!("device::overlay::{name}");
        trials.push(Trial::test(name, run).with_ignored_flag(skip_device));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Lists functions with their names.
#[macro_export]
macro_rules! tests {
    (fn(): $($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[(&str, fn())] = &[$((stringify!($test), $test)),*];
    };
    ($($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::DeviceTest] = &[$((stringify!($test), $test)),*];
};
}
