//! Queries and EXPLAIN.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::try_join;
use futures::{StreamExt, TryStreamExt};
use skep_cluster::Stages;
use skep_dialect::{ExplainMode, Planned, Query};
use skep_functions::Zone;
use skep_governor::inherit_stream;

use crate::error::Result;
use crate::operation::Outcome;
use crate::result::{Column, Listing};
use crate::run::Run;

impl Run {
    pub(super) async fn query(&self, query: Query) -> Result<Outcome> {
        // Tables are looked up only once it has its turn. With none, binding fills the wait for the queue's answer.
        let (place, (planned, _)) = match query.tables.is_empty() {
            true => try_join(self.admit(), self.plan_with_views(query)).await?,
            false => (self.admit().await?, self.plan_with_views(query).await?),
        };
        let (plan, context) = self.prepare(&planned.plan).await?;
        let columns = planned.columns.into_iter().map(|(name, data_type)| Column { name, data_type }).collect();
        let zone = self.zone()?;
        let mut batches = inherit_stream(execute_stream(plan, context)?).map(|batch| localize(&batch?, zone)).fuse();
        // Until there is a result, a query whose files were replaced can start again.
        let first = self.operation.unless_stopped(batches.try_next()).await??;
        self.deliver(columns, futures::stream::iter(first.map(Ok)).chain(batches), Some(place)).await
    }

    pub(super) async fn explain(&self, mode: ExplainMode, query: Query) -> Result<Outcome> {
        let _place = self.admit().await?;
        let (Planned { plan, .. }, views) = self.plan_with_views(query).await?;
        let state = self.engine.datafusion(&plan);
        let optimized = state.optimize(&plan)?;
        let physical = state.query_planner().create_physical_plan(&optimized, &state).await?;

        let (mut text, is_veiled) = (String::new(), self.operation.notices.is_veiled());
        let shown = |plan: &dyn Display| if is_veiled { bare_steps(&plan.to_string()) } else { plan.to_string() };
        let placement = self.place(&state, &plan, &physical).await?;
        if let Some(placement) = &placement {
            text += &format!("{placement}\n\n");
        }
        if !views.is_empty() {
            text += &format!("== Materialized Views ==\n{}\n\n", views.join("\n"));
        }
        if mode == ExplainMode::Extended {
            text += &format!("== Parsed Logical Plan ==\n{}\n\n", shown(&plan.display_indent()));
            text += &format!("== Optimized Logical Plan ==\n{}\n\n", shown(&optimized.display_indent()));
        }
        let steps = match (mode, placement.and_then(|placement| placement.stages)) {
            (ExplainMode::Analyze, stages) => self.analysis(stages, physical, &state).await?,
            (_, Some(stages)) => stages.to_string(),
            (_, None) => DisplayableExecutionPlan::new(&*physical).indent(false).to_string(),
        };
        text += &format!("== Physical Plan ==\n{}", shown(&steps));
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("WatchedExec"));
        self.list(Listing::of_lines("Explain", lines)).await
    }

    /// Runs a plan, and gives its steps with their metrics.
    async fn analysis(
        &self,
        stages: Option<Stages>,
        local: Arc<dyn ExecutionPlan>,
        state: &SessionState,
    ) -> Result<String> {
        if let Some(stages) = stages
            && let Some(job) = self.submit(stages, drop).await?
        {
            return Ok(job.analysis());
        }
        let watched = self.runnable(local)?;
        let rows = inherit_stream(execute_stream(watched.clone(), self.task_context(state))?);
        self.operation.unless_stopped(rows.try_for_each(async |_| Ok(()))).await??;
        Ok(DisplayableExecutionPlan::with_metrics(&*watched).indent(false).to_string())
    }
}

/// Only each step's name. The rest would tell of tables, columns, files and counts that the user may not read.
fn bare_steps(plan: &str) -> String {
    let is_of_name = |letter: char| letter == ' ' || letter.is_ascii_alphabetic();
    let names = plan.lines().filter_map(|line| line.split(|letter| !is_of_name(letter)).next());
    names.filter(|name| name.trim_start().starts_with(char::is_uppercase)).map(|name| format!("{name}\n")).collect()
}

/// A query's columns, with names in lower case, for a table or view that is made from it.
pub fn columns_to_store(planned: &Planned) -> Vec<Column> {
    planned
        .columns
        .iter()
        .map(|(name, data_type)| Column { name: name.to_lowercase(), data_type: data_type.clone() })
        .collect()
}

/// Clients are sent what clocks read in the session's zone.
fn localize(batch: &RecordBatch, zone: Zone) -> datafusion::common::Result<RecordBatch> {
    let columns =
        batch.columns().iter().map(|column| zone.localize(column)).collect::<datafusion::common::Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}
