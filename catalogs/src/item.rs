//! The items that every catalog format is read into.
//!
//! A catalog may have a million items, so whatever they have in common is shared between them, and
//! their properties are columns.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tilery_decode::{Classes, Nodata, SampleType};
use tilery_geo::{Affine, Bounds};
use tilery_vector::Field;

use crate::Hrefs;

/// The items of a catalog, or of one search.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The items in the catalog's own order, in which the first lies on top unless dates decide.
    pub items: Vec<Item>,
    /// The items' strings, numbers and booleans, such as `eo:cloud_cover`, with a row for each item.
    pub properties: Vec<Field>,
    /// The items that cannot be shown, each with its reason.
    pub skipped: Vec<String>,
}

impl Catalog {
    /// The footprint of all items, which is the whole way round if any crosses the antimeridian.
    pub fn bounds(&self) -> Option<Bounds> {
        let planar = self.items.iter().map(|item| match item.bounds {
            bounds if bounds.west > bounds.east => Bounds { west: -180.0, east: 180.0, ..bounds },
            bounds => bounds,
        });
        planar.reduce(|all, bounds| all.union(&bounds))
    }
}

/// One scene: where and when it was taken, and the files that hold its bands.
#[derive(Clone, Debug)]
pub struct Item {
    /// The item's id, or for a file of a MosaicJSON its address as the document spells it.
    pub id: Box<str>,
    /// The footprint in degrees of WGS 84. `west` exceeds `east` across the antimeridian.
    pub bounds: Bounds,
    /// When the data was taken, in seconds since 1970 in UTC. An instant is one second long.
    pub time: Option<Range<i64>>,
    /// The raster assets, of which there is at least one. Items of one product share this list.
    pub assets: Arc<[Asset]>,
    /// The URL or absolute path of each of `assets`. None has been checked against `--allow`.
    pub hrefs: Hrefs,
    /// The distinct pixel grids that [`Asset::projection`] refers to.
    pub projections: Arc<[Projection]>,
}

/// What a catalog says of one raster file of an item.
#[derive(Clone, Debug, Default)]
pub struct Asset {
    /// The asset's key, such as `B04` or `visual`. It is empty for a file of a MosaicJSON.
    pub key: String,
    /// Whether the asset is a finished picture, which repeats other assets' bands in 8 bits.
    pub is_visual: bool,
    /// The file's bands in their order. If the catalog lists none, only the file can tell.
    pub bands: Vec<Band>,
    /// What the catalog says of all the file's bands alike. `bands` include it.
    pub common: Band,
    /// The index of the asset's grid in [`Item::projections`].
    pub projection: Option<usize>,
}

impl Asset {
    /// What the catalog says of the file's band at an index.
    pub fn band(&self, index: usize) -> &Band {
        self.bands.get(index).unwrap_or(&self.common)
    }
}

/// What a catalog says of one band. Whatever is `None` is left to the file.
#[derive(Clone, Debug, Default)]
pub struct Band {
    /// The band's own name, such as `B04`.
    pub name: Option<String>,
    /// The name of its spectral range, such as `red`.
    pub common_name: Option<String>,
    /// The scale and offset from stored to physical values.
    pub scaling: Option<(f64, f64)>,
    /// The stored value that marks a missing pixel.
    pub nodata: Option<Nodata>,
    /// The type of the stored values.
    pub sample: Option<SampleType>,
    /// The unit of the physical values.
    pub unit: Option<String>,
    /// The names and colours of the stored values.
    pub classes: Option<Classes>,
    /// The flags and small numbers that the stored values pack.
    pub bit_fields: Vec<BitField>,
}

/// Some bits of a band's values that have a meaning of their own, such as Landsat's cloud flag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BitField {
    /// The name that follows the band's in an expression, as in `qa_pixel.cloud`.
    pub name: String,
    /// The lowest bit, counted from 0 at the least significant.
    pub offset: u32,
    /// The number of bits.
    pub length: u32,
}

impl BitField {
    /// The bits, of which there is at least one.
    pub fn bits(&self) -> Range<u32> {
        self.offset..self.offset + self.length
    }

    /// Whether two fields that differ have one name, or a bit in common.
    pub fn contradicts(&self, other: &Self) -> bool {
        let overlaps = self.offset < other.bits().end && other.offset < self.bits().end;
        self != other && (self.name == other.name || overlaps)
    }
}

/// A pixel grid, from STAC's projection extension.
#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    /// The CRS, as a code or WKT.
    pub crs: Option<Arc<str>>,
    /// From pixels to the CRS.
    pub transform: Option<Affine>,
    /// The width and height in pixels.
    pub size: Option<(u32, u32)>,
}
