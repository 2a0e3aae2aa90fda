//! `/api/v1/overview`. Its figures are the whole gateway's, and name no one.

use axum::http::Uri;
use axum::response::Response;
use serde_json::json as object;

use super::{Actor, Result, json, parameters};
use crate::monitor::{SAMPLE_INTERVAL, timestamp};

pub async fn show(Actor { gateway, .. }: Actor, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    Ok(json(&object!({
        "gateway": {
            "address": gateway.address,
            "version": env!("CARGO_PKG_VERSION"),
            "started": timestamp(gateway.monitor.started),
            "draining": gateway.drain.has_begun(),
        },
        "sessions": gateway.sessions.all().len(),
        "engines": gateway.pool.members().len(),
        "memory_limit_bytes": gateway.pool.desk.limits.memory,
        "interval_ms": SAMPLE_INTERVAL.as_millis() as u64,
        "samples": gateway.monitor.samples(),
    })))
}
