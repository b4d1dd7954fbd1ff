//! The structures in an indexed file.
//!
//! The file is the sections of all chunks, then the table of sections, the chunks' entries, the
//! metadata as JSON, and a trailer. It is a cache for one machine, so numbers are in native byte order.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use tilery_geo::Bounds;

use crate::{Column, Dimension, Field, FieldType, GeometryType, PathKind, Point, Texts};

/// The last byte is the version of the layout. A file of another version is built again.
pub(super) const MAGIC: [u8; 8] = *b"tilery\x00\x01";
/// A chunk has up to this many simplified copies of its geometry.
pub(super) const LEVELS: usize = 4;
/// The sides of a row's bounding box are in this many steps across its chunk's.
pub(super) const STEPS: f64 = u16::MAX as f64;

/// The indices of a chunk's sections.
pub(super) mod section {
    pub(in crate::indexed) const ROWS: usize = 0;
    pub(in crate::indexed) const GEOMETRY: usize = 1;
    pub(in crate::indexed) const FIRST_LEVEL: usize = 2;
    pub(in crate::indexed) const IDS: usize = FIRST_LEVEL + super::LEVELS;
    pub(in crate::indexed) const FIRST_FIELD: usize = IDS + 1;
}

/// The geometry types and the path kinds, by the numbers that stand for them.
pub(super) const GEOMETRY_TYPES: [GeometryType; 8] = [
    GeometryType::Null,
    GeometryType::Point,
    GeometryType::MultiPoint,
    GeometryType::LineString,
    GeometryType::MultiLineString,
    GeometryType::Polygon,
    GeometryType::MultiPolygon,
    GeometryType::GeometryCollection,
];
pub(super) const PATH_KINDS: [PathKind; 4] =
    [PathKind::Points, PathKind::Line, PathKind::Shell, PathKind::Hole];

/// What is known of a feature without its geometry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Flags(pub(super) u8);

impl Flags {
    /// The low bits hold a [`Dimension`], or all ones if no mark can stand for the feature.
    const DIMENSION: u8 = 3;
    pub(super) const HAS_GEOMETRY: u8 = 4;
    pub(super) const IS_SINGLE_POINT: u8 = 8;
    /// The feature has the highest rank in its part of the chunk.
    pub(super) const IS_BEST: u8 = 16;

    pub(super) fn of_dimension(dimension: Option<Dimension>) -> Self {
        Self(dimension.map_or(Self::DIMENSION, |dimension| dimension as u8))
    }

    #[inline]
    pub(super) fn dimension(self) -> Option<Dimension> {
        let all = [Dimension::Points, Dimension::Lines, Dimension::Polygons];
        all.get(usize::from(self.0 & Self::DIMENSION)).copied()
    }

    #[inline]
    pub(super) fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    pub(super) fn with(self, flag: u8, is_set: bool) -> Self {
        Self(if is_set { self.0 | flag } else { self.0 & !flag })
    }
}

/// One feature in a chunk's index.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Row {
    /// West, south, east and north, in [`STEPS`] and rounded outwards.
    pub(super) bounds: [u16; 4],
    /// The feature's index in its source.
    pub(super) position: u32,
    /// The area or the length in degrees, as the high half of an `f32`.
    pub(super) size: u16,
    pub(super) rank: u8,
    pub(super) flags: Flags,
}

impl Row {
    #[inline]
    pub(super) fn size(&self) -> f32 {
        f32::from_bits(u32::from(self.size) << 16)
    }
}

/// A chunk's extent, and its totals for images in which it is smaller than a pixel.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ChunkEntry {
    /// West, south, east and north in degrees. West is infinite if no feature has geometry.
    pub(super) bounds: [f64; 4],
    /// The tolerance of each level of detail in degrees, finest first, or 0 if there is no such level.
    pub(super) tolerances: [f32; LEVELS],
    /// The total area or length in degrees.
    pub(super) size: f32,
    pub(super) rows: u32,
    /// The position and the row of the feature that is drawn last.
    pub(super) top_position: u32,
    pub(super) top_row: u16,
    /// The dimension that all features share, if they do.
    pub(super) flags: Flags,
    pub(super) list: u8,
}

impl ChunkEntry {
    pub(super) fn bounds(&self) -> Bounds {
        let [west, south, east, north] = self.bounds;
        Bounds { west, south, east, north }
    }

    /// The bounding box of one of the chunk's rows, if it has geometry.
    pub(super) fn bounds_of(&self, row: &Row) -> Option<Bounds> {
        let [west, south, east, north] = std::array::from_fn(|side| {
            let (start, end) = (self.bounds[side % 2], self.bounds[side % 2 + 2]);
            start + (end - start) * f64::from(row.bounds[side]) / STEPS
        });
        row.flags.has(Flags::HAS_GEOMETRY).then_some(Bounds { west, south, east, north })
    }
}

/// Where a section is. A damaged entry fails its checksum as a damaged section does.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SectionEntry {
    pub(super) offset: u64,
    pub(super) length: u64,
    pub(super) checksum: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trailer {
    pub(super) sections_offset: u64,
    pub(super) chunks_offset: u64,
    pub(super) metadata_offset: u64,
    /// The checksum of the chunks' entries and the metadata.
    pub(super) checksum: u64,
    pub(super) magic: [u8; 8],
}

/// The [`ChunkEntry::list`] of the sample. The other lists are the tiers.
pub(super) const SAMPLE_LIST: u8 = u8::MAX;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Metadata {
    /// What the file was built from.
    pub(super) identity: String,
    pub(super) crs: String,
    /// A vertex and its longitude and latitude, which change if the CRS gets another datum grid.
    pub(super) probe: Option<[Point; 2]>,
    pub(super) format: crate::VectorFormat,
    pub(super) table: Option<String>,
    pub(super) notes: Vec<String>,
    pub(super) fields: Vec<StoredField>,
    /// The column of ids, unless they are the positions.
    pub(super) ids: Option<StoredField>,
    pub(super) feature_count: usize,
    pub(super) vertex_count: usize,
    /// One bit for each of [`GEOMETRY_TYPES`].
    pub(super) geometry_types: u8,
    pub(super) extent: Option<[f64; 4]>,
    /// For each tier, the rank from which it has every feature. The first has them all.
    pub(super) tiers: Vec<u8>,
}

/// A field's name and type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredField {
    pub(super) name: String,
    pub(super) field_type: FieldType,
    pub(super) has_numeric_reading: bool,
}

impl StoredField {
    pub(super) fn of(field: &Field) -> Self {
        let has_numeric_reading = field.numeric_reading().is_some();
        Self { name: field.name.clone(), field_type: field.field_type(), has_numeric_reading }
    }

    /// The field with no rows.
    pub(super) fn empty(&self) -> Field {
        let column = match self.field_type {
            FieldType::Boolean => Column::Boolean(Vec::new()),
            FieldType::Integer => Column::Integer(Vec::new()),
            FieldType::Real => Column::Real(Vec::new()),
            FieldType::Text => {
                let mut texts = Texts::default();
                texts.numbers = self.has_numeric_reading.then(Vec::new);
                Column::Text(texts)
            }
        };
        Field { name: self.name.clone(), column }
    }
}
