//! The one port. Every client speaks first, so its first byte tells which transport it wants.
//!
//! [`serve`] accepts connections, and gives each a task of its own.

mod binary;
mod http;
mod intake;
mod sasl;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use skep_idl::SaslStatus;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::intake::Limits;
use crate::gateway::Gateway;
use crate::rest;

const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(120));

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the client stalled for longer than server.stall_timeout")]
    Stalled,
    #[error("{0}")]
    Unsupported(&'static str),
    #[error(transparent)]
    Thrift(#[from] skep_idl::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// What every connection shares.
struct Port {
    gateway: Arc<Gateway>,
    limits: Limits,
    rest: Router,
}

pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>) {
    let slots = Arc::new(Semaphore::new(gateway.config.max_connections.get() as usize));
    let port =
        Arc::new(Port { limits: Limits::new(&gateway.config), rest: rest::routes(Arc::clone(&gateway)), gateway });
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually too many open files, which trying again at once would not cure.
                tracing::warn!("Cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Ok(slot) = Arc::clone(&slots).try_acquire_owned() else {
            tracing::warn!(%peer, "Refused a connection: server.max_connections is reached");
            continue;
        };
        let port = Arc::clone(&port);
        tokio::spawn(async move {
            match converse(stream, peer.ip(), port).await {
                Ok(()) | Err(Error::Io(_)) => {}
                Err(error) => tracing::info!(%peer, "Closed a connection: {:?}", error.to_string()),
            }
            drop(slot);
        });
    }
}

async fn converse(stream: TcpStream, peer: IpAddr, port: Arc<Port>) -> Result<()> {
    const THRIFT_VERSION: u8 = 0x80;
    const TLS_HANDSHAKE: u8 = 0x16;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    let mut first = [0];
    if timeout(port.limits.stall_timeout, stream.peek(&mut first)).await.map_err(|_| Error::Stalled)?? == 0 {
        return Ok(());
    }
    match first[0] {
        byte if byte == SaslStatus::Start as u8 => binary::serve_sasl(stream, peer, &port).await,
        THRIFT_VERSION => binary::serve_bare(stream, peer, &port).await,
        b'A'..=b'Z' => http::serve(stream, peer, port).await,
        TLS_HANDSHAKE => Err(Error::Unsupported("the client asked for TLS, which is not supported")),
        _ => Err(Error::Unsupported("the client speaks neither SASL, nor Thrift's binary protocol, nor HTTP")),
    }
}
