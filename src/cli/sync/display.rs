//! How far a sync has come: a bar on a terminal, and for a scheduler's log a line at each new state.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::rest::Status;

const TEMPLATE: &str = "{prefix:7} [{bar:30}] {pos:>3}% {msg} {elapsed}";
const TICK: Duration = Duration::from_millis(500);

pub struct Display {
    bar: ProgressBar,
    state: String,
}

impl Display {
    pub fn new(Status { id, source, target, .. }: &Status) -> Self {
        eprintln!("Sync {id}: {source} into {target}");
        let style = ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(100).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(TICK);
        Self { bar, state: String::new() }
    }

    pub fn show(&mut self, Status { state, progress, rows, .. }: &Status) {
        if self.bar.is_hidden() && *state != self.state {
            eprintln!("{state}");
        }
        self.state.clone_from(state);
        self.bar.set_prefix(state.clone());
        self.bar.set_message(format!("{} rows", rows.loaded));
        self.bar.set_position((*progress).into());
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| eprintln!("{line}"));
    }
}
