//! AES. The result of GCM or CBC begins with its initialization vector.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::U12;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::registry::{Definition, define};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "aes_encrypt(bytes, key[, mode = 'GCM'[, padding = 'DEFAULT'[, iv = ''[, aad = '']]]])",
        "The bytes encrypted in GCM, CBC or ECB mode, with a key of 16, 24 or 32 bytes.",
        |call| {
            rows!(call.volatile(true); |bytes: &[u8], key: &[u8], mode: &str, padding: &str, iv: &[u8], aad: &[u8]| {
                encrypt(bytes, key, Mode::new(mode, padding, aad)?, iv, aad)
            })
        },
    ),
    define(
        "aes_decrypt(bytes, key[, mode = 'GCM'[, padding = 'DEFAULT'[, aad = '']]])",
        "What aes_encrypt was given.",
        rows!(|bytes: &[u8], key: &[u8], mode: &str, padding: &str, aad: &[u8]| decrypt(
            bytes,
            key,
            Mode::new(mode, padding, aad)?,
            aad
        )),
    ),
    define(
        "try_aes_decrypt(bytes, key[, mode = 'GCM'[, padding = 'DEFAULT'[, aad = '']]])",
        "As aes_decrypt, but NULL where that fails.",
        rows!(|bytes: &[u8], key: &[u8], mode: &str, padding: &str, aad: &[u8]| {
            decrypt(bytes, key, Mode::new(mode, padding, aad).ok()?, aad).ok()
        }),
    ),
];

/// Each stands for the length of its initialization vector.
#[derive(Clone, Copy)]
enum Mode {
    Ecb = 0,
    Gcm = 12,
    Cbc = 16,
}

impl Mode {
    fn new(mode: &str, padding: &str, aad: &[u8]) -> Result<Self> {
        match (mode.to_uppercase().as_str(), padding.to_uppercase().as_str()) {
            ("GCM", "NONE" | "DEFAULT") => Ok(Self::Gcm),
            _ if !aad.is_empty() => exec_err!("AES takes additional data only in GCM mode"),
            ("ECB", "PKCS" | "DEFAULT") => Ok(Self::Ecb),
            ("CBC", "PKCS" | "DEFAULT") => Ok(Self::Cbc),
            _ => exec_err!("AES has no mode '{mode:.100}' with the padding '{padding:.100}'"),
        }
    }
}

/// Runs `$body` with `$aes` as the cipher that fits the key.
macro_rules! with_cipher {
    ($key:ident, $aes:ident => $body:expr) => {
        match $key.len() {
            16 => with_cipher!(Aes128 as $aes => $body),
            24 => with_cipher!(Aes192 as $aes => $body),
            32 => with_cipher!(Aes256 as $aes => $body),
            length => return exec_err!("An AES key has 16, 24 or 32 bytes, not {length}"),
        }
    };
    ($cipher:ident as $aes:ident => $body:expr) => {{
        type $aes = $cipher;
        crate::rows::scoped(|| $body)
    }};
}

fn encrypt(msg: &[u8], key: &[u8], mode: Mode, iv: &[u8], aad: &[u8]) -> Result<Vec<u8>> {
    // UUIDs come from the system's secure source. Hashing two spreads their fixed bits away.
    let random = Sha256::digest([Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).concat());
    let iv = if iv.is_empty() { &random[..mode as usize] } else { iv };
    let sealed = with_cipher!(key, Aes => match mode {
        Mode::Ecb => {
            iv.is_empty().then_some(ecb::Encryptor::<Aes>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(msg))
        }
        Mode::Cbc => Some(cbc::Encryptor::<Aes>::new_from_slices(key, iv).ok()?.encrypt_padded_vec::<Pkcs7>(msg)),
        Mode::Gcm => {
            AesGcm::<Aes, U12>::new_from_slice(key).ok()?.encrypt(iv.try_into().ok()?, Payload { msg, aad }).ok()
        }
    });
    let wrong_length =
        || exec_datafusion_err!("This mode of AES takes an initialization vector of {} bytes", mode as usize);
    Ok([iv, &sealed.ok_or_else(wrong_length)?].concat())
}

fn decrypt(bytes: &[u8], key: &[u8], mode: Mode, aad: &[u8]) -> Result<Vec<u8>> {
    let (iv, msg) = bytes.split_at((mode as usize).min(bytes.len()));
    let opened = with_cipher!(key, Aes => match mode {
        Mode::Ecb if msg.is_empty() => Some(Vec::new()),
        Mode::Ecb => ecb::Decryptor::<Aes>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(msg).ok(),
        Mode::Cbc => cbc::Decryptor::<Aes>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(msg).ok(),
        Mode::Gcm => {
            AesGcm::<Aes, U12>::new_from_slice(key).ok()?.decrypt(iv.try_into().ok()?, Payload { msg, aad }).ok()
        }
    });
    opened.ok_or_else(|| exec_datafusion_err!("The bytes cannot be decrypted with this key and mode"))
}
