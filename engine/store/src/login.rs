//! A way into S3 that a statement brings with it, in place of the server's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Each by StarRocks' name and by Hadoop's.
type Keys = [&'static str; 2];

const ACCESS_KEY: Keys = ["aws.s3.access_key", "fs.s3a.access.key"];
const SECRET_KEY: Keys = ["aws.s3.secret_key", "fs.s3a.secret.key"];
const TOKEN: Keys = ["aws.s3.session_token", "fs.s3a.session.token"];
const ENDPOINT: Keys = ["aws.s3.endpoint", "fs.s3a.endpoint"];
const REGION: Keys = ["aws.s3.region", "fs.s3a.endpoint.region"];
const USES_TLS: Keys = ["aws.s3.enable_ssl", "fs.s3a.connection.ssl.enabled"];
const PATH_STYLE: Keys = ["aws.s3.enable_path_style_access", "fs.s3a.path.style.access"];
/// Both ask for the server's identity.
const AS_SERVER: [&str; 2] = ["aws.s3.use_instance_profile", "aws.s3.use_aws_sdk_default_behavior"];
/// The names of Java classes that do what Skep does anyway.
const CLASSES: [(&str, &str); 3] = [
    ("fs.s3a.impl", "S3AFileSystem"),
    ("fs.s3a.aws.credentials.provider", "SimpleAWSCredentialsProvider"),
    ("fs.s3a.aws.credentials.provider", "TemporaryAWSCredentialsProvider"),
];

/// The default is the server's own. It has no `Debug`, as it holds secrets.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Login {
    credential: Option<Credential>,
    endpoint: Option<Endpoint>,
    region: Option<String>,
    /// A property that would have HDFS reached in another way than the server's.
    hdfs_key: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Credential {
    key_id: String,
    secret_key: String,
    token: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Endpoint {
    scheme: String,
    host: String,
    is_path_style: bool,
}

impl Endpoint {
    fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.host.to_lowercase())
    }
}

struct Properties(BTreeMap<String, String>);

impl Login {
    /// From the properties of a load. Those that are not about a store are passed over.
    pub fn new(properties: &BTreeMap<String, String>) -> Result<Self> {
        let lower = properties.iter().map(|(key, value)| (key.to_lowercase(), value.trim().to_owned()));
        let properties = Properties(lower.filter(|(_, value)| !value.is_empty()).collect());
        properties.refuse_unknown()?;
        let login = Self {
            credential: properties.credential()?,
            endpoint: properties.endpoint()?,
            region: properties.get(&REGION).map(|(key, text)| plain_name(key, text)).transpose()?,
            hdfs_key: properties.0.iter().find(|(key, value)| is_about_hdfs(key, value)).map(|(key, _)| key.clone()),
        };
        for key in AS_SERVER {
            if properties.flag(&[key])? == Some(true) && (login.endpoint.is_some() || login.credential.is_some()) {
                return Err(Error::Invalid(format!(
                    "{key} asks for the server's identity, which is not used with a load's own endpoint or keys"
                )));
            }
        }
        Ok(login)
    }

    /// S3's error replies may quote the request.
    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.credential.iter().flat_map(|it| it.token.iter().chain([&it.secret_key, &it.key_id]));
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "******"))
    }

    /// The load's own, as a grant names it.
    pub fn endpoint(&self) -> Option<String> {
        self.endpoint.as_ref().map(Endpoint::url)
    }

    pub(crate) fn is_servers(&self) -> bool {
        self.credential.is_none() && self.endpoint.is_none() && self.region.is_none()
    }

    pub(crate) fn has_endpoint(&self) -> bool {
        self.endpoint.is_some()
    }

    pub(crate) fn check_for_hdfs(&self) -> Result<()> {
        let Some(key) = &self.hdfs_key else { return Ok(()) };
        Err(Error::Invalid(format!(
            "The property {key} is not supported. HDFS is reached with the server's identity and its [hdfs] settings"
        )))
    }

    /// `servers` has the server's settings and credentials, none of which go to another endpoint.
    pub(crate) fn apply(&self, servers: AmazonS3Builder, bucket: &str) -> AmazonS3Builder {
        let mut builder = match &self.endpoint {
            None => servers,
            Some(Endpoint { scheme, host, is_path_style }) => {
                let url =
                    if *is_path_style { format!("{scheme}://{host}") } else { format!("{scheme}://{bucket}.{host}") };
                let region = host.strip_prefix("s3.").and_then(|rest| rest.strip_suffix(".amazonaws.com"));
                AmazonS3Builder::new()
                    .with_endpoint(url)
                    .with_region(region.unwrap_or("us-east-1"))
                    .with_allow_http(scheme == "http")
                    .with_virtual_hosted_style_request(!is_path_style)
                    // Without this, the library would ask for the machine's role.
                    .with_skip_signature(true)
            }
        };
        if let Some(Credential { key_id, secret_key, token }) = self.credential.clone() {
            let copy = AwsCredential { key_id, secret_key, token };
            builder =
                builder.with_credentials(Arc::new(StaticCredentialProvider::new(copy))).with_skip_signature(false);
        }
        self.region.iter().fold(builder, AmazonS3Builder::with_region)
    }
}

impl Properties {
    fn get(&self, keys: &[&'static str]) -> Option<(&'static str, &str)> {
        keys.iter().find_map(|key| Some((*key, self.0.get(*key)?.as_str())))
    }

    fn flag(&self, keys: &[&'static str]) -> Result<Option<bool>> {
        let parse = |(key, text): (&str, &str)| {
            text.to_lowercase().parse().map_err(|_| Error::Invalid(format!("{key} must be true or false")))
        };
        self.get(keys).map(parse).transpose()
    }

    fn refuse_unknown(&self) -> Result<()> {
        let known = [ACCESS_KEY, SECRET_KEY, TOKEN, ENDPOINT, REGION, USES_TLS, PATH_STYLE];
        if let Some([first, second]) = known.iter().find(|[first, second]| {
            self.0.get(*first).zip(self.0.get(*second)).is_some_and(|(first, second)| first != second)
        }) {
            return Err(Error::Invalid(format!("{first} and {second} mean the same, but differ. Give one of them")));
        }
        let is_known = |key: &str, value: &str| {
            known.as_flattened().contains(&key)
                || AS_SERVER.contains(&key)
                || CLASSES.iter().any(|(known, class)| *known == key && value.ends_with(class))
        };
        let is_about_s3 = |key: &str| key.starts_with("aws.s3.") || key.starts_with("fs.s3a.");
        match self.0.iter().find(|(key, value)| is_about_s3(key) && !is_known(key, value)) {
            Some((key, _)) => Err(Error::Invalid(format!(
                "The property {key} is not supported. S3 takes {}",
                known.map(|[key, _]| key).join(", ")
            ))),
            None => Ok(()),
        }
    }

    fn credential(&self) -> Result<Option<Credential>> {
        // They go into the headers of requests.
        let get = |keys: &Keys| match self.get(keys) {
            Some((key, text)) if !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
                Err(Error::Invalid(format!("{key} holds a character that is not printable ASCII")))
            }
            found => Ok(found.map(|(_, text)| text.to_owned())),
        };
        match (get(&ACCESS_KEY)?, get(&SECRET_KEY)?, get(&TOKEN)?) {
            (Some(key_id), Some(secret_key), token) => Ok(Some(Credential { key_id, secret_key, token })),
            (None, None, None) => Ok(None),
            _ => Err(Error::Invalid(format!("Give both {} and {}, or neither", ACCESS_KEY[0], SECRET_KEY[0]))),
        }
    }

    fn endpoint(&self) -> Result<Option<Endpoint>> {
        let (uses_tls, is_path_style) = (self.flag(&USES_TLS)?, self.flag(&PATH_STYLE)?);
        let Some((key, text)) = self.get(&ENDPOINT) else { return Ok(None) };
        let invalid =
            || Error::Invalid(format!("{key} must be [http:// or https://]host[:port], with no login or path"));
        let (scheme, host) = match text.trim_end_matches('/').split_once("://") {
            Some(("http", host)) => ("http", host),
            Some(("https", host)) => ("https", host),
            Some(_) => return Err(invalid()),
            None => (if uses_tls == Some(false) { "http" } else { "https" }, text.trim_end_matches('/')),
        };
        let (name, port) = host.split_once(':').unwrap_or((host, "1"));
        let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
        // A URL's parser takes a name that ends in a number for an address.
        let is_name = name.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()));
        let is_port = port.parse::<u16>().is_ok() && !port.starts_with('+');
        if !(is_address || is_name) || !is_port || name.split('.').any(|label| plain_name(key, label).is_err()) {
            return Err(invalid());
        }
        // An address has no subdomain for a bucket.
        Ok(Some(Endpoint {
            scheme: scheme.into(),
            host: host.into(),
            is_path_style: is_address || is_path_style != Some(false),
        }))
    }
}

/// Or else it names files.
pub fn is_endpoint(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

pub fn endpoint_url(text: &str) -> Result<String> {
    let endpoint = Properties([(ENDPOINT[0].to_owned(), text.to_owned())].into()).endpoint()?;
    Ok(endpoint.iter().map(Endpoint::url).collect())
}

/// For what becomes part of a host's name.
fn plain_name(key: &str, text: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if text.is_empty() || !text.bytes().all(is_plain) {
        return Err(Error::Invalid(format!("{key} must be a plain name, such as eu-west-1")));
    }
    Ok(text.into())
}

fn is_about_hdfs(key: &str, value: &str) -> bool {
    let is_simple = key == "hadoop.security.authentication" && value.eq_ignore_ascii_case("simple");
    !is_simple && ["dfs.", "hadoop.security.", "kerberos_"].iter().any(|start| key.starts_with(start))
}
