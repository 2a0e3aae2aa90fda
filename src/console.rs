//! The web console's files, embedded from `console/`. They hold no data, so they are served without a login.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};

pub const FOLDER: &str = "/console/";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

const TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

pub fn routes() -> Router {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route(&format!("{FOLDER}{{*name}}"), get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Response {
    match FILES.get_file(name).zip(TYPES.iter().find(|(ending, _)| name.ends_with(ending))) {
        Some((file, (_, content_type))) => ([(CONTENT_TYPE, *content_type)], file.contents()).into_response(),
        None => (StatusCode::NOT_FOUND, "The console has no such file").into_response(),
    }
}
