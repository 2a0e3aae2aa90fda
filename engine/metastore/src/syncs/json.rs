//! The forms of JSON that a request is made of. Unlike an untagged enum, they keep the cause of an error.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// A string, a boolean, null, or a number with every digit that it was written with.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Scalar(pub Option<String>);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        match raw.get().chars().next() {
            Some('[' | '{') => Err(de::Error::custom("expected a string, a number, a boolean or null")),
            Some('"' | 'n') => serde_json::from_str(raw.get()).map(Self).map_err(de::Error::custom),
            _ => Ok(Self(Some(raw.get().to_owned()))),
        }
    }
}

/// An object whose keys are names, which ignore case and may not repeat.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Named<T>(pub BTreeMap<String, T>);

impl<T> Named<T> {
    pub fn new(entries: impl IntoIterator<Item = (String, T)>) -> Result<Self, String> {
        let mut all = BTreeMap::new();
        for (name, value) in entries {
            if all.insert(name.to_lowercase(), value).is_some() {
                return Err(format!("'{name:.100}' is given twice"));
            }
        }
        Ok(Self(all))
    }
}

impl Named<Scalar> {
    /// Without those that are null.
    pub fn texts(&self) -> BTreeMap<String, String> {
        self.0.iter().filter_map(|(key, value)| Some((key.clone(), value.0.clone()?))).collect()
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Named<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let entries: Vec<_> = std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?;
                Named::new(entries).map_err(de::Error::custom)
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

/// Reads an object, or a string that `of_text` turns into the same.
pub fn text_or_object<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    of_text: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Either<T>(fn(&str) -> Result<T, String>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string or an object")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Either(of_text))
}

/// `true` stands for the empty object, and `false` and null for none.
pub fn flag_or_object<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    struct Either<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for Either<T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a boolean or an object")
        }

        fn visit_unit<E: de::Error>(self) -> Result<Option<T>, E> {
            Ok(None)
        }

        fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Option<T>, E> {
            Ok(flag.then(T::default))
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Option<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map)).map(Some)
        }
    }
    deserializer.deserialize_any(Either(PhantomData))
}
