//! The metadata of a tileset, and the identity of the run that made it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::ArchiveError;
use crate::TileFormat;

const MERCATOR_WORLD: [f64; 4] = [-180.0, -85.051_128_7, 180.0, 85.051_128_7];

/// A tileset's metadata.
#[derive(Clone, Debug)]
pub struct About {
    /// A human-readable name.
    pub name: Option<String>,
    /// Credit for the data.
    pub attribution: Option<String>,
    /// The tiles' format.
    pub format: TileFormat,
    /// West, south, east and north, in degrees.
    pub bounds: [f64; 4],
    /// The minimum and maximum zoom.
    pub zooms: [u8; 2],
    /// For vector tiles, their layers as in `TileJSON`.
    pub vector_layers: Option<Value>,
    /// For terrain tiles, MapLibre's name for their height encoding.
    pub encoding: Option<&'static str>,
    /// The seeding run that made the tileset, if Tilery did.
    pub run: Option<Run>,
}

/// The identity of a seeding run: all that decides which tiles it makes, and what they show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The parameters that all shards share, under names that suit an error message.
    pub parameters: BTreeMap<String, String>,
    /// This run's part of the work.
    pub shard: Shard,
    /// In a finished archive, how many tiles it holds.
    #[serde(default)]
    pub stored: u64,
}

/// One of some equal parts of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The shard's index, from 0.
    pub index: u32,
    /// The number of shards.
    pub count: u32,
}

impl Shard {
    /// All of a run.
    pub const WHOLE: Self = Self { index: 0, count: 1 };
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (index, count) = text.split_once('/').unwrap_or_default();
        match (index.trim().parse(), count.trim().parse()) {
            (Ok(index), Ok(count)) if index < count => Ok(Self { index, count }),
            _ => Err(format!(
                "\"{text}\" is not I/N with I from 0 to N - 1; four shards are 0/4, 1/4, 2/4 and 3/4"
            )),
        }
    }
}

impl Run {
    /// The parameters in which `other` differs, ignoring the shard's index. `None` if there are none.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let names = self.parameters.keys().chain(other.parameters.keys());
        let mut differing: Vec<_> = names
            .filter(|name| self.parameters.get(*name) != other.parameters.get(*name))
            .map(String::as_str)
            .collect();
        differing.sort_unstable();
        differing.dedup();
        differing.extend((self.shard.count != other.shard.count).then_some("number of shards"));
        (!differing.is_empty()).then(|| differing.join(", "))
    }

    /// Checks that this run may resume the output of `earlier`, which must be the same shard.
    pub fn check_continues(&self, earlier: &Self) -> Result<(), ArchiveError> {
        let shard = || (self.shard != earlier.shard).then(|| format!("shard ({})", earlier.shard));
        self.difference(earlier).or_else(shard).map_or(Ok(()), |what| Err(other_run(&what)))
    }

    /// Checks that this run may add to a folder or a prefix whose recorded run is `json`.
    pub fn check_joins(&self, json: &[u8]) -> Result<(), ArchiveError> {
        self.difference(&Self::from_json(json)?).map_or(Ok(()), |what| Err(other_run(&what)))
    }

    /// The record that all shards in one folder or prefix share.
    pub fn shared_json(&self) -> String {
        json!(Self { shard: Shard { index: 0, ..self.shard }, ..self.clone() }).to_string()
    }

    pub(crate) fn from_json(json: &[u8]) -> Result<Self, ArchiveError> {
        serde_json::from_slice(json).map_err(|error| {
            ArchiveError::Refused(format!("its record of an earlier run is damaged ({error})"))
        })
    }
}

fn other_run(difference: &str) -> ArchiveError {
    ArchiveError::Refused(format!(
        "it was made with other parameters, which differ in: {difference}; \
         repeat that command, or remove the output, or name another"
    ))
}

impl About {
    /// The bounds as archives store them: within Web Mercator, and never across the antimeridian.
    pub(crate) fn plain_bounds(&self) -> [f64; 4] {
        let ([west, south, east, north], [.., limit]) = (self.bounds, MERCATOR_WORLD);
        let (west, east) = if west <= east { (west, east) } else { (-180.0, 180.0) };
        [west.max(-180.0), south.clamp(-limit, limit), east.min(180.0), north.clamp(-limit, limit)]
    }

    /// The centre of the bounds, as longitude and latitude.
    pub fn centre(&self) -> [f64; 2] {
        let [west, south, east, north] = self.bounds;
        let lon = west.midpoint(if west <= east { east } else { east + 360.0 });
        [if lon > 180.0 { lon - 360.0 } else { lon }, south.midpoint(north).clamp(-85.0, 85.0)]
    }

    /// The metadata under the keys that `MBTiles` and `PMTiles` share, for an archive of `stored` tiles.
    pub(crate) fn metadata(&self, stored: u64) -> Map<String, Value> {
        let format = match self.format {
            TileFormat::Mvt => "pbf",
            TileFormat::Tiff => "image/tiff",
            other => other.extension(),
        };
        let ([lon, lat], [first, last]) = (self.centre(), self.zooms);
        let entries = [
            ("name", json!(self.name)),
            ("attribution", json!(self.attribution)),
            ("format", json!(format)),
            ("type", json!("overlay")),
            ("bounds", json!(self.plain_bounds().map(|side| side.to_string()).join(","))),
            ("center", json!(format!("{lon},{lat},{first}"))),
            ("minzoom", json!(first.to_string())),
            ("maxzoom", json!(last.to_string())),
            ("vector_layers", json!(self.vector_layers)),
            ("encoding", json!(self.encoding)),
            ("tilery", json!(self.run.clone().map(|run| Run { stored, ..run }))),
        ];
        let present = entries.into_iter().filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| (name.into(), value)).collect()
    }

    /// Parses an archive's metadata. Missing or unusable entries are ignored.
    pub(crate) fn read(
        metadata: &Map<String, Value>,
        format: TileFormat,
        bounds: Option<[f64; 4]>,
        zooms: [u8; 2],
    ) -> Self {
        let text = |name| metadata.get(name)?.as_str().filter(|value| !value.is_empty());
        let listed = text("bounds").and_then(|text| {
            let sides: Option<Vec<f64>> =
                text.split(',').map(|side| side.trim().parse().ok()).collect();
            sides?.try_into().ok()
        });
        let is_usable = |&[west, south, east, north]: &[f64; 4]| {
            west.abs().max(east.abs()) <= 180.001
                && south.abs().max(north.abs()) <= 90.001
                && south <= north
                && [west, south, east, north] != [0.0; 4]
        };
        Self {
            name: text("name").map(str::to_owned),
            attribution: text("attribution").map(str::to_owned),
            format,
            bounds: bounds.into_iter().chain(listed).find(is_usable).unwrap_or(MERCATOR_WORLD),
            zooms,
            vector_layers: metadata
                .get("vector_layers")
                .filter(|layers| layers.is_array())
                .cloned(),
            encoding: ["mapbox", "terrarium", "custom"]
                .into_iter()
                .find(|&name| text("encoding") == Some(name)),
            run: metadata.get("tilery").and_then(|run| Run::deserialize(run).ok()),
        }
    }
}
