//! Stacks: layers that are drawn over one another, each in its own style.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_geo::TileGrid;

use super::Layer;
use super::archive::only_stored_tiles;
use super::record::{LayerDefinition, OpenContext, Rank};
use super::source::{LayerSource, Services, SharedSource};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::metadata::{Details, SourceSummary, StackedLayer};
use crate::params::{FOR_CUBES, FOR_DATA, Format, Parameters, Query, SIDE_FILTERS, parameter_name};
use crate::style::{CompiledStyle, FeatureLayer, FeatureStyle, RenderSource};

/// The stored form of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StackDefinition {
    /// The layers from the bottom up.
    pub(crate) layers: Vec<StackEntry>,
}

/// A layer in a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StackEntry {
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) style: serde_json::Map<String, serde_json::Value>,
}

impl LayerDefinition for StackDefinition {
    fn members(&self) -> Vec<&str> {
        self.layers.iter().map(|entry| &*entry.id).collect()
    }

    fn rank(&self) -> Rank {
        Rank::Stack
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let count = self.layers.len();
        context
            .files
            .limits
            .max_stack_layers()
            .check(count, format_args!("the stack has {count} layers"))?;
        let member = |entry: &StackEntry| {
            let (layer, style) =
                ((context.member)(&entry.id)?, Parameters::from_value(&entry.style)?);
            layer.source.check(&style.over(&layer.style)).map(|()| (layer, style))
        };
        Ok(Arc::new(Stack::new(self.layers.iter().map(member).collect::<Result<_, _>>()?)?))
    }
}

/// The layers from the bottom up, each with the parameters that override its saved style in this stack.
#[derive(Debug)]
pub struct Stack(Vec<(Arc<Layer>, Parameters)>);

/// One layer of a stack, as a request sees it.
pub(crate) struct StackPart<'a> {
    pub(crate) layer: &'a Layer,
    /// The layer's id, with `_2`, `_3` and so on when it is listed again.
    pub(crate) name: String,
    /// The parameters of the query and of the stack that override the layer's saved style.
    pub(crate) overrides: Parameters,
}

impl Stack {
    pub(crate) fn new(members: Vec<(Arc<Layer>, Parameters)>) -> Result<Self, Error> {
        let layers = || members.iter().map(|(layer, _)| layer);
        if members.is_empty() {
            Err(Error::BadParameter("a stack has at least one layer".into()))
        } else if let Some(layer) = layers().find(|layer| layer.source.stack().is_some()) {
            Err(Error::BadParameter(format!("\"{}\" is itself a stack; list its layers", layer.id)))
        } else if let Some(layer) = layers().find(|layer| layer.source.archive().is_some()) {
            Err(only_stored_tiles(layer))
        } else if let Some(layer) = layers().find(|layer| layer.is_plain_table()) {
            Err(layer.lacks("a stack"))
        } else {
            Ok(Self(members))
        }
    }

    /// The stack of some layers, in which a layer that is a stack stands for its members as it styles them.
    pub(crate) fn of_listed(layers: Vec<Arc<Layer>>) -> Result<Self, Error> {
        let mut members = Vec::new();
        for layer in layers {
            match layer.source.stack() {
                Some(stack) => {
                    let styles = stack.parts(&layer, Query(""))?.into_iter().map(|it| it.overrides);
                    members
                        .extend(stack.0.iter().map(|(member, _)| Arc::clone(member)).zip(styles));
                }
                None => members.push((layer, Parameters::default())),
            }
        }
        Self::new(members)
    }

    /// Divides a query among the layers. A parameter is for the layer whose id and a dot come
    /// before it, or else for all that accept it. `stack` is the layer that this is the source of.
    pub(crate) fn parts(
        &self,
        stack: &Layer,
        query: Query<'_>,
    ) -> Result<Vec<StackPart<'_>>, Error> {
        let ids: Vec<_> = self.0.iter().map(|(layer, _)| &*layer.id).collect();
        // `left.filter` is an overlay's, unless the stack has a layer called `left`.
        let is_prefixed =
            |name: &&str| name.split_once('.').is_some_and(|(id, _)| ids.contains(&id));
        let prefixed: Vec<_> = SIDE_FILTERS.into_iter().filter(is_prefixed).collect();
        let overrides = Parameters::from_query(query)?.without(&prefixed);
        stack.source.check_kind(&overrides)?;
        for (name, _) in query.pairs().filter(|(name, _)| parameter_name(name).is_none()) {
            if name
                .split_once('.')
                .is_some_and(|(id, rest)| parameter_name(rest).is_some() && !ids.contains(&id))
            {
                let cause = format!("the stack's layers are {}", ids.join(", "));
                return Err(Error::parameter(&name, cause));
            }
        }
        let (shared, mut parts) = (overrides.over(&stack.style), Vec::<StackPart<'_>>::new());
        for (layer, style) in &self.0 {
            // A shared opacity or blend mode is for the layers above the bottom one.
            let unused: &[_] = if parts.is_empty() { &["opacity", "blend"] } else { &[] };
            let shared = layer.source.suiting(&shared).without(unused);
            let overrides =
                Parameters::prefixed(query, &format!("{}.", layer.id))?.over(&shared.over(style));
            let (mut name, mut number) = (layer.id.clone(), 1);
            while parts.iter().any(|part| part.name == name)
                || (number > 1 && ids.contains(&&*name))
            {
                number += 1;
                name = format!("{}_{number}", layer.id);
            }
            parts.push(StackPart { layer, name, overrides });
        }
        Ok(parts)
    }

    /// Compiles each layer's image style, to be blended from the bottom up.
    pub(crate) async fn compile_image(
        &self,
        services: &Services,
        stack: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let (mut styles, mut key) = (Vec::new(), CacheKey::for_style(&blake3::hash(b"stack")));
        // The layers are combined as colours, even for a GeoTIFF.
        let member_format = if format == Format::Jpeg { format } else { Format::Png };
        for StackPart { layer, overrides, .. } in self.parts(stack, query)? {
            let style = layer
                .compile_image(services, overrides, member_format)
                .await
                .map_err(|error| of_member(layer, error))?;
            key.field((&*layer.id, style.identity));
            styles.push((layer.id.clone(), style));
        }
        let (identity, is_exact) = (
            key.field(format.extension()).finish(),
            styles.iter().all(|(_, style)| style.is_exact),
        );
        Ok(Arc::new(CompiledStyle {
            is_exact,
            ..CompiledStyle::new(RenderSource::Stack(styles), identity)
        }))
    }

    /// Compiles the vector tile layer of each member that has features.
    pub(crate) async fn compile_features(
        &self,
        services: &Services,
        stack: &Layer,
        query: Query<'_>,
    ) -> Result<Arc<FeatureStyle>, Error> {
        let (mut layers, mut key) = (Vec::new(), CacheKey::for_style(&blake3::hash(b"stack")));
        for StackPart { layer, name, overrides } in self.parts(stack, query)? {
            let is_raster = layer.source.rasters().is_some();
            if layer.has_features() || (is_raster && overrides.over(&layer.style).has_contours()) {
                let style = layer
                    .compile_features(services, overrides)
                    .await
                    .map_err(|error| of_member(layer, error))?;
                key.field((&*name, style.identity));
                layers.push(FeatureLayer { name, ..style.layers[0].clone() });
            }
        }
        if layers.is_empty() {
            return Err(Error::BadParameter(
                "every layer of the stack is a raster, and .mvt needs a vector layer".into(),
            ));
        }
        Ok(Arc::new(FeatureStyle { layers, identity: key.finish() }))
    }
}

/// Names a member's faulty parameter as a query would: after the member's id and a dot.
fn of_member(layer: &Layer, error: Error) -> Error {
    match error {
        Error::BadParameter(cause) => Error::BadParameter(format!("{}.{cause}", layer.id)),
        other => other,
    }
}

impl LayerSource for Stack {
    fn kind_name(&self) -> &'static str {
        "a stack"
    }

    fn summary(&self, grid: &TileGrid) -> SourceSummary {
        let listed = self
            .0
            .iter()
            .map(|(layer, style)| StackedLayer { id: layer.id.clone(), style: style.to_json() });
        let members = self.0.iter().map(|(layer, _)| layer.source.summary(grid));
        SourceSummary::of_members(members.collect(), Details::Stack { layers: listed.collect() })
    }

    fn accepts(&self, parameter: &str) -> bool {
        self.0.iter().any(|(layer, _)| layer.source.accepts(parameter))
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        self.0.iter().try_for_each(|(layer, style)| {
            layer.source.check(&layer.source.suiting(parameters).over(style).over(&layer.style))
        })
    }

    fn stack(&self) -> Option<&Stack> {
        Some(self)
    }

    fn members(&self) -> Vec<&Arc<Layer>> {
        self.0.iter().map(|(layer, _)| layer).collect()
    }
}

impl StackPart<'_> {
    /// The query for this layer's statistics: its prefixed parameters, and the others that suit it.
    /// Of the stack's styles, only those of `FOR_DATA` apply.
    pub(crate) fn statistics_query(&self, query: Query<'_>) -> String {
        let (prefix, mut result) =
            (format!("{}.", self.layer.id), form_urlencoded::Serializer::new(String::new()));
        for (name, value) in query.pairs() {
            let is_replaced = query.get(&format!("{prefix}{name}")).is_some();
            let is_foreign =
                parameter_name(&name).is_some_and(|name| !self.layer.source.accepts(name));
            match name.strip_prefix(&prefix) {
                // These may be repeated, and the overrides have them already.
                own if FOR_CUBES.contains(&own.unwrap_or(&name)) => {}
                Some(name) => drop(result.append_pair(name, &value)),
                None if is_replaced || is_foreign => {}
                None => drop(result.append_pair(&name, &value)),
            }
        }
        result.extend_pairs(
            FOR_DATA
                .iter()
                .flat_map(|name| self.overrides.all(name).map(move |value| (name, value))),
        );
        result.finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::layer::vector::VectorFileLayer;
    use crate::source::{LayerOptions, VectorSource};

    /// Each part's name and parameters, for a stack of point layers with these ids and styles.
    fn parts(members: &[(&str, &str)], query: &str) -> Result<Value, Error> {
        let points = Arc::new(VectorFileLayer(VectorSource::test_points(&[json!({"n": 1})])));
        let members = members.iter().map(|(id, style)| {
            let layer =
                Layer::new(id, LayerOptions::default(), Arc::<VectorFileLayer>::clone(&points));
            (Arc::new(layer), Parameters::from_query(Query(style)).unwrap())
        });
        let stack = Arc::new(Stack::new(members.collect())?);
        let layer = Layer::new("stack", LayerOptions::default(), Arc::<Stack>::clone(&stack));
        let parts = stack.parts(&layer, Query(query))?;
        Ok(parts.into_iter().map(|part| json!([part.name, part.overrides.to_json()])).collect())
    }

    #[test]
    fn a_prefixed_parameter_beats_a_shared_one_which_beats_the_definition() {
        let members = [("a", "radius=1&stroke_width=1"), ("b", "radius=1")];
        assert_eq!(
            parts(&members, "radius=2&b.radius=3").unwrap(),
            json!([["a", {"radius": 2, "stroke_width": 1}], ["b", {"radius": 3}]])
        );
    }

    #[test]
    fn a_shared_opacity_skips_the_bottom_layer() {
        let members = [("a", ""), ("b", "")];
        assert_eq!(
            parts(&members, "opacity=0.5").unwrap(),
            json!([["a", {}], ["b", {"opacity": 0.5}]])
        );
        assert_eq!(
            parts(&members, "a.opacity=0.5").unwrap(),
            json!([["a", {"opacity": 0.5}], ["b", {}]])
        );
    }

    #[test]
    fn a_repeated_layer_gets_a_name_that_no_other_has() {
        let members = [("a", ""), ("a", ""), ("a_2", "")];
        assert_eq!(parts(&members, "").unwrap(), json!([["a", {}], ["a_3", {}], ["a_2", {}]]));
    }

    #[test]
    fn a_parameter_that_no_layer_takes_is_refused() {
        let error = |query| parts(&[("left", "")], query).unwrap_err().to_string();
        assert!(error("c.radius=2").contains("the stack's layers are left"));
        assert!(error("bidx=1").contains("for rasters"));
        assert!(error("right.filter=n>0").contains("for overlays"));
        assert_eq!(
            parts(&[("left", "")], "left.filter=n>0").unwrap(),
            json!([["left", {"filter": "n>0"}]])
        );
    }
}
