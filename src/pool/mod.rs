//! The engines: worker processes for each choice, warm spares for the next, Spark jobs and named endpoints.

mod backoff;
mod choice;
mod engine;
mod lease;
mod members;
mod properties;
mod spark;
mod worker;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_idl::link::Setup;
use skep_queue::Desk;
use tempfile::TempDir;
use tokio::net::UnixListener;
use uuid::Uuid;

pub use self::choice::{Choice, Kind, NATIVE, SPARK, ShareLevel, Tenant};
pub use self::engine::{Door, Engine, Life, own_program, until_unhealthy};
pub use self::lease::Lease;
pub use self::members::Member;
use self::members::Members;
pub use self::worker::allocator_options;
#[cfg(feature = "engine")]
pub use self::worker::setup;
use crate::config::Config;
use crate::error::{Error, Result};

/// Takes lines for a client's log.
pub type Log<'a> = dyn Fn(String) + Sync + 'a;

pub struct Pool {
    config: Arc<Config>,
    /// The queue of all workers' statements.
    pub desk: Arc<Desk>,
    /// Holds the desk's socket and the workers', where no other account can reach them.
    sockets: TempDir,
    members: Mutex<Members>,
}

enum Offer {
    Now(Lease),
    After(Duration),
}

impl Pool {
    /// Returns once a first worker is ready, which proves that the data folder and the catalog can be used.
    pub async fn start(config: Arc<Config>, create_demo: bool) -> Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let sockets = tempfile::Builder::new().prefix("skep-").permissions(private).tempdir().map_err(unavailable)?;
        let desk = Desk::new(config.queue_limits());
        let listener = UnixListener::bind(sockets.path().join(worker::QUEUE_SOCKET)).map_err(unavailable)?;
        tokio::spawn(Arc::clone(&desk).listen(listener));
        let setup = Setup { create_demo, ..worker::setup(&config, Some(sockets.path()), None) };
        let engine = worker::spawn(setup, config.health_timeout).map_err(unavailable)?;
        engine.ready(&drop).await?;
        let members = Members { all: vec![Member { choice: None, engine }], ..Members::default() };
        Ok(Self { config, desk, sockets, members: Mutex::new(members) })
    }

    /// For a process that is to share this gateway's queue.
    pub fn setup(&self, requested_memory: Option<u64>) -> Setup {
        worker::setup(&self.config, Some(self.sockets.path()), requested_memory)
    }

    /// The least loaded engine of `choice`, started if need be.
    pub async fn lease(&self, choice: &Choice, log: &Log<'_>) -> Result<Lease> {
        self.accept(log, |members| self.offer(members, choice)).await
    }

    /// A worker for a statement that is over in a moment. It takes no spare for good, and ends no one else's worker.
    pub async fn borrow(&self, choice: Option<&Choice>, log: &Log<'_>) -> Result<Lease> {
        self.accept(log, |members| {
            let own = choice.filter(|choice| choice.kind == Kind::Native);
            let found =
                members.serving(own, self.config.max_age).chain(members.serving(None, self.config.max_age)).next();
            let others = members.live().filter(|member| member.is_worker() && !self.has_room(members));
            let found = found.or_else(|| others.map(|member| &member.engine).min_by_key(|engine| engine.load()));
            if let Some(engine) = found {
                return Ok(Offer::Now(Lease::resting(engine)));
            }
            match members.backoff.delay(None) {
                Some(delay) => Ok(Offer::After(delay)),
                None => Ok(Offer::Now(Lease::resting(&self.add(members, None)?))),
            }
        })
        .await
    }

    /// The engine that a session is attached to, unless it has ended, or is too old and the session is free to move.
    pub fn lease_again(&self, engine: &Arc<Engine>, must_stay: bool) -> Option<Lease> {
        let _members = self.members.lock();
        let is_fit = !engine.has_ended() && (must_stay || engine.started.elapsed() < self.config.max_age);
        is_fit.then(|| Lease::running(engine))
    }

    async fn accept(&self, log: &Log<'_>, offer: impl Fn(&mut Members) -> Result<Offer>) -> Result<Lease> {
        loop {
            let offered = {
                let mut members = self.members.lock();
                members.forget_gone();
                if members.is_closed { Err(Error::Draining) } else { offer(&mut members) }
            };
            match offered? {
                Offer::Now(lease) => return lease.ready(log).await.map(|()| lease),
                Offer::After(delay) => {
                    log(format!("Engines have crashed repeatedly. The next starts in {:.1} s", delay.as_secs_f64()));
                    tokio::time::sleep(delay).await;
                }
            }
        }
    }

    fn offer(&self, members: &mut Members, choice: &Choice) -> Result<Offer> {
        let Config { max_age, max_running_statements, max_workers_per_user, .. } = *self.config;
        let own: Vec<_> = members.serving(Some(choice), max_age).cloned().collect();
        let delay = members.backoff.delay(Some(choice));
        // The oldest of equals, so that the others fall idle and the pool shrinks.
        if let Some(engine) = own.iter().min_by_key(|engine| engine.load()) {
            let can_grow = choice.kind == Kind::Native
                && own.len() < max_workers_per_user.get().into()
                && (self.has_room(members) || members.serving(None, max_age).next().is_some());
            if engine.load() < max_running_statements.get().into() || !can_grow || delay.is_some() {
                return Ok(Offer::Now(Lease::running(engine)));
            }
        }
        if let Some(delay) = delay {
            return Ok(Offer::After(delay));
        }
        let engine = match self.bind_spare(members, choice) {
            Some(spare) => spare,
            None => {
                self.make_room(members, choice)?;
                self.add(members, Some(choice))?
            }
        };
        let tenant = choice.tenant.to_string();
        tracing::info!(engine = engine.id, pid = engine.pid, ?tenant, "Bound a {} engine", choice.kind.name());
        Ok(Offer::Now(Lease::running(&engine)))
    }

    fn bind_spare(&self, members: &mut Members, choice: &Choice) -> Option<Arc<Engine>> {
        // A worker's memory is fixed when it starts.
        let fits = choice.kind == Kind::Native && choice.memory.is_none();
        let spare = Arc::clone(members.serving(None, self.config.max_age).next().filter(|_| fits)?);
        members.all.iter_mut().find(|member| member.engine.id == spare.id)?.choice = Some(choice.clone());
        self.add_spares(members);
        Some(spare)
    }

    fn make_room(&self, members: &Members, choice: &Choice) -> Result<()> {
        let Config { max_workers, max_spark_jobs, max_spark_jobs_per_user, .. } = *self.config;
        let require = |limit: std::num::NonZeroU16, what: &str, counted: &dyn Fn(&Member) -> bool| {
            let has_room = members.make_room(limit.get().into(), counted);
            has_room.then_some(()).ok_or_else(|| Error::Limit(format!("All {limit} {what}")))
        };
        match &choice.kind {
            Kind::Native => require(max_workers, "workers are busy for others (worker.max_count)", &Member::is_worker),
            Kind::Spark { user, .. } => {
                let is_own =
                    |member: &Member| matches!(member.kind(), Kind::Spark { user: other, .. } if other == user);
                require(max_spark_jobs_per_user, "of your Spark jobs are busy (spark.max_jobs_per_user)", &is_own)?;
                require(max_spark_jobs, "Spark jobs are busy (spark.max_jobs)", &|member| {
                    matches!(member.kind(), Kind::Spark { .. })
                })
            }
            Kind::Named(_) => Ok(()),
        }
    }

    fn add(&self, members: &mut Members, choice: Option<&Choice>) -> Result<Arc<Engine>> {
        let config = &self.config;
        let engine = match choice.map_or(&Kind::Native, |choice| &choice.kind) {
            Kind::Native => {
                let setup = self.setup(choice.and_then(|choice| choice.memory));
                worker::spawn(setup, config.health_timeout).map_err(unavailable)?
            }
            Kind::Spark { user, settings } => spark::launch(config, user, settings)
                .map_err(|error| Error::Foreign(format!("Spark could not start: {error}")))?,
            Kind::Named(name) => Engine::new(None, Door::foreign(config.engines[name].clone(), config)),
        };
        members.all.push(Member { choice: choice.cloned(), engine: Arc::clone(&engine) });
        Ok(engine)
    }

    fn add_spares(&self, members: &mut Members) {
        while !members.is_closed
            && members.serving(None, self.config.max_age).count() < self.config.spare_workers.into()
            && self.has_room(members)
            && members.backoff.delay(None).is_none()
        {
            if let Err(error) = self.add(members, None) {
                return tracing::warn!("{error}");
            }
        }
    }

    fn has_room(&self, members: &Members) -> bool {
        members.live().filter(|member| member.is_worker()).count() < self.config.max_workers.get().into()
    }

    /// Ends the engines that are too idle or too old, and replaces spares.
    pub fn tend(&self) {
        let Config { max_age, worker_idle_timeout, spark_idle_timeout, spare_workers, .. } = *self.config;
        let mut members = self.members.lock();
        members.forget_gone();
        let wanted: Vec<_> = members.serving(None, max_age).take(spare_workers.into()).map(|spare| spare.id).collect();
        for member @ Member { engine, .. } in members.live().filter(|member| !wanted.contains(&member.engine.id)) {
            let limit =
                if matches!(member.kind(), Kind::Spark { .. }) { spark_idle_timeout } else { worker_idle_timeout };
            match engine.idle_time() {
                Some(_) if engine.started.elapsed() >= max_age => engine.end("it reached worker.max_age"),
                Some(idle_time) if idle_time > limit => engine.end("it was idle"),
                _ => {}
            }
        }
        self.add_spares(&mut members);
    }

    /// Those that only this session could use.
    pub fn end_engines_of(&self, session: Uuid) {
        let is_own =
            |member: &&Member| member.choice.as_ref().is_some_and(|choice| choice.tenant == Tenant::Session(session));
        self.members.lock().live().filter(is_own).for_each(|member| member.engine.end("its session closed"));
    }

    pub fn members(&self) -> Vec<Member> {
        self.members.lock().live().cloned().collect()
    }

    /// Ends every engine, and waits until they are gone.
    pub async fn close(&self) {
        let closed = Members { is_closed: true, ..Members::default() };
        let Members { all, .. } = std::mem::replace(&mut *self.members.lock(), closed);
        all.iter().for_each(|member| member.engine.end("the gateway is stopping"));
        for member in all {
            member.engine.gone().await;
        }
        // Tasks may still hold the pool, so its drop cannot be relied on.
        let _ = std::fs::remove_dir_all(self.sockets.path());
    }
}

fn unavailable(error: io::Error) -> Error {
    Error::WorkerUnavailable(error.to_string())
}
