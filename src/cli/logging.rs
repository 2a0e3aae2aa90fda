//! The server's log, on standard error, which a gateway shares with its workers.

use std::fmt;
use std::time::SystemTime;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormattedFields, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::config::LogFormat;

/// `process` says in each line of JSON what this process is.
pub fn start_logging(level: LevelFilter, format: LogFormat, process: &'static str) {
    // No other library is heard: DataFusion prints plans with their secrets, and the ZooKeeper client each try to connect.
    let targets = Targets::new().with_targets([
        ("skep", level),
        ("object_store", level),
        ("sqlx", level.min(LevelFilter::WARN)),
        // It warns of much that is routine, such as a new executor.
        ("ballista", level.min(LevelFilter::ERROR)),
    ]);
    let output = layer().with_writer(std::io::stderr);
    let output = match format {
        LogFormat::Text => output.with_target(false).boxed(),
        LogFormat::Json => output.fmt_fields(JsonFields::new()).event_format(FlatJson { process }).boxed(),
    };
    tracing_subscriber::registry().with(output).with(targets).init();
}

/// The library's own form nests a span's fields, and a query's id would then be under two different keys.
struct FlatJson {
    process: &'static str,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(&self, context: &FmtContext<S, JsonFields>, mut writer: Writer, event: &Event) -> fmt::Result {
        let mut line = Line::default();
        line.put("time", humantime::format_rfc3339_micros(SystemTime::now()).to_string());
        line.put("level", event.metadata().level().as_str());
        line.put("process", self.process);
        line.put("process_id", std::process::id());
        for span in context.event_scope().into_iter().flatten() {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                line.0.extend(serde_json::from_str::<Map<_, _>>(&fields.fields).unwrap_or_default());
            }
        }
        event.record(&mut line);
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

#[derive(Default)]
struct Line(Map<String, Value>);

impl Line {
    fn put(&mut self, key: &str, value: impl Into<Value>) {
        // Such a field says where in a library's source the line was made.
        if !key.starts_with("log.") {
            self.0.insert(key.to_owned(), value.into());
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.put(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field.name(), value);
    }
}
