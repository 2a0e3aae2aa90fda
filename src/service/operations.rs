//! The calls that start an operation, and those that name one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skep_idl::tcli::*;
use skep_idl::{encode, result_format};

use super::sessions::settings;
use super::{done, only};
use crate::error::Result;
use crate::gateway::Gateway;
use crate::operation::Request;
use crate::session::{Caller, Session};

impl Gateway {
    pub(super) async fn execute(
        self: &Arc<Self>,
        caller: &Caller,
        decoded: TExecuteStatementReq,
        payload: &Bytes,
    ) -> Result<Bytes> {
        let TExecuteStatementReq { session_handle, statement, conf_overlay, run_async, query_timeout } = decoded;
        let mut overlay = conf_overlay.unwrap_or_default();
        let named = self.take_proxy_users(&mut overlay);
        let timeout = query_timeout.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds as u64));
        let request =
            Request::statement(&statement, payload.clone(), settings(overlay), timeout).with_choice_of_format();
        drop(statement);
        let session = self.session(caller, session_handle.as_ref(), &named).await?;
        self.run(caller, session, request, run_async == Some(true)).await
    }

    /// A metadata call. These are always synchronous.
    pub(super) async fn browse(
        self: &Arc<Self>,
        caller: &Caller,
        session: Option<TSessionHandle>,
        request: Request,
    ) -> Result<Bytes> {
        self.run(caller, self.session(caller, session.as_ref(), &[]).await?, request, false).await
    }

    /// An asynchronous statement reports every failure through its state, syntax included: dbt-hive dies on any other.
    async fn run(
        self: &Arc<Self>,
        caller: &Caller,
        session: Arc<Session>,
        request: Request,
        is_async: bool,
    ) -> Result<Bytes> {
        let operation = self.start_operation(caller, session, request).await?;
        if !is_async {
            operation.outcome().await.inspect_err(|_| self.close_operation(operation.id))?;
            operation.note_told();
        }
        // The replies to all of these calls have one shape.
        Ok(encode(&TExecuteStatementResp::new(TStatus::success(), operation.handle())))
    }

    pub(super) async fn get_status(&self, caller: &Caller, request: TGetOperationStatusReq) -> Result<Bytes> {
        let operation = self.operation(caller, &request.operation_handle)?;
        Ok(encode(&operation.status(request.get_progress_update == Some(true)).await))
    }

    pub(super) async fn get_schema(&self, caller: &Caller, request: TGetResultSetMetadataReq) -> Result<Bytes> {
        let operation = self.operation(caller, &request.operation_handle)?;
        let schema = operation.schema().await?;
        Ok(encode(&TGetResultSetMetadataResp::new(result_format::announce(operation.format().as_ref()), schema)))
    }

    pub(super) async fn fetch(&self, caller: &Caller, request: TFetchResultsReq) -> Result<Bytes> {
        self.operation(caller, &request.operation_handle)?.fetch(request).await
    }

    /// Succeeds when it is repeated or late, as CloseOperation does.
    pub(super) async fn cancel(&self, caller: &Caller, request: TCancelOperationReq) -> Result<Bytes> {
        if let Ok(operation) = self.operation(caller, &request.operation_handle) {
            operation.cancel().await;
        }
        done()
    }

    pub(super) fn finish_with(&self, caller: &Caller, request: TCloseOperationReq) -> Bytes {
        if let Ok(operation) = self.operation(caller, &request.operation_handle) {
            self.close_operation(operation.id);
        }
        only(TStatus::success())
    }

    /// This reply has no status. A blank id means none.
    pub(super) fn get_query_id(&self, caller: &Caller, request: TGetQueryIdReq) -> Bytes {
        let id = self.operation(caller, &request.operation_handle).map(|operation| operation.id.to_string());
        encode(&TGetQueryIdResp::new(id.unwrap_or_default()))
    }
}
