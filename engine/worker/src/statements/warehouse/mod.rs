//! The statements on warehouse tables.

mod alter;
mod create;
mod insert;
mod modify;
mod write;

use skep_dialect::Name;
use skep_warehouse::WarehouseTable;

pub use self::insert::{column_named, writable};
pub use self::write::{Destination, Ready, Writing};
use crate::catalog::Key;
use crate::error::{Error, Result};
use crate::materialized::refuse_if_view;
use crate::run::Run;

impl Run {
    /// `None` if the name means anything else, or nothing.
    pub async fn warehouse_table(&self, name: &Name) -> Result<Option<WarehouseTable>> {
        let Key::Stored(stored) = self.namespace().key(name) else { return Ok(None) };
        let mut snapshot = self.snapshot().await?;
        match snapshot.table(&stored).await?.filter(|table| table.definition.tablets().is_some()) {
            Some(table) => Ok(Some(self.engine.warehouse.open(&mut snapshot, table).await?)),
            None => Ok(None),
        }
    }

    /// One that a statement may change, so no materialized view. `what` is the statement or clause that needs it.
    pub async fn require_warehouse_table(&self, name: &Name, what: &str) -> Result<WarehouseTable> {
        match self.warehouse_table(name).await? {
            Some(table) => refuse_if_view(table.table(), what).map(|()| table),
            None => self.entry(name).await.and(Err(needs_warehouse_table(name, what))),
        }
    }

    fn note_expired(&self, partitions: Vec<String>) {
        if !partitions.is_empty() {
            self.operation.log(format!("Dropped under partition_live_number: {}", partitions.join(", ")));
        }
    }
}

pub fn needs_warehouse_table(name: &Name, what: &str) -> Error {
    Error::Invalid(format!("Not supported: {what} on {name}, which is not a warehouse table (ENGINE=OLAP)"))
}
