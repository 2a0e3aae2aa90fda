//! TCLIService as the gateway calls it. Each reply carries a report on its operation; see `link.thrift`.

use std::io;
use std::os::unix::process::parent_id;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use skep_idl::link::{Context, Report};
use skep_idl::tcli::*;
use skep_idl::{Message, Method, decode, encode, read_frame};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use uuid::Uuid;

use crate::MAX_ACTIVE_OPERATIONS;
use crate::engine::Engine;
use crate::operation::{Event, Operation, QUICK};
use crate::run::Run;
use crate::threads::Threads;

/// How often the gateway hears of an operation that is still running.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

struct Link {
    engine: Arc<Engine>,
    operations: DashMap<Vec<u8>, Arc<Operation>>,
    places: Arc<Semaphore>,
    threads: Arc<Threads>,
}

pub async fn serve(listener: UnixListener, engine: Arc<Engine>) -> io::Result<()> {
    let link = Arc::new(Link {
        engine,
        operations: DashMap::new(),
        places: Arc::new(Semaphore::new(MAX_ACTIVE_OPERATIONS)),
        threads: Arc::default(),
    });
    loop {
        let (stream, _) = listener.accept().await?;
        if stream.peer_cred().is_ok_and(|peer| peer.pid() == Some(parent_id() as i32)) {
            let link = Arc::clone(&link);
            tokio::spawn(async move {
                match link.converse(stream).await {
                    Ok(()) | Err(skep_idl::Error::Io(_)) => {}
                    Err(error) => tracing::error!("The gateway broke the link's protocol: {error}"),
                }
            });
        }
    }
}

impl Link {
    async fn converse(&self, stream: UnixStream) -> skep_idl::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let call = Message::parse(read_frame(&mut stream, i32::MAX as usize).await?)?;
            let (payload, report) = self.answer(&call).await?;
            stream.write_all(&call.reply(payload, report.as_ref().map(encode)).to_frame().with_length()).await?;
        }
    }

    async fn answer(&self, call: &Message) -> skep_idl::Result<(Bytes, Option<Report>)> {
        // Every reply of TCLIService starts with its status. All else that the gateway needs is in the report.
        let bare = |status| encode(&TCloseOperationResp { status });
        let method = Method::from_name(&call.name).ok_or_else(|| skep_idl::Error::Malformed(call.name.clone()))?;
        if let Some(context) = &call.link {
            let context: Context = decode(context)?;
            let id = context.operation_id.clone();
            let report = self.start(method, call.payload.clone(), context).await.report();
            if report.is_last() {
                self.operations.remove(&id);
            }
            return Ok((bare(TStatus::success()), Some(report)));
        }

        // Every other request starts with its operation's handle.
        let id = decode::<TCloseOperationReq>(&call.payload)?.operation_handle.operation_id.guid;
        let Some(operation) = self.operations.get(&id).map(|operation| Arc::clone(&operation)) else {
            return Ok((bare(TStatus::error("HY000", 0, "Invalid OperationHandle".into())), None));
        };
        match method {
            Method::GetOperationStatus => {
                operation.set_polled();
                let _ = timeout(REPORT_INTERVAL, operation.until(|state| state.phase.for_client().is_terminal())).await;
            }
            Method::FetchResults => {
                let page = fetch(&operation, &decode(&call.payload)?).await.unwrap_or_else(bare);
                return Ok((page, Some(operation.report())));
            }
            Method::CancelOperation => drop(operation.apply(Event::Cancel)),
            Method::CloseOperation => {
                operation.apply(Event::Cancel);
                self.operations.remove(&id);
            }
            _ => return Err(skep_idl::Error::Malformed(format!("{} came with no context", call.name))),
        }
        Ok((bare(TStatus::success()), Some(operation.report())))
    }

    async fn start(&self, method: Method, request: Bytes, context: Context) -> Arc<Operation> {
        let id = Uuid::from_slice(&context.operation_id).unwrap_or_default();
        // At the highest level, so that it marks the lines of every level.
        let operation = Arc::new(Operation::new(tracing::error_span!("statement", query = %id)));
        self.operations.insert(context.operation_id.clone(), Arc::clone(&operation));
        let Ok(place) = Arc::clone(&self.places).try_acquire_owned() else {
            let text = format!("This user already has the limit of {MAX_ACTIVE_OPERATIONS} unfinished statements");
            operation.apply(Event::Fail(TStatus::error("53000", 0, text)));
            return operation;
        };

        if let Some(millis) = context.timeout_millis {
            let (limit, operation) = (Duration::from_millis(millis as u64), Arc::clone(&operation));
            tokio::spawn(async move {
                if timeout(limit, operation.until(|state| state.phase.has_ended())).await.is_err() {
                    operation.apply(Event::TimeOut(limit));
                }
            });
        }
        let run = Run { engine: Arc::clone(&self.engine), operation: Arc::clone(&operation), context, claim: None };
        let started = self.threads.run(Box::new(move || {
            run.to_end(method, &request);
            drop(place);
        }));
        if let Err(error) = started {
            operation.apply(Event::Fail(TStatus::error("53000", 0, format!("Cannot start a thread: {error}"))));
        }

        let settled = operation
            .until(|state| state.kind.is_some_and(|kind| kind.writes) || state.phase.for_client().is_terminal());
        if timeout(QUICK, settled).await.is_err() {
            // Clients must learn from this reply whether there will be rows.
            operation.until(|state| state.kind.is_some()).await;
        }
        operation
    }
}

async fn fetch(operation: &Operation, request: &TFetchResultsReq) -> Result<Bytes, TStatus> {
    let failure = || operation.state().phase.failure().cloned();
    let result = operation.state().result.clone();
    let result =
        result.ok_or_else(|| failure().unwrap_or(TStatus::error("24000", 0, "The statement has no rows".into())))?;
    if request.orientation == TFetchOrientation::FETCH_FIRST {
        result.spool.rewind().map_err(|error| error.to_status())?;
    }
    let max_rows = usize::try_from(request.max_rows).ok().filter(|rows| *rows > 0).unwrap_or(usize::MAX);
    let _ = operation.unless_stopped(result.spool.until_page(max_rows)).await;
    if result.spool.has_ended() {
        // It takes a moment more, and a client that has had the last row makes no call by which the gateway could learn.
        operation.until(|state| state.phase.has_ended()).await;
    }

    // The client was told that the first page is ready, so a later failure leaves it that page.
    let is_owed =
        result.spool.position() == 0 && operation.state().phase.for_client() == TOperationState::FINISHED_STATE;
    if let Some(failure) = failure().filter(|_| !is_owed) {
        return Err(failure);
    }
    result.next_page(max_rows).map_err(|error| {
        // The cursor has moved past these rows, so no later fetch may succeed.
        operation.apply(Event::Fail(error.to_status()));
        error.to_status()
    })
}
