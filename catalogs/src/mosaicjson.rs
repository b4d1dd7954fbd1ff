//! MosaicJSON: for each tile of one zoom level, the files that cover it, the topmost first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::f64::consts::TAU;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use tilery_geo::Bounds;

use crate::builder::Builder;
use crate::error::{CatalogError, Result, shortened};
use crate::stac::footprint;
use crate::{Asset, Catalog, Item, resolve};

/// A quadkey has two bits for each zoom level.
const MAX_ZOOM: u8 = 30;

/// A MosaicJSON document.
#[derive(Debug)]
pub struct MosaicJson {
    /// An item for each file, whose footprint is that of the tiles that list it.
    pub catalog: Catalog,
    /// All the document's members but `tiles`.
    pub metadata: Map<String, Json>,
    /// The bounds that the document states, in degrees.
    pub bounds: Bounds,
    /// The lowest and highest zoom levels that it states.
    pub zooms: (u8, u8),
    /// The zoom level of the quadkeys.
    pub quadkey_zoom: u8,
    /// Each quadkey as a number in base four, and its files as indices of the items.
    tiles: BTreeMap<u64, Vec<u32>>,
}

#[derive(Deserialize)]
struct Fields {
    minzoom: Option<u8>,
    maxzoom: Option<u8>,
    quadkey_zoom: Option<u8>,
    bounds: Option<Vec<f64>>,
    asset_prefix: Option<String>,
    asset_type: Option<String>,
    tilematrixset: Option<Json>,
}

#[derive(Deserialize)]
struct Whole {
    tiles: BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    metadata: Map<String, Json>,
}

fn invalid(cause: impl std::fmt::Display) -> CatalogError {
    CatalogError::Invalid(format!("the MosaicJSON cannot be used: {cause}"))
}

impl MosaicJson {
    pub(crate) fn read(text: &str, base: Option<&str>, mut builder: Builder) -> Result<Self> {
        let Whole { tiles: listed, metadata } = serde_json::from_str(text)?;
        let fields = Fields::deserialize(&metadata)?;
        fields.check_kind()?;
        let zooms = (fields.minzoom.unwrap_or(0), fields.maxzoom.unwrap_or(MAX_ZOOM));
        let quadkey_zoom = fields.quadkey_zoom.unwrap_or(zooms.0);
        let (mut names, mut numbers, mut tiles) = (Vec::new(), HashMap::default(), BTreeMap::new());
        for (quadkey, files) in &listed {
            let (key, mut seen) = (parse_quadkey(quadkey, quadkey_zoom)?, HashSet::default());
            let number = |name| {
                *numbers.entry(name).or_insert_with(|| {
                    names.push(name);
                    names.len() as u32 - 1
                })
            };
            let files: Vec<_> =
                files.iter().map(number).filter(|file| seen.insert(*file)).collect();
            builder.records.spend(64 + size_of_val(&files[..]))?;
            builder.check_count(names.len())?;
            tiles.insert(key, files);
        }
        let order = common_order(&tiles, names.len());
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&file, rank)| ranks[file as usize] = rank);
        tiles.values_mut().flatten().for_each(|file| *file = ranks[*file as usize]);
        let (assets, projections): (Arc<[_]>, Arc<[_]>) = ([Asset::default()].into(), [].into());
        for (&file, bounds) in order.iter().zip(footprints(&tiles, quadkey_zoom, order.len())) {
            let prefix = fields.asset_prefix.as_deref().unwrap_or_default();
            let id = format!("{prefix}{}", names[file as usize]);
            let hrefs = std::iter::once(&*resolve(base, &id).map_err(invalid)?).collect();
            let (assets, projections) = (assets.clone(), projections.clone());
            builder.push(Item { id: id.into(), bounds, time: None, assets, hrefs, projections })?;
        }
        let catalog = builder.finish_with_items()?;
        let bounds = footprint(&fields.bounds.unwrap_or(vec![-180.0, -90.0, 180.0, 90.0]));
        Ok(Self { catalog, metadata, bounds: bounds.map_err(invalid)?, zooms, quadkey_zoom, tiles })
    }

    /// The items, with footprints that the document's bounds narrow, since tiles reach beyond files.
    pub fn into_catalog(mut self) -> Catalog {
        for item in &mut self.catalog.items {
            item.bounds = item.bounds.intersection(&self.bounds).unwrap_or(item.bounds);
        }
        self.catalog
    }

    /// The quadkeys, in order.
    pub fn quadkeys(&self) -> impl Iterator<Item = String> {
        let digits = |key: u64| {
            (0..self.quadkey_zoom).rev().map(move |level| (key >> (2 * level) & 3) as u8)
        };
        self.tiles
            .keys()
            .map(move |&key| digits(key).map(|digit| char::from(b'0' + digit)).collect())
    }

    /// The column, row and files of each tile that a window in degrees touches. Files are indices
    /// of the items, in the document's order.
    pub fn tiles_in(&self, window: Bounds) -> Vec<(u64, u64, &[u32])> {
        let side = 1_u64 << self.quadkey_zoom;
        // A tile's own edges, as floats, must not reach its neighbours.
        let cells = |low: f64, high: f64| {
            let cell =
                |share: f64, nudge: f64| ((share * side as f64 + nudge) as u64).min(side - 1);
            let last = cell(high, -1e-6).max(cell(low, 0.0));
            cell(low, 1e-6).min(last)..=last
        };
        let row =
            |latitude: f64| 0.5 - latitude.clamp(-89.0, 89.0).to_radians().tan().asinh() / TAU;
        let rows = cells(row(window.north), row(window.south));
        let spans = match window {
            Bounds { west, east, .. } if west > east => vec![(west, 180.0), (-180.0, east)],
            Bounds { west, east, .. } => vec![(west, east)],
        };
        let mut found = Vec::new();
        for (west, east) in spans {
            let columns = cells(west / 360.0 + 0.5, east / 360.0 + 0.5);
            let first = interleaved(*columns.start(), *rows.start());
            let tiles =
                self.tiles.range(first..=interleaved(*columns.end(), *rows.end()).max(first));
            let tiles =
                tiles.map(|(&key, files)| (every_other(key), every_other(key >> 1), &files[..]));
            found.extend(
                tiles.filter(|(column, row, _)| columns.contains(column) && rows.contains(row)),
            );
        }
        found
    }
}

impl Fields {
    fn check_kind(&self) -> Result<()> {
        let set = self.tilematrixset.as_ref().map(|set| set["id"].as_str().unwrap_or("unnamed"));
        let kind = self.asset_type.as_deref().unwrap_or_default();
        if let Some(set) = set.filter(|set| *set != "WebMercatorQuad") {
            let set = shortened(set, 60);
            Err(invalid(format_args!("its quadkeys are of {set}, and must be of WebMercatorQuad")))
        } else if kind.to_ascii_lowercase().contains("stac") {
            Err(invalid("it lists STAC items, and must list rasters; use the items' own catalog"))
        } else {
            Ok(())
        }
    }
}

fn parse_quadkey(text: &str, zoom: u8) -> Result<u64> {
    let digits = text.chars().map(|digit| digit.to_digit(4).map(u64::from));
    let key = digits.take(MAX_ZOOM.into()).try_fold(0, |key, digit| Some(key << 2 | digit?));
    key.filter(|_| text.len() == usize::from(zoom) && zoom <= MAX_ZOOM).ok_or_else(|| {
        let text = shortened(text, 40);
        invalid(format_args!(
            "\"{text}\" is not a quadkey of zoom level {zoom}, as quadkey_zoom or minzoom says"
        ))
    })
}

/// The quadkey of a tile.
fn interleaved(column: u64, row: u64) -> u64 {
    (0..32).map(|bit| (column >> bit & 1) << (2 * bit) | (row >> bit & 1) << (2 * bit + 1)).sum()
}

/// The column of a quadkey.
fn every_other(key: u64) -> u64 {
    (0..32).map(|bit| (key >> (2 * bit) & 1) << bit).sum()
}

/// One order of all files that agrees with each tile's. Where tiles contradict each other, the file
/// that was listed first wins.
fn common_order(tiles: &BTreeMap<u64, Vec<u32>>, count: usize) -> Vec<u32> {
    let (mut below, mut above) = (vec![Vec::new(); count], vec![0_usize; count]);
    for pair in tiles.values().flat_map(|files| files.windows(2)) {
        below[pair[0] as usize].push(pair[1] as usize);
        above[pair[1] as usize] += 1;
    }
    let mut free: BinaryHeap<_> =
        (0..count).filter(|&file| above[file] == 0).map(Reverse).collect();
    let (mut order, mut is_placed, mut in_listed_order) =
        (Vec::new(), vec![false; count], 0..count);
    while let Some(file) = free.pop().map(|file| file.0).or_else(|| in_listed_order.next()) {
        if std::mem::replace(&mut is_placed[file], true) {
            continue;
        }
        order.push(file as u32);
        for &lower in &below[file] {
            above[lower] -= 1;
            free.extend((above[lower] == 0).then_some(Reverse(lower)));
        }
    }
    order
}

/// For each file, the bounds of the tiles that list it.
fn footprints(tiles: &BTreeMap<u64, Vec<u32>>, zoom: u8, count: usize) -> Vec<Bounds> {
    let side = (1_u64 << zoom) as f64;
    let latitude = |row: u64| ((0.5 - row as f64 / side) * TAU).sinh().atan().to_degrees();
    // Each file's bounds with longitudes from -180, and from 0, where the antimeridian is no edge.
    let mut both: Vec<Option<[Bounds; 2]>> = vec![None; count];
    for (&key, files) in tiles {
        let (column, row) = (every_other(key) as f64, every_other(key >> 1));
        let [west, east] = [column, column + 1.0].map(|column| column / side * 360.0 - 180.0);
        let tile = Bounds { west, south: latitude(row + 1), east, north: latitude(row) };
        let tile = [tile, tile.moved(if west < 0.0 { 360.0 } else { 0.0 })];
        for &file in files {
            let all = both[file as usize].get_or_insert(tile);
            *all = [all[0].union(&tile[0]), all[1].union(&tile[1])];
        }
    }
    let narrower = |[plain, turned]: [Bounds; 2]| {
        let crosses = turned.west < 180.0 && turned.east > 180.0;
        let is_narrower = turned.east - turned.west < plain.east - plain.west;
        if crosses && is_narrower { Bounds { east: turned.east - 360.0, ..turned } } else { plain }
    };
    both.into_iter().flatten().map(narrower).collect()
}
