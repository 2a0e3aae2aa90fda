//! Making a table's definition, changing it, and printing it.

mod columns;
mod create;
mod defaults;
mod properties;
mod rules;
mod text;
mod view;

pub use defaults::default_of;
pub(crate) use defaults::value_of_default;
pub(crate) use properties::{Options, check_partition_properties, flag, is_in_memory};
pub(crate) use text::bounds_text;
pub use text::{clauses, default_text};
pub use view::{Consistency, ViewOptions};
