//! Pre-renders the tiles of a layer, with the same plans that serve them.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod blank;
mod command;
mod coverage;
mod destination;
mod estimate;
mod jobs;
mod prefix;
mod prepared_geometry;
mod request;
mod tile;
mod walk;
mod workers;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};
use tilery_archive::{About, Container, Run, TileFormat};
use tilery_engine::{
    CacheKey, Engine, Error, Format, Layer, TileStyle, TilesetMetadata, VectorLayer,
};
use tilery_geo::{Crs, TileGrid};
use tilery_vector::{Shapes, degree_bounds, project};

pub use self::command::Seeder;
use self::coverage::{Coverage, CoverageBuilder};
pub use self::destination::merge_shards;
pub use self::estimate::{Estimate, ZoomEstimate};
pub use self::jobs::{Job, JobRequest, Jobs};
pub use self::request::SeedRequest;
use self::walk::Walk;
pub(crate) use self::workers::RenderContext;

/// A batch has up to 8 by 8 tiles, and fewer where their samples would exceed [`MAX_BATCH_BYTES`].
const MAX_BATCH_ORDER: u8 = 3;
const MAX_BATCH_BYTES: usize = 32 << 20;

/// The progress of a run, in tiles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// All tiles that the run visits.
    pub total: u64,
    /// Tiles that earlier attempts finished.
    pub earlier: u64,
    /// Tiles that this attempt rendered on the CPU.
    pub on_cpu: u64,
    /// Tiles that this attempt rendered on the GPU.
    pub on_gpu: u64,
    /// Tiles of any attempt that are not blank.
    pub stored: u64,
}

impl Progress {
    /// How many tiles are finished.
    pub fn done(&self) -> u64 {
        self.earlier + self.on_cpu + self.on_gpu
    }

    /// The progress of two runs together.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            earlier: self.earlier + other.earlier,
            on_cpu: self.on_cpu + other.on_cpu,
            on_gpu: self.on_gpu + other.on_gpu,
            stored: self.stored + other.stored,
        }
    }

    /// Whether every tile is finished.
    pub fn is_complete(&self) -> bool {
        self.done() == self.total
    }
}

/// A validated [`SeedRequest`], with its tiles counted.
#[derive(Debug)]
pub(crate) struct Seeding {
    engine: Arc<Engine>,
    style: TileStyle,
    scale: u32,
    is_for_cache: bool,
    /// Whether the layer has remote files.
    is_remote: bool,
    walk: Walk,
    /// The zooms that are made now. They are fewer than the walk's where a command meets an earlier run.
    wanted_zooms: RangeInclusive<u8>,
    /// The number of tiles at each zoom, over all shards.
    counts: Vec<u64>,
    /// This shard's tiles, by their sequence numbers in the walk.
    shard_tiles: Range<u64>,
    pub(crate) about: About,
    pub(crate) run: Run,
}

impl Seeding {
    /// Validates a request. With no container the tiles go to the cache. Over `limit` are refused. Blocks.
    pub(crate) fn new(
        engine: &Arc<Engine>,
        layer: &Layer,
        request: &SeedRequest,
        (container, limit): (Option<Container>, u64),
    ) -> Result<Self, Error> {
        let ((format, extension), query, area) =
            (request.format()?, request.query()?, request.area()?);
        let (tms, runtime) = (
            request
                .grid
                .as_ref()
                .map_or(Ok(&engine.tile_matrix_sets()[0]), |id| engine.tile_matrix_set(id))?,
            runtime()?,
        );
        if container.is_some_and(|container| container != Container::Folder)
            && tms.id() != TileGrid::standard()[0].id()
        {
            let cause = "MBTiles and PMTiles hold only WebMercatorQuad; write others to a folder";
            return Err(Error::parameter("grid", cause));
        }
        let tileset = layer.tileset(query)?;
        let zooms = request.zooms(&tileset, tms)?;
        let style = runtime.block_on(layer.tile_style(engine.services(), format, query))?;
        let builder = CoverageBuilder { engine, tms, has_area: area.is_some() };
        let mut parts = vec![runtime.block_on(builder.of_style(&style))?];
        parts.extend(area.as_ref().map(|(shapes, crs)| Coverage::of_area(shapes, crs, tms)));
        let batch_order = batch_order(&style, tms, request.scale);
        let walk =
            Walk { tms: tms.clone(), zooms, coverage: Coverage::Intersection(parts), batch_order };
        let counts = count(&walk, limit)?;
        let (total, shard) = (counts.iter().sum::<u64>(), request.shard);
        let start = |index: u32| {
            (u128::from(total) * u128::from(index)).div_ceil(shard.count.into()) as u64
        };
        let (first, last) = (*walk.zooms.start(), *walk.zooms.end());
        let levels: Vec<_> = (0..=tms.max_zoom()).map(|z| tms.origin_and_pixel(z)).collect();
        let levels = CacheKey::new(&blake3::hash(b"grid")).field(&levels[..]).finish();
        let parameters = [
            ("source", short(layer.source.fingerprint())),
            ("source or style", short(*style.identity())),
            ("format", extension.into()),
            ("scale", request.scale.to_string()),
            ("grid", format!("{} {}", tms.id(), short(levels))),
            ("zoom", format!("{first}-{last}")),
            ("area", area.as_ref().map_or("all".into(), |(shapes, _)| short(identify(shapes)))),
            ("number of tiles", total.to_string()),
        ];
        let parameters = parameters.map(|(name, value)| (name.into(), value)).into();
        let encoding = style.height_encoding().map(|heights| heights.encoding);
        Ok(Self {
            engine: Arc::clone(engine),
            style,
            scale: request.scale,
            is_for_cache: container.is_none(),
            is_remote: !layer.source.watches().is_empty(),
            walk,
            wanted_zooms: first..=last,
            counts,
            shard_tiles: start(shard.index)..start(shard.index + 1),
            about: About {
                encoding,
                ..about(tileset, TileFormat::of_name(extension), [first, last], area.as_ref())
            },
            run: Run { parameters, shard, stored: 0 },
        })
    }

    /// The progress of a run whose output was complete already, with `stored` tiles.
    pub(crate) fn found_complete(&self, stored: u64) -> Progress {
        Progress { total: self.total(), earlier: self.total(), stored, ..Progress::default() }
    }

    /// How many tiles this shard visits.
    pub(crate) fn total(&self) -> u64 {
        self.shard_tiles.end - self.shard_tiles.start
    }
}

/// A runtime in which a seeding thread can wait for the engine's futures.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime, Error> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_time().build()?)
}

fn count(walk: &Walk, limit: u64) -> Result<Vec<u64>, Error> {
    let count = |z| {
        let add = |sum: u64, range: Range<u64>| {
            Some(sum + range.end - range.start).filter(|&sum| sum <= limit)
        };
        walk.ranges(z).try_fold(0, add)
    };
    let counts: Option<Vec<_>> = walk.zooms.clone().into_par_iter().map(count).collect();
    counts.filter(|counts| counts.iter().sum::<u64>() <= limit).ok_or_else(|| {
        Error::TooLarge(format!(
            "there are more than {limit} tiles, which is the limit; ask for fewer zooms or a smaller area"
        ))
    })
}

fn batch_order(style: &TileStyle, tms: &TileGrid, scale: u32) -> u8 {
    let (width, height) = tms.tile_size(0).unwrap_or_default();
    let size = (width * scale, height * scale);
    let colour_bytes = 4 * size.0 as usize * size.1 as usize;
    let tile_bytes = match style {
        TileStyle::Image(style, Format::Cog)
            if let Some((rasters, values)) = style.raster_values() =>
        {
            values.shape(rasters, size).value_bytes()
        }
        TileStyle::Image(_, Format::Cog) => 2 * colour_bytes,
        _ => colour_bytes,
    };
    (0..=MAX_BATCH_ORDER).rfind(|order| tile_bytes << (2 * order) <= MAX_BATCH_BYTES).unwrap_or(0)
}

fn identify(shapes: &Shapes) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(bytemuck::cast_slice(shapes.points()));
    hasher.update(bytemuck::cast_slice(shapes.path_offsets())).finalize()
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].into()
}

fn about(
    tileset: TilesetMetadata,
    format: TileFormat,
    zooms: [u8; 2],
    area: Option<&(Arc<Shapes>, Crs)>,
) -> About {
    let [west, south, east, north] = tileset.bounds;
    let area_bounds =
        area.and_then(|(shapes, crs)| degree_bounds(&project(shapes, crs, &Crs::wgs84())));
    let within = area_bounds.map(|area| {
        let (from, to) = if area.west <= area.east { (area.west, area.east) } else { (west, east) };
        [west.max(from), south.max(area.south), east.min(to), north.min(area.north)]
    });
    let described = |layer: &VectorLayer| {
        let fields =
            layer.fields.iter().map(|(name, kind)| (name.clone(), json!(kind.tilejson_name())));
        let fields: serde_json::Map<_, _> = fields.collect();
        json!({"id": layer.id, "fields": fields, "minzoom": zooms[0], "maxzoom": zooms[1]})
    };
    About {
        vector_layers: (format == TileFormat::Mvt)
            .then(|| tileset.vector_layers.iter().map(described).collect::<Value>()),
        name: Some(tileset.title),
        attribution: tileset.attribution,
        format,
        bounds: within
            .filter(|sides| sides[0] < sides[2] && sides[1] < sides[3])
            .unwrap_or(tileset.bounds),
        zooms,
        encoding: None,
        run: None,
    }
}
