//! INSERT and LOAD DATA.

use super::Reader;
use crate::ast::{Alias, Body, Query, Relation};
use crate::{Error, Insert, Load, Overwrite, PartitionSpec, PartitionValue, Result};

const MAX_INSERTS: usize = 256;

pub(super) type With = Vec<(Alias, Query)>;

impl Reader<'_> {
    /// WITH and FROM may come before INSERT.
    pub(super) fn at_insert(&self) -> bool {
        let begins =
            |ahead| self.is(ahead, "insert") && (self.is(ahead + 1, "into") || self.is(ahead + 1, "overwrite"));
        self.at_any(&["insert", "with", "from"]) && self.outside_parentheses().any(begins)
    }

    pub(super) fn inserts(&mut self) -> Result<Vec<Insert>> {
        let (start, mut inserts) = (self.mark(), Vec::new());
        let has_source = self.shared_clauses()?.1.is_some();
        while inserts.is_empty() || (has_source && self.at("insert")) {
            if inserts.len() == MAX_INSERTS {
                return Err(Error::Invalid(format!("The statement has more than the limit of {MAX_INSERTS} INSERTs")));
            }
            // Each query gets a tree of its own.
            let (with, from) = self.again(start, Self::shared_clauses)?;
            inserts.push(self.insert(with, from)?);
        }
        Ok(inserts)
    }

    fn shared_clauses(&mut self) -> Result<(With, Option<Relation>)> {
        Ok((self.with_clause()?, self.after("from", Self::joined_tables)?))
    }

    fn insert(&mut self, with: With, from: Option<Relation>) -> Result<Insert> {
        self.expect("insert")?;
        let mut overwrite = self.words("overwrite").then_some(Overwrite::Always);
        if overwrite.is_none() {
            self.expect("into")?;
        } else if self.at_any(&["local directory", "directory using"])
            || (self.at("directory") && self.text(1).starts_with(['\'', '"']))
        {
            return self.refuse("INSERT OVERWRITE DIRECTORY; write to an external table with that LOCATION");
        }
        self.words("table");
        let table = self.name()?;
        let (partition, named) =
            if self.at("partition (") { (self.partition_spec()?, None) } else { (Vec::new(), self.partition_names()?) };
        if overwrite.is_some() && self.words("if not exists") {
            overwrite = Some(Overwrite::UnlessPartitionExists);
        }
        let mut label = self.label()?;
        let has_list = self.at("(") && self.is_name(1) && (self.is(2, ",") || self.is(2, ")"));
        let columns = if has_list { self.list(Self::identifier)? } else { Vec::new() };
        if label.is_none() {
            label = self.label()?;
        }
        self.refuse_any(&["by name", "replace where"])?;

        let tree = if from.is_some() {
            self.select(from).and_then(|select| self.arranged(with, Body::Select(Box::new(select))))?
        } else {
            let mut tree = self.query_tree()?;
            tree.with.splice(..0, with);
            tree
        };
        Ok(Insert { table, partition, named, label, overwrite, columns, query: self.finished(tree) })
    }

    pub(super) fn load(&mut self) -> Result<Load> {
        let is_local = self.words("local");
        let path = self.expect("inpath").and_then(|()| self.string())?;
        let overwrite = self.words("overwrite");
        self.expect("into table")?;
        let load = Load { path, is_local, overwrite, table: self.name()?, partition: self.partition_spec()? };
        self.refuse_any(&["inputformat"]).map(|()| load)
    }

    pub(super) fn partition_spec(&mut self) -> Result<PartitionSpec> {
        let part = |reader: &mut Self| {
            let (column, value) = (reader.identifier()?, reader.after("=", Self::partition_value)?);
            Ok((column, value.map_or(PartitionValue::Dynamic, PartitionValue::Static)))
        };
        Ok(self.after("partition", |reader| reader.list(part))?.unwrap_or_default())
    }

    pub(super) fn partition_value(&mut self) -> Result<Option<String>> {
        (!self.words("null")).then(|| self.constant()).transpose()
    }
}
