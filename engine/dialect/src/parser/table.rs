//! The clauses of CREATE TABLE, in Hive's spelling and Spark's.

use skep_metastore::warehouse::Aggregation;

use super::Reader;
use crate::{Clustering, ColumnDefinition, CreateTable, Error, FormatClauses, Partitioning, Result};

/// Spark's limit.
const MAX_BUCKETS: u32 = 100_000;

/// The parts of ROW FORMAT DELIMITED, each with the key under which Hive keeps it.
const DELIMITERS: [(&str, &str); 6] = [
    ("fields terminated by", "field.delim"),
    ("escaped by", "escape.delim"),
    ("collection items terminated by", "collection.delim"),
    ("map keys terminated by", "mapkey.delim"),
    ("lines terminated by", "line.delim"),
    ("null defined as", "serialization.null.format"),
];

impl Reader<'_> {
    /// Reads all that follows the table's name.
    pub(super) fn table_clauses(&mut self, mut table: CreateTable) -> Result<CreateTable> {
        table.like = self.after("like", Self::name)?;
        if table.like.is_none() && !(self.at("(") && self.at_query(1)) {
            table.columns = self.optional_list(Self::column)?;
        }
        let mut seen = Vec::new();
        while let (at, Some(clause)) = (self.offset(), self.table_clause(&mut table)?) {
            if seen.contains(&clause) {
                return Err(Error::Syntax(format!("The table's {clause} is given twice{}", self.position(at))));
            }
            seen.push(clause);
        }
        if self.at_any(&["cluster", "skewed", "stored by"]) {
            let clause = if self.at("stored") { "STORED BY" } else { self.text(0) };
            return self.refuse(&format!("the {} clause of CREATE TABLE", clause.to_uppercase()));
        }
        if table.like.is_some() && seen.contains(&"partitioning") {
            return Err(Error::Invalid("A table that is LIKE another has its partition columns. List none".into()));
        }
        if table.like.is_none() && (self.words("as") || self.at_query(0)) {
            table.query = Some(self.query()?);
        }
        Ok(table)
    }

    /// Reads one clause into `table`, and says which it was.
    fn table_clause(&mut self, table: &mut CreateTable) -> Result<Option<&'static str>> {
        Ok(Some(if self.words("using") {
            table.format.using = self.path()?.pop().map(|last| last.name);
            "USING"
        } else if self.words("stored as") {
            table.format.stored_as = Some(self.file_format()?);
            "STORED AS"
        } else if self.words("row format") {
            self.row_format(&mut table.format)?;
            "ROW FORMAT"
        } else if self.words("options") {
            table.format.options.extend(self.properties()?);
            "list of options"
        } else if self.words("partitioned by") {
            table.partitioning = match self.text(2) {
                "," | ")" => Partitioning::Existing(self.list(Self::identifier)?),
                "(" => return self.refuse("partitioning by an expression"),
                _ => Partitioning::Added(self.list(Self::column)?),
            };
            "partitioning"
        } else if self.words("clustered by") {
            table.clustering = Some(self.clustering()?);
            "clustering"
        } else if self.words("location") {
            table.location = Some(self.string()?);
            "location"
        } else if self.at("comment") {
            table.notes.comment = self.comment()?;
            "comment"
        } else if self.words("tblproperties") {
            table.notes.properties = self.properties()?;
            "list of properties"
        } else {
            return Ok(None);
        }))
    }

    /// What follows STORED AS. Of two classes that belong together, it gives the one that reads.
    pub(super) fn file_format(&mut self) -> Result<String> {
        let Some(reads) = self.after("inputformat", Self::string)? else { return self.identifier() };
        self.expect("outputformat")?;
        let writes = self.string()?;
        if !["Text", "Parquet", "Orc"].iter().any(|word| reads.contains(word) && writes.contains(word)) {
            return self.refuse(&format!("the table format {reads} with {writes}"));
        }
        Ok(reads)
    }

    fn row_format(&mut self, format: &mut FormatClauses) -> Result<()> {
        if self.words("serde") {
            return self.serde(format);
        }
        self.expect("delimited")?;
        format.is_delimited = true;
        while let Some(key) = self.choose(&DELIMITERS) {
            format.options.insert(key.into(), self.string()?);
        }
        Ok(())
    }

    /// What follows SERDE.
    pub(super) fn serde(&mut self, format: &mut FormatClauses) -> Result<()> {
        format.serde = Some(self.string()?);
        format.options.extend(self.after("with serdeproperties", Self::properties)?.unwrap_or_default());
        Ok(())
    }

    fn clustering(&mut self) -> Result<Clustering> {
        let columns = self.list(Self::identifier)?;
        let key = |reader: &mut Self| {
            Ok((reader.identifier()?, reader.choose(&[("asc", true), ("desc", false)]).unwrap_or(true)))
        };
        let sorted_by = self.after("sorted by", |reader| reader.list(key))?.unwrap_or_default();
        self.expect("into")?;
        let wanted = format!("a number of buckets from 1 to {MAX_BUCKETS}");
        let buckets = self.number(&wanted, |count| (1..=MAX_BUCKETS).contains(count))?;
        self.expect("buckets").map(|()| Clustering { columns, sorted_by, buckets })
    }

    pub(super) fn column(&mut self) -> Result<ColumnDefinition> {
        let refuse_constraints = |reader: &Self, words: &[&str]| match reader.at_any(words) {
            true => reader
                .refuse("constraints and defaults on columns of a Hive table. ENGINE=OLAP makes a warehouse table"),
            false => Ok(()),
        };
        refuse_constraints(self, &["primary key", "foreign key", "unique (", "check ("])?;
        let (name, data_type) = (self.identifier()?, self.data_type()?);
        refuse_constraints(self, &["not", "default", "primary", "unique", "check", "constraint", "generated"])?;
        refuse_constraints(self, &Aggregation::ALL.map(|(word, _)| word))?;
        Ok(ColumnDefinition { name, data_type, comment: self.comment()? })
    }
}
