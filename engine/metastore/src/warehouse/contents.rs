//! A warehouse table's partitions and segments.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::views::Reading;
use crate::{Result, Snapshot, TableId, Transaction};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionRecord {
    pub name: String,
    pub is_temporary: bool,
    pub bounds: Bounds,
    pub buckets: u32,
    /// Those that replace the table's.
    pub properties: BTreeMap<String, String>,
    /// 1, and one more for each write.
    pub version: i64,
    pub written: i64,
    /// How many it has, so that a lost one is noticed.
    pub segments: usize,
    /// In a materialized view, once a refresh has filled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
}

/// The values of the partition key that belong to a partition, as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bounds {
    Range { lower: Bound, upper: Bound },
    List(Vec<Vec<Option<String>>>),
}

/// Values for the first columns of a key. The others are at their minimum, or with `then_max` past their maximum.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    pub values: Vec<String>,
    pub then_max: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentRecord {
    /// Relative to the table's folder.
    #[serde(skip)]
    pub file: String,
    pub bucket: u32,
    /// The first and last version of the partition whose rows it holds.
    pub versions: (i64, i64),
    /// A rowset's runs are numbered from oldest to newest. The segments of one run do not overlap.
    pub run: u32,
    pub rows: u32,
    /// What its largest block takes in memory, roughly.
    pub block_size: usize,
    /// It ends where the file does.
    pub footer: Extent,
}

/// Bytes of a file, and their CRC32C.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub bytes: Range<u64>,
    pub checksum: u32,
}

/// A table's contents, for a reader that knows them as of an earlier revision.
#[derive(Debug, Default)]
pub struct Changes {
    /// Every partition's id, with its record if it has changed.
    pub partitions: Vec<(i64, Option<PartitionRecord>)>,
    /// The files of each partition that has changed.
    pub files: Vec<(i64, String)>,
    /// Each segment that has changed, with its deleted rows.
    pub segments: Vec<(SegmentRecord, Vec<u8>)>,
}

impl Snapshot {
    pub async fn changes_since(&mut self, table: &TableId, revision: i64) -> Result<Changes> {
        let partitions = sqlx::query_as(
            "SELECT id, CASE WHEN revision > $2 THEN definition ELSE 'null' END \
             FROM warehouse_partitions WHERE table_id = $1",
        );
        let partitions: Vec<(i64, String)> =
            partitions.bind(table.as_str()).bind(revision).fetch_all(self.connection().await?).await?;
        let files = sqlx::query_as(
            "SELECT partition_id, file FROM segments WHERE table_id = $1 AND partition_id IN \
             (SELECT id FROM warehouse_partitions WHERE table_id = $1 AND revision > $2)",
        );
        let files = files.bind(table.as_str()).bind(revision).fetch_all(self.connection().await?).await?;
        let segments =
            sqlx::query_as("SELECT file, definition, deleted FROM segments WHERE table_id = $1 AND revision > $2");
        let segments: Vec<(String, String, Vec<u8>)> =
            segments.bind(table.as_str()).bind(revision).fetch_all(self.connection().await?).await?;

        let partitions = partitions.into_iter().map(|(id, json)| Ok((id, serde_json::from_str(&json)?)));
        let segments = segments
            .into_iter()
            .map(|(file, json, deleted)| Ok((SegmentRecord { file, ..serde_json::from_str(&json)? }, deleted)));
        Ok(Changes {
            partitions: partitions.collect::<Result<_>>()?,
            files,
            segments: segments.collect::<Result<_>>()?,
        })
    }
}

/// One partition of one table, in the revision that a transaction is making.
#[derive(Clone, Copy)]
pub struct PartitionKey<'a> {
    pub table: &'a TableId,
    pub id: i64,
    pub revision: i64,
}

impl Transaction {
    pub async fn put_warehouse_partition(&mut self, key: PartitionKey<'_>, record: &PartitionRecord) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO warehouse_partitions (table_id, id, revision, definition) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (table_id, id) DO UPDATE SET revision = $3, definition = $4",
        );
        let query = query.bind(key.table.as_str()).bind(key.id).bind(key.revision);
        self.execute(query.bind(serde_json::to_string(record)?)).await
    }

    /// Its segments go with it.
    pub async fn drop_warehouse_partition(&mut self, key: PartitionKey<'_>) -> Result<()> {
        let query = sqlx::query("DELETE FROM warehouse_partitions WHERE table_id = $1 AND id = $2");
        self.execute(query.bind(key.table.as_str()).bind(key.id)).await
    }

    /// Adds a segment, or replaces its deleted rows.
    pub async fn put_segment(&mut self, key: PartitionKey<'_>, record: &SegmentRecord, deleted: &[u8]) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO segments (table_id, partition_id, file, revision, definition, deleted) \
             VALUES ($1, $2, $3, $4, $5, $6) \
             ON CONFLICT (table_id, partition_id, file) DO UPDATE SET revision = $4, deleted = $6",
        );
        let query = query.bind(key.table.as_str()).bind(key.id).bind(&record.file).bind(key.revision);
        self.execute(query.bind(serde_json::to_string(record)?).bind(deleted)).await
    }

    pub async fn drop_segment(&mut self, key: PartitionKey<'_>, file: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM segments WHERE table_id = $1 AND partition_id = $2 AND file = $3");
        self.execute(query.bind(key.table.as_str()).bind(key.id).bind(file)).await
    }
}
