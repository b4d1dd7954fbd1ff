//! The objects under one prefix of a bucket. Every method blocks, and retries transient failures.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, FuturesOrdered};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
};
use tilery_config::Settings;

use crate::clients::Purpose;
use crate::clouds::with_skipped_keys;
use crate::{Location, Remote, RemoteError, block_on};

const REQUESTS_AT_ONCE: usize = 64;
const PARTS_AT_ONCE: usize = 4;
const MIN_PART_BYTES: u64 = 8 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;

/// Content types for objects that browsers read straight from a bucket.
const MEDIA_TYPES: [(&str, &str); 6] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("webp", "image/webp"),
    ("tif", "image/tiff"),
    ("mvt", "application/vnd.mapbox-vector-tile"),
    ("json", "application/json"),
];

/// An object that a listing found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The key, relative to the bucket's prefix.
    pub key: String,
    /// The size in bytes.
    pub size: u64,
    /// The ETag without quotes, or an empty string.
    pub etag: String,
}

/// The objects below a prefix.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The objects, in order of keys.
    pub objects: Vec<Listed>,
    /// The keys that no request can name, relative to the bucket's prefix: those with an empty, `.`
    /// or `..` segment, or a control character.
    pub skipped: Vec<String>,
}

/// A prefix in S3, Google Cloud Storage or Azure. Keys are relative to it, with `/` between segments.
#[derive(Clone, Debug)]
pub struct Bucket {
    remote: Arc<Remote>,
    location: Location,
    /// The policy that reads follow.
    reads: Purpose,
}

impl Bucket {
    /// Opens `s3://`, `gs://` or `az://BUCKET/PREFIX`. No request is made yet.
    pub fn open(url: &str, settings: &Settings) -> Result<Self, RemoteError> {
        Self::new(&Remote::new(settings)?, Location::parse(url)?)
    }

    /// Like [`Self::open`], but sharing the connections of `remote`.
    pub fn new(remote: &Arc<Remote>, location: Location) -> Result<Self, RemoteError> {
        if !location.is_in_bucket() {
            return Err(RemoteError::Invalid(format!(
                "\"{location}\" cannot be listed or written; use an s3://, gs:// or az:// prefix"
            )));
        }
        remote.store(&location, Purpose::Reading)?;
        Ok(Self { remote: Arc::clone(remote), location, reads: Purpose::Reading })
    }

    /// The same prefix, for the reads that belong to a write: they keep trying as long as it does.
    pub fn for_writing(&self) -> Self {
        Self { reads: Purpose::Writing, ..self.clone() }
    }

    /// The prefix's URL.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The connections, for reading objects by range.
    pub fn remote(&self) -> &Arc<Remote> {
        &self.remote
    }

    /// Writes an object whole, replacing any other.
    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) -> Result<(), RemoteError> {
        self.put_all([(key.to_owned(), bytes.into())])
    }

    /// Writes an object unless its key exists, which the service checks atomically. Returns whether it did.
    pub fn create(&self, key: &str, bytes: Bytes) -> Result<bool, RemoteError> {
        let (store, path) = (self.store(Purpose::Writing)?, self.path(key)?);
        let options = PutOptions { mode: PutMode::Create, ..attributes(&path).into() };
        match block_on(async move { store.put_opts(&path, bytes.into(), options).await }) {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            written => Ok(written.map(|_| true)?),
        }
    }

    /// Copies an object on the server side, replacing any other. S3 limits this to 5 GB.
    pub fn copy(&self, from: &str, to: &str) -> Result<(), RemoteError> {
        let (store, from, to) = (self.store(Purpose::Writing)?, self.path(from)?, self.path(to)?);
        Ok(block_on(async move { store.copy(&from, &to).await })?)
    }

    /// Writes many objects concurrently. On failure any of them may have been stored.
    pub fn put_all(
        &self,
        objects: impl IntoIterator<Item = (String, Bytes)>,
    ) -> Result<(), RemoteError> {
        let put = |store: Arc<dyn ObjectStore>, path: Path, bytes: Bytes| async move {
            store.put_opts(&path, bytes.into(), attributes(&path).into()).await?;
            Ok(())
        };
        self.each(Purpose::Writing, objects, put).map(drop)
    }

    /// Writes a file of any size, in parts. The object appears whole or not at all.
    pub fn upload(&self, key: &str, file: &std::path::Path) -> Result<(), RemoteError> {
        let size = file.metadata()?.len();
        if size <= MIN_PART_BYTES {
            return self.put(key, std::fs::read(file)?);
        }
        let (store, path, file) =
            (self.store(Purpose::Writing)?, self.path(key)?, File::open(file)?);
        block_on(async move {
            let mut upload = store.put_multipart_opts(&path, attributes(&path).into()).await?;
            let part_size = MIN_PART_BYTES.max(size.div_ceil(MAX_PARTS));
            let sent = send_parts(&mut *upload, file, part_size).await;
            if sent.is_err() {
                upload.abort().await.ok();
            }
            sent
        })
    }

    /// An object's bytes, if it exists.
    pub fn get(&self, key: &str) -> Result<Option<Bytes>, RemoteError> {
        Ok(self.get_all([key.to_owned()])?.pop().flatten().map(|(bytes, _)| bytes))
    }

    /// An object's size, if it exists.
    pub fn size(&self, key: &str) -> Result<Option<u64>, RemoteError> {
        let (store, path) = (self.store(self.reads)?, self.path(key)?);
        match block_on(async move { store.head(&path).await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            response => Ok(Some(response?.size)),
        }
    }

    /// Many objects' bytes and ETags, in order.
    pub fn get_all(
        &self,
        keys: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Option<(Bytes, String)>>, RemoteError> {
        let get = |store: Arc<dyn ObjectStore>, path: Path, ()| async move {
            let response = match store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                response => response?,
            };
            let etag = bare(response.meta.e_tag.as_deref());
            Ok(Some((response.bytes().await?, etag)))
        };
        self.each(self.reads, keys.into_iter().map(|key| (key, ())), get)
    }

    /// Every object below a folder, at any depth, in order of keys. `""` is the whole prefix.
    pub fn list(&self, folder: &str) -> Result<Vec<Listed>, RemoteError> {
        Ok(self.listing(folder)?.objects)
    }

    /// Like [`Self::list`], with the keys that it leaves out.
    pub fn listing(&self, folder: &str) -> Result<Listing, RemoteError> {
        let (prefix, folder) = (self.location.key()?, self.path(folder)?);
        let response = self.store(self.reads)?.list(Some(&folder));
        let listed = |meta: object_store::ObjectMeta| {
            let parts: Vec<_> = meta.location.prefix_match(&prefix)?.collect();
            let key = parts.iter().map(AsRef::as_ref).collect::<Vec<&str>>().join("/");
            Some(Listed { key, size: meta.size, etag: bare(meta.e_tag.as_deref()) })
        };
        let (objects, skipped) = block_on(with_skipped_keys(response.try_collect::<Vec<_>>()));
        let mut objects: Vec<_> = objects?.into_iter().filter_map(listed).collect();
        objects.sort_by(|a, b| a.key.cmp(&b.key));
        let prefix = format!("{prefix}/");
        let relative = |key: String| key.strip_prefix(&prefix).unwrap_or(&key).to_owned();
        Ok(Listing { objects, skipped: skipped.into_iter().map(relative).collect() })
    }

    /// The names of the folders directly below a folder. `""` is the whole prefix.
    pub fn folders(&self, folder: &str) -> Result<Vec<String>, RemoteError> {
        let (store, folder) = (self.store(self.reads)?, self.path(folder.trim_end_matches('/'))?);
        let listing = async move { store.list_with_delimiter(Some(&folder)).await };
        let prefixes = block_on(with_skipped_keys(listing)).0?.common_prefixes;
        Ok(prefixes.iter().filter_map(|prefix| Some(prefix.filename()?.to_owned())).collect())
    }

    /// Removes an object, if it exists.
    pub fn delete(&self, key: &str) -> Result<(), RemoteError> {
        self.delete_all([key.to_owned()])
    }

    /// Removes many objects concurrently.
    pub fn delete_all(&self, keys: impl IntoIterator<Item = String>) -> Result<(), RemoteError> {
        let delete = |store: Arc<dyn ObjectStore>, path: Path, ()| async move {
            match store.delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => Ok(deleted?),
            }
        };
        self.each(Purpose::Writing, keys.into_iter().map(|key| (key, ())), delete).map(drop)
    }

    /// Makes a request for each key, many at once, and returns the results in order.
    fn each<I, T, F>(
        &self,
        purpose: Purpose,
        items: impl IntoIterator<Item = (String, I)>,
        request: impl Fn(Arc<dyn ObjectStore>, Path, I) -> F,
    ) -> Result<Vec<T>, RemoteError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, RemoteError>> + Send + 'static,
    {
        let store = self.store(purpose)?;
        let requests = (items.into_iter())
            .map(|(key, item)| Ok(request(Arc::clone(&store), self.path(&key)?, item)))
            .collect::<Result<Vec<_>, RemoteError>>()?;
        block_on(stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect())
    }

    fn store(&self, purpose: Purpose) -> Result<Arc<dyn ObjectStore>, RemoteError> {
        self.remote.store(&self.location, purpose)
    }

    fn path(&self, key: &str) -> Result<Path, RemoteError> {
        self.location.child(key).key()
    }
}

async fn send_parts(
    upload: &mut dyn MultipartUpload,
    file: File,
    part_size: u64,
) -> Result<(), RemoteError> {
    let mut sending = FuturesOrdered::new();
    loop {
        let mut part = Vec::with_capacity(part_size as usize);
        if tokio::task::block_in_place(|| (&file).take(part_size).read_to_end(&mut part))? == 0 {
            break;
        }
        sending.push_back(upload.put_part(part.into()));
        if sending.len() == PARTS_AT_ONCE {
            sending.try_next().await?;
        }
    }
    sending.try_collect::<()>().await?;
    upload.complete().await?;
    Ok(())
}

fn attributes(path: &Path) -> Attributes {
    let known = MEDIA_TYPES.iter().filter(|known| Some(known.0) == path.extension());
    known.map(|known| (Attribute::ContentType, known.1)).collect()
}

/// An ETag without quotes. Services differ in whether a listing's have them.
pub(crate) fn bare(etag: Option<&str>) -> String {
    etag.unwrap_or_default().trim_matches('"').into()
}
