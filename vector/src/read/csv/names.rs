//! The column names that stand for coordinates.

use crate::error::{Result, invalid, listed};

/// The columns that hold a row's geometry or coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Location {
    Geometry(usize),
    Pair {
        x: usize,
        y: usize,
        is_degrees: bool,
    },
    /// A latitude and a longitude in one column.
    Combined(usize),
    /// The file is read as a plain table.
    Nowhere,
}

/// Which coordinate comes first in a column that has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    LatLon,
    LonLat,
}

const LONGITUDE: &[&str] = &[
    "longitude",
    "lon",
    "lng",
    "long",
    "longitud",
    "longitudine",
    "längengrad",
    "laengengrad",
    "lengtegraad",
    "долгота",
    "经度",
    "経度",
];
const LATITUDE: &[&str] = &[
    "latitude",
    "lat",
    "latitud",
    "latitudine",
    "breitengrad",
    "breedtegraad",
    "широта",
    "纬度",
    "緯度",
];
const X: &[&str] = &["x", "easting", "east", "xcoord", "coordx", "rechtswert"];
const Y: &[&str] = &["y", "northing", "north", "ycoord", "coordy", "hochwert"];
const GEOMETRY: &[&str] = &["wkt", "ewkt", "wkb", "ewkb", "geometry", "geom", "geog", "geography"];

pub(super) fn is_geometry(name: &str) -> bool {
    let words = words(name);
    words.len() <= 2 && words.iter().any(|word| GEOMETRY.contains(&word.as_str()))
}

/// The order that a name such as `lat, lon`, `LngLat` or `latlong` states.
pub(super) fn stated_order(name: &str) -> Option<Order> {
    // The order may be in brackets, as in "position (lat, lon)".
    let words = words(&name.replace(['(', '['], " "));
    let joined = |first: &[&str], second: &[&str]| {
        let is_both = |word: &String| {
            first
                .iter()
                .any(|start| word.strip_prefix(start).is_some_and(|rest| second.contains(&rest)))
        };
        let position =
            |names: &[&str]| words.iter().position(|word| names.contains(&word.as_str()));
        words.iter().any(is_both)
            || position(first).zip(position(second)).is_some_and(|(a, b)| a < b)
    };
    // Opendatasoft's portals export `geo_point_2d` or `Geo Point`, with the latitude first.
    if joined(LATITUDE, LONGITUDE) || words == ["geo", "point", "2d"] || name == "Geo Point" {
        Some(Order::LatLon)
    } else {
        joined(LONGITUDE, LATITUDE).then_some(Order::LonLat)
    }
}

/// Whether a name is one that a column with both coordinates is given.
pub(super) fn is_combined(name: &str) -> bool {
    const STARTS: [&str; 12] = [
        "coord",
        "koord",
        "координат",
        "loc",
        "pos",
        "geo",
        "gps",
        "point",
        "cent",
        "standort",
        "ubicaci",
        "wgs",
    ];
    let words = words(name);
    let is_usual = |word: &String| STARTS.iter().any(|start| word.starts_with(start));
    words.len() <= 4 && (stated_order(name).is_some() || words.iter().any(is_usual))
}

/// Longitude and latitude if there are both, else x and y.
pub(super) fn pair(header: &[String]) -> Option<Result<Location>> {
    [(LONGITUDE, LATITUDE, true), (X, Y, false)].into_iter().find_map(|(xs, ys, is_degrees)| {
        let (xs, ys) = (with_word(header, xs), with_word(header, ys));
        // Two names pair up when they agree in their other words, as stop_lon and stop_lat do.
        let mut pairs: Vec<_> = (xs.iter().take(MAX_CANDIDATES))
            .flat_map(|x| ys.iter().filter(move |y| x.0 != y.0 && x.1 == y.1).map(move |y| (x, y)))
            .collect();
        if pairs.iter().any(|(x, _)| x.1.is_empty()) {
            pairs.retain(|(x, _)| x.1.is_empty());
        }
        match pairs[..] {
            [] => None,
            [(x, y)] => Some(Ok(Location::Pair { x: x.0, y: y.0, is_degrees })),
            _ => Some(Err(invalid!(
                "found several pairs of coordinate columns: {}; call only the two to use {}",
                listed(pairs.iter().flat_map(|(x, y)| [&header[x.0], &header[y.0]])),
                if is_degrees { "\"lon\" and \"lat\"" } else { "\"x\" and \"y\"" }
            ))),
        }
    })
}

/// More names than this that sound like coordinates are not worth pairing.
const MAX_CANDIDATES: usize = 64;

/// The columns whose name has one of some words, each with its other words.
fn with_word(header: &[String], wanted: &[&str]) -> Vec<(usize, Vec<String>)> {
    const MAX_WORDS: usize = 4;
    let find = |(column, name): (usize, &String)| {
        let mut words = words(name);
        words.remove(words.iter().position(|word| wanted.contains(&word.as_str()))?);
        (words.len() < MAX_WORDS).then_some((column, words))
    };
    header.iter().enumerate().filter_map(find).take(MAX_CANDIDATES).collect()
}

/// The words of a name in lower case, without units and fillers such as `deg` or `wgs84`.
pub(super) fn words(name: &str) -> Vec<String> {
    const FILLERS: &[&str] = &["dd", "decimal", "deg", "degrees", "e", "n", "wgs84"];
    let name = name.split(['(', '[']).next().unwrap_or(name);
    let mut spaced = String::new();
    let mut follows_lower = false;
    for letter in name.chars() {
        if follows_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !FILLERS.contains(word));
    words.map(|word| word.strip_prefix("decimal").unwrap_or(word).to_owned()).collect()
}
