//! The work on one stream of a source's rows, which is the same in a job worker and on an executor.

use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use skep_metastore::jobs::Remark;
use skep_warehouse::{Staged, Stager};

use super::conversion::Conversion;
use super::counts::Counter;
use crate::error::Result;

pub struct Stream<'a> {
    pub rows: SendableRecordBatchStream,
    pub conversion: &'a Conversion,
    pub stager: Stager<'a>,
    pub counter: &'a Counter,
}

impl Stream<'_> {
    /// Converts, writes and counts the rows. `keep` gets the remarks that there is room for, as they arise.
    pub async fn stage<F: Future<Output = Result<()>>>(self, keep: impl Fn(Vec<Remark>) -> F) -> Result<Staged> {
        let Self { mut rows, conversion, mut stager, counter } = self;
        while let Some(batch) = rows.try_next().await? {
            let (converted, mut fates) = conversion.apply(&batch).await?;
            fates.reject_kept(stager.push(&converted).await?);
            let remarks = counter.count(&fates, |row| conversion.origin(&batch, row));
            if !remarks.is_empty() {
                keep(remarks).await?;
            }
        }
        Ok(stager.finish().await?)
    }
}
