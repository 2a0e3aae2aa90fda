//! CREATE TABLE.

use skep_dialect::warehouse::{Column, CreateTable};
use skep_dialect::{ColumnDefinition, IfExists, Planned};
use skep_warehouse::{Edit, Mode, WarehouseTable};

use super::write::{Destination, Writing};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;
use crate::statements::create::{is_free, make_room};
use crate::statements::query::columns_to_store;

impl Run {
    pub(in crate::statements) async fn create_warehouse_table(&self, mut statement: CreateTable) -> Result<Outcome> {
        let (name, if_exists) = (self.own_name(&statement.name)?, statement.if_exists);
        if !is_free(&mut self.snapshot().await?, &name, if_exists).await? {
            return Ok(Outcome::default());
        }
        let source = match statement.query.take() {
            Some(_) if !statement.columns.is_empty() => {
                return Err(Error::Invalid("CREATE TABLE AS takes its types from the query. List only names".into()));
            }
            Some(query) => Some(self.plan(query).await?),
            None => None,
        };
        if let Some(source) = &source {
            statement.columns = columns_of(source, &statement.renamed)?;
        }
        let description = self.description(std::mem::take(&mut statement.notes));
        let edit = self.engine.warehouse.create(name, description, statement, self.zone()?)?;
        let Some(source) = source else { return self.record_new_table(edit, if_exists).await };

        let table = edit.preview(&self.engine.warehouse);
        let options = self.write_options(Mode::Append, None)?;
        let destination = Destination::New(Box::new(edit), if_exists);
        self.write_tablets(vec![Writing { table, destination, rows: source.plan, options, label: None }]).await
    }

    /// LIKE a warehouse table, with no clause of a Hive table's.
    pub(in crate::statements) async fn create_like(
        &self,
        statement: skep_dialect::CreateTable,
        other: &WarehouseTable,
    ) -> Result<Outcome> {
        let (name, description) = (self.own_name(&statement.name)?, self.description(statement.notes));
        self.record_new_table(self.engine.warehouse.create_like(name, description, other)?, statement.if_exists).await
    }

    async fn record_new_table(&self, edit: Edit, if_exists: IfExists) -> Result<Outcome> {
        let mut transaction = self.final_transaction().await?;
        if let Some(removal) = make_room(&self.engine.storage, &mut transaction, edit.table(), if_exists).await? {
            edit.record(&mut transaction).await?;
            transaction.commit().await?;
            self.finish_all(removal.as_slice()).await;
        }
        Ok(Outcome::default())
    }
}

fn columns_of(source: &Planned, names: &[String]) -> Result<Vec<Column>> {
    if !names.is_empty() && names.len() != source.columns.len() {
        return Err(Error::Invalid(format!("{} names are given for {} columns", names.len(), source.columns.len())));
    }
    let columns = columns_to_store(source).into_iter().enumerate().map(|(place, column)| {
        let name = names.get(place).cloned().unwrap_or(column.name);
        Column {
            definition: ColumnDefinition { name, data_type: column.data_type, comment: None },
            traits: Default::default(),
        }
    });
    Ok(columns.collect())
}
