//! What clients are told about a layer.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Nodata, Raster};
use tilery_geo::{Bounds, Crs, TileGrid, Transformer, View};
use tilery_overlay::{Cut, result_fields};
use tilery_vector::GeometryType;

use super::{Data, Layer, Overlay, Rasters, Vectors};
use crate::style::Parameters;

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
/// Features have no resolution, so a vector layer's last zoom is one at which streets show.
const VECTOR_ZOOMS: [u8; 2] = [14, 22];

/// A layer's description.
#[derive(Debug, Serialize)]
pub struct LayerDescription {
    /// Its id.
    pub id: String,
    kind: &'static str,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attribution: Option<String>,
    bounds: [f64; 4],
    center: [f64; 2],
    /// Nothing for a mosaic of several systems.
    crs: Option<String>,
    minzoom: u8,
    maxzoom: u8,
    #[serde(flatten)]
    details: Value,
    style: Value,
    /// The path that its routes are under.
    #[serde(skip)]
    pub address: String,
    /// A tile that shows something, as zoom, column and row.
    #[serde(skip)]
    pub sample_tile: (u8, u32, u32),
}

#[derive(Debug, Serialize)]
struct Band {
    index: usize,
    name: String,
    dtype: &'static str,
    colorinterp: &'static str,
    scale: f64,
    offset: f64,
}

/// The part of a description that depends on the kind of layer.
pub(super) struct Particulars {
    kind: &'static str,
    pub(super) bounds: Bounds,
    pub(super) centre: (f64, f64),
    /// A place where there is something to see.
    sample: (f64, f64),
    pub(super) crs: Option<Crs>,
    pub(super) zooms: (u8, u8),
    details: Value,
}

impl Layer {
    /// Describes it. Zooms are those of Web Mercator.
    pub fn describe(&self) -> LayerDescription {
        let grid = &TileGrid::standard()[0];
        let Particulars { kind, bounds, centre, sample, crs, zooms, details } =
            particulars(self, grid);
        let zoom = fitting_zoom(&bounds).saturating_add(2).min(zooms.1);
        let place = Transformer::new(&Crs::wgs84(), grid.crs())
            .apply(sample.0, sample.1.clamp(-85.0, 85.0));
        let (column, row) = place.and_then(|(x, y)| grid.tile_at(zoom, x, y)).unwrap_or_default();
        LayerDescription {
            id: self.id.clone(),
            kind,
            title: self.options.title.clone().unwrap_or_else(|| self.id.clone()),
            attribution: self.options.attribution.clone(),
            bounds: [bounds.west, bounds.south, bounds.east, bounds.north],
            center: centre.into(),
            crs: crs.map(|crs| crs.definition().to_owned()),
            minzoom: zooms.0,
            maxzoom: zooms.1,
            details,
            style: self.style(),
            address: self.address.clone(),
            sample_tile: (zoom, column, row),
        }
    }
}

pub(super) fn particulars(layer: &Layer, grid: &TileGrid) -> Particulars {
    let mut members: Vec<_> =
        layer.data.members().into_iter().map(|own| particulars(own, grid)).collect();
    let (kind, details) = match &layer.data {
        Data::Rasters(rasters) => return of_rasters(rasters, grid),
        Data::Vectors(vectors) => return of_vectors(vectors),
        Data::Stack(stacked) => {
            let listed =
                stacked.iter().map(|own| json!({"id": own.layer.id, "style": own.style.to_json()}));
            ("stack", json!({"layers": listed.collect::<Vec<_>>()}))
        }
        Data::Overlay(overlay) => {
            if !overlay.operation.cuts().contains(&Cut::RightOutside) {
                members.truncate(1);
            }
            ("overlay", of_overlay(overlay, &members[0].details))
        }
    };
    let zooms = members
        .iter()
        .map(|own| own.zooms)
        .fold(members[0].zooms, |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let bounds = narrowest(&members.iter().map(|own| own.bounds).collect::<Vec<_>>());
    Particulars { kind, bounds, zooms, details, ..members.swap_remove(0) }
}

fn of_overlay(overlay: &Overlay, left: &Value) -> Value {
    let mut details = overlay.settings.to_json();
    details["op"] = overlay.operation.name().into();
    (details["left"], details["right"]) = (json!(overlay.left.id), json!(overlay.right.0.id));
    if let (Some(left), Ok((options, _))) =
        (overlay.left.data.vectors(), overlay.options(&Parameters::default()))
    {
        let sides = [left, overlay.right()];
        let fields = result_fields(&left.fields, &overlay.right().fields, &options).into_iter();
        let field = |(name, side, index): (String, usize, usize)| json!({"name": name, "type": sides[side].fields[index].type_name()});
        details["fields"] = fields.map(field).collect();
    } else {
        ["dtype", "nodata", "bands"].into_iter().for_each(|key| details[key] = left[key].clone());
    }
    details
}

pub(super) fn width(degrees: &Bounds) -> f64 {
    degrees.east - degrees.west + if degrees.east < degrees.west { 360.0 } else { 0.0 }
}

/// The last zoom at which a box is no larger than a tile.
fn fitting_zoom(degrees: &Bounds) -> u8 {
    (360.0 / width(degrees).max(degrees.north - degrees.south)).log2() as u8
}

fn of_rasters(rasters: &Rasters, grid: &TileGrid) -> Particulars {
    let (first, bounds) = (
        rasters.first(),
        narrowest(
            &rasters
                .datasets
                .iter()
                .map(|own| own.original.placement.degrees())
                .collect::<Vec<_>>(),
        ),
    );
    // A mosaic's middle may be empty, but its middle file is not.
    let centre = rasters.datasets[rasters.datasets.len() / 2].original.placement.centre();
    let density = rasters.views(grid.crs()).each.iter().filter_map(View::density).reduce(f64::max);
    let maxzoom = density.map_or(0, |density| grid.zoom_for(1.0 / density));
    let crs = first.placement.crs();
    let is_shared = rasters.datasets.iter().all(|dataset| dataset.original.placement.crs() == crs);
    let mut details = if rasters.is_mosaic {
        json!({"file_count": rasters.datasets.len(), "skipped": rasters.skipped})
    } else {
        file_details(first)
    };
    details["dtype"] = rasters.sample.name().into();
    details["nodata"] = rasters.nodata.map_or(Value::Null, nodata_json);
    details["bands"] = json!(bands(rasters));
    Particulars {
        kind: if rasters.is_mosaic { "mosaic" } else { "raster" },
        bounds,
        centre,
        sample: centre,
        crs: is_shared.then(|| crs.clone()),
        zooms: (fitting_zoom(&bounds).min(maxzoom), maxzoom),
        details,
    }
}

fn of_vectors(vectors: &Vectors) -> Particulars {
    let (bounds, sample) = vectors.place.unwrap_or((WORLD, (0.0, 0.0)));
    let lon = bounds.west + width(&bounds) / 2.0;
    let runs = vectors.shapes.types().chunk_by(|a, b| a == b);
    let types: BTreeSet<_> =
        runs.map(|run| run[0]).filter(|&own| own != GeometryType::Null).collect();
    let fields =
        vectors.fields.iter().map(|own| json!({"name": own.name, "type": own.type_name()}));
    Particulars {
        kind: "vector",
        bounds,
        centre: (if lon > 180.0 { lon - 360.0 } else { lon }, bounds.centre().1),
        sample,
        crs: Some(vectors.crs.clone()),
        zooms: (0, fitting_zoom(&bounds).saturating_add(4).clamp(VECTOR_ZOOMS[0], VECTOR_ZOOMS[1])),
        details: json!({
            "feature_count": vectors.shapes.len(),
            "vertex_count": vectors.shapes.points().len(),
            "geometry_types": types.iter().map(|own| format!("{own:?}")).collect::<Vec<_>>(),
            "fields": fields.collect::<Vec<_>>(),
            "format": vectors.format,
            "table": vectors.table,
            "notes": vectors.notes,
            "size": vectors.sources[0].size(),
        }),
    }
}

/// JSON has no NaN or infinity, so those are text.
fn nodata_json(nodata: Nodata) -> Value {
    serde_json::from_str(&nodata.to_string()).unwrap_or_else(|_| nodata.to_string().into())
}

fn file_details(raster: &Raster) -> Value {
    let full = raster.full();
    json!({
        "width": full.width,
        "height": full.height,
        "compression": full.codec.name(),
        "overviews": raster.levels[1..].iter().map(|level| level.reduction.0.round() as u32).collect::<Vec<_>>(),
        "size": raster.source().size(),
    })
}

fn bands(rasters: &Rasters) -> Vec<Band> {
    let bands = rasters.bands();
    let described = bands.names.iter().zip(&bands.scaling).enumerate().map(
        |(band, (name, &(scale, offset)))| {
            let name = if name.is_empty() { format!("b{}", band + 1) } else { name.clone() };
            Band {
                index: band + 1,
                name,
                dtype: rasters.sample.name(),
                colorinterp: bands.role(band as u32),
                scale,
                offset,
            }
        },
    );
    described.collect()
}

/// The narrowest box in degrees that holds some others. West exceeds east across the antimeridian.
fn narrowest(boxes: &[Bounds]) -> Bounds {
    let split = |own: &Bounds| {
        if own.west <= own.east {
            vec![(own.west, own.east)]
        } else {
            vec![(own.west, 180.0), (-180.0, own.east)]
        }
    };
    let mut spans: Vec<_> = boxes.iter().flat_map(split).collect();
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let easternmost = spans.iter().map(|span| span.1).fold(-180.0, f64::max);
    // The box is everything but the widest gap, which to begin with is the one round the back.
    let (mut west, mut east, mut widest, mut reached) =
        (spans[0].0, easternmost, spans[0].0 + 360.0 - easternmost, spans[0].1);
    for &(start, end) in &spans[1..] {
        if start - reached > widest.max(1e-6) {
            (west, east, widest) = (start, reached, start - reached);
        }
        reached = reached.max(end);
    }
    Bounds { west, east, ..boxes.iter().fold(boxes[0], |all, own| all.union(own)) }
}
