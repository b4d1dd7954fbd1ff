use cudarc::driver::DriverError;

/// Why the GPU could not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GpuError {
    /// The driver, a device or a library is absent or unusable.
    #[error("{0}")]
    Unavailable(String),
    /// NVRTC rejected a program.
    #[error("the {program} kernels did not compile: {log}")]
    Compile {
        /// The program's name.
        program: &'static str,
        /// The compiler's messages.
        log: String,
    },
    /// A call to the driver or to nvCOMP failed, or a kernel reported a fault.
    #[error("{0}")]
    Failed(String),
    /// The batch has no room left; the work belongs in another.
    #[error("the batch is full")]
    Full,
    /// The process is ending. This is no fault of the device.
    #[error("the process is ending")]
    ShutDown,
}

impl From<DriverError> for GpuError {
    fn from(error: DriverError) -> Self {
        Self::Failed(format!("the CUDA driver returned {:?}", error.0))
    }
}

impl From<nvcomp_sys::Error> for GpuError {
    fn from(error: nvcomp_sys::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
