//! What a client may choose from a layer: dates, other dimensions and variables.

use super::Layer;
use super::raster::MAX_DATES;
use super::stack::StackPart;
use crate::Error;
use crate::params::{Parameters, Query, parameter_name};
use crate::source::{CubeVariable, Dimension, DimensionKind};

impl Layer {
    /// The dimensions of the layer, or of each member of a stack, in a query's style. Each comes with
    /// the prefix that a parameter needs to reach it. Unless `lists_all`, each has only one value.
    pub fn dimensions(
        &self,
        query: Query<'_>,
        lists_all: bool,
    ) -> Result<Vec<(String, Dimension)>, Error> {
        let (limit, mut all) = (if lists_all { MAX_DATES } else { 1 }, Vec::new());
        for StackPart { layer, overrides, .. } in self.styled_parts(query)? {
            let prefix = self.source.stack().map_or_else(String::new, |_| format!("{}.", layer.id));
            let dimensions = layer.raster_dimensions(&overrides, limit).into_iter();
            all.extend(dimensions.map(|dimension| (prefix.clone(), dimension)));
        }
        Ok(all)
    }

    /// The dimensions of the raster that the layer is or clips, or of those that a map draws.
    fn raster_dimensions(&self, style: &Parameters, limit: usize) -> Vec<Dimension> {
        if let Some(rasters) = self.source.rasters() {
            return rasters.dimensions(style, limit);
        }
        let of_member = |member: &Self, style: &Parameters| {
            member.raster_dimensions(&style.over(&member.style), limit)
        };
        let mut dimensions = match (self.source.map(), self.source.members().first()) {
            (Some(map), _) => (map.parts(style).iter())
                .flat_map(|part| of_member(part.layer, &part.overrides))
                .collect(),
            (None, Some(left)) => of_member(left, style),
            (None, None) => Vec::new(),
        };
        dimensions.retain(|dimension| {
            let is_time = dimension.kind == DimensionKind::Time;
            self.source.accepts(if is_time { "datetime" } else { "sel" })
        });
        dimensions
    }

    /// The name and the title of each variable, if the layer is a cube.
    pub fn variables(&self) -> Vec<(&str, &str)> {
        let cube = self.source.rasters().and_then(|rasters| rasters.cube());
        let maps = cube.iter().flat_map(|cube| &cube.variables).map(CubeVariable::map);
        maps.map(|map| (&*map.name, if map.title.is_empty() { &*map.name } else { &*map.title }))
            .collect()
    }

    /// This layer's part of a query that was written for a stack of several layers.
    pub fn share_of(&self, query: Query<'_>) -> String {
        let (prefix, mut share) =
            (format!("{}.", self.id), form_urlencoded::Serializer::new(String::new()));
        let is_member = |id: &str| {
            self.source.stack().is_some() && self.source.members().iter().any(|it| it.id == id)
        };
        for (name, value) in query.pairs() {
            let unprefixed = name.strip_prefix(&prefix).and_then(parameter_name);
            let is_kept = match (unprefixed, parameter_name(&name), name.rsplit_once('.')) {
                (Some(_), ..) => true,
                (_, Some(shared), _) => {
                    self.source.accepts(shared) && query.get(&format!("{prefix}{shared}")).is_none()
                }
                (.., Some((id, _))) => is_member(id),
                _ => true,
            };
            if is_kept {
                share.append_pair(unprefixed.unwrap_or(&name), &value);
            }
        }
        share.finish()
    }
}
