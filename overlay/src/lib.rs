//! Exact overlay of vector features.
//!
//! Polygons are snapped to a fine integer grid, repaired and cut there, on the CPU or by an
//! [`OverlayBackend`]. Joins, lines and points use exact predicates on the coordinates as they are.
//! Work runs in the rayon pool that it is called in.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod areas;
mod boolean;
mod buffer;
mod combine;
mod cpu;
mod device;
mod dissolve;
mod edge_tree;
mod error;
mod exact;
mod fields;
mod gaps;
mod geodesy;
mod grid;
mod indexed;
mod join;
mod kinds;
mod layer;
mod limits;
mod lines;
mod matches;
mod options;
mod paths;
mod plane;
mod rect;
mod relate;
mod simple_intersection;
mod snap;
mod validity;
mod walk;
mod zones;

use std::sync::Arc;

use tilery_config::Lease;
use tilery_geo::Crs;
use tilery_vector::{Field, Shapes};

pub use areas::{Areas, Cut, Node, Pieces};
pub use buffer::buffer;
pub use combine::overlay;
pub use device::{DeviceColumns, DeviceOverlay, DeviceRun, PROGRAMS, PointSink};
pub use dissolve::dissolve;
pub use error::OverlayError;
pub use fields::result_fields;
pub use indexed::PreparedFeatures;
pub use kinds::check;
pub use layer::repair;
pub use limits::Cancel;
pub use matches::{Matches, Relation};
pub use options::{Keep, Operation, Options, Predicate};
pub use zones::ZoneIndex;

/// The left and the right feature that a result comes from.
type Sources = [Option<u32>; 2];

/// One input layer.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// The geometry.
    pub shapes: &'a Arc<Shapes>,
    /// The attributes.
    pub fields: &'a [Field],
    /// The CRS of the coordinates.
    pub crs: &'a Crs,
}

/// The features that an operation made.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The geometry, in the left layer's CRS.
    pub shapes: Shapes,
    /// The attributes.
    pub fields: Vec<Field>,
    /// The left and the right feature that each came from.
    pub sources: Vec<[Option<u32>; 2]>,
    /// How many of the left and of the right features that took part had invalid polygons.
    pub repaired: [usize; 2],
    /// The vertices of the features that took part, as a measure of the work.
    pub input_vertices: usize,
    /// Whether the [`OverlayBackend`] took part.
    pub on_device: bool,
    /// The part of the memory lease that the result still holds.
    pub lease: Lease,
}

/// A back end for the costly steps of an operation. Each may return `None`, which leaves it to the CPU.
pub trait OverlayBackend: Sync {
    /// The pieces of each kind that is asked for.
    fn cut(
        &self,
        _left: &Areas,
        _right: &Areas,
        _cuts: &[Cut],
        _max_points: usize,
        _cancel: &Cancel,
    ) -> Result<Option<Pieces>, OverlayError> {
        Ok(None)
    }

    /// The right features that each left one is in a relation with.
    fn relate(&self, _layers: [&PreparedFeatures<'_>; 2], _relation: Relation) -> Option<Matches> {
        None
    }

    /// A bit for each edge, set unless the rings of its group run along it equally often in both
    /// directions. An edge has the index of its first node.
    fn unshared_edges(&self, _areas: &Areas, _ring_groups: &[u32]) -> Option<Vec<u32>> {
        None
    }
}
