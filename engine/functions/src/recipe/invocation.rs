//! A function's call in outline: all that its rule can learn, without the expressions that are its arguments.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion::common::{Column, Result, ScalarValue, internal_err};
use datafusion::logical_expr::Expr;

use super::{Lineage, Origin};
use crate::kernel::Kernel;
use crate::{Clauses, Context, Function, Session, SortKey, Typed};

pub struct Invocation {
    pub function: Function,
    pub session: Arc<Session>,
    pub arguments: Vec<Outline>,
    pub order: Vec<OrderKey>,
    pub is_distinct: bool,
    pub ignore_nulls: Option<bool>,
    pub names: Vec<Option<String>>,
    /// What the [`Journal`] took down while the rule ran.
    pub answers: OnceLock<Vec<Outline>>,
    /// How many the rule has made.
    pub kernels: AtomicUsize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outline {
    Value(ScalarValue),
    OfType(DataType),
}

#[derive(Debug, Clone, PartialEq)]
pub struct OrderKey {
    pub value: Outline,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl Outline {
    /// A short literal is kept, as a type can depend on it: beside a decimal, `2` has one digit.
    fn of(value: &Typed) -> Self {
        const MAX_KEPT_SIZE: usize = 256;
        match &value.expr {
            Expr::Literal(literal, _) if literal.is_null() || literal.size() <= MAX_KEPT_SIZE => {
                Self::Value(literal.clone())
            }
            _ => Self::OfType(value.data_type.clone()),
        }
    }

    fn stand_in(&self, name: String) -> Typed {
        match self {
            Self::Value(value) => Typed::new(Expr::Literal(value.clone(), None), value.data_type()),
            Self::OfType(data_type) => Typed::column(Column::from_name(name), data_type.clone()),
        }
    }
}

impl Invocation {
    pub(crate) fn new(function: Function, session: Arc<Session>, arguments: &[Typed], clauses: &Clauses) -> Self {
        let keys = clauses.order.map(Cell::take).unwrap_or_default();
        let outline = |key: &SortKey| OrderKey {
            value: Outline::of(&key.value),
            ascending: key.ascending,
            nulls_first: key.nulls_first,
        };
        let order = keys.iter().map(outline).collect();
        if let Some(given) = clauses.order {
            given.set(keys);
        }
        Self {
            function,
            session,
            arguments: arguments.iter().map(Outline::of).collect(),
            order,
            is_distinct: clauses.is_distinct,
            ignore_nulls: clauses.ignore_nulls.and_then(Cell::get),
            names: clauses.names.to_vec(),
            answers: OnceLock::new(),
            kernels: AtomicUsize::new(0),
        }
    }

    /// Runs the rule again, and picks the kernel that it makes after `place` others.
    pub(super) fn replay(
        &self,
        place: usize,
        lineage: Lineage,
        parse_type: fn(&str) -> Result<DataType>,
    ) -> Result<Option<Kernel>> {
        let script = self.answers.get().cloned().unwrap_or_default();
        let journal = Journal { script: Some(RefCell::new(script.into_iter())), ..Journal::default() };
        let context = Context::for_copy(Arc::clone(&self.session), parse_type, journal, lineage);
        let arguments = self.arguments.iter().enumerate().map(|(n, value)| value.stand_in(format!("argument {n}")));
        let order = self.order.iter().enumerate().map(|(n, key)| SortKey {
            value: key.value.stand_in(format!("key {n}")),
            ascending: key.ascending,
            nulls_first: key.nulls_first,
        });
        let clauses = Clauses {
            lambdas: None,
            order: Some(&Cell::new(order.collect())),
            is_distinct: self.is_distinct,
            ignore_nulls: Some(&Cell::new(self.ignore_nulls)),
            names: &self.names,
        };
        let (_, replayed) = self.function.invoke(&context, arguments.collect(), clauses)?;
        let mut own = context.journal.made.take().into_iter().filter(|(maker, _)| Arc::ptr_eq(maker, &replayed));
        Ok(own.nth(place).map(|(_, kernel)| kernel))
    }
}

/// What rules have asked that a stand-in cannot tell: the values of constants, and the types of lambdas' bodies.
#[derive(Default)]
pub struct Journal {
    answers: RefCell<Vec<Outline>>,
    /// In a replay, the answers that the original was given.
    script: Option<RefCell<std::vec::IntoIter<Outline>>>,
    /// In a replay, every kernel so far, with the call that made it.
    made: RefCell<Vec<(Arc<Invocation>, Kernel)>>,
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.answers.fmt(f)
    }
}

impl Journal {
    /// The origin of the next kernel that a rule makes.
    pub fn origin(&self, maker: &Arc<Invocation>, kernel: &Kernel) -> Origin {
        if self.script.is_some() {
            self.made.borrow_mut().push((Arc::clone(maker), kernel.clone()));
        }
        Origin::Rule(Arc::clone(maker), maker.kernels.fetch_add(1, Ordering::Relaxed))
    }

    /// Also returns the answers that `rule` was given, with those of the rules that it called.
    pub fn during<T>(&self, rule: impl FnOnce() -> T) -> (T, Vec<Outline>) {
        let start = self.answers.borrow().len();
        let outcome = rule();
        (outcome, self.answers.borrow()[start..].to_vec())
    }

    /// The value, if it is the same for every row.
    pub fn constant(&self, argument: &Typed) -> Result<Option<ScalarValue>> {
        let value = match self.script.as_ref().map(|script| script.borrow_mut().next()) {
            None => argument.constant()?,
            Some(Some(Outline::Value(value))) if value.data_type() == argument.data_type => Some(value),
            Some(_) => return internal_err!("a rule asks for a constant that it did not ask for before"),
        };
        self.answers.borrow_mut().extend(value.clone().map(Outline::Value));
        Ok(value)
    }

    /// The body of a user's lambda. The calls inside it have outlines of their own.
    pub fn body(&self, bind: impl FnOnce() -> Result<Typed>) -> Result<Typed> {
        let start = self.answers.borrow().len();
        let body = match self.script.as_ref().map(|script| script.borrow_mut().next()) {
            None => bind()?,
            Some(Some(outline)) => outline.stand_in("body".into()),
            Some(None) => return internal_err!("a rule asks for a lambda that it did not ask for before"),
        };
        let mut answers = self.answers.borrow_mut();
        answers.truncate(start);
        answers.push(Outline::of(&body));
        Ok(body)
    }
}
