//! The server's settings. Each is declared once, and `conf/skep.toml` is printed from these declarations.

mod cluster;
mod logins;
mod monitoring;
mod port;
mod queue;
mod rest;
mod spill;
mod tenants;
mod values;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use skep_idl::{CURRENT_CATALOG, OWN_CATALOG};
use skep_metastore::Address;
use skep_metastore::jobs::Limits;
use skep_metastore::rights::Policy;
use toml::{Table, Value};
use tracing::level_filters::LevelFilter;
use url::Host;

pub use self::cluster::{Cluster, SchedulerAddress};
pub use self::logins::{Auth, Jwt, Ldap};
pub use self::monitoring::{History, LogFormat};
pub use self::port::{Kerberos, Tls};
pub use self::queue::Queue;
pub use self::rest::Rest;
pub use self::spill::Spill;
pub use self::tenants::{Proxy, Tenants};
use self::values::{Auto, Setting};
use crate::discovery::Login;
use crate::pool::{NATIVE, SPARK, ShareLevel};
use crate::secrets;
use crate::target::Target;

/// Declares a struct of settings. Those in its brackets are further such structs, for sections with files of their own.
macro_rules! settings {
    (
        $name:ident $([$($part:ident: $part_type:ty),*])?
        $(#[doc = $doc:literal] $key:literal $field:ident: $type:ty = $default:literal,)*
    ) => {
        #[derive(Debug)]
        pub struct $name {
            $(#[doc = $doc] pub $field: $type,)*
            $($(pub $part: $part_type,)*)?
        }

        impl $name {
            /// Each setting's key, description and default.
            pub(super) fn declared() -> Vec<(&'static str, &'static str, toml::Value)> {
                [vec![$(($key, $doc, toml::Value::from($default)),)*], $($(<$part_type>::declared(),)*)?].concat()
            }

            pub(super) fn from_values(
                values: &std::collections::BTreeMap<String, toml::Value>,
            ) -> Result<Self, $crate::config::Error> {
                Ok(Self {
                    $($field: $crate::config::read($key, values.get($key).unwrap_or(&toml::Value::from($default)))?,)*
                    $($($part: <$part_type>::from_values(values)?,)*)?
                })
            }
        }
    };
}

use settings;

settings! {
    Config [
        queue: Queue, spill: Spill, cluster: Cluster, history: History, rest: Rest,
        auth: Auth, ldap: Ldap, jwt: Jwt, kerberos: Kerberos, tls: Tls, tenants: Tenants, source: Source
    ]

    /// The address to listen on. Beyond loopback, it needs auth.methods or auth.trust_network.
    "server.bind" bind: IpAddr = "127.0.0.1",
    /// The one port for SASL, bare Thrift and HTTP. 0 picks a free one.
    "server.port" port: u16 = 10000,
    /// Further names by which HTTP clients call this server, such as a reverse proxy's. With any, others are refused.
    "server.allowed_hosts" allowed_hosts: Vec<Host> = "",
    /// The folder for the catalog, managed tables and temporary files. Several gateways may share it.
    "server.data_dir" data_dir: PathBuf = "skep-data",
    /// How much goes to standard error: off, error, warn, info or debug.
    "server.log_level" log_level: LevelFilter = "info",
    /// The form of those lines: text, or json for one object on each.
    "server.log_format" log_format: LogFormat = "text",
    /// Connections beyond this many are closed at once.
    "server.max_connections" max_connections: NonZeroU32 = 10000,
    /// The largest Thrift message that a client may send.
    "server.max_message_size" max_message_size: ByteSize = "16MiB",
    /// How long a client may take over each 64 KiB of a message, or to start talking. Idle HTTP sockets close then.
    "server.stall_timeout" stall_timeout: Duration = "10s",
    /// The product name that drivers see. They switch features on it.
    "server.product_name" product_name: String = "Apache Hive",
    /// The version that drivers and version() see. "auto" is 3.1.3-skep- and Skep's own version.
    "server.product_version" product_version: Auto<String> = "auto",
    /// How long a drain may take. Sessions can start statements for the first half of this.
    "server.drain_timeout" drain_timeout: Duration = "5m",
    /// How long a drain waits for the next call of a client that has not read all of a result.
    "server.drain_idle_timeout" drain_idle_timeout: Duration = "30s",

    /// A postgres:// URL, for gateways on several hosts. With none, the metastore is SQLite in the data folder.
    "metastore.url" metastore_url: Option<String> = "",

    /// The servers to register in, as HOST:PORT,HOST:PORT and perhaps a /CHROOT. With none, Skep does not register.
    "zookeeper.hosts" zookeeper_hosts: Option<String> = "",
    /// The node under which gateways register: zooKeeperNamespace in a client's URL.
    "zookeeper.namespace" zookeeper_namespace: String = "hiveserver2",
    /// The host that clients are sent to. "auto" is server.bind, or the machine's name if that is every address.
    "zookeeper.advertised_host" advertised_host: Auto<String> = "auto",
    /// The port that clients are sent to. "auto" is the one that Skep listens on.
    "zookeeper.advertised_port" advertised_port: Auto<NonZeroU16> = "auto",
    /// Whether the node holds Hive's key=value settings, or else only HOST:PORT, which Hive 1.2 drivers need.
    "zookeeper.publish_settings" publish_settings: bool = true,
    /// How long the node of a gateway that has died stays.
    "zookeeper.session_timeout" zookeeper_session_timeout: Duration = "20s",
    /// The user to log in as. Anyone can then read Skep's nodes, and only this user change them.
    "zookeeper.user" zookeeper_user: Option<String> = "",
    /// That user's password.
    "zookeeper.password" zookeeper_password: String = "",
    /// How to log in: ZooKeeper's "digest" scheme, or "sasl" for DIGEST-MD5.
    "zookeeper.login" zookeeper_login: Login = "digest",

    /// The most sessions that may be open at once.
    "session.max_count" max_sessions: NonZeroU32 = 10000,
    /// The most sessions that one user may have open.
    "session.max_per_user" max_sessions_per_user: NonZeroU32 = 5000,
    /// Accounts that get no session without OpenSession, like those in [proxies]. It lets them act for nobody.
    "session.proxy_accounts" proxy_accounts: Vec<String> = "hue",
    /// A session with no calls and no running statement for this long is closed.
    "session.idle_timeout" session_idle_timeout: Duration = "4h",
    /// The most operations that one session may have open.
    "session.max_operations" max_operations: NonZeroU32 = 1000,
    /// An operation that is not running and gets no calls for this long is closed, and its result is dropped.
    "session.operation_idle_timeout" operation_idle_timeout: Duration = "2h",

    /// The most worker processes. At the limit, a new user takes the place of the one that has been idle longest.
    "worker.max_count" max_workers: NonZeroU16 = 32,
    /// Who shares workers: each "connection" has its own, or each "user" or "group", or the whole "server".
    "worker.share_level" share_level: ShareLevel = "user",
    /// How many workers a user gets for one queue and memory size. Another starts when those there are all full.
    "worker.max_per_user" max_workers_per_user: NonZeroU16 = 2,
    /// How many workers are kept started for the next new user.
    "worker.spares" spare_workers: u16 = 1,
    /// A worker with no running statement and no unread result for this long is ended. Its sessions move to a new one.
    "worker.idle_timeout" worker_idle_timeout: Duration = "30m",
    /// A worker or Spark job of this age takes no more statements, and ends when it is idle.
    "worker.max_age" max_age: Duration = "24h",
    /// A worker or Spark job that does not answer a health check in this time is ended. Calls to a named engine fail.
    "worker.health_timeout" health_timeout: Duration = "60s",
    /// The memory for one worker's joins, sorts and aggregates. "auto" is half of the machine's.
    "worker.memory_limit" memory_limit: Auto<ByteSize> = "auto",
    /// How many statements run at once on one engine. The rest wait in a queue.
    "worker.max_running_statements" max_running_statements: NonZeroU16 = 16,
    /// How much of a result is kept on disk after it has been read, so that FETCH_FIRST can return to its start.
    "worker.max_spool_size" max_spool_size: ByteSize = "1GiB",

    /// The folder or s3:// or hdfs:// URI for new warehouse tables. With none, their files are in the data folder.
    "warehouse.location" warehouse_location: Option<String> = "",
    /// One worker's cache of decoded pages, also of Parquet files. "auto" is a quarter of worker.memory_limit, on top of it.
    "warehouse.cache_size" cache_size: Auto<ByteSize> = "auto",
    /// Whether workers compact tables in the background.
    "warehouse.compaction" compacts: bool = true,
    /// A worker that is silent for this long loses its writes and jobs, and their files are removed.
    "warehouse.lease_timeout" lease_timeout: Duration = "60s",
    /// How long a file stays after its table has let go of it, and longer while a query reads it.
    "warehouse.grace_time" grace_time: Duration = "1m",

    /// Whether the gateway runs a job worker, from the first job on. Without one, jobs wait for a `skep builder`.
    "jobs.builder" has_builder: bool = true,
    /// How many jobs one job worker runs at once. It takes fewer while memory is short.
    "jobs.max_running" max_running_jobs: NonZeroU16 = 8,
    /// With this many loads and syncs waiting, another is refused.
    "jobs.max_waiting" max_waiting_jobs: NonZeroU16 = 1024,
    /// How many loads run at once on one resource, or WITH BROKER, on all job workers together.
    "jobs.max_per_resource" max_jobs_per_resource: NonZeroU16 = 5,
    /// How many jobs run at once in one database. With that many, an INSERT into its warehouse tables fails.
    "jobs.max_per_database" max_jobs_per_database: NonZeroU16 = 100,
    /// How long an ended job is listed, and its label stays taken.
    "jobs.keep_time" job_keep_time: Duration = "3d",
    /// How many ended jobs of each kind a database keeps. The label of an older one is free again.
    "jobs.keep_count" job_keep_count: NonZeroU16 = 1000,

    /// The folders and URIs where tables may be. "auto" is any on loopback with no logins, and else none.
    "files.allowed_roots" allowed_roots: Auto<Vec<String>> = "auto",

    /// The URL of an S3 server that is not Amazon's. An empty setting here is taken from the AWS_* variables.
    "s3.endpoint" s3_endpoint: Option<String> = "",
    /// The region of the buckets.
    "s3.region" s3_region: Option<String> = "",
    /// With no key here or in the environment, the machine's own role is used.
    "s3.access_key_id" s3_access_key_id: Option<String> = "",
    /// The key's secret.
    "s3.secret_access_key" s3_secret_access_key: Option<String> = "",

    /// Hadoop's settings for the HDFS client. They replace those in HADOOP_CONF_DIR.
    "hdfs.*" hdfs: BTreeMap<String, String> = "\"fs.defaultFS\" = \"hdfs://namenode.example.com:8020\"",

    /// Hive Metastores to attach, each as a catalog of this name. Several addresses are parted by commas.
    "catalogs.*" catalogs: BTreeMap<String, String> = "hive = \"thrift://metastore.example.com:9083\"",

    /// The members of each group, for rights. For worker.share_level, a user's group is the first that lists them.
    "groups.*" groups: BTreeMap<String, Vec<String>> = "analysts = [\"alice\", \"bob\"]",

    /// HiveServer2 endpoints that a session can choose by name with skep.engine.
    "engines.*" engines: BTreeMap<String, Target> = "hive = \"jdbc:hive2://hive.example.com:10000\"",

    /// Spark's folder, which holds bin/spark-submit. With it, a session can set skep.engine=spark.
    "spark.home" spark_home: Option<PathBuf> = "",
    /// Where Spark's executors run: local[*], yarn, k8s://... or spark://...
    "spark.master" spark_master: String = "local[*]",
    /// Whether a job runs as its user, through --proxy-user, or else as the gateway's account.
    "spark.impersonate" spark_impersonates: bool = true,
    /// The keys that a session may give to spark-submit.
    "spark.allowed_keys" spark_allowed_keys: Vec<String> = "spark.app.name, spark.cores.max, spark.driver.cores, \
        spark.driver.maxResultSize, spark.driver.memory, spark.driver.memoryOverhead, \
        spark.dynamicAllocation.enabled, spark.dynamicAllocation.maxExecutors, spark.dynamicAllocation.minExecutors, \
        spark.executor.cores, spark.executor.instances, spark.executor.memory, spark.executor.memoryOverhead, \
        spark.yarn.queue, spark.yarn.tags",
    /// The most Spark jobs. At either limit, a new one takes the place of the one that has been idle longest.
    "spark.max_jobs" max_spark_jobs: NonZeroU16 = 16,
    /// The most Spark jobs of one user, who gets one for each choice of the allowed keys.
    "spark.max_jobs_per_user" max_spark_jobs_per_user: NonZeroU16 = 4,
    /// How long a job may take to start.
    "spark.start_timeout" spark_start_timeout: Duration = "5m",
    /// A job with no running statement, unread result or temporary object for this long is stopped.
    "spark.idle_timeout" spark_idle_timeout: Duration = "30m",

    /// Settings for every Spark job. A session's allowed keys replace them.
    "spark.conf.*" spark_conf: BTreeMap<String, String> = "\"spark.sql.shuffle.partitions\" = 64",
}

/// The file that the settings came from. It is a part with no settings of its own.
#[derive(Debug)]
pub struct Source(Option<PathBuf>);

impl Source {
    fn declared() -> Vec<(&'static str, &'static str, Value)> {
        Vec::new()
    }

    fn from_values(_: &BTreeMap<String, Value>) -> Result<Self, Error> {
        Ok(Self(None))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("unknown setting '{key}'; did you mean '{nearest}'?")]
    Unknown { key: String, nearest: &'static str },
    #[error("the setting {key} cannot be {value}: {cause}")]
    Invalid { key: &'static str, value: String, cause: String },
    #[error("in the section {key}, {cause}")]
    InSection { key: &'static str, cause: String },
    #[error("{0}")]
    Unusable(&'static str),
}

impl Config {
    /// The defaults, then the file, then `overrides` in order.
    pub fn load(file: Option<&Path>, overrides: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        if let Some(path) = file {
            let unreadable = |cause: String| Error::File { path: path.to_owned(), cause };
            let text = std::fs::read_to_string(path).map_err(|error| unreadable(error.to_string()))?;
            // The error's own text repeats the line, which may hold a password.
            let malformed = |error: toml::de::Error| {
                let line =
                    text.bytes().take(error.span().unwrap_or_default().start).filter(|byte| *byte == b'\n').count();
                unreadable(format!("line {}: {}", line + 1, error.message()))
            };
            flatten("", text.parse().map_err(malformed)?, &mut values);
        }
        values.extend(overrides.into_iter().map(|(key, value)| (key, Value::String(value))));

        let keys: Vec<_> = Self::declared().into_iter().map(|(key, ..)| key).collect();
        keys.iter().for_each(|key| gather_section(key, &mut values));
        if let Some(key) = values.keys().find(|key| !keys.contains(&key.as_str())) {
            let typed = key.to_lowercase();
            // The section is often left out.
            let distance =
                |known: &&str| known.split('.').skip(1).chain([*known]).map(|k| strsim::levenshtein(&typed, k)).min();
            return Err(Error::Unknown {
                // With its equals sign left out, the value of a --set is part of the key.
                key: secrets::before_secrets(key.split(' ').next().unwrap_or_default()).into(),
                nearest: keys.into_iter().min_by_key(distance).unwrap_or(""),
            });
        }
        Self { source: Source(file.map(Path::to_owned)), ..Self::from_values(&values)? }.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        // The URL may hold a password, so it is not repeated.
        let is_postgres = |url: &String| url.starts_with("postgres://") || url.starts_with("postgresql://");
        let is_catalog_name = |name: &String| {
            name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                && !name.is_empty()
                && ![OWN_CATALOG, CURRENT_CATALOG].contains(&name.as_str())
        };
        Err(Error::Unusable(if !self.metastore_url.iter().all(is_postgres) {
            "the setting metastore.url must start with postgres://"
        } else if self.engines.contains_key(NATIVE) || self.engines.contains_key(SPARK) {
            "the names native and spark are taken, and cannot be used in [engines]"
        } else if self.engines.values().any(|target| target.hosts.contains('@')) {
            "a URL in [engines] gives its login as ;user=NAME;password=PASSWORD, and not before the host"
        } else if !self.catalogs.keys().all(is_catalog_name) {
            "a name in [catalogs] must be of lower-case letters, digits and underscores, and not skep or spark_catalog"
        } else if !self.catalogs.values().flat_map(|all| all.split(',')).all(|one| one.trim().starts_with("thrift://"))
        {
            "an address in [catalogs] must start with thrift://"
        } else if self.warehouse_location.as_ref().is_some_and(|text| !text.starts_with('/') && !text.contains(":/")) {
            "the setting warehouse.location must be an absolute path, or an s3:// or hdfs:// URI"
        } else if self.lease_timeout.min(self.grace_time) < Duration::from_secs(1) {
            "the settings warehouse.lease_timeout and warehouse.grace_time must be at least 1s"
        } else if self.spark_home.as_ref().is_some_and(|home| !home.join("bin/spark-submit").is_file()) {
            "the folder in the setting spark.home has no bin/spark-submit"
        } else {
            return Ok(self);
        }))
    }

    pub fn file(&self) -> Option<&Path> {
        self.source.0.as_deref()
    }

    pub fn metastore(&self) -> Address {
        Address::new(&self.data_dir, self.metastore_url.as_deref())
    }

    pub fn policy(&self) -> Policy {
        Policy { is_enforced: self.auth.is_on(), admins: self.auth.admins.clone(), groups: self.groups.clone() }
    }

    /// `None` if there is no audit log.
    pub fn audit_file(&self) -> Option<PathBuf> {
        let Tenants { is_audited, audit_file, .. } = &self.tenants;
        let is_on = is_audited.0.unwrap_or(self.auth.is_on() || audit_file.is_some());
        is_on.then(|| audit_file.clone().unwrap_or_else(|| self.data_dir.join("audit.log")))
    }

    pub fn job_limits(&self) -> Limits {
        Limits {
            max_waiting: self.max_waiting_jobs.get().into(),
            max_per_database: self.max_jobs_per_database.get().into(),
            keep_time: self.job_keep_time,
            keep_count: self.job_keep_count.get().into(),
        }
    }

    /// Every setting with its default, as a file that can be loaded.
    pub fn sample() -> String {
        let mut text = String::from("# Every setting of `skep serve`, with its default. Printed by `skep config`.\n");
        let mut current = "";
        for (key, doc, default) in Self::declared() {
            let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
            if std::mem::replace(&mut current, section) != section {
                text += &format!("\n[{section}]");
            }
            text += &match default.as_str().filter(|_| name == "*") {
                Some(example) => format!("\n#{doc}\n# {example}\n"),
                None => format!("\n#{doc}\n{name} = {default}\n"),
            };
        }
        text
    }

    pub fn product_version(&self) -> String {
        self.product_version.0.clone().unwrap_or_else(|| format!("3.1.3-skep-{}", env!("CARGO_PKG_VERSION")))
    }

    pub fn allowed_roots(&self) -> Vec<String> {
        let everything = ["/", "s3://", "hdfs://"].map(String::from);
        let is_private = self.bind.is_loopback() && !self.auth.is_on();
        self.allowed_roots.0.clone().unwrap_or_else(|| if is_private { everything.into() } else { Vec::new() })
    }

    /// Those of the S3 settings that are given, by their names in the section.
    pub fn s3(&self) -> BTreeMap<String, String> {
        let all = [
            ("endpoint", &self.s3_endpoint),
            ("region", &self.s3_region),
            ("access_key_id", &self.s3_access_key_id),
            ("secret_access_key", &self.s3_secret_access_key),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?))).collect()
    }
}

fn flatten(prefix: &str, table: Table, values: &mut BTreeMap<String, Value>) {
    for (key, value) in table {
        match value {
            Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, values),
            value => drop(values.insert(format!("{prefix}{key}"), value)),
        }
    }
}

/// For a declared key such as `groups.*`, moves all that it matches into one table under that key.
fn gather_section(declared: &str, values: &mut BTreeMap<String, Value>) {
    if let Some(prefix) = declared.strip_suffix('*') {
        let entries = values.extract_if(.., |key, _| key.starts_with(prefix));
        let table = entries.map(|(key, value)| (key[prefix.len()..].to_owned(), value)).collect();
        values.insert(declared.to_owned(), Value::Table(table));
    }
}

fn read<T: Setting>(key: &'static str, value: &Value) -> Result<T, Error> {
    T::read(value).map_err(|cause| match key.strip_suffix(".*") {
        // Its other entries may hold passwords.
        Some(key) => Error::InSection { key, cause },
        None => Error::Invalid { key, value: secrets::shown(key, &value.to_string()).to_owned(), cause },
    })
}

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_is_what_skep_config_prints_and_loads_as_the_defaults() {
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/conf/skep.toml"));
        assert_eq!(std::fs::read_to_string(path).unwrap(), Config::sample(), "run: skep config > conf/skep.toml");
        let load = |file| Config { source: Source(None), ..Config::load(file, []).unwrap() };
        let [loaded, defaults] = [Some(path), None].map(|file| format!("{:?}", load(file)));
        assert_eq!(loaded, defaults);
    }
}
