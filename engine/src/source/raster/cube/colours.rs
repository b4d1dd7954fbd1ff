//! The colour ramp that suits a variable, by what its names and its units say it is.

use tilery_cubes::MapVariable;

/// A ramp, whether zero belongs in its middle, and the words that call for it. The first match counts.
const RAMPS: [(&str, bool, &[&str]); 10] = [
    ("rdbu_r", true, &["anomal", "difference", "tendency"]),
    ("twilight", false, &["direction"]),
    (
        "rdbu_r",
        true,
        &["eastward", "northward", "component of", "component-of", "zonal", "meridional"],
    ),
    ("rdbu_r", true, &["vorticity", "divergence", "vertical velocity", "x wind", "y wind"]),
    ("rdylbu_r", false, &["temperature"]),
    ("ylgnbu", false, &["precip", "rain", "humidity", "moisture", "wetness", "runoff"]),
    ("ylgnbu", false, &["pr ", "prcp", "tp "]),
    ("ice", false, &["sea ice", "ice concentration", "ice cover", "snow"]),
    ("haline", false, &["salinity"]),
    ("turbo", false, &["reflectivity"]),
];
const TEMPERATURE_UNITS: [&str; 7] =
    ["k", "kelvin", "c", "degc", "celsius", "degree_c", "degrees_c"];

/// The colours of a cube's picture when a request names none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DefaultRamp {
    /// The `colormap_name`.
    pub(crate) name: &'static str,
    /// Whether the default stretch puts zero in the middle, if the values lie on both sides of it.
    pub(crate) is_diverging: bool,
}

impl DefaultRamp {
    /// The ramp for values of which nothing is known, such as those of an expression.
    pub(crate) const PLAIN: Self = Self { name: "viridis", is_diverging: false };

    pub(super) fn of(map: &MapVariable) -> Self {
        let standard_name = map.variable.attributes.text("standard_name").unwrap_or_default();
        let is_temperature =
            TEMPERATURE_UNITS.iter().any(|unit| map.units.eq_ignore_ascii_case(unit));
        let by_units = if is_temperature { "temperature" } else { "" };
        let said = format!(" {standard_name} {} {} {by_units}", map.title, map.name);
        let said = said.to_lowercase().replace('_', " ");
        // A word counts from its start, so "terrain" is no rain.
        let is_said =
            |word: &&str| said.contains(&format!(" {word}")) || said.contains(&format!("-{word}"));
        let found = RAMPS.iter().find(|(.., words)| words.iter().any(is_said));
        found.map_or(Self::PLAIN, |&(name, is_diverging, _)| Self { name, is_diverging })
    }
}
