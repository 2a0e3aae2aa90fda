//! One Thrift message, opened only as far as its envelope.

use bytes::{Buf, Bytes};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TMessageType, TSerializable, TType,
};
use thrift::{ApplicationError, ApplicationErrorKind, TConfiguration};

use crate::scanner::{STOP, STRUCT};
use crate::tcli::TSessionHandle;
use crate::{Error, Frame, Request, Result, Scanner};

const REPLY_FIELD: i16 = 0;
const REQUEST_FIELD: i16 = 1;
/// See `link.thrift`.
const LINK_FIELD: i16 = 9001;

#[derive(Debug, Clone)]
pub struct Message {
    pub name: String,
    pub kind: TMessageType,
    pub sequence: i32,
    /// The request or reply struct, still encoded. Empty if the message has none.
    pub payload: Bytes,
    /// The `Context` or `Report` that travels between a gateway and its worker, still encoded.
    pub link: Option<Bytes>,
}

impl Message {
    pub fn call(name: &str, payload: Bytes, link: Option<Bytes>) -> Self {
        Self { name: name.to_owned(), kind: TMessageType::Call, sequence: 0, payload, link }
    }

    pub fn of<R: Request>(request: &R) -> Self {
        Self::call(R::METHOD.name(), encode(request), None)
    }

    pub fn reply(&self, payload: Bytes, link: Option<Bytes>) -> Self {
        Self { name: self.name.clone(), kind: TMessageType::Reply, sequence: self.sequence, payload, link }
    }

    /// A Thrift exception in answer to this call.
    pub fn exception(&self, kind: ApplicationErrorKind, text: String) -> Self {
        let mut payload = Vec::new();
        let error = ApplicationError::new(kind, text);
        // Writing to a Vec does not fail.
        thrift::Error::write_application_error_to_out_protocol(&error, &mut output(&mut payload)).ok();
        Self { kind: TMessageType::Exception, ..self.reply(payload.into(), None) }
    }

    /// Opens a whole message. An exception becomes [`Error::Refused`].
    pub fn parse(mut bytes: Bytes) -> Result<Self> {
        let mut rest = &bytes[..];
        let header = input(&mut rest)?.read_message_begin()?;
        let payload_field = match header.message_type {
            TMessageType::Call | TMessageType::OneWay => REQUEST_FIELD,
            TMessageType::Reply => REPLY_FIELD,
            TMessageType::Exception => {
                let error = thrift::Error::read_application_error_from_in_protocol(&mut input(&mut rest)?)?;
                return Err(Error::Refused(error.message));
            }
        };
        bytes.advance(bytes.len() - rest.len());

        let (mut payload, mut link) = (Bytes::new(), None);
        while let Some((field, value)) = next_field(&mut bytes)? {
            match (field.field_type, field.id) {
                (TType::Struct, Some(LINK_FIELD)) => {
                    link = Some(value);
                    // A worker's page comes last, so its end is found without walking over each of its values.
                    if let (TMessageType::Reply, [STRUCT, 0, 0, reply @ .., STOP]) = (header.message_type, &bytes[..]) {
                        payload = bytes.slice_ref(reply);
                        break;
                    }
                }
                (TType::Struct, Some(id)) if id == payload_field => payload = value,
                _ => {}
            }
        }
        Ok(Self { name: header.name, kind: header.message_type, sequence: header.sequence_number, payload, link })
    }

    pub fn to_frame(&self) -> Frame {
        let link_length = self.link.as_ref().map_or(0, Bytes::len);
        Frame::build(32 + self.name.len() + self.payload.len() + link_length, |out| {
            out.extend([0x80, 0x01, 0, u8::from(self.kind)]);
            out.extend((self.name.len() as u32).to_be_bytes());
            out.extend(self.name.as_bytes());
            out.extend(self.sequence.to_be_bytes());
            let payload_field = match self.kind {
                TMessageType::Call | TMessageType::OneWay => REQUEST_FIELD,
                TMessageType::Reply => REPLY_FIELD,
                TMessageType::Exception => return out.extend_from_slice(&self.payload),
            };
            for (id, value) in [(LINK_FIELD, self.link.as_ref()), (payload_field, Some(&self.payload))] {
                if let Some(value) = value {
                    out.push(STRUCT);
                    out.extend(id.to_be_bytes());
                    out.extend_from_slice(value);
                }
            }
            out.push(STOP);
        })
    }
}

/// Takes a struct's next field off the front of `bytes`, with its value still encoded.
fn next_field(bytes: &mut Bytes) -> Result<Option<(TFieldIdentifier, Bytes)>> {
    let mut rest = &bytes[..];
    let field = input(&mut rest)?.read_field_begin()?;
    if field.field_type == TType::Stop {
        return Ok(None);
    }
    let length = Scanner::value_length(bytes[0], rest)?;
    bytes.advance(3);
    Ok(Some((field, bytes.split_to(length))))
}

/// An encoded request of any kind that has a session handle, with another handle in it.
pub fn in_session(request: &Bytes, session: &TSessionHandle) -> Result<Bytes> {
    const HANDLE_FIELD: i16 = 1;
    let mut changed = [&[STRUCT][..], &HANDLE_FIELD.to_be_bytes(), &encode(session)].concat();
    let (mut rest, mut start) = (request.clone(), 0);
    while let Some((field, _)) = next_field(&mut rest)? {
        let end = request.len() - rest.len();
        if field.id != Some(HANDLE_FIELD) {
            changed.extend_from_slice(&request[start..end]);
        }
        start = end;
    }
    changed.push(STOP);
    Ok(changed.into())
}

pub fn encode(value: &impl TSerializable) -> Bytes {
    let mut bytes = Vec::with_capacity(128);
    // Writing to a Vec does not fail.
    value.write_to_out_protocol(&mut output(&mut bytes)).ok();
    bytes.into()
}

pub fn decode<T: TSerializable>(mut bytes: &[u8]) -> Result<T> {
    Ok(T::read_from_in_protocol(&mut input(&mut bytes)?)?)
}

/// Generated code reserves whatever size the wire declares, and ignores a field's declared type, so even a scanned
/// message can ask for gigabytes. No size may exceed the bytes that are there.
fn input<'a, 'b>(bytes: &'a mut &'b [u8]) -> Result<TBinaryInputProtocol<&'a mut &'b [u8]>> {
    let limit = Some(bytes.len());
    let limits =
        TConfiguration::builder().max_message_size(None).max_string_size(limit).max_container_size(limit).build()?;
    Ok(TBinaryInputProtocol::with_config(bytes, true, limits))
}

fn output(bytes: &mut Vec<u8>) -> TBinaryOutputProtocol<&mut Vec<u8>> {
    TBinaryOutputProtocol::with_config(bytes, true, TConfiguration::no_limits())
}
