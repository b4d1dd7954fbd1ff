//! Tiles that wait for one remote server queue apart from all others, which a slow one cannot then crowd out.

use std::collections::HashMap;

use parking_lot::Mutex;
use tilery_config::Settings;

use super::admission::{Admission, Permit};
use crate::Error;
use crate::style::{CompiledStyle, RenderSource};

/// One for each host or bucket, of which `--allow` names few.
#[derive(Debug)]
pub(crate) struct RemoteAdmission {
    limit: usize,
    queues: Mutex<HashMap<String, Admission>>,
}

impl RemoteAdmission {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { limit: settings.limits.max_queue, queues: Mutex::default() }
    }

    /// Nothing if the recipe reads no remote raster.
    pub(crate) fn admit(
        &self,
        compiled: &CompiledStyle,
        weight: usize,
    ) -> Option<Result<Permit, Error>> {
        Some(self.admit_from(origin(compiled)?, weight))
    }

    /// A place in the queue of a host or a bucket.
    pub(crate) fn admit_from(&self, origin: String, weight: usize) -> Result<Permit, Error> {
        let new =
            || Admission::new(self.limit, ["tiles waiting for one remote server", "--max-queue"]);
        self.queues.lock().entry(origin).or_insert_with(new).admit(weight)
    }
}

fn origin(compiled: &CompiledStyle) -> Option<String> {
    match &compiled.source {
        RenderSource::Warp(rasters, _) => rasters.watch.origin(),
        RenderSource::Stack(styles) => styles.iter().find_map(|(_, own)| origin(own)),
        _ => None,
    }
}
