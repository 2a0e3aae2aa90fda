//! How a snapshot comes by its answers: from a transaction, or from a memo for as long as that has them.

use std::sync::Arc;

use sqlx::{Any, AnyConnection};

use crate::memo::{Memo, Question};
use crate::{Error, Metastore, Result};

/// A read fixes the version, which BEGIN alone would leave open.
const BEGIN_AT_ONCE: &str = "BEGIN; SELECT 1 FROM group_counters";

/// One version of the catalog: that of its first read. It holds a connection, so drop it before slow work.
pub struct Snapshot {
    pub(crate) metastore: Metastore,
    transaction: Option<sqlx::Transaction<'static, Any>>,
    /// Of the same version as the transaction, once that has begun.
    memo: Option<Arc<Memo>>,
    has_recalled: bool,
    is_torn: bool,
}

impl Metastore {
    /// Runs `read` on a snapshot that needs no query for what was read before, if nothing has been committed since. If
    /// something is while it runs, it may run a second time.
    pub async fn read<T, E: From<Error>>(
        &self,
        mut read: impl AsyncFnMut(&mut Snapshot) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let mut snapshot = self.for_one_question().await?;
        let outcome = read(&mut snapshot).await;
        if snapshot.is_torn { read(&mut self.snapshot().await?).await } else { outcome }
    }

    /// The same for a single call, which cannot be torn.
    pub async fn for_one_question(&self) -> Result<Snapshot> {
        match self.memos.current() {
            Some(memo) => Ok(Snapshot::new(self, None, Some(memo))),
            None => self.snapshot().await,
        }
    }

    pub(crate) async fn begin(&self, statement: &'static str) -> Result<Snapshot> {
        Ok(Snapshot::new(self, Some(self.pool.begin_with(statement).await?), None))
    }
}

impl Snapshot {
    fn new(
        metastore: &Metastore,
        transaction: Option<sqlx::Transaction<'static, Any>>,
        memo: Option<Arc<Memo>>,
    ) -> Self {
        Self { metastore: metastore.clone(), transaction, memo, has_recalled: false, is_torn: false }
    }

    pub(crate) async fn connection(&mut self) -> Result<&mut AnyConnection> {
        let transaction = match self.transaction.take() {
            Some(begun) => begun,
            None => {
                let begun = self.metastore.pool.begin_with(BEGIN_AT_ONCE).await?;
                let outdated = self.memo.take_if(|memo| !self.metastore.memos.is_current(memo));
                self.is_torn |= outdated.is_some() && self.has_recalled;
                begun
            }
        };
        let connection = self.transaction.insert(transaction);
        if self.is_torn { Err(Error::Torn) } else { Ok(connection) }
    }

    pub(crate) fn recall<T: Clone + 'static>(&mut self, question: &Question) -> Option<T> {
        self.memo.as_ref()?.get(question).inspect(|_| self.has_recalled = true)
    }

    pub(crate) fn remember<T: Clone + Send + 'static>(&self, question: Question, answer: T) -> T {
        if let Some(memo) = &self.memo {
            memo.put(question, answer.clone());
        }
        answer
    }

    pub(crate) async fn commit(self) -> sqlx::Result<()> {
        match self.transaction {
            Some(transaction) => transaction.commit().await,
            None => Ok(()),
        }
    }
}
