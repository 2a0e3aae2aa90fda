//! How Thrift messages lie on a connection: bare, in SASL's frames, or in frames that Kerberos signs or encrypts.

use std::io;

use bytes::{Buf, Bytes};
use skep_idl::{Frame, Message};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::intake::Intake;
use super::kerberos::{Layer, WRAPPING_SIZE};
use super::{Result, Stream, send};

/// A message may span several frames, and a frame may hold several messages.
pub enum Framing {
    Bare,
    /// With the bytes that are left in the current frame.
    Plain {
        left: usize,
    },
    /// With what has been unwrapped and not used yet.
    Wrapped {
        layer: Layer,
        unread: Bytes,
    },
}

impl Framing {
    pub fn after_login(layer: Option<Layer>) -> Self {
        layer.map_or(Self::Plain { left: 0 }, |layer| Self::Wrapped { layer, unread: Bytes::new() })
    }

    pub fn has_unread_bytes(&self) -> bool {
        match self {
            Self::Bare => false,
            Self::Plain { left } => *left > 0,
            Self::Wrapped { unread, .. } => !unread.is_empty(),
        }
    }

    pub async fn receive(&mut self, stream: &mut Stream, mut intake: Intake<'_>) -> Result<Bytes> {
        loop {
            let offered = match self {
                Self::Bare => buffered(stream, &intake, usize::MAX).await?,
                Self::Plain { left } => {
                    if *left == 0 {
                        *left = frame_length(stream, &intake, 0).await?;
                    }
                    buffered(stream, &intake, *left).await?
                }
                Self::Wrapped { layer, unread } => {
                    if unread.is_empty() {
                        *unread = layer.unwrap(&token(stream, &mut intake).await?)?.into();
                    }
                    &unread[..]
                }
            };
            let complete = intake.push(offered).await?;
            let used = offered.len() - complete.as_ref().map_or(0, |(_, unused)| *unused);
            match self {
                Self::Bare => stream.consume(used),
                Self::Plain { left } => {
                    stream.consume(used);
                    *left -= used;
                }
                // An idle connection should not keep its last frame's memory.
                Self::Wrapped { unread, .. } if used == unread.len() => *unread = Bytes::new(),
                Self::Wrapped { unread, .. } => unread.advance(used),
            }
            if let Some((message, _)) = complete {
                return Ok(message);
            }
        }
    }

    /// Unless it is wrapped, one reply is one frame and one write, which Node's client needs.
    pub async fn send(&mut self, stream: &mut Stream, message: &Message) -> Result<()> {
        let frame = message.to_frame();
        match self {
            Self::Bare => send(stream, &frame.without_length()).await,
            Self::Plain { .. } => send(stream, &frame.with_length()).await,
            Self::Wrapped { layer, .. } => {
                for (index, piece) in frame.without_length().chunks(layer.capacity).enumerate() {
                    // Wrapping all of a large page at once would hold up the thread's other connections.
                    if index > 0 {
                        tokio::task::yield_now().await;
                    }
                    send(stream, &Frame::new(&layer.wrap(piece)?).with_length()).await?;
                }
                Ok(())
            }
        }
    }
}

async fn frame_length(stream: &mut Stream, intake: &Intake<'_>, overhead: usize) -> Result<usize> {
    match intake.in_time(stream.read_u32()).await?? as usize {
        0 => Err(skep_idl::Error::Malformed("it has an empty frame".into()).into()),
        length if length > intake.max_size + overhead => Err(skep_idl::Error::TooLarge(intake.max_size).into()),
        length => Ok(length),
    }
}

/// At least one byte, which stays in the stream until it is consumed.
async fn buffered<'a>(stream: &'a mut Stream, intake: &Intake<'_>, most: usize) -> Result<&'a [u8]> {
    match intake.in_time(stream.fill_buf()).await?? {
        [] => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        bytes => Ok(&bytes[..bytes.len().min(most)]),
    }
}

/// A whole frame, under the same limits on pace and memory as the message in it.
async fn token(stream: &mut Stream, intake: &mut Intake<'_>) -> Result<Vec<u8>> {
    let (length, mut token) = (frame_length(stream, intake, WRAPPING_SIZE).await?, Vec::new());
    while token.len() < length {
        let bytes = buffered(stream, intake, length - token.len()).await?;
        let used = bytes.len();
        intake.reserve(token.len() + used).await?;
        token.extend_from_slice(bytes);
        stream.consume(used);
    }
    Ok(token)
}
