use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};

use super::*;
use crate::{Message, decode, tcli};

/// Any Thrift value. Containers repeat one value, which keeps their items to one type.
#[derive(Debug, Clone)]
enum Value {
    Bool(bool),
    I16(i16),
    I32(i32),
    I64(i64),
    Bytes(Vec<u8>),
    Struct(Vec<Value>),
    List(Box<Value>, i32),
    Map(Box<Value>, Box<Value>, i32),
}

impl Value {
    fn wire_type(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Map(..) => TType::Map,
        }
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => out.write_bool(*value),
            Self::I16(value) => out.write_i16(*value),
            Self::I32(value) => out.write_i32(*value),
            Self::I64(value) => out.write_i64(*value),
            Self::Bytes(value) => out.write_bytes(value),
            Self::Struct(fields) => {
                for (field, id) in fields.iter().zip(1..) {
                    out.write_field_begin(&TFieldIdentifier::new("", field.wire_type(), id))?;
                    field.write(out)?;
                }
                out.write_field_stop()
            }
            Self::List(item, count) => {
                out.write_list_begin(&TListIdentifier::new(item.wire_type(), *count))?;
                (0..*count).try_for_each(|_| item.write(out))
            }
            Self::Map(key, value, count) => {
                out.write_map_begin(&TMapIdentifier::new(key.wire_type(), value.wire_type(), *count))?;
                (0..*count).try_for_each(|_| key.write(out).and_then(|()| value.write(out)))
            }
        }
    }
}

fn call(arguments: Vec<Value>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = TBinaryOutputProtocol::new(&mut bytes, true);
    out.write_message_begin(&TMessageIdentifier::new("Method", TMessageType::Call, 7)).unwrap();
    Value::Struct(arguments).write(&mut out).unwrap();
    bytes
}

fn any_call() -> impl Strategy<Value = Vec<u8>> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::Bool),
        any::<i16>().prop_map(Value::I16),
        any::<i32>().prop_map(Value::I32),
        any::<i64>().prop_map(Value::I64),
        vec(any::<u8>(), 0..20).prop_map(Value::Bytes),
    ];
    let value = leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::Struct),
            (inner.clone(), 0..4).prop_map(|(item, count)| Value::List(item.into(), count)),
            (inner.clone(), inner, 0..3).prop_map(|(key, value, count)| Value::Map(key.into(), value.into(), count)),
        ]
    });
    vec(value, 0..4).prop_map(call)
}

/// The length of the message according to the `thrift` crate.
fn library_length(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes;
    let mut input = TBinaryInputProtocol::new(&mut rest, true);
    input.read_message_begin().and_then(|_| input.skip(TType::Struct)).ok()?;
    Some(bytes.len() - rest.len())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn the_end_is_found_however_the_bytes_arrive(
        message in any_call(),
        after in vec(any::<u8>(), 0..9),
        step in 1..40usize,
    ) {
        let stream = [message.as_slice(), &after].concat();
        let mut scanner = Scanner::message(message.len());
        for seen in (0..message.len()).step_by(step) {
            prop_assert_eq!(scanner.advance(&stream[..seen])?, None);
        }
        prop_assert_eq!(scanner.advance(&stream)?, Some(message.len()));
    }

    #[test]
    fn a_message_one_byte_over_the_limit_is_refused(message in any_call()) {
        prop_assert!(matches!(Scanner::message(message.len() - 1).advance(&message), Err(Error::TooLarge(_))));
    }

    #[test]
    fn a_damaged_message_is_refused_or_ends_where_the_library_says(
        mut message in any_call(),
        damage in vec((any::<prop::sample::Index>(), prop_oneof![0..17u8, any::<u8>()]), 1..4),
    ) {
        for (index, byte) in damage {
            *index.get_mut(&mut message) = byte;
        }
        if let (Ok(scanned), Some(expected)) = (Scanner::message(1 << 20).advance(&message), library_length(&message)) {
            prop_assert_eq!(scanned, Some(expected));
        }
        // Whatever it holds, decoding it must return.
        if let Ok(Message { payload, .. }) = Message::parse(message.into()) {
            decode::<tcli::TOpenSessionReq>(&payload).ok();
        }
    }
}

#[test]
fn a_huge_declared_size_is_refused_before_its_bytes_arrive() {
    for value in [&[STRING][..], &[LIST, STRUCT], &[LIST, 10], &[MAP, STRING, STRING]] {
        let mut message = call(vec![]);
        message.pop();
        message.extend([&[value[0], 0, 1], &value[1..], &i32::MAX.to_be_bytes()].concat());
        assert!(matches!(Scanner::message(1 << 20).advance(&message), Err(Error::TooLarge(_))), "{value:?}");
    }
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_no_further() {
    let nested = |depth| call((1..depth).fold(vec![], |inner, _| vec![Value::Struct(inner)]));
    assert!(matches!(Scanner::message(1 << 20).advance(&nested(MAX_DEPTH)), Ok(Some(_))));
    assert!(matches!(Scanner::message(1 << 20).advance(&nested(MAX_DEPTH + 1)), Err(Error::TooDeep)));
}

#[test]
fn a_number_in_the_place_of_a_string_is_not_taken_for_its_length() {
    let message =
        Message::parse(call(vec![Value::Struct(vec![Value::I32(9), Value::I32(50_000_000)])]).into()).unwrap();
    let error = decode::<tcli::TOpenSessionReq>(&message.payload).unwrap_err();
    assert!(error.to_string().contains("exceeds"), "{error}");
}
