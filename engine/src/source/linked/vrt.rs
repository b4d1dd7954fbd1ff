//! Opens a VRT's files, so that its blocks can be composed from theirs.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use tilery_catalogs::resolve;
use tilery_decode::{OpenOptions, Raster, Vrt};
use tilery_geo::Crs;

use super::{Document, of_link};
use crate::Error;
use crate::source::format::{FileFormat, read_signature};
use crate::source::open::unreadable;
use crate::source::remote::{NamedBy, is_remote, map_concurrently};
use crate::source::{Dataset, FileOpener};

/// How deep VRTs may lie within each other. It also ends a cycle.
const MAX_DEPTH: usize = 6;

/// A raster, and a hash of its version and of those of all that it names.
type Identified = (Arc<Raster>, blake3::Hash);

/// The files that have been opened for one VRT and for those within it.
#[derive(Default)]
struct Opened {
    by_href: Mutex<HashMap<String, Identified>>,
    /// After one failure no more are tried, since each might wait as long to fail.
    failure: OnceLock<Error>,
}

pub(super) fn open(document: &Document, crs: Option<Crs>) -> Result<Arc<Dataset>, Error> {
    let options = OpenOptions { crs, limits: document.opener.limits, ..OpenOptions::default() };
    let (raster, identity) = Opened::default().compose(document, &options)?;
    Ok(Dataset::new(raster, identity.as_bytes(), &document.opener.folder, &identity.to_hex()[..32]))
}

impl Opened {
    fn compose(
        &self,
        document: &Document,
        options: &OpenOptions,
    ) -> Result<(Raster, blake3::Hash), Error> {
        if document.opener.link_depth > MAX_DEPTH {
            return Err(Error::Unusable(format!(
                "VRTs lie over {MAX_DEPTH} deep within each other, or one names itself"
            )));
        }
        let vrt = Vrt::parse(&document.source, &options.limits).map_err(unreadable)?;
        let hrefs: Vec<_> =
            vrt.files().iter().map(|name| href_of(document, name)).collect::<Result<_, _>>()?;
        let open = |href: &String| self.file(&document.opener, href);
        // Only the outermost VRT's files are opened concurrently, which bounds the threads.
        let files: Vec<_> = match () {
            () if options.is_in_vrt => hrefs.iter().map(open).collect(),
            () if hrefs.iter().any(|href| is_remote(href)) => map_concurrently(&hrefs, open),
            () => hrefs.par_iter().map(open).collect(),
        };
        let (files, identities): (Vec<_>, Vec<_>) = files.into_iter().collect::<Result<_, _>>()?;
        let identity = identities.iter().fold(document.identity, |all, file: &blake3::Hash| {
            blake3::keyed_hash(all.as_bytes(), file.as_bytes())
        });
        Ok((vrt.open(files, options).map_err(unreadable)?, identity))
    }

    fn file(&self, opener: &FileOpener, href: &str) -> Result<Identified, Error> {
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        } else if let Some(known) = self.by_href.lock().get(href) {
            return Ok(known.clone());
        }
        let opened = self.open_file(opener, href).and_then(|(raster, identity)| {
            let mut known = self.by_href.lock();
            let count = known.len() + 1;
            opener
                .limits
                .max_catalog_items()
                .check(count, format_args!("the VRTs have {count} files or more"))?;
            Ok(known.entry(href.into()).or_insert((Arc::new(raster), identity)).clone())
        });
        opened.map_err(|error| self.failure.get_or_init(|| of_link(href, &error)).clone())
    }

    fn open_file(&self, opener: &FileOpener, href: &str) -> Result<(Raster, blake3::Hash), Error> {
        let options =
            OpenOptions { crs: None, sidecars: true, limits: opener.limits, is_in_vrt: true };
        if is_remote(href) {
            let search = opener.remote.search(&opener.remote.permit(href)?, NamedBy::Client)?;
            return match FileFormat::detect(&search.head.1) {
                FileFormat::Vrt => {
                    self.compose(&opener.vrt_at(&search.head, NamedBy::Client), &options)
                }
                _ => Ok(search.open_raster(&options)?),
            };
        }
        let source = opener.source(&opener.permit(href)?, &opener.allowed).map_err(unreadable)?;
        if FileFormat::detect(&read_signature(&source).map_err(unreadable)?) == FileFormat::Vrt {
            return self.compose(&opener.local_document(source, &opener.allowed), &options);
        }
        let raster = Raster::open(&source, &options).map_err(unreadable)?;
        let identity = raster.file_identity();
        Ok((raster, identity))
    }
}

/// A relative path always starts at the VRT, whatever `relativeToVRT` says, since GDAL's working
/// directory means nothing to a server.
fn href_of(document: &Document, name: &str) -> Result<String, Error> {
    let href = resolve(document.base.as_deref(), name);
    href.map(Into::into)
        .map_err(|cause| Error::Unusable(format!("the VRT cannot be used: {cause}")))
}
