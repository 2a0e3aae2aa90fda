//! The conditions under which a statement belongs to a group.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Standing;

#[derive(Debug, Clone)]
pub struct Classifier {
    pub id: i64,
    pub group: i64,
    pub conditions: Conditions,
}

/// All must hold. What is `None` or empty is no condition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub user: Option<String>,
    pub role: Option<String>,
    pub query_types: BTreeSet<QueryType>,
    #[serde(with = "block_as_text")]
    pub source_ip: Option<IpNet>,
    pub databases: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryType {
    #[default]
    Select,
    /// Whatever changes what is stored.
    Insert,
}

/// What classifiers look at in a statement or job, beside its user.
#[derive(Debug, Clone, Default)]
pub struct Work {
    pub query_type: QueryType,
    pub databases: BTreeSet<String>,
    pub address: Option<IpAddr>,
}

impl QueryType {
    pub const ALL: [Self; 2] = [Self::Select, Self::Insert];

    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
        }
    }
}

impl Conditions {
    pub fn hold_for(&self, standing: &Standing, work: &Work) -> bool {
        self.admit(standing)
            && (self.query_types.is_empty() || self.query_types.contains(&work.query_type))
            && (self.databases.is_empty() || !self.databases.is_disjoint(&work.databases))
            && self.source_ip.is_none_or(|block| work.address.is_some_and(|one| block.contains(&one.to_canonical())))
    }

    /// Whether they could hold for some statement of the user's.
    pub fn admit(&self, standing: &Standing) -> bool {
        self.user.as_ref().is_none_or(|user| *user == standing.user)
            && self.role.as_ref().is_none_or(|role| standing.roles.contains(role))
    }

    /// Whether they single the user out, by name or by role.
    pub fn name(&self, standing: &Standing) -> bool {
        (self.user.is_some() || self.role.is_some()) && self.admit(standing)
    }

    /// Each part is a multiple of a power of two, so sums are exact and equal weights compare as equal.
    pub fn weight(&self) -> f64 {
        let narrowness = |block: IpNet| f64::from(block.prefix_len()) / f64::from(block.max_prefix_len()) / 2.0;
        let parts = [
            self.user.as_ref().map(|_| 1.0),
            self.role.as_ref().map(|_| 1.0),
            (!self.query_types.is_empty()).then(|| 1.0 + 1.0 / self.query_types.len() as f64),
            self.source_ip.map(|block| 1.0 + narrowness(block)),
            (!self.databases.is_empty()).then_some(10.0),
        ];
        parts.into_iter().flatten().sum()
    }
}

impl fmt::Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Conditions { user, role, query_types, source_ip, databases } = &self.conditions;
        let types: Vec<_> = query_types.iter().map(|one| one.name()).collect();
        let databases: Vec<_> = databases.iter().map(String::as_str).collect();
        let parts = [
            user.as_ref().map(|user| format!("user={user}")),
            role.as_ref().map(|role| format!("role={role}")),
            (!types.is_empty()).then(|| format!("query_type in ({})", types.join(", "))),
            source_ip.map(|block| format!("source_ip={block}")),
            (!databases.is_empty()).then(|| format!("db='{}'", databases.join(","))),
        ];
        write!(f, "(id={}, weight={:?}", self.id, self.conditions.weight())?;
        parts.into_iter().flatten().try_for_each(|part| write!(f, ", {part}"))?;
        f.write_str(")")
    }
}

mod block_as_text {
    use ipnet::IpNet;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(block: &Option<IpNet>, serializer: S) -> Result<S::Ok, S::Error> {
        block.map(|block| block.to_string()).serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<IpNet>, D::Error> {
        Option::<String>::deserialize(deserializer)?.map(|text| text.parse().map_err(D::Error::custom)).transpose()
    }
}
