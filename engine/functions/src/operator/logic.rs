//! Three-valued logic.

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::Typed;
use crate::call::Call;
use crate::kernel::Finished;
use crate::recipe::{Origin, Tool};
use crate::registry::{Definition, define};
use crate::types::BOOLEAN;

pub const FUNCTIONS: &[Definition] = &[
    define("and(condition, ...)", "Whether all conditions hold.", |call| chain(call, Expr::and)),
    define("or(condition, ...)", "Whether any condition holds.", |call| chain(call, Expr::or)),
    define("not !(condition)", "The opposite of the condition.", |mut call| {
        call.coerce(0, &BOOLEAN)?;
        Ok(Typed::boolean(Expr::Not(Box::new(call.take(0).expr))))
    }),
    define("isnull(x)", "Whether x is NULL.", |mut call| Ok(Typed::boolean(call.take(0).expr.is_null()))),
    define("isnotnull(x)", "Whether x is not NULL.", |mut call| Ok(Typed::boolean(call.take(0).expr.is_not_null()))),
];

/// As a balanced tree, so that ten thousand terms are not ten thousand levels.
fn chain(mut call: Call, join: fn(Expr, Expr) -> Expr) -> Result<Typed> {
    call.coerce_all(&BOOLEAN)?;
    let terms = call.arguments.into_iter().map(|term| term.expr);
    terms.tree_reduce(join).map(Typed::boolean).ok_or_else(|| internal_datafusion_err!("a chain has no terms"))
}

/// The same condition in a kernel, into which DataFusion cannot see.
pub fn hidden(condition: Expr) -> Expr {
    Tool::Opaque.call(BOOLEAN, [Typed::boolean(condition)]).expr
}

pub fn is_hidden(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    matches!(Finished::inside(&call.func), Some(Finished { origin: Origin::Tool(Tool::Opaque), .. }))
}
