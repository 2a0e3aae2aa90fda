//! The figures for Prometheus. Every label has a fixed set of values, so none names a user, a statement or a process.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use skep_metastore::jobs::{Cause, Job, Kind, Stage};
use skep_queue::Effort;
use tokio::time::timeout;

use crate::gateway::Gateway;
use crate::history::State;
use crate::session::now;

/// A scrape must not fail because the metastore is away.
const METASTORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an ended job is counted.
const RECENT: Duration = Duration::from_secs(15 * 60);
const JOB_KINDS: [(&str, Kind); 3] = [("load", Kind::Load), ("sync", Kind::Sync), ("refresh", Kind::Refresh)];
const JOB_STATES: [&str; 6] = ["scheduled", "waiting", "running", "finished", "failed", "cancelled"];

type Labels = Vec<(&'static str, &'static str)>;

/// The figures of one scrape.
struct Sheet(Registry);

impl Gateway {
    /// In the text form of OpenMetrics.
    pub async fn metrics(&self) -> Result<String, fmt::Error> {
        let reading =
            async { self.jobs.metastore.snapshot().await?.jobs_since(now() - RECENT.as_millis() as i64).await };
        let jobs = timeout(METASTORE_TIMEOUT, reading).await.ok().and_then(Result::ok);
        let mut sheet = Sheet(Registry::with_prefix("skep"));
        self.describe_gateway(&mut sheet);
        self.describe_statements(&mut sheet);
        self.describe_work(&mut sheet);
        self.describe_processes(&mut sheet);
        sheet.gauge("metastore_up", "Whether the metastore has answered this scrape", u8::from(jobs.is_some()).into());
        jobs.iter().for_each(|jobs| describe_jobs(jobs, &mut sheet));
        let mut text = String::new();
        encode(&mut text, &sheet.0).map(|()| text)
    }

    fn describe_gateway(&self, sheet: &mut Sheet) {
        sheet.0.register("build", "Skep's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let started = self.monitor.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        sheet.gauge("start_time_seconds", "When the gateway started, since 1970", started.as_secs_f64());
        sheet.gauge("draining", "Whether the gateway is draining", u8::from(self.drain.has_begun()).into());
        sheet.gauge("sessions", "Open sessions", self.sessions.all().len() as f64);
        sheet.gauge("engines", "Workers, Spark jobs and named engines", self.pool.members().len() as f64);
        sheet.gauge("memory_limit_bytes", "The setting queue.memory_limit", self.pool.desk.limits.memory as f64);
        let lost = ConstCounter::new(self.history.lost());
        sheet.0.register("history_lost", "Statements that the history had no room for while it was behind", lost);
    }

    fn describe_statements(&self, sheet: &mut Sheet) {
        let (counts, states) = (self.monitor.tally.lock().counts.clone(), self.active_states());
        let label = |state: State| vec![("state", state.name())];
        let ended = State::ENDED.map(|state| (label(state), counts.get(&state).copied().unwrap_or(0) as f64));
        sheet.counters("statements", "Statements that have ended", ended);
        let active = State::ACTIVE.map(|state| (label(state), states.iter().filter(|it| **it == state).count() as f64));
        sheet.gauges("active_statements", "Statements that have not ended", active);
        let latency = self.monitor.latency.clone();
        sheet.0.register("statement_latency_seconds", "The time until a statement's outcome or first rows", latency);
    }

    fn describe_work(&self, sheet: &mut Sheet) {
        let label = |is_job| vec![("work", if is_job { "job" } else { "statement" })];
        let of_statements = self.monitor.tally.lock().effort;
        let efforts = [(false, of_statements), (true, self.pool.desk.effort_of_jobs())];
        let each = |figure: fn(Effort) -> f64| efforts.map(|(is_job, effort)| (label(is_job), figure(effort)));
        sheet.counters("work_cpu_seconds", "Processor time in workers", each(|effort| effort.cpu.as_secs_f64()));
        sheet.counters("work_read_rows", "Rows that scans have given", each(|effort| effort.rows_read as f64));
        sheet.counters("work_read_bytes", "Bytes that scans have read", each(|effort| effort.bytes_read as f64));
        sheet.counters(
            "work_spilled_bytes",
            "Bytes written to spill files",
            each(|effort| effort.bytes_spilled as f64),
        );

        let sights = self.pool.desk.sights();
        let memory = [false, true].map(|is_job| {
            let own = sights.iter().filter(|sight| sight.operation.is_empty() == is_job);
            (label(is_job), own.map(|sight| sight.usage.memory).sum::<u64>() as f64)
        });
        sheet.gauges("work_memory_bytes", "Memory that operators have reserved", memory);
    }

    fn describe_processes(&self, sheet: &mut Sheet) {
        let roles = self.measure_processes();
        let each = || roles.iter().map(|(role, footprint)| (vec![("process", *role)], footprint));
        sheet.gauges("processes", "The gateway and its children", each().map(|(role, all)| (role, all.count as f64)));
        let resident = each().map(|(role, all)| (role, all.resident as f64));
        sheet.gauges("process_resident_memory_bytes", "Resident memory", resident);
        let cpu = each().map(|(role, all)| (role, all.cpu.as_secs_f64()));
        sheet.counters("process_cpu_seconds", "Processor time, with that of processes that have ended", cpu);
    }
}

fn describe_jobs(jobs: &[Job], sheet: &mut Sheet) {
    let counts = JOB_KINDS.into_iter().flat_map(|(name, kind)| {
        JOB_STATES.map(|state| {
            let count = jobs.iter().filter(|job| job.kind == kind && state_of(job) == state).count();
            (vec![("kind", name), ("state", state)], count as f64)
        })
    });
    sheet.gauges("jobs", "The deployment's jobs that are open, or have ended in the last 15 minutes", counts);
}

fn state_of(job: &Job) -> &'static str {
    match job.stage {
        Stage::Finished => "finished",
        Stage::Cancelled if job.failure.as_ref().is_some_and(|failure| failure.cause == Cause::UserCancel) => {
            "cancelled"
        }
        Stage::Cancelled => "failed",
        _ if job.holder.is_some() => "running",
        _ if job.due > now() => "scheduled",
        _ => "waiting",
    }
}

impl Sheet {
    fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    fn gauges(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}
