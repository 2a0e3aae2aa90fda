//! The settings of the query history, and the forms of the server's log.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use super::settings;

settings! {
    History

    /// How many ended statements are kept, for all gateways together. 0 turns the history off.
    "history.keep_count" keep_count: u32 = 10000,
    /// How long an ended statement is kept.
    "history.keep_time" keep_time: Duration = "7d",
    /// How much of one statement's text, error, log and plan is kept.
    "history.max_entry_size" max_entry_size: ByteSize = "64KiB",
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Text, Self::Json].into_iter().find(|format| format.name() == text).ok_or("it must be text or json")
    }
}
