//! How much one request or one file may ask for. `docs/limits.md` gives the reasons.

use std::fmt::{self, Display};

use crate::settings::{Setter, integer};
use crate::size::{parse_memory, parse_size, written_size};

/// A file of any size may unpack to this much before `--max-expansion` applies.
const UNCHECKED_EXPANSION_BYTES: usize = 128 << 20;

fn count(text: &str) -> Result<usize, String> {
    integer(text, 1, u32::MAX).map(|number| number as usize)
}

fn size_or_none(text: &str) -> Result<usize, String> {
    if text.trim() == "none" { Ok(usize::MAX) } else { parse_size(text) }
}

/// One limit. It is displayed with the flag that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The largest accepted amount.
    pub max: usize,
    name: &'static str,
    is_size: bool,
}

/// The message for something over a limit: what was found, and which limit it exceeds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Excess(pub String);

impl Limit {
    /// Refuses an amount over the limit. `found` describes it, as in "it has 9 bands".
    pub fn check(self, amount: usize, found: impl Display) -> Result<(), Excess> {
        if amount <= self.max { Ok(()) } else { Err(self.exceeded(found)) }
    }

    /// The error for an amount over the limit, which `found` describes.
    #[cold]
    pub fn exceeded(self, found: impl Display) -> Excess {
        Excess(format!("{found}, and the limit is {self}"))
    }
}

impl Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let max = if self.is_size { written_size(self.max) } else { self.max.to_string() };
        write!(out, "{max} (--{})", self.name.replace('_', "-"))
    }
}

macro_rules! limits {
    ($(
        #[doc = $help:literal]
        $name:ident: $parse:ident($unit:literal $(, up to $ceiling:literal)?) = $default:literal,
    )*) => {
        /// The limits, each under the name of its setting.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Limits {
            $(#[doc = $help] pub $name: usize,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $parse($default).unwrap_or_default(),)* }
            }
        }

        impl Limits {
            /// Each limit's name, kind of value, default and help text.
            pub const DESCRIPTIONS: &[[&str; 4]] = &[$(
                [stringify!($name), $unit, $default, concat!($help $(, "; up to ", $ceiling)?)],
            )*];

            $(
                /// The field of this name as a [`Limit`], to check against.
                pub fn $name(&self) -> Limit {
                    Limit { max: self.$name, name: stringify!($name), is_size: $unit == "SIZE" }
                }
            )*
        }

        pub(crate) const LIMIT_KEYS: &[(&str, Setter)] = &[$((
            stringify!($name),
            Setter::One(|settings, text, _| {
                $(integer(text, 1, $ceiling)?;)?
                $parse(text).map(|value| settings.limits.$name = value)
            }),
        ),)*];
    };
}

limits! {
    /// The size of an upload
    max_upload: parse_size("SIZE") = "64GiB",
    /// The size of all uploads, definitions, styles and built overviews; more gets 507
    disk_quota: size_or_none("SIZE") = "none",
    /// What is downloaded of a remote file that is not read by ranges, or copied of a database in use
    max_download: parse_size("SIZE") = "4GiB",
    /// What a raster decodes to, if it is uploaded or its overviews must be built
    max_decoded: parse_size("SIZE") = "1TiB",
    /// The part of that for which the file has next to no bytes, as when blocks share theirs
    max_inflated: parse_size("SIZE") = "2GiB",
    /// Blocks in the overviews built for a raster, beyond one for every two bytes of its file
    max_built_blocks: count("N") = "1048576",
    /// The directories of a TIFF's first page: its image, overviews and masks
    max_directories: count("N", up to 65535) = "256",
    /// The bands of a raster
    max_bands: count("N", up to 65535) = "65535",
    /// What is unpacked from a zip
    max_unzipped: parse_size("SIZE") = "4GiB",
    /// How many times its size a zip, a compressed download or a vector file may unpack to, if that is over 128 MiB
    max_expansion: count("TIMES") = "500",
    /// The vertices of a vector layer, and also its features
    max_vertices: count("N", up to 268_435_456) = "268435456",
    /// The fields of a vector layer
    max_fields: count("N", up to 32767) = "8192",
    /// Levels of nesting in GeoJSON, WKT, WKB, FlatGeobuf and a Parquet schema
    max_nesting: count("N", up to 256) = "64",
    /// Memory for all vector layers together, with those being read
    max_vector_memory: parse_memory("SIZE") = "50%",
    /// The size of a vector file that is held in memory; a larger one is indexed on disk
    max_in_memory_file: parse_size("SIZE") = "128MiB",
    /// The items of a STAC catalog, and the files of a MosaicJSON or a VRT
    max_catalog_items: count("N") = "4000000",
    /// The items that one search of a STAC API may return
    max_search_items: count("N") = "1000",
    /// The connections that read features from one database
    max_database_connections: count("N", up to 1024) = "8",
    /// Seconds for which a tile's query may run, or a database may stay silent in a longer one
    database_timeout: count("SECONDS", up to 86400) = "30",
    /// Levels of nesting in an expression or a filter
    max_expression_depth: count("N", up to 256) = "32",
    /// The width or height of an image, in pixels
    max_image_side: count("N", up to 8192) = "4096",
    /// The layers of a stack
    max_stack_layers: count("N", up to 256) = "32",
    /// The vertices of an overlay that is served
    max_overlay_vertices: count("N", up to 268_435_456) = "20000000",
    /// Memory for all overlays, buffers and dissolves in progress
    max_overlay_memory: parse_memory("SIZE") = "25%",
    /// Tiles that may be waiting or being made; more get 503
    max_queue: count("N") = "2048",
    /// Statistics, feature exports and uploads that may be waiting or running; more get 503
    max_long_requests: count("N") = "128",
    /// Pre-rendering jobs that are kept, ended ones included
    max_jobs: count("N") = "100",
    /// The tiles of one job
    max_job_tiles: count("N") = "10000000",
    /// The size of all jobs' archives together
    max_job_storage: parse_size("SIZE") = "64GiB",
    /// Seconds for which a client may send or take next to nothing
    client_timeout: count("SECONDS") = "60",
    /// Seconds for which requests may finish after SIGTERM
    drain_timeout: count("SECONDS") = "10",
    /// Seconds after which a batch that has not returned counts as a fault of the GPU
    gpu_timeout: count("SECONDS") = "30",
}

impl Limits {
    /// Checks a file that has unpacked from `packed` to `unpacked` bytes against `--max-expansion`.
    /// `subject` names the file in the message.
    pub fn check_expansion(
        &self,
        subject: &str,
        packed: usize,
        unpacked: usize,
    ) -> Result<(), Excess> {
        if unpacked <= UNCHECKED_EXPANSION_BYTES {
            return Ok(());
        }
        let (times, size) = (unpacked.div_ceil(packed.max(1)), written_size(unpacked));
        let cause = format_args!("{subject} unpacks to {size} or more, {times} times its size");
        self.max_expansion().check(times, cause)
    }
}
