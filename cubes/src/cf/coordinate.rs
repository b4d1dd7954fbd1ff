//! The values along a variable's other dimensions: times, levels, members and labels.

use std::collections::HashMap;
use std::sync::Arc;

use tilery_decode::{DecodeError, SampleType};

use super::calendar::{TimeUnits, Timestamp};
use super::encoding::{Encoding, read_physical};
use super::lookup::Lookup;
use crate::{DataType, Variable};

/// The value at one index of a dimension.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label<'a> {
    /// A number, or the index itself if the dimension has no coordinate.
    Number(f64),
    /// A name.
    Text(&'a str),
    /// A date and time.
    Time(Timestamp),
}

impl std::fmt::Display for Label<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
            Self::Time(time) => time.fmt(formatter),
        }
    }
}

#[derive(Debug)]
enum Values {
    Indices(u64),
    Numbers(Vec<f64>),
    Texts(Vec<String>),
    Times(Vec<Option<Timestamp>>),
}

/// The values along one dimension.
#[derive(Debug)]
pub struct Coordinate {
    /// The units of numbers; empty if there are none.
    pub units: String,
    /// Whether numbers are stored as floats, or scaled.
    pub is_float: bool,
    values: Values,
}

impl Coordinate {
    /// Reads a variable as a coordinate. May wait on the network.
    pub fn read(variable: &Variable) -> Result<Self, DecodeError> {
        let mut units = variable.attributes.text("units").unwrap_or_default().trim().to_owned();
        let mut values = if variable.data_type == DataType::Text {
            Values::Texts(variable.read_strings()?.iter().map(|text| text.trim().into()).collect())
        } else {
            Values::Numbers(read_physical(variable)?)
        };
        let times: Vec<_> = match (&values, time_units(variable)) {
            (Values::Numbers(all), Some(units)) => {
                all.iter().map(|&at| units.timestamp(at)).collect()
            }
            (Values::Texts(all), _) if is_text_time(variable) => {
                all.iter().map(|text| Timestamp::parse(text)).collect()
            }
            _ => Vec::new(),
        };
        if times.iter().any(Option::is_some) {
            (values, units) = (Values::Times(times), String::new());
        } else if let Values::Numbers(all) = &mut values
            && variable.sample() == Some(SampleType::F32)
        {
            // A depth of 0.1 is shown and asked for as such, and not as 0.10000000149.
            let shortest = |value: f64| (value as f32).to_string().parse().unwrap_or(value);
            all.iter_mut().for_each(|value| *value = shortest(*value));
        }
        let is_float =
            Encoding::of(variable).is_some_and(|it| it.sample.is_float() || it.is_packed());
        Ok(Self { units, is_float, values })
    }

    /// How many values there are.
    pub fn count(&self) -> u64 {
        match &self.values {
            Values::Indices(count) => *count,
            Values::Numbers(all) => all.len() as u64,
            Values::Texts(all) => all.len() as u64,
            Values::Times(all) => all.len() as u64,
        }
    }

    /// Whether the dimension has no coordinate, so that its values are its indices.
    pub fn is_indices(&self) -> bool {
        matches!(self.values, Values::Indices(_))
    }

    /// Whether the values are times or lengths of time.
    pub fn is_temporal(&self) -> bool {
        !self.times().is_empty()
            || TimeUnits::parse(&format!("{} since 2000-01-01", self.units), None).is_some()
    }

    /// The value at an index below [`Self::count`]. A missing one is NaN.
    pub fn label(&self, index: u64) -> Label<'_> {
        match &self.values {
            Values::Indices(_) => Label::Number(index as f64),
            Values::Numbers(all) => Label::Number(all[index as usize]),
            Values::Texts(all) => Label::Text(&all[index as usize]),
            Values::Times(all) => all[index as usize].map_or(Label::Number(f64::NAN), Label::Time),
        }
    }

    /// The time at each index, unless it is missing. Empty if the values are not times.
    pub fn times(&self) -> &[Option<Timestamp>] {
        if let Values::Times(all) = &self.values { all } else { &[] }
    }
}

/// One of a variable's dimensions, other than the two of its map.
#[derive(Clone, Debug)]
pub struct Axis {
    /// The dimension's name.
    pub name: String,
    /// The dimension's position among the variable's. `None` for a scalar coordinate.
    pub position: Option<usize>,
    /// The values. Variables that share a dimension share these.
    pub coordinate: Arc<Coordinate>,
}

fn time_units(variable: &Variable) -> Option<TimeUnits> {
    TimeUnits::parse(variable.attributes.text("units")?, variable.attributes.text("calendar"))
}

fn is_text_time(variable: &Variable) -> bool {
    variable.data_type == DataType::Text
        && ["time", "times"].iter().any(|name| variable.name().eq_ignore_ascii_case(name))
}

/// Whether a variable is one number that gives a level, or a member of an ensemble.
fn is_scalar_level(variable: &Variable) -> bool {
    const NAMES: [&str; 8] =
        ["level", "lev", "plev", "pressure_level", "depth", "height", "number", "realization"];
    let text = |name| variable.attributes.text(name);
    variable.dimensions.is_empty()
        && variable.sample().is_some()
        && (text("axis") == Some("Z")
            || text("positive").is_some()
            || NAMES.contains(&variable.name()))
}

/// The coordinates that have been read, by their paths.
#[derive(Default)]
pub(super) struct Coordinates(HashMap<String, Arc<Coordinate>>);

impl Coordinates {
    fn read(&mut self, variable: &Variable) -> Result<Arc<Coordinate>, DecodeError> {
        if !self.0.contains_key(&variable.path) {
            self.0.insert(variable.path.clone(), Arc::new(Coordinate::read(variable)?));
        }
        Ok(Arc::clone(&self.0[&variable.path]))
    }

    /// A variable's time, and its dimensions that are neither that nor among `horizontal`.
    pub(super) fn axes_of(
        &mut self,
        lookup: &Lookup<'_>,
        variable: &Variable,
        horizontal: [usize; 2],
    ) -> Result<(Option<Axis>, Vec<Axis>), DecodeError> {
        // GRIB's variables may each have their own levels, which still go by one name.
        let name_of = |position: usize| {
            let coordinate = lookup.coordinate_of(variable, position);
            let shared = coordinate.and_then(|found| found.attributes.text("dimension_name"));
            match shared.unwrap_or(&variable.dimensions[position].name) {
                "" => format!("dim_{position}"),
                name => name.to_owned(),
            }
        };
        let mut time = None;
        if let Some((found, position)) = find_time(lookup, variable, horizontal) {
            let name = position.map_or_else(|| found.name().into(), name_of);
            let coordinate = self.read(found)?;
            time = (!coordinate.times().is_empty()).then_some(Axis { name, position, coordinate });
        }
        let (mut others, of_time) = (Vec::new(), time.as_ref().and_then(|time| time.position));
        for (position, dimension) in variable.dimensions.iter().enumerate() {
            if horizontal.contains(&position) || of_time == Some(position) {
                continue;
            }
            let is_read =
                |found: &&Arc<Variable>| !matches!(found.data_type, DataType::Unsupported(_));
            let coordinate = match lookup.coordinate_of(variable, position).filter(is_read) {
                Some(found) => self.read(found)?,
                None => Arc::new(Coordinate {
                    units: String::new(),
                    is_float: false,
                    values: Values::Indices(dimension.len),
                }),
            };
            others.push(Axis { name: name_of(position), position: Some(position), coordinate });
        }
        // Files that each hold one level are told apart by it.
        for found in lookup.named_by(variable, "coordinates") {
            if is_scalar_level(found) && others.iter().all(|axis| axis.name != found.name()) {
                let (name, coordinate) = (found.name().into(), self.read(found)?);
                others.push(Axis { name, position: None, coordinate });
            }
        }
        Ok((time, others))
    }
}

/// A variable's time coordinate, and the dimension along which that runs. A forecast's valid time is
/// preferred to the time of its run.
fn find_time<'a>(
    lookup: &Lookup<'a>,
    variable: &Variable,
    horizontal: [usize; 2],
) -> Option<(&'a Arc<Variable>, Option<usize>)> {
    let own = (0..variable.dimensions.len())
        .filter_map(|at| Some((lookup.coordinate_of(variable, at)?, Some(at))));
    let usual = ["valid_time", "time", "Times"].map(|name| lookup.resolve(variable, name));
    let others =
        lookup.named_by(variable, "coordinates").into_iter().chain(usual.into_iter().flatten());
    let with_position = |found: &'a Arc<Variable>| {
        let position =
            |of_time| variable.dimensions.iter().position(|dimension| dimension == of_time);
        let mut long = found.dimensions.iter().filter(|dimension| dimension.len != 1);
        match (long.next(), long.next()) {
            (None, _) => Some((found, found.dimensions.first().and_then(position))),
            (Some(only), None) if !only.name.is_empty() => Some((found, Some(position(only)?))),
            _ => None,
        }
    };
    let rank = |(found, position): &(&Arc<Variable>, Option<usize>)| {
        let is_of_run = found.attributes.text("standard_name") == Some("forecast_reference_time")
            || ["reftime", "reference_time", "init_time"].contains(&found.name());
        (is_of_run, position.is_none_or(|at| variable.dimensions[at].len == 1))
    };
    own.chain(others.filter_map(with_position))
        .filter(|(found, _)| {
            (found.sample().is_some() && time_units(found).is_some()) || is_text_time(found)
        })
        .filter(|(_, position)| position.is_none_or(|at| !horizontal.contains(&at)))
        .min_by_key(rank)
}
