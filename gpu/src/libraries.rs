//! Finds NVIDIA's libraries, which most people get as Python wheels.

use std::env;
use std::path::{Path, PathBuf};

use libloading::Library;
use nvcomp_sys::Nvcomp;

use crate::{Compiler, GpuError, driver_version};

const WHEEL_FOLDERS: [&str; 3] =
    ["nvidia/libnvcomp/lib64", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// Where to look for nvCOMP and NVRTC.
#[derive(Clone, Debug, Default)]
pub struct Libraries {
    /// Searched before the loader's path, Python's site-packages and the CUDA toolkit.
    pub folders: Vec<PathBuf>,
}

impl Libraries {
    /// The command that installs both libraries for the driver in use.
    pub fn install_command() -> &'static str {
        if driver_takes_cuda_13() {
            "pip install nvidia-libnvcomp-cu13 nvidia-cuda-nvrtc"
        } else {
            "pip install nvidia-libnvcomp-cu12 nvidia-cuda-nvrtc-cu12"
        }
    }

    /// Loads nvCOMP.
    pub fn nvcomp(&self) -> Result<Nvcomp, GpuError> {
        let library = self.load("nvCOMP", &nvcomp_sys::LIBRARY_NAMES)?;
        // SAFETY: it was found under one of nvCOMP's names.
        unsafe { Nvcomp::new(library) }.map_err(|error| GpuError::Unavailable(error.to_string()))
    }

    /// Loads NVRTC, which needs no device.
    pub fn compiler(&self) -> Result<Compiler, GpuError> {
        let names = ["libnvrtc.so.13", "libnvrtc.so.12"];
        // A driver cannot load code from a compiler of a later major version.
        let usable = if driver_takes_cuda_13() { &names[..] } else { &names[1..] };
        Compiler::new(self.load("NVRTC", usable)?)
    }

    fn load(&self, title: &str, names: &[&str]) -> Result<Library, GpuError> {
        let loader_path = PathBuf::new();
        let folders = self.folders.iter().cloned().chain([loader_path]).chain(usual_folders());
        folders
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
            // SAFETY: NVIDIA's libraries have no initialisers that need care.
            .find_map(|path| unsafe { Library::new(&path) }.ok().inspect(|_| load_builtins(&path)))
            .ok_or_else(|| {
                let (names, install) = (names.join(" or "), Self::install_command());
                GpuError::Unavailable(format!(
                    "{title} ({names}) was not found; get it with `{install}`"
                ))
            })
    }
}

/// NVRTC opens its companion by name alone, which in some wheels works only once that is loaded.
fn load_builtins(library: &Path) {
    let is_named = |path: &Path, start: &str| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
    };
    let folder = library.parent().filter(|_| is_named(library, "libnvrtc."));
    for path in folder
        .iter()
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        if is_named(&path, "libnvrtc-builtins.so.") {
            // SAFETY: it holds only data. It stays loaded for the life of the process.
            std::mem::forget(unsafe { Library::new(path) });
        }
    }
}

fn driver_takes_cuda_13() -> bool {
    driver_version().map_or(true, |(major, _)| major >= 13)
}

fn usual_folders() -> Vec<PathBuf> {
    let programs = env::var_os("PATH").unwrap_or_default();
    let own_folder = env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()));
    let python_folders =
        env::split_paths(&programs).filter(|folder| folder.join("python3").exists());
    let prefixes = (env::var_os("VIRTUAL_ENV").map(PathBuf::from).into_iter())
        .chain(
            own_folder
                .into_iter()
                .chain(python_folders)
                .filter_map(|bin| Some(bin.parent()?.to_owned())),
        )
        .chain(dirs::home_dir().map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")]);
    prefixes
        .flat_map(|prefix| site_packages(&prefix))
        .flat_map(|site| WHEEL_FOLDERS.map(|folder| site.join(folder)))
        .chain([PathBuf::from("/usr/local/cuda/lib64")])
        .collect()
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let entries = prefix.join("lib").read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"))
        .flat_map(|entry| ["site-packages", "dist-packages"].map(|name| entry.path().join(name)))
        .collect()
}
