//! Finds a remote raster's sidecar files: in a listing if there is one, or else by asking for them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join, try_join_all};
use parking_lot::Mutex;
use tilery_decode::{
    DecodeError, OpenOptions, Raster, RemoteFolder, SidecarName, Source, is_sidecar_name,
};
use tilery_remote::{
    Allowed, Head, Listed, Location, Neighbours, Object, Remote, RemoteError, block_on,
};

use super::file::{Ownership, RemoteFile};
use super::open::{NamedBy, RemoteFiles, name_of};
use crate::source::discovery::is_raster_name;

/// The objects of a prefix's listing that are named as sidecar files are.
#[derive(Debug)]
pub(crate) struct ListedSidecars(HashMap<Location, Listed>);

/// The place of a raster, where requests for its sidecar files are made.
#[derive(Clone, Debug)]
struct Folder {
    remote: Arc<Remote>,
    raster: Location,
    allowed: Allowed,
    named_by: NamedBy,
}

/// A remote file that is being opened, with what has been found beside it.
pub(in crate::source) struct SidecarSearch {
    pub(in crate::source) head: Head,
    ownership: Ownership,
    folder: Folder,
    listed: Option<Arc<ListedSidecars>>,
    /// The answers to the requests that were made together with the raster's first.
    early: HashMap<String, Option<Head>>,
    found: RefCell<Vec<Arc<RemoteFile>>>,
    absent: RefCell<Vec<SidecarName>>,
}

/// The sidecar files of an open raster, and the means to notice a new one.
#[derive(Debug)]
pub(super) struct SidecarWatch {
    pub(super) found: Vec<Arc<RemoteFile>>,
    absent: Vec<SidecarName>,
    folder: Folder,
    /// The hash of the raster's first bytes.
    raster_head: blake3::Hash,
    checked: Mutex<Instant>,
    has_new_file: AtomicBool,
}

impl ListedSidecars {
    pub(super) fn new(prefix: &Location, files: &[Listed]) -> Arc<Self> {
        let sidecars = files.iter().filter(|file| is_sidecar_name(&file.key));
        Arc::new(Self(sidecars.map(|file| (prefix.child(&file.key), file.clone())).collect()))
    }

    /// The listed objects that may be sidecars of this raster.
    pub(super) fn beside<'a>(&'a self, raster: &'a Location) -> impl Iterator<Item = &'a Listed> {
        let names = (!self.0.is_empty()).then(|| SidecarName::all(raster.encoded_name()));
        names.into_iter().flatten().filter_map(|sidecar| self.0.get(&raster.sibling(&sidecar.name)))
    }
}

impl Folder {
    /// Whether a sidecar file may exist and be read. A service ignores the path beside its own, or
    /// runs the query again.
    fn may_hold(&self, sidecar: &SidecarName) -> bool {
        (!self.raster.has_query() || is_raster_name(&name_of(&self.raster)))
            && (self.named_by == NamedBy::Operator
                || self.allowed.has(&self.raster.sibling(&sidecar.name)))
    }

    /// The raster, and a name like the sidecar's that no file has, if that may be requested.
    fn neighbours(&self, sidecar: &SidecarName) -> Option<Neighbours> {
        let absent = self.raster.sibling(&format!("no-such-{}", sidecar.name));
        (self.named_by == NamedBy::Operator || self.allowed.has(&absent))
            .then(|| Neighbours { present: self.raster.clone(), absent })
    }

    /// Asks for a sidecar file. One that is listed is no error page, whatever it holds.
    fn fetch(
        &self,
        sidecar: &SidecarName,
        listed: Option<&ListedSidecars>,
    ) -> impl Future<Output = Result<Option<Head>, RemoteError>> + use<> {
        let (remote, location) = (Arc::clone(&self.remote), self.raster.sibling(&sidecar.name));
        let is_listed = listed.map(|listed| listed.0.contains_key(&location));
        let is_wanted = self.may_hold(sidecar) && is_listed.unwrap_or(sidecar.is_usual_spelling);
        let (allowed, kind) = (self.allowed.and(&location), sidecar.kind);
        let neighbours = self.neighbours(sidecar);
        async move {
            match is_listed {
                _ if !is_wanted => Ok(None),
                Some(_) => match Object::open(remote, location, allowed).await {
                    Err(error) if error.is_refusal() => Ok(None),
                    opened => opened.map(Some),
                },
                None => {
                    Object::open_if_present(remote, location, allowed, neighbours, move |head| {
                        kind.is_plausible(head)
                    })
                    .await
                }
            }
        }
    }
}

impl SidecarSearch {
    /// Opens a file. If it is named as a raster, the sidecar files that even a complete header does
    /// not rule out are requested at the same time, so that they add no round trip. Blocks.
    pub(super) fn start(
        files: &RemoteFiles,
        location: &Location,
        named_by: NamedBy,
        listed: Option<&Arc<ListedSidecars>>,
    ) -> Result<Self, RemoteError> {
        let (remote, allowed) = (Arc::clone(&files.remote), files.allowed.clone());
        let file = Object::open(Arc::clone(&remote), location.clone(), allowed.and(location));
        let folder = Folder { remote, raster: location.clone(), allowed, named_by };
        let mut names = SidecarName::all(location.encoded_name());
        names.retain(|sidecar| sidecar.kind.applies_to_any_raster());
        let requests = names.iter().map(|sidecar| folder.fetch(sidecar, listed.map(Arc::as_ref)));
        let (head, answers) = block_on(try_join(file, try_join_all(requests.collect::<Vec<_>>())))?;
        Ok(Self {
            head,
            ownership: Ownership::External(files.max_download),
            folder,
            listed: listed.cloned(),
            early: names.into_iter().map(|sidecar| sidecar.name).zip(answers).collect(),
            found: RefCell::default(),
            absent: RefCell::default(),
        })
    }

    /// Reads the raster with its sidecar files, and returns a hash that identifies them all. Blocks.
    pub(in crate::source) fn open_raster(
        self,
        options: &OpenOptions,
    ) -> Result<(Raster, blake3::Hash), DecodeError> {
        let file = RemoteFile::new(&self.head, self.ownership);
        let raster = Raster::open_remote(&file.source(), options, &self)?;
        let watch = SidecarWatch {
            found: self.found.into_inner(),
            absent: self.absent.into_inner(),
            folder: self.folder,
            raster_head: blake3::hash(&self.head.1),
            checked: Mutex::new(Instant::now()),
            has_new_file: AtomicBool::new(false),
        };
        let identity = watch.found.iter().fold(file.object.identity(), |identity, sidecar| {
            blake3::keyed_hash(identity.as_bytes(), sidecar.object.identity().as_bytes())
        });
        file.sidecars.get_or_init(|| Arc::new(watch));
        file.with_sidecars().for_each(RemoteFile::forget_header);
        Ok((raster, identity))
    }
}

impl RemoteFolder for SidecarSearch {
    fn open(&self, wanted: &[SidecarName]) -> Result<Vec<Option<Arc<Source>>>, DecodeError> {
        let answer = |sidecar: &SidecarName| {
            let early = self.early.get(&sidecar.name).cloned();
            let request = self.folder.fetch(sidecar, self.listed.as_deref());
            async move { if let Some(early) = early { Ok(early) } else { request.await } }
        };
        let answers = block_on(try_join_all(wanted.iter().map(answer).collect::<Vec<_>>()));
        let answers = answers.map_err(|error| {
            DecodeError::Remote(format!("a sidecar file cannot be read: {error}"))
        })?;
        let open = |(sidecar, answer): (&SidecarName, Option<Head>)| {
            // Some servers send the raster itself for any path.
            let Some(head) = answer.filter(|head| head.1 != self.head.1) else {
                if sidecar.is_usual_spelling && self.folder.may_hold(sidecar) {
                    self.absent.borrow_mut().push(sidecar.clone());
                }
                return None;
            };
            let file = RemoteFile::new(&head, self.ownership);
            self.found.borrow_mut().push(Arc::clone(&file));
            Some(file.source())
        };
        Ok(wanted.iter().zip(answers).map(open).collect())
    }
}

impl SidecarWatch {
    /// Whether a check has found a file that was absent.
    pub(super) fn has_new_file(&self) -> bool {
        self.has_new_file.load(Ordering::Relaxed)
    }

    /// Asks again for the absent files, unless that was done within `interval`.
    pub(super) fn check(
        self: &Arc<Self>,
        interval: Duration,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let mut checked = self.checked.lock();
        if checked.elapsed() < interval {
            return None;
        }
        *checked = Instant::now();
        let requests: Vec<_> =
            self.absent.iter().map(|sidecar| self.folder.fetch(sidecar, None)).collect();
        let watch = Arc::clone(self);
        Some(async move {
            let mut found = join_all(requests).await.into_iter().flatten().flatten();
            if found.any(|(_, head)| blake3::hash(&head) != watch.raster_head) {
                watch.has_new_file.store(true, Ordering::Relaxed);
            }
        })
    }
}
