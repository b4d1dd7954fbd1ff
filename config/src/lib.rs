//! Settings from a TOML file, `TILERY_*` variables and flags, each overriding the one before.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod layers;
mod scratch;
mod sensitive;
mod limits;
mod secret;
mod settings;
mod size;

pub use layers::{ConfigError, Sources};
pub use sensitive::{Sensitive, is_url, without_secrets};
pub use limits::Limits;
pub use secret::Secret;
pub use settings::{BackendChoice, LogFormat, Settings};
