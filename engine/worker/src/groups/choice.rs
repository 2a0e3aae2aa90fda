//! Which group a statement or job runs in, and which groups a user may choose.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use skep_idl::settings::RESOURCE_GROUP;
use skep_metastore::TableId;
use skep_metastore::groups::{DEFAULT_GROUP, Group, Groups, Standing, VIEWS_GROUP, Work};
use skep_metastore::jobs::{Job, Kind};

use super::no_such_group;
use crate::error::{Error, Result};
use crate::run::Run;

/// What one operation is to the classifiers, and the group that it keeps once it has been given one.
#[derive(Default)]
pub struct Grouping {
    pub(super) work: Mutex<Option<Work>>,
    group: Mutex<Option<Group>>,
}

impl Grouping {
    pub fn name(&self) -> Option<String> {
        self.group.lock().as_ref().map(|group| group.name.clone())
    }
}

impl Run {
    /// The one that the session or the view names, or else the classifiers' choice.
    pub async fn resource_group(&self) -> Result<Group> {
        if let Some(group) = self.operation.grouping.group.lock().clone() {
            return Ok(group);
        }
        let group = match &self.claim {
            Some(claim) if claim.job.kind == Kind::Refresh => self.group_of_refresh(&claim.job).await?,
            _ => self.group_of_session().await?,
        };
        if let Some(claim) = &self.claim {
            tracing::info!("Job {} has the resource group {}", claim.job.id, group.name);
        } else if group.name != DEFAULT_GROUP {
            self.operation.log(format!("Running in the resource group {}", group.name));
        }
        Ok(self.operation.grouping.group.lock().insert(group).clone())
    }

    /// Fails unless the user could run this statement in the group.
    pub async fn check_group(&self, name: &str) -> Result<()> {
        let (groups, standing) = self.current_groups(&self.context.user, true).await?;
        chosen(&groups, &standing, name, classified(&groups, &standing, &self.work())?).map(drop)
    }

    /// For a statement that leaves its work to a job, which has nobody to tell that the group is the wrong one.
    pub async fn check_session_group(&self) -> Result<()> {
        let Some(name) = self.named_group() else { return Ok(()) };
        self.check_group(&name).await.map_err(with_way_out)
    }

    /// Fails if a view's properties name a group that the user may not choose.
    pub async fn check_view_group(&self, properties: &BTreeMap<String, String>) -> Result<()> {
        let Some(name) = group_of_view(properties) else { return Ok(()) };
        let (groups, standing) = self.current_groups(&self.context.user, true).await?;
        chosen(&groups, &standing, &name, built_in(&groups, VIEWS_GROUP)?).map(drop)
    }

    async fn group_of_session(&self) -> Result<Group> {
        let named = self.named_group();
        let (groups, standing) = self.current_groups(&self.context.user, named.is_some()).await?;
        let usual = classified(&groups, &standing, &self.work())?;
        match (named.map_or(Ok(usual), |name| chosen(&groups, &standing, &name, usual)), &self.claim) {
            (Err(error), Some(claim)) => Ok(instead(&claim.job, usual, &error)),
            (group, _) => group.cloned().map_err(with_way_out),
        }
    }

    /// It is the view's owner who must be able to choose the group. If the view is gone, the job will find that out.
    async fn group_of_refresh(&self, job: &Job) -> Result<Group> {
        let view = self.snapshot().await?.table_by_id(&TableId::from(job.name.clone())).await?;
        let named = view.as_ref().and_then(|view| group_of_view(&view.definition.materialization()?.properties));
        let owner = view.as_ref().map_or(&self.context.user, |view| &view.definition.description.owner);
        let (groups, standing) = self.current_groups(owner, named.is_some()).await?;
        let usual = built_in(&groups, VIEWS_GROUP)?;
        let group = named.map_or(Ok(usual), |name| chosen(&groups, &standing, &name, usual));
        Ok(group.map_or_else(|error| instead(job, usual, &error), Group::clone))
    }

    fn named_group(&self) -> Option<String> {
        group_name(self.context.session.settings.get(RESOURCE_GROUP)?)
    }
}

/// A job goes on although its group has been dropped or closed to it, or was named before there were any.
fn instead(job: &Job, usual: &Group, error: &Error) -> Group {
    tracing::warn!(
        "Job {} runs in the resource group {}, and not in the one that it names. {error}",
        job.id,
        usual.name
    );
    usual.clone()
}

/// The name in a setting or property. An empty one leaves the choice to the classifiers.
pub fn group_name(value: &str) -> Option<String> {
    Some(value.trim().trim_matches(['\'', '"', '`']).to_lowercase()).filter(|name| !name.is_empty())
}

fn group_of_view(properties: &BTreeMap<String, String>) -> Option<String> {
    let keys = [RESOURCE_GROUP.to_owned(), format!("session.{RESOURCE_GROUP}")];
    keys.iter().find_map(|key| group_name(properties.get(key)?))
}

fn classified<'a>(groups: &'a Groups, standing: &Standing, work: &Work) -> Result<&'a Group> {
    groups.classify(standing, work).map_or_else(|| built_in(groups, DEFAULT_GROUP), Ok)
}

fn built_in<'a>(groups: &'a Groups, name: &str) -> Result<&'a Group> {
    groups.named(name).ok_or_else(|| Error::Internal(format!("the catalog has no resource group {name}")))
}

/// `usual` is where the work would run anyway. The built-in groups are open to no one else, or naming one would be a
/// way out of any other.
fn chosen<'a>(groups: &'a Groups, standing: &Standing, name: &str, usual: &Group) -> Result<&'a Group> {
    let group = groups.named(name).ok_or_else(|| no_such_group(name))?;
    if group.id == usual.id || groups.is_open_to(standing, group) {
        return Ok(group);
    }
    Err(Error::Denied(format!("{} lacks USAGE on resource group {name}", standing.user)))
}

fn with_way_out(error: Error) -> Error {
    const WAY_OUT: &str = "The session's setting resource_group names it; SET another, or RESET resource_group";
    match error {
        Error::Invalid(text) => Error::Invalid(format!("{text}. {WAY_OUT}")),
        Error::Denied(text) => Error::Denied(format!("{text}. {WAY_OUT}")),
        other => other,
    }
}
