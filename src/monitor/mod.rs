//! The gateway's figures: totals for Prometheus, and the overview's samples.
//!
//! Two loops run from [`Gateway::watch`]. One takes the samples. The other asks after results that stream, since
//! nothing else learns of their end while their clients are away.

mod metrics;
mod processes;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use serde::Serialize;
use skep_queue::{Effort, Sight};
use tokio::time::sleep;
use uuid::Uuid;

use self::processes::Processes;
use crate::gateway::Gateway;
use crate::history::State;
use crate::operation::Operation;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SAMPLES: usize = 450;
/// A sample's percentiles are of its first so many statements.
const MAX_LATENCIES: usize = 1 << 16;
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(500);
/// In seconds.
const BUCKETS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0];

pub struct Monitor {
    pub started: SystemTime,
    tally: Mutex<Tally>,
    latency: Histogram,
    samples: Mutex<VecDeque<Sample>>,
    processes: Mutex<Processes>,
}

/// Of the statements that have ended.
#[derive(Default)]
struct Tally {
    counts: BTreeMap<State, u64>,
    effort: Effort,
    recent: Recent,
}

/// Since the last sample.
#[derive(Default)]
struct Recent {
    finished: u64,
    failed: u64,
    latencies: Vec<Duration>,
}

#[derive(Clone, Serialize)]
pub struct Sample {
    time: String,
    finished: u64,
    failed: u64,
    latency_p50_ms: Option<f64>,
    latency_p95_ms: Option<f64>,
    running: usize,
    queued: usize,
    query_memory_bytes: u64,
    resident_bytes: Option<u64>,
}

impl Monitor {
    pub fn new() -> Self {
        let (tally, samples, processes) = Default::default();
        Self { started: SystemTime::now(), tally, latency: Histogram::new(BUCKETS), samples, processes }
    }

    /// Of a statement that has ended. `latency` is until its outcome or its first page, so a slow reader is not in it.
    pub fn count(&self, state: State, latency: Duration, effort: Effort) {
        self.latency.observe(latency.as_secs_f64());
        let tally = &mut *self.tally.lock();
        *tally.counts.entry(state).or_default() += 1;
        tally.effort.add(effort);
        tally.recent.finished += u64::from(state == State::Finished);
        tally.recent.failed += u64::from(matches!(state, State::Failed | State::TimedOut));
        if tally.recent.latencies.len() < MAX_LATENCIES {
            tally.recent.latencies.push(latency);
        }
    }

    /// Oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().iter().cloned().collect()
    }
}

impl Gateway {
    /// Never returns.
    pub async fn watch(&self) {
        let sampling = async {
            loop {
                sleep(SAMPLE_INTERVAL).await;
                let sample = self.sample();
                let mut samples = self.monitor.samples.lock();
                if samples.len() == MAX_SAMPLES {
                    samples.pop_front();
                }
                samples.push_back(sample);
            }
        };
        let catching_up = async {
            loop {
                sleep(CATCH_UP_INTERVAL).await;
                // One that is still in the queue has not ended.
                let unseen = self.active_statements().into_iter().filter(|(_, sight)| sight.is_none());
                join_all(unseen.map(|(operation, _)| async move { operation.catch_up().await })).await;
            }
        };
        tokio::join!(sampling, catching_up);
    }

    /// Each with what the queue knows of it.
    pub fn active_statements(&self) -> Vec<(Arc<Operation>, Option<Sight>)> {
        let active = self.operations().into_iter().filter(|operation| operation.is_listed() && operation.is_active());
        let sights = self.pool.desk.sights().into_iter();
        let mut sights: HashMap<_, _> =
            sights.filter_map(|sight| Some((Uuid::from_slice(&sight.operation).ok()?, sight))).collect();
        active.map(|operation| (sights.remove(&operation.id), operation)).map(|(sight, one)| (one, sight)).collect()
    }

    fn active_states(&self) -> Vec<State> {
        self.active_statements().iter().map(|(operation, sight)| operation.state(sight.as_ref())).collect()
    }

    fn sample(&self) -> Sample {
        let Recent { finished, failed, mut latencies } = std::mem::take(&mut self.monitor.tally.lock().recent);
        latencies.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (latencies.len() * percent).div_ceil(100);
            latencies.get(rank.checked_sub(1)?).copied().map(milliseconds)
        };
        let states = self.active_states();
        let count = |wanted: [State; 2]| states.iter().filter(|state| wanted.contains(state)).count();
        let resident: u64 = self.measure_processes().values().map(|footprint| footprint.resident).sum();
        Sample {
            time: timestamp(SystemTime::now()),
            finished,
            failed,
            latency_p50_ms: percentile(50),
            latency_p95_ms: percentile(95),
            running: count([State::Running, State::Streaming]),
            queued: count([State::Queued, State::Suspended]),
            query_memory_bytes: self.pool.desk.sights().iter().map(|sight| sight.usage.memory).sum(),
            resident_bytes: (resident > 0).then_some(resident),
        }
    }
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
