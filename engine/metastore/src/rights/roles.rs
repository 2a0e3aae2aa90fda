//! Roles and their members, and the groups that logins have reported.

use std::collections::BTreeSet;

use super::{Membership, Principal};
use crate::{Result, Snapshot, Transaction};

/// Those that have a role, directly or through other roles.
pub fn members_of<'a>(role: &'a str, all: &'a [Membership]) -> BTreeSet<&'a Principal> {
    let (mut members, mut roles) = (BTreeSet::new(), vec![role]);
    while let Some(role) = roles.pop() {
        for Membership { principal, .. } in all.iter().filter(|one| one.role == role) {
            if let (true, Principal::Role(inner)) = (members.insert(principal), principal) {
                roles.push(inner);
            }
        }
    }
    members
}

impl Snapshot {
    pub async fn roles(&mut self) -> Result<BTreeSet<String>> {
        let names = sqlx::query_scalar("SELECT name FROM roles").fetch_all(self.connection().await?).await?;
        Ok(names.into_iter().collect())
    }

    /// By role, and then by member.
    pub async fn memberships(&mut self) -> Result<Vec<Membership>> {
        let query = sqlx::query_as("SELECT role_name, principal, grantor, has_option, granted FROM role_members");
        let rows: Vec<(String, String, String, i64, i64)> = query.fetch_all(self.connection().await?).await?;
        let all = rows.into_iter().map(|(role, principal, grantor, option, granted)| {
            Ok(Membership {
                role,
                principal: Principal::of_key(&principal)?,
                grantor,
                has_option: option != 0,
                granted,
            })
        });
        let mut all = all.collect::<Result<Vec<_>>>()?;
        all.sort_unstable();
        Ok(all)
    }

    /// What [`Transaction::record_groups`] has stored. A login whose groups are the same need write nothing.
    pub async fn recorded_groups(&mut self, user: &str, source: &str) -> Result<BTreeSet<String>> {
        let query = sqlx::query_scalar("SELECT group_name FROM user_groups WHERE user_name = $1 AND source = $2");
        Ok(query.bind(user).bind(source).fetch_all(self.connection().await?).await?.into_iter().collect())
    }
}

impl Transaction {
    pub async fn create_role(&mut self, name: &str) -> Result<()> {
        self.execute(sqlx::query("INSERT INTO roles (name) VALUES ($1)").bind(name)).await
    }

    /// With its members, and all that it was granted.
    pub async fn drop_role(&mut self, name: &str) -> Result<()> {
        self.remove_grants_to(&Principal::Role(name.into())).await?;
        self.execute(sqlx::query("DELETE FROM roles WHERE name = $1").bind(name)).await
    }

    /// Grants a role that exists. A member already keeps the admin option, if it has that.
    pub async fn put_membership(&mut self, membership: &Membership) -> Result<()> {
        let Membership { role, principal, grantor, has_option, granted } = membership;
        let query = sqlx::query(
            "INSERT INTO role_members (principal, role_name, has_option, grantor, granted) VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (principal, role_name) DO UPDATE SET has_option = 1 WHERE excluded.has_option = 1",
        );
        let query = query.bind(principal.key()).bind(role).bind(i64::from(*has_option));
        self.execute(query.bind(grantor).bind(*granted)).await
    }

    pub async fn remove_membership(&mut self, role: &str, principal: &Principal) -> Result<()> {
        let query = sqlx::query("DELETE FROM role_members WHERE principal = $1 AND role_name = $2");
        self.execute(query.bind(principal.key()).bind(role)).await
    }

    /// Replaces the groups that one way of logging in, such as `ldap`, has given a user.
    pub async fn record_groups(&mut self, user: &str, source: &str, groups: &[String]) -> Result<()> {
        let query = sqlx::query("DELETE FROM user_groups WHERE user_name = $1 AND source = $2");
        self.execute(query.bind(user).bind(source)).await?;
        for group in BTreeSet::from_iter(groups) {
            let query = sqlx::query("INSERT INTO user_groups (user_name, source, group_name) VALUES ($1, $2, $3)");
            self.execute(query.bind(user).bind(source).bind(group)).await?;
        }
        Ok(())
    }
}
