//! Reads items from JSON, and what items in any encoding have in common: footprints and times.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use rayon::prelude::*;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use tilery_geo::Bounds;
use tilery_vector::Value;

use super::assets::{Object, Rasters, number, read_rasters};
use super::document::Link;
use crate::builder::Builder;
use crate::error::{CatalogError, Result, shortened};
use crate::{Hrefs, Item, resolve};

/// Items are parsed in parallel, this many at a time.
const BATCH_ITEMS: usize = 1024;
/// The properties that [`time`] takes.
pub(super) const TIME_KEYS: [&str; 3] = ["datetime", "start_datetime", "end_datetime"];

#[derive(Deserialize)]
struct Feature<'a> {
    id: Option<Json>,
    collection: Option<Json>,
    bbox: Option<Vec<Json>>,
    #[serde(borrow)]
    geometry: Option<&'a RawValue>,
    properties: Option<Object>,
    #[serde(default, deserialize_with = "in_order")]
    assets: Vec<(String, Object)>,
    #[serde(borrow)]
    links: Option<&'a RawValue>,
}

/// Assets keep the document's order, which becomes the order of the bands.
fn in_order<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<(String, Object)>, D::Error> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, Object)>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object of assets")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut assets = Vec::new();
            while let Some((key, asset)) = map.next_entry::<String, Option<Object>>()? {
                assets.extend(asset.map(|asset| (key, asset)));
            }
            Ok(assets)
        }
    }
    json.deserialize_map(Members)
}

/// An item that is yet to join a catalog.
pub(super) struct Parsed {
    id: String,
    bounds: Bounds,
    time: Option<Range<i64>>,
    rasters: Rasters,
    hrefs: Hrefs,
    properties: Object,
}

/// An item, or its id and why it cannot be shown.
pub(super) type Outcome = Result<Parsed, (String, String)>;

/// Adds the items of the document at `base`. `defaults` are their collection's `item_assets`.
pub(crate) fn add_items(
    items: &[&str],
    base: Option<&str>,
    defaults: Option<&Object>,
    builder: &mut Builder,
) -> Result<()> {
    builder.check_count(items.len())?;
    for batch in items.chunks(BATCH_ITEMS) {
        let parsed: Vec<_> = batch.par_iter().map(|text| parse(text, base, defaults)).collect();
        parsed.into_iter().try_for_each(|outcome| add(outcome, builder))?;
    }
    Ok(())
}

pub(super) fn parse(text: &str, base: Option<&str>, defaults: Option<&Object>) -> Outcome {
    let feature: Feature<'_> = serde_json::from_str(text)
        .map_err(|error| ("an item".to_owned(), CatalogError::from(error).to_string()))?;
    let id = match &feature.id {
        Some(Json::String(id)) => id.clone(),
        other => other.as_ref().map_or("an item".into(), Json::to_string),
    };
    feature.read(id.clone(), base, defaults).map_err(|cause| (id, cause))
}

impl Feature<'_> {
    fn read(
        mut self,
        id: String,
        base: Option<&str>,
        defaults: Option<&Object>,
    ) -> Result<Parsed, String> {
        let mut properties = self.properties.take().unwrap_or_default();
        let rasters = read_rasters(&self.assets, &properties, defaults)?;
        let own_address = if base.is_none() { self.self_link() } else { None };
        let href = |&position: &usize| self.assets[position].1.get("href").and_then(Json::as_str);
        let hrefs =
            resolve_all(base.or(own_address.as_deref()), rasters.positions.iter().map(href))?;
        let bounds = self.bounds()?;
        let time = time(TIME_KEYS.map(|key| properties.get(key).and_then(Json::as_str)))?;
        properties.extend(self.collection.map(|collection| ("collection".into(), collection)));
        Ok(Parsed { id, bounds, time, rasters, hrefs, properties })
    }

    /// Where the item says that it is published, if that is an absolute address.
    fn self_link(&self) -> Option<String> {
        let links: Vec<Link> = serde_json::from_str(self.links?.get()).ok()?;
        let href = links.into_iter().find(|link| link.is("self"))?.href?;
        Some(resolve(None, &href).ok()?.into_owned())
    }

    fn bounds(&self) -> Result<Bounds, String> {
        if let Some(bbox) = &self.bbox {
            return footprint(&bbox.iter().filter_map(number).collect::<Vec<_>>());
        }
        let geometry = self.geometry.and_then(|raw| serde_json::from_str::<Json>(raw.get()).ok());
        let (mut waiting, mut points) = (Vec::from_iter(&geometry), Vec::new());
        while let Some(value) = waiting.pop() {
            match value[0].as_f64().zip(value[1].as_f64()) {
                Some(point) => points.push(point),
                None => waiting.extend(value.as_array().into_iter().flatten()),
            }
            waiting.extend(["coordinates", "geometries"].iter().filter_map(|key| value.get(key)));
        }
        let around = Bounds::around(points).map(|it| vec![it.west, it.south, it.east, it.north]);
        footprint(&around.unwrap_or_default())
    }
}

pub(super) fn add(outcome: Outcome, builder: &mut Builder) -> Result<()> {
    let Parsed { id, bounds, time, rasters, hrefs, properties } = match outcome {
        Ok(parsed) => parsed,
        Err((id, cause)) => {
            builder.skip(&id, cause);
            return Ok(());
        }
    };
    let (assets, projections) = builder.share(rasters.assets, rasters.projections)?;
    builder.push(Item { id: id.into(), bounds, time, assets, hrefs, projections })?;
    for (name, value) in properties.iter().filter(|(name, _)| is_kept(name)) {
        let value = match value {
            Json::Bool(value) => Value::Boolean(*value),
            Json::Number(number) => {
                let real = || Value::Real(number.as_f64().unwrap_or(f64::NAN));
                number.as_i64().map_or_else(real, Value::Integer)
            }
            Json::String(text) if matches!(&**text, "nan" | "inf" | "-inf") => continue,
            Json::String(text) => Value::Text(text),
            Json::Null | Json::Array(_) | Json::Object(_) => continue,
        };
        let column = builder.records.column(name)?;
        builder.set(column, value)?;
    }
    Ok(())
}

/// Whether a property is worth a column. WKT is long, and nobody filters by it.
pub(super) fn is_kept(property: &str) -> bool {
    property != "proj:wkt2"
}

pub(super) fn resolve_all<'a>(
    base: Option<&str>,
    hrefs: impl Iterator<Item = Option<&'a str>>,
) -> Result<Hrefs, String> {
    let resolved = hrefs.map(|href| resolve(base, href.unwrap_or_default()));
    Ok(resolved.collect::<Result<Vec<_>, _>>()?.iter().map(AsRef::as_ref).collect())
}

/// The footprint that a `bbox` of four or six numbers gives. The error is the cause.
pub(crate) fn footprint(bbox: &[f64]) -> Result<Bounds, String> {
    let (&[west, south, east, north] | &[west, south, _, east, north, _]) = bbox else {
        return Err("it has no bbox of four or six numbers".into());
    };
    // Global grids of cell centres reach a little beyond the poles, and some run from 0 to 360.
    let is_within = |values: [f64; 2], limit: f64| values.iter().all(|value| value.abs() <= limit);
    if !is_within([west, east], 365.0) || !is_within([south, north], 100.0) {
        return Err(format!("its bbox {bbox:?} is not in degrees of longitude and latitude"));
    }
    let wrapped = |longitude: f64| longitude - 360.0 * (longitude / 360.0).round_ties_even();
    let [west, east] =
        if east - west >= 360.0 { [-180.0, 180.0] } else { [west, east].map(wrapped) };
    Ok(Bounds { west, south: south.min(north).max(-90.0), east, north: north.max(south).min(90.0) })
}

/// An item's time from its [`TIME_KEYS`]. The error is the cause.
///
/// Beside `datetime`, a range of under a day only says how long the acquisition took.
pub(super) fn time(texts: [Option<&str>; 3]) -> Result<Option<Range<i64>>, String> {
    const DAY: i64 = 86_400;
    let parse = |text: &str| {
        seconds(text.trim())
            .ok_or_else(|| format!("its time \"{}\" is not in RFC 3339", shortened(text, 40)))
    };
    let [instant, start, end] = texts.map(|text| text.map(parse).transpose());
    Ok(match (instant?, start?, end?) {
        (Some(instant), Some(start), Some(end)) if end - start < DAY - 1 => {
            Some(instant..instant + 1)
        }
        (_, Some(start), Some(end)) if start <= end => Some(start..end + 1),
        (instant, start, end) => instant.or(start).or(end).map(|instant| instant..instant + 1),
    })
}

/// Seconds since 1970. A time with no zone is in UTC.
fn seconds(text: &str) -> Option<i64> {
    let zoned = text.parse::<DateTime<FixedOffset>>().ok().map(|time| time.naive_utc());
    let local = || text.replacen(' ', "T", 1).parse::<NaiveDateTime>().ok();
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN));
    Some(zoned.or_else(local).or_else(day)?.and_utc().timestamp())
}
