//! INSERT, and the writing half of CREATE TABLE AS.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use skep_dialect::{Insert, Overwrite, suggestion};
use skep_hive::{Change, HiveTable, Replace, Staged, Write};

use super::commit::{Commit, Definition};
use super::partition_spec::{fixed_values, tests_of, whole_name};
use super::{check_distinct, needs_warehouse_table};
use crate::error::{Error, Result};
use crate::operation::Outcome;
use crate::run::Run;

const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
const OVERWRITE_OPTION: &str = "partitionOverwriteMode";

/// Rows on their way to one table.
pub struct Writing {
    pub table: HiveTable,
    pub rows: LogicalPlan,
    /// The partition that the statement names, which is made or emptied even if it gets no rows.
    pub partition: Option<String>,
    pub replace: Replace,
    pub definition: Definition,
}

impl Run {
    pub(super) async fn insert(&self, inserts: Vec<Insert>) -> Result<Outcome> {
        let (mut writings, mut others) = (Vec::new(), Vec::new());
        for insert in inserts {
            match self.warehouse_table(&insert.table).await? {
                Some(table) => others.push((insert, table)),
                None => writings.extend(self.plan_insert(insert).await?),
            }
        }
        match (writings.is_empty(), others.is_empty()) {
            (_, true) => self.write(writings).await,
            (true, false) => self.insert_into_tablets(others).await,
            _ => Err(Error::Invalid("Not supported: writing to Hive and warehouse tables in one statement".into())),
        }
    }

    /// `None` if IF NOT EXISTS finds the partition.
    async fn plan_insert(&self, insert: Insert) -> Result<Option<Writing>> {
        let Insert { table, partition, named, label, overwrite, mut columns, query } = insert;
        let target = self.operation.unless_stopped(self.hive_table(&table)).await??;
        if named.is_some() || label.is_some() {
            return Err(needs_warehouse_table(
                &table,
                if named.is_some() { "PARTITION with names" } else { "WITH LABEL" },
            ));
        }
        let (table, fixed) = (&target.table, fixed_values(&target.table, partition, self.zone()?)?);
        let open = table.definition.all_columns().filter(|column| fixed.iter().all(|(name, _)| *name != column.name));
        let open: Vec<_> = open.map(|column| column.name.clone()).collect();
        check_distinct(&columns)?;
        if let Some(name) = columns.iter().find(|name| !open.contains(name)) {
            let hint = suggestion(name, open.iter().map(String::as_str));
            return Err(Error::Invalid(format!(
                "Column '{name}' is not one that this INSERT can fill in {}{hint}",
                table.name
            )));
        }
        if columns.is_empty() {
            columns = open;
        }
        let rows = self.arrange(&target, self.plan(query).await?.plan, &columns, &fixed)?;

        let (partition, tests) = (whole_name(table, &fixed).ok(), tests_of(&target, &fixed)?);
        let own_mode = target.files.encoding.options.iter().find(|(key, _)| key.eq_ignore_ascii_case(OVERWRITE_OPTION));
        let mode = own_mode.map(|(_, mode)| mode.as_str()).or(self.setting(OVERWRITE_MODE));
        let is_static = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("static"));
        let replace = match overwrite {
            None => Replace::Nothing,
            Some(Overwrite::UnlessPartitionExists) if partition.is_none() || fixed.is_empty() => {
                return Err(Error::Invalid("IF NOT EXISTS needs a PARTITION clause with every value".into()));
            }
            Some(Overwrite::UnlessPartitionExists) if !target.partitions(&tests).await?.is_empty() => {
                self.operation.log(format!("Nothing was written to {}, which has the partition", table.name));
                return Ok(None);
            }
            Some(_) if is_static && target.files.is_spark && partition.is_none() => Replace::Matching(tests),
            Some(_) => Replace::Written,
        };
        Ok(Some(Writing { table: target, rows, partition, replace, definition: Definition::Stays }))
    }

    /// All of the tables get their rows, or none does.
    pub(super) async fn write(&self, writings: Vec<Writing>) -> Result<Outcome> {
        let (_place, mut begun) = (self.admit().await?, Vec::new());
        let written = self.stage_and_commit(writings, &mut begun).await;
        for write in begun {
            self.note_file_work(write.finish().await);
        }
        Ok(Outcome { modified_rows: Some(written?), ..Outcome::default() })
    }

    async fn stage_and_commit(&self, writings: Vec<Writing>, begun: &mut Vec<Arc<Write>>) -> Result<usize> {
        for Writing { table, .. } in &writings {
            self.operation.unless_stopped(table.check_stageable()).await??;
        }
        let (mut commits, mut log, mut total, mut overwritten) = (Vec::new(), Vec::new(), 0, HashMap::new());
        for Writing { table, rows, partition, replace, definition } in writings {
            let write = Arc::new(Write::begin(table.clone(), matches!(definition, Definition::Create(_))).await?);
            begun.push(Arc::clone(&write));
            let (read, name) = (generation_read(&rows, &table)?, &table.table.name);
            let stage = |stream| {
                let write = Arc::clone(&write);
                async move { write.stage(stream).await }
            };
            let mut staged = Staged::default();
            self.for_each_stream(&rows, stage).await?.into_iter().for_each(|part| staged.merge(part));
            staged.partitions.extend(partition);

            let overwrites = !matches!(replace, Replace::Nothing);
            for partition in &staged.partitions {
                let earlier = overwritten.insert((table.files.location.key(), partition.clone()), overwrites);
                if earlier.is_some_and(|earlier| earlier || overwrites) {
                    let place = format!("{name} {partition}");
                    return Err(Error::Invalid(format!(
                        "Two INSERTs write to {}, and one overwrites it",
                        place.trim_end()
                    )));
                }
            }
            if staged.has_empty_key {
                log.push("An empty string was a partition's value. As in Hive, it will be read as NULL".into());
            }
            log.push(format!("Wrote {} rows to {name}", staged.rows));
            total += staged.rows;
            commits.push(Commit { change: Change::Write { write, staged, replace, read }, table, definition });
        }
        if self.commit(commits).await?.is_none() {
            return Ok(0);
        }
        log.into_iter().for_each(|line| self.operation.log(line));
        Ok(total)
    }
}

/// The generation in which the plan reads the target's folder, if it does.
fn generation_read(plan: &LogicalPlan, target: &HiveTable) -> Result<Option<i64>> {
    let mut generation = None;
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step
            && let Some(read) = source_as_provider(&scan.source)?.downcast_ref::<HiveTable>()
            && read.files.location.key() == target.files.location.key()
        {
            generation = Some(read.generation());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(generation)
}
