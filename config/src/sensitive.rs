//! Values that may hold a password or a signature.

use std::fmt;

/// A URL, an option or a token that is never printed whole.
#[derive(Clone, PartialEq, Eq)]
pub struct Sensitive(String);

impl Sensitive {
    /// The whole string, secrets included.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Sensitive {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Sensitive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Sensitive")
    }
}

/// Whether a string starts with a scheme and `://`.
pub fn is_url(text: &str) -> bool {
    let is_scheme =
        |scheme: &str| scheme.chars().all(|letter| letter.is_alphanumeric() || letter == '+');
    text.trim_start().split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// A URL, however malformed, without its user, password, query and fragment. Other strings are kept.
pub fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.into() };
    let (address, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
    // An @ in the query may end a password that has an unescaped ? or #.
    let address = if query.contains('@') { "..." } else { address };
    format!("{scheme}://{}", address.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

    #[test]
    fn passwords_and_queries_are_cut_out() {
        for (text, shown) in [
            ("https://host/a.tif?sig=secret", "https://host/a.tif"),
            ("redis://:secret@host:6379/1", "redis://host:6379/1"),
            ("s3://key:sec/ret@bucket/a", "s3://bucket/a"),
            ("redis://:sec#ret@host", "redis://..."),
            ("what?.tif", "what?.tif"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }
}
