//! The command line. It is the only part of this package that names the worker crate.

mod access;
mod admin;
#[cfg(feature = "engine")]
mod cluster;
mod completions;
mod logging;
mod serve;
mod settings;
mod sql;
mod supervise;
mod sync;
mod user;
#[cfg(feature = "engine")]
mod workers;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::logging::start_logging;
use crate::config::Config;

/// Whatever went wrong is only printed.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A HiveServer2-compatible SQL gateway with its own engine
#[derive(Parser)]
#[command(name = "skep", version)]
enum Command {
    /// Run the gateway and its workers
    Serve(serve::Options),
    /// Run SQL on a gateway
    Sql(sql::Options),
    /// Copy partitions of a Hive table into a warehouse table
    Sync(sync::Options),
    /// Run a job worker, for loads, syncs and refreshes, with the settings of a deployment
    #[cfg(feature = "engine")]
    Builder(workers::BuilderOptions),
    /// Run a cluster's scheduler, for the queries and loads that need more than one host
    #[cfg(feature = "engine")]
    Scheduler(cluster::SchedulerOptions),
    /// Run tasks for a cluster's scheduler
    #[cfg(feature = "engine")]
    Executor(cluster::ExecutorOptions),
    /// Manage the users who log in with a password that Skep keeps. Gateways may be running or not
    #[command(subcommand)]
    User(user::Command),
    /// Manage a deployment
    #[command(subcommand)]
    Admin(admin::Command),
    /// Print every server setting with its default, as a configuration file
    Config,
    /// Print the script with which a shell completes Skep's commands and options
    Completions { shell: clap_complete::Shell },
    /// A worker process. Only a gateway starts one
    #[cfg(feature = "engine")]
    #[command(hide = true)]
    Worker,
    /// Runs a program for as long as standard input is open. Only a gateway starts one
    #[command(hide = true)]
    Supervise(supervise::Options),
}

pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(options) => serve::run(options),
        Command::Sql(options) => sql::run(options),
        Command::Sync(options) => return sync::run(options),
        #[cfg(feature = "engine")]
        Command::Builder(options) => workers::builder(options),
        #[cfg(feature = "engine")]
        Command::Scheduler(options) => cluster::scheduler(options),
        #[cfg(feature = "engine")]
        Command::Executor(options) => cluster::executor(options),
        Command::User(command) => user::run(command),
        Command::Admin(command) => admin::run(command),
        Command::Supervise(options) => supervise::run(options),
        Command::Config => std::io::stdout().write_all(Config::sample().as_bytes()).map_err(Into::into),
        Command::Completions { shell } => completions::run(shell),
        // The gateway reads one line from a worker, and reports it.
        #[cfg(feature = "engine")]
        Command::Worker => workers::worker().inspect_err(|error| println!("{error}")),
    };
    if let Err(error) = outcome {
        eprintln!("Error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Each connection and each open partition takes a descriptor, and the usual soft limit is 1,024. Workers inherit this.
fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!("Cannot raise the limit on open files: {error}");
    }
}
