//! The `sources` of a MapLibre style, which name Tilery's layers as `tilery://ID?PARAMETERS`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::Error;
use crate::layer::{Layer, Services};
use crate::params::{Format, Parameters, Query, StyleUse};
use crate::style::map::{FeatureInput, MapInput, RasterInput, ResolvedSource, SourceUse};

const SCHEME: &str = "tilery://";

/// A source's `tilery://` address.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    /// One id, or several with commas between them.
    pub(super) ids: &'a str,
    pub(super) query: Query<'a>,
}

impl<'a> Address<'a> {
    pub(super) fn of(source: &'a Json) -> Option<Self> {
        let url = [&source["url"], &source["tiles"][0], &source["data"]]
            .into_iter()
            .find_map(Json::as_str)?;
        let (scheme, rest) = url.trim().split_at_checked(SCHEME.len())?;
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        // A template of tiles goes on after the id.
        let ids = path.split('/').next().filter(|_| scheme.eq_ignore_ascii_case(SCHEME))?;
        Some(Self { ids, query: Query(query) })
    }

    pub(super) fn ids(self) -> impl Iterator<Item = &'a str> {
        self.ids.split(',').map(str::trim)
    }

    /// The parameters for one of the address's layers. Among several, they are divided as in a stack.
    fn parameters(self, layer: &Layer) -> Result<Parameters, Error> {
        if !self.ids.contains(',') {
            return Parameters::from_strict_query(self.query, StyleUse::Whole);
        }
        let shared = layer.source.suiting(&Parameters::from_query(self.query)?);
        Ok(Parameters::prefixed(self.query, &format!("{}.", layer.id))?.over(&shared))
    }
}

/// One of Tilery's layers, as some rules of a map use it.
#[derive(Debug)]
pub(super) struct Input {
    /// The name of the style's source.
    pub(super) source: String,
    pub(super) layer: Arc<Layer>,
    /// The parameters in the source's address.
    pub(super) overrides: Parameters,
    usage: SourceUse,
    fields: Vec<String>,
    tile_zooms: (f64, f64),
}

/// Finds the layers that a style's rules draw.
pub(super) struct Sources<'a> {
    pub(super) style: &'a Json,
    pub(super) members: &'a [Arc<Layer>],
    pub(super) inputs: Vec<Input>,
    pub(super) notes: BTreeSet<String>,
}

impl Sources<'_> {
    /// See [`crate::style::map::Resolver`].
    pub(super) fn resolve(
        &mut self,
        name: &str,
        source_layer: Option<&str>,
        usage: SourceUse,
    ) -> Result<Result<ResolvedSource, String>, String> {
        let source = self.style["sources"]
            .get(name)
            .ok_or_else(|| format!("there is no source \"{name}\""))?;
        let address = Address::of(source).ok_or_else(|| {
            format!("its source \"{name}\" is not one of Tilery's layers; give that \"url\": \"{SCHEME}ID\"")
        })?;
        let suitable: &[_] = match usage {
            SourceUse::Features => &["vector", "geojson"],
            SourceUse::Image(_) => &["raster"],
            SourceUse::Heights | SourceUse::Slopes => &["raster-dem"],
        };
        if !suitable.iter().any(|kind| source["type"] == *kind) {
            return Err(format!(
                "its source \"{name}\" has the type {}, and must be \"{}\"",
                source["type"], suitable[0]
            ));
        } else if usage != SourceUse::Features && address.ids.contains(',') {
            return Err(format!(
                "its source \"{name}\" lists several layers, as only a vector source may"
            ));
        }
        let named = address.ids().find(|id| Some(*id) == source_layer);
        let only = || Some(address.ids.trim()).filter(|_| self.has_one_layer(name, address, usage));
        let layer =
            named.or_else(only).and_then(|id| self.members.iter().find(|layer| layer.id == id));
        let Some(layer) = layer else {
            return Ok(Err(match source_layer {
                Some(wanted) => {
                    format!("nothing is drawn of \"{wanted}\", which the source \"{name}\" lacks")
                }
                None => format!(
                    "nothing is drawn without a source-layer, as the source \"{name}\" has several"
                ),
            }));
        };
        let lacking = ["bounds", "cluster", "promoteId", "filter"].into_iter();
        let lacking = lacking.filter(|key| source.get(key).is_some_and(|value| *value != false));
        self.notes.extend(lacking.map(|key| format!("{key} is ignored (in the source {name})")));
        let tile_size = if usage == SourceUse::Features {
            512.0
        } else {
            source["tileSize"].as_f64().unwrap_or(256.0)
        };
        let zoom_offset = (512.0 / tile_size.clamp(32.0, 2048.0)).log2();
        let is_known = |input: &Input| {
            input.source == name && input.layer.id == layer.id && input.usage == usage
        };
        let input = if let Some(known) = self.inputs.iter().position(is_known) {
            known
        } else {
            let tile_zooms = (zoom_offset, source["maxzoom"].as_f64().unwrap_or(f64::INFINITY));
            let input = Input::new((name, address), layer, usage, tile_zooms);
            self.inputs.push(input.map_err(|cause| format!("its source \"{name}\": {cause}"))?);
            self.inputs.len() - 1
        };
        Ok(Ok(ResolvedSource {
            input,
            layer: layer.id.clone(),
            fields: self.inputs[input].fields.clone(),
            min_zoom: source["minzoom"].as_f64().unwrap_or(0.0) - zoom_offset,
        }))
    }

    /// Whether a source is one layer, which the style knows by at most one `source-layer`. Then that name
    /// can mean nothing else.
    fn has_one_layer(&self, name: &str, address: Address<'_>, usage: SourceUse) -> bool {
        let layers = self.style["layers"].as_array().into_iter().flatten();
        let of_source =
            layers.filter(|layer| layer["source"] == name && usage == SourceUse::Features);
        let names: BTreeSet<_> =
            of_source.filter_map(|layer| layer["source-layer"].as_str()).collect();
        !address.ids.contains(',') && names.len() <= 1
    }
}

impl Input {
    fn new(
        (source, address): (&str, Address<'_>),
        layer: &Arc<Layer>,
        usage: SourceUse,
        tile_zooms: (f64, f64),
    ) -> Result<Self, Error> {
        if layer.source.archive().is_some() || layer.is_plain_table() {
            return Err(layer.lacks("a map"));
        }
        let overrides = address.parameters(layer)?;
        let mut input = Self {
            source: source.into(),
            layer: Arc::clone(layer),
            overrides,
            usage,
            fields: Vec::new(),
            tile_zooms,
        };
        let style = input.parameters(&Parameters::default())?.over(&layer.style);
        let unsuitable = |what: &str| {
            Error::Unusable(format!("\"{}\" is {}, {what}", layer.id, layer.source.kind_name()))
        };
        let is_heights = matches!(usage, SourceUse::Heights | SourceUse::Slopes);
        if is_heights && layer.has_features() {
            return Err(unsuitable("and has no heights"));
        }
        // A saved style may have parameters for its own contours, which heights have no use for.
        let checked = if is_heights { layer.source.suiting(&style) } else { style.clone() };
        layer.source.check(&checked)?;
        if usage == SourceUse::Features {
            let tile_layer =
                layer.source.vector_layers(&layer.id, &style.without(&["fields"]))?.pop();
            let tile_layer = tile_layer
                .ok_or_else(|| unsuitable("which has features only with ?algorithm=contours"))?;
            input.fields = tile_layer.fields.into_iter().map(|(name, _)| name).collect();
        }
        Ok(input)
    }

    /// What overrides the layer's saved style: the map's own parameters, the rule's, and the address's.
    pub(super) fn parameters(&self, of_map: &Parameters) -> Result<Parameters, Error> {
        let of_rule = match self.usage {
            SourceUse::Features | SourceUse::Image(None) => String::new(),
            SourceUse::Image(Some(kernel)) => format!("resampling={kernel}"),
            SourceUse::Heights => "algorithm=relief".into(),
            SourceUse::Slopes => "algorithm=slope".into(),
        };
        let of_rule = Parameters::from_query(Query(&of_rule))?;
        Ok(self.layer.source.suiting(of_map).over(&of_rule).over(&self.overrides))
    }

    /// The input of a compiled style, and a hash of what it shows.
    pub(super) async fn compile(
        &self,
        services: &Services,
        of_map: &Parameters,
    ) -> Result<(MapInput, blake3::Hash), Error> {
        let (layer, overrides) = (&self.layer, self.parameters(of_map)?);
        if self.usage == SourceUse::Features {
            let filter_text = overrides.over(&layer.style).one("filter").map(str::to_owned);
            let style = layer.compile_features(services, overrides).await?;
            let features = style.layers.first().ok_or_else(Error::task_failed)?;
            let (source, filter) = (Arc::clone(&features.source), features.filter.clone());
            let input = FeatureInput { source, filter, filter_text, fields: self.fields.clone() };
            return Ok((MapInput::Features(input), style.identity));
        }
        let format =
            if matches!(self.usage, SourceUse::Image(_)) { Format::Png } else { Format::Cog };
        let style = layer.compile_image(services, overrides, format).await?;
        let identity = style.identity;
        Ok((MapInput::Raster(RasterInput { style, tile_zooms: self.tile_zooms }), identity))
    }
}
