//! Thrift straight on TCP: bare, or in the frames that follow a SASL login.

use bytes::Bytes;
use skep_idl::tcli::{TOpenSessionReq, TOpenSessionResp, TProtocolVersion, TStatus};
use skep_idl::{Message, Method, decode, encode};
use thrift::ApplicationErrorKind;
use tokio::io::AsyncBufReadExt;
use tokio::time::timeout;

use super::framing::Framing;
use super::intake::{Intake, MAX_LOGIN_SIZE};
use super::{Client, Error, LINGER, Port, Result, Stream, linger, sasl};
use crate::auth::Credentials;
use crate::session::Caller;

const NO_LOGIN: &str =
    "This server needs a login. Without SASL, the first call must be OpenSession, with a user name and a password";
/// SQL's "invalid authorization specification".
const LOGIN_FAILED: &str = "28000";

struct Connection<'a> {
    stream: Stream,
    port: &'a Port,
    framing: Framing,
}

pub async fn serve_bare(stream: Stream, client: &Client) -> Result<()> {
    let mut connection = Connection { stream, port: &client.port, framing: Framing::Bare };
    let outcome = async {
        let caller = if client.must_log_in() { connection.log_in(client).await? } else { Caller::new(client.peer) };
        connection.answer_calls(&caller).await
    };
    let outcome = outcome.await;
    connection.close(outcome).await
}

pub async fn serve_sasl(mut stream: Stream, client: &Client) -> Result<()> {
    match client.port.greet(sasl::negotiate(&mut stream, client)).await? {
        Ok((caller, layer)) => {
            let mut connection = Connection { stream, port: &client.port, framing: Framing::after_login(layer) };
            let outcome = connection.answer_calls(&caller).await;
            connection.close(outcome).await
        }
        Err(error) => {
            linger(&mut stream).await;
            Err(error)
        }
    }
}

/// Says why a connection ends, to a client whose call has not been read.
pub fn farewell(reason: String) -> Message {
    Message::call("", Bytes::new(), None).exception(ApplicationErrorKind::ProtocolError, reason)
}

impl Connection<'_> {
    /// Bare Thrift has no login of its own, so the user and password of its first call stand for one.
    async fn log_in(&mut self, client: &Client) -> Result<Caller> {
        let message = self.receive(self.port.limits.max_message_size.min(MAX_LOGIN_SIZE)).await?;
        let call = Message::parse(message.clone())?;
        if call.name != Method::OpenSession.name() {
            let refusal = client.refuse(None, NO_LOGIN);
            self.send(&call.exception(ApplicationErrorKind::ProtocolError, refusal.to_string())).await?;
            return Err(refusal.into());
        }
        let request: TOpenSessionReq = decode(&call.payload)?;
        let outcome = match (request.username.as_deref(), &request.password) {
            (Some(user), Some(password)) => {
                client.log_in(Credentials::Password { user, password: password.as_bytes() }).await
            }
            (user, _) => Err(client.refuse(user, NO_LOGIN)),
        };
        match outcome {
            Ok(login) => {
                let caller = Caller::logged_in(client.peer, login);
                self.answer(&caller, message).await?;
                Ok(caller)
            }
            Err(refusal) => {
                let status = TStatus::error(LOGIN_FAILED, 0, format!("{}: {refusal}", sasl::FAILED));
                let reply = TOpenSessionResp::new(status, TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6, None, None);
                self.send(&call.reply(encode(&reply), None)).await?;
                Err(refusal.into())
            }
        }
    }

    async fn answer_calls(&mut self, caller: &Caller) -> Result<()> {
        // Between messages a client may be silent for as long as it likes.
        while self.framing.has_unread_bytes() || !self.stream.fill_buf().await?.is_empty() {
            let call = self.receive(self.port.limits.max_message_size).await?;
            self.answer(caller, call).await?;
        }
        Ok(())
    }

    async fn answer(&mut self, caller: &Caller, call: Bytes) -> Result<()> {
        let reply = self.port.gateway.answer(caller, call).await?;
        self.send(&reply).await
    }

    async fn receive(&mut self, limit: usize) -> Result<Bytes> {
        self.framing.receive(&mut self.stream, Intake::new(&self.port.limits, limit)).await
    }

    async fn send(&mut self, message: &Message) -> Result<()> {
        self.framing.send(&mut self.stream, message).await
    }

    async fn close(mut self, outcome: Result<()>) -> Result<()> {
        if let Err(error @ Error::Thrift(_)) = &outcome {
            let _ = timeout(LINGER, self.send(&farewell(error.to_string()))).await;
        }
        if let Err(Error::Thrift(_) | Error::Login(_)) = &outcome {
            linger(&mut self.stream).await;
        }
        outcome
    }
}
