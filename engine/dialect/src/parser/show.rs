//! SHOW and DESCRIBE.

use super::Reader;
use crate::{Detail, Name, Result, Show};

impl Reader<'_> {
    pub(super) fn show(&mut self) -> Result<Option<Show>> {
        Ok(Some(if self.words("show catalogs") {
            Show::Catalogs { pattern: self.pattern()? }
        } else if self.any_words(&["show databases", "show schemas", "show namespaces"]) {
            Show::Databases { catalog: self.container()?, pattern: self.pattern()? }
        } else if let Some(only_views) = self.choose(&[("show tables", false), ("show views", true)]) {
            Show::Tables { database: self.container()?, pattern: self.pattern()?, only_views }
        } else if self.words("show table extended") {
            let database = self.container()?;
            let pattern = self.expect("like").and_then(|()| self.string_or_name())?;
            self.refuse_any(&["partition"])?;
            Show::TablesExtended { database, pattern }
        } else if self.any_words(&["show columns in", "show columns from"]) {
            Show::Columns { table: self.name_and_container()?, pattern: self.pattern()? }
        } else if self.words("show partitions") {
            let show = Show::Partitions { table: self.name()?, filter: self.partition_spec()? };
            self.refuse_any(&["where", "order by", "limit"]).map(|()| show)?
        } else if self.words("show tblproperties") {
            Show::Properties { table: self.name()?, key: self.optional_list(Self::property_key)?.pop() }
        } else if let Some(only_view) = self.choose(&[("show create table", false), ("show create view", true)]) {
            Show::Create { name: self.name()?, only_view }
        } else if self.any_words(&[
            "show index on",
            "show indexes on",
            "show formatted index on",
            "show index from",
            "show indexes from",
        ]) {
            Show::Indexes(self.name_and_container()?)
        } else if self.any_words(&["show functions", "show all functions", "show system functions"]) {
            Show::Functions { pattern: self.pattern()? }
        } else if self.any_words(&["describe", "desc"]) {
            self.describe()?
        } else {
            return Ok(None);
        }))
    }

    fn describe(&mut self) -> Result<Show> {
        if self.any_words(&["database", "schema", "namespace"]) {
            self.words("extended");
            return Ok(Show::Database(self.database()?));
        }
        if self.words("function") {
            let extended = self.words("extended");
            let name = self.optional_string().unwrap_or_else(|| self.take_text().trim_matches('`').to_owned());
            return Ok(Show::Function { name: name.to_lowercase(), extended });
        }
        // Spark lets QUERY be left out. But pandas describes any text, and takes success to mean that it names a table.
        if self.at_query(1) && self.words("query") {
            return self.query().map(Show::Query);
        }
        self.words("table");
        let details = [("formatted", Detail::Formatted), ("extended", Detail::Extended)];
        let detail = self.is_name(1).then(|| self.choose(&details)).flatten().unwrap_or(Detail::Plain);
        let (name, partition) = (self.name()?, self.partition_spec()?);
        self.refuse_any(&["as json"])?;
        if partition.is_empty() && self.is_name(0) {
            return Ok(Show::Column { table: name, column: self.identifier()?, detail });
        }
        Ok(Show::Table { name, detail, partition })
    }

    fn container(&mut self) -> Result<Option<String>> {
        self.any_words(&["in", "from"]).then(|| self.database()).transpose()
    }

    /// `t IN d`. DBeaver writes the table's name as a string.
    fn name_and_container(&mut self) -> Result<Name> {
        let name = match self.optional_string() {
            Some(written) => Name { database: None, table: written.to_lowercase(), written },
            None => self.name()?,
        };
        Ok(Name { database: self.container()?.or(name.database), ..name })
    }

    fn string_or_name(&mut self) -> Result<String> {
        if self.is_name(0) { self.identifier() } else { self.string() }
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        if self.words("like") { self.string_or_name().map(Some) } else { Ok(self.optional_string()) }
    }
}
