//! A job's request and status.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_archive::{Container, Shard};
use tilery_config::Right;
use tilery_engine::{CatalogView, Engine, Error};
use utoipa::ToSchema;

use crate::SeedRequest;
use crate::Seeding;
use crate::runtime;

/// Which tiles of a layer to make, and where to put them.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// A layer's id, or a comma-separated list of ids for a stack.
    layer: String,
    /// Where the tiles go.
    #[serde(default)]
    pub(super) output: JobOutput,
    /// The zooms to make; by default the layer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    zoom: Option<Zooms>,
    /// `png` by default; or `jpg`, `webp`, `tif` or `mvt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    /// Rendering parameters, as in a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    /// The device pixel ratio: 2 for `@2x` tiles.
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<u32>,
    /// A tile matrix set other than `WebMercatorQuad`; only for the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    grid: Option<String>,
    /// West, south, east and north, in degrees.
    #[serde(skip_serializing_if = "Option::is_none")]
    bbox: Option<[f64; 4]>,
    /// The id of a vector layer whose geometry the tiles must intersect.
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<String>,
}

/// One zoom, a range such as `8-14`, or the first and the last.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(untagged, expecting = "zoom must be a number, a range such as \"8-14\", or [8, 14]")]
enum Zooms {
    One(u8),
    Range(String),
    Ends([u8; 2]),
}

/// An archive that can be downloaded, or the server's tile cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum JobOutput {
    #[default]
    Pmtiles,
    Mbtiles,
    Cache,
}

/// The state of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum JobState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

/// A job, as clients see it and as the store keeps it.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Job {
    /// The job's id.
    pub id: String,
    pub(super) state: JobState,
    pub(super) request: JobRequest,
    /// The layers that the request's layers were made of when the job was created.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(required = false)]
    pub(super) members: BTreeSet<String>,
    /// When the job was created, in seconds since 1970.
    pub(super) created: f64,
    /// How many tiles the job visits.
    pub(super) total: u64,
    /// How many tiles are finished.
    pub(super) done: u64,
    /// How many tiles are kept; an archive leaves blank ones out.
    pub(super) stored: u64,
    /// The rendering rate, while the job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tiles_per_second: Option<f64>,
    /// The estimated time left, while the job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seconds_left: Option<f64>,
    /// The size of the finished archive, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) size: Option<u64>,
    /// Why the job failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
}

impl Job {
    /// Whether the caller has a right to every layer that the job reads. Its archive outlives their definitions.
    pub(super) fn is_open_to(&self, catalog: &CatalogView, right: Right) -> bool {
        let members = self.members.iter().map(String::as_str);
        self.request.layer_ids().chain(members).all(|id| catalog.allows(right, id))
    }

    /// Whether the job is queued or running.
    pub fn is_active(&self) -> bool {
        matches!(self.state, JobState::Queued | JobState::Running)
    }

    /// A file name for downloading the job's archive, once that is finished.
    pub fn archive_name(&self) -> Option<String> {
        let container = self.request.container().filter(|_| self.state == JobState::Done)?;
        Some(format!("{}.{}", self.request.layer.replace(',', "-"), container.name()))
    }
}

impl JobRequest {
    /// The ids of the layers that the request names.
    pub(super) fn layer_ids(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.layer).chain(&self.coverage).flat_map(|ids| ids.split(','))
    }

    /// Refuses a caller who may not write the layers whose tiles the job makes.
    pub(super) fn check_write(&self, catalog: &CatalogView) -> Result<(), Error> {
        self.layer.split(',').try_for_each(|id| catalog.check_write(id))
    }

    /// The kind of archive, or `None` for the cache.
    pub(super) fn container(&self) -> Option<Container> {
        match self.output {
            JobOutput::Pmtiles => Some(Container::PmTiles),
            JobOutput::Mbtiles => Some(Container::MbTiles),
            JobOutput::Cache => None,
        }
    }

    /// Validates the request against the current layers, and counts up to `limit` tiles. Blocks.
    pub(super) fn prepare(
        &self,
        engine: &Arc<Engine>,
        catalog: &CatalogView,
        limit: usize,
    ) -> Result<Seeding, Error> {
        let runtime = runtime()?;
        let find = |id: &String| runtime.block_on(catalog.layer(id));
        let layer = find(&self.layer)?;
        let request = SeedRequest {
            zoom: self.zoom.as_ref().map(|zooms| match zooms {
                Zooms::One(zoom) => zoom.to_string(),
                Zooms::Range(text) => text.clone(),
                Zooms::Ends([first, last]) => format!("{first}-{last}"),
            }),
            query: self.query.clone().unwrap_or_default(),
            format: self.format.clone().unwrap_or_else(|| "png".into()),
            scale: self.scale.unwrap_or(1),
            grid: self.grid.clone(),
            bbox: self.bbox,
            coverage: self.coverage.as_ref().map(find).transpose()?,
            shard: Shard::WHOLE,
        };
        Seeding::new(engine, &layer, &request, (self.container(), limit as u64))
    }
}
