//! The syntax tree of a query. An `at` is an offset into the statement, for errors.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::JoinType;

use crate::warehouse::Aspect;
use crate::{HiveType, Name};

#[derive(Debug, Clone)]
pub struct Ident {
    /// In lower case.
    pub name: String,
    pub written: String,
}

#[derive(Debug)]
pub struct Query {
    pub with: Vec<(Alias, Query)>,
    pub body: Body,
    /// From ORDER BY, SORT BY or CLUSTER BY.
    pub order_by: Vec<SortItem>,
    pub distribute_by: Vec<Expr>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
}

impl Query {
    /// `SELECT items FROM from WHERE filter`
    pub fn plain(items: Vec<Expr>, from: Relation, filter: Option<Expr>) -> Self {
        let select = Select {
            is_distinct: false,
            items,
            from,
            filter,
            group_by: None,
            having: None,
            windows: Vec::new(),
            qualify: None,
        };
        Self::of(Vec::new(), Body::Select(Box::new(select)))
    }

    pub fn of(with: Vec<(Alias, Query)>, body: Body) -> Self {
        Self { with, body, order_by: Vec::new(), distribute_by: Vec::new(), limit: None, offset: None }
    }
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    Relation(Relation),
    Set { operator: SetOperator, keeps_repeats: bool, sides: Box<[Body; 2]>, at: usize },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug)]
pub struct Select {
    pub is_distinct: bool,
    pub items: Vec<Expr>,
    pub from: Relation,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub windows: Vec<(String, Window)>,
    pub qualify: Option<Expr>,
}

#[derive(Debug, Default)]
pub struct GroupBy {
    pub keys: Vec<Expr>,
    /// Each is a list of places in `keys`. `None` for plain grouping.
    pub sets: Option<Vec<Vec<usize>>>,
}

#[derive(Debug)]
pub struct SortItem {
    pub value: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Default)]
pub struct Alias {
    pub table: Option<String>,
    pub columns: Vec<Ident>,
    pub at: usize,
}

#[derive(Debug)]
pub enum Relation {
    /// What a query with no FROM reads.
    OneRow,
    Table(Name, Aspect),
    Query(Box<Query>),
    Values(Vec<Expr>),
    Function(Box<Expr>),
    Aliased(Box<Relation>, Alias),
    Join(Box<Join>),
    LateralView {
        input: Box<Relation>,
        generator: Box<Expr>,
        is_outer: bool,
        alias: Alias,
    },
    Sample(Box<Relation>, Sample),
    Pivot(Box<Relation>, Box<Pivot>),
    Unpivot(Box<Relation>, Unpivot),
}

#[derive(Debug)]
pub struct Join {
    pub left: Relation,
    pub right: Relation,
    pub kind: JoinType,
    pub condition: JoinCondition,
    /// Whether the right side may read the left's columns.
    pub is_lateral: bool,
    pub at: usize,
}

#[derive(Debug)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Debug)]
pub enum Sample {
    Rows(usize),
    Share { fraction: f64, seed: Option<i64> },
}

#[derive(Debug)]
pub struct Pivot {
    pub aggregates: Vec<Expr>,
    pub column: Expr,
    pub values: Vec<Expr>,
}

#[derive(Debug)]
pub struct Unpivot {
    pub keeps_nulls: bool,
    pub value_columns: Vec<Ident>,
    pub name_column: Ident,
    /// The columns that make one row, and its name.
    pub groups: Vec<(Vec<Expr>, Option<String>)>,
    pub at: usize,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub at: usize,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(ScalarValue),
    /// `DATE '2024-01-01'`, which is read in the session's zone.
    TypedLiteral(HiveType, String),
    /// A column, perhaps after its table and before its fields.
    Name(Vec<Ident>),
    Star {
        qualifier: Vec<Ident>,
        except: Vec<Expr>,
    },
    /// A function or an operator.
    Call(Box<Call>),
    Cast {
        value: Box<Expr>,
        to: HiveType,
        is_try: bool,
    },
    Field(Box<Expr>, Ident),
    Subscript(Box<Expr>, Box<Expr>),
    /// `CASE value WHEN a THEN b ... [ELSE c] END`
    Switch(Box<Expr>, Vec<Expr>),
    /// `value LIKE ANY (a, b)`. `junction` is `and` or `or`.
    Quantified {
        value: Box<Expr>,
        test: &'static str,
        is_negated: bool,
        junction: &'static str,
        patterns: Vec<Expr>,
    },
    /// `(a, b)`
    Row(Vec<Expr>),
    Lambda(Vec<Ident>, Box<Expr>),
    /// Only a generator takes several names.
    Aliased(Box<Expr>, Vec<Ident>),
    Scalar(Box<Query>),
    Exists(Box<Query>),
    In(Box<Expr>, Box<Query>),
}

#[derive(Debug, Default)]
pub struct Call {
    pub name: String,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub within_group: Vec<SortItem>,
    pub filter: Option<Expr>,
    pub ignore_nulls: Option<bool>,
    pub over: Option<Window>,
}

#[derive(Debug, Default)]
pub struct Window {
    /// The named window whose clauses this one takes where it has none.
    pub base: Option<String>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortItem>,
    pub frame: Option<Frame>,
}

#[derive(Debug)]
pub struct Frame {
    pub is_range: bool,
    pub start: Bound,
    pub end: Bound,
}

/// `None` is UNBOUNDED.
#[derive(Debug)]
pub enum Bound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

impl Expr {
    pub fn call(name: &str, arguments: impl Into<Vec<Self>>, at: usize) -> Self {
        let call = Call { name: name.to_owned(), arguments: arguments.into(), ..Call::default() };
        Self { kind: ExprKind::Call(Box::new(call)), at }
    }

    pub fn star(at: usize) -> Self {
        Self { kind: ExprKind::Star { qualifier: Vec::new(), except: Vec::new() }, at }
    }

    pub fn literal(value: impl Into<ScalarValue>, at: usize) -> Self {
        Self { kind: ExprKind::Literal(value.into()), at }
    }

    /// The expression under any alias, and that alias's names.
    pub fn unaliased(&self) -> (&Self, &[Ident]) {
        match &self.kind {
            ExprKind::Aliased(value, names) => (value, names),
            _ => (self, &[]),
        }
    }

    /// The name that its value has by itself.
    pub fn own_name(&self) -> Option<&Ident> {
        match &self.kind {
            ExprKind::Name(names) | ExprKind::Aliased(_, names) => names.last(),
            ExprKind::Field(_, name) => Some(name),
            _ => None,
        }
    }

    /// Whether it is this one word alone.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(&self.kind, ExprKind::Name(names) if matches!(&names[..], [only] if only.name == word))
    }

    /// The values in `(a, b)`, or this one.
    pub fn cells(&self) -> &[Self] {
        match &self.kind {
            ExprKind::Row(cells) => cells,
            _ => std::slice::from_ref(self),
        }
    }
}
