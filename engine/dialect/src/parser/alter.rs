//! ALTER, and the other statements that work on a table that is there: MSCK, TRUNCATE, ANALYZE and REFRESH.

use datafusion::logical_expr::Operator;

use super::Reader;
use super::ddl::check_new_name;
use crate::{
    Alteration, Analysis, ColumnAlteration, ColumnChange, ColumnDefinition, Comparison, FormatClauses, PartitionChange,
    PartitionSpec, Place, Result, Statement, warehouse,
};

const COMPARISONS: [(&str, Operator); 7] = [
    ("=", Operator::Eq),
    ("<>", Operator::NotEq),
    ("!=", Operator::NotEq),
    ("<", Operator::Lt),
    ("<=", Operator::LtEq),
    (">", Operator::Gt),
    (">=", Operator::GtEq),
];

impl Reader<'_> {
    pub(super) fn alter(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.any_words(&["alter table", "alter view"]) {
            let name = self.name()?;
            if let Some(change) = self.warehouse_alteration()? {
                Statement::AlterWarehouseTable { name, change }
            } else if let Some(change) = self.partition_change()? {
                Statement::AlterPartitions { name, change }
            } else {
                Statement::Alter { name, change: self.alteration()? }
            }
        } else if self.any_words(&["alter database", "alter schema"]) {
            let name = self.database()?;
            if !self.any_words(&["set dbproperties", "set properties"]) {
                return self.refuse_clause("ALTER DATABASE");
            }
            Statement::AlterDatabase { name, properties: self.properties()? }
        } else if self.any_words(&["msck repair table", "repair table"]) {
            let choices = [
                ("add partitions", (true, false)),
                ("drop partitions", (false, true)),
                ("sync partitions", (true, true)),
            ];
            let (name, (adds, drops)) = (self.name()?, self.choose(&choices).unwrap_or((true, false)));
            Statement::AlterPartitions { name, change: PartitionChange::Repair { adds, drops } }
        } else if self.any_words(&["truncate table", "truncate"]) {
            let name = self.name()?;
            if !self.at("partition (")
                && let Some(names) = self.partition_names()?
            {
                return Ok(Some(Statement::AlterWarehouseTable {
                    name,
                    change: warehouse::Alteration::Truncate(Some(names)),
                }));
            }
            let change = PartitionChange::Truncate(self.partition_spec()?);
            self.refuse_any(&["force", "columns"]).map(|()| Statement::AlterPartitions { name, change })?
        } else if self.words("analyze table") {
            Statement::Analyze { name: self.name()?, partition: self.partition_spec()?, extent: self.analysis()? }
        } else if self.words("refresh table") || (self.is_name(1) && !self.is_name(2) && self.words("refresh")) {
            Statement::Refresh(self.name()?)
        } else {
            return Ok(None);
        }))
    }

    fn analysis(&mut self) -> Result<Analysis> {
        self.expect("compute statistics")?;
        Ok(if self.words("noscan") {
            Analysis::Files
        } else if self.any_words(&["for all columns", "for columns"]) {
            Analysis::Columns(if self.is_name(0) { self.separated(Self::identifier)? } else { Vec::new() })
        } else {
            Analysis::Rows
        })
    }

    fn partition_change(&mut self) -> Result<Option<PartitionChange>> {
        Ok(Some(if self.at_any(&["add partition", "add if not exists"]) && self.words("add") {
            let (if_not_exists, mut partitions) = (self.words("if not exists"), Vec::new());
            while partitions.is_empty() || self.words(",") || self.at("partition") {
                partitions.push((self.one_partition()?, self.after("location", Self::string)?));
            }
            PartitionChange::Add { partitions, if_not_exists }
        } else if self.at_any(&["drop partition", "drop if exists"]) && self.words("drop") {
            let if_exists = self.words("if exists");
            let partitions = self.separated(|reader| reader.expect("partition").and(reader.list(Self::comparison)))?;
            self.words("purge");
            PartitionChange::Drop { partitions, if_exists }
        } else if self.words("recover partitions") {
            PartitionChange::Repair { adds: true, drops: false }
        } else if self.at("partition (") {
            let partition = self.partition_spec()?;
            if self.words("rename to") {
                PartitionChange::Rename { from: partition, to: self.one_partition()? }
            } else if self.words("set location") {
                PartitionChange::SetLocation(partition, self.string()?)
            } else if let Some(format) = self.format_change()? {
                PartitionChange::SetFormat(partition, format)
            } else {
                return self.refuse_clause("ALTER TABLE ... PARTITION");
            }
        } else {
            return Ok(None);
        }))
    }

    fn one_partition(&mut self) -> Result<PartitionSpec> {
        if self.at("partition") { self.partition_spec() } else { self.expected("PARTITION") }
    }

    fn comparison(&mut self) -> Result<Comparison> {
        let column = self.identifier()?;
        let Some(operator) = self.choose(&COMPARISONS) else { return self.expected("a comparison") };
        Ok((column, operator, self.partition_value()?))
    }

    fn alteration(&mut self) -> Result<Alteration> {
        Ok(if self.words("rename to") {
            let name = self.name()?;
            check_new_name(&name.table)?;
            Alteration::Rename(name)
        } else if self.is_name(1) && !self.is_name(2) && self.words("rename") {
            Alteration::Rename(self.warehouse_table_name()?)
        } else if self.words("set tblproperties") || (self.at("set (") && self.words("set")) {
            Alteration::SetProperties(self.properties()?)
        } else if self.words("unset tblproperties") {
            Alteration::UnsetProperties { if_exists: self.words("if exists"), keys: self.list(Self::property_key)? }
        } else if self.at("comment") {
            self.expect("comment")?;
            self.words("=");
            Alteration::SetProperties([("comment".to_owned(), self.string()?)].into())
        } else if self.words("set owner user") {
            Alteration::SetOwner(self.ident()?.written)
        } else if self.words("set location") {
            Alteration::SetLocation(self.string()?)
        } else if let Some(format) = self.format_change()? {
            Alteration::SetFormat(format)
        } else if self.at("as") {
            self.view_query().map(|(query, text)| Alteration::SetQuery { query, text })?
        } else {
            let change = self.column_alteration()?;
            // Partitions have no columns of their own, so every change reaches them.
            self.any_words(&["cascade", "restrict"]);
            Alteration::Columns(change)
        })
    }

    fn column_alteration(&mut self) -> Result<ColumnAlteration> {
        Ok(if self.any_words(&["add columns", "add column"]) {
            ColumnAlteration::Add(self.loose_list(|reader| {
                reader.words("add column");
                Ok((reader.warehouse_column()?, reader.place()?))
            })?)
        } else if self.words("replace columns") {
            ColumnAlteration::Replace(self.list(Self::column)?)
        } else if self.any_words(&["drop columns", "drop column"]) {
            let name = |reader: &mut Self| {
                reader.words("drop column");
                reader.identifier()
            };
            ColumnAlteration::Drop { if_exists: self.words("if exists"), names: self.loose_list(name)? }
        } else if self.words("rename column") {
            let column = self.identifier()?;
            let name = Some(self.expect("to").and_then(|()| self.identifier())?);
            ColumnAlteration::Change(ColumnChange { column, name, ..ColumnChange::default() })
        } else if self.words("modify column") {
            let warehouse::Column { definition: ColumnDefinition { name, data_type, comment }, traits } =
                self.warehouse_column()?;
            let (data_type, place) = (Some(data_type), self.place()?);
            ColumnAlteration::Change(ColumnChange { column: name, name: None, data_type, comment, place, traits })
        } else if self.any_words(&["change column", "change", "alter column", "alter"]) {
            ColumnAlteration::Change(self.column_change()?)
        } else {
            return self.refuse_clause("ALTER TABLE");
        })
    }

    /// Hive gives the new name and the type. Spark gives only what changes.
    fn column_change(&mut self) -> Result<ColumnChange> {
        let mut change = ColumnChange { column: self.identifier()?, ..ColumnChange::default() };
        self.refuse_any(&["set not null", "drop not null", "set default", "drop default"])?;
        // To be a new name, AFTER and TYPE need backticks.
        let is_sparks = (self.at_any(&["comment", "first"]) && !self.is_name(1))
            || (self.at_any(&["after", "type"]) && change.column != self.peek(0).value);
        if is_sparks {
            change.data_type = self.after("type", Self::data_type)?;
            change.comment = self.comment()?;
        } else {
            let column = self.column()?;
            (change.name, change.data_type, change.comment) =
                (Some(column.name), Some(column.data_type), column.comment);
        }
        Ok(ColumnChange { place: self.place()?, ..change })
    }

    fn place(&mut self) -> Result<Option<Place>> {
        if self.words("first") {
            Ok(Some(Place::First))
        } else {
            Ok(self.after("after", Self::identifier)?.map(Place::After))
        }
    }

    fn format_change(&mut self) -> Result<Option<FormatClauses>> {
        let mut format = FormatClauses::default();
        if self.words("set fileformat") {
            format.stored_as = Some(self.file_format()?);
            format.serde = self.after("serde", Self::string)?;
        } else if self.words("set serde") {
            self.serde(&mut format)?;
        } else if self.words("set serdeproperties") {
            format.options = self.properties()?;
        } else {
            return Ok(None);
        }
        Ok(Some(format))
    }

    /// A list whose parentheses may be left out.
    fn loose_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.list(item) } else { self.separated(item) }
    }

    fn refuse_clause<T>(&self, statement: &str) -> Result<T> {
        if !self.is_name(0) {
            return self.expected("what to change");
        }
        let words = (0..2).take_while(|ahead| self.is_name(*ahead)).map(|ahead| self.text(ahead).to_uppercase());
        self.refuse(&format!("{statement} ... {}", words.collect::<Vec<_>>().join(" ")))
    }
}
