//! The kinds of level, under ecCodes' names (`typeOfLevel`) and in its units.

use super::field::{Quantity, Surface};
use super::section::shift;

pub(super) const PRESSURE_LEVELS: &str = "isobaricInhPa";

/// A kind of level or layer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LevelKind {
    pub(super) name: String,
    /// The units of its values, or `None` if it has no values, as the tropopause has none.
    pub(super) units: Option<&'static str>,
}

/// Whether a level of GRIB 1's table 3 is a layer, with one octet for each bound.
pub(super) fn is_edition1_layer(kind: u8) -> bool {
    matches!(kind, 101 | 104 | 106 | 108 | 110 | 112 | 114 | 116 | 120 | 121 | 128 | 141)
}

impl Quantity {
    /// The kind of the level, and the values of its surfaces.
    pub(super) fn level(&self) -> (LevelKind, [f64; 2]) {
        let ([first, second], edition) = (self.surfaces, self.parameter.edition);
        let (name, units, power) = if edition == 1 {
            edition1(first.kind)
        } else {
            edition2(first.kind, second.kind, self.parameter.centre)
        };
        let mut name = if name.is_empty() { format!("level{}", first.kind) } else { name.into() };
        match (edition, first.kind, second.kind) {
            (2, 1, 7..=9 | 162) | (1, ..) | (.., 255) => {}
            (_, 100, 100) => name = "isobaricLayer".into(),
            (_, top, bottom) if top == bottom && units.is_some() => name += "Layer",
            // NCEP repeats the kind of a layer that has no values, such as that of low clouds.
            (_, top, bottom) if top == bottom => {}
            (_, _, bottom) => name = format!("{name}To{bottom}"),
        }
        let value = |surface: Surface| {
            let value = shift(surface.value().filter(|_| units.is_some()).unwrap_or(0.0), power);
            // Twelve digits undo the rounding of the two shifts.
            format!("{value:.11e}").parse().unwrap_or(value)
        };
        (LevelKind { name, units }, [value(first), value(second)])
    }
}

/// A name, the units, and the power of ten that turns the stored value into those.
type Entry = (&'static str, Option<&'static str>, i64);

/// The levels that both editions number alike.
fn common(kind: u8) -> Entry {
    let name = match kind {
        1 => "surface",
        2 => "cloudBase",
        3 => "cloudTop",
        4 => "isothermZero",
        5 => "adiabaticCondensation",
        6 => "maxWind",
        7 => "tropopause",
        8 => "nominalTop",
        9 => "seaBottom",
        255 => "unknown",
        _ => return ("", Some(""), 0),
    };
    (name, None, 0)
}

fn edition1(kind: u8) -> Entry {
    let (name, units) = match kind {
        102 => return ("meanSea", None, 0),
        200 => return ("entireAtmosphere", None, 0),
        201 => return ("entireOcean", None, 0),
        210 => return (PRESSURE_LEVELS, Some("hPa"), -2),
        100 => (PRESSURE_LEVELS, "hPa"),
        101 => ("isobaricLayer", "kPa"),
        103 => ("heightAboveSea", "m"),
        104 => ("heightAboveSeaLayer", "hm"),
        105 => ("heightAboveGround", "m"),
        106 => ("heightAboveGroundLayer", "hm"),
        107 => ("sigma", "1e-4"),
        108 => ("sigmaLayer", "1e-2"),
        109 => ("hybrid", "1"),
        110 => ("hybridLayer", "1"),
        111 => ("depthBelowLand", "cm"),
        112 => ("depthBelowLandLayer", "cm"),
        113 => ("theta", "K"),
        115 => ("pressureFromGround", "hPa"),
        116 => ("pressureFromGroundLayer", "hPa"),
        117 => ("potentialVorticity", "1e-9 K m2 kg-1 s-1"),
        160 => ("depthBelowSea", "m"),
        _ => return common(kind),
    };
    (name, Some(units), 0)
}

/// Code table 4.5.
fn edition2(kind: u8, second_kind: u8, centre: u16) -> Entry {
    const NCEP: u16 = 7;
    let without_values = match (kind, second_kind) {
        (1, 7) => "troposphere",
        (1, 8) => "entireAtmosphere",
        (1, 9) => "entireOcean",
        (1, 162) => "entireLake",
        (10, _) => "atmosphere",
        (11, _) => "cumulonimbusBase",
        (12, _) => "cumulonimbusTop",
        (14, _) => "freeConvection",
        (15, _) => "convectiveCondensation",
        (16, _) => "neutralBuoyancy",
        (17, _) => "mostUnstableParcel",
        (101, _) => "meanSea",
        (162, _) => "lakeBottom",
        (166, _) => "mixingLayer",
        (174, _) => "iceTopOnWater",
        _ if centre == NCEP => ncep(kind),
        _ => "",
    };
    let (name, units) = match kind {
        _ if !without_values.is_empty() => return (without_values, None, 0),
        100 => return (PRESSURE_LEVELS, Some("hPa"), -2),
        109 => return ("potentialVorticity", Some("1e-9 K m2 kg-1 s-1"), 9),
        18 => ("mixedLayerParcel", "Pa"),
        20 => ("isothermal", "K"),
        102 => ("heightAboveSea", "m"),
        103 => ("heightAboveGround", "m"),
        104 => ("sigma", "1"),
        105 => ("hybrid", "1"),
        106 => ("depthBelowLand", "m"),
        107 => ("theta", "K"),
        108 => ("pressureFromGround", "Pa"),
        111 => ("eta", "1"),
        114 => ("snow", "1"),
        118 => ("hybridHeight", "1"),
        119 => ("hybridPressure", "1"),
        150 => ("generalVertical", "1"),
        151 => ("soil", "1"),
        152 => ("seaIce", "1"),
        160 => ("depthBelowSea", "m"),
        168 => ("oceanModel", "1"),
        241 if centre == NCEP => ("orderedSequenceData", "1"),
        _ => return common(kind),
    };
    (name, Some(units), 0)
}

/// NCEP's local levels that have no values.
fn ncep(kind: u8) -> &'static str {
    match kind {
        200 => "atmosphereSingleLayer",
        201 => "oceanSingleLayer",
        204 => "highestTroposphericFreezing",
        206 => "gridScaleCloudBottom",
        207 => "gridScaleCloudTop",
        211 => "boundaryLayerCloudLayer",
        212 => "lowCloudBottom",
        213 => "lowCloudTop",
        214 => "lowCloudLayer",
        215 => "cloudCeiling",
        220 => "planetaryBoundaryLayer",
        222 => "middleCloudBottom",
        223 => "middleCloudTop",
        224 => "middleCloudLayer",
        232 => "highCloudBottom",
        233 => "highCloudTop",
        234 => "highCloudLayer",
        242 => "convectiveCloudBottom",
        243 => "convectiveCloudTop",
        244 => "convectiveCloudLayer",
        245 => "lowestLevelWetBulb0",
        247 => "equilibrium",
        _ => "",
    }
}
