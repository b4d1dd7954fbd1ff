//! Reads the `layers` of a MapLibre style as rules.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::{Map, Value as Json, json};
use tilery_render::Blend;

use super::expression::{Colour, Context, Expression, Parser, Type, convert_filter};
use super::property::{Properties, Property};
use super::rasters::{HillshadeSymbolizer, RasterSymbolizer, ReliefSymbolizer};
use super::shapes::{BLACK, ShapeKind, ShapeSymbolizer};
use super::symbols::SymbolSymbolizer;

/// A style has up to this many layers.
const MAX_LAYERS: usize = 1000;
/// A note lists up to this many of the layers that it is about.
const MAX_NOTED_LAYERS: usize = 5;
/// The limit on the JSON that layers with `ref` take from others, together.
const MAX_REFERRED_BYTES: usize = 4 << 20;
/// The keys of a layer beside [`REFERRED`]. `interactive` is from older styles, and changes no image.
const OWN_KEYS: [&str; 5] = ["id", "paint", "metadata", "ref", "interactive"];
/// What a layer with `ref` takes from the layer that it names.
const REFERRED: [&str; 7] =
    ["type", "source", "source-layer", "minzoom", "maxzoom", "filter", "layout"];

/// The layers of a style, from the bottom up.
#[derive(Debug, Default)]
pub(crate) struct MapRules {
    pub(crate) rules: Vec<MapRule>,
    /// What is not drawn as the style asks.
    pub(crate) notes: Vec<String>,
}

/// One layer of a style.
#[derive(Debug)]
pub(crate) struct MapRule {
    pub(crate) id: String,
    pub(super) zooms: Range<f64>,
    /// The index of what the rule draws among the map's inputs. A background has none.
    pub(crate) input: Option<usize>,
    pub(super) filter: Option<Expression>,
    pub(crate) symbolizer: MapSymbolizer,
    /// The opacity and the blend mode of the rule's whole image.
    pub(super) opacity: Property<f32>,
    pub(crate) blend: Blend,
    /// The indices of the fields that the rule reads.
    pub(crate) columns: Vec<usize>,
    pub(crate) reads_ids: bool,
    /// About how many terms the rule evaluates for one feature at most.
    pub(crate) cost: usize,
    /// The layer's `metadata`.
    pub(super) metadata: Json,
}

#[derive(Debug)]
pub(crate) enum MapSymbolizer {
    /// A colour, or the name of a pattern.
    Background(Property<Colour>, Option<Property<String>>),
    Shapes(Box<ShapeSymbolizer>),
    Symbols(Box<SymbolSymbolizer>),
    Raster(Box<RasterSymbolizer>),
    Hillshade(Box<HillshadeSymbolizer>),
    Relief(ReliefSymbolizer),
}

/// What a style layer needs of its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceUse {
    Features,
    /// Colours, with the kernel that the layer asks for.
    Image(Option<&'static str>),
    Heights,
    Slopes,
}

/// The part of a source that a style layer draws.
#[derive(Debug)]
pub(crate) struct ResolvedSource {
    pub(crate) input: usize,
    /// The id of the Tilery layer.
    pub(crate) layer: String,
    pub(crate) fields: Vec<String>,
    /// The zoom from which MapLibre would load the source's tiles.
    pub(crate) min_zoom: f64,
}

/// Finds a style layer's `source` and `source-layer`. The inner error says why there is nothing to draw.
pub(crate) type Resolver<'a> =
    dyn FnMut(&str, Option<&str>, SourceUse) -> Result<Result<ResolvedSource, String>, String> + 'a;

struct Reader<'a, 'b> {
    state: &'a Json,
    resolve: &'a mut Resolver<'b>,
    terms: usize,
    referred_bytes: usize,
}

impl MapRules {
    /// The error names the layer and the property at fault.
    pub(crate) fn parse(style: &Json, resolve: &mut Resolver<'_>) -> Result<Self, String> {
        let layers = style["layers"].as_array().ok_or("it needs \"layers\", an array")?;
        if layers.len() > MAX_LAYERS {
            return Err(format!("it has {} layers, and the limit is {MAX_LAYERS}", layers.len()));
        }
        let mut reader = Reader { state: &style["state"], resolve, terms: 0, referred_bytes: 0 };
        let (mut rules, mut ids) = (Vec::new(), BTreeSet::new());
        let mut noted = BTreeMap::<String, Vec<&str>>::new();
        for (index, layer) in layers.iter().enumerate() {
            let id =
                layer["id"].as_str().ok_or_else(|| format!("layers[{index}] has no \"id\""))?;
            if !ids.insert(id) {
                return Err(format!("two layers have the id \"{id}\""));
            }
            let read =
                reader.with_reference(layer, layers).and_then(|layer| reader.rule(id, &layer));
            let (rule, notes) = read.map_err(|cause| format!("the layer \"{id}\": {cause}"))?;
            rules.extend(rule);
            notes.into_iter().for_each(|note| noted.entry(note).or_default().push(id));
        }
        let note = |(note, ids): (String, Vec<&str>)| {
            let (named, others) = ids.split_at(ids.len().min(MAX_NOTED_LAYERS));
            let more = Some(others.len()).filter(|&count| count > 0);
            let more = more.map(|count| format!(" and {count} more")).unwrap_or_default();
            format!("{note} (in {}{more})", named.join(", "))
        };
        let mut notes: Vec<_> = noted.into_iter().map(note).collect();
        let is_set = |key: &&str| match &style[*key] {
            Json::Null => false,
            value => *value != json!(0) && value["type"] != "mercator",
        };
        let flat = [
            "terrain",
            "sky",
            "fog",
            "projection",
            "pitch",
            "bearing",
            "roll",
            "font-faces",
            "imports",
        ];
        notes.extend(flat.into_iter().filter(is_set).map(|key| format!("{key} is ignored")));
        Ok(Self { rules, notes })
    }

    pub(crate) fn has_symbols(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule.symbolizer, MapSymbolizer::Symbols(_)))
    }

    /// The names of icons and patterns that the style writes out.
    pub(crate) fn image_names(&self) -> BTreeSet<String> {
        let of_pattern = |pattern: &Option<Property<String>>| {
            pattern.as_ref().map(Property::constants).unwrap_or_default()
        };
        let of_rule = |rule: &MapRule| match &rule.symbolizer {
            MapSymbolizer::Background(_, pattern) => of_pattern(pattern),
            MapSymbolizer::Shapes(shapes) => of_pattern(&shapes.pattern),
            MapSymbolizer::Symbols(symbols) => symbols.icon_names(),
            _ => Vec::new(),
        };
        self.rules.iter().flat_map(of_rule).collect()
    }

    /// Whether any rule draws an icon or a pattern.
    pub(crate) fn needs_sprite(&self) -> bool {
        self.rules.iter().any(|rule| match &rule.symbolizer {
            MapSymbolizer::Background(_, pattern) => pattern.is_some(),
            MapSymbolizer::Shapes(shapes) => shapes.pattern.is_some(),
            MapSymbolizer::Symbols(symbols) => symbols.has_icons,
            _ => false,
        })
    }
}

impl Reader<'_, '_> {
    /// A layer, with what it takes from the one that its `ref` names.
    fn with_reference(&mut self, layer: &Json, layers: &[Json]) -> Result<Json, String> {
        let mut layer = layer.clone();
        let Some(name) = layer.get("ref").cloned() else { return Ok(layer) };
        let other = layers.iter().find(|other| other["id"] == name);
        let other = other.ok_or_else(|| format!("its \"ref\" is {name}, which is no layer"))?;
        for key in REFERRED {
            self.referred_bytes += other[key].to_string().len();
            layer[key] = other[key].clone();
        }
        if self.referred_bytes > MAX_REFERRED_BYTES {
            return Err(format!("the layers take over {MAX_REFERRED_BYTES} bytes through \"ref\""));
        }
        Ok(layer)
    }

    /// A layer's rule, unless it draws nothing; and its notes.
    fn rule(
        &mut self,
        id: &str,
        layer: &Json,
    ) -> Result<(Option<MapRule>, BTreeSet<String>), String> {
        let skipped = |cause: String| Ok((None, BTreeSet::from([cause])));
        let mut layout =
            Properties::new(layer, Parser { state: Some(self.state), ..Parser::default() })?;
        if layout.keyword("visibility", &["visible", "none"])?.at(&Context::default()) == "none" {
            return Ok((None, BTreeSet::new()));
        }
        let kind = layer["type"].as_str().ok_or("it has no \"type\"")?;
        let usage = match kind {
            "background" => None,
            "fill" | "fill-extrusion" | "line" | "circle" | "symbol" => Some(SourceUse::Features),
            "raster" => Some(SourceUse::Image(kernel(&layer["paint"]))),
            "hillshade" => Some(SourceUse::Slopes),
            "color-relief" => Some(SourceUse::Heights),
            "heatmap" | "sky" | "custom" => return skipped(format!("a {kind} layer is not drawn")),
            _ => return Err(format!("there is no layer type \"{kind}\"")),
        };
        let mut source = None;
        if let Some(usage) = usage {
            let name = layer["source"].as_str().ok_or("it has no \"source\"")?;
            match (self.resolve)(name, layer["source-layer"].as_str(), usage)? {
                Ok(resolved) => source = Some(resolved),
                Err(cause) => return skipped(cause),
            }
        }
        let fields = source.as_ref().map_or(&[][..], |source| &source.fields);
        let terms = self.terms + layout.parser.terms;
        let parser = Parser { fields, state: Some(self.state), terms, ..Parser::default() };
        let mut properties = Properties::new(layer, parser)?;
        properties.keyword("visibility", &["visible"])?;
        let filter = layer.get("filter").filter(|filter| !filter.is_null()).map(|filter| {
            let parsed = properties.parser.parse(&convert_filter(filter), Some(Type::Boolean));
            parsed.map_err(|cause| format!("filter: {cause}"))
        });
        let (filter, symbolizer) = (filter.transpose()?, symbolizer(kind, &mut properties)?);
        let is_whole = matches!(kind, "background" | "raster" | "color-relief");
        let opacity = format!("{kind}{}-opacity", if is_whole { "" } else { "-layer" });
        let (opacity, blend) = (properties.shared(&opacity, 1.0)?, format!("{kind}-layer-blend"));
        let mode = Blend::NAMED.into_iter().find(|mode| layer["paint"][&blend] == mode.name());
        properties.assume(&blend, &mode.unwrap_or_default().name().into());
        let (mut notes, parser) = properties.finish();
        self.terms = parser.terms;
        let keys = layer.as_object().into_iter().flat_map(Map::keys);
        let is_known = |key: &&String| REFERRED.iter().chain(&OWN_KEYS).any(|known| known == key);
        let unknown = keys.filter(|key| !is_known(key));
        notes
            .extend(unknown.map(|key| format!("\"{key}\" is ignored, as no layer has such a key")));
        let owner = source.as_ref().map_or("a background", |source| &source.layer);
        notes.extend(
            parser.unknown_fields.iter().map(|it| format!("{owner} has no field \"{it}\"")),
        );
        let zoom = |key: &str, default: f64| match &layer[key] {
            Json::Null => Ok(default),
            value => value.as_f64().ok_or_else(|| format!("{key} must be a number")),
        };
        let min_zoom = zoom("minzoom", 0.0)?.max(source.as_ref().map_or(0.0, |it| it.min_zoom));
        let rule = MapRule {
            id: id.into(),
            zooms: min_zoom..zoom("maxzoom", f64::INFINITY)?,
            input: source.as_ref().map(|source| source.input),
            filter,
            symbolizer,
            opacity,
            blend: mode.unwrap_or_default(),
            columns: parser.used_fields.into_iter().collect(),
            reads_ids: parser.reads_ids,
            cost: parser.cost,
            metadata: layer["metadata"].clone(),
        };
        Ok((Some(rule), notes))
    }
}

/// The resampling kernel that a raster layer asks for, under Tilery's name.
fn kernel(paint: &Json) -> Option<&'static str> {
    match paint["resampling"].as_str().or(paint["raster-resampling"].as_str())? {
        "nearest" => Some("nearest"),
        _ => Some("bilinear"),
    }
}

fn symbolizer(kind: &str, properties: &mut Properties<'_>) -> Result<MapSymbolizer, String> {
    properties.assume("resampling", &json!("linear"));
    let shape_kind = match kind {
        "background" => {
            let pattern = properties.has("background-pattern");
            let pattern = pattern.then(|| properties.shared("background-pattern", String::new()));
            let colour = properties.shared("background-color", BLACK)?;
            return Ok(MapSymbolizer::Background(colour, pattern.transpose()?));
        }
        "symbol" => return Ok(MapSymbolizer::Symbols(SymbolSymbolizer::parse(properties)?.into())),
        "raster" => {
            for name in ["resampling", "raster-resampling"] {
                let is_plain = properties.is_plain(name);
                properties.keyword(name, &["linear", "nearest"])?;
                let note = format!("{name} cannot be an expression, and is ignored");
                properties.notes.extend((!is_plain).then_some(note));
            }
            return Ok(MapSymbolizer::Raster(RasterSymbolizer::parse(properties)?.into()));
        }
        "hillshade" => {
            return Ok(MapSymbolizer::Hillshade(HillshadeSymbolizer::parse(properties)?.into()));
        }
        "color-relief" => return ReliefSymbolizer::parse(properties).map(MapSymbolizer::Relief),
        "line" => ShapeKind::Line,
        "circle" => ShapeKind::Circle,
        _ => ShapeKind::Fill,
    };
    Ok(MapSymbolizer::Shapes(ShapeSymbolizer::parse(shape_kind, kind, properties)?.into()))
}

impl MapRule {
    pub(crate) fn shows_at(&self, zoom: f64) -> bool {
        self.zooms.contains(&zoom) && self.opacity_at(zoom) > 0.0
    }

    pub(crate) fn opacity_at(&self, zoom: f64) -> f32 {
        self.opacity.at(&Context::at(zoom)).clamp(0.0, 1.0)
    }

    pub(crate) fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    /// Whether the feature in a context passes the rule's filter.
    pub(crate) fn keeps(&self, context: &Context<'_>) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.holds(&context.at_whole_zoom()))
    }
}
