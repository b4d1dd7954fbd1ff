//! The CF conventions, as files really use them: which variables are maps, where and when those lie,
//! and what their numbers mean.

mod axis;
mod calendar;
mod cells;
mod coordinate;
mod encoding;
mod grid;
mod grid_mapping;
mod lookup;
mod map;
mod role;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tilery_decode::DecodeError;
use tilery_geo::Crs;

pub use self::calendar::Timestamp;
pub use self::cells::SharedGrids;
use self::coordinate::Coordinates;
pub use self::coordinate::{Axis, Coordinate, Label};
pub use self::encoding::Encoding;
pub use self::grid::Grid;
use self::grid::Locator;
use self::lookup::Lookup;
pub use self::map::MapVariable;
use self::role::Role;
use crate::{Cube, DataType, Variable};

/// The most variables of one file whose grids are worked out apart.
const MAX_GRIDS: usize = 4096;

/// The maps in a cube.
#[derive(Debug)]
pub struct Maps {
    /// The variables that are maps, in the file's order. There is at least one.
    pub variables: Vec<Arc<MapVariable>>,
    /// The paths of variables that look like maps but cannot be shown, each with the cause.
    pub skipped: Vec<(String, DecodeError)>,
}

type Located = Result<Option<Arc<Grid>>, DecodeError>;

struct Reader<'a> {
    lookup: &'a Lookup<'a>,
    assumed: Option<&'a Crs>,
    shared: &'a SharedGrids,
    grids: HashMap<String, Located>,
    coordinates: Coordinates,
}

impl Maps {
    /// Reads a cube's coordinates. `assumed` is the CRS of a grid that names none. Blocks.
    pub fn of(
        cube: &Cube,
        assumed: Option<&Crs>,
        shared: &SharedGrids,
    ) -> Result<Self, DecodeError> {
        let (lookup, (grids, coordinates)) = (&Lookup::new(cube), Default::default());
        let mut reader = Reader { lookup, assumed, shared, grids, coordinates };
        let references = cube.variables.iter().flat_map(|variable| {
            ["coordinates", "bounds", "climatology"].map(|name| lookup.named_by(variable, name))
        });
        let describing: HashSet<_> = references.flatten().map(|found| &*found.path).collect();
        let (mut maps, mut skipped) = (Vec::new(), Vec::new());
        for variable in &cube.variables {
            if describing.contains(&*variable.path) || Role::of(variable).is_some() {
                continue;
            }
            match reader.map(variable) {
                Ok(map) => maps.extend(map),
                Err(
                    error @ (DecodeError::Io { .. }
                    | DecodeError::Changed
                    | DecodeError::Remote(_)
                    | DecodeError::RemoteChanged(_)),
                ) => return Err(error),
                Err(error) => skipped.push((variable.path.clone(), error)),
            }
        }
        if maps.is_empty() {
            return Err(skipped.into_iter().next().map_or_else(no_map, |(_, cause)| cause));
        }
        let mut maps = with_pyramids(lookup, maps);
        shorten_names(&mut maps);
        Ok(Self { variables: maps.into_iter().map(Arc::new).collect(), skipped })
    }
}

fn no_map() -> DecodeError {
    DecodeError::NotGeoreferenced(
        "none of its variables has longitudes and latitudes, x and y coordinates, or a geotransform".into(),
    )
}

impl Reader<'_> {
    fn grid(&mut self, variable: &Variable) -> Located {
        // Variables that agree in all that may place them share a grid.
        let places = |name: &str| {
            ["coordinates", "grid_mapping", "mesh", "CDI_grid_type", "_CRS", "GeoTransform"]
                .contains(&name)
                || ["proj", "spatial", "crs", "esri", "epsg"]
                    .iter()
                    .any(|it| name.to_lowercase().contains(it))
        };
        let attributes: Vec<_> =
            variable.attributes.0.iter().filter(|(name, _)| places(name)).collect();
        let node = if self.lookup.is_level(variable) { &variable.path } else { variable.group() };
        let key = format!("{:?}", (node, &variable.dimensions, attributes));
        if self.grids.len() >= MAX_GRIDS && !self.grids.contains_key(&key) {
            return Err(DecodeError::Unsupported(format!("a file with over {MAX_GRIDS} grids")));
        }
        let locator =
            Locator { lookup: self.lookup, variable, assumed: self.assumed, shared: self.shared };
        self.grids.entry(key).or_insert_with(|| Ok(locator.grid()?.map(Arc::new))).clone()
    }

    fn map(&mut self, variable: &Arc<Variable>) -> Result<Option<MapVariable>, DecodeError> {
        if variable.dimensions.is_empty() || variable.data_type == DataType::Text {
            return Ok(None);
        }
        if let (DataType::Unsupported(cause), [_, _, ..]) =
            (&variable.data_type, &variable.dimensions[..])
        {
            return Err(DecodeError::Unsupported(cause.clone()));
        }
        let Some(grid) = self.grid(variable)? else { return Ok(None) };
        if let Some(empty) = variable.dimensions.iter().find(|dimension| dimension.len == 0) {
            let cause =
                format!("a variable with no values, whose dimension \"{}\" is empty", empty.name);
            return Err(DecodeError::Unsupported(cause));
        }
        let Some(encoding) = Encoding::of(variable) else { return Ok(None) };
        let (time, axes) = self.coordinates.axes_of(self.lookup, variable, grid.dimensions)?;
        let text = |name| variable.attributes.text(name).map(str::trim).filter(|it| !it.is_empty());
        let standard_name = || Some(text("standard_name")?.replace('_', " "));
        let title =
            text("long_name").or(text("description")).map(str::to_owned).or_else(standard_name);
        Ok(Some(MapVariable {
            name: variable.path.clone(),
            title: title.unwrap_or_default(),
            units: text("units").unwrap_or_default().into(),
            classes: encoding::classes(variable, &encoding),
            variable: Arc::clone(variable),
            overviews: Vec::new(),
            encoding,
            grid,
            time,
            axes,
        }))
    }
}

/// Makes one map of a variable's levels in each pyramid: the finest, with the others as its overviews.
fn with_pyramids(lookup: &Lookup<'_>, maps: Vec<MapVariable>) -> Vec<MapVariable> {
    let (mut families, mut positions) = (Vec::<Vec<MapVariable>>::new(), HashMap::new());
    for mut map in maps {
        let variable = Arc::clone(&map.variable);
        let mut key = (false, map.name.clone());
        if let Some(pyramid) = lookup.pyramid_of(&variable) {
            let inner = variable.path[pyramid.len()..].trim_start_matches('/');
            // Levels are groups that each hold the variables, or else arrays of one variable.
            let name = match inner.split_once('/') {
                Some((_, name)) => Some(format!("{pyramid}/{name}")),
                None if pyramid.is_empty() => lookup.is_level(&variable).then(|| "data".into()),
                None => lookup.is_level(&variable).then(|| pyramid.into()),
            };
            map.name = name.map_or(map.name, |name| name.trim_start_matches('/').into());
            key = (true, map.name.clone());
        }
        let position = *positions.entry(key).or_insert(families.len());
        families.resize_with(families.len().max(position + 1), Vec::new);
        families[position].push(map);
    }
    let merged = |mut levels: Vec<MapVariable>| {
        levels.sort_by_key(|level| std::cmp::Reverse(level.cells()));
        let mut finest = levels.remove(0);
        levels.iter().for_each(|level| finest.add_overview(level));
        finest
    };
    families.into_iter().map(merged).collect()
}

/// Drops the path of its group from each name that is unique without it.
fn shorten_names(maps: &mut [MapVariable]) {
    let last = |map: &MapVariable| map.name.rsplit('/').next().unwrap_or_default().to_owned();
    let mut counts = HashMap::<_, usize>::new();
    maps.iter().for_each(|map| *counts.entry(last(map)).or_default() += 1);
    for map in maps.iter_mut().filter(|map| counts[&last(map)] == 1) {
        map.name = last(map);
    }
}
