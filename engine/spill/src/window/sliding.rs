//! Windows whose frames end near the current row. DataFusion drops the rows that it is done with, but not their text:
//! each string buffer that it has seen stays alive. So it is shown as little text as may be, and is started afresh
//! between partitions.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{partition, take};
use arrow::datatypes::DataType;
use async_stream::try_stream;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::WindowFrameBound;
use futures::TryStreamExt;
use skep_vector::batch_of;

use super::{boundaries, calls, columns_in, columns_read, need};
use crate::batches::{compact_array, rows_of, size};
use crate::kernel::Kernel;
use crate::operator::{Batches, Task};

/// Once this much text has piled up, the next partition gets a new operator.
const RESTART_SIZE: usize = 256 << 10;

pub fn run(task: Task) -> Result<Batches> {
    let (mut input, mut boundaries, need) = (task.input()?, boundaries(&calls(&task)), need(&task));
    let mut window = Sliding::start(task)?;
    Ok(Box::pin(try_stream! {
        while let Some(mut batch) = input.try_next().await? {
            if window.reaches_back > 0 || window.shows_text {
                let boundary = boundaries.next(&batch)?;
                window.rows_in_partition = match boundary {
                    Some((_, last)) => batch.num_rows() - last,
                    None => window.rows_in_partition + batch.num_rows(),
                };
                if let Some((first, _)) = boundary.filter(|_| window.text_size > RESTART_SIZE) {
                    for results in window.push(rows_of(&batch, 0..first))?.into_iter().chain(window.restart().await?) {
                        yield results;
                    }
                    batch = rows_of(&batch, first..batch.num_rows());
                }
            }
            let ready = window.push(batch)?;
            need.set(window.size())?;
            for results in ready {
                yield results;
            }
        }
        drop(input);
        for results in window.restart().await? {
            yield results;
        }
    }))
}

struct Sliding {
    task: Task,
    kernel: Kernel,
    read: BTreeSet<usize>,
    keys: BTreeSet<usize>,
    shows_text: bool,
    /// The most rows before the current one that a frame has, where that is a number of rows.
    reaches_back: usize,
    rows_in_partition: usize,
    /// The rows that have no results yet.
    waiting: VecDeque<RecordBatch>,
    waiting_rows: usize,
    /// Of the last batch.
    row_size: usize,
    /// All that the operator has been shown.
    text_size: usize,
}

impl Sliding {
    fn start(task: Task) -> Result<Self> {
        let (calls, schema) = (calls(&task), task.child().schema());
        let read: BTreeSet<_> = calls.iter().flat_map(|call| columns_read(call, schema.fields().len())).collect();
        let keys = columns_in(calls.iter().flat_map(|call| call.partition_by()));
        let reach = calls.iter().map(|call| match call.get_window_frame().start_bound {
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) => rows as usize,
            _ => 0,
        });
        Ok(Self {
            kernel: Kernel::start(&task)?,
            shows_text: read.union(&keys).any(|place| *schema.field(*place).data_type() == DataType::Utf8View),
            reaches_back: reach.max().unwrap_or(0),
            task,
            read,
            keys,
            rows_in_partition: 0,
            waiting: VecDeque::new(),
            waiting_rows: 0,
            row_size: 0,
            text_size: 0,
        })
    }

    fn size(&self) -> usize {
        // It has each row twice: in the order of the input, and in its partition.
        2 * self.row_size * (self.waiting_rows + self.reaches_back.min(self.rows_in_partition)) + self.text_size
    }

    fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(Vec::new());
        }
        let shown = batch.columns().iter().enumerate().map(|(place, column)| self.shown(place, column));
        let shown = batch_of(&batch.schema(), shown.collect::<Result<_>>()?, rows)?;
        self.row_size = size(&batch).div_ceil(rows);
        self.waiting_rows += rows;
        self.waiting.push_back(batch);
        let ready = self.kernel.push(shown)?;
        self.joined(ready)
    }

    fn shown(&mut self, place: usize, column: &ArrayRef) -> Result<ArrayRef> {
        if column.as_string_view_opt().is_none_or(|text| text.data_buffers().is_empty()) {
            return Ok(Arc::clone(column));
        }
        let shown = match (self.read.contains(&place), self.keys.contains(&place)) {
            (false, false) => return Ok(Arc::new(StringViewArray::from_iter_values(vec![""; column.len()]))),
            (_, true) => with_repeats_shared(column)?,
            (true, false) => compact_array(column)?,
        };
        self.text_size += shown.as_string_view().data_buffers().iter().map(|buffer| buffer.len()).sum::<usize>();
        Ok(shown)
    }

    async fn restart(&mut self) -> Result<Vec<RecordBatch>> {
        let ended = std::mem::replace(&mut self.kernel, Kernel::start(&self.task)?);
        self.text_size = 0;
        let rest = ended.finish().try_collect().await?;
        self.joined(rest)
    }

    /// Puts the operator's results beside the rows as they came.
    fn joined(&mut self, outputs: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let mut joined = Vec::new();
        for mut output in outputs {
            while output.num_rows() > 0 {
                let input = self.waiting.pop_front().ok_or_else(|| internal_datafusion_err!("A window made rows"))?;
                let rows = input.num_rows().min(output.num_rows());
                let mut columns = input.slice(0, rows).columns().to_vec();
                for results in &output.columns()[input.num_columns()..] {
                    columns.push(compact_array(&results.slice(0, rows))?);
                }
                joined.push(batch_of(&self.task.original.schema(), columns, rows)?);
                if rows < input.num_rows() {
                    self.waiting.push_front(rows_of(&input, rows..input.num_rows()));
                }
                output = rows_of(&output, rows..output.num_rows());
                self.waiting_rows -= rows;
            }
        }
        Ok(joined)
    }
}

/// The same values, with one copy of the text for each stretch of equal ones.
fn with_repeats_shared(column: &ArrayRef) -> Result<ArrayRef> {
    let stretches = partition(std::slice::from_ref(column))?.ranges();
    let firsts = UInt32Array::from_iter_values(stretches.iter().map(|stretch| stretch.start as u32));
    let places = stretches.iter().zip(0..).flat_map(|(stretch, place)| std::iter::repeat_n(place, stretch.len()));
    let once_each = take(column, &firsts, None)?.as_string_view().gc();
    Ok(take(&once_each, &UInt32Array::from_iter_values(places), None)?)
}
