//! The engine's metrics. Every series is created at start-up, so that recording needs no look-up.

use std::sync::Arc;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry,
};
use tilery_decode::{CacheMetrics, DecodeCounts};
use tilery_gpu::Counters;

const STAGES: [(Backend, &[&str]); 2] = [
    (Backend::Cpu, &["plan", "decode", "warp", "rasterize", "style", "encode"]),
    (Backend::Gpu, &["host", "transfer", "decode", "warp", "rasterize", "style", "encode"]),
];

/// One engine's metrics.
#[derive(Debug)]
pub struct Metrics {
    /// The registry of all series, with the prefix `tilery_`.
    pub registry: Registry,
    /// The GPU's counters.
    pub gpu: Arc<Counters>,
    pub(crate) tile_cache: CacheMetrics,
    pub(crate) shared_cache: CacheMetrics,
    pub(crate) remote_blocks: CacheMetrics,
    pub(crate) host_blocks: (CacheMetrics, DecodeCounts),
    pub(crate) device_blocks: (CacheMetrics, DecodeCounts),
    pub(crate) host_geometry: CacheMetrics,
    pub(crate) device_geometry: CacheMetrics,
    pub(crate) overlay_pieces: CacheMetrics,
    /// How many renders are waiting or running.
    pub queue_depth: IntGauge,
    pub(crate) budget_bytes: IntGaugeVec,
    cpu_tiles: IntCounter,
    gpu_tiles: IntCounter,
    stages: Vec<(Backend, &'static str, Histogram)>,
}

impl Metrics {
    /// Registers every series in a new registry.
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("tilery".into()), None)?;
        let counters = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let lookups = counters("cache_requests_total", "Cache look-ups", &["cache", "result"])?;
        let gauges = |name: &str, help: &str, label: &str| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), &[label])?)
        };
        let sizes = gauges("cache_bytes", "Bytes in a cache", "cache")?;
        let queue_depth = IntGauge::new("queue_depth", "Renders waiting or running")?;
        let cache = |name: &str| CacheMetrics {
            hits: lookups.with_label_values(&[name, "hit"]),
            misses: lookups.with_label_values(&[name, "miss"]),
            bytes: sizes.with_label_values(&[name]),
        };
        let decoded = counters("blocks_decoded_total", "Blocks decoded", &["backend", "codec"])?;
        let rendered =
            counters("tiles_rendered_total", "Tiles and other images rendered", &["backend"])?;
        let help = "Time in a stage: for one tile on the CPU, for one batch on the GPU";
        let options =
            HistogramOpts::new("stage_duration_seconds", help).buckets(Self::duration_buckets());
        let stages = register(&registry, HistogramVec::new(options, &["stage", "backend"])?)?;
        let stages = STAGES.iter().flat_map(|&(backend, names)| {
            names.iter().map(move |&name| (backend, name)).map(|(backend, name)| {
                (backend, name, stages.with_label_values(&[name, backend.name()]))
            })
        });
        Ok(Self {
            gpu: Arc::new(Counters::new(&registry)?),
            tile_cache: cache("tile"),
            shared_cache: cache("shared"),
            remote_blocks: cache("remote_block"),
            host_blocks: (cache("block"), DecodeCounts::new(&decoded, Backend::Cpu.name())),
            device_blocks: (cache("gpu_block"), DecodeCounts::new(&decoded, Backend::Gpu.name())),
            host_geometry: cache("geometry"),
            device_geometry: cache("gpu_geometry"),
            overlay_pieces: cache("overlay"),
            budget_bytes: gauges("budget_bytes", "Bytes taken of a memory budget", "budget")?,
            queue_depth: register(&registry, queue_depth)?,
            cpu_tiles: rendered.with_label_values(&[Backend::Cpu.name()]),
            gpu_tiles: rendered.with_label_values(&[Backend::Gpu.name()]),
            stages: stages.collect(),
            registry,
        })
    }

    /// Histogram buckets from 10 microseconds to 50 seconds.
    pub fn duration_buckets() -> Vec<f64> {
        (0..7)
            .flat_map(|power| [10, 25, 50].map(|step| f64::from(step * 10_i32.pow(power)) / 1e6))
            .collect()
    }

    pub(crate) fn time(&self, backend: Backend, stage: &str, time: Duration) {
        if let Some((_, _, histogram)) =
            self.stages.iter().find(|known| known.0 == backend && known.1 == stage)
        {
            histogram.observe(time.as_secs_f64());
        }
    }

    /// How many blocks a back end has decoded.
    pub fn blocks_decoded(&self, backend: Backend) -> f64 {
        let families = self.registry.gather();
        let decoded =
            families.iter().filter(|family| family.name() == "tilery_blocks_decoded_total");
        decoded
            .flat_map(prometheus::proto::MetricFamily::get_metric)
            .filter(|series| series.get_label().iter().any(|label| label.value() == backend.name()))
            .map(|series| series.get_counter().get_value())
            .sum()
    }

    /// Counts a rendered tile or other image.
    pub fn count_tile(&self, backend: Backend) {
        match backend {
            Backend::Cpu => self.cpu_tiles.inc(),
            Backend::Gpu => self.gpu_tiles.inc(),
        }
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

/// The back end that rendered a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The CPU.
    Cpu,
    /// The GPU.
    Gpu,
}

impl Backend {
    /// The back end's name in headers and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        }
    }
}
