//! Errors in TiTiler's form.

use actix_web::http::StatusCode;
use serde::Serialize;
use tilery_engine::Error;
use tilery_titiler::{Issue, RequestError};
use utoipa::ToSchema;

use crate::http::problem::Problem;

pub(super) enum Failure {
    Invalid(Box<Issue>),
    /// A mosaic has no file there.
    NoContent,
    Other(Problem),
}

/// An error of TiTiler's routes.
#[derive(Serialize, ToSchema)]
pub(super) struct CogError {
    detail: CogErrorDetail,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum CogErrorDetail {
    Text(String),
    /// For a parameter that is missing or not of its type.
    Issues(Vec<Issue>),
}

impl Failure {
    pub(super) fn into_problem(self) -> Problem {
        let (detail, problem) = match self {
            Self::Invalid(issue) => (
                CogErrorDetail::Issues(vec![*issue]),
                Problem::new(StatusCode::UNPROCESSABLE_ENTITY, ""),
            ),
            Self::NoContent => return Problem::new(StatusCode::NO_CONTENT, ""),
            Self::Other(problem) => (CogErrorDetail::Text(problem.detail().into()), problem),
        };
        problem.with_body("application/json", serde_json::json!(CogError { detail }).to_string())
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<RequestError> for Failure {
    fn from(refusal: RequestError) -> Self {
        match refusal {
            RequestError::Invalid(issue) => Self::Invalid(issue),
            RequestError::NoContent => Self::NoContent,
            RequestError::Failed(error) => error.into(),
        }
    }
}
