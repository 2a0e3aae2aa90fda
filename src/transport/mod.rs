//! The one port. Every client speaks first, so its first byte tells which transport it wants.
//!
//! [`serve`] accepts connections, and gives each a task of its own. With authentication on, no call or request gets
//! past this module without a proved login, but for those that [`http`] lists as open.

mod binary;
mod client;
mod framing;
mod headers;
mod http;
mod intake;
mod kerberos;
mod lobby;
mod pace;
mod sasl;
mod sites;
mod tls;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::future::OptionFuture;
use skep_idl::SaslStatus;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::client::Client;
use self::intake::Limits;
use self::kerberos::Kerberos;
pub use self::kerberos::{Protection, Rules};
use self::lobby::Lobby;
use self::pace::Paced;
use self::sites::Sites;
use crate::auth::Refusal;
use crate::config::Config;
use crate::gateway::Gateway;

const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(120));
/// How long a refused client may go on sending. Closing on unread bytes would discard our answer.
const LINGER: Duration = Duration::from_secs(1);
const TLS_REQUIRED: &str = "This server requires TLS; add ssl=true to the JDBC URL, or use https";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the client stalled for longer than server.stall_timeout")]
    Stalled,
    #[error("{0}")]
    Unwelcome(&'static str),
    #[error("the TLS handshake failed: {0}")]
    Handshake(io::Error),
    /// It has been audited.
    #[error(transparent)]
    Login(#[from] Refusal),
    #[error("a frame's Kerberos protection failed: {0}")]
    Protection(#[from] skep_gss::Error),
    #[error(transparent)]
    Thrift(#[from] skep_idl::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// A TCP connection, or TLS over one.
type Stream = BufReader<Box<dyn Duplex>>;

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// What the server proves itself with.
pub struct Keys {
    tls: Option<TlsAcceptor>,
    kerberos: Option<Kerberos>,
}

impl Keys {
    /// Fails, with the cause, if the settings cannot work.
    pub fn load(config: &Config) -> std::result::Result<Self, String> {
        Ok(Self { tls: tls::acceptor(&config.tls)?, kerberos: Kerberos::load(config)? })
    }

    pub fn principal(&self) -> Option<&str> {
        self.kerberos.as_ref().map(|kerberos| kerberos.principal.as_str())
    }
}

/// What every connection shares.
struct Port {
    gateway: Arc<Gateway>,
    keys: Keys,
    limits: Limits,
    slots: Arc<Semaphore>,
    lobby: Arc<Lobby>,
    sites: Sites,
    turn_to_poll: Arc<Semaphore>,
    routes: Router,
}

pub async fn serve(listener: TcpListener, keys: Keys, gateway: Arc<Gateway>) {
    let config = Arc::clone(&gateway.config);
    let port = Arc::new(Port {
        keys,
        limits: Limits::new(&config),
        slots: Arc::new(Semaphore::new(config.max_connections.get() as usize)),
        lobby: Arc::new(Lobby::new(&config)),
        sites: Sites::new(&config),
        turn_to_poll: pace::turn(),
        routes: http::routes(&gateway),
        gateway,
    });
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
        let Some(slot) = port.slot().await else {
            tracing::warn!(%peer, "Refused a connection: server.max_connections is reached");
            port.gateway.audit.refusal(None, peer.ip(), "server.max_connections is reached");
            continue;
        };
        let place = config.auth.is_on().then(|| Arc::new(port.lobby.enter(peer.ip())));
        let client = Client { port: Arc::clone(&port), peer: peer.ip(), is_secure: false, place };
        tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                Some(error) = OptionFuture::from(client.place.as_ref().map(|place| place.until_lost())) => Err(error),
                outcome = converse(stream, client.clone()) => outcome,
            };
            match outcome {
                Ok(()) | Err(Error::Io(_) | Error::Login(_)) => {}
                Err(error) => {
                    tracing::info!(%peer, "Closed a connection: {:?}", error.to_string());
                    if client.is_waiting() {
                        client.refuse(None, &error.to_string());
                    }
                }
            }
            drop((client, slot));
        });
    }
}

impl Port {
    /// If none is free, it takes that of a connection that has not logged in.
    async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        match Arc::clone(&self.slots).try_acquire_owned() {
            Err(_) if self.lobby.dismiss_one() => {
                timeout(LINGER, Arc::clone(&self.slots).acquire_owned()).await.ok()?.ok()
            }
            free => free.ok(),
        }
    }

    /// Waits for a step that comes before the first call.
    async fn greet<T>(&self, step: impl Future<Output = T>) -> Result<T> {
        timeout(self.limits.greeting_timeout, step).await.map_err(|_| Error::Stalled)
    }
}

async fn converse(socket: TcpStream, mut client: Client) -> Result<()> {
    const SASL_START: u8 = SaslStatus::Start as u8;
    const THRIFT_VERSION: u8 = 0x80;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let port = Arc::clone(&client.port);
    let (mut stream, is_secure) = port.greet(open(socket, &port)).await??;
    client.is_secure = is_secure;
    let Some(first) = port.greet(stream.fill_buf()).await??.first().copied() else { return Ok(()) };

    if port.gateway.config.tls.is_required && !is_secure {
        let farewell = match first {
            SASL_START => SaslStatus::Bad.message(TLS_REQUIRED.as_bytes()).into(),
            THRIFT_VERSION => binary::farewell(TLS_REQUIRED.into()).to_frame().without_length(),
            _ => http::farewell(TLS_REQUIRED).into(),
        };
        let refusal = client.refuse(None, TLS_REQUIRED);
        send(&mut stream, &farewell).await?;
        linger(&mut stream).await;
        return Err(refusal.into());
    }
    match first {
        SASL_START => binary::serve_sasl(stream, &client).await,
        THRIFT_VERSION => binary::serve_bare(stream, &client).await,
        b'A'..=b'Z' => http::serve(stream, &client).await,
        _ => Err(Error::Unwelcome("the client speaks neither SASL, nor Thrift's binary protocol, nor HTTP")),
    }
}

/// Shakes hands if the client starts with TLS, and says whether it did.
async fn open(socket: TcpStream, port: &Port) -> Result<(Stream, bool)> {
    const TLS_HANDSHAKE: u8 = 0x16;
    let mut first = [0];
    socket.peek(&mut first).await?;
    let (input, output) = socket.into_split();
    let socket = tokio::io::join(Paced::new(input, Arc::clone(&port.turn_to_poll)), output);
    if first != [TLS_HANDSHAKE] {
        return Ok((BufReader::new(Box::new(socket)), false));
    }
    let tls =
        port.keys.tls.as_ref().ok_or(Error::Unwelcome("the client asked for TLS, but tls.certificate is not set"))?;
    Ok((BufReader::new(Box::new(tls.accept(socket).await.map_err(Error::Handshake)?)), true))
}

/// TLS holds back what is not flushed.
async fn send(stream: &mut Stream, bytes: &[u8]) -> Result<()> {
    stream.write_all(bytes).await?;
    Ok(stream.flush().await?)
}

async fn linger(stream: &mut Stream) {
    let discard = async {
        let _ = stream.shutdown().await;
        tokio::io::copy_buf(stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, discard).await;
}
