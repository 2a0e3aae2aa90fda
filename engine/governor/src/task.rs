//! Work that is charged to the statement which started it, and moves to that statement's lane.

use std::any::Any;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::future::{BoxFuture, pending};
use futures::stream::{BoxStream, unfold};
use futures::{FutureExt, Stream, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use crate::account::{Account, Start};
use crate::lane::Lane;

/// For a task that a statement spawns. If the result is dropped, `work` may run on until it next yields.
pub fn inherit<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
    governed(work.boxed(), Start::InLane)
}

/// For a stream that a statement reads on its own thread, whose priority must stay as it is for the next.
pub fn inherit_stream<T: Send + 'static>(items: impl Stream<Item = T> + Send + 'static) -> BoxStream<'static, T> {
    let next = |mut items: BoxStream<'static, T>| async move { Some((items.next().await?, items)) };
    unfold(items.boxed(), move |items| governed(next(items).boxed(), Start::InPlace)).fuse().boxed()
}

/// Has every task that DataFusion spawns inherit.
pub(crate) fn follow_datafusion() {
    // It fails only if this has been done before.
    let _ = set_join_set_tracer(&Inheritance);
}

struct Inheritance;

type Erased = Box<dyn Any + Send>;

impl JoinSetTracer for Inheritance {
    fn trace_future(&self, work: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        governed(work, Start::InLane)
    }

    fn trace_block(&self, work: Box<dyn FnOnce() -> Erased + Send>) -> Box<dyn FnOnce() -> Erased + Send> {
        match Account::current() {
            Some(account) => Box::new(move || account.charged(work)),
            None => work,
        }
    }
}

fn governed<T: Send + 'static>(mut work: BoxFuture<'static, T>, start: Start) -> BoxFuture<'static, T> {
    let Some(account) = Account::current() else { return work };
    Box::pin(async move {
        loop {
            let lane = account.lane(start);
            let stint = stint(Arc::clone(&account), start, lane.clone(), work);
            let end = match lane.filter(|lane| !lane.is_here()) {
                None => stint.await,
                Some(lane) => match AbortOnDropHandle::new(lane.handle.spawn(stint)).await {
                    Ok(end) => end,
                    Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
                    // Only this future could have aborted it, and lanes do not shut down.
                    Err(_) => pending().await,
                },
            };
            match end {
                End::Finished(output) => return output,
                End::Moved(rest) => work = rest,
            }
        }
    })
}

enum End<T> {
    Finished(T),
    Moved(BoxFuture<'static, T>),
}

/// Runs `work` for as long as `lane` is the place for it.
async fn stint<T>(
    account: Arc<Account>,
    start: Start,
    lane: Option<Arc<Lane>>,
    mut work: BoxFuture<'static, T>,
) -> End<T> {
    let plan = lane.map(|lane| lane.plan);
    let output = poll_fn(|context| match account.lane(start).map(|lane| lane.plan) == plan {
        true => account.charged(|| work.poll_unpin(context)).map(Some),
        false => Poll::Ready(None),
    });
    output.await.map_or(End::Moved(work), End::Finished)
}
