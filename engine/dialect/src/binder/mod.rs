//! A query's syntax tree to a DataFusion plan, with every name resolved and every cast in place.
//!
//! Each column of a plan has a name of its own, such as `id#7`, so DataFusion never has to resolve one. An aggregate,
//! a window or a subquery is such a column too, from the moment it is bound; the step that computes it comes later.

mod aggregate;
mod call;
mod correlation;
mod expression;
mod from;
mod join;
mod names;
mod query;
mod reshape;
mod rows;
mod select;
mod set;
mod subquery;
mod window;
mod withheld;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, Result as DfResult, plan_datafusion_err};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use itertools::Itertools;
use skep_functions::{Context, Instant, Session, Typed, Zone, types};

use self::names::Env;
use self::query::CommonTable;
use self::rows::Rows;
use self::subquery::Subquery;
pub use self::withheld::Limit;
use crate::ast::{Body, Relation};
use crate::parser::{Position, parse_schema};
use crate::warehouse::Aspect;
use crate::{Error, HiveType, MAX_DEPTH, MAX_PARTS, Name, PARTS_PER_STEP, Query, Result, Target};

/// What one statement, and all the views that it reads, are planned in.
#[derive(Debug)]
pub struct Scope {
    context: Context,
    database: String,
    columns: Cell<usize>,
    parts: Cell<usize>,
    depth: Cell<usize>,
}

impl Scope {
    pub fn new(user: String, database: String, version: String, zone: Zone) -> Self {
        let now = Instant(chrono::Utc::now().timestamp_micros());
        let context = Context::new(Session { user, database: database.clone(), version, zone, now }, Self::parse_type);
        Self { context, database, columns: Cell::default(), parts: Cell::default(), depth: Cell::default() }
    }

    /// Reads a type, or a list of fields, as `from_json` is given one.
    pub fn parse_type(text: &str) -> DfResult<DataType> {
        match parse_schema(text) {
            Ok(parsed) => Ok(types::in_query(&parsed.to_arrow())),
            Err(cause) => Err(plan_datafusion_err!("'{text:.100}' is not a type or a list of fields: {cause}")),
        }
    }

    /// For building expressions as a query would.
    pub fn functions(&self) -> &Context {
        &self.context
    }
}

#[derive(Debug)]
pub struct Planned {
    pub plan: LogicalPlan,
    /// The columns as the user sees them. Their names may repeat.
    pub columns: Vec<(String, HiveType)>,
}

/// What a table's name stands for.
#[derive(Clone)]
pub enum Source {
    Table(Arc<dyn TableSource>),
    View(View),
    /// Only some of its columns may be read.
    Limited(Box<Source>, Arc<dyn Limit>),
}

#[derive(Clone)]
pub struct View(Box<Rows>);

impl View {
    /// Keeps the columns of these names, under new ones. The error is a name that not exactly one column has.
    pub fn select<'a>(
        mut self,
        columns: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> std::result::Result<Self, &'a str> {
        let pick = |(source, name): (&'a str, &str)| {
            let field = self.0.visible().filter(|field| field.name == source).exactly_one().map_err(|_| source)?;
            Ok(field.clone().named(name))
        };
        self.0.fields = columns.map(pick).collect::<std::result::Result<_, &str>>()?;
        Ok(self)
    }
}

type Sources<'a> = &'a dyn Fn(&Name, &Aspect) -> DfResult<Source>;

/// `sources` is asked for those names in `query.tables` that are not the query's own.
pub fn plan(query: &Query, scope: &Scope, sources: Sources) -> Result<Planned> {
    let mut binder = Binder::new(query, scope, sources);
    if let Body::Relation(Relation::Values(_)) = query.tree.body {
        binder.targets = &query.targets;
    }
    let rows = binder.query(&query.tree, &Env::default())?.sorted()?;
    let column = |field: &rows::Field| {
        Ok((
            field.label.clone(),
            field.declared.clone().map_or_else(|| HiveType::of_value(&field.value.data_type), Ok)?,
        ))
    };
    let outputs = rows.visible().map(|field| field.value.expr.clone().alias(binder.column(&field.name).name)).collect();
    Ok(Planned {
        columns: rows.visible().map(column).collect::<Result<_>>()?,
        plan: rows::project(rows.plan, outputs)?,
    })
}

pub fn plan_view(query: &Query, scope: &Scope, sources: Sources) -> Result<View> {
    Binder::new(query, scope, sources).query(&query.tree, &Env::default()).map(|rows| View(Box::new(rows)))
}

struct Binder<'a> {
    scope: &'a Scope,
    context: &'a Context,
    sql: &'a str,
    sources: Sources<'a>,
    targets: &'a [Target],
    /// The tables of the WITH clauses that are in force, innermost last.
    common_tables: RefCell<Vec<CommonTable>>,
    /// The rows that the subquery being bound may refer to, innermost last.
    enclosing: RefCell<Vec<LogicalPlan>>,
    subqueries: RefCell<HashMap<Column, Subquery>>,
    /// By offset, and for IN by the value tested. A select list is bound twice when it is grouped.
    bound_subqueries: RefCell<HashMap<(usize, Vec<Typed>), Typed>>,
}

impl<'a> Binder<'a> {
    fn new(query: &'a Query, scope: &'a Scope, sources: Sources<'a>) -> Self {
        Self {
            scope,
            context: &scope.context,
            sql: &query.sql,
            sources,
            targets: &[],
            common_tables: RefCell::default(),
            enclosing: RefCell::default(),
            subqueries: RefCell::default(),
            bound_subqueries: RefCell::default(),
        }
    }

    /// A column that no plan has yet.
    fn column(&self, hint: &str) -> Column {
        let hint = hint.split('#').next().unwrap_or_default();
        Column::from_name(format!("{hint:.40}#{}", self.scope.columns.replace(self.scope.columns.get() + 1)))
    }

    fn placeholder(&self, hint: &str, data_type: &DataType) -> Typed {
        Typed::column(self.column(hint), data_type.clone())
    }

    fn apply(&self, function: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        Ok(self.context.call(function, arguments)?)
    }

    /// Counts toward the query's size. Names that stand for each other could otherwise double it at each step.
    fn spend(&self, parts: usize) -> Result<()> {
        self.scope.parts.set(self.scope.parts.get() + parts);
        if self.scope.parts.get() > MAX_PARTS { Err(Error::TooManyParts) } else { Ok(()) }
    }

    fn spend_on_copy(&self, plan: &LogicalPlan) -> Result<()> {
        let mut steps = 0;
        plan.apply_with_subqueries(|_| {
            steps += 1;
            Ok(if steps * PARTS_PER_STEP > MAX_PARTS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        self.spend(steps * PARTS_PER_STEP)
    }

    fn copy(&self, value: &Typed) -> Result<Typed> {
        let mut nodes = 0;
        value.expr.apply(|_| {
            nodes += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.spend(nodes * 10).map(|()| value.clone())
    }

    fn nested<T>(&self, bind: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.scope.depth.replace(self.scope.depth.get() + 1);
        let bound = if depth > MAX_DEPTH { Err(Error::TooDeep) } else { self.spend(1).and_then(|()| bind()) };
        self.scope.depth.set(depth);
        bound
    }

    fn position(&self, at: usize) -> Position<'a> {
        Position(self.sql, at)
    }

    fn invalid<T>(&self, what: impl std::fmt::Display, at: usize) -> Result<T> {
        Err(Error::Invalid(format!("{what}{}", self.position(at))))
    }

    fn refuse<T>(&self, what: impl std::fmt::Display, at: usize) -> Result<T> {
        Err(Error::unsupported_at(what, self.position(at)))
    }

    /// Adds the position to an error that has none, and unwraps one of ours that has passed through a function.
    fn locate<T>(&self, at: usize, result: Result<T>) -> Result<T> {
        match result {
            Err(Error::Planning(DataFusionError::Plan(what))) => self.invalid(what, at),
            Err(Error::Planning(DataFusionError::NotImplemented(what))) => self.refuse(what, at),
            Err(Error::Planning(DataFusionError::External(cause))) => {
                Err(cause.downcast().map_or_else(|other| DataFusionError::External(other).into(), |ours| *ours))
            }
            other => other,
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Planning(error) => error,
            ours => Self::External(Box::new(ours)),
        }
    }
}
