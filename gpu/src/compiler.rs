//! NVRTC. cudarc's binding cannot load it from a chosen folder, so the few calls are bound here.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::Write;
use std::path::Path;
use std::{fs, ptr};

use libloading::Library;

use crate::{GpuError, Program, capability};

type Handle = *mut c_void;
type CStrPtr = *const c_char;
type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
type Integers = unsafe extern "C" fn(*mut c_int) -> c_int;
type Create = unsafe extern "C" fn(
    *mut Handle,
    CStrPtr,
    CStrPtr,
    c_int,
    *const CStrPtr,
    *const CStrPtr,
) -> c_int;
type Compile = unsafe extern "C" fn(Handle, c_int, *const CStrPtr) -> c_int;
type Size = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Handle, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Handle) -> c_int;

/// Fused multiply-add is off because the CPU must give the same bits. Some versions take
/// generic lambdas for host code unless device code is the default.
const OPTIONS: [&str; 5] = [
    "--std=c++17",
    "--fmad=false",
    "--generate-line-info",
    "--device-as-default-execution-space",
    "--device-int128",
];

/// NVRTC 12 overflows an ordinary thread's stack.
const STACK_BYTES: usize = 64 << 20;

/// Compiles CUDA source to machine code.
#[derive(Debug)]
pub struct Compiler {
    version: String,
    /// The compute capabilities that this version compiles for.
    archs: Vec<u32>,
    create: Create,
    compile: Compile,
    log: (Size, Fetch),
    cubin: (Size, Fetch),
    destroy: Destroy,
    _library: Library,
}

impl Compiler {
    pub(crate) fn new(library: Library) -> Result<Self, GpuError> {
        let bind = |library: Library| -> Result<Self, libloading::Error> {
            let (mut major, mut minor, mut count) = (0, 0, 0);
            // SAFETY: the types are those of nvrtc.h, unchanged since CUDA 11.2, and the list has the
            // length that NVRTC asked for.
            unsafe {
                library.get::<Version>("nvrtcVersion")?(&raw mut major, &raw mut minor);
                library.get::<Integers>("nvrtcGetNumSupportedArchs")?(&raw mut count);
                let mut archs = vec![0; count.max(0) as usize];
                library.get::<Integers>("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
                Ok(Self {
                    version: format!("{major}.{minor}"),
                    archs: archs.into_iter().map(|arch| arch as u32).collect(),
                    create: *library.get("nvrtcCreateProgram")?,
                    compile: *library.get("nvrtcCompileProgram")?,
                    log: (
                        *library.get("nvrtcGetProgramLogSize")?,
                        *library.get("nvrtcGetProgramLog")?,
                    ),
                    cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                    destroy: *library.get("nvrtcDestroyProgram")?,
                    _library: library,
                })
            }
        };
        bind(library)
            .map_err(|error| GpuError::Unavailable(format!("NVRTC lacks a function: {error}")))
    }

    /// The version, such as `13.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Says what to install, unless this version compiles for compute capability `arch`.
    pub(crate) fn check_knows(&self, arch: u32) -> Result<(), String> {
        if self.archs.contains(&arch) {
            return Ok(());
        }
        let advice = if self.archs.iter().all(|&known| known > arch) {
            "NVRTC 12 can: pip install 'nvidia-cuda-nvrtc-cu12==12.*'"
        } else {
            "a later NVRTC is needed: pip install --upgrade nvidia-cuda-nvrtc-cu12, \
             or nvidia-cuda-nvrtc with driver 580 or later"
        };
        let (version, card) = (&self.version, capability(arch));
        Err(format!("NVRTC {version} cannot compile for compute capability {card}; {advice}"))
    }

    /// Compiles for compute capability `arch` (90 for 9.0). Returns the cubin and any warnings.
    pub fn compile(&self, program: &Program, arch: u32) -> Result<(Vec<u8>, String), GpuError> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || self.compile_here(program, arch));
            let thread = thread.map_err(|error| GpuError::Failed(error.to_string()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn compile_here(&self, program: &Program, arch: u32) -> Result<(Vec<u8>, String), GpuError> {
        let source = CStrings::new([program.checked_source().as_str(), program.name]);
        let header_names = CStrings::new(program.all_headers().map(|(name, _)| name));
        let headers = CStrings::new(program.all_headers().map(|(_, text)| text));
        let target = format!("--gpu-architecture=sm_{arch}");
        let options = CStrings::new(OPTIONS.into_iter().chain([target.as_str()]));
        let mut handle = ptr::null_mut();
        // SAFETY: the strings outlive the calls, and the handle is used only once it is created.
        let (cubin, log) = unsafe {
            let created = (self.create)(
                &raw mut handle,
                source.pointers[0],
                source.pointers[1],
                headers.count(),
                headers.pointers.as_ptr(),
                header_names.pointers.as_ptr(),
            );
            if created != 0 {
                return Err(GpuError::Failed(format!("NVRTC returned status {created}")));
            }
            let status = (self.compile)(handle, options.count(), options.pointers.as_ptr());
            let outputs =
                ((status == 0).then(|| fetch(handle, self.cubin)), fetch(handle, self.log));
            (self.destroy)(&raw mut handle);
            outputs
        };
        let log = String::from_utf8_lossy(&log).trim_matches(['\0', '\n']).to_owned();
        match cubin {
            Some(cubin) => Ok((cubin, log)),
            None => Err(GpuError::Compile { program: program.name, log }),
        }
    }

    /// Compiles through the user's cache folder, where there is one.
    pub(crate) fn compile_cached(&self, program: &Program, arch: u32) -> Result<Vec<u8>, GpuError> {
        let headers: Vec<_> = program.all_headers().collect();
        let inputs =
            format!("{:?}", (&self.version, arch, OPTIONS, headers, program.checked_source()));
        let name = format!("{}-{}", program.name, &blake3::hash(inputs.as_bytes()).to_hex()[..32]);
        let path = dirs::cache_dir().map(|cache| cache.join("tilery/kernels").join(name));
        if let Some(cubin) = path.as_deref().and_then(read_cached) {
            return Ok(cubin);
        }
        let (cubin, _) = self.compile(program, arch)?;
        if let Some(path) = path {
            // A cache that cannot be written only costs time at the next start.
            write_cached(&path, &cubin).ok();
        }
        Ok(cubin)
    }
}

/// Reads a cached cubin and checks its hash: the driver takes a cubin without its length, so a
/// truncated file must never reach it.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let content = fs::read(path).ok()?;
    let (hash, cubin) = content.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    (blake3::hash(cubin) == *hash).then(|| cubin.to_vec())
}

fn write_cached(path: &Path, cubin: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(blake3::hash(cubin).as_bytes())?;
    file.write_all(cubin)?;
    file.persist(path)?;
    Ok(())
}

unsafe fn fetch(handle: Handle, (size, get): (Size, Fetch)) -> Vec<u8> {
    let mut length = 0;
    // SAFETY: the caller passes a live handle, and the buffer has the size that NVRTC asked for.
    unsafe {
        size(handle, &raw mut length);
        let mut bytes = vec![0; length];
        get(handle, bytes.as_mut_ptr());
        bytes
    }
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<CStrPtr>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(strings: impl IntoIterator<Item = &'a str>) -> Self {
        let owned: Vec<_> =
            strings.into_iter().map(|text| CString::new(text).unwrap_or_default()).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}
