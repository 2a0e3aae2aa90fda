//! `skep sync`: submits a sync, and follows it to its end. Its result goes to standard output, and all else to standard
//! error.

mod display;
mod follow;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};
use skep_metastore::syncs::Request;

use super::access::Access;

const AFTER_HELP: &str = "\
With no password, a bearer token in the variable SKEP_TOKEN is used.

Exit codes:
  0    the sync finished
  1    it failed or was cancelled, and the target keeps its old rows
  2    the request was refused, and nothing was started
  3    no gateway could be reached, so the sync may or may not have finished
  130  Ctrl-C or SIGTERM cancelled it";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// The Hive table: [CATALOG.]DATABASE.TABLE
    #[arg(required_unless_present = "file")]
    source: Option<String>,
    /// The warehouse table: DATABASE.TABLE
    #[arg(required_unless_present = "file")]
    target: Option<String>,
    /// Copy this partition, or all under it: ds=2025-03-14/region=PT; may be repeated [default: all]
    #[arg(short, long = "partition", value_name = "NAME")]
    partitions: Vec<String>,
    /// Fill a column of the target from a source column of another name; may be repeated
    #[arg(short, long = "column", value_name = "TARGET=SOURCE", value_parser = pair)]
    columns: Vec<(String, String)>,
    /// Give a column of the target this value wherever the source has none; may be repeated
    #[arg(short, long = "default", value_name = "COLUMN=VALUE", value_parser = pair)]
    defaults: Vec<(String, String)>,
    /// Create the target if it does not exist
    #[arg(long)]
    create: bool,
    /// Replace the target's partitions even if they hold rows of Hive partitions that are not copied
    #[arg(long)]
    overwrite_other_rows: bool,
    /// A label, which only one job in the target's database can use with success
    #[arg(long)]
    label: Option<String>,
    /// A property of the load, such as timeout=3600 or max_filter_ratio=0.01; may be repeated
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = pair)]
    properties: Vec<(String, String)>,
    /// Read the whole request from a JSON file, as POST /api/v1/syncs takes it
    #[arg(short, long, conflicts_with_all = [
        "source", "target", "partitions", "columns", "defaults", "create", "overwrite_other_rows", "label", "properties"
    ])]
    file: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
    /// How long to keep trying while no gateway answers, or its queue is full
    #[arg(long, value_name = "TIME", default_value = "2m")]
    retry_for: humantime::Duration,
}

/// Why the command did not succeed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Ended(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Interrupted(String),
}

pub fn run(options: Options) -> ExitCode {
    let outcome = request(&options).map_err(Failure::Refused).and_then(|request| {
        let (target, user) = options.access.resolve().map_err(Failure::Refused)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let following = follow::run(target, user, *options.retry_for, request);
        runtime.map_err(|error| Failure::Refused(error.to_string()))?.block_on(following)
    });
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("Error: {failure}");
    ExitCode::from(match failure {
        Failure::Ended(_) => 1,
        Failure::Refused(_) => 2,
        Failure::Unknown(_) => 3,
        Failure::Interrupted(_) => 130,
    })
}

fn request(options: &Options) -> Result<Request, String> {
    let Some(path) = &options.file else { return crate::rest::parse(of_arguments(options)?.to_string().as_bytes()) };
    let text = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    crate::rest::parse(&text).map_err(|error| format!("in {}: {error}", path.display()))
}

fn of_arguments(options: &Options) -> Result<Value, String> {
    let object = |pairs: &[(String, String)]| {
        let mut object = Map::new();
        match pairs.iter().find(|(key, value)| object.insert(key.clone(), value.as_str().into()).is_some()) {
            Some((key, _)) => Err(format!("'{key}' is given twice")),
            None => Ok(object),
        }
    };
    Ok(json!({
        "source": options.source,
        "target": options.target,
        "partitions": Some(&options.partitions).filter(|all| !all.is_empty()),
        "columns": object(&options.columns)?,
        "defaults": object(&options.defaults)?,
        "create": options.create,
        "overwrite_other_rows": options.overwrite_other_rows,
        "label": options.label,
        "properties": object(&options.properties)?,
    }))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("there is no '='")
}
