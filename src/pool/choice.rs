//! Which engines may serve a session: it depends on who asks, and on what their settings ask for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use uuid::Uuid;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::session::{Session, User};

pub const NATIVE: &str = "native";
pub const SPARK: &str = "spark";

const ENGINE_KEY: &str = "skep.engine";
const SHARE_LEVEL_KEY: &str = "skep.share_level";
/// In each list, the first that is set counts.
const QUEUE_KEYS: [&str; 5] =
    ["skep.queue", "spark.yarn.queue", "tez.queue.name", "mapreduce.job.queuename", "mapred.job.queue.name"];
const MEMORY_KEYS: [&str; 3] = ["skep.memory", "spark.executor.memory", "spark.driver.memory"];

type Settings = BTreeMap<String, String>;

/// Sessions whose choices are equal share engines.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Choice {
    pub kind: Kind,
    pub tenant: Tenant,
    pub queue: Option<String>,
    /// In bytes.
    pub memory: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Native,
    /// A job of `user`, launched with the session's `settings`.
    Spark {
        user: User,
        settings: Settings,
    },
    /// One of the endpoints in `[engines]`.
    Named(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Tenant {
    Session(Uuid),
    User(User),
    Group(String),
    Server,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum ShareLevel {
    Connection,
    User,
    Group,
    Server,
}

impl Choice {
    pub fn of(config: &Config, session: &Session, settings: &Settings) -> Result<Self> {
        let user = &session.terms.owner.user;
        let kind = match settings.get(ENGINE_KEY).map_or(NATIVE, String::as_str) {
            name if config.engines.contains_key(name) => Kind::Named(name.to_owned()),
            name if name.eq_ignore_ascii_case(NATIVE) => Kind::Native,
            name if name.eq_ignore_ascii_case(SPARK) => spark(config, user, settings)?,
            name => {
                let spark = config.spark_home.as_ref().map(|_| SPARK);
                let known: Vec<_> =
                    [NATIVE].into_iter().chain(spark).chain(config.engines.keys().map(String::as_str)).collect();
                return Err(invalid(ENGINE_KEY, name, &format!("this server has only {}", known.join(", "))));
            }
        };
        let level = match settings.get(SHARE_LEVEL_KEY).map(|text| (text, text.parse())) {
            None => config.share_level,
            Some((_, Ok(level))) if level <= config.share_level => level,
            Some((text, Ok(_))) => return Err(invalid(SHARE_LEVEL_KEY, text, "it is wider than worker.share_level")),
            Some((text, Err(cause))) => return Err(invalid(SHARE_LEVEL_KEY, text, cause)),
        };
        let group = || config.groups.iter().find(|(_, members)| members.contains(&user.0));
        let tenant = match level {
            ShareLevel::Connection => Tenant::Session(session.id),
            // Another engine runs as its user, so users never share one.
            ShareLevel::Group | ShareLevel::Server if kind != Kind::Native => Tenant::User(user.clone()),
            ShareLevel::User => Tenant::User(user.clone()),
            ShareLevel::Group => {
                group().map_or_else(|| Tenant::User(user.clone()), |(name, _)| Tenant::Group(name.clone()))
            }
            ShareLevel::Server => Tenant::Server,
        };
        let (queues, sizes) = match kind {
            Kind::Native => (&QUEUE_KEYS[..], &MEMORY_KEYS[..]),
            Kind::Spark { .. } => (&QUEUE_KEYS[1..2], &MEMORY_KEYS[1..]),
            Kind::Named(_) => (&[][..], &[][..]),
        };
        let first = |keys: &[&str]| keys.iter().find_map(|key| settings.get_key_value(*key));
        let memory = first(sizes)
            .map(|(key, text)| size(text).ok_or_else(|| invalid(key, text, "write a size such as 512m or 4g")));
        Ok(Self { kind, tenant, queue: first(queues).map(|(_, name)| name.clone()), memory: memory.transpose()? })
    }
}

impl Kind {
    /// Whether a setting chooses or launches the engine, and so is never given to a running one.
    pub fn is_chosen_by(&self, key: &str) -> bool {
        key.starts_with("skep.") || matches!(self, Self::Spark { .. }) && is_for_spark_submit(key)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => NATIVE,
            Self::Spark { .. } => SPARK,
            Self::Named(name) => name,
        }
    }
}

fn spark(config: &Config, user: &User, settings: &Settings) -> Result<Kind> {
    if config.spark_home.is_none() {
        return Err(invalid(ENGINE_KEY, SPARK, "the server's setting spark.home is not set"));
    }
    // Spark's scripts and launcher split and quote what they are given, so they get nothing that could be syntax.
    let is_plain = |text: &str, others: &str| {
        (1..=200).contains(&text.len())
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    if config.spark_impersonates && !is_plain(&user.0, "._-@") {
        return Err(Error::Invalid(format!(
            "Spark cannot run as '{}': a name has only letters, digits and ._-@",
            user.0
        )));
    }
    let launch = settings.iter().filter(|(key, _)| is_for_spark_submit(key)).map(|(key, value)| {
        if !config.spark_allowed_keys.contains(key) {
            Err(Error::Invalid(format!("A session may not set {key}: it is not in the server's spark.allowed_keys")))
        } else if !is_plain(value, "._-,:") {
            Err(invalid(key, value, "a value for spark-submit has only letters, digits and ._-,:"))
        } else {
            Ok((key.clone(), value.clone()))
        }
    });
    Ok(Kind::Spark { user: user.clone(), settings: launch.collect::<Result<_>>()? })
}

fn is_for_spark_submit(key: &str) -> bool {
    key.starts_with("spark.") && !key.starts_with("spark.sql.")
}

/// As Spark reads one: every unit is binary, and a bare number is in MiB.
fn size(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = if unit.is_empty() { "m" } else { unit.trim_start().trim_end_matches(['i', 'b']) };
    let bytes = digits
        .parse::<u64>()
        .ok()?
        .checked_mul(1 << (10 * ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?))?;
    (ByteSize::mib(1)..=ByteSize::pib(1)).contains(&ByteSize(bytes)).then_some(bytes)
}

fn invalid(key: &str, value: &str, cause: &str) -> Error {
    Error::Invalid(format!("The setting {key} cannot be '{value:.200}': {cause}"))
}

impl FromStr for ShareLevel {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "connection" => Ok(Self::Connection),
            "user" => Ok(Self::User),
            "group" => Ok(Self::Group),
            "server" => Ok(Self::Server),
            _ => Err("it must be connection, user, group or server"),
        }
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session(id) => write!(f, "connection {id}"),
            Self::User(user) => write!(f, "user {}", user.0),
            Self::Group(name) => write!(f, "group {name}"),
            Self::Server => f.write_str("server"),
        }
    }
}
