//! nvCOMP's batched Deflate and Zstd decoders, loaded at run time so that building needs no SDK.

use std::ffi::{c_int, c_void};

use libloading::Library;

/// The supported major versions, newest first.
pub const MAJOR_VERSIONS: [u32; 2] = [6, 5];

/// Why nvCOMP could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The library lacks a function.
    #[error("nvCOMP lacks a function: {0}")]
    Symbol(#[from] libloading::Error),
    /// The library's major version is not one whose signatures we know.
    #[error("found nvCOMP {0}; versions 5 and 6 are supported")]
    Version(String),
    /// A call returned a status other than success.
    #[error("nvCOMP returned status {0}")]
    Status(c_int),
}

/// A compressed format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Raw Deflate, without zlib's header and trailer.
    Deflate,
    /// One Zstandard frame.
    Zstd,
}

/// Device addresses of the arrays that describe a batch, each `count` long.
#[derive(Clone, Copy, Debug)]
pub struct Chunks {
    /// Number of chunks.
    pub count: usize,
    /// Pointers to the compressed chunks, aligned to 8 bytes.
    pub inputs: u64,
    /// The compressed chunks' lengths, as `usize`.
    pub input_lengths: u64,
    /// Pointers to the output buffers.
    pub outputs: u64,
    /// The output buffers' lengths, as `usize`.
    pub output_lengths: u64,
    /// Receives each chunk's decoded length, as `usize`.
    pub decoded_lengths: u64,
    /// Receives each chunk's status, as `i32`; zero is success.
    pub statuses: u64,
}

/// Both formats take 64 bytes of options by value; all zeros selects the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Options([c_int; 16]);

type Stream = *mut c_void;
type Properties = unsafe extern "C" fn(*mut [u32; 2]) -> c_int;
type ScratchV5 = unsafe extern "C" fn(usize, usize, Options, *mut usize, usize) -> c_int;
type ScratchV6 = unsafe extern "C" fn(usize, usize, Options, *mut usize, usize, Stream) -> c_int;
type Decompress =
    unsafe extern "C" fn(u64, u64, u64, u64, usize, u64, usize, u64, Options, u64, Stream) -> c_int;

#[derive(Debug)]
enum ScratchQuery {
    V5(ScratchV5),
    V6(ScratchV6),
}

#[derive(Debug)]
struct Decoder {
    scratch: ScratchQuery,
    decompress: Decompress,
}

/// A loaded nvCOMP library.
#[derive(Debug)]
pub struct Nvcomp {
    version: String,
    cuda_major: u32,
    deflate: Decoder,
    zstd: Decoder,
    _library: Library,
}

impl Nvcomp {
    /// Checks the library's version and finds its functions.
    ///
    /// # Safety
    /// `library` must be nvCOMP.
    pub unsafe fn new(library: Library) -> Result<Self, Error> {
        let mut properties = [0; 2];
        // SAFETY: every version has this signature, and fills two 32-bit integers.
        check(unsafe { library.get::<Properties>("nvcompGetProperties")?(&raw mut properties) })?;
        let [number, cuda_runtime] = properties;
        let major = number / 1000;
        let version = format!("{major}.{}.{}", number % 1000 / 100, number % 100);
        if !MAJOR_VERSIONS.contains(&major) {
            return Err(Error::Version(version));
        }
        let decoder = |format: &str| -> Result<Decoder, Error> {
            let name = |suffix: &str| format!("nvcompBatched{format}Decompress{suffix}");
            // SAFETY: the types are those of this major version's headers.
            unsafe {
                let scratch = match major {
                    5 => ScratchQuery::V5(*library.get(name("GetTempSizeAsync"))?),
                    _ => ScratchQuery::V6(*library.get(name("GetTempSize"))?),
                };
                Ok(Decoder { scratch, decompress: *library.get(name("Async"))? })
            }
        };
        Ok(Self {
            version,
            cuda_major: cuda_runtime / 1000,
            deflate: decoder("Deflate")?,
            zstd: decoder("Zstd")?,
            _library: library,
        })
    }

    /// The version, such as `6.0.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The major version of the CUDA that it was built for, which the driver must support.
    pub fn cuda_major(&self) -> u32 {
        self.cuda_major
    }

    /// Bytes of scratch for `count` chunks that decode to `total` bytes, none to more than `max_chunk`.
    ///
    /// # Safety
    /// `stream` must be a live CUDA stream of the current context.
    pub unsafe fn scratch_bytes(
        &self,
        format: Format,
        count: usize,
        max_chunk: usize,
        total: usize,
        stream: *mut c_void,
    ) -> Result<usize, Error> {
        let (mut bytes, options) = (0, Options::default());
        // SAFETY: the queries write one `usize`; the caller vouches for the stream.
        check(unsafe {
            match self.decoder(format).scratch {
                ScratchQuery::V5(query) => query(count, max_chunk, options, &raw mut bytes, total),
                ScratchQuery::V6(query) => {
                    query(count, max_chunk, options, &raw mut bytes, total, stream)
                }
            }
        })?;
        Ok(bytes)
    }

    /// Queues the decoding of a batch on `stream`.
    ///
    /// # Safety
    /// Every address must stay valid until the stream has run, and every chunk must be valid:
    /// on corrupt input nvCOMP can hang the device.
    pub unsafe fn decompress(
        &self,
        format: Format,
        chunks: Chunks,
        scratch: u64,
        scratch_bytes: usize,
        stream: *mut c_void,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        check(unsafe {
            (self.decoder(format).decompress)(
                chunks.inputs,
                chunks.input_lengths,
                chunks.output_lengths,
                chunks.decoded_lengths,
                chunks.count,
                scratch,
                scratch_bytes,
                chunks.outputs,
                Options::default(),
                chunks.statuses,
                stream,
            )
        })
    }

    fn decoder(&self, format: Format) -> &Decoder {
        match format {
            Format::Deflate => &self.deflate,
            Format::Zstd => &self.zstd,
        }
    }
}

fn check(status: c_int) -> Result<(), Error> {
    if status == 0 { Ok(()) } else { Err(Error::Status(status)) }
}
