//! HTTP: the routes of [`crate::rest`], the console, and Thrift. Clients differ in the path that they use for that, so
//! any POST outside `/api/v1/` is one Thrift message.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Request};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use hyper::body::Body as _;
use hyper::rt::{Sleep, Timer};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use super::intake::{Intake, Limits};
use super::{Client, Error, Result, Stream, headers, linger, sites};
use crate::gateway::Gateway;
use crate::session::{Caller, Socket};
use crate::{console, rest};

const MAX_HEADER_SIZE: usize = 64 << 10;

pub fn routes(gateway: &Arc<Gateway>) -> Router {
    let pages = console::routes().merge(rest::probes(Arc::clone(gateway))).method_not_allowed_fallback(thrift);
    rest::routes(Arc::clone(gateway)).merge(pages).fallback(thrift).layer(from_fn(identify)).layer(from_fn(screen))
}

/// Whether a request needs no login. It then has no [`Caller`], without which no handler reaches anyone's data.
fn is_open(request: &Request) -> bool {
    let path = request.uri().path();
    match *request.method() {
        Method::GET | Method::HEAD => {
            ["/", "/health", "/ready", rest::LOGIN].contains(&path) || path.starts_with(console::FOLDER)
        }
        Method::POST => path == rest::LOGOUT,
        _ => false,
    }
}

pub async fn serve(mut stream: Stream, client: &Client) -> Result<()> {
    let port = &client.port;
    let mut server = http1::Builder::new();
    let socket = Arc::new(Socket::default());
    let timer = IdleTimer { socket: Arc::clone(&socket), for_a_session: port.gateway.config.session_idle_timeout };
    server.timer(timer).header_read_timeout(port.limits.stall_timeout).max_buf_size(MAX_HEADER_SIZE);
    let routes = TowerToHyperService::new(port.routes.clone());
    let answer = service_fn(|mut request: Request<_>| {
        request.extensions_mut().insert(client.clone());
        request.extensions_mut().insert(Arc::clone(&socket));
        routes.call(request)
    });
    let outcome = server.serve_connection(TokioIo::new(&mut stream), answer).await;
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

async fn screen(Extension(client): Extension<Client>, request: Request, next: Next) -> Response {
    let mut response = match client.port.sites.admit(request.headers(), client.is_secure) {
        Ok(()) => next.run(request).await,
        Err(reason) => rest::Refusal::new(StatusCode::FORBIDDEN, client.refuse(None, &reason)).into_response(),
    };
    sites::guard(response.headers_mut());
    response
}

/// Gives every route its [`Caller`], before any of the body is read. Each request proves its own login, since a proxy
/// may send those of several users over one connection.
async fn identify(
    Extension(client): Extension<Client>,
    Extension(socket): Extension<Arc<Socket>>,
    mut request: Request,
    next: Next,
) -> Response {
    if is_open(&request) {
        // Kept open, the connection would end as one that has failed to log in.
        return (client.is_waiting().then_some([(CONNECTION, "close")]), next.run(request).await).into_response();
    }
    let identity = match headers::identify(request.headers(), &client).await {
        Ok(identity) => identity,
        Err(refusal) => return headers::refusal(&refusal, &request, &client.port.gateway.config.auth),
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
        let error = client.port.gateway.deny(&caller, user, "doAs names more than one user".into());
        return rest::Refusal::new(StatusCode::FORBIDDEN, error).into_response();
    }
    request.extensions_mut().insert(Arc::new(caller));
    (identity.headers, next.run(request).await).into_response()
}

async fn thrift(
    Extension(Client { port, .. }): Extension<Client>,
    caller: Option<Extension<Arc<Caller>>>,
    method: Method,
    body: Body,
) -> Response {
    let Some(Extension(caller)) = caller.filter(|_| method == Method::POST) else {
        return refusal(StatusCode::NOT_FOUND, "The console is at /, and Thrift calls are POSTs".into());
    };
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
