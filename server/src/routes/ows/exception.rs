//! An error with the code that an OGC service reports for it.

use actix_web::http::StatusCode;
use tilery_engine::Error;

use crate::http::problem::Problem;

pub(in crate::routes) struct Exception {
    pub(in crate::routes) code: &'static str,
    /// The parameter or operation at fault.
    pub(in crate::routes) locator: Option<Box<str>>,
    pub(in crate::routes) problem: Problem,
}

impl Exception {
    pub(in crate::routes) fn new(
        code: &'static str,
        locator: &str,
        cause: impl Into<String>,
    ) -> Self {
        Self { code, locator: Some(locator.into()), problem: Problem::bad_request(cause) }
    }

    pub(in crate::routes) fn missing(name: &str) -> Self {
        Self::new("MissingParameterValue", name, format!("the parameter {name} is needed"))
    }

    pub(in crate::routes) fn invalid(name: &str, cause: impl Into<String>) -> Self {
        Self::new("InvalidParameterValue", name, cause)
    }

    /// The exception for a value that is not in `accepted`.
    pub(in crate::routes) fn not_among(name: &str, value: &str, accepted: &[&str]) -> Self {
        Self::invalid(name, format!("{name} is \"{value}\"; expected {}", accepted.join(" or ")))
    }

    /// The exception for a failed look-up of what the parameter `name` refers to.
    pub(in crate::routes) fn finding(name: &str, error: Error) -> Self {
        match error {
            Error::NotFound(cause) | Error::BadParameter(cause) => Self::invalid(name, cause),
            other => other.into(),
        }
    }

    /// The exception with a more specific code, if it is about an invalid value.
    pub(in crate::routes) fn coded(self, code: &'static str) -> Self {
        if self.code == "InvalidParameterValue" { Self { code, ..self } } else { self }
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
