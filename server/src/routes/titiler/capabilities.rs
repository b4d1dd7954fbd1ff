//! A file's WMTS document.

use tilery_engine::Query;
use tilery_titiler::FileOffer;

use super::failure::CogError;
use super::parameters::{Algorithm, Bands, Colours, File};
use super::{Answer, Call};
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::wmts::{Capabilities, LayerEntry};

/// Parameters that are not passed on to the tiles. The document states their size, so nothing may
/// change it.
const DOCUMENT_PARAMETERS: &[&str] = &[
    "tile_format",
    "use_epsg",
    "zooms",
    "minzoom",
    "maxzoom",
    "service",
    "request",
    "version",
    "tilesize",
    "buffer",
];

/// A file as a WMTS layer.
///
/// The rest of the query is passed on to the tiles.
#[utoipa::path(
    get, path = "/cog/WMTSCapabilities.xml", tag = "TiTiler", operation_id = "cog_wmts",
    params(
        File, ("tile_format" = Option<String>, Query, description = "By default png"),
        ("use_epsg" = Option<bool>, Query, description = "Name a CRS like `EPSG:3857`, as ArcMap needs"),
        ("zooms" = Option<Vec<String>>, Query, description = "`{tileMatrixSetId}::min,max`; `*` is every tile matrix set"),
        Bands, Algorithm, Colours,
    ),
    responses(
        (status = 200, description = "WMTS 1.0.0 capabilities", content_type = "application/xml"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn capabilities(call: &Call<'_>) -> Answer {
    let FileOffer { tileset, coverages, format, extension, uses_epsg } =
        call.state.titiler.offer(&call.params).await?;
    let (base, query) = (call.state.base(call.request), Query(call.request.query_string()));
    let family = call.params.family.name();
    let tile = format!(
        "/{family}/tiles/{{TileMatrixSet}}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.{extension}"
    );
    let title = tileset.title.clone();
    let offer = LayerEntry {
        tileset,
        coverages,
        formats: vec![format],
        tile_template: base.to(&ForwardedQuery::of(query, DOCUMENT_PARAMETERS).after(&tile)),
        info_template: None,
        legend: None,
    };
    let address =
        base.to(&ForwardedQuery::of(query, &[]).after(&format!("/{family}/WMTSCapabilities.xml")));
    let document =
        Capabilities { title, address, kvp_address: None, offers: vec![offer], min_depth: 0 };
    let mut xml = document.into_text();
    if uses_epsg {
        xml = xml.replace("<ows:SupportedCRS>urn:ogc:def:crs:EPSG::", "<ows:SupportedCRS>EPSG:");
    }
    Ok(call.cacheable().content_type("application/xml").body(xml))
}
