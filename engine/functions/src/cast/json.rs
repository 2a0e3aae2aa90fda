//! Casts to JSON, whose values are held as strings.

use datafusion::common::Result;
use serde_json::value::RawValue;

use crate::Typed;
use crate::context::Context;
use crate::recipe::Tool;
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
        Ok(Tool::CheckJson.call(STRING, [self.cast(value, &STRING)?]))
    }
}
