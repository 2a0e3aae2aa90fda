//! This gateway's view of those that are registered beside it, through the session that holds its own node.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use zookeeper_client::Client;

use super::{Node, nodes};

const PATIENCE: Duration = Duration::from_secs(3);

/// The session and the path of the node, while there is one.
#[derive(Clone, Default)]
pub struct Directory(pub(super) Arc<Mutex<Option<(Client, String)>>>);

impl Directory {
    /// By address, each with whether it is this gateway.
    pub async fn list(&self) -> Result<Vec<(Node, bool)>, String> {
        let registered = self.0.lock().clone();
        let (client, path) = registered.ok_or("This gateway is not registered in ZooKeeper yet. Its log says why")?;
        let (parent, own) = path.rsplit_once('/').unwrap_or_default();
        let found =
            tokio::time::timeout(PATIENCE, nodes(&client, parent)).await.or(Err("ZooKeeper does not answer"))?;
        let mut found = found.map_err(|error| format!("Cannot read {parent} from ZooKeeper: {error}"))?;
        found.sort_by(|one, other| one.address.cmp(&other.address));
        let marked = |node: Node| {
            let is_this = node.name == own;
            (node, is_this)
        };
        Ok(found.into_iter().map(marked).collect())
    }
}
