//! Resource groups: their statements, and which one a statement runs in.

mod cache;
mod choice;
mod properties;
mod show;
mod statements;
mod work;

pub use self::cache::Cache;
pub use self::choice::{Grouping, group_name};
use crate::error::Error;

pub fn no_such_group(name: &str) -> Error {
    Error::Invalid(format!("Resource group not found: {name:.100}. SHOW RESOURCE GROUPS lists them"))
}
