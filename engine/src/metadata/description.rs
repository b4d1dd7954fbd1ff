//! A layer's description, as `/layers/{id}` returns it.

use crate::style::Style;

use serde::Serialize;
use serde_json::Value;
use tilery_geo::{Bounds, Crs, ShiftDescription};
use tilery_vector::Field;
use utoipa::ToSchema;

use super::details::{Details, FieldDescription};

/// A layer's description.
#[derive(Debug, Serialize, ToSchema)]
pub struct LayerDescription {
    /// The layer's id.
    pub id: String,
    pub(crate) title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) attribution: Option<String>,
    /// West, south, east and north, in degrees. West exceeds east across the antimeridian.
    pub(crate) bounds: [f64; 4],
    pub(crate) center: [f64; 2],
    /// The layer's CRS; null for a mosaic whose files have several.
    pub(crate) crs: Option<String>,
    /// How the datum of `crs` is shifted to WGS 84 at `center`; absent if it is WGS 84.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) datum_shift: Option<ShiftDescription>,
    pub(crate) minzoom: u8,
    pub(crate) maxzoom: u8,
    #[serde(flatten)]
    pub(crate) details: Details,
    #[schema(value_type = Style)]
    pub(crate) style: Value,
    /// The URL path under which the layer's routes lie.
    #[serde(skip)]
    pub address: String,
    /// A tile that shows something, as zoom, column and row.
    #[serde(skip)]
    pub sample_tile: (u8, u32, u32),
    /// The extension of the layer's default tile format.
    #[serde(skip)]
    pub extension: &'static str,
}

impl LayerDescription {
    /// Leaves out the values of fields, which notes quote, and a join lists where they did not match.
    pub fn remove_values(&mut self) {
        if let Details::Vector { notes, .. } | Details::Table { notes, .. } = &mut self.details {
            notes.clear();
        }
        if let Details::Vector { computation, .. } = &mut self.details
            && let Some(join) = &mut computation.join
        {
            join.report.unmatched_features.keys.clear();
            join.report.unmatched_rows.keys.clear();
        }
    }
}

/// The parts of a description that each kind of layer source supplies.
pub struct SourceSummary {
    pub(crate) bounds: Bounds,
    pub(crate) centre: (f64, f64),
    /// Longitude and latitude of a point with data, for the sample tile.
    pub(crate) sample: (f64, f64),
    pub(crate) crs: Option<Crs>,
    pub(crate) zooms: (u8, u8),
    pub(crate) details: Details,
}

pub(crate) fn described(name: &str, field: &Field) -> FieldDescription {
    FieldDescription { name: name.into(), r#type: field.field_type().name() }
}

pub(crate) fn width(degrees: &Bounds) -> f64 {
    degrees.east - degrees.west + if degrees.east < degrees.west { 360.0 } else { 0.0 }
}

/// The highest zoom at which a bounding box is no larger than a tile.
pub(crate) fn fitting_zoom(degrees: &Bounds) -> u8 {
    (360.0 / width(degrees).max(degrees.north - degrees.south)).log2() as u8
}

/// The narrowest bounds in degrees that hold all `boxes`. West exceeds east across the antimeridian.
pub(crate) fn narrowest(boxes: &[Bounds]) -> Bounds {
    let split = |bounds: &Bounds| {
        if bounds.west <= bounds.east {
            vec![(bounds.west, bounds.east)]
        } else {
            vec![(bounds.west, 180.0), (-180.0, bounds.east)]
        }
    };
    let mut spans: Vec<_> = boxes.iter().flat_map(split).collect();
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let easternmost = spans.iter().map(|span| span.1).fold(-180.0, f64::max);
    // The result is everything but the widest gap, starting with the gap across the antimeridian.
    let (mut west, mut east, mut widest, mut reached) =
        (spans[0].0, easternmost, spans[0].0 + 360.0 - easternmost, spans[0].1);
    for &(start, end) in &spans[1..] {
        if start - reached > widest.max(1e-6) {
            (west, east, widest) = (start, reached, start - reached);
        }
        reached = reached.max(end);
    }
    Bounds { west, east, ..boxes.iter().fold(boxes[0], |all, bounds| all.union(bounds)) }
}

impl SourceSummary {
    /// The summary of a layer that shows all of `members`, of which there is at least one.
    pub(crate) fn of_members(mut members: Vec<Self>, details: Details) -> Self {
        let zooms = members
            .iter()
            .map(|member| member.zooms)
            .fold(members[0].zooms, |a, b| (a.0.min(b.0), a.1.max(b.1)));
        let bounds = narrowest(&members.iter().map(|member| member.bounds).collect::<Vec<_>>());
        Self { bounds, zooms, details, ..members.swap_remove(0) }
    }
}
