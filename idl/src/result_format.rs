//! Kyuubi's Arrow format for results: how a client asks for it, and how a server says that it follows.
//!
//! `None` stands for Thrift's own rows and columns.

use std::collections::BTreeMap;

use crate::VARIABLE_PREFIX;
use crate::link::ArrowFormat;
use crate::tcli::TStatus;

/// The setting that is `thrift` or `arrow`.
pub const FORMAT: &str = "kyuubi.operation.result.format";
pub const TIMESTAMP_AS_STRING: &str = "kyuubi.operation.result.arrow.timestampAsString";
pub const KEYS: [&str; 2] = [FORMAT, TIMESTAMP_AS_STRING];

/// In Skep's reply to OpenSession. Hive may refuse a statement that has a setting unknown to it, so `skep sql` asks for
/// a format only where it finds this.
pub const OFFER: (&str, &str) = ("skep.result.formats", "thrift,arrow");

/// The qualifier that names the zone in which a TIMESTAMP column is to be shown.
pub const ZONE_QUALIFIER: &str = "session.timeZone";

const FORMAT_HINT: &str = "__kyuubi_operation_result_format__";
const TIMESTAMP_HINT: &str = "__kyuubi_operation_result_arrow_timestampAsString__";

/// A statement's own choice wins over its session's, and is taken out of `overlay`, since it is no concern of an engine.
pub fn take_choice(
    overlay: &mut BTreeMap<String, String>,
    session: &BTreeMap<String, String>,
) -> Result<Option<ArrowFormat>, String> {
    let [is_arrow, timestamp_as_string] = KEYS.map(|key| {
        // Kyuubi also takes its settings from after the `#` of a URL, where they are variables.
        let kept = || session.get(key).or_else(|| session.get(&format!("{VARIABLE_PREFIX}{key}"))).cloned();
        overlay.remove(key).or_else(kept).map_or(Ok(false), |value| is_on(key, &value))
    });
    Ok(is_arrow?.then_some(ArrowFormat::new(timestamp_as_string?)))
}

/// Reads the value of one of the [`KEYS`].
pub fn is_on(key: &str, value: &str) -> Result<bool, String> {
    let (on, off) = if key == FORMAT { ("arrow", "thrift") } else { ("true", "false") };
    match value.trim_matches(['\'', '"']).to_lowercase() {
        word if word == on || word == off => Ok(word == on),
        _ => Err(format!("{key} must be {on} or {off}, not '{value:.100}'")),
    }
}

/// The status of a reply to GetResultSetMetadata. It names Thrift too, since Kyuubi's driver remembers the last format.
pub fn announce(format: Option<&ArrowFormat>) -> TStatus {
    let hints = vec![
        format!("{FORMAT_HINT}={}", if format.is_some() { "arrow" } else { "thrift" }),
        format!("{TIMESTAMP_HINT}={}", format.is_some_and(|format| format.timestamp_as_string)),
    ];
    TStatus { info_messages: Some(hints), ..TStatus::success() }
}

pub fn announced(status: &TStatus) -> Option<ArrowFormat> {
    let says = |hint| status.info_messages.iter().flatten().any(|line| line.split_once('=') == Some(hint));
    says((FORMAT_HINT, "arrow")).then(|| ArrowFormat::new(says((TIMESTAMP_HINT, "true"))))
}
