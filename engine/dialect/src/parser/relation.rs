//! What follows FROM.

use datafusion::logical_expr::JoinType;

use super::Reader;
use crate::Result;
use crate::ast::*;
use crate::warehouse::Aspect;

const JOINS: &[(&str, JoinType)] = &[
    ("join", JoinType::Inner),
    ("inner join", JoinType::Inner),
    ("cross join", JoinType::Inner),
    ("left join", JoinType::Left),
    ("left outer join", JoinType::Left),
    ("right join", JoinType::Right),
    ("right outer join", JoinType::Right),
    ("full join", JoinType::Full),
    ("full outer join", JoinType::Full),
    ("semi join", JoinType::LeftSemi),
    ("left semi join", JoinType::LeftSemi),
    ("anti join", JoinType::LeftAnti),
    ("left anti join", JoinType::LeftAnti),
    ("right semi join", JoinType::RightSemi),
    ("right anti join", JoinType::RightAnti),
];

impl Reader<'_> {
    /// As in Hive and Spark, a comma binds as tightly as JOIN.
    pub(super) fn joined_tables(&mut self) -> Result<Relation> {
        self.nested(|reader| {
            reader.words("lateral");
            reader.table().and_then(|first| reader.extensions(first))
        })
    }

    /// Any number of joins, lateral views and pivots.
    pub(super) fn extensions(&mut self, mut relation: Relation) -> Result<Relation> {
        loop {
            let (at, is_natural) = (self.offset(), self.words("natural"));
            relation = if let Some(kind) = self.choose(JOINS) {
                self.join(relation, kind, is_natural, at)?
            } else if is_natural {
                return self.expected("JOIN");
            } else if self.words(",") {
                self.join(relation, JoinType::Inner, false, at)?
            } else if self.words("lateral view") {
                self.lateral_view(relation)?
            } else if self.words("pivot") {
                let pivot = self.parenthesized(Self::pivot)?;
                self.aliased(Relation::Pivot(Box::new(relation), Box::new(pivot)))?
            } else if self.words("unpivot") {
                let keeps_nulls = self.choose(&[("include nulls", true), ("exclude nulls", false)]).unwrap_or(false);
                let unpivot = self.parenthesized(|reader| reader.unpivot(keeps_nulls, at))?;
                self.aliased(Relation::Unpivot(Box::new(relation), unpivot))?
            } else {
                return Ok(relation);
            };
            self.deepen()?;
        }
    }

    fn join(&mut self, left: Relation, kind: JoinType, is_natural: bool, at: usize) -> Result<Relation> {
        let (is_lateral, right) = (self.words("lateral"), self.table()?);
        let condition = if is_natural {
            JoinCondition::Natural
        } else if self.words("using") {
            JoinCondition::Using(self.list(Self::identifier)?)
        } else {
            self.after("on", Self::expression)?.map_or(JoinCondition::None, JoinCondition::On)
        };
        Ok(Relation::Join(Box::new(Join { left, right, kind, condition, is_lateral, at })))
    }

    pub(super) fn table(&mut self) -> Result<Relation> {
        let mut relation = if self.words("values") {
            Relation::Values(self.separated(Self::expression)?)
        } else if self.at("(") && self.at_query(1) {
            Relation::Query(Box::new(self.parenthesized(Self::query_tree)?))
        } else if self.at("(") {
            self.parenthesized(Self::joined_tables)?
        } else if self.is_name(0) && self.is(1, "(") {
            Relation::Function(Box::new(self.call()?))
        } else {
            let name = self.name()?;
            self.tables.push(name.clone());
            if name.database.is_some() || !self.common_tables.contains(&name.table) {
                self.databases.insert(name.database.clone());
            }
            Relation::Table(name, self.partition_names()?.map_or(Aspect::Rows, Aspect::Partitions))
        };
        self.refuse_any(&["version as of", "timestamp as of", "for system_time", "for system_version"])?;
        // Spark has the sample before the alias, and people write it after as well.
        relation = self.sampled(relation)?;
        relation = self.aliased(relation)?;
        self.sampled(relation)
    }

    pub(super) fn aliased(&mut self, relation: Relation) -> Result<Relation> {
        let at = self.offset();
        let Some(table) = self.alias()? else { return Ok(relation) };
        Ok(Relation::Aliased(
            Box::new(relation),
            Alias { table: Some(table.name), columns: self.optional_list(Self::ident)?, at },
        ))
    }

    fn sampled(&mut self, relation: Relation) -> Result<Relation> {
        if !self.words("tablesample (") {
            return Ok(relation);
        }
        let fraction = if self.words("bucket") {
            let taken: u32 = self.number("a bucket from 1", |bucket| *bucket > 0)?;
            self.expect("out of")?;
            f64::from(taken) / f64::from(self.number("a number of buckets", |buckets: &u32| *buckets >= taken)?)
        } else if self.is(1, "rows") {
            let rows = self.number("a number of rows", |_| true)?;
            return self.expect("rows )").map(|()| Relation::Sample(Box::new(relation), Sample::Rows(rows)));
        } else if self.is(1, "percent") {
            let percent: f64 = self.number("a percentage from 0 to 100", |percent| (0.0..=100.0).contains(percent))?;
            self.expect("percent").map(|()| percent / 100.0)?
        } else {
            return self.refuse("TABLESAMPLE by anything but PERCENT, ROWS or BUCKET");
        };
        if self.at("on") {
            return self.refuse("TABLESAMPLE with BUCKET ... ON");
        }
        self.expect(")")?;
        let seed =
            self.after("repeatable", |reader| reader.parenthesized(|reader| reader.number("a seed", |_| true)))?;
        Ok(Relation::Sample(Box::new(relation), Sample::Share { fraction, seed }))
    }

    fn lateral_view(&mut self, input: Relation) -> Result<Relation> {
        let (is_outer, generator, at) = (self.words("outer"), Box::new(self.call()?), self.offset());
        let table = if self.at("as") { None } else { self.alias()?.map(|table| table.name) };
        let mut columns = Vec::from_iter(self.alias()?);
        while !columns.is_empty() && self.words(",") {
            columns.push(self.ident()?);
        }
        Ok(Relation::LateralView { input: Box::new(input), generator, is_outer, alias: Alias { table, columns, at } })
    }

    fn pivot(&mut self) -> Result<Pivot> {
        let aggregates = self.separated(Self::item)?;
        self.expect("for")?;
        let column = self.primary()?;
        self.expect("in")?;
        Ok(Pivot { aggregates, column, values: self.list(Self::item)? })
    }

    fn unpivot(&mut self, keeps_nulls: bool, at: usize) -> Result<Unpivot> {
        let value_columns = if self.at("(") { self.list(Self::ident)? } else { vec![self.ident()?] };
        self.expect("for")?;
        let name_column = self.ident()?;
        self.expect("in")?;
        let groups = self.list(|reader| {
            let columns = if reader.at("(") { reader.list(Self::primary_name)? } else { vec![reader.primary_name()?] };
            Ok((columns, reader.alias()?.map(|name| name.written)))
        })?;
        Ok(Unpivot { keeps_nulls, value_columns, name_column, groups, at })
    }
}
