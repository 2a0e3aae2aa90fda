//! A build side on disk, and the way of a probe stream through it.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use async_stream::try_stream;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use skep_vector::batch_of;

use super::bloom::Bloom;
use super::buckets::{Bucket, Scatter, bucket_count};
use super::order;
use super::pairs::{Pair, join_pairs};
use super::terms::Terms;
use super::work::Work;
use crate::batches::compact;
use crate::feed::batches;

pub struct Spilled {
    terms: Arc<Terms>,
    /// The last is for the rows whose keys are NULL.
    buckets: Vec<Bucket>,
    keys: Bloom,
    readers: usize,
    /// The buckets of each probe stream that has ended, where they must all be joined together.
    probed: Mutex<Vec<Vec<Bucket>>>,
}

impl Spilled {
    pub async fn write(
        terms: Arc<Terms>,
        mut rows: SendableRecordBatchStream,
        readers: usize,
        work: &Work,
    ) -> Result<Self> {
        let (count, filter_bytes) =
            if terms.has_keys() { (bucket_count(usize::MAX, work), work.filter_share(readers)) } else { (1, 0) };
        let mut scatter = Scatter::new(&terms.build.schema, count + 1, work);
        let mut keys = Bloom::new(work.memory(), filter_bytes);
        let for_nulls = terms.keeps_unmatched_build_rows().then_some(count);
        let read = work.counter("build_input_rows");
        while let Some(batch) = rows.try_next().await? {
            read.add(batch.num_rows());
            let hashes = terms.build.keys.hashes(&batch)?;
            hashes.iter().flatten().for_each(|hash| keys.insert(*hash));
            scatter.push(batch, hashes.iter().map(|hash| hash.map(|hash| hash.bucket(0, count)).or(for_nulls)))?;
        }
        let buckets = scatter.finish()?;
        keys.shrink_to(buckets[..count].iter().map(|bucket| bucket.rows).sum());
        Ok(Self { terms, buckets, keys, readers, probed: Mutex::default() })
    }

    pub fn join(
        self: Arc<Self>,
        probe: SendableRecordBatchStream,
        keeps_order: bool,
        work: Work,
    ) -> Result<SendableRecordBatchStream> {
        let (whole, metrics) = (Arc::clone(&self.terms), BaselineMetrics::new(&work.metrics, work.partition));
        let joined = if keeps_order {
            let (terms, context) = (whole.for_parts().numbered(), Arc::clone(&work.context));
            let probe = order::numbered(probe, &terms.probe.schema);
            let sorted = order::restored(self.join_in_any_order(terms, probe, work), context)?;
            let schema = Arc::clone(&whole.schema);
            let unnumbered = sorted.map(move |batch| {
                let (_, mut columns, rows) = batch?.into_parts();
                columns.pop();
                batch_of(&schema, columns, rows)
            });
            batches(&whole.schema, unnumbered)
        } else {
            self.join_in_any_order(whole.for_parts(), probe, work)
        };
        Ok(Box::pin(LimitStream::new(joined, 0, whole.fetch, metrics)))
    }

    fn join_in_any_order(
        self: Arc<Self>,
        terms: Terms,
        mut probe: SendableRecordBatchStream,
        work: Work,
    ) -> SendableRecordBatchStream {
        let schema = Arc::clone(&terms.schema);
        let joined = try_stream! {
            let (read, skipped) = (work.counter("input_rows"), work.counter("probe_rows_not_spilled"));
            let mut scatter = Scatter::new(&terms.probe.schema, self.buckets.len(), &work);
            while let Some(batch) = probe.try_next().await? {
                let hashes = terms.probe.keys.hashes(&batch)?.into_iter();
                let hashes = hashes.map(|hash| hash.filter(|hash| self.keys.may_contain(*hash)));
                let buckets: Vec<_> = hashes.map(|hash| Some(hash?.bucket(0, self.buckets.len() - 1))).collect();
                let is_lone = BooleanArray::from(buckets.iter().map(Option::is_none).collect::<Vec<_>>());
                read.add(batch.num_rows());
                skipped.add(is_lone.true_count());
                if terms.keeps_unmatched_probe_rows() && is_lone.true_count() > 0 {
                    let lone = compact(filter_record_batch(&batch, &is_lone)?)?;
                    yield terms.unmatched(&lone)?;
                }
                scatter.push(batch, buckets.into_iter())?;
            }
            drop(probe);
            let mut joined = self.join_buckets(terms, scatter.finish()?, work);
            while let Some(batch) = joined.try_next().await? {
                yield batch;
            }
        };
        batches(&schema, joined)
    }

    /// A stream joins its own rows, which keeps the probe side's partitioning. But a build row can be judged only against
    /// all streams' rows. No partitioning is promised then, so the stream that ends last takes on those of the others.
    fn join_buckets(self: Arc<Self>, terms: Terms, probe: Vec<Bucket>, work: Work) -> SendableRecordBatchStream {
        if self.readers == 1 || !terms.judges_build_rows() {
            let pairs = self.pairs(probe);
            return join_pairs(terms, pairs.into_iter(), work);
        }
        let pairs = Arc::new(Mutex::new(self.hand_in(probe).map(|all| self.pairs(all)).unwrap_or_default()));
        let mut tasks = RecordBatchReceiverStreamBuilder::new(Arc::clone(&terms.schema), self.readers);
        let count = self.readers.min(pairs.lock().len());
        for _ in 0..count {
            let (pairs, sender) = (Arc::clone(&pairs), tasks.tx());
            let mut joined = join_pairs(terms.clone(), std::iter::from_fn(move || pairs.lock().pop()), work.clone());
            tasks.spawn(async move {
                while let Some(batch) = joined.try_next().await?
                    && sender.send(Ok(batch)).await.is_ok()
                {}
                Ok(())
            });
        }
        tasks.build()
    }

    /// Gives the last stream the rows of all.
    fn hand_in(&self, probe: Vec<Bucket>) -> Option<Vec<Bucket>> {
        let mut probed = self.probed.lock();
        probed.push(probe);
        let all = (probed.len() == self.readers).then(|| std::mem::take(&mut *probed))?;
        all.into_iter().reduce(|mut merged, more| {
            merged.iter_mut().zip(more).for_each(|(bucket, more)| bucket.absorb(more));
            merged
        })
    }

    fn pairs(&self, probe: Vec<Bucket>) -> Vec<Pair> {
        self.buckets.iter().cloned().zip(probe).map(|(build, probe)| Pair::new(build, probe)).collect()
    }
}
