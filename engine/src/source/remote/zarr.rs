//! A Zarr store on an HTTP server, or under a prefix of a bucket.

use std::sync::Arc;

use tilery_cubes::{Store, StoredChunk};
use tilery_decode::DecodeError;
use tilery_remote::{Allowed, Bucket, Location, RemoteError};

use super::file::{Ownership, RemoteFile, unreadable};
use super::open::RemoteFiles;

#[derive(Debug)]
struct RemoteStore {
    files: RemoteFiles,
    root: Location,
    /// Where redirects may lead.
    allowed: Allowed,
}

impl RemoteFiles {
    /// The store at a location that has passed `--allow`. No request is made yet.
    pub(crate) fn zarr_store(&self, root: &Location, allowed: &Allowed) -> Arc<dyn Store> {
        Arc::new(RemoteStore { files: self.clone(), root: root.clone(), allowed: allowed.clone() })
    }
}

impl RemoteStore {
    fn child(&self, key: &str) -> Result<Location, DecodeError> {
        // Parsing refuses a key in which some servers would find a step out of the store.
        let location = Location::parse(self.root.child(key).reveal());
        location.map_err(|error| DecodeError::Damaged(error.to_string()))
    }

    fn object(
        &self,
        key: &str,
        is_absence: fn(&RemoteError) -> bool,
    ) -> Result<Option<StoredChunk>, DecodeError> {
        let ownership = Ownership::External(self.files.max_download);
        match self.files.head(self.child(key)?, &self.allowed) {
            Ok(head) => Ok(Some(StoredChunk::whole(RemoteFile::source_of(&head, ownership)))),
            Err(error) if is_absence(&error) => Ok(None),
            Err(error) => Err(unreadable(&error)),
        }
    }
}

impl Store for RemoteStore {
    fn open(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        // A refusal may as well mean that credentials have expired, which must not give empty tiles.
        self.object(key, RemoteError::is_not_found)
    }

    fn fetch(&self, key: &str, max_bytes: u64) -> Result<Option<StoredChunk>, DecodeError> {
        match self.files.remote.fetch_whole(
            self.child(key)?,
            self.allowed.clone(),
            (None, max_bytes),
        ) {
            Ok(bytes) => Ok(Some(StoredChunk::in_memory(bytes.into()))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(unreadable(&error)),
        }
    }

    fn document(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        let Some(object) = self.object(key, RemoteError::is_refusal)? else { return Ok(None) };
        // Some servers answer any URL with an HTML page.
        let start = StoredChunk { range: 0..object.range.end.min(64), ..object.clone() }.read()?;
        Ok(Some(object).filter(|_| !start.trim_ascii_start().starts_with(b"<")))
    }

    fn folders(&self, prefix: &str) -> Result<Option<Vec<String>>, DecodeError> {
        let list = || Bucket::new(&self.files.remote, self.root.clone())?.folders(prefix);
        self.root.is_in_bucket().then(list).transpose().map_err(|error| unreadable(&error))
    }
}
