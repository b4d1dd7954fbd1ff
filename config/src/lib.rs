//! Settings from a TOML file, `TILERY_*` variables and flags, each overriding the one before.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod layers;
mod limits;
mod scratch;
mod sensitive;
mod settings;
mod size;

pub use layers::{ConfigError, Sources};
pub use limits::Limits;
pub use sensitive::{Sensitive, is_url, without_secrets};
pub use settings::{BackendChoice, LogFormat, Settings};
