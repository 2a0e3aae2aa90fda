//! Thrift's SASL negotiation. The mechanisms are PLAIN and GSSAPI. With authentication off, PLAIN accepts any password.

use bytes::Bytes;
use rsasl::callback::SessionCallback;
use rsasl::prelude::{Mechname, SASLConfig, SASLServer};
use rsasl::validate::NoValidation;
use skep_idl::{SaslStatus, read_frame};
use tokio::io::AsyncReadExt;

use super::intake::MAX_LOGIN_SIZE;
use super::kerberos::{Kerberos, Layer};
use super::{Client, Error, Result, Stream, send};
use crate::auth::{Credentials, Method};
use crate::session::Caller;

/// As in Hive.
pub const FAILED: &str = "Error validating the login";
const OTHER_IDENTITY: &str =
    "The SASL authorization id must be the login's own name; to act for another user, set hive.server2.proxy.user";

/// Returns who has logged in, and the protection of the frames that follow.
pub async fn negotiate(stream: &mut Stream, client: &Client) -> Result<(Caller, Option<Layer>)> {
    let outcome = log_in(stream, client).await;
    let answer = match &outcome {
        Ok(_) => SaslStatus::Complete.message(b""),
        Err(error @ Error::Login(_)) => SaslStatus::Bad.message(format!("{FAILED}: {error}").as_bytes()),
        Err(error) => SaslStatus::Bad.message(error.to_string().as_bytes()),
    };
    send(stream, &answer).await?;
    outcome
}

async fn log_in(stream: &mut Stream, client: &Client) -> Result<(Caller, Option<Layer>)> {
    stream.read_u8().await?;
    let mechanism = read_frame(stream, MAX_LOGIN_SIZE).await?;
    match (&mechanism[..], &client.port.keys.kerberos) {
        (b"PLAIN", _) => Ok((plain(&response(stream).await?, client).await?, None)),
        (b"GSSAPI", Some(kerberos)) => {
            let (proof, layer) = match gssapi(stream, kerberos, client).await {
                Ok((user, layer)) => (Ok(user), layer),
                Err(error @ (Error::Io(_) | Error::Thrift(skep_idl::Error::Io(_)))) => return Err(error),
                Err(Error::Protection(error)) => (Err(error.to_string()), None),
                Err(error) => (Err(error.to_string()), None),
            };
            Ok((Caller::logged_in(client.peer, client.log_in(Credentials::Kerberos(proof)).await?), layer))
        }
        (_, kerberos) => {
            let offered = match kerberos {
                None => "PLAIN",
                Some(_) if client.port.gateway.config.auth.methods == [Method::Kerberos] => "GSSAPI",
                Some(_) => "GSSAPI or PLAIN",
            };
            Err(refused(format!(
                "Unsupported mechanism type {:.40}; use {offered}",
                String::from_utf8_lossy(&mechanism)
            )))
        }
    }
}

/// RFC 4752. rsasl's own GSSAPI needs Kerberos headers to build, and does not say who has logged in.
async fn gssapi(stream: &mut Stream, kerberos: &Kerberos, client: &Client) -> Result<(String, Option<Layer>)> {
    let (user, mut accepted) = kerberos.accept(response(stream).await?).await.map_err(refused)?;
    if !accepted.reply.is_empty() {
        challenge(stream, &accepted.reply).await?;
    }
    let offered = &client.port.gateway.config.kerberos.protections;
    let offer = Layer::offer(&mut accepted.context, offered, client.port.limits.max_message_size)?;
    let (layer, acting_for) = Layer::agree(accepted.context, offered, &challenge(stream, &offer).await?)?;
    let principal = accepted.principal.as_str();
    let own_names = ["", &user, principal, principal.split('@').next().unwrap_or_default()];
    if !own_names.iter().any(|name| name.as_bytes() == acting_for) {
        return Err(refused(OTHER_IDENTITY.into()));
    }
    Ok((user, layer))
}

async fn challenge(stream: &mut Stream, token: &[u8]) -> Result<Bytes> {
    send(stream, &SaslStatus::Ok.message(token)).await?;
    response(stream).await
}

async fn response(stream: &mut Stream) -> Result<Bytes> {
    // Python and Node mark their last message OK. Java marks it COMPLETE.
    let status = stream.read_u8().await?;
    if status != SaslStatus::Ok as u8 && status != SaslStatus::Complete as u8 {
        return Err(refused(format!("The SASL negotiation went on with the status {status}")));
    }
    Ok(read_frame(stream, MAX_LOGIN_SIZE).await?)
}

async fn plain(message: &[u8], client: &Client) -> Result<Caller> {
    let Plain { acting_for, user, password } =
        Plain::parse(message).map_err(|error| refused(format!("{FAILED}: {error}")))?;
    if !client.must_log_in() {
        return Ok(Caller { login: Some(user.to_owned()), ..Caller::new(client.peer) });
    }
    if !acting_for.is_empty() && acting_for != user.as_bytes() {
        return Err(client.refuse(Some(user), OTHER_IDENTITY).into());
    }
    Ok(Caller::logged_in(client.peer, client.log_in(Credentials::Password { user, password }).await?))
}

struct Plain<'a> {
    /// The authorization id.
    acting_for: &'a [u8],
    user: &'a str,
    password: &'a [u8],
}

impl<'a> Plain<'a> {
    fn parse(message: &'a [u8]) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let config = SASLConfig::builder().with_defaults().with_callback(AnyPassword)?;
        let mut session = SASLServer::<NoValidation>::new(config).start_suggested(Mechname::parse(b"PLAIN")?)?;
        // rsasl refuses an empty password and some characters in one, and changes others, so it sees only the names.
        let names = message.split_inclusive(|byte| *byte == 0).take(2);
        session.step(Some(&names.chain([&b"unchecked"[..]]).collect::<Vec<_>>().concat()), &mut std::io::sink())?;
        // It gives the name only in its normal form, which would make two users of one over SASL and HTTP.
        let mut parts = message.splitn(3, |byte| *byte == 0);
        let [acting_for, user, password] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        Ok(Self { acting_for, user: str::from_utf8(user)?, password })
    }
}

fn refused(reason: String) -> Error {
    skep_idl::Error::Refused(reason).into()
}

struct AnyPassword;

impl SessionCallback for AnyPassword {}
