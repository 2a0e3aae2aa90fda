//! Parses and plans Hive and Spark SQL.
//!
//! Text becomes a [`Statement`]. The binder gives a query's names and types Spark's meaning, and builds DataFusion's
//! plan from it. DataFusion's own SQL front end is not used.

pub mod access;
mod ast;
mod binder;
pub mod groups;
mod literal;
pub mod load;
pub mod materialized;
mod parser;
mod quoting;
pub mod range;
pub mod resource;
mod statement;
pub mod sync;
mod types;
mod variables;
pub mod warehouse;

use datafusion::error::DataFusionError;

pub use binder::{Limit, Planned, Scope, Source, View, plan, plan_view};
use parser::Position;
pub use parser::{parse, parse_query};
pub use quoting::{quoted_name, quoted_text, quoted_text_in};
pub use skep_idl::MAX_STATEMENT_SIZE;
pub use skep_idl::settings::TIME_ZONE;
pub use statement::*;
pub use types::{HiveType, StructField};
pub use variables::expand_variables;

pub const MAX_TOKENS: usize = 2_000_000;
/// How deep expressions, subqueries, joins and unions may nest. Chains of AND and OR do not count.
pub const MAX_DEPTH: usize = 1000;
/// Expressions count as one part each, and steps of the plan as [`PARTS_PER_STEP`].
const MAX_PARTS: usize = 4_000_000;
const PARTS_PER_STEP: usize = 100;

/// The stack that a thread needs to parse, plan and drop any statement within the limits.
pub const STACK_SIZE: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Syntax(String),
    /// The statement is well formed, but makes no sense.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NoSuchColumn(String),
    #[error("{0}")]
    AmbiguousColumn(String),
    #[error("Not supported: {0}")]
    Unsupported(String),
    #[error("The statement is larger than the limit of {MAX_STATEMENT_SIZE} bytes")]
    TooLarge,
    #[error("The statement has more than the limit of {MAX_TOKENS} tokens")]
    TooManyTokens,
    #[error("The statement is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("With its views, WITH clauses and aliases written out, the query is over the limit of {MAX_PARTS} parts")]
    TooManyParts,
    #[error(transparent)]
    Planning(#[from] DataFusionError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn unsupported_at(what: impl std::fmt::Display, position: Position) -> Self {
        Self::Unsupported(format!("{what}{position}"))
    }
}

/// `; did you mean 'x'?` if one of `known` is close to `name`, else nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|candidate| (strsim::damerau_levenshtein(name, candidate), candidate));
    match scored.min() {
        Some((distance, nearest)) if distance <= name.len().div_ceil(3) => format!("; did you mean '{nearest}'?"),
        _ => String::new(),
    }
}
