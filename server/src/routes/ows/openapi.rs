//! Parts of the OpenAPI document for the services whose one handler answers many operations.

use utoipa::openapi::path::{OperationBuilder, Parameter, ParameterIn};
use utoipa::openapi::{Content, Object, Ref, Required, Response, Type};
use utoipa::{OpenApi, ToSchema};

use super::info::{FeatureInfo, InfoFormat};

#[derive(OpenApi)]
#[openapi(components(schemas(FeatureInfo)))]
pub(in crate::routes) struct Schemas;

/// An operation of a service, which is given as its tag and the media types of its exception reports.
pub(in crate::routes) fn ows_operation(
    (tag, report_types): (&str, &[&str]),
    id: &str,
    summary: &str,
    media_types: &[&str],
) -> OperationBuilder {
    let mut answer = Response::builder().description("The operation's result");
    for &media_type in media_types {
        let is_json = media_type == InfoFormat::Json.media_type();
        let schema = is_json.then(|| Ref::from_schema_name(FeatureInfo::name()));
        answer = answer.content(media_type, Content::new(schema));
    }
    let mut report = Response::builder().description("An exception report");
    for &media_type in report_types {
        report = report.content(media_type, Content::default());
    }
    OperationBuilder::new()
        .tag(tag)
        .operation_id(Some(id))
        .summary(Some(summary))
        .response("200", answer)
        .response("4XX", report)
}

pub(in crate::routes) fn text(name: &str, location: ParameterIn, choices: &[&str]) -> Parameter {
    let choices = (!choices.is_empty()).then(|| choices.to_vec());
    let schema = Object::builder().schema_type(Type::String).enum_values(choices);
    let required = if location == ParameterIn::Path { Required::True } else { Required::False };
    let named = Parameter::builder().name(name).required(required);
    named.parameter_in(location).schema(Some(schema)).build()
}
