//! Thrift over HTTP: one message in each POST, on any path, since clients differ in the one they use. Only
//! `/api/v1/` is kept for [`crate::rest`].

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use futures::StreamExt;
use hyper::body::Body as _;
use hyper::rt::{Sleep, Timer};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use super::intake::{Intake, Limits};
use super::{Client, Error, Port, Result, Stream, headers, linger};
use crate::rest;
use crate::session::{Caller, Socket};

const MAX_HEADER_SIZE: usize = 64 << 10;

pub async fn serve(mut stream: Stream, client: &Client) -> Result<()> {
    let port = &client.port;
    let mut server = http1::Builder::new();
    let socket = Arc::new(Socket::default());
    let timer = IdleTimer { socket: Arc::clone(&socket), for_a_session: port.gateway.config.session_idle_timeout };
    server.timer(timer).header_read_timeout(port.limits.stall_timeout).max_buf_size(MAX_HEADER_SIZE);
    let routes = port.rest.clone().fallback_service(post(thrift).with_state(Arc::clone(port)));
    let routes = routes.layer(from_fn_with_state((client.clone(), socket), identify));
    let outcome = server.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(routes)).await;
    if client.must_log_in() {
        // A refused client may still be sending its body, and tries again only if it gets to read the 401.
        linger(&mut stream).await;
    }
    outcome.map_err(|error| match error {
        _ if client.is_waiting() && error.is_timeout() => Error::Stalled,
        _ if client.is_waiting() && error.is_parse() => Error::Unwelcome("the HTTP headers are malformed or too large"),
        _ => std::io::Error::other(error).into(),
    })
}

/// A whole response, for a client whose request has not been read.
pub fn farewell(reason: &str) -> String {
    format!("HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reason}", reason.len())
}

/// Keeps an idle connection open for as long as the session that is bound to it would last.
struct IdleTimer {
    socket: Arc<Socket>,
    for_a_session: Duration,
}

impl Timer for IdleTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(Instant::now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        TokioTimer::new().sleep_until(if self.socket.holds_a_session() {
            deadline + self.for_a_session
        } else {
            deadline
        })
    }
}

/// Gives every route its [`Caller`], before any of the body is read. Each request proves its own login, since a proxy
/// may send those of several users over one connection.
async fn identify(State((client, socket)): State<(Client, Arc<Socket>)>, mut request: Request, next: Next) -> Response {
    let identity = match headers::identify(request.headers(), &client).await {
        Ok(identity) => identity,
        Err(refusal) => return headers::refusal(&refusal, &client.port.gateway.config.auth),
    };
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
    let is_checked = client.must_log_in();
    let named = query.filter(|(key, name)| key.eq_ignore_ascii_case("doAs") && !(is_checked && name.is_empty()));
    let names: Vec<_> = named.map(|(_, name)| name.into_owned()).collect();
    let caller = Caller { acting_for: names.first().cloned(), socket, ..identity.caller };
    // A proxy may add its doAs to a query that the end user wrote.
    if let [user, others @ ..] = &names[..]
        && is_checked
        && others.iter().any(|other| other != user)
    {
        let error = client.port.gateway.deny(&caller, user, "doAs names more than one user".into()).to_string();
        return rest::Refusal { status: StatusCode::FORBIDDEN, error, id: None }.into_response();
    }
    request.extensions_mut().insert(Arc::new(caller));
    (identity.headers, next.run(request).await).into_response()
}

async fn thrift(
    State(port): State<Arc<Port>>,
    Extension(caller): Extension<Arc<Caller>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    // No Thrift client sends an Origin. A browser does, when a web page tries to reach this port.
    if headers.contains_key(ORIGIN) {
        return refusal(StatusCode::FORBIDDEN, "Thrift calls from a web page are not allowed".into());
    }
    // In a task of its own, so that a client that hangs up does not leave a call half done.
    let call = async move { Ok(port.gateway.answer(&caller, receive(body, &port.limits).await?).await?) };
    match tokio::spawn(call).await.unwrap_or_else(|failure| Err(Error::Io(failure.into()))) {
        Ok(reply) => ([(CONTENT_TYPE, "application/x-thrift")], reply.to_frame().without_length()).into_response(),
        Err(error @ Error::Stalled) => refusal(StatusCode::REQUEST_TIMEOUT, error.to_string()),
        Err(error @ Error::Thrift(skep_idl::Error::TooLarge(_))) => {
            refusal(StatusCode::PAYLOAD_TOO_LARGE, error.to_string())
        }
        Err(error) => refusal(StatusCode::BAD_REQUEST, error.to_string()),
    }
}

async fn receive(body: Body, limits: &Limits) -> Result<Bytes> {
    let malformed = |what: &str| Error::from(skep_idl::Error::Malformed(what.into()));
    if body.size_hint().lower() > limits.max_message_size as u64 {
        return Err(skep_idl::Error::TooLarge(limits.max_message_size).into());
    }
    let (mut chunks, mut intake) = (body.into_data_stream(), Intake::new(limits, limits.max_message_size));
    while let Some(chunk) = intake.in_time(chunks.next()).await? {
        if let Some((message, unused)) = intake.push(&chunk.map_err(std::io::Error::other)?).await? {
            let is_all = unused == 0 && intake.in_time(chunks.next()).await?.is_none();
            return if is_all { Ok(message) } else { Err(malformed("more bytes follow it")) };
        }
    }
    Err(malformed("the request ends before it does"))
}

fn refusal(status: StatusCode, text: String) -> Response {
    (status, [(CONNECTION, "close")], text).into_response()
}
