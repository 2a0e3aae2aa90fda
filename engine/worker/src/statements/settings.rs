//! SET, RESET and variables. A session may hold any setting, since scripts and tools set many that are Hive's alone.

use std::borrow::Cow;
use std::collections::BTreeMap;

use skep_functions::Zone;
use skep_idl::link::{Entry, SessionChange};
use skep_idl::settings::{
    EXECUTION, FIXED, FLAGS, HIVE_TIME_ZONE, RESOURCE_GROUP, TIME_ZONE, VIEW_REWRITE, canonical, defaults, value_of,
};
use skep_idl::{VARIABLE_PREFIX, result_format};

use crate::error::{Error, Result};
use crate::groups::group_name;
use crate::operation::Outcome;
use crate::result::Listing;
use crate::run::Run;

impl Run {
    pub(super) async fn set(&self, key: &str, value: String) -> Result<Outcome> {
        let key = canonical(key);
        let value = match key {
            RESOURCE_GROUP => match group_name(&value) {
                Some(name) => self.check_group(&name).await.map(|()| name)?,
                None => String::new(),
            },
            EXECUTION => parse_execution(&value)?,
            _ => check(key, &value).map(|()| value)?,
        };
        Ok(SessionChange::Setting(Entry { key: key.to_owned(), value: Some(value) }).into())
    }

    /// With no key, resets every setting but leaves the variables.
    pub(super) fn reset(&self, key: Option<String>) -> Outcome {
        let chosen =
            |name: &&String| key.as_ref().map_or(!name.starts_with(VARIABLE_PREFIX), |key| canonical(key) == *name);
        let keys = self.context.session.settings.keys().filter(chosen);
        let changes = keys.map(|key| SessionChange::Setting(Entry { key: key.clone(), value: None })).collect();
        Outcome { changes, ..Outcome::default() }
    }

    pub(super) fn settings(&self, key: Option<String>, with_defaults: bool) -> Listing {
        let line = |key: &str, value: &str| format!("{key}={}", self.shown_value(key, value));
        if let Some(key) = key {
            let line = self.setting(&key).map_or_else(|| format!("{key} is undefined"), |value| line(&key, value));
            return Listing::of_lines("set", [line]);
        }
        let own = self.context.session.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all: BTreeMap<_, _> = defaults().filter(|_| with_defaults).chain(own).collect();
        Listing::of_lines("set", all.iter().map(|(key, value)| line(key, value)))
    }

    /// For those that came with the session or the request, and so never passed through SET.
    pub fn check_settings(&self) -> Result<()> {
        FIXED.iter().try_for_each(|(key, _)| self.setting(key).map_or(Ok(()), |value| check(key, value)))
    }

    /// A setting that came with the session may have Hive's name.
    pub fn zone(&self) -> Result<Zone> {
        let name = [TIME_ZONE, HIVE_TIME_ZONE].iter().find_map(|key| self.context.session.settings.get(*key));
        name.map_or(Ok(Zone::Utc), |name| parse_zone(name))
    }

    pub fn may_rewrite(&self) -> Result<bool> {
        self.flag(VIEW_REWRITE)
    }

    pub(super) fn expand_variables<'a>(&self, sql: &'a str) -> Result<Cow<'a, str>> {
        Ok(skep_dialect::expand_variables(sql, &self.context.session.settings)?)
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        parse_flag(key, self.setting(key).unwrap_or_default())
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        value_of(&self.context.session.settings, key)
    }
}

/// Hive's LOCAL is the server's zone, and Skep's is UTC wherever it runs.
fn parse_zone(name: &str) -> Result<Zone> {
    let zone =
        if ["local", "utc"].contains(&name.to_lowercase().as_str()) { Some(Zone::Utc) } else { Zone::parse(name) };
    zone.ok_or_else(|| Error::Invalid(format!("'{name}' is not a time zone, such as Asia/Shanghai or +08:00")))
}

/// In any of the spellings that StarRocks takes.
fn parse_flag(key: &str, value: &str) -> Result<bool> {
    match value.trim_matches(['\'', '"']).to_lowercase().as_str() {
        "true" | "on" | "1" => Ok(true),
        "false" | "off" | "0" => Ok(false),
        _ => Err(Error::Invalid(format!("{key} must be true or false, not '{value:.100}'"))),
    }
}

fn parse_execution(value: &str) -> Result<String> {
    let place = value.trim_matches(['\'', '"']).to_lowercase();
    if ["local", "cluster", "auto"].contains(&place.as_str()) {
        return Ok(place);
    }
    Err(Error::Invalid(format!("{EXECUTION} must be local, cluster or auto, not '{value:.100}'")))
}

fn check(key: &str, value: &str) -> Result<()> {
    match FIXED.iter().find(|(name, _)| *name == key) {
        Some((_, allowed)) if !allowed.eq_ignore_ascii_case(value) => {
            Err(Error::Invalid(format!("Not supported: {key}={value}; it can only be {allowed}")))
        }
        _ if key == TIME_ZONE => parse_zone(value).map(drop),
        _ if FLAGS.contains(&key) => parse_flag(key, value).map(drop),
        _ if result_format::KEYS.contains(&key) => result_format::is_on(key, value).map(drop).map_err(Error::Invalid),
        _ => Ok(()),
    }
}
