//! Sessions, engines, resource groups and gateways. These routes do what SHOW and KILL do, with the same code.

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use skep_idl::Cell;

use super::running::Context;
use super::status::time;
use super::{Actor, Refusal, Result, Segments, json, parameters, parse, receive};
use crate::command::Inspection;
use crate::error::Error;
use crate::inspect::Listing;
use crate::rows::text;

pub async fn sessions(actor: Actor, uri: Uri) -> Result<Response> {
    show(&actor, &uri, Inspection::ShowSessions, "sessions").await
}

pub async fn engines(actor: Actor, uri: Uri) -> Result<Response> {
    show(&actor, &uri, Inspection::ShowEngines, "engines").await
}

pub async fn resource_groups(actor: Actor, uri: Uri) -> Result<Response> {
    show(&actor, &uri, Inspection::ShowUsage, "resource_groups").await
}

pub async fn open_session(actor: Actor, uri: Uri, body: Body) -> Result<Response> {
    let ([], config) = (parameters(&uri, [])?, &actor.gateway.config);
    let body = receive(body, config.max_message_size.as_u64() as usize, config.stall_timeout).await?;
    let context = if body.is_empty() { Context::default() } else { parse(&body).map_err(Refusal::invalid)? };
    let opener = actor.clone();
    // In a task of its own, so that a client that hangs up leaves no session half open.
    let opening = tokio::spawn(async move {
        let session = opener.open_session(opener.gateway.sessions.new_public_id(), context).await?;
        opener.gateway.record_session(&session).await.map(|()| session).map_err(Refusal::from)
    });
    let session = opening.await??;
    let location = format!("{}/{}", uri.path(), session.id);
    let described = objects(actor.gateway.list_sessions(&actor.rights, vec![session])).next();
    Ok((StatusCode::CREATED, [(LOCATION, location)], json(&described)).into_response())
}

pub async fn session(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<Response> {
    let [] = parameters(&uri, [])?;
    let session = match id.parse().ok().and_then(|id| actor.gateway.sessions.get(id)) {
        Some(session) => session,
        None => actor.session(&id).await?,
    };
    let described = objects(actor.gateway.list_sessions(&actor.rights, vec![session])).next();
    Ok(json(&described.ok_or_else(|| Refusal::no_session(&id))?))
}

pub async fn kill_session(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<StatusCode> {
    // It may have been opened on another gateway. If it is nowhere, KILL says so.
    if id.parse().is_ok_and(|id| actor.gateway.sessions.get(id).is_none()) {
        let _ = actor.session(&id).await;
    }
    kill(actor, &uri, "session", id).await
}

pub async fn kill_engine(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<StatusCode> {
    kill(actor, &uri, "engine", id).await
}

pub async fn kill_query(actor: Actor, Segments(id): Segments<String>, uri: Uri) -> Result<StatusCode> {
    kill(actor, &uri, "query", id).await
}

pub async fn drain(actor: Actor, uri: Uri) -> Result<StatusCode> {
    let [] = parameters(&uri, [])?;
    actor.gateway.drain_for(&actor.caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn gateways(actor: Actor, uri: Uri) -> Result<Response> {
    let ([], has_zookeeper) = (parameters(&uri, [])?, actor.gateway.config.zookeeper_hosts.is_some());
    let found = if has_zookeeper { actor.gateway.directory.list().await } else { Ok(Vec::new()) };
    let gateways = found.map_err(Error::Unavailable)?.into_iter().map(|(node, is_this)| {
        let (version, registered) = (node.version(), time(node.created));
        json!({ "address": node.address, "is_this": is_this, "version": version, "registered": registered })
    });
    Ok(json(&json!({ "zookeeper": has_zookeeper, "gateways": Vec::from_iter(gateways) })))
}

async fn show(actor: &Actor, uri: &Uri, inspection: Inspection, key: &str) -> Result<Response> {
    let [] = parameters(uri, [])?;
    let listing = actor.gateway.inspect_with(&actor.rights, &inspection).await?;
    Ok(json(&json!({ key: Vec::from_iter(listing.into_iter().flat_map(objects)) })))
}

async fn kill(actor: Actor, uri: &Uri, what: &str, id: String) -> Result<StatusCode> {
    let ([], kill) = (parameters(uri, [])?, Inspection::Kill(vec![what.into(), format!("{id:.100}")]));
    let killed = actor.change(
        String::new(),
        |_| None,
        |actor| async move {
            match actor.gateway.inspect_with(&actor.rights, &kill).await {
                Ok(_) => Ok(StatusCode::NO_CONTENT),
                Err(Error::Invalid(missing)) => Err(Refusal::new(StatusCode::NOT_FOUND, missing)),
                Err(error) => Err(error.into()),
            }
        },
    );
    killed.await
}

fn objects(Listing { columns, rows }: Listing) -> impl Iterator<Item = Value> {
    let value = |cell: &Cell| if let Cell::Integer(number) = cell { json!(number) } else { json!(text(cell)) };
    rows.into_iter().map(move |row| columns.iter().zip(&row).map(|((name, _), cell)| (*name, value(cell))).collect())
}
