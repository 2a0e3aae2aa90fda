//! Casts to JSON, whose values are held as strings.

use datafusion::common::Result;
use serde_json::value::RawValue;

use crate::Typed;
use crate::call::{Call, Clauses};
use crate::context::Context;
use crate::types::STRING;

/// Whether the text is one JSON value, by the standard's rules and not by Spark's looser ones.
pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

impl Context {
    /// The value's text, or NULL if that is not JSON.
    pub fn cast_to_json(&self, value: Typed) -> Result<Typed> {
        if value.data_type.is_nested() {
            return self.call("to_json", [value]);
        }
        let call = Call::new("cast_to_json", self, vec![self.cast(value, &STRING)?], Clauses::default());
        rows!(call; |text: &str| is_json(text).then_some(text))
    }
}
