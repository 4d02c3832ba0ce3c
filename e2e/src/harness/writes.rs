//! Holding back the answer to each of the operator's writes, so that a scenario can strike right after one.

use std::net::TcpListener;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{Method, Request, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use axum_server::tls_rustls::RustlsConfig;
use kube::Client;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::must::Must;
use super::{Operator, Scenario};
use crate::aws::HeldWrite;
use crate::control_plane::ADMIN;

/// The operator's writes to AWS and to Kubernetes, in the order in which they take effect.
pub struct Writes {
    held: mpsc::UnboundedReceiver<Write>,
    proxy_url: String,
    _tasks: JoinSet<()>,
}

/// A write that has taken effect. The operator gets its answer when this is dropped.
pub struct Write {
    /// Such as `iam:CreateRole` or `PATCH /apis/karpenter.sh/v1/nodepools/default`.
    pub what: String,
    _answer: Box<dyn Send>,
}

#[derive(Clone)]
struct Proxy {
    api_server: Client,
    held: mpsc::UnboundedSender<Write>,
}

impl Writes {
    pub async fn next(&mut self) -> Option<Write> {
        self.held.recv().await
    }

    pub fn already_made(&mut self) -> Vec<Write> {
        std::iter::from_fn(|| self.held.try_recv().ok()).collect()
    }
}

impl Scenario {
    /// Restarts the first replica behind a proxy to the API server. Leases and events pass freely.
    pub async fn hold_writes(&self) -> Writes {
        let access = &self.control_plane.access;
        let mut config = access.config(ADMIN).await.must("read a kubeconfig");
        // Each request keeps the operator's own token, and gets the answer that it would have got.
        config.auth_info = Default::default();
        config.default_retry = false;
        let (sender, held) = mpsc::unbounded_channel();
        let proxy = Proxy { api_server: Client::try_from(config).must("make a client"), held: sender.clone() };

        let listener = TcpListener::bind("127.0.0.1:0").must("listen");
        listener.set_nonblocking(true).must("listen");
        let url = format!("https://{}", listener.local_addr().must("listen"));
        let pki = access.pki.clone();
        let tls = RustlsConfig::from_pem(pki.certificate.into(), pki.key.into()).await;
        let server = axum_server::from_tcp_rustls(listener, tls.must("load the certificate"))
            .must("start the proxy")
            .map(|tls| tls.acceptor(axum_server::accept::NoDelayAcceptor::new()));
        let router = Router::new().fallback(accept).layer(DefaultBodyLimit::disable()).with_state(proxy);

        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let served = server.serve(router.into_make_service()).await;
            served.must("serve the proxy");
        });
        let mut of_aws = self.aws.hold_writes();
        tasks.spawn(async move {
            while let Some(write) = of_aws.recv().await {
                sender.send(write.into()).ok();
            }
        });

        let writes = Writes { held, proxy_url: url, _tasks: tasks };
        self.hold_writes_of(&self.operator(), &writes).await;
        writes
    }

    /// Restarts a replica behind the same proxy. One that was started later would otherwise go around it.
    pub async fn hold_writes_of(&self, operator: &Operator, writes: &Writes) {
        let access = &self.control_plane.access;
        let path = access.kubeconfig(operator.user());
        let kubeconfig = std::fs::read_to_string(&path).must("read the operator's kubeconfig");
        std::fs::write(path, kubeconfig.replace(&access.url, &writes.proxy_url)).must("write a kubeconfig");
        operator.start().await;
    }
}

impl From<HeldWrite> for Write {
    fn from(write: HeldWrite) -> Self {
        Self { what: write.call.iam_action(), _answer: Box::new(write) }
    }
}

async fn accept(State(proxy): State<Proxy>, head: Parts, body: Bytes) -> Response {
    // A task of its own, so that a caller who dies leaves no request half done.
    match tokio::spawn(proxy.forward(head, body)).await {
        Ok(Ok(response)) => response,
        _ => StatusCode::BAD_GATEWAY.into_response(),
    }
}

impl Proxy {
    async fn forward(self, mut head: Parts, body: Bytes) -> kube::Result<Response> {
        let what = changes_state(&head).then(|| format!("{} {}", head.method, head.uri.path()));
        head.version = Version::HTTP_11;
        head.headers.remove(header::HOST);
        let request = Request::from_parts(head, body.into());
        let response = self.api_server.send(request).await?;
        if let Some(what) = what.filter(|_| response.status().is_success()) {
            let (release, released) = oneshot::channel::<()>();
            let _answer = Box::new(release);
            // Either fails only by the write being let go.
            self.held.send(Write { what, _answer }).ok();
            released.await.ok();
        }
        Ok(response.map(Body::new))
    }
}

fn changes_state(head: &Parts) -> bool {
    let mut segments = head.uri.path().split('/');
    head.method != Method::GET
        && !head.uri.query().unwrap_or_default().contains("dryRun=All")
        && !segments.any(|part| part == "leases" || part == "events" || part.ends_with("reviews"))
}
