//! What clients are told about a cube: its variables, its dimensions and its times.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use tilery_cubes::{Axis, Label};

use super::summary::MAX_DATES;
use crate::metadata::{Details, DimensionDetails, SampleDetails, VariableDetails};
use crate::source::{CubeSource, CubeVariable, RasterSource};

pub(super) fn cube_details(
    rasters: &RasterSource,
    cube: &CubeSource,
    samples: SampleDetails,
) -> Details {
    let first = &cube.variables[0];
    let dated =
        cube.variables.iter().find(|variable| variable.times().next().is_some()).unwrap_or(first);
    let described = |variable: &CubeVariable| {
        let map = variable.map();
        let time = time_name(variable).into_iter();
        VariableDetails {
            name: map.name.clone(),
            title: if map.title.is_empty() { &map.name } else { &map.title }.clone(),
            units: Some(map.units.clone()).filter(|units| !units.is_empty()),
            dimensions: time
                .chain(listed_axes(variable).map(|axis| &*axis.name))
                .map(str::to_owned)
                .collect(),
            datetimes: (!variable.has_times_of(dated)).then(|| datetimes(variable)),
        }
    };
    let (width, height) = rasters.placement().size();
    let ends = dated.times().next().zip(dated.times().next_back());
    Details::Cube {
        format: cube.files[0].format.driver,
        width,
        height,
        file_count: cube.files.len(),
        variables: cube.variables.iter().map(described).collect(),
        dimensions: dimensions(cube),
        datetimes: datetimes(dated),
        interval: ends.map(|ends| <[_; 2]>::from(ends).map(|time| time.to_string())),
        skipped: rasters.skipped.clone(),
        samples,
    }
}

/// The name of a variable's time, which files that are dated by their names do not give.
fn time_name(variable: &CubeVariable) -> Option<&str> {
    variable.times().next()?;
    Some(variable.map().time.as_ref().map_or("time", |time| &time.name))
}

/// A variable's other dimensions, and the scalar coordinates in which its files differ.
fn listed_axes(variable: &CubeVariable) -> impl Iterator<Item = &Axis> {
    let axes = variable.map().axes.iter();
    axes.filter(|axis| axis.position.is_some() || variable.varies_in(&axis.name))
}

fn datetimes(variable: &CubeVariable) -> Vec<String> {
    let is_listed = variable.times().nth(MAX_DATES).is_none();
    variable.times().take_while(|_| is_listed).map(|time| time.to_string()).collect()
}

/// Each dimension, with the values that it has in any variable and any file.
fn dimensions(cube: &CubeSource) -> IndexMap<String, DimensionDetails> {
    let mut all = IndexMap::<String, DimensionDetails>::new();
    for (variable, name) in cube.variables.iter().filter_map(|it| Some((it, time_name(it)?))) {
        let times = variable.times().take(MAX_DATES).map(|time| time.to_string().into());
        all.entry(name.into())
            .or_insert_with(|| DimensionDetails { values: times.collect(), units: None });
    }
    let (mut coordinates, mut labels) = (HashSet::new(), HashSet::new());
    let axes = cube.variables.iter().flat_map(|variable| {
        let listed: Vec<_> = listed_axes(variable).map(|axis| &axis.name).collect();
        let all = variable.parts.iter().flat_map(|part| &part.map.axes);
        all.filter(move |axis| listed.contains(&&axis.name))
    });
    for Axis { name, coordinate, .. } in axes {
        if !coordinates.insert(Arc::as_ptr(coordinate)) {
            continue;
        }
        let dimension = all.entry(name.clone()).or_default();
        dimension.units = Some(coordinate.units.clone()).filter(|units| !units.is_empty());
        for label in (0..coordinate.count()).take(MAX_DATES).map(|index| coordinate.label(index)) {
            if dimension.values.len() < MAX_DATES && labels.insert((name, label.to_string())) {
                dimension.values.push(json(label));
            }
        }
    }
    all
}

fn json(label: Label<'_>) -> Value {
    match label {
        Label::Number(number) if number == number as i64 as f64 => (number as i64).into(),
        Label::Number(number) => number.into(),
        other => other.to_string().into(),
    }
}
