//! A browser's way in and out. The transport checks the credentials and sets the cookie, as it does for any route.

use axum::Extension;
use axum::http::header::SET_COOKIE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{Actor, Result, json, parameters};
use crate::auth::{Method, expired_cookie};

pub const LOGIN: &str = "/api/v1/login";
pub const LOGOUT: &str = "/api/v1/logout";

pub async fn methods(Extension(methods): Extension<Vec<Method>>, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok(json(&json!({ "methods": Vec::from_iter(methods.into_iter().map(Method::name)) })))
}

pub async fn me(actor: Actor, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok(json(&json!({
        "user": actor.rights.user(),
        "admin": actor.rights.is_admin(),
        "logins": actor.gateway.config.auth.is_on(),
        "version": env!("CARGO_PKG_VERSION"),
    })))
}

pub async fn log_out(uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, expired_cookie())]).into_response())
}
