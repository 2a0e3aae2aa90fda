//! `skep worker` and `skep builder`

use std::io;

use skep_idl::link::Setup;

use super::settings::{Settings, require_catalog};
use super::{Result, allow_many_files, start_logging};

#[derive(clap::Args)]
pub struct BuilderOptions {
    #[command(flatten)]
    settings: Settings,
    /// Take the settings from the gateway that has started this process
    #[arg(long, hide = true)]
    child: bool,
}

pub fn worker() -> Result<()> {
    skep_worker::serve(follow_gateway("worker")?)
}

pub fn builder(options: BuilderOptions) -> Result<()> {
    if options.child {
        return skep_worker::build(follow_gateway("job_worker")?);
    }
    let config = options.settings.load([])?;
    require_catalog(&config)?;
    start_logging(config.log_level, config.log_format, "job_worker");
    allow_many_files();
    skep_metastore::create_private_folder(&config.data_dir)?;
    skep_worker::build(crate::pool::setup(&config, None, None))
}

/// Reads the settings from standard input, and ends the process when that closes, as it does when the gateway dies.
fn follow_gateway(process: &'static str) -> Result<Setup> {
    let reading = async { skep_idl::read_frame(&mut tokio::io::stdin(), 1 << 20).await };
    let frame = tokio::runtime::Builder::new_current_thread().build()?.block_on(reading)?;
    let setup: Setup = skep_idl::decode(&frame)?;
    start_logging(setup.log_level.parse()?, setup.log_format.parse()?, process);
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        // Nothing needs an orderly end: a worker may be killed at any instant.
        std::process::exit(0);
    });
    Ok(setup)
}
