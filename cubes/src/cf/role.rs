//! Recognises horizontal coordinates: by CF's attributes, or else by the names that files give them.

use crate::Variable;

/// What a horizontal coordinate's numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Longitudes or latitudes, as the attributes say.
    Degrees,
    /// Longitudes or latitudes, as only the name says.
    NamedDegrees,
    /// Coordinates in some CRS, or on a rotated globe.
    Plane,
}

/// Which horizontal coordinate a variable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Role {
    /// 0 for x or longitude, and 1 for y or latitude.
    pub(super) axis: usize,
    pub(super) kind: Kind,
}

const PLANE_STANDARD_NAMES: [&[&str]; 2] = [
    &["projection_x_coordinate", "projection_x_angular_coordinate", "grid_longitude"],
    &["projection_y_coordinate", "projection_y_angular_coordinate", "grid_latitude"],
];
const DEGREE_UNITS: [&[&str]; 2] = [&["east", "e"], &["north", "n"]];
const DEGREE_NAMES: [&[&str]; 2] = [
    &["lon", "longitude", "lons", "long", "longitudes", "nav_lon", "xlong", "lon_rho"],
    &["lat", "latitude", "lats", "latitudes", "nav_lat", "xlat", "lat_rho"],
];
const PLANE_NAMES: [&[&str]; 2] = [
    &["x", "xc", "rlon", "easting", "eastings", "xgrid", "xdim"],
    &["y", "yc", "rlat", "northing", "northings", "ygrid", "ydim"],
];

impl Role {
    pub(super) fn of(variable: &Variable) -> Option<Self> {
        variable.sample().filter(|_| !variable.dimensions.is_empty())?;
        let text = |name| variable.attributes.text(name).unwrap_or_default().trim().to_lowercase();
        let find = |word: &str, lists: [&[&str]; 2], kind| {
            Some(Self { axis: lists.iter().position(|list| list.contains(&word))?, kind })
        };
        let (standard_name, units, name) =
            (text("standard_name"), text("units"), variable.name().to_lowercase());
        let direction = units.strip_prefix("degree").unwrap_or_default();
        let direction = direction.trim_start_matches('s').trim_start_matches(['_', ' ']);
        // A wind direction may be in "degrees north" too.
        let by_units = find(direction, DEGREE_UNITS, Kind::Degrees)
            .filter(|_| !standard_name.contains("direction") && !name.contains("dir"));
        let is_rotated = matches!(&*name, "rlon" | "rlat");
        find(&standard_name, PLANE_STANDARD_NAMES, Kind::Plane)
            .or_else(|| find(&name, PLANE_NAMES, Kind::Plane).filter(|_| is_rotated))
            .or(by_units)
            .or_else(|| find(&standard_name, [&["longitude"], &["latitude"]], Kind::Degrees))
            .or_else(|| find(&name, DEGREE_NAMES, Kind::NamedDegrees))
            .or_else(|| find(&text("axis"), [&["x"], &["y"]], Kind::Plane))
            .or_else(|| find(&text("_CoordinateAxisType"), [&["geox"], &["geoy"]], Kind::Plane))
            .or_else(|| find(&name, PLANE_NAMES, Kind::Plane))
    }

    pub(super) fn is_degrees(self) -> bool {
        self.kind != Kind::Plane
    }
}
