//! Errors as OWS 1.1 exception reports.

use actix_web::http::StatusCode;
use tilery_engine::Error;

use super::markup::Markup;
use super::{OWS, VERSION, XML};
use crate::http::problem::Problem;

pub(super) struct Exception {
    code: &'static str,
    /// The parameter or operation at fault.
    locator: Option<Box<str>>,
    problem: Problem,
}

impl Exception {
    pub(super) fn new(code: &'static str, locator: &str, cause: impl Into<String>) -> Self {
        Self { code, locator: Some(locator.into()), problem: Problem::bad_request(cause) }
    }

    pub(super) fn missing(name: &str) -> Self {
        Self::new("MissingParameterValue", name, format!("the parameter {name} is needed"))
    }

    pub(super) fn invalid(name: &str, cause: impl Into<String>) -> Self {
        Self::new("InvalidParameterValue", name, cause)
    }

    /// The exception for a value that is not in `accepted`.
    pub(super) fn not_among(name: &str, value: &str, accepted: &[&str]) -> Self {
        Self::invalid(name, format!("{name} is \"{value}\"; expected {}", accepted.join(" or ")))
    }

    pub(super) fn no_common_version(accepted: &str) -> Self {
        let cause = format!("the client accepts {accepted}, and the only version is {VERSION}");
        Self { locator: None, ..Self::new("VersionNegotiationFailed", "", cause) }
    }

    pub(super) fn unsupported(operation: &str) -> Self {
        let cause = format!(
            "there is no operation \"{operation}\"; they are GetCapabilities, GetTile and GetFeatureInfo"
        );
        let problem = Problem::new(StatusCode::NOT_IMPLEMENTED, cause);
        Self { code: "OperationNotSupported", locator: Some(operation.into()), problem }
    }

    /// The exception for a failed look-up of what the parameter `name` refers to.
    pub(super) fn finding(name: &str, error: Error) -> Self {
        match error {
            Error::NotFound(cause) | Error::BadParameter(cause) => Self::invalid(name, cause),
            other => other.into(),
        }
    }

    /// The XML report, with the problem's status and headers, such as `Retry-After`.
    pub(super) fn into_problem(self) -> Problem {
        let mut xml = Markup::xml();
        let mut attributes = vec![("exceptionCode", self.code)];
        attributes.extend(self.locator.as_deref().map(|locator| ("locator", locator)));
        let root = [("xmlns:ows", OWS), ("version", VERSION), ("xml:lang", "en")];
        xml.element_with("ows:ExceptionReport", &root, |xml| {
            xml.element_with("ows:Exception", &attributes, |xml| {
                xml.text("ows:ExceptionText", self.problem.detail());
            });
        });
        self.problem.with_body(XML, xml.finish())
    }
}

impl From<Problem> for Exception {
    /// A 400 at this stage is about the style. Its message begins with the parameter, which is the locator.
    fn from(problem: Problem) -> Self {
        if problem.status() != StatusCode::BAD_REQUEST {
            return Self { code: "NoApplicableCode", locator: None, problem };
        }
        let named = problem.detail().split_once(": ").map(|(name, _)| name);
        let name = named.filter(|name| !name.contains(' ')).unwrap_or("Style");
        Self::invalid(name, problem.detail())
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}
