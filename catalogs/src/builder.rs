//! Collects items into a catalog, within the limits, and shares what they have in common.

use std::collections::hash_map::Entry;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use foldhash::HashMap;
use tilery_config::{Lease, Limits};
use tilery_vector::{Records, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{CatalogError, Result, shortened};
use crate::{Asset, Catalog, Item, Projection};

/// A catalog lists at most this many items that cannot be shown.
const MAX_SKIPPED: usize = 100;

/// Lists that many items have alike, by a hash of their content.
struct Shared<T>(HashMap<u128, Arc<[T]>>);

/// A list with the hash and the length of its printed form, which any thread can make.
pub(crate) struct Digested<T> {
    list: Vec<T>,
    hash: u128,
    bytes: usize,
}

impl<T: Debug> Digested<T> {
    /// The lists hold floats, NaN among them, so they have neither `Hash` nor a usable `Eq`.
    pub(crate) fn new(list: Vec<T>) -> Self {
        let printed = format!("{list:?}");
        let bytes = printed.len().max(size_of_val(&list[..]));
        Self { list, hash: xxh3_128(printed.as_bytes()), bytes }
    }
}

impl<T> Shared<T> {
    fn share(&mut self, digested: Digested<T>, records: &Records) -> Result<Arc<[T]>> {
        Ok(Arc::clone(match self.0.entry(digested.hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                records.spend(digested.bytes)?;
                new.insert(digested.list.into())
            }
        }))
    }
}

/// An item's assets and projections.
pub(crate) type Layout = (Arc<[Asset]>, Arc<[Projection]>);

pub(crate) struct Builder {
    pub(crate) limits: Limits,
    pub(crate) records: Records,
    items: Vec<Item>,
    skipped: Vec<String>,
    skipped_count: usize,
    assets: Shared<Asset>,
    projections: Shared<Projection>,
}

impl Builder {
    pub(crate) fn new(limits: &Limits, lease: &Lease) -> Self {
        Self {
            limits: *limits,
            records: Records::new(limits, lease),
            items: Vec::new(),
            skipped: Vec::new(),
            skipped_count: 0,
            assets: Shared(HashMap::default()),
            projections: Shared(HashMap::default()),
        }
    }

    /// Refuses a catalog that has this many items or links.
    pub(crate) fn check_count(&self, count: usize) -> Result<()> {
        let found = format_args!("the catalog has {count} entries or more");
        Ok(self.limits.max_catalog_items().check(count, found)?)
    }

    pub(crate) fn share(
        &mut self,
        assets: Digested<Asset>,
        projections: Digested<Projection>,
    ) -> Result<Layout> {
        Ok((self.share_assets(assets)?, self.share_projections(projections)?))
    }

    pub(crate) fn share_assets(&mut self, assets: Digested<Asset>) -> Result<Arc<[Asset]>> {
        self.assets.share(assets, &self.records)
    }

    pub(crate) fn share_projections(
        &mut self,
        projections: Digested<Projection>,
    ) -> Result<Arc<[Projection]>> {
        self.projections.share(projections, &self.records)
    }

    pub(crate) fn push(&mut self, item: Item) -> Result<()> {
        self.check_count(self.items.len() + 1)?;
        self.records.spend(size_of::<Item>() + item.id.len() + item.hrefs.bytes())?;
        self.items.push(item);
        Ok(())
    }

    /// Sets a property of the item that was pushed last.
    pub(crate) fn set(&mut self, column: usize, value: Value<'_>) -> Result<()> {
        Ok(self.records.set(self.items.len() - 1, column, value)?)
    }

    /// Records why an item or a link is left out.
    pub(crate) fn skip(&mut self, name: &str, cause: impl Display) {
        self.skipped_count += 1;
        if self.skipped.len() < MAX_SKIPPED {
            self.skipped.push(format!("{}: {cause}", shortened(name, 100)));
        }
    }

    /// The catalog, which may have no items.
    pub(crate) fn finish(mut self) -> Result<Catalog> {
        if let more @ 1.. = self.skipped_count - self.skipped.len() {
            self.skipped.push(format!("and {more} more"));
        }
        self.items.shrink_to_fit();
        let properties = self.records.finish(self.items.len())?;
        Ok(Catalog { items: self.items, properties, skipped: self.skipped })
    }

    /// The catalog, or an error if it has nothing to show.
    pub(crate) fn finish_with_items(self) -> Result<Catalog> {
        match (self.items.is_empty(), self.skipped.first()) {
            (false, _) => self.finish(),
            (true, None) => Err(CatalogError::Invalid("the catalog has no items".into())),
            (true, Some(first)) => {
                Err(CatalogError::Invalid(format!("no item can be shown; {first}")))
            }
        }
    }
}
