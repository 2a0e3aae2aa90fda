//! SHOW RESOURCE GROUP and SHOW RESOURCE GROUPS, with StarRocks' columns and a row for each classifier.

use skep_dialect::groups::Show;
use skep_metastore::groups::{Classifier, Group};

use super::no_such_group;
use crate::error::{Error, Result};
use crate::result::{Listing, Row, cell};
use crate::run::Run;

const HEADER: &str = "name id:bigint cpu_weight:int exclusive_cpu_cores:int mem_limit \
    big_query_cpu_second_limit:bigint big_query_scan_rows_limit:bigint big_query_mem_limit:bigint \
    concurrency_limit:int spill_mem_limit_threshold classifiers";

impl Run {
    /// Anyone but an admin sees the groups in which their work can run, and the classifiers that can match it.
    pub(super) async fn show_groups(&self, show: Show) -> Result<Listing> {
        let is_admin = self.user_rights(&mut self.snapshot().await?).await?.is_admin();
        let (groups, standing) = self.current_groups(&self.context.user, true).await?;
        let rows_of = |group: &Group| {
            let seen = groups.classifiers_of(group).filter(|one| is_admin || one.conditions.admit(&standing));
            let mut rows: Vec<_> = seen.map(|classifier| group_row(group, Some(classifier))).collect();
            if rows.is_empty() && (group.is_built_in() || standing.has_usage_of(group)) {
                rows.push(group_row(group, None));
            }
            rows
        };
        let Show::One(name) = show else { return Ok(Listing::new(HEADER, groups.all.iter().flat_map(rows_of))) };
        let rows = rows_of(groups.named(&name).ok_or_else(|| no_such_group(&name))?);
        if rows.is_empty() {
            return Err(Error::Denied(format!("{} has no right on resource group {name}", standing.user)));
        }
        Ok(Listing::new(HEADER, rows))
    }
}

fn group_row(group: &Group, classifier: Option<&Classifier>) -> Row {
    vec![
        cell(&group.name),
        cell(group.id),
        cell(group.cpu_weight),
        cell(group.exclusive_cpu_cores),
        percentage(group.mem_limit),
        cell(group.big_query_cpu_second_limit.unwrap_or(0)),
        cell(group.big_query_scan_rows_limit.unwrap_or(0)),
        cell(group.big_query_mem_limit.unwrap_or(0)),
        cell(group.concurrency_limit.unwrap_or(0)),
        percentage(group.spill_mem_limit_threshold),
        classifier.and_then(cell),
    ]
}

/// Rounded, so that 7% does not come back as 7.000000000000001%.
fn percentage(fraction: f64) -> Option<String> {
    cell(format_args!("{}%", (fraction * 1e10).round() / 1e8))
}
