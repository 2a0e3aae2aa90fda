//! What may not go to an engine that is not Skep's own. Skep checks no rights there, so it checks who gets in.

use std::collections::BTreeMap;

use skep_metastore::rights::{Object, Privilege};

use crate::command::Command;
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::pool::Kind;
use crate::secrets::{Subject, after_set};
use crate::session::User;

/// In the keys by which Hive, Hadoop, Spark or Kyuubi can be told who the user is, or how to find that out.
const IDENTITY_KEYS: [&str; 13] = [
    "doas",
    "hadoop.job.ugi",
    "hadoop.security.",
    "hadoop_proxy_user",
    "hadoop_user_name",
    "hive.security.",
    "hive.users.in.admin.role",
    "hive.sentry.subject.name",
    "proxy.user",
    "proxyuser",
    "session.real.user",
    "session.user",
    "user.name",
];

impl Gateway {
    /// `sql` has its variables expanded.
    pub async fn admit_to(
        &self,
        engine: &Kind,
        user: &User,
        sql: &str,
        settings: &BTreeMap<String, String>,
    ) -> Result<()> {
        let name = engine.name();
        let object = Object::Engine(name.to_lowercase());
        if !self.rights(user).await?.has(Privilege::Usage, &object, &[""; 0]) {
            return Err(Error::Denied(format!("{} lacks USAGE on {object}. SET skep.engine=native leaves it", user.0)));
        }
        if !self.config.auth.is_on() {
            return Ok(());
        }
        if Subject::of(sql) == Subject::Rights {
            return Err(Error::Invalid(format!(
                "Roles and grants are Skep's own, and do not cover the tables of {name}. SET skep.engine=native first"
            )));
        }
        // Hive's comments do not nest and Spark's do, so the statement is read in both ways.
        let command = Command::of(sql);
        let assigned = after_set(sql).and_then(|rest| Some(rest.split_once('=')?.0));
        let assigned = assigned.into_iter().chain(command.key().filter(|_| matches!(command, Command::Set { .. })));
        // A setting goes there as `SET key=value`, in which the engine would expand a variable.
        match settings.keys().map(String::as_str).chain(assigned).find(|key| tells_identity(key) || key.contains("${"))
        {
            Some(key) => Err(Error::Denied(format!("a session on {name} may not set {:.200}", key.trim()))),
            None => Ok(()),
        }
    }
}

/// Whether a statement, or the value of a setting, has to stay with Skep's own engine.
pub fn concerns_an_account(sql: &str) -> bool {
    Subject::of(sql) == Subject::Account || Subject::has_password(sql)
}

fn tells_identity(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    !key.starts_with(skep_idl::VARIABLE_PREFIX)
        && !key.starts_with("skep.")
        && IDENTITY_KEYS.iter().any(|part| key.contains(part))
}
