//! Cubes: NetCDF, Zarr and GRIB, as one file or as many that differ in time.
//!
//! A cube becomes an ordinary mosaic once a request has chosen from it. Its variables are the bands, and
//! each step in time is a scene, whose files are slices that open when they are first read.

mod array;
mod axes;
mod choice;
mod colours;
mod names;
mod open;
mod open_slices;
mod remote;
mod sel;
mod slice;
mod time;
mod variable;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use tilery_cubes::Cube;
use tilery_decode::Source;

pub use self::array::CubeArray;
use self::choice::Choice;
pub(crate) use self::colours::DefaultRamp;
use self::open_slices::OpenSlices;
pub(crate) use self::slice::CubeSlice;
pub(crate) use self::variable::CubeVariable;
use super::model::BandModel;
use super::scene::Scene;
use super::{ChangeCheck, RasterSource};
use crate::Error;
use crate::params::Parameters;
use crate::source::FileOpener;

/// A layer's extent takes in at most this many different grids of a cube.
const MAX_LISTED_GRIDS: usize = 4096;
/// A default stretch is taken from steps that hold about this many cells, and from this many steps at
/// least and at most. Every step of a remote cube costs requests, so it gets the least.
const STRETCH_CELLS: u64 = 4 << 20;
const STRETCH_STEPS: [u64; 2] = [3, 16];

/// The maps of one or more multidimensional files.
#[derive(Debug)]
pub(crate) struct CubeSource {
    /// The variables, in the order of the files. There is at least one, and the first is the default.
    pub(crate) variables: Vec<CubeVariable>,
    /// The names of the variables that cannot be shown, each with the cause.
    pub(crate) unusable: Vec<(String, String)>,
    pub(crate) files: Vec<Arc<Cube>>,
    /// The one file that the user gave, and its usual extension.
    pub(super) main_file: Option<(Arc<Source>, &'static str)>,
    /// The folders of files that were downloaded or unpacked, which last as long as this.
    pub(in crate::source) folders: Mutex<Vec<Arc<TempDir>>>,
    fingerprint: blake3::Hash,
}

/// What the bands that were chosen from a cube add to a [`BandModel`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct CubeBands {
    /// How many of the first bands are shown. The others are there for an expression or a mask.
    pub(crate) shown: u32,
    /// How many steps in time the request picks.
    pub(crate) steps: usize,
}

impl Drop for CubeSource {
    fn drop(&mut self) {
        if !self.folders.get_mut().is_empty() {
            self.open_slices().for_each(OpenSlices::mark_temporary);
        }
    }
}

impl CubeSource {
    fn open_slices(&self) -> impl Iterator<Item = &OpenSlices> {
        self.variables.iter().flat_map(|variable| &variable.parts).map(|part| &part.open_slices)
    }

    /// Closes an upload's slices and removes their overviews, once no request reads them any more.
    pub(crate) fn discard(&self) {
        self.open_slices().for_each(OpenSlices::mark_discarded);
    }

    /// The paths of the local files.
    pub(super) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self.files.iter().flat_map(|file| &file.sources);
        sources.chain(self.main_file.iter().map(|(main, _)| main)).map(|file| file.path().into())
    }

    /// The variable that a name, in any case, or a path in the file stands for.
    fn variable(&self, name: &str) -> Option<&CubeVariable> {
        let all = || self.variables.iter();
        let path = name.trim_start_matches('/');
        all()
            .find(|variable| variable.map().name == path)
            .or_else(|| all().find(|variable| variable.map().variable.path == path))
            .or_else(|| all().find(|variable| variable.map().name.eq_ignore_ascii_case(path)))
    }

    /// The most steps that any variable has, and at least one.
    pub(crate) fn step_count(&self) -> usize {
        self.variables.iter().map(|variable| variable.steps.len()).fold(1, usize::max)
    }

    pub(super) fn has_time(&self) -> bool {
        self.variables.iter().any(|variable| !variable.steps.is_empty())
    }
}

impl RasterSource {
    /// The source of a whole cube. It has the default variable's bands, and a scene for each grid, which
    /// only tell where the layer lies: requests read [`Self::narrowed`].
    fn of_cube(cube: CubeSource, opener: &FileOpener) -> Result<Self, Error> {
        let cube = Arc::new(cube);
        let model = Choice::new(&cube, &Parameters::default())?.model(1);
        let mut known = std::collections::HashSet::new();
        let parts = cube.variables.iter().flat_map(|variable| &variable.parts);
        let parts = parts.filter(|part| known.insert(part.map.grid.identity));
        let scenes = parts.take(MAX_LISTED_GRIDS).map(|part| Arc::new(part.first_scene()));
        let mut source = Self::of_scenes(scenes.collect(), Arc::new(model), true);
        let watched = Arc::clone(&cube);
        source.changes.push(ChangeCheck(Box::new(move || {
            watched.main_file.iter().any(|(file, _)| file.has_changed())
                || watched.files.iter().any(|file| file.has_changed())
        })));
        source.derived.file_count.get_or_init(|| cube.files.len());
        (source.fingerprint, source.opener) = (cube.fingerprint, Some(Arc::new(opener.clone())));
        Ok(Self { cube: Some(cube), ..source })
    }

    /// The cube that the source is, or was chosen from.
    pub(crate) fn cube(&self) -> Option<&CubeSource> {
        self.cube.as_deref()
    }

    /// Whether the source is a cube, whose `variable` and `sel` choose what it shows.
    pub fn is_cube(&self) -> bool {
        self.cube.is_some()
    }

    fn of_choice(&self, model: BandModel, scenes: Vec<Scene>) -> Self {
        let bands = Self { model: Arc::new(model), ..self.with_scenes(Vec::new()) };
        bands.with_scenes(scenes.into_iter().map(Arc::new).collect())
    }

    /// For a cube, the variables that the parameters name, at a sample of their steps that does not depend
    /// on `datetime`. Styles are compiled for this, so that all steps look alike. Otherwise the source itself.
    pub(crate) fn with_variables(
        self: &Arc<Self>,
        parameters: &Parameters,
    ) -> Result<Arc<Self>, Error> {
        let Some(cube) = self.cube() else { return Ok(Arc::clone(self)) };
        let choice = Choice::new(cube, parameters)?;
        let [min, max] = STRETCH_STEPS;
        let affordable = if self.origin.is_some() { 0 } else { STRETCH_CELLS / choice.cells() };
        let scenes = choice.sample(affordable.clamp(min, max) as usize)?;
        Ok(Arc::new(self.of_choice(choice.model(choice.picked_steps()), scenes)))
    }

    /// The steps of a cube that the parameters pick, latest first. Without `datetime` that is the last,
    /// unless `wants_all`.
    pub(super) fn cube_steps(
        &self,
        cube: &CubeSource,
        parameters: &Parameters,
        wants_all: bool,
    ) -> Result<Arc<Self>, Error> {
        let choice = Choice::new(cube, parameters)?;
        let mut scenes = choice.scenes(wants_all)?;
        match parameters.one("sortby") {
            None | Some("-datetime") => {}
            Some("datetime" | "+datetime") => scenes.reverse(),
            Some(key) => {
                let cause = format_args!(
                    "\"{key}\" is not datetime or -datetime, by which a cube is sorted"
                );
                return Err(Error::parameter("sortby", cause));
            }
        }
        Ok(Arc::new(self.of_choice(choice.model(scenes.len()), scenes)))
    }

    /// Like [`Self::narrowed`], but without `datetime` a cube gives every step, as a mosaic does.
    pub(crate) fn series(self: &Arc<Self>, parameters: &Parameters) -> Result<Arc<Self>, Error> {
        match self.cube() {
            Some(cube) => self.cube_steps(cube, parameters, true),
            None => self.narrowed(parameters),
        }
    }

    /// The latest times, up to `limit`, at which a cube has what the parameters choose, and the one that
    /// they pick. `None` if they merge several, or the source is no cube with time.
    pub(crate) fn step_names(
        &self,
        parameters: &Parameters,
        limit: usize,
    ) -> Option<(Vec<String>, String)> {
        let choice =
            Choice::new(self.cube()?, parameters).ok().filter(|it| it.picked_steps() == 1)?;
        let picked = choice.scenes(false).ok()?.pop().filter(|scene| scene.period.is_some())?;
        Some((choice.step_names(limit), picked.id.into()))
    }

    /// The ramp that suits a band of a cube.
    pub(crate) fn default_ramp(&self, band: u32) -> Option<DefaultRamp> {
        let name = self.bands().names.get(band as usize)?;
        Some(DefaultRamp::of(self.cube()?.variable(name)?.map()))
    }

    /// The sources whose values together decide a default stretch: some of a cube's steps, or else all
    /// the scenes, merged.
    pub(crate) fn stretch_parts(self: &Arc<Self>) -> Vec<Arc<Self>> {
        if !self.is_cube() {
            return vec![Arc::clone(self)];
        }
        let step = self.scenes.len().div_ceil(STRETCH_STEPS[1] as usize).max(1);
        (0..self.scenes.len()).step_by(step).map(|index| self.subset(&[index])).collect()
    }
}
