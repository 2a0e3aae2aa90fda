//! `skep scheduler` and `skep executor`

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skep_metastore::{Scratch, create_private_folder};
use skep_worker::{ExecutorSettings, Stop};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::settings::Settings;
use super::{Result, allow_many_files, serve, start_logging};
use crate::config::SchedulerAddress;

#[derive(clap::Args)]
pub struct SchedulerOptions {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port to listen on, or 0 for any free one
    #[arg(long, value_name = "N", default_value_t = 50050)]
    port: u16,
    /// The form of the log: text or json [default: server.log_format]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct ExecutorOptions {
    /// The scheduler to work for. It need not be running yet
    #[arg(long, value_name = "HOST:PORT")]
    scheduler: SchedulerAddress,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port to listen on, or 0 for any free one
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,
    /// The name by which the scheduler, executors and workers reach it [default: its address]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// How many tasks run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU16>,
    /// The memory of all its tasks together [default: worker.memory_limit]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<String>,
    /// Where to keep the outputs of stages. Executors may share it [default: in the folder for temporary files]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// The form of the log: text or json [default: server.log_format]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn scheduler(options: SchedulerOptions) -> Result<()> {
    let config = options.settings.load([("server.log_format", options.log_format)])?;
    start_logging(config.log_level, config.log_format, "scheduler");
    allow_many_files();
    Runtime::new()?.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = listen("scheduler", SocketAddr::new(options.bind, options.port))?;
        tokio::select! {
            outcome = skep_worker::schedule(listener) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}

pub fn executor(options: ExecutorOptions) -> Result<()> {
    let flags = [("worker.memory_limit", options.memory_limit), ("server.log_format", options.log_format)];
    let config = options.settings.load(flags)?;
    start_logging(config.log_level, config.log_format, "executor");
    allow_many_files();
    let (work_dir, scratch) = claim_folder(options.work_dir)?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let settings = ExecutorSettings {
        scheduler: options.scheduler.0,
        host: options.advertise,
        slots: options.slots.map_or_else(cores, |slots| slots.get().into()),
        memory_limit: skep_queue::worker_memory_limit(config.memory_limit.0.map(|limit| limit.as_u64())) as usize,
        folder: work_dir.join(&scratch.folder),
        spill: config.spill.for_worker(),
    };
    let runtime = Runtime::new()?;
    let outcome = runtime.block_on(async {
        let stop = stop_on_signals()?;
        skep_worker::execute(listen("executor", SocketAddr::new(options.bind, options.port))?, settings, stop).await
    });
    runtime.shutdown_background();
    drop(scratch);
    sweep(&work_dir);
    outcome
}

fn stop_on_signals() -> io::Result<Stop> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = Stop::default();
    let Stop { drain, now } = stop.clone();
    tokio::spawn(async move {
        let second_terminate = async {
            terminate.recv().await;
            tracing::info!("Draining: it ends once no job needs it, or at a second SIGTERM");
            drain.cancel();
            terminate.recv().await;
        };
        tokio::select! {
            () = second_terminate => {}
            _ = interrupt.recv() => {}
        }
        now.cancel();
    });
    Ok(stop)
}

fn listen(role: &str, address: SocketAddr) -> Result<TcpListener> {
    let listener = serve::listen(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        tracing::warn!(
            "The {role} trusts its network: anyone who can reach {address} can read and write all that the executors can, \
             and nothing is encrypted"
        );
    }
    // A closed standard output is no reason not to serve.
    let _ = writeln!(io::stdout(), "The {role} is listening on {address}");
    Ok(listener)
}

/// A private folder, beside those of the host's other executors. Those of dead ones are removed.
fn claim_folder(given: Option<PathBuf>) -> Result<(PathBuf, Scratch)> {
    let account = rustix::process::geteuid().as_raw();
    // Its own level, so that it never sweeps a data folder's scratch.
    let folder = given.unwrap_or_else(std::env::temp_dir).join(format!("skep-executors-{account}"));
    let claim = || -> Result<Scratch> {
        create_private_folder(&folder)?;
        if folder.symlink_metadata()?.uid() != account {
            return Err("another account owns it".into());
        }
        Ok(Scratch::claim(&folder, &uuid::Uuid::new_v4().to_string())?)
    };
    let scratch = claim()
        .map_err(|error| format!("cannot work in {}: {error}; choose another with --work-dir", folder.display()))?;
    sweep(&folder);
    Ok((folder, scratch))
}

fn sweep(folder: &Path) {
    if let Err(error) = Scratch::sweep(folder) {
        tracing::warn!("Cannot remove the files of executors that have ended, in {}: {error}", folder.display());
    }
}
