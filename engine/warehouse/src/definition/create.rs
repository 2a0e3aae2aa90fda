//! CREATE TABLE.

use std::sync::Arc;

use skep_dialect::warehouse::{self, CreateTable, NewPartitions, PartitionOptions};
use skep_dialect::{ColumnDefinition, HiveType};
use skep_functions::Zone;
use skep_metastore::views::Materialization;
use skep_metastore::warehouse::{Aggregation, Bound, Bounds, KeyModel, Layout, Scheme, Tablets, Traits};
use skep_metastore::{Column, Description, Table, TableDefinition, TableId, TableKind, TableName};

use super::properties::{self, REPLICAS, TIME_ZONE};
use super::rules;
use crate::partition::{Partition, Partitions};
use crate::shape::Shape;
use crate::{Edit, Result, Warehouse, WarehouseTable};

/// Of the key that a table gets when it names none.
const IMPLIED_KEY_COLUMNS: usize = 3;

impl Warehouse {
    /// An edit that makes a table. `zone` is the session's.
    pub fn create(
        &self,
        name: TableName,
        description: Description,
        statement: CreateTable,
        zone: Zone,
    ) -> Result<Edit> {
        let CreateTable { columns, model, layout, partitions, .. } = statement;
        let layout = match model {
            Some(model) => Layout { model, ..layout },
            None => with_implied_key(layout, &columns),
        };
        let columns = columns.into_iter().zip(1..).map(|(mut column, id)| {
            column.traits.is_required |=
                layout.model == KeyModel::Primary && layout.key.contains(&column.definition.name);
            stored(column, id)
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let description = completed(description, &columns, &layout, zone.to_string())?;
        let mut edit = self.new_table(name, description, columns, layout, None)?.with_only_partition()?;
        for mut declared in partitions {
            let options = if let NewPartitions::One { options, .. } = &mut declared {
                std::mem::take(options)
            } else {
                Default::default()
            };
            edit.declare(declared, &options, false, false)?;
        }
        edit.partitions.check().map(|()| edit)
    }

    /// An edit that makes a materialized view. It keeps all rows, and only a refresh gives it partitions.
    pub fn create_view(
        &self,
        name: TableName,
        description: Description,
        columns: Vec<Column>,
        layout: Layout,
        view: Materialization,
    ) -> Result<Edit> {
        let (mut declared, mut kept) = (Vec::new(), Vec::new());
        for (Column { name, type_name, comment, source, .. }, id) in columns.into_iter().zip(1..) {
            let definition = ColumnDefinition { name, data_type: type_name.parse()?, comment };
            let column = warehouse::Column { definition, traits: Traits::default() };
            kept.push(Column { source, ..stored(column.clone(), id)? });
            declared.push(column);
        }
        let layout = with_implied_key(layout, &declared);
        let description = completed(description, &kept, &layout, view.zone.clone())?;
        self.new_table(name, description, kept, layout, Some(Box::new(view)))?.with_only_partition()
    }

    /// It gets the other's partitions, unless writes make them. The description's own entries win.
    pub fn create_like(&self, name: TableName, mut description: Description, other: &WarehouseTable) -> Result<Edit> {
        let (TableDefinition { columns, description: model, .. }, layout) =
            (other.table().definition.clone(), other.shape().layout());
        description.comment = description.comment.or(model.comment);
        description.properties =
            model.properties.into_iter().chain(properties::checked(&description.properties)?).collect();
        let fresh =
            |column: Column| Column { source: None, traits: Traits { backfill: None, ..column.traits }, ..column };
        let mut edit =
            self.new_table(name, description, columns.into_iter().map(fresh).collect(), layout.clone(), None)?;
        for partition in other.state.partitions.of_kind(false).filter(|_| !layout.partitioning.is_automatic()) {
            edit.insert(Partition::new(&edit.shape, 0, partition.twin().record)?);
        }
        Ok(edit)
    }

    fn new_table(
        &self,
        name: TableName,
        description: Description,
        columns: Vec<Column>,
        layout: Layout,
        view: Option<Box<Materialization>>,
    ) -> Result<Edit> {
        let (id, last_column) = (TableId::random(), columns.iter().map(|column| column.traits.id).max().unwrap_or(0));
        let location = self.settings.location.join(id.as_str());
        let kind = TableKind::Warehouse(Tablets {
            location,
            layout,
            revision: 0,
            last_column,
            last_partition: 0,
            view,
            has_views: false,
        });
        let definition = TableDefinition { description, columns, partition_columns: Vec::new(), kind };
        let shape = Shape::new(Table { id, name, definition })?;
        rules::check(&shape).map(|()| Edit::new(Arc::new(shape), Partitions::default()))
    }
}

impl Edit {
    /// A new table with no PARTITION BY has one partition for all rows.
    fn with_only_partition(mut self) -> Result<Self> {
        if self.shape.layout().partitioning == Scheme::None {
            let everything =
                Bounds::Range { lower: Bound::default(), upper: Bound { values: Vec::new(), then_max: true } };
            self.insert(Partition::empty(&self.shape, String::new(), everything, &PartitionOptions::default())?);
        }
        Ok(self)
    }
}

/// With its properties checked, and those added that every new table records.
fn completed(mut description: Description, columns: &[Column], layout: &Layout, zone: String) -> Result<Description> {
    description.properties = properties::checked(&description.properties)?;
    description.properties.entry(REPLICAS.into()).or_insert("3".into());
    let is_timestamp = |column: &Column| matches!(column.type_name.parse(), Ok(HiveType::Timestamp));
    if columns.iter().any(|column| is_timestamp(column) && layout.partition_key.contains(&column.name)) {
        description.properties.entry(TIME_ZONE.into()).or_insert(zone);
    }
    Ok(description)
}

fn with_implied_key(layout: Layout, columns: &[warehouse::Column]) -> Layout {
    let name = |column: &warehouse::Column| column.definition.name.clone();
    if columns.iter().any(|column| column.traits.aggregation.is_some()) {
        let key = columns.iter().filter(|column| column.traits.aggregation.is_none()).map(name).collect();
        return Layout { model: KeyModel::Aggregate, key, ..layout };
    }
    let first =
        columns.iter().take_while(|column| layout.order.is_empty() && rules::can_be_key(&column.definition.data_type));
    Layout { model: KeyModel::Duplicate, key: first.take(IMPLIED_KEY_COLUMNS).map(name).collect(), ..layout }
}

/// A sum of decimals is given all the digits that there are.
pub fn stored(warehouse::Column { definition, traits }: warehouse::Column, id: u32) -> Result<Column> {
    let ColumnDefinition { name, mut data_type, comment } = definition;
    if let (HiveType::Decimal { precision, .. }, Some(Aggregation::Sum)) = (&mut data_type, traits.aggregation) {
        *precision = 38;
    }
    // Read back, which puts the names of struct fields in lower case.
    let type_name = data_type.to_string().parse::<HiveType>()?.to_string();
    Ok(Column { name, type_name, comment, traits: Traits { id, ..traits }, ..Column::default() })
}
