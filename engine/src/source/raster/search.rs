//! Sources whose scenes are found by asking a service, window by window.

use std::sync::Arc;

use tilery_catalogs::Catalog;
use tilery_geo::Bounds;

use super::RasterSource;
use super::items::scenes_of;
use super::picking::parse_datetime;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::period::Period;
use crate::threads::blocking;

/// Finds the items under a window, as a STAC API does.
pub(crate) trait SceneSearch: std::fmt::Debug + Send + Sync {
    /// The bounding box of all items, in degrees.
    fn bounds(&self) -> Bounds;

    /// The items that meet a window and a time. Blocks.
    ///
    /// The window is in degrees, within the world, and its west edge is not east of its east edge.
    fn search(&self, degrees: Bounds, datetime: Option<Period>) -> Result<Found, Error>;
}

/// The result of a search.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    /// All the matches, or else the latest.
    pub(crate) catalog: Arc<Catalog>,
    /// If there are more matches than a search may return, the error for a request that needs them.
    pub(crate) refusal: Option<Error>,
}

/// A search, and the parameters that pick among what it finds.
#[derive(Clone, Debug)]
pub(super) struct Search {
    pub(super) service: Arc<dyn SceneSearch>,
    pub(super) picking: Parameters,
}

impl Search {
    pub(super) fn bounds(&self) -> Bounds {
        self.service.bounds()
    }
}

impl RasterSource {
    /// Whether the scenes are found window by window, so that `scenes` is only a sample.
    pub(crate) fn is_search(&self) -> bool {
        self.search.is_some()
    }

    /// The same search, whose results `picking` chooses among and orders.
    pub(super) fn searching_with(&self, search: &Search, picking: Parameters) -> Arc<Self> {
        let fingerprint = CacheKey::new(&self.fingerprint).field(&picking).finish();
        let search = Some(Search { service: Arc::clone(&search.service), picking });
        Arc::new(Self { fingerprint, search, ..self.with_scenes(self.scenes.clone()) })
    }

    /// The scenes that a search finds in a window in degrees, or else anywhere. `None` for a source
    /// that lists all its scenes.
    pub(crate) async fn searched(
        self: &Arc<Self>,
        window: Option<Bounds>,
    ) -> Result<Option<Arc<Self>>, Error> {
        let found = self.searched_latest(window).await?;
        found.map(|(found, refusal)| refusal.map_or(Ok(found), Err)).transpose()
    }

    /// Like [`Self::searched`], but the scenes may be only the first of them, with [`Found::refusal`].
    pub(crate) async fn searched_latest(
        self: &Arc<Self>,
        window: Option<Bounds>,
    ) -> Result<Option<(Arc<Self>, Option<Error>)>, Error> {
        let Some(search) = self.search.clone() else { return Ok(None) };
        let (source, window) = (Arc::clone(self), window.unwrap_or_else(|| search.bounds()));
        let find = move || {
            let datetime = search.picking.one("datetime").map(parse_datetime).transpose()?;
            let is_within =
                -180.0 <= window.west && window.west <= window.east && window.east <= 180.0;
            let (west, east) = if is_within { (window.west, window.east) } else { (-180.0, 180.0) };
            let (south, north) = (window.south.clamp(-90.0, 90.0), window.north.clamp(-90.0, 90.0));
            let Found { catalog, refusal } =
                search.service.search(Bounds { west, south, east, north }, datetime)?;
            let is_reordered = search.picking.one("sortby").is_some_and(|keys| keys != "-datetime");
            refusal.clone().filter(|_| is_reordered).map_or(Ok(()), Err)?;
            let found = source.with_scenes(scenes_of(&catalog, &source, true));
            // The service has applied the time, and finding nothing in one window is no error.
            let picked = found.pick(&search.picking.without(&["datetime"]))?;
            let subset = picked.map(|picked| found.subset(&picked));
            Ok(Some((subset.unwrap_or_else(|| Arc::new(found)), refusal)))
        };
        blocking(find).await
    }
}
