//! SASL GSSAPI's security layer (RFC 4752): agreeing on one, and wrapping frames in it.

use skep_gss::{Context, Error, Result};

/// More than any of Kerberos' ciphers adds to what it wraps.
pub const WRAPPING_SIZE: usize = 1 << 10;
/// Up to this size a token takes too little time to hold up a thread of the runtime.
const SMALL_TOKEN_SIZE: u32 = 64 << 10;
/// The most that an offer's three bytes can say.
const LARGEST_OFFER: usize = 0xff_ffff;

/// SASL's "quality of protection", with its bit in an offer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    LoginOnly = 1,
    Signed = 2,
    Encrypted = 4,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::LoginOnly, Self::Signed, Self::Encrypted];

    pub fn name(self) -> &'static str {
        match self {
            Self::LoginOnly => "auth",
            Self::Signed => "auth-int",
            Self::Encrypted => "auth-conf",
        }
    }
}

pub struct Layer {
    context: Context,
    encrypts: bool,
    /// The most bytes to wrap in one frame.
    pub capacity: usize,
}

impl Layer {
    pub fn offer(context: &mut Context, offered: &[Protection], max_message_size: usize) -> Result<Vec<u8>> {
        let mask = offered.iter().fold(0, |mask, protection| mask | *protection as u8);
        let size = if mask == Protection::LoginOnly as u8 { 0 } else { max_message_size.min(LARGEST_OFFER) };
        let [_, high, middle, low] = (size as u32).to_be_bytes();
        context.wrap(&[mask, high, middle, low], false)
    }

    /// The layer that the client's answer to the offer chooses, if any, and its authorization id.
    pub fn agree(mut context: Context, offered: &[Protection], answer: &[u8]) -> Result<(Option<Self>, Vec<u8>)> {
        let answer = context.unwrap(answer, false)?;
        let [choice, high, middle, low, ref acting_for @ ..] = answer[..] else {
            return Err(Error::Unfit("the client's choice of protection is cut short"));
        };
        let encrypts = match offered.iter().find(|protection| **protection as u8 == choice) {
            None => return Err(Error::Unfit("the client chose a protection that is not in kerberos.qop")),
            Some(Protection::LoginOnly) => return Ok((None, acting_for.to_vec())),
            Some(protection) => *protection == Protection::Encrypted,
        };
        match context.capacity(u32::from_be_bytes([0, high, middle, low]).min(SMALL_TOKEN_SIZE), encrypts)? {
            0 => Err(Error::Unfit("the client's largest frame is too small to hold anything")),
            capacity => Ok((Some(Self { context, encrypts, capacity }), acting_for.to_vec())),
        }
    }

    pub fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>> {
        self.context.wrap(plain, self.encrypts)
    }

    /// Java wraps each message whole, whatever size it was offered.
    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>> {
        let mut unwrap = || self.context.unwrap(token, self.encrypts);
        if token.len() <= SMALL_TOKEN_SIZE as usize { unwrap() } else { tokio::task::block_in_place(unwrap) }
    }
}
