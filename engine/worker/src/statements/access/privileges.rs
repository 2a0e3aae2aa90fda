//! GRANT and REVOKE of privileges.
//!
//! The caller's right comes before any look at the object, so that a refusal does not tell whether it exists.

use itertools::Itertools;
use skep_dialect::access::{Privileges, Target};
use skep_metastore::rights::{Grant, Object, Principal, Privilege, Rights};
use skep_metastore::{Location, Snapshot};

use super::check_principals;
use super::objects::is_attached;
use crate::error::{Error, Result};
use crate::run::Run;

/// A privilege on the statement's object, or on one of its columns.
type Right = (Privilege, Object);

impl Run {
    pub(super) async fn grant(&self, statement: Privileges) -> Result<()> {
        let object = self.grantable(&statement.target)?;
        let named = named_rights(&statement, &object)?;
        let parts: Vec<_> = named.iter().map(|(_, part)| part).collect();
        let check_caller = async |snapshot: &mut Snapshot| {
            let (caller, owners) = (self.user_rights(snapshot).await?, snapshot.owners(&object).await?);
            let lacking = named.iter().find(|(privilege, part)| !caller.may_grant(*privilege, part, &owners));
            lacking.map_or(Ok(()), |right| Err(lacks_option(&caller, right, &statement.target)))
        };
        if is_attached(&object) {
            let mut snapshot = self.snapshot().await?;
            check_caller(&mut snapshot).await?;
            self.operation.unless_stopped(self.require_object(&mut snapshot, &object, &parts)).await??;
        }

        let mut transaction = self.final_transaction().await?;
        check_caller(&mut transaction).await?;
        if !is_attached(&object) {
            self.require_object(&mut transaction, &object, &parts).await?;
        }
        check_principals(&mut transaction, &statement.principals, named.len()).await?;
        for (principal, (privilege, part)) in statement.principals.iter().cartesian_product(&named) {
            let grant = Grant::new(*privilege, part.clone(), principal.clone(), &self.context.user, statement.option);
            transaction.put_grant(&grant).await?;
        }
        let unusable = match &statement.target {
            Target::Uri(text) if !skep_store::is_endpoint(text) => {
                self.engine.storage.stores.normalized(&Location::of_uri(text)).err()
            }
            _ => None,
        };
        let warning = unusable.map(|error| format!("no grant lifts this. {error}"));
        self.commit_and_warn(transaction, Vec::from_iter(warning)).await
    }

    /// An owner revokes whatever anyone has granted, and others only what they have granted themselves. To find nothing
    /// is no error: dbt-hive revokes from each grant's grantor, whom it takes for the grantee.
    pub(super) async fn revoke(&self, statement: Privileges) -> Result<()> {
        let mut transaction = self.final_transaction().await?;
        let object = match &statement.target {
            // As SHOW GRANT gives it, although a link may have been put there since.
            Target::Uri(text) if !transaction.grants_on(&Object::Uri(text.clone())).await?.is_empty() => {
                Object::Uri(text.clone())
            }
            target => self.grantable(target)?,
        };
        let named = named_rights(&statement, &object)?;
        let (caller, owners) = (self.user_rights(&mut transaction).await?, transaction.owners(&object).await?);
        let mut revocable = transaction.grants_on(&object).await?;
        revocable.retain(|grant| caller.owns(&owners) || grant.grantor == caller.user());

        let has_say = |right: &&Right| {
            caller.may_grant(right.0, &right.1, &owners) || revocable.iter().any(|grant| is_part_of(grant, right))
        };
        // ALL is all in which the caller has a say.
        let (allowed, refused): (Vec<_>, Vec<_>) = named.iter().partition(has_say);
        if let Some(right) = refused.first().filter(|_| statement.privileges.is_some() || allowed.is_empty()) {
            return Err(lacks_option(&caller, right, &statement.target));
        }
        // A Hive Metastore's table may be gone, and have left its grants behind.
        if !is_attached(&object) {
            let parts: Vec<_> = named.iter().map(|(_, part)| part).collect();
            self.require_object(&mut transaction, &object, &parts).await?;
        }
        check_principals(&mut transaction, &statement.principals, named.len()).await?;

        let mut warnings = Vec::new();
        for principal in statement.principals.iter().unique() {
            let is_named = |grant: &&Grant| {
                grant.principal == *principal
                    && (grant.has_option || !statement.option)
                    && allowed.iter().any(|right| is_part_of(grant, right))
            };
            let grants: Vec<_> = revocable.iter().filter(is_named).collect();
            if grants.is_empty() {
                warnings.push(format!("{principal} has no such grant that {} can revoke", caller.user()));
            }
            for grant in grants {
                transaction.remove_grant(grant).await?;
                if statement.option {
                    transaction.put_grant(&Grant { has_option: false, ..grant.clone() }).await?;
                }
            }
        }
        let left = transaction.grants_on(&object).await?;
        for principal in statement.principals.iter().unique() {
            let held = transaction.rights_of(&self.engine.policy, principal).await?;
            for right in &allowed {
                warnings.extend(still_held(principal, &held, right, &owners, statement.option));
                warnings.extend(passed_on(principal, &left, right));
            }
        }
        self.commit_and_warn(transaction, warnings).await
    }
}

fn named_rights(statement: &Privileges, object: &Object) -> Result<Vec<Right>> {
    let possible = object.privileges();
    let Some(privileges) = &statement.privileges else {
        return Ok(possible.iter().map(|privilege| (*privilege, object.clone())).collect());
    };
    let mut rights = Vec::new();
    for (privilege, columns) in privileges {
        match object {
            _ if !possible.contains(privilege) => {
                let (object, possible) = (as_written(object, &statement.target), possible.iter().join(", "));
                return Err(Error::Invalid(format!("{privilege} does not apply to {object}, which takes {possible}")));
            }
            _ if columns.is_empty() => rights.push((*privilege, object.clone())),
            Object::Table(table) => {
                rights.extend(columns.iter().map(|name| (*privilege, Object::Column(table.clone(), name.clone()))));
            }
            _ => return Err(Error::Invalid("Only a grant on a table or view can name columns".into())),
        }
    }
    Ok(rights.into_iter().unique().collect())
}

/// A revoke on a table also takes the grants on its columns.
fn is_part_of(grant: &Grant, (privilege, object): &Right) -> bool {
    grant.privilege == *privilege && object.covers(&grant.object)
}

fn lacks_option(caller: &Rights, (privilege, object): &Right, target: &Target) -> Error {
    Error::Denied(format!(
        "{} lacks {privilege} with the grant option on {}",
        caller.user(),
        as_written(object, target)
    ))
}

/// Where a link leads is not for everyone to know.
fn as_written(object: &Object, target: &Target) -> Object {
    if let Target::Uri(text) = target { Object::Uri(text.clone()) } else { object.clone() }
}

/// Says how a principal has a right that was revoked, or has its grant option if only that was.
fn still_held(principal: &Principal, held: &Rights, right: &Right, owners: &[String], option: bool) -> Option<String> {
    let (privilege, object) = right;
    let how = if held.is_admin() {
        "as an admin".into()
    } else if held.owns(owners) {
        "as an owner".into()
    } else {
        let overlaps =
            |grant: &&Grant| is_part_of(grant, right) || (grant.privilege == *privilege && grant.object.covers(object));
        let grant = held.grants().iter().filter(overlaps).find(|grant| grant.has_option || !option)?;
        format!("through the grant on {} to {}", grant.object, grant.principal)
    };
    let what = if option { "the grant option for " } else { "" };
    Some(format!("{principal} still has {what}{privilege} on {object}, {how}"))
}

/// As in Hive, what a user has granted does not go with the user's own right.
fn passed_on(principal: &Principal, grants: &[Grant], right: &Right) -> impl Iterator<Item = String> {
    let is_grantor = move |grant: &&Grant| matches!(principal, Principal::User(name) if *name == grant.grantor);
    grants.iter().filter(is_grantor).filter(|grant| is_part_of(grant, right)).map(|grant| {
        format!("{} keeps {} on {}, which {} granted", grant.principal, grant.privilege, grant.object, grant.grantor)
    })
}
