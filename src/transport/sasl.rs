//! Thrift's SASL negotiation. With authentication off, PLAIN accepts any password.

use bytes::Bytes;
use rsasl::callback::SessionCallback;
use rsasl::prelude::{Mechname, SASLConfig, SASLServer};
use rsasl::validate::NoValidation;
use skep_idl::{SaslStatus, read_frame};
use tokio::io::AsyncReadExt;

use super::intake::MAX_LOGIN_SIZE;
use super::{Client, Error, Result, Stream, send};
use crate::auth::Credentials;

/// As in Hive.
pub const FAILED: &str = "Error validating the login";
const OTHER_IDENTITY: &str =
    "The SASL authorization id must be the login's own name; to act for another user, set hive.server2.proxy.user";

/// Returns the user's name.
pub async fn negotiate(stream: &mut Stream, client: &Client) -> Result<String> {
    let outcome = log_in(stream, client).await;
    let answer = match &outcome {
        Ok(_) => SaslStatus::Complete.message(b""),
        Err(error @ Error::Login(_)) => SaslStatus::Bad.message(format!("{FAILED}: {error}").as_bytes()),
        Err(error) => SaslStatus::Bad.message(error.to_string().as_bytes()),
    };
    send(stream, &answer).await?;
    outcome
}

async fn log_in(stream: &mut Stream, client: &Client) -> Result<String> {
    stream.read_u8().await?;
    let mechanism = read_frame(stream, MAX_LOGIN_SIZE).await?;
    if mechanism != "PLAIN" {
        return Err(refused(format!(
            "Unsupported mechanism type {:.40}; use PLAIN",
            String::from_utf8_lossy(&mechanism)
        )));
    }
    plain(&response(stream).await?, client).await
}

async fn response(stream: &mut Stream) -> Result<Bytes> {
    // Python and Node mark their last message OK. Java marks it COMPLETE.
    let status = stream.read_u8().await?;
    if status != SaslStatus::Ok as u8 && status != SaslStatus::Complete as u8 {
        return Err(refused(format!("The SASL negotiation went on with the status {status}")));
    }
    Ok(read_frame(stream, MAX_LOGIN_SIZE).await?)
}

async fn plain(message: &[u8], client: &Client) -> Result<String> {
    let (acting_for, user, password) = parts_of(message).map_err(|error| refused(format!("{FAILED}: {error}")))?;
    if !client.must_log_in() {
        return Ok(user.to_owned());
    }
    if !acting_for.is_empty() && acting_for != user.as_bytes() {
        return Err(client.refuse(Some(user), OTHER_IDENTITY).into());
    }
    Ok(client.log_in(Credentials::Password { user, password }).await?.user)
}

/// The authorization id, the user and the password.
fn parts_of(message: &[u8]) -> std::result::Result<(&[u8], &str, &[u8]), Box<dyn std::error::Error>> {
    let config = SASLConfig::builder().with_defaults().with_callback(AnyPassword)?;
    let mut session = SASLServer::<NoValidation>::new(config).start_suggested(Mechname::parse(b"PLAIN")?)?;
    // rsasl refuses an empty password and some characters in one, and changes others, so it is shown only the names.
    let names = message.split_inclusive(|byte| *byte == 0).take(2);
    session.step(Some(&names.chain([&b"unchecked"[..]]).collect::<Vec<_>>().concat()), &mut std::io::sink())?;
    // It gives the name only in its normal form, which would make two users of one over SASL and HTTP.
    let mut parts = message.splitn(3, |byte| *byte == 0);
    let [acting_for, user, password] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    Ok((acting_for, str::from_utf8(user)?, password))
}

fn refused(reason: String) -> Error {
    skep_idl::Error::Refused(reason).into()
}

struct AnyPassword;

impl SessionCallback for AnyPassword {}
