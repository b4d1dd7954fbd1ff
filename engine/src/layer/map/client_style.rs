//! `style.json`: a MapLibre style with which a client draws a layer's vector tiles as its images look.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};
use tilery_geo::TileGrid;
use tilery_render::Blend;

use super::MapLayer;
use super::sources::Address;
use crate::Error;
use crate::layer::stack::StackPart;
use crate::layer::{Layer, Services};
use crate::metadata::fitting_zoom;
use crate::params::{FOR_ALL_RENDERED, FOR_DRAWING, FOR_LABELS, Format, Parameters, Query};
use crate::style::map::StyleExport;
use crate::style::{CompiledStyle, RenderSource};

/// Contours and images are offered this many zooms beyond a raster's resolution, where they are still smooth.
const OVERZOOM: u8 = 2;

/// A style in the making.
struct ClientStyle<'a> {
    /// Makes a path absolute.
    url: &'a dyn Fn(&str) -> String,
    sources: Map<String, Json>,
    /// Each source with its `tilery://` address.
    originals: Map<String, Json>,
    layers: Vec<Json>,
    sprites: Vec<Json>,
    notes: Vec<String>,
}

impl Layer {
    /// The layer's `style.json` for a query. `url` makes a path absolute.
    pub async fn maplibre_style(
        &self,
        services: &Services,
        query: Query<'_>,
        url: &dyn Fn(&str) -> String,
    ) -> Result<Json, Error> {
        let parts = match self.source.stack() {
            Some(stack) => stack.parts(self, query)?,
            None => vec![StackPart {
                layer: self,
                name: self.id.clone(),
                overrides: Parameters::from_query(query)?,
            }],
        };
        let (sources, originals, layers, sprites, notes) = Default::default();
        let mut client = ClientStyle { url, sources, originals, layers, sprites, notes };
        for part in &parts {
            let style =
                part.layer.compile_image(services, part.overrides.clone(), Format::Png).await?;
            match part.layer.source.map() {
                Some(map) => client.add_map(map, (part, &style), self.source.stack().is_some()),
                None => client.add_layer(services, part, &style).await?,
            }
        }
        let ClientStyle { sources, originals, mut layers, sprites, notes, .. } = client;
        let mut style =
            self.source.map().map_or_else(|| json!({"version": 8}), |map| map.style.clone());
        if self.source.map().is_none() {
            // A stack's labels lie over all its layers.
            layers.sort_by_key(|layer| layer["type"] == "symbol");
        }
        if !style["metadata"].is_object() {
            style["metadata"] = json!({});
        }
        style["metadata"]["tilery:sources"] = originals.into();
        if !notes.is_empty() {
            style["metadata"]["tilery:notes"] = notes.into();
        }
        let summary = self.source.summary(&TileGrid::standard()[0]);
        if style["center"].is_null() {
            style["center"] = json!([summary.centre.0, summary.centre.1]);
            style["zoom"] = fitting_zoom(&summary.bounds).min(summary.zooms.1).into();
        }
        style["name"] = self.options.title.as_deref().unwrap_or(&self.id).into();
        (style["sources"], style["layers"]) = (sources.into(), layers.into());
        if let Some(credit) = &self.options.attribution {
            let all = style["sources"].as_object_mut().into_iter().flat_map(Map::values_mut);
            all.filter(|source| source.is_object())
                .for_each(|it| it["attribution"] = credit.as_str().into());
        }
        // The server's paths are no use to a client, and none of its business.
        let is_public = style["sprite"]
            .as_str()
            .is_some_and(|url| url.starts_with("https://") && !url.contains(['?', '@']));
        if let Some(members) = style.as_object_mut().filter(|_| !sprites.is_empty() || !is_public) {
            members.remove("sprite");
            members.extend((!sprites.is_empty()).then(|| ("sprite".into(), sprites.into())));
        }
        Ok(style)
    }
}

impl ClientStyle<'_> {
    /// Adds a source of tiles. `original` has its type and any options, and `layers` are at `address`.
    fn add_source(
        &mut self,
        name: &str,
        original: &Json,
        (address, query): (&str, &str),
        layers: &[&Layer],
    ) {
        let (mut source, mut query) = (json!({"type": original["type"]}), query.to_owned());
        let mut append = |pair: &str| query.extend([if query.is_empty() { "" } else { "&" }, pair]);
        let is_vector = !matches!(original["type"].as_str(), Some("raster" | "raster-dem"));
        let is_doubled = original["tileSize"].as_f64().is_some_and(|size| size >= 512.0);
        let suffix = if is_vector {
            source["type"] = "vector".into();
            // Any field may be in use.
            if layers.iter().any(|layer| layer.style.has_any(&["fields"])) {
                append("fields=");
            }
            ".mvt"
        } else {
            source["tileSize"] = if is_doubled { 512 } else { 256 }.into();
            let is_dem = original["type"] == "raster-dem";
            if is_dem {
                source["encoding"] = "terrarium".into();
                append("algorithm=terrarium");
            }
            match (is_doubled, is_dem) {
                (true, _) => "@2x.png",
                (false, true) => ".png",
                (false, false) => "{ratio}.png",
            }
        };
        let mark = if query.is_empty() { "" } else { "?" };
        source["tiles"] =
            json!([(self.url)(&format!("{address}/tiles/{{z}}/{{x}}/{{y}}{suffix}{mark}{query}"))]);
        let max_zoom = |layer: &&Layer| {
            let own = layer.source.summary(&TileGrid::standard()[0]).zooms.1;
            if layer.has_features() { own } else { own.saturating_add(OVERZOOM) }
        };
        // A hillshade's strength depends on the zoom of its tiles, so heights have none that is highest.
        if let Some(zoom) =
            layers.iter().map(max_zoom).max().filter(|_| original["type"] != "raster-dem")
        {
            source["maxzoom"] = zoom.into();
        }
        let credits: Vec<_> = layers.iter().flat_map(|layer| layer.credits()).collect();
        if !credits.is_empty() {
            source["attribution"] = credits.join("; ").into();
        }
        for key in ["minzoom", "maxzoom", "bounds", "attribution", "promoteId"] {
            original.get(key).inspect(|value| source[key] = (*value).clone());
        }
        self.sources.insert(name.into(), source);
        if Address::of(original).is_some() {
            self.originals.insert(name.into(), original.clone());
        }
    }

    /// Adds the layers that draw one of Tilery's, which is no map.
    async fn add_layer(
        &mut self,
        services: &Services,
        part: &StackPart<'_>,
        style: &CompiledStyle,
    ) -> Result<(), Error> {
        let StackPart { layer, name, overrides } = part;
        let parameters = overrides.over(&layer.style).without(&["fields"]);
        let has_vectors = style.symbolizer.is_some()
            || (parameters.has_contours() && layer.source.rasters().is_some());
        let tile_layer = if has_vectors {
            layer.source.vector_layers(&layer.id, &parameters)?.pop()
        } else {
            None
        };
        let mut forwarded = overrides.clone();
        let mut layers = if let Some(tile_layer) = &tile_layer {
            forwarded = forwarded.without(FOR_DRAWING).without(FOR_LABELS);
            if layer.has_features() {
                forwarded = forwarded.without(FOR_ALL_RENDERED).without(&["attribute"]);
            }
            let (fields, dimension) = (&tile_layer.fields[..], tile_layer.dimension);
            let full_outline_zoom = full_outline_zoom(services, style).await?;
            StyleExport { style, fields, dimension, full_outline_zoom }.layers()
        } else if style.blending.0 == Blend::Normal {
            vec![json!({"id": "image", "type": "raster"})]
        } else {
            vec![
                json!({"id": "image", "type": "raster", "paint": {"raster-layer-blend": style.blending.0.name()}}),
            ]
        };
        for each in &mut layers {
            each["id"] = format!("{name}-{}", each["id"].as_str().unwrap_or_default()).into();
            each["source"] = name.as_str().into();
            if tile_layer.is_some() {
                each["source-layer"] = layer.id.as_str().into();
            }
        }
        self.layers.extend(layers);
        let query = forwarded.to_query();
        let mut original = json!({"type": if tile_layer.is_some() { "vector" } else { "raster" }});
        if let Some(id) = layer.address.strip_prefix("/layers/") {
            original["url"] = format!("tilery://{id}?{query}").trim_end_matches('?').into();
        }
        self.add_source(name, &original, (&layer.address, &query), &[layer]);
        Ok(())
    }

    /// Adds a map's sources, layers and sprite. In a stack, its name goes before theirs.
    fn add_map(
        &mut self,
        map: &MapLayer,
        (part, style): (&StackPart<'_>, &CompiledStyle),
        is_in_stack: bool,
    ) {
        let renamed = |name: &str| {
            if is_in_stack { format!("{}-{name}", part.name) } else { name.to_owned() }
        };
        let of_map = part.overrides.over(&part.layer.style).only(super::FOR_MEMBERS);
        for (name, source) in map.style["sources"].as_object().into_iter().flatten() {
            let Some(address) = Address::of(source) else {
                self.sources.insert(renamed(name), source.clone());
                continue;
            };
            let member = |id| map.members.iter().find(|layer| layer.id == id).map(Arc::as_ref);
            let layers: Vec<_> = address.ids().filter_map(member).collect();
            let passed_on =
                of_map.filtered(|name| layers.iter().any(|layer| layer.source.accepts(name)));
            let is_kept = |name: &str| {
                !passed_on.mentions(name)
                    && name != "fields"
                    && (name != "algorithm" || source["type"] != "raster-dem")
            };
            let mut query = form_urlencoded::Serializer::new(passed_on.to_query());
            query.extend_pairs(address.query.pairs().filter(|(name, _)| is_kept(name)));
            let path = format!("/layers/{}", address.ids().collect::<Vec<_>>().join(","));
            self.add_source(&renamed(name), source, (&path, &query.finish()), &layers);
        }
        for layer in map.style["layers"].as_array().into_iter().flatten() {
            let (mut layer, rule) =
                (layer.clone(), map.rules.rules.iter().find(|rule| layer["id"] == rule.id));
            let source = layer["source"].as_str().map(|name| &map.style["sources"][name]);
            let has_layers =
                |source: &&Json| matches!(source["type"].as_str(), Some("vector" | "geojson"));
            if let Some(address) = source.filter(has_layers).and_then(Address::of) {
                let drawn = rule.and_then(|rule| Some(&*map.inputs[rule.input?].layer.id));
                let name =
                    drawn.or(layer["source-layer"].as_str()).unwrap_or(address.ids).to_owned();
                layer["source-layer"] = name.into();
            }
            for key in ["id", "source", "ref"] {
                if let Some(Json::String(name)) = layer.get_mut(key) {
                    *name = renamed(name);
                }
            }
            self.layers.push(layer);
        }
        for (id, _) in map.sprites.iter().flat_map(|sprites| &sprites.sheets) {
            if self.sprites.iter().any(|sheet| sheet["id"] == *id) {
                self.notes.push(format!(
                    "the sprite of {} is left out, as another has its id",
                    part.name
                ));
            } else {
                let url = (self.url)(&format!("{}/sprites/{id}", part.layer.address));
                self.sprites.push(json!({"id": id, "url": url}));
            }
        }
        if style.blending != (Blend::Normal, 1.0) {
            self.notes
                .push(format!("the opacity and the blend mode of {} are left out", part.name));
        }
    }
}

/// For outlines that thin out as polygons get small, MapLibre's zoom from which they are whole.
async fn full_outline_zoom(
    services: &Services,
    style: &CompiledStyle,
) -> Result<Option<f64>, Error> {
    let vectors = match &style.source {
        RenderSource::Rasterize(vectors, _) => vectors,
        RenderSource::Table(features, _) => features.table.sample(),
        _ => return Ok(None),
    };
    let drawing = style.symbolizer.as_ref().map(|symbolizer| &symbolizer.drawing);
    let Some(drawing) = drawing.filter(|drawing| drawing.thins_outlines) else {
        return Ok(None);
    };
    let mercator = TileGrid::standard()[0].crs();
    let geometry = services.planner.features().geometry(vectors, mercator, None).await?;
    let pixel = geometry.full_outline_pixel(drawing);
    Ok(Some((360.0 * mercator.degree() / (512.0 * pixel)).log2()).filter(|zoom| zoom.is_finite()))
}
