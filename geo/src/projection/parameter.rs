//! The parameters of projections, and their names in each format.

use std::ops::{Index, IndexMut};

use super::Method;
use crate::GeoError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parameter {
    Latitude,
    Longitude,
    /// The first standard parallel, or the latitude of true scale.
    FirstParallel,
    SecondParallel,
    Azimuth,
    GridAngle,
    Scale,
    Height,
    Easting,
    Northing,
}

use Parameter::{
    Azimuth, Easting, FirstParallel, GridAngle, Height, Latitude, Longitude, Northing, Scale,
    SecondParallel,
};

impl Parameter {
    pub(crate) const ALL: [Parameter; 10] = [
        Latitude,
        Longitude,
        FirstParallel,
        SecondParallel,
        Azimuth,
        GridAngle,
        Scale,
        Height,
        Easting,
        Northing,
    ];

    pub(crate) fn is_length(self) -> bool {
        matches!(self, Height | Easting | Northing)
    }

    pub(crate) fn is_angle(self) -> bool {
        !self.is_length() && self != Scale
    }

    pub(super) fn default_value(self) -> f64 {
        if self == Scale { 1.0 } else { 0.0 }
    }

    pub(super) fn checked(self, value: f64) -> Result<f64, GeoError> {
        let (min, max) = match self {
            Latitude | FirstParallel | SecondParallel => (-90.0, 90.0),
            Longitude | Azimuth | GridAngle => (-720.0, 720.0),
            Scale => (1e-6, 1e6),
            Height | Easting | Northing => (-1e12, 1e12),
        };
        // A right angle that was converted from grads or radians may overshoot a little.
        if (min - 1e-9..=max + 1e-9).contains(&value) {
            return Ok(value.clamp(min, max));
        }
        let name = self.proj_name(Method::LambertConic);
        Err(GeoError::InvalidCrs(format!("{name} is {value}; expected {min} to {max}")))
    }

    pub(crate) fn from_proj(name: &str) -> Option<Parameter> {
        Some(match name {
            "lat_0" => Latitude,
            "lon_0" | "lonc" => Longitude,
            "lat_1" | "lat_ts" => FirstParallel,
            "lat_2" => SecondParallel,
            "alpha" | "azi" => Azimuth,
            "gamma" => GridAngle,
            "k" | "k_0" => Scale,
            "h" | "h_0" => Height,
            "x_0" => Easting,
            "y_0" => Northing,
            _ => return None,
        })
    }

    pub(super) fn proj_name(self, method: Method) -> &'static str {
        match self {
            Latitude => "lat_0",
            Longitude if method.is_hotine() => "lonc",
            Longitude => "lon_0",
            FirstParallel if method.has_true_scale_latitude() => "lat_ts",
            FirstParallel => "lat_1",
            SecondParallel => "lat_2",
            Azimuth if method == Method::Laborde => "azi",
            Azimuth => "alpha",
            GridAngle => "gamma",
            Scale => "k_0",
            Height if method == Method::ColombiaUrban => "h_0",
            Height => "h",
            Easting => "x_0",
            Northing => "y_0",
        }
    }

    /// The parameter with a normalised GDAL, ESRI or EPSG name.
    pub(crate) fn from_wkt(name: &str) -> Option<Parameter> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        Some(match name {
            "standardparallel1"
            | "latitudeof1ststandardparallel"
            | "latitudeofstandardparallel"
            | "latitudeoftruescale" => FirstParallel,
            "standardparallel2" | "latitudeof2ndstandardparallel" => SecondParallel,
            "rectifiedgridangle" | "anglefromrectifiedtoskewgrid" | "xyplanerotation" => GridAngle,
            "latitudeofpseudostandardparallel" => return None,
            _ if name.contains("point") && !name.contains("viewpoint") => return None,
            _ if starts(&["latitudeof", "centralparallel"]) => Latitude,
            _ if starts(&["longitudeof", "centralmeridian"]) => Longitude,
            _ if starts(&["azimuth", "colatitudeofconeaxis"]) => Azimuth,
            _ if starts(&["scalefactor", "ellipsoidscalingfactor"]) => Scale,
            _ if starts(&["falseeasting", "eastingat"]) => Easting,
            _ if starts(&["falsenorthing", "northingat"]) => Northing,
            _ if name.ends_with("height") => Height,
            _ => return None,
        })
    }

    /// The name in GDAL's WKT 1.
    pub(crate) fn wkt_name(self, method: Method) -> &'static str {
        match self {
            Latitude if method.has_centre() => "latitude_of_center",
            Longitude if method.has_centre() => "longitude_of_center",
            Latitude => "latitude_of_origin",
            Longitude => "central_meridian",
            FirstParallel if method == Method::PolarStereographic => "latitude_of_origin",
            FirstParallel => "standard_parallel_1",
            SecondParallel => "standard_parallel_2",
            Azimuth => "azimuth",
            GridAngle => "rectified_grid_angle",
            Scale => "scale_factor",
            Height => "satellite_height",
            Easting => "false_easting",
            Northing => "false_northing",
        }
    }
}

/// The parameters that a definition states, in degrees and metres.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ParameterValues([Option<f64>; Parameter::ALL.len()]);

impl Index<Parameter> for ParameterValues {
    type Output = Option<f64>;

    fn index(&self, parameter: Parameter) -> &Option<f64> {
        &self.0[parameter as usize]
    }
}

impl IndexMut<Parameter> for ParameterValues {
    fn index_mut(&mut self, parameter: Parameter) -> &mut Option<f64> {
        &mut self.0[parameter as usize]
    }
}
