//! A native engine: one worker process, and the connections to it.
//!
//! A task for each worker waits on the process, so its death is known at once, and checks its health. The task also
//! holds the worker's standard input open: when the gateway dies, that pipe closes and the worker exits.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_idl::link::{JobSettings, Policy, Setup};
use skep_idl::tcli::{TCloseOperationReq, TOperationHandle};
use skep_idl::{Client, Frame, Message, WORKER_READY, encode};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;
use uuid::Uuid;

use super::engine::{Door, Ending, Engine, Life, own_program};
use crate::config::Config;
use crate::error::{Error, Result};

pub const QUEUE_SOCKET: &str = "queue";
const MAX_IDLE_CONNECTIONS: usize = 32;
/// How long to wait when a connection cannot be made for a reason of ours, such as too many open files.
const RECONNECT_DELAY: Duration = Duration::from_millis(100);
const START_TIMEOUT: Duration = Duration::from_secs(120);
const SMALL_LIMIT: i64 = 512 << 20;

pub struct Link {
    socket: PathBuf,
    connections: Mutex<Vec<Client<UnixStream>>>,
}

/// `sockets` is the gateway's folder for them, if there is a gateway.
pub fn setup(config: &Config, sockets: Option<&Path>, requested_memory: Option<u64>) -> Setup {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let own_socket = |folder: &Path| text(&folder.join(format!("{:x}", Uuid::new_v4().as_u64_pair().1)));
    let policy = config.policy();
    Setup {
        socket_path: sockets.map(own_socket).unwrap_or_default(),
        data_dir: text(&config.data_dir),
        metastore_url: config.metastore_url.clone(),
        allowed_roots: config.allowed_roots(),
        s3: config.s3(),
        hdfs: config.hdfs.clone(),
        catalogs: config.catalogs.clone(),
        warehouse_location: config.warehouse_location.clone(),
        cache_size: config.cache_size.0.map(|size| size.as_u64() as i64),
        cache_millis: config.worker_idle_timeout.as_millis() as i64,
        lease_millis: config.lease_timeout.as_millis() as i64,
        grace_millis: config.grace_time.as_millis() as i64,
        compacts: config.compacts,
        jobs: JobSettings {
            max_waiting: config.max_waiting_jobs.get().into(),
            max_running: config.max_running_jobs.get().into(),
            max_per_resource: config.max_jobs_per_resource.get().into(),
            max_per_database: config.max_jobs_per_database.get().into(),
            keep_millis: config.job_keep_time.as_millis() as i64,
            keep_count: config.job_keep_count.get().into(),
        },
        policy: Policy { is_enforced: policy.is_enforced, admins: policy.admins, groups: policy.groups },
        private_files: private_files(config).map(|path| text(&path)).collect(),
        memory_limit: config.memory_limit.0.map(|limit| limit.as_u64() as i64),
        requested_memory: requested_memory.map(|bytes| bytes as i64),
        max_running_statements: config.max_running_statements.get().into(),
        max_spool_size: config.max_spool_size.as_u64() as i64,
        product_version: config.product_version(),
        queue: config.queue_for_worker(sockets.map(|folder| folder.join(QUEUE_SOCKET)).as_deref()),
        spill: config.spill.for_worker(),
        cluster: config.cluster.for_worker(),
        create_demo: false,
        log_level: config.log_level.to_string(),
        log_format: config.log_format.name().into(),
    }
}

/// The files outside the data folder that hold secrets, or that decide who may log in.
fn private_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    let Config { kerberos, tls, ldap, jwt, .. } = config;
    let named = [
        &config.file().map(Path::to_owned),
        &config.audit_file(),
        &kerberos.keytab,
        &tls.certificate,
        &tls.key,
        &ldap.ca_file,
        &ldap.bind_password_file,
        &jwt.ca_file,
        &jwt.jwks.as_ref().filter(|place| !place.contains("://")).map(PathBuf::from),
        &jwt.key_file,
        &jwt.secret_file,
    ];
    named.map(Option::clone).into_iter().flatten()
}

/// The environment for a worker's allocator. By default it keeps freed memory for a second, which is quicker, but
/// under a small limit comes to more than the limit itself. So would huge pages, if the operator has allowed them.
pub fn allocator_options(setup: &Setup) -> impl Iterator<Item = (&'static str, &'static str)> {
    let is_small = [setup.memory_limit, setup.requested_memory].into_iter().flatten().any(|limit| limit <= SMALL_LIMIT);
    [("MIMALLOC_PURGE_DELAY", "0"), ("MIMALLOC_ALLOW_THP", "0")].into_iter().filter(move |_| is_small)
}

pub fn spawn(setup: Setup, health_timeout: Duration) -> io::Result<Arc<Engine>> {
    let child =
        own_program("worker")?.envs(allocator_options(&setup)).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let link = Link { socket: setup.socket_path.clone().into(), connections: Mutex::default() };
    let engine = Engine::new(child.id(), Door::Worker(link));
    tokio::spawn(monitor(Arc::clone(&engine), child, setup, health_timeout));
    Ok(engine)
}

async fn monitor(engine: Arc<Engine>, mut child: Child, setup: Setup, health_timeout: Duration) {
    let (mut input, mut output) = (child.stdin.take(), child.stdout.take().map(BufReader::new));
    let mut answer = String::new();
    // A worker answers this from a thread that runs no queries, so silence means that it is stuck.
    let ping = Message::of(&TCloseOperationReq::new(TOperationHandle::on_link(Uuid::nil())));
    let live = async {
        let greet = async {
            input.as_mut()?.write_all(&Frame::new(&encode(&setup)).with_length()).await.ok()?;
            output.as_mut()?.read_line(&mut answer).await.ok()
        };
        if tokio::time::timeout(START_TIMEOUT, greet).await.is_ok() && answer.trim_end() == WORKER_READY {
            engine.advance(Life::Ready);
            tokio::select! {
                _ = child.wait() => {}
                () = engine.check_health(health_timeout, || engine.call_worker(&ping)) => {}
            }
        }
    };
    tokio::select! {
        () = live => {}
        () = engine.until_ending() => {}
    }
    let _ = child.start_kill();
    let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
    let _ = std::fs::remove_file(&setup.socket_path);
    if let Door::Worker(link) = &engine.door {
        link.connections.lock().clear();
    }
    match answer.trim_end() {
        "" | WORKER_READY => engine.bury(Ending::Crashed, status),
        why => engine.bury(Ending::Refused, why.to_owned()),
    }
}

impl Engine {
    pub async fn call_worker(&self, call: &Message) -> Result<Message> {
        let Door::Worker(link) = &self.door else { return Err(Error::Unsupported("This call on this engine".into())) };
        let mut connection = self.connection(link).await?;
        let Ok(reply) = connection.exchange(call).await else { return Err(self.lost().await) };
        let mut connections = link.connections.lock();
        if connections.len() < MAX_IDLE_CONNECTIONS {
            connections.push(connection);
        }
        Ok(reply)
    }

    /// Fails only once the worker is gone, so that a write is never reported as failed while it can still commit.
    async fn connection(&self, link: &Link) -> Result<Client<UnixStream>> {
        loop {
            if let Some(connection) = link.connections.lock().pop() {
                return Ok(connection);
            }
            match UnixStream::connect(&link.socket).await {
                Ok(stream) => return Ok(Client::framed(stream)),
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {
                    return Err(self.lost().await);
                }
                Err(_) => tokio::time::sleep(RECONNECT_DELAY).await,
            }
        }
    }

    /// A worker that breaks a connection is dead or dying. Make sure, so that nothing it began can still commit.
    async fn lost(&self) -> Error {
        self.advance(Life::Ending(None));
        self.gone().await
    }
}
