//! `/zarr`: a variable of a cube as a raster, and the documents about the cube.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tilery_cubes::{Attribute, Attributes, Axis, Coordinate, Cube, Label, Variable};
use tilery_decode::Nodata;
use tilery_engine::{CubeArray, Error, Ordered, blocking};
use utoipa::ToSchema;

use crate::params::{QueryParams, RequestError};
use crate::{Cog, Titiler};

/// The attributes that xarray applies and then hides.
const DECODED: [&str; 8] = [
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "_Unsigned",
    "coordinates",
    "grid_mapping",
    "bounds",
];

/// What a variable's description has that a file's lacks.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ArrayInfo {
    name: String,
    dimensions: Vec<String>,
    #[schema(value_type = Object)]
    attrs: Map<String, Value>,
    /// The time of each band, with `show_times`.
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<Vec<String>>,
}

/// One of the documents under `/zarr/dataset`.
#[derive(Clone, Copy, Debug)]
pub enum DatasetPart<'a> {
    /// The names of the variables.
    Keys,
    /// The length of each dimension.
    Dimensions,
    /// All variables and attributes, without values.
    Dict,
    /// The coordinate of this name, with its values.
    Coordinate(&'a str),
}

/// A label as `NumPy` prints it.
fn numpy_text(axis: &Axis, index: u64) -> String {
    match axis.coordinate.label(index) {
        Label::Time(time) => time.to_string().replace('Z', ".000000000"),
        Label::Number(number) if axis.coordinate.is_float => format!("{number:?}"),
        other => other.to_string(),
    }
}

/// The description of each band: its value of the open dimension, or else the first that was chosen.
pub(crate) fn band_descriptions(array: &CubeArray) -> Vec<String> {
    match (&array.open, array.fixed.first()) {
        (Some((axis, indices)), _) => {
            indices.iter().map(|&index| numpy_text(axis, index)).collect()
        }
        (None, Some((axis, index))) => vec![numpy_text(axis, *index)],
        (None, None) => vec![array.map.variable.name().into()],
    }
}

impl ArrayInfo {
    pub(crate) fn of(array: &CubeArray, shows_times: bool) -> Self {
        let open = array.open.as_ref().map(|(axis, _)| &*axis.name);
        Self {
            name: array.map.variable.name().into(),
            dimensions: open.into_iter().chain(["y", "x"]).map(str::to_owned).collect(),
            attrs: attrs(&array.map.variable.attributes),
            times: (shows_times && open == Some("time")).then(|| band_descriptions(array)),
        }
    }

    /// The valid range that the attributes state.
    pub(crate) fn valid_range(&self) -> Option<[f64; 2]> {
        let end = |name: &str, index: usize| {
            self.attrs.get(name).or_else(|| self.attrs.get("valid_range")?.get(index))?.as_f64()
        };
        Some([end("valid_min", 0)?, end("valid_max", 1)?])
    }
}

fn attrs(attributes: &Attributes) -> Map<String, Value> {
    let number = |number: &Nodata| match *number {
        Nodata::Integer(integer) if let Ok(integer) = i64::try_from(integer) => json!(integer),
        other => json!(other.to_f64()),
    };
    let is_time = attributes.text("units").is_some_and(|units| units.contains(" since "));
    let is_hidden =
        |name: &str| DECODED.contains(&name) || (is_time && matches!(name, "units" | "calendar"));
    let entry = |(name, attribute): &(String, Attribute)| {
        let value = match attribute {
            Attribute::Text(text) => json!(text),
            Attribute::Numbers { values, .. } if values.len() == 1 => number(&values[0]),
            Attribute::Numbers { values, .. } => values.iter().map(number).collect(),
            Attribute::Json(value) => value.clone(),
        };
        (name.clone(), value)
    };
    attributes.0.iter().filter(|(name, _)| !is_hidden(name)).map(entry).collect()
}

fn dims(variable: &Variable) -> Vec<&str> {
    variable.dimensions.iter().map(|dimension| &*dimension.name).collect()
}

fn group_of<'a>(params: &'a QueryParams<'_>) -> &'a str {
    params.last("group").map_or("", |param| param.text.trim_matches('/'))
}

impl Titiler {
    pub(crate) async fn open_array(&self, params: &QueryParams<'_>) -> Result<Cog, RequestError> {
        let (url, variable, group) =
            (params.url()?, params.required("variable")?, group_of(params));
        let sel: Vec<_> = params.all("sel").map(|param| param.text).collect();
        let array =
            self.engine.catalog().array_at(url, &format!("{group}/{variable}"), &sel).await?;
        Ok(Cog { array: Some(Arc::clone(&array)), ..Cog::of(Arc::clone(&array.layer))? })
    }

    /// A document about the cube's `group`.
    pub async fn dataset(
        &self,
        params: &QueryParams<'_>,
        part: DatasetPart<'_>,
    ) -> Result<Value, RequestError> {
        let (layer, group) =
            (self.engine.catalog().cube_at(params.url()?).await?, group_of(params));
        let (cube, maps) = layer.source.rasters().ok_or_else(Error::task_failed)?.cube_file()?;
        if cube.group(group).is_none() {
            return Err(Error::NotFound(format!("group: there is no \"{group}\"")).into());
        }
        let all = || cube.variables.iter().filter(|variable| variable.group() == group);
        let maps = maps.iter().map(|map| &map.variable).filter(|map| map.group() == group);
        let sizes = all().flat_map(|variable| &variable.dimensions).map(|it| (&it.name, it.len));
        let sizes: BTreeMap<_, _> = sizes.collect();
        Ok(match part {
            DatasetPart::Keys => maps.map(|map| map.name()).collect(),
            DatasetPart::Dimensions => json!(sizes),
            DatasetPart::Dict => {
                let coordinates = all().filter(|variable| dims(variable) == [variable.name()]);
                json!({
                    "coords": Ordered(coordinates.map(outline).collect()),
                    "attrs": cube.group(group).map(|group| attrs(&group.attributes)),
                    "dims": sizes,
                    "data_vars": Ordered(maps.map(outline).collect()),
                })
            }
            DatasetPart::Coordinate(name) => coordinate(cube, group, name).await?,
        })
    }
}

/// A variable's name, and its description without values.
fn outline(variable: &Arc<Variable>) -> (String, Value) {
    let shape: Vec<_> = variable.dimensions.iter().map(|dimension| dimension.len).collect();
    let dtype = variable.sample().map_or("object", |sample| sample.name());
    let attrs = attrs(&variable.attributes);
    (
        variable.name().into(),
        json!({"dims": dims(variable), "attrs": attrs, "dtype": dtype, "shape": shape}),
    )
}

async fn coordinate(cube: &Cube, group: &str, name: &str) -> Result<Value, Error> {
    let found = cube.variable(format!("{group}/{name}").trim_start_matches('/'));
    let variable = found.filter(|variable| variable.dimensions.len() == 1).cloned();
    let variable =
        variable.ok_or_else(|| Error::NotFound(format!("there is no coordinate \"{name}\"")))?;
    blocking(move || {
        let coordinate = Coordinate::read(&variable)?;
        let value = |index| match coordinate.label(index) {
            Label::Number(number) if coordinate.is_float => json!(number),
            Label::Number(number) => json!(number as i64),
            Label::Time(time) => json!(time.to_string().trim_end_matches('Z')),
            Label::Text(text) => json!(text),
        };
        let (data, attrs): (Vec<_>, _) =
            ((0..coordinate.count()).map(value).collect(), attrs(&variable.attributes));
        let mut own = json!({"dims": dims(&variable), "attrs": attrs, "data": data});
        (own["coords"], own["name"]) = (json!({variable.name(): own}), variable.name().into());
        Ok(own)
    })
    .await
}
