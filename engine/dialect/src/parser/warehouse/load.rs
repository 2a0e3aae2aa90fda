//! LOAD LABEL, SHOW LOAD, CANCEL LOAD and ALTER LOAD.

use std::collections::BTreeMap;

use skep_metastore::jobs::Stage;

use super::{MAX_LABEL_LENGTH, Reader, check_name};
use crate::ast::{Expr, ExprKind};
use crate::load::*;
use crate::parser::lexer::Kind;
use crate::{Error, HiveType, Name, Result};

const OPTIONS: [&str; 4] = ["( skip_header =", "( trim_space =", "( enclose =", "( escape ="];

impl Reader<'_> {
    pub(in crate::parser) fn load_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.words("load label") {
            Statement::Submit(Box::new(self.load_label()?), self.sql.to_owned())
        } else if self.words("show load") {
            Statement::Show(self.show_load()?)
        } else if self.words("cancel load") {
            let database = self.after("from", Self::identifier)?;
            self.expect("where label =")?;
            Statement::Cancel { database, label: self.string()? }
        } else if self.words("alter load for") {
            let (database, label) = self.qualified_label()?;
            self.expect("properties")?;
            Statement::Alter { database, label, properties: self.properties()? }
        } else {
            return Ok(None);
        }))
    }

    fn load_label(&mut self) -> Result<Load> {
        let (database, label) = self.qualified_label()?;
        let sources = self.list(|reader| reader.load_source(&database))?;
        let resource = if self.words("with resource") {
            Some(self.name_or_string()?)
        } else if self.words("with broker") {
            // There are no brokers, so any name will do.
            if !self.at("properties") && (self.is_name(0) || self.peek(0).kind == Kind::String) {
                self.name_or_string()?;
            }
            None
        } else {
            return self.expected("WITH BROKER or WITH RESOURCE");
        };
        let access = if self.at("(") { self.secret_properties()? } else { BTreeMap::new() };
        let properties = self.after("properties", Self::properties)?.unwrap_or_default();
        Ok(Load { database, label, sources, resource, access, properties })
    }

    fn qualified_label(&mut self) -> Result<(Option<String>, String)> {
        let first = self.ident()?;
        let (database, label) = match self.after(".", Self::ident)? {
            Some(second) => (Some(first.name), second.written),
            None => (None, first.written),
        };
        check_name(&label, MAX_LABEL_LENGTH).map(|()| (database, label))
    }

    fn name_or_string(&mut self) -> Result<String> {
        self.optional_string().map_or_else(|| self.identifier(), |name| Ok(name.to_lowercase()))
    }

    /// `database` is the label's, in which tables are unless they name another.
    fn load_source(&mut self, database: &Option<String>) -> Result<Source> {
        let (mut files, mut hive_table) = (Files::default(), None);
        if self.words("data from table") {
            let name = self.name()?;
            hive_table = Some(Name { database: name.database.or(database.clone()), ..name });
        } else {
            self.expect("data infile")?;
            files.paths = self.list(Self::string)?;
        }
        let is_negative = self.words("negative");
        self.expect("into table")?;
        let table = self.identifier()?;
        if self.at(".") {
            return self.refuse("a database after INTO TABLE, whose table is in that of the label");
        }
        let partitions = self.partition_names()?;
        if hive_table.is_none() {
            self.file_clauses(&mut files)?;
        }
        let assigned = self.after("set", |reader| reader.list(Self::load_assignment))?.unwrap_or_default();
        let filter = self.after("where", Self::expression)?;
        if !self.tables.is_empty() {
            return self.refuse("a subquery in LOAD LABEL");
        }

        files.assigned = assigned.iter().map(|(target, _)| target.column.clone()).collect();
        let source = hive_table.clone().unwrap_or_else(|| Name::bare(&table));
        let input = match hive_table {
            Some(name) => Input::Table(name, select(vec![Expr::star(0)], &source, filter, self.sql)),
            None => Input::Files(files, filter.map(|filter| select(vec![filter], &source, None, self.sql))),
        };
        Ok(Source { input, is_negative, table, partitions, assignments: Assignments::new(assigned, &source, self.sql) })
    }

    fn file_clauses(&mut self, files: &mut Files) -> Result<()> {
        loop {
            if self.words("columns terminated by") {
                self.once(&mut files.column_separator, Self::string)?;
            } else if self.words("rows terminated by") {
                self.once(&mut files.row_separator, Self::string)?;
            } else if self.words("format as") {
                self.once(&mut files.format, Self::file_format_name)?;
            } else if self.at_any(&OPTIONS) {
                self.parenthesized(|reader| reader.csv_options(files))?;
            } else {
                break;
            }
        }
        files.columns = self.optional_list(Self::identifier)?;
        if self.words("columns from path as") {
            files.path_columns = self.list(Self::identifier)?;
        }
        Ok(())
    }

    fn file_format_name(&mut self) -> Result<Format> {
        match self.name_or_string()?.as_str() {
            "csv" => Ok(Format::Csv),
            "parquet" => Ok(Format::Parquet),
            "orc" => Ok(Format::Orc),
            other => Err(Error::Unsupported(format!("FORMAT AS '{other:.100}'. A load reads CSV, PARQUET and ORC"))),
        }
    }

    fn csv_options(&mut self, files: &mut Files) -> Result<()> {
        while !self.at(")") {
            if self.words("skip_header =") {
                self.once(&mut files.skip_header, |reader| reader.number("a number of lines", |_| true))?;
            } else if self.words("trim_space =") {
                self.once(&mut files.trim_space, |reader| {
                    reader
                        .choose(&[("true", true), ("false", false)])
                        .map_or_else(|| reader.expected("TRUE or FALSE"), Ok)
                })?;
            } else if self.words("enclose =") {
                self.once(&mut files.enclose, Self::string)?;
            } else if self.words("escape =") {
                self.once(&mut files.escape, Self::string)?;
            } else {
                return self.expected("skip_header, trim_space, enclose or escape, with no commas between them");
            }
        }
        Ok(())
    }

    fn once<T>(&mut self, clause: &mut Option<T>, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<()> {
        if clause.is_some() {
            return self.refuse("a clause that is given twice");
        }
        rule(self).map(|value| *clause = Some(value))
    }

    fn load_assignment(&mut self) -> Result<(Assigned, Expr)> {
        let column = self.identifier()?;
        self.expect("=")?;
        let (at, is_numbered) = (self.offset(), self.at("bitmap_dict (") && self.words("bitmap_dict"));
        let value = if is_numbered {
            let value = Box::new(self.parenthesized(Self::expression)?);
            Expr { kind: ExprKind::Cast { value, to: HiveType::String, is_try: false }, at }
        } else {
            self.expression()?
        };
        Ok((Assigned { column, is_numbered }, value))
    }

    fn show_load(&mut self) -> Result<Show> {
        let mut show = Show { database: self.after("from", Self::identifier)?, ..Show::default() };
        let mut has_more = self.words("where");
        while has_more {
            if self.words("label =") {
                self.once(&mut show.label, |reader| reader.string().map(LabelTest::Equals))?;
            } else if self.words("label like") {
                self.once(&mut show.label, |reader| reader.string().map(LabelTest::Like))?;
            } else if self.words("state =") {
                self.once(&mut show.stage, Self::load_stage)?;
            } else {
                return self.expected("LABEL =, LABEL LIKE or STATE =");
            }
            has_more = self.words("and") || self.at("state");
        }
        if self.words("order by") {
            show.order = Some((self.identifier()?, self.choose(&[("asc", true), ("desc", false)]).unwrap_or(true)));
        }
        let count = |reader: &mut Self| reader.number::<usize>("a number of rows", |_| true);
        if let Some(first) = self.after("limit", count)? {
            (show.offset, show.limit) = match self.after(",", count)? {
                Some(second) => (first, Some(second)),
                None => (self.after("offset", count)?.unwrap_or(0), Some(first)),
            };
        }
        Ok(show)
    }

    fn load_stage(&mut self) -> Result<Stage> {
        let name = self.string()?;
        let found = Stage::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        found.map(|(_, stage)| *stage).ok_or_else(|| {
            Error::Invalid(format!("A load is PENDING, ETL, LOADING, FINISHED or CANCELLED, and never '{name:.100}'"))
        })
    }
}
