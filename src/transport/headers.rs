//! Tells from its headers who sent an HTTP request.

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::Client;
use crate::auth::{Credentials, Login, Method, Refusal};
use crate::config::Auth;
use crate::rest;
use crate::session::Caller;

/// Each scheme with the methods behind it, the strongest first.
const CHALLENGES: [(&str, &[Method]); 3] = [
    ("Negotiate", &[Method::Kerberos]),
    ("Bearer realm=\"skep\"", &[Method::Jwt]),
    ("Basic realm=\"skep\", charset=\"UTF-8\"", &[Method::Password, Method::Ldap]),
];

pub struct Identity {
    pub caller: Caller,
    /// To be added to the response.
    pub headers: HeaderMap,
}

enum Authorization<'a> {
    Basic { user: String, password: Vec<u8> },
    Bearer(&'a str),
    Negotiate(Bytes),
}

pub async fn identify(headers: &HeaderMap, client: &Client) -> Result<Identity, Refusal> {
    let authorization = headers.get(AUTHORIZATION).map(Authorization::parse);
    if client.must_log_in() {
        let unreadable =
            || client.refuse(None, "The Authorization header is not Basic, Bearer or Negotiate, or is damaged");
        return log_in(authorization.map(|parsed| parsed.ok_or_else(unreadable)).transpose()?, headers, client).await;
    }
    let login = match authorization {
        None => None,
        Some(Some(Authorization::Basic { user, .. })) => Some(user),
        Some(_) => return Err(Refusal::Denied("The Authorization header must be Basic, with user:password".into())),
    };
    Ok(Identity { caller: Caller { login, ..Caller::new(client.peer) }, headers: HeaderMap::new() })
}

async fn log_in(
    authorization: Option<Authorization<'_>>,
    headers: &HeaderMap,
    client: &Client,
) -> Result<Identity, Refusal> {
    let logins = &client.port.gateway.logins;
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let returning = logins.of_cookie(&cookies.join("; ")).await;
    let readmit = |login: &Login| {
        client.admit();
        Identity { caller: Caller::logged_in(client.peer, login.clone()), headers: HeaderMap::new() }
    };
    let mut headers = HeaderMap::new();
    let credentials = match (&authorization, &returning) {
        (None, None) if cookies.is_empty() => return Err(client.refuse(None, "This server needs a login")),
        (None, None) => return Err(client.refuse(None, "The cookie is not valid, or has expired; log in again")),
        (None, Some(login)) => return Ok(readmit(login)),
        // Node's client sends its password beside the cookie, and checking one is slow by design.
        (Some(Authorization::Basic { user, .. }), Some(login)) if *user == login.user => return Ok(readmit(login)),
        (Some(Authorization::Basic { user, password }), _) => Credentials::Password { user, password },
        (Some(Authorization::Bearer(token)), _) => Credentials::Bearer(token),
        (Some(Authorization::Negotiate(token)), _) => {
            Credentials::Kerberos(negotiate(token.clone(), client, &mut headers).await)
        }
    };
    let login = client.log_in(credentials).await?;
    // Node's client adds every cookie that it is given to those that it has.
    if returning.is_none_or(|earlier| earlier.user != login.user)
        && let Ok(cookie) = HeaderValue::try_from(logins.cookie(&login, client.is_secure))
    {
        headers.insert(SET_COOKIE, cookie);
    }
    Ok(Identity { caller: Caller::logged_in(client.peer, login), headers })
}

/// Gives the user, and adds the server's proof of itself to `response`.
async fn negotiate(token: Bytes, client: &Client, response: &mut HeaderMap) -> Result<String, String> {
    let kerberos = client.port.keys.kerberos.as_ref().ok_or("This server does not take Kerberos tickets")?;
    let (user, reply) = kerberos.negotiate(token, client.peer).await?;
    if !reply.is_empty()
        && let Ok(header) = HeaderValue::try_from(format!("Negotiate {}", BASE64_STANDARD.encode(reply)))
    {
        response.insert(WWW_AUTHENTICATE, header);
    }
    Ok(user)
}

impl<'a> Authorization<'a> {
    fn parse(header: &'a HeaderValue) -> Option<Self> {
        let (scheme, value) = header.to_str().ok()?.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => {
                let both = BASE64_STANDARD.decode(value.trim()).ok()?;
                let mut parts = both.splitn(2, |byte| *byte == b':').map(<[u8]>::to_vec);
                let user = String::from_utf8(parts.next()?).ok()?;
                Some(Self::Basic { user, password: parts.next().unwrap_or_default() })
            }
            "bearer" => Some(Self::Bearer(value.trim())),
            // hive-jdbc writes "Negotiate : TOKEN".
            "negotiate" => Some(Self::Negotiate(BASE64_STANDARD.decode(value.trim_matches([' ', ':'])).ok()?.into())),
            _ => None,
        }
    }
}

/// JDBC and impyla answer a 401, and no other status, by sending their credentials in place of a cookie.
pub fn refusal(refusal: &Refusal, request: &Request, auth: &Auth) -> Response {
    let status = match refusal {
        Refusal::Denied(_) => StatusCode::UNAUTHORIZED,
        Refusal::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
        Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut response = rest::Refusal::new(status, refusal).into_response();
    // A browser answers Basic with a dialog, and Negotiate by itself, even after a logout. The console has a form.
    let is_console = request.headers().get("x-requested-with").is_some_and(|name| name == "skep-console");
    let is_wanted = |method| !is_console || method == Method::Kerberos && request.uri().path() == rest::LOGIN;
    for (challenge, methods) in CHALLENGES {
        if status == StatusCode::UNAUTHORIZED && methods.iter().any(|method| auth.has(*method) && is_wanted(*method)) {
            response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        }
    }
    response
}
