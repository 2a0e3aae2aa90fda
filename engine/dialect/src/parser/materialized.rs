//! The grammar of materialized views, which is StarRocks'.

use skep_metastore::views::Conversion;
use skep_metastore::warehouse::Layout;

use super::Reader;
use crate::materialized::{Alteration, Create, NameFilter, Scheme, Statement};
use crate::{Error, Notes, Result};

const MAX_INTERVAL: i64 = 1_000_000;

impl Reader<'_> {
    pub(super) fn materialized_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.words("create materialized view") {
            Statement::Create(Box::new(self.create_materialized()?))
        } else if self.at("create or replace materialized view") {
            return self.refuse("OR REPLACE for a materialized view. Make another, and SWAP the two");
        } else if self.words("refresh materialized view") {
            self.refresh_materialized()?
        } else if self.words("cancel refresh materialized view") {
            Statement::CancelRefresh(self.name()?)
        } else if self.words("alter materialized view") {
            Statement::Alter { name: self.name()?, change: self.alter_materialized()? }
        } else if self.words("drop materialized view") {
            Statement::Drop { if_exists: self.words("if exists"), name: self.name()? }
        } else if self.words("show materialized views") {
            let database = self.any_words(&["from", "in"]).then(|| self.database()).transpose()?;
            Statement::Show { database, filter: self.view_filter()? }
        } else if self.words("show create materialized view") {
            Statement::ShowCreate(self.name()?)
        } else {
            return Ok(None);
        }))
    }

    fn create_materialized(&mut self) -> Result<Create> {
        let (if_not_exists, name) = (self.words("if not exists"), self.warehouse_table_name()?);
        let columns = self.optional_list(|reader| Ok((reader.identifier()?, reader.comment()?)))?;
        let (mut notes, mut layout, mut partitioning) = (Notes::default(), Layout::default(), None);
        let (mut scheme, mut is_deferred, mut seen) = (Scheme::default(), false, Vec::new());
        let clauses = ["comment", "refresh", "partition by", "distributed by", "order by", "properties"];
        while let (at, Some(clause)) = (self.offset(), clauses.into_iter().find(|clause| self.words(clause))) {
            if seen.contains(&clause) {
                return Err(Error::Syntax(format!("{} is given twice{}", clause.to_uppercase(), self.position(at))));
            }
            seen.push(clause);

            match clause {
                "comment" => notes.comment = Some(self.string()?),
                "refresh" => {
                    let moment = self.choose(&[("immediate", false), ("deferred", true)]);
                    is_deferred = moment.unwrap_or(false);
                    if moment.is_none() || self.at_any(&["manual", "async", "incremental"]) {
                        scheme = self.refresh_scheme()?;
                    }
                }
                "partition by" => partitioning = Some(self.view_partitioning()?),
                "distributed by" => (layout.bucket_key, layout.buckets) = self.distribution()?,
                "order by" => layout.order = self.list(Self::identifier)?,
                _ => notes.properties = self.properties()?,
            }
        }
        let (query, query_text) = self.view_query()?;
        if !seen.contains(&"refresh") && !seen.contains(&"distributed by") {
            return Err(Error::Unsupported(
                "a synchronous materialized view (a rollup), which is one with neither REFRESH nor DISTRIBUTED BY. Add \
                 REFRESH ASYNC to have it follow its tables, or REFRESH MANUAL"
                    .into(),
            ));
        }
        Ok(Create { name, if_not_exists, columns, notes, scheme, is_deferred, partitioning, layout, query, query_text })
    }

    fn refresh_scheme(&mut self) -> Result<Scheme> {
        self.refuse_any(&["incremental"])?;
        if self.words("manual") {
            return Ok(Scheme::Manual);
        }
        if !self.words("async") {
            return self.expected("MANUAL or ASYNC");
        }
        let start = self.after("start", |reader| reader.parenthesized(Self::constant))?;
        if start.is_none() && !self.at("every") {
            return Ok(Scheme::OnChange);
        }
        self.expect("every ( interval")?;
        let wanted = format!("a number from 1 to {MAX_INTERVAL}");
        let count: i64 = self.number(&wanted, |count| (1..=MAX_INTERVAL).contains(count))?;
        let unit = self.choose(&Scheme::UNITS).map_or_else(|| self.expected("SECOND, MINUTE, HOUR or DAY"), Ok)?;
        self.expect(")").map(|()| Scheme::Every { start, seconds: count * unit })
    }

    fn view_partitioning(&mut self) -> Result<(String, Option<Conversion>)> {
        let is_enclosed = self.words("(");
        let found = if self.words("date_trunc (") {
            let (unit, column) = (self.string()?, self.expect(",").and_then(|()| self.identifier())?);
            self.expect(")").map(|()| (column, Some(Conversion::DateTrunc(unit.to_lowercase()))))?
        } else if self.words("str2date (") {
            let (column, format) = (self.identifier()?, self.expect(",").and_then(|()| self.string())?);
            self.expect(")").map(|()| (column, Some(Conversion::Str2Date(format))))?
        } else {
            (self.identifier()?, None)
        };
        if self.at_any(&["(", ","]) {
            return self.refuse("partitioning a materialized view by anything but one column, date_trunc or str2date");
        }
        if is_enclosed { self.expect(")").map(|()| found) } else { Ok(found) }
    }

    fn refresh_materialized(&mut self) -> Result<Statement> {
        let (name, is_forced) = (self.name()?, self.words("force"));
        let range = self.after("partition", |reader| {
            let start = reader.expect("start").and_then(|()| reader.parenthesized(Self::constant))?;
            Ok((start, reader.expect("end").and_then(|()| reader.parenthesized(Self::constant))?))
        })?;
        let is_forced = is_forced || self.words("force");
        let waits = self.choose(&[("with sync mode", true), ("with async mode", false)]).unwrap_or(false);
        Ok(Statement::Refresh { name, range, is_forced, waits })
    }

    fn alter_materialized(&mut self) -> Result<Alteration> {
        Ok(if self.words("active") {
            Alteration::Activate
        } else if self.words("inactive") {
            Alteration::Deactivate
        } else if (self.is_name(2) && self.words("rename to")) || self.words("rename") {
            Alteration::Rename(self.warehouse_table_name()?)
        } else if self.words("swap with") {
            Alteration::Swap(self.name()?)
        } else if self.words("refresh") {
            self.refuse_any(&["immediate", "deferred"])?;
            Alteration::Refresh(self.refresh_scheme()?)
        } else if self.any_words(&["set properties", "set"]) {
            Alteration::Set(self.properties()?)
        } else {
            return self.expected("ACTIVE, INACTIVE, RENAME, SWAP WITH, REFRESH or SET");
        })
    }

    fn view_filter(&mut self) -> Result<Option<NameFilter>> {
        Ok(Some(if self.any_words(&["like", "where name like"]) {
            NameFilter::Like(self.string()?)
        } else if self.words("where name =") {
            NameFilter::Equal(self.string()?.to_lowercase())
        } else if self.at("where") {
            return self.refuse("a WHERE in SHOW MATERIALIZED VIEWS but NAME = or NAME LIKE");
        } else {
            return Ok(None);
        }))
    }
}
