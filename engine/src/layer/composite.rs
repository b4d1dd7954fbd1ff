//! Layers that are made of other layers: stacks and overlays.

use std::sync::Arc;

use tilery_overlay::{Operation, check};

use super::record::LayerOptions;
use super::{Layer, LayerSource};
use crate::Error;
use crate::catalog::Catalog;
use crate::source::VectorSource;
use crate::style::{FOR_OVERLAYS, Parameters};

/// More unsaved stacks and overlays than this are forgotten, with their recipes.
const MAX_UNSAVED: usize = 64;

/// The operations of overlays.
pub fn operation_names() -> Vec<&'static str> {
    Operation::ALL.map(Operation::name).into()
}

/// A layer in a stack.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) layer: Arc<Layer>,
    /// What the stack puts over the layer's saved style.
    pub(crate) style: Parameters,
}

#[derive(Debug)]
pub(crate) struct Overlay {
    pub(crate) operation: Operation,
    /// A raster or a vector layer.
    pub(crate) left: Arc<Layer>,
    pub(crate) right: (Arc<Layer>, Arc<VectorSource>),
    /// Used where a request gives none.
    pub(crate) settings: Parameters,
}

impl Overlay {
    pub(crate) fn right(&self) -> &Arc<VectorSource> {
        &self.right.1
    }

    pub(crate) fn layers(&self) -> [&Arc<Layer>; 2] {
        [&self.left, &self.right.0]
    }

    /// Whether its sides' kinds of geometry suit it as it is defined. A buffer makes polygons of any.
    pub(crate) fn check_geometry(&self) -> Result<(), Error> {
        self.chosen_sides(&Parameters::default())?;
        match (self.left.data.vectors(), self.options(&Parameters::default())?.1) {
            (Some(left), [0.0, 0.0]) => {
                Ok(check(&left.shapes, &self.right().shapes, self.operation)?)
            }
            (None, [_, 0.0]) => self.right().check_polygons("an overlay of a raster"),
            _ => Ok(()),
        }
    }
}

impl LayerSource {
    pub(crate) fn stack(members: Vec<Member>) -> Result<Self, Error> {
        if members.is_empty() {
            return Err(Error::BadParameter("a stack has at least one layer".into()));
        }
        if let Some(own) = members.iter().find(|own| matches!(own.layer.data, Self::Stack(_))) {
            return Err(Error::BadParameter(format!(
                "\"{}\" is itself a stack; list its layers",
                own.layer.id
            )));
        }
        if let Some(own) = members.iter().find(|own| own.layer.stored_format().is_some()) {
            return Err(own.layer.only_tiles());
        }
        Ok(Self::Stack(members.into()))
    }

    pub(crate) fn overlay(
        operation: &str,
        [left, right]: [Arc<Layer>; 2],
        settings: Parameters,
    ) -> Result<Self, Error> {
        let found =
            Operation::ALL.into_iter().find(|own| own.name().eq_ignore_ascii_case(operation));
        let operation = found.ok_or_else(|| {
            let known = Operation::ALL.map(Operation::name).join(", ");
            Error::BadParameter(format!("there is no operation \"{operation}\"; they are {known}"))
        })?;
        let suits_raster =
            matches!(operation, Operation::Intersection | Operation::Clip | Operation::Difference);
        let suits_left =
            left.data.vectors().is_some() || (suits_raster && left.data.rasters().is_some());
        let Some(vectors) = right.data.vectors().filter(|_| suits_left).cloned() else {
            return Err(Error::BadParameter(format!(
                "{} of {} and {} makes no sense; it takes two vector layers, or for intersection, \
                 clip and difference a raster and then polygons",
                operation.name(),
                left.data.kind(),
                right.data.kind()
            )));
        };
        let settings = settings.only(FOR_OVERLAYS);
        let overlay = Overlay { operation, left, right: (right, vectors), settings };
        overlay.options(&Parameters::default())?;
        Ok(Self::Overlay(Arc::new(overlay)))
    }

    /// The layers that a stack or an overlay is made of.
    pub(crate) fn members(&self) -> Vec<&Arc<Layer>> {
        match self {
            Self::Stack(members) => members.iter().map(|own| &own.layer).collect(),
            Self::Overlay(overlay) => overlay.layers().into(),
            Self::Raster(_) | Self::Vector(_) | Self::Archive(_) => Vec::new(),
        }
    }
}

impl Catalog {
    /// The overlay, or without an operation the stack, that an address names. It is kept for its recipes.
    pub(crate) fn unsaved(
        &self,
        operation: Option<&str>,
        layers: Vec<Arc<Layer>>,
    ) -> Result<Arc<Layer>, Error> {
        let ids: Vec<_> = layers.iter().map(|layer| &*layer.id).collect();
        let (id, address) = match operation {
            Some(operation) => (
                ids.join(&format!("-{operation}-")),
                format!("/overlay/{operation}/{}", ids.join("/")),
            ),
            None => (ids.join(","), format!("/layers/{}", ids.join(","))),
        };
        let is_current = |own: &&Arc<Layer>| {
            own.data.members().into_iter().zip(&layers).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        if let Some(known) = self.unsaved.read().get(&address).filter(is_current) {
            return Ok(Arc::clone(known));
        }
        let data = match (operation, &layers[..]) {
            (Some(operation), [left, right]) => LayerSource::overlay(
                operation,
                [left, right].map(Arc::clone),
                Parameters::default(),
            ),
            _ => LayerSource::stack(
                layers
                    .into_iter()
                    .map(|layer| Member { layer, style: Parameters::default() })
                    .collect(),
            ),
        };
        let layer = Arc::new(Layer {
            address: address.clone(),
            ..Layer::new(&id, LayerOptions::default(), data?)
        });
        let mut unsaved = self.unsaved.write();
        if unsaved.len() == MAX_UNSAVED {
            unsaved.clear();
        }
        unsaved.insert(address, Arc::clone(&layer));
        Ok(layer)
    }
}
