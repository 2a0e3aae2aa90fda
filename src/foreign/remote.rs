//! One session on another HiveServer2, and the connections that carry its calls.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use skep_idl::tcli::*;
use skep_idl::{Cell, Message, PROXY_USER_KEY, Request, decode};
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::pool::until_unhealthy;
use crate::session::User;
use crate::target::{Connection, Endpoint, Opened, Target};

const MAX_IDLE_CONNECTIONS: usize = 2;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it closes the session.
pub struct Remote {
    pub handle: TSessionHandle,
    endpoint: Endpoint,
    /// How long the server may take to accept a login before it counts as stuck.
    patience: Duration,
    /// Hive and Spark end a session with the connection that opened it, so that one carries no call that may be cut
    /// short.
    opener: Mutex<Option<Connection>>,
    idle: Mutex<Vec<Connection>>,
}

impl Remote {
    /// Logs in as `user`, or as the target's own account, which then acts for `user`.
    pub async fn open(target: &Target, user: &User, protocol: TProtocolVersion, patience: Duration) -> Result<Self> {
        let mut target = target.clone();
        if target.user.is_some() {
            target.configuration.insert(PROXY_USER_KEY.into(), user.0.clone());
        }
        let opened = target.open(target.user.as_ref().unwrap_or(&user.0), protocol).await.map_err(unreachable)?;
        let Opened { endpoint, connection, session, protocol: agreed, .. } = opened;
        let remote =
            Self { handle: session, endpoint, patience, opener: Mutex::new(Some(connection)), idle: Mutex::default() };
        if agreed < protocol.min(TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6) {
            return Err(Error::Unsupported("An engine that has no columnar results".into()));
        }
        Ok(remote)
    }

    /// Whether the server still has the session.
    pub async fn is_alive(&self) -> bool {
        let Some(mut opener) = self.opener.lock().take() else { return false };
        let request = TGetInfoReq::new(self.handle.clone(), TGetInfoType::CLI_SERVER_NAME);
        let Ok(Ok(reply)) = timeout(self.patience, opener.call(&request)).await else { return false };
        *self.opener.lock() = Some(opener);
        reply.status.is_success()
    }

    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Reply> {
        decode(&self.exchange(&Message::of(request)).await?).map_err(lost)
    }

    /// Never sent twice, since a statement may have taken effect.
    pub async fn exchange(&self, call: &Message) -> Result<Bytes> {
        let idle = self.idle.lock().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.endpoint.connect().await.map_err(unreachable)?,
        };
        let reply = tokio::select! {
            reply = connection.exchange(call) => reply.map_err(lost)?,
            () = until_unhealthy(self.patience, || self.endpoint.until_accepting()) => {
                return Err(lost("it stopped answering; see worker.health_timeout"));
            }
        };
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(reply.payload)
    }

    /// Runs a short statement of the gateway's own, and returns the texts in its first row.
    pub async fn run(&self, sql: String) -> Result<Vec<String>> {
        let reply = self.call(&TExecuteStatementReq::new(self.handle.clone(), sql, None, false, None)).await?;
        reply.status.into_result()?;
        let Some(operation) = reply.operation_handle else { return Ok(Vec::new()) };
        let row = self.first_row(&operation).await;
        self.call(&TCloseOperationReq::new(operation)).await?;
        row
    }

    /// The texts in the first row of an operation that has not been read yet.
    pub async fn first_row(&self, operation: &TOperationHandle) -> Result<Vec<String>> {
        if !operation.has_result_set {
            return Ok(Vec::new());
        }
        let page = self.call(&TFetchResultsReq::new(operation.clone(), TFetchOrientation::FETCH_NEXT, 1, None)).await?;
        page.status.into_result()?;
        let row = page.results.into_iter().flat_map(TRowSet::into_cells).next().unwrap_or_default();
        Ok(row.into_iter().filter_map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None }).collect())
    }

    /// Spark answers with a key and a value, and Hive with `key=value`.
    pub async fn setting(&self, key: &str) -> Result<String> {
        match &self.run(format!("SET {key}")).await?[..] {
            [_, value] => Ok(value.clone()),
            [line] if line.contains('=') => Ok(line.split_once('=').unwrap_or_default().1.to_owned()),
            other => Err(Error::Foreign(format!("The engine did not give the value of {key}, but {other:?}"))),
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let Some(mut opener) = self.opener.get_mut().take() {
            let request = TCloseSessionReq::new(self.handle.clone());
            tokio::spawn(async move { timeout(CLOSE_TIMEOUT, opener.call(&request)).await.is_ok() });
        }
    }
}

/// Hue takes "could not connect" for the end of its own session, so these texts avoid it.
fn unreachable(error: crate::target::Error) -> Error {
    Error::Foreign(format!("The engine is unavailable: {error}"))
}

fn lost(error: impl Display) -> Error {
    Error::Foreign(format!(
        "The connection to the engine was lost ({error}). \
         The statement may have taken effect; check before you repeat it"
    ))
}
