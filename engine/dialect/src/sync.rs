//! The parts of a load that a sync builds. Names and values become nodes of a tree, and are never SQL text.

use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_metastore::syncs::Function;

use crate::ast::{Expr, ExprKind, Ident};
use crate::load::{Assigned, Assignments, Input, select};
use crate::{HiveType, Name};

/// What a column of the target is set to.
#[derive(Debug, Clone)]
pub enum Value {
    Column(String),
    Constant(ScalarValue),
    /// The second where the first is NULL.
    Or(Box<[Value; 2]>),
    /// NULL where it does not convert.
    Converted(Box<Value>, HiveType),
    /// `if(isnull(a), b, c)`
    IfNull(Box<[Value; 3]>),
}

impl Value {
    fn into_expr(self) -> Expr {
        match self {
            Self::Column(name) => column(&name),
            Self::Constant(value) => Expr::literal(value, 0),
            Self::Or(both) => Expr::call("coalesce", both.map(Self::into_expr), 0),
            Self::Converted(value, to) => {
                Expr { kind: ExprKind::Cast { value: Box::new(value.into_expr()), to, is_try: true }, at: 0 }
            }
            Self::IfNull(all) => {
                let [tested, then, otherwise] = all.map(Self::into_expr);
                Expr::call("if", [Expr::call("isnull", [tested], 0), then, otherwise], 0)
            }
        }
    }
}

/// SET, from each column of the target with its value and any function over that.
pub fn assignments(source: &Name, values: Vec<(String, Value, Option<Function>)>) -> Assignments {
    let assigned = |(column, value, function): (_, Value, _)| {
        let value = match function {
            None => value.into_expr(),
            Some(Function::BitmapDict) => Value::Converted(Box::new(value), HiveType::String).into_expr(),
            Some(other) => Expr::call(other.name(), [value.into_expr()], 0),
        };
        (Assigned { column, is_numbered: function == Some(Function::BitmapDict) }, value)
    };
    Assignments::new(values.into_iter().map(assigned).collect(), source, "")
}

/// The rows of a table whose `columns` have the values of one of the `tuples`. With no columns, all of its rows.
pub fn partitions_of(source: Name, columns: &[&str], tuples: &[Vec<ScalarValue>]) -> Input {
    let values = |place: usize| tuples.iter().map(move |tuple| &tuple[place]).unique();
    // A catalog can apply these, and often they say it all.
    let mut tests = columns.iter().enumerate().map(|(place, name)| one_of(name, values(place))).collect_vec();
    let combinations = (0..columns.len()).map(|place| values(place).count()).fold(1, usize::saturating_mul);
    if combinations > tuples.len() {
        let is = |tuple: &Vec<_>| {
            joined("and", columns.iter().zip(tuple).map(|(name, value)| one_of(name, [value])).collect())
        };
        tests.push(joined("or", tuples.iter().map(is).collect()));
    }
    let query = select(vec![Expr::star(0)], &source, (!tests.is_empty()).then(|| joined("and", tests)), "");
    Input::Table(source, query)
}

/// Unlike IN, it matches NULL to NULL.
fn one_of<'a>(name: &str, values: impl IntoIterator<Item = &'a ScalarValue>) -> Expr {
    let (nulls, present): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| value.is_null());
    let listed = (!present.is_empty()).then(|| {
        let literals = present.into_iter().map(|value| Expr::literal(value.clone(), 0));
        Expr::call("in", [column(name)].into_iter().chain(literals).collect_vec(), 0)
    });
    joined("or", listed.into_iter().chain(nulls.first().map(|_| Expr::call("isnull", [column(name)], 0))).collect())
}

fn joined(junction: &str, terms: Vec<Expr>) -> Expr {
    match <[Expr; 1]>::try_from(terms) {
        Ok([only]) => only,
        Err(terms) => Expr::call(junction, terms, 0),
    }
}

fn column(name: &str) -> Expr {
    Expr { kind: ExprKind::Name(vec![Ident { name: name.into(), written: name.into() }]), at: 0 }
}
