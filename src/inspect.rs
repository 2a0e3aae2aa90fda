//! The statements about the gateway itself: SHOW ENGINES, SHOW SESSIONS, SHOW PROCESSLIST, SHOW USAGE RESOURCE GROUPS
//! and KILL.
//!
//! Only an admin sees or ends the work of others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use skep_idl::Cell;
use skep_idl::tcli::TTypeId;
use skep_metastore::groups::Group;
use skep_metastore::rights::Rights;
use skep_queue::{Sight, Stage, Verdict};
use uuid::Uuid;

use crate::command::Inspection;
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::operation::Process;
use crate::pool::{Choice, Life, Member, Tenant};
use crate::session::{Session, User, now};

const TEXT: TTypeId = TTypeId::STRING_TYPE;
const NUMBER: TTypeId = TTypeId::BIGINT_TYPE;

pub struct Listing {
    pub columns: Vec<(&'static str, TTypeId)>,
    pub rows: Vec<Vec<Cell>>,
}

/// A column's name and type, and how to fill it.
type Column<'a, T> = (&'static str, TTypeId, &'a dyn Fn(&T) -> Cell);

impl Gateway {
    /// `None` for a statement with no result.
    pub async fn inspect(&self, user: &User, inspection: &Inspection) -> Result<Option<Listing>> {
        self.inspect_with(&self.rights(user).await?, inspection).await
    }

    pub async fn inspect_with(&self, rights: &Rights, inspection: &Inspection) -> Result<Option<Listing>> {
        Ok(Some(match inspection {
            Inspection::ShowEngines => self.show_engines(rights),
            Inspection::ShowSessions => self.list_sessions(rights, self.sessions.all()),
            Inspection::ShowProcesses => self.show_processes(rights),
            Inspection::ShowUsage => self.show_usage(rights).await?,
            Inspection::Kill(words) => return self.kill(rights, words).await.map(|()| None),
        }))
    }

    fn show_engines(&self, rights: &Rights) -> Listing {
        let state = |Member { engine, choice }: &Member| match engine.life() {
            Life::Starting => "starting",
            _ if engine.started.elapsed() >= self.config.max_age => "retiring",
            _ if choice.is_none() => "spare",
            _ if engine.load() > 0 => "busy",
            _ => "ready",
        };
        let of_choice = |member: &Member, cell: fn(&Choice) -> Option<Cell>| {
            member.choice.as_ref().and_then(cell).unwrap_or(Cell::Null)
        };
        let is_shared_with_user = |member: &Member| match member.choice.as_ref().map(|choice| &choice.tenant) {
            Some(Tenant::Group(name)) => rights.is_in_group(name),
            tenant => tenant == Some(&Tenant::Server),
        };
        list(
            self.pool
                .members()
                .into_iter()
                .filter(|member| self.owns_engine(rights, member) || is_shared_with_user(member)),
            &[
                ("id", NUMBER, &|member| number(member.engine.id)),
                ("engine", TEXT, &|member| text(member.kind().name())),
                ("owner", TEXT, &|member| of_choice(member, |choice| Some(text(&choice.tenant)))),
                ("queue", TEXT, &|member| of_choice(member, |choice| choice.queue.as_ref().map(text))),
                ("memory_bytes", NUMBER, &|member| of_choice(member, |choice| choice.memory.map(number))),
                ("state", TEXT, &|member| text(state(member))),
                ("pid", NUMBER, &|member| member.engine.pid.map_or(Cell::Null, number)),
                ("statements", NUMBER, &|member| number(member.engine.load())),
                ("age_seconds", NUMBER, &|member| seconds(member.engine.started.elapsed())),
                ("idle_seconds", NUMBER, &|member| seconds(member.engine.idle_time().unwrap_or_default())),
            ],
        )
    }

    pub fn list_sessions(&self, rights: &Rights, mut sessions: Vec<Arc<Session>>) -> Listing {
        sessions.retain(|session| owns(rights, session));
        sessions.sort_by_key(|session| session.terms.opened);
        let sessions = sessions.into_iter().map(|session| {
            let state = session.state();
            (Choice::of(&self.config, &session, &state.settings).ok(), state.database, session)
        });
        list(
            sessions,
            &[
                ("id", TEXT, &|(.., session)| text(session.id)),
                ("user", TEXT, &|(.., session)| text(&session.terms.owner.user.0)),
                ("database", TEXT, &|(_, database, _)| text(database)),
                ("engine", TEXT, &|(choice, ..)| choice.as_ref().map_or(Cell::Null, |choice| text(choice.kind.name()))),
                ("operations", NUMBER, &|(.., session)| number(session.operation_count().unwrap_or_default())),
                ("age_seconds", NUMBER, &|(.., session)| number((now() - session.terms.opened) / 1000)),
                ("idle_seconds", NUMBER, &|(.., session)| seconds(session.activity.idle_time())),
            ],
        )
    }

    fn show_processes(&self, rights: &Rights) -> Listing {
        let own = self.operations().into_iter().filter(|operation| owns(rights, &operation.session));
        let mut processes: Vec<_> = own.filter_map(|operation| operation.as_process()).collect();
        processes.sort_by_key(|process| std::cmp::Reverse(process.elapsed));
        let sights: HashMap<_, _> = self.sights().filter_map(|(id, sight)| Some((id?, sight))).collect();
        let of_sight = |process: &Process, cell: fn(&Sight) -> Cell| sights.get(&process.id).map_or(Cell::Null, cell);
        list(
            processes,
            &[
                ("id", TEXT, &|process| text(process.id)),
                ("session_id", TEXT, &|process| text(process.session.id)),
                ("user", TEXT, &|process| text(&process.session.terms.owner.user.0)),
                ("database", TEXT, &|process| text(&process.database)),
                ("engine_id", NUMBER, &|process| process.engine.map_or(Cell::Null, number)),
                ("state", TEXT, &|process| text(process.state)),
                ("seconds", NUMBER, &|process| seconds(process.elapsed)),
                ("rows_read", NUMBER, &|process| process.rows_read.map_or(Cell::Null, number)),
                ("statement", TEXT, &|process| text(&process.statement)),
                ("resource_group", TEXT, &|process| of_sight(process, |sight| text(&sight.group))),
                ("queue_state", TEXT, &|process| of_sight(process, |sight| text(in_queue(sight).0))),
                ("queue_place", NUMBER, &|process| {
                    of_sight(process, |sight| in_queue(sight).1.map_or(Cell::Null, number))
                }),
                ("memory_bytes", NUMBER, &|process| of_sight(process, |sight| number(sight.usage.memory))),
                ("peak_memory_bytes", NUMBER, &|process| of_sight(process, |sight| number(sight.usage.peak_memory))),
                ("cpu_millis", NUMBER, &|process| of_sight(process, |sight| number(sight.usage.cpu.as_millis()))),
            ],
        )
    }

    /// An admin sees every group. Another user sees those in which they have a statement, with only their own counted.
    async fn show_usage(&self, rights: &Rights) -> Result<Listing> {
        let is_own = |id: Option<Uuid>| {
            id.and_then(|id| self.operation_by_id(id)).is_some_and(|operation| owns(rights, &operation.session))
        };
        let groups = self.jobs.metastore.snapshot().await?.groups().await?.all;
        let sights: Vec<_> = self.sights().filter(|(id, _)| rights.is_admin() || is_own(*id)).collect();
        let rows = groups.into_iter().map(|group| {
            let own: Vec<_> =
                sights.iter().map(|(_, sight)| sight).filter(|sight| sight.group_id == group.id).collect();
            (group, own)
        });
        let count = |own: &[&Sight], state| number(own.iter().filter(|sight| in_queue(sight).0 == state).count());
        let sum = |own: &[&Sight], part: fn(&Sight) -> u64| number(own.iter().copied().map(part).sum::<u64>());
        let limit = |group: &Group| (self.pool.desk.limits.memory as f64 * group.mem_limit) as u64;
        Ok(list(
            rows.filter(|(_, own)| rights.is_admin() || !own.is_empty()),
            &[
                ("name", TEXT, &|(group, _)| text(&group.name)),
                ("id", NUMBER, &|(group, _)| number(group.id)),
                ("running", NUMBER, &|(_, own)| count(own, "running")),
                ("queued", NUMBER, &|(_, own)| count(own, "queued")),
                ("suspended", NUMBER, &|(_, own)| count(own, "suspended")),
                ("parked", NUMBER, &|(_, own)| count(own, "parked")),
                ("cpu_percent", NUMBER, &|(_, own)| sum(own, |sight| (sight.usage.cores * 100.0).round() as u64)),
                ("memory_bytes", NUMBER, &|(_, own)| sum(own, |sight| sight.usage.memory)),
                ("granted_bytes", NUMBER, &|(_, own)| sum(own, |sight| sight.granted)),
                ("memory_limit_bytes", NUMBER, &|(group, _)| number(limit(group))),
            ],
        ))
    }

    /// All that is in the queue, each with its operation's id. A job has none.
    fn sights(&self) -> impl Iterator<Item = (Option<Uuid>, Sight)> {
        self.pool.desk.sights().into_iter().map(|sight| (Uuid::from_slice(&sight.operation).ok(), sight))
    }

    async fn kill(&self, rights: &Rights, words: &[String]) -> Result<()> {
        let words: Vec<_> = words.iter().map(|word| word.trim_matches(['\'', '"', '`'])).collect();
        let (what, id) = match words[..] {
            [what @ ("query" | "session" | "engine"), id] => (what, id),
            ["connection", id] => ("session", id),
            [id] => ("query or session", id),
            _ => return Err(Error::Invalid("Expected: KILL [QUERY | SESSION | ENGINE] 'id'".into())),
        };
        let uuid = id.parse::<Uuid>().ok();
        let is_named = |member: &Member| what == "engine" && id.parse() == Ok(member.engine.id);
        let require = |is_own: bool| {
            let refusal = || {
                Error::Denied(format!("only an admin may kill the {what} {id}, which is not {}'s alone", rights.user()))
            };
            is_own.then_some(()).ok_or_else(refusal)
        };
        if let Some(operation) = uuid.filter(|_| what.contains("query")).and_then(|id| self.operation_by_id(id)) {
            require(owns(rights, &operation.session))?;
            operation.cancel().await;
        } else if let Some(session) = uuid.filter(|_| what.contains("session")).and_then(|id| self.sessions.get(id)) {
            require(owns(rights, &session))?;
            self.close_session(&session).await?;
        } else if let Some(member) = self.pool.members().into_iter().find(is_named) {
            require(self.owns_engine(rights, &member))?;
            member.engine.end("KILL ENGINE was run");
            member.engine.gone().await;
        } else {
            return Err(Error::Invalid(format!("This gateway has no {what} with the id {id}")));
        }
        tracing::info!("Killed the {what} {id}");
        Ok(())
    }

    fn owns_engine(&self, rights: &Rights, member: &Member) -> bool {
        rights.is_admin()
            || match member.choice.as_ref().map(|choice| &choice.tenant) {
                Some(Tenant::User(user)) => user.0 == rights.user(),
                Some(Tenant::Session(id)) => self.sessions.get(*id).is_some_and(|session| owns(rights, &session)),
                Some(Tenant::Group(_) | Tenant::Server) | None => false,
            }
    }
}

fn owns(rights: &Rights, session: &Session) -> bool {
    rights.owns(&[&session.terms.owner.user.0])
}

/// Its state, and its place if it waits.
fn in_queue(sight: &Sight) -> (&'static str, Option<usize>) {
    match (sight.standing.stage, sight.standing.verdict) {
        (Stage::Queued(wait), _) => ("queued", Some(wait.place)),
        (_, Verdict::Suspended(wait)) => ("suspended", Some(wait.place)),
        (Stage::Running, _) => ("running", None),
        (Stage::Parked, _) => ("parked", None),
        (Stage::Arriving | Stage::TurnedAway(_) | Stage::Lost, _) => ("queued", None),
    }
}

fn list<T>(items: impl IntoIterator<Item = T>, columns: &[Column<'_, T>]) -> Listing {
    Listing {
        columns: columns.iter().map(|(name, data_type, _)| (*name, *data_type)).collect(),
        rows: items.into_iter().map(|item| columns.iter().map(|(.., cell)| cell(&item)).collect()).collect(),
    }
}

fn text(value: impl ToString) -> Cell {
    Cell::Text(value.to_string())
}

fn number(value: impl TryInto<i64>) -> Cell {
    value.try_into().map_or(Cell::Null, Cell::Integer)
}

fn seconds(duration: Duration) -> Cell {
    number(duration.as_secs())
}
