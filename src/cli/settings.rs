//! The flags by which a command is given a deployment's settings.

use std::path::PathBuf;

use crate::config::{Config, Error};

#[derive(clap::Args)]
pub struct Settings {
    /// A TOML file of settings; `skep config` prints them all
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the catalog and managed tables are kept [default: skep-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Change one setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

fn key_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

impl Settings {
    /// `flags` are the command's own, each with its key. They win over `--set`.
    pub fn load(self, flags: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Result<Config, Error> {
        let flags = flags.into_iter().chain([("server.data_dir", self.data_dir)]);
        let flags = flags.filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Config::load(self.config.as_deref(), self.set.into_iter().chain(flags))
    }
}

/// Opening a metastore makes one, which a mistyped folder should not.
pub fn require_catalog(config: &Config) -> Result<(), String> {
    if config.metastore_url.is_some() || config.data_dir.join("catalog.db").is_file() {
        return Ok(());
    }
    Err(format!("there is no catalog in {}; name the data folder with --data-dir", config.data_dir.display()))
}
