//! `tilery serve`.

use std::future::poll_fn;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use actix_http::{HttpService, Protocol};
use actix_service::{ServiceFactoryExt, map_config};
use actix_web::dev::{AppConfig, Server, ServiceRequest, ServiceResponse, fn_service};
use actix_web::http::Method;
use actix_web::rt::net::TcpStream;
use actix_web::rt::signal::unix::{SignalKind, signal};
use actix_web::{App, FromRequest, web};
use tilery_config::{Settings, Sources};
use tilery_engine::Scope;

use super::reload::Hangups;
use crate::http::access::{self, Writes};
use crate::http::connection::Connection;
use crate::http::{listener, pace};
use crate::routes::State;
use crate::{Failure, routes};

/// Longer than a load balancer keeps an idle connection, so that it never reuses one that we have closed.
const KEEP_ALIVE_SECONDS: u64 = 75;
/// The longest that a request's line and headers may take.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the rest of a refused body is read and discarded, so that its sender receives the error.
const LINGER_SECONDS: u64 = 10;
/// With at most this many layers, a sample tile URL is printed for each.
const MAX_ANNOUNCED_LAYERS: usize = 12;

pub(crate) fn run(settings: &Settings, sources: Sources) -> Result<(), Failure> {
    let cannot_listen = |error| {
        format!(
            "cannot listen on {}: {error}; choose another address with --listen",
            settings.listen
        )
    };
    // Opening the layers can take a while, so a busy port is reported first.
    drop(TcpListener::bind(settings.listen).map_err(cannot_listen)?);
    let hangups = Hangups::listen(settings)?;
    let state = Arc::new(State::open(settings)?);
    hangups.reload_on_each(sources, &state)?;
    let (shared, timeout) = (Arc::clone(&state), client_timeout(settings));
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let socket = listener::listen(settings.listen, timeout).map_err(cannot_listen)?;
    let address = socket.local_addr()?;
    let server = Server::build()
        .workers(workers)
        .max_concurrent_connections(listener::room_for_connections().div_ceil(workers))
        .shutdown_timeout(settings.limits.drain_timeout as u64);
    let stopping = server.graceful_shutdown_signal();
    // actix-web's `HttpServer` would do the same, but cannot wrap its connections.
    let server = server.listen("http", socket, move || {
        // Each worker counts its own references, so that requests do not contend for one count.
        let (state, stopping) = (Rc::new(Arc::clone(&shared)), stopping.clone());
        let app = App::new()
            .app_data(address)
            .default_service(fn_service(move |request| receive(request, Rc::clone(&state))));
        let http = HttpService::build()
            .graceful_shutdown_signal(move || {
                let stopping = stopping.clone();
                async move { stopping.notified().await }
            })
            .client_request_timeout(timeout.min(HEAD_TIMEOUT))
            .client_disconnect_timeout(Duration::from_secs(LINGER_SECONDS))
            // A client that leaves then cancels its request.
            .h1_allow_half_closed(false)
            .keep_alive(Duration::from_secs(KEEP_ALIVE_SECONDS))
            .finish(map_config(app, |()| AppConfig::default()));
        let accept = |stream: TcpStream| async {
            stream.set_nodelay(true).ok();
            let peer = stream.peer_addr().ok();
            Ok((Connection::new(stream), Protocol::Http1, peer))
        };
        fn_service(accept).and_then(http)
    })?;
    actix_web::rt::System::new().block_on(async {
        let server = server.shutdown_signal(stop_request()?);
        announce(&state, address).ok();
        Ok(server.run().await?)
    })
}

/// Resolves on SIGTERM or SIGINT. The handlers are installed at once, before the server is announced.
fn stop_request() -> std::io::Result<impl Future<Output = ()> + use<>> {
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    Ok(poll_fn(move |context| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    }))
}

fn client_timeout(settings: &Settings) -> Duration {
    Duration::from_secs(settings.limits.client_timeout as u64)
}

#[expect(clippy::redundant_allocation, reason = "the outer count is the worker's own")]
async fn receive(
    mut request: ServiceRequest,
    state: Rc<Arc<State>>,
) -> actix_web::Result<ServiceResponse> {
    let caller = state.access.identify(&mut request);
    let (request, mut body) = request.into_parts();
    if request.method() != Method::GET {
        body = pace::paced(body, client_timeout(&state.settings));
    }
    let body = web::Payload::from_request(&request, &mut body).into_inner()?;
    let response = routes::handle(&request, body, &state, caller).await;
    Ok(ServiceResponse::new(request, response))
}

fn announce(State { engine, settings, .. }: &State, address: SocketAddr) -> std::io::Result<()> {
    let layers = engine.catalog().view(Scope::everything()).layers();
    tracing::info!(%address, layers = layers.len(), backend = if engine.gpu_name().is_some() { "gpu" } else { "cpu" }, "serving");
    if Writes::of(settings) == Writes::Closed {
        tracing::warn!("the server is read-only, because {}", access::read_only_cause(settings));
    }
    let is_proxied = settings.public_url.is_some() || settings.trust_proxy;
    if is_proxied && Writes::of(settings) == Writes::Open {
        tracing::warn!(
            "set --token: without one, the clients of a proxy that adds no header of its own can write"
        );
    }
    let mut out = std::io::stdout().lock();
    writeln!(out, "Listening on http://{address}")?;
    let root = settings.public_url.clone().unwrap_or_else(|| format!("http://{address}"));
    if settings.public_url.is_some() {
        writeln!(out, "Published at {root}/")?;
    }
    for layer in layers
        .iter()
        .filter(|_| layers.len() <= MAX_ANNOUNCED_LAYERS)
        .filter_map(|(_, layer)| layer.as_ref().ok().filter(|layer| !layer.is_plain_table()))
    {
        writeln!(out, "  {root}{}", routes::sample_tile_path(&layer.describe()))?;
    }
    out.flush()
}
