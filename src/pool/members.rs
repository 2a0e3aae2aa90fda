//! The pool's list of engines, and the questions that the pool asks of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::backoff::Backoff;
use super::engine::{Ending, Life};
use super::{Choice, Engine, Kind};

#[derive(Clone)]
pub struct Member {
    /// `None` for a spare.
    pub choice: Option<Choice>,
    pub engine: Arc<Engine>,
}

#[derive(Default)]
pub struct Members {
    /// Oldest first. One stays until its process is gone.
    pub all: Vec<Member>,
    pub backoff: Backoff,
    pub is_closed: bool,
}

impl Member {
    pub fn kind(&self) -> &Kind {
        self.choice.as_ref().map_or(&Kind::Native, |choice| &choice.kind)
    }

    pub fn is_worker(&self) -> bool {
        *self.kind() == Kind::Native
    }
}

impl Members {
    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.all.iter().filter(|member| !member.engine.has_ended())
    }

    /// Those that take new statements for `choice`, or the spares.
    pub fn serving<'a>(
        &'a self,
        choice: Option<&'a Choice>,
        max_age: Duration,
    ) -> impl Iterator<Item = &'a Arc<Engine>> {
        let matching = self.live().filter(move |member| member.choice.as_ref() == choice);
        matching.map(|member| &member.engine).filter(move |engine| engine.started.elapsed() < max_age)
    }

    /// Whether fewer than `limit` of the `counted` are left, once the one that has been idle longest is ended if need
    /// be.
    pub fn make_room(&self, limit: usize, counted: impl Fn(&Member) -> bool) -> bool {
        let engines: Vec<_> = self.live().filter(|member| counted(member)).map(|member| &member.engine).collect();
        if engines.len() < limit {
            return true;
        }
        let idle = engines.into_iter().filter_map(|engine| Some((engine.idle_time()?, engine)));
        idle.max_by_key(|(idle_time, _)| *idle_time).inspect(|(_, engine)| engine.end("its place was needed")).is_some()
    }

    pub fn forget_gone(&mut self) {
        self.all.retain(|Member { choice, engine }| {
            let Life::Gone { ending, .. } = engine.life() else { return true };
            if ending != Ending::Ordered {
                self.backoff.note_crash(choice.clone(), engine.has_served.load(SeqCst));
            }
            false
        });
    }
}
