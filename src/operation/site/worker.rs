//! An operation on a worker, over the link. Each reply brings a report, and a page passes through undecoded.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use skep_idl::link::{Context, Report};
use skep_idl::tcli::*;
use skep_idl::{Message, decode, encode};

use super::{Placement, Site};
use crate::command::Command;
use crate::error::Result;
use crate::operation::Operation;
use crate::pool::{Engine, Lease};
use crate::secrets::{MASK, is_secret};

struct OnWorker {
    engine: Arc<Engine>,
    handle: TOperationHandle,
    is_forgotten: bool,
}

pub async fn place(operation: &Operation, lease: Lease) -> Result<(Placement, Report)> {
    let (request, terms) = (&operation.request, &operation.session.terms);
    let mut session = operation.session_state.clone();
    // With a variable in it, it may yet turn out to be any statement, and must be the one that is audited.
    if matches!(request.command, Command::ShowSettings { .. }) && !operation.text().contains("${") {
        session
            .settings
            .iter_mut()
            .filter(|(key, value)| is_secret(key, value))
            .for_each(|(_, value)| *value = MASK.into());
    }
    let arrow = operation.wanted_format.clone().unwrap_or_default();
    operation.known.send_modify(|known| known.format.clone_from(&arrow));
    let context = Context {
        operation_id: operation.id.as_bytes().to_vec(),
        user: terms.owner.user.0.clone(),
        protocol: terms.protocol,
        session,
        fetch_size: terms.fetch_size,
        timeout_millis: operation.time_left().map(|left| left.as_millis().try_into().unwrap_or(i64::MAX)),
        temporary_folder: operation.gateway.temporary_folder(&operation.session).display().to_string(),
        proxy: operation.proxy.clone(),
        address: Some(operation.peer.to_string()),
        arrow,
    };
    let mut site =
        OnWorker { engine: Arc::clone(&lease), handle: TOperationHandle::on_link(operation.id), is_forgotten: false };
    let (_, report) =
        site.ask(Message::call(request.method.name(), request.payload.clone(), Some(encode(&context)))).await?;
    site.is_forgotten = report.is_last();
    Ok((Placement { site: Arc::new(site), lease: Some(lease) }, report))
}

impl OnWorker {
    async fn ask(&self, call: Message) -> Result<(Bytes, Report)> {
        let reply = self.engine.call_worker(&call).await?;
        match &reply.link {
            Some(report) => Ok((reply.payload, decode(report)?)),
            None => Err(decode::<TCloseOperationResp>(&reply.payload)?.status.into()),
        }
    }
}

#[async_trait]
impl Site for OnWorker {
    async fn poll(&self) -> Result<Report> {
        Ok(self.ask(Message::of(&TGetOperationStatusReq::new(self.handle.clone(), None))).await?.1)
    }

    async fn cancel(&self) -> Result<Report> {
        Ok(self.ask(Message::of(&TCancelOperationReq::new(self.handle.clone()))).await?.1)
    }

    async fn fetch(&self, request: TFetchResultsReq) -> Result<(Bytes, Report)> {
        self.ask(Message::of(&TFetchResultsReq { operation_handle: self.handle.clone(), ..request })).await
    }

    fn is_forgotten(&self) -> bool {
        self.is_forgotten
    }

    async fn close(&self) {
        let _ = self.engine.call_worker(&Message::of(&TCloseOperationReq::new(self.handle.clone()))).await;
    }
}
