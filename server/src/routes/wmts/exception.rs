//! Errors as OWS 1.1 exception reports.

use actix_web::http::StatusCode;

use super::{OWS, VERSION, XML};
use crate::http::problem::Problem;
use crate::routes::ows::{Exception, Markup};

pub(super) fn no_common_version(accepted: &str) -> Exception {
    let cause = format!("the client accepts {accepted}, and the only version is {VERSION}");
    Exception { locator: None, ..Exception::new("VersionNegotiationFailed", "", cause) }
}

pub(super) fn unsupported(operation: &str) -> Exception {
    let cause = format!(
        "there is no operation \"{operation}\"; they are GetCapabilities, GetTile and GetFeatureInfo"
    );
    let problem = Problem::new(StatusCode::NOT_IMPLEMENTED, cause);
    Exception { code: "OperationNotSupported", locator: Some(operation.into()), problem }
}

/// The XML report, with the problem's status and headers, such as `Retry-After`.
pub(super) fn report(Exception { code, locator, problem }: Exception) -> Problem {
    let mut xml = Markup::xml();
    let mut attributes = vec![("exceptionCode", code)];
    attributes.extend(locator.as_deref().map(|locator| ("locator", locator)));
    let root = [("xmlns:ows", OWS), ("version", VERSION), ("xml:lang", "en")];
    xml.element_with("ows:ExceptionReport", &root, |xml| {
        xml.element_with("ows:Exception", &attributes, |xml| {
            xml.text("ows:ExceptionText", problem.detail());
        });
    });
    problem.with_body(XML, xml.finish())
}
