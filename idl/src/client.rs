//! An async TCLIService client over length-prefixed frames.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::{Error, Message, Request, Result, SaslStatus, decode, read_frame};

const MAX_REPLY_SIZE: usize = i32::MAX as usize;
const MAX_NEGOTIATION_SIZE: usize = 64 * 1024;

/// One connection, which carries one call at a time. After an error or a dropped call it must be discarded.
#[derive(Debug)]
pub struct Client<S> {
    stream: BufReader<S>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    /// A client of a peer that expects frames with no negotiation, as a worker does.
    pub fn framed(stream: S) -> Self {
        Self { stream: BufReader::new(stream) }
    }

    /// Logs in with SASL PLAIN.
    pub async fn login(stream: S, user: &str, password: &str) -> Result<Self> {
        let mut stream = BufReader::new(stream);
        let credentials = format!("\0{user}\0{password}");
        let opening = [SaslStatus::Start.message(b"PLAIN"), SaslStatus::Complete.message(credentials.as_bytes())];
        stream.write_all(&opening.concat()).await?;
        stream.flush().await?;
        let status = stream.read_u8().await?;
        let text = read_frame(&mut stream, MAX_NEGOTIATION_SIZE).await?;
        if status != SaslStatus::Complete as u8 {
            return Err(Error::Refused(String::from_utf8_lossy(&text).into_owned()));
        }
        Ok(Self { stream })
    }

    /// Returns when the peer closes the connection.
    pub async fn until_closed(mut self) {
        let _ = tokio::io::copy_buf(&mut self.stream, &mut tokio::io::sink()).await;
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Reply> {
        decode(&self.exchange(&Message::of(request)).await?.payload)
    }

    /// Sends a call and returns the reply, with neither payload decoded.
    pub async fn exchange(&mut self, call: &Message) -> Result<Message> {
        self.stream.write_all(&call.to_frame().with_length()).await?;
        // TLS may hold back the end of a message.
        self.stream.flush().await?;
        Message::parse(read_frame(&mut self.stream, MAX_REPLY_SIZE).await?)
    }
}
