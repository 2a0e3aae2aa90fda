//! JSON values to arrays of a given type. A value that does not fit its type is NULL.

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::{Json, Options};
use crate::rows::{Output, ok};
use crate::time::{Instant, SECOND, parse_date, parse_timestamp};
use crate::types::{self, *};
use crate::{Cast, OnFailure, nested};

pub struct Reader<'a>(pub &'a Options);

impl Reader<'_> {
    pub fn read(&self, values: &[&Json], to: &DataType) -> Result<ArrayRef> {
        let valid = |test: fn(&Json) -> bool| Some(values.iter().map(|value| test(value)).collect::<NullBuffer>());
        let is_object = |value: &Json| matches!(value, Json::Object(_));
        match (to, &types::children(to)[..]) {
            (DataType::Struct(fields), _) => {
                let column = |name| values.iter().map(|value| value.field(name).unwrap_or(&Json::Null)).collect_vec();
                let columns =
                    fields.iter().map(|field| Ok((field.name(), self.read(&column(field.name()), field.data_type())?)));
                nested::record(columns.collect::<Result<Vec<_>>>()?, valid(is_object), values.len())
            }
            (DataType::List(_), [item]) => {
                let lists = values.iter().map(|value| if let Json::Array(items) = value { &items[..] } else { &[] });
                let items = self.read(&lists.clone().flatten().collect_vec(), item)?;
                nested::list(
                    OffsetBuffer::from_lengths(lists.map(<[_]>::len)),
                    items,
                    valid(|value| matches!(value, Json::Array(_))),
                )
            }
            (DataType::Map(..), [_, value]) => {
                let fields =
                    values.iter().map(|value| if let Json::Object(fields) = value { &fields[..] } else { &[] });
                let maps = fields.map(|fields| fields.iter().unique_by(|(key, _)| key).collect_vec()).collect_vec();
                let keys = Output::collect(maps.iter().flatten().map(|(key, _)| Ok(Some(&**key))), &STRING)?;
                let items = self.read(&maps.iter().flatten().map(|(_, value)| value).collect_vec(), value)?;
                let pairs = nested::record([("key", keys), ("value", items)], None, maps.iter().flatten().count())?;
                nested::map_unchecked(
                    nested::list(OffsetBuffer::from_lengths(maps.iter().map(Vec::len)), pairs, valid(is_object))?
                        .as_list(),
                )
            }
            _ => self.scalars(values, to),
        }
    }

    fn scalars(&self, values: &[&Json], to: &DataType) -> Result<ArrayRef> {
        fn each<T: Output>(values: &[&Json], read: impl Fn(&Json) -> T) -> Result<ArrayRef> {
            T::collect(values.iter().map(|value| Ok(Some(read(value)))), &DataType::Null)
        }
        let Options { zone, date, timestamp, .. } = self.0;
        let read = match *to {
            DataType::Null => return Ok(new_null_array(to, values.len())),
            STRING => each(values, |value| value.text()),
            BOOLEAN => each(values, |value| if let Json::Boolean(value) = value { Some(*value) } else { None }),
            BINARY => each(values, |value| {
                if let Json::String(text) = value { data_encoding::BASE64.decode(text.as_bytes()).ok() } else { None }
            }),
            DATE => each(values, |value| match (value, date) {
                (Json::String(text), Some(pattern)) => {
                    ok(pattern.parse(text, *zone)?.map(|instant| zone.date(instant)))
                }
                (Json::String(text), None) => Ok(parse_date(text).map(crate::time::Days::of)),
                _ => Ok(None),
            }),
            DataType::Timestamp(..) => each(values, |value| match (value, timestamp) {
                (Json::String(text), Some(pattern)) => pattern.parse(text, *zone),
                (Json::String(text), None) => Ok(parse_timestamp(text, *zone)),
                (Json::Number(digits), _) => {
                    Ok(digits.parse::<i64>().ok().map(|seconds| Instant(seconds.wrapping_mul(SECOND))))
                }
                _ => Ok(None),
            }),
            _ => each(values, |value| match value {
                Json::Number(digits) => Some((*digits).to_owned()),
                Json::String(text) if to.is_decimal() => Some(text.replace(',', "")),
                Json::String(text) if to.is_floating() && ["NaN", "Infinity", "-Infinity"].contains(&&**text) => {
                    Some(text.to_string())
                }
                _ => None,
            }),
        };
        Cast { zone: *zone, on_failure: OnFailure::Null }.apply(&read?, to)
    }
}
