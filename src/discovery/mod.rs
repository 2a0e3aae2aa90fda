//! Discovery through ZooKeeper, in HiveServer2's layout: one ephemeral node for each server, under a namespace.

mod directory;
mod registration;

use std::time::Duration;

use uuid::Uuid;
use zookeeper_client::{Client, Connector, Error};

pub use self::directory::Directory;
pub use self::registration::{Login, Registration};

const HOST_KEY: &str = "hive.server2.thrift.bind.host";
const PORT_KEY: &str = "hive.server2.thrift.port";

/// A registered server.
pub struct Node {
    name: String,
    pub address: String,
    /// In milliseconds since 1970.
    pub created: i64,
}

impl Node {
    pub fn version(&self) -> Option<&str> {
        value_in(&self.name, "version")
    }
}

/// The addresses of the registered servers, in a random order.
pub async fn servers(hosts: &str, namespace: &str) -> Result<Vec<String>, Error> {
    let client = connector(Duration::from_secs(10)).with_fail_eagerly().connect(hosts).await?;
    let nodes = nodes(&client, &format!("/{}", namespace.trim_matches('/'))).await?;
    let mut addresses: Vec<_> = nodes.into_iter().map(|node| node.address).collect();
    addresses.sort_by_cached_key(|_| Uuid::new_v4());
    Ok(addresses)
}

async fn nodes(client: &Client, parent: &str) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    for name in unless_absent(client.list_children(parent).await)?.unwrap_or_default() {
        if let Some((data, stat)) = unless_absent(client.get_data(&format!("{parent}/{name}")).await)?
            && let Some(address) = address_in(&String::from_utf8_lossy(&data))
        {
            nodes.push(Node { name, address, created: stat.ctime });
        }
    }
    Ok(nodes)
}

fn address_in(data: &str) -> Option<String> {
    if !data.contains('=') {
        return data.contains(':').then(|| data.to_owned());
    }
    Some(format!("{}:{}", value_in(data, HOST_KEY)?, value_in(data, PORT_KEY)?))
}

fn value_in<'a>(pairs: &'a str, key: &str) -> Option<&'a str> {
    pairs.split(';').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

/// Keeps to the requests that ZooKeeper 3.4 knows, which older Hadoop clusters run.
fn connector(session_timeout: Duration) -> Connector {
    Client::connector().with_server_version(3, 4, 0).with_session_timeout(session_timeout)
}

fn unless_absent<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::NoNode) => Ok(None),
        other => other.map(Some),
    }
}
