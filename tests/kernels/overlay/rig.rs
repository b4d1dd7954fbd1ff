//! A device with its own counters, for one test.

use std::sync::Arc;

use tilery_geo::Crs;
use tilery_gpu::{Counters, Device, Fallback, GpuError};
use tilery_overlay::{
    Cancel, DeviceColumns, DeviceOverlay, Operation, Options, Outcome, OverlayBackend,
    OverlayError, Side, overlay,
};
use tilery_vector::Shapes;

use super::agreement;

pub(crate) const MIN_MEMORY: usize = 4 << 20;

pub(crate) type Layers = [Arc<Shapes>; 2];

pub(crate) fn run(
    layers: &Layers,
    options: &Options,
    overlay_backend: Option<&dyn OverlayBackend>,
) -> Result<Outcome, OverlayError> {
    let crs = Crs::web_mercator();
    let [left, right] = layers.each_ref().map(|shapes| Side { shapes, fields: &[], crs: &crs });
    overlay(left, right, options, overlay_backend, &Cancel::default())
}

/// The back end for summaries, joins, dissolving and WKB.
pub(crate) struct ColumnRig {
    pub(crate) device: Arc<Device>,
    pub(crate) columns: DeviceColumns,
}

impl ColumnRig {
    /// Its staging buffers have at most a quarter of the memory, so even a small test reuses them.
    pub(crate) fn new(memory: usize) -> Self {
        let counters = Arc::new(Counters::new(&prometheus::Registry::new()).unwrap());
        let device = Device::open(counters).unwrap();
        let compiler = crate::rig::libraries().compiler(device.arch()).unwrap();
        let spare = tilery_gpu::PinnedPool::new(&device, 2, 2 << 20).unwrap();
        let columns = DeviceColumns::new(&device, &compiler, (memory, 2), &spare).unwrap();
        Self { device, columns }
    }

    pub(crate) fn fallbacks(&self, reason: Fallback) -> usize {
        self.device.counters().fallbacks(reason) as usize
    }

    /// The result of some work, and the synchronisations that it took.
    pub(crate) fn with_syncs<T>(&self, work: impl FnOnce() -> T) -> (T, u64) {
        let before = self.device.counters().syncs();
        (work(), self.device.counters().syncs() - before)
    }
}

pub(crate) struct Rig {
    pub(crate) device: Arc<Device>,
    pub(crate) overlay_backend: DeviceOverlay,
}

impl Rig {
    pub(crate) fn open(memory: usize) -> Result<Self, GpuError> {
        let device = Device::open(Arc::new(Counters::new(&prometheus::Registry::new()).unwrap()))?;
        let spare = tilery_gpu::PinnedPool::new(&device, 3, 3 << 19)?;
        Ok(Self {
            overlay_backend: DeviceOverlay::new(
                &device,
                &crate::rig::libraries().compiler(device.arch())?,
                memory,
                &spare,
            )?,
            device,
        })
    }

    pub(crate) fn new() -> Self {
        Self::open(32 << 20).unwrap()
    }

    pub(crate) fn fallbacks(&self, reason: Fallback) -> usize {
        self.device.counters().fallbacks(reason) as usize
    }

    pub(crate) fn on_device(&self, layers: &Layers, operation: Operation) -> Outcome {
        let outcome = run(layers, &Options::new(operation), Some(&self.overlay_backend)).unwrap();
        assert!(outcome.on_device, "the device declined");
        outcome
    }

    /// Requires the CPU's pieces of every kind, and returns their number.
    pub(crate) fn compare(&self, layers: &Layers) -> usize {
        let compare = |operation| {
            let actual = self.on_device(layers, operation);
            let expected = run(layers, &Options::new(operation), None).unwrap();
            if let Err(difference) = agreement::check(layers, &actual, &expected) {
                panic!("{operation:?}: {difference}");
            }
            actual.sources.len()
        };
        compare(Operation::Union) + compare(Operation::Clip)
    }
}
