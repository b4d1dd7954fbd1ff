//! Streams a layer's remote file on to a client.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tilery_remote::{Allowed, Location, Object, Remote};

use super::Watch;
use crate::Error;

const PIECE: u64 = 2 << 20;
const PIECES_AT_ONCE: usize = 4;

/// One version of a remote file.
#[derive(Debug)]
pub struct RemoteProxy(Arc<Object>);

impl RemoteProxy {
    /// Opens the file's current version.
    pub(crate) async fn open(
        remote: Arc<Remote>,
        location: Location,
        allowed: Allowed,
    ) -> Result<Self, Error> {
        Ok(Self(Object::open(remote, location, allowed).await?.0))
    }

    /// The copy that a layer was read from, if it has one. That spares fetching the whole file for
    /// each request, and a generated one would not be the same again.
    pub(crate) fn of_copy(watch: &Watch) -> Option<Self> {
        watch.main_object().filter(|object| object.is_copy()).cloned().map(Self)
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// An `ETag` value for this version, equal on every replica.
    pub fn tag(&self) -> String {
        self.0.identity().to_hex()[..32].into()
    }

    /// Streams a range within the file. If the file changes meanwhile, the stream ends with an error.
    pub fn read(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes, Error>> {
        let pieces = range.clone().step_by(PIECE as usize);
        let reads =
            pieces.map(move |start| Arc::clone(&self.0).read(start..range.end.min(start + PIECE)));
        stream::iter(reads).buffered(PIECES_AT_ONCE).map(|piece| Ok(piece?))
    }
}
