//! stac-geoparquet: a row for each item, a column for each property, and a struct for the assets.
//!
//! Nearly all that a row says of its assets repeats an earlier row. So that part is only hashed, and
//! is turned into JSON for the common reader just the first time.

use std::hash::Hasher;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value as Json;
use tilery_vector::PathStep::{self, List, Member};
use tilery_vector::{NestedRow, ParquetRows, Value};
use xxhash_rust::xxh3::Xxh3Default;

use super::assets::{
    ASSET_KEYS, BAND_KEYS, BAND_LISTS, Object, PROJECTION_KEYS, path_of, read_rasters,
};
use super::item::{TIME_KEYS, footprint, is_kept, resolve_all, time};
use crate::Item;
use crate::builder::{Builder, Layout};
use crate::error::{CatalogError, Result};

/// The columns that are members of an item itself, and not properties.
const NOT_PROPERTIES: [&str; 6] = ["type", "stac_version", "id", "geometry", "bbox", "assets"];
const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
/// Bounds the memory for recognising repeated assets. Sentinel-2 has about 57,000 grids.
const MAX_KNOWN_LAYOUTS: usize = 1 << 17;

/// What each chosen leaf is for. Numbers are indices of `leaves`, unless they say otherwise.
#[derive(Default)]
struct Columns<'a> {
    /// The index and the path of each chosen leaf in the file.
    leaves: Vec<(usize, &'a [PathStep])>,
    id: Option<usize>,
    /// West, south, east and north, or else one list.
    bbox: [Option<usize>; 4],
    times: [Option<usize>; 3],
    /// Each asset's key and `href`.
    hrefs: Vec<(&'a str, usize)>,
    /// The leaves that describe assets, their bands and their grids.
    layout: Vec<usize>,
    /// Each property's leaf, and its column in the catalog.
    properties: Vec<(usize, usize)>,
}

/// The layout of a row's rasters and the leaves of their addresses, or why it has none.
type Rasters = Result<(Layout, Vec<usize>), String>;

pub(crate) fn read_parquet(bytes: Bytes, base: Option<&str>, builder: &mut Builder) -> Result<()> {
    let file = ParquetRows::open(bytes, &builder.records)?;
    let columns = Columns::choose(&file.paths, builder)?;
    builder.check_count(file.row_count())?;
    let (leaves, mut known): (Vec<_>, _) =
        (columns.leaves.iter().map(|leaf| leaf.0).collect(), HashMap::<u128, Rasters>::default());
    file.for_each(&leaves, |row| {
        if known.len() >= MAX_KNOWN_LAYOUTS {
            known.clear();
        }
        let hash = columns.layout_hash(row);
        let rasters = match known.get(&hash) {
            Some(rasters) => rasters,
            None => &*known.entry(hash).or_insert(columns.rasters(row, builder)?),
        };
        let id = match columns.id.map(|leaf| row.value(leaf)) {
            Some(Value::Text(id)) => id.into(),
            Some(Value::Integer(id)) => id.to_string(),
            _ => "an item".into(),
        };
        match columns.item(row, &id, rasters, base) {
            Ok(item) => builder.push(item)?,
            Err(cause) => {
                builder.skip(&id, cause);
                return Ok(());
            }
        }
        let mut properties = columns.properties.iter();
        properties.try_for_each(|&(leaf, column)| builder.set(column, row.value(leaf)))
    })
}

/// Whether a path within an asset, or within an item's properties, leads to something that is read.
fn describes_layout(path: &[PathStep]) -> bool {
    let is_among = |keys: &[&str], key: &String| keys.contains(&key.as_str());
    match path {
        [Member(list), List, Member(key), ..] if is_among(&BAND_LISTS, list) => {
            is_among(BAND_KEYS, key)
        }
        [Member(key), ..] => {
            is_among(PROJECTION_KEYS, key)
                || is_among(&BAND_LISTS, key)
                || (is_among(BAND_KEYS, key) && key != "name")
        }
        _ => false,
    }
}

impl<'a> Columns<'a> {
    fn choose(paths: &'a [Vec<PathStep>], builder: &mut Builder) -> Result<Self> {
        let mut columns = Self::default();
        for (index, path) in paths.iter().enumerate() {
            let [Member(first), rest @ ..] = &path[..] else { continue };
            let (leaf, mut is_chosen) = (columns.leaves.len(), true);
            match (first.as_str(), rest) {
                ("id", []) => columns.id = Some(leaf),
                ("bbox", [List]) => columns.bbox[0] = Some(leaf),
                ("bbox", [Member(corner)]) => match CORNERS.iter().position(|it| it == corner) {
                    Some(corner) => columns.bbox[corner] = Some(leaf),
                    None => is_chosen = false,
                },
                ("assets", [Member(key), Member(member)]) if member == "href" => {
                    columns.hrefs.push((key, leaf));
                }
                ("assets", [Member(_), within @ ..]) => {
                    is_chosen = describes_layout(within)
                        || matches!(within, [Member(key), ..] if ASSET_KEYS.contains(&&**key));
                    columns.layout.extend(is_chosen.then_some(leaf));
                }
                (name, rest) => {
                    let is_property =
                        rest.is_empty() && !NOT_PROPERTIES.contains(&name) && is_kept(name);
                    if is_property {
                        columns.properties.push((leaf, builder.records.column(name)?));
                    }
                    if let Some(key) = TIME_KEYS.iter().position(|key| *key == name && is_property)
                    {
                        columns.times[key] = Some(leaf);
                    }
                    columns.layout.extend(describes_layout(path).then_some(leaf));
                    is_chosen = is_property || describes_layout(path);
                }
            }
            columns.leaves.extend(is_chosen.then_some((index, &path[..])));
        }
        let has_assets = || paths.iter().any(|path| path[0] == Member("assets".into()));
        let lacks = |what| Err(CatalogError::Invalid(format!("stac-geoparquet must have {what}")));
        match (columns.hrefs.is_empty(), columns.bbox[0]) {
            (true, _) if !has_assets() => Err(CatalogError::Unrecognised),
            (true, _) => {
                lacks("its assets as a struct with a member for each key, and not as text or a map")
            }
            (_, None) => lacks("a bbox column"),
            _ => Ok(columns),
        }
    }

    /// A hash of all that [`Self::rasters`] depends on.
    fn layout_hash(&self, row: &NestedRow<'_>) -> u128 {
        let mut hasher = Xxh3Default::new();
        let mut add = |depth: usize, value: Value<'_>| {
            let (kind, bits, text) = match value {
                Value::Null => (0, 0, ""),
                Value::Boolean(value) => (1, value.into(), ""),
                Value::Integer(value) => (2, value as u64, ""),
                Value::Real(value) => (3, value.to_bits(), ""),
                Value::Text(text) => (4, text.len() as u64, text),
            };
            hasher.write_u128((depth as u128) << 72 | kind << 64 | u128::from(bits));
            hasher.write(text.as_bytes());
        };
        for &leaf in &self.layout {
            row.entries(leaf).for_each(|(depth, value)| add(depth, value));
        }
        // An asset with no media type is told by its extension.
        for &(_, leaf) in &self.hrefs {
            let extension = text(row, Some(leaf)).and_then(|href| path_of(href).rsplit('.').next());
            add(0, extension.map_or(Value::Null, Value::Text));
        }
        hasher.digest128()
    }

    fn rasters(&self, row: &NestedRow<'_>, builder: &mut Builder) -> Result<Rasters> {
        let mut item = Json::Null;
        for &leaf in self.layout.iter().chain(self.hrefs.iter().map(|(_, leaf)| leaf)) {
            insert(&mut item, self.leaves[leaf].1, row.entries(leaf));
        }
        let mut properties = into_object(item);
        let mut all = into_object(properties.remove("assets").unwrap_or_default());
        let asset = |&(key, _): &(&str, _)| {
            (key.to_owned(), into_object(all.remove(key).unwrap_or_default()))
        };
        let assets: Vec<_> = self.hrefs.iter().map(asset).collect();
        Ok(match read_rasters(&assets, &properties, None) {
            Ok(rasters) => {
                let leaves = rasters.positions.iter().map(|&asset| self.hrefs[asset].1).collect();
                Ok((builder.share(rasters.assets, rasters.projections)?, leaves))
            }
            Err(cause) => Err(cause),
        })
    }

    fn item(
        &self,
        row: &NestedRow<'_>,
        id: &str,
        rasters: &Rasters,
        base: Option<&str>,
    ) -> Result<Item, String> {
        let ((assets, projections), hrefs) = rasters.as_ref().map_err(Clone::clone)?;
        let corners = self.bbox.iter().flatten().flat_map(|&leaf| row.entries(leaf));
        let corners = corners.filter_map(|(_, value)| json(value).as_f64());
        Ok(Item {
            id: id.into(),
            bounds: footprint(&corners.take(7).collect::<Vec<_>>())?,
            time: time(self.times.map(|leaf| text(row, leaf)))?,
            assets: assets.clone(),
            hrefs: resolve_all(base, hrefs.iter().map(|&leaf| text(row, Some(leaf))))?,
            projections: projections.clone(),
        })
    }
}

fn text<'r>(row: &'r NestedRow<'_>, leaf: Option<usize>) -> Option<&'r str> {
    if let Value::Text(text) = row.value(leaf?) { Some(text) } else { None }
}

fn into_object(value: Json) -> Object {
    if let Json::Object(object) = value { object } else { Object::new() }
}

fn json(value: Value<'_>) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Boolean(value) => value.into(),
        Value::Integer(value) => value.into(),
        Value::Real(value) if value.is_finite() => value.into(),
        // STAC spells such a nodata value as a string.
        Value::Real(value) => value.to_string().into(),
        Value::Text(text) => text.into(),
    }
}

/// Puts the entries of one leaf where its path leads in `root`.
fn insert<'v>(
    root: &mut Json,
    path: &[PathStep],
    entries: impl Iterator<Item = (usize, Value<'v>)>,
) {
    let mut indices = vec![0; path.iter().filter(|step| **step == List).count()];
    for (depth, value) in entries {
        if let Some((index, deeper)) =
            indices.get_mut(depth.wrapping_sub(1)..).and_then(<[_]>::split_first_mut)
        {
            *index += 1;
            deeper.fill(0);
        }
        if value == Value::Null {
            continue;
        }
        let (mut place, mut indices) = (&mut *root, indices.iter());
        for step in path {
            place = match step {
                Member(key) => {
                    if !place.is_object() {
                        *place = Object::new().into();
                    }
                    &mut place[key]
                }
                List => {
                    let index = indices.next().copied().unwrap_or(0);
                    let mut list =
                        if let Json::Array(list) = place.take() { list } else { Vec::new() };
                    list.resize(list.len().max(index + 1), Json::Null);
                    *place = list.into();
                    &mut place[index]
                }
            };
        }
        *place = json(value);
    }
}
