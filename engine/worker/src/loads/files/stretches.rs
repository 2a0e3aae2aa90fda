//! A load's files as a scan that executors run. Each task opens the files of its own stretch again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::Result as EngineResult;
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_cluster::scans::{Batches, Kind, Leaf, Task};
use skep_store::Address;

use super::binding::Listing;
use super::source::{self, Found, Reader};
use super::{Clauses, OpenFiles, without_secrets};
use crate::error::Result;
use crate::loads::forms::{self, decode, encode};

/// About what a task reads, and so what is read again when an executor is lost.
const TASK_SIZE: u64 = 256 << 20;
const MAX_TASKS: u64 = 1024;
/// To find where its part of a CSV file begins, each task goes through all that comes before it.
const MAX_CSV_PARTS: u64 = 16;

pub struct FileKind;

/// What all stretches share.
#[derive(Serialize, Deserialize)]
struct Common {
    clauses: Clauses,
    #[serde(with = "forms::schema")]
    schema: SchemaRef,
    columns: Vec<usize>,
    /// By the store's URL.
    stores: BTreeMap<String, Address>,
}

type Stretch = Vec<(Found, Range<u64>)>;

impl OpenFiles {
    /// A scan of some columns, for a cluster that has work for `partitions` tasks at once.
    pub fn for_cluster(&self, columns: &[usize], partitions: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let common = Common {
            clauses: self.clauses.clone(),
            schema: Arc::clone(&self.rows.schema),
            columns: columns.to_vec(),
            stores: self.stores.clone(),
        };
        let mut stretches = self.rows.stretches(self.tasks(partitions));
        stretches.retain(|pieces| !pieces.is_empty());
        stretches.resize(stretches.len().max(1), Vec::new());
        let pieces = stretches.into_iter().map(|pieces| {
            let found = pieces.into_iter().map(|(input, bytes)| (self.sources[input].found.clone(), bytes));
            encode(&found.collect::<Stretch>())
        });
        let leaf = Leaf {
            kind: FileKind.name().into(),
            label: format!("{} files of a load", self.paths.len()),
            schema: Arc::new(self.rows.schema.project(columns)?),
            common: encode(&common)?,
            pieces: pieces.try_collect()?,
        };
        Ok(leaf.into_plan())
    }

    fn tasks(&self, partitions: usize) -> usize {
        let split =
            self.sources.iter().filter(|one| matches!(one.reader, Reader::Csv(_)) && one.file().is_splittable());
        let largest = split.map(|source| source.found.object.size).max().unwrap_or(0);
        let most = (self.size * MAX_CSV_PARTS).checked_div(largest).unwrap_or(MAX_TASKS).min(MAX_TASKS);
        self.size.div_ceil(TASK_SIZE).max(partitions as u64).clamp(1, most) as usize
    }
}

#[async_trait]
impl Kind for FileKind {
    fn name(&self) -> &'static str {
        "load"
    }

    async fn open(&self, task: Task) -> EngineResult<Batches> {
        let common: Common = decode(&task.common)?;
        Ok(common.read(&task).await.map_err(|error| without_secrets(error, &common.clauses.login))?)
    }
}

impl Common {
    async fn read(&self, task: &Task) -> Result<Batches> {
        let Self { clauses, schema, columns, .. } = self;
        let (found, ranges): (Vec<_>, Vec<_>) = decode::<Stretch>(&task.piece)?.into_iter().unzip();
        let mut stores = BTreeMap::new();
        for (url, address) in &self.stores {
            stores.insert(url, address.open()?.store().1);
        }
        let found =
            found.into_iter().filter_map(|file| stores.get(&file.store_url).cloned().map(|store| (file, store)));
        let (found, types) = (found.collect(), clauses.types()?);
        let listing = Listing::new(&clauses.files, &types)?;
        let sources = source::open(found, &clauses.files, &listing, clauses.zone).await?;
        if sources.len() != ranges.len() {
            return Err(skep_formats::Error::Vanished("A file of the load".into()).into());
        }
        let table = clauses.table(Arc::clone(schema), &listing, &sources)?;
        let stretch = table.stretch(columns.clone(), ranges.into_iter().enumerate().collect())?;
        Ok(stretch.execute(Arc::clone(&task.context)).boxed())
    }
}
