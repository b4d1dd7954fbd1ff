//! The routes of WMTS in the OpenAPI document. One handler answers them all, so they are built here.

use tilery_engine::Style;
use utoipa::openapi::path::{OperationBuilder, Parameter, ParameterIn};
use utoipa::openapi::{
    Content, HttpMethod, Object, PathItem, Paths, Ref, Required, Response, Type,
};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::info::{FeatureInfo, InfoFormat};
use super::params::{FORMATS, KEYS};
use super::{DOCUMENT, STYLE, VERSION, XML};

#[derive(OpenApi)]
#[openapi(components(schemas(FeatureInfo)))]
struct Schemas;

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
    let mut answer = Response::builder().description("The operation's result");
    for &media_type in media_types {
        let is_json = media_type == InfoFormat::Json.media_type();
        let schema = is_json.then(|| Ref::from_schema_name(FeatureInfo::name()));
        answer = answer.content(media_type, Content::new(schema));
    }
    let report = Response::builder().description("An OWS exception report");
    OperationBuilder::new()
        .tag("WMTS")
        .operation_id(Some(id))
        .summary(Some(summary))
        .response("200", answer)
        .response("4XX", report.content(XML, Content::default()))
}

fn text(name: &str, location: ParameterIn, choices: &[&str]) -> Parameter {
    let choices = (!choices.is_empty()).then(|| choices.to_vec());
    let schema = Object::builder().schema_type(Type::String).enum_values(choices);
    let required = if location == ParameterIn::Path { Required::True } else { Required::False };
    let named = Parameter::builder().name(name).required(required);
    named.parameter_in(location).schema(Some(schema)).build()
}
