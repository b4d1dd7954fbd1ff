//! What a catalog does when its store is shared with other replicas.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::MutexGuard;
use tilery_decode::{DecodeError, Source};
use tilery_geo::Crs;
use tilery_remote::{Allowed, Object, RemoteError, block_on};

use super::Catalog;
use super::background_open::wait_for;
use super::discovery::check_id;
use super::entry::{Entry, Origin};
use crate::Error;
use crate::layer::Content;
use crate::source::{Dataset, Opener, Ownership, RemoteFile};
use crate::store::{LAYERS, SharedStore, failed, has_content};

/// A replaced layer is served as it was for at most this long while the new one is opened. After
/// that its requests wait.
const SWITCH_PATIENCE: Duration = Duration::from_millis(500);

/// While it is held, neither another write nor news from other replicas changes the catalog.
pub(crate) struct WriteTurn<'a> {
    _writing: MutexGuard<'a, ()>,
    _shared: Option<MutexGuard<'a, ()>>,
}

/// A remote file and its first bytes.
type Opened = Result<(Arc<Object>, Bytes), RemoteError>;

impl Catalog {
    /// A write is checked against what other replicas have written until now.
    pub(crate) fn begin_write(&self) -> Result<WriteTurn<'_>, Error> {
        let shared = self.opener.store.shared.as_ref().map(|own| self.follow(own)).transpose()?;
        Ok(WriteTurn { _writing: self.writing.lock(), _shared: shared })
    }

    /// Takes over what other replicas have written.
    pub(crate) fn catch_up(&self) -> Result<(), Error> {
        self.opener.store.shared.iter().try_for_each(|shared| self.follow(shared).map(drop))
    }

    /// Whether listing the shared store might make the layer appear, or mend it.
    pub(crate) fn may_be_behind(&self, id: &str) -> bool {
        let is_foreign = || self.entries.read().get(id).is_some_and(|own| own.origin.has_url());
        self.opener.store.shared.is_some() && check_id(id).is_ok() && !is_foreign()
    }

    /// Clears up what replaced and deleted layers leave behind.
    pub(crate) fn sweep(&self) {
        self.opener.store.remove_spent_notes();
        if let Some(Err(error)) = self.opener.store.shared.as_ref().map(SharedStore::sweep) {
            tracing::warn!("leftovers stay for now: {error}");
        }
    }

    /// Copies an upload to the shared store, if there is one, and says by when a record must name it.
    pub(crate) fn publish(&self, id: &str, upload: &Path) -> Result<Option<Instant>, Error> {
        self.opener.store.shared.as_ref().map(|shared| shared.publish(id, upload)).transpose()
    }

    fn follow<'a>(&self, shared: &'a SharedStore) -> Result<MutexGuard<'a, ()>, Error> {
        let turn = shared.take_turn()?;
        let changed = shared.pull()?;
        if changed.is_empty() {
            return Ok(turn);
        }
        let is_hidden = |id: &str| {
            self.entries.read().get(id).is_some_and(|own| matches!(own.origin, Origin::InPlace(_)))
        };
        let rewritten = changed.iter().filter(|(folder, id)| *folder == LAYERS && !is_hidden(id));
        let entry = |id: &str| Some(self.stored_entry(id, self.opener.store.record(id)?));
        let mut entries: Vec<_> = rewritten.map(|(_, id)| (id, entry(id))).collect();
        wait_for(entries.iter().filter_map(|(_, entry)| entry.as_ref()), SWITCH_PATIENCE);
        let _writing = self.writing.lock();
        // Members come before what is made of them, and go after it.
        entries.sort_by_key(|(_, entry)| entry.as_ref().map_or(usize::MAX, Entry::rank));
        for (id, entry) in entries {
            let ready = |entry: Entry| match &entry.origin {
                Origin::Stored(Some(record)) if entry.rank() > 0 => {
                    self.stored_entry(id, Ok(record.clone()))
                }
                _ => self.successor(id, &entry).unwrap_or(entry),
            };
            self.install(id, entry.map(ready));
        }
        for (_, id) in changed.iter().filter(|(folder, _)| *folder != LAYERS) {
            if let Ok(old) = self.get(id) {
                let layer = self.layer(id, old.options.clone(), old.data.clone());
                self.entries.write().entry(id.clone()).and_modify(|entry| entry.layer = Ok(layer));
            }
        }
        self.rebuild_after(changed.iter().map(|(_, id)| id.as_str()));
        Ok(turn)
    }

    /// Opens the file behind a layer anew, if that is on another machine.
    pub(crate) fn open_remote_source(
        &self,
        id: &str,
    ) -> Result<Option<impl Future<Output = Opened> + use<>>, Error> {
        let (opener, files) = (&self.opener, &self.opener.remote);
        let Some(entry) = self.entries.read().get(id).cloned() else { return Ok(None) };
        let (remote, location, allowed) = match (&entry.origin, entry.content()) {
            (Origin::InPlace(file), _) if let Some(location) = &file.location => {
                (&files.remote, location.clone(), opener.allowed_for(location))
            }
            (origin, Some(Content::Source { url })) if origin.has_url() => {
                (&files.remote, files.permit(url)?, files.allowed.clone())
            }
            (_, Some(Content::Upload { file, .. })) if let Some(shared) = &opener.store.shared => {
                (shared.remote(), shared.source(file)?, Allowed::All)
            }
            _ => return Ok(None),
        };
        Ok(Some(Object::open(Arc::clone(remote), location, allowed)))
    }
}

impl Opener {
    /// Another replica's upload. A raster is read where it lies. Anything else is copied to where
    /// this replica's own uploads are, and nothing is returned.
    pub(crate) fn shared_upload(
        &self,
        file: &str,
        blake3: &str,
        crs: Option<Crs>,
    ) -> Result<Option<Arc<Dataset>>, Error> {
        let Some(shared) = &self.store.shared else { return Ok(None) };
        let (location, path) = (shared.source(file)?, self.store.source_path(file));
        if path.exists() {
            return Ok(None);
        }
        let open =
            || block_on(Object::open(Arc::clone(shared.remote()), location.clone(), Allowed::All));
        let head = match open() {
            Err(error) if error.is_refusal() && shared.bring_back(file).unwrap_or(false) => open(),
            head => head,
        };
        let head = head.map_err(failed)?;
        match RemoteFile::open(&head, Ownership::Own, crs, &self.limits) {
            Err(DecodeError::NotTiff(_)) => {}
            raster => return Ok(Some(Dataset::new(raster?, blake3.as_bytes(), &self.store, file))),
        }
        let folder = self.store.source_path("");
        std::fs::create_dir_all(&folder)?;
        let copy = tempfile::NamedTempFile::new_in(folder)?;
        head.0.download(copy.reopen()?, u64::MAX).map_err(failed)?;
        if !has_content(copy.path(), blake3)? {
            return Err(Error::Unusable("its file in the shared store is damaged".into()));
        }
        copy.as_file().sync_all()?;
        Source::keep_first(copy, &path)?;
        Ok(None)
    }
}
