//! One variable of a cube, joined over all the files that have it.

use std::collections::HashMap;
use std::sync::Arc;

use tilery_cubes::{MapVariable, Timestamp};

use super::super::model::BandType;
use super::super::placed::Placed;
use super::open_slices::OpenSlices;
use crate::cache_key::CacheKey;

/// A variable in one file.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) map: Arc<MapVariable>,
    pub(super) placed: Arc<Placed>,
    pub(super) fingerprint: blake3::Hash,
    /// The date in the file's name or attributes, if the variable has no time of its own.
    date: Option<Timestamp>,
    pub(super) open_slices: OpenSlices,
}

/// A time at which one of a variable's parts has data, and the index of that time there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) time: Timestamp,
    pub(super) part: u32,
    pub(super) index: u32,
}

/// A variable of a cube.
#[derive(Debug)]
pub(crate) struct CubeVariable {
    /// The files that have the variable, in the order of their names. There is at least one.
    pub(crate) parts: Vec<Arc<Part>>,
    /// The steps in rising order, of time and then of part. Empty if the variable has no time.
    pub(super) steps: Arc<[Step]>,
    /// The type that holds the physical values of all parts.
    pub(super) kind: BandType,
}

/// A file's maps, with what tells the file from others.
pub(super) struct FileMaps {
    pub(super) name: String,
    pub(super) maps: Vec<Arc<MapVariable>>,
    pub(super) fingerprint: blake3::Hash,
    pub(super) date: Option<Timestamp>,
}

impl CubeVariable {
    /// The variable as its first file describes it.
    pub(crate) fn map(&self) -> &MapVariable {
        &self.parts[0].map
    }

    /// The distinct times, the oldest first.
    pub(crate) fn times(&self) -> impl DoubleEndedIterator<Item = Timestamp> {
        self.steps.chunk_by(|a, b| a.time == b.time).map(|steps| steps[0].time)
    }

    pub(crate) fn has_times_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.steps, &other.steps) || self.times().eq(other.times())
    }

    /// Whether a dimension has several values. A run or a lead time that has one in each file does not
    /// count, since the valid time tells those files apart.
    pub(crate) fn varies_in(&self, dimension: &str) -> bool {
        let axes = self.parts.iter().flat_map(|part| &part.map.axes);
        let mut all = axes.filter(|axis| axis.name == dimension).map(|axis| &*axis.coordinate);
        let Some(first) = all.clone().next() else { return false };
        all.any(|coordinate| {
            coordinate.count() > 1
                || !(coordinate.is_temporal() || coordinate.label(0) == first.label(0))
        })
    }

    /// The parts that have data at a time, each with the index of that time, the last file first.
    pub(super) fn at(&self, time: Option<Timestamp>) -> Vec<(&Arc<Part>, u64)> {
        let Some(time) = time.filter(|_| !self.steps.is_empty()) else {
            return self.parts.iter().rev().map(|part| (part, 0)).collect();
        };
        let later = &self.steps[self.steps.partition_point(|step| step.time < time)..];
        let steps = later[..later.partition_point(|step| step.time == time)].iter().rev();
        steps.map(|step| (&self.parts[step.part as usize], step.index.into())).collect()
    }

    /// Joins the variables of one name in several files. `skipped` gets what cannot be joined.
    pub(super) fn join(files: &[FileMaps], skipped: &mut Vec<String>) -> Vec<Self> {
        let (mut families, mut positions) = (Vec::<Vec<Arc<Part>>>::new(), HashMap::new());
        let mut grids = HashMap::new();
        for (file, map) in
            files.iter().flat_map(|file| file.maps.iter().map(move |map| (file, map)))
        {
            let position = *positions.entry(&map.name).or_insert(families.len());
            families.resize_with(families.len().max(position + 1), Vec::new);
            let first = families[position].first().map_or(map, |part| &part.map);
            if first.units != map.units {
                let (name, found, expected) = (&map.name, &map.units, &first.units);
                skipped.push(format!(
                    "{}: its {name} is in \"{found}\" where the cube's is in \"{expected}\"",
                    file.name
                ));
                continue;
            }
            let placed = grids
                .entry(map.grid.identity)
                .or_insert_with(|| Placed::new(map.grid.placement.clone()));
            let mut key = CacheKey::new(&file.fingerprint);
            families[position].push(Arc::new(Part {
                map: Arc::clone(map),
                placed: Arc::clone(placed),
                fingerprint: key.field((&*map.variable.path, map.grid.identity)).finish(),
                date: file.date.filter(|_| map.time.is_none()),
                open_slices: OpenSlices::new(map),
            }));
        }
        // Hundreds of variables may share a million steps.
        let mut timelines = HashMap::new();
        let joined = |parts: Vec<Arc<Part>>| {
            let timing = |part: &Arc<Part>| {
                (part.map.time.as_ref().map(|time| Arc::as_ptr(&time.coordinate)), part.date)
            };
            let key: Vec<_> = parts.iter().map(timing).collect();
            let steps = Arc::clone(timelines.entry(key).or_insert_with(|| steps_of(&parts)));
            let kind = |part: &Arc<Part>| {
                let encoding = &part.map.encoding;
                BandType::new(encoding.sample, encoding.nodata, encoding.is_packed())
            };
            let kind = parts.iter().map(kind).fold(kind(&parts[0]), BandType::and);
            Self { parts, steps, kind }
        };
        families.into_iter().map(joined).collect()
    }
}

fn steps_of(parts: &[Arc<Part>]) -> Arc<[Step]> {
    let mut steps = Vec::new();
    for (part, own) in (0..).zip(parts) {
        let times = match &own.map.time {
            Some(time) => time.coordinate.times(),
            // A lone file's name does not make a series of a variable, such as the land mask.
            None if parts.len() == 1 => &[],
            None => std::slice::from_ref(&own.date),
        };
        let step = |(index, time): (u32, &Option<_>)| Some(Step { time: (*time)?, part, index });
        steps.extend((0..).zip(times).filter_map(step));
    }
    steps.sort_by_key(|step| step.time);
    steps.into()
}
