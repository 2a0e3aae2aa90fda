//! The rows of SHOW PARTITIONS and SHOW TABLETS, as tables that a query can filter and sort.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use itertools::Itertools;
use skep_metastore::warehouse::Scheme;

use crate::cache::Caching;
use crate::definition::bounds_text;
use crate::partition::Partition;
use crate::segment::{Segment, runs};
use crate::{Result, WarehouseTable};

/// A column's name, and its value for an item. With no item, that is a NULL of its type.
type Column<'a, T> = (&'a str, &'a dyn Fn(Option<T>) -> ScalarValue);

type Tablet<'a> = (&'a Partition, u32);

impl WarehouseTable {
    pub fn partition_names(&self) -> impl Iterator<Item = &str> {
        self.state.partitions.in_order(false).map(|partition| partition.name(self.shape()))
    }

    pub(crate) fn partition_list(&self, is_temporary: bool) -> Result<Arc<dyn TableProvider>> {
        let (shape, layout) = (self.shape(), self.shape().layout());
        let property = |partition: &Partition, key: &str| {
            partition.record.properties.get(key).or(self.table().definition.description.properties.get(key)).cloned()
        };
        let time = |millis: Option<i64>| {
            ScalarValue::TimestampMicrosecond(millis.map(|millis| millis / 1000 * 1_000_000), None)
        };
        let is_list = matches!(layout.partitioning, Scheme::List | Scheme::Values);
        let bounds = |one: &Partition| {
            if layout.partitioning == Scheme::None { String::new() } else { bounds_text(&one.record.bounds) }
        };
        let distribution = if layout.bucket_key.is_empty() { "ALL KEY".into() } else { layout.bucket_key.join(", ") };
        let columns: [Column<&Partition>; _] = [
            ("PartitionId", &|one| one.map(|one| one.id).into()),
            ("PartitionName", &|one| text(one.map(|one| one.name(shape).into()))),
            ("VisibleVersion", &|one| one.map(|one| one.record.version).into()),
            ("VisibleVersionTime", &|one| time(one.map(|one| one.record.written))),
            ("VisibleVersionHash", &|_| 0_i64.into()),
            ("State", &|_| text(Some("NORMAL".into()))),
            ("PartitionKey", &|_| text(Some(layout.partition_key.join(", ")))),
            (if is_list { "List" } else { "Range" }, &|one| text(one.map(bounds))),
            ("DistributionKey", &|_| text(Some(distribution.clone()))),
            ("Buckets", &|one| one.map(|one| one.record.buckets as i32).into()),
            ("ReplicationNum", &|one| one.and_then(|one| property(one, "replication_num")?.parse::<i32>().ok()).into()),
            ("StorageMedium", &|one| text(one.map(|one| property(one, "storage_medium").unwrap_or("HDD".into())))),
            ("CooldownTime", &|_| time(None)),
            ("LastConsistencyCheckTime", &|_| time(None)),
            ("DataSize", &|one| total(one.map(|one| &one.segments[..]), Segment::size)),
            ("IsInMemory", &|one| one.map(|one| one.caching(shape) == Caching::Favoured).into()),
            ("RowCount", &|one| total(one.map(|one| &one.segments[..]), Segment::live_rows)),
        ];
        table_of(&self.state.partitions.in_order(is_temporary).map(|one| &**one).collect_vec(), &columns)
    }

    pub(crate) fn tablet_list(&self) -> Result<Arc<dyn TableProvider>> {
        fn segments(tablet: Option<Tablet<'_>>) -> Option<&[Arc<Segment>]> {
            tablet.map(|(partition, bucket)| partition.tablet(bucket))
        }
        let rowsets = |all: &[Arc<Segment>]| all.iter().map(|segment| segment.record.versions).dedup().count() as i64;
        let columns: [Column<Tablet>; _] = [
            ("PartitionName", &|one| text(one.map(|(partition, _)| partition.name(self.shape()).into()))),
            ("Bucket", &|one| one.map(|(_, bucket)| bucket as i32).into()),
            ("Rowsets", &|one| segments(one).map(rowsets).into()),
            ("Runs", &|one| segments(one).map(|all| runs(all).count() as i64).into()),
            ("Segments", &|one| total(segments(one), |_| 1)),
            ("RowCount", &|one| total(segments(one), Segment::live_rows)),
            ("DeletedRows", &|one| total(segments(one), |segment| segment.deleted.len())),
            ("DataSize", &|one| total(segments(one), Segment::size)),
        ];
        let partitions = self.state.partitions.in_order(false);
        table_of(
            &partitions.flat_map(|one| (0..one.record.buckets).map(|bucket| (&**one, bucket))).collect_vec(),
            &columns,
        )
    }
}

fn text(text: Option<String>) -> ScalarValue {
    ScalarValue::Utf8View(text)
}

fn total(segments: Option<&[Arc<Segment>]>, figure: fn(&Segment) -> u64) -> ScalarValue {
    segments.map(|all| all.iter().map(|segment| figure(segment) as i64).sum::<i64>()).into()
}

fn table_of<T: Copy>(items: &[T], columns: &[Column<T>]) -> Result<Arc<dyn TableProvider>> {
    let arrays = columns.iter().map(|(name, value)| {
        let values = ScalarValue::iter_to_array(items.iter().copied().map(Some).chain([None]).map(value))?;
        Ok((name, values.slice(0, items.len()), true))
    });
    let batch = RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?)?;
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}
