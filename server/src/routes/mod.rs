//! Answers a request by its route, and does what is common to all: methods, CORS, errors, metrics and logs.

mod accepted;
mod features;
mod forwarded_query;
mod images;
mod jobs;
mod layers;
mod legends;
mod maps;
mod needs;
mod ogc;
mod openapi;
mod ows;
mod remote;
mod route;
mod service;
mod tilejson;
mod titiler;
mod values;
mod viewer;
mod wms;
mod wmts;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use tilery_config::Settings;
use tilery_engine::{CatalogView, Engine, Error, Query, Scope};
use tilery_seed::Jobs;

pub(crate) use self::layers::sample_tile_path;
use self::route::{LayerRef, LayerRoute, Route};
pub(crate) use self::viewer::Viewer;
use crate::http::access::{self, Need};
use crate::http::address::{Base, prefix_of};
use crate::http::keyring::{Access, Caller};
use crate::http::metrics::HttpMetrics;
use crate::http::problem::Problem;
use crate::http::{compression, cors};

const READS: &str = "GET, HEAD, OPTIONS";
/// One more than any route has.
const MAX_SEGMENTS: usize = 13;

type Reply = Result<HttpResponse, Problem>;

pub(crate) struct State {
    pub(crate) engine: Arc<Engine>,
    pub(crate) titiler: tilery_titiler::Titiler,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) metrics: HttpMetrics,
    pub(crate) access: Access,
    /// For a response that may be cached. `handle` makes it private if it took a token.
    pub(crate) cache_control: HeaderValue,
    private_cache_control: HeaderValue,
    pub(crate) settings: Settings,
    pub(crate) viewer: Viewer,
    listings: ows::Listings,
}

impl State {
    pub(crate) fn open(settings: &Settings) -> Result<Self, crate::Failure> {
        let viewer = Viewer::new(settings)?;
        let engine = Engine::open(settings)?;
        let cache_control = |audience| match settings.max_age {
            0 => HeaderValue::try_from(format!("{audience}, no-cache")),
            seconds => format!("{audience}, max-age={seconds}").try_into(),
        };
        Ok(Self {
            titiler: tilery_titiler::Titiler::new(Arc::clone(&engine)),
            metrics: HttpMetrics::new(&engine.metrics().registry)?,
            jobs: Jobs::open(&engine, settings)?,
            access: Access::new(&engine, settings),
            engine,
            cache_control: cache_control("public")?,
            private_cache_control: cache_control("private")?,
            settings: settings.clone(),
            viewer,
            listings: ows::Listings::default(),
        })
    }

    fn base(&self, request: &HttpRequest) -> Base {
        Base::of(request, &self.settings)
    }

    /// The layers that a request may reach. Routes have no other way to them.
    fn catalog(&self, request: &HttpRequest) -> CatalogView {
        match request.extensions().get() {
            Some(Admitted(caller, Need::Data)) => caller.catalog().clone().for_data(),
            Some(Admitted(caller, _)) => caller.catalog().clone(),
            None => self.engine.catalog().view(Scope::default()),
        }
    }
}

/// Marks a request whose caller has what its route needs.
#[derive(Clone)]
struct Admitted(Caller, Need);

fn caller_of(request: &HttpRequest) -> Result<Caller, Error> {
    let caller = request.extensions().get().map(|Admitted(caller, _)| caller.clone());
    caller.ok_or_else(Error::task_failed)
}

pub(crate) async fn handle(
    request: &HttpRequest,
    body: web::Payload,
    state: &State,
    caller: Caller,
) -> HttpResponse {
    let started = Instant::now();
    let prefix = state.settings.public_url.as_deref().map_or("", prefix_of);
    let path = request.uri().path();
    // A proxy may or may not take the prefix off.
    let within = path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let parts =
        within.unwrap_or(path).split('/').filter(|part| !part.is_empty()).take(MAX_SEGMENTS);
    let decoded: Vec<Cow<'_, str>> =
        parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy()).collect();
    let (route, name) = Route::find(&decoded.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS)
        || (request.method() == Method::POST
            && matches!(route, Route::Cog(cog) if cog.takes_post()));
    let need = match *request.method() {
        _ if !is_read => Need::Write,
        Method::OPTIONS => Need::Nothing,
        _ => route.need(),
    };
    let page_check = if is_read { cors::check(request, &caller) } else { Ok(()) };
    let is_readable = is_read && page_check.is_ok();
    let admitted = page_check.and_then(|()| {
        access::check(request, need, &caller)?;
        request.extensions_mut().insert(Admitted(caller.clone(), need));
        Ok(accepted::check(route, request.method(), Query(request.query_string()))?)
    });
    let reply = match (admitted, route) {
        (Err(refusal), _) => Err(refusal),
        (_, Route::Of(layer_ref, LayerRoute::Tile { grid, coord }))
            if is_read && request.method() != Method::OPTIONS =>
        {
            images::tile(request, state, layer_ref, grid, coord).await
        }
        // Boxed, so that tiles do not pay for the size of the other routes' futures.
        (_, route) => Box::pin(answer(route, request, body, state)).await,
    };
    // Retry once if a remote file was replaced. A POST is not retried: its body has been consumed.
    let reply = match reply {
        Err(problem)
            if problem.is_source_changed() && is_read && request.method() != Method::POST =>
        {
            Box::pin(remote::answer_again(&decoded, request, state)).await
        }
        reply => reply,
    };
    let mut response = reply.unwrap_or_else(Problem::into_response);
    // Tiles handle their own compression, and the index varies by `Accept` alone.
    if !matches!(name, "tile" | "index") {
        response = Box::pin(compression::of_document(request, response)).await;
    }
    if is_readable {
        cors::add_headers(request, response.headers_mut(), caller.settings());
    }
    if need != Need::Nothing || name == "index" {
        access::mark_private(&caller, response.headers_mut(), &state.private_cache_control);
    }
    // QGIS finds headers such as `Content-Type` only by their usual capitals.
    if matches!(route, Route::Wms(_) | Route::Wmts(_) | Route::Ogc(_)) {
        response.head_mut().set_camel_case_headers(true);
    }
    let (status, time) = (response.status(), started.elapsed());
    state.metrics.record(&caller, name, status, time);
    tracing::debug!(method = %request.method(), path = request.path(), key = caller.key(), status = status.as_u16(), seconds = time.as_secs_f64(), "request");
    response
}

async fn answer(
    route: Route<'_>,
    request: &HttpRequest,
    body: web::Payload,
    state: &State,
) -> Reply {
    let (engine, catalog) = (&state.engine, &state.catalog(request));
    match (request.method().as_str(), route) {
        (_, Route::Unknown) => Err(Problem::new(
            StatusCode::NOT_FOUND,
            "there is no such route; /layers lists the layers, and a tile is /layers/{id}/tiles/{z}/{x}/{y}.png",
        )),
        (_, Route::Cog(route)) => titiler::answer(request, body, state, route).await,
        ("OPTIONS", _) => Ok(preflight(READS)),
        (_, Route::Jobs(route)) => jobs::answer(request, body, state, route).await,
        ("PUT", Route::Of(LayerRef::Layer(id), LayerRoute::Description)) => {
            layers::put(request, body, state, id).await
        }
        ("PATCH", Route::Of(LayerRef::Layer(id), LayerRoute::Description)) => {
            layers::patch(request, body, state, id).await
        }
        ("DELETE", Route::Of(LayerRef::Layer(id), LayerRoute::Description)) => {
            layers::delete(catalog, id).await
        }
        ("PUT", Route::Style(id)) => layers::put_style(request, body, catalog, id).await,
        ("DELETE", Route::Style(id)) => layers::delete_style(catalog, id).await,
        ("GET" | "HEAD", Route::Index) if viewer::wants_page(request) => {
            Ok(viewer::page(request, state))
        }
        ("GET" | "HEAD", Route::ViewerFile(name)) => viewer::file(request, state, name),
        ("GET" | "HEAD", Route::Index) => {
            Ok(service::index(&state.base(request), &caller_of(request)?))
        }
        ("GET" | "HEAD", Route::Health) => Ok(service::health()),
        ("GET" | "HEAD", Route::Ready) => Ok(service::ready(engine)),
        ("GET" | "HEAD", Route::Metrics) => service::metrics(engine).await,
        ("GET" | "HEAD", Route::OpenApi) => openapi::current(request, state).await,
        ("GET" | "HEAD", Route::Layers) => layers::list(catalog.clone(), state.base(request)).await,
        ("GET" | "HEAD", Route::Style(id)) => layers::style(catalog, id).await,
        ("GET" | "HEAD", Route::Zonal { source, polygons }) => {
            values::zonal(request, state, source, polygons).await
        }
        ("GET" | "HEAD", Route::Wms(layer_ref)) => wms::answer(request, state, layer_ref).await,
        ("GET" | "HEAD", Route::Wmts(route)) => wmts::answer(request, state, route).await,
        ("GET" | "HEAD", Route::Ogc(route)) => ogc::answer(request, state, route).await,
        ("GET" | "HEAD", Route::Of(layer_ref, layer_route)) => {
            read(request, state, layer_ref, layer_route).await
        }
        (_, Route::Of(LayerRef::Layer(_), LayerRoute::Description)) => {
            Err(Problem::wrong_method("GET, HEAD, OPTIONS, PUT, PATCH, DELETE"))
        }
        (_, Route::Style(_)) => Err(Problem::wrong_method("GET, HEAD, OPTIONS, PUT, DELETE")),
        _ => Err(Problem::wrong_method(READS)),
    }
}

async fn read(
    request: &HttpRequest,
    state: &State,
    layer_ref: LayerRef<'_>,
    layer_route: LayerRoute<'_>,
) -> Reply {
    let (engine, catalog) = (&state.engine, state.catalog(request));
    let layer = layer_ref.find(&catalog).await?;
    layer.check_prefixes(Query(request.query_string()))?;
    match layer_route {
        LayerRoute::Description => layers::describe(layer, catalog, state.base(request)).await,
        LayerRoute::Source => match catalog.remote_source(&layer).await? {
            Some(file) => remote::source(request, &layer, file),
            None => layers::source(request, layer).await,
        },
        LayerRoute::Tile { grid, coord } => {
            images::tile(request, state, layer_ref, grid, coord).await
        }
        LayerRoute::Bbox { bounds, size } => {
            images::bbox(request, state, layer_ref, bounds, size).await
        }
        LayerRoute::Preview(name) => images::preview(request, state, &layer, name).await,
        LayerRoute::Legend => legends::picture(request, state, &layer).await,
        LayerRoute::LegendJson => legends::document(request, state, &layer).await,
        LayerRoute::TileJson => tilejson::describe(request, state, layer).await,
        LayerRoute::StyleJson => maps::style(request, state, &layer).await,
        LayerRoute::Sprite(file) => maps::sprite(state, &layer, file).await,
        LayerRoute::Point(point) => values::point(request, engine, &layer, point).await,
        LayerRoute::TimeSeries(point) => values::timeseries(request, engine, &layer, point).await,
        LayerRoute::Statistics => values::statistics(request, engine, &layer).await,
        LayerRoute::Features(format) => features::export(request, engine, &layer, format).await,
    }
}

/// Answers a CORS preflight. Pages of other origins are only ever allowed to read.
fn preflight(methods: &'static str) -> HttpResponse {
    HttpResponse::NoContent()
        .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, methods))
        .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, "*, Authorization"))
        .insert_header((header::ACCESS_CONTROL_MAX_AGE, "86400"))
        .finish()
}

/// `N` finite numbers separated by commas.
fn numbers<const N: usize>(text: &str, expected: &str) -> Result<[f64; N], Problem> {
    let numbers: Option<Vec<f64>> = text
        .split(',')
        .map(|item| item.trim().parse().ok().filter(|number: &f64| number.is_finite()))
        .collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| Problem::bad_request(format!("\"{text}\" is not {expected}")))
}

/// Runs slow work on the blocking pool, so that the worker thread can serve other requests.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    web::block(work).await.map_err(|_| {
        Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the work failed unexpectedly; the server's log has the cause",
        )
    })
}
