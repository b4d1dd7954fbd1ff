//! URLs of remote files, and which of them may be read.

use std::fmt;
use std::sync::Arc;

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use tilery_config::without_secrets;
use url::Url;

use crate::RemoteError;

/// A remote file or prefix. It is printed without its user, password and query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location(Url);

impl Location {
    /// Parses an `http`, `https`, `s3`, `gs` or `az` URL, and resolves `..` in it.
    pub fn parse(text: &str) -> Result<Self, RemoteError> {
        let invalid = |cause: &dyn fmt::Display| {
            RemoteError::Invalid(format!("\"{}\" is no usable URL: {cause}", without_secrets(text)))
        };
        let location = Self(Url::parse(text).map_err(|error| invalid(&error))?);
        let url = &location.0;
        let is_bucket_character =
            |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        let is_plain = url.authority().starts_with(|first: char| first.is_ascii_alphanumeric())
            && url.authority().chars().all(is_bucket_character)
            && url.query().or(url.fragment()).is_none();
        match url.scheme() {
            _ if hides_parent_step(url.path()) => Err(invalid(&"its path holds an encoded \"..\"")),
            "http" | "https" => Ok(location),
            "s3" | "gs" | "az" if is_plain && location.key().is_ok() => Ok(location),
            "s3" | "gs" | "az" => Err(invalid(
                &"it must be SCHEME://BUCKET/KEY, with no user, port, query or empty segment",
            )),
            _ => Err(invalid(&"its scheme must be http, https, s3, gs or az")),
        }
    }

    /// Whether the location is in object storage, where prefixes can be listed.
    pub fn is_in_bucket(&self) -> bool {
        !matches!(self.0.scheme(), "http" | "https")
    }

    /// Whether the path is empty or ends with a slash.
    pub fn is_prefix(&self) -> bool {
        self.0.path().is_empty() || self.0.path().ends_with('/')
    }

    /// The host or bucket, and then the decoded segments of the path.
    pub fn names(&self) -> Vec<String> {
        let decoded = self.segments().map(|segment| String::from_utf8_lossy(&segment).into_owned());
        std::iter::once(self.host().to_owned()).chain(decoded).collect()
    }

    /// The location of a key below this prefix.
    pub fn child(&self, key: &str) -> Self {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(key.split('/'));
        }
        Self(url)
    }

    /// Whether the URL has a query, as signed URLs and requests to services do.
    pub fn has_query(&self) -> bool {
        self.0.query().is_some()
    }

    /// The last segment of the path, still percent-encoded.
    pub fn encoded_name(&self) -> &str {
        self.0.path().rsplit('/').next().unwrap_or_default()
    }

    /// The file of another percent-encoded name in the same folder, with the same query.
    pub fn sibling(&self, encoded_name: &str) -> Self {
        let (mut url, path) = (self.0.clone(), self.0.path());
        url.set_path(&format!("{}{encoded_name}", &path[..path.len() - self.encoded_name().len()]));
        Self(url)
    }

    /// The sibling file with another extension.
    pub fn with_extension(&self, extension: &str) -> Self {
        let (mut url, path) = (self.0.clone(), self.0.path());
        let dot = path.rfind('.').filter(|&dot| !path[dot..].contains('/'));
        url.set_path(&format!("{}.{extension}", &path[..dot.unwrap_or(path.len())]));
        Self(url)
    }

    /// A hash of the whole URL, which tells queries apart without revealing them.
    pub fn digest(&self) -> blake3::Hash {
        blake3::hash(self.0.as_str().as_bytes())
    }

    /// The whole URL, which may hold a signature, and so must not be shown.
    pub fn reveal(&self) -> &str {
        self.0.as_str()
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        let port = self.0.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{}{port}", self.0.scheme(), self.host())
    }

    pub(crate) fn key(&self) -> Result<Path, RemoteError> {
        Path::from_url_path(self.0.path())
            .map_err(|_| RemoteError::Invalid(format!("\"{self}\" is not the key of an object")))
    }

    fn segments(&self) -> impl Iterator<Item = Vec<u8>> {
        let path = self.0.path();
        let segments = path.strip_suffix('/').unwrap_or(path).split('/').skip(1);
        segments.map(|segment| percent_decode_str(segment).collect())
    }

    pub(crate) fn is_within(&self, prefix: &Self) -> bool {
        let mut segments = self.segments();
        self.origin() == prefix.origin()
            && prefix.segments().all(|expected| segments.next() == Some(expected))
    }
}

/// Whether some server might read a `..` segment in a path: servers differ in how often they decode,
/// and in whether a backslash divides segments or a semicolon ends one.
fn hides_parent_step(path: &str) -> bool {
    const DECODINGS: usize = 4;
    let mut path = path.to_owned();
    for _ in 0..DECODINGS {
        path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
    }
    path.split(['/', '\\'])
        .any(|segment| segment.split([';', '\0', '?', '#']).next().map(str::trim) == Some(".."))
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin(), self.0.path())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Where requests, and the redirects that answer them, may lead.
#[derive(Clone, Debug)]
pub enum Allowed {
    /// Anywhere, for a user who runs a command.
    All,
    /// Only to these prefixes and what lies below them.
    Within(Arc<[Location]>),
}

impl Allowed {
    /// What is allowed here, and also `named` and what lies below it.
    pub fn and(&self, named: &Location) -> Self {
        match self {
            Self::Within(prefixes) if !self.has(named) => {
                Self::Within(prefixes.iter().chain([named]).cloned().collect())
            }
            _ => self.clone(),
        }
    }

    /// Whether a location is allowed: scheme, host, port and whole path segments must match a prefix.
    pub fn has(&self, location: &Location) -> bool {
        match self {
            Self::All => true,
            Self::Within(prefixes) => prefixes.iter().any(|prefix| location.is_within(prefix)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_below_a_prefix_is_allowed() {
        let prefixes = ["https://example.org/data", "s3://maps/a b/"];
        let allowed =
            Allowed::Within(prefixes.map(|prefix| Location::parse(prefix).unwrap()).into());
        let allows = |text| Location::parse(text).is_ok_and(|location| allowed.has(&location));
        for text in [
            "https://example.org/data",
            "HTTPS://EXAMPLE.org:443/data/x/../a.tif?sig=1",
            "https://example.org/%64ata/a%2Fb..tif",
            "s3://maps/a%20b/c.tif",
        ] {
            assert!(allows(text), "{text}");
        }
        for text in [
            "http://example.org/data/a.tif",
            "https://example.org:444/data/a.tif",
            "https://example.org.test/data/a.tif",
            "https://example.org@other.test/data/a.tif",
            "https://example.org/database/a.tif",
            "https://example.org/data%2Fa.tif",
            "https://example.org/data/../a.tif",
            "https://example.org/data/%2e%2e/a.tif",
            "https://example.org/data/..%2fa.tif",
            "https://example.org/data/%252e%252e/a.tif",
            "https://example.org/data/..;/a.tif",
            "https://example.org/data/..%5ca.tif",
            "s3://maps2/a b/c.tif",
            "s3://maps/a b/../c.tif",
            "gs://maps/a b/c.tif",
        ] {
            assert!(!allows(text), "{text}");
        }
    }
}
