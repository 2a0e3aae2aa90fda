//! The settings that have a default or a second name. The gateway and its workers must read them alike.

use std::collections::BTreeMap;

/// The setting that holds a session's time zone.
pub const TIME_ZONE: &str = "spark.sql.session.timeZone";

pub const SUBSTITUTE: &str = "hive.variable.substitute";

/// Hive's name for [`TIME_ZONE`].
pub const HIVE_TIME_ZONE: &str = "hive.local.time.zone";

/// Where queries run: `local`, `cluster` or `auto`.
pub const EXECUTION: &str = "skep.execution";

/// The group in which a session's statements run. If it is empty, the classifiers choose.
pub const RESOURCE_GROUP: &str = "resource_group";

/// With it, GetFunctions gives each function's usage as its SPECIFIC_NAME.
pub const FUNCTION_USAGE: &str = "skep.functions.usage";

pub const DYNAMIC_OVERWRITE: &str = "dynamic_overwrite";
pub const INSERT_STRICT: &str = "enable_insert_strict";
pub const VIEW_REWRITE: &str = "enable_materialized_view_rewrite";

/// StarRocks's settings that are true or false. Their names may be in any case.
pub const FLAGS: [&str; 3] = [DYNAMIC_OVERWRITE, INSERT_STRICT, VIEW_REWRITE];

const DEFAULTS: [(&str, &str); 10] = [
    (DYNAMIC_OVERWRITE, "false"),
    (INSERT_STRICT, "true"),
    (VIEW_REWRITE, "true"),
    ("hive.execution.engine", "skep"),
    ("hive.server2.in.place.progress", "true"),
    (SUBSTITUTE, "true"),
    (RESOURCE_GROUP, ""),
    ("skep.engine", "native"),
    (EXECUTION, "auto"),
    (TIME_ZONE, "UTC"),
];

/// Settings that would change answers, with the value that Skep follows.
pub const FIXED: [(&str, &str); 8] = [
    ("spark.sql.ansi.enabled", "false"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.groupByOrdinal", "true"),
    ("spark.sql.legacy.sizeOfNull", "true"),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.orderByOrdinal", "true"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
];

/// The session's own value, or else the default.
pub fn value_of<'a>(settings: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    let key = canonical(key);
    settings.get(key).map(String::as_str).or_else(|| defaults().find(|(name, _)| *name == key).map(|(_, value)| value))
}

pub fn defaults<'a>() -> impl Iterator<Item = (&'a str, &'a str)> {
    DEFAULTS.into_iter().chain(FIXED)
}

pub fn canonical(key: &str) -> &str {
    match key.strip_prefix("hiveconf:").unwrap_or(key) {
        HIVE_TIME_ZONE => TIME_ZONE,
        other => {
            FLAGS.into_iter().chain([RESOURCE_GROUP]).find(|name| name.eq_ignore_ascii_case(other)).unwrap_or(other)
        }
    }
}
