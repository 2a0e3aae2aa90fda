//! Plans the reading of a Hive table.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result as EngineResult, ScalarValue, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use skep_formats::Scan;
use skep_metastore::Encoding;
use skep_store::Place;

use crate::portable::Provenance;
use crate::{Error, HiveTable, Part, Result, Test};

/// For the guess at a number of rows, where the files do not say.
const BYTES_PER_VALUE: usize = 8;

/// Files of one store and one format, which one scan can read.
struct Group<'a> {
    place: Place,
    encoding: &'a Encoding,
    files: Vec<PartitionedFile>,
}

impl HiveTable {
    fn is_about_partitions(&self, filter: &Expr) -> bool {
        let columns = filter.column_refs();
        !columns.is_empty()
            && columns.iter().all(|column| self.partition_columns().find(&column.name).is_some())
            && !filter.is_volatile()
    }

    /// The partitions that `filters` let through. The catalog applies the simple ones, and so sends few.
    async fn prune(&self, session: &dyn Session, filters: &[Expr]) -> EngineResult<Vec<Part>> {
        let fields = self.partition_columns();
        let filters = filters.iter().filter(|filter| self.is_about_partitions(filter));
        let tests = filters.clone().filter_map(|filter| Test::of_filter(filter, fields)).collect_vec();
        let mut parts = match self.parts_in_inventory() {
            Some(parts) => parts,
            None => self.partitions(&tests).await?,
        };
        for part in &mut parts {
            part.values = self.values_in_query(part)?;
        }
        if let Some(filter) = conjunction(filters.cloned().map(unnormalize_col)).filter(|_| !parts.is_empty()) {
            let schema = Arc::new(Schema::new(fields.clone()));
            let column = |index: usize| ScalarValue::iter_to_array(parts.iter().map(|part| part.values[index].clone()));
            let values = RecordBatch::try_new(Arc::clone(&schema), (0..fields.len()).map(column).try_collect()?)?;
            let filter = session.create_physical_expr(filter, &DFSchema::try_from(schema)?)?;
            let kept = filter.evaluate(&values)?.into_array(values.num_rows())?;
            let mut kept = kept.as_boolean().iter();
            parts.retain(|_| kept.next() == Some(Some(true)));
        }
        Ok(parts)
    }

    async fn groups<'a>(&'a self, parts: &'a [Part]) -> Result<Vec<Group<'a>>> {
        if let Some((part, what)) = parts.iter().find_map(|part| Some((part, part.unreadable.as_ref()?))) {
            let (name, table) = (&part.partition.name, &self.table.name);
            return Err(Error::Refused(format!("The partition {name} of {table} is {what}, which Skep cannot read")));
        }
        let mut groups = Vec::<Group>::new();
        for (part, listed) in parts.iter().zip(self.files_to_read(parts).await?) {
            let (encoding, url) = (self.encoding_of(part), listed.place.store().0);
            let files = listed.files.into_iter().map(|file| PartitionedFile::new_from_meta(file.object));
            let files = files.map(|file| file.with_partition_values(part.values.clone()));
            match groups.iter_mut().find(|group| group.encoding == encoding && group.place.store().0 == url) {
                Some(group) => group.files.extend(files),
                None => groups.push(Group { place: listed.place, encoding, files: files.collect() }),
            }
        }
        groups.retain(|group| !group.files.is_empty());
        Ok(groups)
    }

    async fn scan_of(
        &self,
        Group { place, encoding, mut files }: Group<'_>,
        projection: Option<&Vec<usize>>,
        streams: usize,
    ) -> Result<FileScanConfigBuilder> {
        let (origin, notices) = (self.storage().origin(&place)?, Arc::clone(&self.environment.notices));
        let url = origin.url.clone();
        let scan = Scan { origin, schema: self.schema.clone(), projection: projection.map(Vec::as_slice), notices };
        let source = self.format(encoding)?.source(scan, &mut files).await?;

        let (encoding, properties, environment) =
            (encoding.clone(), self.format_properties(), self.environment.clone());
        let provenance =
            Arc::new(Provenance { table: self.table.name.clone(), place, encoding, properties, environment });
        let files = files.into_iter().map(|file| file.with_extension(Arc::clone(&provenance))).collect_vec();

        let schema = self.schema.table_schema();
        let statistics = match files.iter().map(|file| file.statistics.as_deref()).collect::<Option<Vec<_>>>() {
            Some(known) => Statistics::try_merge_iter(known, schema)?,
            None => {
                let size: usize = files.iter().map(|file| file.object_meta.size as usize).sum();
                let rows = size / (BYTES_PER_VALUE * self.schema.file_schema().fields().len().max(1));
                Statistics::new_unknown(schema).with_num_rows(Precision::Inexact(rows.max(1)))
            }
        };
        Ok(FileScanConfigBuilder::new(url, source)
            .with_file_groups(FileGroup::new(files).split_files(streams))
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?)
    }
}

#[async_trait]
impl TableProvider for HiveTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.link.as_ref().map_or(self.schema.table_schema(), |link| &link.schema))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Inexact};
        Ok(filters.iter().map(|filter| if self.is_about_partitions(filter) { Exact } else { Inexact }).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let linked = self.link.as_ref().map(|link| match projection {
            Some(wanted) => wanted.iter().map(|column| link.shown[*column]).collect(),
            None => link.shown.clone(),
        });
        let projection = linked.as_ref().or(projection);
        let parts = self.prune(session, filters).await?;
        let mut scans = Vec::<Arc<dyn ExecutionPlan>>::new();
        for group in self.groups(&parts).await? {
            let scan = self.scan_of(group, projection, session.config().target_partitions()).await?;
            scans.push(DataSourceExec::from_data_source(scan.with_limit(limit).build()));
        }
        if scans.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(self.schema.table_schema(), projection)?)));
        }
        UnionExec::try_new(scans)
    }
}
