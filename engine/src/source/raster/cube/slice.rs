//! One step of one variable, as a file of a scene.

use std::sync::Arc;

use super::super::dataset::Dataset;
use super::super::files::SceneFile;
use super::super::scene::{Scene, SceneContent};
use super::variable::Part;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::FileOpener;

/// A 2-D slice of a variable, which is opened when it is first read.
#[derive(Debug)]
pub(crate) struct CubeSlice {
    pub(super) part: Arc<Part>,
    step: u64,
    /// The index along each of the variable's other dimensions.
    indices: Vec<u64>,
    pub(crate) fingerprint: blake3::Hash,
}

impl CubeSlice {
    pub(super) fn new(part: &Arc<Part>, step: u64, indices: Vec<u64>) -> Arc<Self> {
        let fingerprint = CacheKey::new(&part.fingerprint).field(step).field(&indices[..]).finish();
        Arc::new(Self { part: Arc::clone(part), step, indices, fingerprint })
    }

    pub(in crate::source::raster) fn open(
        &self,
        opener: &FileOpener,
    ) -> Result<Arc<Dataset>, Error> {
        let raster = self.part.map.raster(self.step, &self.indices)?;
        self.part.open_slices.add(&opener.open_files, self.fingerprint);
        Ok(Dataset::of_slice(raster, &self.part.placed, self.fingerprint, &opener.folder))
    }

    pub(super) fn scene(self: Arc<Self>, id: &str) -> Scene {
        let (placed, fingerprint) = (Arc::clone(&self.part.placed), self.fingerprint);
        Scene::new(id, SceneContent::File(SceneFile::Slice(self), None), placed, fingerprint)
    }
}

impl Part {
    /// The scene at the first index of every dimension.
    pub(super) fn first_scene(self: &Arc<Self>) -> Scene {
        CubeSlice::new(self, 0, vec![0; self.map.axes.len()]).scene(&self.map.name)
    }
}
