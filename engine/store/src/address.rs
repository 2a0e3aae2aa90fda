//! A place in a form that another process can open, with the access that this one has and no settings of its own.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::remote::{Remote, Uri};
use crate::{Login, MAX_CONNECTED, Place, Result, Settings};

/// How the variables begin that lead to a role of this host, and mean nothing on another.
const OF_THIS_HOST: [&str; 3] = ["aws_container_", "aws_web_identity_", "aws_role_"];

/// The stores that addresses have led to. One is used again only for the very same access.
static OPENED: LazyLock<Mutex<HashMap<(String, Access), Remote>>> = LazyLock::new(Mutex::default);

/// It may hold secrets, which only its serialized form shows. Whoever opens it checks no permission.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Address(Target);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Target {
    Local(PathBuf),
    Remote { uri: String, access: Box<Access> },
}

/// All that goes into a connection to one store.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Access {
    /// Those for its kind of store.
    pub settings: BTreeMap<String, String>,
    /// The `AWS_` variables of the process that first reached it, in lower case.
    variables: BTreeMap<String, String>,
    pub login: Login,
}

impl Place {
    pub fn address(&self) -> Address {
        Address(match self {
            Self::Local(path) => Target::Local(path.clone()),
            Self::Remote(Remote { uri, access, .. }) => {
                Target::Remote { uri: uri.to_string(), access: Box::new(Access::clone(access)) }
            }
        })
    }
}

impl Address {
    pub fn open(&self) -> Result<Place> {
        let (uri, access) = match &self.0 {
            Target::Local(path) => return Ok(Place::Local(path.clone())),
            Target::Remote { uri, access } => (Uri::parse(uri)?, Access::clone(access)),
        };
        // As in the registry, a statement's own login is not kept.
        if !access.login.is_servers() {
            return Remote::connect(uri, access).map(Place::Remote);
        }
        let (key, mut opened) = ((uri.origin.clone(), access.clone()), OPENED.lock());
        if let Some(known) = opened.get(&key) {
            return Ok(Place::Remote(known.at(uri.path)));
        }
        let remote = Remote::connect(uri, access)?;
        if opened.len() >= MAX_CONNECTED {
            opened.clear();
        }
        opened.insert(key, remote.clone());
        Ok(Place::Remote(remote))
    }
}

impl Access {
    /// It takes nothing that this store has no use for.
    pub fn new(uri: &Uri, settings: &Settings, login: &Login) -> Self {
        let (settings, variables) = if uri.is_hdfs() {
            (settings.hdfs.clone(), BTreeMap::new())
        } else if login.has_endpoint() {
            Default::default()
        } else {
            (settings.s3.clone(), s3_variables())
        };
        Self { settings, variables, login: login.clone() }
    }

    /// With no keys, each host signs with its own identity. With keys, nothing of its own may be mixed in.
    pub fn s3_environment(&self) -> object_store::Result<AmazonS3Builder> {
        let mut keys = self.settings.keys().chain(self.variables.keys());
        let has_keys = keys.any(|key| matches!(key.parse(), Ok(AmazonS3ConfigKey::AccessKeyId)));
        let own = if has_keys { AmazonS3Builder::new() } else { AmazonS3Builder::from_env() };
        self.variables.iter().try_fold(own, |builder, (key, value)| Ok(builder.with_config(key.parse()?, value)))
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

fn s3_variables() -> BTreeMap<String, String> {
    let variables = std::env::vars_os().filter_map(|(key, value)| {
        Some((key.to_str().filter(|key| key.starts_with("AWS_"))?.to_ascii_lowercase(), value.into_string().ok()?))
    });
    let travels = |key: &str| {
        key.parse::<AmazonS3ConfigKey>().is_ok() && !OF_THIS_HOST.iter().any(|start| key.starts_with(start))
    };
    variables.filter(|(key, _)| travels(key)).collect()
}
