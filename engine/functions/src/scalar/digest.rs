//! Checksums and digests of bytes.

use data_encoding::HEXLOWER;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use hmac::{KeyInit, Mac, SimpleHmac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::registry::{Definition, define};

pub const FUNCTIONS: &[Definition] = &[
    define("crc32(bytes)", "The CRC-32 checksum.", rows!(|bytes: &[u8]| i64::from(crc32fast::hash(bytes)))),
    define("md5(bytes)", "The MD5 digest, in hexadecimal.", rows!(|bytes: &[u8]| hex::<Md5>(bytes))),
    define("sha1 sha(bytes)", "The SHA-1 digest, in hexadecimal.", rows!(|bytes: &[u8]| hex::<Sha1>(bytes))),
    define(
        "sha2(bytes, bits)",
        "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal.",
        rows!(|bytes: &[u8], bits: i32| match bits {
            224 => Some(hex::<Sha224>(bytes)),
            0 | 256 => Some(hex::<Sha256>(bytes)),
            384 => Some(hex::<Sha384>(bytes)),
            512 => Some(hex::<Sha512>(bytes)),
            _ => None,
        }),
    ),
    define(
        "hmac(key, message[, algorithm = 'SHA-256'])",
        "The message's HMAC.",
        rows!(|key: &[u8], message: &[u8], algorithm: &str| {
            match algorithm.to_uppercase().replace('-', "").as_str() {
                "MD5" => sign::<SimpleHmac<Md5>>(key, message),
                "SHA1" => sign::<SimpleHmac<Sha1>>(key, message),
                "SHA224" => sign::<SimpleHmac<Sha224>>(key, message),
                "SHA256" => sign::<SimpleHmac<Sha256>>(key, message),
                "SHA384" => sign::<SimpleHmac<Sha384>>(key, message),
                "SHA512" => sign::<SimpleHmac<Sha512>>(key, message),
                _ => exec_err!("hmac has no algorithm '{algorithm:.100}'"),
            }
        }),
    ),
];

fn hex<D: Digest>(bytes: &[u8]) -> String {
    HEXLOWER.encode(&D::digest(bytes))
}

fn sign<M: Mac + KeyInit>(key: &[u8], message: &[u8]) -> Result<Vec<u8>> {
    let mac = M::new_from_slice(key).map_err(|cause| exec_datafusion_err!("The key of hmac is not valid: {cause}"))?;
    Ok(mac.chain_update(message).finalize().into_bytes().to_vec())
}
