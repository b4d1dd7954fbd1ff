//! Fill, line and circle layers: the colours and sizes that they give each feature.

use serde_json::json;
use tilery_rasterize::{Drawing, LineCap, LinePattern};
use tilery_render::Rgba;
use tilery_vector::Dimension;

use super::expression::{Colour, Context};
use super::property::{Properties, Property, rgba};

/// Widths, radii and offsets are cut to this many pixels, which bounds the features that a tile reads.
pub(crate) const MAX_PIXELS: f32 = 256.0;
/// A solid line up to this many pixels wide looks the same with any cap, and round ones are quickest.
pub(crate) const THIN_LINE: f32 = 1.5;
/// MapLibre's `fill-outline-color` is a fading line of one device pixel, which has about this much ink.
const OUTLINE_WIDTH: f32 = 0.8;
pub(super) const BLACK: Colour = [0.0, 0.0, 0.0, 1.0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShapeKind {
    Fill,
    Line,
    Circle,
}

/// The properties of a fill, line or circle layer. Those that its kind lacks are constant.
#[derive(Debug)]
pub(crate) struct ShapeSymbolizer {
    pub(crate) kind: ShapeKind,
    pub(super) colour: Property<Colour>,
    pub(super) opacity: Property<f32>,
    /// The outline of a polygon or a circle.
    stroke_colour: Property<Colour>,
    stroke_opacity: Property<f32>,
    /// The width of a line, or of a circle's outline.
    width: Property<f32>,
    radius: Property<f32>,
    gap: Property<f32>,
    offset: Property<f32>,
    dashes: Property<Vec<f32>>,
    cap: Property<String>,
    sort_key: Property<f64>,
    translate: Property<[f32; 2]>,
    /// The name of the sprite's image that fills polygons, if there is one.
    pub(crate) pattern: Option<Property<String>>,
}

/// How one feature is drawn. Sizes are in CSS pixels, as the rasterizer takes them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ShapeStyle {
    /// The colour inside a polygon or a circle.
    pub(crate) fill: Rgba,
    /// The colour of a line or an outline.
    pub(crate) stroke: Rgba,
    pub(crate) width: f32,
    /// A circle's radius, or how far to either side a line with a gap is drawn.
    pub(crate) radius: f32,
    /// How far a line is moved to its right.
    pub(crate) offset: f32,
    pub(crate) sort_key: f64,
}

impl ShapeKind {
    /// Whether the layer draws geometry of this kind. Circles are drawn at every vertex.
    pub(crate) fn draws(self, dimension: Dimension) -> bool {
        match self {
            Self::Fill => dimension == Dimension::Polygons,
            Self::Line => dimension != Dimension::Points,
            Self::Circle => true,
        }
    }
}

impl ShapeSymbolizer {
    /// Reads a layer whose properties start with `prefix`.
    pub(super) fn parse(
        kind: ShapeKind,
        prefix: &str,
        properties: &mut Properties<'_>,
    ) -> Result<Self, String> {
        let own = |name: &str| format!("{prefix}-{name}");
        // No property has an empty name, so what the kind lacks keeps its default.
        let only = |owner: ShapeKind, name: &'static str| if owner == kind { name } else { "" };
        let (stroke_name, stroke_default, width_name, width) = match kind {
            ShapeKind::Fill => ("fill-outline-color", [0.0; 4], "", 0.0),
            ShapeKind::Line => ("", [0.0; 4], "line-width", 1.0),
            ShapeKind::Circle => ("circle-stroke-color", BLACK, "circle-stroke-width", 0.0),
        };
        properties.assume("fill-antialias", &json!(true));
        properties.assume("line-join", &json!("round"));
        properties.assume(&own("blur"), &json!(0));
        // A line whose only paint is one that Tilery lacks is left out, and not drawn in black.
        let lacks_paint = properties.has("line-pattern") || properties.has("line-gradient");
        let has_pattern = kind == ShapeKind::Fill && properties.has(&own("pattern"));
        let pattern = has_pattern.then(|| properties.shared(&own("pattern"), String::new()));
        let symbolizer = Self {
            kind,
            pattern: pattern.transpose()?,
            colour: properties.get(&own("color"), if lacks_paint { [0.0; 4] } else { BLACK })?,
            opacity: properties.get(&own("opacity"), 1.0)?,
            stroke_colour: properties.get(stroke_name, stroke_default)?,
            stroke_opacity: properties
                .get(only(ShapeKind::Circle, "circle-stroke-opacity"), 1.0)?,
            width: properties.get(width_name, width)?,
            radius: properties.get(only(ShapeKind::Circle, "circle-radius"), 5.0)?,
            gap: properties.get(only(ShapeKind::Line, "line-gap-width"), 0.0)?,
            offset: properties.get(only(ShapeKind::Line, "line-offset"), 0.0)?,
            dashes: properties.shared(only(ShapeKind::Line, "line-dasharray"), Vec::new())?,
            cap: properties
                .keyword(only(ShapeKind::Line, "line-cap"), &["butt", "round", "square"])?,
            sort_key: properties.get(&own("sort-key"), 0.0)?,
            translate: properties.shared(&own("translate"), [0.0; 2])?,
        };
        if symbolizer.cap.varies() {
            properties.notes.insert("line-cap cannot differ between features".into());
        }
        let is_undrawable =
            |dashes: Vec<f32>| has_gaps(&dashes) && dash_pattern(dashes, LineCap::Butt).is_none();
        if symbolizer.dashes.constants().into_iter().any(is_undrawable) {
            let cause = "line-dasharray is ignored: it may have up to 8 lengths, none negative";
            properties.notes.insert(cause.into());
        }
        Ok(symbolizer)
    }

    /// How many CSS pixels beyond its geometry a feature may show at a zoom.
    pub(crate) fn reach(&self, context: &Context<'_>) -> f32 {
        let size = |property: &Property<f32>| property.magnitude(context, MAX_PIXELS);
        let [x, y] = self.translation(context);
        let own = match self.kind {
            ShapeKind::Fill => 0.0,
            // A mitre of an offset line lies up to twice as far out.
            ShapeKind::Line => 2.0 * (size(&self.offset) + size(&self.width)) + size(&self.gap),
            ShapeKind::Circle => size(&self.radius) + size(&self.width),
        };
        own + x.abs().max(y.abs()) + 2.0
    }

    /// How far the layer is moved right and down, in CSS pixels.
    pub(crate) fn translation(&self, context: &Context<'_>) -> [f32; 2] {
        self.translate.at(context).map(|pixels| pixels.clamp(-MAX_PIXELS, MAX_PIXELS))
    }

    /// The function that gives a feature's style at the zoom of `context`, or `None` if it would not
    /// show. `pixel_ratio` is 2 for `@2x`.
    pub(crate) fn styler<'a>(
        &'a self,
        context: &Context<'_>,
        pixel_ratio: u32,
    ) -> impl Fn(&Context<'_>) -> Option<ShapeStyle> + use<'a> {
        let colours = [&self.colour, &self.stroke_colour].map(|it| it.for_features(context));
        let opacities = [&self.opacity, &self.stroke_opacity].map(|it| it.for_features(context));
        let sizes = [&self.width, &self.radius, &self.gap].map(|it| it.for_features(context));
        let (offset, sort_key) =
            (self.offset.for_features(context), self.sort_key.for_features(context));
        let device_pixel = 1.0 / pixel_ratio as f32;
        move |context| {
            let [colour, stroke] = colours.each_ref().map(|colour| colour(context));
            let [opacity, stroke_opacity] = opacities.each_ref().map(|opacity| opacity(context));
            let [width, radius, gap] =
                sizes.each_ref().map(|size| size(context).clamp(0.0, MAX_PIXELS));
            let mut style = ShapeStyle { sort_key: sort_key(context), ..ShapeStyle::default() };
            match self.kind {
                ShapeKind::Fill if self.pattern.is_some() => style.fill = rgba(BLACK, opacity),
                ShapeKind::Fill => {
                    (style.fill, style.stroke) = (rgba(colour, opacity), rgba(stroke, opacity));
                    style.width =
                        if style.stroke[3] > 0 { OUTLINE_WIDTH * device_pixel } else { 0.0 };
                }
                ShapeKind::Line if width > 0.0 => {
                    (style.stroke, style.width) = (rgba(colour, opacity), width);
                    style.offset = offset(context).clamp(-MAX_PIXELS, MAX_PIXELS);
                    style.radius = if gap > 0.0 { f32::midpoint(gap, width) } else { 0.0 };
                }
                ShapeKind::Circle if radius + width > 0.0 => {
                    (style.fill, style.stroke) =
                        (rgba(colour, opacity), rgba(stroke, stroke_opacity));
                    style.width = if style.stroke[3] > 0 { width } else { 0.0 };
                    // MapLibre's outline lies outside the radius, and its edges fade inwards by a pixel.
                    let middle = radius + style.width / 2.0;
                    style.radius = (middle - device_pixel / 2.0).max(middle / 2.0);
                }
                _ => {}
            }
            (style.fill[3] > 0 || (style.stroke[3] > 0 && style.width > 0.0)).then_some(style)
        }
    }

    /// The layer at a zoom in the pixels of an image, if all features look alike and their lines are solid,
    /// with no gap, offset or visible cap. Circles are drawn only for points.
    pub(crate) fn drawing(&self, context: &Context<'_>, pixel_ratio: u32) -> Option<Drawing> {
        let numbers = [&self.opacity, &self.stroke_opacity, &self.width, &self.radius, &self.gap];
        if numbers.iter().any(|number| number.varies())
            || self.colour.varies()
            || self.stroke_colour.varies()
            || self.sort_key.varies()
            || self.may_offset()
        {
            return None;
        }
        let ShapeStyle { fill, stroke, width, radius, .. } =
            self.styler(context, pixel_ratio)(context)?;
        let (outline, none) = ((stroke, width), Drawing::default());
        let is_plain = |(_, is_dashed): (LinePattern, bool)| !is_dashed && width <= THIN_LINE;
        let drawing = match self.kind {
            ShapeKind::Fill => Drawing { area_colour: fill, area_outline: outline, ..none },
            ShapeKind::Line if radius == 0.0 && self.line_pattern(context).is_none_or(is_plain) => {
                Drawing { line: outline, area_outline: outline, ..none }
            }
            ShapeKind::Line => return None,
            ShapeKind::Circle => {
                Drawing { circle_colour: fill, circle_outline: outline, radius, ..none }
            }
        };
        Some(drawing.scaled(pixel_ratio as f32))
    }

    /// Whether lines may be moved off their geometry.
    pub(crate) fn may_offset(&self) -> bool {
        self.offset.expression.is_some() || self.offset.at(&Context::default()) != 0.0
    }

    /// The dashes and caps of lines at a zoom, and whether they have dashes. `None` for solid lines
    /// with round caps.
    pub(crate) fn line_pattern(&self, context: &Context<'_>) -> Option<(LinePattern, bool)> {
        let context = Some(context.at_whole_zoom()).filter(|_| self.kind == ShapeKind::Line)?;
        let cap = match &*self.cap.at(&context) {
            "round" => LineCap::Round,
            "square" => LineCap::Square,
            _ => LineCap::Butt,
        };
        // MapLibre gives dashes no square caps.
        let dash_cap = if cap == LineCap::Round { cap } else { LineCap::Butt };
        let dashed = dash_pattern(self.dashes.at(&context), dash_cap).map(|it| (it, true));
        dashed
            .or(LinePattern::new(&[], cap).filter(|_| cap != LineCap::Round).map(|it| (it, false)))
    }
}

fn has_gaps(lengths: &[f32]) -> bool {
    lengths.iter().skip(1).step_by(2).any(|&gap| gap != 0.0)
}

/// The dashes of a `line-dasharray`, whose last length, if it is a dash, runs on into the first.
fn dash_pattern(mut lengths: Vec<f32>, cap: LineCap) -> Option<LinePattern> {
    lengths.extend((lengths.len() % 2 == 1).then_some(0.0));
    LinePattern::new(&lengths, cap).filter(|_| has_gaps(&lengths)).map(LinePattern::in_widths)
}
