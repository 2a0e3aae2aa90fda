//! How another process of the same binary makes a kernel again. A closure cannot be sent, but the call that made it can.
//!
//! No kernel is made without an [`Origin`]. That is a [`Tool`], which needs only its own fields, or the call of a
//! function in outline, whose rule is then run again on stand-ins for the arguments. A lambda is data, and is sent as
//! it is. The kernel that comes out must have the digest of the original, so a difference is an error.

mod invocation;
mod lineage;
mod tool;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

pub(crate) use self::invocation::Journal;
pub use self::invocation::{Invocation, OrderKey, Outline};
pub use self::lineage::Lineage;
pub use self::tool::Tool;
pub use crate::aggregate::own as own_aggregates;
use crate::kernel::Finished;
pub use crate::lambda::Lambda;
pub use crate::picking::Picking;
pub use crate::sliding::{recomputed, without_recomputing};

pub struct Recipe {
    pub origin: Origin,
    pub returns: DataType,
    /// Of the kernel's code, of what that has captured, and of its type.
    pub digest: u64,
    pub lambda: Option<Arc<Lambda>>,
    /// Of a volatile kernel.
    pub lineage: Option<Lineage>,
    pub has_arguments: bool,
}

#[derive(Clone)]
pub enum Origin {
    Tool(Tool),
    /// A rule, and how many kernels it had made before this one.
    Rule(Arc<Invocation>, usize),
}

impl Recipe {
    /// For one more copy of the function, if it is a kernel.
    pub fn of(function: &ScalarUDF) -> Option<Result<Self>> {
        Finished::inside(function).map(Finished::recipe)
    }

    /// `parse_type` is what the original's [`Context`](crate::Context) had.
    pub fn make(self, parse_type: fn(&str) -> Result<DataType>) -> Result<Arc<ScalarUDF>> {
        let lineage = self.lineage.unwrap_or_default();
        let made = match &self.origin {
            Origin::Tool(tool) => Some(tool.kernel(self.returns.clone())),
            Origin::Rule(call, place) => call.replay(*place, lineage, parse_type)?,
        };
        let Some(kernel) = made.filter(|kernel| kernel.digest() == self.digest) else {
            let name = match &self.origin {
                Origin::Tool(tool) => tool.kernel(self.returns).name(),
                Origin::Rule(call, _) => call.function.name,
            };
            return exec_err!(
                "The function {name} is not the same here as where the query was planned; \
                 run one build of skep on every host of the cluster"
            );
        };
        let kernel = match self.lambda {
            Some(lambda) => kernel.with_lambda(lambda),
            None => kernel,
        };
        Ok(kernel.finish(self.origin, lineage, self.has_arguments))
    }
}
