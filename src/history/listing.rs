//! Finds queries, among this gateway's operations and in the history, for one who may see them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use skep_metastore::history::{Entry, Selection};
use skep_metastore::rights::Rights;
use uuid::Uuid;

use super::{History, Query, QueryDetail, storable};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::operation::Operation;
use crate::session::Identity;

/// For [`Query::within`], in a list.
const LISTED_SIZE: usize = 8 << 10;

/// The order of queries, and as text the mark of where a page ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// In microseconds since 1970.
    pub created: i64,
    pub id: Uuid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Active,
    Past,
    Both,
}

pub struct Search {
    pub scope: Scope,
    pub user: Option<String>,
    /// A part of the statement, or a whole id.
    pub text: String,
    pub before: Option<Place>,
    pub limit: usize,
}

/// One who is no admin sees the statements of their own name and account, which a later user of the name does not have.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub rights: &'a Rights,
    pub identity: &'a Identity,
}

impl Viewer<'_> {
    fn account(&self) -> &str {
        self.identity.account.as_deref().unwrap_or_default()
    }

    fn sees(&self, user: &str, account: &str) -> bool {
        self.rights.is_admin() || self.rights.owns(&[user]) && account == self.account()
    }

    pub fn sees_operation(&self, operation: &Operation) -> bool {
        let Identity { user, account, .. } = &operation.session.terms.owner;
        self.sees(&user.0, account.as_deref().unwrap_or_default())
    }
}

impl Gateway {
    /// The latest to start comes first. The place is that of the last, if more follow.
    pub async fn queries(&self, viewer: Viewer<'_>, search: &Search) -> Result<(Vec<Query>, Option<Place>)> {
        // One that ends between the two looks is found by both, and the second counts.
        let mut found = BTreeMap::new();
        if search.scope != Scope::Past {
            found.extend(self.active_queries(viewer, search));
        }
        if search.scope != Scope::Active {
            found.extend(self.history.queries(viewer, search).await?);
        }
        let has_more = found.len() > search.limit;
        let (places, queries): (Vec<_>, _) = found.into_iter().rev().take(search.limit).unzip();
        Ok((queries, places.last().copied().filter(|_| has_more)))
    }

    fn active_queries(&self, viewer: Viewer<'_>, search: &Search) -> Vec<(Place, Query)> {
        let is_wanted = |operation: &Arc<Operation>| {
            viewer.sees_operation(operation)
                && search.user.as_ref().is_none_or(|user| *user == operation.session.terms.owner.user.0)
                && search.before.is_none_or(|before| operation.place_in_history() < before)
        };
        let mut active = self.active_statements();
        active.retain(|(operation, _)| is_wanted(operation));
        active.sort_by_key(|(operation, _)| Reverse(operation.place_in_history()));
        let text = search.text.to_lowercase();
        let queries =
            active.iter().map(|(operation, sight)| (operation.place_in_history(), operation.summary(sight.as_ref())));
        let found = queries.filter(|(_, query)| {
            let matches = text.is_empty() || query.id == text || query.statement.to_lowercase().contains(&text);
            matches && query.ended.is_none()
        });
        found.take(search.limit + 1).map(|(place, query)| (place, query.within(LISTED_SIZE))).collect()
    }
}

impl History {
    /// `None` also if it is another's.
    pub async fn query(&self, viewer: Viewer<'_>, id: Uuid) -> Result<Option<QueryDetail>> {
        if !self.is_on() {
            return Ok(None);
        }
        let entry = self.flush().await?.entry(&id.to_string(), self.oldest_kept()).await?;
        let Some(entry) = entry.filter(|entry| viewer.sees(&entry.user, &entry.account)) else { return Ok(None) };
        let details = serde_json::from_str(&entry.details).map_err(skep_metastore::Error::from)?;
        Ok(Some(QueryDetail::new(read(entry)?.1, details)))
    }

    /// One more than the limit, if there are so many.
    async fn queries(&self, viewer: Viewer<'_>, search: &Search) -> Result<Vec<(Place, Query)>> {
        let own = (!viewer.rights.is_admin()).then(|| viewer.rights.user());
        let user = search.user.as_deref().or(own);
        if !self.is_on() || own.is_some() && user != own {
            return Ok(Vec::new());
        }
        let Place { created, id } = search.before.unwrap_or(Place { created: i64::MAX, id: Uuid::nil() });
        let (user, text, id) = (user.map(storable), storable(&search.text), id.to_string());
        let selection = Selection {
            user: user.as_deref(),
            account: own.map(|_| viewer.account()),
            search: &text,
            before: (created, &id),
            ended_after: self.oldest_kept(),
            limit: search.limit + 1,
        };
        let entries = self.flush().await?.entries(&selection).await?;
        entries.into_iter().map(|entry| read(entry).map(|(place, query)| (place, query.within(LISTED_SIZE)))).collect()
    }
}

fn read(Entry { id, created, statement, summary, .. }: Entry) -> Result<(Place, Query)> {
    let query = serde_json::from_str(&summary).map_err(skep_metastore::Error::from)?;
    Ok((Place { created, id: id.parse().unwrap_or_default() }, Query { statement, ..query }))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.created, self.id.simple())
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('-').and_then(|(created, id)| Some((created.parse().ok()?, id.parse().ok()?)));
        let wrong = || Error::Invalid(format!("before must be the next of an earlier page, not '{text:.100}'"));
        parts.map(|(created, id)| Self { created, id }).ok_or_else(wrong)
    }
}
