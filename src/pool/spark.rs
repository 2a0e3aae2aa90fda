//! Spark as an engine: a resident `spark-submit` of Spark's own Thrift server, on loopback, for one user.
//!
//! A task for each job reads its output, waits until it answers, and then checks its health. The job runs under
//! `skep supervise`, and stops when that task closes its standard input.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use sha2::{Digest, Sha256};
use skep_idl::tcli::TProtocolVersion;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::engine::{Door, Ending, Engine, Life, own_program};
use super::properties;
use crate::config::Config;
use crate::foreign::Remote;
use crate::secrets::{Secrets, before_secrets};
use crate::session::User;
use crate::target::Target;

/// Tells the job from any other program that took its port first.
const MARK_KEY: &str = "spark.skep.job";
const MAX_LINE_LENGTH: u64 = 2000;
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// Longer than `skep supervise` waits.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

struct Job {
    config: Arc<Config>,
    user: User,
    target: Target,
    mark: String,
}

pub fn launch(config: &Arc<Config>, user: &User, settings: &BTreeMap<String, String>) -> io::Result<Arc<Engine>> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let target = Target { hosts: address.to_string(), ..Target::default() };
    let job = Job { config: Arc::clone(config), user: user.clone(), target, mark: Uuid::new_v4().to_string() };
    let (output, writer) = io::pipe()?;
    let (mut command, properties) = job.command(address, settings)?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let output = pipe::Receiver::from_owned_fd(output.into())?;

    let engine = Engine::new(child.id(), Door::foreign(job.target.clone(), config));
    let asked: String = settings.iter().map(|(key, value)| format!(", {key}={value}")).collect();
    engine.print(format!("Starting Spark for {} on {}{asked}", user.0, config.spark_master));
    tokio::spawn(job.monitor(Arc::clone(&engine), child, output, properties));
    Ok(engine)
}

impl Job {
    /// The file must stay until the job has read it.
    fn command(
        &self,
        address: SocketAddr,
        settings: &BTreeMap<String, String>,
    ) -> io::Result<(Command, NamedTempFile)> {
        let (config, user, host) = (&self.config, &self.user.0, address.ip().to_string());
        // With no metastore configured, Spark keeps its catalog in this folder, so the next such job must find it.
        let name =
            Uuid::from_bytes(std::array::from_fn(|index| Sha256::digest(format!("{user:?}{settings:?}"))[index]));
        let folder = config.data_dir.join("spark").join(name.simple().to_string());
        std::fs::create_dir_all(&folder)?;

        let name = format!("skep-{user}");
        let mut conf = BTreeMap::from([("spark.app.name", name.as_str()), ("spark.ui.enabled", "false")]);
        if config.spark_master.starts_with("local") {
            conf.extend([("spark.driver.host", host.as_str()), ("spark.driver.bindAddress", &host)]);
        }
        conf.extend(config.spark_conf.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let home = std::path::absolute(config.spark_home.clone().unwrap_or_default())?;
        let properties = properties::write(&folder, &home, &conf)?;
        let own = settings.iter().map(|(key, value)| (key.as_str(), value)).chain([(MARK_KEY, &self.mark)]);
        // The operator's hive-site.xml is likely to describe a real HiveServer2.
        let hive_conf = [
            ("thrift.bind.host", host.as_str()),
            ("thrift.port", &address.port().to_string()),
            ("transport.mode", "binary"),
            ("authentication", "NONE"),
            ("use.SSL", "false"),
            ("enable.doAs", "false"),
            ("support.dynamic.service.discovery", "false"),
        ];

        let mut command = own_program("supervise")?;
        command.arg(home.join("bin/spark-submit"));
        command.args(["--master", &config.spark_master, "--deploy-mode", "client"]);
        command.args(["--proxy-user", user].iter().filter(|_| config.spark_impersonates));
        command.arg("--properties-file").arg(std::path::absolute(properties.path())?);
        command.args(own.flat_map(|(key, value)| ["--conf".into(), format!("{key}={value}")]));
        command.args(["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]);
        command.args(
            hive_conf.iter().flat_map(|(key, value)| ["--hiveconf".into(), format!("hive.server2.{key}={value}")]),
        );
        command.env("SPARK_HOME", home);
        command.env_remove("HIVE_SERVER2_THRIFT_BIND_HOST").env_remove("HIVE_SERVER2_THRIFT_PORT");
        command.env_remove("HIVE_SERVER2_TRANSPORT_MODE").current_dir(folder);
        // The metastore's. Spark SQL can read the environment.
        command.env_remove("PGPASSWORD");
        Ok((command, properties))
    }

    async fn monitor(self, engine: Arc<Engine>, mut child: Child, output: pipe::Receiver, properties: NamedTempFile) {
        let input = child.stdin.take();
        let reading = tokio::spawn(read_output(Arc::clone(&engine), output, Secrets::among(&self.config.spark_conf)));
        let live = async {
            if timeout(self.config.spark_start_timeout, self.until_answering()).await.is_err() {
                return engine.end("Spark did not start within spark.start_timeout");
            }
            drop(properties);
            engine.print(format!("Spark is ready after {:.1} s", engine.started.elapsed().as_secs_f64()));
            engine.advance(Life::Ready);
            let endpoint = self.target.endpoint(self.target.hosts.clone(), &self.user.0);
            engine.check_health(self.config.health_timeout, || endpoint.until_accepting()).await;
        };
        tokio::select! {
            () = live => {}
            _ = child.wait() => {}
            () = engine.until_ending() => {}
        }
        let had_started = engine.life() != Life::Starting;
        engine.advance(Life::Ending(None));
        drop(input);
        let _ = timeout(STOP_TIMEOUT, child.wait()).await;
        if let Some(group) = engine.pid.and_then(|pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = child.wait().await;
        let _ = timeout(RETRY_DELAY * 5, reading).await;
        let what = if had_started { "Spark stopped" } else { "Spark could not start" };
        engine.bury(Ending::Crashed, format!("{what}. Its output ends:\n{}", complaints(engine.printed())));
    }

    async fn until_answering(&self) {
        let is_ours = async || {
            let protocol = TProtocolVersion::HIVE_CLI_SERVICE_PROTOCOL_V6;
            let remote = Remote::open(&self.target, &self.user, protocol, self.config.health_timeout).await.ok()?;
            remote.setting(MARK_KEY).await.ok().filter(|mark| *mark == self.mark)
        };
        while is_ours().await.is_none() {
            sleep(RETRY_DELAY).await;
        }
    }
}

/// Spark prints its settings and each statement, and its output goes to the server's log and to the client's.
async fn read_output(engine: Arc<Engine>, output: pipe::Receiver, secrets: Secrets) {
    let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
    while (&mut output).take(MAX_LINE_LENGTH).read_until(b'\n', &mut bytes).await.is_ok_and(|length| length > 0) {
        let line = secrets.scrub(&before_secrets(String::from_utf8_lossy(&std::mem::take(&mut bytes)).trim_end()));
        tracing::debug!(engine = engine.id, "Spark: {line:?}");
        engine.print(line);
    }
}

/// The last lines that are neither routine nor frames of a stack trace.
fn complaints(mut lines: Vec<String>) -> String {
    lines.retain(|line| line.starts_with(|c: char| !c.is_whitespace()) && !line.contains(" INFO "));
    lines[lines.len().saturating_sub(6)..].join("\n")
}
