//! Sessions on engines that are not Skep's own: Spark jobs and named HiveServer2 endpoints.
//!
//! Such an engine keeps state for each session, so a session is *attached* to it by a session there. The gateway's copy
//! of the database and settings stays the truth: it is sent ahead of each statement that needs it, and read back after
//! USE and SET. An attachment can therefore be replaced, unless it holds temporary objects.

mod guard;
mod remote;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skep_idl::link::{Entry, SessionChange, SessionState};
use skep_idl::{DEFAULT_DATABASE, FETCH_SIZE_KEY, VARIABLE_PREFIX, result_format};

pub use self::guard::concerns_an_account;
pub use self::remote::Remote;
use crate::command::Command;
use crate::error::{Error, Result};
use crate::pool::{Choice, Engine, Kind, Lease};
use crate::secrets::{Subject, is_secret};

/// Those of one session.
#[derive(Default)]
pub struct Attachments {
    /// Held from finding an attachment until a statement has been sent over it.
    pub turn: tokio::sync::Mutex<()>,
    all: Mutex<Vec<Arc<Attachment>>>,
}

pub struct Attachment {
    pub choice: Choice,
    pub engine: Arc<Engine>,
    pub remote: Remote,
    sent: Mutex<Sent>,
    /// Present once it holds temporary objects, which the engine must stay for. Counts the statements that made some.
    keeper: Mutex<Option<(Lease, usize)>>,
}

/// What the engine has. `None` stands for a value that a statement may have changed since.
#[derive(Clone)]
struct Sent {
    database: Option<String>,
    settings: BTreeMap<String, Option<String>>,
}

impl Attachments {
    pub fn find(&self, choice: &Choice) -> Option<Arc<Attachment>> {
        self.all.lock().iter().find(|attachment| attachment.choice == *choice).cloned()
    }

    /// Replaces all those that can be made again.
    pub fn add(&self, choice: &Choice, engine: &Arc<Engine>, remote: Remote) -> Arc<Attachment> {
        let sent = Mutex::new(Sent { database: Some(DEFAULT_DATABASE.to_owned()), settings: BTreeMap::new() });
        let new = Arc::new(Attachment {
            choice: choice.clone(),
            engine: Arc::clone(engine),
            remote,
            sent,
            keeper: Mutex::default(),
        });
        let mut all = self.all.lock();
        all.retain(|attachment| attachment.holds_temporary_objects());
        all.push(Arc::clone(&new));
        new
    }

    pub fn hold_temporary_objects(&self) -> bool {
        self.all.lock().iter().any(|attachment| attachment.holds_temporary_objects())
    }

    pub fn close(&self) {
        self.all.lock().clear();
    }
}

impl Attachment {
    pub fn holds_temporary_objects(&self) -> bool {
        self.keeper.lock().is_some()
    }

    pub fn note_temporary_objects(&self) {
        self.keeper.lock().get_or_insert_with(|| (Lease::resting(&self.engine), 0)).1 += 1;
    }

    /// One of the statements that were noted has failed.
    pub fn withdraw_temporary_objects(&self) {
        self.keeper.lock().take_if(|(_, count)| {
            *count -= 1;
            *count == 0
        });
    }

    /// Gives the engine what it lacks of `state`. It may be cut short.
    pub async fn send(&self, state: &SessionState) -> Result<()> {
        let Sent { database, settings } = self.sent.lock().clone();
        for (key, value) in settings.iter().filter(|(key, _)| !state.settings.contains_key(*key)) {
            self.doubt_setting(key);
            match self.remote.run(format!("RESET {}", self.key_text(key))).await {
                // Hive has no way to remove a variable, and a key that is in doubt may be one that it refused to set.
                Err(Error::Failed(_)) if key.starts_with(VARIABLE_PREFIX) || value.is_none() => {}
                reset => drop(reset.map_err(|error| refusal(&format!("to reset {key}"), error))?),
            }
            self.sent.lock().settings.remove(key);
        }
        for (key, value) in &state.settings {
            if self.takes(key)
                && !Subject::has_password(value)
                && settings.get(key).and_then(Option::as_ref) != Some(value)
            {
                self.doubt_setting(key);
                let set = self.remote.run(self.assignment(key, value)).await;
                set.map_err(|error| refusal(&format!("the session's setting {key}"), error))?;
                self.sent.lock().settings.insert(key.clone(), Some(value.clone()));
            }
        }
        if database.as_ref() != Some(&state.database) {
            self.doubt(&Command::Use);
            let used = self.remote.run(format!("USE {}", quoted(&state.database))).await;
            used.map_err(|error| refusal(&format!("the session's database {}", state.database), error))?;
            self.sent.lock().database = Some(state.database.clone());
        }
        Ok(())
    }

    /// For a statement that is about to be sent. Its outcome may never be read.
    pub fn doubt(&self, command: &Command) {
        match command {
            Command::Use => self.sent.lock().database = None,
            Command::Set { key } | Command::Reset { key: Some(key) } => self.doubt_setting(key),
            Command::Reset { key: None } => self.sent.lock().settings.values_mut().for_each(|value| *value = None),
            _ => {}
        }
    }

    fn doubt_setting(&self, key: &str) {
        self.sent.lock().settings.insert(key.to_owned(), None);
    }

    /// What a statement that has finished did to the session, which had `before`. `row` is its answer, if it is a SET.
    pub async fn changes(
        &self,
        command: &Command,
        row: &[String],
        assigned: Option<&str>,
        before: &SessionState,
    ) -> Result<Vec<SessionChange>> {
        let removal = |key: &String| SessionChange::Setting(Entry { key: key.clone(), value: None });
        Ok(match command {
            Command::Use => vec![SessionChange::Database(self.current_database().await?)],
            Command::Set { key } => {
                // Spark answers with the value. If it were asked again, it would redact a secret and not find a
                // variable.
                let value = match (row, assigned) {
                    ([_, value], _) => value.clone(),
                    (_, Some(value)) if is_secret(key, value) => value.to_owned(),
                    _ => self.remote.setting(&self.key_text(key)).await?,
                };
                self.sent.lock().settings.insert(key.clone(), Some(value.clone()));
                vec![SessionChange::Setting(Entry::new(key.clone(), value))]
            }
            Command::Reset { key: Some(key) } => {
                self.sent.lock().settings.remove(key);
                vec![removal(key)]
            }
            Command::Reset { key: None } => {
                self.sent.lock().settings.clear();
                let is_reset = |key: &str| self.takes(key) || result_format::KEYS.contains(&key);
                let keys = before.settings.keys().filter(|key| is_reset(key) && !key.starts_with(VARIABLE_PREFIX));
                keys.map(removal).collect()
            }
            _ => Vec::new(),
        })
    }

    async fn current_database(&self) -> Result<String> {
        // Spark's SELECT would wait for a free core. Its SHOW gives the catalog and then the database.
        let question = if self.is_spark() { "SHOW CURRENT NAMESPACE" } else { "SELECT current_database()" };
        let mut names = self.remote.run(question.into()).await?.into_iter().rev();
        let database =
            names.next().ok_or_else(|| Error::Foreign("The engine did not name its current database".into()))?;
        // A session records no catalog, so in another job this database would be looked for in the wrong one.
        if names.next().is_some_and(|catalog| catalog != "spark_catalog") {
            self.note_temporary_objects();
        }
        self.sent.lock().database = Some(database.clone());
        Ok(database)
    }

    fn takes(&self, key: &str) -> bool {
        !self.choice.kind.is_chosen_by(key) && key != FETCH_SIZE_KEY && !result_format::KEYS.contains(&key)
    }

    /// Hive takes the text as it stands. Spark needs quotes around all but plain keys, and around a semicolon.
    fn assignment(&self, key: &str, value: &str) -> String {
        let value = if self.is_spark() && value.contains(';') { quoted(value) } else { value.to_owned() };
        format!("SET {}={value}", self.key_text(key))
    }

    fn key_text(&self, key: &str) -> String {
        let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "_.:".contains(c));
        if self.is_spark() && !is_plain { quoted(key) } else { key.to_owned() }
    }

    fn is_spark(&self) -> bool {
        matches!(self.choice.kind, Kind::Spark { .. })
    }
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn refusal(what: &str, error: Error) -> Error {
    Error::Foreign(format!("The engine refused {what}: {error}"))
}
