//! Resource groups: the shares and limits under which statements run, and the classifiers that lead to them.
//!
//! The `Serialize` types are a storage format.

mod classifier;
mod standing;
mod store;

use serde::{Deserialize, Serialize};

pub use self::classifier::{Classifier, Conditions, QueryType, Work};
pub use self::standing::Standing;

/// For the work that no classifier matches.
pub const DEFAULT_GROUP: &str = "default_wg";
/// For the refreshes of materialized views that name no group.
pub const VIEWS_GROUP: &str = "default_mv_wg";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// No other group or classifier ever has it.
    pub id: i64,
    /// In lower case.
    pub name: String,
    /// Its share of the cores that are no group's own. 0 if it has cores of its own.
    pub cpu_weight: u32,
    pub exclusive_cpu_cores: u32,
    /// A fraction of the memory, above 0 and at most 1.
    pub mem_limit: f64,
    /// The fraction of `mem_limit` at which its statements spill.
    pub spill_mem_limit_threshold: f64,
    pub concurrency_limit: Option<u32>,
    pub big_query_cpu_second_limit: Option<u64>,
    pub big_query_scan_rows_limit: Option<u64>,
    /// In bytes.
    pub big_query_mem_limit: Option<u64>,
}

impl Group {
    pub fn is_built_in(&self) -> bool {
        [DEFAULT_GROUP, VIEWS_GROUP].contains(&self.name.as_str())
    }
}

/// All groups and classifiers, as of one version.
#[derive(Debug, Clone, Default)]
pub struct Groups {
    /// It grows with each change. No catalog has version 0.
    pub version: i64,
    /// By id.
    pub all: Vec<Group>,
    /// By id.
    pub classifiers: Vec<Classifier>,
}

impl Groups {
    pub fn named(&self, name: &str) -> Option<&Group> {
        self.all.iter().find(|group| group.name == name)
    }

    pub fn classifiers_of(&self, group: &Group) -> impl Iterator<Item = &Classifier> {
        self.classifiers.iter().filter(|classifier| classifier.group == group.id)
    }

    /// The group of the heaviest classifier that matches, and of the oldest among equals.
    pub fn classify(&self, standing: &Standing, work: &Work) -> Option<&Group> {
        let matching = self.classifiers.iter().filter(|one| one.conditions.hold_for(standing, work));
        let weighed = matching.map(|one| (one.conditions.weight(), one));
        let (_, best) = weighed.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        self.all.iter().find(|group| group.id == best.group)
    }

    /// Whether the user may choose the group for any statement, whatever the classifiers would do with that.
    pub fn is_open_to(&self, standing: &Standing, group: &Group) -> bool {
        standing.has_usage_of(group) || self.classifiers_of(group).any(|one| one.conditions.name(standing))
    }

    pub fn depend_on_roles(&self) -> bool {
        self.classifiers.iter().any(|one| one.conditions.role.is_some())
    }
}
