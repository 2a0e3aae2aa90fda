//! What a footer says of the values in each row group, in the table's terms.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::Schema;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::RowGroupMetaData;

use super::Footer;
use super::adapter::is_as_declared;

pub struct Bounds<'a> {
    pub footer: &'a Footer,
    pub table: &'a TableSchema,
    /// Where the file has each of the table's columns.
    pub positions: &'a [Option<usize>],
    pub partition_values: &'a [ScalarValue],
}

impl Bounds<'_> {
    fn groups(&self) -> &[RowGroupMetaData] {
        self.footer.metadata.row_groups()
    }

    fn of_partition(&self, column: &Column) -> Option<ArrayRef> {
        let (place, _) = self.table.table_partition_cols().find(&column.name)?;
        self.partition_values[place].to_array_of_size(self.groups().len()).ok()
    }

    fn of_stored<T>(&self, column: &Column, read: impl Fn(&StatisticsConverter) -> ParquetResult<T>) -> Option<T> {
        let (place, declared) = self.table.file_schema().column_with_name(&column.name)?;
        let stored = &self.footer.marked[self.positions[place]?];
        if !is_as_declared(stored, declared) || stored.data_type().is_nested() {
            return None;
        }
        // It finds a column by its position among these.
        let fields = self.footer.marked.iter().map(|field| match Arc::ptr_eq(field, stored) {
            true => Arc::new(declared.clone().with_name(stored.name())),
            false => Arc::new(field.as_ref().clone().with_name("")),
        });
        let (schema, leaves) =
            (Schema::new(Vec::from_iter(fields)), self.footer.metadata.file_metadata().schema_descr());
        read(
            &StatisticsConverter::try_new(stored.name(), &schema, leaves).ok()?.with_missing_null_counts_as_zero(false),
        )
        .ok()
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of_partition(column).or_else(|| self.of_stored(column, |found| found.row_group_mins(self.groups())))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of_partition(column).or_else(|| self.of_stored(column, |found| found.row_group_maxes(self.groups())))
    }

    fn num_containers(&self) -> usize {
        self.groups().len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of_stored(column, |found| found.row_group_null_counts(self.groups()))?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.groups().iter().map(|group| group.num_rows() as u64))))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
