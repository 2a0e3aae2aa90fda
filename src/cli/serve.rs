//! `skep serve`

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::settings::Settings;
use super::{Result, allow_many_files, start_logging};
use crate::config::Config;
use crate::discovery::Registration;
use crate::gateway::Gateway;
use crate::transport;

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
    start_logging(config.log_level);
    allow_many_files();
    std::fs::create_dir_all(&config.data_dir)
        .map_err(|error| format!("cannot make the data folder {}: {error}", config.data_dir.display()))?;
    tokio::runtime::Runtime::new()?.block_on(serve(Arc::new(config), options.demo))
}

async fn serve(config: Arc<Config>, demo: bool) -> Result<()> {
    let address = SocketAddr::new(config.bind, config.port);
    let listener = listen(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    if !config.bind.is_loopback() {
        tracing::warn!("There is no authentication: anyone who can reach {address} can read and change every table");
    }
    let address = listener.local_addr()?;
    let registration = Registration::new(&config, address)?;
    let gateway = Arc::new(Gateway::start(config, demo).await?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listening = tokio::spawn(transport::serve(listener, Arc::clone(&gateway)));
    let registered = registration.map(|node| tokio::spawn(node.keep(gateway.drain.clone())));
    // A closed standard output is no reason not to serve.
    let _ = std::io::stdout().write_all(welcome(address, demo).as_bytes());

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
    let _ = tokio::join!(gateway.pool.close(), OptionFuture::from(registered));
    Ok(())
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn welcome(mut address: SocketAddr, demo: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let url = format!("jdbc:hive2://{address}/default");
    let query = if demo { " -e 'SELECT n_name FROM tpch.nation LIMIT 3;'" } else { "" };
    format!("Skep is ready at {url}\n\n    beeline -u '{url}'{query}\n    skep sql -u '{url}'{query}\n\n")
}
