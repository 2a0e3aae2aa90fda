//! Windows that need all of a partition. DataFusion would read its whole input first, so it gets a few at a time.

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::{boundaries, calls, oversized};
use crate::batches::{compact, rows_of, size};
use crate::kernel::Kernel;
use crate::memory::Budget;
use crate::operator::{Batches, Task};
use crate::spool::Writer;

const PIECE_SIZE: usize = 512 << 10;

pub fn run(task: Task) -> Result<Batches> {
    let (mut input, calls) = (task.input()?, calls(&task));
    let mut boundaries = boundaries(&calls);
    let working_size = calls.iter().map(oversized::working_size).max().unwrap_or(0);
    let mut held = Held {
        budget: Budget::new("Window", &task.context),
        extra_row_size: working_size + 32 * calls.len(),
        task,
        batches: Vec::new(),
        size: 0,
        writer: None,
    };
    Ok(Box::pin(try_stream! {
        while let Some(batch) = input.try_next().await? {
            let Some((first, last)) = boundaries.next(&batch)? else {
                held.add(batch)?;
                continue;
            };
            held.add(rows_of(&batch, 0..first))?;
            let mut output = held.results(rows_of(&batch, first..last))?;
            while let Some(results) = output.try_next().await? {
                yield results;
            }
            held.add(rows_of(&batch, last..batch.num_rows()))?;
        }
        let nothing = RecordBatch::new_empty(input.schema());
        drop(input);
        let mut output = held.results(nothing)?;
        while let Some(results) = output.try_next().await? {
            yield results;
        }
    }))
}

/// The rows of the partition that has not ended yet.
struct Held {
    task: Task,
    budget: Budget,
    /// For a row's results, and for computing them.
    extra_row_size: usize,
    batches: Vec<RecordBatch>,
    size: usize,
    /// Has all of its rows, once they have not fitted.
    writer: Option<Writer>,
}

impl Held {
    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            return writer.write(&batch);
        }
        // The batches are copied into one.
        self.size += 2 * size(&batch) + self.extra_row_size * batch.num_rows();
        self.batches.push(compact(batch)?);
        if !self.budget.holds(self.size) {
            let mut writer = self.task.writer(&self.task.child().schema(), PIECE_SIZE)?;
            self.batches.drain(..).try_for_each(|batch| writer.write(&batch))?;
            self.writer = Some(writer);
            self.budget.set(0);
        }
        Ok(())
    }

    /// Ends the partition. `following` has only whole partitions.
    fn results(&mut self, following: RecordBatch) -> Result<Batches> {
        let spilled = self.writer.take().map(Writer::finish).transpose()?;
        let spilled = spilled.map(|rows| oversized::results(self.task.clone(), rows));
        let mut kernel = Kernel::start(&self.task)?;
        for batch in self.batches.drain(..).chain([following]) {
            kernel.push(batch)?;
        }
        self.size = 0;
        let (task, copies) = (self.task.clone(), self.budget.is_tight());
        let in_memory = kernel.finish().map_ok(move |all| stream::iter(task.output(all, copies))).try_flatten();
        Ok(stream::iter(spilled).flatten().chain(in_memory).boxed())
    }
}
