//! What ends a line.

use memchr::{memchr, memchr_iter, memchr2, memchr2_iter, memmem, memrchr, memrchr2};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ends {
    /// LF, CRLF or CR, as in Hadoop.
    Any,
    /// LF or CRLF.
    Feed,
    /// Never empty.
    Exactly(Vec<u8>),
}

impl Ends {
    /// Every line end begins with one of these.
    pub fn first_bytes(&self) -> [u8; 2] {
        if let Self::Exactly(end) = self { [end[0]; 2] } else { *b"\n\r" }
    }

    /// The length of the line end with which the text begins, or 0.
    pub fn length_at(&self, text: &[u8]) -> usize {
        match (self, text) {
            (Self::Exactly(end), _) if text.starts_with(end) => end.len(),
            (Self::Any | Self::Feed, [b'\r', b'\n', ..]) => 2,
            (Self::Any | Self::Feed, [b'\n', ..]) | (Self::Any, [b'\r', ..]) => 1,
            _ => 0,
        }
    }

    /// The length of the first line, without its end.
    pub fn line_length(&self, text: &[u8]) -> usize {
        let found = match self {
            Self::Any => memchr2(b'\n', b'\r', text),
            Self::Feed => memchr(b'\n', text).map(|at| at - usize::from(text[..at].ends_with(b"\r"))),
            Self::Exactly(end) => memchr_iter(end[0], text).find(|at| text[*at..].starts_with(end)),
        };
        found.unwrap_or(text.len())
    }

    /// How much of a text that goes on is whole lines.
    pub fn whole_length(&self, text: &[u8]) -> usize {
        let found = match self {
            // A CR at the very end may be half of a CRLF.
            Self::Any => memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|at| at + 1),
            Self::Feed => memrchr(b'\n', text).map(|at| at + 1),
            Self::Exactly(end) => memmem::rfind(text, end).map(|at| at + end.len()),
        };
        found.unwrap_or(0)
    }

    /// For line numbers, which are an editor's wherever rows end at a line break.
    pub fn count(&self, text: &[u8]) -> u64 {
        match self {
            Self::Any => line_ends(0, text),
            Self::Exactly(end) if !end.ends_with(b"\n") => memmem::find_iter(text, end).count() as u64,
            _ => memchr_iter(b'\n', text).count() as u64,
        }
    }
}

/// How many of LF, CRLF and CR a text holds. `previous` is the byte before it.
pub fn line_ends(previous: u8, text: &[u8]) -> u64 {
    let follows_return = |index: usize| index.checked_sub(1).map_or(previous, |before| text[before]) == b'\r';
    memchr2_iter(b'\n', b'\r', text).filter(|index| text[*index] == b'\r' || !follows_return(*index)).count() as u64
}
