//! Settings from a TOML file, `TILERY_*` variables and flags, each overriding the one before.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod allowed;
mod budget;
mod declared;
mod file;
mod keys;
mod limits;
mod panics;
mod quota;
mod scratch;
mod sensitive;
mod settings;
mod size;
mod sources;
mod text;

pub use allowed::AllowedPaths;
pub use budget::{Budget, Lease, Shortage};
pub use declared::{DeclaredKey, DeclaredLayer};
pub use keys::{AccessKey, Right};
pub use limits::{Excess, Limit, Limits};
pub use panics::without_panics;
pub use quota::{Metered, Quota};
pub use sensitive::{Sensitive, is_url, without_secrets};
pub use settings::{BackendChoice, InflateChoice, LogFormat, Settings};
pub use size::written_size;
pub use sources::{ConfigError, Sources, nearest};
pub use text::{Encoding, Text, decode_text, decode_utf8};
