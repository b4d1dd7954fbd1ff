//! Compiles the styles of a stack's layers.

use super::Format;
use super::compiled::{CompiledStyle, RenderSource};
use super::overlay::SIDE_FILTERS;
use super::params::{FOR_GAPS, Parameters, Query, is_foreign, known};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, Member};

impl Engine {
    pub(crate) async fn compile_stack(
        &self,
        stack: &Layer,
        members: &[Member],
        format: Format,
        query: Query<'_>,
    ) -> Result<CompiledStyle, Error> {
        let mut styles = Vec::new();
        let own_format =
            if matches!(format, Format::Mvt | Format::Jpeg) { format } else { Format::Png };
        let named =
            members_parameters(stack, members, query)?.into_iter().zip(member_names(members));
        for ((layer, given), name) in named {
            if format == Format::Mvt && !layer.has_features() {
                continue;
            }
            let compiled =
                self.compile_one(layer, &given, own_format).await.map_err(|error| match error {
                    Error::BadParameter(cause) => {
                        Error::BadParameter(format!("{}.{cause}", layer.id))
                    }
                    other => other,
                })?;
            styles.push((if format == Format::Mvt { name } else { layer.id.clone() }, compiled));
        }
        let Some((_, first)) = styles.first() else {
            return Err(Error::BadParameter(
                "every layer of the stack is a raster, and .mvt needs a vector layer".into(),
            ));
        };
        let identities: Vec<_> =
            styles.iter().map(|(name, compiled)| (name, compiled.identity)).collect();
        let identity = CompiledStyle::identify(&first.identity, &(identities, format));
        let is_exact = styles.iter().all(|(_, own)| own.is_exact);
        Ok(CompiledStyle { is_exact, ..CompiledStyle::new(RenderSource::Stack(styles), identity) })
    }
}

/// A name for each of a stack's layers: its id, with `_2`, `_3` and so on when it is listed again.
pub(crate) fn member_names(members: &[Member]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for Member { layer, .. } in members {
        let (mut name, mut number) = (layer.id.clone(), 1);
        let is_an_id = |name: &String| members.iter().any(|member| member.layer.id == *name);
        while names.contains(&name) || (number > 1 && is_an_id(&name)) {
            number += 1;
            name = format!("{}_{number}", layer.id);
        }
        names.push(name);
    }
    names
}

/// Each of a stack's layers, with what the query and the stack put over its saved style.
///
/// A parameter is for the layer whose id and a dot come before it, or else for all that it suits.
pub(crate) fn members_parameters<'a>(
    stack: &Layer,
    members: &'a [Member],
    query: Query<'_>,
) -> Result<Vec<(&'a Layer, Parameters)>, Error> {
    let ids: Vec<_> = members.iter().map(|own| &*own.layer.id).collect();
    // `left.filter` is an overlay's, unless the stack has a layer called `left`.
    let is_prefixed = |name: &&str| name.split_once('.').is_some_and(|(id, _)| ids.contains(&id));
    let prefixed: Vec<_> = SIDE_FILTERS.into_iter().filter(is_prefixed).collect();
    let given = Parameters::from_query(query)?.without(&prefixed);
    given.check_kind(&stack.data)?;
    for (name, _) in query.pairs().filter(|(name, _)| known(name).is_none()) {
        if name.split_once('.').is_some_and(|(id, own)| known(own).is_some() && !ids.contains(&id))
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
