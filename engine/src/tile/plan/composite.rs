//! Plans scenes that take more than one warp: those with a file for each band, a mask or a score.
//!
//! Each scene becomes a plan of its own, whose image has only the bands that the request uses.

use std::sync::Arc;

use tilery_decode::{Missing, Nodata, Raster, SampleType};
use tilery_geo::View;
use tilery_render::{
    Gather, GatheredBand, Plan, RasterShape, Reading, Selection, Stage, Target, Warp, WarpSource,
};

use super::Planner;
use super::mosaic::check_stack;
use super::raster::{Canvas, choose_pyramid};
use crate::Error;
use crate::source::{
    BandSource, Dataset, RasterSource, SceneBand, SceneFile, check_type, float_for, of_scene,
    rescaling,
};
use crate::style::{Composite, SceneCalculation, Values};

/// Up to this many warps are planned on the caller's thread, which is quicker than a hand-over.
const QUICK_WARPS: usize = 6;

/// What a group of bands is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Values,
    Mask,
    Score,
}

/// One file or layer of a scene, and the bands that are read from it for one role.
#[derive(Debug)]
struct Read {
    scene: usize,
    role: Role,
    /// Where the first of the bands is.
    first: SceneBand,
    bands: Vec<WantedBand>,
}

#[derive(Clone, Copy, Debug)]
struct WantedBand {
    /// The band's position among those of its role.
    slot: usize,
    /// The band's index in the source, and in its file.
    band: u32,
    in_file: u32,
    scaling: Option<(f64, f64)>,
}

/// A [`Read`] whose file is open, with each band's slot, gain and offset.
struct Part {
    scene: usize,
    role: Role,
    image: PartImage,
    bands: Vec<(usize, [f64; 2])>,
}

enum PartImage {
    File(Arc<Raster>, Arc<View>, Reading),
    /// Another layer, over the whole image.
    Layer(Box<Plan>),
}

impl Planner {
    /// Plans the merged values of some scenes, which come highest priority first.
    pub(super) async fn plan_composite(
        &self,
        rasters: &Arc<RasterSource>,
        (values, composite): (&Values, &Arc<Composite>),
        canvas: &Canvas,
        scenes: &[usize],
    ) -> Result<Plan, Error> {
        let mut reads = Vec::new();
        for &scene in scenes {
            add_reads(rasters, scene, (Role::Values, &values.bands), &mut reads)?;
            for (role, step) in [(Role::Mask, &composite.mask), (Role::Score, &composite.score)] {
                if let Some(step) = step {
                    add_reads(rasters, scene, (role, &step.bands), &mut reads)?;
                }
            }
        }
        let files: Vec<_> =
            reads.iter().filter_map(|read| Some((read.scene, read.file()?))).collect();
        let (datasets, mut wanted) = (rasters.open(&files).await?, Vec::new());
        for (read, dataset) in reads.iter().filter(|read| read.file().is_some()).zip(datasets) {
            let (dataset, reading, bands) = reading_of(rasters, values, read, dataset)
                .map_err(|error| of_scene(&rasters.scenes[read.scene].id, &error))?;
            let view = dataset.placed.view(&canvas.crs);
            let method = values.overview_method(&dataset, &reading);
            let pyramid = choose_pyramid(rasters, &dataset, method, (canvas, &view));
            wanted.push(((dataset, pyramid), (view, reading, bands)));
        }
        let (pyramids, readings): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
        let mut opened = self.with_overviews(&pyramids).await?.into_iter().zip(readings);
        let mut parts = Vec::new();
        for Read { scene, role, first, bands } in reads {
            let (image, bands) = if let BandSource::Layer(layer, _) = &first.source {
                let own = composite.layers.iter().find(|(band, _)| *band == bands[0].band);
                let own = &own.ok_or_else(Error::task_failed)?.1;
                let own = if role == Role::Mask { &own.nearest() } else { own };
                let viewport = canvas.viewport();
                let plan = Box::pin(self.plan_raster(layer, own, &[], &viewport)).await?;
                (PartImage::Layer(Box::new(plan)), vec![(bands[0].slot, [1.0, 0.0])])
            } else {
                let (raster, (view, reading, bands)) =
                    opened.next().ok_or_else(Error::task_failed)?;
                (PartImage::File(raster, view, reading), bands)
            };
            parts.push(Part { scene, role, image, bands });
        }
        let is_quick = parts.len() <= QUICK_WARPS && canvas.is_small();
        let assembly = Assembly::new(rasters, (values, composite), canvas.target);
        let plan = move || assembly.plan(parts);
        if is_quick { plan() } else { self.scheduler.pools().run(plan).await? }
    }
}

impl Read {
    fn file(&self) -> Option<&SceneFile> {
        if let BandSource::File(file, _) = &self.first.source { Some(file) } else { None }
    }
}

/// Appends what a scene must read of `bands`. Bands of one file are read together.
fn add_reads(
    rasters: &RasterSource,
    index: usize,
    (role, bands): (Role, &[u32]),
    reads: &mut Vec<Read>,
) -> Result<(), Error> {
    let (scene, start) = (&rasters.scenes[index], reads.len());
    for (slot, &band) in bands.iter().enumerate() {
        let whole = scene.file().map(|(file, nodata)| SceneBand {
            source: BandSource::File(file.clone(), band),
            scaling: None,
            nodata,
        });
        let Some(found) = whole.or_else(|| scene.band(band)) else {
            let is_shown = reads.last().is_some_and(|read| read.scene == index);
            if role == Role::Mask && is_shown {
                // Without its mask the scene would show its clouds.
                let (name, id) = (&rasters.bands().names[band as usize], &scene.id);
                let cause = format!(
                    "the scene \"{id}\" has no band {name}; leave it out with datetime or filter"
                );
                return Err(Error::parameter("mask", cause));
            }
            continue;
        };
        let (in_file, file) = match &found.source {
            BandSource::File(file, in_file) => (*in_file, Some(file)),
            BandSource::Layer(..) => (0, None),
        };
        let wanted = WantedBand { slot, band, in_file, scaling: found.scaling };
        let is_same = |read: &&mut Read| {
            read.file().zip(file).is_some_and(|(a, b)| a.is(b)) && read.first.nodata == found.nodata
        };
        match reads[start..].iter_mut().find(is_same) {
            Some(read) => read.bands.push(wanted),
            None => reads.push(Read { scene: index, role, first: found, bands: vec![wanted] }),
        }
    }
    Ok(())
}

type FileReading = (Arc<Dataset>, Reading, Vec<(usize, [f64; 2])>);

/// How to read a file, and each band's slot, gain and offset.
fn reading_of(
    rasters: &RasterSource,
    values: &Values,
    read: &Read,
    dataset: Arc<Dataset>,
) -> Result<FileReading, Error> {
    let (raster, model) = (&*dataset.original, &rasters.model);
    let (layer_bands, mut conversions): (Vec<_>, Vec<_>) =
        read.bands.iter().map(|wanted| (wanted.band, [1.0, 0.0])).unzip();
    let mut reading = if model.has_band_files() {
        for (wanted, conversion) in read.bands.iter().zip(&mut conversions) {
            let own = raster.bands.scaling.get(wanted.in_file as usize).ok_or_else(|| {
                let name = &model.bands.names[wanted.band as usize];
                Error::Unusable(format!("the file of {name} has no band {}", wanted.in_file + 1))
            })?;
            let to = model.bands.scaling[wanted.band as usize];
            *conversion = rescaling(wanted.scaling.unwrap_or(*own), to);
            let stored = raster.sample();
            let found = if *conversion == [1.0, 0.0] { stored } else { float_for(stored) };
            check_type(found, model.types[wanted.band as usize].sample)?;
        }
        let in_file = read.bands.iter().map(|wanted| wanted.in_file).collect();
        values.reading_of(in_file, raster, read.first.nodata)
    } else {
        model.check_file(raster)?;
        values.reading_in_mosaic(rasters, &layer_bands, raster, read.first.nodata)
    };
    if !reading.conversion.is_empty() {
        conversions = std::mem::take(&mut reading.conversion);
    }
    let has_classes = layer_bands.iter().all(|band| model.categorical.contains(band));
    if read.role == Role::Mask {
        reading.resampling = tilery_render::Resampling::Nearest;
        // The code for "no data" is one of the classes that a mask may list.
        if !raster.sample().is_float() && (has_classes || !rasters.is_cube()) {
            reading.missing = Missing::new(raster.sample(), None::<Nodata>);
        }
    } else if has_classes {
        reading.resampling = reading.resampling.for_classes();
    }
    let dataset =
        if read.role == Role::Mask || has_classes { dataset.of_classes() } else { dataset };
    let slots = read.bands.iter().map(|wanted| wanted.slot);
    Ok((dataset, reading, slots.zip(conversions).collect()))
}

/// Puts each scene's parts together, and merges the scenes.
struct Assembly {
    composite: Arc<Composite>,
    target: Target,
    is_mosaic: bool,
    selection: Selection,
    /// The expression, if it runs on each scene.
    calculation: Option<Stage>,
    /// The shape of a scene's bands, and of the result.
    stored: RasterShape,
    merged: RasterShape,
}

impl Assembly {
    fn new(
        rasters: &RasterSource,
        (values, composite): (&Values, &Arc<Composite>),
        target: Target,
    ) -> Self {
        let calculation = values.calculation.clone().filter(|_| composite.computes_each_scene);
        Self {
            composite: Arc::clone(composite),
            target,
            is_mosaic: rasters.is_mosaic,
            selection: values.selection.unwrap_or(Selection::First),
            calculation: calculation.map(Stage::Compute),
            stored: values.stored_shape(rasters, target.size),
            merged: values.first_shape(rasters, target.size),
        }
    }

    fn plan(&self, parts: Vec<Part>) -> Result<Plan, Error> {
        let count = parts.chunk_by(|a, b| a.scene == b.scene).count();
        let (mut parts, mut scenes, mut bytes) = (parts.into_iter().peekable(), Vec::new(), 0);
        while let Some(scene) = parts.peek().map(|part| part.scene) {
            let own = std::iter::from_fn(|| parts.next_if(|part| part.scene == scene)).collect();
            let Some((corner, plan)) = self.plan_scene(own) else { continue };
            let shape = plan.last_shape();
            bytes += shape.value_bytes() + shape.pixels();
            scenes.push((corner, plan));
            if scenes.len() > 1 && self.selection != Selection::First {
                check_stack(count, bytes)?;
            }
        }
        if self.composite.score.is_none() || scenes.is_empty() {
            return Ok(Plan::of_scenes(self.merged, scenes, self.selection));
        }
        // The score has done its work as the last band, and is dropped.
        let scored = Plan::of_scenes(self.scored_shape(self.target.size), scenes, self.selection);
        let kept = |band| Some(GatheredBand { part: 0, band, conversion: [1.0, 0.0] });
        let bands = (0..self.merged.bands).map(kept).collect();
        let gather = Gather { shape: self.merged, bands, needs_every_part: true, mask: None };
        Ok(Plan::of_bands(vec![scored], gather))
    }

    fn scored_shape(&self, size: (u32, u32)) -> RasterShape {
        RasterShape::new(size, self.stored.bands + 1, SampleType::F64)
    }

    /// The plan of one scene and its corner in the image, or `None` if it shows nothing.
    fn plan_scene(&self, parts: Vec<Part>) -> Option<((u32, u32), Plan)> {
        let covered = parts.iter().filter(|part| part.role == Role::Values);
        let target = covered
            .filter_map(|part| match &part.image {
                PartImage::File(_, view, _) if self.is_mosaic => self.target.within(view),
                _ => Some(self.target),
            })
            .reduce(|a, b| a.union(&b))?;
        let Composite { mask, score, needs_every_file, .. } = &*self.composite;
        let counts = [mask, score].map(|step| step.as_ref().map_or(0, |step| step.bands.len()));
        let mut groups = [self.stored.bands as usize, counts[0], counts[1]].map(Group::new);
        for part in parts {
            groups[part.role as usize].add(part.image, &part.bands, (&target, self.is_mosaic));
        }
        let [mut values, masking, scoring] = groups;
        let is_partial = values.bands.iter().any(Option::is_none);
        if values.plans.is_empty() || (*needs_every_file && is_partial) {
            return None;
        }
        let (width, height) = target.size;
        let mut shape = RasterShape { width, height, ..self.stored };
        if let Some(only) = values.only() {
            // One file's own type keeps its nodata value, which the mosaic may not share.
            shape = only.last_shape();
        }
        if let Some(score) = score {
            let part = values.plans.len();
            values.plans.push(scoring.computed(score, target.size));
            values.bands.push(Some(GatheredBand { part, band: 0, conversion: [1.0, 0.0] }));
            shape = self.scored_shape(target.size);
        }
        let mask = mask.as_ref().map(|mask| masking.computed(mask, target.size));
        let mut plan = values.gathered(shape, *needs_every_file, mask);
        plan.stages.extend(self.calculation.clone());
        Some((target.corner, plan))
    }
}

/// The images that hold the bands of one role in one scene.
struct Group {
    plans: Vec<Plan>,
    bands: Vec<Option<GatheredBand>>,
}

impl Group {
    fn new(bands: usize) -> Self {
        Self { plans: Vec::new(), bands: vec![None; bands] }
    }

    fn add(
        &mut self,
        image: PartImage,
        bands: &[(usize, [f64; 2])],
        (target, has_neighbours): (&Target, bool),
    ) {
        let plan = match image {
            PartImage::Layer(plan) => *plan,
            PartImage::File(raster, view, reading) => {
                let source =
                    WarpSource { raster: &raster, view: &view, reading: &reading, has_neighbours };
                let mut blocks = Vec::new();
                let Some(warp) = Warp::plan(&source, target, &mut blocks) else { return };
                Plan::of_warp(warp.at((0, 0)), blocks)
            }
        };
        for (band, &(slot, conversion)) in (0..).zip(bands) {
            self.bands[slot] = Some(GatheredBand { part: self.plans.len(), band, conversion });
        }
        self.plans.push(plan);
    }

    /// The plan that has all the bands as they are, if there is one.
    fn only(&self) -> Option<&Plan> {
        let as_it_is = |band| Some(GatheredBand { part: 0, band, conversion: [1.0, 0.0] });
        let is_whole = (0..).zip(&self.bands).all(|(band, found)| *found == as_it_is(band));
        self.plans.first().filter(|_| is_whole)
    }

    fn gathered(mut self, shape: RasterShape, needs_every_part: bool, mask: Option<Plan>) -> Plan {
        if self.only().is_some_and(|only| only.last_shape() == shape) && mask.is_none() {
            return self.plans.remove(0);
        }
        let mask = mask.map(|mask| {
            self.plans.push(mask);
            self.plans.len() - 1
        });
        Plan::of_bands(self.plans, Gather { shape, bands: self.bands, needs_every_part, mask })
    }

    /// The plan of a calculation on the bands.
    fn computed(self, step: &SceneCalculation, size: (u32, u32)) -> Plan {
        let exact = RasterShape::new(size, self.bands.len() as u32, SampleType::F64);
        let shape = self.only().map_or(exact, Plan::last_shape);
        let mut plan = self.gathered(shape, false, None);
        plan.stages.push(Stage::Compute(Arc::clone(&step.calculation)));
        plan
    }
}
