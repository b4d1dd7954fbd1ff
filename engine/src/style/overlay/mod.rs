//! The parameters of an overlay, and its style.

mod fields;
mod mask;
mod per_pixel;
mod pieces;
mod side_filters;

use std::sync::Arc;

use tilery_overlay::{Keep, Operation, Options, Predicate};

pub(crate) use self::fields::overlay_result_fields;
pub(crate) use self::mask::Mask;
pub(crate) use self::per_pixel::PerPixel;
pub(crate) use self::pieces::PieceStyle;
pub(crate) use self::side_filters::{SIDE_FILTERS, SideFilter};
use super::compiled::{CompiledStyle, Features, RenderSource};
use super::params::{FOR_OVERLAYS, Parameters};
use super::raster::parse_colour;
use super::vector::{FilterMask, Listing, NO_VALUE, ShownFields, attribute};
use super::{Format, vector};
use crate::Error;
use crate::analysis::OverlayExecutor;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource, Overlay};
use crate::schedule::blocking;
use crate::source::VectorSource;

const WIDEST_BUFFER: f64 = 2e6;

/// An overlay of two vector layers, which are already filtered, and buffered or stand in for their buffers.
#[derive(Debug)]
pub(crate) struct VectorOverlay {
    pub(crate) sides: [Arc<VectorSource>; 2],
    /// The left features that pass `left.filter`. The others have no shapes, but a join must not
    /// return them as unmatched.
    pub(crate) left_chosen: FilterMask,
    pub(crate) options: Options,
    /// Those that read the result's fields.
    pub(crate) parameters: Parameters,
}

impl Overlay {
    /// Its options, and the metres by which each side is buffered.
    pub(crate) fn options(&self, parameters: &Parameters) -> Result<(Options, [f64; 2]), Error> {
        let (parameters, usual) = (parameters.over(&self.settings), Options::new(self.operation));
        let of_joins =
            ["predicate", "keep"].into_iter().filter(|_| self.operation != Operation::Join);
        let of_vectors = ["left_buffer", "left.filter", "min_area"]
            .into_iter()
            .filter(|_| !self.left.has_features());
        let mut unsuited = of_joins
            .map(|own| (own, "join"))
            .chain(of_vectors.map(|own| (own, "a vector layer on the left")));
        if let Some((name, what)) = unsuited.find(|own| parameters.one(own.0).is_some()) {
            return Err(Error::parameter(name, format!("it is only for {what}")));
        }
        let options = Options {
            predicate: parameters
                .choice("predicate", &Predicate::ALL, Predicate::name)?
                .unwrap_or(usual.predicate),
            keep: parameters.choice("keep", &Keep::ALL, Keep::name)?.unwrap_or(usual.keep),
            min_area: parameters.number("min_area", 0.0..=1e15)?.unwrap_or(usual.min_area),
            ..usual
        };
        let metres = |name| parameters.number(name, -WIDEST_BUFFER..=WIDEST_BUFFER);
        Ok((
            options,
            [metres("left_buffer")?, metres("right_buffer")?].map(Option::unwrap_or_default),
        ))
    }

    /// Whether the parameters make a style for it.
    pub(crate) fn check(&self, parameters: &Parameters) -> Result<(), Error> {
        self.chosen_sides(parameters)?;
        let Some(exact) = self.unprepared(parameters)? else {
            FilterMask::new(parameters, self.right())?;
            return parameters.suiting(&self.left.data).check(&self.left.data);
        };
        exact.style(Format::Png).map(drop)
    }

    /// With whole, unbuffered sides, which is enough to know its fields. Nothing over a raster.
    pub(crate) fn unprepared(
        &self,
        parameters: &Parameters,
    ) -> Result<Option<VectorOverlay>, Error> {
        let (options, _) = self.options(parameters)?;
        Ok(self.left.data.vectors().map(|left| VectorOverlay {
            sides: [left, self.right()].map(Arc::clone),
            left_chosen: FilterMask::default(),
            options,
            parameters: parameters.clone(),
        }))
    }
}

impl VectorOverlay {
    /// The recipe of the side that `attribute` is from, as if it were alone, and which that is.
    fn style(&self, format: Format) -> Result<(CompiledStyle, usize), Error> {
        let (blank, mut own, mut side) =
            (self.blank(), self.parameters.clone().without(&["filter", "fields"]), 0);
        FilterMask::new(&self.parameters, &blank)?;
        ShownFields::new(&self.parameters, &blank)?;
        if let Some(field) = attribute(&own, &blank)? {
            // A result that keeps the left layer's ids has its key too.
            let found = self.fields().into_iter().find(|result| result.name == field.name);
            if let Some(found) = found {
                (side, own) = (found.side, own.with("attribute", &found.source.name));
            }
        }
        Ok((vector::compile(&own, &self.sides[side], "", format)?, side))
    }

    fn compile(self: Arc<Self>, name: String, format: Format) -> Result<CompiledStyle, Error> {
        let (alone, side) = self.style(format)?;
        let style = (self.sides[1].fingerprint, &self.options, &self.parameters, &name, format);
        let identity = CompiledStyle::identify(&self.sides[0].fingerprint, &style);
        let RenderSource::Rasterize(_, method) = alone.source else {
            let listing =
                Listing { name, fields: ShownFields::new(&self.parameters, &self.blank())? };
            return Ok(CompiledStyle::new(
                RenderSource::Features(Features::Overlay(self), listing),
                identity,
            ));
        };
        let no_value = self.parameters.one("fill_color").and_then(parse_colour).unwrap_or(NO_VALUE);
        let (mut style, mut blending) = (PieceStyle { side, method, no_value }, alone.blending);
        if self.sides.iter().any(|own| own.pending.is_some()) {
            style = style.with_fixed_outlines();
        }
        let source = match PerPixel::new(&self, &style)? {
            Some(per_pixel) => {
                blending = self.parameters.blending()?;
                RenderSource::PerPixel(per_pixel, self, style)
            }
            None => RenderSource::Pieces(self, style.with_fixed_outlines()),
        };
        Ok(CompiledStyle { source, blending, identity, ..alone })
    }
}

impl OverlayExecutor {
    /// For an overlay with a vector layer on the left.
    pub(crate) async fn exact(
        &self,
        overlay: &Overlay,
        parameters: Parameters,
    ) -> Result<Arc<VectorOverlay>, Error> {
        let (options, [left, right]) = overlay.options(&parameters)?;
        let [left_filter, right_filter] = overlay.side_filters(&parameters);
        let (left, left_chosen) =
            self.prepared_side(overlay.left.vectors("this")?, left_filter, left).await?;
        let sides = [left, self.prepared_side(overlay.right(), right_filter, right).await?.0];
        tilery_overlay::check(&sides[0].shapes, &sides[1].shapes, options.operation)?;
        Ok(Arc::new(VectorOverlay { sides, left_chosen, options, parameters }))
    }
}

impl Engine {
    pub(crate) async fn compile_overlay(
        &self,
        layer: &Layer,
        overlay: &Overlay,
        given: &Parameters,
        format: Format,
    ) -> Result<CompiledStyle, Error> {
        if let LayerSource::Raster(rasters) = &overlay.left.data {
            let mask = self.overlays.mask(overlay, &given.over(&layer.style)).await?;
            let saved = layer.style.over(&overlay.left.style).without(FOR_OVERLAYS);
            return self.compile_raster(rasters, (given, &saved), (format, Some(mask))).await;
        }
        let parameters = vector::merged(given, &layer.style, overlay.left.vectors("this")?, format);
        let (exact, name) = (self.overlays.exact(overlay, parameters).await?, layer.id.clone());
        blocking(move || exact.compile(name, format)).await
    }
}
