//! Keeps this gateway's node in ZooKeeper.
//!
//! One loop runs here: connect, create the node, watch it. An expired session is final, so it starts the loop again.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Error, Permission, SaslOptions};

use super::{Directory, HOST_KEY, PORT_KEY, connector};
use crate::auth::Method;
use crate::config::{Config, machine_name};
use crate::drain::Drain;

const RETRY_DELAY: Duration = Duration::from_millis(500);
/// If ZooKeeper is away, the node goes when its session expires.
const DEREGISTER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub enum Login {
    Digest,
    Sasl,
}

pub struct Registration {
    config: Arc<Config>,
    hosts: String,
    /// The namespace's path, with the chroot before it.
    parent: String,
    /// The node's path, before ZooKeeper adds its number.
    prefix: String,
    data: String,
}

impl Registration {
    /// `None` if no ZooKeeper is configured.
    pub fn new(config: &Arc<Config>, listening: SocketAddr) -> Result<Option<Self>, String> {
        let Some(hosts) = &config.zookeeper_hosts else { return Ok(None) };
        let (hosts, chroot) = hosts.split_once('/').unwrap_or((hosts, ""));
        let names = chroot.split('/').chain(config.zookeeper_namespace.split('/')).filter(|name| !name.is_empty());
        let parent: String = names.flat_map(|name| ["/", name]).collect();
        if config.zookeeper_namespace.trim_matches('/').is_empty() {
            return Err("the setting zookeeper.namespace cannot be empty".into());
        }

        let host = advertised_host(config, listening.ip())?;
        let port = config.advertised_port.0.map_or(listening.port(), Into::into);
        let version = config.product_version().replace(['/', ';'], "-");
        let data = if config.publish_settings { settings(config, &host, port) } else { format!("{host}:{port}") };
        let prefix = format!("{parent}/serverUri={host}:{port};version={version};sequence=");
        Ok(Some(Self { config: Arc::clone(config), hosts: hosts.replace(' ', ""), parent, prefix, data }))
    }

    /// Returns once a drain has begun and the node is gone. Deleting the node begins one.
    pub async fn keep(self, drain: Drain, directory: Directory) {
        tokio::select! {
            () = self.until_deleted(&directory) => drain.begin("its node in ZooKeeper was deleted"),
            () = drain.until_begun() => {
                let registered = directory.0.lock().clone();
                if let Some((client, node)) = registered {
                    let _ = tokio::time::timeout(DEREGISTER_TIMEOUT, client.delete(&node, None)).await;
                }
            }
        }
    }

    async fn until_deleted(&self, Directory(registered): &Directory) {
        let mut reported = None;
        loop {
            let outcome = match self.register().await {
                Ok((client, node)) => {
                    *registered.lock() = Some((client.clone(), node.clone()));
                    tracing::info!("Registered in ZooKeeper as {node}");
                    reported = None;
                    watch(&client, &node).await
                }
                Err(error) => Err(error),
            };
            let Err(error) = outcome else { return };
            *registered.lock() = None;
            if reported.as_ref() != Some(&error) {
                tracing::warn!("Not registered in ZooKeeper at {}: {error}. Serving, and trying again", self.hosts);
            }
            reported = Some(error);
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// A failure drops the session, and with it a node whose creation was never acknowledged.
    async fn register(&self) -> Result<(Client, String), Error> {
        let Config { zookeeper_user: user, zookeeper_password: password, zookeeper_login, .. } = &*self.config;
        let connector = connector(self.config.zookeeper_session_timeout);
        let connector = match (user, zookeeper_login) {
            (None, _) => connector,
            (Some(user), Login::Digest) => connector.with_auth("digest", format!("{user}:{password}").as_bytes()),
            (Some(user), Login::Sasl) => connector.with_sasl(SaslOptions::digest_md5(user.clone(), password.clone())),
        };
        let client = connector.connect(&self.hosts).await?;

        let guarded = [Acl::new(Permission::READ, AuthId::anyone()), Acl::new(Permission::ALL, AuthId::authed())];
        let acls = if user.is_some() { Acls::new(&guarded) } else { Acls::anyone_all() };
        // Creating a node that exists needs the right to create it.
        if client.check_stat(&self.parent).await?.is_none() {
            client.mkdir(&self.parent, &CreateMode::Persistent.with_acls(acls)).await?;
        }
        let ephemeral = CreateMode::EphemeralSequential.with_acls(acls);
        let (_, sequence) = client.create(&self.prefix, self.data.as_bytes(), &ephemeral).await?;
        Ok((client, format!("{}{sequence}", self.prefix)))
    }
}

/// What a driver takes from the node, unless its URL says otherwise.
fn settings(config: &Config, host: &str, port: u16) -> String {
    let Config { auth, kerberos, tls, .. } = config;
    // `_HOST` stays in it: a driver keeps the first principal that it reads, even when it moves to another gateway.
    let principal = kerberos.principal.as_ref().filter(|_| auth.has(Method::Kerberos) && kerberos.is_published);
    let kind = match auth.methods[..] {
        [] => "NONE",
        [Method::Jwt] => "JWT",
        [Method::Kerberos] => "KERBEROS",
        _ if principal.is_some() => "KERBEROS",
        _ if auth.has(Method::Ldap) => "LDAP",
        _ => "CUSTOM",
    };
    let mode = if kind == "JWT" { "http;hive.server2.thrift.http.path=cliservice" } else { "binary" };
    // A driver takes only one.
    let strongest = kerberos.protections.iter().max().filter(|_| auth.has(Method::Kerberos));
    let qop = strongest.map_or("auth", |protection| protection.name());
    let principal = principal.map(|name| format!(";hive.server2.authentication.kerberos.principal={name}"));
    format!(
        "hive.server2.authentication={kind};hive.server2.transport.mode={mode};hive.server2.thrift.sasl.qop={qop};\
         {HOST_KEY}={host};{PORT_KEY}={port};hive.server2.use.SSL={}{}",
        tls.is_required,
        principal.unwrap_or_default()
    )
}

/// Returns when someone has deleted the node, and fails when the session has ended.
async fn watch(client: &Client, node: &str) -> Result<(), Error> {
    loop {
        let step = match client.check_and_watch_stat(node).await {
            Ok((Some(_), watcher)) => {
                watcher.changed().await;
                continue;
            }
            // An expiry deletes the node too. Only a live session gets a sync through the leader.
            Ok((None, _)) => client.sync(node).await,
            Err(error) => Err(error),
        };
        if step != Err(Error::ConnectionLoss) {
            return step;
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

fn advertised_host(config: &Config, listening: IpAddr) -> Result<String, String> {
    let host = match &config.advertised_host.0 {
        Some(host) => host.clone(),
        None if listening.is_unspecified() => machine_name(),
        None => listening.to_string(),
    };
    // Drivers split the node's name and data at colons, so an IPv6 address cannot be written there.
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if !is_name(&host) || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) {
        return Err(format!(
            "clients cannot be sent to '{host}'; set zookeeper.advertised_host to a name or IPv4 address"
        ));
    }
    Ok(host)
}
