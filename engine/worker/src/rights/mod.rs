//! The one place where rights are enforced.
//!
//! - [`rules`] says what each kind of statement or job needs, and [`needs`] whether the user has that. The needs are
//!   checked before the work begins, and again in each of its transactions. So they hold for whatever has the name by
//!   then, and work that has lost a right cannot commit.
//! - [`reads`] says what a query may read of each table or view, in the snapshot in which the query finds it.
//! - [`sight`] says what listings and descriptions show, and [`secrets`] what they never do.
//!
//! Nothing outlives its snapshot, so a revoke holds from the next statement. With no authentication nothing is read.

mod needs;
mod places;
mod reads;
mod rules;
mod secrets;
mod sight;

use parking_lot::Mutex;
use skep_dialect::Statement;
use skep_metastore::Snapshot;
use skep_metastore::rights::{Object, Privilege, Rights};

pub use self::needs::Need;
pub use self::reads::{Permit, Readers, Route};
use crate::error::{Error, Result};
use crate::run::Run;

/// What the checks have found so far in one operation.
#[derive(Default)]
pub struct Clearance {
    met: Mutex<Vec<Need>>,
}

impl Run {
    pub async fn authorize(&self, statement: &Statement) -> Result<()> {
        if self.engine.policy.is_enforced { self.require(self.needs_of(statement)?).await } else { Ok(()) }
    }

    /// Fails unless the needs are met, and has every later transaction of the operation check them again.
    pub async fn require(&self, needs: Vec<Need>) -> Result<()> {
        if self.engine.policy.is_enforced && !needs.is_empty() {
            self.check_needs(&mut self.snapshot().await?, &needs).await?;
            self.operation.clearance.met.lock().extend(needs);
        }
        Ok(())
    }

    pub async fn reauthorize(&self, transaction: &mut Snapshot) -> Result<()> {
        let needs = self.operation.clearance.met.lock().clone();
        if needs.is_empty() { Ok(()) } else { self.check_needs(transaction, &needs).await }
    }

    pub async fn user_rights(&self, snapshot: &mut Snapshot) -> Result<Rights> {
        Ok(snapshot.rights(&self.engine.policy, &self.context.user).await?)
    }
}

/// For what belongs to no one.
const NO_OWNERS: &[String] = &[];

fn lacks(rights: &Rights, privilege: Privilege, object: &Object) -> String {
    format!("{} lacks {privilege} on {object}", rights.user())
}

fn unless(is_met: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if is_met { Ok(()) } else { Err(Error::Denied(reason())) }
}
