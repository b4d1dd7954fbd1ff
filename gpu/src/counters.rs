//! The GPU's metrics. They exist with or without a device, so dashboards need not care.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    exponential_buckets,
};

/// What a batch was for.
#[derive(Clone, Copy, Debug)]
pub enum BatchKind {
    /// Filling the device's block cache; the size counts blocks.
    Decode,
    /// Rendering tiles; the size counts tiles.
    Render,
    /// Uploading geometry or values that stay on the device; the size counts mebibytes.
    Geometry,
    /// One exact overlay; the size counts the features of both layers.
    Overlay,
    /// One spatial join; the size counts the features of both layers.
    Join,
    /// One summary of points by zone; the size counts the zones.
    Summary,
    /// Decoding WKB; the size counts geometries.
    Wkb,
}

/// Why work meant for the GPU was done on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// No usable driver, device or library at start.
    Unavailable,
    /// One piece of work exceeds a batch's arenas or the device's block cache.
    TooLarge,
    /// A block's staged bytes are not the verified ones, or the device did not decode it.
    Block,
    /// A driver call or a kernel failed.
    Fault,
    /// The kernels could not be certain of one piece of an overlay, one pair of a join, or one geometry.
    Unsettled,
    /// Another summary, join or import had the device's lane for those.
    Busy,
}

impl Fallback {
    const ALL: [Self; 6] =
        [Self::Unavailable, Self::TooLarge, Self::Block, Self::Fault, Self::Unsettled, Self::Busy];

    /// The metric's label.
    pub fn name(self) -> &'static str {
        ["unavailable", "too_large", "block", "fault", "unsettled", "busy"][self as usize]
    }
}

#[derive(Debug)]
pub(crate) struct Transfers {
    count: IntCounter,
    bytes: IntCounter,
}

impl Transfers {
    pub(crate) fn record(&self, bytes: usize) {
        self.count.inc();
        self.bytes.inc_by(bytes as u64);
    }
}

/// Transfers, synchronisations, batches, fallbacks and memory.
#[derive(Debug)]
pub struct Counters {
    pub(crate) uploads: Transfers,
    pub(crate) downloads: Transfers,
    pub(crate) syncs: IntCounter,
    pub(crate) memory: IntGauge,
    pub(crate) pinned: IntGauge,
    pub(crate) failed: IntGauge,
    batches: [(IntCounter, Histogram); 7],
    fallbacks: [IntCounter; 6],
}

impl Counters {
    /// Registers the metrics.
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let family = |name: &str, help: &str, label: &str| {
            let family = IntCounterVec::new(Opts::new(name, help), &[label])?;
            registry.register(Box::new(family.clone())).map(|()| family)
        };
        let gauge = |name: &str, help: &str| {
            let gauge = IntGauge::new(name, help)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let count = family("gpu_transfers_total", "Copies between host and device", "direction")?;
        let bytes = family("gpu_transfer_bytes_total", "Bytes in those copies", "direction")?;
        let transfers = |direction| Transfers {
            count: count.with_label_values(&[direction]),
            bytes: bytes.with_label_values(&[direction]),
        };
        let batches = family("gpu_batches_total", "Batches run", "kind")?;
        let size_options =
            HistogramOpts::new("gpu_batch_size", "Blocks, tiles, features or MiB in a batch")
                .buckets(exponential_buckets(1.0, 2.0, 13)?);
        let sizes = HistogramVec::new(size_options, &["kind"])?;
        registry.register(Box::new(sizes.clone()))?;
        let syncs = IntCounter::new("gpu_syncs_total", "Times the host waited for the device")?;
        registry.register(Box::new(syncs.clone()))?;
        let fallbacks =
            family("gpu_fallbacks_total", "GPU work that the CPU did instead", "reason")?;
        Ok(Self {
            uploads: transfers("h2d"),
            downloads: transfers("d2h"),
            syncs,
            memory: gauge("gpu_memory_bytes", "Device memory held: block cache and arenas")?,
            pinned: gauge("gpu_pinned_bytes", "Pinned host memory held")?,
            failed: gauge("gpu_failed", "1 once a fault has put the GPU out of use")?,
            batches: ["decode", "render", "geometry", "overlay", "join", "summary", "wkb"]
                .map(|kind| (batches.with_label_values(&[kind]), sizes.with_label_values(&[kind]))),
            fallbacks: Fallback::ALL.map(|reason| fallbacks.with_label_values(&[reason.name()])),
        })
    }

    pub(crate) fn batch(&self, kind: BatchKind, size: usize) {
        let (count, sizes) = &self.batches[kind as usize];
        count.inc();
        sizes.observe(size as f64);
    }

    /// Counts a fallback and logs it, ever more rarely so that a lasting cause cannot flood the log.
    pub fn fallback(&self, reason: Fallback, cause: &dyn std::fmt::Display) {
        self.fallbacks_of(1, reason, cause);
    }

    /// Counts any number of fallbacks that have one cause.
    pub fn fallbacks_of(&self, count: usize, reason: Fallback, cause: &dyn std::fmt::Display) {
        let counter = &self.fallbacks[reason as usize];
        let before = counter.get();
        counter.inc_by(count as u64);
        if count > 0 && counter.get().leading_zeros() < before.leading_zeros() {
            tracing::warn!(reason = reason.name(), count = counter.get(), "using the CPU: {cause}");
        }
    }

    /// Fallbacks so far for one reason.
    pub fn fallbacks(&self, reason: Fallback) -> u64 {
        self.fallbacks[reason as usize].get()
    }

    /// Bytes of device memory held.
    pub fn memory(&self) -> usize {
        self.memory.get() as usize
    }

    /// Host-to-device transfers so far.
    pub fn uploads(&self) -> u64 {
        self.uploads.count.get()
    }

    /// Synchronisations so far.
    pub fn syncs(&self) -> u64 {
        self.syncs.get()
    }
}
