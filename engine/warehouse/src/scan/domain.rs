//! What a condition says of each column, as ranges of keys. Every kind of pruning works from this.

use std::collections::BTreeMap;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
};
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::key::{self, Key, NULL, PAST_ALL, PRESENT, Span};
use crate::shape::Shape;

/// How many combinations of several columns' values are tried one by one.
const MAX_POINTS: usize = 4096;

/// Keys, as spans that are sorted and apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain(pub Vec<Span>);

impl Domain {
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let sorted = spans.into_iter().filter(|span| !span.is_empty()).sorted_by(|a, b| a.start.cmp(&b.start));
        Self(
            sorted
                .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) })
                .collect(),
        )
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let parts = self.0.iter().flat_map(|own| {
            let met = other.from(&own.start).iter().take_while(|span| span.start < own.end);
            met.map(|span| (&own.start).max(&span.start).clone()..(&own.end).min(&span.end).clone())
        });
        Self(parts.collect())
    }

    /// Whether it has a key from `low` to `high`, both included.
    pub fn meets(&self, low: &[u8], high: &[u8]) -> bool {
        self.from(low).first().is_some_and(|span| *span.start <= *high)
    }

    /// Whether it has every such key.
    pub fn covers(&self, low: &[u8], high: &[u8]) -> bool {
        self.from(low).first().is_some_and(|span| *span.start <= *low && *high < *span.end)
    }

    pub fn overlaps(&self, other: &Span) -> bool {
        self.from(&other.start).first().is_some_and(|span| span.start < other.end)
    }

    /// The spans that end after a key.
    fn from(&self, key: &[u8]) -> &[Span] {
        &self.0[self.0.partition_point(|span| *span.end <= *key)..]
    }

    /// Its values, if each span is a single one.
    fn points(&self) -> Option<Vec<&Key>> {
        let is_point =
            |span: &Span| *span.start != [PRESENT] && span.end.split_last() == Some((&PAST_ALL, &span.start));
        self.0.iter().map(|span| is_point(span).then_some(&span.start)).collect()
    }
}

/// For some of a table's columns, the values outside which a row cannot pass.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Filter(pub BTreeMap<usize, Domain>);

impl Filter {
    /// `columns` are the table's columns that the condition's input has.
    pub fn of(condition: &PhysicalExprRef, shape: &Shape, columns: &[usize]) -> Result<Self> {
        let column = |expr: &PhysicalExprRef| {
            let column = *columns.get(expr.downcast_ref::<Column>()?.index())?;
            // To skip a row by its value could bring back an older row of its key.
            let is_final = !shape.model().merges_on_read() || shape.key.contains(&column);
            (is_final && column != shape.address() && key::can_encode(shape.type_of(column))).then_some(column)
        };
        let constant = |expr: &PhysicalExprRef, column: usize| {
            let value = expr.downcast_ref::<Literal>().map(Literal::value);
            value.filter(|value| value.data_type() == *shape.type_of(column)).map(Key::of).transpose()
        };
        let only = |column, spans: Vec<Span>| Self([(column, Domain::new(spans))].into());

        if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
            let side = |expr| Self::of(expr, shape, columns);
            match (binary.op(), column(binary.left())) {
                (Operator::And, _) => return Ok(side(binary.left())?.and(side(binary.right())?)),
                (Operator::Or, _) => return Ok(side(binary.left())?.or(side(binary.right())?)),
                (operator, Some(column)) => {
                    let spans = constant(binary.right(), column)?.and_then(|value| compared(*operator, value));
                    return Ok(spans.map(|spans| only(column, spans)).unwrap_or_default());
                }
                _ => {}
            }
        } else if let Some(list) = condition.downcast_ref::<InListExpr>().filter(|list| !list.negated())
            && let Some(column) = column(list.expr())
            && let Some(values) =
                list.list().iter().map(|item| constant(item, column)).collect::<Result<Option<Vec<_>>>>()?
        {
            return Ok(only(column, values.into_iter().map(Key::span).collect()));
        } else if let Some(like) = condition.downcast_ref::<LikeExpr>()
            && !like.negated()
            && !like.case_insensitive()
            && let Some(column) = column(like.expr())
            && let Some(Some(pattern)) =
                like.pattern().downcast_ref::<Literal>().and_then(|text| text.value().try_as_str())
            && let Some(start) = pattern.split(['%', '_', '\\']).next()
        {
            return Ok(only(column, vec![Key::of_strings_from(start)]));
        } else if let Some(column) = condition.downcast_ref::<IsNullExpr>().and_then(|test| column(test.arg())) {
            return Ok(only(column, vec![Key(vec![NULL]).span()]));
        } else if let Some(column) = condition.downcast_ref::<IsNotNullExpr>().and_then(|test| column(test.arg())) {
            return Ok(only(column, vec![present()]));
        }
        Ok(Self::default())
    }

    pub fn and(self, other: Self) -> Self {
        self.combine(other, |either| Some(either.reduce(|a, b| a.intersection(&b))))
    }

    fn or(self, other: Self) -> Self {
        self.combine(other, |either| either.both().map(|(a, b)| Domain::new(a.0.into_iter().chain(b.0))))
    }

    fn combine(self, other: Self, rule: fn(EitherOrBoth<Domain>) -> Option<Domain>) -> Self {
        let pairs = self.0.into_iter().merge_join_by(other.0, |a, b| a.0.cmp(&b.0)).filter_map(|either| {
            let column = either.as_ref().reduce(|a, _| a).0;
            Some((column, rule(either.map_any(|a| a.1, |b| b.1))?))
        });
        Self(pairs.collect())
    }

    /// The keys of these columns that a row can have.
    pub fn spans(&self, columns: &[usize]) -> Domain {
        let (prefixes, rest) = self.prefixes(columns);
        match rest
            .first()
            .and_then(|column| self.0.get(column))
            .filter(|next| next.0.len() * prefixes.len() <= MAX_POINTS.max(next.0.len()))
        {
            Some(next) => Domain(
                prefixes
                    .iter()
                    .cartesian_product(&next.0)
                    .map(|(key, span)| key.then(&span.start)..key.then(&span.end))
                    .collect(),
            ),
            None => Domain(prefixes.into_iter().map(Key::span).collect()),
        }
    }

    /// The same, if they can be listed.
    pub fn points(&self, columns: &[usize]) -> Option<Vec<Key>> {
        let (prefixes, rest) = self.prefixes(columns);
        (rest.is_empty() && !columns.is_empty()).then_some(prefixes)
    }

    /// The values of as many leading columns as can be listed, in order, and the other columns.
    fn prefixes<'a>(&self, mut columns: &'a [usize]) -> (Vec<Key>, &'a [usize]) {
        let mut prefixes = vec![Key::default()];
        while let Some(points) = columns.first().and_then(|column| self.0.get(column)?.points())
            && prefixes.len() * points.len() <= MAX_POINTS
        {
            prefixes = prefixes.iter().cartesian_product(points).map(|(prefix, point)| prefix.then(point)).collect();
            columns = &columns[1..];
        }
        (prefixes, columns)
    }
}

fn present() -> Span {
    Key(vec![PRESENT])..Key(vec![PAST_ALL])
}

/// The values `x` for which `x operator value` is true.
fn compared(operator: Operator, value: Key) -> Option<Vec<Span>> {
    let (Span { start, end }, past) = (present(), value.past());
    Some(match operator {
        Operator::IsNotDistinctFrom => vec![value..past],
        _ if *value == [NULL] => return None,
        Operator::Eq => vec![value..past],
        Operator::NotEq => vec![start..value, past..end],
        Operator::Lt => vec![start..value],
        Operator::LtEq => vec![start..past],
        Operator::Gt => vec![past..end],
        Operator::GtEq => vec![value..end],
        _ => return None,
    })
}
