//! How one feature is labelled. Names and defaults follow MapLibre's symbol layers.

use std::sync::Arc;

use tilery_render::Rgba;

use crate::IconImage;

/// Where on its feature a label goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Inside a polygon, along a line, or at a point.
    Auto,
    /// Inside a polygon, at the middle of a line, or at a point, and never bent.
    Point,
    /// Along lines and rings, again and again.
    Line {
        /// The pixels from one label to the next.
        spacing: f32,
    },
    /// Along lines and rings, at the middle of each.
    LineCentre,
}

/// The side of a label that lies at its point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the sides and corners of a rectangle")]
pub enum Anchor {
    #[default]
    Centre,
    Left,
    Right,
    Top,
    Bottom,
    TopLeft,
    TopRight,
    BottomLeft,
    BottomRight,
}

impl Anchor {
    /// How far across and down the label it lies, from 0 to 1.
    pub(crate) fn fractions(self) -> [f32; 2] {
        match self {
            Self::Centre => [0.5, 0.5],
            Self::Left => [0.0, 0.5],
            Self::Right => [1.0, 0.5],
            Self::Top => [0.5, 0.0],
            Self::Bottom => [0.5, 1.0],
            Self::TopLeft => [0.0, 0.0],
            Self::TopRight => [1.0, 0.0],
            Self::BottomLeft => [0.0, 1.0],
            Self::BottomRight => [1.0, 1.0],
        }
    }
}

/// How the lines of a wrapped label are aligned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Justify {
    /// Towards the anchor.
    Auto,
    /// At their left ends.
    Left,
    /// At their middles.
    #[default]
    Centre,
    /// At their right ends.
    Right,
}

/// A feature's text and icon. Pixels are those of a plain tile, and are doubled for `@2x`.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Label {
    /// The text, which may be empty. A line feed starts a new line.
    pub text: String,
    /// The names of fonts, such as `Noto Sans Bold`, in order of preference.
    pub font: Arc<[String]>,
    /// The size of an em in pixels.
    pub size: f32,
    /// The colour of the text.
    pub colour: Rgba,
    /// The halo's colour, and its width in pixels.
    pub halo: (Rgba, f32),
    /// The positions around a point that are tried, in order.
    pub anchors: Vec<Anchor>,
    /// A move to the right and down, in ems, which turns with the text.
    pub offset: [f32; 2],
    /// A move away from the point, in ems.
    pub radial_offset: f32,
    /// A move to the right and down, in pixels.
    pub translate: [f32; 2],
    /// The width at which text is wrapped, in ems.
    pub max_width: f32,
    /// The distance between lines, in ems.
    pub line_height: f32,
    /// Extra space between letters, in ems.
    pub letter_spacing: f32,
    /// The alignment of lines.
    pub justify: Justify,
    /// Degrees clockwise.
    pub rotation: f32,
    /// The pixels around the text that other labels keep out of.
    pub padding: f32,
    /// The radius in pixels of a circle that is drawn at the point, which other labels keep off.
    pub marker_radius: f32,
    /// Whether the text is shown even where it meets an earlier label.
    pub allows_overlap: bool,
    /// Whether later labels may meet the text.
    pub ignores_placement: bool,
    /// Whether the icon is shown where the text has no room.
    pub is_optional: bool,
    /// Whether text and icon stay level on a line, as a road's shield does.
    pub is_upright: bool,
    /// The sharpest bend that text follows, in degrees.
    pub max_angle: f32,
    /// An image at the point.
    pub icon: Option<Icon>,
}

impl Default for Label {
    fn default() -> Self {
        Self {
            text: String::new(),
            font: Arc::default(),
            size: 16.0,
            colour: [0, 0, 0, 255],
            halo: ([0; 4], 0.0),
            anchors: Vec::new(),
            offset: [0.0; 2],
            radial_offset: 0.0,
            translate: [0.0; 2],
            max_width: 10.0,
            line_height: 1.2,
            letter_spacing: 0.0,
            justify: Justify::Centre,
            rotation: 0.0,
            padding: 2.0,
            marker_radius: 0.0,
            allows_overlap: false,
            ignores_placement: false,
            is_optional: false,
            is_upright: false,
            max_angle: 45.0,
            icon: None,
        }
    }
}

/// An image that is placed as a label is.
#[derive(Clone, Debug)]
pub struct Icon {
    /// The pixels.
    pub image: Arc<IconImage>,
    /// A factor on the image's own size.
    pub size: f32,
    /// The side that lies at the point.
    pub anchor: Anchor,
    /// A move to the right and down, in pixels before `size` applies.
    pub offset: [f32; 2],
    /// Degrees clockwise.
    pub rotation: f32,
    /// From 0 to 1.
    pub opacity: f32,
    /// The colour of an image that is a signed distance field.
    pub colour: Rgba,
    /// The pixels around the icon that other labels keep out of.
    pub padding: f32,
    /// Whether the icon is shown even where it meets an earlier label.
    pub allows_overlap: bool,
    /// Whether later labels may meet the icon.
    pub ignores_placement: bool,
    /// Whether the text is shown where the icon has no room.
    pub is_optional: bool,
}

impl Icon {
    /// An image at its own size, centred on the point.
    pub fn new(image: Arc<IconImage>) -> Self {
        Self {
            image,
            size: 1.0,
            anchor: Anchor::Centre,
            offset: [0.0; 2],
            rotation: 0.0,
            opacity: 1.0,
            colour: [0, 0, 0, 255],
            padding: 2.0,
            allows_overlap: false,
            ignores_placement: false,
            is_optional: false,
        }
    }
}
