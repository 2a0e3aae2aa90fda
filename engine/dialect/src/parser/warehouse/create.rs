//! CREATE TABLE.

use skep_metastore::warehouse::{Aggregation, DefaultValue, Index, KeyModel, Layout, Traits};

use super::{MAX_NAME_LENGTH, Reader, check_column_name, check_name};
use crate::warehouse::{Column, CreateTable};
use crate::{ColumnDefinition, Error, IfExists, Name, Notes, Result};

const MAX_BUCKETS: u32 = 1024;

/// The clauses that no Hive table has.
const OWN_CLAUSES: [&str; 8] = [
    "engine",
    "duplicate key",
    "aggregate key",
    "unique key",
    "primary key",
    "partition by",
    "distributed by",
    "properties (",
];

impl Reader<'_> {
    /// Whether the clauses after a new table's name are those of a warehouse table.
    pub(in crate::parser) fn at_warehouse_table(&self) -> bool {
        let is_query = |ahead| ["select", "from", "values"].iter().any(|word| self.is(ahead, word));
        let ends = |ahead: usize| is_query(ahead) || (self.is(ahead, "as") && !self.is(ahead.max(1) - 1, "stored"));
        let is_name = |ahead| ahead > 0 && ["like", "using", "."].iter().any(|word| self.is(ahead - 1, word));
        let begins = |ahead, words: &str| words.split(' ').zip(ahead..).all(|(word, ahead)| self.is(ahead, word));
        self.outside_parentheses()
            .take_while(|ahead| !ends(*ahead) && !self.is(*ahead, "with"))
            .any(|ahead| !is_name(ahead) && OWN_CLAUSES.iter().any(|words| begins(ahead, words)))
    }

    pub(in crate::parser) fn warehouse_table(&mut self, name: Name, if_exists: IfExists) -> Result<CreateTable> {
        check_name(&name.table, MAX_NAME_LENGTH)?;
        let mut table = CreateTable {
            name,
            if_exists,
            columns: Vec::new(),
            renamed: Vec::new(),
            model: None,
            layout: Layout::default(),
            partitions: Vec::new(),
            notes: Notes::default(),
            query: None,
        };
        if self.at("(") && (self.is(2, ",") || self.is(2, ")")) {
            table.renamed = self.list(Self::identifier)?;
        } else {
            self.optional_list(|reader| reader.element(&mut table))?;
        }
        let mut seen = Vec::new();
        while let (at, Some(clause)) = (self.offset(), self.warehouse_clause(&mut table)?) {
            if seen.contains(&clause) {
                return Err(Error::Syntax(format!("The table's {clause} is given twice{}", self.position(at))));
            }
            seen.push(clause);
        }
        if self.at_any(&["stored", "using", "location", "partitioned", "clustered", "row format", "rollup", "like"]) {
            return self.refuse(&format!("the {} clause on a warehouse table", self.text(0).to_uppercase()));
        }
        if self.words("as") || self.at_query(0) {
            table.query = Some(self.query()?);
        }
        Ok(table)
    }

    fn element(&mut self, table: &mut CreateTable) -> Result<()> {
        // `index decimal(5)` is a column.
        if !(self.at("index") && self.is(2, "(") && self.is_name(3) && self.words("index")) {
            return self.warehouse_column().map(|column| table.columns.push(column));
        }
        let (name, column) = (self.short_name()?.to_lowercase(), self.parenthesized(Self::identifier)?);
        if self.words("using") && !self.words("bitmap") {
            return self.refuse("an index that is not USING BITMAP");
        }
        table.layout.indexes.push(Index { name, column, comment: self.comment()? });
        Ok(())
    }

    pub(in crate::parser) fn warehouse_column(&mut self) -> Result<Column> {
        let (name, data_type) = (self.identifier()?, self.warehouse_type()?);
        check_column_name(&name)?;
        let mut traits = Traits { aggregation: self.choose(&Aggregation::ALL), ..Traits::default() };
        traits.is_required = self.choose(&[("not null", true), ("null", false)]).unwrap_or(false);
        traits.default = self.after("default", Self::default_value)?.flatten();
        traits.is_required |= self.words("not null");
        if self.at_any(&["key", "auto_increment", "as", "generated", "primary", "unique", "check", "constraint"]) {
            return self.refuse(&format!("{} on a column", self.text(0).to_uppercase()));
        }
        Ok(Column { definition: ColumnDefinition { name, data_type, comment: self.comment()? }, traits })
    }

    fn default_value(&mut self) -> Result<Option<DefaultValue>> {
        Ok(if self.words("null") {
            None
        } else if self.any_words(&["current_timestamp ( )", "current_timestamp"]) {
            Some(DefaultValue::CurrentTimestamp)
        } else if self.words("( uuid ( ) )") {
            Some(DefaultValue::Uuid)
        } else {
            Some(DefaultValue::Text(self.constant()?))
        })
    }

    /// Reads one clause into `table`, and says which it was.
    fn warehouse_clause(&mut self, table: &mut CreateTable) -> Result<Option<&'static str>> {
        Ok(Some(if self.words("engine") {
            self.words("=");
            if !self.words("olap") {
                return self.refuse(&format!("ENGINE = {}", self.text(0).to_uppercase()));
            }
            "ENGINE"
        } else if self.is(1, "key")
            && let Some(model) = self.choose(&KeyModel::ALL)
        {
            self.expect("key")?;
            (table.model, table.layout.key) = (Some(model), self.list(Self::identifier)?);
            "key"
        } else if self.at("comment") {
            table.notes.comment = self.comment()?;
            "comment"
        } else if self.words("partition by") {
            table.partitions = self.partitioning(&mut table.layout)?;
            "partitioning"
        } else if self.words("distributed by") {
            (table.layout.bucket_key, table.layout.buckets) = self.distribution()?;
            "distribution"
        } else if self.words("order by") {
            table.layout.order = self.list(Self::identifier)?;
            "ORDER BY"
        } else if self.any_words(&["properties", "tblproperties"]) {
            table.notes.properties = self.properties()?;
            "list of properties"
        } else {
            return Ok(None);
        }))
    }

    /// What follows DISTRIBUTED BY.
    pub(in crate::parser) fn distribution(&mut self) -> Result<(Vec<String>, Option<u32>)> {
        let key = if self.words("random") {
            Vec::new()
        } else {
            self.expect("hash").and_then(|()| self.list(Self::identifier))?
        };
        let wanted = format!("a number of buckets from 1 to {MAX_BUCKETS}");
        Ok((key, self.after("buckets", |reader| reader.number(&wanted, |count| (1..=MAX_BUCKETS).contains(count)))?))
    }
}
