//! Kernel sources, and the structures that they share with the host.

use std::ffi::CString;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use crate::{Compiler, Device, GpuError};

/// One CUDA source file, embedded in the binary.
#[derive(Debug)]
pub struct Program {
    /// Names the program in messages and in the cache of compiled code.
    pub name: &'static str,
    /// The `.cu` text.
    pub source: &'static str,
    /// Name and text of each header that it includes, other than `common.cuh`.
    pub headers: &'static [(&'static str, &'static str)],
    /// The `layout_checks` of each [`shared_struct!`](crate::shared_struct) that it declares.
    pub layouts: &'static [fn() -> String],
}

impl Program {
    pub(crate) fn all_headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.headers.iter().copied().chain([("common.cuh", include_str!("common.cuh"))])
    }

    pub(crate) fn checked_source(&self) -> String {
        self.layouts.iter().fold(self.source.to_owned(), |source, checks| source + &checks())
    }
}

/// Declares a structure that a kernel declares too. The kernel fails to compile if they differ.
#[macro_export]
macro_rules! shared_struct {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
        $vis struct $name { $($(#[$doc])* $vis $field: $type,)* }

        impl $name {
            /// CUDA source that asserts this layout.
            $vis fn layout_checks() -> String {
                let name = stringify!($name);
                [
                    format!("static_assert(sizeof({name}) == {});\n", size_of::<Self>()),
                    $(format!(
                        "CHECK_FIELD({name}, {}, {}, {});\n",
                        stringify!($field),
                        std::mem::offset_of!(Self, $field),
                        size_of::<$type>(),
                    ),)*
                ]
                .concat()
            }
        }
    };
}

/// A program loaded on the device.
#[derive(Debug)]
pub struct Module {
    handle: sys::CUmodule,
    device: Arc<Device>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// Compiles a program for the device, or takes it from the cache, and loads it.
    pub fn load(
        device: &Arc<Device>,
        compiler: &Compiler,
        program: &Program,
    ) -> Result<Arc<Self>, GpuError> {
        let cubin = compiler.compile_cached(program, device.arch())?;
        device.bind()?;
        // SAFETY: the bytes are a whole cubin.
        let handle = unsafe { result::module::load_data(cubin.as_ptr().cast()) }?;
        Ok(Arc::new(Self { handle, device: Arc::clone(device) }))
    }

    /// Loads programs in parallel.
    pub fn load_all<const N: usize>(
        device: &Arc<Device>,
        compiler: &Compiler,
        programs: [&Program; N],
    ) -> [Result<Arc<Self>, GpuError>; N] {
        std::thread::scope(|scope| {
            let loading =
                programs.map(|program| scope.spawn(|| Self::load(device, compiler, program)));
            loading.map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// Finds a kernel that runs in thread blocks of `threads`.
    pub fn kernel(self: &Arc<Self>, name: &str, threads: u32) -> Result<Kernel, GpuError> {
        self.device.bind()?;
        // SAFETY: the module is loaded.
        let handle = unsafe {
            result::module::get_function(self.handle, CString::new(name).unwrap_or_default())
        }?;
        Ok(Kernel { handle, threads, _module: Arc::clone(self) })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.device.bind().is_ok() {
            // SAFETY: each kernel holds its module, so none is left.
            unsafe { result::module::unload(self.handle) }.ok();
        }
    }
}

/// A kernel ready to launch.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) handle: sys::CUfunction,
    pub(crate) threads: u32,
    _module: Arc<Module>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}
