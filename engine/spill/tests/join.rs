//! A join with next to no memory, against DataFusion's own with all that it wants.

use std::sync::Arc;

use JoinType::*;
use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::array_value_to_string;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, collect_partitioned};
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

type Plan = Arc<dyn ExecutionPlan>;
/// Of each output partition.
type Lines = Vec<Vec<String>>;

const KINDS: [JoinType; 10] = [Inner, Left, Right, Full, LeftSemi, LeftAnti, LeftMark, RightSemi, RightAnti, RightMark];
const BATCH_SIZE: usize = 32;
const PLENTY: usize = 1 << 30;
/// A table's columns. The first two hold its key.
const TEXT: usize = 0;
const NUMBER: usize = 1;
const ID: usize = 2;

#[derive(Debug, Clone)]
struct Case {
    kind: JoinType,
    build: Vec<Option<i64>>,
    probe: Vec<Option<i64>>,
    keys: Vec<usize>,
    nulls: NullEquality,
    is_partitioned: bool,
    streams: usize,
    has_filter: bool,
    /// A bit for each output column that is kept.
    projection: Option<u8>,
    fetch: Option<usize>,
    is_probe_sorted: bool,
}

impl Case {
    fn new(kind: JoinType, build: impl IntoIterator<Item = i64>, probe: impl IntoIterator<Item = i64>) -> Self {
        Self {
            kind,
            build: build.into_iter().map(Some).collect(),
            probe: probe.into_iter().map(Some).collect(),
            keys: vec![TEXT],
            nulls: NullEquality::NullEqualsNothing,
            is_partitioned: false,
            streams: 2,
            has_filter: false,
            projection: None,
            fetch: None,
            is_probe_sorted: false,
        }
    }

    fn plan(&self) -> Result<Plan> {
        let (mut build, mut probe) =
            (table(&self.build, 1, false)?, table(&self.probe, self.streams, self.is_probe_sorted)?);
        let keys = self.keys.iter().map(|key| column(*key)).collect_vec();
        let width = build_join_schema(&build.schema(), &probe.schema(), &self.kind).1.len();
        let projection = self.projection.map(|bits| (0..width).rev().filter(|at| bits >> at & 1 == 1).collect_vec());
        let filter = self.has_filter.then(build_id_is_less);
        if keys.is_empty() {
            return Ok(match (self.kind, &filter, &projection) {
                (Inner, None, None) => Arc::new(CrossJoinExec::new(build, probe)),
                _ => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, projection)?),
            });
        }
        let mode = if self.is_partitioned { PartitionMode::Partitioned } else { PartitionMode::CollectLeft };
        for side in [&mut build, &mut probe].into_iter().filter(|_| self.is_partitioned) {
            *side = Arc::new(RepartitionExec::try_new(side.clone(), Partitioning::Hash(keys.clone(), self.streams))?);
        }
        HashJoinExecBuilder::new(build, probe, keys.iter().map(|key| (key.clone(), key.clone())).collect(), self.kind)
            .with_partition_mode(mode)
            .with_null_equality(self.nulls)
            .with_filter(filter)
            .with_projection(projection)
            .with_fetch(self.fetch)
            .build_exec()
    }
}

fn schema() -> Arc<Schema> {
    let fields =
        [("text", DataType::Utf8View, true), ("number", DataType::Int64, true), ("id", DataType::Int64, false)];
    Arc::new(Schema::new(fields.map(|(name, data_type, nullable)| Field::new(name, data_type, nullable)).to_vec()))
}

fn column(index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(schema().field(index).name(), index))
}

fn table(keys: &[Option<i64>], streams: usize, is_sorted: bool) -> Result<Plan> {
    let mut partitions = vec![Vec::new(); streams];
    for (index, keys) in keys.chunks(BATCH_SIZE).enumerate() {
        let text = keys.iter().map(|key| key.map(|key| format!("a key too long for a view: {key}")));
        let ids = (0..keys.len()).map(|row| (index * BATCH_SIZE + row) as i64);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringViewArray::from_iter(text)),
            Arc::new(Int64Array::from(keys.to_vec())),
            Arc::new(Int64Array::from_iter_values(ids)),
        ];
        partitions[index % streams].push(RecordBatch::try_new(schema(), columns)?);
    }
    let order = is_sorted.then(|| [PhysicalSortExpr::new_default(column(ID))].into());
    let source = MemorySourceConfig::try_new(&partitions, schema(), None)?;
    Ok(DataSourceExec::from_data_source(source.try_with_sort_information(order.into_iter().collect())?))
}

fn build_id_is_less() -> JoinFilter {
    let fields = ["build", "probe"].map(|name| Field::new(name, DataType::Int64, false));
    let test = BinaryExpr::new(Arc::new(Column::new("build", 0)), Operator::Lt, Arc::new(Column::new("probe", 1)));
    let columns = [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: ID, side });
    JoinFilter::new(Arc::new(test), columns.to_vec(), Arc::new(Schema::new(fields.to_vec())))
}

/// With `limit` bytes, of which another operator holds `taken`. It checks that memory and files are given back.
fn run(plan: &Plan, limit: usize, taken: usize) -> Result<Lines> {
    let environment = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(limit))).build_arc()?;
    let other = MemoryConsumer::new("other").register(&environment.memory_pool);
    other.grow(taken);
    let config = SessionConfig::new().with_batch_size(BATCH_SIZE).with_sort_spill_reservation_bytes(0);
    let context = TaskContext::default().with_session_config(config).with_runtime(environment.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let partitions = runtime.block_on(collect_partitioned(plan.clone(), Arc::new(context)))?;
    drop(runtime);
    if limit < PLENTY && !plan.children()[0].is::<RepartitionExec>() {
        assert_eq!((environment.memory_pool.reserved(), environment.disk_manager.used_disk_space()), (taken, 0));
    }
    let mut lines = vec![Vec::new(); partitions.len()];
    for (batches, lines) in partitions.iter().zip(&mut lines) {
        for batch in batches {
            assert_eq!(batch.schema().fields(), plan.schema().fields());
            assert!(batch.num_rows() <= BATCH_SIZE || limit == PLENTY);
            for row in 0..batch.num_rows() {
                let cells: Vec<_> =
                    batch.columns().iter().map(|cells| array_value_to_string(cells, row)).try_collect()?;
                lines.push(cells.join("|"));
            }
        }
    }
    Ok(lines)
}

fn all_sorted(lines: &Lines) -> Vec<&String> {
    lines.iter().flatten().sorted().collect()
}

/// Gives the join as it was run, for its metrics.
fn check(case: &Case, limit: usize, taken: usize) -> Result<Plan> {
    let (expected, plan) = (run(&case.plan()?, PLENTY, 0)?, skep_spill::spillable(case.plan()?)?);
    let found = run(&plan, limit, taken)?;
    assert_eq!(all_sorted(&found), all_sorted(&expected));
    // Only where they share a table, and its rows are judged at the end, may a row come from any partition.
    if case.is_partitioned && !case.keys.is_empty()
        || !matches!(case.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    {
        assert_eq!(found.iter().map(Vec::len).collect_vec(), expected.iter().map(Vec::len).collect_vec());
    }
    Ok(plan)
}

fn metric(plan: &Plan, name: &str) -> usize {
    let all = plan.metrics().unwrap_or_default();
    all.iter().map(|metric| metric.value()).filter(|value| value.name() == name).map(|value| value.as_usize()).sum()
}

fn keys() -> impl Strategy<Value = Vec<Option<i64>>> {
    let key = |(frequent, null)| prop_oneof![frequent => Just(Some(7)), null => Just(None), 50 => (0..150_i64).prop_map(Some)];
    (prop_oneof![Just(1), Just(15)], prop_oneof![Just(1), Just(15)])
        .prop_flat_map(move |shares: (u32, u32)| prop::collection::vec(key(shares), 0..130))
}

prop_compose! {
    fn cases()(
        kind in prop::sample::select(&KINDS[..]),
        (build, probe) in (keys(), keys()),
        keys in prop::sample::select(vec![vec![TEXT], vec![TEXT], vec![NUMBER], vec![NUMBER, TEXT], vec![]]),
        nulls in prop::sample::select(&[NullEquality::NullEqualsNothing, NullEquality::NullEqualsNull][..]),
        (is_partitioned, has_filter) in any::<(bool, bool)>(),
        streams in 1..4_usize,
        projection in prop::option::of(prop_oneof![1 => Just(0), 4 => any::<u8>()]),
    ) -> Case {
        // With no keys, all pairs come out.
        let probe = probe.into_iter().take(if keys.is_empty() { 70 } else { usize::MAX }).collect();
        Case { build, probe, keys, nulls, is_partitioned, streams, has_filter, projection, ..Case::new(kind, [], []) }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 150, rng_seed: RngSeed::Fixed(9), max_shrink_iters: 0, failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn any_join_gives_the_same_rows_with_any_memory(case in cases(), limit in 4_000..40_000_usize, is_taken: bool) {
        check(&case, limit, if is_taken { limit } else { 0 }).unwrap();
    }

    /// The spreads lead to each kind of index, and to none.
    #[test]
    fn any_join_on_whole_keys_gives_the_same_rows_in_memory(
        mut case in cases(),
        keys in prop::sample::select(vec![vec![NUMBER], vec![NUMBER], vec![ID], vec![NUMBER, NUMBER], vec![ID, NUMBER]]),
        spread in prop::sample::select(&[1, -1, 1_000, 1 << 40, i64::MAX / 75][..]),
    ) {
        case.build.iter_mut().chain(&mut case.probe).flatten().for_each(|key| *key = (*key - 75) * spread);
        for kind in KINDS {
            check(&Case { kind, keys: keys.clone(), ..case.clone() }, PLENTY, 0).unwrap();
        }
    }
}

#[test]
fn a_key_too_frequent_for_memory_on_both_sides_is_joined_in_chunks() {
    let side = |others: std::ops::Range<i64>| [7; 70].into_iter().chain(others);
    for kind in KINDS {
        let case = Case { has_filter: true, streams: 1, ..Case::new(kind, side(0..20), side(10..30)) };
        assert!(metric(&check(&case, 10_000, 0).unwrap(), "buckets_chunked") > 0, "{kind}");
    }
}

#[test]
fn a_key_frequent_on_one_side_needs_no_chunks() {
    for kind in KINDS {
        let plan = check(&Case::new(kind, [7; 600], 0..10), 30_000, 0).unwrap();
        assert_eq!((metric(&plan, "spilled_rows") >= 600, metric(&plan, "buckets_chunked")), (true, 0), "{kind}");
    }
}

#[test]
fn a_semi_join_does_not_pair_up_all_rows_of_a_frequent_key() {
    for kind in [LeftSemi, LeftAnti, LeftMark, RightSemi, RightAnti, RightMark] {
        let plan = check(&Case { streams: 1, ..Case::new(kind, [7; 300], [7; 300]) }, 20_000, 0).unwrap();
        assert_eq!((metric(&plan, "buckets_divided"), metric(&plan, "buckets_chunked")), (1, 0), "{kind}");
    }
}

#[test]
fn probe_rows_that_cannot_match_are_not_written() {
    for kind in [Inner, Full] {
        let plan = check(&Case::new(kind, 0..1000, 900..3000), 100_000, 0).unwrap();
        assert!((1900..=2000).contains(&metric(&plan, "probe_rows_not_spilled")));
        assert!((1100..1200).contains(&metric(&plan, "spilled_rows")));
    }
}

#[test]
fn a_join_that_fits_writes_nothing_and_has_an_index_if_its_keys_are_whole() {
    for (key, indexed) in [(NUMBER, 100), (TEXT, 0)] {
        let case = Case { keys: vec![key], ..Case::new(Inner, (0..100).map(|n| n * 5), 0..200) };
        let plan = check(&case, PLENTY, 0).unwrap();
        assert_eq!(["spill_count", "rows_indexed", "output_rows"].map(|name| metric(&plan, name)), [0, indexed, 40]);
    }
}

#[test]
fn a_sorted_probe_side_comes_out_in_its_order() {
    for kind in [Inner, Right, RightSemi, RightAnti, RightMark] {
        // Only the key is kept, so the plan no longer shows that it is sorted.
        let projection = Some(if matches!(kind, Inner | Right) { 0b1000 } else { 0b1 });
        let probe = (0..200).map(|n| n * 37 % 2000);
        let case = Case { is_probe_sorted: true, projection, ..Case::new(kind, 0..1000, probe) };
        let plan = skep_spill::spillable(case.plan().unwrap()).unwrap();
        assert_eq!(run(&plan, 100_000, 0).unwrap(), run(&case.plan().unwrap(), PLENTY, 0).unwrap(), "{kind}");
        assert!(metric(&plan, "spill_count") > 0);
        let whole = Case { keys: vec![NUMBER], has_filter: true, ..case };
        let plan = skep_spill::spillable(whole.plan().unwrap()).unwrap();
        assert_eq!(run(&plan, PLENTY, 0).unwrap(), run(&whole.plan().unwrap(), PLENTY, 0).unwrap(), "{kind}");
    }
}

#[test]
fn a_fetch_limits_the_rows_of_all_buckets_together() {
    for kind in KINDS {
        let case = Case { streams: 1, ..Case::new(kind, 0..200, 100..300) };
        let all = run(&case.plan().unwrap(), PLENTY, 0).unwrap().concat();
        let plan = skep_spill::spillable(Case { fetch: Some(45), ..case }.plan().unwrap()).unwrap();
        let some = run(&plan, 15_000, 0).unwrap().concat();
        assert_eq!(some.iter().unique().filter(|line| all.contains(line)).count(), 45, "{kind}");
        assert_eq!((some.len(), metric(&plan, "spill_count") > 0), (45, true));
    }
}
