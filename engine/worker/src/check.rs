//! `skep admin check`

use std::io::Write;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use skep_idl::link::Setup;
use skep_warehouse::Finding;

use crate::engine::open_warehouse;

/// Prints a line for each warehouse table and each fault, and returns the number of damaged parts.
pub fn check(setup: &Setup, output: &mut impl Write) -> Result<usize, Box<dyn std::error::Error>> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let (metastore, _, warehouse) = open_warehouse(setup, Arc::new(UnboundedMemoryPool::default())).await?;
        tokio::spawn(Arc::clone(&warehouse).beat());
        let (mut snapshot, mut tables, mut damaged) = (metastore.snapshot().await?, Vec::new(), 0);
        for database in snapshot.database_names().await? {
            tables.extend(
                snapshot.tables(&database).await?.into_iter().filter(|table| table.definition.tablets().is_some()),
            );
        }
        drop(snapshot);
        for table in &tables {
            let Some(Finding { segments, bytes, damage, strays }) = warehouse.check(table).await? else { continue };
            let verdict = if damage.is_empty() { "ok" } else { "DAMAGED" };
            writeln!(output, "{}: {verdict}, {segments} segments, {}", table.name, ByteSize(bytes))?;
            damage.iter().try_for_each(|error| writeln!(output, "  {error}"))?;
            strays.iter().try_for_each(|file| writeln!(output, "  {file} is not part of the table"))?;
            damaged += damage.len();
        }
        writeln!(output, "Checked {} warehouse tables", tables.len())?;
        Ok(damaged)
    })
}
