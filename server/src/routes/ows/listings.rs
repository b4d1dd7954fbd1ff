//! A cache of the documents that list every layer.
//!
//! Layers are immutable, so a document is current while its caller sees the very same layers. Nothing
//! has to invalidate it, and no caller can get a document that was written for other layers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use actix_web::http::{StatusCode, header};
use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{Error, Layer};
use tokio::sync::OnceCell;

use crate::http::compression;
use crate::routes::images::has_tag;
use crate::routes::{Reply, State, run_blocking};

/// Beyond either limit, the documents that were asked for longest ago are dropped.
const MAX_DOCUMENTS: usize = 64;
const MAX_BYTES: usize = 64 << 20;

/// The documents, the one that was asked for last at the end.
#[derive(Default)]
pub(in crate::routes) struct Listings(Mutex<Vec<Arc<Entry>>>);

struct Entry {
    /// All but the layers that decides the text: the caller's rights, the base URL and the variant.
    key: (u128, String, String),
    /// Weak references keep no layer's data, but do keep its address from being reused.
    layers: Vec<Weak<Layer>>,
    document: OnceCell<Document>,
}

struct Document {
    plain: Bytes,
    gzipped: Bytes,
    /// The entity tag, with its quotation marks.
    tag: String,
}

impl Listings {
    /// Responds with a document about the layers that the caller may see. `variant` holds all else that
    /// `write` depends on, but for the base URL. Requests that miss together share one call of it.
    pub(in crate::routes) async fn respond(
        request: &HttpRequest,
        state: &State,
        (variant, media_type): (String, &'static str),
        write: impl FnOnce(Vec<Arc<Layer>>) -> Vec<u8> + Send + 'static,
    ) -> Reply {
        let catalog = state.catalog(request);
        let layers: Vec<_> = catalog.layers().into_iter().filter_map(|(_, it)| it.ok()).collect();
        let key = (catalog.cache_key(), state.base(request).to(""), variant);
        let entry = state.listings.entry(key, &layers);
        let is_cached = entry.document.initialized();
        let document = entry.document.get_or_try_init(|| async {
            let _permit = state.engine.admit_long_request()?;
            Ok::<_, crate::http::problem::Problem>(
                run_blocking(|| Document::new(write(layers))).await??,
            )
        });
        let Document { plain, gzipped, tag } = document.await?;
        let mut response = HttpResponse::Ok();
        response
            .insert_header((header::ETAG, format!("W/{tag}")))
            .insert_header((header::CACHE_CONTROL, "private, no-cache"));
        if has_tag(request, tag) {
            return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
        }
        response.insert_header(("x-tilery-cache", if is_cached { "hit" } else { "miss" }));
        response.content_type(media_type);
        if !compression::accepts_gzip(request) {
            return Ok(response.body(plain.clone()));
        }
        Ok(response
            .insert_header((header::CONTENT_ENCODING, compression::GZIP))
            .body(gzipped.clone()))
    }

    fn entry(&self, key: (u128, String, String), layers: &[Arc<Layer>]) -> Arc<Entry> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |entry: &Arc<Entry>| {
            entry.layers.iter().map(Weak::as_ptr).eq(layers.iter().map(Arc::as_ptr))
        };
        let known = entries.iter().position(|entry| entry.key == key);
        let entry =
            known.map(|index| entries.remove(index)).filter(is_current).unwrap_or_else(|| {
                let layers = layers.iter().map(Arc::downgrade).collect();
                Arc::new(Entry { key, layers, document: OnceCell::new() })
            });
        while entries.len() >= MAX_DOCUMENTS
            || entries.iter().map(|entry| entry.bytes()).sum::<usize>() > MAX_BYTES
        {
            entries.remove(0);
        }
        entries.push(Arc::clone(&entry));
        entry
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        self.document.get().map_or(0, |document| document.plain.len() + document.gzipped.len())
    }
}

impl Document {
    fn new(text: Vec<u8>) -> Result<Self, Error> {
        let tag = format!("\"{:032x}\"", xxhash_rust::xxh3::xxh3_128(&text));
        Ok(Self { gzipped: tilery_archive::gzip(&text)?.into(), plain: text.into(), tag })
    }
}
