//! How a system lays out the globe, for those who must cut geometry to fit it.

use crate::Crs;
use crate::projection::{Method, Parameter, Shape, interruptions};

/// The overall form of a map. Angles are degrees, and longitudes count from its central meridian.
#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// A rectangle or a fan, cut opposite the central meridian.
    Unrolled,
    /// The world within a curved outline, cut likewise.
    Outline {
        /// Further cuts, each along a longitude from the pole at a latitude to the equator.
        interruptions: Vec<(f64, f64)>,
    },
    /// The whole globe around a point of the central meridian.
    Disc {
        /// That point's latitude.
        latitude: f64,
    },
    /// At most a hemisphere around a point of the central meridian.
    Patch {
        /// That point's latitude.
        latitude: f64,
    },
    /// A band along the central meridian and over both poles, cut on the far half of the equator.
    Band,
}

impl Crs {
    /// The overall form of this system's map.
    pub fn layout(&self) -> Layout {
        let Some(projection) = &self.system().projection else { return Layout::Unrolled };
        let latitude = match projection.method {
            Method::PolarStereographic => 90f64.copysign(projection[Parameter::FirstParallel]),
            _ => projection[Parameter::Latitude],
        };
        match projection.method.shape() {
            Shape::Cylinder | Shape::Conic => Layout::Unrolled,
            Shape::World if projection.method == Method::Homolosine => {
                Layout::Outline { interruptions: interruptions() }
            }
            Shape::World => Layout::Outline { interruptions: Vec::new() },
            Shape::Azimuthal => Layout::Disc { latitude },
            Shape::Local => Layout::Patch { latitude },
            Shape::Transverse => Layout::Band,
        }
    }
}
