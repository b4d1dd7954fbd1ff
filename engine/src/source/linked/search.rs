//! A mosaic of whatever a STAC API finds under each window.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use moka::sync::Cache;
use tilery_catalogs::{Api, Item, Reader, Request, Search};
use tilery_config::Lease;
use tilery_geo::Bounds;

use crate::Error;
use crate::cache_key::CacheKey;
use crate::period::Period;
use crate::source::remote::Watch;
use crate::source::{CatalogOptions, FileOpener, Found, RasterSource, SceneSearch};

/// Results, and the tiles made of them, last until the next multiple of this on the clock. So
/// replicas agree on their `ETag`s.
const LIFETIME: Duration = Duration::from_mins(15);
/// The latest items, which decide the layer's bands and its default stretch.
const SAMPLE_ITEMS: usize = 100;
/// Windows are widened to a grid no finer than this, in degrees, so that nearby tiles share a search.
const MIN_CELL: f64 = 0.25;
const MAX_CACHED_BYTES: u64 = 64 << 20;
const MAX_PAGE_BYTES: u64 = 64 << 20;
/// The extents of up to this many collections are asked for.
const MAX_EXTENTS: usize = 16;
const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// A window's edges as bits, and a time.
type Key = ([u64; 4], Option<Range<i64>>);
/// What was found, and its bytes of memory.
type Cached = (Found, usize);

struct ApiSearch {
    opener: FileOpener,
    api: Api,
    search: Search,
    /// The definition's `bbox` and `datetime`.
    window: Option<Bounds>,
    time: Option<Range<i64>>,
    bounds: Bounds,
    results: Cache<Key, Cached>,
}

/// The source of a search. It is opened anew once its results have expired.
pub(super) fn open_search(
    opener: &FileOpener,
    api: Api,
    search: Option<&Search>,
) -> Result<Arc<RasterSource>, Error> {
    let Some(search) = search.cloned() else {
        return Err(Error::Unusable(
            "it is a STAC API; define a Mosaic with its url and \"search\": {\"collections\": [...]}".into(),
        ));
    };
    api.check(&search)?;
    let time = search.datetime.as_deref().filter(|text| !text.trim().is_empty()).map(|text| {
        let cause = format!(
            "\"search\": the datetime \"{text}\" is not like 2021, 2021-07-04 or START/END"
        );
        Period::parse_range(text).map(Range::from).ok_or(Error::Unusable(cause))
    });
    let weigh = |_: &Key, found: &Cached| (256 + found.1).min(MAX_CACHED_BYTES as usize / 2) as u32;
    let results = Cache::builder().max_capacity(MAX_CACHED_BYTES).weigher(weigh).build();
    let (window, time) = (search.bounds()?, time.transpose()?);
    let mut service =
        ApiSearch { opener: opener.clone(), api, search, window, time, bounds: WORLD, results };
    let (sample, _) = service.ask(window, service.time.clone(), SAMPLE_ITEMS)?;
    if sample.catalog.items.is_empty() && sample.catalog.skipped.is_empty() {
        return Err(Error::Unusable("the STAC API has no item that matches \"search\"".into()));
    }
    opener.check_reachable(&sample.catalog)?;
    service.bounds = service.find_bounds(&sample)?;
    let age = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / LIFETIME.as_secs();
    let definition = serde_json::to_string(&service.search).unwrap_or_default();
    let mut fingerprint = CacheKey::new(&blake3::hash(definition.as_bytes()));
    let options = CatalogOptions {
        is_mosaic: true,
        is_physical: true,
        is_sorted_by_date: true,
        fingerprint: fingerprint.field(age).finish(),
        watch: Watch::until(UNIX_EPOCH + LIFETIME * (age as u32 + 1)),
        has_changed: None,
        snapshot_stem: None,
        search: Some(Arc::new(service)),
    };
    opener.catalog_source(sample.catalog, options)
}

impl ApiSearch {
    fn send(&self, request: &Request) -> Result<Result<Vec<u8>, String>, Error> {
        let body = request.body.as_ref().and_then(|body| serde_json::to_vec(body).ok());
        self.opener.remote.fetch_whole(&request.url, body, MAX_PAGE_BYTES)
    }

    /// Searches, and also returns the memory of the result.
    fn ask(
        &self,
        window: Option<Bounds>,
        time: Option<Range<i64>>,
        max_items: usize,
    ) -> Result<(tilery_catalogs::Found, usize), Error> {
        let lease: Lease = self.opener.vector_memory.lease();
        let reader = Reader { limits: &self.opener.limits, lease: &lease, reads_item_lists: true };
        let send = |request: &Request| {
            let refused =
                |cause| Error::Unusable(format!("the STAC API refuses the search: {cause}"));
            self.send(request)?.map_err(refused)
        };
        let found = self.api.search(&self.search, (window, time), (reader, max_items), send)?;
        Ok((found, lease.bytes()))
    }

    /// The items' bounds if all are known, or else those of the definition or of its collections.
    fn find_bounds(&self, sample: &tilery_catalogs::Found) -> Result<Bounds, Error> {
        let known = sample.catalog.bounds().filter(|_| sample.is_complete);
        if let Some(bounds) = self.window.or(known) {
            return Ok(bounds);
        }
        let ids = &self.search.collections;
        let mut all = None::<Bounds>;
        for id in ids.iter().filter(|_| ids.len() <= MAX_EXTENTS) {
            let answer = self.api.collection_request(id).map(|request| self.send(&request));
            let extent = answer.transpose()?.and_then(|answer| Api::extent(&answer.ok()?));
            let extent = extent.filter(|extent| extent.west < extent.east).unwrap_or(WORLD);
            all = Some(all.map_or(extent, |all| all.union(&extent)));
        }
        // A collection's extent is often left as it was when the collection began.
        Ok(all.zip(sample.catalog.bounds()).map_or(WORLD, |(all, latest)| all.union(&latest)))
    }

    /// The part of a window that the definition's `bbox` leaves, if any.
    fn narrowed(&self, window: Bounds) -> Option<Bounds> {
        let Some(limit) = self.window else { return Some(window) };
        if limit.west <= limit.east {
            return window.intersection(&limit);
        }
        let sides = [Bounds { east: 180.0, ..limit }, Bounds { west: -180.0, ..limit }];
        match sides.map(|side| window.intersection(&side)) {
            [Some(west), Some(east)] => Some(Bounds { east: east.east, ..west }),
            [west, east] => west.or(east),
        }
    }

    /// The items in a window, up to the limit. Equal searches share their requests.
    fn cached(&self, window: Bounds, time: Option<&Range<i64>>) -> Result<Found, Error> {
        let Some(window) = self.narrowed(window) else { return Ok(nothing()) };
        let edges = [window.west, window.south, window.east, window.north].map(f64::to_bits);
        let ask = || {
            let (found, bytes) =
                self.ask(Some(window), time.cloned(), self.opener.limits.max_search_items)?;
            for cause in &found.catalog.skipped {
                tracing::warn!("an item of a STAC search is left out: {cause}");
            }
            let refusal = (!found.is_complete).then(|| {
                let limit = self.opener.limits.max_search_items();
                let excess = limit
                    .exceeded(format_args!("the STAC API finds over {} items here", limit.max));
                Error::TooLarge(format!(
                    "{excess}; zoom in, or narrow datetime or the layer's \"search\""
                ))
            });
            Ok((Found { catalog: Arc::new(found.catalog), refusal }, bytes))
        };
        let found = self.results.try_get_with((edges, time.cloned()), ask);
        Ok(found.map_err(|error: Arc<Error>| Error::clone(&error))?.0)
    }
}

fn nothing() -> Found {
    Found { catalog: Arc::default(), refusal: None }
}

/// A window widened to a grid whose cells are a power of two in degrees, and at least as large.
fn snapped(window: Bounds) -> Bounds {
    let side = (window.east - window.west).max(window.north - window.south).max(MIN_CELL);
    let cell = side.log2().ceil().exp2();
    let (down, up) =
        (|edge: f64| (edge / cell).floor() * cell, |edge: f64| (edge / cell).ceil() * cell);
    Bounds {
        west: down(window.west).max(WORLD.west),
        south: down(window.south).max(WORLD.south),
        east: up(window.east).min(WORLD.east),
        north: up(window.north).min(WORLD.north),
    }
}

impl SceneSearch for ApiSearch {
    fn bounds(&self) -> Bounds {
        self.bounds
    }

    fn search(&self, degrees: Bounds, datetime: Option<Period>) -> Result<Found, Error> {
        // A point has no area, which an intersection needs.
        let window = degrees.padded(1e-9, 1e-9).intersection(&WORLD).unwrap_or(WORLD);
        let times = self.time.clone().into_iter().chain(datetime.map(Range::from));
        let time = times.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        if time.as_ref().is_some_and(Range::is_empty) {
            return Ok(nothing());
        }
        let mut found = self.cached(snapped(window), time.as_ref())?;
        // The wider window may hold too many where this one does not, unless most of them lie here.
        let items = &found.catalog.items;
        let elsewhere = |item: &&Item| item.bounds.intersection(&window).is_none();
        if found.refusal.is_some() && items.iter().filter(elsewhere).count() > items.len() / 4 {
            found = self.cached(window, time.as_ref())?;
        }
        // Only the latest items can stand for all, in a tile that they fill.
        match found.refusal {
            Some(refusal) if !self.api.sorts() => Err(refusal),
            _ => Ok(found),
        }
    }
}

impl std::fmt::Debug for ApiSearch {
    /// Omits the API, whose address may hold a key.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ApiSearch").field("search", &self.search).finish_non_exhaustive()
    }
}
