//! DataFusion's Parquet source, but each file has an adapter of its own, and is named when it cannot be read.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource, ParquetSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::parquet::errors::ParquetError;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore};
use skep_functions::Zone;

use super::Footer;
use super::adapter::{File, Stored};
use super::reader::Readers;
use crate::columnar::footers::{blame, cause_of};
use crate::{Error, Origin, Scan};

#[derive(Clone)]
pub struct Source {
    inner: Arc<dyn FileSource>,
    /// As it was before anything was pushed into it. The two have the same metrics.
    bare: Arc<dyn FileSource>,
    pub origin: Origin,
    pub zone: Zone,
    /// Whether it has been asked to read in an order of its own.
    pub is_reordered: bool,
}

impl Source {
    pub fn new(Scan { origin, schema, .. }: Scan, zone: Zone) -> Self {
        let inner = ParquetSource::new(schema).with_parquet_file_reader_factory(Arc::new(Readers(origin.clone())));
        let inner: Arc<dyn FileSource> = Arc::new(inner);
        Self { bare: Arc::clone(&inner), inner, origin, zone, is_reordered: false }
    }

    /// One that gives these of the table's columns. Unless it `prunes`, it gives every row.
    pub fn of_columns(&self, columns: &[usize], prunes: bool, batch_size: usize) -> Result<Arc<dyn FileSource>> {
        let mut inner = self.bare.with_batch_size(batch_size);
        if let Some(filter) = self.filter().filter(|_| prunes) {
            inner = inner.try_pushdown_filters(vec![filter], &ConfigOptions::default())?.updated_node.unwrap_or(inner);
        }
        let columns = ProjectionExprs::from_indices(columns, self.table_schema().table_schema());
        let projected = inner.try_pushdown_projection(&columns)?;
        Ok(self
            .around(projected.ok_or_else(|| DataFusionError::Internal("A Parquet scan takes no projection".into()))?))
    }

    fn around(&self, inner: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self { inner, ..self.clone() })
    }
}

impl FileSource for Source {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        // It is copied for each file.
        let mut config = config.clone();
        config.file_groups = Vec::new();
        Ok(Arc::new(Opener { source: self.clone(), config, partition }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        self.around(self.inner.with_batch_size(batch_size))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(format, f)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let pushed = self.inner.try_pushdown_filters(filters, config)?;
        Ok(FilterPushdownPropagation { updated_node: pushed.updated_node.map(|inner| self.around(inner)), ..pushed })
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        known: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        let reordered = |inner| Arc::new(Self { inner, is_reordered: true, ..self.clone() }) as Arc<dyn FileSource>;
        Ok(self.inner.try_pushdown_sort(order, known)?.map(reordered))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self.inner.try_pushdown_projection(projection)?.map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }
}

struct Opener {
    source: Source,
    config: FileScanConfig,
    partition: usize,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (origin, object) = (self.source.origin.clone(), file.object_meta.clone());
        let batches = AssertUnwindSafe(self.batches(file)?).catch_unwind();
        let batches = batches
            .map(|outcome| outcome.unwrap_or_else(|panic| Err(ParquetError::External(cause_of(&*panic)).into())));
        let batches = batches.or_else(move |error| named(error, origin.clone(), object.clone()).map(Err));
        Ok(std::future::ready(Ok(batches.boxed())).boxed())
    }
}

impl Opener {
    fn batches(&self, file: PartitionedFile) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Source { inner, origin, zone, .. } = &self.source;
        let Some(columns) = file.extension::<Stored>().cloned() else {
            return Err(DataFusionError::Internal("A Parquet file is scanned without its columns".into()));
        };
        let mut config = self.config.clone();
        config.expr_adapter_factory =
            Some(Arc::new(File { name: origin.name_of(&file.object_meta), columns, zone: *zone }));
        let first = inner.create_morselizer(Arc::clone(&origin.store), &config, self.partition)?.plan_file(file)?;
        let opened = async move {
            let (mut steps, mut morsels) = (vec![first], Vec::new());
            while let Some(step) = steps.pop() {
                let Some(mut plan) = step.plan()? else { continue };
                morsels.extend(plan.take_morsels().into_iter().map(|morsel| morsel.into_stream()));
                steps.extend(plan.take_ready_planners());
                if let Some(pending) = plan.take_pending_planner() {
                    steps.push(pending.await?);
                }
            }
            Ok(futures::stream::iter(morsels).flatten())
        };
        Ok(opened.try_flatten_stream().boxed())
    }
}

/// A scan also computes the query's expressions, whose errors are not the file's.
async fn named(error: DataFusionError, origin: Origin, file: ObjectMeta) -> DataFusionError {
    let cause = match error {
        DataFusionError::ParquetError(error) => match *error {
            ParquetError::External(cause) => cause,
            other => other.into(),
        },
        DataFusionError::ArrowError(error, _) => error,
        other => return other,
    };
    let is_the_files = match cause.downcast_ref() {
        Some(error) => matches!(error, ArrowError::ParquetError(_) | ArrowError::InvalidArgumentError(_)),
        None => !cause.is::<Error>(),
    };
    if is_the_files { blame::<Footer>(&origin, &file, cause).await.into() } else { DataFusionError::External(cause) }
}
