//! `skep user`. It works on the metastore itself, so it serves to make the first admin, and to let one back in.

use std::io::{self, IsTerminal, Write};

use skep_metastore::rights::{ADMIN, Membership, PasswordHash, Principal, check_user_name};
use skep_metastore::{Metastore, create_private_folder};

use super::Result;
use super::settings::{Settings, require_catalog};
use crate::auth::secret;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a user. The password is read from the terminal or from standard input
    Add {
        #[command(flatten)]
        user: User,
        /// Grant the role admin, which may do everything
        #[arg(long)]
        admin: bool,
    },
    /// Change a user's password. The new one is read from the terminal or from standard input
    #[command(alias = "passwd")]
    Password(User),
    /// Remove a user, with their grants and roles. What they own is left with no owner
    Drop(User),
    /// Print the name of each user
    List(Settings),
}

#[derive(clap::Args)]
pub struct User {
    /// The name to log in with
    name: String,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(command: Command) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::Add { user, admin } => add(user, admin).await,
            Command::Password(user) => change_password(user).await,
            Command::Drop(user) => remove(user).await,
            Command::List(settings) => list(settings).await,
        }
    })
}

async fn add(User { name, settings }: User, is_admin: bool) -> Result<()> {
    let config = settings.load([])?;
    check_user_name(&name)?;
    let password = new_password(&name)?;
    let made = create_private_folder(&config.data_dir);
    made.map_err(|error| format!("cannot make the data folder {}: {error}", config.data_dir.display()))?;
    let mut transaction = Metastore::open(&config.metastore()).await?.transaction().await?;
    if !transaction.create_account(&name, &password).await? {
        return Err(format!("the user {name} exists already; `skep user password` changes a password").into());
    }
    if is_admin {
        transaction.put_membership(&Membership::new(ADMIN, Principal::User(name.clone()), &name, true)).await?;
    }
    Ok(transaction.commit().await?)
}

async fn change_password(User { name, settings }: User) -> Result<()> {
    let metastore = existing(settings).await?;
    let password = new_password(&name)?;
    let mut transaction = metastore.transaction().await?;
    if !transaction.set_password(&name, &password).await? {
        return Err(unknown(&name).into());
    }
    Ok(transaction.commit().await?)
}

async fn remove(User { name, settings }: User) -> Result<()> {
    let mut transaction = existing(settings).await?.transaction().await?;
    let owned = transaction.drop_account(&name).await?.ok_or_else(|| unknown(&name))?;
    transaction.commit().await?;
    owned.iter().for_each(|object| eprintln!("Warning: {object} now has no owner"));
    Ok(())
}

async fn list(settings: Settings) -> Result<()> {
    let names = existing(settings).await?.snapshot().await?.account_names().await?;
    Ok(names.iter().try_for_each(|name| writeln!(io::stdout(), "{name}"))?)
}

async fn existing(settings: Settings) -> Result<Metastore> {
    let config = settings.load([])?;
    require_catalog(&config)?;
    Ok(Metastore::open(&config.metastore()).await?)
}

fn new_password(name: &str) -> Result<PasswordHash> {
    let password = if io::stdin().is_terminal() {
        let password = rpassword::prompt_password(format!("New password for {name}: "))?;
        if password != rpassword::prompt_password("Once more: ")? {
            return Err("the two passwords differ".into());
        }
        password
    } else {
        secret::read(io::stdin()).map_err(|error| format!("cannot take the password from standard input: {error}"))?
    };
    Ok(PasswordHash::new(&password)?)
}

fn unknown(name: &str) -> String {
    format!("there is no user {name}; `skep user list` names them all")
}
