//! Thrift straight on TCP: bare, or in the frames that follow a SASL login.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use skep_idl::Message;
use thrift::ApplicationErrorKind;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::intake::Intake;
use super::{Error, Port, Result, sasl};
use crate::session::Caller;

/// How long a refused client may go on sending. Closing on unread bytes would discard our answer.
const LINGER: Duration = Duration::from_secs(1);

struct Connection<'a> {
    stream: BufReader<TcpStream>,
    port: &'a Port,
    /// The bytes left in the current frame, if there are frames. A message may span several.
    frame: Option<usize>,
}

pub async fn serve_bare(stream: TcpStream, peer: IpAddr, port: &Port) -> Result<()> {
    Connection { stream: BufReader::new(stream), port, frame: None }.serve(&Caller::new(peer)).await
}

pub async fn serve_sasl(stream: TcpStream, peer: IpAddr, port: &Port) -> Result<()> {
    let mut connection = Connection { stream: BufReader::new(stream), port, frame: Some(0) };
    match timeout(port.limits.stall_timeout, sasl::negotiate(&mut connection.stream))
        .await
        .map_err(|_| Error::Stalled)?
    {
        Ok(user) => connection.serve(&Caller { login: Some(user), ..Caller::new(peer) }).await,
        Err(error) => {
            connection.linger().await;
            Err(error)
        }
    }
}

impl Connection<'_> {
    async fn serve(&mut self, caller: &Caller) -> Result<()> {
        let outcome = self.answer_calls(caller).await;
        if let Err(error @ Error::Thrift(_)) = &outcome {
            let refusal =
                Message::call("", Bytes::new(), None).exception(ApplicationErrorKind::ProtocolError, error.to_string());
            let _ = timeout(LINGER, self.send(&refusal)).await;
            self.linger().await;
        }
        outcome
    }

    async fn answer_calls(&mut self, caller: &Caller) -> Result<()> {
        // Between messages a client may be silent for as long as it likes.
        while self.frame.is_some_and(|left| left > 0) || !self.stream.fill_buf().await?.is_empty() {
            let call = self.receive().await?;
            let reply = self.port.gateway.answer(caller, call).await?;
            self.send(&reply).await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes> {
        let limit = self.port.limits.max_message_size;
        let mut intake = Intake::new(&self.port.limits);
        loop {
            if self.frame == Some(0) {
                let length = intake.in_time(self.stream.read_u32()).await?? as usize;
                match length {
                    0 => return Err(skep_idl::Error::Malformed("it has an empty frame".into()).into()),
                    _ if length > limit => return Err(skep_idl::Error::TooLarge(limit).into()),
                    _ => self.frame = Some(length),
                }
            }
            let buffered = intake.in_time(self.stream.fill_buf()).await??;
            if buffered.is_empty() {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            let offered = buffered.len().min(self.frame.unwrap_or(usize::MAX));
            let complete = intake.push(&buffered[..offered]).await?;
            let used = offered - complete.as_ref().map_or(0, |(_, unused)| *unused);
            self.stream.consume(used);
            self.frame = self.frame.map(|left| left - used);
            if let Some((message, _)) = complete {
                return Ok(message);
            }
        }
    }

    /// One reply is one frame and one write, which Node's client needs.
    async fn send(&mut self, message: &Message) -> Result<()> {
        let frame = message.to_frame();
        Ok(self
            .stream
            .write_all(&if self.frame.is_some() { frame.with_length() } else { frame.without_length() })
            .await?)
    }

    async fn linger(&mut self) {
        let _ = self.stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy_buf(&mut self.stream, &mut tokio::io::sink())).await;
    }
}
