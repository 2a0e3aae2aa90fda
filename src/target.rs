//! A server to connect to: `jdbc:hive2://host:port/database;option=value?setting=value#variable=value`.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::io;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use skep_idl::tcli::{TOpenSessionReq, TProtocolVersion, TSessionHandle, TStatus};
use skep_idl::{Client, PROXY_USER_KEY};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::auth::{WRONG_PASSWORD, trust};
use crate::discovery;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_millis(200);

pub type Connection = Client<Box<dyn Stream>>;

/// With TLS or without.
pub trait Stream: AsyncRead + AsyncWrite + Debug + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Debug + Send + Sync + Unpin> Stream for S {}

#[derive(Debug, Clone, Default)]
pub struct Target {
    /// The server, or the ZooKeeper servers that list several.
    pub hosts: String,
    /// Present if `hosts` are ZooKeeper's.
    pub namespace: Option<String>,
    /// An option that asks for a transport other than SASL. Skep serves them all on one port, and others do not.
    pub other_transport: Option<String>,
    pub user: Option<String>,
    pub password: Option<Password>,
    pub tls: Option<Arc<ClientConfig>>,
    /// For OpenSession.
    pub configuration: BTreeMap<String, String>,
}

/// How to reach one server, as often as needed.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub address: String,
    user: String,
    password: Password,
    tls: Option<Arc<ClientConfig>>,
}

#[derive(Clone)]
pub struct Password(pub String);

impl Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Password")
    }
}

pub struct Opened {
    pub endpoint: Endpoint,
    pub connection: Connection,
    pub session: TSessionHandle,
    pub protocol: TProtocolVersion,
    /// What the server says of itself.
    pub configuration: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: skep_idl::Error },
    #[error("{}", .0.message())]
    Refused(Box<TStatus>),
    #[error("cannot read /{namespace} from ZooKeeper at {hosts}: {cause}")]
    Discovery { hosts: String, namespace: String, cause: zookeeper_client::Error },
    #[error("no server is registered under /{0} in ZooKeeper")]
    NoServer(String),
}

impl Error {
    pub fn is_wrong_password(&self) -> bool {
        matches!(self, Self::Connect { cause: skep_idl::Error::Refused(text), .. } if text.contains(WRONG_PASSWORD))
    }
}

impl Target {
    /// Opens a session on the first of the servers that will have it, as hive-jdbc does.
    pub async fn open(&self, user: &str, protocol: TProtocolVersion) -> Result<Opened, Error> {
        let addresses =
            match self.namespace.clone() {
                Some(namespace) => discovery::servers(&self.hosts, &namespace)
                    .await
                    .map_err(|cause| Error::Discovery { hosts: self.hosts.clone(), namespace, cause })?,
                None => vec![self.hosts.clone()],
            };
        let request = TOpenSessionReq::new(protocol, user.to_owned(), None, self.configuration.clone());
        let mut failure = Error::NoServer(self.namespace.clone().unwrap_or_default());
        for address in addresses {
            match self.endpoint(address, user).open(&request).await {
                Ok(opened) => return Ok(opened),
                // To try a wrong password on every server could lock its account in a directory.
                Err(error) if error.is_wrong_password() => return Err(error),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub fn endpoint(&self, address: String, user: &str) -> Endpoint {
        Endpoint {
            address,
            user: user.to_owned(),
            password: self.password.clone().unwrap_or_else(|| Password("anonymous".into())),
            tls: self.tls.clone(),
        }
    }

    /// The users that the URL asks to act for, in any of its parts. The one that OpenSession prefers comes first.
    pub fn proxy_users(&self) -> impl Iterator<Item = &String> {
        let prefixes = ["set:hivevar:", "set:hiveconf:", ""].into_iter();
        prefixes.filter_map(|prefix| self.configuration.get(&format!("{prefix}{PROXY_USER_KEY}")))
    }

    /// The server's certificate must be for its host, and signed by an authority in the PEM file, or else the system's.
    pub fn use_tls(&mut self, ca_file: Option<&Path>) -> Result<(), String> {
        self.tls = Some(Arc::new(trust::tls_client(ca_file)?));
        Ok(())
    }
}

impl Endpoint {
    pub async fn connect(&self) -> Result<Connection, Error> {
        let login = async { Client::login(self.stream().await?, &self.user, &self.password.0).await };
        let outcome = tokio::time::timeout(CONNECT_TIMEOUT, login).await;
        outcome.unwrap_or_else(|elapsed| Err(skep_idl::Error::Io(elapsed.into()))).map_err(|cause| self.failed(cause))
    }

    pub async fn until_accepting(&self) {
        while self.connect().await.is_err() {
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn stream(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = self.tls.clone() else { return Ok(Box::new(stream)) };
        let host = self.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(tls).connect(name, stream).await?))
    }

    async fn open(self, request: &TOpenSessionReq) -> Result<Opened, Error> {
        let mut connection = self.connect().await?;
        let reply = connection.call(request).await.map_err(|cause| self.failed(cause))?;
        let session = reply.session_handle.filter(|_| reply.status.is_success());
        let session = session.ok_or_else(|| Error::Refused(reply.status.into()))?;
        let configuration = reply.configuration.unwrap_or_default();
        Ok(Opened { endpoint: self, connection, session, protocol: reply.server_protocol_version, configuration })
    }

    fn failed(&self, cause: skep_idl::Error) -> Error {
        Error::Connect { address: self.address.clone(), cause }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let rest = url.strip_prefix("jdbc:hive2://").unwrap_or(url);
        let (rest, variables) = cut(rest, '#');
        let (rest, settings) = cut(rest, '?');
        let (rest, options) = cut(rest, ';');
        let (host, database) = cut(rest, '/');
        if host.is_empty() || url.contains("://") && !url.starts_with("jdbc:hive2://") {
            return Err("expected jdbc:hive2://HOST:PORT/DATABASE or HOST:PORT".into());
        }
        if host.contains('@') {
            return Err("give a user and a password as the options user= and password=, and not before the host".into());
        }
        let mut target = Self::default();
        let (mut discovers, mut namespace) = (false, "hiveserver2");
        let (mut uses_tls, mut ca_file) = (false, None);
        for (key, value) in pairs(options) {
            match key {
                "user" => target.user = Some(value.into()),
                "password" => target.password = Some(Password(value.into())),
                "ssl" => uses_tls = value.to_lowercase().parse().map_err(|_| "the option ssl must be true or false")?,
                "sslTrustStore" => ca_file = Some(Path::new(value)),
                "trustStorePassword" => return Err("sslTrustStore must be a PEM file, which has no password".into()),
                PROXY_USER_KEY => drop(target.configuration.insert(key.into(), value.into())),
                "serviceDiscoveryMode" if value.eq_ignore_ascii_case("zooKeeper") => discovers = true,
                "zooKeeperNamespace" => namespace = value,
                "httpPath" => {}
                "transportMode" if value.eq_ignore_ascii_case("binary") => {}
                "transportMode" => target.other_transport = Some(format!("{key}={value}")),
                "auth" if value.eq_ignore_ascii_case("noSasl") => {
                    target.other_transport = Some(format!("{key}={value}"))
                }
                _ => return Err(format!("the option '{key}' is not supported")),
            }
        }
        if host.contains(',') && !discovers {
            return Err("several hosts need the option serviceDiscoveryMode=zooKeeper".into());
        }
        if uses_tls {
            target.use_tls(ca_file)?;
        } else if ca_file.is_some() {
            return Err("the option sslTrustStore needs ssl=true".into());
        }
        let has_port = host.rsplit(']').next().is_some_and(|tail| tail.contains(':'));
        target.hosts = if has_port || discovers { host.to_owned() } else { format!("{host}:10000") };
        target.namespace = discovers.then(|| namespace.to_owned());
        target.configuration.extend((!database.is_empty()).then(|| ("use:database".into(), database.into())));
        for (prefix, text) in [("hiveconf", settings), ("hivevar", variables)] {
            target.configuration.extend(pairs(text).map(|(key, value)| (format!("set:{prefix}:{key}"), value.into())));
        }
        Ok(target)
    }
}

fn cut(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(';').filter(|pair| !pair.is_empty()).map(|pair| cut(pair, '='))
}
