//! The client's session, and the calls that run one statement.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use skep_idl::Cell;
use skep_idl::result_format::{FORMAT, OFFER, announced};
use skep_idl::tcli::*;
use tokio::signal::unix::{SignalKind, signal};

use super::output::Printer;
use super::pages::{PREFERRED_FORMAT, Pages};
use crate::cli::Result;
use crate::cli::access::{ask_password, with_advice};
use crate::target::{self, Endpoint, Opened, Target};

const PAGE_ROWS: i64 = 10_000;

pub struct Connection {
    endpoint: Endpoint,
    client: target::Connection,
    session: TSessionHandle,
    /// Asks for a format with each statement. As a setting of the session's, SET would list it and RESET remove it.
    overlay: Option<BTreeMap<String, String>>,
}

impl Connection {
    pub async fn open(mut target: Target, user: &str) -> Result<Self> {
        const PROTOCOL: TProtocolVersion = TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V11;
        let mut opened = target.open(user, PROTOCOL).await;
        let wants_password = |error: &target::Error| error.is_wrong_password() && target.password.is_none();
        if opened.as_ref().is_err_and(wants_password) && io::stdin().is_terminal() {
            target.password = Some(ask_password(user)?);
            opened = target.open(user, PROTOCOL).await;
        }
        match opened {
            Ok(Opened { endpoint, connection, session, configuration, .. }) => {
                let overlay =
                    configuration.contains_key(OFFER.0).then(|| [(FORMAT.into(), PREFERRED_FORMAT.into())].into());
                Ok(Self { endpoint, client: connection, session, overlay })
            }
            Err(target::Error::Refused(status)) => Err(message(status.error_message, status.sql_state).into()),
            Err(error) if error.is_wrong_password() => Err(with_advice(error, &target).into()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn close(&mut self) {
        let _ = self.client.call(&TCloseSessionReq::new(self.session.clone())).await;
    }

    /// Returns the number of rows printed or written, if the statement has one.
    pub async fn run(&mut self, sql: &str, printer: &mut Printer<impl Write>) -> Result<Option<usize>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let request = TExecuteStatementReq::new(self.session.clone(), sql.into(), self.overlay.clone(), true, None);
        let reply = self.client.call(&request).await?;
        check(reply.status)?;
        let operation = reply.operation_handle.ok_or("the server returned no operation")?;
        let outcome = tokio::select! {
            outcome = self.read(&operation, printer) => outcome,
            _ = interrupt.recv() => self.cancel(&operation).await,
        };
        // A server that keeps no log is no reason to fail.
        let _ = self.print_warnings(&operation).await;
        let _ = self.client.call(&TCloseOperationReq::new(operation)).await;
        outcome
    }

    /// Such as that values were read as NULL.
    async fn print_warnings(&mut self, operation: &TOperationHandle) -> Result<()> {
        const LOG: i16 = 1;
        let fetch = TFetchResultsReq::new(operation.clone(), TFetchOrientation::FETCH_NEXT, PAGE_ROWS, LOG);
        for cell in self.client.call(&fetch).await?.results.into_iter().flat_map(TRowSet::into_cells).flatten() {
            if let Cell::Text(line) = cell
                && let Some(start) = line.find("Warning: ")
            {
                eprintln!("{}", super::output::printable(&line[start..]));
            }
        }
        Ok(())
    }

    async fn read(&mut self, operation: &TOperationHandle, printer: &mut Printer<impl Write>) -> Result<Option<usize>> {
        let status = self.wait(operation).await?;
        if !operation.has_result_set {
            return Ok(status.num_modified_rows.and_then(|rows| rows.try_into().ok()));
        }
        let metadata = self.client.call(&TGetResultSetMetadataReq::new(operation.clone())).await?;
        let format = announced(&metadata.status);
        check(metadata.status)?;
        let schema = metadata.schema.ok_or("the server returned no schema")?;
        let pages = Pages::new(&schema, format)?;
        printer.begin(schema)?;
        let fetch = TFetchResultsReq::new(operation.clone(), TFetchOrientation::FETCH_NEXT, PAGE_ROWS, None);
        loop {
            let page = self.client.call(&fetch).await?;
            check(page.status)?;
            let rows = page.results.map(|page| pages.read(page)).transpose()?.unwrap_or_default();
            if rows.is_empty() {
                return Ok(Some(printer.end()?));
            }
            printer.rows(rows)?;
        }
    }

    async fn wait(&mut self, operation: &TOperationHandle) -> Result<TGetOperationStatusResp> {
        loop {
            let reply = self.client.call(&TGetOperationStatusReq::new(operation.clone(), None)).await?;
            check(reply.status.clone())?;
            match reply.operation_state {
                Some(TOperationState::FINISHED_STATE) => return Ok(reply),
                Some(state) if !state.is_terminal() => {}
                _ => return Err(message(reply.error_message, reply.sql_state).into()),
            }
        }
    }

    async fn cancel(&mut self, operation: &TOperationHandle) -> Result<Option<usize>> {
        // The interrupted call's reply is still to come on the old socket.
        self.client = self.endpoint.connect().await?;
        self.client.call(&TCancelOperationReq::new(operation.clone())).await?;
        self.wait(operation).await?;
        Err(if operation.has_result_set { "Query was cancelled" } else { "The statement had already taken effect" }
            .into())
    }
}

fn check(status: TStatus) -> Result<()> {
    if status.is_success() { Ok(()) } else { Err(message(status.error_message, status.sql_state).into()) }
}

fn message(text: Option<String>, sql_state: Option<String>) -> String {
    let sql_state = sql_state.map(|state| format!(" (state={state})")).unwrap_or_default();
    super::output::printable(text.as_deref().unwrap_or("the statement did not finish")) + &sql_state
}
