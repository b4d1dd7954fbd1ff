//! `tilery doctor`.

use std::fmt::Display;
use std::path::Path;

use tilery_config::{BackendChoice, Settings};
use tilery_engine::{Metrics, self_test};
use tilery_gpu::{Device, Libraries, capability, driver_version};

use crate::Failure;

/// Fails if a self-test does, or if the settings ask for a GPU that cannot be used.
pub(crate) fn run(settings: &Settings) -> Result<(), Failure> {
    println!("Tilery {}", env!("CARGO_PKG_VERSION"));
    let libraries = Libraries { folders: settings.gpu_libraries.clone() };
    let device = Device::open(Metrics::new()?.gpu);
    let arch = device.as_ref().ok().map(|device| device.arch());
    let device = device.and_then(|device| {
        let (name, free) = (device.name(), device.free_memory()? >> 20);
        Ok(format!("{name}, compute capability {}, {free} MiB free", capability(device.arch())))
    });
    let driver = driver_version().map(|(major, minor)| format!("CUDA {major}.{minor}"));
    let available = [
        report(
            "driver",
            driver.map_err(|error| format!("{error}; install NVIDIA's, version 525 or later")),
        ),
        report("GPU", device),
        report(
            "nvCOMP",
            libraries.find_nvcomp().map(|(nvcomp, path)| from(nvcomp.version(), &path)),
        ),
        report(
            "NVRTC",
            libraries.find_compiler(arch).map(|(nvrtc, path)| from(nvrtc.version(), &path)),
        ),
    ];
    let mut passed = report(
        "CPU self-test",
        self_test(settings, false).map(|_| format!("passed, {} threads", settings.threads)),
    );
    let use_gpu = !available.contains(&false) && settings.backend != BackendChoice::Cpu;
    if use_gpu {
        let time = self_test(settings, true)
            .map(|outcome| outcome.map_or(0, |measures| measures.lone_tile.as_micros()));
        passed &= report(
            "GPU self-test",
            time.map(|micros| format!("passed, {micros} microseconds for one tile")),
        );
    } else {
        println!("GPU self-test  skipped");
    }
    if let [_, _, false, _] | [_, _, _, false] = available {
        advise_installing();
    }
    match (passed, use_gpu) {
        (false, _) => return Err("a self-test failed".into()),
        (_, true) => println!("Tilery will use the GPU."),
        _ if settings.backend == BackendChoice::Gpu => {
            return Err("--backend gpu cannot work until the above is mended".into());
        }
        _ => println!("Tilery will use the CPU, which gives the same pixels."),
    }
    Ok(())
}

fn from(version: &str, path: &Path) -> String {
    format!("{version}, from {}", path.display())
}

fn advise_installing() {
    let command = Libraries::install_command();
    println!("To get nvCOMP and NVRTC, run:\n  {command}");
    if !command.contains("tilery[gpu]") {
        println!("With Tilery's wheel, pip install 'tilery[gpu]' brings the same.");
    }
}

fn report(name: &str, outcome: Result<String, impl Display>) -> bool {
    let passed = outcome.is_ok();
    println!("{name:<14} {}", outcome.unwrap_or_else(|cause| format!("no: {cause}")));
    passed
}
