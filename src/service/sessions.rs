//! The calls that open, label and close a session.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use skep_idl::link::{Entry, SessionChange};
use skep_idl::result_format::OFFER;
use skep_idl::settings::SUBSTITUTE;
use skep_idl::tcli::*;
use skep_idl::{DEFAULT_DATABASE, FETCH_SIZE_KEY, PROXY_USER_KEY, VARIABLE_PREFIX, encode};
use uuid::Uuid;

use super::done;
use crate::error::Result;
use crate::foreign::quoted;
use crate::gateway::Gateway;
use crate::operation::Request;
use crate::pool::{Choice, Kind};
use crate::session::{Caller, DEFAULT_FETCH_SIZE, Session, Terms, now};

impl Gateway {
    pub(super) async fn open(self: &Arc<Self>, caller: &Caller, request: TOpenSessionReq) -> Result<Bytes> {
        use TProtocolVersion as Version;
        self.drain.admit_session()?;
        let asked = request.client_protocol.unwrap_or(Version::HIVE_CLI_SERVICE_PROTOCOL_V6);
        let protocol = asked.clamp(Version::HIVE_CLI_SERVICE_PROTOCOL_V1, Version::HIVE_CLI_SERVICE_PROTOCOL_V11);
        let mut configuration = request.configuration.unwrap_or_default();
        let mut database = configuration.remove("use:database").filter(|name| !name.is_empty());
        if let Some(catalog) =
            configuration.remove("use:catalog").filter(|name| self.config.catalogs.contains_key(name))
        {
            database = Some(format!("{catalog}.{}", database.as_deref().unwrap_or(DEFAULT_DATABASE)));
        }
        let named = self.take_proxy_users(&mut configuration);
        let settings = settings(configuration);

        let claimed = request.username.unwrap_or_default();
        let owner = self.identify(caller, &named, Some(&claimed)).await?;
        caller.socket.first_user.get_or_init(|| claimed);
        // hive-jdbc overwrites its own fetch size with the one in the reply.
        let fetch_size = settings.get(FETCH_SIZE_KEY).and_then(|size| size.parse().ok()).filter(|size| *size > 0);
        let fetch_size = fetch_size.unwrap_or(DEFAULT_FETCH_SIZE);

        let terms = Terms { owner, protocol, fetch_size, opened: now() };
        let session = self.open_session(caller, Uuid::new_v4(), terms, settings, database).await?;
        self.record_session(&session).await?;
        let configuration = BTreeMap::from([
            (FETCH_SIZE_KEY.to_owned(), fetch_size.to_string()),
            (OFFER.0.to_owned(), OFFER.1.to_owned()),
        ]);
        Ok(encode(&TOpenSessionResp::new(TStatus::success(), protocol, self.sessions.handle(&session), configuration)))
    }

    /// Removes each spelling of `hive.server2.proxy.user`, and returns the names that they give.
    pub fn take_proxy_users(&self, configuration: &mut BTreeMap<String, String>) -> Vec<String> {
        // With logins, a client that meant to act for someone must not run as itself over a slip in the spelling.
        let is_meant = |key: &str| key.trim_start_matches(VARIABLE_PREFIX).trim().eq_ignore_ascii_case(PROXY_USER_KEY);
        let names = |key: &str| key == PROXY_USER_KEY || self.config.auth.is_on() && is_meant(key);
        configuration.extract_if(.., |key, _| names(bare(key))).map(|(_, user)| user).collect()
    }

    /// It is live here, and has no record.
    pub async fn open_session(
        self: &Arc<Self>,
        caller: &Caller,
        id: Uuid,
        terms: Terms,
        settings: BTreeMap<String, String>,
        database: Option<String>,
    ) -> Result<Arc<Session>> {
        let session = self.sessions.create(id, terms, None)?;
        self.sessions.list(&session);
        let changes: Vec<_> =
            settings.into_iter().map(|(key, value)| SessionChange::Setting(Entry::new(key, value))).collect();
        let furnish = async {
            self.sessions.change(&session, &changes).await?;
            self.use_database(caller, &session, database).await
        };
        furnish.await.inspect_err(|_| self.drop_session(&session))?;
        Ok(session)
    }

    /// Lets other gateways serve a new session. If that fails, it ends.
    pub async fn record_session(&self, session: &Session) -> Result<()> {
        self.sessions.record(session).await.inspect_err(|_| self.drop_session(session))
    }

    pub async fn use_database(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<Session>,
        database: Option<String>,
    ) -> Result<()> {
        let state = session.state();
        let Some(name) = database.filter(|name| !name.is_empty() && *name != state.database) else { return Ok(()) };
        // A launch outlasts a driver's login timeout, and has a log only in a statement. The first one checks the name.
        if let Kind::Spark { .. } = Choice::of(&self.config, session, &state.settings)?.kind {
            return self.sessions.change(session, &[SessionChange::Database(name)]).await;
        }
        let sql = format!("USE {}", quoted(&name));
        let payload = encode(&TExecuteStatementReq::new(None, sql.clone(), None, None, None));
        let overlay = BTreeMap::from([(SUBSTITUTE.to_owned(), "false".to_owned())]);
        let request = Request::statement(&sql, payload, overlay, None).unlisted();
        let operation = self.start_operation(caller, Arc::clone(session), request).await?;
        let outcome = operation.outcome().await;
        self.close_operation(operation.id);
        outcome
    }

    pub(super) async fn close(&self, caller: &Caller, request: TCloseSessionReq) -> Result<Bytes> {
        let session = self.session(caller, request.session_handle.as_ref(), &[]).await?;
        caller.let_go_of(&session);
        self.close_session(&session).await?;
        done()
    }

    /// What a client says of itself becomes part of the session's settings, where SET shows it.
    pub(super) async fn set_client_info(&self, caller: &Caller, request: TSetClientInfoReq) -> Result<Bytes> {
        let entries = request.configuration.into_iter().flatten();
        let changes: Vec<_> = entries
            .map(|(key, value)| SessionChange::Setting(Entry::new(format!("skep.client.{key}"), value)))
            .collect();
        self.sessions.change(&*self.session(caller, request.session_handle.as_ref(), &[]).await?, &changes).await?;
        done()
    }
}

/// Takes JDBC's `set:hiveconf:key` and `set:hivevar:key`, and the bare keys of other clients.
pub fn settings(configuration: BTreeMap<String, String>) -> BTreeMap<String, String> {
    configuration.into_iter().map(|(key, value)| (bare(&key).to_owned(), value)).collect()
}

fn bare(key: &str) -> &str {
    key.trim_start_matches("set:").trim_start_matches("hiveconf:")
}
