//! Puts a sieve over each scan, in the place of its filter, and gives it the key sets of the joins above.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use skep_vector::{KeySetExec, Paged, Promised, SieveExec, is_whole};

use crate::Plan;
use crate::key_filters::drops_unmatched_probe_rows;
use crate::lineage::{Origin, origin_of_value, pads, position, widened};

/// Columns of a plan, each with a set. A row whose value is not in the set will be dropped by a join further up.
type Sets = Vec<(usize, Promised)>;
type Pager<'a> = &'a dyn Fn(&Plan) -> Option<Arc<dyn Paged>>;

/// For a finished plan that is to run in this process. `pager` knows which leaves can be sieved.
pub fn with_sieves(plan: Plan, pager: Pager) -> Result<Plan> {
    rewrite(plan, Vec::new(), pager)
}

fn rewrite(plan: Plan, sets: Sets, pager: Pager) -> Result<Plan> {
    let sets = if counts_rows(&plan)? { Vec::new() } else { sets };
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        if let Some((sieve, dealer)) = sieve_for(filter, pager)? {
            let sieve = Arc::new(with_sets(sieve, sets));
            return match dealer {
                Some(dealer) => over(dealer, sieve),
                None => Ok(sieve),
            };
        }
    } else if let Some(sieve) = sieve_over(&plan, pager) {
        let sieve = with_sets(sieve, sets);
        return Ok(if sieve.is_useful() { Arc::new(sieve) } else { plan });
    }

    let mut inherited = inherited(&plan, sets);
    let own = plan.downcast_ref::<HashJoinExec>().map(key_sets).unwrap_or_default();
    if !own.is_empty() {
        inherited[1].extend(own.iter().map(|(_, probe, set)| (*probe, Arc::clone(set))));
    }
    let inputs =
        plan.children().into_iter().zip(inherited).map(|(input, sets)| rewrite(Arc::clone(input), sets, pager));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    let taken = own.into_iter().filter(|(.., set)| Arc::strong_count(set) > 1).map(|(build, _, set)| (build, set));
    if let taken @ [_, ..] = &taken.collect::<Sets>()[..] {
        inputs[0] = KeySetExec::over(Arc::clone(&inputs[0]), taken.to_vec());
    }
    let mut inputs = inputs.into_iter();
    let replaced = plan.map_children(|old| {
        let new = inputs.next().filter(|new| !Arc::ptr_eq(new, &old));
        Ok(new.map_or(Transformed::no(old), Transformed::yes))
    });
    Ok(replaced?.data)
}

/// A sieve that does the work of a filter over a scan, and whatever dealt out rows between the two. Filtering is then so
/// cheap that fewer rows to deal out is worth more than the other cores' help.
fn sieve_for(filter: &FilterExec, pager: Pager) -> Result<Option<(SieveExec, Option<Plan>)>> {
    let dealer = filter
        .input()
        .downcast_ref::<RepartitionExec>()
        .filter(|dealer| matches!(dealer.partitioning(), Partitioning::RoundRobinBatch(_)) && filter.fetch().is_none());
    let Some(sieve) = sieve_over(dealer.map_or(filter.input(), RepartitionExec::input), pager) else { return Ok(None) };
    let Some(dealer) = dealer else { return Ok(sieve.with_filter(filter)?.map(|sieve| (sieve, None))) };
    let lowered = over(Arc::new(filter.clone()), Arc::clone(dealer.input()))?;
    let sieve = lowered.downcast_ref().map(|filter| sieve.with_filter(filter)).transpose()?.flatten();
    Ok(sieve.map(|sieve| (sieve, Some(Arc::clone(filter.input())))))
}

/// With `input` in place of its only one.
fn over(plan: Plan, input: Plan) -> Result<Plan> {
    Ok(plan.map_children(|_| Ok(Transformed::yes(Arc::clone(&input))))?.data)
}

fn sieve_over(plan: &Plan, pager: Pager) -> Option<SieveExec> {
    let scan = plan.downcast_ref::<CooperativeExec>().map_or(plan, CooperativeExec::input);
    let paged = Some(scan).filter(|scan| scan.children().is_empty() && scan.fetch().is_none()).and_then(pager)?;
    Some(SieveExec::over(Arc::clone(scan), paged))
}

fn with_sets(mut sieve: SieveExec, sets: Sets) -> SieveExec {
    for (column, set) in sets {
        if let Some(page) = widened(sieve.output(column), &sieve.page_schema()) {
            sieve.add_key_set(page, set);
        }
    }
    sieve
}

/// Whether what it makes of a row depends on how many came before.
fn counts_rows(plan: &Plan) -> Result<bool> {
    let is_limited = |aggregate: &AggregateExec| aggregate.limit_options().is_some();
    if plan.fetch().is_some() || plan.downcast_ref().is_some_and(is_limited) {
        return Ok(true);
    }
    let found = plan.apply_expressions(&mut |expression| {
        Ok(if is_volatile(expression) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(found? == TreeNodeRecursion::Stop)
}

/// A new set for each whole key, with its column on the build side and on the probe side.
fn key_sets(join: &HashJoinExec) -> Vec<(usize, usize, Promised)> {
    let schema = join.left().schema();
    let keys = plain_keys(join).filter(|[build, _]| is_whole(schema.field(*build).data_type()));
    keys.filter(|_| drops_unmatched_probe_rows(join))
        .map(|[build, probe]| (build, probe, Promised::default()))
        .collect()
}

fn plain_keys(join: &HashJoinExec) -> impl Iterator<Item = [usize; 2]> {
    join.on().iter().filter_map(|(build, probe)| Some([position(build)?, position(probe)?]))
}

/// The sets that hold for each input.
fn inherited(plan: &Plan, sets: Sets) -> Vec<Sets> {
    if plan.is::<UnionExec>() {
        return vec![sets; plan.children().len()];
    }
    let mut inherited = vec![Sets::new(); plan.children().len()];
    for (column, set) in sets {
        let Some(Origin { input, column }) = origin_of_value(plan, column) else { continue };
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            if pads(join, input) || join.null_aware {
                continue;
            }
            // A row of the other side with such a key could be the partner only of rows that are dropped.
            let equals = plain_keys(join).filter(|keys| keys[input] == column).map(|keys| keys[1 - input]);
            inherited[1 - input].extend(equals.map(|other| (other, Arc::clone(&set))));
        }
        inherited[input].push((column, set));
    }
    inherited
}
