//! What a statement's functions can ask of its session, and a record of what they have asked.

use std::cell::Cell;

use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::time::Instant;
use crate::{Zone, types};

#[derive(Debug)]
pub struct Context {
    session: Session,
    /// Reads a type, or a list of fields, as `from_json` is given one.
    pub parse_type: fn(&str) -> Result<DataType>,
    /// How many lambdas are being built, one inside the other.
    pub lambda_depth: Cell<usize>,
    dependence: Cell<Dependence>,
}

#[derive(Debug)]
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
        Self { session, parse_type, lambda_depth: Cell::default(), dependence: Cell::default() }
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
