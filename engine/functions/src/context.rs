//! What a statement's functions can ask of its session, and a record of what they have asked.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::recipe::{Invocation, Journal, Lineage};
use crate::time::Instant;
use crate::{Clauses, Function, Typed, Zone, types};

#[derive(Debug)]
pub struct Context {
    session: Arc<Session>,
    /// Reads a type, or a list of fields, as `from_json` is given one.
    pub parse_type: fn(&str) -> Result<DataType>,
    /// How many lambdas are being built, one inside the other.
    pub lambda_depth: Cell<usize>,
    dependence: Cell<Dependence>,
    pub(crate) journal: Journal,
    /// Of the kernels that it makes. One that counts, or draws from a seed, must begin where this says.
    pub(crate) lineage: Lineage,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Session {
    pub user: String,
    pub database: String,
    pub version: String,
    pub zone: Zone,
    /// When the statement began.
    pub now: Instant,
}

/// What expressions depend on beside their columns. A plan cannot show it, as the answers are constants there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    #[default]
    Nothing,
    Zone,
    /// Chance, the clock, or who asks.
    Occasion,
}

impl Context {
    pub fn new(session: Session, parse_type: fn(&str) -> Result<DataType>) -> Self {
        Self::for_copy(Arc::new(session), parse_type, Journal::default(), Lineage::default())
    }

    pub(crate) fn for_copy(
        session: Arc<Session>,
        parse_type: fn(&str) -> Result<DataType>,
        journal: Journal,
        lineage: Lineage,
    ) -> Self {
        Self { session, parse_type, lambda_depth: Cell::default(), dependence: Cell::default(), journal, lineage }
    }

    pub(crate) fn outline(&self, function: Function, arguments: &[Typed], clauses: &Clauses) -> Arc<Invocation> {
        Arc::new(Invocation::new(function, Arc::clone(&self.session), arguments, clauses))
    }

    /// The most that any expression built so far depends on.
    pub fn dependence(&self) -> Dependence {
        self.dependence.get()
    }

    pub fn session(&self) -> &Session {
        self.note_variation();
        &self.session
    }

    pub fn zone(&self) -> Zone {
        self.dependence.update(|known| known.max(Dependence::Zone));
        self.session.zone
    }

    /// Only a cast to or from a timestamp reads the zone.
    pub(crate) fn zone_for_cast(&self, from: &DataType, to: &DataType) -> Zone {
        let is_read = from != to && [from, to].into_iter().any(|side| types::contains(side, types::is_timestamp));
        if is_read { self.zone() } else { self.session.zone }
    }

    pub(crate) fn note_variation(&self) {
        self.dependence.set(Dependence::Occasion);
    }
}
