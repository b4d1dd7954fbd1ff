//! Refuses the parameters that a route would otherwise ignore although their sender meant something
//! by them.
//!
//! Any other unknown name is ignored, since clients add cache busters and keys of their own.

use super::foreign::{Counterpart, counterpart, is_harmless};
use super::query::Query;
use super::{FOR_OVERLAYS, FOR_VECTORS, Parameters, parameter_name, parameter_names};
use crate::Error;

/// Parameters that belong to routes rather than to styles, and where they apply.
const ROUTE_PARAMETERS: &[(&[&str], &str)] = &[
    (
        &["crs"],
        "/bbox, /preview, /point, /timeseries, /features and uploads; a tile's CRS is that of the grid in its path",
    ),
    (&["bbox", "offset", "dissolve"], "/features.geojson and /features.fgb"),
    (&["limit"], "/point, /features.geojson and /features.fgb"),
    (&["tolerance", "zoom"], "/point"),
    (&["max_size"], "/preview and /statistics"),
    (&["histogram_bins"], "/statistics"),
    (
        &["format", "f"],
        "/zonal, /timeseries and the OGC services; elsewhere the path's extension is the format",
    ),
    (&["title"], "uploads and legends"),
    (&["stats", "categorical"], "/zonal"),
    (&["tile_format", "tile_scale", "minzoom", "maxzoom"], "/tilejson.json"),
    (&["table", "encoding", "geometry", "attribution"], "uploads"),
];
/// The style parameters that decide a raster's values at its own pixels.
const FOR_VALUES: &[&str] = &[
    "bidx",
    "bands",
    "datetime",
    "sortby",
    "variable",
    "sel",
    "expression",
    "mask",
    "nodata",
    "alpha",
    "unscale",
    "pixel_selection",
    "algorithm",
];
/// The style parameters that decide which features there are.
const FOR_SELECTION: &[&str] = &["filter", "left.filter", "right.filter"];

/// Which style parameters a route reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StyleUse {
    /// No style parameter.
    Nothing,
    /// Every style parameter: a tile's query also serves its legend, its documents and a point on
    /// it.
    Whole,
    /// The parameters that choose bands, fields and features.
    Statistics,
    /// The parameters that choose bands and zones.
    Zonal,
    /// The parameters that choose features.
    Features,
    /// The parameters that burn features into values.
    Burning,
}

impl StyleUse {
    pub(crate) fn reads(self, name: &str) -> bool {
        let selects = FOR_SELECTION.contains(&name) || FOR_OVERLAYS.contains(&name);
        match self {
            Self::Nothing => false,
            Self::Whole => true,
            Self::Statistics => {
                selects || FOR_VALUES.contains(&name) || matches!(name, "attribute" | "fields")
            }
            Self::Zonal => selects || FOR_VALUES.contains(&name) || name == "attribute",
            Self::Features => selects || name == "fields",
            Self::Burning => FOR_VECTORS.contains(&name) && name != "fields",
        }
    }
}

/// The parameters that one route takes.
#[derive(Clone, Copy, Debug)]
pub struct Accepted<'a> {
    /// The style parameters that the route reads.
    pub style: StyleUse,
    /// The route's other parameters.
    pub route: &'a [&'a str],
}

impl Accepted<'_> {
    /// Refuses a parameter that means something elsewhere, but nothing on this route.
    pub fn check(self, query: Query<'_>) -> Result<(), Error> {
        for (name, value) in query.pairs() {
            if value.is_empty() || self.takes(&name) {
                continue;
            }
            // In a stack, a layer's id and a dot may come first.
            let unprefixed = name.rsplit_once('.').map_or(&*name, |(_, rest)| rest);
            if parameter_name(unprefixed).is_some_and(|known| self.style.reads(known)) {
                continue;
            }
            let plain = normalised(unprefixed);
            if let Some(cause) = self.objection(&plain).filter(|_| !is_harmless(&plain, &value)) {
                return Err(Error::parameter(&name, cause));
            }
        }
        Ok(())
    }

    /// Whether the route reads a parameter.
    pub fn takes(self, name: &str) -> bool {
        self.route.contains(&name)
            || parameter_name(name).is_some_and(|known| self.style.reads(known))
    }

    /// Why a normalised name, which the route does not take as it was written, must not be ignored.
    pub(crate) fn objection(self, name: &str) -> Option<String> {
        let is_near = |known: &&&str| known.len() > 4 && strsim::osa_distance(known, name) <= 1;
        if self.takes(name) {
            return Some(format!("there is no such parameter; did you mean \"{name}\"?"));
        } else if let Some(cause) = self.misplaced(name) {
            return Some(cause);
        }
        match counterpart(name) {
            Some(Counterpart::Parameter(ours)) if self.takes(ours) => {
                Some(format!("there is no such parameter; use \"{ours}\""))
            }
            Some(Counterpart::Parameter(ours)) => {
                let cause = self.misplaced(ours).unwrap_or_else(|| self.takes_only());
                Some(format!("there is no such parameter; ours is \"{ours}\", but {cause}"))
            }
            Some(Counterpart::Advice(advice)) => {
                Some(format!("there is no such parameter; {advice}"))
            }
            None => (self.route.iter().find(is_near))
                .map(|meant| format!("there is no such parameter; did you mean \"{meant}\"?")),
        }
    }

    /// Says where one of our parameters applies, for a route that does not take it.
    fn misplaced(self, name: &str) -> Option<String> {
        match ROUTE_PARAMETERS.iter().find(|row| row.0.contains(&name)) {
            Some((_, routes)) => Some(format!("it does nothing here; it is for {routes}")),
            None => parameter_name(name).map(|_| self.takes_only()),
        }
    }

    fn takes_only(self) -> String {
        let mut all = self.route.to_vec();
        for name in parameter_names().filter(|name| self.style.reads(name)) {
            all.push(name);
        }
        let all = all.join(", ");
        let all = if all.is_empty() { "no parameters" } else { &all };
        format!("it does nothing here; this route takes {all}")
    }
}

impl Query<'_> {
    /// Refuses any name that is no rendering parameter, for a command, whose user should hear of a
    /// typing error. A name may have a stack layer's prefix.
    pub fn check_strictly(self) -> Result<(), Error> {
        self.0.split('&').try_for_each(|pair| {
            let name = pair.split('=').next().unwrap_or_default();
            let unprefixed = &pair[name.rfind('.').map_or(0, |dot| dot + 1)..];
            Parameters::from_strict_query(Query(unprefixed), StyleUse::Whole).map(drop)
        })
    }

    /// Refuses other tools' names for the parameters in `ours`, and ignores all else.
    /// The names in `known` are not looked up.
    pub fn check_synonyms(self, ours: &[&str], known: &[&str]) -> Result<(), Error> {
        self.pairs()
            .filter(|(name, value)| {
                !value.is_empty() && !known.contains(&&**name) // TiTiler has every other parameter of ours that is also a synonym.
&& (name == "bands" || parameter_name(name).is_none())
            })
            .try_for_each(|(name, _)| match counterpart(&normalised(&name)) {
                Some(Counterpart::Parameter(meant)) if ours.contains(&meant) => Err(
                    Error::parameter(&name, format!("there is no such parameter; use \"{meant}\"")),
                ),
                _ => Ok(()),
            })
    }
}

/// A name in lower case, with `_` for `-` and without a trailing `[]`.
pub(crate) fn normalised(name: &str) -> String {
    name.trim().trim_end_matches("[]").to_ascii_lowercase().replace('-', "_")
}
