//! A variable that is a map, and its slices as rasters.

use std::sync::Arc;

use tilery_decode::{Bands, Classes, DecodeError, Level, Nodata, Raster};

use super::coordinate::Axis;
use super::encoding::Encoding;
use super::grid::Grid;
use crate::{Mask, Slice, Variable};

/// A coarser level stands in for a finer one if their corners are within this fraction of its pixel.
const MAX_LEVEL_SHIFT: f64 = 0.05;

/// A variable that two of its dimensions place on the globe.
#[derive(Debug)]
pub struct MapVariable {
    /// The variable's name; with the path of its group, if another map has the same.
    pub name: String,
    /// The `long_name`, or else the `standard_name`. It may be empty.
    pub title: String,
    /// The units of the physical values. They may be empty.
    pub units: String,
    /// The array, with its attributes.
    pub variable: Arc<Variable>,
    /// The meaning of the stored numbers.
    pub encoding: Encoding,
    /// The classes that flags name.
    pub classes: Option<Classes>,
    /// Where the cells lie.
    pub grid: Arc<Grid>,
    /// The time coordinate.
    pub time: Option<Axis>,
    /// The dimensions that are neither horizontal nor that of `time`.
    pub axes: Vec<Axis>,
    /// The coarser levels of a pyramid, each with its pixel's size in this one's pixels.
    pub(super) overviews: Vec<(Arc<Variable>, (f64, f64))>,
}

impl MapVariable {
    /// The one band of a slice.
    pub fn bands(&self) -> Bands {
        let mut bands = Bands::new(1);
        (bands.names[0], bands.units[0]) = (self.name.clone(), self.units.clone());
        (bands.scaling[0], bands.nodata) = (self.encoding.scaling, self.encoding.nodata);
        bands.classes.extend(self.classes.clone().map(|classes| (0, classes)));
        bands
    }

    /// The slice at an index of `time` and one of each of `axes`. It reads nothing.
    pub fn raster(&self, step: u64, chosen: &[u64]) -> Result<Raster, DecodeError> {
        let (Encoding { sample, nodata, also_missing, valid, .. }, [x, y]) =
            (&self.encoding, self.grid.dimensions);
        let mut indices = vec![0; self.variable.dimensions.len()];
        let given = self.axes.iter().zip(chosen).chain(self.time.iter().zip([&step]));
        for (position, &index) in given.filter_map(|(axis, index)| Some((axis.position?, index))) {
            indices[position] = index;
        }
        let reinterpret = Some(*sample).filter(|&sample| self.variable.sample() != Some(sample));
        let mask = (valid.is_some() || !also_missing.is_empty()).then(|| Mask {
            valid: valid.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]),
            missing: also_missing.clone(),
            nodata: nodata.unwrap_or(Nodata::Float(f64::NAN)),
        });
        let slice = Slice { x, y, indices, reinterpret, mask };
        let level = |variable: &Arc<Variable>, reduction| {
            let image = Arc::new(variable.slice(&slice)?);
            Ok::<_, DecodeError>(Level { image, mask: None, reduction, is_built: false })
        };
        let mut levels = vec![level(&self.variable, (1.0, 1.0))?];
        for (overview, reduction) in &self.overviews {
            levels.push(level(overview, *reduction)?);
        }
        let (described, limits) =
            ((self.bands(), self.grid.placement.clone()), self.variable.options.limits);
        Ok(Raster::of_slices(levels, described, &self.variable.source, limits))
    }

    /// How many cells one slice has.
    pub fn cells(&self) -> u64 {
        let (width, height) = self.grid.placement.size();
        u64::from(width) * u64::from(height)
    }

    /// Takes a coarser level of a pyramid as an overview, if it shows the same ground in the same way.
    /// Otherwise overviews are built, as for any raster.
    pub(super) fn add_overview(&mut self, level: &Self) {
        let (fine, coarse) = (&self.grid.placement, &level.grid.placement);
        let Some(to_fine) =
            fine.transform().inverse().map(|inverse| coarse.transform().then(&inverse))
        else {
            return;
        };
        let lengths = |map: &Self| {
            let all = map.variable.dimensions.iter().enumerate();
            all.map(|(at, it)| (!map.grid.dimensions.contains(&at)).then_some(it.len))
                .collect::<Vec<_>>()
        };
        let covers =
            |size: f64, cells: u32, wanted: u32| size * (f64::from(cells) + 1.0) > wanted.into();
        let is_coarser = self.overviews.last().map_or(1.0, |(_, (across, _))| *across) < to_fine.a;
        if is_coarser
            && fine.crs() == coarse.crs()
            && !(fine.is_curved() || coarse.is_curved())
            && (to_fine.b, to_fine.d) == (0.0, 0.0)
            && to_fine.c.abs() <= MAX_LEVEL_SHIFT * to_fine.a
            && to_fine.f.abs() <= MAX_LEVEL_SHIFT * to_fine.e
            && covers(to_fine.a, coarse.size().0, fine.size().0)
            && covers(to_fine.e, coarse.size().1, fine.size().1)
            && (&self.encoding, self.grid.dimensions) == (&level.encoding, level.grid.dimensions)
            && lengths(self) == lengths(level)
        {
            self.overviews.push((Arc::clone(&level.variable), (to_fine.a, to_fine.e)));
        }
    }
}
