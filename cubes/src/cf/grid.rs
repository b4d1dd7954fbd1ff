//! Decides where a variable lies, from its coordinates and its grid mapping.

use std::sync::Arc;

use tilery_decode::DecodeError;
use tilery_geo::{Affine, Bounds, Crs, GridAxes, Placement, Transformer};

use super::axis::{Measure, grid_axis};
use super::cells::{SharedGrids, place_cells};
use super::encoding::{read_physical, to_physical};
use super::grid_mapping::Mapping;
use super::lookup::{Lookup, listed, number, numbers};
use super::role::{Kind, Role};
use crate::Variable;

/// A grid mapping is wrong if it puts a cell this many cells from the file's own longitude and latitude.
const MAX_DISAGREEMENT: f64 = 0.25;
/// Degrees that are stored as `f32` are true to about this much.
const DEGREE_ROUNDING: f64 = 3e-5;

/// Where a variable's cells lie.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The positions of the dimensions that run along the image's rows and down its columns.
    pub(super) dimensions: [usize; 2],
    /// The georeferencing.
    pub placement: Placement,
    /// A hash of all that decides `placement`.
    pub identity: blake3::Hash,
}

/// A variable's coordinates along x and y, and the positions of the image's two dimensions.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) variables: [&'a Arc<Variable>; 2],
    pub(super) dimensions: [usize; 2],
    kind: Kind,
}

pub(super) fn unplaced(cause: impl std::fmt::Display) -> DecodeError {
    DecodeError::NotGeoreferenced(cause.to_string())
}

/// Works out one variable's grid.
pub(super) struct Locator<'a> {
    pub(super) lookup: &'a Lookup<'a>,
    pub(super) variable: &'a Variable,
    /// The CRS to assume if the file has no usable one.
    pub(super) assumed: Option<&'a Crs>,
    pub(super) shared: &'a SharedGrids,
}

impl<'a> Locator<'a> {
    /// The grid, or `None` if nothing suggests that the variable is a map.
    pub(super) fn grid(&self) -> Result<Option<Grid>, DecodeError> {
        let found = self.lookup.horizontal(self.variable);
        let (plane, degrees) =
            (self.axes(&found, |role| !role.is_degrees()), self.axes(&found, Role::is_degrees));
        let cells = self.cells(&found);
        let metres = plane.map_or(Ok(1.0), |pair| self.metres_in(pair.variables[0]));
        let mapping = self.mapping(*metres.as_ref().unwrap_or(&1.0));
        let by_mapping = mapping.clone().map(|mapping| self.by_mapping(&mapping?, plane, degrees));
        let failure = match by_mapping {
            Some(Ok(Some(grid))) => {
                let is_checked = mapping.is_some_and(|found| found.is_ok_and(|it| it.is_assembled));
                let Some(cells) = cells.filter(|_| is_checked) else { return Ok(Some(grid)) };
                if agrees(&grid, cells)? {
                    return Ok(Some(grid));
                }
                None
            }
            Some(Err(error @ DecodeError::Placement(tilery_geo::GeoError::NotOnEarth(_)))) => {
                return Err(error);
            }
            Some(Err(error @ (DecodeError::Placement(_) | DecodeError::NotGeoreferenced(_)))) => {
                Some(error)
            }
            Some(Err(error)) => return Err(error),
            _ => None,
        };
        let wgs84 = Mapping::plain(Crs::wgs84());
        // Only the grid mapping can place rotated axes, even if they claim to be true degrees.
        let is_true = |pair: &Pair<'_>| {
            let name = self.lookup.grid_mapping(self.variable);
            let name = name.and_then(|mapping| mapping.attributes.text("grid_mapping_name"));
            name.is_none_or(|name| !name.starts_with("rotated"))
                && (pair.kind == Kind::Degrees || failure.is_none())
        };
        if let Some(cells) = cells {
            return place_cells(cells, self.shared).map(Some);
        } else if let Some(pair) = degrees.filter(is_true) {
            return self.rectilinear(pair, &wgs84).map(Some);
        } else if let Some(crs) = self.assumed
            && let Some(grid) = self.by_mapping(&Mapping::plain(crs.clone()), plane, degrees)?
        {
            return Ok(Some(grid));
        }
        match (failure, plane) {
            (Some(error), _) => Err(error),
            (None, Some(pair)) if are_bare_degrees(pair)? => {
                self.rectilinear(pair, &wgs84).map(Some)
            }
            (None, Some(_)) => Err(DecodeError::MissingCrs),
            (None, None) if self.transform().is_some() => Err(DecodeError::MissingCrs),
            (None, None) => self.refuse_mesh(&found).map(|()| None),
        }
    }

    /// The position among the variable's dimensions of one of a coordinate's. Without names, x is the
    /// last and y the one before, unless only the other way fits their lengths.
    fn position(&self, coordinate: &Variable, at: usize, axis: usize) -> Option<usize> {
        let (all, wanted) = (&self.variable.dimensions, &coordinate.dimensions[at]);
        if !wanted.name.is_empty() && all.iter().any(|dimension| !dimension.name.is_empty()) {
            return all.iter().position(|dimension| dimension == wanted);
        }
        let usual = [axis, 1 - axis].into_iter().filter_map(|back| all.len().checked_sub(back + 1));
        usual.into_iter().find(|&position| all[position].len == wanted.len)
    }

    /// The first x and y of one dimension each whose roles are `wanted`.
    fn axes(
        &self,
        found: &[(&'a Arc<Variable>, Role)],
        wanted: fn(Role) -> bool,
    ) -> Option<Pair<'a>> {
        let [x, y] = [0, 1].map(|axis| {
            let suits = |(found, role): &&(&Arc<Variable>, Role)| {
                role.axis == axis && wanted(*role) && found.dimensions.len() == 1
            };
            let mut all = found.iter().filter(suits);
            all.find_map(|&(found, role)| Some((found, self.position(found, 0, axis)?, role.kind)))
        });
        let (x, y) = x.zip(y).filter(|(x, y)| x.1 != y.1)?;
        Some(Pair { variables: [x.0, y.0], dimensions: [x.1, y.1], kind: x.2 })
    }

    /// The first longitudes and latitudes that have both of the map's dimensions, as their last.
    fn cells(&self, found: &[(&'a Arc<Variable>, Role)]) -> Option<Pair<'a>> {
        let on_grid = |axis: usize| {
            let suits = move |(_, role): &&(_, Role)| role.axis == axis && role.is_degrees();
            found.iter().filter(suits).filter_map(|&(found, _)| {
                let row = found.dimensions.len().checked_sub(2)?;
                let dimensions = [self.position(found, row + 1, 0)?, self.position(found, row, 1)?];
                (dimensions[0] != dimensions[1]).then_some((found, dimensions))
            })
        };
        let (lon, dimensions) = on_grid(0).next()?;
        let (lat, _) = on_grid(1).find(|(lat, _)| lat.dimensions == lon.dimensions)?;
        Some(Pair { variables: [lon, lat], dimensions, kind: Kind::Degrees })
    }

    fn refuse_mesh(&self, found: &[(&'a Arc<Variable>, Role)]) -> Result<(), DecodeError> {
        let along = |axis: usize| {
            let suits = |(it, role): &&(&Arc<Variable>, Role)| {
                role.axis == axis && it.dimensions.len() == 1
            };
            let mut all = found.iter().filter(suits).map(|(found, _)| &found.dimensions[0]);
            all.find(|dimension| self.variable.dimensions.contains(dimension))
        };
        let is_mesh =
            ["mesh", "CDI_grid_type"].iter().any(|it| self.variable.attributes.get(it).is_some());
        if (is_mesh
            && self.variable.attributes.text("CDI_grid_type").is_none_or(|it| it == "unstructured"))
            || along(0).is_some_and(|dimension| Some(dimension) == along(1))
        {
            return Err(DecodeError::Unsupported(
                "its values lie on an unstructured mesh or at scattered points, and not on a grid; \
                 regrid it, as with cdo remapnn"
                    .into(),
            ));
        }
        Ok(())
    }

    fn mapping(&self, metres: f64) -> Option<Result<Mapping, DecodeError>> {
        let of_variable = self.lookup.grid_mapping(self.variable).map(|found| &found.attributes);
        let mut all = of_variable.into_iter().chain(self.lookup.inherited(self.variable));
        Some(all.find_map(|attributes| Mapping::read(attributes, metres))?.map_err(Into::into))
    }

    /// The grid in the CRS of `mapping`, or `None` if the variable has no coordinates in that CRS.
    fn by_mapping(
        &self,
        mapping: &Mapping,
        plane: Option<Pair<'_>>,
        degrees: Option<Pair<'_>>,
    ) -> Result<Option<Grid>, DecodeError> {
        let pair = match () {
            () if mapping.pole.is_some() => plane.or(degrees),
            // Longitudes and latitudes of each cell come before x and y, which may only count cells.
            () if mapping.crs.is_geographic() => degrees.or(plane.filter(|&pair| {
                let found = self.lookup.horizontal(self.variable);
                self.cells(&found).is_none() && !has_unit_of_length(pair.variables[0])
            })),
            () => plane.or(degrees.filter(|pair| pair.kind == Kind::NamedDegrees)),
        };
        let by_axes = pair.map(|pair| self.rectilinear(pair, mapping));
        // The axes come first, since a subset keeps the geotransform of the whole.
        let is_usable = |(transform, _): &(Affine, _)| {
            let is_rotated = transform.b != 0.0 || transform.d != 0.0;
            mapping.pole.is_none()
                && match &by_axes {
                    None => degrees.is_none(),
                    Some(Ok(_)) => is_rotated,
                    Some(Err(_)) => false,
                }
        };
        let Some((transform, dimensions)) = self.transform().filter(is_usable) else {
            return by_axes.transpose();
        };
        let [width, height] =
            dimensions.map(|at| u32::try_from(self.variable.dimensions[at].len).unwrap_or(0));
        let placement = Placement::new(mapping.crs.clone(), transform, width, height)?;
        let identity =
            blake3::hash(format!("{:?}", (&mapping.crs, transform, width, height)).as_bytes());
        Ok(Some(Grid { dimensions, placement, identity }))
    }

    /// The geotransform that GeoZarr's or GDAL's attributes give, and the dimensions that it is for.
    fn transform(&self) -> Option<(Affine, [usize; 2])> {
        let (all, inherited) = (&self.variable.dimensions, || self.lookup.inherited(self.variable));
        let names = inherited().map(|it| listed(it, "spatial:dimensions").collect::<Vec<_>>());
        let position = |name: &str| all.iter().position(|dimension| dimension.name == name);
        let named = names.into_iter().find_map(|names| match names[..] {
            [.., y, x] => Some([position(x)?, position(y)?]),
            _ => None,
        });
        let dimensions =
            named.or_else(|| Some([all.len().checked_sub(1)?, all.len().checked_sub(2)?]))?;
        let [width, height] = dimensions.map(|at| all[at].len as f64);
        let is_node = inherited().find_map(|it| it.text("spatial:registration")) == Some("node");
        let of_mapping = self.lookup.grid_mapping(self.variable).map(|found| &found.attributes);
        let stated = inherited().chain(of_mapping).find_map(|attributes| {
            // A pyramid's own geotransform is that of its finest level.
            let shape = numbers(attributes, "spatial:shape");
            let fits = shape.map_or(attributes.get("multiscales").is_none(), |it| {
                it.ends_with(&[height, width])
            });
            let modern =
                numbers(attributes, "spatial:transform").or(numbers(attributes, "proj:transform"));
            match (modern.as_deref(), numbers(attributes, "GeoTransform").as_deref()) {
                (Some(&[a, b, c, d, e, f, ..]), _) | (_, Some(&[c, a, b, f, d, e])) if fits => {
                    Some(Affine { a, b, c, d, e, f })
                }
                _ => None,
            }
        });
        let of_bounds = || {
            let &[west, south, east, north] =
                &inherited().find_map(|it| numbers(it, "spatial:bbox"))?[..]
            else {
                return None;
            };
            let cells = |side: f64| side as u32 - u32::from(is_node && side > 1.0);
            let bounds = Some(Bounds { west, south, east, north }).filter(|_| west < east)?;
            Some(Affine::north_up(bounds, cells(width), cells(height)))
        };
        let mut transform = stated.or_else(of_bounds)?;
        if is_node {
            (transform.c, transform.f) = transform.apply(-0.5, -0.5);
        }
        Some((transform, dimensions))
    }

    /// The metres in the unit of a projected coordinate. A satellite's scan angle counts at its height.
    fn metres_in(&self, coordinate: &Variable) -> Result<f64, DecodeError> {
        let units = units_of(coordinate);
        let height = || {
            number(&self.lookup.grid_mapping(self.variable)?.attributes, "perspective_point_height")
        };
        let size = match &*units {
            "" | "1" => Some(1.0),
            "rad" | "radian" | "radians" => height(),
            "microradian" | "microradians" | "urad" => height().map(|height| height * 1e-6),
            _ => length_in_metres(&units),
        };
        size.ok_or_else(|| {
            let name = coordinate.name();
            unplaced(format_args!("\"{name}\" is in \"{units}\", and its CRS needs a length"))
        })
    }

    fn rectilinear(&self, pair: Pair<'_>, mapping: &Mapping) -> Result<Grid, DecodeError> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{mapping:?}").as_bytes());
        let mut axis = |index: usize| {
            let (coordinate, crs) = (pair.variables[index], &mapping.crs);
            let (measure, scale) = match () {
                () if crs.is_geographic() && crs.unit() == 1.0 => {
                    ([Measure::Longitude, Measure::Latitude][index], degrees_in(coordinate))
                }
                // Writers label the axes of a CRS in feet as metres, without converting them.
                () if crs.unit() != 1.0 => (Measure::Length, 1.0),
                () => (Measure::Length, self.metres_in(coordinate)?),
            };
            let bounds = self.lookup.named_by(coordinate, "bounds");
            let bounds = bounds.first().filter(|bounds| bounds.sample().is_some());
            let mut bounds = bounds.map_or(Ok(Vec::new()), |bounds| read_physical(bounds))?;
            let mut centres = read_physical(coordinate)?;
            centres.iter_mut().chain(&mut bounds).for_each(|value| *value *= scale);
            hasher.update(&centres.len().to_le_bytes());
            hasher.update(bytemuck::cast_slice(&centres)).update(bytemuck::cast_slice(&bounds));
            grid_axis(centres, &bounds, measure).map_err(|cause| {
                unplaced(format_args!(
                    "the coordinate \"{}\" is unusable: {cause}",
                    coordinate.name()
                ))
            })
        };
        let axes = GridAxes { x: axis(0)?, y: axis(1)?, pole: mapping.pole };
        let identity = hasher.finalize();
        let placement = self
            .shared
            .get_or_make(identity, || Ok(Placement::from_axes(mapping.crs.clone(), axes)?))?;
        Ok(Grid { dimensions: pair.dimensions, placement, identity })
    }
}

fn units_of(coordinate: &Variable) -> String {
    coordinate.attributes.text("units").unwrap_or_default().trim().to_lowercase()
}

/// The degrees in the unit of a longitude or a latitude.
pub(super) fn degrees_in(coordinate: &Variable) -> f64 {
    if units_of(coordinate).starts_with("rad") { 1.0_f64.to_degrees() } else { 1.0 }
}

/// The metres in a unit such as `km` or `100 km`.
fn length_in_metres(units: &str) -> Option<f64> {
    let counted = units.split_once(' ').and_then(|(count, unit)| Some((count.parse().ok()?, unit)));
    let (count, unit): (f64, _) = counted.unwrap_or((1.0, units));
    let size = match &*unit.trim().replace('_', " ") {
        "m" | "meter" | "meters" | "metre" | "metres" => 1.0,
        "km" | "kilometer" | "kilometers" | "kilometre" | "kilometres" => 1000.0,
        "ft" | "foot" | "feet" => 0.3048,
        "us survey foot" | "us survey feet" => 1200.0 / 3937.0,
        _ => return None,
    };
    Some(count * size)
}

fn has_unit_of_length(coordinate: &Variable) -> bool {
    length_in_metres(&units_of(coordinate)).is_some()
}

/// Whether an x and a y with no CRS are longitudes and latitudes: by their units, or by spanning the
/// globe. A smaller grid of plain numbers could as well be in kilometres or in cells.
fn are_bare_degrees(pair: Pair<'_>) -> Result<bool, DecodeError> {
    let axes = [(-180.0..=360.0, 330.0), (-90.0..=90.0, 150.0)];
    for (coordinate, (range, global_span)) in pair.variables.into_iter().zip(axes) {
        let units = units_of(coordinate);
        let is_bare = ["x", "y"].contains(&&*coordinate.name().to_lowercase())
            && coordinate.attributes.get("standard_name").is_none()
            && matches!(&*units, "" | "degree" | "degrees");
        let values = if is_bare { read_physical(coordinate)? } else { Vec::new() };
        let [first, .., last] = values[..] else { return Ok(false) };
        let is_evident = !units.is_empty() || (last - first).abs() >= global_span;
        if !is_evident || !values.iter().all(|value| range.contains(value)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a grid puts its corner cells where the file's own longitudes and latitudes do.
fn agrees(grid: &Grid, cells: Pair<'_>) -> Result<bool, DecodeError> {
    let (placement, (width, height)) = (&grid.placement, grid.placement.size());
    let is_transposed = cells.dimensions != grid.dimensions;
    let to_degrees = Transformer::new(placement.crs(), &Crs::wgs84());
    let degrees = |column: f64, row: f64| {
        let (x, y) = placement.coordinates(column, row);
        to_degrees.apply(x, y)
    };
    let distance = |a: (f64, f64), b: (f64, f64)| {
        (((a.0 - b.0 + 180.0).rem_euclid(360.0) - 180.0) * a.1.to_radians().cos()).hypot(a.1 - b.1)
    };
    for (column, row) in [(0, 0), (width - 1, height - 1)] {
        let cell = if is_transposed { (row, column) } else { (column, row) };
        let stated = (value_at(cells.variables[0], cell)?, value_at(cells.variables[1], cell)?);
        let (column, row) = (f64::from(column) + 0.5, f64::from(row) + 0.5);
        // The corners of a satellite's disc are off the globe.
        let Some((centre, corner)) = degrees(column, row).zip(degrees(column + 0.5, row + 0.5))
        else {
            continue;
        };
        let tolerance =
            MAX_DISAGREEMENT * 2.0_f64.sqrt() * distance(centre, corner) + DEGREE_ROUNDING;
        if stated.1.abs() <= 90.0 && distance(centre, stated) > tolerance {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The degrees at one column and row of a coordinate, for which only one chunk is read.
fn value_at(coordinate: &Arc<Variable>, (column, row): (u32, u32)) -> Result<f64, DecodeError> {
    let mut start = vec![0; coordinate.dimensions.len() - 2];
    start.extend([row, column].map(u64::from));
    if start.iter().zip(&coordinate.dimensions).any(|(index, dimension)| *index >= dimension.len) {
        return Ok(f64::NAN);
    }
    let mut values = coordinate.read_window(&start, &vec![1; start.len()])?;
    to_physical(coordinate, &mut values);
    Ok(values.first().map_or(f64::NAN, |value| value * degrees_in(coordinate)))
}
