//! Reads an item's assets, with the raster, eo, projection and classification extensions.
//!
//! STAC 1.0 describes bands in `eo:bands` and `raster:bands`. STAC 1.1 has one list, `bands`, whose
//! fields have the extensions' prefixes, and which inherits from the asset and then from the item.

use std::path::Path;

use serde_json::{Map, Value as Json};
use tilery_decode::{Class, Classes, Nodata, RasterFormat, SampleType, Vrt};
use tilery_geo::Affine;

use crate::address::name_for_message;
use crate::builder::Digested;
use crate::error::shortened;
use crate::{Asset, Band, BitField, Projection};

pub(super) type Object = Map<String, Json>;

/// The members of an asset that are read, apart from its `href`.
pub(super) const ASSET_KEYS: &[&str] = &["type", "roles"];
/// The lists of bands in an asset or in an item's properties.
pub(super) const BAND_LISTS: [&str; 3] = ["bands", "raster:bands", "eo:bands"];
/// The members of a band that are read. An asset and an item may have them too.
pub(super) const BAND_KEYS: &[&str] = &[
    "name",
    "common_name",
    "eo:common_name",
    "scale",
    "raster:scale",
    "offset",
    "raster:offset",
    "nodata",
    "data_type",
    "unit",
    "classification:classes",
    "classification:bitfields",
    OFFSET_APPLIED,
];
/// Earth Search's Sentinel-2 items list ESA's offset for every reflectance. Where this property is true,
/// the offset has been added to the values of their COGs already, though not of their JPEG 2000 files.
const OFFSET_APPLIED: &str = "earthsearch:boa_offset_applied";
/// The members of the projection extension that are read, in an asset or in an item's properties.
pub(super) const PROJECTION_KEYS: &[&str] =
    &["proj:code", "proj:epsg", "proj:wkt2", "proj:transform", "proj:shape"];

/// Bounds what one item can make of the lists that its assets inherit.
const MAX_ASSETS: usize = 1024;
const MAX_ENTRIES: usize = 1 << 17;

/// The raster assets of an item.
pub(super) struct Rasters {
    /// The position of each among all the item's assets.
    pub(super) positions: Vec<usize>,
    pub(super) assets: Digested<Asset>,
    pub(super) projections: Digested<Projection>,
}

/// Objects that are searched for a member in turn, the most specific first.
struct Inherited<'a>(Vec<&'a Object>);

impl<'a> Inherited<'a> {
    fn get(&self, keys: &[&str]) -> Option<&'a Json> {
        let members = self.0.iter().flat_map(|object| keys.iter().map(|key| object.get(*key)));
        members.flatten().find(|value| !value.is_null())
    }

    fn text(&self, keys: &[&str]) -> Option<String> {
        let text = self.get(keys)?.as_str()?.trim();
        (!text.is_empty()).then(|| shortened(text, 256))
    }
}

/// Reads the raster assets. `defaults` are a collection's `item_assets`. The error is the cause.
pub(super) fn read_rasters(
    all: &[(String, Object)],
    properties: &Object,
    defaults: Option<&Object>,
) -> Result<Rasters, String> {
    let own = |(key, asset)| {
        let default = defaults.and_then(|defaults| defaults.get::<String>(key)?.as_object());
        Inherited([Some(asset), default].into_iter().flatten().collect())
    };
    let described: Vec<_> = all.iter().map(|(key, asset)| own((key, asset))).collect();
    let positions: Vec<_> = (0..all.len()).filter(|&index| is_raster(&described[index])).collect();
    if positions.is_empty() {
        let names = described.iter().filter_map(|asset| asset.get(&["href"])?.as_str());
        let names: Vec<_> = names.take(5).map(name_for_message).collect();
        let found = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("it has no GeoTIFF, JPEG 2000 or VRT asset (found: {found})"));
    } else if positions.len() > MAX_ASSETS {
        return Err(format!("it has over {MAX_ASSETS} raster assets, which is the limit"));
    }
    let (mut assets, mut projections, mut entries) = (Vec::new(), Vec::new(), 0);
    for &position in &positions {
        let (key, own) = (&all[position].0, &described[position]);
        let with_item = Inherited([&own.0[..], &[properties]].concat());
        let projection = read_projection(&with_item).map(|projection| {
            projections.iter().position(|known| *known == projection).unwrap_or_else(|| {
                projections.push(projection);
                projections.len() - 1
            })
        });
        let mut read = |band: &[&Object]| {
            let band = read_band(band, own, properties);
            entries += 1 + band.bit_fields.len();
            entries += band.classes.as_ref().map_or(0, |classes| classes.len());
            let cause =
                || format!("it has over {MAX_ENTRIES} bands and classes, which is the limit");
            if entries > MAX_ENTRIES { Err(cause()) } else { Ok(band) }
        };
        // An item's own list sums up the bands of all its assets.
        let lists = if positions.len() == 1 { &with_item } else { own };
        let listed = listed_bands(lists, properties).into_iter().map(|band| read(&band));
        let bands = listed.collect::<Result<_, _>>()?;
        let is_visual = has_role(own, "visual") || has_role(own, "overview") || key == "visual";
        assets.push(Asset { key: key.clone(), is_visual, bands, common: read(&[])?, projection });
    }
    let (assets, projections) = (Digested::new(assets), Digested::new(projections));
    Ok(Rasters { positions, assets, projections })
}

fn has_role(asset: &Inherited<'_>, role: &str) -> bool {
    asset.get(&["roles"]).and_then(Json::as_array).is_some_and(|roles| roles.contains(&role.into()))
}

/// Whether an asset is a raster that is read: by its media type, or if that is vague by its name.
fn is_raster(asset: &Inherited<'_>) -> bool {
    let Some(href) = asset.get(&["href"]).and_then(Json::as_str) else { return false };
    let media = asset.text(&["type"]).unwrap_or_default().to_ascii_lowercase();
    let is_vague = media.is_empty() || media.contains("octet-stream") || media.ends_with("/xml");
    let path = Path::new(path_of(href));
    let is_readable = ["tiff", "jp2", "jpeg2000", "vrt"].iter().any(|name| media.contains(name))
        || (is_vague && (RasterFormat::of_name(path).is_some() || Vrt::has_name(path)));
    is_readable && (!has_role(asset, "thumbnail") || has_role(asset, "data"))
}

/// An address without its query.
pub(super) fn path_of(href: &str) -> &str {
    href.split('?').next().unwrap_or(href)
}

/// For each band, its entries in the lists of bands.
fn listed_bands<'a>(asset: &Inherited<'a>, properties: &'a Object) -> Vec<Vec<&'a Object>> {
    let lists = BAND_LISTS.map(|key| asset.get(&[key]).and_then(Json::as_array));
    let count = lists.iter().flatten().map(|list| list.len()).max().unwrap_or(0);
    let object = |entry: &'a Json| match entry.as_u64() {
        // Before STAC 1.0, an asset listed indices of the item's bands.
        Some(index) => properties.get("eo:bands")?.get(index as usize)?.as_object(),
        None => entry.as_object(),
    };
    let entries = |band| lists.iter().flatten().filter_map(move |list| object(list.get(band)?));
    (0..count).map(|band: usize| entries(band).collect()).collect()
}

fn read_band(entries: &[&Object], asset: &Inherited<'_>, properties: &Object) -> Band {
    let listed = Inherited(entries.to_vec());
    let all = Inherited([entries, &asset.0, &[properties]].concat());
    // Outside a list of bands, only the prefixed names belong to the extensions.
    let number = |bare, prefixed| {
        number(listed.get(&[prefixed, bare]).or_else(|| all.get(&[prefixed]))?)
            .filter(|number| number.is_finite())
    };
    let (scale, offset) = (number("scale", "raster:scale"), number("offset", "raster:offset"));
    let is_applied = all.get(&[OFFSET_APPLIED]) == Some(&Json::Bool(true))
        && asset.text(&["type"]).is_some_and(|media| media.contains("tiff"));
    let offset = offset.filter(|_| !is_applied);
    let data_type = all.text(&["data_type"]);
    Band {
        name: listed.text(&["name"]),
        common_name: listed.text(&["common_name"]).or_else(|| all.text(&["eo:common_name"])),
        scaling: scale.or(offset).map(|_| (scale.unwrap_or(1.0), offset.unwrap_or(0.0))),
        nodata: all.get(&["nodata"]).and_then(nodata),
        sample: SampleType::ALL.into_iter().find(|it| Some(it.name()) == data_type.as_deref()),
        unit: all.text(&["unit"]),
        classes: all.get(&["classification:classes"]).and_then(classes),
        bit_fields: all.get(&["classification:bitfields"]).map(bit_fields).unwrap_or_default(),
    }
}

/// A number, which some writers put in a string.
pub(super) fn number(value: &Json) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// A number, or one of the strings `nan`, `inf` and `-inf`.
fn nodata(value: &Json) -> Option<Nodata> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse).ok()
}

fn classes(list: &Json) -> Option<Classes> {
    let class = |entry: &Json| {
        let entry = Inherited(vec![entry.as_object()?]);
        let hint = entry.text(&["color_hint", "color-hint"]).unwrap_or_default();
        let hint = Some(hint.trim_start_matches('#')).filter(|digits| digits.len() == 6);
        let colour = hint.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let name = ["title", "name", "description"].iter().find_map(|key| entry.text(&[key]));
        Some(Class {
            values: [number(entry.get(&["value"])?)?; 2],
            name: name.unwrap_or_default(),
            colour: colour.map(|rgb| (rgb << 8 | 0xff).to_be_bytes()),
        })
    };
    Some(list.as_array()?.iter().filter_map(class).collect())
        .filter(|all: &Classes| !all.is_empty())
}

/// The named fields among the 32 lowest bits. Landsat calls several of its fields `unused`.
fn bit_fields(list: &Json) -> Vec<BitField> {
    const MAX_BITS: u32 = 32;
    let field = |entry: &Json| {
        let entry = Inherited(vec![entry.as_object()?]);
        let count = |key| u32::try_from(entry.get(&[key])?.as_u64()?).ok();
        let (name, offset, length) = (entry.text(&["name"])?, count("offset")?, count("length")?);
        let name = name.replace(|character: char| !character.is_alphanumeric(), "_");
        (length > 0 && offset.saturating_add(length) <= MAX_BITS && name != "unused")
            .then_some(BitField { name, offset, length })
    };
    list.as_array().into_iter().flatten().filter_map(field).take(MAX_BITS as usize).collect()
}

fn read_projection(asset: &Inherited<'_>) -> Option<Projection> {
    const MAX_CRS_BYTES: usize = 16 << 10;
    let numbers =
        |key| asset.get(&[key])?.as_array()?.iter().take(9).map(number).collect::<Option<Vec<_>>>();
    let crs =
        asset.get(&["proj:code", "proj:epsg", "proj:wkt2"]).and_then(|crs| match number(crs) {
            Some(code) => Some(format!("EPSG:{code}").into()),
            None => crs.as_str().filter(|text| text.len() <= MAX_CRS_BYTES).map(Into::into),
        });
    let transform = numbers("proj:transform").and_then(|terms| {
        let &[a, b, c, d, e, f] = terms.first_chunk()?;
        Some(Affine { a, b, c, d, e, f }).filter(|transform| transform.inverse().is_some())
    });
    let size = numbers("proj:shape").and_then(|shape| match shape[..] {
        [rows, columns] if rows >= 1.0 && columns >= 1.0 => Some((columns as u32, rows as u32)),
        _ => None,
    });
    (crs.is_some() || transform.is_some()).then_some(Projection { crs, transform, size })
}
