//! The command line. It is the only part of this package that names the worker crate.

mod access;
mod admin;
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
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
    /// Manage the users who log in with a password that Skep keeps. Gateways may be running or not
    #[command(subcommand)]
    User(user::Command),
    /// Manage a deployment
    #[command(subcommand)]
    Admin(admin::Command),
    /// Print every server setting with its default, as a configuration file
    Config,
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
        Command::User(command) => user::run(command),
        Command::Admin(command) => admin::run(command),
        Command::Supervise(options) => supervise::run(options),
        Command::Config => std::io::stdout().write_all(Config::sample().as_bytes()).map_err(Into::into),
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

fn start_logging(level: LevelFilter) {
    // The ZooKeeper client reports each try to connect. `discovery` reports what comes of them.
    let targets = Targets::new().with_default(level).with_target("zookeeper_client", LevelFilter::OFF);
    let output = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(output).with(targets.with_target("sqlx", level.min(LevelFilter::WARN))).init();
}

/// Each connection and each open partition takes a descriptor, and the usual soft limit is 1,024. Workers inherit this.
fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!("Cannot raise the limit on open files: {error}");
    }
}
