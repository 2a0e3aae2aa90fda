//! A Parquet file's footer, as Hive reads it: names in lower case, and types from the Parquet schema alone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use datafusion::common::ColumnStatistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as PhysicalType};
use datafusion::parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataBuilder, RowGroupMetaData,
};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::statistics::Statistics;
use object_store::{ObjectMeta, ObjectStore};
use skep_functions::types;

use super::adapter::{JULIAN, Stored, is_as_declared};
use super::schema;
use crate::columnar::calendar::{FIRST_GREGORIAN_DAY, FIRST_ZONED_INSTANT};
use crate::columnar::evolution::{check_readable, locate};
use crate::columnar::load::Selector;
use crate::columnar::{Decoded, footers};
use crate::{Result, Scan};

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// As they are to be decoded.
    columns: Fields,
    /// The same, with a mark on each leaf that may hold a day of the Julian calendar.
    pub marked: Fields,
}

impl footers::Footer for Footer {
    const FORMAT: &str = "Parquet";

    async fn fetch(store: &dyn ObjectStore, file: &ObjectMeta) -> Decoded<Self> {
        let reader = DFParquetMetadata::new(store, file).with_page_index_policy(Some(PageIndexPolicy::Optional));
        let found = reader.fetch_metadata().await.map_err(|error| error.message().into_owned())?;
        let (file, row_groups) = (found.file_metadata(), found.row_groups());
        // Some writers leave the total at 0, and the reader would then give no rows.
        let rows = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        if ![0, rows].contains(&file.num_rows()) {
            return Err("its row groups do not add up to its number of rows".into());
        }
        let descriptor = schema::for_reading(file.schema_descr())?;
        // INT96 reaches beyond the years that nanoseconds can hold.
        let columns = schema::map_leaves(parquet_to_arrow_schema(&descriptor, None)?.fields(), |leaf, field| {
            let is_int96 = descriptor.column(leaf).physical_type() == PhysicalType::INT96;
            if is_int96 { field.with_data_type(types::TIMESTAMP) } else { field }
        });
        let zone = property(file, "org.apache.spark.timeZone").or(property(file, "writer.time.zone"));
        let mark = [(JULIAN.to_owned(), zone.unwrap_or_default().to_owned())];
        let marked = schema::map_leaves(&columns, |leaf, field| {
            if may_be_julian(&found, leaf) { field.with_metadata(mark.clone().into()) } else { field }
        });

        let (created_by, orders) = (file.created_by().map(str::to_owned), file.column_orders().cloned());
        let file = FileMetaData::new(file.version(), rows, created_by, None, Arc::new(descriptor), orders);
        Ok(Self { metadata: Arc::new(without_float_bounds(file, Arc::unwrap_or_clone(found))?), columns, marked })
    }

    fn columns(&self) -> &Fields {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).fold(0, u64::saturating_add)
    }

    fn selector(&self) -> Selector {
        let total = self.rows() as usize;
        Box::new(move |file, rows| {
            let wanted = std::iter::once(rows.start as usize..rows.end as usize);
            (file.with_extension(ParquetRowSelection::new(RowSelection::from_consecutive_ranges(wanted, total))), 0)
        })
    }

    fn memory_size(&self) -> usize {
        self.metadata.memory_size() + self.columns.size() + self.marked.size()
    }
}

impl Footer {
    /// Gives a file its statistics and its columns. Fails if one that is wanted cannot be read faithfully.
    pub fn describe(&self, file: PartitionedFile, scan: &Scan) -> Result<PartitionedFile> {
        let (table, name) = (scan.schema.file_schema().fields(), scan.origin.name_of(&file.object_meta));
        let positions = locate(table, &self.marked);
        // DataFusion finds statistics by name. The empty name finds none.
        let mut as_stored = Vec::with_capacity(table.len());
        for (index, (declared, position)) in table.iter().zip(positions).enumerate() {
            let is_wanted = scan.projection.is_none_or(|projection| projection.contains(&index));
            let stored = position.map(|position| &self.marked[position]).filter(|_| is_wanted);
            stored.map(|stored| check_readable(stored, declared, &name)).transpose()?;
            let alike = stored.filter(|stored| is_as_declared(stored, declared) && !stored.data_type().is_nested());
            as_stored.push(declared.as_ref().clone().with_name(alike.map_or("", |stored| stored.name())));
        }
        let as_stored = Arc::new(Schema::new(as_stored));
        let mut statistics = DFParquetMetadata::statistics_from_parquet_metadata(&self.metadata, &as_stored)?;
        for (field, known) in as_stored.fields().iter().zip(&mut statistics.column_statistics) {
            if field.name().is_empty() {
                *known = ColumnStatistics::new_unknown();
            } else if let Precision::Inexact(count) = &mut known.distinct_count {
                *count = distinct_count(&self.metadata, field.name()).max(*count);
            }
        }
        let decoded: Fields = self.columns.iter().map(|column| kept_as_bytes(column, table)).collect();
        Ok(file
            .with_statistics(Arc::new(statistics))
            .with_arrow_schema(Arc::new(Schema::new(decoded)))
            .with_extension(Stored(self.marked.clone())))
    }
}

/// DataFusion gives the count of one row group, which may hold one month of many. Here, only row groups with the same
/// bounds are taken to hold the same values.
fn distinct_count(metadata: &ParquetMetaData, name: &str) -> usize {
    let leaves = metadata.file_metadata().schema_descr().columns();
    let Some(leaf) = leaves.iter().position(|leaf| leaf.path().parts() == [name]) else { return 0 };
    let mut by_bounds = HashMap::new();
    for known in metadata.row_groups().iter().filter_map(|group| group.column(leaf).statistics()) {
        let count = by_bounds.entry((known.min_bytes_opt(), known.max_bytes_opt())).or_insert(0);
        *count = known.distinct_count_opt().map_or(0, |count| count as usize).max(*count);
    }
    by_bounds.into_values().fold(0, usize::saturating_add)
}

/// DataFusion would decode bytes as the string that a table declares, and nothing would check that they are UTF-8.
fn kept_as_bytes(column: &FieldRef, table: &Fields) -> FieldRef {
    let is_string = || table.find(column.name()).is_some_and(|(_, declared)| declared.data_type().is_string());
    if *column.data_type() != DataType::Binary || !is_string() {
        return Arc::clone(column);
    }
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Binary));
    Arc::new(column.as_ref().clone().with_data_type(dictionary))
}

fn property<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let found = file.key_value_metadata()?.iter().find(|pair| pair.key == key)?;
    Some(found.value.as_deref().unwrap_or_default())
}

/// Whether Spark or Hive marked the leaf as in the old calendar, and its bounds allow a value that differs there.
fn may_be_julian(metadata: &ParquetMetaData, leaf: usize) -> bool {
    let (file, column) = (metadata.file_metadata(), metadata.file_metadata().schema_descr().column(leaf));
    let (since, mark) = match column.physical_type() {
        PhysicalType::INT96 => ((3, 1), "org.apache.spark.legacyINT96"),
        _ => ((3, 0), "org.apache.spark.legacyDateTime"),
    };
    let spark = property(file, "org.apache.spark.version").and_then(|version| {
        let mut numbers = version.split('.').map(str::parse::<u32>);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    });
    let by_spark = spark.is_some_and(|version| version < since) || property(file, mark).is_some();
    let by_hive = property(file, "writer.date.proleptic") == Some("false");
    let first_safe = match (column.logical_type_ref(), column.converted_type()) {
        _ if column.physical_type() == PhysicalType::INT96 => return by_spark || by_hive,
        (_, ConvertedType::DATE) if by_spark || by_hive => FIRST_GREGORIAN_DAY.into(),
        (Some(LogicalType::Timestamp(it)), _) if !it.is_adjusted_to_u_t_c || it.unit == TimeUnit::NANOS => {
            return false;
        }
        (_, ConvertedType::TIMESTAMP_MILLIS) if by_spark => FIRST_ZONED_INSTANT / 1000,
        (_, ConvertedType::TIMESTAMP_MICROS) if by_spark => FIRST_ZONED_INSTANT,
        _ => return false,
    };
    let least = |row_group: &RowGroupMetaData| match row_group.column(leaf).statistics()? {
        Statistics::Int32(bounds) => bounds.min_opt().copied().map(i64::from),
        Statistics::Int64(bounds) => bounds.min_opt().copied(),
        _ => None,
    };
    metadata.row_groups().iter().any(|row_group| least(row_group).is_none_or(|least| least < first_safe))
}

/// Parquet's bounds leave NaN out, so pruning by them would lose it: it is greater than every number.
fn without_float_bounds(file: FileMetaData, metadata: ParquetMetaData) -> Decoded<ParquetMetaData> {
    let mut old = metadata.into_builder();
    let (mut row_groups, mut page_bounds) = (old.take_row_groups(), old.take_column_index());
    for column in row_groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
        let is_half = column.column_descr().logical_type_ref() == Some(&LogicalType::Float16);
        if is_half || matches!(column.column_type(), PhysicalType::FLOAT | PhysicalType::DOUBLE) {
            *column = column.clone().into_builder().clear_statistics().build()?;
        }
    }
    for bounds in page_bounds.iter_mut().flatten().flatten() {
        if matches!(bounds, ColumnIndexMetaData::FLOAT(_) | ColumnIndexMetaData::DOUBLE(_)) {
            *bounds = ColumnIndexMetaData::NONE;
        }
    }
    Ok(ParquetMetaDataBuilder::new(file)
        .set_row_groups(row_groups)
        .set_column_index(page_bounds)
        .set_offset_index(old.take_offset_index())
        .build())
}
