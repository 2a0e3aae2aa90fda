//! The forms in which a load's work travels to executors, and its results come back.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use chrono::DateTime;
use datafusion::common::{Result as EngineResult, exec_datafusion_err, not_impl_datafusion_err};
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;
use datafusion_proto::protobuf;
use plan_prost::Message;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// It fails for an expression that cannot travel.
pub fn encode(value: &impl Serialize) -> EngineResult<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| not_impl_datafusion_err!("{error}"))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> EngineResult<T> {
    // The error's own text may quote a secret.
    serde_json::from_slice(bytes).map_err(|error| {
        let byte = error.column();
        exec_datafusion_err!("A load's message is wrong at byte {byte}. Executors must run the job worker's version")
    })
}

fn message<'a, M: Message + Default, D: Deserializer<'a>>(input: D) -> Result<M, D::Error> {
    M::decode(&*Vec::<u8>::deserialize(input)?).map_err(D::Error::custom)
}

pub mod schema {
    use super::*;

    pub fn serialize<S: Serializer>(schema: &SchemaRef, output: S) -> Result<S::Ok, S::Error> {
        protobuf::Schema::try_from(&**schema).map_err(S::Error::custom)?.encode_to_vec().serialize(output)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<SchemaRef, D::Error> {
        Schema::try_from(&message::<protobuf::Schema, _>(input)?).map(Arc::new).map_err(D::Error::custom)
    }
}

pub mod data_type {
    use super::*;

    pub fn serialize<S: Serializer>(data_type: &DataType, output: S) -> Result<S::Ok, S::Error> {
        protobuf::ArrowType::try_from(data_type).map_err(S::Error::custom)?.encode_to_vec().serialize(output)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<DataType, D::Error> {
        DataType::try_from(&message::<protobuf::ArrowType, _>(input)?).map_err(D::Error::custom)
    }
}

/// With all by which a reader tells that the file has been replaced.
pub mod object {
    use super::*;

    pub fn serialize<S: Serializer>(object: &ObjectMeta, output: S) -> Result<S::Ok, S::Error> {
        let ObjectMeta { location, last_modified: time, size, e_tag, version } = object;
        (location.as_ref(), time.timestamp(), time.timestamp_subsec_nanos(), size, e_tag, version).serialize(output)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<ObjectMeta, D::Error> {
        let (path, seconds, nanos, size, e_tag, version): (String, _, _, _, _, _) = Deserialize::deserialize(input)?;
        let last_modified = DateTime::from_timestamp(seconds, nanos).ok_or_else(|| D::Error::custom("no such time"))?;
        Ok(ObjectMeta { location: Path::parse(path).map_err(D::Error::custom)?, last_modified, size, e_tag, version })
    }
}
