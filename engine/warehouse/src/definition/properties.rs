//! The properties of tables and partitions.

use std::collections::BTreeMap;

use datafusion::parquet::basic::Compression;
use skep_dialect::suggestion;
use skep_functions::Zone;

use crate::{Error, Result, refuse};

pub const BLOOM_COLUMNS: &str = "bloom_filter_columns";
pub const REPLICAS: &str = "replication_num";
pub const TIME_ZONE: &str = "time_zone";
const COMPRESSION: &str = "compression";
const IN_MEMORY: &str = "in_memory";
pub const LIVE_NUMBER: &str = "partition_live_number";

type Properties = BTreeMap<String, String>;

/// Each key, with the values that it may have. With none, `Options::read` checks it, or it is only recorded.
const KNOWN: [(&str, &[&str]); 12] = [
    (BLOOM_COLUMNS, &[]),
    ("colocate_with", &[]),
    (COMPRESSION, &["LZ4", "LZ4_FRAME", "ZSTD", "ZLIB", "SNAPPY"]),
    ("enable_persistent_index", FLAG),
    (IN_MEMORY, FLAG),
    (LIVE_NUMBER, &[]),
    ("replicated_storage", FLAG),
    (REPLICAS, &[]),
    ("storage_format", &[]),
    ("storage_medium", &[]),
    (TIME_ZONE, &[]),
    ("write_quorum", &["MAJORITY", "ONE", "ALL"]),
];
const FLAG: &[&str] = &["true", "false"];
const OF_PARTITIONS: [&str; 3] = [IN_MEMORY, REPLICAS, "storage_medium"];

/// The properties that change what Skep does.
#[derive(Debug)]
pub struct Options {
    pub compression: Compression,
    pub is_in_memory: bool,
    pub bloom_columns: Vec<String>,
    pub live_partitions: Option<usize>,
    /// In which partitions' bounds are read.
    pub zone: Zone,
}

impl Options {
    pub fn read(properties: &Properties) -> Result<Self> {
        let get = |key: &str| properties.get(key).map(String::as_str);
        let compression = match get(COMPRESSION).map(str::to_uppercase).as_deref() {
            Some("ZSTD") => Compression::ZSTD(Default::default()),
            Some("ZLIB") => Compression::GZIP(Default::default()),
            Some("SNAPPY") => Compression::SNAPPY,
            _ => Compression::LZ4_RAW,
        };
        let names =
            get(BLOOM_COLUMNS).unwrap_or_default().split(',').map(|name| name.trim().trim_matches('`').to_lowercase());
        let zone = get(TIME_ZONE).map(|name| Zone::parse(name).ok_or_else(|| invalid(TIME_ZONE, name, "a time zone")));
        Ok(Self {
            compression,
            is_in_memory: is_in_memory(properties).unwrap_or(false),
            bloom_columns: names.filter(|name| !name.is_empty()).collect(),
            live_partitions: get(LIVE_NUMBER)
                .filter(|text| *text != "-1")
                .map(|text| count(LIVE_NUMBER, text))
                .transpose()?,
            zone: zone.transpose()?.unwrap_or(Zone::Utc),
        })
    }
}

pub fn known<'a>() -> impl Iterator<Item = &'a str> {
    KNOWN.into_iter().map(|(key, _)| key)
}

pub fn is_in_memory(properties: &Properties) -> Option<bool> {
    properties.get(IN_MEMORY).map(|value| value.eq_ignore_ascii_case("true"))
}

/// The same properties with their keys in lower case, if a table can have them.
pub fn checked(properties: &Properties) -> Result<Properties> {
    let check = |(key, value): (&String, &String)| {
        let key = key.to_lowercase();
        let Some((_, allowed)) = KNOWN.iter().find(|(known, _)| *known == key) else {
            let hint = suggestion(&key, KNOWN.map(|(known, _)| known));
            return refuse(format!("Unknown property '{key}' for a warehouse table{hint}"));
        };
        if !allowed.is_empty() && !allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(value)) {
            return Err(invalid(&key, value, &allowed.join(" or ")));
        }
        if key == REPLICAS {
            count(&key, value)?;
        }
        Ok((key, value.clone()))
    };
    properties.iter().map(check).collect()
}

pub fn check_partition_properties(properties: &Properties) -> Result<Properties> {
    match properties.keys().find(|key| !OF_PARTITIONS.contains(&key.to_lowercase().as_str())) {
        Some(key) => refuse(format!("A partition cannot have the property '{key}', only {}", OF_PARTITIONS.join(", "))),
        None => checked(properties),
    }
}

pub fn flag(key: &str, value: &str) -> Result<bool> {
    value.to_lowercase().parse().map_err(|_| invalid(key, value, "true or false"))
}

fn count(key: &str, value: &str) -> Result<usize> {
    value.parse().ok().filter(|count| *count > 0).ok_or_else(|| invalid(key, value, "a number from 1"))
}

pub fn invalid(key: &str, value: &str, expected: &str) -> Error {
    Error::Refused(format!("The property {key} must be {expected}, not '{value:.100}'"))
}
