//! `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

use super::metrics::Metrics;
use crate::model::{Problem, Reason, Result};
use crate::write_deadline::WriteDeadline;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Health {
    /// The API server has answered. A replica that stands by is ready too.
    ready: AtomicBool,
    /// Closes when a pass has outlived every deadline that should have ended it.
    live: WriteDeadline,
}

/// Lifts the pass's deadline when dropped.
pub struct PassRunning<'a>(&'a Health);

impl Health {
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub fn pass_running(&self, at_most: Duration) -> PassRunning<'_> {
        self.live.open_until(Instant::now() + at_most);
        PassRunning(self)
    }
}

impl Drop for PassRunning<'_> {
    fn drop(&mut self) {
        self.0.live.open();
    }
}

pub async fn start(address: SocketAddr, metrics: Arc<Metrics>, health: Arc<Health>) -> Result<()> {
    let answer =
        |fine: bool| if fine { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ok\n") };
    let readiness = health.clone();
    let router = Router::new()
        .route("/healthz", get(async move || answer(health.live.is_open())))
        .route("/readyz", get(async move || answer(readiness.ready.load(Ordering::Relaxed))))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode())));
    let listener = tokio::net::TcpListener::bind(address).await.map_err(|error| {
        Problem::stalled(
            Reason::CannotListen,
            format!("cannot listen on {address}: {error}"),
            "give a free address of this host",
        )
        .at("--listen")
    })?;
    tokio::spawn(async { axum::serve(listener, router).await });
    Ok(())
}
