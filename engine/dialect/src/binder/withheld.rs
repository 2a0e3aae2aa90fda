//! Columns that a query may not read.
//!
//! Such a column keeps its name, so that `*` and NATURAL JOIN mean the same to every reader, and any use of it is
//! refused. Its values are NULL in the plan all the same, so a use that went unnoticed would give nothing away.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use skep_functions::Typed;

use super::Binder;
use super::rows::{Field, Rows};
use crate::Result;

/// Which of a table's or view's columns may be read.
pub trait Limit: Debug + Send + Sync {
    fn allows(&self, column: &str) -> bool;

    /// `column` is as the query writes it, and `None` where the query reads one without naming it.
    fn refusal(&self, column: Option<&str>) -> DataFusionError;
}

#[derive(Debug, Clone)]
pub struct Withheld {
    limit: Arc<dyn Limit>,
    /// UPDATE copies it to the new row without showing it, so it has its values.
    is_carried: bool,
}

impl Field {
    /// Fails if it is withheld.
    pub fn check_readable(&self, written: Option<&str>) -> Result<()> {
        self.withheld.as_ref().map_or(Ok(()), |withheld| Err(withheld.limit.refusal(written).into()))
    }

    pub fn is_carried(&self) -> bool {
        self.withheld.as_ref().is_some_and(|withheld| withheld.is_carried)
    }

    pub fn released(self) -> Self {
        Self { withheld: None, ..self }
    }
}

impl Binder<'_> {
    pub(super) fn withhold(&self, mut rows: Rows, limit: &Arc<dyn Limit>, is_carried: bool) -> Result<Rows> {
        let mut blanks = Vec::new();
        for field in rows.fields.iter_mut().filter(|field| !limit.allows(&field.name)) {
            field.withheld = Some(Withheld { limit: Arc::clone(limit), is_carried });
            if !is_carried {
                let column = self.column("");
                blanks.push((column.clone(), Typed::null(&field.value.data_type)?.expr));
                field.value.expr = column.into();
            }
        }
        rows.add_columns(blanks)?;
        rows.trimmed()
    }
}
