//! What a function's rule is given, and the steps that most rules share.

use std::cell::Cell;
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::SortExpr;

use crate::coercion::{casts_implicitly, wider_type};
use crate::kernel::{Batch, Kernel};
use crate::recipe::Invocation;
use crate::{Context, Typed, registry, types};

/// What a call may have beside its arguments. A rule takes what it honours, and the caller refuses the rest.
#[derive(Default)]
pub struct Clauses<'a> {
    pub lambdas: Option<&'a dyn Lambdas>,
    /// `WITHIN GROUP (ORDER BY ...)`
    pub order: Option<&'a Cell<Vec<SortKey>>>,
    pub is_distinct: bool,
    /// `IGNORE NULLS` is true, and `RESPECT NULLS` false.
    pub ignore_nulls: Option<&'a Cell<Option<bool>>>,
    /// The arguments' own names, where they are columns or have aliases.
    pub names: &'a [Option<String>],
}

/// The arguments that are lambdas. NULL stands in their places among the others.
pub trait Lambdas {
    /// How many parameters the argument has, if it is a lambda.
    fn arity(&self, position: usize) -> Option<usize>;
    fn body(&self, position: usize, parameters: &[Typed]) -> Result<Typed>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn to_sort(&self) -> SortExpr {
        self.value.expr.clone().sort(self.ascending, self.nulls_first)
    }
}

impl Context {
    /// Calls a function or an operator by its name.
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        let function = registry::find(name).ok_or_else(|| internal_datafusion_err!("there is no function {name}"))?;
        function.call(self, arguments.into_iter().collect(), Clauses::default())
    }

    /// Casts values to the one type that holds them all. `what` says where they meet.
    pub fn unify(&self, values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, DataType)> {
        let common = common_type(values.iter().map(|value| &value.data_type), what)?;
        let values = values.into_iter().map(|value| self.cast(value, &common)).collect::<Result<_>>()?;
        Ok((values, common))
    }
}

pub fn common_type<'a>(all: impl Iterator<Item = &'a DataType> + Clone, what: &str) -> Result<DataType> {
    // Strings go first, since a date and a number meet only in one.
    let strings = all.clone().filter(|data_type| data_type.is_string());
    strings.chain(all).try_fold(DataType::Null, |common, next| {
        wider_type(&common, next).ok_or_else(|| {
            plan_datafusion_err!("{} and {} have no common type, in {what}", types::name(&common), types::name(next))
        })
    })
}

pub struct Call<'a> {
    pub name: &'static str,
    pub context: &'a Context,
    pub arguments: Vec<Typed>,
    pub clauses: Clauses<'a>,
    pub compares_items: bool,
    returns: DataType,
    /// The constants that the rule has read, and that its kernel may therefore have captured.
    settings: String,
    is_volatile: bool,
    invocation: Arc<Invocation>,
}

impl<'a> Call<'a> {
    pub fn new(invocation: Arc<Invocation>, context: &'a Context, arguments: Vec<Typed>, clauses: Clauses<'a>) -> Self {
        let (name, returns, settings) = (invocation.function.name, DataType::Null, String::new());
        Self {
            name,
            context,
            arguments,
            clauses,
            compares_items: false,
            returns,
            settings,
            is_volatile: false,
            invocation,
        }
    }

    /// The same call with other arguments.
    pub fn with(&self, arguments: impl IntoIterator<Item = Typed>) -> Self {
        let call =
            Self::new(Arc::clone(&self.invocation), self.context, arguments.into_iter().collect(), Clauses::default());
        Self { settings: self.settings.clone(), ..call }
    }

    /// Calls a kernel that the rule has made.
    pub fn place(&self, kernel: Kernel, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let origin = self.context.journal.origin(&self.invocation, &kernel);
        kernel.call(origin, arguments)
    }

    /// Hands the arguments to another function.
    pub fn forward(self, name: &str) -> Result<Typed> {
        self.context.call(name, self.arguments)
    }

    pub fn count(&self) -> usize {
        self.arguments.len()
    }

    pub fn type_of(&self, position: usize) -> &DataType {
        &self.arguments[position].data_type
    }

    /// Moves an argument out, and leaves NULL in its place.
    pub fn take(&mut self, position: usize) -> Typed {
        std::mem::replace(&mut self.arguments[position], Typed::literal(ScalarValue::Null))
    }

    pub fn wrong_type(&self, position: usize, expected: &str) -> DataFusionError {
        let (number, found) = (position + 1, types::name(self.type_of(position)));
        plan_datafusion_err!("Argument {number} of {} must be {expected}, not {found}", self.name)
    }

    pub fn cast(&mut self, position: usize, to: &DataType) -> Result<()> {
        self.arguments[position] = self.context.cast(self.take(position), to)?;
        Ok(())
    }

    /// Casts an argument, if Spark would do so unasked.
    pub fn coerce(&mut self, position: usize, to: &DataType) -> Result<()> {
        if !casts_implicitly(self.type_of(position), to) {
            return Err(self.wrong_type(position, &types::name(to)));
        }
        self.cast(position, to)
    }

    pub fn coerce_all(&mut self, to: &DataType) -> Result<()> {
        (0..self.count()).try_for_each(|position| self.coerce(position, to))
    }

    /// Leaves a number as it is, and makes a DOUBLE of a string or NULL.
    pub fn coerce_to_number(&mut self, position: usize) -> Result<DataType> {
        if !self.type_of(position).is_numeric() {
            self.coerce(position, &types::DOUBLE).map_err(|_| self.wrong_type(position, "a number"))?;
        }
        Ok(self.type_of(position).clone())
    }

    /// For a parameter that takes no BIGINT and no fraction, which would be cut in silence.
    pub fn require_int(&mut self, position: usize) -> Result<()> {
        match self.type_of(position) {
            DataType::Null | DataType::Int8 | DataType::Int16 | DataType::Int32 => self.cast(position, &types::INT),
            _ => Err(self.wrong_type(position, "int")),
        }
    }

    /// Casts all arguments to their common type.
    pub fn unify(&mut self) -> Result<DataType> {
        let common;
        (self.arguments, common) = self.context.unify(std::mem::take(&mut self.arguments), self.name)?;
        Ok(common)
    }

    /// The item type of an argument that must be an array.
    pub fn item_type(&mut self, position: usize) -> Result<DataType> {
        match self.type_of(position) {
            DataType::List(item) => Ok(item.data_type().clone()),
            DataType::Null => self.cast(position, &types::list(DataType::Null)).map(|()| DataType::Null),
            _ => Err(self.wrong_type(position, "an array")),
        }
    }

    /// The key and value types of an argument that must be a map.
    pub fn entry_types(&self, position: usize) -> Result<(DataType, DataType)> {
        match (self.type_of(position), &types::children(self.type_of(position))[..]) {
            (DataType::Map(..), &[key, value]) => Ok((key.clone(), value.clone())),
            _ => Err(self.wrong_type(position, "a map")),
        }
    }

    pub fn require_orderable(&self, position: usize) -> Result<()> {
        let is_orderable = types::is_orderable(self.type_of(position));
        is_orderable.then_some(()).ok_or_else(|| self.wrong_type(position, "of a type that can be compared"))
    }

    /// The value of an argument that must be the same for every row.
    pub fn constant(&mut self, position: usize, data_type: &DataType) -> Result<ScalarValue> {
        self.coerce(position, data_type)?;
        let value = self.context.journal.constant(&self.arguments[position])?;
        let value = value
            .ok_or_else(|| plan_datafusion_err!("Argument {} of {} must be a constant", position + 1, self.name))?;
        self.note(&value);
        Ok(value)
    }

    pub fn constant_text(&mut self, position: usize) -> Result<Option<String>> {
        Ok(self.constant(position, &types::STRING)?.try_as_str().flatten().map(str::to_owned))
    }

    pub fn constant_int(&mut self, position: usize) -> Result<Option<i32>> {
        Ok(self.constant(position, &types::INT)?.try_into().ok())
    }

    pub fn constant_flag(&mut self, position: usize) -> Result<bool> {
        Ok(self.constant(position, &types::BOOLEAN)? == true.into())
    }

    pub fn ignores_nulls(&self) -> bool {
        self.clauses.ignore_nulls.and_then(Cell::take).unwrap_or(false)
    }

    pub fn within_group(&self) -> Vec<SortKey> {
        self.clauses.order.map(Cell::take).unwrap_or_default()
    }

    /// Records something that the kernel captures.
    pub fn note(&mut self, setting: &impl std::fmt::Debug) {
        let _ = write!(self.settings, "{setting:?};");
    }

    /// Drops the arguments after the first `count`, once the rule has read them.
    pub fn keep(mut self, count: usize) -> Self {
        self.arguments.truncate(count);
        self
    }

    /// Says which decimal type the rows' closure gives.
    pub fn returning(self, returns: DataType) -> Self {
        Self { returns, ..self }
    }

    pub fn volatile(self, is_volatile: bool) -> Self {
        Self { is_volatile, ..self }
    }

    /// Says that the rows' closure compares the items of its first argument.
    pub fn comparing(self) -> Result<Self> {
        let items = types::children(self.type_of(0));
        if !items.first().is_some_and(|item| types::is_orderable(item)) {
            return Err(self.wrong_type(0, "of items that can be compared"));
        }
        Ok(Self { compares_items: true, ..self })
    }

    /// Finishes the call with a function over whole arrays.
    pub fn kernel<F>(mut self, compute: F) -> Result<Typed>
    where
        F: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    {
        if self.is_volatile {
            self.context.note_variation();
        }
        let (arguments, settings) = (std::mem::take(&mut self.arguments), std::mem::take(&mut self.settings));
        let kernel = Kernel::new(self.name, self.returns.clone(), compute).with_settings(settings);
        Ok(self.place(kernel.with_volatility(self.is_volatile).with_observed_type(&arguments)?, arguments))
    }

    /// For `rows!`. An optional argument that was left out is NULL.
    pub fn by_row<F>(mut self, inputs: &[Option<DataType>], compute: F) -> Result<Typed>
    where
        F: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    {
        self.coerce_each(inputs)?;
        self.kernel(compute)
    }

    fn coerce_each(&mut self, inputs: &[Option<DataType>]) -> Result<()> {
        self.arguments.resize(inputs.len().max(self.count()), Typed::literal(ScalarValue::Null));
        let mut typed = inputs.iter().enumerate().filter_map(|(position, input)| Some((position, input.as_ref()?)));
        typed.try_for_each(|(position, data_type)| self.coerce(position, data_type))
    }
}
