//! `skep admin`

use skep_idl::tcli::TCloseSessionResp;
use skep_idl::{DRAIN_METHOD, Message, decode};

use super::{LOCAL_URL, Result};
use crate::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a gateway leave ZooKeeper, finish its statements and exit
    Drain {
        /// The gateway's JDBC URL, or its HOST:PORT
        #[arg(short, long, default_value = LOCAL_URL)]
        url: Target,
        /// Return only once the gateway has stopped
        #[arg(long)]
        wait: bool,
    },
    /// Read every file of every warehouse table, and report any damage. Gateways may be running or not
    #[cfg(feature = "engine")]
    Check(super::settings::Settings),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Drain { url, wait } => {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(drain(&url, wait))
        }
        #[cfg(feature = "engine")]
        Command::Check(settings) => check(&settings.load([])?),
    }
}

#[cfg(feature = "engine")]
fn check(config: &crate::config::Config) -> Result<()> {
    super::workers::require_catalog(config)?;
    let setup = crate::pool::setup(config, &config.data_dir, None);
    match skep_worker::check(&setup, &mut std::io::stdout())? {
        0 => Ok(()),
        damaged => Err(format!("corrupt files or catalog entries: {damaged}").into()),
    }
}

async fn drain(target: &Target, wait: bool) -> Result<()> {
    const EMPTY_STRUCT: &[u8] = &[0];
    if target.namespace.is_some() {
        return Err("name the one gateway to drain, as HOST:PORT, in place of a ZooKeeper URL".into());
    }
    let endpoint = target.endpoint(target.hosts.clone(), target.user.as_deref().unwrap_or("anonymous"));
    let mut connection = endpoint.connect().await?;
    let reply = connection.exchange(&Message::call(DRAIN_METHOD, EMPTY_STRUCT.into(), None)).await?;
    decode::<TCloseSessionResp>(&reply.payload)?.status.into_result().map_err(|status| status.message().to_owned())?;
    eprintln!("{} is draining", endpoint.address);
    if wait {
        connection.until_closed().await;
    }
    Ok(())
}
