//! Builds the overviews of large mosaics in the background, one layer at a time.

use std::sync::{Arc, Weak};
use std::time::Instant;

use crossbeam_channel::{Sender, select};

use crate::Error;
use crate::cache_key::CacheKey;
use crate::layer::{Layer, Services};
use crate::params::{Format, Query};

/// The layers whose overviews may be missing.
#[derive(Debug)]
pub(super) struct OverviewQueue(Sender<Weak<Layer>>);

impl OverviewQueue {
    pub(super) fn start(services: Services) -> Result<Self, Error> {
        let (sender, layers) = crossbeam_channel::unbounded();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let work = move || {
            let planner = &services.planner;
            loop {
                let outcome = select! {
                    recv(layers) -> layer => match layer {
                        Ok(layer) => runtime.block_on(prepare(&services, &layer)),
                        Err(_) => return,
                    },
                    recv(planner.cells.jobs) -> job => job.map_or(Ok(()), |job| {
                        // Once the layer is gone, only the job holds its scenes.
                        let is_wanted = || Arc::strong_count(&job.0) > 1;
                        runtime.block_on(planner.build_overviews(&job, is_wanted)).map(drop)
                    }),
                };
                if let Err(error) = outcome {
                    tracing::warn!(
                        "a mosaic's overviews are incomplete, and are built as tiles need them: {error}"
                    );
                }
            }
        };
        std::thread::Builder::new().name("overviews".into()).spawn(work)?;
        Ok(Self(sender))
    }

    /// Queues a local mosaic. Reading a remote one may cost money, so that waits for a request.
    pub(super) fn add(&self, layer: &Arc<Layer>) {
        if layer
            .source
            .rasters()
            .is_some_and(|rasters| rasters.is_mosaic && rasters.origin.is_none())
        {
            self.0.send(Arc::downgrade(layer)).ok();
        }
    }
}

/// Builds the overviews of a layer's saved style, until the layer is replaced.
async fn prepare(services: &Services, queued: &Weak<Layer>) -> Result<(), Error> {
    let Some(layer) = queued.upgrade() else { return Ok(()) };
    let Some(rasters) = layer.source.rasters() else { return Ok(()) };
    let Some(files) = rasters.cell_files(&layer.id) else { return Ok(()) };
    if rasters.lattice().is_none() {
        // The mosaic may have been larger once.
        files.remove_unless(|_| false);
        return Ok(());
    }
    // Compiling the style reads files, which a marker spares a restart.
    let version = CacheKey::for_style(&layer.source.fingerprint()).field(&layer.style).finish();
    let (marker, started) = (format!("{}.done", &version.to_hex()[..32]), Instant::now());
    if files.exists(&marker) {
        return Ok(());
    }
    let (id, style) =
        (layer.id.clone(), layer.image_style(services, Format::Png, Query("")).await?);
    drop(layer);
    let Some((rasters, values)) = style.raster_values() else { return Ok(()) };
    let Some(overviews) = values.overviews.clone() else { return Ok(()) };
    let job = (Arc::clone(rasters), overviews);
    if services.planner.build_overviews(&job, || queued.strong_count() > 0).await? {
        files.write(&marker, &[])?;
        tracing::info!(layer = id, seconds = started.elapsed().as_secs_f32(), "overviews built");
    }
    Ok(())
}
