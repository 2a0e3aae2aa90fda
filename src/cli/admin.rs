//! `skep admin`

use skep_idl::tcli::TCloseSessionResp;
use skep_idl::{DRAIN_METHOD, Message, decode};

use super::Result;
use super::access::{Access, with_advice};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a gateway leave ZooKeeper, finish its statements and exit. With logins, it takes an admin
    Drain {
        #[command(flatten)]
        access: Access,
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
        Command::Drain { access, wait } => {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(drain(access, wait))
        }
        #[cfg(feature = "engine")]
        Command::Check(settings) => check(&settings.load([])?),
    }
}

#[cfg(feature = "engine")]
fn check(config: &crate::config::Config) -> Result<()> {
    super::settings::require_catalog(config)?;
    let setup = crate::pool::setup(config, None, None);
    match skep_worker::check(&setup, &mut std::io::stdout())? {
        0 => Ok(()),
        damaged => Err(format!("corrupt files or catalog entries: {damaged}").into()),
    }
}

async fn drain(access: Access, wait: bool) -> Result<()> {
    const EMPTY_STRUCT: &[u8] = &[0];
    let (target, user) = access.resolve()?;
    if target.namespace.is_some() {
        return Err("name the one gateway to drain, as HOST:PORT, in place of a ZooKeeper URL".into());
    }
    let endpoint = target.endpoint(target.hosts.clone(), &user);
    let mut connection = match endpoint.connect().await {
        Err(error) if error.is_wrong_password() => return Err(with_advice(error, &target).into()),
        connection => connection?,
    };
    let reply = connection.exchange(&Message::call(DRAIN_METHOD, EMPTY_STRUCT.into(), None)).await?;
    decode::<TCloseSessionResp>(&reply.payload)?.status.into_result().map_err(|status| status.message().to_owned())?;
    eprintln!("{} is draining", endpoint.address);
    if wait {
        connection.until_closed().await;
    }
    Ok(())
}
