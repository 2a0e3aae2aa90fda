//! A planned scan in a form that a process with no catalog can read, some files at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result as EngineResult;
use datafusion::common::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSource;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::TaskContext;
use datafusion::object_store::ObjectMeta;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_formats::{Notices, Origin, Scan};
use skep_functions::Zone;
use skep_metastore::{Encoding, TableName};
use skep_store::{Address, Place};

use crate::intents::REQUESTS_AT_ONCE;
use crate::{Environment, Result};

/// What a scan's source was made from. Each of its files points to it, as those outlast DataFusion's rewriting.
pub(crate) struct Provenance {
    pub table: TableName,
    /// Any in the files' store.
    pub place: Place,
    pub encoding: Encoding,
    pub properties: BTreeMap<String, String>,
    pub environment: Environment,
}

/// It has no `Debug`, as a table's options may hold secrets.
#[derive(Serialize, Deserialize)]
pub struct PortableScan {
    pub table: String,
    store: Address,
    encoding: Encoding,
    properties: BTreeMap<String, String>,
    zone: Zone,
    is_veiled: bool,
}

pub struct Wanted {
    pub schema: TableSchema,
    /// Positions in the table's schema.
    pub columns: Vec<usize>,
    /// Rows that fail one may be left out.
    pub filters: Vec<PhysicalExprRef>,
    pub limit: Option<usize>,
    pub files: Vec<PartitionedFile>,
}

impl PortableScan {
    /// `None` unless it reads a Hive table.
    pub fn of(scan: &FileScanConfig) -> Option<Self> {
        let file = scan.file_groups.iter().flat_map(FileGroup::iter).next()?;
        let Provenance { table, place, encoding, properties, environment } = &**file.extension::<Arc<Provenance>>()?;
        Some(Self {
            table: table.to_string(),
            store: place.address(),
            encoding: encoding.clone(),
            properties: properties.clone(),
            zone: environment.zone,
            is_veiled: environment.notices.is_veiled(),
        })
    }

    /// Other processes read other parts of the same files, each with a footer that it has fetched itself. So every file
    /// is compared with its listing before and after, and no two can give rows of different versions.
    pub async fn read(
        self,
        Wanted { schema, columns, filters, limit, mut files }: Wanted,
        notices: Arc<Notices>,
        context: Arc<TaskContext>,
    ) -> Result<(BoxStream<'static, EngineResult<RecordBatch>>, ExecutionPlanMetricsSet)> {
        let (format, place) = (skep_formats::format(&self.encoding, &self.properties, self.zone)?, self.store.open()?);
        let (url, store) = place.store();
        let origin = Origin { store, url: ObjectStoreUrl::parse(url)?, runtime: context.runtime_env() };
        let listed = files.iter().map(|file| file.object_meta.clone()).dedup().collect_vec();
        // It also proves this scan's own access to a file whose footer another scan has left in the cache.
        require_unchanged(&origin, &listed).await?;

        if self.is_veiled {
            notices.veil();
        }
        let scan = Scan { origin: origin.clone(), schema, projection: Some(&columns), notices };
        let mut source = format.source(scan, &mut files).await?;
        if !filters.is_empty() {
            source = source.try_pushdown_filters(filters, &ConfigOptions::default())?.updated_node.unwrap_or(source);
        }
        // The source brings its own store, which is therefore in no registry where another scan could find it.
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_group(FileGroup::new(files))
            .with_projection_indices(Some(columns))?
            .with_limit(limit)
            .build();
        let afterwards = stream::once(async move { require_unchanged(&origin, &listed).await });
        let failure = afterwards.filter_map(|outcome| std::future::ready(outcome.err().map(|error| Err(error.into()))));
        Ok((scan.open(0, context)?.chain(failure).boxed(), scan.metrics()))
    }
}

async fn require_unchanged(origin: &Origin, files: &[ObjectMeta]) -> Result<()> {
    let checks = files.iter().map(|file| origin.require_unchanged(file)).collect_vec();
    Ok(stream::iter(checks).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?)
}
