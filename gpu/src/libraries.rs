//! Finds NVIDIA's libraries, which most people get as Python wheels.

use std::error::Error;
use std::path::{Path, PathBuf};

use libloading::Library;
use nvcomp_sys::Nvcomp;

use crate::{Compiler, GpuError, driver_version, wheels};

/// Other major versions, up to this one, are looked for so that the refusal can name them.
const LAST_MAJOR: u32 = 20;
const TOOLKIT: &str = "/usr/local/cuda/lib64";

/// Where to look for nvCOMP and NVRTC.
#[derive(Clone, Debug, Default)]
pub struct Libraries {
    /// Searched before Python's site-packages, the loader's path and the CUDA toolkit.
    pub folders: Vec<PathBuf>,
}

/// A library, and how to bind it.
struct LibrarySpec<'a, T> {
    title: &'static str,
    /// The library's file name without a version.
    stem: &'static str,
    /// The major versions that can be used, the best first.
    majors: &'static [u32],
    /// Names the supported versions, for the message that refuses another.
    rule: &'static str,
    bind: &'a dyn Fn(Library) -> Result<T, String>,
}

impl Libraries {
    /// The command that installs both libraries where this program finds them.
    pub fn install_command() -> String {
        wheels::install_command()
    }

    /// Loads nvCOMP.
    pub fn nvcomp(&self) -> Result<Nvcomp, GpuError> {
        Ok(self.find_nvcomp()?.0)
    }

    /// Loads an NVRTC that compiles for compute capability `arch`. It needs no device.
    pub fn compiler(&self, arch: u32) -> Result<Compiler, GpuError> {
        Ok(self.find_compiler(Some(arch))?.0)
    }

    /// Loads nvCOMP, and says from which file.
    pub fn find_nvcomp(&self) -> Result<(Nvcomp, PathBuf), GpuError> {
        self.find(&LibrarySpec {
            title: "nvCOMP",
            stem: "libnvcomp.so",
            majors: &nvcomp_sys::MAJOR_VERSIONS,
            rule: "versions 5 and 6 are supported",
            bind: &bind_nvcomp,
        })
    }

    /// Loads NVRTC, one that compiles for `arch` if that is given, and says from which file.
    pub fn find_compiler(&self, arch: Option<u32>) -> Result<(Compiler, PathBuf), GpuError> {
        // A driver cannot load code from a compiler of a later major version.
        let (majors, rule) = match driver_version() {
            Ok((..=12, _)) => (&[12][..], "this driver needs version 12"),
            _ => (&[13, 12][..], "versions 12 and 13 are supported"),
        };
        let bind = &|library| {
            let compiler = Compiler::new(library).map_err(|error| error.to_string())?;
            arch.map_or(Ok(()), |arch| compiler.check_knows(arch)).map(|()| compiler)
        };
        let library =
            self.find(&LibrarySpec { title: "NVRTC", stem: "libnvrtc.so", majors, rule, bind });
        library.inspect(|(_, path)| load_builtins(path))
    }

    /// Finds and binds the first usable library. If a configured folder has one, usable or not, no
    /// other place is searched.
    fn find<T>(&self, spec: &LibrarySpec<T>) -> Result<(T, PathBuf), GpuError> {
        let usual = (wheels::beside_this_program().into_iter())
            .chain([PathBuf::new()]) // The loader's path.
            .chain(wheels::elsewhere())
            .chain([TOOLKIT.into()]);
        let outcome = first_usable(self.folders.iter().filter_map(|folder| spec.open_in(folder)))
            .or_else(|| first_usable(usual.filter_map(|folder| spec.open_in(&folder))));
        let missing = || {
            let names: Vec<_> = spec.majors.iter().map(|&major| spec.name(major)).collect();
            Err(format!("{} ({}) was not found", spec.title, names.join(" or ")))
        };
        outcome.unwrap_or_else(missing).map_err(GpuError::Unavailable)
    }
}

impl<T> LibrarySpec<'_, T> {
    fn name(&self, major: u32) -> String {
        format!("{}.{major}", self.stem)
    }

    /// The library in a folder, or why it cannot be used; `None` if the folder has none.
    fn open_in(&self, folder: &Path) -> Option<Result<(T, PathBuf), String>> {
        let path_of = |major| folder.join(self.name(major));
        let open = |path: PathBuf| match load(&path).and_then(self.bind) {
            Ok(bound) => Ok((bound, path)),
            Err(cause) => Err(format!("{}: {cause}", path.display())),
        };
        let supported = self.majors.iter().map(|&major| path_of(major)).filter(|path| exists(path));
        if let Some(outcome) = first_usable(supported.map(open)) {
            return Some(outcome);
        }
        let major = (1..=LAST_MAJOR).rev().find(|&major| exists(&path_of(major)))?;
        Some(Err(format!(
            "{}: found {} {major}; {}",
            path_of(major).display(),
            self.title,
            self.rule
        )))
    }
}

/// The first library that could be bound, or else the first refusal; `None` if there was neither.
fn first_usable<T>(
    mut outcomes: impl Iterator<Item = Result<T, String>>,
) -> Option<Result<T, String>> {
    let first = outcomes.next()?;
    Some(first.or_else(|refusal| outcomes.find_map(Result::ok).ok_or(refusal)))
}

/// Whether a library exists. For a bare file name, only the dynamic loader can tell.
fn exists(path: &Path) -> bool {
    if path.parent() == Some(Path::new("")) { load(path).is_ok() } else { path.exists() }
}

fn load(path: &Path) -> Result<Library, String> {
    // SAFETY: NVIDIA's libraries have no initialisers that need care.
    unsafe { Library::new(path) }.map_err(|error| error.source().unwrap_or(&error).to_string())
}

fn bind_nvcomp(library: Library) -> Result<Nvcomp, String> {
    // SAFETY: it was found under one of nvCOMP's names.
    let nvcomp = unsafe { Nvcomp::new(library) }.map_err(|error| error.to_string())?;
    match driver_version() {
        // The builds for CUDA 12 and 13 have one name.
        Ok((driver, _)) if driver < nvcomp.cuda_major() => Err(format!(
            "this nvCOMP {} is built for CUDA {}, and the driver supports {driver}",
            nvcomp.version(),
            nvcomp.cuda_major()
        )),
        _ => Ok(nvcomp),
    }
}

/// Preloads `libnvrtc-builtins`. NVRTC opens it by name alone, which in some wheels works only once
/// it is loaded.
fn load_builtins(compiler: &Path) {
    let entries = compiler.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
    for entry in entries {
        if entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.") {
            // The library stays loaded for the life of the process.
            std::mem::forget(load(&entry.path()));
        }
    }
}
