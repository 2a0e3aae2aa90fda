//! The global dictionaries, in which each value of a column has a number that never changes.

use std::collections::HashMap;

use sqlx::AssertSqlSafe;

use crate::{Result, Snapshot, TableId, Transaction};

/// How many values one SQL statement takes.
const VALUES_AT_ONCE: usize = 512;

/// One column of one table, whatever the two are called.
#[derive(Debug, Clone)]
pub struct DictionaryKey {
    pub table: TableId,
    pub column: u32,
}

impl Snapshot {
    /// The numbers of those values that have one.
    pub async fn look_up(&mut self, key: &DictionaryKey, values: &[&[u8]]) -> Result<HashMap<Vec<u8>, i64>> {
        // One text for any number of values, so that it is prepared once.
        let places: Vec<_> = (3..VALUES_AT_ONCE + 3).map(|place| format!("(${place})")).collect();
        // A seek for each value. Given equalities, PostgreSQL reads all of a dictionary that is newer than its statistics.
        let text = format!(
            "SELECT column1, (
                SELECT CASE WHEN (table_id, column_id, value) = ($1, $2, column1) THEN id END FROM dictionaries
                WHERE (table_id, column_id, value) >= ($1, $2, column1) ORDER BY table_id, column_id, value LIMIT 1
            ) FROM (VALUES {}) AS wanted",
            places.join(", ")
        );
        let mut found = HashMap::new();
        for values in values.chunks(VALUES_AT_ONCE) {
            let query = sqlx::query_as(AssertSqlSafe(&*text)).bind(key.table.as_str()).bind(i64::from(key.column));
            let query = values.iter().cycle().take(VALUES_AT_ONCE).fold(query, |query, value| query.bind(*value));
            let rows: Vec<(Vec<u8>, Option<i64>)> = query.fetch_all(self.connection().await?).await?;
            found.extend(rows.into_iter().filter_map(|(value, id)| Some((value, id?))));
        }
        Ok(found)
    }
}

impl Transaction {
    /// The numbers of distinct values. Those that have none get the next ones, in their order.
    pub async fn number(&mut self, key: &DictionaryKey, values: &[&[u8]]) -> Result<HashMap<Vec<u8>, i64>> {
        let mut found = self.look_up(key, values).await?;
        let last =
            sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM dictionaries WHERE table_id = $1 AND column_id = $2");
        let last = last.bind(key.table.as_str()).bind(i64::from(key.column));
        let last: i64 = last.fetch_one(self.snapshot.connection().await?).await?;
        let new: Vec<_> = values.iter().filter(|value| !found.contains_key(**value)).zip(last + 1..).collect();
        for entries in new.chunks(VALUES_AT_ONCE) {
            let rows: Vec<_> =
                (0..entries.len()).map(|row| format!("($1, $2, ${}, ${})", 2 * row + 3, 2 * row + 4)).collect();
            let text = format!("INSERT INTO dictionaries (table_id, column_id, value, id) VALUES {}", rows.join(", "));
            let query = sqlx::query(AssertSqlSafe(text)).bind(key.table.as_str()).bind(i64::from(key.column));
            self.execute(entries.iter().fold(query, |query, (value, id)| query.bind(**value).bind(*id))).await?;
        }
        found.extend(new.into_iter().map(|(value, id)| (value.to_vec(), id)));
        Ok(found)
    }
}
