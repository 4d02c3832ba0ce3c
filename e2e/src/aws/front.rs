//! The endpoint: finds out who calls what, applies denials and faults, hands the call on, and logs it.

use std::io;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use super::paging::Page;
use super::reply::{Error, Reply, Result};
use super::request::Request;
use super::{Aws, Call, Fault, cloudwatch, compute, ecr, eks, events, faults, iam, sqs, ssm, sts};

pub async fn serve(listener: TcpListener, aws: Aws) {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let router = Router::new().fallback(accept).with_state(aws.clone());
    let server = axum::serve(listener, router).with_graceful_shutdown(async move { aws.0.stopped.notified().await });
    if let Err(error) = server.await {
        tracing::error!(%error, "the AWS endpoint stopped");
    }
}

async fn accept(State(aws): State<Aws>, head: Parts, body: Bytes) -> Response {
    let mut request = Request::parse(&head, &body, aws.region());
    if let Some(role) = aws.state().sessions.get(&request.principal) {
        request.principal = role.clone();
    }
    // A task of its own, so that a caller who dies leaves no call half done.
    let response = tokio::spawn(respond(aws, request)).await;
    response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn respond(aws: Aws, request: Request) -> Response {
    let fault = aws.state().injector.roll(&request);
    let reply = answer(&aws, &request, fault).await;
    let reply = reply.unwrap_or_else(|error| error.into_reply(&request.service));
    let is_cbor = request.is_cbor;
    aws.0.log.record(Call::new(request, &reply, fault)).await;
    match fault {
        Some(Fault::LostAnswer) => {
            let broken = Err::<Bytes, _>(io::Error::other("the answer was lost"));
            return Body::from_stream(futures::stream::iter([broken])).into_response();
        }
        Some(Fault::Hang) => {
            let hang = aws.state().injector.faults.hang;
            tokio::time::sleep(hang).await;
        }
        _ => {}
    }
    if is_cbor { reply.into_cbor_response() } else { reply.into_response() }
}

async fn answer(aws: &Aws, request: &Request, fault: Option<Fault>) -> Result<Reply> {
    aws.state().injector.authorize(request)?;
    match fault {
        Some(Fault::Throttle) => return Err(faults::throttled(&request.service)),
        Some(Fault::ServerError) => return Err(faults::server_error(&request.service)),
        Some(Fault::Hang) => {
            return Err(Error::new(504, "RequestTimeout", "The request timed out"));
        }
        Some(Fault::FailedEntries) => return Ok(events::fail_entries(request)),
        Some(Fault::StaleRead) => {
            if let Some(stale) = aws.state().injector.stale_answer(request) {
                return Ok(stale);
            }
        }
        _ => {}
    }
    let mut whole = request.clone();
    let page = Page::take_from(&mut whole, fault == Some(Fault::ShortPage));
    let reply = dispatch(aws, whole).await;
    let mut reply = reply.unwrap_or_else(|error| error.into_reply(&request.service));
    if let Some(page) = page {
        reply = page.cut(request, reply);
    }
    aws.state().injector.remember(request, &reply);
    Ok(reply)
}

async fn dispatch(aws: &Aws, request: Request) -> Result<Reply> {
    if let Some(reply) = aws.dead_instances(&request) {
        return Ok(reply);
    }
    match (request.service.as_str(), request.action.as_str()) {
        ("eks", _) => eks::handle(aws, &request).await,
        ("iam", _) => iam::handle(aws, request).await,
        ("sts", _) => sts::handle(aws, &request).await,
        ("sqs", _) => sqs::handle(aws, request).await,
        ("events", _) => events::handle(aws, request).await,
        ("ssm", _) => ssm::handle(aws, &request).await,
        ("cloudwatch", _) => cloudwatch::handle(aws, &request).await,
        ("ec2" | "pricing", _) => compute::handle(aws, &request).await,
        ("ecr", "GetAuthorizationToken") => Ok(ecr::authorization_token(aws)),
        _ => aws.moto().forward(&request).await,
    }
}
