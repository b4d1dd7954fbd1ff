//! Text that must not reach a log.

use std::fmt;

/// A token. Its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// A file or a variable often ends in a line break, which is no part of the token.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match text.trim() {
            text if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(text.into()))
            }
            _ => Err("ASCII letters, digits and signs, with no spaces".into()),
        }
    }

    /// The text.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(hidden)")
    }
}
