//! Queries: WITH, set operations, SELECT and its clauses.

use itertools::Itertools;

use super::Reader;
use crate::ast::*;
use crate::{Error, Result};

/// Spark's limit.
const MAX_GROUPING_SETS: usize = 4096;

type Sets = Vec<Vec<usize>>;

impl Reader<'_> {
    /// Whether a query begins so many tokens ahead.
    pub(super) fn at_query(&self, ahead: usize) -> bool {
        let begins = |ahead| {
            ["select", "with", "from"].iter().any(|word| self.is(ahead, word))
                || (self.is(ahead, "table") && self.is_name(ahead + 1))
                || (self.is(ahead, "values") && ![",", ")", "."].iter().any(|symbol| self.is(ahead + 1, symbol)))
        };
        let opened = (ahead..ahead + crate::MAX_DEPTH).take_while(|ahead| self.is(*ahead, "(")).count();
        if ahead == 0 || opened == 0 {
            return opened > 0 || begins(ahead);
        }
        // `((SELECT 1) UNION ...)` is a query, but `((SELECT 1) + 1)` is not. What follows the first group tells.
        let mut depth = 0;
        let after = (ahead..).find(|ahead| {
            depth += i32::from(self.is(*ahead, "(")) - i32::from(self.is(*ahead, ")"));
            depth == 0 || self.text(*ahead).is_empty()
        });
        let continues = |after| {
            ["union", "intersect", "except", "minus", "order", "limit"].iter().any(|word| self.is(after + 1, word))
        };
        begins(ahead + opened)
            && after.is_some_and(|after| continues(after) || (self.is(after + 1, ")") && self.at_query(ahead + 1)))
    }

    pub(super) fn query_tree(&mut self) -> Result<Query> {
        self.nested(|reader| {
            let with = reader.with_clause()?;
            reader.set_operations(false).and_then(|body| reader.arranged(with, body))
        })
    }

    pub(super) fn with_clause(&mut self) -> Result<Vec<(Alias, Query)>> {
        if self.at("with recursive") && !self.is(2, "as") {
            return self.refuse("WITH RECURSIVE");
        }
        Ok(self.after("with", |reader| reader.separated(Self::common_table))?.unwrap_or_default())
    }

    /// Reads what may follow a query's body.
    pub(super) fn arranged(&mut self, with: Vec<(Alias, Query)>, body: Body) -> Result<Query> {
        let mut query = Query::of(with, body);
        self.arrangement(&mut query)?;
        self.refuse_any(&["for update", "for share", "fetch", "|>"]).map(|()| query)
    }

    fn common_table(&mut self) -> Result<(Alias, Query)> {
        let (at, table) = (self.offset(), Some(self.identifier()?));
        let columns = if self.at_query(1) { Vec::new() } else { self.optional_list(Self::ident)? };
        self.words("as");
        let query = self.parenthesized(Self::query_tree)?;
        self.common_tables.extend(table.clone());
        Ok((Alias { table, columns, at }, query))
    }

    fn arrangement(&mut self, query: &mut Query) -> Result<()> {
        if self.at("order by") {
            query.order_by = self.order_by()?;
        } else if self.words("cluster by") {
            let keys = self.separated(Self::expression)?.into_iter();
            query.order_by = keys.map(|value| SortItem { value, ascending: true, nulls_first: true }).collect();
        } else {
            query.distribute_by =
                self.after("distribute by", |reader| reader.separated(Self::expression))?.unwrap_or_default();
            query.order_by = self.after("sort by", |reader| reader.separated(Self::sort_item))?.unwrap_or_default();
        }
        if let Body::Select(select) = &mut query.body {
            select.windows.extend(self.named_windows()?);
        }
        if !self.words("limit all") {
            query.limit = self.after("limit", Self::expression)?;
        }
        query.offset = match query.limit.is_some() && self.words(",") {
            true => query.limit.replace(self.expression()?),
            false => self.after("offset", Self::expression)?,
        };
        Ok(())
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<SortItem>> {
        self.expect("order by").and_then(|()| self.separated(Self::sort_item))
    }

    pub(super) fn sort_item(&mut self) -> Result<SortItem> {
        let (value, ascending) = (self.expression()?, self.choose(&[("asc", true), ("desc", false)]).unwrap_or(true));
        Ok(SortItem {
            value,
            ascending,
            nulls_first: self.choose(&[("nulls first", true), ("nulls last", false)]).unwrap_or(ascending),
        })
    }

    /// INTERSECT binds more tightly than the others.
    fn set_operations(&mut self, is_tight: bool) -> Result<Body> {
        let operators: &[_] = match is_tight {
            true => &[("intersect", SetOperator::Intersect)],
            false => &[("union", SetOperator::Union), ("except", SetOperator::Except), ("minus", SetOperator::Except)],
        };
        let side = |reader: &mut Self| if is_tight { reader.query_term() } else { reader.set_operations(true) };
        let mut body = side(self)?;
        while let (at, Some(operator)) = (self.offset(), self.choose(operators)) {
            self.deepen()?;
            let keeps_repeats = !self.words("distinct") && self.words("all");
            body = Body::Set { operator, keeps_repeats, sides: Box::new([body, side(self)?]), at };
        }
        Ok(body)
    }

    fn query_term(&mut self) -> Result<Body> {
        if self.at("(") {
            Ok(Body::Relation(Relation::Query(Box::new(self.parenthesized(Self::query_tree)?))))
        } else if self.at("values") || self.words("table") {
            self.table().map(Body::Relation)
        } else {
            let from = self.after("from", Self::joined_tables)?;
            if self.at("insert") {
                self.refuse("a write inside a query")
            } else {
                Ok(Body::Select(Box::new(self.select(from)?)))
            }
        }
    }

    /// Hive lets FROM come first.
    pub(super) fn select(&mut self, from: Option<Relation>) -> Result<Select> {
        self.expect("select")?;
        let is_distinct = !self.words("all") && self.words("distinct");
        self.refuse_any(&["on ("])?;
        let items = self.separated(Self::item)?;
        if self.at_any(&["into", "using", "row format"]) {
            return self.refuse(if self.at("into") { "SELECT INTO" } else { "TRANSFORM with a script" });
        }
        let from = match from {
            Some(from) => from,
            None if self.words("from") => self.joined_tables()?,
            None => self.nested(|reader| reader.extensions(Relation::OneRow))?,
        };
        Ok(Select {
            is_distinct,
            items,
            from,
            filter: self.after("where", Self::expression)?,
            group_by: self.after("group by", Self::group_by)?,
            having: self.after("having", Self::expression)?,
            windows: self.named_windows()?,
            qualify: self.after("qualify", Self::expression)?,
        })
    }

    fn named_windows(&mut self) -> Result<Vec<(String, Window)>> {
        let named = |reader: &mut Self| Ok((reader.identifier()?, reader.expect("as").and_then(|()| reader.window())?));
        Ok(self.after("window", |reader| reader.separated(named))?.unwrap_or_default())
    }

    fn group_by(&mut self) -> Result<GroupBy> {
        let (mut keys, mut is_plain) = (Vec::new(), true);
        let elements = self.separated(|reader| match reader.grouping_sets(&mut keys)? {
            Some(sets) => {
                is_plain = false;
                Ok(sets)
            }
            None => Ok(vec![reader.grouping_set(&mut keys)?]),
        })?;
        let singles = || (0..keys.len()).map(|key| vec![key]).collect_vec();
        let sets = if is_plain && self.words("with rollup") {
            Some(rollup(&singles()))
        } else if is_plain && self.words("with cube") {
            Some(limited(singles().into_iter().powerset().map(|sets| sets.concat()))?)
        } else if is_plain {
            self.grouping_sets(&mut keys)?
        } else {
            Some(limited(elements.into_iter().multi_cartesian_product().map(|sets| sets.concat()))?)
        };
        Ok(GroupBy { keys, sets })
    }

    /// `ROLLUP (...)`, `CUBE (...)` or `GROUPING SETS (...)`, whose expressions are added to `keys`.
    fn grouping_sets(&mut self, keys: &mut Vec<Expr>) -> Result<Option<Sets>> {
        Ok(Some(if self.is(1, "(") && self.words("rollup") {
            rollup(&self.list(|reader| reader.grouping_set(keys))?)
        } else if self.is(1, "(") && self.words("cube") {
            limited(self.list(|reader| reader.grouping_set(keys))?.into_iter().powerset().map(|sets| sets.concat()))?
        } else if self.words("grouping sets") {
            let element = |reader: &mut Self| match reader.nested(|reader| reader.grouping_sets(keys))? {
                Some(sets) => Ok(sets),
                None => Ok(vec![reader.grouping_set(keys)?]),
            };
            limited(self.list(element)?.into_iter().flatten())?
        } else {
            return Ok(None);
        }))
    }

    fn grouping_set(&mut self, keys: &mut Vec<Expr>) -> Result<Vec<usize>> {
        let first = keys.len();
        if !self.words("( )") {
            match self.expression()? {
                Expr { kind: ExprKind::Row(cells), .. } => keys.extend(cells),
                key => keys.push(key),
            }
        }
        Ok((first..keys.len()).collect())
    }
}

fn rollup(levels: &[Vec<usize>]) -> Sets {
    (0..=levels.len()).rev().map(|count| levels[..count].concat()).collect()
}

fn limited(sets: impl Iterator<Item = Vec<usize>>) -> Result<Sets> {
    let sets = sets.take(MAX_GROUPING_SETS + 1).collect_vec();
    if sets.len() > MAX_GROUPING_SETS {
        return Err(Error::Invalid(format!("GROUP BY has more than the limit of {MAX_GROUPING_SETS} grouping sets")));
    }
    Ok(sets)
}
