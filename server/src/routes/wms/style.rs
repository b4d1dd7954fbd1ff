//! Turns named styles and dimensions into rendering parameters.

use tilery_engine::{Dimension, DimensionKind, Layer};

use super::params::{DEFAULT_STYLE, WmsParams};
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::ows::Exception;

/// A message lists at most this many styles.
const MAX_LISTED: usize = 24;

/// Adds a layer's named style, which is one of a cube's variables. In a stack the layer has a prefix.
pub(super) fn with_named(
    style: &ForwardedQuery,
    (layer, prefix): (&Layer, &str),
    chosen: &str,
) -> Result<ForwardedQuery, Exception> {
    let variables = layer.variables().into_iter().map(|(name, _)| name);
    if !variables.clone().any(|name| name == chosen) {
        let known: Vec<_> = [DEFAULT_STYLE].into_iter().chain(variables).take(MAX_LISTED).collect();
        return Err(Exception::not_among("Styles", chosen, &known).coded("StyleNotDefined"));
    }
    let parameter = format!("{prefix}variable");
    if !prefix.is_empty() && style.query().get(&parameter).is_some_and(|other| other != chosen) {
        let cause = format!("a map can show only one variable of \"{}\"", layer.id());
        return Err(Exception::invalid("Styles", cause));
    }
    Ok(style.retaining(|name, _| name != parameter).with(&parameter, chosen))
}

/// A dimension's name in capabilities.
pub(super) fn name_of(dimension: &Dimension) -> &str {
    if dimension.kind == DimensionKind::Vertical { "elevation" } else { &dimension.name }
}

/// Adds the values of `TIME`, `ELEVATION` and `DIM_*`. As WMS demands, each is ignored for a layer that
/// lacks the dimension.
pub(super) fn with_dimensions(
    mut style: ForwardedQuery,
    layer: &Layer,
    params: &WmsParams<'_>,
) -> Result<ForwardedQuery, Exception> {
    let is_dimension = |key: &str| {
        let key = key.to_ascii_lowercase();
        key == "time" || key == "elevation" || key.starts_with("dim_")
    };
    if !params.0.0.iter().any(|(key, _)| is_dimension(key)) {
        return Ok(style);
    }
    for (prefix, dimension) in layer.dimensions(style.query(), false)? {
        let own_key = format!("DIM_{}", dimension.name);
        let usual_key = match dimension.kind {
            DimensionKind::Time => "Time",
            DimensionKind::Vertical => "Elevation",
            DimensionKind::Other => &own_key,
        };
        let sent =
            [usual_key, &own_key].into_iter().find_map(|key| Some((key, params.0.get(key)?)));
        let Some((key, value)) = sent.filter(|(_, it)| !it.eq_ignore_ascii_case("default")) else {
            continue;
        };
        style = if dimension.kind == DimensionKind::Time {
            let parameter = format!("{prefix}datetime");
            let time = time_of(value, &dimension)
                .map_err(|cause| Exception::new("InvalidDimensionValue", key, cause))?;
            style.retaining(|name, _| name != parameter).with(&parameter, &time)
        } else {
            let (parameter, start) = (format!("{prefix}sel"), format!("{}=", dimension.name));
            style
                .retaining(|name, sel| name != parameter || !sel.starts_with(&start))
                .with(&parameter, &(start + value))
        };
    }
    Ok(style)
}

/// A value of `TIME` as `datetime` takes it. `dimension` lists only its latest time.
fn time_of(value: &str, dimension: &Dimension) -> Result<String, String> {
    if value.contains(',') {
        return Err(format!("Time: \"{value}\" is a list; a map shows one time or START/END"));
    }
    let is_latest =
        |end: &str| ["current", "present"].iter().any(|it| it.eq_ignore_ascii_case(end));
    // A third part is the interval's resolution, which the data decides.
    Ok(match value.split('/').collect::<Vec<_>>()[..] {
        [only] if is_latest(only) => dimension.values.last().unwrap_or(&dimension.default).clone(),
        [start, end] | [start, end, _] => {
            format!("{start}/{}", if is_latest(end) { ".." } else { end })
        }
        _ => value.into(),
    })
}
