//! One file on disk: a series of frames, each its length and then its bytes, which may be sealed with AES-256-GCM.
//!
//! A frame's nonce is its offset, and the file's length is kept in memory. So under encryption no frame can be changed,
//! moved or dropped unnoticed.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit};
use parking_lot::Mutex;

use super::{Quota, explained, unnamed_file};

pub const FRAME_SIZE: usize = 256 << 10;
const HEADER_SIZE: usize = size_of::<u32>();
/// Compression and sealing can both add a little.
const MAX_STORED_SIZE: usize = 2 * FRAME_SIZE;

pub struct Frames {
    file: File,
    folder: PathBuf,
    cipher: Option<Aes256Gcm>,
    quota: Arc<Quota>,
    /// Also what the file has taken from the quota.
    length: Mutex<u64>,
}

impl Frames {
    pub fn create(folder: &Path, quota: Arc<Quota>, encrypts: bool) -> io::Result<Self> {
        let cipher = encrypts.then(random_cipher).transpose().map_err(|error| explained(&error, folder))?;
        Ok(Self { file: unnamed_file(folder)?, folder: folder.into(), cipher, quota, length: Mutex::new(0) })
    }

    /// Returns where the frame is.
    pub fn append(&self, plain: &[u8]) -> io::Result<Range<u64>> {
        let mut length = self.length.lock();
        let sealed = self.cipher.as_ref().map(|cipher| cipher.encrypt(&nonce(*length).into(), plain));
        let sealed = sealed.transpose().map_err(|_| io::Error::other("Cannot encrypt a spill file"))?;
        let body = sealed.as_deref().unwrap_or(plain);
        let frame = [&(body.len() as u32).to_le_bytes(), body].concat();
        self.quota.take(frame.len() as u64)?;
        // Even if the write fails, so that no nonce is used twice.
        let offset = *length;
        *length += frame.len() as u64;
        self.file.write_all_at(&frame, offset).map_err(|error| explained(&error, &self.folder))?;
        Ok(offset..*length)
    }

    /// With the offset of the next frame.
    pub fn read(&self, offset: u64) -> io::Result<(Vec<u8>, u64)> {
        self.read_frame(offset).map_err(|error| explained(&error, &self.folder))
    }

    fn read_frame(&self, offset: u64) -> io::Result<(Vec<u8>, u64)> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it has changed since it was written");
        let mut header = [0; HEADER_SIZE];
        self.file.read_exact_at(&mut header, offset)?;
        let size = u32::from_le_bytes(header) as usize;
        if !(1..=MAX_STORED_SIZE).contains(&size) {
            return Err(damaged());
        }
        let mut body = vec![0; size];
        self.file.read_exact_at(&mut body, offset + HEADER_SIZE as u64)?;
        if let Some(cipher) = &self.cipher {
            body = cipher.decrypt(&nonce(offset).into(), body.as_slice()).map_err(|_| damaged())?;
        }
        Ok((body, offset + (HEADER_SIZE + size) as u64))
    }

    pub fn length(&self) -> u64 {
        *self.length.lock()
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.quota.give_back(self.length());
    }
}

fn nonce(offset: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&offset.to_le_bytes());
    nonce
}

fn random_cipher() -> io::Result<Aes256Gcm> {
    let mut key = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut key)?;
    Ok(Aes256Gcm::new(&key.into()))
}
