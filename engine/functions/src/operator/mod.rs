//! Operators. Each is a function that goes by its symbol.

mod arithmetic;
mod comparison;
mod datetime;
mod decimal;
mod large;
mod logic;

use datafusion::logical_expr::{Operator, binary_expr};

pub use self::datetime::scale_interval;
pub use self::logic::{hidden, is_hidden};
use crate::Typed;
use crate::call::Call;
use crate::registry::Definition;

pub const FAMILIES: &[&[Definition]] = &[arithmetic::FUNCTIONS, comparison::FUNCTIONS, logic::FUNCTIONS];

/// DataFusion's own operator on the two arguments, with the type of the first.
pub fn native(mut call: Call, operator: Operator) -> Typed {
    let (left, right) = (call.take(0), call.take(1));
    Typed::new(binary_expr(left.expr, operator, right.expr), left.data_type)
}
