//! The colour maps and the tile matrix sets.

use serde::Serialize;
use tilery_geo::TileMatrixSet;
use tilery_titiler::{ColourTable, colour_map_names};
use utoipa::ToSchema;

use super::failure::CogError;
use super::{Answer, Call};
use crate::http::address::Base;

const TILING_SCHEME: &str = "http://www.opengis.net/def/rel/ogc/1.0/tiling-scheme";

#[derive(Serialize, ToSchema)]
struct ColorMapList {
    colormaps: Vec<CogListed>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CogGridList {
    tile_matrix_sets: Vec<CogListed>,
}

#[derive(Serialize, ToSchema)]
struct CogListed {
    id: String,
    links: Vec<CogLink>,
}

#[derive(Serialize, ToSchema)]
struct CogLink {
    href: String,
    rel: &'static str,
    #[serde(rename = "type")]
    media_type: &'static str,
    title: String,
}

impl CogListed {
    fn new(base: &Base, (list, rel): (&str, &'static str), id: String) -> Self {
        let (href, title) = (base.to(&format!("/{list}/{id}")), format!("The definition of {id}"));
        Self { id, links: vec![CogLink { href, rel, media_type: "application/json", title }] }
    }
}

/// The named colour maps.
#[utoipa::path(
    get, path = "/colorMaps", tag = "TiTiler", operation_id = "color_maps",
    responses((status = 200, description = "Their names and addresses", body = ColorMapList)),
)]
pub(super) fn colour_maps(call: &Call<'_>) -> Answer {
    call.params.check_json()?;
    let base = call.state.base(call.request);
    let listed = colour_map_names().map(|id| CogListed::new(&base, ("colorMaps", "item"), id));
    Ok(call.cacheable().json(ColorMapList { colormaps: listed.collect() }))
}

/// A colour map, as a table or as an image.
#[utoipa::path(
    get, path = "/colorMaps/{colorMapId}", tag = "TiTiler", operation_id = "color_map",
    params(
        ("colorMapId" = String, Path),
        ("f" = Option<String>, Query, description = "`json`, or an image format"),
        ("orientation" = Option<String>, Query, description = "`horizontal` or `vertical`"),
        ("width" = Option<u32>, Query), ("height" = Option<u32>, Query),
    ),
    responses(
        (status = 200, description = "Its colours", content((ColourTable = "application/json"), ("image/*"))),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn colour_map(call: &Call<'_>, name: &str) -> Answer {
    Ok(match call.state.titiler.colour_bar(name, &call.params).await? {
        Some((file, format)) => call.cacheable().content_type(format.media_type(&file)).body(file),
        None => call.cacheable().json(ColourTable::named(name)?),
    })
}

/// The tile matrix sets.
#[utoipa::path(
    get, path = "/tileMatrixSets", tag = "TiTiler", operation_id = "cog_tile_matrix_sets",
    responses((status = 200, description = "Their names and addresses", body = CogGridList)),
)]
pub(super) fn grids(call: &Call<'_>) -> Answer {
    call.params.check_json()?;
    let (base, grids) =
        (call.state.base(call.request), call.state.engine.tile_matrix_sets().iter());
    let listed = grids
        .map(|grid| CogListed::new(&base, ("tileMatrixSets", TILING_SCHEME), grid.id().into()));
    Ok(call.cacheable().json(CogGridList { tile_matrix_sets: listed.collect() }))
}

/// A tile matrix set's definition.
#[utoipa::path(
    get, path = "/tileMatrixSets/{tileMatrixSetId}", tag = "TiTiler", operation_id = "cog_tile_matrix_set",
    params(("tileMatrixSetId" = String, Path)),
    responses(
        (status = 200, description = "An OGC tile matrix set", body = TileMatrixSet),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) fn grid(call: &Call<'_>, id: &str) -> Answer {
    call.params.check_json()?;
    Ok(call.cacheable().json(call.state.titiler.grid(id)?.to_ogc_json()))
}
