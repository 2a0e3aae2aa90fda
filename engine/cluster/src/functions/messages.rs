//! Functions as they are sent. Both ends run one build, so no form needs to stay as it is.

use datafusion_proto::protobuf::{ArrowType, LogicalExprNode, ScalarValue};
use plan_prost::Message;

/// A function, last, and those that its lambda calls. Each stands once, after all that its own lambda calls.
#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Scalars {
    #[prost(message, repeated, tag = 1)]
    pub functions: Vec<Scalar>,
}

/// One of DataFusion's own if it has no kernel.
#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Scalar {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 2)]
    pub kernel: Option<Kernel>,
}

/// It has a tool or a call.
#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Kernel {
    /// As JSON.
    #[prost(string, optional, tag = 1)]
    pub tool: Option<String>,
    #[prost(message, optional, tag = 2)]
    pub call: Option<Call>,
    #[prost(uint64, tag = 3)]
    pub place: u64,
    #[prost(message, optional, tag = 4)]
    pub returns: Option<ArrowType>,
    #[prost(fixed64, tag = 5)]
    pub digest: u64,
    #[prost(message, optional, tag = 6)]
    pub lambda: Option<Lambda>,
    /// As JSON.
    #[prost(string, optional, tag = 7)]
    pub lineage: Option<String>,
    #[prost(bool, tag = 8)]
    pub has_arguments: bool,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Call {
    #[prost(string, tag = 1)]
    pub function: String,
    /// As JSON.
    #[prost(string, tag = 2)]
    pub session: String,
    #[prost(message, repeated, tag = 3)]
    pub arguments: Vec<Outline>,
    #[prost(message, repeated, tag = 4)]
    pub order: Vec<OrderKey>,
    #[prost(bool, tag = 5)]
    pub is_distinct: bool,
    #[prost(bool, optional, tag = 6)]
    pub ignore_nulls: Option<bool>,
    /// As JSON.
    #[prost(string, tag = 7)]
    pub names: String,
    #[prost(message, repeated, tag = 8)]
    pub answers: Vec<Outline>,
}

/// It has a value or a type.
#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Outline {
    #[prost(message, optional, tag = 1)]
    pub value: Option<ScalarValue>,
    #[prost(message, optional, tag = 2)]
    pub of_type: Option<ArrowType>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct OrderKey {
    #[prost(message, optional, tag = 1)]
    pub value: Option<Outline>,
    #[prost(bool, tag = 2)]
    pub ascending: bool,
    #[prost(bool, tag = 3)]
    pub nulls_first: bool,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Lambda {
    /// Its functions are places in [`Scalars`].
    #[prost(message, optional, tag = 1)]
    pub body: Option<LogicalExprNode>,
    #[prost(message, optional, tag = 2)]
    pub returns: Option<ArrowType>,
    #[prost(uint64, tag = 3)]
    pub captured: u64,
    #[prost(fixed64, tag = 4)]
    pub digest: u64,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Aggregate {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(bool, tag = 2)]
    pub is_recomputed: bool,
    #[prost(bool, tag = 3)]
    pub is_presorted: bool,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "plan_prost")]
pub struct Window {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(bool, tag = 2)]
    pub is_picking: bool,
    #[prost(bool, tag = 3)]
    pub ignores_nulls: bool,
    #[prost(bool, tag = 4)]
    pub is_reversed: bool,
}
