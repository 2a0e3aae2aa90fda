//! The settings of a cluster.

use bytesize::ByteSize;
use skep_idl::link::ClusterSettings;

use super::settings;

settings! {
    Cluster

    /// The HOST:PORT of a `skep scheduler`. With none, every statement runs in its worker.
    "cluster.scheduler" scheduler: Option<SchedulerAddress> = "",
    /// With skep.execution=auto, a query or load that reads at least this much runs on the cluster.
    "cluster.min_input_size" min_input_size: ByteSize = "256MiB",
}

impl Cluster {
    pub fn for_worker(&self) -> ClusterSettings {
        ClusterSettings {
            scheduler: self.scheduler.clone().map(|address| address.0),
            min_input_size: self.min_input_size.as_u64() as i64,
        }
    }
}

#[derive(Debug, Clone)]
pub struct SchedulerAddress(pub String);

impl std::str::FromStr for SchedulerAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text
            .rsplit_once(':')
            .is_some_and(|(host, port)| url::Host::parse(host).is_ok() && port.parse::<std::num::NonZeroU16>().is_ok());
        if is_valid { Ok(Self(text.to_owned())) } else { Err("expected HOST:PORT") }
    }
}
