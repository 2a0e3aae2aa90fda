//! The one list of functions, from which calls, SHOW FUNCTIONS, DESCRIBE FUNCTION and GetFunctions are all answered.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::{Result, plan_err};

use crate::call::{Call, Clauses};
use crate::context::Context;
use crate::recipe::Invocation;
use crate::{Typed, aggregate, generator, operator, scalar, window};

pub type Rule = fn(Call) -> Result<Typed>;

/// A line in a family's table.
pub struct Definition {
    /// `name alias(needed[, optional[, with_default = 1]])`. A last parameter `...` repeats those before it.
    usage: &'static str,
    description: &'static str,
    rule: Rule,
}

pub const fn define(usage: &'static str, description: &'static str, rule: Rule) -> Definition {
    Definition { usage, description, rule }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    /// Its expression holds DataFusion's aggregate calls, for the caller to place.
    Aggregate,
    /// Its expression holds DataFusion's window calls, with no window yet.
    Window,
    /// Its expression is an array of structs: a struct for each row that it makes.
    Generator,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub kind: Kind,
    definition: &'static Definition,
}

static FUNCTIONS: LazyLock<BTreeMap<&str, Function>> = LazyLock::new(|| all().map(|f| (f.name, f)).collect());

fn all() -> impl Iterator<Item = Function> {
    let kinds: [(Kind, &[&[Definition]]); 5] = [
        (Kind::Scalar, operator::FAMILIES),
        (Kind::Scalar, scalar::FAMILIES),
        (Kind::Aggregate, aggregate::FAMILIES),
        (Kind::Window, &[window::FUNCTIONS]),
        (Kind::Generator, &[generator::FUNCTIONS]),
    ];
    kinds.into_iter().flat_map(|(kind, families)| {
        let named = move |definition: &'static Definition| {
            definition.names().map(move |name| Function { name, kind, definition })
        };
        families.iter().copied().flatten().flat_map(named)
    })
}

/// `name` is in lower case.
pub fn find(name: &str) -> Option<Function> {
    FUNCTIONS.get(name).copied()
}

/// In order.
pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.keys().copied()
}

impl Definition {
    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let (names, _) = self.usage.split_once('(').unwrap_or_default();
        names.split(' ')
    }

    fn parameters(&self) -> &'static str {
        self.usage.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or_default()
    }
}

impl Function {
    pub fn usage(&self) -> String {
        let parameters = self.definition.parameters();
        match parameters.split_once(", ") {
            _ if self.name.starts_with(char::is_alphabetic) => format!("{}({parameters})", self.name),
            Some((left, right)) => format!("{left} {} {right}", self.name),
            None => format!("{}{parameters}", self.name),
        }
    }

    pub fn description(&self) -> &'static str {
        self.definition.description
    }

    pub fn takes_lambdas(&self) -> bool {
        self.definition.parameters().contains("lambda")
    }

    pub fn synonyms(&self) -> impl Iterator<Item = &'static str> {
        self.definition.names().filter(|name| *name != self.name)
    }

    pub fn call(&self, context: &Context, arguments: Vec<Typed>, clauses: Clauses) -> Result<Typed> {
        Ok(self.invoke(context, arguments, clauses)?.0)
    }

    /// Also returns the call in outline, as the rule's kernels hold it.
    pub(crate) fn invoke(
        &self,
        context: &Context,
        mut arguments: Vec<Typed>,
        clauses: Clauses,
    ) -> Result<(Typed, Arc<Invocation>)> {
        let parameters = self.definition.parameters();
        let split = |text: &'static str| text.split(", ").map(|p| p.trim_matches(['[', ']'])).filter(|p| !p.is_empty());
        let (before, after) = (parameters.split('[').next(), parameters.rsplit_once(']').map(|(_, after)| after));
        let needed = before.into_iter().chain(after).flat_map(split).filter(|name| *name != "...").count();
        let (given, is_open) = (arguments.len(), parameters.contains("..."));
        if given < needed || (given > split(parameters).count() && !is_open) {
            let plural = if given == 1 { "" } else { "s" };
            return plan_err!("{} cannot take {given} argument{plural}; use {}", self.name, self.usage());
        }
        let invocation = context.outline(*self, &arguments, &clauses);
        let defaults = split(parameters).skip(given).map_while(|parameter| parameter.split_once(" = "));
        arguments.extend(defaults.map(|(_, text)| default_value(text)));
        let call = Call::new(Arc::clone(&invocation), context, arguments, clauses);
        let (value, answers) = context.journal.during(|| (self.definition.rule)(call));
        invocation.answers.get_or_init(|| answers);
        Ok((value?, invocation))
    }
}

fn default_value(text: &str) -> Typed {
    let number = text.parse::<i32>().map(Typed::literal).ok();
    let value = number.or_else(|| text.parse::<bool>().map(Typed::literal).ok());
    value.unwrap_or_else(|| Typed::literal(text.trim_matches('\'')))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_is_defined_twice() {
        let repeated: Vec<_> = itertools::Itertools::duplicates(super::all().map(|function| function.name)).collect();
        assert_eq!(repeated, [""; 0]);
    }
}
