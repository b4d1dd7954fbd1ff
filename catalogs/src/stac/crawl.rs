//! Follows the `child` and `item` links of a static catalog.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::assets::Object;
use super::document::{Document, Parent};
use super::item::{self, Outcome};
use crate::address::name_for_message;
use crate::builder::Builder;
use crate::error::{CatalogError, Result};
use crate::format::json_text;
use crate::{Links, resolve};

/// How many documents are read at a time.
const BATCH_LINKS: usize = 256;

/// A link that is yet to be followed, and the `item_assets` of the nearest collection above it.
type Pending = (String, Option<Arc<Object>>);

enum Linked {
    Items(Vec<Outcome>),
    Parent(Parent),
}

#[derive(Default)]
struct Frontier {
    waiting: VecDeque<Pending>,
    /// Hashes of the addresses that were ever waiting, since links may form a cycle.
    seen: HashSet<u128>,
}

/// Adds the items below the catalog or collection at `base`, level by level.
pub(crate) fn crawl<L: Links>(
    root: &Parent,
    base: Option<&str>,
    links: &L,
    builder: &mut Builder,
) -> Result<(), L::Error> {
    let published = root.links.iter().find(|link| link.is("self"));
    let published = published.and_then(|link| resolve(None, link.href.as_ref()?).ok());
    let (base, mut frontier) = (base.or(published.as_deref()), Frontier::default());
    frontier.seen.extend(base.map(|base| xxh3_128(base.as_bytes())));
    frontier.extend(root, base, None, builder)?;
    while !frontier.waiting.is_empty() {
        let count = frontier.waiting.len().min(BATCH_LINKS);
        let batch: Vec<_> = frontier.waiting.drain(..count).collect();
        let files = links.read_all(&batch.iter().map(|(href, _)| &**href).collect::<Vec<_>>())?;
        frontier.add_batch(&batch, files, builder)?;
    }
    Ok(())
}

impl Frontier {
    fn extend(
        &mut self,
        parent: &Parent,
        base: Option<&str>,
        inherited: Option<&Arc<Object>>,
        builder: &mut Builder,
    ) -> Result<()> {
        let defaults = parent.item_assets.clone().map(Arc::new).or_else(|| inherited.cloned());
        let below = || parent.links.iter().filter(|link| link.is("child") || link.is("item"));
        if below().next().is_none() && parent.links.iter().any(|link| link.is("items")) {
            let cause = "it is a collection of a STAC API; give the API's own url, and the \
                         collection's id in \"search\": {\"collections\": [...]}";
            builder.skip(&parent.id, cause);
        }
        for href in below().filter_map(|link| link.href.as_deref()) {
            match resolve(base, href) {
                Ok(href) if self.seen.insert(xxh3_128(href.as_bytes())) => {
                    builder.check_count(self.seen.len() - 1)?;
                    builder.records.spend(size_of::<Pending>() + href.len())?;
                    self.waiting.push_back((href.into_owned(), defaults.clone()));
                }
                Ok(_) => {}
                Err(cause) => builder.skip(&parent.id, cause),
            }
        }
        Ok(())
    }

    fn add_batch(
        &mut self,
        batch: &[Pending],
        files: Vec<Result<Vec<u8>, String>>,
        builder: &mut Builder,
    ) -> Result<()> {
        let admit = |file: Result<Vec<u8>, String>| match file {
            Ok(bytes) => builder.records.admit(bytes).map(Ok),
            Err(cause) => Ok(Err(cause)),
        };
        let files = files.into_iter().map(admit).collect::<Result<Vec<_>, _>>()?;
        let parse = |(file, pending): (&Result<Vec<u8>, String>, _)| {
            parse(file.as_ref().map_err(Clone::clone)?, pending).map_err(|error| error.to_string())
        };
        let documents: Vec<_> = files.par_iter().zip(batch).map(parse).collect();
        builder.records.release(files.into_iter().flatten().map(|bytes| bytes.len()).sum());
        for (document, (href, defaults)) in documents.into_iter().zip(batch) {
            match document {
                Ok(Linked::Items(items)) => {
                    items.into_iter().try_for_each(|outcome| item::add(outcome, builder))?;
                }
                Ok(Linked::Parent(parent)) => {
                    self.extend(&parent, Some(href), defaults.as_ref(), builder)?;
                }
                Err(cause) => builder.skip(&name_for_message(href), cause),
            }
        }
        Ok(())
    }
}

fn parse(file: &[u8], (href, defaults): &Pending) -> Result<Linked> {
    match Document::parse(&json_text(file)?)? {
        Document::Items { items, .. } => {
            let parse = |text: &&str| item::parse(text, Some(href), defaults.as_deref());
            Ok(Linked::Items(items.iter().map(parse).collect()))
        }
        Document::Catalog(parent) => Ok(Linked::Parent(parent)),
        Document::Mosaic => Err(CatalogError::Invalid("it is a MosaicJSON, and not STAC".into())),
    }
}
