//! A cube's variable as TiTiler sees it: one image, whose bands are the dimension that `sel` leaves open.

use std::sync::Arc;

use tilery_cubes::{Axis, Cube, MapVariable};

use super::super::RasterSource;
use super::super::band_list::BandDescription;
use super::super::model::BandModel;
use super::choice::scene_of_bands;
use super::sel::{Sel, index_of};
use super::slice::CubeSlice;
use crate::Error;

/// A variable with at most one dimension besides those of its map.
#[derive(Debug)]
pub struct CubeArray {
    /// The variable.
    pub map: Arc<MapVariable>,
    /// The dimension that the bands run along, and each band's index there.
    pub open: Option<(Axis, Vec<u64>)>,
    /// The dimensions that have one value, each with its index.
    pub fixed: Vec<(Axis, u64)>,
}

impl RasterSource {
    /// The file of a cube that is one, and its variables that are maps.
    pub fn cube_file(&self) -> Result<(&Arc<Cube>, Vec<&Arc<MapVariable>>), Error> {
        match self.cube().map(|cube| (&cube.files[..], &cube.variables)) {
            Some(([file], variables)) => {
                Ok((file, variables.iter().map(|it| &it.parts[0].map).collect()))
            }
            _ => Err(Error::Unusable(
                "url: it must name one Zarr store, NetCDF file or GRIB file".into(),
            )),
        }
    }

    /// The image of the variable at a path, or of a name. `sel` may list several values of one dimension.
    pub(crate) fn cube_array(
        &self,
        name: &str,
        sel: &[&str],
    ) -> Result<(Arc<Self>, CubeArray), Error> {
        self.cube_file()?;
        let variable = self.cube().ok_or_else(Error::task_failed)?.required("variable", name)?;
        let (part, sel) = (&variable.parts[0], sel.iter().map(|text| Sel::parse(text)));
        let array = CubeArray::new(&part.map, &sel.collect::<Result<Vec<_>, _>>()?)?;
        let slice = |band: u64| {
            let index = |axis: &Axis| {
                let fixed = array.fixed.iter().find(|(fixed, _)| fixed.name == axis.name);
                fixed.map_or(band, |(_, index)| *index)
            };
            CubeSlice::new(
                part,
                part.map.time.as_ref().map_or(0, index),
                part.map.axes.iter().map(index).collect(),
            )
        };
        let bands = array.open.as_ref().map_or(&[0][..], |(_, indices)| indices);
        let slices: Vec<_> = bands.iter().map(|&band| slice(band)).collect();
        let own = BandDescription::of_file(&part.map.name, &part.map.bands(), 0, variable.kind);
        let described =
            vec![BandDescription { scaling: (1.0, 0.0), classes: None, ..own }; slices.len()];
        let mut model =
            BandModel::describing(described, (Arc::clone(&part.placed), self.model.limits));
        let scene = if let [only] = &slices[..] {
            (model.types, model.has_mixed_scales) = (Vec::new(), variable.kind.is_converted);
            Arc::clone(only).scene(name)
        } else {
            scene_of_bands(name, &slices.iter().collect::<Vec<_>>())
        };
        Ok((
            Arc::new(Self { is_mosaic: false, cube: None, ..self.of_choice(model, vec![scene]) }),
            array,
        ))
    }
}

impl CubeArray {
    fn new(map: &Arc<MapVariable>, sel: &[Sel<'_>]) -> Result<Self, Error> {
        let axes = || map.time.iter().chain(&map.axes);
        if let Some(unknown) = sel.iter().find(|sel| axes().all(|axis| axis.name != sel.dimension))
        {
            let known = axes().map(|axis| &*axis.name).collect::<Vec<_>>().join(", ");
            let cause = format!(
                "there is no dimension \"{}\"; the variable has [{known}]",
                unknown.dimension
            );
            return Err(Error::parameter("sel", cause));
        }
        let (mut open, mut fixed) = (Vec::new(), Vec::new());
        for axis in axes() {
            let index = |sel: &Sel<'_>| {
                index_of(axis, sel.find(&[&axis.coordinate])?).ok_or_else(Error::task_failed)
            };
            let given = sel.iter().filter(|sel| sel.dimension == axis.name).map(index);
            let (mut indices, count) =
                (given.collect::<Result<Vec<_>, _>>()?, axis.coordinate.count());
            let is_left_open = indices.is_empty() && axis.position.is_some();
            if indices.is_empty() {
                let cause = format_args!("the dimension {} would give {count} bands", axis.name);
                map.variable.options.limits.max_bands().check(count as usize, cause)?;
                indices.extend(0..count);
            }
            if is_left_open || indices.len() > 1 {
                open.push((axis.clone(), indices));
            } else {
                fixed.push((axis.clone(), indices[0]));
            }
        }
        open.sort_by_key(|(_, indices)| indices.len());
        let longest = open.pop();
        for (axis, indices) in open {
            if indices.len() > 1 {
                let cause = format!(
                    "only one dimension may have several values; choose one of {}",
                    axis.name
                );
                return Err(Error::parameter("sel", cause));
            }
            fixed.push((axis, indices[0]));
        }
        Ok(Self { map: Arc::clone(map), open: longest, fixed })
    }
}
