//! Chooses and orders a mosaic's scenes, by `datetime`, `filter` and `sortby`.

use std::cmp::Ordering;
use std::sync::Arc;

use tilery_render::Filter;
use tilery_vector::{Column, Field, FieldType, Texts, Value};

use super::RasterSource;
use super::scene::Scene;
use crate::Error;
use crate::params::{FOR_SCENES, Parameters};
use crate::period::Period;

/// The properties that every scene has, whatever its catalog lists.
const BUILT_IN: [&str; 2] = ["datetime", "id"];
/// A message lists at most this many properties.
const MAX_LISTED: usize = 40;

/// The period that a `datetime` parameter spells.
pub(crate) fn parse_datetime(text: &str) -> Result<Period, Error> {
    Period::parse_range(text).ok_or_else(|| {
        let forms =
            "2021, 2021-07, 2021-07-04, 2021-07-04T10:30:00Z, or START/END with .. for an open end";
        Error::parameter("datetime", format_args!("\"{text}\" is not like {forms}"))
    })
}

impl RasterSource {
    /// Whether a parameter that picks scenes applies to the source, or else why not.
    pub(crate) fn check_picking(&self, name: &str) -> Result<(), Error> {
        match name {
            "variable" | "sel" if self.is_cube() => Ok(()),
            "variable" | "sel" => Err(Error::parameter(
                name,
                "it is for NetCDF, Zarr and GRIB cubes; choose a raster's bands with \"bidx\"",
            )),
            "filter" | "sortby" if self.is_mosaic && !self.model.fields.is_empty() => Ok(()),
            "filter" => Err(Error::parameter(
                name,
                "it is for vector layers and for mosaics of items that have properties; \
                 to hide a raster's pixels, use mask",
            )),
            _ => self.check_dates(name),
        }
    }

    /// The indices of the scenes that `datetime` and `filter` pick, in the order of `sortby`. `None`
    /// if none of them is given.
    pub(crate) fn pick(&self, parameters: &Parameters) -> Result<Option<Vec<usize>>, Error> {
        if !parameters.has_any(FOR_SCENES) {
            return Ok(None);
        }
        let mut given = FOR_SCENES.iter().filter(|name| parameters.one(name).is_some());
        given.try_for_each(|name| self.check_picking(name))?;
        let mut picked: Vec<_> = (0..self.scenes.len()).collect();
        if let Some(text) = parameters.one("datetime") {
            let range = parse_datetime(text)?;
            let periods = self.scenes.iter().filter_map(|scene| scene.period);
            let matches = |period: Period| period.distance(range) == 0;
            picked.retain(|&index| self.scenes[index].period.is_some_and(matches));
            if picked.is_empty()
                && !self.is_search()
                && let Some(nearest) = periods.min_by_key(|period| period.distance(range))
            {
                return Err(Error::NotFound(format!(
                    "datetime: no scene matches {text}; the nearest is of {}",
                    nearest.name()
                )));
            }
        }
        if let Some(text) = parameters.one("filter") {
            let mut passes = self.passing(text, &picked)?.into_iter();
            picked.retain(|_| passes.next() == Some(true));
        }
        // Sorting is stable, so the least significant key goes first.
        for key in parameters.one("sortby").into_iter().flat_map(|keys| keys.rsplit(',')) {
            self.sort(key.trim(), &mut picked)?;
        }
        Ok(Some(picked))
    }

    /// The source with only the scenes that the parameters pick.
    pub(crate) fn narrowed(self: &Arc<Self>, parameters: &Parameters) -> Result<Arc<Self>, Error> {
        if let Some(cube) = self.cube() {
            return self.cube_steps(cube, parameters, false);
        }
        Ok(match (self.pick(parameters)?, &self.search) {
            (None, _) => Arc::clone(self),
            (Some(_), Some(search)) => {
                self.searching_with(search, parameters.clone().only(FOR_SCENES))
            }
            (Some(picked), None) => self.subset(&picked),
        })
    }

    /// The name and type of each property that a filter may use.
    fn schema(&self) -> Vec<(&str, FieldType)> {
        let listed = self.model.fields.iter().map(|(name, kind)| (&**name, *kind));
        let listed = listed.filter(|(name, _)| !BUILT_IN.contains(name));
        BUILT_IN.map(|name| (name, FieldType::Text)).into_iter().chain(listed).collect()
    }

    fn passing(&self, text: &str, scenes: &[usize]) -> Result<Vec<bool>, Error> {
        // One page of a search may have only integers in a property where another has fractions.
        let widened =
            |(name, kind)| (name, if kind == FieldType::Integer { FieldType::Real } else { kind });
        let schema: Vec<_> = self.schema().into_iter().map(widened).collect();
        let filter = Filter::parse(text, &schema, &self.model.limits)
            .map_err(|error| Error::parameter("filter", error))?;
        let spelled = text.to_lowercase();
        let field = |&(name, kind): &(&str, FieldType)| {
            // The column of a property that the filter does not name is never read.
            let rows = if spelled.contains(&name.to_lowercase()) { scenes } else { &[] };
            Field { name: name.into(), column: self.column(name, kind, rows) }
        };
        let fields: Vec<_> = schema.iter().map(field).collect();
        Ok(filter.evaluate(&Vec::from_iter(&fields), scenes.len()))
    }

    /// A property of some scenes. A value of another type than `kind` is null.
    fn column(&self, name: &str, kind: FieldType, scenes: &[usize]) -> Column {
        let scenes = scenes.iter().map(|&index| &*self.scenes[index]);
        let mut texts = Texts::default();
        match (name, kind) {
            ("id", _) => scenes.for_each(|scene| texts.push(Some(&scene.id))),
            ("datetime", _) => {
                scenes.for_each(|scene| texts.push(scene.period.map(Period::name).as_deref()));
            }
            (_, FieldType::Text) => {
                let text = |value| if let Value::Text(text) = value { Some(text) } else { None };
                scenes.for_each(|scene| texts.push(text(scene.property(name))));
            }
            (_, FieldType::Boolean) => {
                let flag = |value| if let Value::Boolean(flag) = value { Some(flag) } else { None };
                return Column::Boolean(scenes.map(|scene| flag(scene.property(name))).collect());
            }
            _ => return Column::Real(scenes.map(|scene| number(scene.property(name))).collect()),
        }
        Column::Text(texts)
    }

    /// Sorts by one key, such as `-datetime`. Scenes that lack the property go last.
    fn sort(&self, key: &str, picked: &mut [usize]) -> Result<(), Error> {
        let name = key.trim_start_matches(['+', '-']).trim_matches('`');
        let name = name.strip_prefix("properties.").unwrap_or(name);
        let direct = |order: Ordering| if key.starts_with('-') { order.reverse() } else { order };
        let scenes = &self.scenes;
        if name == "datetime" {
            self.check_dates("sortby")?;
            let start = |index: usize| scenes[index].period.map(|period| period.start);
            picked.sort_by(|&a, &b| direct(start(a).cmp(&start(b))));
        } else if name == "id" {
            let id = |index: usize| (scenes[index].position, &scenes[index].id);
            picked.sort_by(|&a, &b| direct(id(a).cmp(&id(b))));
        } else if self.model.fields.iter().any(|(field, _)| field == name) {
            let mut keyed: Vec<_> =
                picked.iter().map(|&index| (scenes[index].property(name), index)).collect();
            keyed.sort_by(|&(a, _), &(b, _)| match (a, b) {
                (Value::Null, _) | (_, Value::Null) => (a == Value::Null).cmp(&(b == Value::Null)),
                (Value::Text(a), Value::Text(b)) => direct(a.cmp(b)),
                _ => direct(number(a).total_cmp(&number(b))),
            });
            picked.iter_mut().zip(keyed).for_each(|(slot, (_, index))| *slot = index);
        } else {
            let known: Vec<_> =
                self.schema().iter().take(MAX_LISTED).map(|field| field.0).collect();
            return Err(Error::parameter(
                "sortby",
                format_args!(
                    "\"{key}\" is not one of {}, or such as -datetime for descending order",
                    known.join(", ")
                ),
            ));
        }
        Ok(())
    }
}

impl Scene {
    /// A property of the scene's item.
    fn property(&self, name: &str) -> Value<'_> {
        let Some((catalog, index)) = &self.item else { return Value::Null };
        let field = catalog.properties.iter().find(|field| field.name == name);
        field.map_or(Value::Null, |field| field.value(*index))
    }
}

/// A value as a number, or NaN.
fn number(value: Value<'_>) -> f64 {
    match value {
        Value::Boolean(flag) => flag.into(),
        Value::Integer(integer) => integer as f64,
        Value::Real(real) => real,
        Value::Null | Value::Text(_) => f64::NAN,
    }
}
