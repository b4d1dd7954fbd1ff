//! Errors as service exception reports, or as images.

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use tilery_engine::{Engine, Error, Format, notice_image};

use super::Answer;
use super::params::{Version, WmsParams};
use crate::http::problem::Problem;
use crate::routes::ows::{Exception, Markup};
use crate::routes::run_blocking;

const ROOT: &str = "ServiceExceptionReport";
const DTD: &str = "http://schemas.opengis.net/wms/1.1.1/exception_1_1_1.dtd";

/// The values of `EXCEPTIONS`: a report, a message in an image, and a blank image.
pub(super) fn formats(version: Version) -> [&'static str; 3] {
    version.pick(
        [
            "application/vnd.ogc.se_xml",
            "application/vnd.ogc.se_inimage",
            "application/vnd.ogc.se_blank",
        ],
        ["XML", "INIMAGE", "BLANK"],
    )
}

/// The exception for a failed look-up of the layers under a key.
pub(super) fn of_lookup(key: &str, error: Error) -> Exception {
    let is_unknown = matches!(error, Error::NotFound(_));
    let failure = Exception::finding(key, error);
    if is_unknown { failure.coded("LayerNotDefined") } else { failure }
}

/// Gives a fault in `datetime` or `sel`, with or without a layer's prefix, the code for dimensions.
fn with_dimension_code(failure: Exception) -> Exception {
    let detail = failure.problem.detail();
    let parameter = detail.split_once(": ").and_then(|(name, _)| name.rsplit('.').next());
    match (parameter, failure.problem.status()) {
        (Some(name @ ("datetime" | "sel")), StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) => {
            let locator = if name == "sel" { name } else { "Time" };
            Exception::new("InvalidDimensionValue", locator, detail)
        }
        _ => failure,
    }
}

/// The XML report, with the problem's status and headers, such as `Retry-After`.
pub(super) fn report(failure: Exception, version: Version) -> Problem {
    let Exception { code, locator, problem } = with_dimension_code(failure);
    let (mut root, mut attributes) = (vec![("version", version.name())], vec![("code", code)]);
    let mut xml = Markup::xml_with_dtd(ROOT, DTD);
    if version == Version::V130 {
        xml = Markup::xml();
        root.push(("xmlns", "http://www.opengis.net/ogc"));
        attributes.extend(locator.as_deref().map(|locator| ("locator", locator)));
    }
    xml.element_with(ROOT, &root, |xml| {
        xml.text_with("ServiceException", &attributes, problem.detail());
    });
    problem.with_body(version.exception_type(), xml.finish())
}

/// The image that `EXCEPTIONS` asks for in place of a map, or else the exception itself.
///
/// A failure of the server, or a missing token, keeps its status, so that clients try again.
pub(super) async fn as_image(
    engine: &Engine,
    params: &WmsParams<'_>,
    failure: Exception,
) -> Answer {
    let is_asked = |index: usize| {
        let names = [Version::V111, Version::V130].map(|version| formats(version)[index]);
        let sent = params.0.get("Exceptions").unwrap_or_default();
        names.iter().any(|name| name.eq_ignore_ascii_case(sent))
    };
    let (has_text, status) = (is_asked(1), failure.problem.status());
    let is_shown =
        (has_text || is_asked(2)) && status.is_client_error() && status != StatusCode::UNAUTHORIZED;
    let format = params.format().ok().filter(|&format| is_shown && format != Format::Cog);
    let (Some(format), Ok(size)) = (format, params.size(engine)) else { return Err(failure) };
    let (Ok(background), Ok(_permit)) = (params.background(format), engine.admit_long_request())
    else {
        return Err(failure);
    };
    let text = has_text.then(|| failure.problem.detail().to_owned());
    let image = run_blocking(move || notice_image(text.as_deref(), (size, background), format));
    Ok(HttpResponse::Ok()
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .content_type(format.media_type())
        .body(image.await??))
}
