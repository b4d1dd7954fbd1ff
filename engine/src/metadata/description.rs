//! What clients are told about a layer.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use tilery_decode::{Nodata, Raster};
use tilery_geo::{Bounds, Crs, TileGrid, Transformer, View};
use tilery_overlay::Cut;
use tilery_vector::GeometryType;
use utoipa::ToSchema;

use super::details::{Band, Details, FieldDescription, Samples, Stacked};
use crate::layer::{Layer, LayerSource, Member, Overlay};
use crate::source::{RasterSource, VectorSource};
use crate::style::{Parameters, Query, Style, overlay_result_fields};

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
/// Features have no resolution, so a vector layer's last zoom is one at which streets show.
const VECTOR_ZOOMS: [u8; 2] = [14, 22];

/// A layer's description.
#[derive(Debug, Serialize, ToSchema)]
pub struct LayerDescription {
    /// Its id.
    pub id: String,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attribution: Option<String>,
    /// In degrees. West exceeds east across the antimeridian.
    bounds: [f64; 4],
    center: [f64; 2],
    /// Nothing for a mosaic of several systems.
    crs: Option<String>,
    minzoom: u8,
    maxzoom: u8,
    #[serde(flatten)]
    details: Details,
    #[schema(value_type = Style)]
    style: Value,
    /// The path that its routes are under.
    #[serde(skip)]
    pub address: String,
    /// A tile that shows something, as zoom, column and row.
    #[serde(skip)]
    pub sample_tile: (u8, u32, u32),
    /// The extension of its tiles where none is asked for.
    #[serde(skip)]
    pub extension: &'static str,
}

/// What is found in a way that depends on the kind of layer.
pub(crate) struct Particulars {
    pub(crate) bounds: Bounds,
    pub(crate) centre: (f64, f64),
    /// A place where there is something to see.
    pub(crate) sample: (f64, f64),
    pub(crate) crs: Option<Crs>,
    pub(crate) zooms: (u8, u8),
    pub(crate) details: Details,
}

impl Layer {
    /// Describes it. Zooms are those of Web Mercator.
    pub fn describe(&self) -> LayerDescription {
        let grid = &TileGrid::standard()[0];
        let Particulars { bounds, centre, sample, crs, zooms, details } = particulars(self, grid);
        let found = self.styled_parts(Query("")).ok().and_then(|parts| Self::centre(&parts));
        let (centre, sample) = found.map_or((centre, sample), |centre| (centre, centre));
        let zoom = fitting_zoom(&bounds).saturating_add(2).min(zooms.1).max(zooms.0);
        let place = Transformer::new(&Crs::wgs84(), grid.crs())
            .apply(sample.0, sample.1.clamp(-85.0, 85.0));
        let (column, row) = place.and_then(|(x, y)| grid.tile_at(zoom, x, y)).unwrap_or_default();
        LayerDescription {
            id: self.id.clone(),
            title: self.options.title.clone().unwrap_or_else(|| self.id.clone()),
            attribution: self.attribution().map(str::to_owned),
            bounds: [bounds.west, bounds.south, bounds.east, bounds.north],
            center: centre.into(),
            crs: crs.map(|crs| crs.definition().to_owned()),
            minzoom: zooms.0,
            maxzoom: zooms.1,
            details,
            style: self.style(),
            address: self.address.clone(),
            extension: self.usual_format().extension(),
            sample_tile: (zoom, column, row),
        }
    }

    /// A point on what a layer's styled parts show, unless that of its [`particulars`] will do.
    ///
    /// In a stack it is on the smallest layer, where the others most likely show too.
    pub(crate) fn centre(parts: &[(&Self, Parameters)]) -> Option<(f64, f64)> {
        if let [(layer, style)] = parts {
            return layer.styled_centre(style);
        }
        let grid = &TileGrid::standard()[0];
        let size =
            |found: &Particulars| width(&found.bounds) + found.bounds.north - found.bounds.south;
        let measured = parts.iter().map(|part| (particulars(part.0, grid), part));
        let (found, (layer, style)) = measured.min_by(|a, b| size(&a.0).total_cmp(&size(&b.0)))?;
        layer.styled_centre(style).or(Some(found.centre))
    }
}

/// Its centre takes no account of styles or overlays, as that of [`Layer::centre`] does.
pub(crate) fn particulars(layer: &Layer, grid: &TileGrid) -> Particulars {
    let mut members: Vec<_> =
        layer.data.members().into_iter().map(|own| particulars(own, grid)).collect();
    let details = match &layer.data {
        LayerSource::Raster(rasters) => return of_rasters(rasters, grid),
        LayerSource::Vector(vectors) => return of_vectors(vectors),
        LayerSource::Archive(archive) => return archive.particulars(),
        LayerSource::Stack(stacked) => {
            let listed =
                |own: &Member| Stacked { id: own.layer.id.clone(), style: own.style.to_json() };
            Details::Stack { layers: stacked.iter().map(listed).collect() }
        }
        LayerSource::Overlay(overlay) => {
            if !overlay.operation.cuts().contains(&Cut::RightOutside) {
                members.truncate(1);
            }
            of_overlay(overlay)
        }
    };
    let zooms = members
        .iter()
        .map(|own| own.zooms)
        .fold(members[0].zooms, |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let bounds = narrowest(&members.iter().map(|own| own.bounds).collect::<Vec<_>>());
    Particulars { bounds, zooms, details, ..members.swap_remove(0) }
}

fn of_overlay(overlay: &Overlay) -> Details {
    Details::Overlay {
        op: overlay.operation.name(),
        left: overlay.left.id.clone(),
        right: overlay.right.0.id.clone(),
        settings: overlay.settings.to_json(),
        fields: overlay_fields(overlay).map(described),
        samples: overlay.left.data.rasters().map(|rasters| samples(rasters)),
    }
}

/// The names and types of the result's fields, if it is of features.
fn overlay_fields(overlay: &Overlay) -> Option<Vec<(String, &'static str)>> {
    let (sides, (options, _)) = (
        [overlay.left.data.vectors()?, overlay.right()],
        overlay.options(&Parameters::default()).ok()?,
    );
    let fields = overlay_result_fields(sides.map(|side| &**side), &options).into_iter();
    Some(fields.map(|field| (field.name, field.source.type_name())).collect())
}

fn fields(vectors: &VectorSource) -> Vec<(String, &'static str)> {
    vectors.fields.iter().map(|own| (own.name.clone(), own.type_name())).collect()
}

fn described(fields: Vec<(String, &'static str)>) -> Vec<FieldDescription> {
    fields.into_iter().map(|(name, r#type)| FieldDescription { name, r#type }).collect()
}

pub(crate) fn width(degrees: &Bounds) -> f64 {
    degrees.east - degrees.west + if degrees.east < degrees.west { 360.0 } else { 0.0 }
}

/// The last zoom at which a box is no larger than a tile.
fn fitting_zoom(degrees: &Bounds) -> u8 {
    (360.0 / width(degrees).max(degrees.north - degrees.south)).log2() as u8
}

fn of_rasters(rasters: &RasterSource, grid: &TileGrid) -> Particulars {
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
    let centre = rasters.centre();
    let density = rasters.views(grid.crs()).each.iter().filter_map(View::density).reduce(f64::max);
    let maxzoom = density.map_or(0, |density| grid.zoom_for(1.0 / density));
    let crs = first.placement.crs();
    let is_shared = rasters.datasets.iter().all(|dataset| dataset.original.placement.crs() == crs);
    let details = if rasters.is_mosaic {
        let (file_count, skipped) = (rasters.datasets.len(), rasters.skipped.clone());
        Details::Mosaic { file_count, skipped, samples: samples(rasters) }
    } else {
        file_details(first, samples(rasters))
    };
    Particulars {
        bounds,
        centre,
        sample: centre,
        crs: is_shared.then(|| crs.clone()),
        zooms: (fitting_zoom(&bounds).min(maxzoom), maxzoom),
        details,
    }
}

fn of_vectors(vectors: &VectorSource) -> Particulars {
    let (bounds, centre) = vectors.place.unwrap_or((WORLD, (0.0, 0.0)));
    let runs = vectors.shapes.types().chunk_by(|a, b| a == b);
    let types: BTreeSet<_> =
        runs.map(|run| run[0]).filter(|&own| own != GeometryType::Null).collect();
    Particulars {
        bounds,
        centre,
        sample: centre,
        crs: Some(vectors.crs.clone()),
        zooms: (0, fitting_zoom(&bounds).saturating_add(4).clamp(VECTOR_ZOOMS[0], VECTOR_ZOOMS[1])),
        details: Details::Vector {
            feature_count: vectors.shapes.len(),
            vertex_count: vectors.shapes.points().len(),
            geometry_types: types.iter().map(|own| format!("{own:?}")).collect(),
            fields: described(fields(vectors)),
            format: vectors.format,
            table: vectors.table.clone(),
            notes: vectors.notes.clone(),
            size: vectors.sources[0].size(),
        },
    }
}

/// JSON has no NaN or infinity, so those are text.
fn nodata_json(nodata: Nodata) -> Value {
    serde_json::from_str(&nodata.to_string()).unwrap_or_else(|_| nodata.to_string().into())
}

fn file_details(raster: &Raster, samples: Samples) -> Details {
    let full = raster.full();
    Details::Raster {
        width: full.width,
        height: full.height,
        compression: full.codec.name(),
        overviews: raster.levels[1..].iter().map(|own| own.reduction.0.round() as u32).collect(),
        size: raster.source().size(),
        samples,
    }
}

fn samples(rasters: &RasterSource) -> Samples {
    let nodata = rasters.nodata.map_or(Value::Null, nodata_json);
    Samples { dtype: rasters.sample.name(), nodata, bands: bands(rasters) }
}

fn bands(rasters: &RasterSource) -> Vec<Band> {
    let bands = rasters.bands();
    let described = bands.names.iter().zip(&bands.scaling).enumerate().map(
        |(band, (name, &(scale, offset)))| {
            let name = if name.is_empty() { format!("b{}", band + 1) } else { name.clone() };
            Band {
                index: band + 1,
                name,
                dtype: rasters.sample.name(),
                colorinterp: bands.role_among(bands.true_colour, band as u32),
                unit: Some(bands.units[band].clone()).filter(|unit| !unit.is_empty()),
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
