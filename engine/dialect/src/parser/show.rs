//! SHOW and DESCRIBE.

use super::Reader;
use crate::{Result, Show};

impl Reader<'_> {
    pub(super) fn show(&mut self) -> Result<Option<Show>> {
        Ok(Some(if self.any_words(&["show databases", "show schemas"]) {
            Show::Databases { pattern: self.pattern()? }
        } else if self.words("show tables") {
            self.show_tables(false)?
        } else if self.words("show views") {
            self.show_tables(true)?
        } else if self.words("show partitions") {
            Show::Partitions { table: self.name()?, filter: self.partition_spec()? }
        } else if self.any_words(&["show functions", "show all functions", "show system functions"]) {
            Show::Functions { pattern: self.pattern()? }
        } else if self.any_words(&["describe", "desc"]) {
            self.describe()?
        } else {
            return Ok(None);
        }))
    }

    fn show_tables(&mut self, only_views: bool) -> Result<Show> {
        let database = self.any_words(&["in", "from"]).then(|| self.identifier()).transpose()?;
        Ok(Show::Tables { database, pattern: self.pattern()?, only_views })
    }

    fn describe(&mut self) -> Result<Show> {
        if self.any_words(&["database", "schema"]) {
            self.words("extended");
            return Ok(Show::Database(self.identifier()?));
        }
        if self.words("function") {
            let extended = self.words("extended");
            let name = self.optional_string().unwrap_or_else(|| self.take_text().trim_matches('`').to_owned());
            return Ok(Show::Function { name: name.to_lowercase(), extended });
        }
        self.words("table");
        if let Some(word) = ["extended", "query"].into_iter().find(|word| self.at(word)) {
            return self.refuse(&format!("DESCRIBE {}", word.to_uppercase()));
        }
        let formatted = self.words("formatted");
        Ok(Show::Table { name: self.name()?, formatted })
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        if self.words("like") { self.string().map(Some) } else { Ok(self.optional_string()) }
    }
}
