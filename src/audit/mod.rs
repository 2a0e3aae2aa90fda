//! The audit log: a line of JSON for each login, refusal, statement and change over REST. `docs/audit.md` has the fields.

mod file;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use skep_metastore::jobs::JobId;
use uuid::Uuid;

use self::file::Appender;
use crate::auth::Login;
use crate::config::Config;

/// In bytes, for a statement.
const MAX_TEXT_LENGTH: usize = 32 << 10;
/// For every other field, since a client chooses most of them.
const MAX_FIELD_LENGTH: usize = 2 << 10;

/// It does nothing if the log is off.
#[derive(Clone)]
pub struct Audit(Option<Arc<Appender>>);

/// One line. A field that is `None` is left out.
#[derive(Default, Serialize)]
pub struct Entry<'a> {
    pub event: Event,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "field")]
    pub user: Option<&'a str>,
    /// The proxy that acts for the user.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "field")]
    pub login: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "id")]
    pub session: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "id")]
    pub operation: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "field")]
    pub engine: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "field")]
    pub database: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "text")]
    pub text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "field")]
    pub error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<u64>,
}

#[derive(Default, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Login,
    #[default]
    Refusal,
    Statement,
    Metadata,
    /// A change over REST, or a drain.
    Request,
    /// Stands for the lines that could not be kept.
    Lost,
}

#[derive(Default, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    #[default]
    Denied,
    Failed,
    Cancelled,
    TimedOut,
    /// Before it had ended.
    Closed,
}

impl Audit {
    pub fn open(config: &Config) -> Result<Self, String> {
        let Some(path) = config.audit_file() else { return Ok(Self(None)) };
        let notice = |lines| {
            Entry { event: Event::Lost, outcome: Outcome::Failed, lines: Some(lines), ..Entry::default() }.line()
        };
        let appender = Appender::start(path.clone(), notice)
            .map_err(|error| format!("Cannot open the audit log {} (audit.file): {error}", path.display()))?;
        Ok(Self(Some(appender)))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn login(&self, login: &Login, peer: IpAddr) {
        self.record(Entry {
            event: Event::Login,
            outcome: Outcome::Ok,
            user: Some(&login.user),
            address: Some(peer),
            method: Some(login.method.name()),
            ..Entry::default()
        });
    }

    /// Of a login, a connection or a call. `user` is only what the client claims.
    pub fn refusal(&self, user: Option<&str>, peer: IpAddr, reason: &str) {
        self.record(Entry { user, address: Some(peer), error: Some(reason), ..Entry::default() });
    }

    /// Never waits for the disk.
    pub fn record(&self, entry: Entry) {
        if let Some(appender) = &self.0 {
            appender.push(&Entry { address: entry.address.map(|address| address.to_canonical()), ..entry }.line());
        }
    }

    /// Waits a little while for the lines so far to be written.
    pub async fn flush(&self) {
        if let Some(appender) = &self.0 {
            appender.flush().await;
        }
    }
}

impl Entry<'_> {
    fn line(&self) -> String {
        #[derive(Serialize)]
        struct Timed<'a> {
            time: String,
            #[serde(flatten)]
            entry: &'a Entry<'a>,
        }
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let json = serde_json::to_string(&Timed { time, entry: self }).unwrap_or_default();
        let mut line = String::with_capacity(json.len() + 1);
        for character in json.chars() {
            // JSON allows these as they are, but some readers end a line at them, and a terminal obeys the others.
            if matches!(character, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                line += &format!("\\u{:04x}", u32::from(character));
            } else {
                line.push(character);
            }
        }
        line + "\n"
    }
}

fn id<S: Serializer>(id: &Option<Uuid>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&id.unwrap_or_default())
}

fn field<S: Serializer>(value: &Option<&str>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&shortened(value.unwrap_or_default(), MAX_FIELD_LENGTH))
}

fn text<S: Serializer>(value: &Option<&str>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&shortened(value.unwrap_or_default(), MAX_TEXT_LENGTH))
}

/// Keeps both ends, as the tables of a long statement are often named last.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let (cut, resumed) = (text.floor_char_boundary(limit / 4 * 3), text.ceil_char_boundary(text.len() - limit / 4));
    format!("{} [{} bytes left out] {}", &text[..cut], resumed - cut, &text[resumed..]).into()
}
