//! Hive tables of every format. A piece is some files, or ranges of their bytes.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use async_trait::async_trait;
use chrono::DateTime;
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::listing::{FileRange, PartitionedFile};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::TaskContext;
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_proto::physical_plan::DefaultPhysicalExtensionCodec;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf;
use plan_prost::Message;
use skep_hive::{PortableScan, Wanted};
use skep_vector::renumbered;

use super::{Batches, Kind, Leaf, Plan, Task, from_json, to_json, unreadable};

pub struct Hive;

#[derive(Message)]
#[prost(prost_path = "plan_prost", skip_debug)]
struct Common {
    #[prost(bytes = "vec", tag = 1)]
    scan: Vec<u8>,
    /// The columns that files hold, and then those of partitions.
    #[prost(message, required, tag = 2)]
    table: protobuf::Schema,
    #[prost(uint64, tag = 3)]
    stored_columns: u64,
    #[prost(uint64, repeated, tag = 4)]
    wanted_columns: Vec<u64>,
    #[prost(bytes = "vec", repeated, tag = 5)]
    filters: Vec<Vec<u8>>,
    #[prost(uint64, optional, tag = 6)]
    limit: Option<u64>,
}

#[derive(Message)]
#[prost(prost_path = "plan_prost")]
struct Piece {
    #[prost(message, repeated, tag = 1)]
    files: Vec<File>,
}

/// DataFusion's own message lacks the tag by which S3 tells versions apart.
#[derive(Message)]
#[prost(prost_path = "plan_prost")]
struct File {
    #[prost(string, tag = 1)]
    path: String,
    #[prost(uint64, tag = 2)]
    size: u64,
    #[prost(int64, tag = 3)]
    modified_seconds: i64,
    #[prost(uint32, tag = 4)]
    modified_nanos: u32,
    #[prost(string, optional, tag = 5)]
    e_tag: Option<String>,
    #[prost(message, optional, tag = 6)]
    range: Option<protobuf::FileRange>,
    #[prost(message, repeated, tag = 7)]
    partition_values: Vec<protobuf::ScalarValue>,
}

/// The leaf gives plain columns. What the scan was to compute from them goes above it, and travels as any projection.
pub fn ship(plan: &Plan, config: &FileScanConfig) -> Result<Option<Plan>> {
    let Some(scan) = PortableScan::of(config) else { return Ok(None) };
    let (source, table) = (config.file_source(), config.file_source().table_schema().table_schema());
    let all = || ProjectionExprs::from_indices(&Vec::from_iter(0..table.fields().len()), table);
    let projection = source.projection().cloned().unwrap_or_else(all);
    let columns = projection.column_indices();

    let (filter, context) = (source.filter(), TaskContext::default());
    let filters = filter.iter().flat_map(split_conjunction).filter_map(|filter| for_pruning(filter, table, &context));
    let common = Common {
        scan: to_json(&scan)?,
        table: protobuf::Schema::try_from(&**table)?,
        stored_columns: config.file_schema().fields().len() as u64,
        wanted_columns: columns.iter().map(|column| *column as u64).collect(),
        filters: filters.collect(),
        limit: config.limit.map(|limit| limit as u64),
    };
    let limit = config.limit.map(|limit| format!(", limit={limit}")).unwrap_or_default();
    let leaf = Leaf {
        kind: Hive.name().into(),
        label: format!("hive={}, file_type={}{limit}", scan.table, source.file_type()),
        schema: Arc::new(table.project(&columns)?),
        common: common.encode_to_vec(),
        pieces: config.file_groups.iter().map(piece_of).collect::<Result<_>>()?,
    };
    let place = |column: usize| columns.partition_point(|other| *other < column);
    let projection = projection.try_map_exprs(|expression| renumbered(&expression, place))?;
    Ok(Some(Arc::new(ProjectionExec::try_new(projection.iter().cloned(), leaf.in_place_of(plan)?)?)))
}

#[async_trait]
impl Kind for Hive {
    fn name(&self) -> &'static str {
        "hive"
    }

    async fn open(&self, task: Task) -> Result<Batches> {
        let common = Common::decode(&task.common[..]).map_err(unreadable)?;
        let table = Schema::try_from(&common.table)?;
        let (stored, partition_columns) = table
            .fields()
            .split_at_checked(common.stored_columns as usize)
            .ok_or_else(|| unreadable("it has too few columns"))?;
        let schema = TableSchema::builder(Arc::new(Schema::new(stored)));
        let wanted = Wanted {
            schema: schema.with_table_partition_cols(Fields::from(partition_columns)).build(),
            columns: common.wanted_columns.iter().map(|column| *column as usize).collect(),
            filters: common
                .filters
                .iter()
                .map(|filter| parse_filter(filter, &table, &task.context))
                .collect::<Result<_>>()?,
            limit: common.limit.map(|limit| limit as usize),
            files: Piece::decode(&task.piece[..])
                .map_err(unreadable)?
                .files
                .into_iter()
                .map(file_of)
                .collect::<Result<_>>()?,
        };
        let scan: PortableScan = from_json(&common.scan)?;
        let (batches, metrics) = scan.read(wanted, Arc::clone(&task.notices), Arc::clone(&task.context)).await?;
        task.report(metrics);
        Ok(batches)
    }
}

/// A scan's filter only prunes, and the plan tests every row again, so any part may stay behind. One does that calls
/// a function, which no statistics can answer, or that another operator would fill in as it runs.
fn for_pruning(filter: &PhysicalExprRef, table: &Schema, context: &TaskContext) -> Option<Vec<u8>> {
    let filter = Some(filter).filter(|filter| snapshot_generation(filter) == 0)?;
    let bytes = serialize_physical_expr(filter, &DefaultPhysicalExtensionCodec {}).ok()?.encode_to_vec();
    parse_filter(&bytes, table, context).is_ok().then_some(bytes)
}

fn parse_filter(bytes: &[u8], table: &Schema, context: &TaskContext) -> Result<PhysicalExprRef> {
    let filter = protobuf::PhysicalExprNode::decode(bytes).map_err(unreadable)?;
    parse_physical_expr(&filter, context, table, &DefaultPhysicalExtensionCodec {})
}

fn piece_of(group: &FileGroup) -> Result<Vec<u8>> {
    let file = |PartitionedFile { object_meta: object, partition_values, range, .. }: &PartitionedFile| {
        let values = partition_values.iter().map(protobuf::ScalarValue::try_from);
        Ok(File {
            path: object.location.to_string(),
            size: object.size,
            modified_seconds: object.last_modified.timestamp(),
            modified_nanos: object.last_modified.timestamp_subsec_nanos(),
            e_tag: object.e_tag.clone(),
            range: range.as_ref().map(|range| protobuf::FileRange { start: range.start, end: range.end }),
            partition_values: values.collect::<std::result::Result<_, _>>()?,
        })
    };
    Ok(Piece { files: group.iter().map(file).collect::<Result<_>>()? }.encode_to_vec())
}

fn file_of(file: File) -> Result<PartitionedFile> {
    let modified = DateTime::from_timestamp(file.modified_seconds, file.modified_nanos);
    let object = ObjectMeta {
        location: Path::parse(&file.path).map_err(unreadable)?,
        last_modified: modified.ok_or_else(|| unreadable("a file's time is out of range"))?,
        size: file.size,
        e_tag: file.e_tag,
        version: None,
    };
    let values = file.partition_values.iter().map(ScalarValue::try_from).collect::<std::result::Result<_, _>>()?;
    let mut whole = PartitionedFile::new_from_meta(object).with_partition_values(values);
    whole.range = file.range.map(|range| FileRange { start: range.start, end: range.end });
    Ok(whole)
}
