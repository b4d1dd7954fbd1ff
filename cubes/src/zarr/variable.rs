//! An array's metadata as a variable, with the attributes that xarray would give it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tilery_decode::{DecodeError, Nodata};

use super::chunks::{Keys, Shards, ZarrChunks};
use super::codecs::{Encoding, named};
use super::element::{Element, fill_value, utf32};
use super::json::{self, sizes};
use super::{Context, Node, prefix_of};
use crate::array::{Array, MAX_DIMENSIONS};
use crate::memory::{MAX_TEXT_BYTES, Strings, text_of};
use crate::pipeline::Pipeline;
use crate::{Attribute, Chunks, DataType, Dimension, Variable};

/// The name of the variable of a store that is one array.
const ROOT_NAME: &str = "data";

impl Context<'_> {
    pub(super) fn variable(
        &self,
        Node { path, metadata, attributes }: Node,
    ) -> Result<Variable, DecodeError> {
        let shape = sizes(&metadata["shape"]).filter(|shape| shape.len() <= MAX_DIMENSIONS);
        let invalid = || DecodeError::Damaged(format!("array \"{path}\" has no valid shape"));
        let (shape, mut attributes) = (shape.ok_or_else(invalid)?, json::attributes(attributes));
        let names = match attributes.remove("_ARRAY_DIMENSIONS") {
            Some(Attribute::Json(names)) if metadata["dimension_names"].is_null() => names,
            _ => metadata["dimension_names"].clone(),
        };
        let dimension = |(index, &len): (usize, _)| Dimension {
            name: names[index]
                .as_str()
                .and_then(|name| name.rsplit('/').next())
                .unwrap_or_default()
                .into(),
            len,
        };
        let mut variable = Variable {
            path: if path.is_empty() { ROOT_NAME.into() } else { path.clone() },
            dimensions: shape.iter().enumerate().map(dimension).collect(),
            data_type: DataType::Text,
            attributes,
            fill: Nodata::Integer(0),
            chunk_shape: vec![1; shape.len()],
            chunks: Strings::none(),
            source: Arc::clone(self.source),
            options: self.options.clone(),
        };
        match self.chunks(&path, &metadata, shape.len()) {
            Ok((element, chunk_shape, chunks)) => {
                variable.chunk_shape = chunk_shape;
                set_values(&mut variable, &metadata, &element, Arc::new(chunks));
            }
            Err(cause) => variable.data_type = DataType::Unsupported(cause),
        }
        Ok(variable)
    }

    /// The type, the shape of a chunk, and the chunks. The error describes what is not read.
    fn chunks(
        &self,
        path: &str,
        array: &Value,
        rank: usize,
    ) -> Result<(Element, Vec<u64>, ZarrChunks), String> {
        let unknown = |key: &str| format!("the {key} {}", array[key]);
        let (encoding, element, chunk_shape, separator, has_marker);
        if array["zarr_format"] == 3 {
            if array["storage_transformers"].as_array().is_some_and(|list| !list.is_empty()) {
                return Err("storage transformers".into());
            }
            encoding = Encoding::of_version_3(&array["codecs"], rank)?;
            element = Element::of_version_3(&array["data_type"], encoding.is_big_endian)
                .ok_or_else(|| unknown("data_type"))?;
            let grid = named(&array["chunk_grid"]).filter(|(name, _)| *name == "regular");
            chunk_shape = grid.and_then(|(_, grid)| sizes(&grid["chunk_shape"]));
            let keys = named(&array["chunk_key_encoding"])
                .filter(|(name, _)| matches!(*name, "default" | "v2"));
            let (name, settings) = keys.ok_or_else(|| unknown("chunk_key_encoding"))?;
            (separator, has_marker) = (&settings["separator"], name == "default");
        } else {
            encoding = Encoding::of_version_2(array, rank)?;
            element = array["dtype"]
                .as_str()
                .and_then(Element::of_numpy)
                .ok_or_else(|| unknown("dtype"))?;
            (chunk_shape, separator, has_marker) =
                (sizes(&array["chunks"]), &array["dimension_separator"], false);
        }
        let chunk_shape = chunk_shape.filter(|shape| shape.len() == rank);
        let mut chunk_shape = chunk_shape.ok_or("no regular grid of chunks")?;
        let mut shards = None;
        if let Some(sharding) = encoding.sharding {
            let shard_shape = std::mem::replace(&mut chunk_shape, sharding.chunk_shape.clone());
            shards = Some(Arc::new(Shards::new(&shard_shape, sharding, &self.options.cache)?));
        }
        let is_nested = separator.as_str().map_or(has_marker, |separator| separator == "/");
        let chunks = ZarrChunks {
            store: Arc::clone(self.store),
            keys: Keys {
                prefix: prefix_of(path),
                separator: if is_nested { "/" } else { "." },
                has_marker,
            },
            pipeline: Pipeline::new(encoding.steps, element.number()),
            order: encoding.order,
            shards,
        };
        Ok((element, chunk_shape, chunks))
    }
}

/// Gives a variable its type, its fill value and its chunks.
fn set_values(variable: &mut Variable, array: &Value, element: &Element, chunks: Arc<ZarrChunks>) {
    let of_size = |size: usize| {
        let (shapes, chunks) =
            ((variable.shape(), variable.chunk_shape.clone()), chunks.clone() as Arc<dyn Chunks>);
        Array::new(&variable.path, shapes, vec![0; size], &chunks, &variable.source)
    };
    variable.chunks = match *element {
        Element::Bytes(len) => Strings::of_width(of_size(len), len, text_of),
        Element::Utf32(len, is_big_endian) => {
            Strings::of_width(of_size(len), len, move |bytes| utf32(bytes, is_big_endian))
        }
        Element::Text => {
            let array = of_size(size_of::<usize>());
            Strings::chunks(move || {
                read_strings(array.as_ref().map_err(Clone::clone)?, &chunks.pipeline)
            })
        }
        Element::Number(_) | Element::Time(..) => chunks,
    };
    let Some(number) = element.number() else { return };
    let (fill, attributes) = (fill_value(&array["fill_value"], number), &mut variable.attributes);
    (variable.data_type, variable.fill) =
        (DataType::Number(number.sample), fill.unwrap_or(variable.fill));
    let masked = if let Element::Time(_, units) = element {
        attributes.set("units", Attribute::Text(units.clone()));
        attributes.set("calendar", Attribute::Text("proleptic_gregorian".into()));
        None
    } else if array["zarr_format"] == 3 {
        // xarray writes a float as the Base64 of a double.
        attributes.text("_FillValue").and_then(|text| {
            let double = STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
            double.map(|bytes| Nodata::Float(f64::from_le_bytes(bytes))).or(text.parse().ok())
        })
    } else {
        // Neither value of a boolean is missing.
        fill.filter(|_| !array["fill_value"].is_boolean())
    };
    if let Some(value) = masked {
        attributes.set(
            "_FillValue",
            Attribute::Numbers { values: vec![value], sample: Some(number.sample) },
        );
    }
}

/// Reads strings of any length. A chunk holds their count, and then each one after its length.
fn read_strings(array: &Array, pipeline: &Pipeline) -> Result<Vec<String>, DecodeError> {
    // The array's elements are indices into this list, whose first string fills absent chunks.
    let (mut strings, mut room) = (vec![String::new()], MAX_TEXT_BYTES);
    let indices = array.read_with(array.everything(), |position, (_, stored)| {
        let bytes =
            pipeline.undo(stored, 0, room).map_err(|cause| array.damaged(position, &cause))?;
        room = room.saturating_sub(bytes.len());
        let (mut rest, mut indices) = (bytes.get(4..).unwrap_or_default(), Vec::new());
        while indices.len() < array.chunk_bytes {
            let string = rest
                .split_first_chunk()
                .and_then(|(len, after)| after.split_at_checked(u32::from_le_bytes(*len) as usize));
            let (string, after) =
                string.ok_or_else(|| array.damaged(position, "it has too few strings"))?;
            indices.extend(strings.len().to_le_bytes());
            strings.push(text_of(string));
            rest = after;
        }
        Ok(indices)
    })?;
    let take = |index: &[u8; 8]| std::mem::take(&mut strings[usize::from_le_bytes(*index)]);
    Ok(indices.as_chunks().0.iter().map(take).collect())
}
