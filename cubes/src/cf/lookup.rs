//! Finds the variables and attributes that another variable refers to.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tilery_decode::Nodata;

use super::role::Role;
use crate::{Attribute, Attributes, Cube, Variable};

/// At most this many variables of a group are considered as horizontal coordinates or grid mappings.
const MAX_CANDIDATES: usize = 256;

/// A cube's variables and groups, by their paths.
pub(super) struct Lookup<'a> {
    variables: HashMap<&'a str, &'a Arc<Variable>>,
    groups: HashMap<&'a str, &'a Attributes>,
    /// The attributes that a group's `multiscales` gives to each of its levels.
    levels: HashMap<String, Attributes>,
    /// Each group's horizontal coordinates.
    horizontal: HashMap<&'a str, Vec<(&'a Arc<Variable>, Role)>>,
    /// Each group's variables that describe a CRS.
    mappings: HashMap<&'a str, Vec<&'a Arc<Variable>>>,
}

/// A group's path and those of the groups above it, ending with the root's.
pub(super) fn ancestors(group: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(group), |path| {
        (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(parent, _)| parent))
    })
}

fn joined(group: &str, name: &str) -> String {
    let mut parts: Vec<_> = group.split('/').filter(|_| !name.starts_with('/')).collect();
    for part in name.split('/') {
        if part == ".." {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    parts.retain(|part| !matches!(*part, "" | "."));
    parts.join("/")
}

/// The names in an attribute such as `coordinates`.
pub(super) fn listed<'a>(attributes: &'a Attributes, name: &str) -> impl Iterator<Item = &'a str> {
    let text = attributes.text(name).unwrap_or_default().split([' ', ',', '\t', '\n']);
    let items = attributes.json(name).and_then(Value::as_array).into_iter().flatten();
    text.chain(items.filter_map(Value::as_str)).filter(|word| !word.is_empty())
}

/// An attribute's numbers, which some writers store as text.
pub(super) fn numbers(attributes: &Attributes, name: &str) -> Option<Vec<f64>> {
    let parsed = || listed(attributes, name).map(|word| word.parse().ok()).collect();
    attributes.numbers(name).or_else(parsed).filter(|numbers: &Vec<f64>| !numbers.is_empty())
}

pub(super) fn number(attributes: &Attributes, name: &str) -> Option<f64> {
    Some(numbers(attributes, name)?[0])
}

impl<'a> Lookup<'a> {
    pub(super) fn new(cube: &'a Cube) -> Self {
        let (mut horizontal, mut mappings) = (HashMap::new(), HashMap::new());
        for variable in &cube.variables {
            let found: &mut Vec<_> = horizontal.entry(variable.group()).or_default();
            if found.len() < MAX_CANDIDATES {
                found.extend(Role::of(variable).map(|role| (variable, role)));
            }
            let found: &mut Vec<_> = mappings.entry(variable.group()).or_default();
            let says_so = |name| variable.attributes.text(name).is_some();
            let is_mapping = variable.dimensions.len() < 2
                && ["grid_mapping_name", "crs_wkt", "spatial_ref"].into_iter().any(says_so);
            found.extend((is_mapping && found.len() < MAX_CANDIDATES).then_some(variable));
        }
        let levels = cube.groups.iter().flat_map(|group| {
            layout(&group.attributes).map(|(asset, level)| (joined(&group.path, asset), level))
        });
        Self {
            variables: cube.variables.iter().map(|variable| (&*variable.path, variable)).collect(),
            groups: cube.groups.iter().map(|group| (&*group.path, &group.attributes)).collect(),
            levels: levels.collect(),
            horizontal,
            mappings,
        }
    }

    /// The variable that a name or a path means to `from`: in its group, or in the nearest above.
    pub(super) fn resolve(&self, from: &Variable, name: &str) -> Option<&'a Arc<Variable>> {
        ancestors(from.group()).find_map(|group| self.variables.get(&*joined(group, name)).copied())
    }

    /// The variables that an attribute of `from` names.
    pub(super) fn named_by(&self, from: &Variable, attribute: &str) -> Vec<&'a Arc<Variable>> {
        listed(&from.attributes, attribute).filter_map(|name| self.resolve(from, name)).collect()
    }

    /// The coordinate variable of one of a variable's dimensions.
    pub(super) fn coordinate_of(
        &self,
        variable: &Variable,
        at: usize,
    ) -> Option<&'a Arc<Variable>> {
        let dimension = &variable.dimensions[at];
        let found = self.resolve(variable, &dimension.name)?;
        matches!(&found.dimensions[..], [only] if only.len == dimension.len).then_some(found)
    }

    /// The horizontal coordinates that a variable may have, the likeliest first.
    pub(super) fn horizontal(&self, variable: &Variable) -> Vec<(&'a Arc<Variable>, Role)> {
        let own = (0..variable.dimensions.len()).filter_map(|at| self.coordinate_of(variable, at));
        let named = own.chain(self.named_by(variable, "coordinates"));
        let nearby = ancestors(variable.group()).filter_map(|group| self.horizontal.get(group));
        let named = named.filter_map(|found| Some((found, Role::of(found)?)));
        named.chain(nearby.flatten().copied()).collect()
    }

    /// A variable's grid mapping: the one that it or its group names, or else its group's only one.
    pub(super) fn grid_mapping(&self, variable: &Variable) -> Option<&'a Arc<Variable>> {
        // The long form lists mappings with their coordinates, as in "crs: x y".
        let name = self.inherited(variable).find_map(|all| listed(all, "grid_mapping").next());
        let named = name.and_then(|name| self.resolve(variable, name.trim_end_matches(':')));
        named.or_else(|| match self.mappings.get(variable.group())?[..] {
            [only] => Some(only),
            _ => None,
        })
    }

    /// A variable's attributes, and then those of its group and the groups above.
    pub(super) fn inherited<'b>(
        &'b self,
        variable: &'b Variable,
    ) -> impl Iterator<Item = &'b Attributes> {
        let of_node =
            |path| self.groups.get(path).copied().into_iter().chain(self.levels.get(path));
        std::iter::once(&variable.attributes).chain(ancestors(&variable.path).flat_map(of_node))
    }

    /// The nearest group above a variable that holds levels of a pyramid.
    pub(super) fn pyramid_of<'b>(&self, variable: &'b Variable) -> Option<&'b str> {
        let is_pyramid = |path: &&str| {
            self.groups.get(path).is_some_and(|group| group.get("multiscales").is_some())
        };
        ancestors(variable.group()).find(is_pyramid)
    }

    /// Whether a pyramid lists the array itself as a level, and not its group.
    pub(super) fn is_level(&self, variable: &Variable) -> bool {
        self.levels.contains_key(&variable.path)
    }
}

/// The levels that a group's `multiscales` lists: GeoZarr's `layout`, or ndpyramid's `datasets`.
fn layout(group: &Attributes) -> impl Iterator<Item = (&str, Attributes)> {
    let lists = group.json("multiscales").map(|all| [&all["layout"], &all[0]["datasets"]]);
    let entries = lists.into_iter().flatten().filter_map(Value::as_array).flatten();
    entries.filter_map(|entry| {
        let path = entry["asset"].as_str().or(entry["path"].as_str())?;
        let attribute = |(name, value): (&String, &Value)| {
            let attribute = if let Some(text) = value.as_str() {
                Attribute::Text(text.into())
            } else {
                let numbers = value.as_array()?.iter().map(|item| item.as_f64().map(Nodata::Float));
                Attribute::Numbers { values: numbers.collect::<Option<_>>()?, sample: None }
            };
            Some((name.clone(), attribute))
        };
        Some((path, Attributes(entry.as_object()?.iter().filter_map(attribute).collect())))
    })
}
