//! Compiled expressions that can travel to an executor.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result as EngineResult, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use skep_cluster::functions::{decode_expression, encode_expression};

#[derive(Serialize, Deserialize)]
pub struct Expressions {
    #[serde(with = "super::forms::schema")]
    input: SchemaRef,
    values: Values,
}

enum Values {
    Compiled(Vec<PhysicalExprRef>),
    /// As they have arrived.
    Encoded(Vec<Vec<u8>>),
}

impl Expressions {
    pub fn new(input: SchemaRef, values: Vec<PhysicalExprRef>) -> Self {
        Self { input, values: Values::Compiled(values) }
    }

    /// Readies those that have arrived. Each stream draws random numbers of its own.
    pub fn compile_for(&mut self, stream: usize) -> EngineResult<()> {
        if let Values::Encoded(values) = &self.values {
            let values = values.iter().map(|bytes| decode_expression(bytes, &self.input, stream));
            self.values = Values::Compiled(values.try_collect()?);
        }
        Ok(())
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> EngineResult<Vec<ArrayRef>> {
        let Values::Compiled(values) = &self.values else { return internal_err!("An expression is not compiled") };
        values.iter().map(|value| value.evaluate(batch)?.into_array(batch.num_rows())).collect()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Encoded(values) => values.serialize(output),
            Self::Compiled(values) => {
                let values: EngineResult<Vec<_>> = values.iter().map(encode_expression).collect();
                values.map_err(|error| ser::Error::custom(error.message()))?.serialize(output)
            }
        }
    }
}

impl<'a> Deserialize<'a> for Values {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        Vec::deserialize(input).map(Self::Encoded)
    }
}
