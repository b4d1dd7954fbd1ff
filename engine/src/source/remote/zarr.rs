//! A Zarr store on an HTTP server, or under a prefix of a bucket.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use tilery_cubes::{Cube, Store, StoredChunk};
use tilery_decode::DecodeError;
use tilery_remote::{Allowed, Bucket, Head, Listed, Location, RemoteError};

use super::concurrency::map_concurrently;
use super::file::{Ownership, RemoteFile, unreadable};
use super::open::{RemoteFiles, name_of};
use crate::source::discovery::is_data_name;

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

    /// The root of the store at a location that is no file. If its name does not tell, the server is asked.
    pub(crate) fn find_store(&self, location: &Location) -> Result<Option<Location>, RemoteError> {
        let named = named_store(location);
        if named.is_some() || is_data_name(&name_of(location)) {
            return Ok(named);
        }
        let allowed = self.allowed.and(location);
        let ask = |key: &&str| self.head(location.child(key), &allowed);
        for answer in map_concurrently(&Cube::ZARR_MARKERS, ask) {
            match answer {
                // Some servers answer any URL with a page, or with the same file.
                Ok((_, start)) if start.trim_ascii_start().starts_with(b"{") => {
                    return Ok(Some(location.clone()));
                }
                // The listing that would follow need not wait for a silent bucket once more.
                Err(RemoteError::TimedOut) if location.is_in_bucket() => {
                    return Err(RemoteError::TimedOut);
                }
                _ => {}
            }
        }
        Ok(None)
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

/// The Zarr stores among the objects of a listing.
#[derive(Debug)]
pub(crate) struct StoresBelow<'a>(BTreeSet<&'a str>);

impl<'a> StoresBelow<'a> {
    pub(crate) fn new(files: &'a [Listed]) -> Self {
        let folders = files.iter().filter(|file| is_store_marker(&file.key));
        let nodes = Self(folders.filter_map(|file| Some(file.key.rsplit_once('/')?.0)).collect());
        Self(nodes.0.iter().copied().filter(|node| !nodes.hold(node)).collect())
    }

    /// The key of each store, without a final slash.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().copied()
    }

    /// Whether a key lies inside one of the stores.
    pub(crate) fn hold(&self, key: &str) -> bool {
        key.match_indices('/').any(|(end, _)| self.0.contains(&key[..end]))
    }
}

/// Whether a key is that of a document that makes its folder part of a store.
pub(super) fn is_store_marker(key: &str) -> bool {
    let mut names = key.rsplit('/');
    names.next().is_some_and(|name| Cube::ZARR_MARKERS.contains(&name))
        && !names.any(|folder| folder.starts_with('.'))
}

/// The root of the store that a location's path clearly names: `x.zarr`, a group in it, or its document.
pub(super) fn named_store(location: &Location) -> Option<Location> {
    let (names, path) = (location.names(), name_of(location));
    if is_store_marker(location.encoded_name()) {
        return Some(location.sibling(""));
    }
    let is_store = |name: &String| {
        Path::new(name).extension().is_some_and(|end| end.eq_ignore_ascii_case("zarr"))
    };
    let is_group = || names[1..].iter().any(is_store) && !is_data_name(&path);
    (names[1..].last().is_some_and(is_store) || is_group()).then(|| location.clone())
}

/// Whether a remote zip may hold a store, by its name or its first member's. Asking its directory
/// would cost every other zip a request.
pub(super) fn may_be_zipped_store((object, head): &Head) -> bool {
    let name_len = head.get(26..28).map_or(0, |len| u16::from_le_bytes([len[0], len[1]]));
    let first =
        String::from_utf8_lossy(head.get(30..30 + usize::from(name_len)).unwrap_or_default());
    let is_hint =
        |name: &str| name.contains("zarr") || name.ends_with(".zattrs") || is_store_marker(name);
    head.starts_with(b"PK") && (is_hint(&first) || is_hint(object.location().encoded_name()))
}
