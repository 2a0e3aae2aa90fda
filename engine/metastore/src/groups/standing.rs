//! What resource groups ask of a user: their roles, and the groups on which they hold USAGE.

use std::collections::BTreeSet;

use sqlx::AssertSqlSafe;

use super::Group;
use crate::rights::{ADMIN, Holdings, Policy, Principal};
use crate::{Metastore, Result};

#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub user: String,
    pub roles: BTreeSet<String>,
    granted: BTreeSet<String>,
    /// As an admin may, or anyone when there is no authentication.
    may_use_all: bool,
}

impl Standing {
    /// All that is known with no query. It serves where no role and no grant can matter.
    pub fn by_name(policy: &Policy, user: &str) -> Self {
        Self { user: user.into(), may_use_all: !policy.is_enforced, ..Self::default() }
    }

    pub fn has_usage_of(&self, group: &Group) -> bool {
        self.may_use_all || self.granted.contains(&group.name)
    }
}

impl Metastore {
    /// With the version of the groups, in one query, since a statement may wait for it.
    pub async fn standing(&self, policy: &Policy, user: &str) -> Result<(Standing, i64)> {
        let holdings = Holdings::of(policy, &Principal::User(user.into()));
        let query = sqlx::query_as(AssertSqlSafe(holdings.before(
            "SELECT 'principal', principal FROM held \
             UNION ALL SELECT 'grant', name FROM grants \
                 WHERE principal IN (SELECT principal FROM held) AND kind = 'resource_group' \
             UNION ALL SELECT 'version', CAST(version AS TEXT) FROM group_counters",
        )));
        let rows: Vec<(String, String)> =
            holdings.values().fold(query, |query, value| query.bind(value)).fetch_all(&self.pool).await?;

        let (mut standing, mut version, mut principals) = (Standing::by_name(policy, user), 0, BTreeSet::new());
        for (kind, value) in rows {
            match kind.as_str() {
                "principal" => principals.extend([Principal::of_key(&value)?]),
                "grant" => standing.granted.extend([value]),
                _ => version = serde_json::from_str(&value)?,
            }
        }
        if policy.makes_admin(&principals) {
            standing.may_use_all = true;
            standing.roles.insert(ADMIN.into());
        }
        let roles = principals.iter().filter(|one| matches!(one, Principal::Role(_)));
        standing.roles.extend(roles.map(|role| role.name().to_owned()));
        Ok((standing, version))
    }
}
