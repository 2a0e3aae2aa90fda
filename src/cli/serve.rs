//! `skep serve`

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::settings::Settings;
use super::{Result, allow_many_files, start_logging};
use crate::auth::Method;
use crate::config::Config;
use crate::discovery::Registration;
use crate::gateway::Gateway;
use crate::transport::{self, Keys};

const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    settings: Settings,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<String>,
    /// The port to listen on, or 0 for any free one [default: 10000]
    #[arg(long, value_name = "N")]
    port: Option<String>,
    /// Register in these ZooKeeper servers: HOST:PORT,HOST:PORT and perhaps a /CHROOT
    #[arg(long, value_name = "HOSTS")]
    zookeeper: Option<String>,
    /// Make a small TPC-H database named tpch, unless it is there
    #[arg(long)]
    demo: bool,
}

pub fn run(options: Options) -> Result<()> {
    let flags = [("server.bind", options.bind), ("server.port", options.port), ("zookeeper.hosts", options.zookeeper)];
    let config = options.settings.load(flags)?;
    start_logging(config.log_level, config.log_format, "gateway");
    allow_many_files();
    check_exposure(&config)?;
    let keys = Keys::load(&config)?;
    make_data_folder(&config)?;
    tokio::runtime::Runtime::new()?.block_on(serve(Arc::new(config), keys, options.demo))
}

fn check_exposure(config: &Config) -> Result<()> {
    let Config { bind, auth, tls, .. } = config;
    if bind.is_loopback() {
        return Ok(());
    }
    if !auth.is_on() {
        let danger = format!("anyone who can reach {bind} can read and change every table");
        if !auth.trusts_network {
            return Err(format!("with no logins, {danger}; set auth.methods, or else auth.trust_network=true").into());
        }
        tracing::warn!("There is no authentication: {danger}");
    } else if auth.methods != [Method::Kerberos] && !tls.is_required {
        tracing::warn!("Passwords and tokens can cross the network unencrypted, since tls.required is not set");
    }
    Ok(())
}

fn make_data_folder(config: &Config) -> Result<()> {
    let name = config.data_dir.display();
    fs::create_dir_all(&config.data_dir).map_err(|error| format!("cannot make the data folder {name}: {error}"))?;
    if let Err(error) = make_private(&config.data_dir) {
        let complaint = format!("cannot make the data folder {name} private: {error}; use one that this account owns");
        // With no logins, the machine's other accounts can read everything through the port anyway.
        if config.auth.is_on() {
            return Err(complaint.into());
        }
        tracing::warn!("Skep {complaint}");
    }
    Ok(())
}

fn make_private(folder: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    const GROUP_AND_OTHERS: u32 = 0o077;
    match fs::metadata(folder)?.permissions().mode() {
        mode if mode & GROUP_AND_OTHERS == 0 => Ok(()),
        // Such as /tmp, which root could take from everyone.
        mode if mode & STICKY != 0 => Err(io::Error::other("it is meant for all accounts")),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode & !GROUP_AND_OTHERS)),
    }
}

async fn serve(config: Arc<Config>, keys: Keys, demo: bool) -> Result<()> {
    let address = SocketAddr::new(config.bind, config.port);
    let listener = listen(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let address = listener.local_addr()?;
    let registration = Registration::new(&config, address)?;
    let welcome = welcome(&config, address, keys.principal(), demo);
    let gateway = Arc::new(Gateway::start(config, address, demo).await?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listening = tokio::spawn(transport::serve(listener, keys, Arc::clone(&gateway)));
    let registered = registration.map(|node| tokio::spawn(node.keep(gateway.drain.clone(), gateway.directory.clone())));
    // A closed standard output is no reason not to serve.
    let _ = io::stdout().write_all(welcome.as_bytes());

    let second_terminate = async {
        terminate.recv().await;
        gateway.drain.begin("SIGTERM was received");
        terminate.recv().await;
    };
    tokio::select! {
        _ = listening => {}
        _ = gateway.tend() => {}
        () = gateway.until_drained() => {}
        () = second_terminate => {}
        _ = interrupt.recv() => {}
    }
    gateway.drain.end();
    let _ = tokio::join!(gateway.shut_down(), OptionFuture::from(registered));
    Ok(())
}

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn welcome(config: &Config, mut address: SocketAddr, principal: Option<&str>, demo: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let url = format!("jdbc:hive2://{address}/default{}", if config.tls.is_required { ";ssl=true" } else { "" });
    let query = if demo { " -e 'SELECT n_name FROM tpch.nation LIMIT 3;'" } else { "" };
    let auth = &config.auth;
    let with_ticket = principal.map(|principal| format!("{url};principal={principal}"));
    let mut commands = Vec::from_iter(with_ticket.iter().map(|url| format!("beeline -u '{url}'")));
    if !auth.is_on() {
        commands.extend([format!("beeline -u '{url}'"), format!("skep sql -u '{url}'")]);
    } else if auth.has(Method::Password) || auth.has(Method::Ldap) {
        commands.extend([format!("beeline -u '{url}' -n USER -p"), format!("skep sql -u '{url}' -n USER")]);
    }
    if auth.has(Method::Jwt) {
        commands.push(format!("JWT=TOKEN beeline -u '{url};transportMode=http;httpPath=cliservice;auth=jwt'"));
    }
    let commands: String = commands.iter().map(|command| format!("    {command}{query}\n")).collect();
    let scheme = if config.tls.certificate.is_some() { "https" } else { "http" };
    let url = with_ticket.unwrap_or(url);
    format!("Skep is ready at {url}\n\n{commands}\nIts console is at {scheme}://{address}/\n\n")
}
