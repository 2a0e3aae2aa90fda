//! Which field of each file is which of the listed columns.

use arrow::datatypes::{DataType, Fields};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_dialect::HiveType;
use skep_dialect::load::{Files, ORIGIN};
use skep_formats::is_readable;
use skep_formats::load::{Column, Content, Supply};

use super::source::{Reader, Source};
use super::types::{common_type, for_column, in_query};
use crate::error::{Error, Result};

/// The statement's column list, or else the table's columns that do not come from the path.
pub struct Listing<'a> {
    columns: Vec<Listed<'a>>,
    is_declared: bool,
}

struct Listed<'a> {
    name: &'a str,
    /// Whether SET gives the table's column of this name.
    is_assigned: bool,
    /// The type of the column that gets the field as it is.
    target: Option<&'a HiveType>,
}

impl<'a> Listing<'a> {
    pub fn new(files: &'a Files, target: &'a [(String, HiveType)]) -> Result<Self> {
        let is_among = |names: &[String], name: &str| names.iter().any(|other| is_same(other, name));
        let is_declared = !files.columns.is_empty();
        let own = target.iter().map(|(name, _)| name).filter(|name| !is_among(&files.path_columns, name));
        let names = if is_declared { files.columns.iter().collect_vec() } else { own.collect() };
        if names.is_empty() {
            return Err(Error::Invalid("Every column comes from the path. List the files' fields".into()));
        }
        if let Some(name) =
            ORIGIN.iter().find(|own| is_among(&files.columns, own) || is_among(&files.path_columns, own))
        {
            return Err(Error::Invalid(format!("The name {name} is reserved, and a load cannot list it")));
        }
        let listed = |name: &'a String| {
            let is_assigned = is_among(&files.assigned, name);
            let column = target.iter().find(|(column, _)| !is_assigned && is_same(column, name));
            Listed { name, is_assigned, target: column.map(|(_, data_type)| data_type) }
        };
        Ok(Self { columns: names.into_iter().map(listed).collect(), is_declared })
    }

    pub fn csv_columns(&self) -> Vec<Column> {
        let content = |target: Option<&HiveType>| match target {
            Some(HiveType::Json) => Content::Json,
            Some(HiveType::Date | HiveType::Timestamp) => Content::Digits,
            Some(other) if other.to_arrow().is_numeric() => Content::Digits,
            _ => Content::Text,
        };
        self.columns.iter().map(|it| Column { name: it.name.into(), content: content(it.target) }).collect()
    }

    /// The columns that the files give, each in a type that suits them all.
    pub fn columns(&self, sources: &[Source]) -> Result<Vec<(String, DataType)>> {
        let positions: Vec<_> = sources.iter().map(|source| self.positions(source)).try_collect()?;
        let (files, mut columns) = (sources.iter().map(Source::file).collect_vec(), Vec::new());
        for (index, column) in self.columns.iter().enumerate() {
            let found = files.iter().zip(&positions).zip(sources).filter_map(|((file, positions), source)| {
                Some((file.columns()[positions[index]?].data_type(), &*source.found.path))
            });
            if self.is_declared || sources.is_empty() || found.clone().next().is_some() {
                columns.push((column.name.to_owned(), in_query(&column.type_among(found)?)));
            }
        }
        Ok(columns)
    }

    /// Where one file has its values for those columns, with which `all` begins.
    pub fn supplies(&self, source: &Source, all: &Fields) -> Result<Vec<Supply>> {
        let (file, mut all, mut supplies) = (source.file(), all.iter().peekable(), Vec::new());
        for (column, position) in self.columns.iter().zip(self.positions(source)?) {
            let Some(field) = all.next_if(|field| field.name() == column.name) else { continue };
            let common = field.data_type();
            supplies.push(match position.map(|position| (position, file.columns()[position].data_type())) {
                Some((position, stored)) if is_readable(stored, common) => Supply::Field(position, common.clone()),
                Some((position, stored)) => Supply::Field(position, in_query(stored)),
                None => Supply::Constant(ScalarValue::try_new_null(common)?),
            });
        }
        Ok(supplies)
    }

    /// For each column, its position among a file's fields. `None` is NULL.
    fn positions(&self, source: &Source) -> Result<Vec<Option<usize>>> {
        let Reader::Columnar(file) = &source.reader else { return Ok((0..self.columns.len()).map(Some).collect()) };
        let fields = source.file().columns().clone();
        let by_name = self.columns.iter().map(|column| Some(fields.find(&column.name.to_lowercase())?.0)).collect_vec();
        let has_placeholders = fields.iter().enumerate().all(|(at, field)| *field.name() == format!("_col{at}"));
        let positions = if has_placeholders && by_name.iter().all(Option::is_none) {
            self.by_position(fields.len(), &source.found.path)?
        } else {
            self.check_found(&by_name, &fields, &source.found.path).map(|()| by_name)?
        };
        if positions.iter().all(Option::is_none) {
            let (path, names) = (&source.found.path, names_of(&fields));
            return Err(Error::Invalid(format!("{path} has none of the table's columns. List its fields: {names}")));
        }
        positions.iter().flatten().try_for_each(|position| file.check_column(*position))?;
        Ok(positions)
    }

    /// A file from before Hive's table got more columns lacks the last of a list. With no list, nothing says which.
    fn by_position(&self, count: usize, path: &str) -> Result<Vec<Option<usize>>> {
        if self.is_declared || count == self.columns.len() {
            return Ok((0..self.columns.len()).map(|position| (position < count).then_some(position)).collect());
        }
        let unassigned = self.columns.iter().filter(|column| !column.is_assigned).map(|it| it.name).collect_vec();
        if unassigned.len() != count {
            return Err(Error::Invalid(format!(
                "The fields of {path} have no names but _col0 and so on, so they are read by position. It has {count}, \
                 and the table needs {} ({}). List the columns that it holds, in its order",
                unassigned.len(),
                unassigned.join(", ")
            )));
        }
        Ok(self.columns.iter().map(|column| unassigned.iter().position(|name| *name == column.name)).collect())
    }

    fn check_found(&self, positions: &[Option<usize>], fields: &Fields, path: &str) -> Result<()> {
        let is_needed = |column: &Listed| self.is_declared || !column.is_assigned;
        let missing = self.columns.iter().zip(positions).find(|(column, found)| found.is_none() && is_needed(column));
        let Some((Listed { name, .. }, _)) = missing else { return Ok(()) };
        Err(Error::Invalid(format!(
            "{path} has no field {name}. It has {}. List only those, and SET a column that has another name",
            names_of(fields)
        )))
    }
}

impl Listed<'_> {
    /// One that holds the values of every file. Each type comes with a path.
    fn type_among<'a>(&self, found: impl Iterator<Item = (&'a DataType, &'a str)>) -> Result<DataType> {
        let target = self.target.map(HiveType::to_arrow);
        let (mut common, mut source) = (DataType::Null, "");
        for (stored, path) in found {
            let Some(wider) = common_type(&common, stored, target.as_ref()) else {
                let [known, stored] = [&common, stored].map(skep_functions::types::name);
                return Err(Error::Invalid(format!(
                    "The field {} is {known} in {source}, but {stored} in {path}. Give each kind a DATA INFILE of its own",
                    self.name
                )));
            };
            if wider != common {
                (common, source) = (wider, path);
            }
        }
        Ok(target.map_or(common.clone(), |target| for_column(&common, &target)))
    }
}

fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

fn names_of(fields: &Fields) -> String {
    format!("{:.1000}", fields.iter().map(|field| field.name()).join(", "))
}
