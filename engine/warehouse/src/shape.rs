//! A table's definition in the form that reads and writes work with. Columns are given by position.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use skep_dialect::warehouse::ADDRESS;
use skep_dialect::{HiveType, suggestion};
use skep_functions::{Cast, OnFailure, Zone, types};
use skep_metastore::warehouse::{KeyModel, Layout, Tablets};
use skep_metastore::{Column, Table, TableDefinition, TableId, TableName};

use crate::definition::{Options, value_of_default};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Shape {
    pub table: Table,
    pub tablets: Tablets,
    pub options: Options,
    pub types: Vec<HiveType>,
    /// The table's columns, and then a row's address.
    pub schema: SchemaRef,
    pub backfills: Vec<ScalarValue>,
    pub key: Vec<usize>,
    /// What each segment is sorted by.
    pub order: Vec<usize>,
    pub partition_key: Vec<usize>,
    pub bucket_key: Vec<usize>,
    /// The columns of each bloom filter.
    pub blooms: Vec<Vec<usize>>,
}

/// All that another process needs to make the same shape.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortableShape {
    id: TableId,
    database: String,
    table: String,
    definition: TableDefinition,
}

impl PortableShape {
    pub fn open(self) -> Result<Shape> {
        let Self { id, database, table, definition } = self;
        Shape::new(Table { id, name: TableName { database, table }, definition })
    }
}

impl Shape {
    pub fn new(table: Table) -> Result<Self> {
        let tablets = table.definition.tablets().cloned();
        let tablets = tablets.ok_or_else(|| Error::Refused(format!("{} is not a warehouse table", table.name)))?;
        let (columns, layout) = (&table.definition.columns, &tablets.layout);
        let options = Options::read(&table.definition.description.properties)?;
        let types = columns.iter().map(|column| Ok(column.type_name.parse()?)).collect::<Result<Vec<HiveType>>>()?;
        let fields = columns.iter().zip(&types).map(|(column, data_type)| {
            data_type.to_field(&column.name).with_data_type(types::in_query(&data_type.to_arrow()))
        });
        let schema = Schema::new(fields.chain([Field::new(ADDRESS, DataType::Int64, true)]).collect::<Vec<_>>());
        let backfills = columns
            .iter()
            .zip(&types)
            .map(|(column, data_type)| value_of_default(column.traits.backfill.as_deref(), data_type, Zone::Utc));

        let positions = |names: &[String]| names.iter().map(|name| position(columns, name)).collect::<Result<Vec<_>>>();
        let key = positions(&layout.key)?;
        let order = if layout.order.is_empty() { key.clone() } else { positions(&layout.order)? };
        let mut filtered = positions(&options.bloom_columns)?;
        filtered.extend(positions(&layout.indexes.iter().map(|index| index.column.clone()).collect::<Vec<_>>())?);
        let mut blooms: Vec<_> = filtered.into_iter().map(|column| vec![column]).collect();
        // Nothing else could find a primary key in segments that are sorted by other columns.
        blooms.extend((layout.model == KeyModel::Primary && order != key).then(|| key.clone()));
        blooms.sort();
        blooms.dedup();
        Ok(Self {
            partition_key: positions(&layout.partition_key)?,
            bucket_key: positions(&layout.bucket_key)?,
            backfills: backfills.collect::<Result<_>>()?,
            schema: Arc::new(schema),
            table,
            tablets,
            options,
            types,
            key,
            order,
            blooms,
        })
    }

    pub fn portable(&self) -> PortableShape {
        let Table { id, name: TableName { database, table }, definition } = self.table.clone();
        PortableShape { id, database, table, definition }
    }

    pub fn layout(&self) -> &Layout {
        &self.tablets.layout
    }

    pub fn model(&self) -> KeyModel {
        self.tablets.layout.model
    }

    pub fn has_unique_key(&self) -> bool {
        self.model() != KeyModel::Duplicate
    }

    pub fn columns(&self) -> &[Column] {
        &self.table.definition.columns
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.types.len()).collect()
    }

    /// The position of the address, which is no stored column.
    pub fn address(&self) -> usize {
        self.types.len()
    }

    pub fn type_of(&self, column: usize) -> &DataType {
        self.schema.field(column).data_type()
    }

    pub fn ids(&self, columns: &[usize]) -> Vec<u32> {
        columns.iter().map(|column| self.columns()[*column].traits.id).collect()
    }

    /// Writes a value of a partition's bounds. Of a time that the table's clock shows twice, the later is in UTC.
    pub fn spell(&self, column: usize, values: &ArrayRef, row: usize) -> Result<Option<String>> {
        let text = text_of(values, row, self.options.zone)?;
        if *self.parse(column, text.as_deref())? == *values.slice(row, 1) {
            return Ok(text);
        }
        Ok(text_of(values, row, Zone::Utc)?.map(|text| text + "Z"))
    }

    /// Reads a value of a partition's bounds.
    pub fn parse(&self, column: usize, text: Option<&str>) -> Result<ArrayRef> {
        let (cast, text) =
            (Cast { zone: self.options.zone, on_failure: OnFailure::Error }, StringViewArray::from(vec![text]));
        cast.apply(&(Arc::new(text) as ArrayRef), self.type_of(column)).map_err(|error| {
            Error::Refused(format!(
                "A partition's value for {} is wrong: {}",
                self.columns()[column].name,
                error.message()
            ))
        })
    }
}

pub fn position(columns: &[Column], name: &str) -> Result<usize> {
    columns.iter().position(|column| column.name == name).ok_or_else(|| {
        let hint = suggestion(name, columns.iter().map(|column| column.name.as_str()));
        skep_dialect::Error::NoSuchColumn(format!("Column '{name}' not found{hint}")).into()
    })
}

/// One value as `CAST(... AS STRING)` gives it.
pub fn text_of(values: &ArrayRef, row: usize, zone: Zone) -> Result<Option<String>> {
    let text = Cast { zone, on_failure: OnFailure::Wrap }.apply(&values.slice(row, 1), &types::STRING)?;
    Ok(ScalarValue::try_from_array(&text, 0)?.try_as_str().flatten().map(str::to_owned))
}
