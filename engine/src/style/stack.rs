//! Compiles the styles of a stack's layers.

use super::parameters::{FOR_GAPS, is_foreign, known};
use super::{Format, Making, Parameters, Query, Recipe};
use crate::catalog::Member;
use crate::{Engine, Error, Layer};

impl Engine {
    pub(super) async fn compile_stack(
        &self,
        stack: &Layer,
        members: &[Member],
        format: Format,
        query: Query<'_>,
    ) -> Result<Recipe, Error> {
        let mut recipes = Vec::new();
        let own_format =
            if matches!(format, Format::Mvt | Format::Jpeg) { format } else { Format::Png };
        for (layer, given) in members_parameters(stack, members, query)? {
            if format == Format::Mvt && !layer.has_features() {
                continue;
            }
            let recipe =
                self.compile_one(layer, &given, own_format).await.map_err(|error| match error {
                    Error::BadParameter(cause) => {
                        Error::BadParameter(format!("{}.{cause}", layer.id))
                    }
                    other => other,
                })?;
            recipes.push((layer.id.clone(), recipe));
        }
        let Some((_, first)) = recipes.first() else {
            return Err(Error::BadParameter(
                "every layer of the stack is a raster, and .mvt needs a vector layer".into(),
            ));
        };
        let identities: Vec<_> = recipes.iter().map(|(_, own)| own.identity).collect();
        let identity = Recipe::identify(&first.identity, &(identities, format));
        let is_exact = recipes.iter().all(|(_, own)| own.is_exact);
        Ok(Recipe { is_exact, ..Recipe::new(Making::Stack(recipes), identity) })
    }
}

/// Each of a stack's layers, with what the query and the stack put over its saved style.
///
/// A parameter is for the layer whose id and a dot come before it, or else for all that it suits.
pub(crate) fn members_parameters<'a>(
    stack: &Layer,
    members: &'a [Member],
    query: Query<'_>,
) -> Result<Vec<(&'a Layer, Parameters)>, Error> {
    let given = Parameters::from_query(query)?;
    given.check_kind(&stack.data)?;
    let ids: Vec<_> = members.iter().map(|own| &*own.layer.id).collect();
    for (name, _) in query.pairs() {
        if name.rsplit_once('.').is_some_and(|(id, own)| known(own).is_some() && !ids.contains(&id))
        {
            let cause = format!("the stack's layers are {}", ids.join(", "));
            return Err(Error::parameter(&name, cause));
        }
    }
    let shared = given.over(&stack.style);
    let of_member = |(index, Member { layer, style }): (usize, &'a Member)| {
        // These say how a layer lies on others, and the lowest lies on none.
        let unused: &[_] = if index == 0 { &["opacity", "blend"] } else { &[] };
        let shared = shared.suiting(&layer.data).without(unused);
        let own = Parameters::prefixed(query, &format!("{}.", layer.id))?;
        Ok((&**layer, own.over(&shared.over(style))))
    };
    members.iter().enumerate().map(of_member).collect()
}

impl Query<'_> {
    /// The same for one layer of a stack: its own parameters, and the others that suit it.
    /// What is data comes from `style`, the layer's style in the stack.
    pub(crate) fn for_member(self, layer: &Layer, style: &Parameters) -> String {
        let (prefix, mut query) =
            (format!("{}.", layer.id), form_urlencoded::Serializer::new(String::new()));
        for (name, value) in self.pairs() {
            let is_replaced = self.get(&format!("{prefix}{name}")).is_some();
            match name.strip_prefix(&prefix) {
                Some(name) => drop(query.append_pair(name, &value)),
                None if is_replaced || is_foreign(&name, &layer.data) => {}
                None => drop(query.append_pair(&name, &value)),
            }
        }
        query.extend_pairs(FOR_GAPS.iter().filter_map(|name| Some((name, style.one(name)?))));
        query.finish()
    }
}
