//! Projected and rotated grids, as the grid mappings of the CF conventions.

use std::fmt::Write;

use tilery_decode::DecodeError;
use tilery_geo::{Crs, Transformer};

use super::grid::{Axis, Grid, Layout, Scanning, wrap_longitude};
use super::{damaged, unsupported};

/// A CF grid mapping.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mapping {
    pub(super) name: &'static str,
    pub(super) parameters: Vec<(&'static str, Vec<f64>)>,
}

impl Mapping {
    const ROTATED: &str = "rotated_latitude_longitude";

    /// The mapping of a grid whose south pole is at this longitude and latitude.
    pub(super) fn rotated(south_pole: (f64, f64), angle: f64) -> Result<Self, DecodeError> {
        // ecCodes turns such a grid about the earth's axis, and the WMO about the grid's own.
        if angle != 0.0 {
            return Err(unsupported("a rotated grid that is also turned about its pole"));
        }
        let parameters = vec![
            ("grid_north_pole_latitude", vec![-south_pole.1]),
            ("grid_north_pole_longitude", vec![wrap_longitude(south_pole.0 + 180.0)]),
        ];
        Ok(Self { name: Self::ROTATED, parameters })
    }

    pub(super) fn is_rotated(&self) -> bool {
        self.name == Self::ROTATED
    }
}

/// The semi-axes of the earth, in metres. GRIB has no datums.
#[derive(Clone, Copy, Debug)]
pub(super) struct Earth {
    pub(super) major: f64,
    pub(super) minor: f64,
}

impl Earth {
    pub(super) const WMO_SPHERE: Self = Self::sphere(6_367_470.0);
    pub(super) const IAU_1965: Self = Self { major: 6_378_160.0, minor: 6_356_775.0 };

    pub(super) const fn sphere(radius: f64) -> Self {
        Self { major: radius, minor: radius }
    }

    /// The earth of a file's own axes. Writers mix up metres and kilometres, but the size tells.
    pub(super) fn stated(major: f64, minor: f64) -> Result<Self, DecodeError> {
        let metres = |length: f64| if length < 10_000.0 { length * 1000.0 } else { length };
        let earth = Self { major: metres(major), minor: metres(minor) };
        if 6e6 < earth.minor && earth.minor <= earth.major && earth.major < 7e6 {
            return Ok(earth);
        }
        Err(unsupported(format_args!("an earth whose semi-axes are {major} and {minor}")))
    }
}

/// A projection's parameters, in degrees. A negative `true_latitude` means the south pole.
#[derive(Clone, Copy)]
pub(super) enum Projection {
    Mercator { true_latitude: f64 },
    PolarStereographic { meridian: f64, true_latitude: f64 },
    Conic { meridian: f64, parallels: [f64; 2], is_equal_area: bool },
    EqualAreaAzimuthal { centre: (f64, f64) },
}

/// A projected grid, as its section defines it.
pub(super) struct Projected {
    pub(super) projection: Projection,
    pub(super) earth: Earth,
    pub(super) size: (u64, u64),
    /// The longitude and latitude of the first stored point.
    pub(super) first: (f64, f64),
    /// The metres between columns and between rows.
    pub(super) step: (f64, f64),
    pub(super) scanning: Scanning,
}

/// A parameter's name in CF and in PROJ, and its value.
type Parameter = (&'static str, &'static str, f64);

impl Projected {
    pub(super) fn grid(self) -> Result<Grid, DecodeError> {
        let layout = Layout::new(self.size, self.scanning)?;
        if self.step.0 == 0.0 || self.step.1 == 0.0 {
            return Err(damaged("a projected grid has steps of 0 m"));
        }
        let ([kind, name, method], parameters) = self.definition();
        let (x, y) = self.project_first(method, &parameters)?;
        let (width, height) = self.extent();
        let west = if self.scanning.is_westward() { x - width } else { x };
        let north = if self.scanning.is_northward() { y + height } else { y };

        let mut mapping = Mapping { name, parameters: Vec::new() };
        for (name, _, value) in parameters {
            match mapping.parameters.last_mut() {
                Some((last, values)) if *last == name => values.push(value),
                _ => mapping.parameters.push((name, vec![value])),
            }
        }
        let Earth { major, minor } = self.earth;
        mapping.parameters.extend(if major == minor {
            vec![("earth_radius", vec![major])]
        } else {
            vec![("semi_major_axis", vec![major]), ("semi_minor_axis", vec![minor])]
        });
        let x = Axis::Even { first: west, step: self.step.0 };
        let y = Axis::Even { first: north, step: -self.step.1 };
        Ok(Grid { layout, x, y, mapping: Some(mapping), kind })
    }

    /// The metres from the first column to the last, and likewise for rows.
    fn extent(&self) -> (f64, f64) {
        ((self.size.0 - 1) as f64 * self.step.0, (self.size.1 - 1) as f64 * self.step.1)
    }

    /// The projection's names in ecCodes, CF and PROJ, and its parameters.
    fn definition(&self) -> ([&'static str; 3], Vec<Parameter>) {
        let origin = |latitude| ("latitude_of_projection_origin", "lat_0", latitude);
        let longitude = |name, longitude| (name, "lon_0", wrap_longitude(longitude));
        let parallel = |name, latitude| ("standard_parallel", name, latitude);
        match self.projection {
            Projection::Mercator { true_latitude } => {
                // GRIB names no central meridian. One through the middle keeps any grid in one piece.
                let radius = self.earth.major * true_latitude.to_radians().cos();
                let half = (self.extent().0 / 2.0 / radius).to_degrees();
                let middle = self.first.0 + if self.scanning.is_westward() { -half } else { half };
                let meridian = longitude("longitude_of_projection_origin", middle);
                (
                    ["mercator", "mercator", "merc"],
                    vec![meridian, parallel("lat_ts", true_latitude)],
                )
            }
            Projection::PolarStereographic { meridian, true_latitude } => (
                ["polar_stereographic", "polar_stereographic", "stere"],
                vec![
                    origin(90_f64.copysign(true_latitude)),
                    longitude("straight_vertical_longitude_from_pole", meridian),
                    parallel("lat_ts", true_latitude),
                ],
            ),
            Projection::Conic { meridian, parallels: [first, second], is_equal_area } => (
                if is_equal_area {
                    ["albers", "albers_conical_equal_area", "aea"]
                } else {
                    ["lambert", "lambert_conformal_conic", "lcc"]
                },
                vec![
                    origin(first),
                    longitude("longitude_of_central_meridian", meridian),
                    parallel("lat_1", first),
                    parallel("lat_2", second),
                ],
            ),
            Projection::EqualAreaAzimuthal { centre } => (
                ["lambert_azimuthal_equal_area", "lambert_azimuthal_equal_area", "laea"],
                vec![origin(centre.1), longitude("longitude_of_projection_origin", centre.0)],
            ),
        }
    }

    fn project_first(
        &self,
        method: &str,
        parameters: &[Parameter],
    ) -> Result<(f64, f64), DecodeError> {
        let axes = format!("+a={} +b={}", self.earth.major, self.earth.minor);
        let mut definition = format!("+proj={method} {axes}");
        for (_, name, value) in parameters {
            write!(definition, " +{name}={value}").ok();
        }
        let degrees = Crs::parse(&format!("+proj=longlat {axes}"))?;
        let (longitude, latitude) = self.first;
        Transformer::new(&degrees, &Crs::parse(&definition)?)
            .apply(wrap_longitude(longitude), latitude)
            .ok_or_else(|| {
                damaged(format_args!("{definition} has no point {longitude}, {latitude}"))
            })
    }
}
