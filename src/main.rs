//! Skep: a HiveServer2-compatible SQL gateway with its own engine. `docs/architecture.md` is the map.

mod audit;
mod auth;
mod cli;
mod command;
mod config;
mod discovery;
mod drain;
mod error;
mod foreign;
mod gateway;
mod inspect;
mod jobs;
mod operation;
mod pool;
mod rest;
mod secrets;
mod service;
mod session;
mod target;
mod transport;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
