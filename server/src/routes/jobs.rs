//! Starting, listing, watching and cancelling jobs, and downloading their archives.

use std::time::Duration;

use actix_files::NamedFile;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, web};
use serde::Serialize;
use tilery_engine::{Error, Query};
use tilery_seed::{Job, JobRequest};
use utoipa::{OpenApi, ToSchema};

use super::layers::Link;
use super::{READS, Reply, State, run_blocking};
use crate::http::address::Base;
use crate::http::problem::Problem;

const MAX_REQUEST: usize = 256 << 10;
const MAX_WAIT: f64 = 60.0;

#[derive(OpenApi)]
#[openapi(paths(list, start, watch, delete, archive))]
pub(super) struct Api;

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    All,
    One(&'a str),
    Archive(&'a str),
}

impl<'a> Route<'a> {
    /// The route below `/jobs`, and its name.
    pub(super) fn find(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        match *segments {
            [] => Some((Self::All, "jobs")),
            [id] => Some((Self::One(id), "job")),
            [id, "archive"] => Some((Self::Archive(id), "job_archive")),
            _ => None,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct ListedJob {
    #[serde(flatten)]
    job: Job,
    links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<ListedJob>,
}

impl ListedJob {
    fn new(job: Job, base: &Base) -> Self {
        let link =
            |rel, below: &str| Link::new(rel, base.path_to(&format!("/jobs/{}{below}", job.id)));
        let archive = job.archive_name().map(|_| link("archive", "/archive"));
        Self { links: std::iter::once(link("self", "")).chain(archive).collect(), job }
    }
}

pub(super) async fn answer(
    request: &HttpRequest,
    body: web::Payload,
    state: &State,
    route: Route<'_>,
) -> Reply {
    match (request.method().as_str(), route) {
        ("GET" | "HEAD", Route::All) => Ok(list(request, state)),
        ("POST", Route::All) => start(request, body, state).await,
        ("GET" | "HEAD", Route::One(id)) => watch(request, state, id).await,
        ("DELETE", Route::One(id)) => delete(request, state, id).await,
        ("GET" | "HEAD", Route::Archive(id)) => archive(request, state, id).await,
        (_, Route::All) => Err(Problem::wrong_method("GET, HEAD, OPTIONS, POST")),
        (_, Route::One(_)) => Err(Problem::wrong_method("GET, HEAD, OPTIONS, DELETE")),
        (_, Route::Archive(_)) => Err(Problem::wrong_method(READS)),
    }
}

/// Every job, the oldest first.
#[utoipa::path(
    get, path = "/jobs", tag = "Jobs", operation_id = "list_jobs",
    responses((status = 200, description = "The jobs", body = JobList)),
)]
fn list(request: &HttpRequest, state: &State) -> HttpResponse {
    let base = state.base(request);
    let jobs = state.jobs.list(&state.catalog(request));
    let jobs = jobs.into_iter().map(|job| ListedJob::new(job, &base)).collect();
    uncached(StatusCode::OK).json(JobList { jobs })
}

/// Starts to pre-render a layer.
///
/// On return the job is checked, counted and durable.
#[utoipa::path(
    post, path = "/jobs", tag = "Jobs", operation_id = "start_job",
    request_body = JobRequest,
    responses((status = 202, description = "The job is queued", body = ListedJob)),
)]
async fn start(request: &HttpRequest, body: web::Payload, state: &State) -> Reply {
    let too_large = |_| Error::TooLarge(format!("a job may have up to {} KiB", MAX_REQUEST >> 10));
    let json = body.to_bytes_limited(MAX_REQUEST).await.map_err(too_large)?;
    let json =
        json.map_err(|error| Problem::bad_request(format!("the body broke off: {error}")))?;
    let job_request: JobRequest = serde_json::from_slice(&json).map_err(|error| {
        Problem::bad_request(format!(
            "the body is not a job ({error}); one is {{\"layer\":\"dem\",\"zoom\":\"8-14\",\"output\":\"pmtiles\"}}"
        ))
    })?;
    let _permit = state.engine.admit_long_request()?;
    let (job, base) =
        (state.jobs.start(state.catalog(request), job_request).await?, state.base(request));
    Ok(uncached(StatusCode::ACCEPTED)
        .insert_header((header::LOCATION, base.path_to(&format!("/jobs/{}", job.id))))
        .json(ListedJob::new(job, &base)))
}

/// A job and its progress.
#[utoipa::path(
    get, path = "/jobs/{job}", tag = "Jobs", operation_id = "watch_job",
    params(
        ("job" = String, Path, description = "A job's id"),
        ("wait" = Option<f64>, Query, minimum = 0, maximum = 60, description = "Seconds to wait for the job to end"),
    ),
    responses((status = 200, description = "The job", body = ListedJob)),
)]
async fn watch(request: &HttpRequest, state: &State, id: &str) -> Reply {
    let seconds = Query(request.query_string()).number("wait", 0.0..=MAX_WAIT)?;
    let timeout = Duration::from_secs_f64(seconds.unwrap_or(0.0).abs());
    let job = state.jobs.watch(&state.catalog(request), id, timeout).await?;
    Ok(uncached(StatusCode::OK).json(ListedJob::new(job, &state.base(request))))
}

/// Cancels a job, or removes one that has ended, with its archive.
#[utoipa::path(
    delete, path = "/jobs/{job}", tag = "Jobs", operation_id = "delete_job",
    params(("job" = String, Path, description = "A job's id")),
    responses(
        (status = 200, description = "The job was cancelled", body = ListedJob),
        (status = 204, description = "The job was removed"),
    ),
)]
async fn delete(request: &HttpRequest, state: &State, id: &str) -> Reply {
    Ok(match state.jobs.delete(state.catalog(request), id).await? {
        Some(job) => uncached(StatusCode::OK).json(ListedJob::new(job, &state.base(request))),
        None => HttpResponse::NoContent().finish(),
    })
}

/// A finished job's archive.
#[utoipa::path(
    get, path = "/jobs/{job}/archive", tag = "Jobs", operation_id = "job_archive",
    params(("job" = String, Path, description = "A job's id")),
    responses(
        (status = 200, description = "The file", content_type = "*/*"),
        (status = 206, description = "The part that `Range` names", content_type = "*/*"),
    ),
)]
async fn archive(request: &HttpRequest, state: &State, id: &str) -> Reply {
    let (path, name) = state.jobs.archive(&state.catalog(request), id)?;
    let file = run_blocking(move || std::fs::File::open(path)).await?;
    let file =
        file.map_err(|error| Error::NotFound(format!("the job's archive is gone: {error}")))?;
    Ok(NamedFile::from_file(file, name).map_err(Error::from)?.into_response(request))
}

fn uncached(status: StatusCode) -> actix_web::HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response.insert_header((header::CACHE_CONTROL, "no-store"));
    response
}
