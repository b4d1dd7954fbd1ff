//! Maps: layers that a MapLibre style draws from other layers.

mod client_style;
mod definition;
mod sources;
mod sprites;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value as Json;
use tilery_geo::{Bounds, TileGrid};

use self::definition::unusable;
pub(crate) use self::definition::{MapDefinition, looks_like_map_style};
use self::sources::{Input, Sources};
use self::sprites::Sprites;
use super::Layer;
use super::record::{LayerDefinition, OpenContext};
use super::source::{LayerSource, StyleRequest};
use super::stack::StackPart;
use crate::Error;
use crate::analysis::{Sampling, Statistics};
use crate::cache_key::CacheKey;
use crate::metadata::{Details, SourceSummary};
use crate::params::{Format, Parameters};
use crate::style::map::{MapInput, MapRules, MapStyle};
use crate::style::{CompiledStyle, RenderSource};

/// The parameters that a map passes on to the layers that take them.
const FOR_MEMBERS: &[&str] = &["datetime"];
const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
/// Features and text stay sharp, so a map's tiles are advertised at least to this zoom.
const MIN_MAX_ZOOM: u8 = 18;

/// A MapLibre style, with the layers that it names.
#[derive(Debug)]
pub struct MapLayer {
    style: Json,
    /// A hash of `style`.
    pub(super) fingerprint: blake3::Hash,
    /// A hash of the fonts, if the style has symbols.
    fonts: Option<blake3::Hash>,
    rules: Arc<MapRules>,
    inputs: Vec<Input>,
    members: Vec<Arc<Layer>>,
    sprites: Option<Sprites>,
    /// What is not drawn as the style asks.
    notes: Vec<String>,
}

impl MapLayer {
    fn open(definition: &MapDefinition, context: &OpenContext<'_>) -> Result<Self, Error> {
        let (style, ids) = (&definition.style, definition.members());
        let members: Vec<_> = ids.into_iter().map(context.member).collect::<Result<_, _>>()?;
        let mut sources =
            Sources { style, members: &members, inputs: Vec::new(), notes: BTreeSet::new() };
        let rules =
            MapRules::parse(style, &mut |name, layer, usage| sources.resolve(name, layer, usage));
        let (rules, Sources { inputs, mut notes, .. }) = (rules.map_err(unusable)?, sources);
        let (needs_sprite, has_sprite) = (rules.needs_sprite(), !style["sprite"].is_null());
        let lacks_sprite = needs_sprite && !has_sprite;
        notes.extend(
            lacks_sprite.then(|| "icons and patterns are not drawn, as there is no sprite".into()),
        );
        let sprites = (needs_sprite && has_sprite)
            .then(|| Sprites::open(definition, rules.image_names(), context.files));
        Ok(Self {
            fingerprint: blake3::hash(style.to_string().as_bytes()),
            style: style.clone(),
            fonts: rules.has_symbols().then(tilery_label::fonts_identity),
            notes: rules.notes.iter().cloned().chain(notes).collect(),
            rules: Arc::new(rules),
            sprites: sprites.transpose()?,
            inputs,
            members,
        })
    }

    /// Each layer that the map draws, for queries. `parameters` are the map's own.
    pub(super) fn parts(&self, parameters: &Parameters) -> Vec<StackPart<'_>> {
        let (mut parts, shared) =
            (Vec::<StackPart<'_>>::new(), parameters.clone().only(FOR_MEMBERS));
        for Input { layer, overrides, .. } in &self.inputs {
            if !parts.iter().any(|part| part.name == layer.id) {
                let overrides = layer.source.suiting(&shared).over(overrides);
                parts.push(StackPart { layer, name: layer.id.clone(), overrides });
            }
        }
        parts
    }
}

impl Layer {
    /// A file of a map's sprite, by the name that its `style.json` leads to, such as `default@2x.png`.
    pub async fn sprite_file(&self, name: &str) -> Result<Bytes, Error> {
        let missing = || {
            Error::NotFound(format!(
                "\"{}\" has no such sprite; its style.json names those that it has",
                self.id
            ))
        };
        let sprites = self.source.map().and_then(|map| map.sprites.as_ref()).ok_or_else(missing)?;
        sprites.loaded().await?.files.get(name).cloned().ok_or_else(missing)
    }
}

#[async_trait(?Send)]
impl LayerSource for MapLayer {
    fn kind_name(&self) -> &'static str {
        "a map"
    }

    fn summary(&self, tms: &TileGrid) -> SourceSummary {
        let of_sprite = self.sprites.iter().flat_map(Sprites::notes);
        let details = Details::Map {
            sources: self.members.iter().map(|layer| layer.id.clone()).collect(),
            style_layers: self.rules.rules.len(),
            notes: self.notes.iter().cloned().chain(of_sprite).collect(),
        };
        let parts = self.parts(&Parameters::default());
        let drawn: Vec<_> = parts.iter().map(|part| part.layer.source.summary(tms)).collect();
        let all = if drawn.is_empty() {
            let (centre, sample, crs, zooms) = Default::default();
            SourceSummary { bounds: WORLD, centre, sample, crs, zooms, details }
        } else {
            SourceSummary::of_members(drawn, details)
        };
        let given = self.style["center"][0].as_f64().zip(self.style["center"][1].as_f64());
        let Bounds { west, south, east, north } = all.bounds;
        let is_on_map = |&(lon, lat): &(f64, f64)| {
            (west..=east).contains(&lon) && (south..=north).contains(&lat)
        };
        let (centre, sample) =
            given.filter(is_on_map).map_or((all.centre, all.sample), |it| (it, it));
        // A style is designed in Web Mercator, whatever the CRS of its data.
        SourceSummary {
            centre,
            sample,
            crs: None,
            zooms: (0, all.zooms.1.max(MIN_MAX_ZOOM.min(tms.max_zoom()))),
            ..all
        }
    }

    fn accepts(&self, parameter: &str) -> bool {
        let is_passed_on = || self.inputs.iter().any(|input| input.layer.source.accepts(parameter));
        matches!(parameter, "opacity" | "blend")
            || (FOR_MEMBERS.contains(&parameter) && is_passed_on())
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        let shared = parameters.clone().only(FOR_MEMBERS);
        let mut inputs = self.inputs.iter().filter(|_| shared.has_any(FOR_MEMBERS));
        inputs.try_for_each(|input| {
            input.layer.source.check(&input.parameters(&shared)?.over(&input.layer.style))
        })
    }

    fn map(&self) -> Option<&MapLayer> {
        Some(self)
    }

    fn members(&self) -> Vec<&Arc<Layer>> {
        self.members.iter().collect()
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let parameters = request.overrides.over(&request.layer.style);
        let (blending, shared) = (parameters.blending()?, parameters.only(FOR_MEMBERS));
        let (mut inputs, mut key) = (Vec::new(), CacheKey::for_style(&self.fingerprint));
        key.field(self.fonts);
        for input in &self.inputs {
            let (compiled, identity) = Box::pin(input.compile(request.services, &shared)).await?;
            key.field(identity);
            inputs.push(compiled);
        }
        let mut sprites = None;
        if let Some(named) = &self.sprites {
            let loaded = named.loaded().await?;
            key.field(loaded.identity);
            sprites = Some(loaded.by_ratio.clone());
        }
        let is_exact =
            inputs.iter().all(|input| !matches!(input, MapInput::Raster(it) if !it.style.is_exact));
        let style =
            MapStyle { rules: Arc::clone(&self.rules), inputs, sprites, identity: key.finish() };
        let identity =
            key.field((blending.0.name(), blending.1)).field(format.extension()).finish();
        let source = RenderSource::Map(Arc::new(style));
        Ok(Arc::new(CompiledStyle { is_exact, blending, ..CompiledStyle::new(source, identity) }))
    }

    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let mut layers = Vec::new();
        for StackPart { layer, name, overrides } in
            self.parts(&request.overrides.over(&request.layer.style))
        {
            let request =
                layer.style_request(request.services, overrides.only(crate::params::FOR_DATA))?;
            layers.push((name, layer.source.statistics(&request, sampling).await?));
        }
        Ok(Statistics::of_layers(layers))
    }
}
