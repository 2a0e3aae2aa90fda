//! What a load says of single rows.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::JobId;
use crate::{Result, Snapshot, Transaction};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Remark {
    /// False for a row that was loaded with a NULL in the place of a bad value.
    pub is_rejected: bool,
    /// A file, or a Hive table.
    pub source: String,
    pub line: Option<i64>,
    pub reason: String,
    /// The row as it was read.
    pub record: Option<String>,
}

impl Snapshot {
    /// By job, and then by place in the source.
    pub async fn remarks(&mut self) -> Result<Vec<(JobId, Remark)>> {
        let rows: Vec<(i64, String)> =
            sqlx::query_as("SELECT job_id, definition FROM remarks").fetch_all(self.connection().await?).await?;
        let parse = |(job, json): (i64, String)| Ok((job, serde_json::from_str(&json)?));
        let mut remarks = rows.into_iter().map(parse).collect::<Result<Vec<(_, Remark)>>>()?;
        remarks
            .sort_by(|(a, first), (b, second)| (a, &first.source, first.line).cmp(&(b, &second.source, second.line)));
        Ok(remarks)
    }

    /// Some of the rows that a job has rejected, by their place in the source.
    pub async fn rejections(&mut self, job: JobId, limit: i64) -> Result<Vec<Remark>> {
        let query = sqlx::query_scalar(
            r#"SELECT definition FROM remarks WHERE job_id = $1 AND definition LIKE '{"is_rejected":true%' LIMIT $2"#,
        );
        let rows: Vec<String> = query.bind(job).bind(limit).fetch_all(self.connection().await?).await?;
        let mut remarks = rows.iter().map(|json| Ok(serde_json::from_str(json)?)).collect::<Result<Vec<Remark>>>()?;
        remarks.sort();
        Ok(remarks)
    }
}

impl Transaction {
    pub async fn put_remark(&mut self, job: JobId, remark: &Remark) -> Result<()> {
        let query = sqlx::query("INSERT INTO remarks (job_id, definition) VALUES ($1, $2)");
        self.execute(query.bind(job).bind(serde_json::to_string(remark)?)).await
    }

    pub async fn drop_remarks(&mut self, job: JobId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM remarks WHERE job_id = $1").bind(job)).await
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, reason, .. } = self;
        match (self.line, &self.record) {
            (Some(line), _) => write!(f, "{source}, line {line}: {reason}"),
            (None, record) => {
                write!(f, "{source}, the row with {:.1000}: {reason}", record.as_deref().unwrap_or_default())
            }
        }
    }
}
