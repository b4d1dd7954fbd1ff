//! The routes of WMTS in the OpenAPI document. One handler answers them all, so they are built here.

use tilery_engine::Style;
use utoipa::openapi::path::{OperationBuilder, ParameterIn};
use utoipa::openapi::{HttpMethod, PathItem, Paths};
use utoipa::{IntoParams, OpenApi};

use super::params::{FORMATS, KEYS};
use super::{DOCUMENT, STYLE, VERSION, XML};
use crate::routes::ows::InfoFormat;
use crate::routes::ows::openapi::{Schemas, ows_operation, text};

pub(in crate::routes) struct Api;

impl OpenApi for Api {
    fn openapi() -> utoipa::openapi::OpenApi {
        let tiles = FORMATS.map(tilery_engine::Format::media_type);
        let infos = InfoFormat::ALL.map(InfoFormat::media_type);
        let anything = [&[XML][..], &tiles, &infos].concat();
        let tile = format!(
            "/wmts/{VERSION}/{{layer}}/{STYLE}/{{tileMatrixSet}}/{{tileMatrix}}/{{tileRow}}/{{tileCol}}"
        );
        let keys = || KEYS.iter().map(|key| text(key, ParameterIn::Query, &[]));
        let extensions = InfoFormat::ALL.map(InfoFormat::extension);
        let routes = [
            (
                "/wmts".into(),
                operation("wmts", "Any operation of WMTS, by keys in any case", &anything)
                    .parameters(Some(keys())),
            ),
            (
                "/layers/{id}/wmts".into(),
                operation(
                    "wmts_of_layer",
                    "Any operation of WMTS for one layer, in a style",
                    &anything,
                )
                .parameters(Some(keys())),
            ),
            (
                format!("/wmts/{VERSION}/{DOCUMENT}"),
                operation("wmts_capabilities", "The capabilities for all layers", &[XML]),
            ),
            (
                format!("/layers/{{id}}/{DOCUMENT}"),
                operation(
                    "wmts_capabilities_of_layer",
                    "One layer's capabilities, in a style",
                    &[XML],
                )
                .parameter(text("tile_format", ParameterIn::Query, &[])),
            ),
            (format!("{tile}.{{format}}"), operation("wmts_tile", "A tile", &tiles)),
            (
                format!("{tile}/{{j}}/{{i}}.{{format}}"),
                operation("wmts_feature_info", "What is at a pixel of a tile", &infos)
                    .parameter(text("format", ParameterIn::Path, &extensions)),
            ),
        ];
        let mut paths = Paths::builder();
        for (path, mut operation) in routes {
            if path != format!("/wmts/{VERSION}/{DOCUMENT}") {
                let style = Style::into_params(|| None);
                operation = style.into_iter().fold(operation, OperationBuilder::parameter);
            }
            paths = paths.path(path, PathItem::new(HttpMethod::Get, operation));
        }
        let mut document = Schemas::openapi();
        document.paths = paths.build();
        document
    }
}

fn operation(id: &str, summary: &str, media_types: &[&str]) -> OperationBuilder {
    ows_operation(("WMTS", &[XML]), id, summary, media_types)
}
