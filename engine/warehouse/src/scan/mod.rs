//! Reading a table in a query.

mod domain;
mod extent;
mod portable;
mod prune;
mod source;
mod split;
mod statistics;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as EngineResult;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use skep_dialect::warehouse::{Aspect, PartitionNames};
use skep_functions::compile;

pub use domain::{Domain, Filter};
pub use portable::{PortableScan, Share};
pub use source::Source;

use crate::partition::Partition;
use crate::segment::Segment;
use crate::{Result, WarehouseTable};

/// Some partitions of a table, as a query's source.
#[derive(Debug, Clone)]
pub struct Selection {
    pub table: WarehouseTable,
    pub names: Option<PartitionNames>,
    partitions: Vec<Arc<Partition>>,
    /// The table's columns that it shows.
    columns: Vec<usize>,
    schema: SchemaRef,
    /// Whether it shows addresses, and so does not merge rows.
    pub is_stored: bool,
}

impl WarehouseTable {
    pub fn provider(&self, aspect: &Aspect) -> Result<Arc<dyn TableProvider>> {
        let shape = self.shape();
        let (names, columns) = match aspect {
            Aspect::PartitionList { is_temporary } => return self.partition_list(*is_temporary),
            Aspect::TabletList => return self.tablet_list(),
            Aspect::Rows => (None, shape.all()),
            Aspect::Partitions(names) => (Some(names), shape.all()),
            // The values of a row that has not been merged mean nothing.
            Aspect::Stored(names) if shape.model().merges_on_read() => {
                (names.as_ref(), [&shape.key[..], &[shape.address()]].concat())
            }
            Aspect::Stored(names) => (names.as_ref(), (0..=shape.address()).collect()),
        };
        Ok(Arc::new(Selection {
            table: self.clone(),
            names: names.cloned(),
            partitions: self.state.partitions.chosen(shape, names)?,
            schema: Arc::new(shape.schema.project(&columns)?),
            columns,
            is_stored: matches!(aspect, Aspect::Stored(_)),
        }))
    }
}

impl Selection {
    /// In the order in which addresses number them.
    pub(crate) fn segments(&self) -> impl Iterator<Item = (&Arc<Partition>, &Arc<Segment>)> {
        self.partitions.iter().flat_map(|partition| partition.segments.iter().map(move |segment| (partition, segment)))
    }
}

#[async_trait]
impl TableProvider for Selection {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A scan leaves out what it can prove to fail, and the plan tests the rest.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let mut filter = Filter::default();
        for condition in filters {
            let condition = compile(&unnormalize_col(condition.clone()), self.schema())?;
            filter = filter.and(Filter::of(&condition, self.table.shape(), &self.columns)?);
        }
        let columns =
            projection.map_or(self.columns.clone(), |chosen| chosen.iter().map(|place| self.columns[*place]).collect());
        let source =
            Source::plan(self, columns, filter, filters.is_empty(), session.config().target_partitions()).await?;
        Ok(DataSourceExec::from_data_source(source))
    }
}
