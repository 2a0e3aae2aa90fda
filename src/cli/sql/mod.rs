//! `skep sql`, a small client. Rows go to standard output, and all else to standard error.

mod connection;
mod output;
mod pages;
mod script;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::runtime::Runtime;

use self::connection::Connection;
use self::output::{Format, Printer};
use super::Result;
use super::access::Access;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    access: Access,
    /// Run these statements and exit; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// Run the statements in this UTF-8 file and exit
    #[arg(short, long, conflicts_with = "execute")]
    file: Option<PathBuf>,
    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

pub fn run(options: Options) -> Result<()> {
    let scripts = match options.file {
        Some(path) => {
            vec![std::fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?]
        }
        None if options.execute.is_empty() && !io::stdin().is_terminal() => vec![io::read_to_string(io::stdin())?],
        None => options.execute,
    };
    let (target, user) = options.access.resolve()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connection = runtime.block_on(Connection::open(target, &user))?;
    let mut shell = Shell { runtime, connection, format: options.format };

    let outcome = if scripts.is_empty() {
        shell.converse()
    } else {
        scripts.iter().try_for_each(|script| shell.run_script(script))
    };
    shell.runtime.block_on(shell.connection.close());
    // A reader such as `head` has had all that it wants.
    let is_broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    outcome.or_else(|error| if error.downcast_ref().is_some_and(is_broken_pipe) { Ok(()) } else { Err(error) })
}

struct Shell {
    runtime: Runtime,
    connection: Connection,
    format: Format,
}

impl Shell {
    /// Stops at the first statement that fails.
    fn run_script(&mut self, text: &str) -> Result<()> {
        // The splitter counts lines, and ends comments, at line feeds.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let script = script::split(&text);
        if let Some(line) = script.unclosed_line {
            return Err(format!("the quote or comment that opens on line {line} is never closed").into());
        }
        script.statements.into_iter().chain(script.unfinished).try_for_each(|statement| self.run_statement(statement))
    }

    fn run_statement(&mut self, sql: &str) -> Result<()> {
        let started = Instant::now();
        let mut printer = Printer::new(self.format, io::BufWriter::new(io::stdout().lock()));
        let rows = self.runtime.block_on(self.connection.run(sql, &mut printer))?;
        if io::stderr().is_terminal() {
            let count = rows.map_or("OK".into(), |rows| format!("{rows} row{}", if rows == 1 { "" } else { "s" }));
            eprintln!("{count} ({:.3} s)", started.elapsed().as_secs_f64());
        }
        Ok(())
    }

    fn converse(&mut self) -> Result<()> {
        eprintln!("End each statement with a semicolon. Ctrl-C cancels, and Ctrl-D or quit leaves.");
        // Its history is never written to a file, since a statement may hold a password.
        let mut editor = DefaultEditor::new()?;
        let mut text = String::new();
        loop {
            match editor.readline(if text.is_empty() { "skep> " } else { "  ..> " }) {
                Ok(line)
                    if text.is_empty()
                        && ["quit", "exit", "!quit", "!q"].contains(&line.trim().trim_end_matches(';')) =>
                {
                    return Ok(());
                }
                Ok(line) => text.extend([line.as_str(), "\n"]),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
            if script::split(&text).unfinished.is_none() {
                editor.add_history_entry(text.trim())?;
                if let Err(error) = self.run_script(&std::mem::take(&mut text)) {
                    eprintln!("Error: {error}");
                }
            }
        }
    }
}
