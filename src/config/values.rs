//! How each type of setting is read, from TOML or from the text of `--set`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use skep_idl::DEFAULT_DATABASE;
use toml::Value;
use tracing::level_filters::LevelFilter;
use url::Host;

use super::{LogFormat, SchedulerAddress};
use crate::discovery::Login;
use crate::pool::ShareLevel;
use crate::target::Target;

/// A value that the server works out unless it is given.
#[derive(Debug)]
pub struct Auto<T>(pub Option<T>);

pub trait Setting: Sized {
    fn read(value: &Value) -> Result<Self, String>;
}

fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        other => Err(format!("it takes no {}", other.type_str())),
    }
}

macro_rules! read_by_parsing {
    ($($type:ty),*) => {
        $(impl Setting for $type {
            fn read(value: &Value) -> Result<Self, String> {
                text(value)?.parse::<Self>().map_err(|error| error.to_string())
            }
        })*
    };
}

read_by_parsing!(IpAddr, LevelFilter, LogFormat, PathBuf, SchedulerAddress, ShareLevel, String);
read_by_parsing!(NonZeroU16, NonZeroU32, bool, u16, u32);

impl Setting for ByteSize {
    fn read(value: &Value) -> Result<Self, String> {
        let size: Self = text(value)?.parse()?;
        (Self::kib(1)..=Self::pib(1))
            .contains(&size)
            .then_some(size)
            .ok_or_else(|| "it must be from 1KiB to 1PiB".into())
    }
}

impl Setting for Duration {
    fn read(value: &Value) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
        let duration = humantime::parse_duration(&text(value)?).map_err(|error| error.to_string())?;
        let in_range = (Self::from_millis(1)..=LONGEST).contains(&duration);
        in_range.then_some(duration).ok_or_else(|| "it must be from 1ms to 100years".into())
    }
}

/// A TOML list, or names parted by commas.
impl<T: Setting> Setting for Vec<T> {
    fn read(value: &Value) -> Result<Self, String> {
        if let Value::Array(items) = value {
            return items.iter().map(T::read).collect();
        }
        text(value)?
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(|name| T::read(&name.into()))
            .collect()
    }
}

/// A section whose keys are the operator's own. Its declared default is only an example.
impl<T: Setting> Setting for BTreeMap<String, T> {
    fn read(value: &Value) -> Result<Self, String> {
        let entry = |(name, value): (&String, _)| {
            Ok((name.clone(), T::read(value).map_err(|cause| format!("{name}: {cause}"))?))
        };
        value.as_table().into_iter().flatten().map(entry).collect()
    }
}

impl Setting for Target {
    fn read(value: &Value) -> Result<Self, String> {
        let target: Self = text(value)?.parse()?;
        if let Some(option) = &target.other_transport {
            return Err(format!("{option} is not supported; an engine is reached by SASL PLAIN"));
        }
        match target.configuration.get("use:database").filter(|name| *name != DEFAULT_DATABASE) {
            Some(name) => Err(format!("leave the database {name} out of the URL; each session has its own")),
            None => Ok(target),
        }
    }
}

impl Setting for Host {
    fn read(value: &Value) -> Result<Self, String> {
        let host = text(value).ok().filter(|name| !name.contains('*')).and_then(|name| Self::parse(&name).ok());
        host.ok_or_else(|| "each must be a name or an address, with no scheme, port or wildcard".into())
    }
}

impl Setting for Login {
    fn read(value: &Value) -> Result<Self, String> {
        match text(value)?.as_str() {
            "digest" => Ok(Self::Digest),
            "sasl" => Ok(Self::Sasl),
            _ => Err("it must be digest or sasl".into()),
        }
    }
}

/// The empty text is `None`.
impl<T: Setting> Setting for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        (value.as_str() != Some("")).then(|| T::read(value)).transpose()
    }
}

impl<T: Setting> Setting for Auto<T> {
    fn read(value: &Value) -> Result<Self, String> {
        (value.as_str() != Some("auto")).then(|| T::read(value)).transpose().map(Self)
    }
}
