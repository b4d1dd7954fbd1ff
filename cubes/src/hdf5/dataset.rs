//! A dataset as a variable, with the dimensions that its scales give it.

use std::collections::HashMap;
use std::sync::Arc;

use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::DataLayout;
use parking_lot::Mutex;
use tilery_decode::{DecodeError, Nodata};

use super::chunked::{Chunked, steps};
use super::values::Element;
use super::{File, visible};
use crate::array::{Array, MAX_DIMENSIONS};
use crate::contiguous::Contiguous;
use crate::cube::MetadataBudget;
use crate::library::guarded;
use crate::memory::Strings;
use crate::pipeline::Pipeline;
use crate::{Attributes, Chunks, CubeOptions, DataType, Dimension, StoredChunk, Variable};

/// The start of the `NAME` of a scale that only stands for a dimension.
const NO_VARIABLE: &str = "This is a netCDF dimension but not a netCDF variable";
/// The prefix of a variable that has a dimension's name, but is not its coordinate.
const NO_COORDINATE: &str = "_nc4_non_coord_";
const UNLIMITED: u64 = u64::MAX;

/// The shape of a dataset's chunks, and the chunks.
type Stored = (Vec<u64>, Arc<dyn Chunks>);

pub(super) struct Dataset {
    path: String,
    address: u64,
    shape: Vec<u64>,
    max_shape: Vec<u64>,
    /// The error describes what is not read.
    element: Result<Element, String>,
    attributes: Attributes,
    /// The address of each dimension's scale.
    scales: Vec<Option<u64>>,
    fill: Vec<u8>,
    layout: DataLayout,
    filters: Vec<FilterDescription>,
}

/// The dimensions of a file.
pub(super) struct Scales {
    /// Each dimension, by the address of its dimension scale.
    dimensions: HashMap<u64, Dimension>,
    /// The address of each dimension scale, by the dimension's NetCDF id.
    addresses: HashMap<u64, u64>,
}

impl Scales {
    pub(super) fn new(
        datasets: &[Dataset],
        budget: &mut MetadataBudget,
    ) -> Result<Self, DecodeError> {
        let mut scales = Self { dimensions: HashMap::new(), addresses: HashMap::new() };
        for scale in datasets.iter().filter(|dataset| dataset.is_scale()) {
            let name = scale.path.rsplit('/').next().unwrap_or_default().to_owned();
            scales.dimensions.entry(scale.address).or_insert(Dimension { name, len: 0 });
            let number = scale.attributes.number("_Netcdf4Dimid");
            scales.addresses.extend(number.map(|number| (number as u64, scale.address)));
        }
        // An unlimited dimension is as long as the longest of its variables.
        for dataset in datasets {
            for (index, &len) in dataset.shape.iter().enumerate() {
                let address = scales.address(dataset, index);
                if let Some(dimension) =
                    address.and_then(|address| scales.dimensions.get_mut(&address))
                {
                    budget.spend(dimension.name.len() as u64)?;
                    dimension.len = dimension.len.max(len);
                }
            }
        }
        Ok(scales)
    }

    fn address(&self, dataset: &Dataset, index: usize) -> Option<u64> {
        // A scale can have no scales itself, so NetCDF numbers the dimensions of one that has several.
        let by_number = || {
            let number = *dataset.attributes.numbers("_Netcdf4Coordinates")?.get(index)?;
            self.addresses.get(&(number as u64)).copied()
        };
        let own = (index == 0 && dataset.is_scale()).then_some(dataset.address);
        dataset.scales.get(index).copied().flatten().or(own).or_else(by_number)
    }

    fn dimension(&self, dataset: &Dataset, index: usize) -> Dimension {
        let scale = self.address(dataset, index).and_then(|address| self.dimensions.get(&address));
        let (len, name) = (dataset.shape[index], scale.map(|scale| scale.name.clone()));
        let longest =
            scale.filter(|_| dataset.max_shape[index] == UNLIMITED).map(|scale| scale.len);
        Dimension { name: name.unwrap_or_default(), len: longest.unwrap_or(len) }
    }
}

impl Dataset {
    pub(super) fn read(
        file: &File,
        group: &str,
        dataset: &hdf5_reader::Dataset,
        budget: &mut MetadataBudget,
    ) -> Result<Self, DecodeError> {
        let name = dataset.name().rsplit('/').next().unwrap_or_default();
        let path = budget.add_path(group, name.strip_prefix(NO_COORDINATE).unwrap_or(name))?;
        let (header, raw) = guarded(|| {
            Ok((file.library.get_or_parse_header(dataset.address())?, dataset.raw_attributes()?))
        })?;
        let (mut element, mut layout, mut filters) =
            (Element::of(dataset.dtype()), None, Vec::new());
        for message in &header.messages {
            match message {
                HdfMessage::DataLayout(message) => layout = Some(message.layout.clone()),
                HdfMessage::FilterPipeline(message) => filters.clone_from(&message.filters),
                HdfMessage::ExternalFiles(_) => element = Err("its values in other files".into()),
                _ => {}
            }
        }
        let (shape, max_shape) = (dataset.shape(), dataset.max_dims().unwrap_or(dataset.shape()));
        let is_valid = shape.len() <= MAX_DIMENSIONS && shape.len() == max_shape.len();
        let invalid = || DecodeError::Damaged(format!("dataset \"{path}\" has no valid layout"));
        Ok(Self {
            layout: layout.filter(|_| is_valid).ok_or_else(invalid)?,
            address: dataset.address(),
            shape: shape.to_vec(),
            max_shape: max_shape.to_vec(),
            attributes: file.attributes(&raw, budget)?,
            scales: file.scales(&raw, budget)?,
            fill: dataset.fill_value().and_then(|fill| fill.value.clone()).unwrap_or_default(),
            path,
            element,
            filters,
        })
    }

    fn is_scale(&self) -> bool {
        self.attributes.text("CLASS") == Some("DIMENSION_SCALE")
    }

    pub(super) fn is_variable(&self) -> bool {
        !self.attributes.text("NAME").is_some_and(|name| name.starts_with(NO_VARIABLE))
    }

    /// The chunks, or else a description of what is not read.
    fn chunks(
        &self,
        file: &Arc<File>,
        element: Element,
    ) -> Result<Result<Stored, String>, DecodeError> {
        let (element_bytes, number) = (file.bytes_of(element), element.number());
        let contiguous =
            |start| Contiguous::new(start, self.shape.clone(), (element_bytes, number), None);
        let stored = match &self.layout {
            DataLayout::Compact { data } => contiguous(StoredChunk::in_memory(data.clone())),
            &DataLayout::Contiguous { address, .. } if file.is_undefined(address) => {
                return Ok(Ok((contiguous(file.range(0, 0)).chunk_shape, Strings::none())));
            }
            &DataLayout::Contiguous { address, .. } => contiguous(file.range(address, 0)),
            DataLayout::Chunked { address, dims, chunk_indexing, .. } => {
                // A further size, if there is one, is the element's.
                let chunk_shape: Vec<_> = dims.iter().copied().take(self.shape.len()).collect();
                let sides = chunk_shape.iter().map(|&side| side.into()).collect();
                return Ok(steps(&self.filters, element_bytes).map(|steps| {
                    let chunked = Chunked {
                        file: Arc::clone(file),
                        address: *address,
                        indexing: chunk_indexing.clone(),
                        shape: self.shape.clone(),
                        max_shape: self.max_shape.clone(),
                        chunk_shape,
                        element_bytes,
                        pipeline: Pipeline::new(steps, number),
                        entries: Mutex::default(),
                    };
                    (sides, Arc::new(chunked) as Arc<dyn Chunks>)
                }));
            }
        };
        stored.check_end(&self.path)?;
        Ok(Ok((stored.chunk_shape.clone(), Arc::new(stored))))
    }

    pub(super) fn into_variable(
        self,
        file: &Arc<File>,
        scales: &Scales,
        options: &CubeOptions,
    ) -> Result<Variable, DecodeError> {
        let dimensions =
            (0..self.shape.len()).map(|index| scales.dimension(&self, index)).collect();
        let stored = match &self.element {
            Ok(element) => self.chunks(file, *element)?.map(|chunks| (*element, chunks)),
            Err(cause) => Err(cause.clone()),
        };
        let mut variable = Variable {
            path: self.path,
            dimensions,
            data_type: DataType::Text,
            attributes: visible(self.attributes),
            fill: Nodata::Integer(0),
            chunk_shape: vec![1; self.shape.len()],
            chunks: Strings::none(),
            source: Arc::clone(&file.source),
            options: options.clone(),
        };
        match stored {
            Err(cause) => variable.data_type = DataType::Unsupported(cause),
            Ok((Element::Number(number), chunks)) => {
                variable.data_type = DataType::Number(number.sample);
                variable.fill = number.read(&self.fill).next().unwrap_or(variable.fill);
                (variable.chunk_shape, variable.chunks) = chunks;
            }
            Ok((text, (chunk_shape, chunks))) => {
                let (file, shapes) = (Arc::clone(file), (variable.shape(), chunk_shape));
                let blank = vec![0; file.bytes_of(text)];
                let array = Array::new(&variable.path, shapes, blank, &chunks, &file.source);
                variable.chunks = match text {
                    // As in classic NetCDF, the last dimension of characters runs along each string.
                    Element::FixedText(1, _) => {
                        let last = variable.chunk_shape.pop().and(variable.dimensions.pop());
                        let width = last.map_or(1, |last| last.len as usize);
                        Strings::of_width(array, width, crate::memory::text_of)
                    }
                    _ => Strings::chunks(move || {
                        let array = array.as_ref().map_err(Clone::clone)?;
                        let stored = array.read(array.everything())?;
                        file.strings(text, &stored, &mut MetadataBudget::default())
                    }),
                };
            }
        }
        Ok(variable)
    }
}
