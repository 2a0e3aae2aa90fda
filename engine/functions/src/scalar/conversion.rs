//! Casts that are written as functions.

use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::call::Call;
use crate::registry::{Definition, define};
use crate::types::{self, *};
use crate::{OnFailure, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define("boolean(x)", "x cast to BOOLEAN.", |call| cast(call, BOOLEAN)),
    define("tinyint(x)", "x cast to TINYINT.", |call| cast(call, DataType::Int8)),
    define("smallint(x)", "x cast to SMALLINT.", |call| cast(call, DataType::Int16)),
    define("int(x)", "x cast to INT.", |call| cast(call, INT)),
    define("bigint(x)", "x cast to BIGINT.", |call| cast(call, BIGINT)),
    define("float(x)", "x cast to FLOAT.", |call| cast(call, DataType::Float32)),
    define("double(x)", "x cast to DOUBLE.", |call| cast(call, DOUBLE)),
    define("decimal(x)", "x cast to DECIMAL(10,0).", |call| cast(call, decimal(10, 0))),
    define("string(x)", "x cast to STRING.", |call| cast(call, STRING)),
    define("binary(x)", "x cast to BINARY.", |call| cast(call, BINARY)),
    define("date(x)", "x cast to DATE.", |call| cast(call, DATE)),
    define("timestamp(x)", "x cast to TIMESTAMP.", |call| cast(call, TIMESTAMP)),
    define("typeof(x)", "The name of x's type.", |call| Ok(Typed::literal(types::name(call.type_of(0))))),
];

fn cast(mut call: Call, to: DataType) -> Result<Typed> {
    call.context.cast_or(call.take(0), &to, OnFailure::Wrap)
}
