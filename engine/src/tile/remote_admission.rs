//! Tiles that wait for one remote server queue apart from all others, which a slow one cannot then crowd out.

use std::collections::HashMap;

use parking_lot::Mutex;
use tilery_config::Settings;

use super::admission::{Admission, Place};
use crate::Error;
use crate::style::{Making, Recipe};

/// One for each host or bucket, of which `--allow` names few.
#[derive(Debug)]
pub(crate) struct RemoteQueues {
    limit: usize,
    queues: Mutex<HashMap<String, Admission>>,
}

impl RemoteQueues {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { limit: settings.limits.max_queue, queues: Mutex::default() }
    }

    /// Nothing if the recipe reads no remote raster.
    pub(crate) fn admit(&self, recipe: &Recipe, weight: usize) -> Option<Result<Place, Error>> {
        Some(self.admit_from(origin(recipe)?, weight))
    }

    /// A place in the queue of a host or a bucket.
    pub(crate) fn admit_from(&self, origin: String, weight: usize) -> Result<Place, Error> {
        let new =
            || Admission::new(self.limit, ["tiles waiting for one remote server", "--max-queue"]);
        self.queues.lock().entry(origin).or_insert_with(new).admit(weight)
    }
}

fn origin(recipe: &Recipe) -> Option<String> {
    match &recipe.making {
        Making::Warp(rasters, _) => rasters.watch.origin(),
        Making::Stack(recipes) => recipes.iter().find_map(|(_, own)| origin(own)),
        _ => None,
    }
}
