//! Symbol layers: the label and the icon that they give each feature.

use std::collections::BTreeSet;

use serde_json::json;
use tilery_label::{Anchor, Icon, Justify, Label, Placement, has_font};

use super::expression::{Colour, Context};
use super::property::{Properties, Property, rgba};
use super::shapes::BLACK;

const MAX_TEXT_SIZE: f32 = 128.0;
const ANCHORS: [(&str, Anchor); 9] = [
    ("center", Anchor::Centre),
    ("left", Anchor::Left),
    ("right", Anchor::Right),
    ("top", Anchor::Top),
    ("bottom", Anchor::Bottom),
    ("top-left", Anchor::TopLeft),
    ("top-right", Anchor::TopRight),
    ("bottom-left", Anchor::BottomLeft),
    ("bottom-right", Anchor::BottomRight),
];

/// The properties of a symbol layer.
#[derive(Debug)]
pub(crate) struct SymbolSymbolizer {
    placement: Property<String>,
    spacing: Property<f32>,
    pub(super) sort_key: Property<f64>,
    text: Part,
    icon: Part,
    fonts: Property<Vec<String>>,
    halo_colour: Property<Colour>,
    halo_width: Property<f32>,
    variable_anchors: Property<Vec<String>>,
    radial_offset: Property<f32>,
    max_width: Property<f32>,
    line_height: Property<f32>,
    letter_spacing: Property<f32>,
    justify: Property<String>,
    transform: Property<String>,
    max_angle: Property<f32>,
    /// Whether the layer may have icons, and so needs the sprite.
    pub(super) has_icons: bool,
}

/// The properties that text and icons both have.
#[derive(Debug)]
struct Part {
    /// The text, or the icon's name.
    content: Property<String>,
    size: Property<f32>,
    colour: Property<Colour>,
    opacity: Property<f32>,
    anchor: Property<String>,
    offset: Property<[f32; 2]>,
    translate: Property<[f32; 2]>,
    rotation: Property<f32>,
    alignment: Property<String>,
    padding: Property<Vec<f32>>,
    allows_overlap: Property<bool>,
    /// If it is given, it overrides `allows_overlap`.
    overlap: Option<Property<String>>,
    ignores_placement: Property<bool>,
    is_optional: Property<bool>,
}

impl Part {
    fn parse(
        [prefix, content]: [&str; 2],
        size: f32,
        properties: &mut Properties<'_>,
    ) -> Result<Self, String> {
        let own = |name: &str| format!("{prefix}-{name}");
        properties.assume(&own("halo-blur"), &json!(0));
        let alignments = ["auto", "map", "viewport", "viewport-glyph"];
        let has_overlap = properties.has(&own("overlap"));
        let overlap = properties.keyword(&own("overlap"), &["never", "always", "cooperative"])?;
        if overlap.constants().iter().any(|mode| mode == "cooperative") {
            properties.notes.insert(format!("{prefix}-overlap: cooperative is taken as never"));
        }
        Ok(Self {
            content: properties.get(&own(content), String::new())?,
            size: properties.get(&own("size"), size)?,
            colour: properties.get(&own("color"), BLACK)?,
            opacity: properties.get(&own("opacity"), 1.0)?,
            anchor: properties.keyword(&own("anchor"), &ANCHORS.map(|(name, _)| name))?,
            offset: properties.get(&own("offset"), [0.0; 2])?,
            translate: properties.shared(&own("translate"), [0.0; 2])?,
            rotation: properties.get(&own("rotate"), 0.0)?,
            alignment: properties.keyword(&own("rotation-alignment"), &alignments)?,
            padding: properties.get(&own("padding"), vec![2.0])?,
            allows_overlap: properties.shared(&own("allow-overlap"), false)?,
            overlap: has_overlap.then_some(overlap),
            ignores_placement: properties.shared(&own("ignore-placement"), false)?,
            is_optional: properties.shared(&own("optional"), false)?,
        })
    }

    fn allows_overlap(&self, layout: &Context<'_>) -> bool {
        match &self.overlap {
            Some(mode) => mode.at(layout) == "always",
            None => self.allows_overlap.at(layout),
        }
    }

    /// An icon's offset with its translation, in units of `size`. The icon's rotation turns the result,
    /// but must not turn the translation.
    fn offset(&self, context: &Context<'_>, size: f32) -> [f32; 2] {
        let (layout, [right, down]) = (context.at_whole_zoom(), self.translate.at(context));
        let (sin, cos) = self.rotation.at(&layout).to_radians().sin_cos();
        let (offset, pixels) =
            (self.offset.at(&layout), [right * cos + down * sin, down * cos - right * sin]);
        [0, 1].map(|axis| offset[axis] + pixels[axis] / size.max(f32::EPSILON))
    }

    fn padding(&self, layout: &Context<'_>) -> f32 {
        self.padding.at(layout).into_iter().fold(0.0, f32::max)
    }
}

fn anchor_named(name: &str) -> Option<Anchor> {
    ANCHORS.iter().find(|(known, _)| *known == name).map(|(_, anchor)| *anchor)
}

impl SymbolSymbolizer {
    pub(super) fn parse(properties: &mut Properties<'_>) -> Result<Self, String> {
        for (name, drawn) in [
            ("text-keep-upright", json!(true)),
            ("icon-keep-upright", json!(false)),
            ("icon-text-fit", json!("none")),
            ("icon-halo-width", json!(0)),
            ("symbol-z-order", json!("auto")),
            ("symbol-z-order", json!("source")),
        ] {
            properties.assume(name, &drawn);
        }
        if properties.has("text-variable-anchor")
            && properties.has("text-offset")
            && !properties.has("text-radial-offset")
        {
            let note = "text-offset is taken as a text-radial-offset of its longer side";
            properties.notes.insert(note.into());
        }
        let symbolizer = Self {
            has_icons: properties.has("icon-image"),
            placement: properties.keyword("symbol-placement", &["point", "line", "line-center"])?,
            spacing: properties.shared("symbol-spacing", 250.0)?,
            sort_key: properties.get("symbol-sort-key", 0.0)?,
            text: Part::parse(["text", "field"], 16.0, properties)?,
            icon: Part::parse(["icon", "image"], 1.0, properties)?,
            fonts: properties.get("text-font", Vec::new())?,
            halo_colour: properties.get("text-halo-color", [0.0; 4])?,
            halo_width: properties.get("text-halo-width", 0.0)?,
            variable_anchors: properties.shared("text-variable-anchor", Vec::new())?,
            radial_offset: properties.get("text-radial-offset", 0.0)?,
            max_width: properties.get("text-max-width", 10.0)?,
            line_height: properties.get("text-line-height", 1.2)?,
            letter_spacing: properties.get("text-letter-spacing", 0.0)?,
            justify: properties.keyword("text-justify", &["center", "auto", "left", "right"])?,
            transform: properties.keyword("text-transform", &["none", "uppercase", "lowercase"])?,
            max_angle: properties.shared("text-max-angle", 45.0)?,
        };
        for fonts in BTreeSet::from_iter(symbolizer.fonts.constants()) {
            let lacking = fonts.first().filter(|_| !fonts.iter().any(|it| has_font(it)));
            let note = |font| format!("DejaVu Sans stands in for {font}, which is not installed");
            properties.notes.extend(lacking.map(note));
        }
        properties.notes.extend(symbolizer.notes_on_lines().map(str::to_owned));
        let listed = symbolizer.variable_anchors.constants().concat();
        match listed.iter().find(|name| anchor_named(name).is_none()) {
            Some(name) => Err(format!("text-variable-anchor: \"{name}\" is not an anchor")),
            None => Ok(symbolizer),
        }
    }

    /// How icons along lines differ from MapLibre's, where they do in this layer.
    fn notes_on_lines(&self) -> impl Iterator<Item = &'static str> {
        let follows_lines = self.placement.constants().iter().any(|it| it != "point");
        let is_level = |part: &Part| part.alignment.constants().iter().any(|it| it == "viewport");
        let has_text = self.text.content.varies()
            || self.text.content.constants().iter().any(|text| !text.is_empty());
        let is_moved = self.icon.translate.constants().iter().any(|&pixels| pixels != [0.0; 2]);
        let is_upright = is_level(&self.icon) || (has_text && is_level(&self.text));
        let notes = [
            (
                has_text && is_level(&self.text) != is_level(&self.icon),
                "text and icon both stay level on a line if the rotation-alignment of one is viewport",
            ),
            (is_moved && !is_upright, "icon-translate turns with the line"),
        ];
        let applies = follows_lines && self.has_icons;
        notes.into_iter().filter_map(move |(differs, note)| (applies && differs).then_some(note))
    }

    /// The names of icons that the style writes out.
    pub(super) fn icon_names(&self) -> Vec<String> {
        self.icon.content.constants()
    }

    pub(super) fn placement(&self, context: &Context<'_>) -> Placement {
        let layout = context.at_whole_zoom();
        match &*self.placement.at(&layout) {
            "line" => Placement::Line { spacing: self.spacing.at(&layout).max(1.0) },
            "line-center" => Placement::LineCentre,
            _ => Placement::Point,
        }
    }

    /// A size in pixels that no label's text exceeds at a zoom.
    pub(super) fn max_size(&self, context: &Context<'_>) -> f32 {
        self.text.size.magnitude(context, MAX_TEXT_SIZE)
    }

    pub(super) fn allows_overlap(&self, context: &Context<'_>) -> bool {
        [&self.text, &self.icon].iter().any(|part| part.allows_overlap(&context.at_whole_zoom()))
    }

    /// A feature's label, unless it has neither text nor an icon.
    pub(super) fn label(&self, context: &Context<'_>) -> Option<Label> {
        let (layout, part) = (&context.at_whole_zoom(), &self.text);
        let (icon, size) = (self.icon(context), part.size.at(context).min(MAX_TEXT_SIZE));
        let text = if size > 0.0 { part.content.at(layout) } else { String::new() };
        let text = match &*self.transform.at(layout) {
            "uppercase" => text.trim().to_uppercase(),
            "lowercase" => text.trim().to_lowercase(),
            _ => text.trim().to_owned(),
        };
        if text.is_empty() && icon.is_none() {
            return None;
        }
        let (mut offset, mut radial_offset) =
            (part.offset.at(layout), self.radial_offset.at(layout));
        let mut anchors = self.variable_anchors.at(layout);
        if anchors.is_empty() {
            anchors.push(part.anchor.at(layout));
        } else if radial_offset == 0.0 {
            // With variable anchors an offset is a distance from the point, to whichever side.
            radial_offset = offset[0].abs().max(offset[1].abs());
        }
        if radial_offset != 0.0 {
            offset = [0.0; 2];
        }
        let opacity = part.opacity.at(context);
        let is_level = |part: &Part| part.alignment.at(layout) == "viewport";
        let is_upright =
            (!text.is_empty() && is_level(part)) || (icon.is_some() && is_level(&self.icon));
        Some(Label {
            text,
            font: self.fonts.at(layout).into(),
            size,
            colour: rgba(part.colour.at(context), opacity),
            halo: (
                rgba(self.halo_colour.at(context), opacity),
                self.halo_width.at(context).max(0.0),
            ),
            anchors: anchors
                .iter()
                .map(|name| anchor_named(name).unwrap_or(Anchor::Centre))
                .collect(),
            offset,
            radial_offset,
            translate: part.translate.at(context),
            marker_radius: 0.0,
            max_width: self.max_width.at(layout),
            line_height: self.line_height.at(layout),
            letter_spacing: self.letter_spacing.at(layout),
            justify: match &*self.justify.at(layout) {
                "auto" => Justify::Auto,
                "left" => Justify::Left,
                "right" => Justify::Right,
                _ => Justify::Centre,
            },
            rotation: part.rotation.at(layout),
            padding: part.padding(layout),
            allows_overlap: part.allows_overlap(layout),
            ignores_placement: part.ignores_placement.at(layout),
            is_optional: part.is_optional.at(layout),
            is_upright,
            max_angle: self.max_angle.at(layout),
            icon,
        })
    }

    fn icon(&self, context: &Context<'_>) -> Option<Icon> {
        let (layout, part) = (&context.at_whole_zoom(), &self.icon);
        let image = context.sprite.filter(|_| self.has_icons)?.get(&part.content.at(layout))?;
        let size = Some(part.size.at(context)).filter(|size| *size > 0.0)?;
        Some(Icon {
            image: image.icon.clone(),
            size,
            anchor: anchor_named(&part.anchor.at(layout)).unwrap_or(Anchor::Centre),
            offset: part.offset(context, size),
            rotation: part.rotation.at(layout),
            opacity: part.opacity.at(context).clamp(0.0, 1.0),
            colour: rgba(part.colour.at(context), 1.0),
            padding: part.padding(layout),
            allows_overlap: part.allows_overlap(layout),
            ignores_placement: part.ignores_placement.at(layout),
            is_optional: part.is_optional.at(layout),
        })
    }
}
