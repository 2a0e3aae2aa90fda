//! The queries that have been submitted over REST, until they are let go of or expire.

use std::sync::Arc;

use axum::http::StatusCode;
use dashmap::DashMap;
use uuid::Uuid;

use super::running::Running;
use super::{Actor, Refusal, Result};
use crate::config::Config;

#[derive(Default)]
pub struct Submissions(DashMap<Uuid, Arc<Running>>);

impl Submissions {
    /// At the user's limit, it lets go of the query that has been idle longest, among those with no rows left to give.
    pub(super) fn make_room(&self, actor: &Actor) -> Result<()> {
        let limit = actor.gateway.config.rest.max_queries_per_user;
        let mut own = self.all();
        own.retain(|running| running.operation.session.terms.owner.user == actor.identity.user);
        if own.len() < limit.get().into() {
            return Ok(());
        }
        let full = || {
            let error = format!(
                "{} has the limit of {limit} running or unread queries (rest.max_queries_per_user). DELETE some",
                actor.rights.user()
            );
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, error)
        };
        let oldest = own.iter().filter(|running| running.is_spent()).max_by_key(|running| running.idle_time());
        oldest.map(|running| self.remove(running)).ok_or_else(full)
    }

    pub(super) fn add(&self, running: Arc<Running>) {
        self.0.insert(running.operation.id, running);
    }

    pub(super) fn get(&self, id: Uuid) -> Option<Arc<Running>> {
        self.0.get(&id).map(|running| Arc::clone(&running)).filter(|running| !running.is_closed())
    }

    /// It ends although a download may still hold it.
    pub(super) fn remove(&self, running: &Running) {
        self.0.remove(&running.operation.id);
        running.end();
    }

    /// A client has been told the query's state.
    pub(super) fn note_poll(&self, id: Uuid) {
        self.get(id).inspect(|running| running.note_call());
    }

    /// The gateway fetches ahead of a query's client, so the operation itself cannot tell.
    pub fn has_rows_left(&self, id: Uuid) -> bool {
        self.get(id).is_some_and(|running| !running.is_spent())
    }

    /// Lets go of the abandoned. One that runs is given longer, as nothing obliges a client to watch a write.
    pub fn tend(&self, config: &Config) {
        for running in self.all() {
            let is_abandoned = if running.operation.is_busy() {
                running.idle_time() > config.operation_idle_timeout
            } else {
                // The operation counts as active for as long as it ran.
                running.idle_time().min(running.operation.activity.idle_time()) > config.rest.idle_timeout
            };
            if is_abandoned || running.is_closed() {
                self.remove(&running);
            }
        }
    }

    fn all(&self) -> Vec<Arc<Running>> {
        self.0.iter().map(|running| Arc::clone(&running)).collect()
    }
}
