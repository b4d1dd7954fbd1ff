//! Presents series of fields as variables with CF coordinates and grid mappings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use tilery_decode::{Codec, DecodeError, Nodata, SampleType, Source};

use super::codec::Encoding;
use super::field::Derivation;
use super::grid::Grid;
use super::levels::PRESSURE_LEVELS;
use super::projection::Mapping;
use super::series::{Member, Names, Series};
use crate::{
    Attribute, Attributes, Chunks, CubeOptions, DataType, Dimension, StoredChunk, Variable,
};

const TIME_UNITS: &str = "seconds since 1970-01-01 00:00:00";

/// A dimension before it has a unique name: what `sel` calls it, its attributes and its values.
struct Coordinate<'a> {
    name: &'a str,
    attributes: Vec<(&'static str, &'a str)>,
    values: Vec<f64>,
}

/// Collects a file's variables. Those with equal coordinates share a dimension.
pub(super) struct Builder<'a> {
    source: &'a Arc<Source>,
    options: &'a CubeOptions,
    names: Names,
    dimensions: HashMap<(String, String, Vec<u64>), Dimension>,
    /// The two dimensions of each grid, and the name of its mapping.
    grids: HashMap<*const Grid, ([Dimension; 2], Option<String>)>,
    auxiliary: Vec<Arc<Variable>>,
}

impl<'a> Builder<'a> {
    /// The variables of all series in their order, and then their coordinates and grid mappings.
    pub(super) fn build(
        all: &[Series<'_>],
        source: &'a Arc<Source>,
        options: &'a CubeOptions,
    ) -> Vec<Arc<Variable>> {
        let (names, dimensions, grids, auxiliary) = Default::default();
        let mut builder = Self { source, options, names, dimensions, grids, auxiliary };
        all.iter().for_each(|series| drop(builder.names.unique(&series.name)));
        let variables: Vec<_> =
            all.iter().map(|series| Arc::new(builder.variable(series))).collect();
        [variables, builder.auxiliary].concat()
    }

    fn variable(&mut self, series: &Series<'_>) -> Variable {
        let (coordinates, mut fields) = arrange(series, self.source);
        let mut dimensions: Vec<_> =
            coordinates.into_iter().map(|one| self.dimension(one)).collect();
        let mut chunk_shape = vec![1; dimensions.len()];
        let (kind, naming) = (&series.kind, &series.kind.naming);
        let is_probability = matches!(kind.derivation, Some(Derivation::Probability(..)));
        let mut attributes = texts(&[
            ("long_name", &series.title),
            ("standard_name", if kind.derivation.is_some() { "" } else { naming.standard_name }),
            ("units", if is_probability { "%" } else { naming.units }),
            ("GRIB_shortName", naming.short_name),
            ("GRIB_typeOfLevel", &kind.level.name),
        ]);
        attributes.set("_FillValue", numbers(&[f64::NAN], SampleType::F32));
        let data_type = match &series.members[0].field.grid {
            Ok(grid) => {
                let (plane, mapping) = self.grid(grid);
                chunk_shape.extend(plane.iter().map(|dimension| dimension.len));
                dimensions.extend(plane);
                let mapping = mapping.unwrap_or_default();
                attributes
                    .0
                    .extend(texts(&[("grid_mapping", &mapping), ("GRIB_gridType", grid.kind)]).0);
                fields.grid = Some(Arc::clone(grid));
                DataType::Number(SampleType::F32)
            }
            Err(feature) => {
                // Two more dimensions mark the variable as a map, whose refusal users should see.
                dimensions.resize(dimensions.len() + 2, Dimension { name: String::new(), len: 1 });
                chunk_shape.resize(dimensions.len(), 1);
                DataType::Unsupported(format!("GRIB with {feature}"))
            }
        };
        Variable {
            path: series.name.clone(),
            dimensions,
            data_type,
            attributes,
            fill: Nodata::Float(f64::NAN),
            chunk_shape,
            chunks: Arc::new(fields),
            source: Arc::clone(self.source),
            options: self.options.clone(),
        }
    }

    fn dimension(&mut self, Coordinate { name, attributes, values }: Coordinate<'_>) -> Dimension {
        let bits = values.iter().map(|value| value.to_bits()).collect();
        let entry = self.dimensions.entry((name.into(), format!("{attributes:?}"), bits));
        let add = || {
            let dimension = Dimension { name: self.names.unique(name), len: values.len() as u64 };
            let mut attributes = texts(&attributes);
            attributes.set("dimension_name", Attribute::Text(name.into()));
            let (path, dimensions) = (&dimension.name, vec![dimension.clone()]);
            let (source, options) = (self.source, self.options);
            let variable =
                Variable::in_memory(path, dimensions, attributes, values, source, options);
            self.auxiliary.push(Arc::new(variable));
            dimension
        };
        entry.or_insert_with(add).clone()
    }

    /// The rows and columns of a grid, and the name of its mapping.
    fn grid(&mut self, grid: &Arc<Grid>) -> ([Dimension; 2], Option<String>) {
        if let Some(known) = self.grids.get(&Arc::as_ptr(grid)) {
            return known.clone();
        }
        let [y, x] = match &grid.mapping {
            None => [
                ["latitude", "latitude", "degrees_north"],
                ["longitude", "longitude", "degrees_east"],
            ],
            Some(mapping) if mapping.is_rotated() => {
                [["rlat", "grid_latitude", "degrees"], ["rlon", "grid_longitude", "degrees"]]
            }
            Some(_) => {
                [["y", "projection_y_coordinate", "m"], ["x", "projection_x_coordinate", "m"]]
            }
        };
        let axes = [(y, grid.y.values(grid.layout.height)), (x, grid.x.values(grid.layout.width))];
        let plane = axes.map(|([name, standard_name, units], values)| {
            let attributes = vec![("standard_name", standard_name), ("units", units)];
            self.dimension(Coordinate { name, attributes, values })
        });
        let mapping = grid.mapping.as_ref().map(|mapping| self.mapping(mapping));
        self.grids.entry(Arc::as_ptr(grid)).or_insert((plane, mapping)).clone()
    }

    fn mapping(&mut self, mapping: &Mapping) -> String {
        let (path, mut attributes) =
            (self.names.unique("crs"), texts(&[("grid_mapping_name", mapping.name)]));
        for (name, values) in &mapping.parameters {
            attributes.set(name, numbers(values, SampleType::F64));
        }
        let variable = Variable::in_memory(
            &path,
            Vec::new(),
            attributes,
            vec![0.0],
            self.source,
            self.options,
        );
        self.auxiliary.push(Arc::new(variable));
        path
    }
}

/// The attributes among these that are not empty.
fn texts(pairs: &[(&str, &str)]) -> Attributes {
    let given = pairs.iter().filter(|(_, text)| !text.is_empty());
    Attributes(given.map(|&(name, text)| (name.into(), Attribute::Text(text.into()))).collect())
}

fn numbers(values: &[f64], sample: SampleType) -> Attribute {
    let values = values.iter().copied().map(Nodata::Float).collect();
    Attribute::Numbers { values, sample: Some(sample) }
}

/// Finds the dimensions in which a series' fields differ, and each field's position in them.
fn arrange<'a>(series: &'a Series<'_>, source: &Arc<Source>) -> (Vec<Coordinate<'a>>, Fields) {
    // A field that is in the file twice counts once.
    let mut digests = HashSet::new();
    let is_new = |member: &&Member<'_>| digests.insert(member.field.product.digest);
    let members: Vec<_> = series.members.iter().filter(is_new).collect();
    let column = |value: &dyn Fn(&Member<'_>) -> f64| -> Vec<f64> {
        members.iter().map(|member| value(member)).collect()
    };
    let mut table = Table { coordinates: Vec::new(), positions: vec![Vec::new(); members.len()] };

    let times = column(&|member| member.field.product.valid_time as f64);
    table.add("time", &[("standard_name", "time"), ("units", TIME_UNITS)], &times, false);
    let numbers = column(&|member| member.field.product.member.unwrap_or(0).into());
    if distinct(&numbers).len() > 1 {
        table.add("number", &[("standard_name", "realization")], &numbers, false);
    }
    if members[0].field.product.percentile.is_some() {
        let percentiles = column(&|member| member.field.product.percentile.unwrap_or(0).into());
        table.add("percentile", &[("units", "%")], &percentiles, false);
    }
    let (kind, levels) = (&series.kind.level, level_values(&members));
    if let Some(units) = kind.units
        && (!series.kind.naming.has_level || distinct(&levels).len() > 1)
    {
        // As in cfgrib, the first level is the one nearest the ground.
        table.add(
            &kind.name,
            &[("units", units), ("axis", "Z")],
            &levels,
            kind.name == PRESSURE_LEVELS,
        );
    }
    // Runs that follow one another make one time axis. Those that overlap need a dimension.
    let runs = column(&|member| member.field.product.reference_time as f64);
    let mut first_runs = HashMap::new();
    let mut pairs = table.positions.iter().zip(&runs);
    if pairs.any(|(position, run)| *first_runs.entry(position).or_insert(run) != run) {
        let attributes = [("standard_name", "forecast_reference_time"), ("units", TIME_UNITS)];
        table.add("reference_time", &attributes, &runs, true);
    }
    // Fields that differ in something that is not read, such as a wavelength, are numbered.
    let mut counts = HashMap::new();
    let count = |position| *counts.entry(position).and_modify(|count| *count += 1.0).or_insert(0.0);
    let repeats: Vec<_> = table.positions.iter().map(count).collect();
    if repeats.contains(&1.0) {
        table.add("message", &[], &repeats, false);
    }

    let stored =
        members.iter().map(|Member { field, .. }| (field.stored.clone(), field.encoding.clone()));
    let fields = Fields {
        source: Arc::clone(source),
        grid: None,
        indices: table.positions.into_iter().zip(0..).collect(),
        stored: stored.collect(),
    };
    (table.coordinates, fields)
}

/// One number for each field's level. A layer has that of its first surface, as in ecCodes. If two
/// layers share that, all have those of their second surfaces, or else their middles.
fn level_values(members: &[&Member<'_>]) -> Vec<f64> {
    let layers: HashSet<_> = members.iter().map(|member| member.level.map(f64::to_bits)).collect();
    let surface =
        |index: usize| members.iter().map(|member| member.level[index]).collect::<Vec<_>>();
    let telling =
        [0, 1].map(surface).into_iter().find(|values| distinct(values).len() == layers.len());
    let middle = |member: &&Member<'_>| (member.level.iter().sum::<f64>() * 5e8).round() / 1e9;
    telling.unwrap_or_else(|| members.iter().map(middle).collect())
}

fn distinct(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.dedup();
    sorted
}

/// A series' dimensions so far, and the index of each field in each.
struct Table<'a> {
    coordinates: Vec<Coordinate<'a>>,
    positions: Vec<Vec<u64>>,
}

impl<'a> Table<'a> {
    /// Adds a dimension, given each field's value in it.
    fn add(
        &mut self,
        name: &'a str,
        attributes: &[(&'static str, &'a str)],
        column: &[f64],
        descends: bool,
    ) {
        let mut values = distinct(column);
        for (position, value) in self.positions.iter_mut().zip(column) {
            let index = values.partition_point(|other| other < value);
            position.push(if descends { values.len() - 1 - index } else { index } as u64);
        }
        if descends {
            values.reverse();
        }
        self.coordinates.push(Coordinate { name, attributes: attributes.to_vec(), values });
    }
}

/// The fields of a variable, each of which is one chunk. A chunk's variant is its index here.
#[derive(Debug)]
struct Fields {
    source: Arc<Source>,
    /// `None` if the fields are not read.
    grid: Option<Arc<Grid>>,
    /// By position in all dimensions but the grid's two. A file need not fill all positions.
    indices: HashMap<Vec<u64>, u32>,
    stored: Vec<(Range<u64>, Encoding)>,
}

impl Chunks for Fields {
    fn locate(&self, position: &[u64]) -> Result<Option<StoredChunk>, DecodeError> {
        let index = self.indices.get(&position[..position.len() - 2]);
        Ok(index.map(|&variant| StoredChunk {
            source: Arc::clone(&self.source),
            range: self.stored[variant as usize].0.clone(),
            variant,
        }))
    }

    fn decode(&self, chunk: &StoredChunk, stored: &[u8], out: &mut [u8]) -> Result<(), String> {
        let grid = self.grid.as_ref().ok_or("its grid is not read")?;
        let out = bytemuck::try_cast_slice_mut(out).map_err(|error| error.to_string())?;
        self.stored[chunk.variant as usize].1.decode(stored, &grid.layout, out)
    }

    fn compression(&self) -> Codec {
        Codec::Grib
    }
}
