//! The properties that only materialized views have.

use std::collections::BTreeMap;

use skep_dialect::suggestion;
use skep_metastore::views::Source;
use skep_metastore::warehouse::{Period, Unit};

use super::properties::{self, flag, invalid};
use crate::{Result, refuse};

const AUTO_LIMIT: &str = "auto_refresh_partitions_limit";
const BATCH_SIZE: &str = "partition_refresh_number";
const CONSISTENCY: &str = "query_rewrite_consistency";
const EXCLUDED: &str = "excluded_trigger_tables";
const RESOURCE_GROUP: &str = "resource_group";
const REWRITE: &str = "enable_query_rewrite";
const STALENESS: &str = "mv_rewrite_staleness_second";
const TTL: &str = "partition_ttl";
const TTL_NUMBER: &str = "partition_ttl_number";
const OWN: [&str; 9] =
    [AUTO_LIMIT, BATCH_SIZE, CONSISTENCY, EXCLUDED, RESOURCE_GROUP, REWRITE, STALENESS, TTL, TTL_NUMBER];
const SESSION: &str = "session.";

type Properties = BTreeMap<String, String>;

/// A limit is `None` for -1.
#[derive(Debug, Clone)]
pub struct ViewOptions {
    /// How many partitions one transaction of a refresh replaces.
    pub batch_size: Option<usize>,
    /// How many of the latest partitions a refresh looks at, unless a statement has asked for it.
    pub auto_limit: Option<usize>,
    pub ttl: Option<Period>,
    pub ttl_number: Option<usize>,
    /// As `table` or `database.table`.
    pub excluded: Vec<String>,
    pub is_for_rewriting: bool,
    pub consistency: Consistency,
    pub staleness_millis: i64,
    /// Those of the session in which it is refreshed.
    pub settings: Properties,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    Checked,
    Loose,
    Disable,
}

impl ViewOptions {
    /// Takes a view's own properties out of a statement's, and leaves those that any warehouse table may have.
    pub fn take(all: &mut Properties) -> Result<Properties> {
        let mut own = Properties::new();
        for (key, value) in std::mem::take(all) {
            let lower = key.to_lowercase();
            if lower.starts_with(SESSION) && key.is_char_boundary(SESSION.len()) {
                own.insert(format!("{SESSION}{}", &key[SESSION.len()..]), value);
            } else if OWN.contains(&lower.as_str()) {
                own.insert(lower, value);
            } else if properties::known().any(|known| known == lower) && lower != properties::LIVE_NUMBER {
                all.insert(key, value);
            } else {
                let hint = suggestion(&lower, OWN.into_iter().chain(properties::known()).filter(|key| *key != lower));
                return refuse(format!("Unknown property '{key:.100}' for a materialized view{hint}"));
            }
        }
        Ok(own)
    }

    pub fn read(properties: &Properties) -> Result<Self> {
        let get = |key: &str| properties.get(key).map(|value| value.trim());
        let limit = |key: &str, default| match get(key) {
            None => Ok(default),
            Some("-1") => Ok(None),
            Some(text) => match text.parse() {
                Ok(count @ 1..) => Ok(Some(count)),
                _ => Err(invalid(key, text, "a number from 1, or -1 for all")),
            },
        };
        let consistency = match get(CONSISTENCY).map(str::to_lowercase).as_deref() {
            None | Some("checked") => Consistency::Checked,
            Some("loose") => Consistency::Loose,
            Some("disable") => Consistency::Disable,
            Some(other) => return Err(invalid(CONSISTENCY, other, "checked, loose or disable")),
        };
        let staleness = get(STALENESS).unwrap_or("0");
        let staleness: u32 = staleness.parse().map_err(|_| invalid(STALENESS, staleness, "a number of seconds"))?;
        let excluded = get(EXCLUDED).unwrap_or_default().split(',').map(|name| name.trim().replace('`', ""));
        let setting = |(key, value): (&String, &String)| Some((key.strip_prefix(SESSION)?.to_owned(), value.clone()));
        let rewrite = get(REWRITE).filter(|text| !text.eq_ignore_ascii_case("default"));
        Ok(Self {
            batch_size: limit(BATCH_SIZE, Some(1))?,
            auto_limit: limit(AUTO_LIMIT, None)?,
            ttl: get(TTL).filter(|text| !text.is_empty()).map(period).transpose()?,
            ttl_number: limit(TTL_NUMBER, None)?,
            excluded: excluded.filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect(),
            is_for_rewriting: rewrite.map_or(Ok(true), |text| flag(REWRITE, text))?,
            consistency,
            staleness_millis: i64::from(staleness) * 1000,
            settings: properties.iter().filter_map(setting).collect(),
        })
    }

    /// Whether a commit to it starts no refresh.
    pub fn excludes(&self, source: &Source) -> bool {
        self.excluded.iter().any(|name| is_name_of(name, source))
    }

    /// Fails for those that say nothing about a view with these sources and such partitions.
    pub fn check(&self, sources: &[Source], is_partitioned: bool, is_dated: bool) -> Result<()> {
        let is_table = |name: &str| sources.iter().any(|source| source.query.is_none() && is_name_of(name, source));
        if let Some(name) = self.excluded.iter().find(|name| !is_table(name)) {
            return refuse(format!("{EXCLUDED} names {name:.100}, which is not one of the view's base tables"));
        }
        if self.ttl.is_some() && !is_dated {
            return refuse(format!("{TTL} needs a view that is partitioned by a date or a time, or with str2date"));
        }
        let limits = [(TTL_NUMBER, self.ttl_number), (AUTO_LIMIT, self.auto_limit)];
        match limits.iter().find(|(_, limit)| limit.is_some() && !is_partitioned) {
            Some((key, _)) => refuse(format!("{key} needs a view with PARTITION BY")),
            None => Ok(()),
        }
    }
}

fn is_name_of(name: &str, source: &Source) -> bool {
    name == source.table || name == source.name().to_string()
}

/// Such as `2 MONTH`.
fn period(text: &str) -> Result<Period> {
    let read = || {
        let (count, unit) = text.split_once(' ')?;
        let word = unit.trim().to_lowercase();
        let (_, unit) = Unit::ALL.into_iter().find(|(name, _)| *name == word.strip_suffix('s').unwrap_or(&word))?;
        Some(Period { count: count.parse().ok().filter(|count| (1..=100_000).contains(count))?, unit })
    };
    read().ok_or_else(|| invalid(TTL, text, "a number and HOUR, DAY, WEEK, MONTH or YEAR"))
}
