//! Functions that every process has, and that therefore go by their names.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::{Result, not_impl_datafusion_err, not_impl_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use skep_functions::recipe::{Picking, own_aggregates, recomputed, without_recomputing};

use super::messages::{Aggregate, Window};

/// DataFusion's optimizer may put these into a plan.
pub static SCALARS: LazyLock<Known<ScalarUDF>> =
    LazyLock::new(|| Known::new(SessionStateDefaults::default_scalar_functions(), ScalarUDF::name));

static AGGREGATES: LazyLock<Known<AggregateUDF>> = LazyLock::new(|| {
    let all = SessionStateDefaults::default_aggregate_functions().into_iter().chain(own_aggregates());
    Known::new(all, AggregateUDF::name)
});

static WINDOWS: LazyLock<Known<WindowUDF>> =
    LazyLock::new(|| Known::new(SessionStateDefaults::default_window_functions(), WindowUDF::name));

pub struct Known<F> {
    by_name: HashMap<String, Arc<F>>,
    name: fn(&F) -> &str,
}

impl<F: PartialEq> Known<F> {
    fn new(all: impl IntoIterator<Item = Arc<F>>, name: fn(&F) -> &str) -> Self {
        Self { by_name: all.into_iter().map(|function| (name(&function).to_owned(), function)).collect(), name }
    }

    /// Refuses a function that only shares its name with a known one.
    pub fn name_of(&self, function: &F) -> Result<String> {
        let name = (self.name)(function);
        match self.by_name.get(name) {
            Some(known) if **known == *function => Ok(name.to_owned()),
            _ => not_impl_err!("The function {name} on a cluster"),
        }
    }

    pub fn named(&self, name: &str) -> Result<Arc<F>> {
        self.by_name.get(name).cloned().ok_or_else(|| not_impl_datafusion_err!("The function {name} on a cluster"))
    }
}

pub fn describe_aggregate(function: &AggregateUDF) -> Result<Aggregate> {
    let inner = without_recomputing(function);
    let (function, is_recomputed) = (inner.unwrap_or(function), inner.is_some());
    let plain = AGGREGATES.named(function.name())?;
    let is_presorted = *plain != *function && *presorted(&plain)? == *function;
    let name = AGGREGATES.name_of(if is_presorted { &plain } else { function })?;
    Ok(Aggregate { name, is_presorted, is_recomputed })
}

pub fn aggregate(Aggregate { name, is_presorted, is_recomputed }: Aggregate) -> Result<Arc<AggregateUDF>> {
    let plain = AGGREGATES.named(&name)?;
    let function = if is_presorted { presorted(&plain)? } else { plain };
    Ok(if is_recomputed { recomputed(function) } else { function })
}

/// What the optimizer makes of an aggregate whose rows come in the order that it asks for.
fn presorted(function: &Arc<AggregateUDF>) -> Result<Arc<AggregateUDF>> {
    let told = AggregateUDF::clone(function).with_beneficial_ordering(true)?;
    Ok(told.map_or_else(|| Arc::clone(function), Arc::new))
}

pub fn describe_window(function: &WindowUDF) -> Result<Window> {
    Ok(match function.inner().downcast_ref() {
        Some(&Picking { ref function, ignores_nulls, is_reversed }) => {
            Window { name: WINDOWS.name_of(function)?, is_picking: true, ignores_nulls, is_reversed }
        }
        None => Window { name: WINDOWS.name_of(function)?, ..Window::default() },
    })
}

pub fn window(Window { name, is_picking, ignores_nulls, is_reversed }: Window) -> Result<Arc<WindowUDF>> {
    let function = WINDOWS.named(&name)?;
    Ok(if is_picking { Picking { function, ignores_nulls, is_reversed }.into_function() } else { function })
}
