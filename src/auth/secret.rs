//! Secrets come from files and pipes, since any account on a host can read a process's arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_SIZE: u64 = 64 * 1024;

pub fn read_file(path: &Path) -> Result<String, String> {
    File::open(path).and_then(read).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Drops the one line end that `echo` or an editor adds.
pub fn read(source: impl Read) -> io::Result<String> {
    let text = io::read_to_string(source.take(MAX_SIZE + 1))?;
    match text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text) {
        "" => Err(io::Error::other("it is empty")),
        _ if text.len() as u64 > MAX_SIZE => Err(io::Error::other("it is too long")),
        secret => Ok(secret.to_owned()),
    }
}
