//! The properties and the report that loads and syncs have in common.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Job, Priority};

const TIMEOUTS: RangeInclusive<i64> = 1..=259_200;
const KEYS: &str = "timeout, max_filter_ratio, strict_mode, timezone, priority, spark_load_submit_timeout, \
                    log_rejected_record_num, load_mem_limit, partial_update and merge_condition";

#[derive(Debug, Clone)]
pub struct LoadOptions {
    pub resource: Option<String>,
    /// In seconds.
    pub timeout: i64,
    pub submit_timeout: Option<i64>,
    pub max_filter_ratio: f64,
    pub is_strict: bool,
    pub zone: Option<String>,
    pub priority: Priority,
    /// How many rejected rows are kept as they were read.
    pub kept_records: u64,
    pub memory_limit: u64,
    pub is_partial: bool,
    pub merge_condition: Option<String>,
}

impl LoadOptions {
    /// The error names the property.
    pub fn read(properties: &BTreeMap<String, String>, resource: Option<&str>) -> Result<Self, String> {
        let mut options = Self {
            resource: resource.map(str::to_owned),
            timeout: if resource.is_some() { 86_400 } else { 14_400 },
            submit_timeout: resource.map(|_| 300),
            max_filter_ratio: 0.0,
            is_strict: false,
            zone: None,
            priority: Priority::Normal,
            kept_records: 0,
            memory_limit: 2 << 30,
            is_partial: false,
            merge_condition: None,
        };
        for (key, value) in properties {
            let wrong = |expected: &str| format!("The property {key} must be {expected}, not '{value:.100}'");
            let seconds = || within(value, TIMEOUTS).ok_or_else(|| wrong("a number of seconds from 1 to 259200"));
            let flag = || value.to_lowercase().parse::<bool>().map_err(|_| wrong("true or false"));
            match key.to_lowercase().as_str() {
                "timeout" => options.timeout = seconds()?,
                "spark_load_submit_timeout" => options.submit_timeout = Some(seconds()?),
                "max_filter_ratio" => {
                    options.max_filter_ratio = within(value, 0.0..=1.0).ok_or_else(|| wrong("from 0 to 1"))?;
                }
                "strict_mode" => options.is_strict = flag()?,
                "timezone" => options.zone = Some(value.clone()),
                "priority" => {
                    let found = Priority::ALL.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
                    options.priority = found.ok_or_else(|| wrong("LOWEST, LOW, NORMAL, HIGH or HIGHEST"))?.1;
                }
                "log_rejected_record_num" => {
                    let count = within(value, -1..=i64::MAX).ok_or_else(|| wrong("a number of rows, or -1 for all"))?;
                    options.kept_records = count.try_into().unwrap_or(u64::MAX);
                }
                "load_mem_limit" => {
                    options.memory_limit =
                        within(value, 1 << 20..=u64::MAX).ok_or_else(|| wrong("a number of bytes, 1048576 or more"))?;
                }
                "partial_update" => options.is_partial = flag()?,
                "merge_condition" => options.merge_condition = Some(value.to_lowercase()),
                _ => return Err(format!("A load has no property '{key:.100}'. It takes {KEYS}")),
            }
        }
        Ok(options)
    }

    /// Gives a new job its priority, its times and its first report.
    pub fn schedule(&self, job: &mut Job) {
        job.priority = self.priority;
        job.deadline = Some(job.created + self.timeout * 1000);
        job.start_by = self.submit_timeout.map(|seconds| job.created + seconds * 1000);
        job.report = self.first_report().to_json();
    }

    pub fn first_report(&self) -> LoadReport {
        LoadReport { resource: self.resource.clone(), max_filter_ratio: self.max_filter_ratio, ..LoadReport::default() }
    }
}

fn within<T: FromStr + PartialOrd>(text: &str, range: RangeInclusive<T>) -> Option<T> {
    text.trim().parse().ok().filter(|value| range.contains(value))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadReport {
    pub resource: Option<String>,
    pub max_filter_ratio: f64,
    /// How much of the sources has been read.
    pub percent: u8,
    /// Rows that WHERE has dropped.
    pub unselected: u64,
    pub rejected: u64,
    pub loaded: u64,
    /// Values that could not be converted, and were loaded as NULL.
    pub nulled: u64,
    pub files: u64,
    pub file_size: u64,
    /// The streams that have run side by side.
    pub tasks: u64,
    pub warnings: Vec<String>,
    /// Where each source's ETL ran.
    pub sites: Vec<String>,
}

impl LoadReport {
    pub fn of(job: &Job) -> Self {
        Self::deserialize(&job.report).unwrap_or_default()
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    pub fn scanned(&self) -> u64 {
        self.unselected + self.rejected + self.loaded
    }
}
