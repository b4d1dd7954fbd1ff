//! `tilery serve`.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};

use actix_web::http::header::HeaderValue;
use actix_web::{App, HttpServer, web};
use tilery_config::Settings;
use tilery_engine::Engine;

use crate::Failure;
use crate::http_metrics::HttpMetrics;
use crate::routes::{self, State};

/// Longer than a load balancer keeps an idle connection, so that it never reuses one that we have closed.
const KEEP_ALIVE_SECONDS: u64 = 75;
const SHUTDOWN_SECONDS: u64 = 10;
const BACKLOG: u32 = 4096;
/// With no more layers than this, an address to try is printed for each.
const FEW_LAYERS: usize = 8;

pub(crate) fn run(settings: &Settings) -> Result<(), Failure> {
    let cannot_listen = |error| {
        format!(
            "cannot listen on {}: {error}; choose another address with --listen",
            settings.listen
        )
    };
    // Opening the layers can take a while, so a busy port is reported first.
    drop(TcpListener::bind(settings.listen).map_err(cannot_listen)?);
    let engine = Engine::open(settings)?;
    let cache_control = match settings.max_age {
        0 => HeaderValue::from_static("public, no-cache"),
        seconds => format!("public, max-age={seconds}").try_into()?,
    };
    let state = web::Data::new(State {
        metrics: HttpMetrics::new(&engine.metrics().registry)?,
        engine,
        cache_control,
        settings: settings.clone(),
    });
    let shared = state.clone();
    let server = HttpServer::new(move || {
        App::new().app_data(shared.clone()).default_service(web::to(routes::handle))
    })
    .backlog(BACKLOG)
    .tcp_nodelay(true)
    // A client that leaves then cancels its request.
    .h1_allow_half_closed(false)
    .keep_alive(std::time::Duration::from_secs(KEEP_ALIVE_SECONDS))
    .shutdown_timeout(SHUTDOWN_SECONDS)
    .bind(settings.listen)
    .map_err(cannot_listen)?;
    for address in server.addrs() {
        announce(&state.engine, address).ok();
    }
    Ok(actix_web::rt::System::new().block_on(async { server.run().await })?)
}

fn announce(engine: &Engine, address: SocketAddr) -> std::io::Result<()> {
    let layers = engine.layers();
    tracing::info!(%address, layers = layers.len(), backend = if engine.gpu_name().is_some() { "gpu" } else { "cpu" }, "serving");
    if !address.ip().is_loopback() {
        tracing::warn!("anyone who can reach this address can upload and delete layers");
    }
    let mut out = std::io::stdout().lock();
    writeln!(out, "Listening on http://{address}")?;
    for layer in layers
        .iter()
        .filter(|_| layers.len() <= FEW_LAYERS)
        .filter_map(|(_, layer)| layer.as_ref().ok())
    {
        writeln!(out, "  http://{address}{}", routes::sample_tile_path(&layer.describe()))?;
    }
    out.flush()
}
