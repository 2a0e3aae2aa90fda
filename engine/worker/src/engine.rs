//! What all of a worker's operations share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use skep_governor::Processors;
use skep_hive::{HiveTable, Storage};
use skep_idl::link::{ClusterSettings, Setup, SpillSettings};
use skep_metastore::jobs::Limits;
use skep_metastore::rights::Policy;
use skep_metastore::{Address, Location, Metastore};
use skep_store::{Settings, Stores};
use skep_vector::{Paged, Unpaged};
use skep_warehouse::{Selection, Warehouse};
use tokio::runtime::Handle;

use crate::admission::Queue;
use crate::error::Result;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Engine {
    pub storage: Arc<Storage>,
    pub warehouse: Arc<Warehouse>,
    pub processors: Arc<Processors>,
    pub compute: Handle,
    pub policy: Policy,
    pub groups: crate::groups::Cache,
    pub queue: Queue,
    pub cluster: ClusterSettings,
    pub scratch: PathBuf,
    pub max_spool_size: u64,
    pub product_version: String,
    pub memory_limit: usize,
    pub lease_timeout: Duration,
    /// How many loads run at a time on one resource, or on none.
    pub loads_per_resource: u32,
    /// Holds no tables and no functions, which our planner resolves, so it is cheap to copy.
    datafusion: SessionState,
    for_lookups: SessionState,
}

impl Engine {
    pub async fn start(setup: &Setup, processors: Arc<Processors>, queue: Queue) -> Result<Self> {
        let (compute, memory) = (processors.handle().clone(), queue.upkeep());
        let (metastore, stores, warehouse) = open_warehouse(setup, Arc::clone(&memory)).await?;
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(memory);
        let runtime = |scratch: &Path| runtime.with_disk_manager_builder(spill_disk(setup, scratch)?).build_arc();
        let storage = Arc::new(Storage::open(metastore, stores, &setup.catalogs, runtime)?);
        let recovering = Arc::clone(&storage);
        compute.spawn(async move {
            if let Err(error) = recovering.recover().await {
                tracing::warn!("Cannot finish the file work of a worker that has ended: {error}");
            }
        });

        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        // The check also compares field metadata, which carries VARCHAR and CHAR and which operators may drop.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        skep_optimizer::configure(config.options_mut());
        skep_spill::configure(config.options_mut(), memory_limit(setup));
        let datafusion = SessionStateBuilder::new().with_config(config).with_runtime_env(storage.runtime());
        // The binder has made every cast, and DataFusion's own rules for them are not Spark's.
        let datafusion =
            datafusion.with_analyzer_rules(Vec::new()).with_optimizer_rules(skep_optimizer::logical_rules());
        let datafusion = datafusion.with_physical_optimizer_rules(skep_optimizer::rules()).build();

        Ok(Self {
            scratch: storage.scratch_folder(),
            storage,
            warehouse,
            processors,
            compute,
            groups: Default::default(),
            policy: Policy {
                is_enforced: setup.policy.is_enforced,
                admins: setup.policy.admins.clone(),
                groups: setup.policy.groups.clone(),
            },
            queue,
            cluster: setup.cluster.clone(),
            max_spool_size: setup.max_spool_size as u64,
            product_version: setup.product_version.clone(),
            memory_limit: memory_limit(setup),
            lease_timeout: Duration::from_millis(setup.lease_millis as u64),
            loads_per_resource: setup.jobs.max_per_resource as u32,
            for_lookups: skep_optimizer::for_lookups(&datafusion),
            datafusion,
        })
    }

    /// DataFusion's state for one plan. `current_timestamp` is the time of this call.
    pub fn datafusion(&self, plan: &LogicalPlan) -> SessionState {
        let table = skep_optimizer::scan_of_lookup(plan).and_then(|scan| source_as_provider(&scan.source).ok());
        let picks_from_files = || !skep_optimizer::pinned_by_lookup(plan).is_empty();
        let is_lookup = skep_optimizer::is_constant(plan)
            || table.is_some_and(|table| table.is::<Selection>() || table.is::<HiveTable>() && picks_from_files());
        let mut state = if is_lookup { &self.for_lookups } else { &self.datafusion }.clone();
        state.mark_start_execution();
        state
    }

    /// Never returns. A trickle of small statements keeps a worker alive, and should not keep all that it has ever read.
    pub async fn sweep_caches(self: Arc<Self>, interval: Duration) {
        loop {
            tokio::time::sleep(interval.max(MIN_SWEEP_INTERVAL)).await;
            self.warehouse.sweep_caches();
            skep_formats::sweep_footers(&self.storage.runtime());
        }
    }

    /// How a sieve can read a leaf, if that is a table's scan.
    pub fn paged(&self, leaf: &Arc<dyn ExecutionPlan>) -> Option<Arc<dyn Paged>> {
        let source = leaf.downcast_ref::<DataSourceExec>()?.data_source();
        if let Some(segments) = source.downcast_ref::<skep_warehouse::Source>() {
            return Some(Arc::new(segments.clone()));
        }
        let cached = skep_formats::through_cache(source.downcast_ref::<FileScanConfig>()?, self.warehouse.page_cache());
        Some(cached.unwrap_or_else(|| Arc::new(Unpaged(Arc::clone(leaf)))))
    }
}

pub async fn open_warehouse(
    setup: &Setup,
    memory: Arc<dyn MemoryPool>,
) -> Result<(Metastore, Arc<Stores>, Arc<Warehouse>)> {
    let data_dir = Path::new(&setup.data_dir);
    let metastore = Metastore::open(&Address::new(data_dir, setup.metastore_url.as_deref())).await?;
    let metastore = metastore.with_limits(Limits {
        max_waiting: setup.jobs.max_waiting as u32,
        max_per_database: setup.jobs.max_per_database as u32,
        keep_time: Duration::from_millis(setup.jobs.keep_millis as u64),
        keep_count: setup.jobs.keep_count as u32,
    });
    let stores = Arc::new(Stores::new(Settings {
        data_dir: data_dir.to_owned(),
        allowed_roots: setup.allowed_roots.clone(),
        private_files: setup.private_files.iter().map(PathBuf::from).collect(),
        has_tenants: setup.policy.is_enforced,
        warehouse: setup.warehouse_location.clone(),
        s3: setup.s3.clone(),
        hdfs: setup.hdfs.clone(),
    })?);
    let settings = skep_warehouse::Settings {
        location: setup.warehouse_location.as_deref().map_or(Location::Managed("tablets".into()), Location::of_uri),
        cache_size: setup.cache_size.map_or_else(|| memory_limit(setup) / 4, |size| size as usize),
        lease_timeout: Duration::from_millis(setup.lease_millis as u64),
        grace_time: Duration::from_millis(setup.grace_millis as u64),
        compacts: setup.compacts,
    };
    let warehouse = Warehouse::new(metastore.clone(), Arc::clone(&stores), memory, settings);
    Ok((metastore, stores, Arc::new(warehouse)))
}

pub fn spill_disk(setup: &Setup, scratch: &Path) -> datafusion::common::Result<DiskManagerBuilder> {
    let SpillSettings { folders, max_size, encrypts } = &setup.spill;
    let folders = if folders.is_empty() { vec![scratch.into()] } else { folders.iter().map(PathBuf::from).collect() };
    skep_spill::disk(skep_spill::Settings { folders, max_size: *max_size as u64, encrypts: *encrypts })
}

pub fn memory_limit(setup: &Setup) -> usize {
    let limit = skep_queue::worker_memory_limit(setup.memory_limit.map(|limit| limit as u64));
    setup.requested_memory.map_or(limit, |asked| limit.min(asked as u64)) as usize
}
