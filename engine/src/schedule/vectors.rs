//! Chooses the back end for each step of an operation on whole vector layers.
//!
//! Each step has a size below which the CPU finishes before the GPU has its input.

use tilery_overlay::{
    Areas, Cancel, Cut, DeviceColumns, Matches, OverlayBackend, OverlayError, Pieces,
    PreparedFeatures, Relation,
};
use tilery_vector::{DecodedWkb, WkbDecoder};

use super::{Gpu, Scheduler};

const MIN_OVERLAY_VERTICES: usize = 20_000;
const MIN_JOIN_FEATURES: usize = 100_000;
const MIN_DISSOLVE_VERTICES: usize = 200_000;
const MIN_SUMMARY_POINTS: usize = 1_000_000;
const MIN_WKB_CELLS: usize = 10_000;

impl Scheduler {
    /// The GPU, if it is forced or the work has at least the size `min`.
    fn gpu_for(&self, size: usize, min: usize) -> Option<&Gpu> {
        let dispatcher = self.dispatcher.as_ref()?;
        dispatcher.gpu().filter(|_| dispatcher.is_forced() || size >= min)
    }

    /// The GPU's back end for a summary of this many points, or `None` to use the CPU.
    pub(crate) fn summary_backend(&self, points: usize) -> Option<&DeviceColumns> {
        Some(&self.gpu_for(points, MIN_SUMMARY_POINTS)?.columns)
    }
}

impl OverlayBackend for Scheduler {
    fn cut(
        &self,
        left: &Areas,
        right: &Areas,
        cuts: &[Cut],
        max_points: usize,
        cancel: &Cancel,
    ) -> Result<Option<Pieces>, OverlayError> {
        let gpu = self.gpu_for(left.vertex_count() + right.vertex_count(), MIN_OVERLAY_VERTICES);
        gpu.map_or(Ok(None), |gpu| gpu.overlay.cut(left, right, cuts, max_points, cancel))
    }

    fn relate(&self, layers: [&PreparedFeatures<'_>; 2], relation: Relation) -> Option<Matches> {
        let features = layers[0].feature_count() + layers[1].feature_count();
        self.gpu_for(features, MIN_JOIN_FEATURES)?.columns.relate(layers, relation)
    }

    fn unshared_edges(&self, areas: &Areas, ring_groups: &[u32]) -> Option<Vec<u32>> {
        let gpu = self.gpu_for(areas.vertex_count(), MIN_DISSOLVE_VERTICES)?;
        gpu.columns.unshared_edges(areas, ring_groups)
    }
}

impl WkbDecoder for Scheduler {
    fn batch_bytes(&self) -> usize {
        self.gpu().map_or(1, |gpu| gpu.columns.batch_bytes())
    }

    fn decode(&self, cells: &[&[u8]]) -> Option<DecodedWkb> {
        self.gpu_for(cells.len(), MIN_WKB_CELLS)?.columns.decode(cells)
    }
}
