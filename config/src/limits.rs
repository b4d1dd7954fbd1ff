//! How much one request or one file may ask for. `docs/limits.md` gives the reasons.

use crate::settings::{Setter, whole_number};
use crate::size::parse_size;

fn count(text: &str) -> Result<usize, String> {
    whole_number(text, 1, u32::MAX).map(|number| number as usize)
}

macro_rules! limits {
    ($(#[doc = $help:literal] $name:ident: $parse:ident($unit:literal) = $default:literal,)*) => {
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
            /// Each one's name, the kind of its value, its default and its meaning.
            pub const DESCRIPTIONS: &[[&str; 4]] = &[$([stringify!($name), $unit, $default, $help],)*];
        }

        pub(crate) const LIMIT_KEYS: &[(&str, Setter)] = &[$((
            stringify!($name),
            Setter::One(|settings, text, _| $parse(text).map(|value| settings.limits.$name = value)),
        ),)*];
    };
}

limits! {
    /// The size of an upload
    max_upload: parse_size("SIZE") = "64GiB",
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
    /// Seconds after which a batch that has not returned counts as a fault of the GPU
    gpu_timeout: count("SECONDS") = "30",
}
