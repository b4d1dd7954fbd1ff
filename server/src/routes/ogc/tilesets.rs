//! A collection's tilesets, and their tiles.

use std::sync::Arc;

use actix_web::http::header::{self, Accept, Header, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{
    CatalogView, Error, FieldType, Format, Layer, Query, Region, Style, TileMatrixLimits,
    TileRange, TilesetMetadata, VectorLayer,
};
use tilery_geo::TileGrid;

use super::documents::{
    BoundingBox, Link, MatrixLimits, PropertiesSchema, PropertyType, Tileset, TilesetEntry,
    TilesetLayer, Tilesets,
};
use super::{Links, collection_path, matrix_set_path, relation};
use crate::http::problem::Problem;
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::tilejson::{checked_tileset, without_markup};
use crate::routes::{Reply, State, images, run_blocking};

/// What a tileset holds: colours, values or features.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::routes) enum Kind {
    Map,
    Coverage,
    Vector,
}

impl Kind {
    /// The kind that a path begins with, and its other segments.
    pub(super) fn split<'s, 'a>(segments: &'s [&'a str]) -> Option<(Self, &'s [&'a str])> {
        match segments {
            ["map", "tiles", rest @ ..] => Some((Self::Map, rest)),
            ["coverage", "tiles", rest @ ..] => Some((Self::Coverage, rest)),
            ["tiles", rest @ ..] => Some((Self::Vector, rest)),
            _ => None,
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["map", "coverage", "vector"][self as usize]
    }

    pub(super) fn path(self, tileset: &TilesetMetadata) -> String {
        collection_path(tileset) + ["/map/tiles", "/coverage/tiles", "/tiles"][self as usize]
    }

    /// The formats of this kind, each with its value of `f`. The first is the default.
    fn formats(self, stored: Option<Format>) -> &'static [(Format, &'static str)] {
        let all: &'static [_] = match self {
            Self::Map => &[(Format::Png, "png"), (Format::Jpeg, "jpeg"), (Format::WebP, "webp")],
            Self::Coverage => &[(Format::Cog, "tif")],
            Self::Vector => &[(Format::Mvt, "mvt")],
        };
        all.iter().find(|pair| Some(pair.0) == stored).map_or(all, std::slice::from_ref)
    }

    /// Whether this kind includes the format that an archive stores.
    pub(super) fn holds(self, stored: Format) -> bool {
        self.formats(None).iter().any(|pair| pair.0 == stored)
    }

    /// Makes `/tiles` of a raster mean its map tiles: clients that skip the links look for them there.
    fn for_layer(self, layer: &Layer) -> Self {
        if self == Self::Vector && !layer.has_vector_tiles() { Self::Map } else { self }
    }
}

async fn find(
    state: &State,
    catalog: &CatalogView,
    id: &str,
    kind: Kind,
    style: &ForwardedQuery,
) -> Result<(Arc<Layer>, Kind, TilesetMetadata), Problem> {
    let layer = catalog.layer(id).await?;
    let kind = kind.for_layer(&layer);
    let tileset =
        checked_tileset(state, Arc::clone(&layer), kind.formats(layer.stored_format())[0].0, style)
            .await?;
    Ok((layer, kind, tileset))
}

/// A layer's tilesets, one for each tile matrix set that suits it.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}/map/tiles", tag = "OGC API", operation_id = "ogc_tilesets",
    params(Style),
    responses((status = 200, description = "A list", body = Tilesets)),
)]
pub(super) async fn list(
    state: &State,
    catalog: &CatalogView,
    id: &str,
    kind: Kind,
    links: Links,
) -> Reply {
    let (layer, kind, tileset) = find(state, catalog, id, kind, &links.style).await?;
    let engine = Arc::clone(&state.engine);
    let gather = move || {
        let mut coverages = layer.coverages(&tileset, engine.tile_matrix_sets());
        // Clients choose by the registered name, which the two geographic tile matrix sets share.
        coverages.dedup_by(|a, b| a.grid.uri().is_some() && a.grid.uri() == b.grid.uri());
        Tilesets {
            tilesets: coverages
                .iter()
                .map(|range| entry(&tileset, kind, &range.grid, &links))
                .collect(),
            links: vec![links.styled("self", &kind.path(&tileset))],
        }
    };
    Ok(HttpResponse::Ok().json(run_blocking(gather).await?))
}

/// A tileset's limits and templates.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}/map/tiles/{tileMatrixSetId}", tag = "OGC API", operation_id = "ogc_tileset",
    params(Style),
    responses((status = 200, description = "The tileset", body = Tileset)),
)]
pub(super) async fn describe(
    state: &State,
    catalog: &CatalogView,
    id: &str,
    kind: Kind,
    grid: &str,
    links: Links,
) -> Reply {
    let grid = state.engine.tile_matrix_set(grid)?.clone();
    let (layer, kind, tileset) = find(state, catalog, id, kind, &links.style).await?;
    let describe = move || {
        let coverage = layer.coverage(&tileset, &grid).ok_or_else(|| {
            Error::NotFound(format!("\"{}\" lies outside {}", tileset.id, grid.id()))
        })?;
        Ok::<_, Error>(describe_tileset(tileset, kind, &coverage, &links))
    };
    Ok(HttpResponse::Ok().json(run_blocking(describe).await??))
}

/// A tile: of colours under `/map`, of values under `/coverage`, and otherwise of features.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}/map/tiles/{tileMatrixSetId}/{tileMatrix}/{tileRow}/{tileCol}", tag = "OGC API", operation_id = "ogc_tile",
    params(("f" = Option<String>, Query, description = "The format; by default as `Accept` says"), Style),
    responses(images::ImageResponses),
)]
pub(super) async fn tile(
    request: &HttpRequest,
    state: &State,
    (id, kind): (&str, Kind),
    (grid, [zoom, row, name]): (&str, [&str; 3]),
    style: &ForwardedQuery,
) -> Reply {
    let layer = state.catalog(request).layer(id).await?;
    let (column, extension) = name.split_once('.').map_or((name, None), |(a, b)| (a, Some(b)));
    let formats = kind.for_layer(&layer).formats(layer.stored_format());
    let named = extension.map(str::to_owned).or_else(|| Query(request.query_string()).get("f"));
    let format = match &named {
        Some(name) => named_format(name, formats)?,
        None => accepted_format(request, formats),
    };
    let coord = images::tile_coord([zoom, column, row])?;
    let region = Region::Tile { grid: Some(grid), coord, scale: 1 };
    let mut response =
        images::of_layer(request, state, &layer, region, format, style.query()).await?;
    if named.is_none() {
        response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept"));
    }
    Ok(response)
}

/// The format that an extension or a media type names.
fn named_format(name: &str, formats: &[(Format, &str)]) -> Result<Format, Problem> {
    let is_named =
        |format: &Format| Format::from_extension(name) == Some(*format) || has_type(*format, name);
    formats.iter().map(|pair| pair.0).find(is_named).ok_or_else(|| {
        let known = formats.iter().map(|pair| pair.1).collect::<Vec<_>>().join(", ");
        Problem::bad_request(format!("f: \"{name}\" is not among this tileset's formats: {known}"))
    })
}

/// The first format in `Accept`. A wildcard selects the default, since browsers always list WebP, which is lossy.
fn accepted_format(request: &HttpRequest, formats: &[(Format, &str)]) -> Format {
    let ranked = Accept::parse(request).map(|accept| accept.ranked()).unwrap_or_default();
    let takes_anything = ranked.iter().any(|mime| mime.subtype() == "*");
    let mut named = ranked.iter().filter(|_| !takes_anything).filter_map(|wanted| {
        formats
            .iter()
            .map(|offered| offered.0)
            .find(|&offered| has_type(offered, wanted.essence_str()))
    });
    named.next().unwrap_or(formats[0].0)
}

fn has_type(format: Format, media_type: &str) -> bool {
    let plain = |full| str::split(full, ';').next().map(str::trim);
    plain(format.media_type()) == plain(media_type)
}

fn entry(tileset: &TilesetMetadata, kind: Kind, grid: &TileGrid, links: &Links) -> TilesetEntry {
    TilesetEntry {
        title: tileset.title.clone(),
        data_type: kind.name(),
        crs: grid.crs_name(),
        tile_matrix_set_uri: grid.uri().map(str::to_owned),
        links: vec![
            links.styled("self", &format!("{}/{}", kind.path(tileset), grid.id())),
            links.plain(&relation("tiling-scheme"), &matrix_set_path(grid)),
        ],
    }
}

fn describe_tileset(
    tileset: TilesetMetadata,
    kind: Kind,
    coverage: &TileRange,
    links: &Links,
) -> Tileset {
    let TileRange { grid, bounds, limits } = coverage;
    let mut entry = entry(&tileset, kind, grid, links);
    let tiles =
        format!("{}/{}/{{tileMatrix}}/{{tileRow}}/{{tileCol}}", kind.path(&tileset), grid.id());
    // Encoded heights, the only rendered tiles with no legend, cannot be JPEG.
    let takes_jpeg = tileset.has_legend || tileset.stored_format.is_some();
    let formats = kind.formats(tileset.stored_format).iter();
    entry.links.extend(formats.filter(|(format, _)| takes_jpeg || *format != Format::Jpeg).map(
        |(format, name)| Link {
            r#type: format.media_type(),
            templated: true,
            ..links.plain("item", &links.style.clone().with("f", name).after(&tiles))
        },
    ));
    entry.links.push(links.styled(&relation("geodata"), &collection_path(&tileset)));
    let matrix_limits =
        |TileMatrixLimits { zoom, columns, rows }: &TileMatrixLimits| MatrixLimits {
            tile_matrix: zoom.to_string(),
            min_tile_row: *rows.start(),
            max_tile_row: *rows.end(),
            min_tile_col: *columns.start(),
            max_tile_col: *columns.end(),
        };
    Tileset {
        entry,
        attribution: tileset.attribution.as_deref().map(without_markup),
        bounding_box: BoundingBox {
            lower_left: grid.in_axis_order((bounds.west, bounds.south)),
            upper_right: grid.in_axis_order((bounds.east, bounds.north)),
            crs: grid.crs_name(),
        },
        tile_matrix_set_limits: limits.iter().map(matrix_limits).collect(),
        layers: (kind == Kind::Vector)
            .then(|| tileset.vector_layers.into_iter().map(tileset_layer).collect()),
    }
}

fn tileset_layer(layer: VectorLayer) -> TilesetLayer {
    let property = |(name, kind)| {
        let r#type = match kind {
            FieldType::Real => "number",
            FieldType::Text => "string",
            other => other.name(),
        };
        (name, PropertyType { r#type })
    };
    let properties = layer.fields.into_iter().map(property).collect();
    TilesetLayer {
        id: layer.id,
        data_type: Kind::Vector.name(),
        geometry_dimension: layer.dimension,
        properties_schema: PropertiesSchema { r#type: "object", properties },
    }
}
