//! Gathers what a load's tasks give back. None of it counts until all of it has come.

use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use skep_metastore::jobs::Remark;
use skep_warehouse::Staged;

use super::task::Output;
use crate::error::{Error, Result};
use crate::loads::counts::Counts;
use crate::loads::run::Etl;
use crate::loads::tally::Tally;

#[derive(Default)]
pub struct Results {
    pub staged: Staged,
    counts: Counts,
    rejected: Vec<Remark>,
    nulled: Vec<Remark>,
}

impl Results {
    /// Takes the outputs of one stream, whose rows are later than those of the streams before it.
    pub async fn add(&mut self, mut outputs: SendableRecordBatchStream, etl: &Etl<'_>) -> Result<()> {
        let mut ends = Vec::new();
        while let Some(batch) = outputs.try_next().await? {
            for output in Output::all_in(&batch)? {
                match output {
                    Output::End(end) => ends.push(*end),
                    Output::Remark(remark) => {
                        let kept = if remark.is_rejected { &mut self.rejected } else { &mut self.nulled };
                        if (kept.len() as u64) < etl.tally.counter.room(remark.is_rejected) {
                            kept.push(remark);
                        }
                    }
                }
            }
        }
        let [(receipt, counts)] = <[_; 1]>::try_from(ends)
            .map_err(|ends| Error::Internal(format!("a stream of a load has ended {} times", ends.len())))?;
        self.staged.merge(etl.write.accept(receipt)?);
        self.counts.add(counts);
        Ok(())
    }

    pub async fn count_in(self, tally: &Tally) -> Result<Staged> {
        let remarks = tally.counter.add(self.counts, self.rejected.into_iter(), self.nulled.into_iter());
        tally.record(remarks).await.map(|()| self.staged)
    }
}
