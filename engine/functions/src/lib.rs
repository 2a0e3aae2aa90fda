//! Spark's functions, operators and casts with ANSI mode off, and Hive's text form of values.
//!
//! A function is a rule that builds a DataFusion expression from arguments whose types are known. It casts them itself,
//! so DataFusion's own coercion never runs. Many of DataFusion's functions share a name with one of Spark's and mean
//! something else, so none is registered wholesale.

#[macro_use]
mod rows;

mod aggregate;
mod call;
mod cast;
mod coercion;
mod context;
mod exact;
mod generator;
mod java_regex;
mod json;
mod kernel;
mod lambda;
mod nested;
mod operator;
mod picking;
mod pool;
mod preimage;
pub mod recipe;
mod registry;
mod scalar;
mod sketch;
mod sliding;
mod text;
mod time;
mod typed;
pub mod types;
mod window;

pub use call::{Clauses, Lambdas, SortKey, common_type};
pub use cast::{Cast, OnFailure, can_convert, convert, is_json};
pub use coercion::{comparison_type, wider_type};
pub use context::{Context, Dependence, Session};
pub use exact::Exact;
pub use json::{Json, Options as JsonOptions, to_json};
pub use lambda::compile;
pub use operator::{hidden, is_hidden};
pub use preimage::on_bare_columns;
pub use registry::{Function, Kind, find, names};
pub use rows::Pattern;
pub use scalar::{field_at, record};
pub use sketch::{Bitmap, Hll, Registers, without_sketches};
pub use text::{Renderer, renderer};
pub use time::{DatePattern, Days, Instant, Zone, parse_timestamp};
pub use typed::Typed;
pub use window::{made_exact, over_window, self_contained};
