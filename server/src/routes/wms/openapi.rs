//! The routes of WMS in the OpenAPI document. One handler answers every operation, so they are built here.

use tilery_engine::Style;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{HttpMethod, PathItem, Paths};
use utoipa::{IntoParams, OpenApi};

use super::params::{FORMATS, KEYS, Version};
use crate::routes::ows::InfoFormat;
use crate::routes::ows::openapi::{Schemas, ows_operation, text};

pub(in crate::routes) struct Api;

impl OpenApi for Api {
    fn openapi() -> utoipa::openapi::OpenApi {
        let versions = [Version::V111, Version::V130];
        let media_types = [
            &versions.map(Version::capabilities_type)[..],
            &FORMATS.map(|(format, _)| format.media_type()),
            &InfoFormat::ALL.map(InfoFormat::media_type),
        ]
        .concat();
        let reports = versions.map(Version::exception_type);
        let routes = [
            ("/wms", "wms", "Any operation of WMS, by keys in any case"),
            ("/layers/{id}/wms", "wms_of_layer", "Any operation of WMS for one layer, in a style"),
        ];
        let mut paths = Paths::builder();
        for (path, id, summary) in routes {
            let keys = KEYS.iter().map(|key| text(key, ParameterIn::Query, &[]));
            let operation = ows_operation(("WMS", &reports), id, summary, &media_types)
                .parameters(Some(keys.chain(Style::into_params(|| None))));
            paths = paths.path(path, PathItem::new(HttpMethod::Get, operation));
        }
        let mut document = Schemas::openapi();
        document.paths = paths.build();
        document
    }
}
