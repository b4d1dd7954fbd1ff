//! How a projection lays out the globe, for cutting geometry at its discontinuities.

use crate::Crs;
use crate::projection::{Family, Method, Parameter, interruptions};

/// The overall shape of a map. Angles are degrees, and longitudes count from the central meridian.
#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// Cylindrical or conic: cut opposite the central meridian.
    Unrolled,
    /// Pseudocylindrical and similar: a curved outline, cut opposite the central meridian.
    Outline {
        /// Further cuts, each along a longitude from the pole at a latitude to the equator.
        interruptions: Vec<(f64, f64)>,
    },
    /// Azimuthal: the whole globe around a point of the central meridian.
    Disc {
        /// The latitude of the centre.
        latitude: f64,
    },
    /// At most a hemisphere around a point of the central meridian.
    Patch {
        /// The latitude of the centre.
        latitude: f64,
    },
    /// Transverse: a band along the central meridian and over both poles, cut on the far half of
    /// the equator.
    Band,
}

impl Crs {
    /// The overall shape of this CRS's map.
    pub fn layout(&self) -> Layout {
        let Some(projection) = &self.spec().projection else { return Layout::Unrolled };
        let latitude = match projection.method {
            Method::PolarStereographic => 90f64.copysign(projection[Parameter::FirstParallel]),
            _ => projection[Parameter::Latitude],
        };
        match projection.method.family() {
            Family::Cylinder | Family::Conic => Layout::Unrolled,
            Family::World if projection.method == Method::Homolosine => {
                Layout::Outline { interruptions: interruptions() }
            }
            Family::World => Layout::Outline { interruptions: Vec::new() },
            Family::Azimuthal => Layout::Disc { latitude },
            Family::Local => Layout::Patch { latitude },
            Family::Transverse => Layout::Band,
        }
    }
}
