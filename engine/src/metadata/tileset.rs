//! What map clients are told about a layer in a style: where it is, and which tiles show it.

use std::ops::RangeInclusive;

use tilery_geo::{Bounds, Crs, TileGrid, Transformer};
use tilery_overlay::Operation;
use tilery_vector::PathKind;

use super::description::{particulars, width};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource, Overlay};
use crate::source::VectorSource;
use crate::style::{Format, Parameters, Query, ShownFields, member_names, members_parameters};
use crate::tile::{Region, bounds_in};

/// Features have no resolution, so their tiles are offered at least as deep as houses show.
const DEEPEST_DRAWN: u8 = 20;
/// Clients refuse a box with no area, so a lone point's has sides of this many degrees.
const MIN_SIDE: f64 = 0.002;
const METRES_PER_DEGREE: f64 = 110_000.0;
/// The polar grids suit layers that reach this latitude.
const POLAR: f64 = 70.0;
/// A box that passes a tile's edge by this share of a pixel does so through rounding alone.
const ROUNDING: f64 = 1e-3;

/// A layer as tile standards describe it.
#[derive(Debug)]
pub struct TilesetMetadata {
    /// Its id.
    pub id: String,
    /// The path that its routes are under.
    pub address: String,
    /// Its title, or else its id.
    pub title: String,
    /// Its own, or else those of the layers that it is made of.
    pub attribution: Option<String>,
    /// In degrees, with west below east: all longitudes, if it crosses the antimeridian.
    pub bounds: [f64; 4],
    /// A place on the data.
    pub centre: [f64; 2],
    /// In Web Mercator.
    pub zooms: RangeInclusive<u8>,
    /// The zoom at which all of it fits a screen.
    pub overview_zoom: u8,
    /// Encoded heights have none.
    pub has_legend: bool,
    /// The layers of its vector tiles.
    pub vector_layers: Vec<VectorLayer>,
    /// The one format that it has tiles in, if it is an archive.
    pub stored_format: Option<Format>,
    /// West exceeds east across the antimeridian.
    degrees: Bounds,
    crs: Option<Crs>,
}

/// A layer in a vector tile.
#[derive(Debug)]
pub struct VectorLayer {
    /// Its name in the tile.
    pub id: String,
    /// Names, and one of `boolean`, `integer`, `real` and `text`.
    pub fields: Vec<(String, &'static str)>,
    /// 0 for points, 1 for lines and 2 for polygons, unless it has several kinds or none.
    pub dimension: Option<u8>,
}

/// The tiles of one grid that show a layer.
#[derive(Debug)]
pub struct TileRange {
    /// The grid.
    pub grid: TileGrid,
    /// The layer's box in the grid's system, within the grid.
    pub bounds: Bounds,
    /// From zoom 0 to the layer's resolution, or an archive's zooms. Never empty.
    pub limits: Vec<TileMatrixLimits>,
}

/// The tiles of one zoom that show a layer, counted as the grid counts them.
#[derive(Debug)]
pub struct TileMatrixLimits {
    /// The zoom.
    pub zoom: u8,
    /// First and last.
    pub columns: RangeInclusive<u32>,
    /// First and last.
    pub rows: RangeInclusive<u32>,
}

impl Layer {
    /// Its outline in the style of a query, which may change an overlay's fields and reach.
    pub fn tileset(&self, query: Query<'_>) -> Result<TilesetMetadata, Error> {
        let found = particulars(self, &TileGrid::standard()[0]);
        let (mut vector_layers, mut has_legend, mut buffer) = (Vec::new(), true, 0.0_f64);
        let parts = self.styled_parts(query)?;
        let centre = Self::centre(&parts).unwrap_or(found.centre);
        let names = match &self.data {
            LayerSource::Stack(members) => member_names(members),
            _ => vec![self.id.clone()],
        };
        for ((layer, style), name) in parts.into_iter().zip(names) {
            let algorithm = style.one("algorithm").unwrap_or_default().to_ascii_lowercase();
            has_legend &= !matches!(&*algorithm, "terrainrgb" | "terrarium");
            if let LayerSource::Overlay(overlay) = &layer.data {
                let [left, right] = overlay.options(&style)?.1;
                let shows_right =
                    matches!(overlay.operation, Operation::Union | Operation::SymmetricDifference);
                buffer = buffer.max(left).max(if shows_right { right } else { 0.0 });
                vector_layers.extend(of_overlay(&name, overlay, &style)?);
            }
            if let Some(vectors) = layer.data.vectors() {
                vector_layers.push(vector_layer(&name, vectors, &style, dimension(vectors))?);
            }
        }
        if let LayerSource::Archive(archive) = &self.data {
            vector_layers = archive.vector_layers();
        }
        let degrees = widened(found.bounds, buffer / METRES_PER_DEGREE);
        let (west, east) = if degrees.west < degrees.east {
            (degrees.west, degrees.east)
        } else {
            (-180.0, 180.0)
        };
        let side = width(&degrees).max(degrees.north - degrees.south);
        Ok(TilesetMetadata {
            id: self.id.clone(),
            address: self.address.clone(),
            title: self.options.title.clone().unwrap_or_else(|| self.id.clone()),
            attribution: Some(self.credits().join("; ")).filter(|all| !all.is_empty()),
            bounds: [west, degrees.south, east, degrees.north],
            centre: centre.into(),
            zooms: found.zooms.0..=found.zooms.1,
            overview_zoom: ((720.0 / side).log2() as u8).max(found.zooms.0).min(found.zooms.1),
            has_legend: has_legend && self.stored_format().is_none(),
            stored_format: self.stored_format(),
            vector_layers,
            degrees,
            crs: found.crs,
        })
    }

    /// Whether it has features, or is a stack of which some layer has.
    pub fn has_vector_tiles(&self) -> bool {
        match &self.data {
            LayerSource::Stack(members) => members.iter().any(|own| own.layer.has_features()),
            _ => self.has_features() || self.stored_format() == Some(Format::Mvt),
        }
    }

    /// The tiles of a grid that show it, unless none does.
    pub fn coverage(&self, tileset: &TilesetMetadata, grid: &TileGrid) -> Option<TileRange> {
        let is_stored = tileset.stored_format.is_some();
        let grid = match &self.data {
            LayerSource::Archive(archive) => archive.has_grid(grid.id()).then(|| archive.grid())?,
            _ => grid,
        };
        let bounds = box_on(grid, tileset.degrees)?.intersection(&grid.bounds())?;
        let deepest = if is_stored || tileset.vector_layers.is_empty() {
            particulars(self, grid).zooms.1
        } else {
            let zoom = DEEPEST_DRAWN.max(*tileset.zooms.end());
            grid.zoom_for(grid.crs().degree() * 360.0 / 256.0 / f64::from(zoom).exp2())
        };
        let first = if is_stored { *tileset.zooms.start() } else { 0 };
        let zooms = first.min(grid.max_zoom())..=deepest.min(grid.max_zoom());
        let limits: Vec<_> = zooms.filter_map(|zoom| limits(grid, zoom, &bounds)).collect();
        (!limits.is_empty()).then(|| TileRange { grid: grid.clone(), bounds, limits })
    }

    /// A stack's layers or else itself, each with the parameters that it is drawn with.
    pub(crate) fn styled_parts(&self, query: Query<'_>) -> Result<Vec<(&Self, Parameters)>, Error> {
        let LayerSource::Stack(members) = &self.data else {
            return Ok(vec![(self, Parameters::from_query(query)?.over(&self.style))]);
        };
        let parts = members_parameters(self, members, query)?.into_iter();
        Ok(parts.map(|(layer, given)| (layer, given.over(&layer.style))).collect())
    }

    fn credits(&self) -> Vec<&str> {
        if let Some(own) = self.attribution() {
            return vec![own];
        }
        let mut credits = Vec::new();
        for credit in self.data.members().into_iter().flat_map(|member| member.credits()) {
            if !credits.contains(&credit) {
                credits.push(credit);
            }
        }
        credits
    }
}

impl Engine {
    /// Whether a layer's tiles can be made in a format and a style.
    pub async fn check_style(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<(), Error> {
        let first = Region::Tile { grid: None, place: [0; 3], scale: 1 };
        self.request(layer, first, format, query).await.map(drop)
    }

    /// A layer's tiles in each grid that suits it. The other grids serve it too, unadvertised.
    pub fn coverages(&self, layer: &Layer, tileset: &TilesetMetadata) -> Vec<TileRange> {
        let suiting = self.grids().iter().filter(|grid| suits(grid, tileset));
        suiting.filter_map(|grid| layer.coverage(tileset, grid)).collect()
    }
}

fn suits(grid: &TileGrid, tileset: &TilesetMetadata) -> bool {
    let [west, south, east, north] = tileset.bounds;
    tileset.crs.as_ref() == Some(grid.crs())
        || match grid.id() {
            "WorldMercatorWGS84Quad" => false,
            "UPSArcticWGS84Quad" => north >= POLAR && south >= 0.0,
            "UPSAntarcticWGS84Quad" => south <= -POLAR && north <= 0.0,
            "EuropeanETRS89_LAEAQuad" => {
                west >= -36.0 && east <= 45.0 && south >= 24.0 && north <= 85.0
            }
            _ => true,
        }
}

/// By some degrees of latitude, and as far east and west.
fn widened(degrees: Bounds, by: f64) -> Bounds {
    let latitude = (degrees.south.abs().max(degrees.north.abs()) + by).min(89.9);
    let margin = |side: f64, by: f64| by.max(if side < 1e-9 { MIN_SIDE / 2.0 } else { 0.0 });
    let across = margin(width(&degrees), by / latitude.to_radians().cos());
    let wide = degrees.padded(across, margin(degrees.north - degrees.south, by));
    let wrap = |lon: f64| if lon.abs() > 180.0 { lon - 360.0_f64.copysign(lon) } else { lon };
    let is_whole = width(&degrees) + 2.0 * across >= 360.0;
    let (west, east) = if is_whole { (-180.0, 180.0) } else { (wrap(wide.west), wrap(wide.east)) };
    Bounds { west, east, south: wide.south.max(-90.0), north: wide.north.min(90.0) }
}

/// A box in a grid's system that holds one in degrees.
fn box_on(grid: &TileGrid, degrees: Bounds) -> Option<Bounds> {
    let (crs, whole) = (grid.crs(), grid.bounds());
    let degrees = Bounds { east: degrees.west + width(&degrees), ..degrees };
    let Some(period) = crs.period() else { return bounds_in(&degrees, &Crs::wgs84(), crs) };
    let transformer = Transformer::new(&Crs::wgs84(), crs);
    // Mercator has no poles.
    let limit = if crs.is_geographic() { 90.0 } else { 89.9 };
    let place = |lat: f64| transformer.apply(degrees.west, lat.clamp(-limit, limit));
    let ((x, south), (_, north)) = (place(degrees.south)?, place(degrees.north)?);
    let rounding = period * 1e-12;
    let mut west = x - (x - whole.west + rounding).div_euclid(period) * period;
    let mut east = west + width(&degrees) / 360.0 * period;
    if east > whole.west + period + rounding {
        // It comes round again in the grid's west.
        (west, east) = (whole.west, if west < whole.east { whole.east } else { east - period });
    }
    Some(Bounds { west, south, east, north })
}

pub(crate) fn limits(grid: &TileGrid, zoom: u8, bounds: &Bounds) -> Option<TileMatrixLimits> {
    let within = bounds.intersection(&grid.bounds_at(zoom)?)?;
    let margin = ROUNDING * grid.origin_and_pixel(zoom)?.1;
    let inset = |side: f64| -margin.min(side / 4.0);
    let inner = within.padded(inset(within.east - within.west), inset(within.north - within.south));
    let first = grid.tile_at(zoom, inner.west, inner.north)?;
    let last = grid.tile_at(zoom, inner.east, inner.south)?;
    Some(TileMatrixLimits {
        zoom,
        columns: first.0..=last.0,
        rows: first.1.min(last.1)..=first.1.max(last.1),
    })
}

fn vector_layer(
    id: &str,
    vectors: &VectorSource,
    style: &Parameters,
    dimension: Option<u8>,
) -> Result<VectorLayer, Error> {
    let shown = ShownFields::new(style, vectors)?.of(vectors).fields;
    let fields = shown.iter().map(|field| (field.name.clone(), field.type_name())).collect();
    Ok(VectorLayer { id: id.into(), fields, dimension })
}

fn dimension(vectors: &VectorSource) -> Option<u8> {
    let mut dimensions = vectors.shapes.path_kinds().iter().map(|kind| match kind {
        PathKind::Points => 0,
        PathKind::Line => 1,
        PathKind::Shell | PathKind::Hole => 2,
    });
    dimensions.next().filter(|&first| dimensions.all(|other| other == first))
}

fn of_overlay(
    id: &str,
    overlay: &Overlay,
    style: &Parameters,
) -> Result<Option<VectorLayer>, Error> {
    let Some(exact) = overlay.unprepared(style)? else { return Ok(None) };
    let (_, [buffer, right_buffer]) = overlay.options(style)?;
    let [left, right] = exact.sides.each_ref().map(|side| dimension(side));
    let left = if buffer == 0.0 { left } else { Some(2) };
    // Polygons that are intersected with lines or points give those.
    let is_cut_down = overlay.operation == Operation::Intersection && right_buffer == 0.0;
    vector_layer(id, &exact.blank(), style, if is_cut_down { left.min(right) } else { left })
        .map(Some)
}
