//! What a request chooses from a cube: its variables, their other dimensions, and its steps in time.

use std::ops::Range;
use std::sync::Arc;

use tilery_cubes::{Label, Timestamp};

use super::super::band_list::BandDescription;
use super::super::files::SceneFile;
use super::super::model::{BandModel, BandType};
use super::super::placed::Placed;
use super::super::scene::{BandSource, Scene, SceneBand, SceneContent};
use super::sel::{Sel, index_of};
use super::slice::CubeSlice;
use super::time::{distance, parse_times};
use super::variable::{CubeVariable, Step};
use super::{CubeBands, CubeSource};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;

/// The most steps that one request may pick.
const MAX_STEPS: usize = 100_000;

/// A request's choice from a cube.
pub(super) struct Choice<'a> {
    /// The variables, which become the bands. There is at least one.
    variables: Vec<&'a CubeVariable>,
    /// How many of the first variables are shown.
    shown: usize,
    /// The value of each dimension that is neither horizontal nor time.
    labels: Vec<(&'a str, Label<'a>)>,
    /// The times that are asked for, and the text that asks for them.
    times: Option<(Range<Timestamp>, String)>,
    /// Whether `pixel_selection` gives fractions, which a type of integers would round.
    has_fractions: bool,
}

impl<'a> Choice<'a> {
    pub(super) fn new(cube: &'a CubeSource, parameters: &Parameters) -> Result<Self, Error> {
        let (variables, shown) = cube.chosen(parameters)?;
        let datetime = parameters.one("datetime");
        let times =
            datetime.map(|text| Ok::<_, Error>((parse_times(text)?, text.into()))).transpose()?;
        let method = parameters.one("pixel_selection").unwrap_or_default().to_ascii_lowercase();
        let has_fractions =
            matches!(&*method, "mean" | "median" | "stdev") || method.starts_with('p');
        let mut choice = Self { variables, shown, labels: Vec::new(), times, has_fractions };
        let mut given = Vec::<Sel<'_>>::new();
        for sel in parameters.all("sel").map(Sel::parse) {
            let sel = sel?;
            match given.iter().find(|earlier| earlier.dimension == sel.dimension) {
                Some(earlier) if *earlier == sel => continue,
                Some(_) => {
                    return Err(Error::parameter(
                        "sel",
                        format_args!("{} is given twice", sel.dimension),
                    ));
                }
                None => given.push(sel),
            }
            choice.select(cube, sel)?;
        }
        // Where no variable has a choice, each keeps its own value, as at 2 m and at 10 m.
        for axis in choice.variables.iter().flat_map(|variable| &variable.map().axes) {
            if choice.labels.iter().all(|(name, _)| *name != axis.name)
                && choice.variables.iter().any(|variable| variable.varies_in(&axis.name))
            {
                choice.labels.push((&axis.name, axis.coordinate.label(0)));
            }
        }
        Ok(choice)
    }

    /// Applies one `sel`. As in xarray, one for a dimension that only other variables have does nothing.
    fn select(&mut self, cube: &CubeSource, sel: Sel<'_>) -> Result<(), Error> {
        let parts = self.variables.iter().flat_map(|variable| &variable.parts);
        let axes = parts.flat_map(|part| &part.map.axes).filter(|axis| axis.name == sel.dimension);
        let axes: Vec<_> = axes.collect();
        if let Some(first) = axes.first() {
            let mut coordinates: Vec<_> = axes.iter().map(|axis| &*axis.coordinate).collect();
            coordinates.dedup_by(|a, b| std::ptr::eq(*a, *b));
            self.labels.push((&first.name, sel.find(&coordinates)?));
            return Ok(());
        }
        let maps = || cube.variables.iter().map(CubeVariable::map);
        let mut of_time = maps().filter_map(|map| Some(&*map.time.as_ref()?.name));
        if of_time.any(|name| name == sel.dimension) || (sel.dimension == "time" && cube.has_time())
        {
            // `datetime` comes first, so that a client can step through a layer whose style has a time.
            if self.times.is_none() {
                let all = self.steps().iter().map(|step| step.time);
                self.times = Some((sel.times(all)?, sel.value.into()));
            }
            return Ok(());
        }
        let mut known: Vec<_> = maps()
            .flat_map(|map| map.time.iter().chain(&map.axes))
            .map(|axis| &*axis.name)
            .collect();
        if known.contains(&sel.dimension) {
            return Ok(());
        }
        known.sort_unstable();
        known.dedup();
        let known =
            if known.is_empty() { "only those of its map".into() } else { known.join(", ") };
        Err(Error::parameter(
            "sel",
            format_args!("there is no dimension \"{}\"; the cube has {known}", sel.dimension),
        ))
    }

    /// The steps of the first variable that has any. The others must have the same times.
    fn steps(&self) -> &'a [Step] {
        let mut all = self.variables.iter().map(|variable| &*variable.steps);
        all.find(|steps| !steps.is_empty()).unwrap_or_default()
    }

    /// The times within a range, the oldest first.
    fn times_in(
        &self,
        range: Option<&Range<Timestamp>>,
    ) -> impl DoubleEndedIterator<Item = Timestamp> + use<'a> {
        let steps = self.steps();
        let before = |end: Timestamp| steps.partition_point(|step| step.time < end);
        let steps = range.map_or(steps, |range| &steps[before(range.start)..before(range.end)]);
        steps.chunk_by(|a, b| a.time == b.time).map(|steps| steps[0].time)
    }

    /// A variable's slices at a time, one for each of its grids.
    fn slices(&self, variable: &CubeVariable, time: Option<Timestamp>) -> Vec<Arc<CubeSlice>> {
        let (mut slices, mut grids) = (Vec::new(), std::collections::HashSet::new());
        for (part, step) in variable.at(time) {
            let index = |axis: &tilery_cubes::Axis| {
                let label = self.labels.iter().find(|(name, _)| *name == axis.name);
                label.map_or(Some(0), |(_, label)| index_of(axis, *label))
            };
            if let Some(indices) = part.map.axes.iter().map(index).collect()
                && grids.insert(part.map.grid.identity)
            {
                slices.push(CubeSlice::new(part, step, indices));
            }
        }
        slices
    }

    /// The scenes of one time: none if a variable lacks it, and several if files tile the map.
    fn scenes_at(&self, time: Option<Timestamp>) -> Vec<Scene> {
        let all: Vec<_> =
            self.variables.iter().map(|variable| self.slices(variable, time)).collect();
        let id = time.map_or_else(|| self.variables[0].map().name.clone(), |time| time.to_string());
        let scene = |first: &Arc<CubeSlice>| {
            let is_alike =
                |slice: &&Arc<CubeSlice>| Arc::ptr_eq(&slice.part.placed, &first.part.placed);
            let slices = all.iter().map(|slices| slices.iter().find(is_alike).or(slices.first()));
            let scene = match &slices.collect::<Option<Vec<_>>>()?[..] {
                [only] => Arc::clone(only).scene(&id),
                slices => scene_of_bands(&id, slices),
            };
            let period = time.map(Timestamp::to_unix).map(|start| (start..start + 1).into());
            Some(Scene { period, ..scene })
        };
        all[0].iter().filter_map(scene).collect()
    }

    /// The scenes of the times that are asked for, latest first; or else of all times, or of the last.
    pub(super) fn scenes(&self, wants_all: bool) -> Result<Vec<Scene>, Error> {
        if self.steps().is_empty() {
            if wants_all {
                let name = &self.variables[0].map().name;
                return Err(Error::parameter(
                    "timeseries",
                    format_args!("the variable \"{name}\" has no time"),
                ));
            }
            return Some(self.scenes_at(None))
                .filter(|all| !all.is_empty())
                .ok_or_else(|| self.nothing());
        }
        let range = self.times.as_ref().map(|(range, _)| range);
        let wanted = if range.is_some() || wants_all { usize::MAX } else { 1 };
        if wanted > 1 && self.times_in(range).nth(MAX_STEPS).is_some() {
            return Err(Error::TooLarge(format!(
                "over {MAX_STEPS} steps would be read, which is the limit; choose fewer with datetime"
            )));
        }
        let each = self.times_in(range).rev().map(|time| self.scenes_at(Some(time)));
        let scenes: Vec<_> =
            each.filter(|scenes| !scenes.is_empty()).take(wanted).flatten().collect();
        if scenes.is_empty() { Err(self.nothing()) } else { Ok(scenes) }
    }

    fn has_scenes_at(&self, time: Timestamp) -> bool {
        self.variables.iter().all(|variable| !self.slices(variable, Some(time)).is_empty())
    }

    /// The error for a choice that has no scene.
    fn nothing(&self) -> Error {
        if let Some((range, text)) = &self.times {
            let has_scenes = |time: &Timestamp| self.has_scenes_at(*time);
            let before = self.times_in(Some(&(Timestamp(i64::MIN)..range.start))).rfind(has_scenes);
            let after = self.times_in(Some(&(range.end..Timestamp(i64::MAX)))).find(has_scenes);
            if let Some(nearest) = before
                .into_iter()
                .chain(after)
                .min_by_key(|&time| distance(time, range).abs() as u64)
            {
                return Error::NotFound(format!(
                    "datetime: no step matches {text}; the nearest is of {nearest}"
                ));
            }
        }
        let names: Vec<_> = self.variables.iter().map(|variable| &*variable.map().name).collect();
        let labels: Vec<_> =
            self.labels.iter().map(|(name, label)| format!(" at {name}={label}")).collect();
        Error::BadParameter(format!(
            "no step has all of {}{}; choose other variables, or other values with sel",
            names.join(", "),
            labels.concat()
        ))
    }

    /// The scenes of up to `count` times from all over the cube, whatever times are asked for.
    pub(super) fn sample(&self, count: usize) -> Result<Vec<Scene>, Error> {
        /// The golden ratio's fraction. Even steps could all fall in one season, or at one hour.
        const JITTER: f64 = 0.618_034;
        let steps = self.steps();
        let stride = (steps.len() as f64 / count as f64).max(1.0);
        let index =
            |at: usize| ((at as f64 + ((at + 1) as f64 * JITTER).fract()) * stride) as usize;
        let mut times: Vec<_> =
            (0..count).filter_map(|at| Some(steps.get(index(at))?.time)).collect();
        times.dedup();
        let scenes: Vec<_> =
            times.into_iter().flat_map(|time| self.scenes_at(Some(time))).collect();
        if !scenes.is_empty() {
            return Ok(scenes);
        }
        let (variables, labels) = (self.variables.clone(), self.labels.clone());
        Self { variables, labels, times: None, ..*self }.scenes(false)
    }

    /// How many steps are asked for.
    pub(super) fn picked_steps(&self) -> usize {
        self.times
            .as_ref()
            .map_or(1, |(range, _)| self.times_in(Some(range)).take(MAX_STEPS).count())
    }

    /// The latest times that have scenes, up to `limit`, the oldest first.
    pub(super) fn step_names(&self, limit: usize) -> Vec<String> {
        let is_whole = matches!(self.variables[..], [only] if only.parts.len() == 1);
        let times = self.times_in(None).filter(|&time| is_whole || self.has_scenes_at(time));
        let mut names: Vec<_> = times.rev().take(limit).map(|time| time.to_string()).collect();
        names.reverse();
        names
    }

    /// The chosen value of each dimension that has a choice, with that dimension in every file.
    pub(super) fn selected_axes(&self) -> Vec<(Label<'a>, Vec<&'a tilery_cubes::Axis>)> {
        let with_axes = |&(name, label): &(&str, Label<'a>)| {
            let parts = self.variables.iter().copied().flat_map(|variable| &variable.parts);
            let axes = parts.flat_map(|part| &part.map.axes);
            (label, axes.filter(|axis| axis.name == name).collect())
        };
        self.labels.iter().map(with_axes).collect()
    }

    /// How many cells one step has, in all the variables.
    pub(super) fn cells(&self) -> u64 {
        self.variables.iter().map(|variable| variable.map().cells()).fold(0, u64::saturating_add)
    }

    /// The bands, whose values are physical ones.
    pub(super) fn model(&self, steps: usize) -> BandModel {
        let first = self.variables[0];
        let (placed, limits) =
            (Arc::clone(&first.parts[0].placed), first.map().variable.options.limits);
        let described = |variable: &&CubeVariable| {
            let (map, is_apart) =
                (variable.map(), !Arc::ptr_eq(&variable.parts[0].placed, &placed));
            let BandType { sample, nodata, has_gaps, is_converted } = variable.kind;
            let is_widened = self.has_fractions && !sample.is_float() && map.classes.is_none();
            let kind = BandType::new(sample, nodata, is_converted || is_widened);
            let kind = BandType { has_gaps: has_gaps || is_apart, ..kind };
            BandDescription {
                scaling: (1.0, 0.0),
                ..BandDescription::of_file(&map.name, &map.bands(), 0, kind)
            }
        };
        let mut model = BandModel::describing(
            self.variables.iter().map(described).collect(),
            (Arc::clone(&placed), limits),
        );
        if self.variables.len() == 1 {
            // One file holds all the bands of a scene, so a tile is one warp.
            (model.types, model.has_mixed_scales) = (Vec::new(), model.types[0].is_converted);
        }
        model.bands.true_colour = None;
        BandModel { cube: Some(CubeBands { shown: self.shown as u32, steps }), ..model }
    }
}

/// A scene that has a slice for each band.
pub(super) fn scene_of_bands(id: &str, slices: &[&Arc<CubeSlice>]) -> Scene {
    let mut grids: Vec<_> = slices.iter().map(|slice| Arc::clone(&slice.part.placed)).collect();
    grids.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let covering = (grids.len() > 1).then(|| Placed::covering(&grids)).flatten();
    let mut key = CacheKey::new(&blake3::hash(b"slices"));
    slices.iter().for_each(|slice| _ = key.field(slice.fingerprint));
    let band = |slice: &&Arc<CubeSlice>| {
        let source = BandSource::File(SceneFile::Slice(Arc::clone(slice)), 0);
        Some(SceneBand { source, scaling: None, nodata: None })
    };
    let content = SceneContent::Bands(slices.iter().map(band).collect());
    Scene::new(id, content, covering.unwrap_or_else(|| grids.remove(0)), key.finish())
}
