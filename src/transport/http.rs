//! Thrift over HTTP: one message in each POST, on any path, since clients differ in the one they use. Only
//! `/api/v1/` is kept for [`crate::rest`].

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::StreamExt;
use hyper::body::Body as _;
use hyper::rt::{Sleep, Timer};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;

use super::intake::{Intake, Limits};
use super::{Error, Port, Result};
use crate::rest::Refusal;
use crate::session::{Caller, Socket};

const BAD_AUTHORIZATION: &str = "The Authorization header must be Basic, with user:password";
const MAX_HEADER_SIZE: usize = 64 << 10;

pub async fn serve(stream: TcpStream, peer: IpAddr, port: Arc<Port>) -> Result<()> {
    let mut server = http1::Builder::new();
    let socket = Arc::new(Socket::default());
    let timer = IdleTimer { socket: Arc::clone(&socket), for_a_session: port.gateway.config.session_idle_timeout };
    server.timer(timer).header_read_timeout(port.limits.stall_timeout).max_buf_size(MAX_HEADER_SIZE);
    let routes = port.rest.clone().fallback_service(post(thrift).with_state(port));
    let routes = routes.layer(from_fn_with_state((peer, socket), identify));
    Ok(server
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .await
        .map_err(std::io::Error::other)?)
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

/// Gives every route its [`Caller`].
async fn identify(State((peer, socket)): State<(IpAddr, Arc<Socket>)>, mut request: Request, next: Next) -> Response {
    let Some(caller) = caller(request.uri(), request.headers(), peer, socket) else {
        return Refusal { status: StatusCode::UNAUTHORIZED, error: BAD_AUTHORIZATION.into(), id: None }.into_response();
    };
    request.extensions_mut().insert(Arc::new(caller));
    next.run(request).await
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

fn caller(uri: &Uri, headers: &HeaderMap, peer: IpAddr, socket: Arc<Socket>) -> Option<Caller> {
    let basic_user = |header: &str| {
        let (_, encoded) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let credentials = BASE64_STANDARD.decode(encoded.trim()).ok()?;
        String::from_utf8(credentials.split(|byte| *byte == b':').next()?.to_vec()).ok()
    };
    let login = match headers.get(AUTHORIZATION) {
        Some(header) => Some(basic_user(header.to_str().ok()?)?),
        None => None,
    };
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes());
    Some(Caller {
        peer,
        login,
        socket,
        acting_for: query.find(|(key, _)| key.eq_ignore_ascii_case("doAs")).map(|(_, name)| name.into()),
    })
}

async fn receive(body: Body, limits: &Limits) -> Result<Bytes> {
    let malformed = |what: &str| Error::from(skep_idl::Error::Malformed(what.into()));
    if body.size_hint().lower() > limits.max_message_size as u64 {
        return Err(skep_idl::Error::TooLarge(limits.max_message_size).into());
    }
    let (mut chunks, mut intake) = (body.into_data_stream(), Intake::new(limits));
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
