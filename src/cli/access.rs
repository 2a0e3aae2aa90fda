//! The flags by which a client is told where a gateway is, and how to log in to it.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

use crate::auth::secret;
use crate::target::{Password, Target};

const LOCAL_URL: &str = "jdbc:hive2://127.0.0.1:10000/default";
const PASSWORD_VARIABLE: &str = "SKEP_PASSWORD";

#[derive(clap::Args)]
pub struct Access {
    /// A JDBC URL, of one gateway or of ZooKeeper, or a gateway's HOST:PORT
    #[arg(short, long, default_value = LOCAL_URL, value_parser = UrlParser)]
    url: Target,
    /// The user to log in as [default: your login name]
    #[arg(short = 'n', long)]
    user: Option<String>,
    /// Read the password from this file [default: the variable SKEP_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Ask for the password on the terminal
    #[arg(short = 'W', long, conflicts_with = "password_file")]
    ask_password: bool,
    /// Use TLS, and trust the authorities in this PEM file. With ssl=true in the URL alone, the system's are trusted
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Access {
    /// With the user's name. A flag wins over the URL, and the URL over the environment.
    pub fn resolve(self) -> Result<(Target, String), String> {
        let mut target = self.url;
        let user = self.user.or(target.user.clone()).or_else(|| variable("USER")).unwrap_or("anonymous".into());
        target.password = match self.password_file {
            Some(path) => Some(Password(secret::read_file(&path)?)),
            None if self.ask_password => Some(ask_password(&user)?),
            None => target.password.or_else(|| variable(PASSWORD_VARIABLE).map(Password)),
        };
        if let Some(path) = self.ca_file {
            target.use_tls(Some(&path))?;
        }
        Ok((target, user))
    }
}

pub fn ask_password(user: &str) -> Result<Password, String> {
    let password = rpassword::prompt_password(format!("Password for {user}: "));
    password.map(Password).map_err(|error| format!("cannot ask for a password on the terminal: {error}"))
}

/// For a login that was refused.
pub fn with_advice(refusal: impl std::fmt::Display, target: &Target) -> String {
    match target.password {
        Some(_) => refusal.to_string(),
        None => format!("{refusal}. To give a password, use -W, --password-file or {PASSWORD_VARIABLE}"),
    }
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// clap's own error repeats the value, which may hold a password.
#[derive(Clone)]
struct UrlParser;

impl TypedValueParser for UrlParser {
    type Value = Target;

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, url: &OsStr) -> Result<Target, clap::Error> {
        let invalid = |cause| clap::Error::raw(ErrorKind::ValueValidation, format!("invalid --url: {cause}\n"));
        url.to_string_lossy().parse().map_err(invalid)
    }
}
