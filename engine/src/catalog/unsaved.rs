//! Stacks and overlays that a request names in its URL path, with no stored definition.

use std::sync::Arc;

use super::Catalog;
use crate::Error;
use crate::layer::{Layer, Overlay, SharedSource, Stack};
use crate::params::Parameters;
use crate::source::LayerOptions;

/// At this many unsaved layers the cache is cleared, with their compiled styles.
const MAX_UNSAVED: usize = 64;

impl Catalog {
    /// The overlay of `layers`, or without an operation their stack. It is cached for its compiled styles.
    pub(super) fn unsaved(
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
        let is_current = |cached: &&Arc<Layer>| {
            cached.source.members().into_iter().zip(&layers).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        if let Some(known) = self.unsaved.read().get(&address).filter(is_current) {
            return Ok(Arc::clone(known));
        }
        let (listed, has_stack) =
            (layers.len(), layers.iter().any(|it| it.source.stack().is_some()));
        let source: SharedSource = match (operation, &layers[..]) {
            (Some(operation), [left, right]) => {
                let sides = [left, right].map(Arc::clone);
                Arc::new(Overlay::new(operation, sides, Parameters::default())?)
            }
            _ => Arc::new(Stack::of_listed(layers)?),
        };
        let count = source.members().len();
        if count > listed {
            let limit = self.files().limits.max_stack_layers();
            limit.check(count, format_args!("the stack has {count} layers"))?;
        }
        let layer = Layer::new(&id, LayerOptions::default(), source);
        let layer = Arc::new(Layer { address: address.clone(), ..layer });
        // The members of a saved stack would not show that its styles have changed.
        if has_stack {
            return Ok(layer);
        }
        let mut unsaved = self.unsaved.write();
        if unsaved.len() == MAX_UNSAVED {
            unsaved.clear();
        }
        unsaved.insert(address, Arc::clone(&layer));
        Ok(layer)
    }
}
