//! Requests for objects and their responses, alike for HTTP servers and object storage.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectStore};

use crate::{Location, RemoteError};

/// What tells one version of an object from another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Version {
    /// `None` if a server without ranges sent no length.
    pub(crate) size: Option<u64>,
    pub(crate) etag: Option<String>,
    pub(crate) modified: Option<String>,
}

impl Version {
    /// `Last-Modified` counts only without ETags, since the servers behind one URL may differ in it.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<bool> {
            Some(a? != b?)
        }
        let etags = differ(self.opaque_etag(), other.opaque_etag());
        differ(self.size, other.size) == Some(true)
            || etags.or(differ(self.modified.as_ref(), other.modified.as_ref())) == Some(true)
    }

    fn opaque_etag(&self) -> Option<&str> {
        Some(self.etag.as_ref()?.trim_start_matches("W/"))
    }

    /// The ETag unless it is weak, since `If-Match` never matches a weak one.
    pub(crate) fn strong_etag(&self) -> Option<&str> {
        self.etag.as_deref().filter(|etag| !etag.starts_with("W/"))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    /// No bytes, only the version.
    Headers,
    Range(Range<u64>),
    Whole,
}

pub(crate) struct Reply {
    pub(crate) version: Version,
    /// The bytes that the body holds, unless it is the whole object.
    pub(crate) range: Option<Range<u64>>,
    pub(crate) body: BoxStream<'static, Result<Bytes, RemoteError>>,
}

impl Reply {
    pub(crate) async fn from_store(
        store: &dyn ObjectStore,
        location: &Location,
        part: &Part,
        if_match: Option<&str>,
    ) -> Result<Self, RemoteError> {
        let range = if let Part::Range(range) = part { Some(range.clone().into()) } else { None };
        let (head, is_partial) = (matches!(part, Part::Headers), range.is_some());
        let if_match = if_match.map(Into::into);
        let options = GetOptions { if_match, range, head, ..GetOptions::default() };
        let response = store.get_opts(&location.key()?, options).await?;
        let version = Version {
            size: Some(response.meta.size),
            etag: response.meta.e_tag.clone(),
            modified: Some(response.meta.last_modified.to_string()),
        };
        let range = is_partial.then(|| response.range.clone());
        Ok(Self { version, range, body: response.into_stream().err_into().boxed() })
    }

    /// The first `max_len` bytes of the body, or all of a shorter one.
    pub(crate) async fn bytes(&mut self, max_len: usize) -> Result<Bytes, RemoteError> {
        let mut bytes = Vec::with_capacity(max_len);
        // Reading to the body's end lets the connection be reused.
        while let Some(piece) = self.body.try_next().await? {
            let room = max_len - bytes.len();
            bytes.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.len() > room {
                break;
            }
        }
        match &self.range {
            Some(range) if (bytes.len() as u64) < (range.end - range.start).min(max_len as u64) => {
                Err(RemoteError::Connection("the answer was cut short".into()))
            }
            _ => Ok(bytes.into()),
        }
    }
}
