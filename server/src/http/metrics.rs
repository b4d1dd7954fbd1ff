//! Counts and times requests.

use std::time::Duration;

use actix_web::http::StatusCode;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use tilery_engine::Metrics;

use super::keyring::Caller;

pub(crate) struct HttpMetrics {
    requests: IntCounterVec,
    durations: HistogramVec,
    by_key: IntCounterVec,
}

impl HttpMetrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let requests = IntCounterVec::new(
            Opts::new("http_requests_total", "Requests answered"),
            &["route", "status"],
        )?;
        let options =
            HistogramOpts::new("http_request_duration_seconds", "Time until a response is ready")
                .buckets(Metrics::duration_buckets());
        let durations = HistogramVec::new(options, &["route"])?;
        let by_key = IntCounterVec::new(
            Opts::new("key_requests_total", "Requests answered, on a server that has keys"),
            &["key", "route", "status"],
        )?;
        registry.register(Box::new(by_key.clone()))?;
        registry.register(Box::new(requests.clone()))?;
        registry.register(Box::new(durations.clone()))?;
        super::memory_metrics::register(registry)?;
        // So that both families show before the first request has ended.
        requests.with_label_values(&["tile", "200"]);
        durations.with_label_values(&["tile"]);
        Ok(Self { requests, durations, by_key })
    }

    pub(crate) fn record(&self, caller: &Caller, route: &str, status: StatusCode, time: Duration) {
        self.requests.with_label_values(&[route, status.as_str()]).inc();
        self.durations.with_label_values(&[route]).observe(time.as_secs_f64());
        if !caller.settings().keys.is_empty() {
            self.by_key.with_label_values(&[caller.name(), route, status.as_str()]).inc();
        }
    }
}
