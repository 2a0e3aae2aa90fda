//! An operation on Spark or another HiveServer2, over plain TCLIService. It is never run a second time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use skep_idl::link::{Report, SessionState};
use skep_idl::tcli::*;
use skep_idl::{Cell, LOG_FETCH_TYPE, Message, Method, decode, encode, in_session, result_format};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Placement, Site, cancelled, timed_out};
use crate::command::Command;
use crate::error::{Error, Result};
use crate::foreign::{Attachment, Remote};
use crate::gateway::Gateway;
use crate::operation::Operation;
use crate::pool::{Choice, Door, Lease};
use crate::secrets::{Secrets, after_set, shown};
use crate::session::Session;

/// For a server that answers status calls at once.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);
/// Spark misses a cancel that comes while it submits the statement's job, but cancels again when the operation is
/// closed.
const CLOSE_DELAY: Duration = Duration::from_secs(2);
const MAX_PAGE_ROWS: i64 = 100_000;

struct OnForeign {
    attachment: Arc<Attachment>,
    handle: TOperationHandle,
    command: Command,
    before: SessionState,
    /// The value in a SET, for an engine that will not repeat it.
    assigned: Option<String>,
    /// The engine's log may quote the statement.
    secrets: Secrets,
    protocol: TProtocolVersion,
    has_timeout: bool,
    claim: Mutex<Option<Claim>>,
    /// Whether the gateway has read a row that the client has not.
    must_rewind: AtomicBool,
    /// As Kyuubi does if it is set up so. The gateway cannot read such pages.
    sends_arrow: AtomicBool,
    /// Made once, since making it runs statements.
    finished: OnceCell<Report>,
}

/// The note that a session has temporary objects. It is made ahead of their statement, whose outcome may never be read.
struct Claim {
    gateway: Arc<Gateway>,
    session: Arc<Session>,
    attachment: Arc<Attachment>,
}

impl Claim {
    async fn make(Operation { gateway, session, .. }: &Operation, attachment: &Arc<Attachment>) -> Result<Self> {
        attachment.note_temporary_objects();
        gateway.sessions.change(session, &[]).await?;
        Ok(Self { gateway: Arc::clone(gateway), session: Arc::clone(session), attachment: Arc::clone(attachment) })
    }

    /// For a statement that is known to have made nothing.
    async fn withdraw(claim: Option<Self>) -> Result<()> {
        let Some(Self { gateway, session, attachment }) = claim else { return Ok(()) };
        attachment.withdraw_temporary_objects();
        gateway.sessions.change(&session, &[]).await
    }
}

pub async fn place(operation: &Operation, choice: &Choice) -> Result<(Placement, Report)> {
    let (session, command) = (&operation.session, &operation.request.command);
    operation.known.send_modify(|known| known.foreign_engine = Some(choice.kind.name().to_owned()));
    let (sql, settings) = (operation.expanded_text()?, &operation.session_state.settings);
    operation.gateway.admit_to(&choice.kind, &session.terms.owner.user, &sql, settings).await?;
    let _turn = match session.attachments.turn.try_lock() {
        Ok(turn) => turn,
        Err(_) => {
            operation.presume_rows();
            operation.wait_for(session.attachments.turn.lock()).await?
        }
    };
    let (attachment, mut lease) = attach(operation, choice).await?;
    let queue = || {
        operation.log("Queued behind this user's other statements (worker.max_running_statements)".into());
        operation.presume_rows();
    };
    operation.wait_for(lease.admit(queue)).await?;

    let sent = operation.wait_for(unless_gone(&attachment, attachment.send(&operation.session_state))).await?;
    // These are how a user mends a database or a setting that the engine refuses.
    if !matches!(command, Command::Use | Command::Set { .. } | Command::Reset { .. }) {
        sent?;
    }
    let mut claim = None;
    if *command == Command::MakeTemporary {
        claim = Some(Claim::make(operation, &attachment).await?);
    }
    // A statement that was cancelled meanwhile must not begin.
    if let Err(error) = operation.wait_for(async {}).await {
        return Claim::withdraw(claim).await.and(Err(error));
    }

    attachment.doubt(command);
    let call = call(operation, &attachment.remote)?;
    // The replies to all of these calls have one shape.
    let reply: TExecuteStatementResp = decode(&unless_gone(&attachment, attachment.remote.exchange(&call)).await?)?;
    if let Err(status) = reply.status.into_result() {
        return Claim::withdraw(claim).await.and(Err(status.into()));
    }
    let handle = reply.operation_handle.ok_or_else(|| Error::Foreign("The engine started no operation".into()))?;
    let report = Report::bare(TOperationState::RUNNING_STATE, handle.has_result_set);
    let site = OnForeign {
        attachment,
        handle,
        command: command.clone(),
        before: operation.session_state.clone(),
        assigned: after_set(&sql)
            .and_then(|rest| Some(rest.split_once('=')?.1.trim_end_matches(';').trim().to_owned())),
        secrets: operation.masked().secrets.clone(),
        protocol: session.terms.protocol,
        has_timeout: operation.request.timeout.is_some(),
        claim: Mutex::new(claim),
        must_rewind: AtomicBool::new(false),
        sends_arrow: AtomicBool::new(false),
        finished: OnceCell::new(),
    };
    Ok((Placement { site: Arc::new(site), lease: Some(lease) }, report))
}

/// The session's attachment for `choice`, made again if the engine has lost it and nothing went with it.
async fn attach(operation: &Operation, choice: &Choice) -> Result<(Arc<Attachment>, Lease)> {
    let Operation { gateway, session, .. } = operation;
    if let Some(attachment) = session.attachments.find(choice) {
        let must_stay = attachment.holds_temporary_objects();
        if let Some(lease) = gateway.pool.lease_again(&attachment.engine, must_stay)
            && attachment.remote.is_alive().await
        {
            return Ok((attachment, lease));
        }
        if must_stay {
            // This operation stays open to carry the message.
            session.forget(operation.id);
            gateway.close_session(session).await?;
            return Err(Error::LostSession(format!("the engine {} that held them has ended", choice.kind.name())));
        }
    }
    let log = |line| operation.log(line);
    let lease = operation.wait_for(gateway.pool.lease(choice, &log)).await??;
    let Door::Foreign { target, .. } = &lease.door else {
        return Err(Error::Unsupported("Attaching to a worker".into()));
    };
    let opening =
        Remote::open(target, &session.terms.owner.user, session.terms.protocol, gateway.config.health_timeout);
    let remote = operation.wait_for(opening).await??;
    Ok((session.attachments.add(choice, &lease, remote), lease))
}

/// The client's call, for the engine's session. A statement's own settings have gone ahead with the session's.
fn call(operation: &Operation, remote: &Remote) -> Result<Message> {
    let request = &operation.request;
    if request.method != Method::ExecuteStatement {
        return Ok(Message::call(request.method.name(), in_session(&request.payload, &remote.handle)?, None));
    }
    let statement = decode::<TExecuteStatementReq>(&request.payload)?.statement;
    let seconds = operation.time_left().map(|left| left.as_secs_f64().ceil().clamp(1.0, i32::MAX.into()) as i64);
    Ok(Message::of(&TExecuteStatementReq::new(remote.handle.clone(), statement, None, true, seconds)))
}

impl OnForeign {
    async fn report(&self) -> Result<Report> {
        let status = self.attachment.remote.call(&TGetOperationStatusReq::new(self.handle.clone(), None)).await?;
        status.status.clone().into_result()?;
        let has_rows = self.handle.has_result_set || status.has_result_set == Some(true);
        let stopped = |state, failure| Report { failure: Some(failure), ..Report::bare(state, has_rows) };
        let report = match status.operation_state.unwrap_or(TOperationState::UKNOWN_STATE) {
            state if !state.is_terminal() => Report::bare(TOperationState::RUNNING_STATE, has_rows),
            TOperationState::FINISHED_STATE => {
                self.finished.get_or_try_init(|| self.finish(has_rows, status.num_modified_rows)).await?.clone()
            }
            state @ TOperationState::CANCELED_STATE => stopped(state, cancelled()),
            // Hue and impyla do not know this state, and set no timeout. The engine may have one of its own.
            state @ TOperationState::TIMEDOUT_STATE if self.has_timeout => stopped(state, timed_out()),
            TOperationState::TIMEDOUT_STATE => stopped(TOperationState::ERROR_STATE, timed_out()),
            _ => {
                let claim = self.claim.lock().take();
                Claim::withdraw(claim).await?;
                let text = status.error_message.unwrap_or_else(|| "The engine ended the statement".into());
                let failure = TStatus::error(
                    status.sql_state.as_deref().unwrap_or("HY000"),
                    status.error_code.unwrap_or(0),
                    text,
                );
                stopped(TOperationState::ERROR_STATE, failure)
            }
        };
        Ok(Report { log: self.log().await, ..report })
    }

    async fn finish(&self, has_rows: bool, modified_rows: Option<i64>) -> Result<Report> {
        let mut report = Report { modified_rows, ..Report::bare(TOperationState::FINISHED_STATE, has_rows) };
        if has_rows {
            let reply = self.attachment.remote.call(&TGetResultSetMetadataReq::new(self.handle.clone())).await?;
            self.sends_arrow.store(result_format::announced(&reply.status).is_some(), SeqCst);
            reply.status.into_result()?;
            report.schema = reply.schema;
        }
        let mut row = Vec::new();
        if has_rows && matches!(self.command, Command::Set { .. }) {
            self.must_rewind.store(true, SeqCst);
            row = self.attachment.remote.first_row(&self.handle).await?;
        }
        report.changes = self.attachment.changes(&self.command, &row, self.assigned.as_deref(), &self.before).await?;
        Ok(report)
    }

    /// A server may keep no log.
    async fn log(&self) -> Vec<String> {
        let request = TFetchResultsReq::new(self.handle.clone(), TFetchOrientation::FETCH_NEXT, 1000, LOG_FETCH_TYPE);
        let page = self.attachment.remote.call(&request).await.ok().and_then(|reply| reply.results);
        let cells = page.into_iter().flat_map(TRowSet::into_cells).flatten();
        cells
            .filter_map(|cell| if let Cell::Text(line) = cell { Some(self.secrets.scrub(&line)) } else { None })
            .collect()
    }
}

/// Spark gives a setting's key and value as two columns, and Hive as `key=value`.
fn without_secrets(page: TRowSet, protocol: TProtocolVersion) -> TRowSet {
    let mut rows = page.clone().into_cells();
    if !rows.iter().flatten().all(|cell| matches!(cell, Cell::Text(_) | Cell::Null)) {
        return page;
    }
    for row in &mut rows {
        match &mut row[..] {
            [Cell::Text(key), Cell::Text(value), ..] => *value = shown(key, value).to_owned(),
            [Cell::Text(line)] if let Some((key, value)) = line.split_once('=') => {
                *line = format!("{key}={}", shown(key, value))
            }
            _ => {}
        }
    }
    let types = vec![TTypeId::STRING_TYPE; rows.first().map_or(0, Vec::len)];
    TRowSet::from_cells(&types, &rows, page.start_row_offset as usize, protocol)
}

/// Also ends a call to an endpoint that KILL ENGINE has let go of.
async fn unless_gone<T>(attachment: &Attachment, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        error = attachment.engine.gone() => Err(error),
    }
}

#[async_trait]
impl Site for OnForeign {
    async fn poll(&self) -> Result<Report> {
        let next = Instant::now() + POLL_INTERVAL;
        let report = unless_gone(&self.attachment, self.report()).await?;
        if !report.ended {
            sleep_until(next).await;
        }
        Ok(report)
    }

    async fn cancel(&self) -> Result<Report> {
        let cancel = async {
            self.attachment.remote.call(&TCancelOperationReq::new(self.handle.clone())).await?;
            self.report().await
        };
        timeout(CANCEL_TIMEOUT, cancel).await.unwrap_or_else(|_| Err(cancelled().into()))
    }

    /// The page is decoded, to learn whether it is the last: Hive and Spark say `hasMoreRows = false` on every one.
    async fn fetch(&self, request: TFetchResultsReq) -> Result<(Bytes, Report)> {
        let finished = self.finished.get().cloned().ok_or(Error::InvalidOperation)?;
        if self.sends_arrow.load(SeqCst) {
            let key = result_format::FORMAT;
            return Err(Error::Foreign(format!("The engine sends its results as Arrow. Its URL needs ?{key}=thrift")));
        }
        let max_rows = if request.max_rows > 0 { request.max_rows.min(MAX_PAGE_ROWS) } else { MAX_PAGE_ROWS };
        let must_rewind = self.must_rewind.swap(false, SeqCst);
        let orientation = if must_rewind { TFetchOrientation::FETCH_FIRST } else { request.orientation };
        let request = TFetchResultsReq { operation_handle: self.handle.clone(), orientation, max_rows, ..request };
        let reply = unless_gone(&self.attachment, self.attachment.remote.call(&request)).await?;
        reply.status.into_result()?;
        let is_end = reply.results.as_ref().is_none_or(TRowSet::is_empty);
        let shows_settings = !is_end && matches!(self.command, Command::Set { .. } | Command::ShowSettings { .. });
        let rows = reply.results.map(|rows| if shows_settings { without_secrets(rows, self.protocol) } else { rows });
        let page = encode(&TFetchResultsResp::new(TStatus::success(), !is_end, rows));
        Ok((page, Report { all_fetched: is_end, ..finished }))
    }

    async fn close(&self) {
        if !self.finished.initialized() {
            let request = TCancelOperationReq::new(self.handle.clone());
            let _ = timeout(CANCEL_TIMEOUT, self.attachment.remote.call(&request)).await;
            sleep(CLOSE_DELAY).await;
        }
        let request = TCloseOperationReq::new(self.handle.clone());
        let _ = timeout(CANCEL_TIMEOUT, self.attachment.remote.call(&request)).await;
    }
}
