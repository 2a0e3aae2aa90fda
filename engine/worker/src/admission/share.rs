//! A resource group in the terms of the queue, and of those who share out the processors.

use skep_governor::{Cores, Share, core_count};
use skep_metastore::groups::{DEFAULT_GROUP, Group, Groups, VIEWS_GROUP};
use skep_queue::GroupLimits;

/// The group as `groups` has it, which may be newer.
pub fn limits_of(group: &Group, groups: &Groups) -> GroupLimits {
    let group = latest(group, groups);
    GroupLimits {
        id: group.id,
        name: group.name.clone(),
        version: groups.version,
        memory: group.mem_limit,
        spill_threshold: group.spill_mem_limit_threshold,
        running: group.concurrency_limit.map(|count| count as usize),
    }
}

/// For a group that runs statements in so many `workers`. Exclusive cores are dealt in the order of the groups' ids.
/// Where there are too few, the last core is shared.
pub fn share_of(group: &Group, groups: &Groups, workers: usize) -> Share {
    let (group, all) = (latest(group, groups), core_count());
    let is_exclusive = group.exclusive_cpu_cores > 0;
    let ahead = groups.all.iter().filter(|other| !is_exclusive || other.id < group.id);
    let first = ahead.map(|other| other.exclusive_cpu_cores as usize).sum::<usize>().min(all - 1);
    let count = if is_exclusive { (group.exclusive_cpu_cores as usize).min(all - first) } else { all - first };
    let heaviest = groups.all.iter().map(|other| other.cpu_weight).fold(group.cpu_weight, u32::max);
    let weight = f64::from(group.cpu_weight) / f64::from(heaviest) / workers.max(1) as f64;
    Share {
        group: group.id,
        weight: if is_exclusive { 1.0 } else { weight },
        cores: Cores { first, count },
        has_rivals: groups.all.iter().any(|other| ![DEFAULT_GROUP, VIEWS_GROUP].contains(&other.name.as_str())),
    }
}

/// A statement goes on in a group that has been dropped.
fn latest<'a>(group: &'a Group, groups: &'a Groups) -> &'a Group {
    groups.all.iter().find(|other| other.id == group.id).unwrap_or(group)
}
