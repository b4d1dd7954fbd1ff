//! An overlay's options, and its two inputs after filtering and buffering.

use std::sync::Arc;

use tilery_overlay::{Keep, Operation, Options, Predicate};

use super::Overlay;
use crate::Error;
use crate::features::{OverlaySide, SideFilter, VectorOverlay};
use crate::layer::source::Services;
use crate::params::{Parameters, SIDE_FILTERS};
use crate::source::FilterMask;
use crate::style::Mask;
use crate::threads::blocking;

const MAX_BUFFER_METRES: f64 = 2e6;

impl Overlay {
    /// Each side's filter: from the parameters, the definition, or the layer's saved style.
    /// An empty value stands for no filter.
    pub(crate) fn side_filters(&self, parameters: &Parameters) -> [Option<SideFilter>; 2] {
        let parameters = parameters.over(&self.settings);
        OverlaySide::BOTH.map(|side| {
            let (parameter, layer) = (SIDE_FILTERS[side], self.layers()[side]);
            // Over a raster, `filter` chooses the polygons, so it replaces their saved one.
            let is_replaced = !self.left.has_features() && parameters.mentions("filter");
            let text = if parameters.mentions(parameter) || is_replaced {
                parameters.one(parameter)
            } else {
                layer.style.one("filter")
            };
            text.map(|text| SideFilter { parameter, text: text.into() })
        })
    }

    /// Evaluates each side's filter on all its features.
    pub(crate) fn side_masks(&self, parameters: &Parameters) -> Result<[FilterMask; 2], Error> {
        let filters = self.side_filters(parameters);
        let [left, right] = OverlaySide::BOTH.map(|side| {
            match (&filters[side], [self.left_vectors.as_ref(), Some(self.right())][side]) {
                (Some(SideFilter { parameter, text }), Some(vectors)) => {
                    FilterMask::passing(parameter, Some(text), vectors)
                }
                _ => Ok(FilterMask::default()),
            }
        });
        Ok([left?, right?])
    }

    /// The exact overlay of two vector layers, with its sides filtered and buffered.
    pub(super) async fn prepared(
        &self,
        services: &Services,
        parameters: &Parameters,
    ) -> Result<Arc<VectorOverlay>, Error> {
        let executor = &services.planner.features().overlays;
        let (options, [left_metres, right_metres]) = self.options(parameters)?;
        let [left_filter, right_filter] = self.side_filters(parameters);
        let (left, left_passing) =
            executor.prepared_side(self.left_features()?, left_filter, left_metres).await?;
        let (right, _) = executor.prepared_side(self.right(), right_filter, right_metres).await?;
        tilery_overlay::check(&left.shapes, &right.shapes, options.operation)?;
        Ok(Arc::new(VectorOverlay { sides: [left, right], left_passing, options }))
    }

    /// The polygons that cut a raster on the left. `filter` chooses among them.
    pub(super) async fn mask(
        &self,
        services: &Services,
        parameters: Parameters,
    ) -> Result<Mask, Error> {
        let ([_, filter], (_, [_, metres])) =
            (self.side_filters(&parameters), self.options(&parameters)?);
        let (vectors, _) = services
            .planner
            .features()
            .overlays
            .prepared_side(self.right(), filter, metres)
            .await?;
        vectors.check_polygons(&format!("{} of a raster", self.operation.name()))?;
        let outside = self.operation == Operation::Difference;
        blocking(move || Mask::new(vectors, &parameters, outside)).await
    }

    /// The operation's options, and the metres by which each side is buffered.
    pub(crate) fn options(&self, parameters: &Parameters) -> Result<(Options, [f64; 2]), Error> {
        let (parameters, defaults) =
            (parameters.over(&self.settings), Options::new(self.operation));
        let of_joins =
            ["predicate", "keep"].into_iter().filter(|_| self.operation != Operation::Join);
        let of_vectors = ["left_buffer", "left.filter", "min_area"]
            .into_iter()
            .filter(|_| !self.left.has_features());
        let mut unsuited = of_joins
            .map(|name| (name, "join"))
            .chain(of_vectors.map(|name| (name, "a vector layer on the left")));
        if let Some((name, what)) = unsuited.find(|(name, _)| parameters.one(name).is_some()) {
            return Err(Error::parameter(name, format!("it is only for {what}")));
        }
        let options = Options {
            predicate: parameters
                .choice("predicate", &Predicate::ALL, Predicate::name)?
                .unwrap_or(defaults.predicate),
            keep: parameters.choice("keep", &Keep::ALL, Keep::name)?.unwrap_or(defaults.keep),
            min_area: parameters.number("min_area", 0.0..=1e15)?.unwrap_or(defaults.min_area),
            ..defaults
        };
        let metres = |name| parameters.number(name, -MAX_BUFFER_METRES..=MAX_BUFFER_METRES);
        Ok((
            options,
            [metres("left_buffer")?, metres("right_buffer")?].map(Option::unwrap_or_default),
        ))
    }

    /// The overlay with unfiltered, unbuffered sides, which is enough for its schema. `None` if the
    /// left side is a raster.
    pub(crate) fn unprepared(
        &self,
        parameters: &Parameters,
    ) -> Result<Option<VectorOverlay>, Error> {
        let (options, _) = self.options(parameters)?;
        Ok(self.left_vectors.as_ref().map(|left| VectorOverlay {
            sides: [left, self.right()].map(Arc::clone),
            left_passing: FilterMask::default(),
            options,
        }))
    }
}
