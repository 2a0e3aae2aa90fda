//! `skep completions`

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, Result};

pub fn run(shell: Shell) -> Result<()> {
    let all = Command::command();
    // The generator would also offer the hidden commands.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("skep").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    // It panics if a write fails, so it is not given standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, all.get_name(), &mut script);
    Ok(io::stdout().write_all(&script)?)
}
