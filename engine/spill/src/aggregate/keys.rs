//! The different keys of a table's groups.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use skep_vector::Groups;

pub enum Keys {
    Numbered(Box<Groups>),
    /// DataFusion's, which takes any type.
    Hashed(Box<dyn GroupValues>),
}

impl Keys {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(if Groups::can_number(schema) {
            Self::Numbered(Box::new(Groups::new(schema)?))
        } else {
            Self::Hashed(new_group_values(Arc::clone(schema), &GroupOrdering::None)?)
        })
    }

    pub fn number(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        match self {
            Self::Numbered(known) => known.number(keys, groups),
            Self::Hashed(known) => known.intern(keys, groups),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Numbered(known) => known.count(),
            Self::Hashed(known) => known.len(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Numbered(known) => known.size(),
            Self::Hashed(known) => known.size(),
        }
    }

    pub fn into_values(self) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Numbered(known) => known.into_keys(),
            Self::Hashed(mut known) => known.emit(EmitTo::All),
        }
    }
}
