//! The definition of an overlay, and the checks of its two sides.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_overlay::{Operation, check};

use super::Overlay;
use crate::Error;
use crate::layer::Layer;
use crate::layer::record::{LayerDefinition, OpenContext, Rank};
use crate::layer::source::SharedSource;
use crate::params::{FOR_OVERLAYS, Parameters};

/// The stored form of an overlay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OverlayDefinition {
    pub(crate) op: String,
    pub(crate) left: String,
    pub(crate) right: String,
    /// The overlay's parameters.
    pub(crate) settings: serde_json::Value,
}

impl LayerDefinition for OverlayDefinition {
    fn members(&self) -> Vec<&str> {
        vec![&self.left, &self.right]
    }

    fn rank(&self) -> Rank {
        Rank::Overlay
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let sides = [(context.member)(&self.left)?, (context.member)(&self.right)?];
        let overlay = Overlay::new(&self.op, sides, Parameters::from_value(&self.settings)?)?;
        overlay.check_geometry()?;
        Ok(Arc::new(overlay))
    }
}

/// The names of the overlay operations.
pub fn operation_names() -> Vec<&'static str> {
    Operation::ALL.map(Operation::name).into()
}

impl Overlay {
    /// Checks an operation's name, the kinds of its layers and its parameters. It blocks while a
    /// side that is a table is loaded.
    pub(crate) fn new(
        operation: &str,
        [left, right]: [Arc<Layer>; 2],
        settings: Parameters,
    ) -> Result<Self, Error> {
        let named =
            Operation::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(operation));
        let operation = named.ok_or_else(|| {
            let known = Operation::ALL.map(Operation::name).join(", ");
            Error::BadParameter(format!("there is no operation \"{operation}\"; they are {known}"))
        })?;
        let suits_raster =
            matches!(operation, Operation::Intersection | Operation::Clip | Operation::Difference);
        let suits_left =
            left.source.table().is_some() || (suits_raster && left.source.rasters().is_some());
        let vectors = if suits_left { right.source.load_vectors()? } else { None };
        let Some(vectors) = vectors else {
            return Err(Error::BadParameter(format!(
                "{} of {} and {} makes no sense; it takes two vector layers, or for intersection, \
                 clip and difference a raster and then polygons",
                operation.name(),
                left.source.kind_name(),
                right.source.kind_name()
            )));
        };
        let settings = settings.only(FOR_OVERLAYS);
        let left_vectors = left.source.load_vectors()?;
        let overlay = Self { operation, left, left_vectors, right: (right, vectors), settings };
        overlay.options(&Parameters::default())?;
        Ok(overlay)
    }

    /// Refuses sides whose geometry types do not suit the operation. A buffered side is always
    /// polygons.
    pub(crate) fn check_geometry(&self) -> Result<(), Error> {
        self.side_masks(&Parameters::default())?;
        match (&self.left_vectors, self.options(&Parameters::default())?.1) {
            (Some(left), [0.0, 0.0]) => {
                Ok(check(&left.shapes, &self.right().shapes, self.operation)?)
            }
            (None, [_, 0.0]) => self.right().check_polygons("an overlay of a raster"),
            _ => Ok(()),
        }
    }
}
