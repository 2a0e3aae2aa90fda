use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat_batches, filter_record_batch, take};
use arrow::datatypes::*;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{Expr, SessionContext, col, lit};
use object_store::memory::InMemory;
use object_store::{ObjectMeta, ObjectStoreExt};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use skep_functions::{Zone, types};
use skep_metastore::{Encoding, FileFormat};

use crate::{Format, Origin, Scan, format, sweep_footers};

const BOTH: [FileFormat; 2] = [FileFormat::Orc, FileFormat::Parquet];

/// One file in a store of its own.
struct Table {
    format: Arc<dyn Format>,
    schema: SchemaRef,
    session: SessionContext,
    origin: Origin,
    file: ObjectMeta,
}

impl Table {
    async fn new(format: Arc<dyn Format>, schema: SchemaRef, bytes: Vec<u8>) -> Self {
        let (session, store) = (SessionContext::new(), Arc::new(InMemory::new()));
        let url = ObjectStoreUrl::parse("s3://bucket").unwrap();
        session.register_object_store(url.as_ref(), store.clone());
        store.put(&"t/file".into(), bytes.into()).await.unwrap();
        let file = store.head(&"t/file".into()).await.unwrap();
        Self { format, schema, origin: Origin { store, url, runtime: session.runtime_env() }, session, file }
    }

    async fn of(format: Arc<dyn Format>, batch: &RecordBatch) -> Self {
        let bytes = encode(&*format, batch, usize::MAX);
        Self::new(format, batch.schema(), bytes).await
    }

    /// The file is read in two parts.
    async fn plan(&self, filter: Option<Expr>) -> Result<Arc<dyn ExecutionPlan>, String> {
        let schema = TableSchema::builder(self.schema.clone()).build();
        let scan = Scan { origin: self.origin.clone(), schema, projection: None, notices: Arc::default() };
        let mut files = [PartitionedFile::new_from_meta(self.file.clone())];
        let mut source = self.format.source(scan, &mut files).await.map_err(|error| error.to_string())?;
        if let Some(filter) = filter {
            let filter = self.session.create_physical_expr(filter, &self.schema.clone().try_into().unwrap()).unwrap();
            source = source.try_pushdown_filters(vec![filter], &Default::default()).unwrap().updated_node.unwrap();
        }
        let size = self.file.size as i64;
        let parts = vec![files[0].clone().with_range(0, size / 2), files[0].clone().with_range(size / 2, size)];
        let config = FileScanConfigBuilder::new(self.origin.url.clone(), source).with_file_group(FileGroup::new(parts));
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    async fn run(&self, plan: Arc<dyn ExecutionPlan>) -> Result<RecordBatch, String> {
        let batches = collect(plan, self.session.task_ctx()).await.map_err(|error| error.to_string())?;
        Ok(concat_batches(&self.schema, &batches).unwrap())
    }

    async fn read(&self, filter: Option<Expr>) -> Result<RecordBatch, String> {
        self.run(self.plan(filter).await?).await
    }
}

fn format_of(kind: FileFormat, compression: &str, zone: &str) -> Arc<dyn Format> {
    let encoding = Encoding { format: kind, options: [("compression".into(), compression.into())].into() };
    // Half of Parquet's cases are INT96.
    let properties = [("hive.parquet.write.int64.timestamp".into(), zone.starts_with(['U', '+']).to_string())];
    format(&encoding, &properties.into(), Zone::parse(zone).unwrap()).unwrap()
}

fn encode(format: &dyn Format, batch: &RecordBatch, flush_every: usize) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut encoder = format.encoder(batch.schema(), Box::new(file.reopen().unwrap())).unwrap();
    for (number, start) in (0..batch.num_rows()).step_by(777).enumerate() {
        encoder.write(&batch.slice(start, 777.min(batch.num_rows() - start))).unwrap();
        if (number + 1) % flush_every == 0 {
            encoder.flush().unwrap();
        }
    }
    encoder.finish().unwrap();
    std::fs::read(file).unwrap()
}

fn scalar_types() -> Vec<DataType> {
    use DataType::*;
    let instant = Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
    let others = [Decimal128(38, 9), Decimal128(3, 3), Utf8, Binary, Date32, types::TIMESTAMP, instant];
    [Boolean, Int8, Int16, Int32, Int64, Float32, Float64].into_iter().chain(others).collect()
}

fn any_type() -> impl Strategy<Value = DataType> {
    prop::sample::select(scalar_types()).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(types::list),
            inner.clone().prop_map(|value| types::map(DataType::Int32, value)),
            (inner.clone(), inner).prop_map(|(a, b)| DataType::Struct(types::fields([("a", a), ("b", b)]))),
        ]
    })
}

/// An `id` that counts the rows, and a column of each type.
fn sample(columns: &[DataType], rows: usize, seed: u8) -> RecordBatch {
    let random = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let others = columns.iter().enumerate().map(|(n, it)| (format!("c{n}"), nullable(it, rows, random), true));
    RecordBatch::try_from_iter_with_nullable([("id".into(), id, true)].into_iter().chain(others)).unwrap()
}

fn nullable(data_type: &DataType, rows: usize, random: &mut TestRng) -> ArrayRef {
    let (values, share) =
        (values(data_type, rows, random), [0.0, 0.0, 0.001, 0.4, 0.4, 1.0][random.random_range(0..6)]);
    let nulls = NullBuffer::from_iter((0..rows).map(|_| !random.random_bool(share)));
    take(&values, &UInt32Array::new((0..rows as u32).collect(), Some(nulls)), None).unwrap()
}

fn values(data_type: &DataType, rows: usize, random: &mut TestRng) -> ArrayRef {
    // Runs of every length, with steps that a run can and cannot hold, among numbers of every width.
    let mut numbers = Vec::new();
    while numbers.len() < rows {
        let first = [random.random::<i64>() >> random.random_range(0..64), i64::MAX - 2][random.random_range(0..9) / 8];
        let step = [0, 0, 1, -128, 127, 128][random.random_range(0..6)];
        numbers.extend((0..[1, 1, 1, 2, 3, 131][random.random_range(0..6)]).map(|n| first.wrapping_add(n * step)));
    }
    let numbers = numbers.into_iter().take(rows);
    let offsets = OffsetBuffer::<i32>::from_lengths(numbers.clone().map(|n| n as usize % 3));
    let text = |n: i64| format!("{n}é").repeat(n as usize % 3);
    match data_type {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(numbers.map(|n| Some(n % 2 == 0)))),
        DataType::Int8 => Arc::new(Int8Array::from_iter_values(numbers.map(|n| n as i8))),
        DataType::Int16 => Arc::new(Int16Array::from_iter_values(numbers.map(|n| n as i16))),
        DataType::Int32 => Arc::new(Int32Array::from_iter_values(numbers.map(|n| n as i32))),
        DataType::Int64 => Arc::new(Int64Array::from_iter_values(numbers)),
        DataType::Float32 => Arc::new(Float32Array::from_iter_values(numbers.map(|n| f32::from_bits(n as u32)))),
        DataType::Float64 => Arc::new(Float64Array::from_iter_values(numbers.map(|n| f64::from_bits(n as u64)))),
        DataType::Decimal128(precision, _) => {
            let digits = numbers.map(|n| i128::from(n) * (u64::MAX as i128) % 10_i128.pow((*precision).into()));
            Arc::new(Decimal128Array::from_iter_values(digits).with_data_type(data_type.clone()))
        }
        DataType::Utf8 => Arc::new(StringArray::from_iter_values(numbers.map(text))),
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter_values(numbers.map(|n| n.to_le_bytes().repeat(n as usize % 2))))
        }
        DataType::Date32 => Arc::new(Date32Array::from_iter_values(numbers.map(|n| (n % 719_162) as i32))),
        DataType::Timestamp(..) => {
            // From the year 69 to 3871, but for the last second of 1969.
            let times = numbers.map(|n| n % 60_000_000_000_000_000).map(|n| if n < 0 { n - 1_000_000 } else { n });
            Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_data_type(data_type.clone()))
        }
        DataType::List(item) => {
            let items = nullable(item.data_type(), offsets[rows] as usize, random);
            Arc::new(ListArray::new(item.clone(), offsets, items, None))
        }
        DataType::Map(entry, _) => {
            let entries = values(entry.data_type(), offsets[rows] as usize, random);
            Arc::new(MapArray::new(entry.clone(), offsets, entries.as_struct().clone(), None, false))
        }
        DataType::Struct(fields) => {
            let column =
                |it: &FieldRef| (if it.is_nullable() { nullable } else { values })(it.data_type(), rows, random);
            Arc::new(StructArray::new(fields.clone(), fields.iter().map(column).collect(), None))
        }
        other => panic!("{other}"),
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn what_is_written_is_read(
        kind in prop::sample::select(&BOTH),
        compression in prop::sample::select(&["none", "snappy", "zstd"]),
        zone in prop::sample::select(&["UTC", "+05:30", "America/Los_Angeles", "Australia/Sydney"]),
        columns in prop::collection::vec(any_type(), 1..4),
        (rows, flush_every, seed) in (0..2500_usize, 1..4_usize, any::<u8>()),
    ) {
        let (format, batch) = (format_of(kind, compression, zone), sample(&columns, rows, seed));
        let bytes = encode(&*format, &batch, flush_every);
        let read = block_on(async { Table::new(format, batch.schema(), bytes).await.read(None).await });
        prop_assert_eq!(read.unwrap(), batch);
    }
}

#[tokio::test]
async fn every_type_of_orc_is_read_from_the_row_groups_that_match() {
    let nested = types::map(DataType::Int32, types::list(DataType::Struct(types::fields([("a", DataType::Boolean)]))));
    let batch = sample(&[scalar_types(), vec![nested]].concat(), 43_210, 3);
    for compression in ["none", "snappy"] {
        let table = Table::of(format_of(FileFormat::Orc, compression, "UTC"), &batch).await;
        let read = table.read(Some(col("id").eq(lit(19_999_i64)).or(col("id").gt(lit(30_000_i64))))).await;
        let kept = BooleanArray::from_iter((0..43_210).map(|id| Some(![0, 2].contains(&(id / 10_000)))));
        assert!(read.unwrap() == filter_record_batch(&batch, &kept).unwrap());
    }
}

#[tokio::test]
async fn damage_to_any_byte_is_harmless_or_names_the_file() {
    let nested = types::map(DataType::Int32, types::list(DataType::Utf8));
    let batch = sample(&[DataType::Decimal128(38, 9), types::TIMESTAMP, nested], 12, 5);
    for kind in BOTH {
        let format = format_of(kind, "none", "UTC");
        let (bytes, mut failures) = (encode(&*format, &batch, 1), 0);
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= [0xFF, 0x80, 0x01][at % 3];
            if let Err(error) = Table::new(format.clone(), batch.schema(), damaged).await.read(None).await {
                assert!(error.contains("s3://bucket/t/file"), "{kind:?} at {at}: {error}");
                failures += 1;
            }
        }
        assert!(failures > bytes.len() / 5);
    }
}

#[tokio::test]
async fn a_file_that_goes_while_it_is_read_is_not_called_damaged() {
    for kind in BOTH {
        let table = Table::of(format_of(kind, "none", "UTC"), &sample(&[], 9, 0)).await;
        let plans = [table.plan(None).await.unwrap(), table.plan(None).await.unwrap()];
        table.origin.store.put(&table.file.location, "other".into()).await.unwrap();
        for plan in plans {
            assert!(table.run(plan).await.unwrap_err().contains("s3://bucket/t/file was removed or replaced"));
            table.origin.store.delete(&table.file.location).await.unwrap();
        }
    }
}

#[tokio::test]
async fn equal_paths_in_two_stores_have_footers_of_their_own() {
    for kind in BOTH {
        let table = Table::of(format_of(kind, "none", "UTC"), &sample(&[], 9, 0)).await;
        table.format.check_file(&table.origin, &table.file).await.unwrap();
        let (store, url) = (Arc::new(InMemory::new()), ObjectStoreUrl::parse("s3://other").unwrap());
        assert!(table.format.check_file(&Origin { store, url, ..table.origin }, &table.file).await.is_err());
    }
}

#[tokio::test]
async fn a_footer_is_kept_only_while_it_is_used_between_sweeps() {
    for kind in BOTH {
        let Table { format, origin, file, .. } = Table::of(format_of(kind, "none", "UTC"), &sample(&[], 9, 0)).await;
        format.check_file(&origin, &file).await.unwrap();
        origin.store.delete(&file.location).await.unwrap();
        for (sweeps, is_kept) in [(1, true), (1, true), (2, false)] {
            (0..sweeps).for_each(|_| sweep_footers(&origin.runtime));
            assert_eq!(format.check_file(&origin, &file).await.is_ok(), is_kept);
        }
    }
}
