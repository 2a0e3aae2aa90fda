//! Skep: a HiveServer2-compatible SQL gateway with its own engine. `docs/architecture.md` is the map.

mod audit;
mod auth;
mod cli;
mod command;
mod config;
mod console;
mod discovery;
mod drain;
mod error;
mod foreign;
mod gateway;
mod history;
mod inspect;
mod jobs;
mod monitor;
mod operation;
mod pool;
mod rest;
mod rows;
mod secrets;
mod service;
mod session;
mod target;
mod transport;

#[global_allocator]
static ALLOCATOR: skep_heap::Allocator = skep_heap::Allocator;

fn main() -> std::process::ExitCode {
    skep_heap::keep_to_small_pages();
    cli::run()
}
