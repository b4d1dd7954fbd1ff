//! Raster, hillshade and colour relief layers, as the stages that colour a raster's pixels.

use std::sync::Arc;

use tilery_render::{
    ColourAdjustment, ColourMap, Light, MapShading, Paint, Rgba, ShadingMethod, Stage, StyleError,
};

use super::expression::{Colour, Context, Expression, Operator};
use super::property::{Properties, Property, rgba};
use super::shapes::BLACK;

/// A hillshade has up to this many lights.
const MAX_LIGHTS: usize = 8;
/// A colour relief has up to this many classes, which its smooth ramps share.
const MAX_RELIEF_CLASSES: usize = 4096;

/// The adjustments of a raster layer's colours.
#[derive(Debug)]
pub(crate) struct RasterSymbolizer {
    hue: Property<f32>,
    saturation: Property<f32>,
    contrast: Property<f32>,
    brightness: [Property<f32>; 2],
}

impl RasterSymbolizer {
    pub(super) fn parse(properties: &mut Properties<'_>) -> Result<Self, String> {
        Ok(Self {
            hue: properties.shared("raster-hue-rotate", 0.0)?,
            saturation: properties.shared("raster-saturation", 0.0)?,
            contrast: properties.shared("raster-contrast", 0.0)?,
            brightness: [
                properties.shared("raster-brightness-min", 0.0)?,
                properties.shared("raster-brightness-max", 1.0)?,
            ],
        })
    }

    /// The stage that adjusts an image of one or three bands, unless it would change nothing.
    pub(crate) fn stage(
        &self,
        context: &Context<'_>,
        bands: u32,
    ) -> Result<Option<Stage>, StyleError> {
        let within =
            |property: &Property<f32>, low: f32| property.at(context).clamp(low, 1.0).into();
        let adjustment = ColourAdjustment {
            hue: self.hue.at(context).into(),
            saturation: within(&self.saturation, -1.0),
            contrast: within(&self.contrast, -1.0),
            brightness: self.brightness.each_ref().map(|end| within(end, 0.0)),
        };
        let changes = adjustment != ColourAdjustment::NONE;
        changes
            .then(|| adjustment.compile(bands).map(|it| Stage::Compute(Arc::new(it))))
            .transpose()
    }
}

/// The lights and colours of a hillshade layer.
#[derive(Debug)]
pub(crate) struct HillshadeSymbolizer {
    method: Property<String>,
    exaggeration: Property<f32>,
    directions: Property<Vec<f32>>,
    altitudes: Property<Vec<f32>>,
    shadows: Property<Vec<Colour>>,
    highlights: Property<Vec<Colour>>,
    accent: Property<Colour>,
}

impl HillshadeSymbolizer {
    pub(super) fn parse(properties: &mut Properties<'_>) -> Result<Self, String> {
        let methods = ShadingMethod::ALL.map(ShadingMethod::name);
        let symbolizer = Self {
            method: properties.keyword("hillshade-method", &methods)?,
            exaggeration: properties.shared("hillshade-exaggeration", 0.5)?,
            directions: properties.shared("hillshade-illumination-direction", vec![335.0])?,
            altitudes: properties.shared("hillshade-illumination-altitude", vec![45.0])?,
            shadows: properties.shared("hillshade-shadow-color", vec![BLACK])?,
            highlights: properties.shared("hillshade-highlight-color", vec![[1.0; 4]])?,
            accent: properties.shared("hillshade-accent-color", BLACK)?,
        };
        if symbolizer.max_lights() > MAX_LIGHTS {
            return Err(format!("a hillshade may have up to {MAX_LIGHTS} lights"));
        }
        Ok(symbolizer)
    }

    /// The length of the longest list that has a value for each light.
    fn max_lights(&self) -> usize {
        let angles = [&self.directions, &self.altitudes].into_iter().flat_map(Property::constants);
        let colours = [&self.shadows, &self.highlights].into_iter().flat_map(Property::constants);
        angles.map(|it| it.len()).chain(colours.map(|it| it.len())).max().unwrap_or(0)
    }

    /// The shading at a zoom, where MapLibre would read elevation tiles of `tile_zoom`.
    pub(crate) fn shading(&self, context: &Context<'_>, tile_zoom: f64) -> MapShading {
        fn nth<T: Copy + Default>(list: &[T], index: usize) -> T {
            list.get(index).or(list.last()).copied().unwrap_or_default()
        }
        let (directions, altitudes) = (self.directions.at(context), self.altitudes.at(context));
        let (shadows, highlights) = (self.shadows.at(context), self.highlights.at(context));
        let count = directions.len().max(altitudes.len()).max(shadows.len()).max(highlights.len());
        let light = |index| Light {
            azimuth: nth(&directions, index).into(),
            altitude: nth(&altitudes, index).into(),
            shadow: nth(&shadows, index),
            highlight: nth(&highlights, index),
        };
        // MapLibre steepens slopes below zoom 15, where they would be too gentle to see.
        let rate = match tile_zoom {
            ..2.0 => 0.4,
            ..4.5 => 0.35,
            _ => 0.3,
        };
        let method = self.method.at(context);
        MapShading {
            method: ShadingMethod::ALL
                .into_iter()
                .find(|it| it.name() == method)
                .unwrap_or_default(),
            z_factor: (rate * (15.0 - tile_zoom).max(0.0)).exp2(),
            intensity: self.exaggeration.at(context).clamp(0.0, 1.0).into(),
            lights: (0..count.clamp(1, MAX_LIGHTS)).map(light).collect(),
            accent: self.accent.at(context),
        }
    }
}

/// The colours of heights in a `color-relief` layer.
#[derive(Debug)]
pub(crate) struct ReliefSymbolizer {
    pub(super) colour: Property<Colour>,
    pub(crate) stage: Stage,
}

impl ReliefSymbolizer {
    pub(super) fn parse(properties: &mut Properties<'_>) -> Result<Self, String> {
        let colour = properties.shared("color-relief-color", [0.0; 4])?;
        let (stops, is_smooth) = match &colour.expression {
            None => (&[][..], false),
            Some(Expression { operator, arguments, .. }) => {
                match (operator, arguments.first().map(|input| &input.operator)) {
                    (Operator::Step(stops), Some(Operator::Elevation)) => (&stops[..], false),
                    (Operator::Interpolate(stops, _), Some(Operator::Elevation)) => {
                        (&stops[..], true)
                    }
                    _ => {
                        return Err(
                            "color-relief-color: it must be an \"interpolate\" or a \"step\" \
                                    of [\"elevation\"]"
                                .into(),
                        );
                    }
                }
            }
        };
        let at = |elevation| rgba(colour.at(&Context { elevation, ..Context::default() }), 1.0);
        let ends = [f64::NEG_INFINITY, f64::INFINITY];
        let mut classes: Vec<([f64; 2], Rgba)> = vec![(ends, at(f64::MIN))];
        let steps = if is_smooth { (MAX_RELIEF_CLASSES / stops.len()).clamp(1, 128) } else { 1 };
        for pair in stops.windows(2) {
            let height = |step: f64| pair[0] + (pair[1] - pair[0]) * step / steps as f64;
            let class = |step: f64| ([height(step), ends[1]], at(height(step + 0.5)));
            classes.extend((0..steps).map(|step| class(step as f64)));
        }
        classes.extend(stops.last().map(|&highest| ([highest, ends[1]], at(highest))));
        let paint = Paint::of_bytes(1).with_colours(ColourMap::intervals(&classes));
        Ok(Self { stage: Stage::Paint(Arc::new(paint)), colour })
    }
}
